//! A tile of walkers as a kernel sees it: the twin of `shaders/walker.wgsl`.

use fearless_simd::prelude::*;
use fearless_simd::{Level, u32x16};

use super::lanes::{Lanes, Words};
use super::twin::Twin;
use crate::kernel::{Kernel, Layout, Planned, Row, TILE, Walker, compensated_sum};
use crate::math::random::uniforms;
use crate::math::{Real, Word};

/// Who sits in a tile. The same in every block.
pub(super) struct Seating {
    walkers: [u32; TILE],
    first_ensemble_seat: Row,
    ensemble_seats: f32,
}

impl Seating {
    pub(super) fn new(layout: Layout, tile: usize) -> Self {
        let walkers = std::array::from_fn(|lane| layout.walker_at(tile, lane) as u32);
        let first_seat = |walker| walker as usize / layout.ensemble_size() * layout.ensemble_seats();
        Self {
            walkers,
            first_ensemble_seat: Row(walkers.map(|walker| first_seat(walker) as f32)),
            ensemble_seats: layout.ensemble_seats() as f32,
        }
    }
}

/// The memory that one launch may touch for one tile of one block.
pub struct Tile<'a> {
    pub(super) launch: &'a Planned,
    pub(super) block: usize,
    pub(super) seating: &'a Seating,
    pub(super) record: &'a mut [Row],
    pub(super) sums: &'a mut [Row],
    pub(super) other_half: &'a [Row],
    pub(super) globals: &'a [Row],
    pub(super) table: &'a [f32],
    pub(super) data: &'a [f32],
}

/// Work on SIMD lanes. Every [`Kernel`] is such, and so is work that has no shader.
pub trait LaneKernel: Send + Sync + 'static {
    /// Whether it has [`Self::run_twin_lanes`].
    const TAKES_TWINS: bool = false;

    /// Does the work. Must be `#[inline(always)]`.
    fn run_lanes<S: Simd>(&self, walker: &mut TileWalker<'_, S>);

    /// The same for two tiles.
    fn run_twin_lanes<S: Simd>(&self, _: &mut Twin<TileWalker<'_, S>>) {
        unreachable!("this kernel takes one tile at a time");
    }
}

impl<K: Kernel> LaneKernel for K {
    const TAKES_TWINS: bool = K::IS_CHAINED;

    #[inline(always)]
    fn run_lanes<S: Simd>(&self, walker: &mut TileWalker<'_, S>) {
        self.run(walker);
    }

    #[inline(always)]
    fn run_twin_lanes<S: Simd>(&self, walker: &mut Twin<TileWalker<'_, S>>) {
        self.run(walker);
    }
}

/// A [`LaneKernel`], compiled for each instruction set.
pub trait TileKernel: Send + Sync + 'static {
    /// Does the work with the instructions that `level` allows.
    fn run_tile(&self, level: Level, tile: Tile<'_>);

    /// Whether [`Self::run_tiles`] is quicker than a tile at a time.
    fn takes_twins(&self, _: Level) -> bool {
        false
    }

    /// Does the work for two tiles of one block.
    fn run_tiles(&self, level: Level, tiles: [Tile<'_>; 2]) {
        tiles.into_iter().for_each(|tile| self.run_tile(level, tile));
    }
}

/// A build for an older processor may run on a newer one, unless it has `--cfg this_processor_only`.
#[cfg(target_arch = "x86_64")]
const MAY_HAVE_AVX512: bool = cfg!(any(target_feature = "avx512vbmi2", not(this_processor_only)));

impl<K: LaneKernel> TileKernel for K {
    // `dispatch!` would add SSE4.2, which costs a third of the build and serves processors from before 2013.
    #[cfg(target_arch = "x86_64")]
    fn run_tile(&self, level: Level, tile: Tile<'_>) {
        match level {
            Level::Avx512(simd) if MAY_HAVE_AVX512 => run_with(simd, self, tile),
            // A build with `-C target-cpu=native` leaves out what its processor would never run.
            _ if cfg!(target_feature = "avx512vbmi2") => {
                run_with(Level::new().as_avx512().expect("the build is for AVX-512"), self, tile)
            }
            Level::Avx2(simd) => run_with(simd, self, tile),
            _ if cfg!(all(this_processor_only, target_feature = "avx2")) => {
                run_with(Level::new().as_avx2().expect("the build is for AVX2"), self, tile)
            }
            _ => run_with(level.as_sse2().expect("all of x86-64 has SSE2"), self, tile),
        }
    }

    // In narrower registers, one tile is several chains already.
    #[cfg(target_arch = "x86_64")]
    fn takes_twins(&self, level: Level) -> bool {
        K::TAKES_TWINS && matches!(level, Level::Avx512(_))
    }

    #[cfg(target_arch = "x86_64")]
    fn run_tiles(&self, level: Level, [one, other]: [Tile<'_>; 2]) {
        if K::TAKES_TWINS
            && MAY_HAVE_AVX512
            && let Level::Avx512(simd) = level
        {
            simd.vectorize(
                #[inline(always)]
                || self.run_twin_lanes(&mut Twin(TileWalker { simd, tile: one }, TileWalker { simd, tile: other })),
            );
        } else {
            self.run_tile(level, one);
            self.run_tile(level, other);
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn run_tile(&self, level: Level, tile: Tile<'_>) {
        fearless_simd::dispatch!(level, simd => run_with(simd, self, tile));
    }
}

#[inline(always)]
fn run_with<S: Simd>(simd: S, kernel: &impl LaneKernel, tile: Tile<'_>) {
    simd.vectorize(
        #[inline(always)]
        || kernel.run_lanes(&mut TileWalker { simd, tile }),
    );
}

/// A [`Tile`] with an instruction set chosen.
pub struct TileWalker<'a, S> {
    simd: S,
    tile: Tile<'a>,
}

impl<S: Simd> TileWalker<'_, S> {
    /// Loads values that were computed lane by lane.
    #[inline(always)]
    pub fn load(&self, row: &Row) -> Lanes<S> {
        Lanes::load(self.simd, row)
    }
}

impl<S: Simd> Walker for TileWalker<'_, S> {
    type Real = Lanes<S>;

    #[inline(always)]
    fn constant(&self, value: f64) -> Lanes<S> {
        Lanes::splat(self.simd, value as f32)
    }

    #[inline(always)]
    fn argument(&self) -> Lanes<S> {
        Lanes::splat(self.simd, self.tile.launch.argument)
    }

    #[inline(always)]
    fn uniforms(&self, draw: impl Into<usize>) -> [Lanes<S>; 4] {
        let ids = Words(u32x16::load_array_ref(self.simd, &self.tile.seating.walkers));
        let [a, b, c, d] = self.tile.launch.key;
        uniforms(
            [ids.constant(a), ids.constant(b), ids.constant(c), ids.constant(d)],
            [ids.constant(self.tile.block as u32), ids, ids.constant(draw.into() as u32), ids.constant(0)],
        )
    }

    #[inline(always)]
    fn get(&self, row: impl Into<usize>) -> Lanes<S> {
        self.load(&self.tile.record[row.into()])
    }

    #[inline(always)]
    fn set(&mut self, row: impl Into<usize>, value: Lanes<S>) {
        self.tile.record[row.into()] = value.to_row();
    }

    #[inline(always)]
    fn global(&self, row: impl Into<usize>) -> Lanes<S> {
        self.load(&self.tile.globals[row.into()])
    }

    #[inline(always)]
    fn add_to_sum(&mut self, sum: impl Into<usize>, value: Lanes<S>) {
        let sum = self.tile.launch.first_sum + sum.into();
        self.tile.sums[sum] = (self.load(&self.tile.sums[sum]) + value).to_row();
    }

    #[inline(always)]
    fn ensemble_seats(&self) -> (Lanes<S>, Lanes<S>) {
        let seating = self.tile.seating;
        (self.load(&seating.first_ensemble_seat), Lanes::splat(self.simd, seating.ensemble_seats))
    }

    #[inline(always)]
    fn partner(&self, seat: Lanes<S>, row: impl Into<usize>) -> Lanes<S> {
        let (row, rows) = (row.into(), self.tile.record.len());
        let mut gathered = Row::default();
        for (value, seat) in gathered.0.iter_mut().zip(&seat.to_indices()) {
            let seat = *seat as usize;
            *value = self.tile.other_half[seat / TILE * rows + row].0[seat % TILE];
        }
        self.load(&gathered)
    }

    #[inline(always)]
    fn table(&self, entry: impl Into<usize>) -> Lanes<S> {
        Lanes::splat(self.simd, self.tile.table[entry.into()])
    }

    #[inline(always)]
    fn table_at(&self, first: Lanes<S>, offset: usize) -> Lanes<S> {
        let mut gathered = Row::default();
        for (value, &first) in gathered.0.iter_mut().zip(&first.to_indices()) {
            *value = self.tile.table[first as usize + offset];
        }
        self.load(&gathered)
    }

    #[inline(always)]
    fn sum_batches(&self, count: usize, batch: impl FnMut(usize, usize) -> Lanes<S>) -> Lanes<S> {
        compensated_sum(self, count, batch)
    }

    #[inline(always)]
    fn data(&self, position: impl Into<usize>) -> Lanes<S> {
        Lanes::splat(self.simd, self.tile.data[position.into()])
    }

    #[inline(always)]
    fn data_batch(&self, first: usize) -> impl Fn(usize) -> Lanes<S> {
        let values = &self.tile.data[first..][..Lanes::<S>::BATCH];
        #[inline(always)]
        move |place| Lanes::splat(self.simd, values[place])
    }

    #[inline(always)]
    fn data_items(&self, item_size: usize) -> usize {
        self.tile.data.len() / item_size
    }
}
