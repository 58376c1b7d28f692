//! The cells to be fitted, and their frames as kernels read them.

use std::ops::Range;

use rayon::prelude::*;

use super::baseline::dithered;
use super::delay::Moment;
use super::filter::Kind;
use super::model::Model;
use super::{Likelihood, Setting};
use crate::error::{Error, Result};
use crate::input::{Frame, Traces};
use crate::kernel::{BlockData, Index, Walker};
use crate::math::transition::Transition;

/// Counts beyond 2²⁴ aren't whole numbers in f32.
const MAX_COUNT: f64 = 16_000_000.0;

/// Traces, with the death rate of each if it is known.
#[derive(Clone, Debug)]
pub struct Cells {
    traces: Traces,
    death_rates: Option<Vec<f64>>,
}

impl Cells {
    /// Pairs each trace with its death rate, per unit of the traces' time. With none, they are fitted.
    pub fn new(traces: Traces, death_rates: Option<Vec<f64>>) -> Result<Self> {
        if let Some(rates) = &death_rates {
            if rates.len() != traces.cells() {
                return Err(Error::Usage(format!("{} death rates for {} cells", rates.len(), traces.cells())));
            }
            let is_bad = |(_, rate): &(_, &f64)| !(rate.is_finite() && **rate >= 0.0);
            if let Some((name, rate)) = traces.names().iter().zip(rates).find(is_bad) {
                return Err(Error::Usage(format!("the death rate of {name} must be zero or more, not {rate}")));
            }
        }
        let first = traces.of(0)[0].value;
        if traces.values().all(|value| value == first) {
            return Err(Error::Usage(format!("every value in the window is {first}, so there is nothing to fit")));
        }
        Ok(Self { traces, death_rates })
    }

    /// The traces.
    pub fn traces(&self) -> &Traces {
        &self.traces
    }

    /// The death rate of each cell, if they are known.
    pub fn death_rates(&self) -> Option<&[f64]> {
        self.death_rates.as_deref()
    }

    /// A cell's death rate, or zero where the model fits it.
    pub(super) fn given_death(&self, cell: usize) -> f64 {
        self.death_rates.as_ref().map_or(0.0, |rates| rates[cell])
    }

    /// The cells with each frame changed or dropped by `edit`. Cells left with under two frames go too.
    pub fn edited(&self, edit: impl Fn(usize, Frame) -> Option<Frame>) -> Result<Self> {
        let edit_cell = |cell| (cell, Vec::from_iter(self.traces.of(cell).iter().filter_map(|&one| edit(cell, one))));
        let kept: Vec<_> = (0..self.traces.cells()).map(edit_cell).filter(|(_, frames)| frames.len() > 1).collect();
        let rates = self.death_rates.as_ref().map(|rates| kept.iter().map(|(cell, _)| rates[*cell]).collect());
        let named = kept.into_iter().map(|(cell, frames)| (self.traces.names()[cell].clone(), frames));
        Self::new(self.traces.with_cells(named.collect())?, rates)
    }

    /// The cells with each value rounded to a number of molecules.
    pub(super) fn converted(&self, offset: f64, scale: f64) -> Result<Self> {
        self.edited(|_, frame| Some(Frame { value: ((frame.value - offset) / scale).round(), ..frame }))
    }

    /// The cells as exact counts. Only with a `scale` or an `offset` are the values rounded.
    pub(super) fn into_molecules(self, scale: Option<Setting>, offset: Option<Setting>) -> Result<Self> {
        let cells = if scale.or(offset).is_some() {
            self.converted(given_or(offset, 0.0), given_or(scale, 1.0))?
        } else {
            self
        };
        match cells.fault_as_counts() {
            Some(fault) => Err(Error::Usage(format!("{fault}; for noisy readings, use --observation fluorescence"))),
            None => Ok(cells),
        }
    }

    /// Why the values can't be exact counts, whatever the parameters.
    pub(super) fn fault_as_counts(&self) -> Option<String> {
        self.traces.names().par_iter().enumerate().find_map_first(|(cell, name)| {
            let frames = self.traces.of(cell);
            let is_no_count = |frame: &&Frame| !(0.0..=MAX_COUNT).contains(&frame.value) || frame.value.fract() != 0.0;
            if let Some(Frame { time, value }) = frames.iter().find(is_no_count) {
                return Some(format!(
                    "cell {name:?} reads {value} at time {time}, but a count is a whole number from 0 to {MAX_COUNT}"
                ));
            }
            let never_dies = self.death_rates().is_some_and(|rates| rates[cell] == 0.0);
            let [before, after] =
                frames.array_windows().find(|[before, after]| never_dies && after.value < before.value)?;
            Some(format!(
                "cell {name:?} falls from {} to {} at time {}, which its death rate of 0 can't explain",
                before.value, after.value, after.time
            ))
        })
    }

    /// A cell's trace as the `model` scores it.
    pub(super) fn slots(&self, cell: usize, model: &Model) -> Vec<Slot> {
        match &model.imaging {
            Some(imaging) => dithered(imaging.slots(self.traces.of(cell)), imaging.dither, cell),
            None => self.traces.of(cell).iter().map(|&frame| Slot::seen(frame)).collect(),
        }
    }

    /// What [`Items`] reads.
    pub(super) fn block_data(&self, model: &Model, cells: Range<usize>) -> BlockData {
        let size = Items::of(model).size;
        BlockData::build(cells.len(), |block, values| {
            let cell = cells.start + block;
            let slots = self.slots(cell, model);
            values.push(self.given_death(cell) as f32);
            for (before, slot) in slots[..1].iter().chain(&slots).zip(&slots) {
                values.extend([slot.time, Moment::at(slot.time).ln_time, slot.value].map(|value| value as f32));
                match size {
                    4 => values.push(f32::from(slot.kind as u8)),
                    5 => values.extend(Transition::new(before.value, slot.value).ln_ways.map(|value| value as f32)),
                    _ => (),
                }
            }
        })
    }
}

pub(super) fn given_or(setting: Option<Setting>, otherwise: f64) -> f64 {
    if let Some(Setting::Given(value)) = setting { value } else { otherwise }
}

/// A place in a trace. With frame gains, all cells' slots of one number share a gain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub time: f64,
    pub value: f64,
    pub kind: Kind,
}

impl Slot {
    pub fn seen(Frame { time, value }: Frame) -> Self {
        Self { time, value, kind: Kind::Seen }
    }
}

/// A cell's data on the device: its death rate, then an item per slot.
#[derive(Clone, Copy)]
pub(super) struct Items {
    size: usize,
}

impl Items {
    pub fn of(model: &Model) -> Self {
        let extras = match (&model.imaging, model.options.likelihood) {
            (Some(_), _) => 1,
            (None, Likelihood::Exact) => 2,
            (None, Likelihood::Discretized) => 0,
        };
        Self { size: 3 + extras }
    }

    #[inline(always)]
    pub fn count<W: Walker>(self, walker: &W) -> Index<W> {
        walker.data_items(self.size)
    }

    #[inline(always)]
    pub fn death<W: Walker>(self, walker: &W) -> W::Real {
        walker.data(0)
    }

    #[inline(always)]
    pub fn moment<W: Walker>(self, walker: &W, slot: Index<W>) -> Moment<W::Real> {
        Moment { time: walker.data(slot * self.size + 1), ln_time: walker.data(slot * self.size + 2) }
    }

    #[inline(always)]
    pub fn value<W: Walker>(self, walker: &W, slot: Index<W>) -> W::Real {
        walker.data(slot * self.size + 3)
    }

    /// A reading's [`Kind`], or one of the `ln_ways` of a count's [`Transition`].
    #[inline(always)]
    pub fn extra<W: Walker>(self, walker: &W, slot: Index<W>, which: usize) -> W::Real {
        walker.data(slot * self.size + (4 + which))
    }
}
