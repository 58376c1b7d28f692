//! Which moves a run takes, and how often.

use std::f64::consts::GOLDEN_RATIO;
use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

use super::kernels::Rows;
use crate::backend::{KernelId, Swarm};
use crate::ensemble::moves::{DifferentialEvolution, Profile, Propose, Side, Snooker, Stretch, Walk};
use crate::error::suggestion;

/// A move, as `--moves` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum MoveKind {
    /// [`Stretch`].
    Stretch,
    /// [`Walk`].
    Walk,
    /// [`DifferentialEvolution`].
    De,
    /// [`Side`].
    Side,
    /// [`Snooker`].
    Snooker,
    /// [`Profile::Kde`].
    Kde,
    /// [`Profile::Student`].
    Student,
}

impl MoveKind {
    /// Every move, each at its own position as a number.
    pub const ALL: [Self; 7] =
        [Self::Stretch, Self::Walk, Self::De, Self::Side, Self::Snooker, Self::Kde, Self::Student];

    /// The moves that warm-up chooses from. Walkers still stand near their own kernels of the KDE, which would flatter it.
    pub(super) fn candidates() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|&kind| kind != Self::Kde)
    }

    /// Loads the kernel that makes its proposals.
    pub(super) fn load(self, swarm: &mut Swarm, rows: Rows) -> KernelId {
        let record = rows.record();
        match self {
            Self::Stretch => swarm.load(Propose(Stretch, record)),
            Self::Walk => swarm.load(Propose(Walk, record)),
            Self::De => swarm.load(Propose(DifferentialEvolution, record)),
            Self::Side => swarm.load(Propose(Side, record)),
            Self::Snooker => swarm.load(Propose(Snooker, record)),
            Self::Kde => swarm.load(Propose(rows.independent(Profile::Kde, 0), record)),
            Self::Student => swarm.load(Propose(rows.independent(Profile::Student, 0), record)),
        }
    }

    /// The density that it draws from, if it needs no partners.
    pub(super) fn profile(self) -> Option<Profile> {
        match self {
            Self::Kde => Some(Profile::Kde),
            Self::Student => Some(Profile::Student),
            _ => None,
        }
    }
}

impl fmt::Display for MoveKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", format!("{self:?}").to_lowercase())
    }
}

/// Moves, each with its share of the steps.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct Mix(Vec<(MoveKind, f64)>);

/// What one step of a move achieved in warm-up, and what it cost.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    pub kind: MoveKind,
    /// The mean squared jump of the coordinate that moved least, in its own variances.
    pub jump: f64,
    /// Counted operations, so that the choice never depends on the clock.
    pub cost: f64,
}

impl Mix {
    /// Moves in proportion to positive weights.
    pub fn new(weights: impl IntoIterator<Item = (MoveKind, f64)>) -> Self {
        let weights: Vec<_> = weights.into_iter().collect();
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        Self(weights.into_iter().map(|(kind, weight)| (kind, weight / total)).collect())
    }

    /// The best of the `trials` with partners and the best without, sharing the work by how well they do.
    ///
    /// Jumps don't show an independent move's sticking in the tails, or a local move's failing to
    /// change mode. So each keeps a share, and the local one at least `least_local_share`.
    pub(super) fn choose(trials: &[Trial], least_local_share: f64) -> Self {
        const LEAST_SHARE: f64 = 0.15;
        let gain = |trial: &Trial| (trial.jump / trial.cost).max(f64::MIN_POSITIVE);
        let best = |is_local: bool| {
            let of_kind = trials.iter().filter(|trial| trial.kind.profile().is_none() == is_local);
            *of_kind.max_by(|one, other| gain(one).total_cmp(&gain(other))).expect("both kinds were tried")
        };
        let (local, independent) = (best(true), best(false));
        let share = (gain(&local) / (gain(&local) + gain(&independent)))
            .clamp(least_local_share.max(LEAST_SHARE), 1.0 - LEAST_SHARE);
        Self::new([(independent.kind, (1.0 - share) / independent.cost), (local.kind, share / local.cost)])
    }

    /// The move of a step. Multiples of the golden ratio spread each move evenly over the steps.
    pub(super) fn at(&self, step: usize) -> MoveKind {
        let mut left = (step as f64 * GOLDEN_RATIO).fract();
        let is_reached = |(_, share): &&(MoveKind, f64)| {
            left -= share;
            left < 0.0
        };
        self.0.iter().find(is_reached).unwrap_or(&self.0[0]).0
    }
}

impl FromStr for Mix {
    type Err = String;

    /// Reads `de`, `de,snooker` or `de:0.8,snooker:0.2`.
    fn from_str(text: &str) -> Result<Self, String> {
        let entry = |entry: &str| {
            let (name, weight) = entry.split_once([':', '=']).unwrap_or((entry, "1"));
            let kind = <MoveKind as ValueEnum>::from_str(name.trim(), true).map_err(|_| {
                let names = MoveKind::ALL.map(|kind| kind.to_string());
                format!(
                    "the moves are {}, not `{name}`{}",
                    names.join(", "),
                    suggestion(name, names.iter().map(String::as_str))
                )
            })?;
            match weight.trim().parse::<f64>() {
                Ok(weight) if weight > 0.0 && weight < 1e30 => Ok((kind, weight)),
                _ => Err(format!("the weight of {kind} must be a number above zero, not `{weight}`")),
            }
        };
        text.split(',').map(entry).collect::<Result<Vec<_>, _>>().map(Self::new)
    }
}

impl fmt::Display for Mix {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", Vec::from_iter(self.0.iter().map(|(kind, share)| format!("{kind}:{share:.3}"))).join(","))
    }
}

/// As `--moves` takes it, except in a checkpoint, which needs every digit.
impl serde::Serialize for Mix {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}
