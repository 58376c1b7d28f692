//! A job that is too large for the process's memory is refused with its size.

use lagwalk::backend::{Device, Swarm};
use lagwalk::kernel::{Layout, Shape};
use lagwalk::math::random::Seed;

#[test]
fn walkers_that_no_machine_could_hold_are_refused() {
    let shape = Shape { layout: Layout::new(4, 65_536), rows: 1000, globals: 0, table: 0, sums: 0 };
    let refusal = Swarm::new(&Device::cpu(), shape, vec![[]; 1_000_000].into_iter().collect(), Seed(1)).err().unwrap();
    assert!(refusal.to_string().contains("needs about 262144.0 GB more") && refusal.status() == 2, "{refusal}");
}

/// The first two fits lack room for their cells' records, and the others for their draws.
#[cfg(target_os = "linux")]
#[test]
fn every_kind_of_fit_heeds_a_ulimit() {
    use crate::command_line::Scratch;

    let scratch = Scratch::new();
    std::fs::copy(
        crate::support::project_file("examples/networks/birth_death.toml"),
        scratch.path().join("network.toml"),
    )
    .unwrap();
    scratch.write(
        "model.toml",
        &String::from_iter((0..40).map(|index| format!("parameters.x{index} = 'normal(0, 1)'\n"))),
    );
    scratch.run("simulate cells --cells 400 --frames 12 --seed 1 --out cells", 0);
    scratch.run("simulate cells --cells 8 --frames 12 --seed 1 --out few", 0);
    scratch.run("simulate network network.toml --cells 600 --frames 12 --seed 1 --out network", 0);
    scratch.run("simulate plate --seed 1 --out plate", 0);
    for fit in [
        "cells cells/traces.csv --death-rate 0.015",
        "network network.toml network/traces.csv",
        "cells few/traces.csv --death-rate 0.015 --pooling none",
        "sample model.toml",
        "plate plate/readings.csv --layout plate/layout.csv --density OD600 --channel reporter --inducer dose \
         --blank sample=blank",
    ] {
        let script = format!("ulimit -v 700000; exec \"$0\" {fit} --walkers 65536 --device cpu --max-time 1s");
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_lagwalk")]).current_dir(scratch.path());
        let output = command.env("RAYON_NUM_THREADS", "2").output().unwrap();
        let remarks = String::from_utf8(output.stderr).unwrap();
        let names_the_size = remarks.contains("this job needs about") && remarks.contains("B more memory");
        assert!(output.status.code() == Some(2) && names_the_size, "{fit}: {remarks}");
    }
}
