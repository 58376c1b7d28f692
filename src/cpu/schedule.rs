//! Shares a batch of launches among threads.

use fearless_simd::Level;
use rayon::prelude::*;

use super::tile::{Seating, Tile, TileKernel};
use crate::kernel::{Half, Memory, Planned, Row, Shape, Sums};

/// With this many groups of blocks, threads have enough to share without splitting a block.
const ENOUGH_GROUPS: usize = 32;
/// About ten microseconds of work: any less costs more to hand to another thread than to do.
const TASK_OPERATIONS: usize = 30_000;

/// The CPU back end.
pub struct Cpu {
    level: Level,
    seatings: Vec<Seating>,
}

/// The instruction set and thread count in words.
pub fn describe(level: Level) -> String {
    let level = format!("{level:?}");
    let instructions = level.split('(').next().unwrap_or_default().to_uppercase();
    let threads = rayon::current_num_threads();
    format!("{instructions}, {threads} thread{}", if threads == 1 { "" } else { "s" })
}

impl Cpu {
    /// A back end for jobs of this `shape`.
    pub fn new(shape: Shape, level: Level) -> Self {
        Self { level, seatings: (0..shape.tiles()).map(|tile| Seating::new(shape.layout, tile)).collect() }
    }

    /// Runs `launches`, which make `sums` sums. A block goes through them all while it is in cache.
    pub fn run(&self, memory: &mut Memory, kernels: &[&dyn TileKernel], launches: &[Planned], sums: usize) -> Sums {
        let Memory { shape, records, globals, tables, data } = memory;
        let (shape, group_size) = (*shape, data.group_size());
        // Chunks can't be empty, so a batch with no sums gets one that stays zero.
        let sums = sums.max(1);
        let mut parts = vec![Row::default(); data.groups() * shape.tiles() * sums];

        let run_phase = |block: usize, records: &mut [Row], parts: &mut [Row], phase: &[Planned]| {
            let (moving, other_half) = split(records, phase[0].half);
            let first_tile = phase[0].half.range().start * shape.layout.half_tiles();
            let parts = &mut parts[first_tile * sums..];
            let at_once = 1 + usize::from(phase.iter().any(|launch| kernels[launch.kernel].takes_twins(self.level)));
            let run_tiles = |(task, (records, parts)): (usize, (&mut [Row], &mut [Row]))| {
                for launch in phase {
                    let own = records.chunks_mut(shape.rows).zip(parts.chunks_mut(sums));
                    let mut views = (first_tile + task * at_once..).zip(own).map(|(tile, (record, sums))| Tile {
                        launch,
                        block: data.first_block() + block,
                        seating: &self.seatings[tile],
                        record,
                        sums,
                        other_half,
                        globals: &globals[tile * shape.globals..][..shape.globals],
                        table: &tables[block * shape.table..][..shape.table],
                        data: data.of(block..block + 1),
                    });
                    let first = views.next().expect("a task has a tile");
                    match views.next() {
                        Some(second) => kernels[launch.kernel].run_tiles(self.level, [first, second]),
                        None => kernels[launch.kernel].run_tile(self.level, first),
                    }
                }
            };
            let (rows, sums) = (at_once * shape.rows, at_once * sums);
            if data.groups() >= ENOUGH_GROUPS {
                moving.chunks_mut(rows).zip(parts.chunks_mut(sums)).enumerate().for_each(run_tiles);
            } else {
                let operations: usize = phase.iter().map(|launch| launch.needs.operations).sum();
                let tasks = moving.par_chunks_mut(rows).zip(parts.par_chunks_mut(sums)).enumerate();
                tasks.with_min_len(TASK_OPERATIONS.div_ceil(at_once * operations)).for_each(run_tiles);
            }
        };

        let groups = records.par_chunks_mut(group_size * shape.block_rows());
        groups.zip(parts.par_chunks_mut(shape.tiles() * sums)).enumerate().for_each(|(group, (records, parts))| {
            for (offset, records) in records.chunks_mut(shape.block_rows()).enumerate() {
                for phase in launches.chunk_by(|one, next| one.half == next.half) {
                    run_phase(group * group_size + offset, records, parts, phase);
                }
            }
        });
        Sums::from_parts(shape, sums, &parts)
    }
}

/// Splits a block's records into those that move and those that they may read.
fn split(records: &mut [Row], half: Half) -> (&mut [Row], &[Row]) {
    if half == Half::Both {
        return (records, &[]);
    }
    let (first, second) = records.split_at_mut(records.len() / 2);
    if half == Half::First { (first, second) } else { (second, first) }
}
