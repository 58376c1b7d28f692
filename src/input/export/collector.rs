//! Gathers readings into channels, in whatever order a file gives them.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::input::{Channel, Line, Reading, Well};

/// The most readings of one well in one channel.
const MAX_READINGS: usize = 20_000;
/// The most channels in one table.
const MAX_CHANNELS: usize = 1000;
/// What instruments write in place of a value that is out of range or invalid.
const MARKERS: [&str; 11] =
    ["OVRFLW", "OVER", "overflow", "#Sat", "#Low", "Range?", "Invalid", "MISSED", "Masked", "?????", "*"];

#[derive(Default)]
pub(super) struct Collector {
    channels: Vec<Channel>,
}

impl Collector {
    /// Adds the field at `column`, unless it is empty.
    pub fn add(&mut self, channel: &str, well: Well, seconds: f64, line: Line<'_>, column: usize) -> Result<()> {
        let value = match marker(line.field(column)) {
            Some(marker) => Err(marker),
            None => match line.optional_number(column)? {
                Some(value) => Ok(without_float_noise(value)),
                None => return Ok(()),
            },
        };
        let fault = |cause: String| Err(line.place(column).error(cause));
        let index = self.channels.iter().rposition(|known| known.name == channel).unwrap_or(self.channels.len());
        if index == MAX_CHANNELS {
            return fault(format!("there are more than {MAX_CHANNELS} channels"));
        } else if index == self.channels.len() {
            self.channels.push(Channel { name: channel.to_owned(), wells: BTreeMap::new() });
        }
        let readings = self.channels[index].wells.entry(well).or_default();
        match readings.binary_search_by(|reading| reading.seconds.total_cmp(&seconds)) {
            _ if readings.len() == MAX_READINGS => fault(format!("{well} has more than {MAX_READINGS} readings")),
            Ok(_) => fault(format!(
                "{well} is read twice at {seconds} s in channel {channel:?}; give each plate or run a file of its own"
            )),
            Err(position) => {
                readings.insert(position, Reading { seconds, value });
                Ok(())
            }
        }
    }

    pub fn extend(&mut self, channels: Vec<Channel>) {
        self.channels.extend(channels);
    }

    pub fn finish(self) -> Vec<Channel> {
        self.channels
    }
}

/// The marker that a field holds. Gen5 puts a masked value between stars.
pub(super) fn marker(field: &str) -> Option<&'static str> {
    let is_starred = field.starts_with('*') && field.ends_with('*');
    MARKERS.into_iter().find(|marker| marker.eq_ignore_ascii_case(field) || (is_starred && *marker == "*"))
}

/// Tecan's workbooks hold f32 values widened to f64, so that 0.0963 is stored as 0.0962999984622002.
fn without_float_noise(value: f64) -> f64 {
    let narrow = value as f32;
    let was_widened = (f64::from(narrow) - value).abs() <= 1e-14 * value.abs() && (value * 1e6).fract() != 0.0;
    if was_widened { narrow.to_string().parse().unwrap_or(value) } else { value }
}
