//! The plate's shaders against its SIMD kernels.

use lagwalk::backend::Device;
use lagwalk::ensemble::{Settings, sampler};
use lagwalk::input::{PlateMap, read_readings};
use lagwalk::math::random::Seed;
use lagwalk::plate::{Circuit, Delay, Likelihood, Options, Plate, PlateJob, Reporter, Selection, Simulation, Subject};
use lagwalk::store::{Folder, SIMULATED_PLATE_FILES, write_simulated_plate};

use crate::Suite;

pub fn register(suite: &mut Suite) {
    for (name, likelihood, delay) in
        [("correlated", Likelihood::Correlated, Delay::Fitted), ("appendix", Likelihood::Appendix, Delay::Known(0.2))]
    {
        suite.on_gpu(&format!("plate::{name}_posterior_is_the_cpus"), move |gpu| agrees(gpu, likelihood, delay));
    }
}

/// The sampler turns to f64 if a device's scores stray from the exact ones, so staying in f32 is itself a test.
fn agrees(gpu: &Device, likelihood: Likelihood, delay: Delay) {
    let truth = [("half_dose", 40.0), ("hill", 2.0), ("max_rate", 2e4), ("basal_rate", 400.0), ("decay", 0.3)];
    let circuit = Circuit::of_reporter(&truth, 0.2, &[0.0, 5.0, 10.0, 20.0, 40.0, 80.0, 200.0, 1000.0]).unwrap();
    let simulation = Simulation {
        replicates: Some(4),
        readings: 40,
        interval: 1.0 / 6.0,
        growth: 0.94,
        well_cv: 0.1,
        reading_cv: 0.01,
    };
    let folder = tempfile::tempdir().unwrap();
    let claimed = Folder::claim(folder.path(), SIMULATED_PLATE_FILES, false).unwrap();
    write_simulated_plate(claimed, &().into(), &simulation.run(&circuit, Seed(1)).unwrap()).unwrap();

    let subject = Subject::Reporter(Reporter {
        density: "OD600".into(),
        channel: "reporter".into(),
        inducer: "dose".into(),
        delay,
    });
    let selection = Selection { blank: vec!["sample=blank".parse().unwrap()], ..Selection::default() };
    let readings = read_readings(&folder.path().join("readings.csv")).unwrap();
    let map = PlateMap::read(&folder.path().join("layout.csv")).unwrap();
    let plate = Plate::prepare(&readings, &map, &subject.variables(), &selection).unwrap();
    let job = PlateJob::new(&plate, &subject, Options { likelihood, ..Options::default() }, Seed(1)).unwrap();

    let [on_gpu, on_cpu] = [(gpu, 1), (&Device::cpu(), 2)].map(|(device, seed)| {
        let settings = Settings { walkers: Some(128), ..Settings::with_seed(seed) };
        let sampled =
            job.targets().next().unwrap().sample(device, settings, &sampler::Options::default(), &|_| ()).unwrap();
        assert!(sampled.posterior.verdict.converged && !sampled.findings.used_f64);
        sampled.posterior
    });
    for ((quantity, one), other) in on_gpu.quantities.iter().zip(&on_gpu.summaries).zip(&on_cpu.summaries) {
        let error = one.spread.sd * (1.0 / one.ess_bulk + 1.0 / other.ess_bulk).sqrt();
        assert!(
            (one.spread.mean - other.spread.mean).abs() < 5.0 * error,
            "{}: {one:?} against {other:?}",
            quantity.name
        );
    }
}
