//! The cells to be fitted, and their frames as kernels read them.

use super::delay::Moment;
use crate::error::{Error, Result};
use crate::input::{Frame, Traces};
use crate::kernel::{BlockData, Index, Walker};
use crate::math::Real;

/// Counted traces, with a known death rate for each.
#[derive(Clone, Debug)]
pub struct Cells {
    traces: Traces,
    death_rates: Vec<f64>,
}

impl Cells {
    /// Pairs each trace with its death rate, per unit of the traces' time.
    pub fn new(traces: Traces, death_rates: Vec<f64>) -> Result<Self> {
        if death_rates.len() != traces.cells() {
            return Err(Error::Usage(format!("{} death rates for {} cells", death_rates.len(), traces.cells())));
        }
        for (cell, &death_rate) in death_rates.iter().enumerate() {
            let name = &traces.names()[cell];
            if !(death_rate.is_finite() && death_rate >= 0.0) {
                return Err(Error::Usage(format!("the death rate of {name} must be zero or more, not {death_rate}")));
            }
            let falls = |pair: &&[Frame]| death_rate == 0.0 && pair[1].value < pair[0].value;
            if let Some([before, after]) = traces.of(cell).windows(2).find(falls) {
                return Err(Error::Usage(format!(
                    "{name} falls from {} to {} at time {}, which its death rate of 0 can't explain",
                    before.value, after.value, after.time
                )));
            }
        }
        if (0..traces.cells()).all(|cell| traces.of(cell).iter().all(|frame| frame.value == 0.0)) {
            return Err(Error::Usage("every count in the window is zero, so there is nothing to fit".into()));
        }
        Ok(Self { traces, death_rates })
    }

    /// The traces.
    pub fn traces(&self) -> &Traces {
        &self.traces
    }

    /// The death rate of each cell.
    pub fn death_rates(&self) -> &[f64] {
        &self.death_rates
    }

    /// Each frame of a cell, with the change since the last and the deaths expected in between.
    pub(super) fn changes(&self, cell: usize) -> impl Iterator<Item = Change<f64>> {
        let frames = self.traces.of(cell);
        let previous = frames[..1].iter().chain(frames);
        previous.zip(frames).map(move |(before, after)| Change {
            end: Moment { time: after.time, ln_time: after.time.max(1e-30).ln() },
            step: after.value - before.value,
            deaths: self.death_rates[cell] * (after.time - before.time) * (before.value + after.value) / 2.0,
        })
    }

    /// What [`Change::read`] reads.
    pub(super) fn block_data(&self) -> BlockData {
        let values =
            |Change { end, step, deaths }: Change<f64>| [end.time, end.ln_time, step, deaths].map(|x| x as f32);
        (0..self.traces.cells()).map(|cell| self.changes(cell).flat_map(values)).collect()
    }
}

/// What happened up to a frame. Nothing happens up to the first.
#[derive(Clone, Copy)]
pub(super) struct Change<R> {
    pub end: Moment<R>,
    /// Births less deaths.
    pub step: R,
    /// The mean number of deaths, by the trapezoid rule.
    pub deaths: R,
}

const CHANGE_VALUES: usize = 4;

impl<R: Real> Change<R> {
    /// The number of intervals between the frames of the walker's cell.
    #[inline(always)]
    pub fn intervals<W: Walker<Real = R>>(walker: &W) -> Index<W> {
        walker.data_items(CHANGE_VALUES) - 1.into()
    }

    /// The change up to a frame of the walker's cell.
    #[inline(always)]
    pub fn read<W: Walker<Real = R>>(walker: &W, frame: Index<W>) -> Self {
        let first = frame * CHANGE_VALUES;
        Self {
            end: Moment { time: walker.data(first), ln_time: walker.data(first + 1) },
            step: walker.data(first + 2),
            deaths: walker.data(first + 3),
        }
    }
}
