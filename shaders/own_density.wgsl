// Scores a walker with a caller's own `log_density`, which stands above.

const IMPOSSIBLE = -1e30f;

fn data_at(index: u32) -> f32 {
    return walker_data(index);
}

fn data_length() -> u32 {
    return walker_data_items(1u);
}

fn kernel() {
    var point: array<f32, DIMENSIONS>;
    for (var axis = 0u; axis < DIMENSIONS; axis++) {
        point[axis] = walker_get(POINT_ROW + axis);
    }
    walker_set(PRIOR_ROW, 0.0);
    walker_set(LIKELIHOOD_ROW, log_density(point));
}
