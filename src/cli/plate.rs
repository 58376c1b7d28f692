//! `lagwalk plate`.

use std::path::PathBuf;
use std::time::Instant;

use lagwalk::backend::Device;
use lagwalk::ensemble::sampler;
use lagwalk::error::{Error, Result};
use lagwalk::input::{PlateMap, Readings, listed, read_readings};
use lagwalk::plate::{Circuit, Delay, Options, Plate, PlateJob, Reporter, Selection, Subject};
use lagwalk::store::{FIT_FILES, Folder, RunRecord, contrasts_of, write_plate_fit};
use serde_json::json;

use super::fit::{OutputFlags, SamplerFlags, arguments};
use super::show::{note, say};
use super::show_plate::{left_out, show_fit};
use super::{Ending, show};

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
    /// Exit with status 5 if the fit check fails
    #[arg(long)]
    strict: bool,
    #[command(flatten, next_help_heading = "Wells and times")]
    selection: Selection,
    #[command(flatten, next_help_heading = "Method")]
    model: Options,
    #[command(flatten)]
    moves: sampler::Options,
    #[command(flatten)]
    sampler: SamplerFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub fn run(self) -> Result<Ending> {
        let began = Instant::now();
        let (readings, map) = (read_readings(&self.readings)?, PlateMap::read(&self.layout)?);
        let (subject, settings) = (self.subject(&readings, &map)?, self.sampler.settings());
        let variables = subject.variables();
        let plate = Plate::prepare(&readings, &map, &variables, &self.selection)?;
        let job = PlateJob::new(&plate, &subject, self.model, settings.seed)?;
        let target = job.targets().next().expect("a plate has a group");
        if self.output.print_shaders {
            say(target.shaders(&settings, &self.moves)?);
            return Ok(Ending::Done);
        }
        let device = Device::open(self.sampler.device, target.operations(&self.moves))?;
        let walkers = target.layout(&device, &settings, &self.moves)?.walkers();

        let window_origin =
            if self.selection.from.and(self.selection.until).is_some() { "as given" } else { "from the growth curves" };
        let plan = format!(
            "Read {}; {}.\n{}\nWindow: {}, {window_origin}.\n{}Fitting {} wells with {walkers} walkers on {device}.",
            readings.layout,
            readings.listing(),
            plate.corrections.join("\n"),
            plate.window,
            left_out(&job.exclusions()),
            plate.wells(),
        );
        if self.output.dry_run {
            say(format_args!("{plan}\nPriors: {:#}\nModel: {:#}", job.priors(), job.formulas()));
            return Ok(Ending::Done);
        }
        let folder = Folder::claim(&self.output.out, FIT_FILES, self.output.force)?;
        note(plan);

        let circuit_file =
            if let Subject::Circuit(circuit, _) = &subject { Some(circuit.source().clone()) } else { None };
        let record = RunRecord {
            command: "plate",
            arguments: arguments(),
            inputs: [readings.source, map.source].into_iter().chain(circuit_file).collect(),
            data: json!({
                "read_as": readings.layout,
                "variables": variables,
                "selection": self.selection,
                "wells": plate.wells(),
                "window": plate.window,
                "corrections": plate.corrections,
                "exclusions": job.exclusions(),
            }),
            model: json!({ "formulas": job.formulas(), "likelihood": self.model.likelihood, "residuals": self.model.residuals, "options": self.moves }),
            priors: job.priors(),
            settings,
            device,
            setup_seconds: began.elapsed().as_secs_f64(),
        };
        let fit = show::with_progress(|listener| job.fit(&record.device, settings, &self.moves, listener))?;
        let contrasts = contrasts_of(&fit.groups);
        let ending = show_fit(&fit, &contrasts).unless_poor_fit(!fit.passes_check(), self.strict);
        write_plate_fit(folder, &record, &variables, &job.exclusions(), (&fit, &contrasts))?;
        note(format_args!("Results are in {}.", self.output.out.display()));
        Ok(ending)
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
