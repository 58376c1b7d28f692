// Runs `kernel` with a workgroup for each pair of block and walker. A thousand walkers alone would
// leave a GPU idle, so the workgroup shares out the items that the kernel sums.

@compute @workgroup_size(TEAM_SIZE)
fn main(@builtin(workgroup_id) team: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    member = thread;
    enter_block(take_seat(dispatch.first_workgroup + team.x));
    for (var row = thread; HOLDS_RECORD && row < ROWS; row += TEAM_SIZE) {
        held[row] = records[tiled(block, half, seat, ROWS, row)];
    }
    workgroupBarrier();
    kernel();
    workgroupBarrier();
    for (var row = thread; HOLDS_RECORD && row < ROWS; row += TEAM_SIZE) {
        records[tiled(block, half, seat, ROWS, row)] = held[row];
    }
}
