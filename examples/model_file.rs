//! Samples a model file, on a GPU if the job is large enough to gain from one.

use std::path::Path;

use lagwalk::backend::{Device, DeviceChoice};
use lagwalk::ensemble::Settings;
use lagwalk::ensemble::sampler::Options;
use lagwalk::sample::Model;

fn main() -> lagwalk::error::Result<()> {
    let model = Model::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/dose_response/model.toml"))?;
    let options = Options::default();
    let device = Device::open(DeviceChoice::Auto, model.target.operations(&options))?;
    let posterior = model.target.sample(&device, Settings::with_seed(1), &options, &|_| ())?.posterior;

    assert!(posterior.verdict.converged, "{:?}", posterior.verdict.problems);
    for (quantity, summary) in posterior.quantities.iter().zip(&posterior.summaries) {
        println!("{} = {:.2} ± {:.2}", quantity.name, summary.spread.mean, summary.spread.sd);
    }
    Ok(())
}
