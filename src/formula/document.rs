//! A TOML file of formulas, and errors that point into it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;

use super::parse::{Expr, Kind, parse};
use crate::error::{Error, Result, suggestion};
use crate::input::{Source, decode};

const MAX_BYTES: usize = 1 << 20;
/// How much of a long line an error shows on each side of the fault.
const EXCERPT_CHARACTERS: usize = 60;

/// A formula in quotes, or a bare number.
pub type Formula = Spanned<toml::Value>;

/// A table of named formulas, such as `[parameters]`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Section(BTreeMap<Spanned<String>, Formula>);

impl Section {
    /// The names and their formulas, in the order of the file.
    pub fn entries(&self) -> Vec<(&Spanned<String>, &Formula)> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        entries
    }

    /// The entries with these `names`.
    pub fn only(&self, names: &[String]) -> Self {
        Self(self.0.clone().into_iter().filter(|(name, _)| names.contains(name.get_ref())).collect())
    }

    /// The names and formulas, for a run's record.
    pub fn to_json(&self) -> serde_json::Value {
        self.entries()
            .into_iter()
            .map(|(name, formula)| (name.get_ref(), serde_json::json!(formula.get_ref())))
            .collect()
    }
}

/// What a formula is at its outermost level.
#[derive(Clone, Debug, PartialEq)]
pub enum Outline {
    /// A bare number.
    Number(f64),
    /// A call of this function or distribution.
    Call(String),
    /// Anything else.
    Other,
}

/// The text of a model file.
#[derive(Clone, Debug)]
pub struct Document {
    source: Source,
    text: String,
}

impl Document {
    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self> {
        let (source, bytes) = Source::read(path)?;
        if bytes.len() > MAX_BYTES {
            return Err(source.place().error(format!("is over the limit of {} MiB for a model", MAX_BYTES >> 20)));
        }
        let text = decode(&bytes).ok_or_else(|| source.place().error("is not text"))?;
        Ok(Self { source, text })
    }

    /// Text that the program made itself, which errors call by `name`.
    pub fn from_text(name: &str, text: impl Into<String>) -> Self {
        Self { source: Source { path: name.into(), sheet: None, sha256: String::new() }, text: text.into() }
    }

    /// The file.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The file's tables and keys.
    pub fn contents<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|fault| {
            let message = fault.message();
            // As serde words it: unknown field `a`, expected one of `b`, `c`.
            let mut quoted = message.split('`').skip(1).step_by(2);
            let hint = match quoted.next() {
                Some(unknown) if message.starts_with("unknown field") => suggestion(unknown, quoted),
                _ => String::new(),
            };
            self.error(fault.span().unwrap_or(0..0), format!("{message}{hint}"))
        })
    }

    /// An error that shows the line at `span` and marks the fault in it.
    pub fn error(&self, span: Range<usize>, cause: impl std::fmt::Display) -> Error {
        let (before, rest) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let lead: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let shown_lead = String::from_iter(&lead[lead.len().saturating_sub(EXCERPT_CHARACTERS)..]);
        let shown_rest: String = rest.lines().next().unwrap_or_default().chars().take(EXCERPT_CHARACTERS).collect();
        let marked = shown_rest.char_indices().take_while(|(offset, _)| *offset < span.len()).count().max(1);
        let excerpt = format!("{shown_lead}{shown_rest}").replace(char::is_control, " ");
        let marks = format!("{}{}", " ".repeat(shown_lead.chars().count()), "^".repeat(marked));
        let place = self.source.place().line(before.matches('\n').count() + 1).column(lead.len() + 1);
        place.error(format!("{cause}\n    {excerpt}\n    {marks}"))
    }

    /// What a formula is, before any of its names is resolved.
    pub fn outline(&self, formula: &Formula) -> Result<Outline> {
        Ok(match self.parse(formula)?.kind {
            Kind::Number(value) => Outline::Number(value),
            Kind::Call(name, _) => Outline::Call(name),
            _ => Outline::Other,
        })
    }

    pub(super) fn parse(&self, formula: &Formula) -> Result<Expr> {
        let span = formula.span();
        match formula.get_ref() {
            toml::Value::String(text) => {
                // Escapes make the text differ from the file, and then places are only approximate.
                let start = span.start + self.text[span].find(text.as_str()).unwrap_or(1);
                parse(text, start).map_err(|(span, cause)| self.error(span, cause))
            }
            toml::Value::Integer(value) => Ok(Expr::number(*value as f64, span)),
            toml::Value::Float(value) if value.is_finite() => Ok(Expr::number(*value, span)),
            _ => Err(self.error(span, "expected a formula in quotes, or a number")),
        }
    }
}
