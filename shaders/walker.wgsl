// One walker in one block, as a kernel sees it: the twin of src/cpu/tile.rs.
// The constants in capitals, and `uniforms`, are printed for each job.

struct Dispatch {
    // Up to four launches, which are the dispatch's stages.
    keys: array<vec4<u32>, 4>,
    arguments: vec4<f32>,
    kernels: vec4<u32>,
    stages: u32,
    first_half: u32,
    halves: u32,
    // The shard's blocks. Records, tables and data are bound from its first block on.
    first_block: u32,
    blocks: u32,
    first_sum: u32,
    batch_sums: u32,
    // A long dispatch is cut into slices, and this one starts here.
    first_workgroup: u32,
}

@group(0) @binding(0) var<uniform> dispatch: Dispatch;
@group(0) @binding(1) var<storage, read_write> records: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;
@group(0) @binding(3) var<storage, read> globals: array<f32>;
@group(0) @binding(4) var<storage, read> tables: array<f32>;
@group(0) @binding(5) var<storage, read> data: array<f32>;
@group(0) @binding(6) var<storage, read> data_starts: array<u32>;

var<private> stage: u32;
var<private> block: u32;
var<private> half: u32;
var<private> seat: u32;
var<private> data_start: u32;
var<private> totals: array<f32, SUMS>;
// This thread's place among the TEAM_SIZE that share the walker.
var<private> member: u32;
var<workgroup> shares: array<f32, TEAM_SIZE>;
// A team works on its own copy of a short record, since a lone thread would wait for each access to the buffer.
const HOLDS_RECORD = TEAM_SIZE > 1u && ROWS <= 1024u;
var<workgroup> held: array<f32, select(1u, ROWS, HOLDS_RECORD)>;

// Seats a thread or a team, by its number in the whole dispatch, and returns which block or group is its to do.
fn take_seat(thread: u32) -> u32 {
    seat = thread % SEATS;
    half = dispatch.first_half + thread / SEATS % dispatch.halves;
    return thread / (SEATS * dispatch.halves);
}

fn enter_block(index: u32) {
    block = index;
    data_start = data_starts[index];
}

// The position of a value in an array ordered by `outer`, tile, row and lane.
fn tiled(outer: u32, in_half: u32, at_seat: u32, rows: u32, row: u32) -> u32 {
    let tile = (2u * outer + in_half) * HALF_TILES + at_seat / TILE;
    return (tile * rows + row) * TILE + at_seat % TILE;
}

fn walker_uniforms(draw: u32) -> vec4<f32> {
    return uniforms(dispatch.keys[stage], vec4(FIRST_BLOCK + dispatch.first_block + block, 2u * seat + half, draw, 0u));
}

fn walker_get(row: u32) -> f32 {
    if HOLDS_RECORD {
        return held[row];
    }
    return records[tiled(block, half, seat, ROWS, row)];
}

fn walker_set(row: u32, value: f32) {
    if HOLDS_RECORD {
        held[row] = value;
    } else {
        records[tiled(block, half, seat, ROWS, row)] = value;
    }
}

fn walker_global(row: u32) -> f32 {
    return globals[tiled(0u, half, seat, GLOBALS, row)];
}

fn walker_add_to_sum(sum: u32, value: f32) {
    totals[sum] += value;
}

fn walker_first_ensemble_seat() -> f32 {
    return f32(seat - seat % ENSEMBLE_SEATS);
}

fn walker_partner(partner_seat: f32, row: u32) -> f32 {
    return records[tiled(block, 1u - half, u32(partner_seat), ROWS, row)];
}

fn walker_table(entry: u32) -> f32 {
    return tables[block * TABLE + entry];
}

fn walker_data(position: u32) -> f32 {
    return data[data_start + position];
}

fn walker_data_items(item_size: u32) -> u32 {
    return (data_starts[block + 1u] - data_start) / item_size;
}

// Adds the team's shares by a fixed tree, and gives every member the total.
fn team_sum(share: f32) -> f32 {
    if TEAM_SIZE == 1u {
        return share;
    }
    workgroupBarrier();
    shares[member] = share;
    for (var stride = TEAM_SIZE / 2u; stride > 0u; stride /= 2u) {
        workgroupBarrier();
        if member < stride {
            shares[member] += shares[member + stride];
        }
    }
    workgroupBarrier();
    return shares[0];
}
