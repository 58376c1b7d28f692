//! Brings the walkers to the posterior, and tunes the guides and the joint moves on the way.

use serde::{Deserialize, Serialize};

use super::guide_fit::Observations;
use super::imaging::Knob;
use super::joint::{GainLaw, JointMove, Target};
use super::ridge::Ridge;
use super::shared::{Axis, Shared};
use super::survey::Survey;
use super::sweep::{CellMove, Sampler};
use super::{Method, Pooling};
use crate::ensemble::{Draws, Run};
use crate::error::Result;

use CellMove::{DifferentialEvolution, Guided, GuidedStep, Stretch};

/// Guided draws mix fastest. The other moves reach what a guide misses.
const TUNED_MOVES: &[CellMove] = &[Guided, Guided, Guided, DifferentialEvolution, Guided, Guided, Guided, Stretch];
/// With more parameters or no population, a cell's law is further from normal.
const CAUTIOUS_MOVES: &[CellMove] = &[Guided, GuidedStep, Guided, DifferentialEvolution, Guided, GuidedStep, Stretch];

/// A window gathers at most one sweep in this many for the guides.
pub(super) const LEAST_WINDOW: usize = 4;
const FIRST_WINDOW: usize = 16;
/// Few cells make a posterior far from normal, whose slow directions a short window can miss.
/// So the last window has at least this many sweeps of a cell, or 128 sweeps.
const LEAST_CELL_SWEEPS: usize = 4096;
const LAST_WINDOW: usize = 2048;
/// Shared states kept from a window, to fit the joint moves to.
const KEPT_STATES: usize = 4096;
/// Near the best rate for a random walk in a few dimensions.
const JOINT_ACCEPTANCE: f64 = 0.3;

/// How far warm-up has come. Its loops count here, so that they can be entered again after a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct WarmUp {
    stage: Stage,
    /// The share of cells that were unsettled after each round of settling.
    pub unsettled: Vec<f64>,
    window: Option<Window>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum Stage {
    #[default]
    Settling,
    /// In a window of this many sweeps.
    Tuning(usize),
    /// The same, with the counts sampled.
    SamplingCounts(usize),
    Done,
}

/// What a window of sweeps showed.
#[derive(Serialize, Deserialize)]
pub(super) struct Window {
    /// The shared coordinates, and the cells' average delay.
    draws: Draws,
    /// Shared states from after its first quarter.
    states: Vec<Shared>,
    observations: Observations,
    /// The imaging that the observed cells were carried to.
    reference: Option<Shared>,
    /// The share of cells whose walkers are still on their way.
    pub unsettled: f64,
}

impl Sampler<'_> {
    /// The cycle of cell moves after settling.
    pub fn tuned_moves(&self) -> &'static [CellMove] {
        let is_near_normal = self.model.parameters.len() <= 3 && self.model.options.pooling != Pooling::None;
        if is_near_normal { TUNED_MOVES } else { CAUTIOUS_MOVES }
    }

    /// Warms up with the counts summed out, which is quicker, then starts to sample them if the method does.
    pub fn warm_up(&mut self, run: &mut Run<'_>) -> Result<()> {
        loop {
            self.warm_up.stage = match self.warm_up.stage {
                Stage::Settling => {
                    self.settle(run)?;
                    if self.model.options.pooling == Pooling::Complete && self.law_move.is_none() {
                        self.fit_law_move(&self.states());
                    }
                    Stage::Tuning(FIRST_WINDOW)
                }
                Stage::Tuning(sweeps) => match (self.tune(run, sweeps)?, self.model.options.method) {
                    (false, _) => Stage::Tuning(2 * sweeps),
                    (true, Method::Marginal) => Stage::Done,
                    (true, Method::Gibbs) => self.start_sampling_counts().map(|()| Stage::SamplingCounts(sweeps))?,
                },
                Stage::SamplingCounts(sweeps) => {
                    self.window(run, self.tuned_moves(), sweeps, false)?;
                    Stage::Done
                }
                Stage::Done => return Ok(()),
            };
        }
    }

    /// Refits the moves to a window of `sweeps`. Returns whether that was the last one needed.
    fn tune(&mut self, run: &mut Run<'_>, sweeps: usize) -> Result<bool> {
        let Window { draws, states, .. } =
            self.window(run, self.tuned_moves(), sweeps, self.model.options.pooling != Pooling::Complete)?;
        if run.is_out_of_time() {
            return Ok(true);
        }
        self.fit_law_move(&states);
        if self.model.imaging.is_some() {
            self.refit_imaging(&states);
        }
        let is_long_enough = sweeps > FIRST_WINDOW && sweeps >= (LEAST_CELL_SWEEPS / self.cells).min(128);
        Ok(is_long_enough && draws.settled_time().is_some() || sweeps == LAST_WINDOW)
    }

    /// Each walker's shared state.
    pub fn states(&self) -> Vec<Shared> {
        self.populations.iter().map(|population| population.shared.clone()).collect()
    }

    /// The offset and the noise move with the laws, because they trade off against the delay.
    pub fn fit_law_move(&mut self, states: &[Shared]) {
        let mut axes = Axis::all(self.model);
        axes.retain(|&axis| axis != Axis::Knob(Knob::FrameNoise));
        let step = self.law_move.as_ref().map_or(0.5, |joint| joint.step);
        if self.model.options.pooling != Pooling::None {
            self.law_move = Some(JointMove {
                target: Target::fitted(axes, Ridge::of(self.model), states, self.populations.len()),
                step,
            });
        }
    }

    pub fn fit_imaging_moves(&mut self, states: &[Shared]) {
        let mut knobs = Axis::all(self.model);
        knobs.retain(|axis| matches!(axis, Axis::Knob(_)));
        let knobs = (!knobs.is_empty()).then(|| Target::fitted(knobs, None, states, self.populations.len()));
        let targets = knobs.into_iter().chain(self.gain_law.is_some().then_some(Target::Gains));
        let steps = self.imaging_moves.iter().map(|joint| joint.step).chain(std::iter::repeat(0.5));
        self.imaging_moves = targets.zip(steps).map(|(target, step)| JointMove { target, step }).collect();
    }

    /// Surveys the centre of the posterior that `states` and the guides show.
    fn refit_imaging(&mut self, states: &[Shared]) {
        let shared = Shared::average(self.model, states.iter());
        let survey = Survey::take(&self.job.cells, self.model, &shared, &mut self.swarm);
        self.gain_law = (self.model.gains() > 0)
            .then(|| GainLaw::new(&survey, Ridge::of(self.model), &shared, &states[states.len() / 3..]));
        self.fit_imaging_moves(states);
    }

    /// Sweeps while tuning the joint moves' steps, then refits the guides if asked to.
    pub fn window(&mut self, run: &mut Run<'_>, moves: &[CellMove], sweeps: usize, fit_guides: bool) -> Result<Window> {
        let (layout, record, axes) = (self.swarm.layout(), self.model.record(), Axis::all(self.model));
        // Walkers differ in their imaging, so the guides are fitted to cells that were carried to a common one.
        let is_carried = !self.imaging_moves.is_empty();
        let first_row = if is_carried { record.proposal() } else { 0 };
        let mut window = self.warm_up.window.take().unwrap_or_else(|| Window {
            draws: Draws::new(layout, axes.len() + 1),
            states: Vec::new(),
            observations: Observations::new(record, first_row, self.cells, layout.walkers()),
            reference: None,
            unsettled: 0.0,
        });
        let wanted = if fit_guides { window.observations.sweeps_wanted().min(sweeps / LEAST_WINDOW) } else { 0 };
        let spacing = (sweeps / (2 * wanted.max(1))).max(1);
        let state_spacing = (sweeps * layout.walkers() / KEPT_STATES).clamp(1, sweeps / LEAST_WINDOW);
        for left in (0..sweeps - window.draws.steps()).rev() {
            self.warm_up.window = Some(window);
            run.checkpoint(self)?;
            window = self.warm_up.window.take().expect("a window is under way");
            if run.is_out_of_time() {
                return Ok(window);
            }
            let gain = 1.5 / ((sweeps - left) as f64).sqrt();
            self.sweep(moves[self.sweeps % moves.len()], |JointMove { step, .. }, acceptance| {
                *step = (*step * (gain * (acceptance - JOINT_ACCEPTANCE)).exp()).min(1.0);
            })?;
            window.draws.push(|axis, walker| match (axes.get(axis), &self.populations[walker]) {
                (Some(&axis), population) => population.shared.get(axis),
                (None, population) => population.average_delay,
            });
            if left % state_spacing == 0 && 4 * left < 3 * sweeps {
                window.states.extend(self.states());
            }
            if left % spacing == 0 && left / spacing < wanted {
                let states = self.states();
                let Shared { knobs, gains, .. } =
                    window.reference.get_or_insert_with(|| Shared::average(self.model, states.iter()));
                if is_carried {
                    let common = |one: &Shared| Shared { laws: one.laws.clone(), knobs: *knobs, gains: gains.clone() };
                    self.carry_to(&states.iter().map(common).collect::<Vec<_>>())?;
                }
                window.observations.gather(self.swarm.records()?, |walker| states[walker].laws.clone());
            }
            run.warmed_up_for(1);
        }
        if let Some(reference) = window.reference.take() {
            window.unsettled = window.observations.fit(self.model, &mut self.swarm);
            self.reference = reference;
        }
        Ok(window)
    }
}
