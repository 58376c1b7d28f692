//! The commands, their files and their exit statuses.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use lagwalk::store::SavedFit;
use serde_json::Value;
use zarrs::array::Array;
use zarrs::filesystem::FilesystemStore;

pub const FIT: &str = "cells simulated/traces.csv --death-rate simulated/death_rates.csv --seed 1";

/// A folder to run commands in.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_simulated_cells() -> Self {
        let scratch = Self::new();
        scratch.run("simulate cells --cells 12 --seed 1", 0);
        scratch
    }

    /// Runs a command line, checks its exit status, and returns all that it printed.
    pub fn run(&self, arguments: &str, status: i32) -> String {
        self.run_with(arguments, status, &[])
    }

    pub fn run_with(&self, arguments: &str, status: i32, environment: &[(&str, &str)]) -> String {
        let output = self.command(arguments).envs(environment.iter().copied()).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {printed}");
        printed
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lagwalk"));
        command.args(arguments.split(' ')).current_dir(self.path());
        command
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, contents: &str) {
        std::fs::write(self.path().join(file), contents).unwrap();
    }

    /// A figure of one row of a folder's summary.
    pub fn figure(&self, folder: &str, name: &str, figure: &str) -> f64 {
        let figure = &self.json(&format!("{folder}/run.json"))["convergence"]["quantities"][name][figure];
        figure.as_f64().unwrap_or_else(|| panic!("{folder} has no {name}"))
    }

    pub fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    /// Each walker's draws of one quantity.
    pub fn draws(&self, folder: &str, name: &str) -> Vec<Vec<f64>> {
        let fit = SavedFit::open(&self.path().join(folder)).unwrap();
        let estimates = Vec::from_iter(fit.estimates().into_iter().filter(|one| one.quantity.name == name));
        let chains = fit.chains(&estimates).unwrap().remove(0);
        (0..chains.walkers).map(|walker| chains.of(walker).to_vec()).collect()
    }

    fn array(&self, name: &str) -> Array<FilesystemStore> {
        Array::open(Arc::new(FilesystemStore::new(self.path().join("fit/posterior.zarr")).unwrap()), name).unwrap()
    }
}

#[test]
fn a_fit_writes_files_that_agree_with_each_other() {
    let scratch = Scratch::with_simulated_cells();
    assert!(scratch.run(&format!("{FIT} --time-unit min"), 0).contains("Converged"));

    let summary = scratch.read("fit/summary.csv");
    assert!(summary.starts_with("name,mean,sd,q05,q50,q95,ess,rhat,unit\nbirth_mean,"));
    assert!(summary.lines().count() == 9 && summary.contains(",molecules/min\n"));
    for fields in summary.lines().skip(1).map(|line| Vec::from_iter(line.split(','))) {
        let array = scratch.array(&format!("/posterior/{}", fields[0]));
        let draws: Vec<f64> = array.retrieve_array_subset(&array.subset_all()).unwrap();
        let mean = draws.iter().sum::<f64>() / draws.len() as f64;
        assert!((mean / fields[1].parse::<f64>().unwrap() - 1.0).abs() < 1e-12 && array.shape()[0] == 32);
    }

    let cells = scratch.read("fit/cells.csv");
    assert!(
        cells.starts_with("cell,birth_mean,birth_sd,birth_q05,birth_q95,delay_mean,") && cells.lines().count() == 13
    );
    let array = scratch.array("/posterior_cells/delay");
    let draws: Vec<f32> = array.retrieve_array_subset(&array.subset_all()).unwrap();
    let last_cell = draws.iter().skip(11).step_by(12).sum::<f32>() / (draws.len() / 12) as f32;
    let listed: f32 = cells.lines().last().unwrap().split(',').nth(5).unwrap().parse().unwrap();
    assert!((last_cell / listed - 1.0).abs() < 1e-4);

    let run = scratch.json("fit/run.json");
    assert_eq!(
        (&run["format_version"], &run["seed"], &run["convergence"]["converged"]),
        (&1.into(), &1.into(), &true.into())
    );
    assert_eq!(run["inputs"][1]["sha256"].as_str().unwrap().len(), 64);
    assert!(run["device"].as_str().unwrap().starts_with("cpu"));
}

#[test]
fn a_run_cut_short_writes_results_and_exits_3() {
    let scratch = Scratch::with_simulated_cells();
    assert!(scratch.run(&format!("{FIT} --steps 5 --walkers 50"), 3).contains("NOT CONVERGED"));
    let run = scratch.json("fit/run.json");
    assert_eq!((&run["convergence"]["steps"], &run["settings"]["walkers"]), (&5.into(), &56.into()));
}

#[test]
fn results_are_replaced_only_by_force() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(FIT, 0);
    scratch.write("wells.csv", "mine");
    assert!(scratch.run(&format!("{FIT} --out . --force"), 2).contains("which lagwalk didn't write"));
    scratch.write("fit/notes.txt", "mine");
    let first = scratch.read("fit/summary.csv");
    assert!(scratch.run(&format!("{FIT} --prior mdip"), 2).contains("--force"));
    scratch.run(&format!("{FIT} --force --until 0.5"), 2);
    assert_eq!(scratch.read("fit/summary.csv"), first);

    scratch.run(&format!("{FIT} --prior mdip --force"), 0);
    assert!(scratch.read("fit/summary.csv").contains("rate_cv") && scratch.read("fit/notes.txt") == "mine");
    assert!(!scratch.path().join("fit/posterior.zarr/posterior/delay_cv").exists());
}

#[test]
fn bad_input_exits_2_and_a_dry_run_exits_0_with_nothing_written() {
    let scratch = Scratch::with_simulated_cells();
    scratch.write("falls.csv", "a\n0\n5\n3\n");
    scratch.write("two.csv", "0.01\n0.02\n");
    for (change, message) in [
        (("simulated/death_rates.csv", "two.csv"), "two.csv: has 2 death rates, but the traces have 12 cells"),
        (
            (
                "simulated/traces.csv --death-rate simulated/death_rates.csv",
                "falls.csv --death-rate 0 --observation counts",
            ),
            "from 5 to 3",
        ),
        (("simulated/death_rates.csv", "-1"), "must be zero or more"),
        (("simulated/traces.csv", "absent.csv"), "absent.csv: can't be read"),
        (("--seed", "--walkers"), "--walkers must be from 32"),
        (("--seed", "--steps"), "--steps must be at least 4"),
    ] {
        assert!(scratch.run(&FIT.replace(change.0, change.1), 2).contains(message), "{message}");
    }
    assert!(scratch.run("simulate cells --birth-mean 1e12 --out fit", 2).contains("births"));
    assert!(scratch.run(&format!("{FIT} --dry-run"), 0).contains("492 readings of 12 cells at times 0 to 40"));
    assert!(scratch.run(&format!("{FIT} --print-shaders"), 0).contains("@compute"));
    assert!(!scratch.path().join("fit").exists());
}

#[test]
fn cell_names_stay_text_in_a_spreadsheet() {
    let scratch = Scratch::with_simulated_cells();
    for file in ["simulated/traces.csv", "simulated/death_rates.csv"] {
        scratch.write(file, &scratch.read(file).replace("cell2", "=1+1"));
    }
    scratch.run(FIT, 0);
    assert!(scratch.read("fit/cells.csv").contains("\n'=1+1,"));
}

#[test]
fn the_cells_of_a_long_table_stay_in_order_and_the_page_stays_small() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 2500 --frames 6 --delay-mean 1 --seed 1", 0);
    scratch.run(&format!("{FIT} --observation counts --max-time 1ns"), 4);
    let names =
        |file| Vec::from_iter(scratch.read(file).lines().filter_map(|line| Some(line.split_once(',')?.0.to_owned())));
    assert_eq!(names("fit/cells.csv"), names("simulated/truth.csv"));
    let page = scratch.read("fit/report.html");
    assert!(page.contains("100 of the 2,500 cells") && page.len() < 500_000);
}

#[test]
fn the_demo_shows_the_truth_beside_the_estimate() {
    let printed = Scratch::new().run("demo --seed 1", 0);
    let delay = printed.lines().find(|line| line.contains(" delay_mean")).unwrap();
    let numbers = Vec::from_iter(delay.split_whitespace().filter_map(|word| word.parse::<f64>().ok()));
    assert!(numbers[0] == 7.0 && (numbers[4] - 7.0).abs() < 4.5 * numbers[5], "{printed}");
}

#[test]
fn examples_and_completions_come_out_of_the_program() {
    let scratch = Scratch::new();
    scratch.run("examples", 0);
    scratch.run("sample examples/dose_response/model.toml --dry-run", 0);
    assert!(scratch.run("examples", 2).contains("exists already"));
    assert!(scratch.run("completions bash", 0).contains("--death-rate"));
}
