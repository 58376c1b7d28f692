//! The middle of some values.

/// The middle value, or the upper of the two. There must be at least one.
pub fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
