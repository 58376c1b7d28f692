//! Checkpoints: however a fit is stopped, resuming it gives the results of one that never was.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lagwalk::backend::Device;
use lagwalk::checkpoint::Checkpoints;
use lagwalk::cli::{Caller, Console, Ending, Invocation};
use lagwalk::ensemble::{Listener, Progress, Settings};
use lagwalk::error::Error;
use lagwalk::formula::Document;
use lagwalk::gpu::{Adapter, Gpu};
use lagwalk::sample::Model;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::command_line::{FIT, Scratch};
use crate::network;

const TWO_MODES: &str = "log_density = 'log(exp(-8 * (x - 3)^2) + exp(-8 * (x + 3)^2))'\n\
                         [parameters]\nx = 'normal(0, 4)'\ny = 'gamma(2, 1)'";

/// Every draw and table of a fit, by its path within the folder.
fn results(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(folder).unwrap();
        if path.is_dir() {
            pending.extend(std::fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if name.starts_with("posterior.zarr") || name.extension().is_some_and(|kind| kind == "csv") {
            files.insert(name.to_owned(), std::fs::read(&path).unwrap());
        }
    }
    assert!(files.contains_key(Path::new("summary.csv")));
    files
}

fn assert_same_results(scratch: &Scratch, [one, other]: [&str; 2], case: &str) {
    assert!(results(&scratch.path().join(one)) == results(&scratch.path().join(other)), "{case}");
    for part in ["convergence", "findings"] {
        let of = |folder| scratch.json(&format!("{folder}/run.json"))[part].clone();
        assert_eq!(of(one), of(other), "{case}");
    }
}

/// Asks a fit to stop once it has reported this often.
#[derive(Default)]
struct Impatient {
    patience: usize,
    heard: AtomicUsize,
    stop: AtomicBool,
}

impl Console for Impatient {
    fn say(&self, _: &str) {}

    fn note(&self, _: &str) {}

    fn progress(&self, _: Progress) {
        self.stop.store(self.heard.fetch_add(1, Relaxed) + 1 >= self.patience, Relaxed);
    }
}

/// Fits `files` from memory, once unbroken and once with a stop at each `patience` reports. No step may be repeated.
fn assert_stops_change_nothing(scratch: &Scratch, command: &str, files: &[&str], patience: usize) {
    let run = |words: &str, folder: &str, patience, files: &[&str]| {
        let console = Impatient { patience, ..Default::default() };
        let caller = files.iter().fold(Caller::new(&console, &console.stop), |caller, name| {
            caller.with_file(*name, scratch.read(name).into_bytes())
        });
        let arguments = words.split(' ').map(PathBuf::from).chain([scratch.path().join(folder)]);
        (Invocation::parse(arguments).unwrap().run(caller).unwrap(), console.heard.into_inner())
    };
    let command = format!("{command} --force --out");
    let (expected, reports) = run(&command, "whole", usize::MAX, files);
    let mut legs = vec![run(&command, "broken", patience, files)];
    while legs[legs.len() - 1].0 == Ending::Interrupted {
        assert!(legs.len() < reports, "{command} makes no headway");
        legs.push(run("resume", "broken", patience, &[]));
    }
    assert!(legs.len() > 3 && legs[legs.len() - 1].0 == expected, "{command}: {legs:?}");
    assert_eq!(legs.iter().map(|leg| leg.1).sum::<usize>(), reports, "{command}");
    assert_same_results(scratch, ["whole", "broken"], &command);
}

#[test]
fn cells_of_every_kind_resume_to_the_same_draws() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 6 --frames 16 --seed 1", 0);
    for model in
        ["--ess 100", "--steps 40 --pooling none", "--steps 40 --pooling complete", "--steps 40 --method gibbs"]
            .map(|flags| format!("{flags} --observation counts"))
            .into_iter()
            .chain(["--steps 40 --observation fluorescence".into()])
    {
        let command = format!("{FIT} --no-refit {model}");
        assert_stops_change_nothing(&scratch, &command, &["simulated/traces.csv", "simulated/death_rates.csv"], 5);
    }
}

#[test]
fn networks_resume_to_the_same_draws() {
    let scratch = network::with_simulated_network(network::FEEDBACK, "--cells 6 --frames 61");
    for flags in ["--steps 40", "--steps 40 --walkers 64"] {
        let command = format!("{} {flags}", network::FIT);
        assert_stops_change_nothing(&scratch, &command, &["model.toml", "simulated/traces.csv"], 7);
    }
    let scratch =
        network::with_simulated_network(include_str!("../../examples/networks/birth_death.toml"), "--cells 6");
    let command = format!("{} --method gibbs", network::FIT);
    assert_stops_change_nothing(&scratch, &command, &["model.toml", "simulated/traces.csv"], 7);
}

#[test]
fn model_files_resume_to_the_same_draws() {
    let scratch = Scratch::new();
    scratch.write("model.toml", TWO_MODES);
    for flags in ["--ess 4000", "--temperatures 4 --walkers 64 --moves de:0.7,kde:0.3"] {
        assert_stops_change_nothing(&scratch, &format!("sample model.toml --seed 2 {flags}"), &["model.toml"], 1);
    }
}

#[test]
fn the_groups_of_a_plate_resume_to_the_same_draws() {
    let scratch = Scratch::new();
    scratch.run("simulate plate --doses 0,10,40,160 --seed 1", 0);
    scratch.write("simulated/layout.csv", &scratch.read("simulated/layout.csv").replacen("culture", "other", 16));
    let command = "plate simulated/readings.csv --layout simulated/layout.csv --density OD600 --channel reporter --inducer dose \
                   --blank sample=blank --by sample --walkers 96 --steps 20 --device cpu --seed 1 --checkpoint-every 0s";
    assert_stops_change_nothing(&scratch, command, &["simulated/readings.csv", "simulated/layout.csv"], 25);
}

fn gpu() -> Option<Gpu> {
    let gpu = Adapter::all().first().map(|adapter| adapter.open().unwrap());
    assert!(gpu.is_some() || std::env::var_os("LAGWALK_REQUIRE_GPU").is_none());
    gpu
}

#[test]
fn walkers_on_a_gpu_resume_to_the_same_draws() {
    let scratch = Scratch::new();
    if gpu().is_some() {
        scratch.write("model.toml", "parameters.x = 'gamma(2, 1)'");
        let command = "sample model.toml --seed 2 --walkers 64 --device gpu";
        assert_stops_change_nothing(&scratch, command, &["model.toml"], 1);
    }
}

fn start(scratch: &Scratch, arguments: &str) -> Child {
    scratch.command(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Starts a fit, and waits until it has claimed its folder.
fn start_fitting(scratch: &Scratch, arguments: &str) -> Child {
    let mut child = start(scratch, arguments);
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Fitting") || line.starts_with("Resuming")), "{arguments}");
    child
}

#[test]
fn fifty_kills_at_random_moments_change_nothing() {
    let scratch = Scratch::with_simulated_cells();
    let command = format!("{FIT} --hold-out 20 --sensitivity --ess 200 --checkpoint-every 20ms --force");
    let mut whole = start_fitting(&scratch, &format!("{command} --out whole"));
    let began = Instant::now();
    assert!(whole.wait().unwrap().success());
    let (length, mut random, mut kills) = (began.elapsed(), SmallRng::seed_from_u64(1), 0);
    while kills < 50 {
        let mut child = start_fitting(&scratch, &command);
        let status = loop {
            // Short lives get through little, and long ones reach the writing of the results.
            std::thread::sleep(length.mul_f64(random.random::<f64>().powi(3) / 2.0));
            child.kill().unwrap();
            match child.wait().unwrap() {
                status if status.success() || cfg!(unix) && status.code().is_some() => break status,
                _ => kills += 1,
            }
            child = if kills % 5 == 0 { start(&scratch, "resume fit") } else { start_fitting(&scratch, "resume fit") };
        };
        assert!(status.success(), "{:?}", child.wait_with_output());
        assert_same_results(&scratch, ["whole", "fit"], "after kills");
    }
    assert!(
        !std::fs::read_dir(scratch.path().join("fit")).unwrap().any(|entry| format!("{entry:?}").contains("partial-"))
    );
}

#[test]
#[cfg(unix)]
fn signals_leave_a_checkpoint_and_two_runs_never_share_a_folder() {
    let scratch = Scratch::with_simulated_cells();
    let mut arguments = format!("{FIT} --ess 1000000 --max-time 1min");
    for signal in ["INT", "TERM"] {
        let child = start_fitting(&scratch, &arguments);
        assert!(scratch.run(&format!("{FIT} --force"), 2).contains("another run is writing to fit"));
        let kill = format!("kill -{signal} {}", child.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(4));
        assert!(String::from_utf8_lossy(&output.stderr).contains("`lagwalk resume fit`"));
        assert!(checkpoint(&scratch).is_file());
        arguments = "resume fit --max-time 1min".into();
    }
    assert!(scratch.run(FIT, 2).contains("holds an unfinished fit"));
}

fn checkpoint(scratch: &Scratch) -> PathBuf {
    let mut files =
        std::fs::read_dir(scratch.path().join("fit/checkpoint")).unwrap().map(|entry| entry.unwrap().path());
    files.find(|file| file.file_name().unwrap().to_string_lossy().starts_with("run-1-")).unwrap()
}

#[test]
fn a_time_limit_leaves_results_and_a_checkpoint_and_a_finished_fit_extends() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(&format!("{FIT} --out whole"), 0);
    assert!(scratch.run(&format!("{FIT} --max-time 1ns --checkpoint-every 50ms"), 4).contains("time limit"));
    assert_eq!(scratch.json("fit/run.json")["convergence"]["converged"], false);
    scratch.run("resume fit --max-time 1ns", 4);
    // The inputs are found from another directory too.
    assert!(scratch.command("resume .").current_dir(scratch.path().join("fit")).output().unwrap().status.success());
    assert_same_results(&scratch, ["whole", "fit"], "after a time limit");

    assert!(scratch.run("resume fit --ess 100", 2).contains("only extend"));
    for folder in ["fit", "whole"] {
        scratch.run(&format!("resume {folder} --ess 2500"), 0);
        let run = scratch.json(&format!("{folder}/run.json"));
        let quantities = run["convergence"]["quantities"].as_object().unwrap();
        assert!(quantities.values().all(|quantity| quantity["ess_bulk"].as_f64().unwrap() >= 2500.0));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_named_and_loses_nothing() {
    let scratch = Scratch::with_simulated_cells();
    scratch.run(&format!("{FIT} --out whole"), 0);
    scratch.run(&format!("{FIT} --max-time 1ns"), 4);
    let before = (results(&scratch.path().join("fit")), std::fs::read(checkpoint(&scratch)).unwrap());

    std::os::unix::fs::symlink("/dev/full", checkpoint(&scratch).with_extension("partial")).unwrap();
    let printed = scratch.run("resume fit --max-time 1ns", 1);
    assert!(printed.contains("No space left on device") && printed.contains("`lagwalk resume fit`"), "{printed}");
    // No file may pass 10 kB, so now it is the results that don't fit.
    let limited = ["-c", "trap '' XFSZ; ulimit -f 20; exec \"$0\" resume fit", env!("CARGO_BIN_EXE_lagwalk")];
    let output = std::process::Command::new("sh").args(limited).current_dir(scratch.path()).output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("can't write"),
        "{output:?}"
    );

    assert!(before == (results(&scratch.path().join("fit")), std::fs::read(checkpoint(&scratch)).unwrap()));
    scratch.run("resume fit", 0);
    assert_same_results(&scratch, ["whole", "fit"], "after a full disk");
}

#[test]
fn a_run_whose_gpu_is_lost_goes_on_on_the_cpu() {
    struct Saboteur(Checkpoints, Option<Gpu>, AtomicUsize);

    impl Listener for Saboteur {
        fn hear(&self, progress: Progress) {
            match (progress, &self.1) {
                (Progress::WarmingUp(_), _) => _ = self.2.fetch_add(1, Relaxed),
                (Progress::Sampling { .. }, gpu) => gpu.iter().for_each(Gpu::disconnect),
            }
        }

        fn checkpoints(&self) -> Option<&Checkpoints> {
            Some(&self.0)
        }
    }

    let (scratch, Some(gpu)) = (Scratch::new(), gpu()) else { return };
    let target = Model::compile(&Document::from_text("model", "parameters.x = 'normal(3, 2)'")).unwrap().target;
    let sample = |device: &Device, doomed, walkers| {
        let listener = Saboteur(Checkpoints::new(scratch.path().into(), Duration::ZERO), doomed, 0.into());
        let settings = Settings { walkers: Some(walkers), ess: 20_000.0, ..Settings::with_seed(1) };
        (target.sample(device, settings, &Default::default(), &listener), listener.2.into_inner())
    };
    let error = sample(&Device::Gpu(gpu.clone()), Some(gpu), 64).0.unwrap_err();
    assert!(matches!(error, Error::Gpu(_)) && error.to_string().contains("lost"), "{error}");

    let (sampled, warm_up_reports) = sample(&Device::cpu(), None, 128);
    let posterior = sampled.unwrap().posterior;
    assert!(warm_up_reports == 0 && posterior.verdict.converged && posterior.draws.layout().walkers() == 64);
    assert!((posterior.summaries[0].spread.mean - 3.0).abs() < 4.0 * 2.0 / 20_000_f64.sqrt());
}

#[test]
fn changed_inputs_and_damaged_checkpoints_are_refused_with_nothing_lost() {
    let scratch = Scratch::with_simulated_cells();
    assert!(scratch.run("resume simulated", 2).contains("holds no checkpoint"));
    scratch.run(&format!("{FIT} --max-time 1ns"), 4);
    let (rates, summary) = (scratch.read("simulated/death_rates.csv"), scratch.read("fit/summary.csv"));
    scratch.write("simulated/death_rates.csv", &rates.replacen("0.0", "0.1", 1));
    assert!(scratch.run("resume fit", 2).contains("death_rates.csv: has changed since the fit began"));
    scratch.write("simulated/death_rates.csv", &rates);

    let (path, sound) = (checkpoint(&scratch), std::fs::read(checkpoint(&scratch)).unwrap());
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for damaged in [&flipped, &sound[..sound.len() - 100], &[]] {
        std::fs::write(&path, damaged).unwrap();
        assert!(scratch.run("resume fit", 2).contains("is damaged"));
    }
    assert_eq!(scratch.read("fit/summary.csv"), summary);
    std::fs::remove_file(path).unwrap();
    scratch.run("resume fit", 0);
}
