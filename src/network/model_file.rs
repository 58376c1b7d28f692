//! Reads a network file, and compiles its formulas.

use std::collections::BTreeMap;
use std::path::Path;

use nalgebra::DMatrix;
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;

use super::equation::Equation;
use super::reaction::{Compiled, Reaction, Written};
use crate::cells::priors::Hyperprior;
use crate::ensemble::sampler::{Range, Space};
use crate::error::Result;
use crate::formula::{Document, Graph, Outline, ParameterSpace, Scope, Section, Staged, Tape};
use crate::input::Source;
use crate::math::random::Stream;

const MAX_SPECIES: usize = 16;
const MAX_REACTIONS: usize = 32;
const MAX_PER_CELL: usize = 12;
const MAX_SHARED: usize = 24;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    species: Spanned<Vec<Spanned<String>>>,
    #[serde(default)]
    parameters: Section,
    #[serde(default)]
    define: Section,
    #[serde(default, alias = "reactions")]
    reaction: Vec<Written>,
    #[serde(default)]
    simulate: SimulateTable,
}

/// The `[simulate]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SimulateTable {
    pub cells: Option<usize>,
    pub frames: Option<usize>,
    pub dt: Option<f64>,
    #[serde(default)]
    pub start: BTreeMap<Spanned<String>, f64>,
    #[serde(default)]
    pub truth: BTreeMap<Spanned<String>, f64>,
}

/// A parameter that varies between cells by a gamma law.
#[derive(Clone, Debug)]
pub(super) struct PerCell {
    pub name: String,
    pub scale: f64,
}

impl PerCell {
    pub fn hyperprior(&self) -> Hyperprior {
        Hyperprior::weak(self.scale)
    }
}

/// The parameters that all cells share, by their unbounded coordinates. Points are the columns of a matrix.
#[derive(Clone, Debug, Default)]
pub(super) struct Shared {
    pub names: Vec<String>,
    space: Option<ParameterSpace>,
    log_priors: Tape,
}

impl Shared {
    pub fn values(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        self.space.as_ref().map_or_else(|| DMatrix::zeros(0, points.ncols()), |space| space.report(points))
    }

    /// The inverse of [`Self::values`].
    pub fn coordinates(&self, values: &DMatrix<f64>) -> DMatrix<f64> {
        self.space.as_ref().and_then(|space| space.coordinates(values)).unwrap_or_else(|| values.clone())
    }

    /// Why walkers at these `points` can't be trusted, if they crowd the ends of what the kernels' f32 can hold.
    pub fn fault_of_range(&self, points: &DMatrix<f64>) -> Option<String> {
        Range::F32.fault(self.space.as_ref()?, points, |_, _| false)
    }

    /// The log prior at each point, which is very low where it is undefined.
    pub fn log_priors(&self, points: &DMatrix<f64>) -> Vec<f64> {
        const IMPOSSIBLE: f64 = -1e20;
        let defined = |&term: &f64| if term < -IMPOSSIBLE { term.max(IMPOSSIBLE) } else { IMPOSSIBLE };
        self.log_priors.evaluate(points).column_iter().map(|terms| terms.iter().map(defined).sum()).collect()
    }

    /// Random points, about as wide as the prior times `spread`.
    pub fn starts(&self, count: usize, spread: f64, random: &mut Stream) -> DMatrix<f64> {
        self.space.as_ref().map_or_else(|| DMatrix::zeros(0, count), |space| space.starts(count, spread, random))
    }
}

/// A compiled network file.
#[derive(Clone, Debug)]
pub struct Network {
    pub(super) document: Document,
    pub(super) species: Vec<String>,
    pub(super) reactions: Vec<Reaction>,
    pub(super) shared: Shared,
    pub(super) per_cell: Vec<PerCell>,
    /// From the shared parameters, then the per-cell ones, then the species: the log shape and log mean of
    /// each delay, and for each frame the hazards. One that is undefined is negative.
    pub(super) kinetics: Staged,
    /// The same, followed by the closing hazard of each reaction that has no delay.
    pub(super) closing_kinetics: Staged,
    /// For each parameter that does nothing but multiply the hazards of some reactions, those.
    pub(super) multiplied: Vec<Option<Vec<usize>>>,
    pub(super) simulate: SimulateTable,
    parameters: Section,
    formulas: serde_json::Value,
}

impl Network {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::compile(Document::read(path)?)
    }

    /// Compiles a file that is already in memory.
    pub fn compile(document: Document) -> Result<Self> {
        let contents: Contents = document.contents()?;
        let species = contents.species_names(&document)?;
        let (shared_names, per_cell) = contents.unknowns(&document)?;
        let shared = contents.shared(&document, shared_names)?;

        let graph = Graph::default();
        let mut scope = Scope::new(&graph, &document, None)?;
        scope.define(&contents.define)?;
        let unknowns: Vec<&String> = shared.names.iter().chain(per_cell.iter().map(|one| &one.name)).collect();
        let entries = contents.parameters.entries();
        let mut inputs = Vec::new();
        for &(name, formula) in &entries {
            let position = unknowns.iter().position(|&unknown| unknown == name.get_ref());
            let value = match (position, document.outline(formula)?) {
                (Some(position), _) => graph.input(position),
                (None, Outline::Number(value)) => graph.constant(value),
                (None, _) => unreachable!("a parameter that isn't a number is unknown"),
            };
            scope.introduce(name.get_ref(), name.span(), value)?;
            inputs.extend(position.map(|position| (name, position)));
        }
        let counts: Vec<_> = (0..species.len()).map(|species| graph.row_input(unknowns.len() + species)).collect();
        for (name, &count) in contents.species.get_ref().iter().zip(&counts) {
            scope.introduce(name.get_ref(), name.span(), count)?;
        }

        let compile = |written: &Written| {
            let equation = Equation::parse(written.change.get_ref(), &species)
                .map_err(|cause| document.error(written.change.span(), cause))?;
            written.compile(equation, &mut scope, &document, &counts)
        };
        let compiled: Vec<Compiled<'_>> = contents.reaction.iter().map(compile).collect::<Result<_>>()?;
        let mut multiplied = vec![None; unknowns.len()];
        for (name, position) in inputs {
            let powers: Vec<_> = compiled.iter().map(|reaction| reaction.power_of(graph.input(position))).collect();
            if powers.iter().all(|&power| power == Some(0)) {
                return Err(document.error(name.span(), format!("no reaction uses `{}`", name.get_ref())));
            }
            let own = (0..powers.len()).filter(|&reaction| powers[reaction] == Some(1));
            multiplied[position] = powers.iter().all(|power| matches!(power, Some(0 | 1))).then(|| own.collect());
        }
        let delays: Vec<_> = compiled.iter().filter_map(|reaction| reaction.delay).flatten().collect();
        let hazards: Vec<_> = compiled.iter().map(Compiled::checked_hazard).collect();
        let both =
            [hazards.clone(), compiled.iter().map(|reaction| reaction.closing_hazard(&counts)).collect()].concat();
        let (kinetics, closing_kinetics) = (Staged::new(&delays, &hazards), Staged::new(&delays, &both));
        let reactions = compiled.into_iter().map(|compiled| compiled.reaction).collect();
        let formulas =
            json!({ "species": species, "define": contents.define.to_json(), "reactions": contents.reaction });
        let Contents { parameters, simulate, .. } = contents;
        Ok(Self {
            document,
            species,
            reactions,
            shared,
            per_cell,
            kinetics,
            closing_kinetics,
            multiplied,
            simulate,
            parameters,
            formulas,
        })
    }

    /// The file.
    pub fn source(&self) -> &Source {
        self.document.source()
    }

    /// The names of the species.
    pub fn species(&self) -> &[String] {
        &self.species
    }

    /// The species, definitions and reactions, as written.
    pub fn formulas(&self) -> &serde_json::Value {
        &self.formulas
    }

    /// The prior of each row of a summary, and each known value.
    pub fn priors(&self) -> serde_json::Value {
        let mut priors = serde_json::Map::new();
        for (name, written) in self.parameters.entries() {
            match self.per_cell.iter().find(|one| one.name == *name.get_ref()) {
                Some(PerCell { name, scale }) => priors.extend([
                    (format!("{name}_mean"), json!(format!("lognormal({:.6}, 2)", scale.ln()))),
                    (format!("{name}_cv"), json!(format!("lognormal({:.6}, 1)", 0.3_f64.ln()))),
                ]),
                None => _ = priors.insert(name.get_ref().clone(), json!(written.get_ref())),
            }
        }
        priors.into()
    }

    /// The number of parameters that aren't known.
    pub(super) fn unknowns(&self) -> usize {
        self.shared.names.len() + self.per_cell.len()
    }
}

impl Contents {
    fn species_names(&self, document: &Document) -> Result<Vec<String>> {
        let names = self.species.get_ref();
        let is_heading = |name: &&Spanned<String>| ["cell", "time"].contains(&name.get_ref().to_lowercase().as_str());
        if !(1..=MAX_SPECIES).contains(&names.len()) {
            Err(document.error(self.species.span(), format!("a network has from 1 to {MAX_SPECIES} species")))
        } else if !(1..=MAX_REACTIONS).contains(&self.reaction.len()) {
            Err(document.source().place().error(format!("a network has from 1 to {MAX_REACTIONS} [[reaction]] tables")))
        } else if let Some(name) = names.iter().find(is_heading) {
            Err(document.error(name.span(), "a table of traces has a column of this name already; choose another"))
        } else {
            Ok(names.iter().map(|name| name.get_ref().clone()).collect())
        }
    }

    /// Sorts the parameters that aren't known into the shared ones and the rest.
    fn unknowns(&self, document: &Document) -> Result<(Vec<String>, Vec<PerCell>)> {
        let (graph, entries) = (Graph::default(), self.parameters.entries());
        let (mut shared, mut per_cell) = (Vec::new(), Vec::new());
        for &(key, formula) in &entries {
            let name = key.get_ref().clone();
            match document.outline(formula)? {
                Outline::Number(_) => (),
                Outline::Call(called) if called.to_lowercase().replace('_', "") == "percell" => {
                    let arguments = Scope::new(&graph, document, None)?.arguments(formula)?;
                    let scales: Vec<_> = arguments.iter().map(|one| one.elements()[0].value.as_constant()).collect();
                    let [Some(scale @ 1e-12..=1e12)] = scales[..] else {
                        let cause = "write `per_cell(scale)`, with a rough guess at the mean from 1e-12 to 1e12";
                        return Err(document.error(formula.span(), cause));
                    };
                    let rows = [format!("{name}_mean"), format!("{name}_cv")];
                    if let Some((taken, _)) = entries.iter().find(|(other, _)| rows.contains(other.get_ref())) {
                        let cause = format!("results use this name for the law of `{name}`; choose another");
                        return Err(document.error(taken.span(), cause));
                    }
                    per_cell.push(PerCell { name, scale });
                }
                _ if name.contains('[') => {
                    return Err(document.error(key.span(), "a network's parameters are single numbers"));
                }
                _ => shared.push(name),
            }
            if shared.len() > MAX_SHARED || per_cell.len() > MAX_PER_CELL {
                let cause = format!("a network has at most {MAX_SHARED} shared and {MAX_PER_CELL} per-cell parameters");
                return Err(document.error(key.span(), cause));
            }
        }
        Ok((shared, per_cell))
    }

    /// Priors may use known values and other shared parameters.
    fn shared(&self, document: &Document, names: Vec<String>) -> Result<Shared> {
        if names.is_empty() {
            return Ok(Shared::default());
        }
        let graph = Graph::default();
        let mut scope = Scope::new(&graph, document, None)?;
        scope.define(&self.define)?;
        for (name, formula) in self.parameters.entries() {
            if let Outline::Number(value) = document.outline(formula)? {
                scope.introduce(name.get_ref(), name.span(), graph.constant(value))?;
            }
        }
        let declared = scope.declare(&self.parameters.only(&names))?;
        let log_priors: Vec<_> = declared.log_priors.iter().map(|(_, prior)| prior.as_log_density()).collect();
        Ok(Shared { names, space: Some(declared.space()), log_priors: Tape::new(&log_priors) })
    }
}
