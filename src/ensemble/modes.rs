//! Finds the separate modes among clusters of walkers, and follows the traffic between them.

use nalgebra::{DMatrix, DVector};

use super::{ENSEMBLES, Gaussian, Posterior, Verdict};

/// Fewer changes of mode than this say nothing of the modes' weights.
const FEWEST_CROSSINGS: usize = 20;
const QUANTITIES_NAMED: usize = 3;

/// A region of the posterior that a gap separates from the rest.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Mode {
    /// Its share of the draws.
    pub weight: f64,
    /// Its share of each ensemble's draws.
    pub ensemble_weights: [f64; ENSEMBLES],
    /// The mean there of the quantities that best tell the modes apart.
    pub location: Vec<(String, f64)>,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let location = Vec::from_iter(self.location.iter().map(|(name, mean)| format!("{name} = {:.4}", *mean as f32)));
        let shares = self.ensemble_weights.map(|weight| format!("{:.0}%", 100.0 * weight));
        write!(
            out,
            "the mode at {} holds {:.1}% of the draws ({} by ensemble)",
            location.join(", "),
            100.0 * self.weight,
            shares.join(", ")
        )
    }
}

/// A log density, or NaN where that isn't known.
pub(crate) type Height<'a> = dyn Fn(&DVector<f64>) -> f64 + 'a;

/// Makes `one` cluster's mode part of the `other`'s.
fn join(modes: &mut [usize], one: usize, other: usize) {
    let (from, to) = (modes[one], modes[other]);
    modes.iter_mut().filter(|mode| **mode == from).for_each(|mode| *mode = to);
}

/// Joins a mode to a higher one if no valley lies on the line from its top to one of the other's `centres`.
fn join_tails(modes: &mut [usize], centres: &[&DVector<f64>], height: &Height<'_>) {
    const POINTS: usize = 16;
    /// In nats.
    const SHALLOWEST_VALLEY: f64 = 0.1;
    let heights = Vec::from_iter(centres.iter().map(|centre| height(centre)));
    for low in 0..centres.len() {
        let mut higher = (0..centres.len()).filter(|&high| heights[high] > heights[low]);
        let is_uphill = |&high: &usize| {
            let along = |point: usize| height(&centres[low].lerp(centres[high], point as f64 / POINTS as f64));
            (1..POINTS).all(|point| along(point) > heights[low] - SHALLOWEST_VALLEY)
        };
        let is_top = higher.clone().all(|high| modes[high] != modes[low]);
        if is_top && let Some(high) = higher.find(is_uphill) {
            join(modes, low, high);
        }
    }
}

/// Counts draws by mode.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Census {
    /// Each one's size and law.
    clusters: Vec<(usize, Gaussian)>,
    mode_of_cluster: Vec<usize>,
    counts: Vec<[usize; ENSEMBLES]>,
    /// A column for each mode.
    #[serde(with = "crate::checkpoint::matrix")]
    sums: DMatrix<f64>,
    last_modes: Vec<usize>,
    crossings: usize,
}

impl Census {
    /// A census of draws of this many `quantities`, if the `clusters` make more than one mode.
    ///
    /// Given the log density's `height`, it also tells a cluster in a long tail from a mode.
    pub fn new<'a>(
        clusters: impl Iterator<Item = (usize, &'a Gaussian)>,
        quantities: usize,
        height: Option<&Height<'_>>,
    ) -> Option<Self> {
        let clusters = Vec::from_iter(clusters.map(|(size, law)| (size, law.clone())));
        let mut modes: Vec<usize> = (0..clusters.len()).collect();
        for (one, other) in (0..clusters.len()).flat_map(|one| (0..one).map(move |other| (one, other))) {
            if !clusters[one].1.is_apart_from(&clusters[other].1) {
                join(&mut modes, one, other);
            }
        }
        if let Some(height) = height {
            join_tails(&mut modes, &Vec::from_iter(clusters.iter().map(|(_, law)| &law.mean)), height);
        }
        modes.iter().any(|&mode| mode != modes[0]).then(|| Self {
            mode_of_cluster: modes,
            counts: vec![[0; ENSEMBLES]; clusters.len()],
            sums: DMatrix::zeros(quantities, clusters.len()),
            last_modes: Vec::new(),
            crossings: 0,
            clusters,
        })
    }

    /// Counts one step: the walkers' `positions`, and the quantities `reported` there.
    pub fn observe(&mut self, positions: &DMatrix<f64>, reported: &DMatrix<f64>) {
        let mut best = vec![(f64::NEG_INFINITY, 0); positions.ncols()];
        for ((size, law), &mode) in self.clusters.iter().zip(&self.mode_of_cluster) {
            let height = (*size as f64).ln() - law.ln_volume();
            for (best, standard) in best.iter_mut().zip(law.standardize_all(positions).column_iter()) {
                let score = height - standard.norm_squared() / 2.0;
                *best = if score > best.0 { (score, mode) } else { *best };
            }
        }
        let modes: Vec<usize> = best.into_iter().map(|(_, mode)| mode).collect();
        for (walker, &mode) in modes.iter().enumerate() {
            self.counts[mode][walker * ENSEMBLES / modes.len()] += 1;
            self.sums.column_mut(mode).axpy(1.0, &reported.column(walker), 1.0);
        }
        self.crossings += self.last_modes.iter().zip(&modes).filter(|(last, now)| last != now).count();
        self.last_modes = modes;
    }

    /// Asks for a longer run if a light mode has had a few visits, but too few to weigh it by.
    pub fn judge(&self, verdict: &mut Verdict) {
        if self.crossings > 0 {
            verdict.require(FEWEST_CROSSINGS as f64 / self.crossings as f64, "a mode is seldom entered or left".into());
        }
    }

    /// The modes, heaviest first. A verdict that fails names them, with the `advice` if walkers stayed in theirs.
    pub fn conclude(
        &self,
        Posterior { quantities, summaries, verdict, .. }: &mut Posterior,
        advice: &str,
    ) -> Vec<Mode> {
        let draws = |mode: usize| self.counts[mode].iter().sum::<usize>() as f64;
        let visited: Vec<usize> = (0..self.counts.len()).filter(|&mode| draws(mode) > 0.0).collect();
        if visited.len() < 2 {
            return Vec::new();
        }
        let mean = |mode: usize, quantity: usize| self.sums[(quantity, mode)] / draws(mode);
        let contrast = |quantity: usize| {
            let gaps = visited.iter().map(|&mode| (mean(mode, quantity) - mean(visited[0], quantity)).abs());
            gaps.fold(0.0, f64::max) / summaries[quantity].spread.sd.max(f64::MIN_POSITIVE)
        };
        let mut telling: Vec<usize> = (0..quantities.len()).collect();
        telling.sort_by(|&one, &other| contrast(other).total_cmp(&contrast(one)));
        telling.truncate(QUANTITIES_NAMED);
        telling.sort_unstable();

        let total: f64 = visited.iter().map(|&mode| draws(mode)).sum();
        let describe = |&mode: &usize| Mode {
            weight: draws(mode) / total,
            ensemble_weights: self.counts[mode].map(|count| (count * ENSEMBLES) as f64 / total),
            location: telling
                .iter()
                .map(|&quantity| (quantities[quantity].name.clone(), mean(mode, quantity)))
                .collect(),
        };
        let mut modes: Vec<Mode> = visited.iter().map(describe).collect();
        modes.sort_by(|one, other| other.weight.total_cmp(&one.weight));
        if self.crossings < FEWEST_CROSSINGS {
            verdict.fail(format!(
                "walkers changed mode only {} times, so the weights of the {} modes are unknown; {advice}",
                self.crossings,
                modes.len()
            ));
        }
        if !verdict.converged {
            modes.iter().for_each(|mode| verdict.fail(mode.to_string()));
        }
        modes
    }
}
