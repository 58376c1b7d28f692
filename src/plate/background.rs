//! What the medium and the cells themselves add to a reading.

use super::curve::{Curve, Line, mean, median, sd};
use super::prepare::{Culture, Curves};
use crate::error::{Error, Result};
use crate::input::Well;

/// Controls are smoothed over this many hours each way, or all wells would share their noise.
const SMOOTHING: f64 = 1.5;
/// Without three blanks to measure it, empty wells are taken to differ by this share of their density.
const USUAL_SCATTER: f64 = 0.03;

/// What a well of medium reads as.
pub(super) struct Background {
    curves: Curves,
    /// The standard deviation between wells of the blank density.
    pub scatter: f64,
    /// The standard error of the blank density.
    pub error: f64,
    pub description: String,
}

impl Background {
    pub fn find(blanks: &[(Well, Curves)], cultures: &[Culture], given: Option<f64>, has_growth: bool) -> Result<Self> {
        let constant = |value: f64| Curve::of(&[0.0], |_| value);
        let typical = |curve: &dyn Fn(&Curves) -> &Curve| {
            Curve::median(&Vec::from_iter(blanks.iter().map(|(_, curves)| curve(curves)))).smoothed(SMOOTHING)
        };
        let (density, origin) = match given {
            Some(value) if !value.is_finite() => return Err(Error::Usage("--blank-density must be a number".into())),
            Some(value) => (constant(value), "as given".into()),
            None if !blanks.is_empty() => {
                (typical(&|curves| &curves.density), format!("from {} blank wells", blanks.len()))
            }
            None if has_growth => (constant(extrapolated_blank(cultures)), "estimated from the growth curves".into()),
            None => {
                return Err(Error::Usage(
                    "the cultures don't grow, so the blank can't be estimated; give --blank or --blank-density".into(),
                ));
            }
        };
        let signal = |channel: usize| match blanks {
            [] => constant(median(cultures.iter().map(|culture| culture.curves.signals[channel].values[0]))),
            _ => typical(&|curves| &curves.signals[channel]),
        };
        let signals = (0..cultures[0].curves.signals.len()).map(signal).collect();

        let level = mean(density.values.iter().copied());
        let levels: Vec<f64> = blanks.iter().map(|(_, curves)| median(curves.density.values.iter().copied())).collect();
        let scatter = if levels.len() >= 3 { sd(&levels) } else { USUAL_SCATTER * level.abs() };
        let error = match (given, blanks.len()) {
            (Some(_), _) => 0.0,
            // The first density is the inoculum's and the blank's together, so it is the inoculum that is in doubt.
            (None, 0) => {
                let first = median(cultures.iter().map(|culture| culture.curves.density.values[0]));
                (2.0 * scatter).max((first - level) / 4.0)
            }
            // A median is this much less precise than a mean.
            (None, count) => 1.25 * scatter / (count as f64).sqrt(),
        };
        let signal_origin = if blanks.is_empty() { "the wells' first readings" } else { "the blank wells" };
        let description = format!("Blank density {level:.4}, {origin}; blank fluorescence from {signal_origin}.");
        Ok(Self { curves: Curves { density, signals }, scatter, error, description })
    }

    pub fn remove_from(&self, curves: &mut Curves) {
        curves.density.subtract(|time| self.curves.density.at(time));
        for (signal, blank) in curves.signals.iter_mut().zip(&self.curves.signals) {
            signal.subtract(|time| blank.at(time));
        }
    }
}

/// The offset under which the first half of the typical growth curve is most nearly logistic.
fn extrapolated_blank(cultures: &[Culture]) -> f64 {
    const CANDIDATES: usize = 400;
    let typical = Curve::median(&Vec::from_iter(cultures.iter().map(|culture| &culture.curves.density)));
    let (lowest, top) = (typical.values.iter().copied().fold(f64::INFINITY, f64::min), typical.peak());
    let early: Vec<(f64, f64)> = typical.points().take_while(|&(_, value)| value < (lowest + top) / 2.0).collect();
    let misfit = |blank: f64| {
        let share = |value: f64| (value - blank) / (top - blank);
        let logit =
            |&(time, value): &(f64, f64)| (time, (share(value) / (1.0 - share(value))).ln(), share(value).powi(2));
        let Line { intercept, slope } = Line::through(early.iter().map(logit));
        let error =
            |&(time, value): &(f64, f64)| blank + (top - blank) / (1.0 + (-intercept - slope * time).exp()) - value;
        early.iter().map(|point| error(point).powi(2)).sum::<f64>()
    };
    if lowest <= 0.0 || early.len() < 4 {
        return lowest.min(0.0);
    }
    let candidates = (0..CANDIDATES).map(|step| lowest * step as f64 / CANDIDATES as f64);
    candidates
        .map(|blank| (misfit(blank), blank))
        .min_by(|one, other| one.0.total_cmp(&other.0))
        .map_or(0.0, |best| best.1)
}

/// Subtracts what the `controls` give per density at each time, and says so.
pub(super) fn remove_autofluorescence(
    controls: &[(Well, Curves)],
    cultures: &mut [Culture],
    least_density: f64,
) -> String {
    let Some((_, first)) = controls.first() else {
        return "No controls for autofluorescence, so it is part of the basal rate.".into();
    };
    for (channel, signal) in first.signals.iter().enumerate() {
        let total = |curve: &dyn Fn(&Curves) -> &Curve| {
            Curve::of(&signal.times, |time| mean(controls.iter().map(|(_, curves)| curve(curves).at(time))))
                .smoothed(SMOOTHING)
        };
        let (glow, density) = (total(&|curves| &curves.signals[channel]), total(&|curves| &curves.density));
        for Curves { density: own, signals } in cultures.iter_mut().map(|culture| &mut culture.curves) {
            signals[channel].subtract(|time| glow.at(time) / density.at(time).max(least_density) * own.at(time));
        }
    }
    format!("Autofluorescence per density from {} wells.", controls.len())
}
