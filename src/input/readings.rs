//! What a plate reader measured: a time course for each channel and well.

use std::collections::BTreeMap;

use super::header::keyword;
use super::{Source, Well};
use crate::error::Result;

/// One measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// Seconds since the run began.
    pub seconds: f64,
    /// The value, or the marker that the instrument wrote in its place, such as `OVRFLW`.
    pub value: std::result::Result<f64, &'static str>,
}

/// One kind of measurement, such as an absorbance or a fluorescence.
#[derive(Clone, Debug, PartialEq)]
pub struct Channel {
    /// Its plate, if the file holds several.
    pub plate: Option<String>,
    /// Its name in the file.
    pub name: String,
    /// Each well's readings, in order of time.
    pub wells: BTreeMap<Well, Vec<Reading>>,
}

impl Channel {
    /// Its name, after that of its plate if the file holds several: `Plate 2/OD600`.
    pub fn full_name(&self) -> String {
        self.plate.as_ref().map_or_else(|| self.name.clone(), |plate| format!("{plate}/{}", self.name))
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.plate, &self.name) == (&other.plate, &other.name)
    }
}

/// The readings in a file.
#[derive(Clone, Debug)]
pub struct Readings {
    /// The file.
    pub source: Source,
    /// How the file is laid out, in words.
    pub layout: &'static str,
    /// How the segments of its run were joined, in words, if it has several.
    pub remark: Option<&'static str>,
    /// The channels, in the file's order.
    pub channels: Vec<Channel>,
}

impl Readings {
    /// The channel that the user means. If no other fits, `OD600` finds `OD:600`, and `GFP` finds `GFP:485,528`.
    pub fn channel(&self, wanted: &str) -> Result<&Channel> {
        let label = |name: &str| keyword(name.split(':').next().unwrap_or(name));
        let rules: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == wanted, &|name| keyword(name) == keyword(wanted), &|name| label(name) == keyword(wanted)];
        for rule in rules {
            if let [channel] = self.channels.iter().filter(|channel| rule(&channel.full_name())).collect::<Vec<_>>()[..]
            {
                return Ok(channel);
            }
        }
        let cause = if self.channels.iter().any(|channel| channel.plate.is_some()) {
            format!("holds several plates, and a fit takes one, so name the plate before {wanted:?}")
        } else {
            format!("has no channel {wanted:?}")
        };
        Err(self.source.place().error(format!("{cause}; {}", self.listing())))
    }

    /// The channels, for a message.
    pub fn listing(&self) -> String {
        format!("the channels are {}", super::listed(self.channels.iter().map(Channel::full_name)))
    }
}
