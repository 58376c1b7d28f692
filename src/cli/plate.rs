//! `lagwalk plate`.

use std::path::PathBuf;

use crate::backend::Device;
use crate::ensemble::{Settings, sampler};
use crate::error::{Error, Result};
use crate::input::{PlateMap, Readings, listed, read_readings};
use crate::plate::{Circuit, Delay, Options, Plate, PlateJob, Reporter, Selection, Subject};
use crate::store::{contrasts_of, write_plate_fit};
use serde_json::json;

use super::checks::Checks;
use super::driver::{Description, Driver, Job};
use super::fit::FitFlags;
use super::show_plate::{left_out, show_fit};
use super::{Caller, Ending};

#[derive(clap::Args)]
pub struct Args {
    /// A plate reader's kinetic export, or a tidy table: CSV, text or xlsx
    readings: PathBuf,
    /// The plate map: a table with a row per well, or plate-shaped grids
    #[arg(long, value_name = "MAP")]
    layout: PathBuf,
    /// The channel of cell density, such as OD600
    #[arg(long, value_name = "CHANNEL")]
    density: Option<String>,
    /// The reporter's channel
    #[arg(long, value_name = "CHANNEL")]
    channel: Option<String>,
    /// The plate map's column of doses
    #[arg(long, value_name = "COLUMN")]
    inducer: Option<String>,
    /// The reporter's maturation delay, such as 20min, or fit [default: none]
    #[arg(long, value_name = "TIME|fit")]
    delay: Option<Delay>,
    /// A circuit file, for anything larger than one reporter and one inducer
    #[arg(long, value_name = "FILE", conflicts_with_all = ["channel", "inducer", "delay"])]
    circuit: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Wells and times")]
    selection: Selection,
    #[command(flatten, next_help_heading = "Method")]
    model: Options,
    #[command(flatten)]
    moves: sampler::Options,
    #[command(flatten)]
    flags: FitFlags,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let driver = Driver::new(&self.flags, caller);
        let (readings, map) = (read_readings(&self.readings)?, PlateMap::read(&self.layout)?);
        let subject = self.subject(&readings, &map)?;
        let plate = Plate::prepare(&readings, &map, &subject.variables(), &self.selection)?;
        let job = PlateJob::new(&plate, &subject, self.model, driver.settings.seed)?;
        let read = Read { args: &self, readings: &readings, map: &map, subject: &subject, plate: &plate, job: &job };
        driver.fit(&read, |fit| {
            let fitted = job.fit(fit.device(), fit.settings(), &self.moves, fit)?;
            let contrasts = contrasts_of(&fitted.groups);
            let ending = show_fit(caller, &fitted, &contrasts);
            fit.stage(|folder, record| {
                write_plate_fit(folder, record, &subject.variables(), &job.exclusions(), (&fitted, &contrasts))
            })?;
            let is_undetermined = fitted.groups.iter().any(|group| !group.undetermined.is_empty());
            Ok(fit.judged(ending, Checks { misfits: !fitted.passes_check(), is_undetermined }))
        })
    }

    fn subject(&self, readings: &Readings, map: &PlateMap) -> Result<Subject> {
        if let Some(path) = &self.circuit {
            let circuit = Circuit::read(path)?;
            let variables = circuit.variables(self.density.as_deref())?;
            return Ok(Subject::Circuit(Box::new(circuit), variables));
        }
        match (self.density.clone(), self.channel.clone(), self.inducer.clone()) {
            (Some(density), Some(channel), Some(inducer)) => Ok(Subject::Reporter(Reporter {
                density,
                channel,
                inducer,
                delay: self.delay.unwrap_or(Delay::Known(0.0)),
            })),
            _ => Err(Error::Usage(format!(
                "give --density, --channel and --inducer, or else --circuit; {}, and the map's columns are {}",
                readings.listing(),
                listed(&map.columns)
            ))),
        }
    }
}

/// A job, and all that it was made from.
struct Read<'a> {
    args: &'a Args,
    readings: &'a Readings,
    map: &'a PlateMap,
    subject: &'a Subject,
    plate: &'a Plate,
    job: &'a PlateJob<'a>,
}

impl Read<'_> {
    fn target(&self) -> &sampler::Target {
        self.job.targets().next().expect("a plate has a group")
    }
}

impl Job for Read<'_> {
    fn shaders(&self, settings: &Settings) -> Result<String> {
        self.target().shaders(settings, &self.args.moves)
    }

    fn operations(&self) -> usize {
        self.target().operations(&self.args.moves)
    }

    fn walkers(&self, device: &Device, settings: &Settings) -> Result<usize> {
        self.job.walkers(device, settings, &self.args.moves)
    }

    fn describe(&self) -> Description {
        let Self { args: Args { selection, model, moves, .. }, readings, map, subject, plate, job } = self;
        let circuit_file = if let Subject::Circuit(circuit, _) = subject { Some(circuit.source()) } else { None };
        let window_origin =
            if selection.from.and(selection.until).is_some() { "as given" } else { "from the growth curves" };
        Description {
            command: "plate",
            inputs: [&readings.source, &map.source].into_iter().chain(circuit_file).cloned().collect(),
            words: format!(
                "Read {}; {}.{}\n{}\nWindow: {}, {window_origin}.\n{}That leaves {} wells.",
                readings.layout,
                readings.listing(),
                readings.remark.map_or_default(|remark| format!(" {remark}.")),
                plate.corrections.join("\n"),
                plate.window,
                left_out(&job.exclusions()),
                plate.wells(),
            ),
            data: json!({
                "read_as": readings.layout,
                "variables": subject.variables(),
                "selection": selection,
                "wells": plate.wells(),
                "window": plate.window,
                "corrections": plate.corrections,
                "exclusions": job.exclusions(),
            }),
            model: json!({
                "formulas": job.formulas(),
                "likelihood": model.likelihood,
                "residuals": model.residuals,
                "options": moves,
            }),
            priors: job.priors(),
        }
    }
}
