//! Runs a kernel for one lone walker in f64.

use super::Walker;
use crate::math::Real;

/// A walker with a record, data and globals, whose argument is zero. For kernels that only score a position.
pub struct ExactWalker<'a> {
    /// The record.
    pub record: &'a mut [f64],
    /// The data.
    pub data: &'a [f64],
    /// The globals.
    pub globals: &'a [f64],
}

fn unavailable() -> ! {
    unreachable!("a kernel that scores a position reads only its record, the data and the globals")
}

impl Walker for ExactWalker<'_> {
    type Real = f64;

    fn constant(&self, value: f64) -> f64 {
        value
    }

    fn get(&self, row: impl Into<usize>) -> f64 {
        self.record[row.into()]
    }

    fn set(&mut self, row: impl Into<usize>, value: f64) {
        self.record[row.into()] = value;
    }

    fn data(&self, position: impl Into<usize>) -> f64 {
        self.data[position.into()]
    }

    fn data_items(&self, item_size: usize) -> usize {
        self.data.len() / item_size
    }

    fn sum_batches(&self, count: usize, batch: impl FnMut(usize, usize) -> f64) -> f64 {
        compensated_sum(self, count, batch)
    }

    fn argument(&self) -> f64 {
        0.0
    }

    fn uniforms(&self, _: impl Into<usize>) -> [f64; 4] {
        unavailable()
    }

    fn global(&self, row: impl Into<usize>) -> f64 {
        self.globals[row.into()]
    }

    fn add_to_sum(&mut self, _: impl Into<usize>, _: f64) {
        unavailable()
    }

    fn ensemble_seats(&self) -> (f64, f64) {
        unavailable()
    }

    fn partner(&self, _: f64, _: impl Into<usize>) -> f64 {
        unavailable()
    }

    fn table(&self, _: impl Into<usize>) -> f64 {
        unavailable()
    }

    fn table_at(&self, _: f64, _: usize) -> f64 {
        unavailable()
    }
}

/// [`Walker::sum_batches`] on the CPU, by Kahan's method.
#[inline(always)]
pub fn compensated_sum<W: Walker>(walker: &W, count: usize, mut batch: impl FnMut(usize, usize) -> W::Real) -> W::Real {
    let (mut total, mut lost) = (walker.constant(0.0), walker.constant(0.0));
    for first in (0..count).step_by(W::Real::BATCH) {
        let term = batch(first, W::Real::BATCH.min(count - first)) + lost;
        let next = total + term;
        // An infinite term would turn the correction into NaN.
        (total, lost) = (next, (term - (next - total)).only_if(next.abs().below(1e30)));
    }
    total
}
