//! What a fit of fluorescence settles from the readings alone.

use lagwalk::cells::{CellsJob, Microscope, Options, Simulation};
use lagwalk::math::random::Seed;

use crate::command_line::{FIT, Scratch};

fn job(microscope: Microscope, seed: u64) -> CellsJob {
    let simulated = Simulation { cells: 100, microscope, ..Simulation::default() }.run(Seed(seed)).unwrap();
    CellsJob::new(simulated.cells().unwrap(), Options::default()).unwrap()
}

#[test]
fn only_a_baseline_without_noise_is_dithered() {
    let noiseless = Microscope { noise_cv: 0.03, frame_noise: 0.05, ..Microscope::default() };
    let clipped = Microscope { noise_floor: 3.0, clips: true, ..noiseless };
    for (microscope, is_dithered, is_clipped) in [
        (noiseless, true, false),
        (Microscope { offset: 100.0, ..noiseless }, true, false),
        (Microscope { noise_floor: 3.0, ..noiseless }, false, false),
        (clipped, false, true),
    ] {
        let job = job(microscope, 1);
        assert_eq!(job.remarks().concat().contains("is added"), is_dithered, "{microscope:?}");
        assert_eq!(job.is_clipped(), is_clipped, "{microscope:?}");
    }
    // Too much background taken off leaves a first frame of zeros too, but no gap above them. Three
    // false gaps in twenty data sets would come once in 7,000 tries.
    let clipped = (0..20).filter(|&seed| job(Microscope { offset: -20.0, ..clipped }, seed).is_clipped());
    assert!(clipped.count() >= 18);
}

#[test]
fn the_frames_jitter_bounds_the_shared_noise() {
    let bound = |frame_noise: f64| {
        let microscope = Microscope { noise_floor: 3.0, offset: 500.0, frame_noise, ..Microscope::default() };
        job(microscope, 1).priors()["frame_noise"]["at_most"].as_f64().unwrap()
    };
    assert_eq!(bound(0.0), 0.01);
    assert!((0.04..0.14).contains(&bound(0.02)), "{}", bound(0.02));
    assert_eq!(bound(0.15), 0.2);
}

#[test]
fn auto_starts_again_when_counts_fail_their_check() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 12 --decay-mean 0.04 --seed 1", 0);
    let printed = scratch.run(&format!("{FIT} --no-refit --ess 50"), 5);
    assert!(printed.contains("Taking the values as exact counts") && printed.contains("as fluorescence after all"));
    assert_eq!(scratch.json("fit/run.json")["model"]["observation"], "fluorescence");
    assert!(scratch.read("fit/summary.csv").contains("noise_cv"));
}
