// Runs `kernel` with a workgroup for each pair of block and walker. A thousand walkers alone would
// leave a GPU idle, so the workgroup shares out the items that the kernel sums.

@compute @workgroup_size(TEAM_SIZE)
fn main(@builtin(workgroup_id) team: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    member = thread;
    seat = team.x;
    half = dispatch.first_half + team.y;
    enter_block(team.z);
    kernel();
}
