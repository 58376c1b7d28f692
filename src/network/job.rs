//! A network with the traces that it is to explain.

use std::sync::Arc;

use super::data::block_data;
use super::likelihood::Score;
use super::model::Model;
use super::warm_up::{Sampler, WALKERS_FOR_TWO_TEAMS};
use super::{Network, Options};
use crate::backend::Device;
use crate::cells::Method;
use crate::ensemble::Settings;
use crate::error::{Error, Result};
use crate::gpu::{MOST_VARIABLE_BYTES, variable_bytes};
use crate::input::Traces;
use crate::kernel::{BlockData, Layout};

/// Two full tiles.
const FEWEST_WALKERS: usize = 32;
/// A fit needs about this many times fewer passes than the choice of a device assumes.
const FEWER_PASSES: usize = 4;
/// Threads that keep a large GPU busy, and the most walkers that are worth their work on the host.
const GPU_THREADS: usize = 1 << 16;
const MOST_GPU_WALKERS: usize = 256;

/// A model, and the cells' data as it reads them.
pub(super) struct Problem {
    pub model: Arc<Model>,
    pub data: BlockData,
}

impl Problem {
    pub fn new(network: Network, traces: &[Traces], options: Options) -> Result<Self> {
        let model = Model::new(network, options, traces[0].most_frames())?;
        Ok(Self { data: block_data(&model, traces)?, model: Arc::new(model) })
    }

    /// The same with no counts to sample: exact where they can be summed out, and else rough.
    fn summed(&self, traces: &[Traces], options: Options) -> Result<Self> {
        let marginal = Options { method: Method::Marginal, ..options };
        let mut model = Model::new(self.model.network.clone(), marginal, self.model.most_frames)?;
        model.is_rough = model.samples_counts();
        let data = if options.method == Method::Marginal { self.data.clone() } else { block_data(&model, traces)? };
        Ok(Self { model: Arc::new(model), data })
    }
}

/// A fit that is ready to run.
pub struct NetworkJob {
    pub(super) problem: Problem,
    /// The same with the counts summed out, where the fit itself samples them.
    summed: Option<Problem>,
    pub(super) traces: Vec<Traces>,
}

impl NetworkJob {
    /// Checks that the network can explain the `traces` of its species, which must have the same cells and times.
    pub fn new(network: Network, traces: Vec<Traces>, options: Options) -> Result<Self> {
        let times = |traces: &Traces| {
            Vec::from_iter(
                (0..traces.cells()).flat_map(|cell| traces.of(cell).iter().map(move |frame| (cell, frame.time))),
            )
        };
        if network.unknowns() == 0 {
            return Err(network
                .source()
                .place()
                .error("has nothing to fit: give a parameter a prior, or `per_cell(scale)`"));
        } else if traces.len() != network.species.len() || traces[1..].iter().any(|own| times(own) != times(&traces[0]))
        {
            return Err(Error::Usage("each species needs traces of the same cells at the same times".into()));
        }
        let problem = Problem::new(network, &traces, options)?;
        let summed = problem.model.samples_counts().then(|| problem.summed(&traces, options)).transpose()?;
        Ok(Self { problem, summed, traces })
    }

    /// The network.
    pub fn network(&self) -> &Network {
        &self.problem.model.network
    }

    /// The traces of each species.
    pub fn traces(&self) -> &[Traces] {
        &self.traces
    }

    /// How many numbers of reactions are sampled for each interval. The rest are known or summed out.
    pub fn sampled_counts(&self) -> usize {
        self.problem.model.balance.slots
    }

    pub(super) fn most_summed(&self) -> &Problem {
        self.summed.as_ref().unwrap_or(&self.problem)
    }

    /// What a GPU's thread keeps while it scores a cell. Most of it is each reaction's hazard at each frame.
    fn thread_bytes(&self) -> usize {
        let problems = std::iter::once(&self.problem).chain(&self.summed);
        problems.map(|problem| variable_bytes(&Score(problem.model.clone()))).fold(0, usize::max)
    }

    /// The work of one pass over the fewest walkers that a GPU would speed up, for [`Device::open`].
    pub fn operations(&self) -> usize {
        let Problem { model, data } = &self.problem;
        // Count updates take most of the time, and stay on the CPU.
        let suits_a_gpu = !model.samples_counts() && self.thread_bytes() <= MOST_VARIABLE_BYTES;
        usize::from(suits_a_gpu) * data.blocks() * FEWEST_WALKERS * model.score_needs().operations / FEWER_PASSES
    }

    /// The walkers that a fit would use.
    pub fn layout(&self, device: &Device, settings: &Settings) -> Result<Layout> {
        let data = &self.problem.data;
        if matches!(device, Device::Gpu(_))
            && let needed = self.thread_bytes()
            && needed > MOST_VARIABLE_BYTES
        {
            return Err(Error::Usage(format!(
                "these frames and reactions need {needed} bytes in each thread, over a GPU's limit of {MOST_VARIABLE_BYTES}; use --device cpu"
            )));
        }
        let filling = (GPU_THREADS / data.blocks() + 1).next_multiple_of(WALKERS_FOR_TWO_TEAMS).min(MOST_GPU_WALKERS);
        settings.layout(FEWEST_WALKERS, if device.is_hardware_gpu() { filling } else { FEWEST_WALKERS })
    }

    /// The WGSL of every kernel of a fit.
    pub fn shaders(&self, settings: &Settings) -> Result<String> {
        let device = Device::cpu();
        Ok(Sampler::new(self, &device, self.layout(&device, settings)?, settings.seed)?.teams[0].swarm.shaders())
    }
}
