//! Draws kept within a memory budget.

use rayon::prelude::*;

use crate::checkpoint::Archive;
use crate::diagnostics::{Mixing, Series, nested_rhat};
use crate::error::Result;
use crate::kernel::Layout;

/// Evenly spaced rows from a run of unknown length. When full, it drops every other row.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Thinned<T> {
    values: Vec<T>,
    row_length: usize,
    capacity: usize,
    spacing: usize,
    steps: usize,
}

impl<T: Copy> Thinned<T> {
    /// Keeps at most `capacity` rows, rounded up to an even number.
    pub fn new(row_length: usize, capacity: usize) -> Self {
        Self { values: Vec::new(), row_length, capacity: capacity.next_multiple_of(2), spacing: 1, steps: 0 }
    }

    /// Counts a step. If its row is to be kept, returns the values to append it to.
    pub fn next_step(&mut self) -> Option<&mut Vec<T>> {
        let step = self.steps;
        self.steps += 1;
        if !step.is_multiple_of(self.spacing) {
            return None;
        }
        if self.rows() == self.capacity {
            for row in 1..self.capacity / 2 {
                self.values
                    .copy_within(2 * row * self.row_length..(2 * row + 1) * self.row_length, row * self.row_length);
            }
            self.values.truncate(self.values.len() / 2);
            self.spacing *= 2;
        }
        Some(&mut self.values)
    }

    /// Saves or restores the rows in place. A run that is extended keeps its larger capacity.
    pub fn keep_rows(&mut self, archive: &mut Archive) -> Result<()>
    where
        T: bytemuck::Pod,
    {
        let (mut capacity, mut length) = (self.capacity, self.values.len());
        archive.all(&mut [&mut capacity, &mut length, &mut self.spacing, &mut self.steps])?;
        self.capacity = self.capacity.max(capacity);
        self.values.resize(length, T::zeroed());
        archive.array(&mut self.values)
    }

    /// Replaces each row by the longer one that `widen` appends for it.
    pub fn widen_rows(&mut self, widen: impl Fn(&[T], &mut Vec<T>)) {
        let (rows, narrow) = (self.rows(), std::mem::take(&mut self.values));
        narrow.chunks(self.row_length).for_each(|row| widen(row, &mut self.values));
        self.row_length = self.values.len().checked_div(rows).unwrap_or(self.row_length);
    }

    /// The rows kept, end to end.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The memory that it takes when full.
    pub fn most_bytes(&self) -> usize {
        self.capacity * self.row_length * size_of::<T>()
    }

    /// The number of rows kept.
    pub fn rows(&self) -> usize {
        self.values.len() / self.row_length
    }

    /// Steps from one kept row to the next.
    pub fn spacing(&self) -> usize {
        self.spacing
    }

    /// Steps counted.
    pub fn steps(&self) -> usize {
        self.steps
    }
}

/// Values kept over all quantities, which take 128 MiB.
const VALUE_BUDGET: usize = 1 << 24;
/// Thinning halves this at worst, and the stop rule needs a few dozen draws.
const MIN_CAPACITY: usize = 128;

/// The draws of some quantities by all walkers.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Draws {
    layout: Layout,
    quantities: Vec<Thinned<f64>>,
    log_densities: Thinned<f64>,
}

impl Draws {
    /// No draws yet of this many `quantities`.
    pub fn new(layout: Layout, quantities: usize) -> Self {
        let capacity = Self::capacity(layout, quantities);
        let empty = Thinned::new(layout.walkers(), capacity);
        Self { layout, quantities: vec![empty.clone(); quantities], log_densities: empty }
    }

    /// The memory that a short run's draws take, with four copies of a series for each thread that summarizes one.
    pub fn least_bytes(layout: Layout, quantities: usize) -> usize {
        let series = quantities + 1 + 4 * quantities.min(rayon::current_num_threads());
        series * MIN_CAPACITY * layout.walkers() * size_of::<f64>()
    }

    /// How many draws of each walker are kept before they are thinned.
    pub fn capacity(layout: Layout, quantities: usize) -> usize {
        (VALUE_BUDGET / (quantities * layout.walkers())).max(MIN_CAPACITY)
    }

    /// Records a step, in which each quantity and walker had this `value`.
    pub fn push(&mut self, value: impl Fn(usize, usize) -> f64) {
        for (quantity, thinned) in self.quantities.iter_mut().enumerate() {
            if let Some(values) = thinned.next_step() {
                values.extend((0..self.layout.walkers()).map(|walker| value(quantity, walker)));
            }
        }
    }

    /// Records each walker's log posterior `density` at a step, up to a constant. Do so at every step or at none.
    pub fn push_log_densities(&mut self, density: impl Fn(usize) -> f64) {
        if let Some(values) = self.log_densities.next_step() {
            values.extend((0..self.layout.walkers()).map(density));
        }
    }

    /// The log densities, if they were recorded.
    pub fn log_densities(&self) -> Option<Series<'_>> {
        (self.log_densities.steps() == self.steps()).then(|| Series::new(self.log_densities.values(), self.layout))
    }

    /// Keeps one step in `spacing` from the start, or as few as a run of this many `steps` would come to keep.
    pub fn thinned(mut self, spacing: usize, steps: usize) -> Self {
        self.columns()
            .for_each(|column| column.spacing = steps.div_ceil(column.capacity).next_power_of_two().max(spacing));
        self
    }

    /// The draws of only the first few `quantities`.
    pub fn first(&self, quantities: usize) -> Self {
        Self { quantities: self.quantities[..quantities].to_vec(), log_densities: self.log_densities.clone(), ..*self }
    }

    /// Counts the steps up to `step`, none of which would be kept.
    pub fn skip_to(&mut self, step: usize) {
        self.columns().for_each(|column| column.steps = step);
    }

    fn columns(&mut self) -> impl Iterator<Item = &mut Thinned<f64>> {
        self.quantities.iter_mut().chain([&mut self.log_densities])
    }

    /// The draws of each quantity.
    pub fn series(&self) -> Vec<Series<'_>> {
        self.quantities.iter().map(|thinned| Series::new(thinned.values(), self.layout)).collect()
    }

    /// If these draws of warm-up have forgotten the start and are enough to tune by, their longest autocorrelation time.
    pub fn settled_time(&self) -> Option<f64> {
        const AUTOCORRELATION_TIMES: f64 = 5.0;
        const MAX_RHAT: f64 = 1.05;
        // In standard errors. The largest of n normal values is near √(2 ln n).
        let max_drift = 0.5 + (2.0 * (self.quantities.len() as f64 + 1.0).ln()).sqrt();
        let time_if_settled = |series: Series<'_>| {
            let Mixing { time, drift, .. } = Mixing::of(series);
            let is_long_enough = AUTOCORRELATION_TIMES * time <= series.draws() as f64;
            (is_long_enough && drift.abs() <= max_drift && nested_rhat(series) <= MAX_RHAT)
                .then_some(time * self.spacing() as f64)
        };
        self.series().into_par_iter().map(time_if_settled).try_reduce(|| 0.0, |one, other| Some(one.max(other)))
    }

    /// The walkers.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Steps recorded.
    pub fn steps(&self) -> usize {
        self.quantities[0].steps()
    }

    /// Steps from one kept draw to the next.
    pub fn spacing(&self) -> usize {
        self.quantities[0].spacing()
    }
}
