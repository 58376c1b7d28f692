//! The plate simulator and the appendix's likelihood, against the same sums written out plainly.

use std::f64::consts::{PI, TAU};

use lagwalk::input::{PlateMap, read_readings};
use lagwalk::math::distributions::EVEN_SPAN;
use lagwalk::math::random::Seed;
use lagwalk::plate::{Circuit, Likelihood, Options, Plate, PlateJob, Residuals, Selection, Subject};

use crate::command_line::Scratch;

#[test]
fn the_simulator_agrees_with_the_solution_of_its_equations() {
    let scratch = Scratch::new();
    scratch.run("simulate plate --doses 80 --hill 1 --decay 0.5 --delay 30min --well-cv 0 --reading-cv 0 --seed 1", 0);
    let readings = read_readings(&scratch.path().join("simulated/readings.csv")).unwrap();
    let density = |time: f64| 1.0 / (1.0 + 49.0 * (-0.94 * time).exp());
    let total = |time: f64| {
        let made_at = |step: u32| time.max(0.0) * (f64::from(step) + 0.5) / 2000.0;
        let left = (0..2000).map(made_at).map(|made| density(made) * (-0.5 * (time - made)).exp());
        (400.0 + 20_000.0 * 80.0 / 120.0) * left.sum::<f64>() * time.max(0.0) / 2000.0
    };
    // The mean of 88 wells has a noise of 0.00024 in density, and 0.7 in signal.
    let expected: [(&dyn Fn(f64) -> f64, f64); 2] =
        [(&|time| 0.09 + density(time), 0.0015), (&|time| 400.0 + total(time - 0.5), 5.0)];
    for (channel, (expected, tolerance)) in readings.channels.iter().zip(expected) {
        for cycle in [0, 5, 20, 50, 99] {
            let wells = || channel.wells.values().take(88).map(|well| well[cycle]);
            let mean = wells().map(|reading| reading.value.unwrap()).sum::<f64>() / 88.0;
            let exact = expected(wells().next().unwrap().seconds / 3600.0);
            assert!((mean - exact).abs() < tolerance, "{} at {cycle}: {mean} against {exact}", channel.name);
        }
    }
}

const CIRCUIT: &str = r#"
density = "OD"
inducers = ["dose"]
[parameters]
top = "flat()"
decay = "flat()"
delay = "uniform(0, 1)"
[channel.red]
rate = "top * hill(dose, 2, 5)"
delay = "delay"
[channel.cyan]
rate = "top * (1 - hill(red, 1, 300))"
decay = "decay"
[channel.green]
rate = "top * hill(dose, 1, 5)"
decay = "decay"
"#;
const DOSES: [f64; 4] = [0.0, 0.0, 12.0, 12.0];
const STEP: f64 = 0.25;
const READINGS: usize = 27;
const DENSITY: f64 = 0.5;

/// Red levels off, so that it doesn't matter which of its last readings are resampled.
fn signal(channel: usize, well: usize, reading: usize) -> f64 {
    let time = STEP * if channel == 0 { reading.min(20) } else { reading } as f64;
    time * (3.0 + (2 + 2 * well) as f64 * DOSES[well] + time)
        + 2.0 * (time * (5 + 2 * channel + well) as f64).sin().powi(2)
}

fn data_term(channel: usize, well: usize, reading: usize, decay: f64) -> f64 {
    let (before, after) = (reading.saturating_sub(1), (reading + 1).min(READINGS - 1));
    let slope = (signal(channel, well, after) - signal(channel, well, before)) / (STEP * (after - before) as f64);
    (slope + decay * signal(channel, well, reading)) / DENSITY
}

fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// The floor and the slope of the noise law.
fn noise_law(channel: usize) -> (f64, f64) {
    let highest = |wells: &[usize], count: usize| {
        let of_well = |&well: &usize| {
            let mut terms = Vec::from_iter((1..READINGS).map(|reading| data_term(channel, well, reading, 0.72)));
            terms.sort_by(|one, other| other.total_cmp(one));
            terms[..count].to_vec()
        };
        mean_and_sd(&wells.iter().flat_map(of_well).collect::<Vec<_>>())
    };
    let floor = highest(&[0, 1], READINGS - 1).1;
    // The floor stays under the scatter of the two bright wells, so the slope is above zero.
    let plateaus = [highest(&[0, 1], 4), highest(&[2, 3], 4)];
    let rise: f64 = plateaus.iter().map(|(level, sd)| level * (sd - floor)).sum();
    (floor, rise / plateaus.iter().map(|(level, _)| level * level).sum::<f64>())
}

fn plain_log_likelihood(residuals: Residuals, top: f64, decay: f64, delay: f64) -> f64 {
    let (dropped, mut total) = ((delay / STEP).ceil() as usize, 0.0);
    for (channel, (floor, slope)) in (0..3).map(noise_law).enumerate() {
        for (well, dose) in DOSES.into_iter().enumerate() {
            // The first reading that is kept moves to the second time, and resampled ones fill the gaps.
            let moved = |reading: usize| (reading + dropped - 1).min(READINGS - 1);
            for reading in 1..READINGS {
                let (hill, data) = match channel {
                    0 => (top * dose * dose / (25.0 + dose * dose), data_term(0, well, moved(reading), 0.0)),
                    1 => (
                        top * 300.0 / (300.0 + signal(0, well, moved(reading)) / DENSITY),
                        data_term(1, well, reading, decay),
                    ),
                    _ => (top * dose / (5.0 + dose), data_term(2, well, reading, decay)),
                };
                total += log_density(residuals, hill - data, floor + slope * hill);
            }
        }
    }
    total
}

fn log_density(residuals: Residuals, residual: f64, sd: f64) -> f64 {
    match residuals {
        Residuals::Normal => -0.5 * (residual / sd).powi(2) - (sd * TAU.sqrt()).ln(),
        Residuals::Cauchy => -(PI * sd / 2.0 * (1.0 + (2.0 * residual / sd).powi(2))).ln(),
    }
}

#[test]
fn the_appendix_likelihood_is_the_plain_sum_with_its_stepwise_delay() {
    let scratch = Scratch::new();
    let row = |(well, reading): (usize, usize)| {
        let [red, cyan, green] = [0, 1, 2].map(|channel| signal(channel, well, reading));
        format!("A{},{},{DENSITY},{red},{cyan},{green}\n", well + 1, STEP * reading as f64)
    };
    let rows: String = (0..4).flat_map(|well| (0..READINGS).map(move |reading| (well, reading))).map(row).collect();
    // Without a brighter well, red's level end would pass for a saturated detector.
    scratch.write("readings.csv", &format!("well,time_h,OD,red,cyan,green\n{rows}H12,0,1,9999,0,0"));
    scratch.write("map.csv", "well,dose\nA1,0\nA2,0\nA3,12\nA4,12");
    scratch.write("circuit.toml", CIRCUIT);

    let path = |name: &str| scratch.path().join(name);
    let circuit = Circuit::read(&path("circuit.toml")).unwrap();
    let variables = circuit.variables(None).unwrap();
    let selection = Selection { blank_density: Some(0.0), from: Some(STEP), ..Selection::default() };
    let (readings, map) = (read_readings(&path("readings.csv")).unwrap(), PlateMap::read(&path("map.csv")).unwrap());
    let plate = Plate::prepare(&readings, &map, &variables, &selection).unwrap();
    let subject = Subject::Circuit(Box::new(circuit), variables);
    let inward = |share: f64| (share * EVEN_SPAN).exp_m1().ln();
    for residuals in [Residuals::Normal, Residuals::Cauchy] {
        let job =
            PlateJob::new(&plate, &subject, Options { likelihood: Likelihood::Appendix, residuals }, Seed(1)).unwrap();
        for (top, decay, delay) in [(200.0, 0.1, 0.1_f64), (150.0, 0.0, 0.3), (260.0, 0.4, 0.49), (90.0, 0.2, 0.9)] {
            let given = job
                .targets()
                .next()
                .unwrap()
                .log_density(&[top, decay, if delay < 0.5 { inward(delay) } else { EVEN_SPAN - inward(1.0 - delay) }])
                .unwrap()
                .likelihood;
            let plain = plain_log_likelihood(residuals, top, decay, delay);
            assert!((given - plain).abs() < 1e-6 * plain.abs(), "{residuals:?} at {delay}: {given} against {plain}");
        }
    }
}
