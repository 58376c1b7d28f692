//! The default likelihood: a well's few segments are one correlated observation.
//!
//! Their covariance adds a factor for the whole well, a drift that fades between segments, reading
//! noise, which neighbouring segments share with opposite signs, and the errors of the regressors.

use nalgebra::{SMatrix, SVector};

use super::curve::{mean, median};
use super::factors::Factors;
use super::formulas::{Bounded, Formulas};
use super::model::{Model, Residual, Terms};
use super::prepare::Curves;
use super::reading_noise::ReadingNoise;
use super::regressors::RegressorErrors;
use super::segments::{Segment, Wells};
use super::space::Nuisance;
use super::{Residuals, USUAL_WELL_CV};
use crate::ensemble::Quantity;
use crate::error::Result;
use crate::formula::Node;
use crate::math::Real;
use crate::math::special::HALF_LN_TAU;

/// Finer bins would tell little more, because what varies between wells outweighs the reading noise.
const BINS: usize = 7;
/// The correlation of the drift in neighbouring segments.
const DRIFT_MEMORY: f64 = 0.7;
/// A relative variance that no segment goes below. It covers the error of the integrals, and keeps f32 sound.
const LEAST_VARIANCE: f64 = 1e-6;
/// The weight of [`ages`] in the Jacobian. Leaving each well's starting level free makes up the rest. Set by simulation.
const AGE_WEIGHT: f64 = 0.4;
/// The share by which levels are raised to see how a rate depends on them.
const NUDGE: f64 = 0.02;

/// A segment's terms, as rates.
struct Balance<'g> {
    is_present: Node<'g>,
    data: Node<'g>,
    hill: Node<'g>,
    /// The share by which the Hill term rises for each share by which the levels that it reads do.
    elasticity: Node<'g>,
}

pub(super) fn terms<'g>(model: &Model<'_>, formulas: &mut Formulas<'g>, channel: usize) -> Result<Terms<'g>> {
    let signals = || model.cultures.iter().map(|culture| &culture.curves.signals[channel]);
    let reading_noise = ReadingNoise::of(signals(), model.window);
    let cut = |(signal, scored)| Segment::all(signal, std::ops::Range::clone(scored), BINS, reading_noise);
    let delay = formulas.delays[channel];
    let wells = Wells {
        model,
        segments: signals().zip(&model.scored[channel]).map(cut).collect(),
        usual_delay: (delay.low + delay.high) / 2.0,
    };
    let count = wells.segments.iter().map(Vec::len).max().unwrap_or(0);

    let decay = formulas.decay(channel)?;
    let [well_cv, drift_cv, floor] = noise_scales(&wells, formulas, channel);
    let balances = (0..count).map(|position| balance(&wells, formulas, channel, position, decay));
    let balances: Vec<Balance<'g>> = balances.collect::<Result<_>>()?;
    // Residuals are taken relative to these, so that the variation between wells is the same for all.
    let levels: Vec<Node<'g>> = balances.iter().map(|balance| balance.hill.abs() + floor).collect();

    // Decay multiplies measured values, and so changes the weights with which each bin's noise enters.
    let length = median(wells.segments.iter().flatten().map(|segment| segment.integral(|_| 1.0)));
    let (later, earlier) = (decay * (length / 2.0) + 1.0, decay * (-length / 2.0) + 1.0);
    let bin_error =
        |position, bin: usize| {
            formulas.column(wells.each(position, 0.0, |segment, curves| {
                segment.bin_variances[bin].sqrt() / wells.exposure(segment, curves)
            }))
        };
    let regressors = RegressorErrors::new(&wells, formulas, channel, count, balances[count / 2].elasticity);
    let zero = formulas.graph.constant(0.0);
    let total = |term: &dyn Fn(usize) -> Node<'g>| {
        (0..count).fold(zero, |all, position| all + term(position) * balances[position].is_present)
    };
    let (present, data) = (total(&|_| zero + 1.0), total(&|position| balances[position].data));
    // The drift is a share of the well's own rate. As a share of the model's, it would pull on the Hill curve.
    let own_rate = (data.abs() + present * floor) / total(&|position| levels[position]).at_least(1e-20);
    let covariance = |one: usize, other: usize| {
        let are_present = balances[one].is_present * balances[other].is_present;
        let drift = (drift_cv * own_rate).square() * drift_correlation(count, one, other);
        let (shared, per_level) = (drift * are_present, levels[one].recip() * levels[other].recip());
        match one - other {
            0 => {
                let reading =
                    later.square() * bin_error(one, 1).square() + earlier.square() * bin_error(one, 0).square();
                shared + reading * per_level + (-are_present + (1.0 + LEAST_VARIANCE))
            }
            // Neighbours overlap in one bin.
            1 => shared - later * earlier * (bin_error(one, 0) * bin_error(other, 1)) * per_level,
            _ => shared,
        }
    };
    let residual = |position: usize| {
        let Balance { is_present, data, hill, .. } = balances[position];
        (data - hill) * levels[position].recip() * is_present
    };
    // Errors in the regressors take their likeliest values, and so stay out of the determinant. Integrating them
    // out would favour any parameter that makes the rate depend less on them.
    let covariance =
        Vec::from_iter((0..count).map(|one| Vec::from_iter((0..=one).map(|other| covariance(one, other)))));
    let (factors, is_present) =
        (Factors::of(count, |one, other| covariance[one][other]), |at: usize| balances[at].is_present);
    let ln_pivots = total(&|position| (factors.pivots[position] * levels[position].square()).ln());
    let ln_volume = (ln_pivots + factors.ln_widening(is_present, well_cv.square())) * 0.5;
    let measured = |position: usize| balances[position].data * levels[position].recip();
    let in_all = |one: usize, other: usize| {
        covariance[one][other] + measured(one) * measured(other) * regressors.covariance(one, other)
    };
    let distance = Factors::of(count, in_all).squared_length(residual, is_present, well_cv.square());
    let kernel = match model.options.residuals {
        Residuals::Normal => distance * -0.5 - present * HALF_LN_TAU,
        Residuals::Cauchy => {
            let half_power = |segments: &Vec<Segment>| (segments.len() as f64 + 1.0) / 2.0;
            let ln_constant = |power: f64| statrs::function::gamma::ln_gamma(power) - power * std::f64::consts::PI.ln();
            formulas.column(wells.segments.iter().map(half_power).map(ln_constant))
                - formulas.column(wells.segments.iter().map(half_power)) * (distance + 1.0).ln()
        }
    };
    let ln_later = later.at_least(1e-6).ln();
    let ln_aged = (decay * formulas.column(ages(&wells, length / 2.0)) + 1.0).at_least(1e-6).ln();
    let jacobian = present * ln_later + (ln_aged - ln_later) * (present.at_most(1.0) * AGE_WEIGHT);
    let parts = |(position, &Balance { is_present, data, hill, .. }): (usize, &Balance<'g>)| {
        let hours = wells.each(position, 0.0, |segment, _| segment.integral(|time| time) / segment.integral(|_| 1.0));
        let sd = (in_all(position, position) + well_cv.square()).sqrt() * levels[position];
        Residual { is_present, hours: formulas.column(hours), data, hill, sd }
    };
    Ok(Terms {
        residuals: balances.iter().enumerate().map(parts).collect(),
        log_likelihood: kernel - ln_volume + jacobian,
        data,
        hill: total(&|position| balances[position].hill),
        count: present,
    })
}

/// The covariance of a fading drift about its own mean. The mean belongs to the well's factor, so that a
/// rise or fall which all wells share doesn't widen the intervals of the dose response.
fn drift_correlation(count: usize, one: usize, other: usize) -> f64 {
    let fading = |one: usize, other: usize| DRIFT_MEMORY.powi(one.abs_diff(other) as i32);
    let with_mean = |one: usize| mean((0..count).map(|other| fading(one, other)));
    fading(one, other) - with_mean(one) - with_mean(other) + mean((0..count).map(with_mean))
}

/// Declares the variation between wells, the drift within one, and the rate below which both stop shrinking.
fn noise_scales<'g>(wells: &Wells<'_>, formulas: &mut Formulas<'g>, channel: usize) -> [Node<'g>; 3] {
    let rates = (0..BINS).flat_map(|position| {
        wells.each(position, 0.0, |segment, curves| segment.rise.abs() / wells.exposure(segment, curves))
    });
    let usual_rate = mean(rates.filter(|&rate| rate > 0.0)).max(super::LEAST_RATE);
    let channels = &formulas.circuit.channels;
    let suffix = if channels.len() > 1 { format!("_{}", channels[channel].0) } else { String::new() };
    let scales = [
        ("well_cv", "", USUAL_WELL_CV, 1.0),
        ("drift_cv", "", 0.03, 1.5),
        ("noise_floor", super::RATE_UNIT, 0.01 * usual_rate, 1.5),
    ];
    scales.map(|(name, unit, median, sd)| {
        let quantity = Quantity { name: format!("{name}{suffix}"), unit: unit.into() };
        formulas.nuisance(Nuisance { quantity, is_positive: true, centre: median.ln(), sd })
    })
}

/// The error in the blank density that all wells share. However small, it would otherwise pass for decay.
fn blank_error<'g>(wells: &Wells<'_>, formulas: &mut Formulas<'g>) -> Node<'g> {
    let (quantity, sd) =
        (Quantity { name: "blank_error".into(), unit: "density".into() }, wells.model.plate.blank_error);
    if sd > 0.0 {
        formulas.nuisance(Nuisance { quantity, is_positive: false, centre: 0.0, sd })
    } else {
        formulas.graph.constant(0.0)
    }
}

/// A delay moves the model and leaves the scored readings alone, so the likelihood is smooth in it.
fn balance<'g>(
    wells: &Wells<'_>,
    formulas: &mut Formulas<'g>,
    channel: usize,
    position: usize,
    decay: Node<'g>,
) -> Result<Balance<'g>> {
    let (graph, delay) = (formulas.graph, formulas.delays[channel]);
    let (blank_error, mut total, mut nudged) = (blank_error(wells, formulas), graph.constant(0.0), graph.constant(0.0));
    for node in 0..2 {
        let times = wells.each(position, delay.high + 1.0, |segment, curves| {
            segment.nodes(|time| wells.density(curves, time, wells.usual_delay))[node]
        });
        let at_node = |value: &dyn Fn(&Curves, f64) -> f64| {
            Vec::from_iter(
                wells.model.cultures.iter().zip(&times).map(|(culture, &time)| value(culture.smooth_curves(), time)),
            )
        };
        let level = |input: usize| {
            let lead = formulas.delays[input].minus(delay);
            let signal =
                as_cubic(formulas, lead, |lead| at_node(&|curves, time| curves.signals[input].at(time + lead)));
            let density =
                as_cubic(formulas, delay, |delay| at_node(&|curves, time| wells.density(curves, time, delay)));
            (input, signal / (density - blank_error).at_least(wells.model.plate.least_density / 2.0))
        };
        let levels: Vec<_> = formulas.circuit.inputs_of(channel).into_iter().map(level).collect();
        let time = graph.column(times) - delay.value;
        total = total + formulas.rate(channel, time, &levels)?;
        let raised = Vec::from_iter(levels.iter().map(|&(input, level)| (input, level * (1.0 + NUDGE))));
        nudged = nudged + formulas.rate(channel, time, &raised)?;
    }
    let elasticity =
        if nudged == total { graph.constant(0.0) } else { (nudged - total) / (total.abs() * NUDGE).at_least(1e-20) };
    let exposure = as_cubic(formulas, delay, |delay| {
        wells.each(position, 1.0, |segment, curves| {
            segment.integral(|time| wells.density(curves, time, delay)) / wells.exposure(segment, curves)
        })
    });
    let as_rate = |amount: fn(&Segment) -> f64| {
        graph.column(wells.each(position, 0.0, |segment, curves| amount(segment) / wells.exposure(segment, curves)))
    };
    Ok(Balance {
        elasticity: elasticity.within(10.0),
        is_present: graph.column(wells.each(position, 0.0, |_, _| 1.0)),
        data: as_rate(|segment| segment.rise) + decay * as_rate(|segment| segment.signal_integral),
        hill: total * 0.5 * (exposure - blank_error * as_rate(|segment| segment.integral(|_| 1.0))),
    })
}

/// Each well's `value` as a cubic in `shift`, fitted over its range. Walkers that differ in it then read the same data.
fn as_cubic<'g>(formulas: &Formulas<'g>, shift: Bounded<'g>, value: impl Fn(f64) -> Vec<f64>) -> Node<'g> {
    const POINTS: usize = 17;
    let (middle, reach) = ((shift.low + shift.high) / 2.0, (shift.high - shift.low) / 2.0);
    if reach == 0.0 {
        return formulas.column(value(middle));
    }
    let place = |point: usize| 2.0 * point as f64 / (POINTS - 1) as f64 - 1.0;
    let powers = SMatrix::<f64, 4, POINTS>::from_fn(|power, point| place(point).powi(power as i32));
    let projection = (powers * powers.transpose()).try_inverse().expect("the points are distinct") * powers;
    let values: Vec<Vec<f64>> = (0..POINTS).map(|point| value(middle + reach * place(point))).collect();
    let cubics: Vec<_> = (0..values[0].len())
        .map(|well| projection * SVector::<f64, POINTS>::from_fn(|point, _| values[point][well]))
        .collect();
    let scaled = (shift.value - middle) * reach.recip();
    (0..4).rev().fold(scaled.constant(0.0), |higher, power| {
        higher * scaled + formulas.column(cubics.iter().map(|cubic| cubic[power]))
    })
}

/// For each well, the hours by which decay scales up its mean Data term, for the Jacobian.
///
/// A well's factor also scales what it made before the window. Where that factor outweighs the reading
/// noise, the scale is therefore the mean age of the protein, and elsewhere `half_length`, as for any bin.
fn ages(wells: &Wells<'_>, half_length: f64) -> Vec<f64> {
    let total = |segments: &[Segment], of: fn(&Segment) -> f64| segments.iter().map(of).sum::<f64>();
    let pooled = |of| wells.segments.iter().map(|segments| total(segments, of)).sum::<f64>();
    let age = (pooled(|segment| segment.signal_integral) / pooled(|segment| segment.rise).max(1e-30))
        .min(wells.model.window.until)
        .max(half_length);
    let of_well = |segments: &Vec<Segment>| match &segments[..] {
        [] => 0.0,
        [first, ..] => {
            let factor = (USUAL_WELL_CV * total(segments, |segment| segment.rise)).powi(2);
            let noise = first.bin_variances[0] + segments[segments.len() - 1].bin_variances[1];
            half_length + (age - half_length) * factor / (factor + noise)
        }
    };
    wells.segments.iter().map(of_well).collect()
}
