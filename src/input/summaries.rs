//! Rows and columns that sum up the rest of a table, such as `Total` and `Mean`, and so are no data.

use super::header::{is_text, keyword, words};
use super::sheet::Sheet;
use super::{Headed, Line};
use crate::error::{Error, Result};

/// What spreadsheets call a sum or an average.
const SUMMARIES: &[&str] = &[
    "total",
    "totals",
    "grandtotal",
    "subtotal",
    "sum",
    "mean",
    "average",
    "avg",
    "median",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "mittelwert",
    "somme",
    "moyenne",
    "suma",
    "promedio",
    "totale",
    "totaal",
];
/// These may stand beside a summary, but may also be a label, such as a state's.
const SPREADS: &[&str] = &["sd", "std", "stdev", "stddev", "sem"];
const COMPANIONS: &[&str] = &["se", "cv", "var", "variance", "min", "max", "n", "count", "all", "overall"];
const BACKGROUNDS: &[&str] = &["background", "bg", "bkg"];
/// Enough rows for every statistic that a spreadsheet offers.
const LONGEST_FOOT: usize = 16;
/// With fewer numbers, one of them is the sum or the mean of the others by chance.
const FEWEST_TO_JUDGE: usize = 5;

/// Whether a label names a sum, an average or a spread.
pub(super) fn is_summary(label: &str) -> bool {
    is_among(label, &[SUMMARIES, SPREADS])
}

fn is_among(label: &str, lists: &[&[&str]]) -> bool {
    let word = label.starts_with(char::is_alphabetic).then(|| keyword(label));
    word.is_some_and(|word| lists.iter().any(|list| list.contains(&&*word)))
}

/// Whether a label could be a summary's, as `Total (n = 9)` and `wt mean` could.
fn may_be_summary(label: &str) -> bool {
    let is_phrase = || {
        let words = words(label);
        words.first().into_iter().chain(words.last()).any(|word| SUMMARIES.contains(&&**word))
    };
    label.contains(char::is_alphabetic) && (is_among(label, &[SUMMARIES, SPREADS, COMPANIONS]) || is_phrase())
}

/// The labels of the rows at the foot of a table that are shown to sum up the others.
pub(super) fn at_foot<'a>(table: &Headed<'a>) -> Result<Vec<&'a str>> {
    let labelled = |line: Line<'a>| {
        let column = line.fields().position(may_be_summary)?;
        is_unique(table, line, column).then_some((line, column))
    };
    let mut foot = Vec::from_iter(table.body().skip(2).rev().take(LONGEST_FOOT).map_while(labelled));
    foot.reverse();
    let is_plain = |&(line, column): &(Line<'_>, usize)| is_among(line.field(column), &[SUMMARIES]);
    // The first of these rows may yet be data.
    for start in 0..foot.len().min(2) {
        let above = table.body().take(table.rows() - foot.len() + start);
        let is_shown = |row: &(Line<'_>, usize)| {
            let (agreeing, numbers) = agreement(row.0, above.clone(), true);
            agreeing > 0 && (is_plain(row) || agreeing == numbers)
        };
        if foot[start..].iter().any(is_shown) {
            return Ok(foot[start..].iter().map(|(line, column)| line.field(*column)).collect());
        }
    }
    if let Some(&(line, column)) = foot.iter().find(|row| is_plain(row)) {
        return Err(not_data(line, column));
    }
    // A sum with no label shows only in its numbers.
    let (Some(last), above) = (table.body().next_back(), table.body().take(table.rows() - 1)) else {
        return Ok(vec![]);
    };
    let has_terms = |column: usize| {
        above.clone().filter(|line| line.value(column).is_some_and(|it| it > 0.0)).nth(FEWEST_TO_JUDGE - 1).is_some()
    };
    let first_number = (0..table.width).find(|&column| last.value(column).is_some_and(|value| value > 0.0));
    let is_sum = |column: usize| {
        has_terms(column) && agrees(last, column, above.clone().filter_map(|line| line.value(column)).sum())
    };
    if !last.fields().any(is_text) && first_number.is_some_and(is_sum) {
        let (agreeing, numbers) = agreement(last, above, false);
        if agreeing == numbers {
            return Err(last.place(0).error("this row is the sum of those above it, so it is no data; remove it"));
        }
    }
    Ok(Vec::new())
}

/// Refuses a summary anywhere among the rows of a table, such as a group's subtotal.
pub fn refuse_summary_rows(table: &Headed<'_>) -> Result<()> {
    let (mut group_start, mut repeated) = (0, Vec::new());
    let body = Vec::from_iter(table.body());
    for (row, &line) in body.iter().enumerate() {
        let is_named = |label: &str| may_be_summary(label) && !is_among(label, &[SPREADS, COMPANIONS]);
        let Some(column) = line.fields().position(is_named) else { continue };
        let group = body[group_start..row].iter().copied();
        let (agreeing, numbers) = if group.len() > 1 { agreement(line, group, true) } else { (0, 0) };
        let label = (column, line.field(column));
        let is_new = is_among(label.1, &[SUMMARIES]) && !repeated.contains(&label);
        if (agreeing > 0 && agreeing == numbers) || (is_new && is_unique(table, line, column)) {
            return Err(not_data(line, column));
        }
        repeated.extend(is_new.then_some(label));
        group_start = row + 1;
    }
    Ok(())
}

/// Refuses a cell that is named as a summary or a background.
pub(super) fn refuse_name(line: Line<'_>, column: usize) -> Result<()> {
    if is_among(line.field(column), &[SUMMARIES, SPREADS, BACKGROUNDS]) {
        let cause = format!("{:?} doesn't look like a cell; remove or rename it", line.field(column));
        return Err(line.place(column).error(cause));
    }
    Ok(())
}

/// Refuses a summary among the `columns` of cells, by its name, or at either end by its numbers.
pub(super) fn refuse_columns(table: &Sheet<'_>, columns: &[usize]) -> Result<()> {
    if let Some(header) = table.header.filter(|_| columns.len() > 1) {
        columns.iter().try_for_each(|&column| refuse_name(header, column))?;
    }
    let ends = columns.split_first().into_iter().chain(columns.split_last()).filter(|(_, others)| others.len() > 2);
    for ((&column, others), is_mean) in ends.flat_map(|end| [(end, false), (end, true)]) {
        let mut telling_rows = 0;
        let holds_it = table.body().all(|line| {
            let values = Vec::from_iter(others.iter().filter_map(|&other| line.value(other)));
            let summary = values.iter().sum::<f64>() / if is_mean { values.len() as f64 } else { 1.0 };
            let is_far = |value: &&f64| **value != 0.0 && (*value - summary).abs() > 10.0 * rounding(line, column);
            telling_rows += usize::from(values.iter().filter(is_far).count() > 1);
            values.is_empty() || agrees(line, column, summary)
        });
        if holds_it && telling_rows >= FEWEST_TO_JUDGE {
            let (name, what) = (table.describe(column), if is_mean { "mean" } else { "sum" });
            return Err(table
                .table
                .source()
                .place()
                .error(format!("{name} is the {what} of the other cells; remove it")));
        }
    }
    Ok(())
}

fn not_data(line: Line<'_>, column: usize) -> Error {
    let label = line.field(column);
    line.place(column).error(format!("{label:?} looks like a summary of other rows; remove this row, or rename it"))
}

/// A label that recurs is a category, such as `total` beside `free`.
fn is_unique(table: &Headed<'_>, line: Line<'_>, column: usize) -> bool {
    table.body().filter(|other| other.field(column) == line.field(column)).nth(1).is_none()
}

/// How many numbers of a row are the sums of the rows `above`, or their means, and how many numbers could show it.
fn agreement<'a>(line: Line<'_>, above: impl Iterator<Item = Line<'a>> + Clone, or_mean: bool) -> (usize, usize) {
    let (mut agreeing, mut numbers) = (0, 0);
    for column in (0..line.width()).filter(|&column| line.value(column).is_some()) {
        let values = Vec::from_iter(above.clone().filter_map(|other| other.value(column)));
        let sum: f64 = values.iter().sum();
        if values.iter().any(|&value| Some(value) != line.value(column)) {
            let is_mean = or_mean && agrees(line, column, sum / values.len() as f64);
            agreeing += usize::from(is_mean || agrees(line, column, sum));
            numbers += 1;
        }
    }
    (agreeing, numbers)
}

/// Whether a field holds `value`, to the digits that it shows.
fn agrees(line: Line<'_>, column: usize, value: f64) -> bool {
    line.value(column).is_some_and(|shown| (shown - value).abs() <= rounding(line, column))
}

fn rounding(line: Line<'_>, column: usize) -> f64 {
    let decimals = line.field(column).rsplit_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len().min(30));
    (0.501 * 0.1f64.powi(decimals as i32)).max(1e-6 * line.value(column).unwrap_or(0.0).abs())
}
