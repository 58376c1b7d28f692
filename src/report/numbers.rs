//! Numbers as people read them.

use crate::diagnostics::Spread;

/// `value` to three significant digits, or to a whole number if it is larger.
pub fn brief(value: f64) -> String {
    let magnitude = if value == 0.0 { 0.0 } else { value.abs().log10().floor() };
    if (-5.0..7.0).contains(&magnitude) {
        format!("{value:.*}", (2.0 - magnitude).max(0.0) as usize)
    } else {
        format!("{value:.2e}")
    }
}

/// `value` to the precision of two significant digits of `sd`.
pub fn rounded(value: f64, sd: f64) -> String {
    let last_digit = if sd > 0.0 { sd.log10().floor() - 1.0 } else { -3.0 };
    if !value.is_finite() {
        "undefined".into()
    } else if value.abs() >= 1e15 {
        format!("{value:.2e}")
    } else if (-7.0..=0.0).contains(&last_digit) {
        format!("{value:.*}", -last_digit as usize)
    } else if (0.0..7.0).contains(&last_digit) {
        ((value / 10_f64.powf(last_digit)).round() * 10_f64.powf(last_digit) + 0.0).to_string()
    } else {
        format!("{value:.*e}", (value.abs().log10().floor() - last_digit).clamp(1.0, 15.0) as usize)
    }
}

/// `value` to the precision that a `spread` warrants. A far tail can inflate its sd, but not its interval.
///
/// Over several powers of ten, no one decimal place suits every value.
pub fn within(value: f64, Spread { sd, q05, q95, .. }: Spread) -> String {
    rounded(value, if q05 > 0.0 && q95 > 100.0 * q05 { value.abs() } else { sd.min((q95 - q05) / 2.0) })
}

/// `value` to at most four significant digits, with no trailing zeros.
pub(super) fn plain(value: f64) -> String {
    let value: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { (value + 0.0).to_string() } else { format!("{value:e}") }
}

/// A count, with commas between its thousands.
pub(super) fn counted(count: f64) -> String {
    let count = count as u64;
    if count < 1000 { count.to_string() } else { format!("{},{:03}", counted((count / 1000) as f64), count % 1000) }
}
