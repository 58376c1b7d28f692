//! A circuit's formulas on a graph whose rows are wells.

use nalgebra::DMatrix;
use toml::Spanned;

use super::Circuit;
use super::selection::Sample;
use super::space::Nuisance;
use crate::error::Result;
use crate::formula::{Checked, Formula, Graph, Node, Parameters, Scope, Tape, Value};
use crate::input::{Headed, Source, Table};
use crate::math::Real;

/// The longest maturation delay, in hours.
const MAX_DELAY: f64 = 6.0;

/// The columns that formulas can use, with a row for each of `samples`.
pub(super) fn conditions<'a>(circuit: &Circuit, map: &Source, samples: impl Iterator<Item = &'a Sample>) -> Table {
    let header =
        ["well".to_owned()].into_iter().chain(circuit.contents.inducers.clone()).chain(circuit.contents.groups.clone());
    let row = |Sample { well, doses, labels, .. }: &Sample| {
        [well.to_string()].into_iter().chain(doses.iter().map(f64::to_string)).chain(labels.clone()).collect()
    };
    Table::of_rows(map.clone(), [header.collect()].into_iter().chain(samples.map(row)))
}

/// A value with the least and the most that it can be.
#[derive(Clone, Copy)]
pub(super) struct Bounded<'g> {
    pub value: Node<'g>,
    pub low: f64,
    pub high: f64,
}

impl Bounded<'_> {
    pub fn minus(self, other: Self) -> Self {
        if self.value == other.value {
            return Self { value: self.value.constant(0.0), low: 0.0, high: 0.0 };
        }
        Self { value: self.value - other.value, low: self.low - other.high, high: self.high - other.low }
    }
}

/// Compiles a circuit's formulas, at any time and any levels of the channels.
pub(super) struct Formulas<'g> {
    pub graph: &'g Graph,
    pub circuit: &'g Circuit,
    pub parameters: Parameters<'g>,
    /// Each channel's maturation delay.
    pub delays: Vec<Bounded<'g>>,
    /// The likelihood's own parameters, whose coordinates follow the circuit's.
    pub noise: Vec<Nuisance>,
    /// Values of some of those by name, for after [`Formulas::fix`].
    pub fixed_noise: Vec<(String, f64)>,
    is_fixed: bool,
    scope: Scope<'g>,
    faults: Vec<Node<'g>>,
}

impl<'g> Formulas<'g> {
    pub fn new(graph: &'g Graph, circuit: &'g Circuit, conditions: &'g Headed<'g>) -> Result<Self> {
        let mut scope = Scope::new(graph, &circuit.document, Some(conditions))?;
        scope.define(&circuit.contents.define)?;
        let mut parameters = scope.declare(&circuit.contents.parameters)?;
        // One pass over the definitions finds their faults, and what is worth reporting. Any varying level will do.
        let varying = Value::Rows(Checked::new(graph.input(parameters.dimensions).exp()));
        circuit
            .channels
            .iter()
            .map(|(name, _)| &**name)
            .chain(["time"])
            .for_each(|name| scope.bind(name, varying.clone()));
        for (name, _) in circuit.contents.define.entries() {
            let value = scope.lookup(name.get_ref(), name.span())?;
            scope.report(&mut parameters, name.get_ref(), &value);
        }
        let mut formulas = Self {
            graph,
            circuit,
            parameters,
            delays: Vec::new(),
            noise: Vec::new(),
            fixed_noise: Vec::new(),
            is_fixed: false,
            scope,
            faults: Vec::new(),
        };
        for (_, production) in &circuit.channels {
            let delay = formulas.bounded_delay(production.delay.as_ref())?;
            formulas.delays.push(delay);
        }
        Ok(formulas)
    }

    /// Gives the parameters known `values`, in the order of their coordinates. Every formula then folds to numbers.
    pub fn fix(&mut self, values: &[f64]) -> Result<()> {
        self.is_fixed = true;
        let mut known = values.iter().map(|&value| Checked::new(self.graph.constant(value)));
        for (name, _) in &self.parameters.log_priors {
            let mut value = self.scope.lookup(name, 0..0)?;
            match &mut value {
                Value::Scalar(one) | Value::Rows(one) => *one = known.next().unwrap_or(*one),
                Value::Vector { elements, .. } => {
                    elements.iter_mut().zip(&mut known).for_each(|(one, value)| *one = value)
                }
            }
            self.scope.bind(name, value);
        }
        for (channel, (_, production)) in self.circuit.channels.iter().enumerate() {
            self.delays[channel].value = self.or_zero(production.delay.as_ref())?;
        }
        Ok(())
    }

    /// The value of a parameter of the noise, declared on first use. Once fixed, by default its prior's median.
    pub fn nuisance(&mut self, nuisance: Nuisance) -> Node<'g> {
        if let Some(&(_, value)) = self.fixed_noise.iter().find(|(name, _)| *name == nuisance.quantity.name) {
            return self.graph.constant(value);
        }
        let known = self.noise.iter().position(|known| known.quantity.name == nuisance.quantity.name);
        let coordinate = self.graph.input(self.parameters.dimensions + known.unwrap_or(self.noise.len()));
        let value = nuisance.value(if self.is_fixed { self.graph.constant(nuisance.centre) } else { coordinate });
        self.noise.extend(known.is_none().then_some(nuisance));
        value
    }

    /// A value for each row.
    pub fn column(&self, values: impl IntoIterator<Item = f64>) -> Node<'g> {
        self.graph.column(values.into_iter().collect())
    }

    /// A channel's production per density at `time`, where the channels that it reads have these `levels`.
    pub fn rate(&mut self, channel: usize, time: Node<'g>, levels: &[(usize, Node<'g>)]) -> Result<Node<'g>> {
        let circuit = self.circuit;
        self.scope.bind("time", Value::Rows(Checked::new(time)));
        for &(other, level) in levels {
            // Noise can take a dim channel below zero.
            self.scope.bind(&circuit.channels[other].0, Value::Rows(Checked::new(level.at_least(0.0))));
        }
        self.by_row(&circuit.channels[channel].1.rate)
    }

    pub fn decay(&mut self, channel: usize) -> Result<Node<'g>> {
        let circuit = self.circuit;
        let decay = circuit.channels[channel].1.decay.as_ref();
        let mut varying = circuit.channels.iter().map(|(name, _)| &**name).chain(["time"]);
        match decay.filter(|formula| varying.any(|name| circuit.uses(formula, name))) {
            Some(formula) => {
                Err(circuit.document.error(formula.span(), "a decay rate can't depend on the time or on a channel"))
            }
            None => self.or_zero(decay),
        }
    }

    /// Above zero in each row where a formula compiled so far is undefined.
    pub fn faults(&self) -> Node<'g> {
        self.faults.iter().fold(self.graph.constant(0.0), |all, &one| all + one)
    }

    fn or_zero(&mut self, formula: Option<&Formula>) -> Result<Node<'g>> {
        formula.map_or(Ok(self.graph.constant(0.0)), |formula| self.by_row(formula))
    }

    fn by_row(&mut self, formula: &Formula) -> Result<Node<'g>> {
        // A scope remembers a definition's value, and the names under it have changed since.
        for (name, definition) in self.circuit.definitions_for(formula) {
            let value = self.scope.compile(definition)?;
            self.scope.bind(name.get_ref(), value);
        }
        let mut value = self.scope.compile(formula)?;
        if matches!(value, Value::Vector { .. }) {
            // A vector is looked up by row when it meets a column.
            self.scope.bind("each_group", value);
            value = self.scope.compile(&Spanned::new(formula.span(), "each_group + 0 * row".into()))?;
        }
        let Checked { value, faults } = value.elements()[0];
        if !self.faults.contains(&faults) {
            self.faults.push(faults);
        }
        Ok(value)
    }

    /// A delay shifts the readings, so its range must be known beforehand.
    fn bounded_delay(&mut self, formula: Option<&Formula>) -> Result<Bounded<'g>> {
        let value = self.or_zero(formula)?;
        let is_parameter = |name: &str| {
            self.circuit.contents.parameters.entries().iter().any(|(declared, _)| declared.get_ref() == name.trim())
        };
        let at_coordinate = |coordinate: f64| {
            Tape::new(&[value]).evaluate(&DMatrix::repeat(self.parameters.dimensions, 1, coordinate))[0]
        };
        let is_simple = value.as_constant().is_some()
            || formula.and_then(|formula| formula.get_ref().as_str()).is_some_and(is_parameter);
        match is_simple.then(|| [-30.0, 1e6].map(at_coordinate)) {
            Some([low, high]) if 0.0 <= low && low <= high && high <= MAX_DELAY => Ok(Bounded { value, low, high }),
            _ => Err(self.circuit.document.error(
                formula.map_or(0..0, Formula::span),
                format!(
                    "a delay is a number, or one parameter with a prior such as uniform(0, 1), within {MAX_DELAY} hours"
                ),
            )),
        }
    }
}
