//! Gathers readings by plate, channel and well, in the order that a file gives them.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::input::{Line, Reading, Well};

/// The most readings of one well in one channel.
const MAX_READINGS: usize = 20_000;
/// The most channels in one table.
const MAX_CHANNELS: usize = 1000;
/// What instruments write in place of a value that is out of range or invalid.
const MARKERS: [&str; 11] =
    ["OVRFLW", "OVER", "overflow", "#Sat", "#Low", "Range?", "Path?", "Invalid", "MISSED", "Masked", "?????"];

/// A reading, and where it stands.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub reading: Reading,
    pub line: Line<'a>,
    pub column: usize,
}

/// A channel whose readings are still in the file's order.
pub(super) struct Listed<'a> {
    pub plate: Option<&'a str>,
    pub name: String,
    pub wells: BTreeMap<Well, Vec<Entry<'a>>>,
}

#[derive(Default)]
pub(super) struct Collector<'a> {
    /// The plate that readings are added to, in a table that names several.
    pub plate: Option<&'a str>,
    /// Whether the layout lets rows come in any order.
    pub is_unordered: bool,
    pub channels: Vec<Listed<'a>>,
}

impl<'a> Collector<'a> {
    /// Adds the field at `column`, unless it is empty.
    pub fn add(&mut self, channel: &str, well: Well, seconds: f64, line: Line<'a>, column: usize) -> Result<()> {
        let value = match marker(line.field(column)) {
            Some(marker) => Err(marker),
            None => match line.optional_number(column)? {
                Some(value) => Ok(without_float_noise(value)),
                None => return Ok(()),
            },
        };
        let fault = |cause: String| Err(line.place(column).error(cause));
        let is_it = |known: &Listed<'_>| known.name == channel && known.plate == self.plate;
        let index = self.channels.iter().rposition(is_it).unwrap_or(self.channels.len());
        if index == MAX_CHANNELS {
            return fault(format!("there are more than {MAX_CHANNELS} channels"));
        } else if index == self.channels.len() {
            self.channels.push(Listed { plate: self.plate, name: channel.to_owned(), wells: BTreeMap::new() });
        }
        let entries = self.channels[index].wells.entry(well).or_default();
        if entries.len() == MAX_READINGS {
            return fault(format!("{well} has more than {MAX_READINGS} readings"));
        }
        entries.push(Entry { reading: Reading { seconds, value }, line, column });
        Ok(())
    }
}

/// The marker that a field holds. Gen5 puts a masked value between stars.
pub(super) fn marker(field: &str) -> Option<&'static str> {
    let is_starred = field.starts_with('*') && field.ends_with('*');
    let is_unknown = !field.is_empty() && field.bytes().all(|byte| byte == b'?');
    let listed = MARKERS.into_iter().find(|marker| marker.eq_ignore_ascii_case(field));
    listed.or(is_starred.then_some("*")).or(is_unknown.then_some("???"))
}

/// Tecan's workbooks hold f32 values widened to f64, so that 0.0963 is stored as 0.0962999984622002.
fn without_float_noise(value: f64) -> f64 {
    let narrow = value as f32;
    let was_widened = (f64::from(narrow) - value).abs() <= 1e-14 * value.abs() && (value * 1e6).fract() != 0.0;
    if was_widened { narrow.to_string().parse().unwrap_or(value) } else { value }
}
