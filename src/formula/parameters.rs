//! Parameters: their priors, and the map from the sampler's unbounded coordinates to their supports.

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::parse::{Expr, Kind, Span};
use super::scope::Binding;
use super::transforms::{bounds, constrain, unconstrain};
use super::{Checked, Node, Scope, Section, Tape, Value};
use crate::ensemble::Quantity;
use crate::ensemble::sampler::{MAX_DIMENSIONS, Space};
use crate::error::Result;
use crate::math::Real;
use crate::math::distributions::Support;
use crate::math::elementary::logistic;
use crate::math::random::Stream;

/// A parameter before its prior is compiled.
#[derive(Clone)]
pub(super) struct Declared {
    prior: Expr,
    group: Option<usize>,
    first_coordinate: usize,
}

/// A model's parameters. Coordinate `i` of a position is the graph's input `i`.
pub struct Parameters<'g> {
    /// The name of each parameter that is sampled, and its log prior with the Jacobian of its constraint.
    pub log_priors: Vec<(String, Checked<'g>)>,
    /// The number of coordinates.
    pub dimensions: usize,
    reported: Vec<(String, Node<'g>)>,
    starts: Vec<(Node<'g>, Option<Node<'g>>)>,
    supports: Vec<Support<Node<'g>>>,
    is_proper: bool,
}

impl<'g> Scope<'g> {
    /// Declares parameters, after any definitions that their priors use.
    ///
    /// `name = "prior"` is one number, `"name[column]"` has one for each label in a column, and
    /// `"name[3]"` has three. A bare number is a known value.
    pub fn declare(&mut self, section: &Section) -> Result<Parameters<'g>> {
        let (mut all, mut dimensions) = (Vec::new(), 0);
        for (key, formula) in section.entries() {
            let (span, prior) = (key.span(), self.document.parse(formula)?);
            let indexed = key.get_ref().strip_suffix(']').and_then(|key| key.split_once('['));
            let name = indexed.map_or(key.get_ref().as_str(), |(name, _)| name).trim();
            if matches!(prior.kind, Kind::Number(_)) && indexed.is_none() {
                self.add_name(name, span, Binding::Definition(prior))?;
                continue;
            }
            let group = indexed.map(|(_, group)| self.group(group.trim().trim_matches('`'), &span)).transpose()?;
            let declared = Declared { prior, group, first_coordinate: dimensions };
            dimensions += group.map_or(1, |group| self.groups[group].labels.len());
            if dimensions > MAX_DIMENSIONS {
                return self
                    .fail(&span, format!("this makes {dimensions} parameters, over the limit of {MAX_DIMENSIONS}"));
            }
            self.add_name(name, span.clone(), Binding::Parameter(declared.clone()))?;
            all.push((name, span, declared));
        }
        if all.is_empty() {
            return Err(self.document.source().place().error("needs a [parameters] table with at least one prior"));
        }

        let mut parameters = Parameters {
            log_priors: Vec::new(),
            dimensions,
            reported: Vec::new(),
            starts: Vec::new(),
            supports: Vec::new(),
            is_proper: true,
        };
        for (name, span, declared) in all {
            let value = self.lookup(name, span)?;
            let (law, operands) = self.prior_operands(&declared)?;
            let log_jacobian = self.broadcast(&operands, &declared.prior.span, |operands| {
                let (coordinate, arguments) = split(operands);
                parameters.starts.push(law.start(coordinate, &arguments));
                let support = law.support(coordinate, &arguments).unwrap_or(Support::Line);
                parameters.supports.push(support);
                Ok(Checked::new(constrain(support, coordinate).1))
            })?;
            let log_density = self.log_pdf(&declared.prior, value.clone())?;
            parameters.log_priors.push((name.to_owned(), self.total(&log_density) + self.total(&log_jacobian)));
            parameters.is_proper &= law.is_proper();
            self.report(&mut parameters, name, &value);
        }
        Ok(parameters)
    }

    /// Adds a value to what a fit reports, if it depends on the parameters and on no rows.
    pub fn report(&self, parameters: &mut Parameters<'g>, name: &str, value: &Value<'g>) {
        let names: Vec<String> = match value {
            Value::Scalar(_) => vec![name.to_owned()],
            Value::Vector { group, .. } => {
                self.groups[*group].labels.iter().map(|label| format!("{name}[{label}]")).collect()
            }
            Value::Rows(_) => Vec::new(),
        };
        let or_nan =
            |&Checked { value, faults }: &Checked<'g>| Node::select(faults.above(0.0), value.constant(f64::NAN), value);
        let named = names.into_iter().zip(value.elements().iter().map(or_nan));
        parameters.reported.extend(named.filter(|(_, node)| node.as_constant().is_none() && !node.entry().needs_rows));
    }

    /// A parameter's value: its coordinates, mapped into its prior's support.
    pub(super) fn constrained(&mut self, declared: &Declared) -> Result<Value<'g>> {
        let (law, operands) = self.prior_operands(declared)?;
        let span = &declared.prior.span;
        let value = self.broadcast(&operands, span, |operands| {
            let (coordinate, arguments) = split(operands);
            match law.support(coordinate, &arguments) {
                Some(support) => Ok(Checked::new(constrain(support, coordinate).0)),
                None => self.fail(span, "a parameter needs a continuous prior; sum over a discrete one with `mixture`"),
            }
        })?;
        let uses_rows = operands.iter().flat_map(Value::elements).any(|operand| operand.value.entry().needs_rows);
        match (&value, declared.group) {
            (Value::Scalar(_), None) | (Value::Vector { .. }, Some(_)) if !uses_rows => Ok(value),
            _ => self.fail(span, "a prior's arguments must be numbers, or vectors with the parameter's own index"),
        }
    }

    /// The prior's law, and its arguments followed by the parameter's coordinates.
    fn prior_operands(&mut self, declared: &Declared) -> Result<(super::law::Law, Vec<Value<'g>>)> {
        let (law, mut operands) = self.law(&declared.prior)?;
        let coordinate = |offset: usize| Checked::new(self.graph.input(declared.first_coordinate + offset));
        operands.push(match declared.group {
            Some(group) => {
                Value::Vector { group, elements: (0..self.groups[group].labels.len()).map(coordinate).collect() }
            }
            None => Value::Scalar(coordinate(0)),
        });
        Ok((law, operands))
    }

    fn group(&mut self, name: &str, span: &Span) -> Result<usize> {
        if let Some(known) = self.groups.iter().position(|group| group.name == name) {
            return Ok(known);
        }
        let group = self.columns.group(name)?.map_or_else(|| self.no_such_column(name, span), Ok)?;
        self.groups.push(group);
        Ok(self.groups.len() - 1)
    }
}

fn split<'g>(operands: &[Checked<'g>]) -> (Node<'g>, Vec<Node<'g>>) {
    let (last, rest) = operands.split_last().expect("the coordinate is there");
    (last.value, rest.iter().map(|operand| operand.value).collect())
}

impl Parameters<'_> {
    /// How many numbers a fit reports.
    pub fn reported(&self) -> usize {
        self.reported.len()
    }

    /// The parameters as a sampler needs them, with no tie to the graph.
    pub fn space(&self) -> ParameterSpace {
        let (names, reported): (Vec<_>, Vec<_>) = self.reported.iter().cloned().unzip();
        let starts: Vec<_> =
            self.starts.iter().flat_map(|&(centre, width)| [centre, width.unwrap_or(centre.constant(1.0))]).collect();
        // An inverse reads the coordinates that its bounds depend on, and after all of those its own value.
        let value = |axis: usize| starts[0].graph.input(self.dimensions + axis);
        let inverses = self.supports.iter().enumerate().map(|(axis, &support)| unconstrain(support, value(axis)));
        ParameterSpace {
            inverses: Tape::new(&Vec::from_iter(inverses)),
            bounds: Tape::new(&Vec::from_iter(self.supports.iter().flat_map(|&support| bounds(support, starts[0])))),
            quantities: names.into_iter().map(|name| Quantity { name, unit: String::new() }).collect(),
            report: Tape::new(&reported),
            starts: Tape::new(&starts),
            are_even: self
                .supports
                .iter()
                .map(|one| matches!(one, Support::Evenly(..) | Support::LogBetween(..)))
                .collect(),
            are_flat: self.starts.iter().map(|(_, width)| width.is_none()).collect(),
            is_proper: self.is_proper,
        }
    }
}

/// The [`Space`] of parameters that formulas declared.
#[derive(Clone, Debug)]
pub struct ParameterSpace {
    /// What is reported: each coordinate's parameter, then anything derived. A model may fill in the units.
    pub quantities: Vec<Quantity>,
    report: Tape,
    /// A centre and a width for each coordinate.
    starts: Tape,
    inverses: Tape,
    bounds: Tape,
    are_even: Vec<bool>,
    are_flat: Vec<bool>,
    is_proper: bool,
}

impl Space for ParameterSpace {
    fn dimensions(&self) -> usize {
        self.are_flat.len()
    }

    fn quantities(&self) -> Vec<Quantity> {
        self.quantities.clone()
    }

    fn has_proper_prior(&self) -> bool {
        self.is_proper
    }

    fn starts(&self, count: usize, spread: f64, random: &mut Stream) -> DMatrix<f64> {
        /// A prior's centre and width may follow from other parameters, so they settle one level a pass.
        const LEVELS: usize = 4;
        let mut scatter =
            DMatrix::from_fn(self.dimensions(), count, |_, _| spread * random.sample::<f64, _>(StandardNormal));
        for mut point in scatter.column_iter_mut() {
            // With no width to go by, each start tries its own, from 1 to 100.
            let width = 100_f64.powf(random.random());
            point.iter_mut().zip(&self.are_flat).filter(|(_, is_flat)| **is_flat).for_each(|(x, _)| *x *= width);
        }
        (0..LEVELS).fold(DMatrix::zeros(self.dimensions(), count), |points, _| {
            let starts = self.starts.evaluate(&points);
            scatter.map_with_location(|axis, point, offset| {
                let start = starts[(2 * axis, point)] + starts[(2 * axis + 1, point)] * offset;
                if self.are_even[axis] { unconstrain(Support::Evenly(0.0, 1.0), logistic(start)) } else { start }
            })
        })
    }

    fn report(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        self.report.evaluate(points)
    }

    fn coordinates(&self, values: &DMatrix<f64>) -> Option<DMatrix<f64>> {
        let dimensions = self.dimensions();
        let mut inputs = values.clone().insert_rows(0, dimensions, 0.0);
        // Bounds may follow from other parameters, so the coordinates settle one level a pass.
        for _ in 0..dimensions {
            let points = self.inverses.evaluate(&inputs);
            if points == inputs.rows(0, dimensions) {
                break;
            }
            inputs.rows_mut(0, dimensions).copy_from(&points);
        }
        Some(inputs.remove_rows(dimensions, dimensions))
    }

    fn bounds(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        self.bounds.evaluate(points)
    }
}
