//! Tests that run on both back ends.
//!
//! With no adapter, GPU tests show as ignored, unless `LAGWALK_REQUIRE_GPU` is set: then they fail.
//! Tests that read other people's data, or calibrate at length, are always ignored; `--include-ignored` runs them.

/// Prints a figure that the docs quote, if `LAGWALK_SHOW_FIGURES` is set.
macro_rules! measured {
    ($($text:tt)*) => {
        if std::env::var_os("LAGWALK_SHOW_FIGURES").is_some() {
            println!($($text)*);
        }
    };
}

mod back_ends;
mod cell_calibration;
mod cell_models;
mod cells;
mod convolution;
mod formulas;
mod language;
mod many_cells;
mod moves;
mod network;
mod plate;
mod sampler;
#[path = "../support/mod.rs"]
mod support;

use std::sync::LazyLock;

use lagwalk::backend::{Device, DeviceChoice};
use lagwalk::gpu::Adapter;
use libtest_mimic::{Arguments, Trial};

static GPU: LazyLock<Device> = LazyLock::new(|| Device::open(DeviceChoice::Gpu, 0).unwrap());

/// The tests gathered so far.
struct Suite {
    trials: Vec<Trial>,
    skips_gpu: bool,
    ignores: bool,
}

impl Suite {
    fn on_cpu(&mut self, name: &str, test: impl FnOnce(&Device) + Send + 'static) {
        self.add(format!("{name}::cpu"), false, move || test(&Device::cpu()));
    }

    fn on_gpu(&mut self, name: &str, test: impl FnOnce(&Device) + Send + 'static) {
        self.add(format!("{name}::gpu"), self.skips_gpu, move || test(&GPU));
    }

    fn on_both(&mut self, name: &str, test: impl FnOnce(&Device) + Clone + Send + 'static) {
        self.on_cpu(name, test.clone());
        self.on_gpu(name, test);
    }

    /// Marks the tests that `register` adds as ignored.
    fn on_request(&mut self, register: impl FnOnce(&mut Self)) {
        self.ignores = true;
        register(self);
        self.ignores = false;
    }

    fn add(&mut self, name: String, skipped: bool, test: impl FnOnce() + Send + 'static) {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        self.trials.push(trial.with_ignored_flag(skipped || self.ignores));
    }
}

fn main() -> std::process::ExitCode {
    let skips_gpu = std::env::var_os("LAGWALK_REQUIRE_GPU").is_none() && Adapter::all().is_empty();
    let mut suite = Suite { trials: Vec::new(), skips_gpu, ignores: false };
    formulas::register(&mut suite);
    back_ends::register(&mut suite);
    moves::register(&mut suite);
    language::register(&mut suite);
    sampler::register(&mut suite);
    cells::register(&mut suite);
    cell_models::register(&mut suite);
    many_cells::register(&mut suite);
    cell_calibration::register(&mut suite);
    convolution::register(&mut suite);
    network::register(&mut suite);
    plate::register(&mut suite);
    libtest_mimic::run(&Arguments::from_args(), suite.trials).exit_code()
}
