//! The sampler as a whole, and its warm-up: a search, a climb, and then windows of sweeps that tune the joint moves.

use nalgebra::DMatrix;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::NetworkJob;
use super::guide::{guide_entries, table};
use super::job::Problem;
use super::joint::{JointMove, Tuning};
use super::peaks::{MOST_PEAKS, Peak, Peaks};
use super::search::search;
use super::survey::{PROBES, Surveyor};
use super::team::{Swept, Team};
use crate::backend::Device;
use crate::checkpoint::{Archive, Kept};
use crate::ensemble::{Comparison, Draws, ENSEMBLES, Gaussian, Run, State};
use crate::error::Result;
use crate::kernel::Layout;
use crate::math::random::{Purpose, Seed, Stream};

/// With this many walkers there are two teams, so that the host works for one while the device runs the other.
pub(super) const WALKERS_FOR_TWO_TEAMS: usize = 64;
/// Sweeps that two teams make before they meet. Only the first and the last leave the device idle.
const SWEEPS_APART: usize = 4;
const MOST_CLIMBS: usize = 100;
/// Sweeps in each window. Warm-up ends with the first, after the early ones, that has settled.
const WINDOWS: [usize; 11] = [8, 8, 16, 32, 32, 32, 64, 64, 128, 256, 512];
const EARLY_WINDOWS: usize = 3;
/// A window this long with no leap shows that leaps are too rare to weigh the peaks by.
const SWEEPS_TO_STRAND: usize = 128;
/// Sweeps from one leap to the next. A peak that has stayed empty for a window is tried less often.
const LEAP_SPACING: u64 = 3;
/// With fewer cells a survey is quicker on the CPU than compiling its shader is.
const CELLS_FOR_A_DEVICE: usize = 256;

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    climbs: usize,
    window: usize,
    /// The states in this window, once the walkers have started.
    draws: Option<Draws>,
    /// Whether a walker has leapt to another peak in this window.
    has_leapt: bool,
    is_stranded: bool,
    autocorrelation_time: f64,
}

pub(super) struct Sampler<'a> {
    job: &'a NetworkJob,
    device: &'a Device,
    seed: Seed,
    layout: Layout,
    pub teams: Vec<Team>,
    pub tuning: Tuning,
    progress: Progress,
    /// One that has no counts, and so no state.
    surveyor: Option<Surveyor>,
}

impl Kept for Sampler<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        self.teams.iter_mut().try_for_each(|team| team.keep(archive))?;
        archive.all(&mut [&mut self.tuning, &mut self.progress])
    }
}

impl State for Sampler<'_> {
    fn is_of_this_model(&mut self) -> Result<bool> {
        // Until the walkers have started, there are only guesses, which the climb goes on to improve.
        Ok(self.progress.draws.is_none() || self.against_f64()?.is_of_one_model())
    }
}

impl<'a> Sampler<'a> {
    pub fn new(job: &'a NetworkJob, device: &'a Device, layout: Layout, seed: Seed) -> Result<Self> {
        let count = if layout.walkers() >= WALKERS_FOR_TWO_TEAMS { 2 } else { 1 };
        let own_layout = Layout::new(ENSEMBLES / count, layout.walkers() / count);
        let teams = (0..count).map(|team| Team::new(&job.problem, device, own_layout, derived(seed, team)));
        let (tuning, progress) = Default::default();
        Ok(Self { job, device, seed, layout, teams: teams.collect::<Result<_>>()?, tuning, progress, surveyor: None })
    }

    /// Some cells' log-likelihoods against f64.
    pub fn against_f64(&mut self) -> Result<Comparison> {
        self.teams[0].against_f64(&self.tuning)
    }

    /// What warm-up found, or zero.
    pub fn autocorrelation_time(&self) -> f64 {
        self.progress.autocorrelation_time
    }

    /// Whether walkers stand on several peaks, and can't get from one to another.
    pub fn is_stranded(&self) -> bool {
        self.progress.is_stranded
    }

    /// The law of the states around each peak.
    pub fn laws(&self) -> impl Iterator<Item = &Gaussian> {
        self.tuning.peaks.0.iter().map(|peak| &peak.law)
    }

    /// Makes from one to `most` sweeps, and returns what each left of all walkers.
    pub fn advance(&mut self, most: usize) -> Result<Vec<Swept>> {
        let swept = match &mut self.teams[..] {
            [one, other] => take_turns([one, other], &self.tuning, most.min(SWEEPS_APART))?,
            alone => {
                let (prepared, sums) = (alone[0].prepare(&self.tuning)?, alone[0].run()?);
                vec![alone[0].conclude(prepared, &sums)]
            }
        };
        self.teams.iter_mut().try_for_each(Team::settle).map(|()| swept)
    }

    /// Warms up, or goes on doing so from a checkpoint.
    pub fn warm_up(&mut self, run: &mut Run<'_>) -> Result<()> {
        let problem = self.job.most_summed();
        while self.progress.draws.is_none() {
            if self.progress.climbs == 0 {
                self.tuning.peaks = Peaks::new(search(problem, self.seed)?);
            }
            let are_reached =
                self.survey(problem, |peaks, surveyor, random| peaks.climb(&problem.model, surveyor, random))?;
            self.progress.climbs += 1;
            if are_reached || self.progress.climbs == MOST_CLIMBS || run.is_out_of_time() {
                self.start()?;
            }
            run.warmed_up_for(1);
            run.checkpoint(self)?;
        }

        while self.progress.window < WINDOWS.len() && !run.is_out_of_time() {
            let mut draws = self.progress.draws.take().expect("the walkers have started");
            let swept = self.advance(WINDOWS[self.progress.window] - draws.steps())?;
            for Swept { states, acceptance: (joint, accepted) } in &swept {
                draws.push(|row, walker| states[(row, walker)]);
                self.tuning.tune(*joint, *accepted);
                self.progress.has_leapt |= *joint == JointMove::Leap && *accepted > 0.0;
            }
            if draws.steps() < WINDOWS[self.progress.window] {
                self.progress.draws = Some(draws);
            } else {
                self.end_window(&draws)?;
            }
            run.warmed_up_for(swept.len());
            run.checkpoint(self)?;
        }
        Ok(())
    }

    /// Scatters each ensemble about one of the peaks, and begins the first window.
    fn start(&mut self) -> Result<()> {
        (self.tuning.redraw_step, self.tuning.walk_step, self.tuning.leap_spacing) = (0.7, 0.5, None);
        self.fit_guides()?;
        let (peaks, walkers) = (&self.tuning.peaks.0, self.layout.walkers());
        for (first, team) in (0..).step_by(walkers / self.teams.len()).zip(&mut self.teams) {
            team.start(|walker| &peaks[(first + walker) * ENSEMBLES / walkers % peaks.len()], &self.tuning)?;
        }
        (self.progress.window, self.progress.draws) = (0, Some(Draws::new(self.layout, peaks[0].law.mean.len())));
        Ok(())
    }

    /// Tunes by a window's `draws`, and begins the next.
    fn end_window(&mut self, draws: &Draws) -> Result<()> {
        let (series, peaks_before) = (draws.series(), self.tuning.peaks.0.len());
        let states = DMatrix::from_fn(series.len(), series[0].values.len(), |row, draw| series[row].values[draw]);
        let latest = states.columns_range(states.ncols() - self.layout.walkers()..).into_owned();
        let Self { tuning: Tuning { peaks, leap_spacing, .. }, progress, .. } = self;
        peaks.fit_laws(&states);
        (progress.window, progress.draws) = (progress.window + 1, Some(Draws::new(self.layout, series.len())));
        let are_split = peaks.members(&states).iter().all(|members| members.len() < states.ncols());
        // A walker that hasn't settled would leap away from a peak, however heavy.
        let may_leap = progress.window >= EARLY_WINDOWS && peaks.are_several();
        *leap_spacing = may_leap.then_some(if are_split { LEAP_SPACING } else { 3 * LEAP_SPACING });
        progress.is_stranded =
            !std::mem::take(&mut progress.has_leapt) && are_split && draws.steps() >= SWEEPS_TO_STRAND;
        let time = (progress.window > EARLY_WINDOWS).then(|| draws.settled_time()).flatten();
        if peaks.0.len() < peaks_before {
            self.follow_walkers(&latest)
        } else if time.is_some() || progress.is_stranded {
            (progress.window, progress.autocorrelation_time) = (WINDOWS.len(), time.unwrap_or(0.0));
            Ok(())
        } else if progress.window % 2 == 1 {
            self.follow_walkers(&latest)
        } else {
            Ok(())
        }
    }

    /// Moves each guess to the walkers around it, whose `states` these are, and fits the guides there.
    fn follow_walkers(&mut self, states: &DMatrix<f64>) -> Result<()> {
        /// The average of fewer would be far from the peak.
        const FEWEST_WALKERS: usize = 4;
        let team_size = states.ncols() / self.teams.len();
        let memories = self.teams.iter_mut().map(|team| team.swarm.records()).collect::<Result<Vec<_>>>()?;
        let peaks = &mut self.tuning.peaks;
        for (members, Peak { guess, .. }) in peaks.members(states).iter().zip(&mut peaks.0) {
            if members.len() >= FEWEST_WALKERS {
                let own = guess.own.map_with_location(|axis, cell, _| {
                    let value = |walker: &usize| memories[walker / team_size].get(cell, walker % team_size, axis);
                    members.iter().map(value).map(f64::from).sum::<f64>() / members.len() as f64
                });
                guess.move_to(&states.select_columns(members).column_mean(), own);
            }
        }
        let (problem, peaks_before) = (self.job.most_summed(), peaks.0.len());
        if peaks_before > 1 {
            self.survey(problem, |peaks, surveyor, random| peaks.weigh(&problem.model, surveyor, random))?;
        }
        if self.tuning.peaks.0.len() < peaks_before { self.start() } else { self.fit_guides() }
    }

    fn fit_guides(&mut self) -> Result<()> {
        let problem @ Problem { model, data } = &self.job.problem;
        let entries = guide_entries(model);
        let mut tables = vec![0.0; data.blocks() * MOST_PEAKS * entries];
        self.survey(problem, |peaks, surveyor, _| {
            for (peak, Peak { guess, picture, .. }) in peaks.0.iter_mut().enumerate() {
                for (cell, fit) in guess.guides(model, surveyor)?.iter().enumerate() {
                    let guide = table(model, &guess.own.as_slice()[cell * model.per_cell..][..model.per_cell], fit);
                    let place = &mut tables[(cell * MOST_PEAKS + peak) * entries..];
                    place.iter_mut().zip(guide).for_each(|(entry, value)| *entry = value);
                }
                *picture = guess.of_state();
            }
            Ok(())
        })?;
        self.teams.iter_mut().for_each(|team| team.swarm.tables_mut().copy_from_slice(&tables));
        Ok(())
    }

    fn survey<T>(
        &mut self,
        problem: &Problem,
        work: impl FnOnce(&mut Peaks, &mut Surveyor, &mut Stream) -> Result<T>,
    ) -> Result<T> {
        let (has_counts, cpu) = (problem.model.samples_counts(), Device::cpu());
        let device = if has_counts || problem.data.blocks() < CELLS_FOR_A_DEVICE { &cpu } else { self.device };
        let seed = derived(self.seed, 2 + self.progress.climbs + self.progress.window);
        let mut surveyor = match self.surveyor.take().filter(|_| !has_counts) {
            Some(surveyor) => surveyor,
            None => Surveyor::new(&problem.model, problem.data.clone(), device, PROBES, seed)?,
        };
        let outcome = work(&mut self.tuning.peaks, &mut surveyor, &mut seed.stream(Purpose::Start, 0, 0));
        self.surveyor = (!has_counts).then_some(surveyor);
        outcome
    }
}

/// Makes some `sweeps` of two teams. While the device runs one, the host ends the other's sweep and begins its next.
fn take_turns([mut running, mut waiting]: [&mut Team; 2], tuning: &Tuning, sweeps: usize) -> Result<Vec<Swept>> {
    let (mut prepared, mut ran, mut swept) = (Some(running.prepare(tuning)?), None, Vec::new());
    for turn in 1..=2 * sweeps + 1 {
        let on_host = || {
            swept.extend(ran.take().map(|(prepared, sums)| waiting.conclude(prepared, &sums)));
            (turn < 2 * sweeps).then(|| waiting.prepare(tuning)).transpose()
        };
        let (sums, next) =
            rayon::join(|| prepared.take().map(|own| running.run().map(|sums| (own, sums))).transpose(), on_host);
        (ran, prepared, running, waiting) = (sums?, next?, waiting, running);
    }
    let join = |both: &[Swept]| {
        let (mut states, (joint, share)) = (both[0].states.clone(), both[0].acceptance);
        states.extend(both[1].states.iter().copied());
        Swept { states, acceptance: (joint, (share + both[1].acceptance.1) / 2.0) }
    };
    Ok(swept.chunks(2).map(join).collect())
}

/// The seed of one of a run's swarms.
fn derived(seed: Seed, swarm: usize) -> Seed {
    Seed(seed.stream(Purpose::Start, 2, swarm).random())
}
