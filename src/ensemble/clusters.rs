//! Splits a cloud of walkers into clusters that normal laws fit, by 2-means and the BIC.

use std::collections::HashSet;

use nalgebra::{DMatrix, DVector};

use super::Gaussian;

/// Splits that are tried past one that gains nothing. Halving a ring, or a row of three modes, is no gain by itself.
const LOOKAHEAD: usize = 1;
/// Axes that seed a split, besides the refinement of the best of them.
const AXES_TRIED: usize = 2;
const REFINEMENTS: usize = 8;

/// Some of the points, and the normal law fitted to them.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Cluster {
    /// The points' columns.
    pub members: Vec<usize>,
    /// The law.
    pub law: Gaussian,
}

/// At most `most` clusters of `points`, a column each, which spread by at least about 1.
///
/// Splits start along the axes of `labelled`: the same points in the model's own coordinates, which mean something.
pub fn find_clusters(points: &DMatrix<f64>, labelled: &DMatrix<f64>, most: usize) -> Vec<Cluster> {
    // A law much thinner than this can't be drawn from and scored alike in f32.
    const THINNEST: f64 = 1e-5;
    let whole = Cluster::new(points, (0..points.ncols()).collect());
    let mut clusters = divide([points, labelled], whole, most.ilog2() as usize, LOOKAHEAD);
    for Cluster { members, law } in &mut clusters {
        // A law fitted to few points is too narrow for new ones.
        law.factor *= (1.0 + (points.nrows() + 2) as f64 / members.len() as f64).sqrt();
        for axis in 0..points.nrows() {
            let extent = 1.0 + law.mean[axis].abs() + law.factor.row(axis).norm();
            law.factor[(axis, axis)] = law.factor[(axis, axis)].max(THINNEST * extent);
        }
    }
    clusters
}

/// Gives clusters of few walkers more of the shape of the largest. `owners` has the walker of each of the `points`.
///
/// The trails of a few walkers span too few directions. A law that flat is far too dense where they stand, so moves
/// that draw from it take them all away, bring none back, and lose the mode.
pub fn round_off(clusters: &mut [Cluster], points: &DMatrix<f64>, owners: &[usize]) {
    const ENOUGH_PER_DIMENSION: f64 = 3.0;
    let Some(largest) = clusters.iter().max_by_key(|cluster| cluster.members.len()) else { return };
    let (usual, dimensions) = (largest.law.factor.clone(), points.nrows());
    for Cluster { members, law } in clusters {
        let distinct = |key: &dyn Fn(usize) -> u64| HashSet::<u64>::from_iter(members.iter().map(|&at| key(at))).len();
        // Walkers that were just copied from one count as one.
        let walkers = distinct(&|at| owners[at] as u64).min(distinct(&|at| points[(0, at)].to_bits())) as f64;
        let trust = walkers / (ENOUGH_PER_DIMENSION * dimensions as f64);
        if trust < 1.0 {
            let own = usual.solve_lower_triangular_unchecked(&law.factor);
            // One walker's trail says nothing of the size either.
            let size = (own.norm_squared() / dimensions as f64).powf(1.0 - walkers.recip());
            let round = DMatrix::from_diagonal_element(dimensions, dimensions, size);
            if let Some(blend) = (&own * own.transpose() * trust + round * (1.0 - trust)).cholesky() {
                law.factor = &usual * blend.unpack();
            }
        }
    }
}

impl Cluster {
    fn new(points: &DMatrix<f64>, members: Vec<usize>) -> Self {
        Self { law: Gaussian::fit(&columns(points, &members)), members }
    }

    /// The cluster's part of log L − (p/2) log N, up to a constant.
    fn score(&self, points: &DMatrix<f64>) -> f64 {
        let (dimensions, all, own) = (points.nrows() as f64, points.ncols() as f64, self.members.len() as f64);
        let parameters = 1.0 + dimensions + dimensions * (dimensions + 1.0) / 2.0;
        own * ((own / all).ln() - self.law.ln_volume()) - parameters / 2.0 * all.ln()
    }
}

fn columns(points: &DMatrix<f64>, members: &[usize]) -> DMatrix<f64> {
    let rows = points.nrows();
    let mut values = Vec::with_capacity(rows * members.len());
    members.iter().for_each(|&member| values.extend_from_slice(&points.as_slice()[member * rows..][..rows]));
    DMatrix::from_vec(rows, members.len(), values)
}

fn total_score(points: &DMatrix<f64>, clusters: &[Cluster]) -> f64 {
    clusters.iter().map(|cluster| cluster.score(points)).sum()
}

fn divide(views @ [points, _]: [&DMatrix<f64>; 2], cluster: Cluster, depth: usize, patience: usize) -> Vec<Cluster> {
    let Some(halves) = (depth > 0).then(|| best_split(views, &cluster)).flatten() else { return vec![cluster] };
    let gains = total_score(points, &halves) > cluster.score(points);
    let Some(patience) = (if gains { Some(LOOKAHEAD) } else { patience.checked_sub(1) }) else { return vec![cluster] };
    let [one, other] = halves;
    let parts = rayon::join(|| divide(views, one, depth - 1, patience), || divide(views, other, depth - 1, patience));
    let parts = [parts.0, parts.1].concat();
    if total_score(points, &parts) > cluster.score(points) { parts } else { vec![cluster] }
}

fn best_split([points, labelled]: [&DMatrix<f64>; 2], cluster: &Cluster) -> Option<[Cluster; 2]> {
    let standard = cluster.law.standardize_all(&columns(points, &cluster.members));
    let own = columns(labelled, &cluster.members);
    let means = own.column_mean();
    let along_axis = |axis: usize| Split::new(&standard, own.row(axis).iter().map(|&x| x > means[axis]).collect());
    let mut splits: Vec<Split> = (0..own.nrows()).map(along_axis).collect();
    splits.sort_by(|one, other| other.explained().total_cmp(&one.explained()));
    splits.truncate(AXES_TRIED);
    splits.push((0..REFINEMENTS).fold(splits[0].clone(), |split, _| split.refined(&standard)));
    splits.push(Split::around_the_farthest(&standard).refined(&standard));

    let fewest = 2 * own.nrows() + 8;
    let halves = splits.iter().filter(|split| split.counts.iter().all(|&count| count >= fewest)).map(|split| {
        [false, true].map(|side| {
            let members =
                cluster.members.iter().zip(&split.sides).filter(|(_, on)| **on == side).map(|(&member, _)| member);
            Cluster::new(points, members.collect())
        })
    });
    halves.max_by(|one, other| total_score(points, one).total_cmp(&total_score(points, other)))
}

/// A division of standardized points in two.
#[derive(Clone)]
struct Split {
    sides: Vec<bool>,
    counts: [usize; 2],
    means: [DVector<f64>; 2],
}

impl Split {
    fn new(standard: &DMatrix<f64>, sides: Vec<bool>) -> Self {
        let weights = DVector::from_iterator(sides.len(), sides.iter().map(|&side| f64::from(side)));
        let upper = sides.iter().filter(|&&side| side).count();
        let counts = [sides.len() - upper, upper];
        // Standardized points sum to zero.
        let sum = standard * weights;
        Self { sides, counts, means: [-&sum / counts[0].max(1) as f64, sum / counts[1].max(1) as f64] }
    }

    /// Sets apart the points nearer to the farthest than to the centre. Halving misses a mode that holds few.
    fn around_the_farthest(standard: &DMatrix<f64>) -> Self {
        let lengths =
            DVector::from_iterator(standard.ncols(), standard.column_iter().map(|point| point.norm_squared()));
        let (farthest, length) = lengths.argmax();
        Self::new(
            standard,
            standard.tr_mul(&standard.column(farthest)).iter().map(|&along| along > length / 2.0).collect(),
        )
    }

    /// The share of the variance along the split that it explains: 0.64 for a normal law, 1 for two points.
    fn explained(&self) -> f64 {
        (self.counts[0] * self.counts[1]) as f64 / self.sides.len().pow(2) as f64
            * (&self.means[1] - &self.means[0]).norm_squared()
    }

    /// One step of Lloyd's algorithm.
    fn refined(&self, standard: &DMatrix<f64>) -> Self {
        let [low, high] = &self.means;
        let threshold = (high.norm_squared() - low.norm_squared()) / 2.0;
        Self::new(standard, standard.tr_mul(&(high - low)).iter().map(|&along| along > threshold).collect())
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::math::random::{Purpose, Seed};

    #[test]
    fn a_far_mode_of_few_points_gets_a_cluster() {
        let mut random = Seed(1).stream(Purpose::Start, 0, 0);
        let points = DMatrix::from_fn(10, 8000, |_, point| {
            random.sample::<f64, _>(rand_distr::StandardNormal) + if point < 32 { 6.0 } else { 0.0 }
        });
        let clusters = find_clusters(&points, &points, 2);
        assert!(clusters.iter().any(|cluster| cluster.members.iter().copied().eq(0..32)));
    }
}
