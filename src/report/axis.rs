//! An axis of a chart: its range, and round values to mark on it.

use super::numbers::plain;

/// The share of the data's range that is left free at each end.
const PADDING: f64 = 0.04;

#[derive(Clone, Default)]
pub enum Ticks {
    #[default]
    Round,
    /// The same lines, for a chart whose neighbour has the numbers.
    Unlabelled,
    None,
    Named(Vec<(f64, String)>),
}

#[derive(Clone, Default)]
pub struct Axis {
    pub label: String,
    pub is_log: bool,
    /// On a log scale, the value at which zero is drawn.
    pub zero_at: Option<f64>,
    /// An end that is not given follows the data.
    pub ends: [Option<f64>; 2],
    pub ticks: Ticks,
}

impl Axis {
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// For a density, whose height says nothing.
    pub fn height() -> Self {
        Self { ends: [Some(0.0), None], ticks: Ticks::None, ..Self::default() }
    }

    pub fn log(self, is_log: bool) -> Self {
        Self { is_log, ..self }
    }

    pub fn over(self, ends: [f64; 2]) -> Self {
        Self { ends: ends.map(Some), ..self }
    }

    fn warp(&self, value: f64) -> f64 {
        if self.is_log { self.zero_at.filter(|_| value == 0.0).unwrap_or(value).log10() } else { value }
    }

    /// Lays the axis between two `pixels`, wide enough for these `values`.
    pub fn scale(&self, values: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Scale<'_> {
        let values = values.chain(self.ends.into_iter().flatten()).map(|value| self.warp(value));
        let (low, high) = values
            .filter(|value| value.is_finite())
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
        let padding = PADDING * (high - low);
        let [low, high] = [(0, low - padding), (1, high + padding)]
            .map(|(end, free)| self.ends[end].map_or(free, |value| self.warp(value)));
        let ends = match high - low {
            span if !span.is_finite() => [0.0, 1.0],
            span if span > 1e-13 * low.abs() => [low, high],
            _ => [-1.0, 1.0].map(|side| low + side * if low == 0.0 { 1.0 } else { 0.1 * low.abs() }),
        };
        Scale { axis: self, ends, pixels }
    }
}

/// An axis in place.
pub struct Scale<'a> {
    axis: &'a Axis,
    ends: [f64; 2],
    pixels: [f64; 2],
}

impl Scale<'_> {
    /// How far along a value is, from 0 to 1 if it is in range.
    pub fn share(&self, value: f64) -> f64 {
        (self.axis.warp(value) - self.ends[0]) / (self.ends[1] - self.ends[0])
    }

    /// The pixel of a value, or of the nearer end.
    pub fn at(&self, value: f64) -> f64 {
        self.pixels[0] + (self.pixels[1] - self.pixels[0]) * self.share(value).clamp(0.0, 1.0)
    }

    /// The pixels to mark and their labels, each of which needs the `room` that its length calls for.
    pub fn ticks(&self, room: impl Fn(usize) -> f64) -> Vec<(f64, String)> {
        let place = |ticks: Vec<(f64, String)>| {
            let inside = ticks.into_iter().filter(|(value, _)| (-1e-9..=1.0 + 1e-9).contains(&self.share(*value)));
            Vec::from_iter(inside.map(|(value, label)| (self.at(value), label)))
        };
        let fits = |ticks: &Vec<(f64, String)>| {
            let needed = room(ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0));
            ticks.array_windows().all(|[one, next]| (next.0 - one.0).abs() >= needed)
        };
        match &self.axis.ticks {
            Ticks::None => Vec::new(),
            Ticks::Named(ticks) => place(ticks.clone()),
            Ticks::Round | Ticks::Unlabelled => {
                (0..12).map(|coarseness| place(self.round_values(coarseness))).find(fits).unwrap_or_default()
            }
        }
    }

    fn round_values(&self, coarseness: usize) -> Vec<(f64, String)> {
        let Axis { is_log, zero_at, .. } = *self.axis;
        if !is_log || zero_at.is_none() && self.ends[1] - self.ends[0] < 0.8 {
            return evenly(self.ends.map(|end| if is_log { 10_f64.powf(end) } else { end }), coarseness);
        }
        let (digits, stride): (&[f64], _) = match coarseness {
            0 => (&[1.0, 2.0, 5.0], 1),
            1 => (&[1.0, 3.0], 1),
            _ => (&[1.0], 1 << (coarseness - 2)),
        };
        let powers = (self.ends[0].floor() as i32..=self.ends[1] as i32).filter(|power| power % stride == 0);
        let values = powers.flat_map(|power| digits.iter().map(move |digit| digit * 10_f64.powi(power)));
        let values = values.filter(|&value| zero_at.is_none_or(|zero| value > 2.5 * zero));
        zero_at.map(|_| 0.0).into_iter().chain(values).map(|value| (value, plain(value))).collect()
    }
}

/// Multiples of 1, 2 or 5 times a power of ten: eight at most, and fewer with each step of `coarseness`.
fn evenly([low, high]: [f64; 2], coarseness: usize) -> Vec<(f64, String)> {
    let step_of = |rank: i32| [1.0, 2.0, 5.0][rank.rem_euclid(3) as usize] * 10_f64.powi(rank.div_euclid(3));
    let finest = (high - low) / 8.0;
    let start = 3 * finest.log10().floor().clamp(-300.0, 300.0) as i32;
    let rank = (start..start + 4).find(|&rank| step_of(rank) >= finest).unwrap_or(start) + coarseness as i32;
    let (step, power, size) = (step_of(rank), rank.div_euclid(3), low.abs().max(high.abs()));
    let label = |value: f64| match value {
        0.0 => "0".into(),
        _ if size < 1e7 && power > -7 || size > 1e-3 && power < 0 => format!("{value:.*}", (-power).max(0) as usize),
        _ => format!("{value:.*e}", (value.abs().log10().floor() as i32 - power).clamp(0, 15) as usize),
    };
    (0..9).map(|count| ((low / step).ceil() + f64::from(count)) * step).map(|value| (value, label(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_fit_their_room() {
        let labels = |axis: Axis| {
            let ticks = axis.scale([].into_iter(), [0.0, 200.0]).ticks(|letters| 7.0 * letters as f64 + 20.0);
            Vec::from_iter(ticks.into_iter().map(|(_, label)| label)).join(" ")
        };
        assert_eq!(labels(Axis::default().over([-0.12, 0.31])), "0 0.2");
        assert_eq!(labels(Axis::default().over([1e6 + 0.05, 1e6 + 0.45])), "1000000.2 1000000.4");
        assert_eq!(labels(Axis::default().over([2e-9, 7e-9])), "2e-9 4e-9 6e-9");
        assert_eq!(labels(Axis { zero_at: Some(0.25), ..Axis::default().log(true).over([0.0, 200.0]) }), "0 1 10 100");
    }
}
