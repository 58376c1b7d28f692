//! Independent draws from a density that warm-up fitted to clusters of walkers.
//!
//! The density is frozen in the block's table. One that followed the walkers, the moving one among
//! them, would bias the run.

use nalgebra::DMatrix;

use super::{Move, draw_normals, lower_product};
use crate::ensemble::{Cluster, Gaussian, Record};
use crate::kernel::{Index, Needs, Walker};
use crate::math::Real;
use crate::math::elementary::{LN_ZERO, ln_1p};

/// The most kernels in a density estimate. Its cost grows with them, and its quality hardly does.
const MOST_CENTRES: usize = 512;

/// Some draws come from a law this many times as wide as all the points. Past the last kernel the density would
/// otherwise fall far faster than most posteriors do, and a walker that got there would stick (Hesterberg 1995).
const GUARD_WIDTH: f64 = 3.0;
/// Their share, times the dimension. In more dimensions than the second figure, hardly any would be accepted.
const GUARD_SHARE: f64 = 0.2;
const MOST_GUARDED_DIMENSIONS: usize = 8;

// A cluster's entries in the table. The mean, the factor and its inverse follow them.
const SHARE_BEFORE: usize = 0;
const LN_HEIGHT: usize = 1;
const FIRST_CENTRE: usize = 2;
const CENTRES: usize = 3;
const MEAN: usize = 4;

/// What stands for each cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// A normal kernel on each of its points: the clustered KDE of kombine (Farr and Farr).
    Kde,
    /// One Student law. It is cheaper, holds up in many dimensions, and its tails bring strays back.
    Student,
}

/// Proposes a point from the fitted density, wherever the walker is.
#[derive(Clone, Copy, Debug)]
pub struct Independent {
    /// The form of the density.
    pub profile: Profile,
    /// Coordinates in a position.
    pub dimensions: usize,
    /// Where its [`Self::entries`] start in the table.
    pub first_entry: usize,
    /// The global that says how much further on the walker's own density lies. It must be the same within a tile.
    pub offset_global: usize,
    /// Where its [`Self::work_rows`] start in the record.
    pub first_work_row: usize,
}

impl Independent {
    /// The most clusters, each of which costs a few matrix products per proposal.
    pub fn most_clusters(dimensions: usize) -> usize {
        (16_384 / (dimensions * dimensions)).clamp(1, 32)
    }

    /// Rows of the record that a proposal overwrites.
    pub fn work_rows(dimensions: usize) -> usize {
        dimensions.next_multiple_of(4)
    }

    /// Room needed in the table.
    pub fn entries(self) -> usize {
        let clusters = Self::most_clusters(self.dimensions) + self.guards();
        1 + clusters * (self.cluster_entries() + self.dimensions) + self.most_centres() * self.dimensions
    }

    /// Roughly the arithmetic operations of a proposal when there are this many `clusters`.
    pub fn operations(self, clusters: usize) -> usize {
        let per_centre = 2 * (2 * self.dimensions + 24);
        400 + 60 * self.dimensions
            + (clusters + self.guards()) * (3 * self.dimensions.pow(2) + per_centre)
            + self.most_centres() * per_centre
    }

    /// Writes the density of `clusters` of `points` into the `table`.
    pub fn fit(self, points: &DMatrix<f64>, clusters: &[Cluster], table: &mut [f32]) {
        let guard_share = self.guards() as f64 * GUARD_SHARE / self.dimensions as f64;
        let of_cluster = |cluster: &Cluster| {
            ((1.0 - guard_share) * cluster.members.len() as f64 / points.ncols() as f64, self.kernels(points, cluster))
        };
        let guard = |_| {
            let Gaussian { mean, factor } = Gaussian::fit(points);
            (guard_share, (Gaussian { mean, factor: factor * GUARD_WIDTH }, DMatrix::zeros(self.dimensions, 1)))
        };
        let parts = Vec::from_iter(clusters.iter().map(of_cluster).chain((0..self.guards()).map(guard)));
        let (mut entries, mut centres) = (vec![parts.len() as f64], Vec::new());
        let first_centre = self.first_entry + 1 + parts.len() * self.cluster_entries();
        let mut share_before = 0.0;
        for (share, (kernel, own_centres)) in parts {
            let count = own_centres.ncols() as f64;
            entries.extend([
                share_before,
                (share / count).ln() - kernel.ln_volume(),
                (first_centre + centres.len()) as f64,
                count,
            ]);
            entries.extend(kernel.mean.iter().chain(&kernel.factor.transpose()).chain(&kernel.whitening().transpose()));
            centres.extend(&own_centres);
            share_before += share;
        }
        let own_part = &mut table[self.first_entry..][..self.entries()];
        own_part.iter_mut().zip(entries.into_iter().chain(centres)).for_each(|(entry, value)| *entry = value as f32);
    }

    /// The law of a `cluster`'s kernels, and their centres in its standard coordinates.
    fn kernels(self, points: &DMatrix<f64>, cluster: &Cluster) -> (Gaussian, DMatrix<f64>) {
        let mut kernel = cluster.law.clone();
        if self.profile == Profile::Student {
            return (kernel, DMatrix::zeros(self.dimensions, 1));
        }
        let kept = Vec::from_iter(cluster.members.iter().copied().step_by(points.ncols().div_ceil(MOST_CENTRES)));
        // Scott's rule.
        kernel.factor *= (kept.len() as f64).powf(-1.0 / (self.dimensions as f64 + 4.0));
        let centres = kernel.standardize_all(&points.select_columns(&kept));
        (kernel, centres)
    }

    fn guards(self) -> usize {
        usize::from(self.dimensions <= MOST_GUARDED_DIMENSIONS)
    }

    fn most_centres(self) -> usize {
        if self.profile == Profile::Kde { MOST_CENTRES } else { 0 }
    }

    fn cluster_entries(self) -> usize {
        MEAN + self.dimensions + 2 * self.dimensions * self.dimensions
    }

    /// Grows with the dimension, or the tails would put most draws at the wrong distance. A multiple of eight.
    fn degrees_of_freedom(self) -> usize {
        (self.dimensions / 8).max(1) * 8
    }

    /// The entry that starts the walker's density, and the number of clusters, which is its value.
    #[inline(always)]
    fn locate<W: Walker>(self, walker: &W) -> (Index<W>, W::Real) {
        let first_entry = walker.global(self.offset_global).to_index() + self.first_entry;
        (first_entry, walker.table(first_entry))
    }

    /// Folds `step` over the clusters, given each one's first entry.
    #[inline(always)]
    fn over_clusters<R: Real, const N: usize>(
        self,
        (first_entry, count): (R::Index, R),
        start: [R; N],
        mut step: impl FnMut(R::Index, [R; N]) -> [R; N],
    ) -> [R; N] {
        R::fold(
            count.to_index(),
            start,
            #[inline(always)]
            |cluster, state| step(cluster * self.cluster_entries() + first_entry + 1, state),
        )
    }

    /// One row of the product of a cluster's lower triangular matrix (0 or 1) and a `vector`.
    #[inline(always)]
    fn product<W: Walker>(
        self,
        walker: &W,
        cluster: Index<W>,
        matrix: usize,
        row: Index<W>,
        vector: impl Fn(Index<W>) -> W::Real,
    ) -> W::Real {
        let first = cluster + (MEAN + self.dimensions + matrix * self.dimensions.pow(2));
        lower_product(walker, (first, self.dimensions), row, vector)
    }

    /// Fills the work rows with a draw from a kernel at the origin.
    #[inline(always)]
    fn draw_standard<W: Walker>(self, walker: &mut W) {
        let quartets = self.dimensions.div_ceil(4);
        let mut widening = walker.constant(1.0);
        if self.profile == Profile::Student {
            // Minus twice the log of a product of four uniform values is χ² with eight degrees of freedom.
            let ln_product = walker.constant(0.0).plus_sum(
                (self.degrees_of_freedom() / 8).into(),
                #[inline(always)]
                |draw| {
                    let [a, b, c, d] = walker.uniforms(draw + (1 + quartets));
                    (a * b * c * d).ln()
                },
            );
            widening = (ln_product.at_most(-1e-6) * (-2.0 / self.degrees_of_freedom() as f64)).sqrt().recip();
        }
        draw_normals(walker, self.first_work_row, self.dimensions, widening);
    }

    /// The log of the density, up to a constant, at the position that starts at `first_row`.
    #[inline(always)]
    fn log_density<W: Walker>(self, walker: &mut W, first_row: Index<W>) -> W::Real {
        let mut standard = vec![walker.constant(0.0); self.dimensions];
        let [peak, scaled_sum] = self.over_clusters(
            self.locate(walker),
            [walker.constant(LN_ZERO), walker.constant(0.0)],
            #[inline(always)]
            |cluster, so_far| {
                W::Real::repeat(
                    self.dimensions.into(),
                    #[inline(always)]
                    |row| {
                        let coordinate = self.product(
                            walker,
                            cluster,
                            1,
                            row,
                            #[inline(always)]
                            |axis| walker.get(first_row + axis) - walker.table(cluster + axis + MEAN),
                        );
                        walker.set(row + self.first_work_row, coordinate);
                    },
                );
                // Held in registers for the long loop below.
                for (axis, coordinate) in standard.iter_mut().enumerate() {
                    *coordinate = walker.get(self.first_work_row + axis);
                }
                self.add_kernels(walker, cluster, &standard, so_far)
            },
        );
        peak + scaled_sum.ln()
    }

    /// Adds a cluster's kernels to a sum of densities, kept as its largest log term and the sum over that term.
    #[inline(always)]
    fn add_kernels<W: Walker>(
        self,
        walker: &W,
        cluster: Index<W>,
        standard: &[W::Real],
        so_far: [W::Real; 2],
    ) -> [W::Real; 2] {
        let (first_centre, ln_height) =
            (walker.table(cluster + FIRST_CENTRE).to_index(), walker.table(cluster + LN_HEIGHT));
        let freedom = self.degrees_of_freedom() as f64;
        W::Real::fold(
            walker.table(cluster + CENTRES).to_index(),
            so_far,
            #[inline(always)]
            |centre, [peak, scaled_sum]| {
                let (first, mut distance_squared) = (first_centre + centre * self.dimensions, walker.constant(0.0));
                for (axis, &coordinate) in standard.iter().enumerate() {
                    let offset = coordinate - walker.table(first + axis);
                    distance_squared = offset.mul_add(offset, distance_squared);
                }
                let term = ln_height
                    - match self.profile {
                        Profile::Kde => distance_squared * 0.5,
                        Profile::Student => {
                            ln_1p(distance_squared * freedom.recip()) * ((freedom + self.dimensions as f64) / 2.0)
                        }
                    };
                let ratio = (-(term - peak).abs()).exp();
                [peak.max(term), W::Real::select(peak.less_than(term), scaled_sum * ratio + 1.0, scaled_sum + ratio)]
            },
        )
    }
}

impl Move for Independent {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let [cluster_pick, centre_pick, ..] = walker.uniforms(0);
        self.draw_standard(walker);
        // Each cluster overwrites the proposal if the pick reaches it, so the last one reached stands.
        self.over_clusters(
            self.locate(walker),
            [],
            #[inline(always)]
            |cluster, []| {
                let is_reached = walker.table(cluster + SHARE_BEFORE).less_than(cluster_pick);
                let centres = walker.table(cluster + CENTRES);
                let mut centre = (centre_pick * centres).floor().min(centres - 1.0) * self.dimensions as f64;
                centre = centre + walker.table(cluster + FIRST_CENTRE);
                record.propose(
                    walker,
                    #[inline(always)]
                    |walker, row| {
                        let offset = self.product(
                            walker,
                            cluster,
                            0,
                            row,
                            #[inline(always)]
                            |axis| match self.profile {
                                Profile::Kde => walker.get(axis + self.first_work_row) + walker.table_at(centre, axis),
                                Profile::Student => walker.get(axis + self.first_work_row),
                            },
                        );
                        W::Real::select(
                            is_reached,
                            walker.table(cluster + row + MEAN) + offset,
                            walker.get(row + record.proposal()),
                        )
                    },
                );
                []
            },
        );
        self.log_density(walker, 0.into()) - self.log_density(walker, record.proposal().into())
    }

    fn needs(&self, dimensions: usize) -> Needs {
        let iterations = 3 * (Self::most_clusters(dimensions) + self.guards()) * dimensions * (dimensions + 5) / 2
            + 2 * self.most_centres();
        Needs { operations: self.operations(1), iterations, ..Needs::default() }
    }
}
