//! The host's copy of everything that kernels read and write.

use std::ops::Range;

use super::{Layout, Row, TILE};

/// The sizes of a job's memory.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The walkers.
    pub layout: Layout,
    /// Rows in each record.
    pub rows: usize,
    /// Globals of each walker.
    pub globals: usize,
    /// Entries in each block's table.
    pub table: usize,
    /// The most sums that one batch of launches makes.
    pub sums: usize,
}

impl Shape {
    /// Tiles in each block.
    pub fn tiles(self) -> usize {
        2 * self.layout.half_tiles()
    }

    /// [`Row`]s in each block.
    pub fn block_rows(self) -> usize {
        self.tiles() * self.rows
    }
}

/// The read-only data of all blocks, end to end.
#[derive(Clone, Debug)]
pub struct BlockData {
    values: Vec<f32>,
    starts: Vec<usize>,
}

impl BlockData {
    /// The number of blocks.
    pub fn blocks(&self) -> usize {
        self.starts.len() - 1
    }

    /// The data of some consecutive blocks.
    pub fn of(&self, blocks: Range<usize>) -> &[f32] {
        &self.values[self.starts[blocks.start]..self.starts[blocks.end]]
    }

    /// How many blocks are summed in f32 before the total goes on in f64.
    ///
    /// It depends on the job alone, so sums don't change with the thread count or the adapter's limits.
    pub fn group_size(&self) -> usize {
        (self.blocks().isqrt() / 4).max(1)
    }

    /// The number of such groups.
    pub fn groups(&self) -> usize {
        self.blocks().div_ceil(self.group_size())
    }
}

impl<Block: IntoIterator<Item = f32>> FromIterator<Block> for BlockData {
    fn from_iter<Blocks: IntoIterator<Item = Block>>(blocks: Blocks) -> Self {
        let mut data = Self { values: Vec::new(), starts: vec![0] };
        for block in blocks {
            data.values.extend(block);
            data.starts.push(data.values.len());
        }
        data
    }
}

/// Records, globals, tables and data.
#[derive(Debug)]
pub struct Memory {
    /// The sizes.
    pub shape: Shape,
    /// By block, tile and row.
    pub records: Vec<Row>,
    /// By tile and row.
    pub globals: Vec<Row>,
    /// By block and entry.
    pub tables: Vec<f32>,
    /// The data.
    pub data: BlockData,
}

impl Memory {
    /// Zeroed memory for the blocks of `data`.
    pub fn new(shape: Shape, data: BlockData) -> Self {
        Self {
            shape,
            records: vec![Row::default(); data.blocks() * shape.block_rows()],
            globals: vec![Row::default(); shape.tiles() * shape.globals],
            tables: vec![0.0; data.blocks() * shape.table],
            data,
        }
    }

    /// One value of a record.
    pub fn get(&self, block: usize, walker: usize, row: usize) -> f32 {
        let (tile, lane) = self.shape.layout.locate(walker);
        self.records[block * self.shape.block_rows() + tile * self.shape.rows + row].0[lane]
    }

    /// The first `rows` of some `walkers`' records, ordered by block, walker and row.
    pub fn gather(&self, walkers: &[usize], rows: usize) -> Vec<f32> {
        let places: Vec<_> = walkers.iter().map(|&walker| self.shape.layout.locate(walker)).collect();
        let mut values = Vec::with_capacity(self.data.blocks() * walkers.len() * rows);
        for block in self.records.chunks(self.shape.block_rows()) {
            for &(tile, lane) in &places {
                values.extend(block[tile * self.shape.rows..][..rows].iter().map(|row| row.0[lane]));
            }
        }
        values
    }

    /// Overwrites one value of a record.
    pub fn set(&mut self, block: usize, walker: usize, row: usize, value: f32) {
        let Shape { layout, rows, .. } = self.shape;
        store(layout, &mut self.records[block * self.shape.block_rows()..], rows, walker, row, value);
    }

    /// Overwrites one of a walker's globals.
    pub fn set_global(&mut self, walker: usize, row: usize, value: f32) {
        store(self.shape.layout, &mut self.globals, self.shape.globals, walker, row, value);
    }
}

fn store(layout: Layout, tiles: &mut [Row], rows: usize, walker: usize, row: usize, value: f32) {
    let (tile, lane) = layout.locate(walker);
    let end = if walker / 2 + 1 == layout.seats() { TILE } else { lane + 1 };
    tiles[tile * rows + row].0[lane..end].fill(value);
}

/// The sums over all blocks that a batch of launches made, in the order of the launches.
#[derive(Debug)]
pub struct Sums {
    layout: Layout,
    count: usize,
    totals: Vec<[f64; TILE]>,
}

impl Sums {
    /// Finishes `count` sums from their parts, which are ordered by group, tile and sum.
    pub fn from_parts(shape: Shape, count: usize, parts: &[Row]) -> Self {
        let mut totals = vec![[0.0; TILE]; shape.tiles() * count];
        for group in parts.chunks(totals.len().max(1)) {
            for (total, part) in totals.iter_mut().zip(group) {
                for (total, part) in total.iter_mut().zip(part.0) {
                    *total += f64::from(part);
                }
            }
        }
        Self { layout: shape.layout, count, totals }
    }

    /// One walker's sums.
    pub fn of(&self, walker: usize) -> impl Fn(usize) -> f64 {
        let (tile, lane) = self.layout.locate(walker);
        let totals = &self.totals[tile * self.count..][..self.count];
        move |sum| totals[sum][lane]
    }
}
