//! A fit that can't be trusted must not exit 0, nor show a number that misleads.

use std::collections::HashSet;

use crate::command_line::{FIT, Scratch};
use crate::support::fixture;

#[test]
fn a_failed_check_exits_5_from_every_command_unless_it_is_allowed() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 12 --frames 25 --frame-noise 0.05 --seed 1", 0);
    let fit = "cells simulated/traces.csv --death-rate 0.015 --observation counts --scale 1 --no-refit --ess 3000";
    for command in [&format!("{fit} --seed 1 --out a"), &format!("{fit} --seed 2 --out b"), "merge a b"] {
        assert!(scratch.run(command, 5).contains("--allow-misfit"));
        scratch.run(&format!("{command} --force --allow-misfit"), 0);
    }
    scratch.run(&format!("{fit} --seed 3"), 5);
    scratch.run("resume fit", 5);
    scratch.run("resume fit --allow-misfit", 0);
}

#[test]
fn strict_also_refuses_a_main_quantity_that_is_not_determined() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(&format!("{FIT} --strict"), 0);
    // These cells have no basal rate, so nothing bounds it from below.
    scratch.run(&format!("{FIT} --basal fit --force"), 0);
    assert!(scratch.run(&format!("{FIT} --basal fit --force --strict"), 5).contains("not determined"));
}

/// Birth 10, delay 7 and death 0.03, read with 2% noise. As exact counts they give a delay of 14.
#[test]
fn noisy_counts_fail_a_networks_check_and_coarse_frames_exit_5() {
    let scratch = Scratch::new();
    for (case, seeds, cause) in [("noise", 1..=5, "as noisy readings do"), ("coarse", 1..=1, "TOO COARSE")] {
        for kind in ["toml", "csv"] {
            std::fs::copy(fixture(&format!("networks/{case}.{kind}")), scratch.path().join(kind)).unwrap();
        }
        for seed in seeds {
            assert!(scratch.run(&format!("network toml csv --seed {seed} --force"), 5).contains(cause));
        }
    }
}

#[test]
fn a_refit_that_did_not_converge_is_in_no_range() {
    let scratch = Scratch::with_simulated_cells();
    // So few steps leave each refit short of the stop rule.
    let printed = scratch.run(&format!("{FIT} --sensitivity --steps 8"), 3);
    assert!(printed.matches("did not converge, and is left out").count() == 3 && !printed.contains("quote the range"));
    assert!(!scratch.read("fit/report.html").contains("Range over the fits"));
    assert!(scratch.run(&format!("{FIT} --sensitivity --force"), 0).contains("quote the range"));
    assert!(scratch.read("fit/report.html").contains("Range over the fits"));
}

#[test]
fn the_table_leads_with_the_median_and_a_long_tail_is_no_mode() {
    let scratch = Scratch::new();
    scratch.write("model.toml", "parameters.x = 'lognormal(0, 4)'");
    let printed = scratch.run("sample model.toml --seed 1", 0);
    let first = printed.lines().find_map(|line| line.trim().strip_prefix("x ")?.split_whitespace().next()).unwrap();
    assert!((first.parse::<f64>().unwrap() / scratch.figure("fit", "x", "q50") - 1.0).abs() < 0.06, "{printed}");

    scratch.write("model.toml", "parameters.x = 'cauchy(0, 1)'");
    for seed in 1..=8 {
        scratch.command(&format!("sample model.toml --seed {seed} --force")).output().unwrap();
        assert_eq!(scratch.json("fit/run.json")["findings"]["modes"], serde_json::json!([]), "{seed}");
    }
}

#[test]
fn groups_of_a_plate_that_suit_unequal_walkers_store_no_copies() {
    let scratch = Scratch::new();
    scratch.run("simulate plate --doses 0,10,40,160 --replicates 40 --readings 40 --interval 10min --seed 1", 0);
    let layout = scratch.read("simulated/layout.csv").replacen("culture", "few", 8);
    scratch.write("layout.csv", &layout);
    let fit = "plate simulated/readings.csv --layout layout.csv --density OD600 --channel reporter --inducer dose \
               --blank sample=blank --seed 1 --device cpu";
    let walkers = |flags: &str| scratch.run(&format!("{fit} {flags} --dry-run"), 0).contains("with 256 walkers");
    assert!(walkers("--where sample=culture") && !walkers("--where sample=few"));
    scratch.command(&format!("{fit} --by sample --steps 20")).output().unwrap();
    for name in ["half_dose[few]", "half_dose[culture]"] {
        let draws = scratch.draws("fit", name);
        let distinct: HashSet<_> = draws.iter().map(|walker| format!("{walker:?}")).collect();
        assert_eq!(distinct.len(), draws.len(), "{name}");
    }
}
