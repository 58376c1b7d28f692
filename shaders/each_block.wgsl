// Runs `kernel` with a thread for each pair of block and walker.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let index = take_seat(dispatch.first_workgroup * WORKGROUP_SIZE + thread.x);
    if index < dispatch.blocks {
        enter_block(index);
        kernel();
    }
}
