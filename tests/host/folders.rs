//! No command loses a file of the user's, and none takes damaged draws for sound ones.

use std::fs;

use crate::command_line::{FIT, Scratch};

#[test]
fn resuming_keeps_edits_and_the_users_own_files() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(FIT, 0);
    let files =
        ["methods.md", "wells.csv", "comparison.csv", "summary.csv", "posterior.zarr/notes", "checkpoint/notes"];
    files.iter().for_each(|file| scratch.write(&format!("fit/{file}"), file));
    assert!(scratch.run("resume fit --ess 800", 0).contains("work of yours: posterior.zarr, summary.csv."));
    assert!(!scratch.run("resume fit --ess 900", 0).contains("Moved"));
    for file in files {
        let is_replaced = file == "summary.csv" || file.starts_with("posterior");
        assert_eq!(scratch.read(&format!("fit/{}{file}", if is_replaced { "earlier-1/" } else { "" })), file);
    }
    assert!(
        scratch.read("fit/methods.new.md").contains("lagwalk") && scratch.read("fit/summary.csv").contains("delay")
    );

    // The user's tables are no part of the results.
    scratch.run(&format!("{} --out other", FIT.replace("--seed 1", "--seed 2")), 0);
    scratch.run("merge fit other", 0);
    assert!(!scratch.path().join("merged/wells.csv").exists());

    // The edited methods describe another fit now.
    scratch.run(&format!("{FIT} --prior mdip --force"), 0);
    assert!(
        scratch.read("fit/earlier-2/methods.md") == "methods.md" && !scratch.path().join("fit/methods.new.md").exists()
    );
    assert!(scratch.read("fit/wells.csv") == "wells.csv" && scratch.read("fit/checkpoint/notes") == "checkpoint/notes");
}

#[test]
fn every_command_sets_an_edited_file_aside() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(FIT, 0);
    scratch.run("compare fit fit", 0);
    for (command, folder, file) in [
        ("report fit", "fit", "report.html"),
        ("compare fit fit --force", "comparison", "comparison.csv"),
        ("simulate cells --force", "simulated", "traces.csv"),
    ] {
        assert!(!scratch.run(command, 0).contains("Moved"), "{command}");
        scratch.write(&format!("{folder}/{file}"), "mine");
        scratch.run(command, 0);
        assert_eq!(scratch.read(&format!("{folder}/earlier-1/{file}")), "mine");
        assert_ne!(scratch.read(&format!("{folder}/{file}")), "mine");
    }
}

#[test]
fn force_spares_the_fits_own_inputs() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(FIT, 0);
    let rates = scratch.read("simulated/death_rates.csv");
    scratch.write("fit/wells.csv", &rates);
    let command = "cells simulated/traces.csv --death-rate simulated/../fit/wells.csv --force";
    assert!(scratch.run(command, 2).contains("is an input of this fit"));
    scratch.write("model.toml", "data = 'fit/cells.csv'\nparameters.a = 'flat()'\nobserve.delay_mean = 'normal(a, 1)'");
    assert!(scratch.run("sample model.toml --force", 2).contains("fit/cells.csv is an input of this fit"));
    assert!(scratch.read("fit/wells.csv") == rates && scratch.read("fit/cells.csv").starts_with("cell,"));
}

#[test]
fn another_programs_record_does_not_pass_for_lagwalks() {
    let scratch = Scratch::with_simulated_cells();
    fs::create_dir(scratch.path().join("r")).unwrap();
    for (record, command) in [("r/run.json", FIT), ("r/simulation.json", "simulate cells")] {
        scratch.write(record, r#"{"format_version": 1}"#);
        for flags in ["--out r", "--out r --force"] {
            assert!(scratch.run(&format!("{command} {flags}"), 2).contains("which lagwalk didn't write"));
        }
    }
    assert!(scratch.run("report r", 2).contains("was not written by lagwalk"));
    assert_eq!(fs::read_dir(scratch.path().join("r")).unwrap().count(), 2);
}

#[test]
#[cfg(unix)]
fn the_hint_to_resume_can_be_pasted_into_a_shell() {
    let scratch = Scratch::with_simulated_cells();
    for folder in ["my fit (2)", "it's $HOME", "-x"] {
        let output = scratch.command(&format!("{FIT} --max-time 1ns")).arg(format!("--out={folder}")).output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        let hint = printed.split_once("`lagwalk ").unwrap().1.split_once("` continues").unwrap().0;
        let line = ["-c", &format!("\"$0\" {hint}"), env!("CARGO_BIN_EXE_lagwalk")];
        let output = std::process::Command::new("sh").args(line).current_dir(scratch.path()).output().unwrap();
        assert!(output.status.success(), "{hint}: {output:?}");
    }
}

#[test]
fn a_label_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("data.csv", "g,y\n\u{1b}[31ma,1\n\u{9b}\u{202e}b,2\n");
    scratch.write("readings.csv", "well,channel,time_s,value\nA1,\u{1b}[31ma,0,1\nA1,\u{1b}[31ma,60,2\n");
    let model = "data = 'data.csv'\nparameters.'m[g]' = 'normal(0, 9)'\nobserve.y = 'normal(m, 1)'";
    scratch.write("model.toml", model);
    scratch.write("faulty.toml", &format!("{model}\ndefine.x = \"m['[31ma']\""));
    for (command, status) in
        [("sample model.toml", 0), ("compare fit fit", 0), ("sample faulty.toml", 2), ("convert readings.csv", 0)]
    {
        let printed = scratch.run(command, status);
        assert!(printed.contains("\\u{1b}[31ma") && !printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{printed}");
    }
}

#[test]
fn a_damaged_chunk_of_draws_is_named() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(FIT, 0);
    let chunk = scratch.path().join("fit/posterior.zarr/posterior/delay_mean/c/0/0");
    let mut bytes = fs::read(&chunk).unwrap();
    // The last bit of a draw, which only a checksum can show.
    bytes[0] ^= 1;
    for damaged in [&bytes[..], &bytes[..80]] {
        fs::write(&chunk, damaged).unwrap();
        for command in ["report fit", "compare fit fit"] {
            assert!(scratch.run(command, 2).contains("the draws of delay_mean can't be read"));
        }
    }
}
