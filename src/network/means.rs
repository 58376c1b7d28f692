//! How often each reaction is due to complete in each interval of one cell.

use super::convolution::{Places, convolve};
use super::model::Model;
use crate::cells::delay::Delay;
use crate::kernel::{Index, Walker};
use crate::math::elementary::ln_1p;
use crate::math::{Array, Real};

/// Hazards are lowered to this, so that products of two means fit in f32.
const MAX_HAZARD: f64 = 1e12;

/// Each reaction's hazard at each frame, followed by its means if it has a delay, or else by any closing hazards.
pub(super) struct Means<R: Real> {
    values: R::Array,
    firsts: Vec<usize>,
    /// Where some hazard is negative or undefined.
    pub is_undefined: R::Mask,
}

impl<R: Real> Means<R> {
    /// For the walker's cell, given the value of each `parameter`.
    #[inline(always)]
    pub fn new<W: Walker<Real = R>>(walker: &W, model: &Model, parameter: impl Fn(usize) -> R) -> Self {
        let (network, zero, stride) = (&model.network, walker.constant(0.0), model.stride());
        let (mut firsts, mut spare) = (Vec::with_capacity(network.reactions.len()), 0);
        for reaction in &network.reactions {
            firsts.push(spare);
            spare += stride * (1 + usize::from(model.is_corrected || reaction.delay.is_some()));
        }
        let (mut values, intervals) = (zero.zeros(model.scratch()), walker.data(Model::INTERVALS));

        let width = R::BATCH;
        let (delays, hazards) = model.kinetics().prepare::<_, true>(zero, parameter);
        let [least] = R::fold(
            ((intervals * (width as f64).recip()).floor() + 1.0).to_index(),
            [zero],
            #[inline(always)]
            |batch, [mut least]| {
                let first_frame = batch * width;
                hazards.run(
                    #[inline(always)]
                    |input, counts| {
                        for (offset, count) in counts.iter().enumerate() {
                            count.set(model.count(walker, first_frame + offset, input - network.unknowns()));
                        }
                    },
                );
                for (reaction, &first) in firsts.iter().enumerate() {
                    for offset in 0..width {
                        let hazard = hazards.output(reaction, offset);
                        // As a comparison fails on NaN, that counts as negative.
                        let hazard = R::select(hazard.above(-1.0), hazard, zero - 1.0);
                        values.put(first_frame + (first + offset), hazard.at_least(0.0).at_most(MAX_HAZARD));
                        least = least.min(hazard);
                    }
                    if model.is_corrected && network.reactions[reaction].delay.is_none() {
                        for offset in 0..width {
                            let closing = hazards.output(firsts.len() + reaction, offset);
                            values.put(
                                first_frame + (first + stride + offset),
                                closing.only_if(closing.above(0.0)).at_most(MAX_HAZARD),
                            );
                        }
                    }
                }
                [least]
            },
        );

        let (ln_spacing, mut output) = (walker.data(Model::SPACING).ln(), 0);
        for (reaction, &first) in network.reactions.iter().zip(&firsts) {
            if let Some(law) = reaction.delay {
                let delay = Delay::new(law, delays.output(output, 0), delays.output(output + 1, 0) - ln_spacing);
                convolve(&delay, intervals, &mut values, Places { hazards: first, means: first + stride, spare });
                output += 2;
            }
        }
        Self { values, firsts, is_undefined: least.below(0.0) }
    }

    /// The mean count of some `reactions` together.
    #[inline(always)]
    pub fn of<W: Walker<Real = R>>(&self, walker: &W, model: &Model, reactions: &[usize], interval: Index<W>) -> R {
        let mut total = walker.constant(0.0);
        for &reaction in reactions {
            let (own, second) = (interval + self.firsts[reaction], model.stride());
            total = total
                + match model.network.reactions[reaction].delay {
                    Some(_) => self.values.at(own + second),
                    None => {
                        (self.values.at(own) + self.values.at(own + (1 + usize::from(model.is_corrected) * second)))
                            * 0.5
                    }
                };
        }
        total * model.duration(walker, interval)
    }

    /// What the correction adds to the log-likelihood, or zero.
    ///
    /// Corrected means hold for the reactions that happened, but the chance of no more goes by the hazard as it was.
    /// So their excess is given back: as a bounded logarithm, since ever faster turnover would otherwise always gain.
    #[inline(always)]
    pub fn rebate<W: Walker<Real = R>>(&self, walker: &W, model: &Model) -> R {
        let (zero, intervals) = (walker.constant(0.0), walker.data(Model::INTERVALS));
        let mut total = zero;
        for (reaction, &first) in model.network.reactions.iter().zip(&self.firsts) {
            if model.is_corrected && reaction.delay.is_none() {
                let excess = zero.plus_sum(
                    intervals.to_index(),
                    #[inline(always)]
                    |interval| {
                        let end = interval + (first + 1);
                        (self.values.at(end + model.stride()) - self.values.at(end)) * model.duration(walker, interval)
                    },
                );
                total = total + intervals * ln_1p((excess * 0.5 / intervals).within(0.5));
            }
        }
        total
    }
}
