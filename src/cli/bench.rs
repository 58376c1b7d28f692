//! `lagwalk bench`.

use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::json;

use super::{Caller, Console, Ending, Invocation};
use crate::backend::{Device, DeviceChoice};
use crate::bench::{Workload, workloads, write_model_file};
use crate::error::{Error, Result};
use crate::gpu::Adapter;
use crate::store::SavedFit;

/// Each kernel is repeated for this long, and its median time counts.
const KERNEL_TIME: Duration = Duration::from_millis(200);
const NOISE: &str = "--noise-floor 5 --noise-cv 0.03 --frame-noise 0.05";
const CELLS: &str = "cells @traces.csv --death-rate @death_rates.csv";
const PLATE: &str =
    "plate @readings.csv --layout @layout.csv --blank sample=blank --density OD600 --channel reporter --inducer dose";

#[derive(clap::Args)]
pub struct Args {
    /// The device to time: cpu, gpu, gpu:INDEX or gpu:NAME [default: the CPU and each hardware GPU]
    #[arg(long)]
    device: Option<DeviceChoice>,
    /// The cells in the large fit [default: 1000 on a CPU, 100000 on a GPU]
    #[arg(long, value_name = "N")]
    cells: Option<usize>,
    /// Time only the kernels, or only whole fits
    #[arg(long, value_enum)]
    only: Option<Part>,
    /// Print JSON in place of tables
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Kernels,
    Fits,
}

#[derive(Serialize)]
struct KernelSpeed {
    model: &'static str,
    kernel: String,
    /// Pairs of cell and walker, or steps of a walker.
    items_per_second: f64,
}

#[derive(Serialize)]
struct FitSpeed {
    fit: String,
    converged: bool,
    seconds: f64,
    ess: f64,
    ess_per_second: f64,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let hardware = || Adapter::all().into_iter().enumerate().filter(|(_, adapter)| !adapter.is_software());
        let choices = match self.device {
            None | Some(DeviceChoice::Auto) => [DeviceChoice::Cpu]
                .into_iter()
                .chain(hardware().map(|(index, _)| DeviceChoice::Adapter(index)))
                .collect(),
            Some(choice) => vec![choice],
        };
        let folder = tempfile::tempdir().map_err(Error::writing(&std::env::temp_dir()))?;
        let mut results = Vec::new();
        for choice in choices {
            let device = Device::open(choice, 0)?;
            caller.note(format_args!("Timing {device}."));
            let (mut kernels, mut fits) = (Vec::new(), Vec::new());
            if self.only != Some(Part::Fits) {
                workloads(&device, folder.path()).try_for_each(|workload| time_kernels(workload?, &mut kernels))?;
            }
            if self.only != Some(Part::Kernels) {
                let cells = self.cells.unwrap_or(if device.is_hardware_gpu() { 100_000 } else { 1000 });
                fits = time_fits(caller, choice, cells, folder.path())?;
            }
            if !self.json {
                show(caller, &kernels, &fits);
            }
            results.push(json!({ "device": device.to_string(), "kernels": kernels, "fits": fits }));
        }
        if self.json {
            caller
                .say(format_args!("{:#}", json!({ "lagwalk_version": env!("CARGO_PKG_VERSION"), "devices": results })));
        }
        Ok(Ending::Done)
    }
}

fn time_kernels(Workload { model, mut swarm, passes }: Workload, speeds: &mut Vec<KernelSpeed>) -> Result<()> {
    for pass in passes {
        // The first run may compile a shader.
        swarm.run(&pass.launches)?;
        let (began, mut seconds) = (Instant::now(), Vec::new());
        while began.elapsed() < KERNEL_TIME {
            let start = Instant::now();
            swarm.run(&pass.launches)?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        let items_per_second = pass.items as f64 / crate::math::median(seconds);
        speeds.push(KernelSpeed { model, kernel: pass.name, items_per_second });
    }
    Ok(())
}

/// Times each fit from its files to its report, opening the device included.
fn time_fits(caller: &Caller<'_>, device: DeviceChoice, cells: usize, folder: &Path) -> Result<Vec<FitSpeed>> {
    write_model_file(folder)?;
    let fits = [
        ("40 cells".to_owned(), Some("cells".to_owned()), CELLS),
        (format!("{cells} cells"), Some(format!("cells --cells {cells}")), CELLS),
        ("40 cells, fluorescence".into(), Some(format!("cells {NOISE}")), CELLS),
        ("plate".into(), Some("plate".into()), PLATE),
        ("model file, 1000 rows".into(), None, "sample @model.toml"),
    ];
    let time = |(fit, simulation, command): (String, Option<String>, &str)| {
        if let Some(simulation) = simulation {
            run_quietly(caller, &format!("simulate {simulation} --out @"), folder)?;
        }
        let began = Instant::now();
        let ending = run_quietly(caller, &format!("{command} --device {device} --out @fit"), folder)?;
        let (seconds, estimates) = (began.elapsed().as_secs_f64(), SavedFit::open(&folder.join("fit"))?.estimates());
        let ess = estimates.iter().map(|estimate| estimate.ess).fold(f64::INFINITY, f64::min);
        Ok(FitSpeed { fit, converged: ending == Ending::Done, seconds, ess, ess_per_second: ess / seconds })
    };
    fits.into_iter().map(time).collect()
}

struct Quiet;

impl Console for Quiet {
    fn say(&self, _: &str) {}
    fn note(&self, _: &str) {}
}

/// Runs a `command` in which `@` starts a path within `folder`.
fn run_quietly(caller: &Caller<'_>, command: &str, folder: &Path) -> Result<Ending> {
    let argument = |word: &str| word.strip_prefix('@').map_or(OsString::from(word), |file| folder.join(file).into());
    let invocation = Invocation::parse(command.split(' ').chain(["--seed", "1", "--force"]).map(argument));
    let ending = invocation.map_err(|cause| Error::Usage(cause.to_string()))?.run(Caller::new(&Quiet, caller.stop))?;
    if caller.stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(ending) }
}

fn show(caller: &Caller<'_>, kernels: &[KernelSpeed], fits: &[FitSpeed]) {
    let say = |header: &[&str], rows: Vec<Vec<String>>| {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        if !table.is_empty() {
            caller.say(format_args!("{}\n", table.trim_fmt()));
        }
    };
    let of_kernel = |speed: &KernelSpeed| {
        vec![format!("{}: {}", speed.model, speed.kernel), format!("{:.2}", speed.items_per_second / 1e6)]
    };
    let of_fit = |FitSpeed { fit, converged, seconds, ess, ess_per_second }: &FitSpeed| {
        let name = if *converged { fit.clone() } else { format!("{fit} (not converged)") };
        vec![name, format!("{seconds:.2}"), format!("{ess:.0}"), format!("{ess_per_second:.0}")]
    };
    say(&["Kernel", "millions/s"], kernels.iter().map(of_kernel).collect());
    say(&["Fit", "seconds", "ESS", "ESS/s"], fits.iter().map(of_fit).collect());
}
