//! `lagwalk merge`.

use std::fs;

use crate::command_line::Scratch;
use crate::network::with_simulated_network;

const MODEL: &str = "[parameters]\n'x[2]' = 'normal(3, 2)'\ny = 'exponential(1)'";

#[test]
fn short_runs_of_any_shape_add_up_to_the_right_posterior() {
    let scratch = Scratch::new();
    scratch.write("model.toml", MODEL);
    scratch.write("copy.toml", MODEL);
    // Each of these has about half of the effective samples that it aims at.
    let runs = [
        "model.toml --walkers 64 --steps 3000",
        "model.toml --walkers 64 --steps 3333",
        "copy.toml --walkers 72 --steps 3000",
    ];
    for (seed, flags) in runs.iter().chain(&runs).enumerate() {
        scratch.run(&format!("sample {flags} --moves de --ess 30000 --seed {seed} --out {seed}"), 3);
    }
    assert!(scratch.run("merge 0 1 2 3 4 5", 0).contains("R-hat across the 6 runs is at most 1.000"));

    let gain = scratch.figure("merged", "y", "ess_mean") / scratch.figure("0", "y", "ess_mean");
    assert!((4.0..9.0).contains(&gain), "{gain}");
    for (name, mean, sd) in [("x[1]", 3.0, 2.0), ("x[2]", 3.0, 2.0), ("y", 1.0, 1.0)] {
        let figure = |figure| scratch.figure("merged", name, figure);
        assert!((figure("mean") - mean).abs() < 4.5 * sd / figure("ess_mean").sqrt(), "{name}");
        assert!((figure("sd") / sd - 1.0).abs() < 0.03, "{name}");
    }
    assert_eq!(scratch.json("merged/run.json")["merged"]["runs"][5]["seed"], 5);
    assert!(scratch.run("merge merged 0 --out again", 2).contains("merged already"));
}

#[test]
fn runs_that_each_converged_but_disagree_are_not_converged() {
    let scratch = Scratch::new();
    for (seed, model) in [MODEL, &MODEL.replace("(1)", "(2)")].into_iter().enumerate() {
        scratch.write("model.toml", model);
        scratch.run(&format!("sample model.toml --seed {seed} --out {seed}"), 0);
    }
    assert!(scratch.run("merge 0 1", 2).contains("differs from 0 in its input files"));
    // As if the second run had settled in another mode of the same model.
    let mut record = scratch.json("1/run.json");
    ["inputs", "priors"].into_iter().for_each(|part| record[part] = scratch.json("0/run.json")[part].clone());
    scratch.write("1/run.json", &record.to_string());
    assert!(scratch.run("merge 0 1", 3).contains("y differs between ensembles"));
    assert!(scratch.json("merged/run.json")["merged"]["rhat_across_runs"]["y"].as_f64().unwrap() > 1.03);
}

#[test]
fn cells_are_pooled_and_unlike_runs_are_refused() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 12 --seed 1", 0);
    fs::copy(scratch.path().join("simulated/death_rates.csv"), scratch.path().join("rates.csv")).unwrap();
    let fit = |flags: &str| scratch.run(&format!("cells simulated/traces.csv --ess 1000 --death-rate {flags}"), 0);
    fit("rates.csv --seed 1 --out a");
    fit("simulated/death_rates.csv --seed 2 --out b");
    scratch.run("merge a b", 0);

    let first_cell = |folder: &str| -> Vec<f64> {
        let table = scratch.read(&format!("{folder}/cells.csv"));
        table.lines().nth(1).unwrap().split(',').skip(1).map(|field| field.parse().unwrap()).collect()
    };
    let [a, b, merged] = ["a", "b", "merged"].map(first_cell);
    let variance = (a[1].powi(2) + b[1].powi(2)) / 2.0 + (a[0] - b[0]).powi(2) / 4.0;
    for (found, expected) in merged.iter().zip([(a[0] + b[0]) / 2.0, variance.sqrt(), (a[2] + b[2]) / 2.0]) {
        assert!((found / expected - 1.0).abs() < 1e-6, "{found} against {expected}");
    }
    scratch.run("compare a merged", 0);

    assert!(scratch.run("merge a b --out a --force", 2).contains("one of the runs"));
    assert!(scratch.run("merge a b a --out none", 2).contains("same seed as a"));
    fit("rates.csv --seed 3 --delay lognormal --no-refit --out model");
    assert!(scratch.run("merge a model --out none", 2).contains(r#"model, delay: "lognormal" against "gamma""#));
    fit("rates.csv --seed 4 --until 30 --out window");
    assert!(scratch.run("merge a window --out none", 2).contains("in its data"));
    assert!(!scratch.path().join("none").exists());
}

#[test]
fn networks_with_different_likelihoods_are_not_merged() {
    let scratch = with_simulated_network(include_str!("../../examples/networks/birth_death.toml"), "--cells 8");
    for (seed, flags) in ["discretized", "corrected"].iter().enumerate() {
        scratch.run(
            &format!("network model.toml simulated/traces.csv --likelihood {flags} --seed {seed} --out {seed}"),
            0,
        );
    }
    assert!(scratch.run("merge 0 1", 2).contains(r#"likelihood: "corrected" against "discretized""#));
}
