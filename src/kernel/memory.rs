//! The host's copy of everything that kernels read and write.

use std::ops::Range;

use rayon::prelude::*;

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
    /// The first block's number in the whole job, and how many that has, if these are only a part.
    part: Option<(usize, usize)>,
}

impl BlockData {
    /// The data of this many `blocks`, each of which `append`s its own, on many threads.
    pub fn build(blocks: usize, append: impl Fn(usize, &mut Vec<f32>) + Sync) -> Self {
        const PIECE: usize = 256;
        let piece = |first: usize| {
            let mut values = Vec::new();
            let end = |block| {
                append(block, &mut values);
                values.len()
            };
            (Vec::from_iter((first..blocks.min(first + PIECE)).map(end)), values)
        };
        let pieces: Vec<_> = (0..blocks).into_par_iter().step_by(PIECE).map(piece).collect();
        let length = pieces.iter().map(|(_, values)| values.len()).sum();
        let mut data = Self { values: Vec::with_capacity(length), starts: vec![0], part: None };
        for (ends, values) in pieces {
            data.starts.extend(ends.iter().map(|end| data.values.len() + end));
            data.values.extend(values);
        }
        data
    }

    /// The number of blocks.
    pub fn blocks(&self) -> usize {
        self.starts.len() - 1
    }

    /// Takes these blocks as part of a job that has `all` of them, from its block `first` on.
    pub fn into_part(self, first: usize, all: usize) -> Self {
        Self { part: Some((first, all)), ..self }
    }

    /// The first block's number in the whole job, by which random numbers are keyed.
    pub fn first_block(&self) -> usize {
        self.part.map_or(0, |(first, _)| first)
    }

    /// The data of some consecutive blocks.
    pub fn of(&self, blocks: Range<usize>) -> &[f32] {
        &self.values[self.starts[blocks.start]..self.starts[blocks.end]]
    }

    /// The block that holds the value of largest size.
    pub fn block_with_the_largest(&self) -> usize {
        let size = |block: &usize| self.of(*block..block + 1).iter().map(|value| value.abs().to_bits()).max();
        (0..self.blocks()).into_par_iter().with_min_len(1024).max_by_key(size).unwrap_or(0)
    }

    /// How many blocks are summed in f32 before the total goes on in f64.
    ///
    /// It depends on the job alone, so sums don't change with the thread count or the adapter's limits.
    pub fn group_size(&self) -> usize {
        Self::group_size_for(self.part.map_or(self.blocks(), |(_, all)| all))
    }

    /// [`Self::group_size`] in a job of this many `blocks`.
    pub fn group_size_for(blocks: usize) -> usize {
        (blocks.isqrt() / 4).max(1)
    }

    /// The number of such groups.
    pub fn groups(&self) -> usize {
        self.blocks().div_ceil(self.group_size())
    }
}

impl<Block: IntoIterator<Item = f32>> FromIterator<Block> for BlockData {
    fn from_iter<Blocks: IntoIterator<Item = Block>>(blocks: Blocks) -> Self {
        let mut data = Self { values: Vec::new(), starts: vec![0], part: None };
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
    /// The bytes that [`Memory::new`] adds to the `data`, with those of a batch's sums in f32 and f64.
    pub fn bytes(shape: Shape, data: &BlockData) -> usize {
        let rows =
            data.blocks() * shape.block_rows() + shape.tiles() * (shape.globals + (data.groups() + 2) * shape.sums);
        rows * size_of::<Row>() + data.blocks() * shape.table * size_of::<f32>()
    }

    /// Zeroed memory for the blocks of `data`.
    pub fn new(shape: Shape, data: BlockData) -> Self {
        Self {
            shape,
            // Threads share the cost of first touching the pages.
            records: rayon::iter::repeat_n(Row::default(), data.blocks() * shape.block_rows())
                .with_min_len(1 << 14)
                .collect(),
            globals: vec![Row::default(); shape.tiles() * shape.globals],
            tables: vec![0.0; data.blocks() * shape.table],
            data,
        }
    }

    /// One value of a record.
    pub fn get(&self, block: usize, walker: usize, row: usize) -> f32 {
        self.at(block, self.shape.layout.locate(walker), row)
    }

    /// The same, of the walker at this [place](Layout::locate).
    #[inline]
    pub fn at(&self, block: usize, (tile, lane): (usize, usize), row: usize) -> f32 {
        self.records[block * self.shape.block_rows() + tile * self.shape.rows + row].0[lane]
    }

    /// The first `rows` of some `walkers`' records, ordered by block, walker and row.
    pub fn gather(&self, walkers: &[usize], rows: usize) -> Vec<f32> {
        let mut values = Vec::new();
        self.gather_into(walkers, 0..rows, &mut values);
        values
    }

    /// The same for any `rows`, appended to `values`.
    pub fn gather_into(&self, walkers: &[usize], rows: Range<usize>, values: &mut Vec<f32>) {
        let places: Vec<_> = walkers.iter().map(|&walker| self.shape.layout.locate(walker)).collect();
        let (first, per_block) = (values.len(), walkers.len() * rows.len());
        values.reserve_exact(self.data.blocks() * per_block);
        values.par_extend(rayon::iter::repeat_n(0.0, self.data.blocks() * per_block).with_min_len(1 << 18));
        // A network whose cells share every parameter asks for no rows.
        let blocks =
            self.records.par_chunks(self.shape.block_rows()).zip(values[first..].par_chunks_mut(per_block.max(1)));
        blocks.with_min_len(256).for_each(|(block, values)| {
            for (&(tile, lane), values) in places.iter().zip(values.chunks_mut(rows.len())) {
                let record = &block[tile * self.shape.rows..][rows.clone()];
                values.iter_mut().zip(record).for_each(|(value, row)| *value = row.0[lane]);
            }
        });
    }

    /// The records of each block, for changing them on many threads.
    pub fn blocks_mut(&mut self) -> impl IndexedParallelIterator<Item = BlockRecords<'_>> {
        let shape = self.shape;
        self.records.par_chunks_mut(shape.block_rows()).map(move |rows| BlockRecords { shape, rows })
    }

    /// Overwrites one value of a record.
    pub fn set(&mut self, block: usize, walker: usize, row: usize, value: f32) {
        let Shape { layout, rows, .. } = self.shape;
        store(layout, &mut self.records[block * self.shape.block_rows()..], rows, walker, row, value);
    }

    /// One of a walker's globals.
    pub fn global(&self, walker: usize, row: usize) -> f32 {
        let (tile, lane) = self.shape.layout.locate(walker);
        self.globals[tile * self.shape.globals + row].0[lane]
    }

    /// Overwrites one of a walker's globals.
    pub fn set_global(&mut self, walker: usize, row: usize, value: f32) {
        store(self.shape.layout, &mut self.globals, self.shape.globals, walker, row, value);
    }
}

/// All walkers' records of one block.
pub struct BlockRecords<'a> {
    shape: Shape,
    rows: &'a mut [Row],
}

impl BlockRecords<'_> {
    /// One value of a record.
    pub fn get(&self, walker: usize, row: usize) -> f32 {
        let (tile, lane) = self.shape.layout.locate(walker);
        self.rows[tile * self.shape.rows + row].0[lane]
    }

    /// Overwrites one value of a record.
    pub fn set(&mut self, walker: usize, row: usize, value: f32) {
        store(self.shape.layout, self.rows, self.shape.rows, walker, row, value);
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

    /// All sums of all walkers, for adding those of other blocks.
    pub fn values_mut(&mut self) -> &mut [f64] {
        self.totals.as_flattened_mut()
    }

    /// One walker's sums.
    pub fn of(&self, walker: usize) -> impl Fn(usize) -> f64 {
        let (tile, lane) = self.layout.locate(walker);
        let totals = &self.totals[tile * self.count..][..self.count];
        move |sum| totals[sum][lane]
    }
}
