//! The first part of warm-up: from rough starting points to near the posterior. No step here need keep it.

use rand::RngExt;
use rayon::prelude::*;

use super::Pooling;
use super::imaging::{Imaging, Knob};
use super::joint::GainLaw;
use super::newton::Picture;
use super::ridge::Ridge;
use super::shared::{Axis, Population, Shared};
use super::survey::Survey;
use super::sweep::CellMove::{DifferentialEvolution, Guided, GuidedStep, Stretch};
use super::sweep::{CellMove, Sampler};
use super::warm_up::LEAST_WINDOW;
use crate::ensemble::Run;
use crate::error::Result;

/// Before there are guides.
const FIRST_MOVES: &[CellMove] = &[DifferentialEvolution, Stretch];
/// While the guides may be poor.
const SETTLING_MOVES: &[CellMove] = &[Guided, DifferentialEvolution, Guided, GuidedStep];
const ROUNDS: std::ops::Range<usize> = 2..64;
/// Among very many cells, a few always look unsettled by chance.
const UNSETTLED_SHARE: f64 = 1e-4;
/// With fewer cells of counts, the laws start within a few sds of their posterior.
const NEWTON_CELLS: usize = 200;
/// Where the model fits badly, Newton steps may never stop jittering.
const LAST_NEWTON_ROUND: usize = 40;
/// Walkers that still lag by this round are stuck in a lesser mode.
const RESCUE_FROM: usize = 6;
/// Cells with several modes never look settled. So a small share that this many rounds don't halve is left as it is.
const PATIENCE: usize = 6;
/// States drawn from the last picture, to fit the first joint moves to.
const PICTURED_STATES: usize = 256;

impl Sampler<'_> {
    /// Lets the cells settle. Where there is much to share, all walkers share it meanwhile, and Newton steps improve it.
    pub fn settle(&mut self, run: &mut Run<'_>) -> Result<()> {
        let pooling = self.model.options.pooling;
        let has_imaging = self.model.gains() > 0 || self.model.imaging.iter().flat_map(Imaging::free).count() > 0;
        let takes_steps = has_imaging || pooling == Pooling::Hierarchical && self.cells >= NEWTON_CELLS;
        let first_step = if pooling == Pooling::Complete { 3 } else { 0 };
        for round in self.warm_up.unsettled.len()..ROUNDS.end {
            let unsettled = if pooling == Pooling::Complete {
                self.evolve_common_parameters(run, round == 0)?
            } else {
                self.window(run, if round == 0 { FIRST_MOVES } else { SETTLING_MOVES }, LEAST_WINDOW, true)?.unsettled
            };
            if run.is_out_of_time() {
                return Ok(());
            } else if round >= RESCUE_FROM && unsettled > UNSETTLED_SHARE && pooling != Pooling::Complete {
                self.rescue_stragglers()?;
            }
            let mut is_still = !takes_steps;
            if takes_steps && round >= first_step {
                let can_step = round > first_step && (unsettled < 0.25 || round >= RESCUE_FROM);
                is_still = self.step_together(can_step)? || round >= LAST_NEWTON_ROUND;
            }
            let earlier = &mut self.warm_up.unsettled;
            let has_stalled =
                round >= RESCUE_FROM + PATIENCE && unsettled < 0.05 && 2.0 * unsettled > earlier[round - PATIENCE];
            earlier.push(unsettled);
            if round >= ROUNDS.start && (unsettled <= UNSETTLED_SHARE || has_stalled) && is_still {
                break;
            }
        }
        if takes_steps { self.release() } else { Ok(()) }
    }

    fn survey_average(&mut self) -> (Survey, Picture) {
        let average = Shared::average(self.model, self.states().iter());
        let survey = Survey::take(&self.job.cells, self.model, &average, &mut self.swarm);
        let picture = Picture::new(self.model, &survey, average);
        (survey, picture)
    }

    /// Gathers the walkers a Newton step on from their average. Returns whether that step was only noise.
    ///
    /// Until they have gathered once and most cells have settled, slopes mislead, and they can't step.
    fn step_together(&mut self, can_step: bool) -> Result<bool> {
        let picture = self.survey_average().1;
        let (mut state, is_still) = if can_step { self.newton_step(&picture)? } else { (picture.centre, false) };
        if let Some(imaging) = &self.model.imaging
            && can_step
            && imaging.free().any(|knob| knob == Knob::FrameNoise)
        {
            let spread = state.gains.norm() / (state.gains.len() as f64).sqrt();
            state.knobs[Knob::FrameNoise as usize] = spread.clamp(0.01, imaging.most_frame_noise).ln();
        }
        self.impose(vec![state; self.populations.len()])?;
        Ok(is_still)
    }

    /// Gives each walker a shared state of its own again, and sets up the joint moves.
    fn release(&mut self) -> Result<()> {
        let ((survey, picture), streams, model) = (self.survey_average(), self.streams(), self.model);
        let draw = picture.draws();
        let state = |index: usize| {
            let random = &mut streams(index);
            let mut state = draw(random);
            model.imaging.iter().for_each(|imaging| state.update_frame_noise(imaging, random));
            state
        };
        let mut states: Vec<_> = (0..self.populations.len().max(PICTURED_STATES)).into_par_iter().map(state).collect();
        let centre = &picture.centre;
        self.gain_law =
            (model.gains() > 0).then(|| GainLaw::new(&survey, Ridge::of(model), centre, std::slice::from_ref(centre)));
        self.fit_law_move(&states);
        self.fit_imaging_moves(&states);
        states.truncate(self.populations.len());
        self.impose(states)
    }

    /// In each cell, moves the walkers that fit far worse than the best to where others are.
    fn rescue_stragglers(&mut self) -> Result<()> {
        const LAGGING_NATS: f32 = 20.0;
        let (record, walkers) = (self.model.record(), self.populations.len());
        self.swarm.records_mut()?.blocks_mut().for_each(|mut cell| {
            let scores: Vec<f32> = (0..walkers).map(|walker| cell.get(walker, record.score(0))).collect();
            let least = scores.iter().copied().fold(f32::MIN, f32::max) - LAGGING_NATS;
            let (sound, lagging): (Vec<_>, Vec<_>) = (0..walkers).partition(|&walker| scores[walker] >= least);
            for (walker, &source) in lagging.into_iter().zip(sound.iter().cycle()) {
                (0..record.proposal()).for_each(|row| cell.set(walker, row, cell.get(source, row)));
            }
        });
        self.run_and_tally()
    }

    /// With complete pooling, differential evolution among all walkers. Returns the share that lag far behind.
    fn evolve_common_parameters(&mut self, run: &mut Run<'_>, is_first: bool) -> Result<f64> {
        const STEPS: usize = 16;
        const LAGGING_NATS: f64 = 12.0;
        run.checkpoint(self)?;
        let axes: Vec<_> = (0..self.model.parameters.len()).map(Axis::Mean).collect();
        if is_first {
            let (model, size) = (self.model, self.swarm.layout().ensemble_size());
            let mut typical = self.job.typical;
            typical.first_rise = self.job.rough.iter().map(|rough| rough.first_rise).fold(f64::INFINITY, f64::min);
            let streams = self.streams();
            let mut states = self.states();
            for (walker, state) in states.iter_mut().enumerate() {
                let start = typical.scattered(model, walker / size, &mut streams(walker));
                state
                    .laws
                    .iter_mut()
                    .zip(&model.parameters)
                    .for_each(|(law, &one)| law.ln_mean = start.coordinate(one));
            }
            self.impose(states)?;
        }
        let best = |all: &[Population]| {
            (0..all.len())
                .max_by(|&one, &other| all[one].log_likelihood.total_cmp(&all[other].log_likelihood))
                .unwrap_or(0)
        };
        let lags = |all: &[Population], walker: usize, best: usize| {
            all[best].log_likelihood - all[walker].log_likelihood > LAGGING_NATS
        };
        for _ in 0..STEPS {
            let best = best(&self.populations);
            self.try_states(|walker, all, random| {
                let [from, to] = [(); 2].map(|()| &all[random.random_range(0..all.len())].shared);
                let pull = if lags(all, walker, best) { random.random_range(0.0..1.2) } else { 0.0 };
                let (mut state, size) = (all[walker].shared.clone(), random.random_range(0.1..1.0));
                for &axis in &axes {
                    let towards_best = all[best].shared.get(axis) - state.get(axis);
                    *state.at(axis) += size * (to.get(axis) - from.get(axis)) + pull * towards_best;
                }
                (state, 0.0)
            })?;
            self.run_and_tally()?;
        }
        run.warmed_up_for(STEPS);
        let (all, best) = (&self.populations, best(&self.populations));
        Ok((0..all.len()).filter(|&walker| lags(all, walker, best)).count() as f64 / all.len() as f64)
    }
}
