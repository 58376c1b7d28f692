//! Measures the shape of every cell's log-likelihood, with walkers as probes.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::counts::settle_counts;
use super::likelihood::{Score, UNDEFINED};
use super::model::{Model, Which};
use crate::backend::{Device, Launch, Swarm};
use crate::error::Result;
use crate::kernel::{BlockData, Layout};
use crate::math::random::Seed;

/// Points that one pass over all cells scores.
pub(super) const PROBES: usize = 32;

/// A log-likelihood about some point, in the shared coordinates followed by the cell's own.
pub(super) struct Quadratic {
    pub slope: DVector<f64>,
    /// Minus the Hessian. Its block for the cell's own coordinates has no negative eigenvalue.
    pub curvature: DMatrix<f64>,
}

/// Where a survey is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ground {
    /// Anywhere. A cell that fits badly counts for less, so that its score drowns neither the prior nor itself in rounding.
    Slope,
    /// In the bulk of the posterior, with differences that may not suit it yet.
    Bulk,
    /// The same with differences that do, so that any large loss is a cliff that shouldn't shape the fit.
    Peak,
}

/// Walkers that only score the points that they are given.
pub(super) struct Surveyor {
    model: Arc<Model>,
    swarm: Swarm,
    score: Launch,
    /// For each cell, the number of net counts that its score is of.
    pub sizes: Vec<f64>,
    /// Each probe's score at the centre, which differs between probes where they have counts of their own.
    baseline: DMatrix<f64>,
    prior: f64,
    ground: Ground,
}

impl Surveyor {
    pub fn new(model: &Arc<Model>, data: BlockData, device: &Device, probes: usize, seed: Seed) -> Result<Self> {
        let size = |cell| f64::from(data.of(cell..cell + 1)[Model::INTERVALS]) * model.balance.channels.len() as f64;
        let sizes = (0..data.blocks()).map(size).collect();
        let mut swarm = Swarm::new(device, model.shape(Layout::new(1, probes), 0, 0), data, seed)?;
        let score = Score::under(swarm.load(Score(model.clone())), model, Which::Current);
        Ok(Self {
            model: model.clone(),
            swarm,
            score,
            sizes,
            baseline: DMatrix::zeros(0, 0),
            prior: 0.0,
            ground: Ground::Slope,
        })
    }

    fn probes(&self) -> usize {
        self.swarm.layout().walkers()
    }

    /// Makes a point the centre, from which [`Self::gains`] are measured. `own` has a column per cell.
    fn centre_on(&mut self, shared: &DVector<f64>, own: &DMatrix<f64>, ground: Ground) -> Result<()> {
        let shared = DMatrix::from_fn(shared.len(), self.probes(), |axis, _| shared[axis]);
        if self.model.samples_counts() {
            self.place(&shared, 0, &|cell, _, axis| own[(axis, cell)])?;
            settle_counts(&mut self.swarm, &self.model)?;
        }
        self.baseline = self.scores(&shared, |cell, _, axis| own[(axis, cell)])?;
        (self.prior, self.ground) = (self.model.network.shared.log_priors(&shared)[0], ground);
        Ok(())
    }

    fn place(
        &mut self,
        shared: &DMatrix<f64>,
        first_row: usize,
        own: &dyn Fn(usize, usize, usize) -> f64,
    ) -> Result<()> {
        for (probe, values) in self.model.network.shared.values(shared).column_iter().enumerate() {
            values.iter().enumerate().for_each(|(row, &value)| self.swarm.set_global(probe, row, value));
        }
        let memory = self.swarm.records_mut()?;
        for (cell, probe) in (0..self.sizes.len()).flat_map(|cell| (0..shared.ncols()).map(move |probe| (cell, probe)))
        {
            (0..self.model.per_cell)
                .for_each(|axis| memory.set(cell, probe, first_row + axis, own(cell, probe, axis) as f32));
        }
        Ok(())
    }

    /// The log-likelihood of each point (a row) in each cell (a column).
    ///
    /// A point is a column of `shared`, with the coordinate that `own` gives for a cell, the point and an axis.
    pub fn scores(&mut self, shared: &DMatrix<f64>, own: impl Fn(usize, usize, usize) -> f64) -> Result<DMatrix<f64>> {
        let (record, mut scores) = (self.model.record(), DMatrix::zeros(shared.ncols(), self.sizes.len()));
        for first in (0..shared.ncols()).step_by(self.probes()) {
            let batch = shared.columns(first, self.probes().min(shared.ncols() - first)).into_owned();
            self.place(&batch, record.proposal(), &|cell, probe, axis| own(cell, first + probe, axis))?;
            self.swarm.run(&[self.score])?;
            let memory = self.swarm.records()?;
            let score =
                |probe, cell| f64::from(memory.get(cell, probe, record.proposal() + record.score(0))).max(UNDEFINED);
            scores.rows_mut(first, batch.ncols()).copy_from(&DMatrix::from_fn(batch.ncols(), self.sizes.len(), score));
        }
        Ok(scores)
    }

    /// By how much each of the [`Self::scores`] beats the last survey's centre. Each cell has a share of the shared prior.
    pub fn gains(&mut self, shared: &DMatrix<f64>, own: impl Fn(usize, usize, usize) -> f64) -> Result<DMatrix<f64>> {
        /// Even a count of a million that fits well costs less than this.
        const USUAL_NATS: f64 = 10.0;
        let priors = self.model.network.shared.log_priors(shared);
        Ok(self.scores(shared, own)?.map_with_location(|point, cell, score| {
            let misfit = if self.ground == Ground::Slope {
                -self.baseline[(0, cell)] / (USUAL_NATS * self.sizes[cell])
            } else {
                1.0
            };
            (score - self.baseline[(point % self.probes(), cell)]) / misfit.max(1.0)
                + (priors[point] - self.prior) / self.sizes.len() as f64
        }))
    }

    /// Fits each cell about a centre, by central differences along the columns of its basis and their pairs.
    ///
    /// The bases are lower triangular, and alike in their rows for the shared coordinates.
    pub fn survey(
        &mut self,
        shared: &DVector<f64>,
        own: &DMatrix<f64>,
        bases: &[DMatrix<f64>],
        ground: Ground,
    ) -> Result<Vec<Quadratic>> {
        self.centre_on(shared, own, ground)?;
        let (first_own, size) = (shared.len(), bases[0].nrows());
        let pairs: Vec<_> = (0..size).flat_map(|one| (0..=one).map(move |other| (one, other))).collect();
        let step = |cell: usize, pair: usize, row: usize| {
            let (one, other) = pairs[pair];
            (bases[cell][(row, one)] + bases[cell][(row, other)]) / 2.0
        };
        let mut side = |sign: f64| {
            let points =
                DMatrix::from_fn(first_own, pairs.len(), |axis, pair| shared[axis] + sign * step(0, pair, axis));
            self.gains(&points, |cell, pair, axis| own[(axis, cell)] + sign * step(cell, pair, first_own + axis))
        };
        let (ahead, behind) = (side(1.0)?, side(-1.0)?);

        let reach = if ground == Ground::Peak { 5.0 } else { 1e9 };
        let fit = |(cell, basis): (usize, &DMatrix<f64>)| {
            let pair = |one: usize, other: usize| one.max(other) * (one.max(other) + 1) / 2 + one.min(other);
            let sides = |pair: usize| [&ahead, &behind].map(|gains| gains[(pair, cell)].clamp(-reach, reach));
            let bend = |one, other| -sides(pair(one, other)).iter().sum::<f64>();
            let slope =
                DVector::from_fn(size, |axis, _| (sides(pair(axis, axis))[0] - sides(pair(axis, axis))[1]) / 2.0);
            let mut curvature = DMatrix::from_fn(size, size, |one, other| {
                2.0 * bend(one, other) - (bend(one, one) + bend(other, other)) / 2.0
            });
            // Away from the peak, curvature of the wrong sign still tells how far the fit can be trusted.
            let mut own_block = curvature.view_range_mut(first_own.., first_own..);
            own_block.copy_from(&with_eigenvalues(own_block.clone_owned(), |value| {
                if ground == Ground::Peak { value.max(0.0) } else { value.abs() }
            }));
            let inverse = basis.solve_lower_triangular_unchecked(&DMatrix::identity(size, size));
            Quadratic { slope: inverse.tr_mul(&slope), curvature: inverse.tr_mul(&curvature) * inverse }
        };
        Ok(bases.par_iter().enumerate().map(fit).collect())
    }
}

/// A symmetric matrix with each of its eigenvalues changed.
pub(super) fn with_eigenvalues(matrix: DMatrix<f64>, change: impl Fn(f64) -> f64) -> DMatrix<f64> {
    if matrix.is_empty() {
        return matrix;
    }
    let size = matrix.nrows();
    let Some(mut spectrum) = matrix.try_symmetric_eigen(f64::EPSILON, 1000) else {
        return DMatrix::identity(size, size) * change(0.0);
    };
    spectrum.eigenvalues.apply(|value| *value = change(*value));
    spectrum.recompose()
}
