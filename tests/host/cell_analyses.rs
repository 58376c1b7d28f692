//! What the commands say and write after a fit of cells.

use lagwalk::cells::analysis::kl_divergence;
use lagwalk::math::random::{Purpose, Seed};
use rand_distr::{Distribution, LogNormal};

use crate::command_line::Scratch;

const FIT: &str = "cells simulated/traces.csv --death-rate simulated/death_rates.csv --seed 1 --ess 200 --force";

fn simulated(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(format!("simulate cells --seed 1 {flags}").trim(), 0);
    scratch
}

/// The numbers in the row of a CSV file that starts so.
fn row(scratch: &Scratch, file: &str, start: &str) -> Vec<f64> {
    let text = scratch.read(file);
    let line = text.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_else(|| panic!("{start}: {text}"));
    line.split(',').filter_map(|field| field.parse().ok()).collect()
}

#[test]
fn a_poor_fit_says_so_first_and_is_refitted_on_other_windows() {
    let scratch = simulated("--cells 12 --frames 25 --frame-noise 0.05 --noise-cv 0.03");
    let as_counts = format!("{FIT} --observation counts --scale 1");
    let printed = scratch.run(&as_counts, 5);
    assert!(printed.starts_with("THE MODEL DOES NOT DESCRIBE") && printed.contains("in the same frames"), "{printed}");
    assert!(printed.contains("to time 20") && scratch.read("fit/refits.csv").contains("to time 16,"), "{printed}");
    assert_eq!(scratch.json("fit/run.json")["findings"]["fit_check"]["passed"], false);
    scratch.run(&format!("{as_counts} --allow-misfit --no-refit"), 0);
    assert!(!scratch.path().join("fit/refits.csv").exists());

    assert!(scratch.run(FIT, 0).contains("as fluorescence"));
    scratch.run("simulate cells --from-fit fit --cells 7 --dt 2 --out next", 0);
    let next = &scratch.json("next/simulation.json")["settings"];
    assert_eq!((&next["cells"], &next["frames"]), (&7.into(), &13.into()));
    assert_eq!(next["microscope"]["frame_noise"], row(&scratch, "fit/summary.csv", "frame_noise")[3]);
    assert!((next["death"]["mean"].as_f64().unwrap() / 0.015 - 1.0).abs() < 0.4);
}

#[test]
fn predictions_agree_with_the_simulation() {
    let scratch = simulated("--frames 61");
    assert!(scratch.run(&format!("{FIT} --hold-out 40 --sensitivity"), 0).contains("Of 800 held-out readings"));
    let findings = &scratch.json("fit/run.json")["findings"];
    let number = |pointer: &str| findings.pointer(pointer).unwrap().as_f64().unwrap();
    // A cell's forecasts hit or miss together, so this has an sd of about 0.035.
    assert!(number("/hold_out/coverage") > 0.75 && number("/hold_out/relative_error") < 0.05, "{findings}");
    // A delay varies by 2.1 between cells and by 2.8 within one.
    assert!(
        (number("/population/delay/sd") - 2.1).abs() < 1.0 && (number("/population/pooled_delay/sd") - 3.5).abs() < 0.9
    );
    assert_eq!(findings["refits"].as_array().unwrap().len(), 3);
    assert!((number("/refits/0/means/delay_mean") - row(&scratch, "fit/summary.csv", "delay_mean")[0]).abs() < 0.2);

    let trajectories = scratch.read("fit/trajectories.csv");
    let readings = trajectories
        .lines()
        .skip(1)
        .map(|line| Vec::from_iter(line.split(',').skip(1).map(|one| one.parse::<f64>().unwrap())));
    assert!(readings.filter(|one| (one[3]..=one[4]).contains(&one[1])).count() > 40 * 41 * 9 / 10);
    let [_, mean, low, high, wide_low, wide_high] = row(&scratch, "fit/correlations.csv", "birth,death")[..] else {
        panic!()
    };
    assert!(wide_low < low && low < mean && mean < high && high < wide_high && mean.abs() < 0.6);
}

#[test]
fn death_rates_from_a_short_window_are_called_undetermined() {
    let scratch = simulated("--cells 20");
    let printed = scratch.run(&FIT.replace("simulated/death_rates.csv", "fit"), 0);
    assert!(printed.contains("- death in single cells") && !printed.contains("- delay in single cells"), "{printed}");
}

#[test]
fn compare_finds_a_longer_delay_and_warns_of_unlike_fits() {
    let scratch = simulated("--cells 30");
    scratch.run(&format!("{FIT} --out short"), 0);
    scratch.run("simulate cells --cells 30 --seed 2 --delay-mean 12 --force", 0);
    scratch.run(&format!("{FIT} --out long"), 0);
    assert!(!scratch.run("compare short long", 0).contains("TAKE CARE"));
    let [_, _, difference, low, high, .., chance] = row(&scratch, "comparison/comparison.csv", "delay_mean")[..] else {
        panic!()
    };
    assert!((difference - 5.0).abs() < 1.3 * (high - low) && chance > 0.99);
    assert!(row(&scratch, "comparison/divergence.csv", "delay,")[0] > 0.4);

    scratch.run(&format!("{FIT} --out other --until 30 --time-unit min --delay lognormal"), 0);
    let printed = scratch.run("compare short other --force", 0);
    for caution in ["window's end differs", "unit of time differs", "models differ in delay", "delay_mean is left out"]
    {
        assert!(printed.contains(caution), "{printed}");
    }
    assert!(scratch.run("compare short simulated", 2).contains("no run.json"));
}

#[test]
fn hyperpriors_take_effect_and_bad_choices_are_refused() {
    let scratch = simulated("--cells 6");
    scratch.run(&format!("{FIT} --hyperprior shape_cv=uniform(0.5,0.6)"), 0);
    assert!((0.5..0.6).contains(&row(&scratch, "fit/summary.csv", "shape_cv")[2]));
    for (flags, message) in [
        ("--hyperprior death_mean=gamma(1,1)", "this model has no death_mean; it has birth, delay, shape"),
        ("--hyperprior delay_mean=lognormal(2,-1)", "spreads above zero"),
        ("--hyperprior delay=normal(7,1)", "delay_mean and delay_cv take"),
        ("--delay fixed --onset fit", "can't be told apart"),
        ("--observation fluorescence --method gibbs", "is for exact counts"),
        ("--observation counts --scale fit", "needs --observation fluorescence"),
        ("--scale 0", "above zero"),
        ("--hold-out 40", "must leave frames"),
    ] {
        assert!(scratch.run(&format!("{FIT} {flags}"), 2).contains(message), "{message}");
    }
}

#[test]
fn the_paper_command_simulates_what_it_is_not_given() {
    let scratch = Scratch::new();
    scratch.run("paper --figure 1 --seed 1 --steps 8", 3);
    let ratio = row(&scratch, "paper/figures.csv", "1e,\"40 min, death known\",delay: median estimate / truth")[0];
    assert!((ratio - 1.0).abs() < 0.03);
}

#[test]
fn divergence_matches_the_closed_form() {
    let draws = |centre, sd, count: usize| {
        let random = Seed(1).stream(Purpose::Simulation, 0, count);
        Vec::from_iter(LogNormal::new(centre, sd).unwrap().sample_iter(random).take(count))
    };
    let expected = 1.5_f64.ln() + (1.0 + 1.0) / (2.0 * 1.5 * 1.5) - 0.5;
    // Five standard errors.
    assert!((kl_divergence(&draws(0.0, 1.0, 40_000), &draws(1.0, 1.5, 30_000)).unwrap() - expected).abs() < 0.03);
    assert_eq!(kl_divergence(&[2.0; 500], &[2.0; 500]), None);
}
