//! Joins the segments of a run that was stopped and started again.

use super::start_time::StartTime;
use crate::input::{Channel, Reading};
use crate::math::median;

/// The longest stop within a run, in seconds, and the longest after a lone cycle, which shows no trend to go by.
const LONGEST_PAUSE: f64 = 86_400.0;
const LONGEST_BLIND_PAUSE: f64 = 3600.0;

/// How a file's segments were joined, from the surest to the least sure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Joined {
    Not,
    ByStartTimes,
    WithoutPause,
}

impl Joined {
    pub fn remark(self) -> Option<&'static str> {
        match self {
            Self::Not => None,
            Self::ByStartTimes => Some("The run is in segments, which are joined by their start times"),
            Self::WithoutPause => Some("The clock starts again, and each segment is taken to follow with no pause"),
        }
    }
}

/// Readings on one clock.
#[derive(Clone)]
pub(super) struct Segment {
    pub start: Option<StartTime>,
    pub channels: Vec<Channel>,
}

impl Segment {
    /// Its channel with the plate and the name of `like`, which is added if need be.
    pub fn channel(&mut self, like: &Channel) -> &mut Channel {
        let index = self.channels.iter().position(|own| own.is_same(like)).unwrap_or_else(|| {
            self.channels.push(Channel {
                plate: like.plate.clone(),
                name: like.name.clone(),
                wells: Default::default(),
            });
            self.channels.len() - 1
        });
        &mut self.channels[index]
    }

    fn series(&self) -> impl Iterator<Item = &Vec<Reading>> {
        self.channels.iter().flat_map(|channel| channel.wells.values())
    }

    fn end(&self) -> f64 {
        self.series().flatten().map(|reading| reading.seconds).fold(0.0, f64::max)
    }

    fn has_one_cycle(&self) -> bool {
        self.series().all(|readings| readings.len() == 1)
    }

    /// Where the clock of `next` starts on this one's, if their start times let it follow.
    pub fn dated_offset(&self, next: &Self) -> Option<f64> {
        let longest = if self.has_one_cycle() { LONGEST_BLIND_PAUSE } else { LONGEST_PAUSE };
        let end = self.end();
        next.start?.seconds_after(self.start?).find(|offset| *offset > end && *offset <= end + longest)
    }

    /// Where the clock of `next` starts if it follows at once. A first reading at 0 comes a cycle after the last.
    pub fn offset_without_pause(&self, next: &Self) -> f64 {
        let steps = self.series().flat_map(|all| all.array_windows()).map(|[one, next]| next.seconds - one.seconds);
        let first = next.series().map(|readings| readings[0].seconds).fold(f64::INFINITY, f64::min);
        self.end() + if first > 0.0 { 0.0 } else { median(steps.collect()) - first }
    }

    /// Whether `next` takes up the same wells about where this leaves them, as a fresh plate would not.
    pub fn goes_on_in(&self, next: &Self) -> bool {
        // How far a channel may have moved in the pause, beside how far it has moved so far.
        let largest_jump = if self.start == next.start { 2.0 } else { 3.0 };
        let mut changes = Vec::new();
        for channel in &self.channels {
            let Some(later) = next.channels.iter().find(|later| later.is_same(channel)) else { return false };
            let (mut level, mut so_far, mut from_last, mut from_first) = (f64::MIN_POSITIVE, 0.0, 0.0, 0.0);
            for (well, readings) in &channel.wells {
                let Some(later) = later.wells.get(well) else { return false };
                let values = || readings.iter().filter_map(|reading| reading.value.ok());
                let resumed = later[0].value.ok();
                let (Some(first), Some(last), Some(resumed)) = (values().next(), values().next_back(), resumed) else {
                    continue;
                };
                level += first.abs() + last.abs();
                so_far += (last - first).abs();
                from_last += (resumed - last).abs();
                from_first += (resumed - first).abs();
            }
            changes.push((so_far / level, from_last <= from_first && from_last <= largest_jump * so_far));
        }
        // A flat channel says nothing, so the one that has changed most decides.
        let verdict = changes.into_iter().max_by(|one, other| one.0.total_cmp(&other.0));
        self.has_one_cycle() || verdict.is_some_and(|(_, goes_on)| goes_on)
    }

    /// Adds the readings of `next`, whose clock starts `offset` seconds after this one's.
    pub fn append(&mut self, next: Self, offset: f64) {
        let shifted =
            |reading: &Reading| Reading { seconds: ((reading.seconds + offset) * 1e6).round() / 1e6, ..*reading };
        for channel in &next.channels {
            let own = self.channel(channel);
            for (well, readings) in &channel.wells {
                own.wells.entry(*well).or_default().extend(readings.iter().map(shifted));
            }
        }
    }
}

/// Joins the named `sheets` whose start times and readings show them to be segments of one run.
pub(super) fn join_sheets(sheets: &mut Vec<(String, Segment)>, joined: &mut Joined) {
    let mut at = 0;
    while at < sheets.len() {
        let run = &sheets[at].1;
        let offsets = (0..sheets.len()).filter_map(|other| Some((other, run.dated_offset(&sheets[other].1)?)));
        let mut following = Vec::from_iter(offsets.filter(|&(other, _)| run.goes_on_in(&sheets[other].1)));
        following.sort_by(|one, other| one.1.total_cmp(&other.1));
        match following.first() {
            Some(&(other, offset)) => {
                let (_, next) = sheets.remove(other);
                at -= usize::from(other < at);
                sheets[at].1.append(next, offset);
                *joined = (*joined).max(Joined::ByStartTimes);
            }
            None => at += 1,
        }
    }
}
