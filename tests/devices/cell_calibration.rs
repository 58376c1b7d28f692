//! Simulation-based calibration (Talts et al. 2018): populations drawn from the prior, then fitted under it.
//!
//! `LAGWALK_POPULATIONS` sets how many. Each threshold follows from that number.

use lagwalk::backend::Device;
use lagwalk::cells::{CellsJob, Microscope, Observation, Options, Setting, Simulation, Variation};
use lagwalk::ensemble::Settings;
use lagwalk::math::random::{Purpose, Seed};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use statrs::distribution::{Binomial, ChiSquared, ContinuousCDF, DiscreteCDF};

use crate::Suite;

/// Of one check on correct code. No test makes twenty.
const FALSE_ALARM: f64 = 5e-5;

/// Log-normal priors, each by its median and the sd of its log.
const LAWS: [(&str, f64, f64); 6] = [
    ("birth_mean", 25.0, 0.4),
    ("birth_cv", 0.3, 0.3),
    ("delay_mean", 5.0, 0.25),
    ("delay_cv", 0.25, 0.3),
    ("shape_mean", 6.0, 0.4),
    ("shape_cv", 0.3, 0.3),
];
const NOISE: [(&str, f64, f64); 4] =
    [("scale", 1.0, 0.3), ("noise_floor", 2.0, 0.3), ("noise_cv", 0.03, 0.3), ("frame_noise", 0.05, 0.3)];

pub fn register(suite: &mut Suite) {
    suite.on_request(|suite| {
        suite.on_cpu("cells::calibration::ranks_are_uniform_for_counts", ranks_are_uniform_for_counts)
    });
    suite.on_cpu("cells::calibration::intervals_cover_for_fluorescence", intervals_cover_for_fluorescence);
    suite.on_cpu("cells::calibration::defaults_cover_the_delay_where_counts_do_not", defaults_cover_the_delay);
}

fn populations(by_default: u64) -> u64 {
    std::env::var("LAGWALK_POPULATIONS").map_or(by_default, |number| number.parse().unwrap())
}

/// Each reported quantity, and the share of its draws that lie below its true value.
fn ranks(device: &Device, simulation: Simulation, options: Options, seed: u64) -> Vec<(String, f64)> {
    let simulated = simulation.run(Seed(seed)).unwrap();
    let job = CellsJob::new(simulated.cells().unwrap(), options).unwrap();
    let settings = Settings { steps: Some(150), ..Settings::with_seed(seed) };
    let (posterior, truth) =
        (job.fit(device, settings, &|_| ()).unwrap().posterior, simulation.true_summary(&simulated));
    let rank = |name: &String, draws: &[f64]| {
        draws.iter().filter(|&&draw| draw < truth[name]).count() as f64 / draws.len() as f64
    };
    let series = posterior.quantities.iter().zip(posterior.draws.series());
    series.map(|(quantity, series)| (quantity.name.clone(), rank(&quantity.name, series.values))).collect()
}

/// Each quantity's ranks over this many populations.
fn over_populations(count: u64, ranks: impl Fn(u64) -> Vec<(String, f64)> + Sync + Send) -> Vec<(String, Vec<f64>)> {
    let all: Vec<_> = (0..count).into_par_iter().map(ranks).collect();
    (0..all[0].len()).map(|index| (all[0][index].0.clone(), all.iter().map(|one| one[index].1).collect())).collect()
}

fn ranks_under_the_prior(device: &Device, observation: Observation, seed: u64) -> Vec<(String, f64)> {
    let is_noisy = observation == Observation::Fluorescence;
    let priors = Vec::from_iter(LAWS.iter().chain(NOISE.iter().filter(|_| is_noisy)));
    let random = &mut Seed(seed).stream(Purpose::Start, 1, 0);
    let drawn = Vec::from_iter(
        priors.iter().map(|(_, median, sd)| median * (sd * random.sample::<f64, _>(StandardNormal)).exp()),
    );
    let law = |at: usize| Variation { mean: drawn[at], cv: drawn[at + 1] };
    let death = Variation { mean: 0.1, cv: 0.5 };
    let mut simulation = Simulation {
        cells: 10,
        frames: 21,
        birth: law(0),
        delay: law(2),
        shape: law(4),
        death,
        ..Simulation::default()
    };
    let mut hyperprior =
        Vec::from_iter(priors.iter().map(|(name, median, sd)| format!("{name}=lognormal({}, {sd})", median.ln())));
    if let [scale, noise_floor, noise_cv, frame_noise] = drawn[LAWS.len()..] {
        let offset = 30.0 + 3.0 * random.sample::<f64, _>(StandardNormal);
        simulation.microscope = Microscope { scale, offset, noise_floor, noise_cv, frame_noise, clips: false };
        hyperprior.push("offset=normal(30, 3)".into());
    }
    ranks(device, simulation, Options { observation, hyperprior, ..Options::default() }, seed)
}

/// The share of 90% intervals that cover, and the chance of so few if each covers at this `rate`.
fn coverage(ranks: &[f64], rate: f64) -> (f64, f64) {
    let covered = ranks.iter().filter(|rank| (0.05..=0.95).contains(*rank)).count();
    (covered as f64 / ranks.len() as f64, Binomial::new(rate, ranks.len() as u64).unwrap().cdf(covered as u64))
}

fn ranks_are_uniform_for_counts(device: &Device) {
    const BINS: usize = 10;
    for (name, ranks) in
        over_populations(populations(200), |seed| ranks_under_the_prior(device, Observation::Counts, seed))
    {
        let expected = ranks.len() as f64 / BINS as f64;
        let count =
            |bin| ranks.iter().filter(|&&rank| ((rank * BINS as f64) as usize).min(BINS - 1) == bin).count() as f64;
        let misfit = (0..BINS).map(|bin| (count(bin) - expected).powi(2) / expected).sum();
        let chance = ChiSquared::new(BINS as f64 - 1.0).unwrap().sf(misfit);
        measured!("{name}: p = {chance:.3} for uniform ranks, coverage {:.3}", coverage(&ranks, 0.9).0);
        assert!(chance > FALSE_ALARM, "{name}: {chance}");
    }
}

/// The likelihood is approximate, so 88% is taken as correct. Over 200 populations, 82% must be seen too.
fn intervals_cover_for_fluorescence(device: &Device) {
    for (name, ranks) in
        over_populations(populations(30), |seed| ranks_under_the_prior(device, Observation::Fluorescence, seed))
    {
        let (share, chance) = coverage(&ranks, 0.88);
        measured!("{name}: coverage {share:.3}");
        assert!(chance > FALSE_ALARM && (ranks.len() < 200 || share >= 0.82), "{name}: {share}");
    }
}

fn defaults_cover_the_delay(device: &Device) {
    let microscope = Microscope { frame_noise: 0.05, noise_cv: 0.03, ..Microscope::default() };
    let simulation = Simulation { cells: 20, frames: 25, microscope, ..Simulation::default() };
    let rounded = Options { observation: Observation::Counts, scale: Some(Setting::Given(1.0)), ..Options::default() };
    for (options, should_cover) in [(Options::default(), true), (rounded, false)] {
        let all = over_populations(populations(16), |seed| {
            let delays = ranks(device, simulation, options.clone(), seed).into_iter();
            delays.filter(|(name, _)| ["delay_mean", "cells_delay_average"].contains(&name.as_str())).collect()
        });
        for (name, ranks) in all {
            let (share, chance) = coverage(&ranks, 0.9);
            measured!("{:?}, {name}: coverage {share:.3}", options.observation);
            // With counts the population's mean is still covered at times, for the spread between cells.
            assert!(
                if should_cover { chance > FALSE_ALARM } else { name == "delay_mean" || chance < 0.01 },
                "{name}: {share}"
            );
        }
    }
}
