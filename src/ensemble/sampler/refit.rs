//! Fits the frame and each rung's densities to where the walkers have been.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::walkers::{Snapshot, Walkers};
use crate::diagnostics::Series;
use crate::ensemble::moves::{Independent, Profile};
use crate::ensemble::{Draws, Gaussian, find_clusters, round_off};
use crate::error::Result;

/// For each hot rung. More would take longer to find and to score than they save.
const HOT_CLUSTERS: usize = 8;

/// Positions of one rung in the frame, a column each, and whose each is.
pub(super) struct Cloud {
    positions: DMatrix<f64>,
    owners: Vec<usize>,
}

impl Walkers<'_> {
    /// Each rung's walkers as they stand `now`.
    pub fn clouds(&self, now: &Snapshot) -> Vec<Cloud> {
        let walkers = self.layout.walkers();
        let of_rung =
            |first| Cloud { positions: now.positions.columns(first, walkers).into(), owners: (0..walkers).collect() };
        (0..now.positions.ncols()).step_by(walkers).map(of_rung).collect()
    }

    /// Enough positions to fit a covariance to, from steps spread over the later half of a window.
    ///
    /// A curved posterior's far tails need clusters of their own, or no move would reach them. So
    /// where one cluster wasn't enough, the positions of lowest density are added.
    pub fn late_cloud(&self, draws: &Draws) -> Cloud {
        const TAIL_SHARE: usize = 4;
        let (series, walkers, dimensions) = (draws.series(), self.layout.walkers(), self.rows.dimensions);
        let kept = series[0].draws();
        // A long window may be held up by a mode of a few walkers, which needs more steps to make a cluster.
        let wanted = (200 * dimensions).max(1024).div_ceil(walkers).max((draws.steps() / 16).min(16));
        let steps = wanted.min(kept / 2 / draws_to_move_on(&series[..dimensions]));
        let draw = |point: usize| kept - 1 - point / walkers * (kept / 2 / steps);
        let mut chosen = Vec::from_iter((0..steps * walkers).map(|point| draw(point) * walkers + point % walkers));
        if self.clusters.len() > 1 {
            let log_densities = series[dimensions].values;
            let is_new = |&at: &usize| log_densities[at] != log_densities[at - walkers];
            let mut arrivals = Vec::from_iter((kept / 4 * walkers..kept * walkers).filter(is_new));
            arrivals.sort_unstable_by(|&one, &other| log_densities[one].total_cmp(&log_densities[other]));
            chosen.extend(arrivals.into_iter().take(chosen.len() / TAIL_SHARE));
        }
        let positions = DMatrix::from_fn(dimensions, chosen.len(), |axis, point| series[axis].values[chosen[point]]);
        Cloud { positions, owners: chosen.iter().map(|at| at % walkers).collect() }
    }

    /// Fits the frame to the coldest of the `clouds`, and each rung's independent moves to its own.
    pub fn refit(&mut self, clouds: &[Cloud], now: &mut Snapshot) -> Result<()> {
        let (frame, inner) = (&self.frame, Gaussian::fit(&clouds[0].positions));
        let most = Independent::most_clusters(self.rows.dimensions);
        let cluster = |(rung, Cloud { positions, owners }): (usize, &Cloud)| {
            let (labelled, positions) = (frame.restore(positions), inner.standardize_all(positions));
            let mut clusters =
                find_clusters(&positions, &labelled, if rung > 0 { most.min(HOT_CLUSTERS) } else { most });
            round_off(&mut clusters, &positions, owners);
            (positions, clusters)
        };
        let mut fits: Vec<_> = clouds.par_iter().enumerate().map(cluster).collect();
        for (rung, (positions, clusters)) in fits.iter().enumerate() {
            for profile in [Profile::Student, Profile::Kde] {
                self.rows.independent(profile, rung).fit(positions, clusters, self.swarm.tables_mut());
            }
        }
        self.clusters = fits.swap_remove(0).1;
        *now = self.reframe(now, &inner)?;
        Ok(())
    }
}

/// The draws in which walkers move by about an sd of the frame, up to half of them. Points that follow each other
/// more closely would add little, and one walker's trail would pass for a cluster.
fn draws_to_move_on(coordinates: &[Series<'_>]) -> usize {
    let (walkers, draws) = (coordinates[0].walkers, coordinates[0].draws());
    let has_moved_on = |&lag: &usize| {
        let squared_moves = coordinates.iter().flat_map(|Series { values, .. }| {
            let back = |lag: usize| &values[(draws - 1 - lag) * walkers..][..walkers];
            back(0).iter().zip(back(lag)).map(|(new, old)| (new - old).powi(2).min(4.0))
        });
        squared_moves.sum::<f64>() > 0.6 * (walkers * coordinates.len()) as f64
    };
    (1..draws / 2).find(has_moved_on).unwrap_or(draws / 2)
}
