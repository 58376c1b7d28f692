//! A network as kernels see it, and where everything lies in their memory.

use super::balance::Balance;
use super::convolution::LAGS_AT_ONCE;
use super::{Likelihood, Network, Options};
use crate::cells::population::{Law, LawOnDevice};
use crate::ensemble::Record;
use crate::error::Result;
use crate::formula::Staged;
use crate::kernel::{Index, Layout, Needs, Shape, Walker};
use crate::math::LARGEST_BATCH;

/// One of a walker's two states.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Which {
    Current,
    Proposed,
}

/// A network, with a way to deal with its counts, for traces of up to `most_frames`.
#[derive(Clone, Debug)]
pub(super) struct Model {
    pub network: Network,
    pub balance: Balance,
    pub is_corrected: bool,
    /// Whether cells are scored by a normal stand-in that needs no counts. It serves only to find and weigh peaks.
    pub is_rough: bool,
    pub most_frames: usize,
    /// The number of shared parameters.
    pub shared: usize,
    /// The number of per-cell parameters.
    pub per_cell: usize,
}

impl Model {
    pub fn new(network: Network, Options { likelihood, method }: Options, most_frames: usize) -> Result<Self> {
        let too_large = || network.source().place().error("the reactions' coefficients are too large to balance");
        let balance = Balance::new(&network.reactions, method).ok_or_else(too_large)?;
        Ok(Self {
            shared: network.shared.names.len(),
            per_cell: network.per_cell.len(),
            is_corrected: likelihood == Likelihood::Corrected,
            is_rough: false,
            network,
            balance,
            most_frames,
        })
    }

    /// The same model with or without the correction. It reads the same data and records.
    pub fn with_correction(&self, is_corrected: bool) -> Self {
        Self { is_corrected, ..self.clone() }
    }

    pub fn samples_counts(&self) -> bool {
        self.balance.slots > 0 && !self.is_rough
    }

    pub fn shape(&self, layout: Layout, table: usize, sums: usize) -> Shape {
        let rows = self.total_rows(if self.samples_counts() { self.network.reactions.len() } else { 0 })[0];
        Shape { layout, rows, globals: self.accepted_row() + 1, table, sums }
    }

    /// A cell's position is the logs of its parameters, and its score is its log-likelihood.
    pub fn record(&self) -> Record {
        Record { dimensions: self.per_cell, scores: 1 }
    }

    /// After its record, a cell has the values that are sampled for each interval.
    #[inline(always)]
    pub fn slot_row<I: std::ops::Mul<usize, Output = I> + std::ops::Add<usize, Output = I>>(
        &self,
        interval: I,
        slot: usize,
    ) -> I {
        interval * self.balance.slots + (self.record().rows() + slot)
    }

    /// After those come each reaction's count over all intervals, and its exposure.
    pub fn total_rows(&self, reaction: usize) -> [usize; 2] {
        [0, 1].map(|part| self.slot_row(self.most_frames - 1, 2 * reaction + part))
    }

    /// The reactions whose counts settle a parameter's conditional law, if it only multiplies their hazards.
    ///
    /// Under the correction that law is no gamma law.
    pub fn counted_for(&self, parameter: usize) -> Option<&[usize]> {
        let reactions = self.network.multiplied[parameter].as_deref().filter(|_| !self.is_corrected);
        reactions.filter(|reactions| {
            self.samples_counts() && reactions.iter().all(|&reaction| self.balance.is_counted(reaction))
        })
    }

    pub fn kinetics(&self) -> &Staged {
        if self.is_corrected { &self.network.closing_kinetics } else { &self.network.kinetics }
    }

    /// Each state's globals are the shared parameters, their coordinates' drift from the guides', the laws, and where
    /// the guide starts in a cell's table.
    pub fn first_global(&self, which: Which) -> usize {
        which as usize * (2 * (self.shared + self.per_cell) + 1)
    }

    /// The global that says whether the proposed state was accepted.
    pub fn accepted_row(&self) -> usize {
        2 * self.first_global(Which::Proposed)
    }

    #[inline(always)]
    pub fn drift<W: Walker>(&self, walker: &W, which: Which, axis: usize) -> W::Real {
        walker.global(self.first_global(which) + self.shared + axis)
    }

    #[inline(always)]
    pub fn law<W: Walker>(&self, walker: &W, which: Which, axis: usize) -> LawOnDevice<W::Real> {
        let row = self.first_global(which) + 2 * (self.shared + axis);
        LawOnDevice { shape: walker.global(row), ln_mean: walker.global(row + 1) }
    }

    #[inline(always)]
    pub fn guide_start<W: Walker>(&self, walker: &W, which: Which) -> W::Real {
        walker.global(self.first_global(which) + 2 * (self.shared + self.per_cell))
    }

    /// One of the laws in a walker's `state`.
    pub fn law_in(&self, state: &[f64], axis: usize) -> Law {
        Law { ln_mean: state[self.shared + axis], ln_cv: state[self.shared + self.per_cell + axis] }
    }

    /// A cell's data are its number of intervals, its usual interval, and then an item for each frame.
    pub const INTERVALS: usize = 0;
    pub const SPACING: usize = 1;

    /// An item has the species, the time to the next frame, and valid net counts of the channels until then.
    #[inline(always)]
    fn item<W: Walker>(&self, walker: &W, frame: Index<W>, part: usize) -> W::Real {
        walker.data(frame * (self.network.species.len() + 1 + self.balance.channels.len()) + (2 + part))
    }

    #[inline(always)]
    pub fn count<W: Walker>(&self, walker: &W, frame: Index<W>, species: usize) -> W::Real {
        self.item(walker, frame, species)
    }

    #[inline(always)]
    pub fn duration<W: Walker>(&self, walker: &W, interval: Index<W>) -> W::Real {
        self.item(walker, interval, self.network.species.len())
    }

    #[inline(always)]
    pub fn valid_net<W: Walker>(&self, walker: &W, interval: Index<W>, channel: usize) -> W::Real {
        self.item(walker, interval, self.network.species.len() + 1 + channel)
    }

    /// The length of each trace in a thread's scratch array.
    pub fn stride(&self) -> usize {
        (self.most_frames + LAGS_AT_ONCE - 2).max(self.most_frames.next_multiple_of(LARGEST_BATCH))
    }

    /// The number of reactions that have a delay.
    pub fn delays(&self) -> usize {
        self.network.reactions.iter().filter(|reaction| reaction.delay.is_some()).count()
    }

    /// The length of a thread's scratch array.
    pub fn scratch(&self) -> usize {
        let reactions = self.network.reactions.len();
        (reactions + if self.is_corrected { reactions } else { self.delays() }) * self.stride() + LAGS_AT_ONCE
    }

    /// What scoring a cell needs.
    pub fn score_needs(&self) -> Needs {
        const USUAL_TERMS: usize = 6;
        let (groups, frames) = (&self.balance.groups, self.most_frames);
        let terms = |group: &super::balance::Group| if group.summed().is_some() { USUAL_TERMS } else { 1 };
        let channels: usize = groups.iter().map(|group| terms(group) * group.channels.len()).sum();
        let passes = self.delays() * (frames / LAGS_AT_ONCE / 2 + 2);
        Needs {
            operations: frames * (self.kinetics().operations() + 150 * channels + 100 * self.delays()),
            iterations: frames
                * (2 + self.network.reactions.len()
                    + passes
                    + groups.iter().map(|group| 5 * (terms(group) - 1)).sum::<usize>()),
            ..Needs::default()
        }
    }
}
