//! Fits a straight line, with the log density as a Rust closure.

use lagwalk::backend::Device;
use lagwalk::ensemble::Settings;
use lagwalk::ensemble::sampler::{Options, Target, Unbounded};

const POINTS: [(f64, f64); 5] = [(0.0, 1.1), (1.0, 2.8), (2.0, 5.3), (3.0, 6.9), (4.0, 9.2)];
const NOISE: f64 = 0.2;

fn main() -> lagwalk::error::Result<()> {
    let parameters = Unbounded::new([("intercept", 0.0, 10.0), ("slope", 0.0, 10.0)]);
    let target = Target::from_closure(parameters, |point| {
        let [intercept, slope] = [point[0], point[1]];
        POINTS.iter().map(|(x, y)| -0.5 * ((y - intercept - slope * x) / NOISE).powi(2)).sum()
    });
    let posterior = target.sample(&Device::cpu(), Settings::with_seed(1), &Options::default(), &|_| ())?.posterior;

    assert!(posterior.verdict.converged, "{:?}", posterior.verdict.problems);
    println!("slope: {:.3?}", posterior.summaries[1].spread);
    Ok(())
}
