//! Sizes submissions by how long earlier ones took.
//!
//! Each kind of dispatch has an allowance: the workgroups that would fill a submission on their own. It starts at
//! one. Only whole submissions are timed, so each kind in one is charged all of its time, which errs on the safe side.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

/// Dispatches in one submission, at most, so that the GPU starts before a long batch has been recorded.
pub(super) const SUBMISSION_DISPATCHES: usize = 256;
/// A twentieth of the two seconds after which Windows resets a GPU, and over 1,000 times a submission's own cost
/// on an H100.
const TARGET_SECONDS: f64 = 0.1;
/// A measurement is stretched this far at most. Work that it wholly misjudges then still ends within two seconds.
const MOST_GROWTH: f64 = 16.0;
/// Where one workgroup alone is slow, others run beside it for free. They are added until the time grows this much.
const SLACK: f64 = 1.5;

/// Consecutive workgroups of a dispatch. They are independent, so a cut between any two changes no result.
#[derive(Clone)]
pub(super) struct Slice<Kind, Task> {
    pub kind: Kind,
    pub task: Task,
    pub workgroups: Range<usize>,
}

/// What is known of one kind of dispatch.
#[derive(Clone, Copy)]
struct Speed {
    allowance: f64,
    /// The seconds that no submission with this kind has been able to beat.
    latency: f64,
}

impl Default for Speed {
    fn default() -> Self {
        Self { allowance: 1.0, latency: f64::INFINITY }
    }
}

impl Speed {
    fn target(self) -> f64 {
        TARGET_SECONDS.max(SLACK * self.latency)
    }
}

/// How fast a job's dispatches have run.
#[derive(Default)]
pub(super) struct Pace<Kind>(HashMap<Kind, Speed>);

impl<Kind: Copy + Eq + Hash> Pace<Kind> {
    /// Takes as much from the front of `pending` as one submission should hold.
    pub fn next_submission<Task: Clone>(&self, pending: &mut VecDeque<Slice<Kind, Task>>) -> Vec<Slice<Kind, Task>> {
        let (mut slices, mut filled) = (Vec::new(), 0.0);
        while slices.len() < SUBMISSION_DISPATCHES
            && let Some(next) = pending.front_mut()
        {
            let allowance = self.0.get(&next.kind).copied().unwrap_or_default().allowance.ceil();
            filled += next.workgroups.len() as f64 / allowance;
            if filled <= 1.0 {
                slices.extend(pending.pop_front());
                continue;
            } else if slices.is_empty() {
                let cut = next.workgroups.start + allowance as usize;
                slices.push(Slice { workgroups: next.workgroups.start..cut, ..next.clone() });
                next.workgroups.start = cut;
            }
            break;
        }
        slices
    }

    /// Learns from the `time` that a submission of `slices` took.
    pub fn observe<Task>(&mut self, slices: &[Slice<Kind, Task>], time: Duration) {
        let seconds = time.as_secs_f64();
        let mut done = HashMap::<Kind, f64>::new();
        slices.iter().for_each(|slice| *done.entry(slice.kind).or_default() += slice.workgroups.len() as f64);
        let is_one_workgroup = done.values().sum::<f64>() == 1.0;
        let (mut filled, mut target) = (0.0, TARGET_SECONDS);
        for (&kind, workgroups) in &done {
            let speed = self.0.entry(kind).or_default();
            speed.latency = if is_one_workgroup { seconds } else { speed.latency.min(seconds) };
            (filled, target) = (filled + workgroups / speed.allowance, target.max(speed.target()));
        }
        for (kind, workgroups) in done {
            let speed = self.0.entry(kind).or_default();
            speed.allowance = if seconds > target {
                // Rounding down lets it reach one workgroup, whose time shows whether smaller slices help at all.
                (speed.allowance * filled * target / seconds).floor().max(1.0)
            } else {
                speed.allowance.max(workgroups * (speed.target() / seconds).min(MOST_GROWTH))
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `dispatches` of a kind and a width on a made-up card, and returns the seconds of each submission.
    ///
    /// The card runs so many workgroups `at_once`, and each of those rounds takes the `seconds` of its kind.
    fn run(pace: &mut Pace<usize>, dispatches: &[(usize, usize)], at_once: usize, seconds: &[f64]) -> Vec<f64> {
        let slice = |(task, &(kind, width)): (usize, &(usize, usize))| Slice { kind, task, workgroups: 0..width };
        let mut pending = VecDeque::from_iter(dispatches.iter().enumerate().map(slice));
        let (mut times, mut reached) = (Vec::new(), vec![0; dispatches.len()]);
        while !pending.is_empty() {
            let (slices, mut time) = (pace.next_submission(&mut pending), 1e-4);
            for Slice { kind, task, workgroups } in &slices {
                assert_eq!(std::mem::replace(&mut reached[*task], workgroups.end), workgroups.start);
                time += workgroups.len().div_ceil(at_once) as f64 * seconds[*kind];
            }
            pace.observe(&slices, Duration::from_secs_f64(time));
            times.push(time);
        }
        assert!(reached.iter().eq(dispatches.iter().map(|(_, width)| width)));
        times
    }

    fn longest(times: &[f64]) -> f64 {
        times.iter().copied().fold(0.0, f64::max)
    }

    #[test]
    fn submissions_are_short_and_few_on_any_card() {
        // The costly kind comes after a cheap one has earned its trust.
        let sweeps = [(0, 60_000), (1, 60_000), (2, 500)].repeat(20);
        for (at_once, slowness) in [(4000, 1.0), (200, 5.0), (8, 20.0)] {
            let times = run(&mut Pace::default(), &sweeps, at_once, &[1e-6, 1e-3, 1e-5].map(|time| time * slowness));
            assert!(longest(&times) < 2.0 * TARGET_SECONDS, "{at_once}: {}", longest(&times));
            let fewest = times.iter().sum::<f64>() / TARGET_SECONDS;
            assert!((times.len() as f64) < 3.0 * fewest + 30.0, "{at_once}: {} for {fewest}", times.len());
        }
    }

    #[test]
    fn a_card_that_slows_down_gets_less_at_once() {
        let mut pace = Pace::default();
        run(&mut pace, &[(0, 100_000)], 10, &[1e-3]);
        let times = run(&mut pace, &[(0, 100_000)], 10, &[8e-3]);
        assert!(times[0] > 0.5 && longest(&times[1..]) < 1.2 * TARGET_SECONDS, "{times:?}");
    }

    #[test]
    fn slow_workgroups_still_fill_the_card() {
        for has_been_quick in [false, true] {
            let mut pace = Pace::default();
            run(&mut pace, &[(0, 5000)][..usize::from(has_been_quick)], 1000, &[1e-3]);
            let times = run(&mut pace, &[(0, 1_000_000)], 1000, &[0.3]);
            assert!(times.iter().sum::<f64>() < 1.5 * 300.0 && longest(&times[10..]) < 1.0, "{}", times.len());
        }
    }
}
