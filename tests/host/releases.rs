//! What a released build stored must open and resume in this one. `tests/data/README.md` lists the folders.

use std::assert_matches;
use std::fs::{self, File};
use std::path::PathBuf;

use crate::command_line::Scratch;
use crate::support::fixture;

const KINDS: [&str; 4] = ["cells", "network", "plate", "sample"];
const REPEATED: &str = "repeated from its seed";

fn released() -> Scratch {
    let scratch = Scratch::new();
    let mut archive = zip::ZipArchive::new(File::open(fixture("released/0.1.0.zip")).unwrap()).unwrap();
    archive.extract(scratch.path()).unwrap();
    scratch
}

/// Five standard errors, for about 200 comparisons in all.
fn assert_same_posterior(scratch: &Scratch, one: &str, other: &str) {
    let run = scratch.json(&format!("{one}/run.json"));
    for name in run["convergence"]["quantities"].as_object().unwrap().keys() {
        let [(mean, error), (other_mean, other_error)] = [one, other].map(|folder| {
            let figure = |figure| scratch.figure(folder, name, figure);
            (figure("mean"), figure("sd") / figure("ess_mean").sqrt())
        });
        assert!((mean - other_mean).abs() < 5.0 * error.hypot(other_error), "{name} of {one}: {mean}, {other_mean}");
    }
}

/// Runs are thinned to the shortest, which may leave too few draws for the stop rule.
fn assert_merges(scratch: &Scratch, kind: &str) {
    let output = scratch.command(&format!("merge {kind}-finished {kind}-sampling --out {kind}")).output().unwrap();
    assert_matches!(output.status.code(), Some(0 | 3), "{output:?}");
    assert_same_posterior(scratch, kind, &format!("{kind}-finished"));
}

#[test]
fn results_open_for_a_report_a_comparison_and_a_merge() {
    let scratch = released();
    for kind in KINDS {
        let page = scratch.read(&format!("{kind}-finished/report.html"));
        scratch.run(&format!("report {kind}-finished"), 0);
        assert_eq!(scratch.read(&format!("{kind}-finished/earlier-1/report.html")), page);
        let figures = |page: &str| page.matches("<svg").count();
        assert_eq!(figures(&scratch.read(&format!("{kind}-finished/report.html"))), figures(&page), "{kind}");
        scratch.run(&format!("compare {kind}-finished {kind}-sampling --force"), 0);
        assert_merges(&scratch, kind);
    }
    assert!(scratch.read("comparison/earlier-1/comparison.json").contains("cells-finished"));
}

#[test]
fn checkpoints_resume_with_their_seeds_and_their_draws() {
    let scratch = released();
    for kind in KINDS {
        let [finished, sampling, warming] = ["finished", "sampling", "warming"].map(|stage| format!("{kind}-{stage}"));
        let (before, summary) = (scratch.json(&format!("{sampling}/run.json")), format!("{sampling}/summary.csv"));
        let old_summary = scratch.read(&summary);
        for folder in [&sampling, &warming] {
            let printed = scratch.run(&format!("resume {folder}"), 0);
            assert!(!printed.contains(REPEATED) && !printed.contains("anew"), "{printed}");
            assert_eq!(scratch.json(&format!("{folder}/run.json"))["seed"], 3);
            assert_same_posterior(&scratch, folder, &finished);
        }
        // Only a run that went on from its checkpoint still has the first one's clock.
        let after = scratch.json(&format!("{sampling}/run.json"));
        let warm_up = |run: &serde_json::Value| run["timings"]["warm_up_s"].clone();
        assert_eq!((warm_up(&after), &after["arguments"]), (warm_up(&before), &before["arguments"]));
        assert_eq!(scratch.read(&format!("{sampling}/earlier-1/summary.csv")), old_summary);
        assert_merges(&scratch, kind);
        scratch.run(&format!("resume {finished} --ess 300"), 0);
    }
    assert!(!scratch.run("resume fluorescence-sampling", 0).contains(REPEATED));
    fs::remove_file(scratch.path().join("traces.csv")).unwrap();
    assert!(!scratch.run("resume cells-in-memory", 0).contains(REPEATED));
    assert_same_posterior(&scratch, "cells-in-memory", "cells-finished");
}

#[test]
fn a_run_of_another_model_is_repeated_and_says_so() {
    let scratch = released();
    // One stood against the old bound of e⁸⁰, one has a uniform prior, and one took its first frame for time 2.
    for (kind, name, right, tolerance) in
        [("lum", "L", 1e40, 2e38), ("uniform", "mean", 1.3625, 0.03), ("imagej", "cells_delay_average", 6.98, 0.2)]
    {
        assert!(scratch.run(&format!("resume {kind}-sampling"), 0).contains(REPEATED), "{kind}");
        let median = scratch.figure(&format!("{kind}-sampling"), name, "q50");
        assert!((median - right).abs() < tolerance, "{kind}: {median}");
    }
}

#[test]
fn damaged_draws_are_noticed_without_a_checksum() {
    let scratch = released();
    let chunk = scratch.path().join("sample-finished/posterior.zarr/posterior/mean/c/0/0");
    let mut bytes = fs::read(&chunk).unwrap();
    bytes[..8].fill(0);
    fs::write(chunk, bytes).unwrap();
    assert!(scratch.run("report sample-finished", 2).contains("they are damaged"));
}

/// Changes some bytes of a checkpoint's file, as if another build had written it.
fn forge(file: PathBuf, from: &[u8], to: &[u8]) {
    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    bytes[at..at + to.len()].copy_from_slice(to);
    let (body, checksum) = bytes.split_last_chunk_mut().unwrap();
    *checksum = crc32fast::hash(body).to_le_bytes();
    fs::write(file, bytes).unwrap();
}

fn first_run(scratch: &Scratch, folder: &str) -> PathBuf {
    let files =
        fs::read_dir(scratch.path().join(folder).join("checkpoint")).unwrap().map(|entry| entry.unwrap().path());
    files.into_iter().find(|file| file.to_string_lossy().contains("run-1-")).unwrap()
}

#[test]
fn a_later_sampler_goes_on_from_the_draws_and_the_walkers() {
    const STEPS: usize = 40;
    let scratch = released();
    scratch.write(
        "bounded.toml",
        "[parameters]\ntop = 'uniform(1, 3)'\nx = 'uniform(0, top)'\nb = 'beta(2, 3)'\nh = 'half_normal(top)'",
    );
    let plate =
        "plate readings.csv --layout layout.csv --density OD600 --channel reporter --inducer dose --blank sample=blank";
    for (command, sampler, name) in [
        ("cells traces.csv --death-rate 0.015", "cells", "delay_mean"),
        ("cells traces.csv --death-rate 0.015 --method gibbs", "cells", "delay_mean"),
        ("cells traces.csv --death-rate 0.015 --pooling none", "cells", "cells_delay_average"),
        ("cells traces.csv --death-rate 0.015 --observation fluorescence --no-refit", "cells", "scale"),
        ("network network.toml species.csv --likelihood discretized --walkers 64", "network", "shape"),
        (&format!("{plate} --walkers 96 --moves de"), "ensemble", "well_cv"),
        ("sample bounded.toml --walkers 64 --moves de", "ensemble", "x"),
    ] {
        scratch.run(&format!("{command} --seed 2 --out whole --force --allow-misfit"), 0);
        scratch.command(&format!("{command} --seed 1 --steps {STEPS} --checkpoint-every 0s --force")).output().unwrap();
        let before = scratch.draws("fit", name);
        let [now, earlier] = [1, 0].map(|revision| [&[sampler.len() as u8], sampler.as_bytes(), &[revision]].concat());
        forge(first_run(&scratch, "fit"), &now, &earlier);
        let printed = scratch.run("resume fit --ess 400 --allow-misfit", 0);
        assert!(
            printed.contains("goes on from the saved draws and walkers") && !printed.contains("dropped"),
            "{printed}"
        );
        let after = scratch.draws("fit", name);
        assert!(before.iter().zip(&after).all(|(before, after)| after.starts_with(before)), "{command}");
        assert_same_posterior(&scratch, "fit", "whole");
        // Most steps of these moves are rejected, and such a walker stays just where it was saved.
        let stayed = after.iter().filter(|draws| (draws[STEPS] / draws[STEPS - 1] - 1.0).abs() < 1e-4).count();
        assert!(sampler != "ensemble" || 4 * stayed > after.len(), "{command}: {stayed}");
    }
}

#[test]
fn a_changed_default_or_a_later_format_is_named() {
    let scratch = released();
    scratch.run("cells traces.csv --death-rate 0.015 --seed 1 --max-time 1ns", 4);
    let command = scratch.path().join("fit/checkpoint/command.bin");
    forge(command.clone(), br#""delay":"gamma""#, br#""delay":"fixed""#);
    let printed = scratch.run("resume fit", 0);
    assert!(printed.contains(r#"(model, delay: "fixed" against "gamma")"#) && printed.contains(REPEATED), "{printed}");
    forge(command, b"lagwalk\x01\x04", b"lagwalk\x01\x63");
    assert!(scratch.run("resume fit", 2).contains("is in format 99"));
}
