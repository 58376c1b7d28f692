// Runs a `kernel` that adds to sums. One thread takes a walker through a whole group of blocks,
// so the order of addition is fixed and needs no atomics. The host adds the groups in f64.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let first = take_seat(dispatch.first_workgroup * WORKGROUP_SIZE + thread.x) * GROUP_SIZE;
    if first >= dispatch.blocks {
        return;
    }
    for (var index = first; index < min(first + GROUP_SIZE, dispatch.blocks); index++) {
        enter_block(index);
        kernel();
    }
    let group = (dispatch.first_block + first) / GROUP_SIZE;
    for (var sum = 0u; sum < SUMS; sum++) {
        sums[tiled(group, half, seat, dispatch.batch_sums, dispatch.first_sum + sum)] = totals[sum];
    }
}
