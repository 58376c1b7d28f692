//! Correlations between cells' parameters.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::Use;
use crate::cells::{CellEstimates, CellsJob, Pooling};
use crate::diagnostics::{Spread, mean_and_variance};
use crate::math::random::Seed;

const MOST_DRAWS: usize = 400;
/// Values looked at over all cells and draws, for each parameter.
const VALUE_BUDGET: usize = 1 << 21;

/// Pearson's correlation of two parameters across cells.
#[derive(Clone, Debug)]
pub struct Correlation {
    /// The parameters.
    pub names: [&'static str; 2],
    /// That of the cells' posterior means, as the paper reports it. It ignores their errors.
    pub of_means: f64,
    /// The posterior of that among the cells observed.
    pub among_cells: Spread,
    /// The same, widened for the cells being a sample.
    pub in_population: Spread,
}

/// Pearson's correlation, if both sides vary.
pub fn pearson(one: &[f64], other: &[f64]) -> Option<f64> {
    let ((mean, variance), (other_mean, other_variance)) = (mean_and_variance(one), mean_and_variance(other));
    let varies = |mean: f64, variance: f64| variance > 1e-12 * mean * mean;
    let products: f64 = one.iter().zip(other).map(|(one, other)| (one - mean) * (other - other_mean)).sum();
    (varies(mean, variance) && varies(other_mean, other_variance))
        .then(|| (products / (one.len() - 1) as f64 / (variance * other_variance).sqrt()).clamp(-1.0, 1.0))
}

impl Correlation {
    pub(super) fn all(job: &CellsJob, estimates: &CellEstimates, spreads: &[Vec<Spread>], seed: Seed) -> Vec<Self> {
        let (names, cells) = (estimates.names(), spreads.len());
        if cells < 4 || job.options().pooling == Pooling::Complete {
            return Vec::new();
        }
        let pairs: Vec<_> =
            (0..names.len()).flat_map(|one| (one + 1..names.len()).map(move |other| [one, other])).collect();
        let of_pairs = |values: Vec<Vec<f64>>| -> Vec<_> {
            pairs.iter().map(|&[one, other]| pearson(&values[one], &values[other])).collect()
        };
        let of_draw = |draw| {
            of_pairs((0..names.len()).map(|name| estimates.over_cells(name, draw).map(f64::from).collect()).collect())
        };
        let draws: Vec<_> =
            estimates.some_draws((VALUE_BUDGET / cells).clamp(32, MOST_DRAWS)).into_par_iter().map(of_draw).collect();
        let of_means =
            of_pairs((0..names.len()).map(|name| spreads.iter().map(|cell| cell[name].mean).collect()).collect());

        let summarize = |(index, pair): (usize, &[usize; 2])| {
            let mut drawn: Vec<f64> = draws.iter().map(|draw| draw[index]).collect::<Option<_>>()?;
            // Fisher's transform of a sample's correlation is normal about the population's.
            let (random, sd) = (&mut Use::Correlations.stream(seed, index), (cells as f64 - 3.0).sqrt().recip());
            let widen = |one: &f64| (one.atanh() + sd * random.sample::<f64, _>(StandardNormal)).tanh();
            let mut widened: Vec<f64> = drawn.iter().cycle().take(4 * MOST_DRAWS).map(widen).collect();
            Some(Self {
                names: pair.map(|parameter| names[parameter]),
                of_means: of_means[index]?,
                among_cells: Spread::of(&mut drawn),
                in_population: Spread::of(&mut widened),
            })
        };
        pairs.iter().enumerate().filter_map(summarize).collect()
    }
}
