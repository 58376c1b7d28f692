//! Cells and a model, ready to fit.

use super::data::given_or;
use super::imaging::{Imaging, Knob};
use super::likelihood::score_needs;
use super::looks_exact::evidence_of_noise;
use super::model::Model;
use super::start::Rough;
use super::sweep::Sampler;
use super::{Cells, Method, Observation, Options, Setting};
use crate::backend::{Device, Pass, Swarm};
use crate::cluster::Ranks;
use crate::ensemble::{Run, Settings};
use crate::error::{Error, Result};
use crate::kernel::{Layout, Needs};

/// Four ensembles of eight, which fill two tiles. More only lengthen warm-up on a CPU.
const FEWEST_WALKERS: usize = 32;
/// Beyond this the CPU's updates of the laws set the pace.
const MOST_GPU_WALKERS: usize = 1024;
/// On a GPU, the walkers times the root of the cells. Until about 100,000 cells, more walkers cost little time.
const GPU_FILLING: usize = 12_000;
/// A fit of counts takes this many times fewer passes than other fits, so a GPU needs that much more work in each.
const BREVITY_OF_COUNTS: usize = 4;

/// Cells and a model, ready to fit.
#[derive(Clone, Debug)]
pub struct CellsJob {
    /// With counts, in molecules.
    pub(super) cells: Cells,
    pub(super) model: Model,
    pub(super) rough: Vec<Rough>,
    pub(super) typical: Rough,
    choice: Option<String>,
}

impl CellsJob {
    /// Settles what the values are and sets up the model, scaling its priors to the data where they call for it.
    pub fn new(mut cells: Cells, mut options: Options) -> Result<Self> {
        if given_or(options.scale, 1.0) <= 0.0 {
            return Err(Error::Usage("--scale must be above zero".into()));
        }
        let mut choice = None;
        if options.observation == Observation::Auto {
            let doubt = doubt_of_counts(&cells, &options)?;
            options.observation = if doubt.is_some() { Observation::Fluorescence } else { Observation::Counts };
            choice = Some(match doubt {
                Some(doubt) => format!("Taking the values as fluorescence, because {doubt}."),
                None => "Taking the values as exact counts: they are whole numbers that scatter as counts do.".into(),
            });
        }
        let imaging = if options.observation == Observation::Fluorescence {
            Some(Imaging::new(&options, cells.traces())?)
        } else if let Some(flag) = flag_for_fluorescence(&options) {
            return Err(Error::Usage(format!("{flag} needs --observation fluorescence")));
        } else {
            cells = cells.into_molecules(options.scale, options.offset)?;
            None
        };
        let offset = imaging.as_ref().map_or(0.0, |imaging| Knob::Offset.value(&imaging.start));
        let rough = Rough::of_each(&cells, &options, offset);
        let typical = Rough::typical(&rough);
        Ok(Self { model: Model::new(options, &cells, &typical, imaging)?, cells, rough, typical, choice })
    }

    /// The same model for a variant of this job's [`Self::cells`].
    pub fn with_cells(&self, cells: Cells) -> Result<Self> {
        let mut options = self.model.options.clone();
        if self.model.imaging.is_none() {
            (options.scale, options.offset) = (None, None);
        }
        Self::new(cells, options)
    }

    /// The cells.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// The options, with the observation settled.
    pub fn options(&self) -> &Options {
        &self.model.options
    }

    /// Whether zeros are taken as clipped readings.
    pub fn is_clipped(&self) -> bool {
        self.model.imaging.as_ref().is_some_and(|imaging| imaging.clip.is_some())
    }

    /// What the user should know of how the values are taken, in sentences.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::from_iter(self.choice.clone());
        if let Some(imaging) = &self.model.imaging {
            remarks
                .extend(imaging.clip.map(|clip| format!("Zeros are taken as clipped: any reading under {clip:.2e}.")));
            if imaging.dither > 0.0 {
                let sd = imaging.dither;
                remarks.push(format!(
                    "The baseline has no noise, which the model needs, so noise of sd {sd:.2e} is added."
                ));
            }
            if self.model.gains() == 0
                && self.cells.traces().cells() > 1
                && given_or(self.options().frame_noise, 1.0) > 0.0
            {
                remarks.push("There are over 1,000 frames, so noise that cells share is left out of the model.".into());
            }
        }
        remarks
    }

    /// Each prior, by the name of what it is on.
    pub fn priors(&self) -> serde_json::Value {
        self.model.priors()
    }

    /// The work of one pass over the fewest walkers that a GPU would speed up, for [`Device::open`].
    pub fn operations(&self) -> usize {
        match self.model.options.method {
            Method::Marginal => {
                let brevity = if self.model.imaging.is_some() { 1 } else { BREVITY_OF_COUNTS };
                self.cells.traces().cells() * FEWEST_WALKERS * self.score_needs().operations / brevity
            }
            // The count updates take most of the time, and stay on the CPU.
            Method::Gibbs => 0,
        }
    }

    /// The walkers that a fit would use.
    pub fn layout(&self, device: &Device, settings: &Settings) -> Result<Layout> {
        let filling =
            (GPU_FILLING / self.cells.traces().cells().isqrt()).next_multiple_of(FEWEST_WALKERS).min(MOST_GPU_WALKERS);
        settings.layout(FEWEST_WALKERS, if device.is_hardware_gpu() { filling } else { FEWEST_WALKERS })
    }

    /// The WGSL of every kernel of a fit.
    pub fn shaders(&self, settings: &Settings) -> Result<String> {
        let device = Device::cpu();
        Ok(Sampler::new(self, &device, self.layout(&device, settings)?, settings.seed, Ranks::ALONE)?.swarm.shaders())
    }

    /// For benchmarks: warmed-up walkers, and a pass of each kernel over them. Each ends with a `tally`.
    pub fn kernel_passes(&self, device: &Device) -> Result<(Swarm, Vec<Pass>)> {
        // Near the posterior is near enough for the kernels to take their usual branches.
        let settings = Settings { max_time: Some(std::time::Duration::from_secs(3)), ..Settings::with_seed(0) };
        let mut sampler = Sampler::new(self, device, self.layout(device, &settings)?, settings.seed, Ranks::ALONE)?;
        sampler.warm_up(&mut Run::unsaved(settings, &|_| ()))?;
        let passes = sampler.passes();
        Ok((sampler.swarm, passes))
    }

    pub(super) fn score_needs(&self) -> Needs {
        let traces = self.cells.traces();
        score_needs(&self.model, (traces.frames() / traces.cells()).max(self.model.gains()))
    }
}

fn flag_for_fluorescence(options: &Options) -> Option<&'static str> {
    let flags = [
        ("--scale fit", options.scale == Some(Setting::Fit)),
        ("--offset fit", options.offset == Some(Setting::Fit)),
        ("--frame-noise", options.frame_noise.is_some_and(|noise| noise != Setting::Given(0.0))),
    ];
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

/// Why the values shouldn't be taken as exact counts, if there is a reason.
fn doubt_of_counts(cells: &Cells, options: &Options) -> Result<Option<String>> {
    if let Some(flag) = flag_for_fluorescence(options) {
        return Ok(Some(format!("{flag} asks for it")));
    }
    let (offset, scale) = (given_or(options.offset, 0.0), given_or(options.scale, 1.0));
    let is_whole = |value: f64| ((value - offset) / scale - ((value - offset) / scale).round()).abs() < 1e-6;
    if !cells.traces().values().all(is_whole) {
        return Ok(Some("they aren't whole numbers of molecules".into()));
    }
    let counts = if (offset, scale) == (0.0, 1.0) { cells } else { &cells.converted(offset, scale)? };
    counts.fault_as_counts().map_or_else(|| evidence_of_noise(counts, options), |fault| Ok(Some(fault)))
}
