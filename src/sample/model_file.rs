//! Reads a model file and its data, and compiles them into a target.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;

use super::density::{FormulaDensity, Term};
use crate::ensemble::sampler::Target;
use crate::error::Result;
use crate::formula::{Document, Formula, Graph, Scope, Section};
use crate::input::{Headed, Source, Table, refuse_summary_rows};

/// The draws of each number that is reported take 1 MB or more.
const MAX_REPORTED: usize = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    data: Option<PathBuf>,
    log_density: Option<Formula>,
    #[serde(default)]
    parameters: Section,
    #[serde(default)]
    define: Section,
    #[serde(default)]
    observe: Section,
}

/// A compiled model file.
pub struct Model {
    /// The posterior that it defines.
    pub target: Target,
    /// The model file, then its data file if it has one.
    pub inputs: Vec<Source>,
    /// The rows of its data.
    pub rows: usize,
    /// Which rows were left out, in words, if any were.
    pub remark: Option<String>,
    /// Its priors, as written.
    pub priors: serde_json::Value,
    /// Its other formulas, as written.
    pub formulas: serde_json::Value,
}

impl Model {
    /// Reads the model at `path`, and the data that it names relative to itself.
    pub fn read(path: &Path) -> Result<Self> {
        Self::compile(&Document::read(path)?)
    }

    /// Compiles a model that is already in memory.
    pub fn compile(document: &Document) -> Result<Self> {
        let contents: Contents = document.contents()?;
        let folder = document.source().path.parent().unwrap_or(Path::new(""));
        let table = contents.data.as_ref().map(|data| Table::read(&folder.join(data))).transpose()?;
        let mut data = table.as_ref().map(Headed::new).transpose()?;
        let remark = data.as_mut().map(Headed::drop_summary_rows).transpose()?.flatten();
        data.iter().try_for_each(refuse_summary_rows)?;
        let rows = data.as_ref().map_or(0, Headed::rows);
        Ok(Self {
            target: contents.target(document, data.as_ref(), rows)?,
            inputs: [document.source()].into_iter().chain(table.as_ref().map(Table::source)).cloned().collect(),
            rows,
            remark,
            priors: contents.parameters.to_json(),
            formulas: json!({
                "define": contents.define.to_json(),
                "observe": contents.observe.to_json(),
                "log_density": contents.log_density.as_ref().map(Formula::get_ref),
            }),
        })
    }
}

impl Contents {
    fn target(&self, document: &Document, data: Option<&Headed<'_>>, rows: usize) -> Result<Target> {
        // In TOML a key belongs to the table above it, so one written last would quietly become a definition.
        let mut keys = [&self.parameters, &self.define, &self.observe].into_iter().flat_map(Section::entries);
        if let Some((key, _)) = keys.find(|(key, _)| key.get_ref() == "log_density") {
            return Err(document.error(key.span(), "`log_density` must stand above the first [table]"));
        }
        let graph = Graph::default();
        let mut scope = Scope::new(&graph, document, data)?;
        scope.define(&self.define)?;
        let mut parameters = scope.declare(&self.parameters)?;
        for (name, _) in self.define.entries() {
            let value = scope.lookup(name.get_ref(), name.span())?;
            scope.report(&mut parameters, name.get_ref(), &value);
            if parameters.reported() > MAX_REPORTED {
                let cause = format!("this makes over {MAX_REPORTED} numbers to report, which is the limit");
                return Err(document.error(name.span(), cause));
            }
        }

        let mut likelihoods = Vec::new();
        for (name, law) in self.observe.entries() {
            let observed = scope.lookup(name.get_ref(), name.span())?;
            if observed.elements().iter().any(|element| element.value.known().is_none()) {
                return Err(document
                    .error(name.span(), "only data can be observed; put a term of the parameters in `log_density`"));
            }
            let log_density = scope.log_density(law, observed)?;
            likelihoods.push(Term {
                label: format!("the likelihood of `{}`", name.get_ref()),
                total: scope.total(&log_density),
            });
        }
        if let Some(formula) = &self.log_density {
            likelihoods.push(Term { label: "`log_density`".into(), total: scope.compile_total(formula)? });
        }

        let prior_term = |(name, total): &(String, _)| Term { label: format!("the prior of `{name}`"), total: *total };
        let (density, data) =
            FormulaDensity::new(parameters.log_priors.iter().map(prior_term).collect(), likelihoods, rows);
        Ok(Target::new(parameters.space(), density, data))
    }
}
