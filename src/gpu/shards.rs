//! Splits a job's blocks into shards that fit the adapter's limits.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::kernel::{Memory, Row};

/// What one dispatch may use.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub binding_bytes: usize,
    pub threads: usize,
}

/// Ranges of whole groups of blocks, so that sums come out the same however the job is split.
pub(super) fn plan(memory: &Memory, limits: Limits) -> Result<Vec<Range<usize>>> {
    let Memory { shape, data, .. } = memory;
    let block_bytes = (shape.block_rows() * size_of::<Row>()).max(shape.table * size_of::<f32>());
    let fits = |blocks: &Range<usize>| {
        (blocks.len() * block_bytes).max(size_of_val(data.of(blocks.clone()))) <= limits.binding_bytes
            && blocks.len() * shape.layout.walkers() <= limits.threads
    };

    let mut shards: Vec<Range<usize>> = Vec::new();
    for start in (0..data.blocks()).step_by(data.group_size()) {
        let end = (start + data.group_size()).min(data.blocks());
        match shards.last_mut() {
            Some(last) if fits(&(last.start..end)) => last.end = end,
            _ if fits(&(start..end)) => shards.push(start..end),
            _ => {
                return Err(Error::Usage(format!(
                    "{} walkers are too many for this adapter, which binds {} MiB at once; \
                     lower --walkers or use --device cpu",
                    shape.layout.walkers(),
                    limits.binding_bytes >> 20
                )));
            }
        }
    }
    Ok(shards)
}
