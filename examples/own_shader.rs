//! Finds the rate of decay behind some waiting times, with the log density in WGSL.

use lagwalk::backend::{Device, DeviceChoice};
use lagwalk::ensemble::Settings;
use lagwalk::ensemble::sampler::{Options, Target, Unbounded};

const LOG_DENSITY: &str = "
fn log_density(point: array<f32, DIMENSIONS>) -> f32 {
    let rate = point[0];
    if rate <= 0.0 {
        return IMPOSSIBLE;
    }
    var total = 0.0;
    for (var index = 0u; index < data_length(); index++) {
        total += log(rate) - rate * data_at(index);
    }
    return total;
}";

fn main() -> lagwalk::error::Result<()> {
    let waits = vec![0.4, 2.1, 0.9, 3.3, 1.2, 0.1, 1.8, 0.7];
    let target = Target::from_wgsl(Unbounded::new([("rate", 1.0, 1.0)]), LOG_DENSITY, waits);
    let gpu = Device::open(DeviceChoice::Gpu, 0)?;
    let sampled = target.sample(&gpu, Settings::with_seed(1), &Options::default(), &|_| ())?;

    assert!(sampled.posterior.verdict.converged, "{:?}", sampled.posterior.verdict.problems);
    println!("rate: {:.3?}, by {}", sampled.posterior.summaries[0].spread, sampled.findings.moves);
    Ok(())
}
