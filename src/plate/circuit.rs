//! Circuit files: what each channel's cells produce, as formulas.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toml::Spanned;

use crate::error::{Error, Result};
use crate::formula::{Document, Formula, Section};

const MAX_CHANNELS: usize = 16;
const MAX_DEFINITIONS: usize = 200;

/// The columns and channels that a model reads.
#[derive(Clone, Debug, Serialize)]
pub struct Variables {
    /// The channel of cell density.
    pub density: String,
    /// The channels of fluorescence.
    pub channels: Vec<String>,
    /// The plate map's columns of doses.
    pub inducers: Vec<String>,
    /// Its columns of labels, such as strains.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    density: Option<String>,
    #[serde(default)]
    pub inducers: Vec<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    pub parameters: Section,
    #[serde(default)]
    pub define: Section,
    channel: BTreeMap<Spanned<String>, Production>,
    #[serde(default)]
    pub units: BTreeMap<String, String>,
    pub simulate: Option<Experiment>,
}

/// One `[channel.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Production {
    /// The channel's name in the readings, if that is not its name here.
    reading: Option<String>,
    pub rate: Formula,
    pub decay: Option<Formula>,
    pub delay: Option<Formula>,
}

/// The `[simulate]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Experiment {
    #[serde(default)]
    pub doses: BTreeMap<String, Vec<f64>>,
    #[serde(default)]
    pub labels: BTreeMap<String, Vec<String>>,
    pub truth: BTreeMap<String, f64>,
}

/// A model of what cells produce.
#[derive(Clone, Debug)]
pub struct Circuit {
    pub(super) document: Document,
    pub(super) contents: Contents,
    /// In the order of the file.
    pub(super) channels: Vec<(String, Production)>,
}

impl Circuit {
    /// Reads a circuit file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(Document::read(path)?)
    }

    pub(super) fn new(document: Document) -> Result<Self> {
        let contents: Contents = document.contents()?;
        let mut channels: Vec<_> = contents.channel.iter().collect();
        channels.sort_by_key(|(name, _)| name.span().start);
        if !(1..=MAX_CHANNELS).contains(&channels.len()) || contents.define.entries().len() > MAX_DEFINITIONS {
            let cause = format!("a circuit has 1 to {MAX_CHANNELS} channels and at most {MAX_DEFINITIONS} definitions");
            return Err(document.source().place().error(cause));
        }
        // Formulas get the time and each channel's level under these names.
        let is_bound = |name: &str| name == "time" || channels.iter().any(|(channel, _)| channel.get_ref() == name);
        let declared = contents.parameters.entries().into_iter().chain(contents.define.entries()).map(|entry| entry.0);
        if let Some(name) =
            declared.into_iter().find(|name| is_bound(name.get_ref().split('[').next().unwrap_or_default().trim()))
        {
            return Err(document.error(name.span(), "this name stands for the time or for a channel; choose another"));
        } else if let Some(name) = contents.inducers.iter().chain(&contents.groups).find(|name| is_bound(name)) {
            return Err(document
                .source()
                .place()
                .error(format!("the column `{name}` has the name of the time or of a channel")));
        }
        let channels =
            channels.into_iter().map(|(name, production)| (name.get_ref().clone(), production.clone())).collect();
        Ok(Self { document, contents, channels })
    }

    /// The file.
    pub fn source(&self) -> &crate::input::Source {
        self.document.source()
    }

    pub(super) fn density(&self) -> Option<&str> {
        self.contents.density.as_deref()
    }

    /// What the circuit reads. A `density` given here takes the place of the file's.
    pub fn variables(&self, density: Option<&str>) -> Result<Variables> {
        let density = density.or(self.density());
        Ok(Variables {
            density: density
                .ok_or_else(|| Error::Usage("name the channel of cell density with --density".into()))?
                .into(),
            channels: self
                .channels
                .iter()
                .map(|(name, production)| production.reading.as_ref().unwrap_or(name).clone())
                .collect(),
            inducers: self.contents.inducers.clone(),
            groups: self.contents.groups.clone(),
        })
    }

    /// The definitions that `formula` needs, each after those that it needs itself.
    pub(super) fn definitions_for(&self, formula: &Formula) -> Vec<(&Spanned<String>, &Formula)> {
        let mut needed = Vec::new();
        collect_definitions(formula, &mut self.contents.define.entries(), &mut needed);
        needed
    }

    /// Whether `formula` uses a name, itself or through definitions.
    pub(super) fn uses(&self, formula: &Formula, name: &str) -> bool {
        mentions(formula, name) || self.definitions_for(formula).iter().any(|(_, inner)| mentions(inner, name))
    }

    /// The channels whose measured level a channel's rate depends on.
    pub(super) fn inputs_of(&self, channel: usize) -> Vec<usize> {
        (0..self.channels.len())
            .filter(|&other| self.uses(&self.channels[channel].1.rate, &self.channels[other].0))
            .collect()
    }

    /// Each name that stands last in `hill(x, n, name)` where x follows one inducer, with that inducer's position.
    pub(super) fn half_doses(&self) -> Vec<(&str, usize)> {
        let rates = self.channels.iter().map(|(_, production)| &production.rate);
        let formulas = rates.chain(self.contents.define.entries().into_iter().map(|entry| entry.1));
        let calls =
            formulas.filter_map(|formula| formula.get_ref().as_str()).flat_map(|text| text.split("hill(").skip(1));
        let half_dose = |call| {
            let [x, _, name] = arguments(call)[..] else { return None };
            let x = Spanned::new(0..0, x.into());
            let inducers = &self.contents.inducers;
            let followed = Vec::from_iter((0..inducers.len()).filter(|&inducer| self.uses(&x, &inducers[inducer])));
            (followed.len() == 1).then(|| (name.split('[').next().unwrap_or(name).trim(), followed[0]))
        };
        calls.filter_map(half_dose).collect()
    }

    /// The formulas, for a run's record.
    pub(super) fn to_json(&self) -> Value {
        let text = |formula: &Option<Formula>| json!(formula.as_ref().map(Formula::get_ref));
        let channel = |(name, Production { rate, decay, delay, .. }): &(String, Production)| {
            (name.clone(), json!({ "rate": rate.get_ref(), "decay": text(decay), "delay": text(delay) }))
        };
        json!({ "define": self.contents.define.to_json(), "channel": Value::from_iter(self.channels.iter().map(channel)) })
    }
}

type Definition<'a> = (&'a Spanned<String>, &'a Formula);

fn collect_definitions<'a>(formula: &Formula, unused: &mut Vec<Definition<'a>>, needed: &mut Vec<Definition<'a>>) {
    while let Some(position) = unused.iter().position(|(name, _)| mentions(formula, name.get_ref())) {
        let definition = unused.remove(position);
        collect_definitions(definition.1, unused, needed);
        needed.push(definition);
    }
}

fn mentions(formula: &Formula, name: &str) -> bool {
    let text = formula.get_ref().as_str().unwrap_or_default();
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
        || text.split('`').skip(1).step_by(2).any(|quoted| quoted == name)
}

/// The arguments of a call, given the text after its opening bracket.
fn arguments(call: &str) -> Vec<&str> {
    let mut depth = 0;
    let mut at_top = |letter: char| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        (depth == 0 && letter == ',') || depth < 0
    };
    call.split(&mut at_top).take(3).collect()
}
