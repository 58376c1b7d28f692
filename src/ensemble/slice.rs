//! Slice sampling in one dimension (Neal 2003), for cheap conditionals on the CPU.

use rand::RngExt;
use rand_distr::Exp1;

use crate::math::random::Stream;

/// How many widths the bracket may grow by.
const MAX_STEPS: u32 = 64;

/// Moves `start`, whose log density is given, and returns the new point and its log density.
///
/// Any `width` gives a valid update; a few standard deviations is the cheapest.
pub fn slice_sample(
    (start, start_density): (f64, f64),
    width: f64,
    log_density: impl Fn(f64) -> f64,
    random: &mut Stream,
) -> (f64, f64) {
    let level = start_density - random.sample::<f64, _>(Exp1);
    let mut low = start - width * random.random::<f64>();
    let mut high = low + width;
    let steps_down = random.random_range(0..MAX_STEPS);
    for (end, step, steps) in [(&mut low, -width, steps_down), (&mut high, width, MAX_STEPS - 1 - steps_down)] {
        for _ in 0..steps {
            if log_density(*end) <= level {
                break;
            }
            *end += step;
        }
    }
    while high - low > width * f64::EPSILON * (1.0 + start.abs() / width) {
        let point = low + (high - low) * random.random::<f64>();
        let density = log_density(point);
        if density > level {
            return (point, density);
        }
        *(if point < start { &mut low } else { &mut high }) = point;
    }
    (start, start_density)
}
