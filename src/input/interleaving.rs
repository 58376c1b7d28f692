//! Finds out whether the rows under one name are several time series, which another column tells apart.

use std::collections::HashMap;
use std::hash::Hash;

use super::Line;
use crate::math::median;

/// Enough to show how a table is arranged, however long it is.
const SAMPLED_SERIES: usize = 500;

/// The rows of some cells or wells, each in order of time.
pub(super) struct Series<'a>(Vec<Vec<(f64, Line<'a>)>>);

/// How the series fall apart by the labels in a column.
pub(super) struct Split {
    /// Two parts have a reading at one time.
    pub shares_times: bool,
    /// The parts overlap in time, so a series has more readings in a stretch than its parts have.
    pub is_denser: bool,
    /// They overlap, and each keeps an even pace. A measurement that wavers among a few values does not.
    pub takes_turns: bool,
    /// They do so from the start, unlike sisters, and for too long to be chance.
    is_lasting: bool,
}

impl Split {
    /// Whether the parts are separate series, whatever the column is called.
    pub fn is_certain(&self) -> bool {
        self.takes_turns && self.is_lasting
    }
}

impl<'a> Series<'a> {
    pub fn sample<Name: Hash + Eq>(
        lines: impl Iterator<Item = Line<'a>>,
        name: impl Fn(Line<'a>) -> Name,
        time: impl Fn(Line<'a>) -> Option<f64>,
    ) -> Self {
        let mut by_name: HashMap<Name, Vec<(f64, Line<'a>)>> = HashMap::new();
        for line in lines {
            let name = name(line);
            if by_name.len() < SAMPLED_SERIES || by_name.contains_key(&name) {
                by_name.entry(name).or_default().extend(time(line).map(|time| (time, line)));
            }
        }
        let mut series = Vec::from_iter(by_name.into_values().filter(|rows| !rows.is_empty()));
        series.sort_by_key(|rows| rows[0].1.number());
        series.iter_mut().for_each(|rows| rows.sort_by(|one, other| one.0.total_cmp(&other.0)));
        Self(series)
    }

    /// How a column splits the series, if it does so into parts of several readings.
    pub fn split_by(&self, column: usize) -> Option<Split> {
        let (mut steps, mut parts, mut shares_times) = (Vec::new(), 0, false);
        let (mut split, mut split_at_once, mut span, mut rows_less_one) = (0, 0, 0.0, 0);
        for rows in &self.0 {
            let differ = |[one, next]: &[(f64, Line<'_>); 2]| one.1.label(column) != next.1.label(column);
            let Some(first_change) = rows.array_windows().position(differ) else { continue };
            let mut last_times = HashMap::new();
            let step = |&(time, line): &(f64, Line<'a>)| Some(time - last_times.insert(line.label(column), time)?);
            steps.extend(rows.iter().filter_map(step));
            shares_times |= rows.array_windows().any(|pair| differ(pair) && pair[0].0 == pair[1].0);
            parts += last_times.len();
            split += 1;
            let first_recurs =
                rows[first_change + 1..].iter().any(|row| row.1.label(column) == rows[0].1.label(column));
            split_at_once += usize::from(first_change < 2 && first_recurs);
            span += rows[rows.len() - 1].0 - rows[0].0;
            rows_less_one += rows.len() - 1;
        }
        if parts == 0 || steps.len() < parts {
            return None;
        }
        let usual = median(steps.clone());
        let is_denser = usual > 1.2 * span / rows_less_one as f64;
        let even = steps.iter().filter(|&step| (step - usual).abs() <= 0.25 * usual).count();
        Some(Split {
            shares_times,
            is_denser,
            takes_turns: is_denser && 5 * even >= 4 * steps.len(),
            is_lasting: 2 * split_at_once >= split && steps.len() >= 3 * parts,
        })
    }
}
