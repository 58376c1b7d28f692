//! Finds the names of a block's channels in the rows above it.

use super::elapsed::{restarts, restore_days};
use crate::error::Result;
use crate::input::{Line, listed};

/// The name of a channel that the file doesn't name.
const UNNAMED: &str = "value";

/// The first field that isn't empty, and its column.
pub(super) fn label<'a>(line: Line<'a>) -> (usize, &'a str) {
    line.fields().enumerate().find(|(_, field)| !field.is_empty()).unwrap_or((0, ""))
}

/// The text of a row that has only one field.
pub(super) fn lone(line: Line<'_>) -> Option<&str> {
    let (column, text) = label(line);
    (column + 1 == line.filled_width()).then_some(text)
}

/// The channel in Gen5's heading for temperatures, `T° OD:600`. The degree sign comes in any encoding.
pub(super) fn in_temperature_heading(heading: &str) -> Option<&str> {
    let (sign, name) = heading.strip_prefix('T')?.split_once(' ')?;
    (!sign.is_empty() && !sign.contains(|letter: char| letter.is_ascii())).then_some(name.trim())
}

/// The channel of the block under the rows `above`: its title, or else i-control's last `Label:` row.
pub(super) fn channel<'a>(above: &[Line<'a>], temperature_of: Option<&'a str>) -> &'a str {
    let labelled = |text: &'a str| text.strip_prefix("Label:").map(str::trim);
    let title = above.last().copied().and_then(lone).map(|title| labelled(title).unwrap_or(title));
    let title = title.filter(|title| temperature_of.is_none_or(|name| title.ends_with(name)));
    (title.or(temperature_of))
        .or_else(|| above.iter().rev().find_map(|line| labelled(label(*line).1)))
        .unwrap_or(UNNAMED)
}

/// The channel of each of a block's `times`, which start again with each of the `names`.
pub(super) fn by_restart<'a>(times: &[f64], names: &[&'a str], block: Line<'_>) -> Result<Vec<&'a str>> {
    let runs = restarts(times);
    let count = runs.last().map_or(0, |last| last + 1);
    if count != names.len() {
        let cause = format!("this block runs {count} times over, but the channels named for it are {}", listed(names));
        return Err(block.place(0).error(cause));
    }
    Ok(runs.into_iter().map(|run| names[run]).collect())
}

/// The channel of each of `times` in the block at `start`. Magellan gives its times no label, and lists
/// the channels once at the top. Elsewhere a block is one channel, named `title`.
pub(super) fn along<'a>(
    times: &mut [f64],
    is_labelled: bool,
    (lines, start): (&[Line<'a>], usize),
    title: &'a str,
) -> Result<Vec<&'a str>> {
    if is_labelled || times.is_sorted() {
        restore_days(times);
        return Ok(vec![title; times.len()]);
    }
    let above = lines[..start].iter().rev().map_while(|line| lone(*line));
    let mut names: Vec<&str> = above.take_while(|name| !name.eq_ignore_ascii_case("Well positions")).collect();
    names.retain(|name| !name.eq_ignore_ascii_case("Raw data"));
    names.reverse();
    by_restart(times, &names, lines[start])
}
