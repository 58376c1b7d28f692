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
    /// Its name in the file.
    pub name: String,
    /// Each well's readings, in order of time.
    pub wells: BTreeMap<Well, Vec<Reading>>,
}

/// The readings in a file.
#[derive(Clone, Debug)]
pub struct Readings {
    /// The file.
    pub source: Source,
    /// How the file is laid out, in words.
    pub layout: &'static str,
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
            if let [channel] = self.channels.iter().filter(|channel| rule(&channel.name)).collect::<Vec<_>>()[..] {
                return Ok(channel);
            }
        }
        Err(self.source.place().error(format!("has no channel {wanted:?}; {}", self.listing())))
    }

    /// The channels, for a message.
    pub fn listing(&self) -> String {
        format!("the channels are {}", super::listed(self.channels.iter().map(|channel| &channel.name)))
    }
}
