//! The peaks of the posterior that warm-up follows. Reactions that can swap roles make several.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::climb::Guess;
use super::model::Model;
use super::survey::Surveyor;
use crate::ensemble::{ENSEMBLES, Gaussian};
use crate::error::Result;
use crate::math::random::Stream;

/// Each starts with an ensemble of its own.
pub(super) const MOST_PEAKS: usize = ENSEMBLES;
/// A peak this much lighter than the heaviest is dropped.
const NEGLIGIBLE_NATS: f64 = 12.0;
/// Unless this many more changes like its last would make up for that.
const PATIENCE: f64 = 10.0;
/// Fewer draws than this for each coordinate leave a peak's law as it is.
const DRAWS_PER_COORDINATE: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Peak {
    pub guess: Guess,
    /// The law of the states around it.
    pub law: Gaussian,
    /// The guess of that law when the guides were fitted, given any counts that are sampled.
    pub picture: Gaussian,
    is_reached: bool,
    /// The log of its mass, at the last two weighings.
    ln_masses: [f64; 2],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Peaks(pub Vec<Peak>);

impl Peaks {
    pub fn new(guesses: impl IntoIterator<Item = Guess>) -> Self {
        let peak = |guess: Guess| Peak {
            law: guess.of_state(),
            picture: guess.of_state(),
            guess,
            is_reached: false,
            ln_masses: [f64::NEG_INFINITY; 2],
        };
        Self(guesses.into_iter().map(peak).collect())
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    /// The peak whose guides and moves serve a walker in this `state`.
    pub fn nearest(&self, state: &[f64]) -> usize {
        if !self.are_several() {
            return 0;
        }
        let state = DVector::from_column_slice(state);
        DVector::from_iterator(self.0.len(), self.0.iter().map(|peak| peak.law.ln_student_density(&state))).imax()
    }

    /// For each peak, the columns of `states` that are nearest to it.
    pub fn members(&self, states: &DMatrix<f64>) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.0.len()];
        for (column, state) in states.as_slice().chunks(states.nrows()).enumerate() {
            members[self.nearest(state)].push(column);
        }
        members
    }

    /// Takes a step towards each. Returns whether all are reached.
    pub fn climb(&mut self, model: &Model, surveyor: &mut Surveyor, random: &mut Stream) -> Result<bool> {
        /// A climb puts each cell at its own peak, and so can miss the top of their average by a part of this.
        const SLACK_PER_CELL: f64 = 0.2;
        let are_several = self.are_several();
        for peak in self.0.iter_mut().filter(|peak| !peak.is_reached) {
            peak.is_reached = peak.guess.climb(model, surveyor)?;
            if are_several {
                let ln_mass = peak.guess.ln_mass(model, surveyor, random)?;
                peak.ln_masses = [if peak.is_reached { ln_mass } else { peak.ln_masses[1] }, ln_mass];
            }
            peak.law = peak.guess.of_state();
        }
        self.drop_light(model, SLACK_PER_CELL * surveyor.sizes.len() as f64);
        self.merge();
        Ok(self.0.iter().all(|peak| peak.is_reached))
    }

    /// Weighs each where its guess now stands, and drops those that don't matter.
    pub fn weigh(&mut self, model: &Model, surveyor: &mut Surveyor, random: &mut Stream) -> Result<()> {
        /// Several times the error that each cell's draws add.
        const ERROR_PER_CELL: f64 = 0.3;
        for peak in &mut self.0 {
            peak.ln_masses = [peak.ln_masses[1], peak.guess.ln_mass(model, surveyor, random)?];
        }
        self.drop_light(model, ERROR_PER_CELL * (surveyor.sizes.len() as f64).sqrt());
        Ok(())
    }

    /// Fits each law to the `states` that are nearest to it.
    pub fn fit_laws(&mut self, states: &DMatrix<f64>) {
        for (members, peak) in self.members(states).iter().zip(&mut self.0) {
            if members.len() >= DRAWS_PER_COORDINATE * states.nrows() {
                peak.law = Gaussian::fit(&states.select_columns(members));
            }
        }
        if self.merge() {
            self.fit_laws(states);
        }
    }

    fn drop_light(&mut self, model: &Model, slack: f64) {
        /// The rough likelihood counts a reaction once for each species that it changes.
        const OVERSTATEMENT: f64 = 3.0;
        let margin = (NEGLIGIBLE_NATS + slack) * if model.is_rough { OVERSTATEMENT } else { 1.0 };
        self.0.sort_by(|one, other| other.ln_masses[1].total_cmp(&one.ln_masses[1]));
        let heaviest = self.0[0].ln_masses[1];
        let is_light =
            |&Peak { ln_masses: [before, now], .. }: &Peak| now + PATIENCE * (now - before).abs() < heaviest - margin;
        self.0.retain(|peak| !is_light(peak));
    }

    /// Drops each that no gap separates from a heavier one. Returns whether there was any.
    fn merge(&mut self) -> bool {
        let all = std::mem::take(&mut self.0);
        let count = all.len();
        for peak in all {
            if self.0.iter().all(|kept| kept.law.is_apart_from(&peak.law)) {
                self.0.push(peak);
            }
        }
        self.0.len() < count
    }
}
