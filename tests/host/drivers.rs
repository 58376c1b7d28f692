//! What fits do when a GPU's driver misbehaves, with `support/faulty_driver.c` in front of Mesa's software driver.

use std::process::{Command, Output};

use serde_json::json;

use crate::command_line::Scratch;
use crate::support::project_file;

/// So few steps don't converge, which is status 3.
const FIT: &str = "sample model.toml --seed 1 --walkers 32 --steps 16 --checkpoint-every 0s --force";

/// A folder with a small model, and a driver that can be told to fail.
struct Rig(Scratch);

impl Rig {
    /// None if Mesa's software driver isn't installed.
    fn new() -> Option<Self> {
        let scratch = Scratch::new();
        if !scratch.run("devices", 0).contains("llvmpipe") {
            assert!(std::env::var_os("LAGWALK_REQUIRE_GPU").is_none(), "these tests need Mesa's software driver");
            return None;
        }
        let (source, library) = (project_file("tests/support/faulty_driver.c"), scratch.path().join("driver.so"));
        let built = Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).arg("-ldl").status();
        assert!(built.unwrap().success());
        let manifest =
            json!({"file_format_version": "1.0.0", "ICD": {"library_path": library, "api_version": "1.3.0"}});
        scratch.write("driver.json", &manifest.to_string());
        scratch.write("model.toml", "parameters.x = 'normal(3, 2)'");
        Some(Self(scratch))
    }

    /// The exit status and the remarks of a command under this `fault`.
    fn run(&self, arguments: &str, fault: &str) -> (i32, String) {
        let mut command = self.0.command(arguments);
        command.env("VK_DRIVER_FILES", self.0.path().join("driver.json")).env("FAULT", fault);
        let Output { status, stderr, .. } = command.output().unwrap();
        (status.code().unwrap(), String::from_utf8(stderr).unwrap())
    }

    fn summary(&self) -> String {
        self.0.read("fit/summary.csv")
    }
}

/// The first buffers hold the uploads. The later ones span a download for a checkpoint, and a batch.
#[test]
fn work_that_is_dropped_in_silence_never_changes_the_results() {
    let Some(rig) = Rig::new() else { return };
    let fit = format!("{FIT} --device gpu");
    assert_eq!(rig.run(&fit, "").0, 3);
    let (sound, mut caught) = (rig.summary(), 0);
    for buffer in (1..=8).chain(61..=78) {
        let (status, remarks) = rig.run(&fit, &format!("drop {buffer}"));
        // Some buffers hold only barriers.
        assert!(
            status == 3 && rig.summary() == sound || status == 1 && remarks.contains("dropped"),
            "{buffer}: {remarks}"
        );
        caught += usize::from(status == 1);
    }
    assert!(caught >= 13, "{caught}");
}

#[test]
fn a_lost_device_ends_the_fit_with_a_checkpoint() {
    let Some(rig) = Rig::new() else { return };
    for fault in ["submit 1", "wait 1", "submit 30", "wait 30"] {
        let (status, remarks) = rig.run(&format!("{FIT} --device gpu"), fault);
        assert!(status == 1 && remarks.contains("was lost") && !remarks.contains("panicked"), "{fault}: {remarks}");
        rig.0.run("resume fit --device cpu", 3);
    }
}

/// The driver takes under a second for 200 workgroups, and this fit's longest batch has more.
#[test]
fn a_slow_card_is_never_kept_busy_for_long() {
    let Some(rig) = Rig::new() else { return };
    let fit = "sample model.toml --seed 1 --walkers 32 --steps 128 --ess 100000 --device gpu --force";
    assert_eq!(rig.run(fit, "").0, 3);
    let quick = rig.summary();
    let (status, remarks) = rig.run(fit, "slow 200");
    assert!(status == 3 && rig.summary() == quick, "{remarks}");
}

/// The first pipeline is built when the device is opened.
#[test]
fn auto_takes_the_cpu_if_a_shader_fails_to_build() {
    let Some(rig) = Rig::new() else { return };
    let rows = (0..2000).map(|row| format!("{}\n", f64::from(row % 7) / 7.0));
    rig.0.write("data.csv", &String::from_iter(["y\n".to_owned()].into_iter().chain(rows)));
    rig.0.write(
        "model.toml",
        "data = 'data.csv'\nparameters.x = 'normal(0, 1)'\nobserve.y = 'student_t(4, sin(x * y) + x, 1)'",
    );
    assert!(rig.run(&format!("{FIT} --dry-run"), "").0 == 0 && rig.run(&format!("{FIT} --device cpu"), "").0 == 3);
    let of_cpu = rig.summary();
    for (fault, words) in [("build 1", "falls back to the CPU"), ("build 3", "A shader failed to build")] {
        let (status, remarks) = rig.run(FIT, fault);
        assert!(status == 3 && remarks.matches(words).count() == 1, "{fault}: {remarks}");
        assert!(rig.0.json("fit/run.json")["device"].as_str().unwrap().starts_with("cpu") && rig.summary() == of_cpu);
    }

    assert_eq!(rig.run(&format!("{FIT} --max-time 1ns"), "").0, 4);
    assert!(rig.0.json("fit/run.json")["device"].as_str().unwrap().starts_with("gpu"));
    let (status, remarks) = rig.run("resume fit", "build 2");
    assert!(status == 3 && remarks.contains("A shader failed to build"), "{remarks}");
    assert_eq!(rig.run(&format!("{FIT} --device gpu"), "build 2").0, 1);
}

#[test]
fn listing_adapters_heeds_wgpus_variable_and_needs_no_desktop() {
    let Some(Rig(scratch)) = Rig::new() else { return };
    let listed = |backend| scratch.run_with("devices", 0, &[("WGPU_BACKEND", backend)]);
    assert!(listed("vulkan").contains("gpu:0"));
    assert!(listed("metal").contains("No adapter can be used.\nWGPU_BACKEND=metal"));

    let remarks = |level| {
        let mut command = scratch.command("devices");
        String::from_utf8(command.env_remove("XDG_RUNTIME_DIR").env("VK_LOADER_DEBUG", level).output().unwrap().stderr)
    };
    assert_eq!(remarks("").unwrap(), "");
    assert!(remarks("driver").unwrap().contains("lvp"), "the loader's own remarks must get through");
}
