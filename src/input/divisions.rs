//! Finds cells that divide: a track that splits, a daughter in a lineage, or a signal that halves.

use std::ops::Range;

use rayon::prelude::*;

use super::track::{Noise, Track};
use super::{Frame, listed};
use crate::error::{Place, Result};

/// What to do with a dividing cell. The model has no division in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Divisions {
    /// Stop, and name it.
    #[default]
    Error,
    /// Keep its readings up to the division, and leave out its daughters.
    Truncate,
    /// No cell divides, so a fall in its signal is something else.
    None,
}

/// The cells up to their first divisions, in the file at `place`. A fall counts only if it `seeks_halvings`.
pub(super) fn undivided(
    tracks: Vec<Track>,
    divisions: Divisions,
    seeks_halvings: bool,
    place: Place,
    remarks: &mut Vec<String>,
) -> Result<Vec<(String, Vec<Frame>)>> {
    const ADVICE: &str = "to keep each cell up to its first division, use --divisions truncate";
    let noise = (seeks_halvings && divisions != Divisions::None).then(|| Noise::of(&tracks));
    let falls_of = |track: &Track| noise.as_ref().map_or((None, Vec::new()), |noise| falls(&track.frames, noise));
    let found: Vec<_> = tracks.par_iter().map(falls_of).collect();
    let (mut cells, mut cut, mut daughters, mut disturbed) = (Vec::new(), 0, 0, Vec::new());
    for (Track { name, mut frames, split, parent }, (halving, blips)) in tracks.into_iter().zip(found) {
        match (divisions, split, &parent, halving) {
            (Divisions::Error | Divisions::None, Some([first, second]), ..) => {
                return Err(place.line(second).error(format!(
                    "cell {name:?} already has a reading at this time, on line {first}. If several columns name a \
                     cell, give --cell-column A,B. Trackers also give sisters one name; {ADVICE}"
                )));
            }
            (Divisions::Error | Divisions::None, _, Some(parent), _) => {
                return Err(place.error(format!("cell {name:?} is a daughter of cell {parent:?}; {ADVICE}")));
            }
            (Divisions::Error, _, _, Some(at)) => {
                let (before, Frame { time, value }) = (frames[at - 1].value as f32, frames[at]);
                return Err(place.error(format!(
                    "cell {name:?} falls from {before} to {} at {} after induction and stays low, as when a cell \
                     divides; {ADVICE}, or if no cell divides, --divisions none",
                    value as f32, time as f32
                )));
            }
            (_, _, Some(_), _) => daughters += 1,
            _ => {
                cut += usize::from(split.is_some() || halving.is_some());
                let time = |at: usize| frames[at].time as f32;
                disturbed.extend(
                    blips.iter().map(|blip| format!("{name} at {} to {}", time(blip.start), time(blip.end - 1))),
                );
                let kept =
                    (0..halving.unwrap_or(frames.len())).filter(|at| !blips.iter().any(|blip| blip.contains(at)));
                if halving.is_some() || !blips.is_empty() {
                    frames = kept.map(|at| frames[at]).collect();
                }
                cells.push((name, frames));
            }
        }
    }
    if !disturbed.is_empty() {
        remarks.push(format!("readings left out as debris or lost focus: {}", listed(disturbed)));
    }
    remarks.extend((cut > 0).then(|| format!("cells cut short at a division: {cut}")));
    remarks.extend((daughters > 0).then(|| format!("daughters left out: {daughters}")));
    Ok(cells)
}

/// The first frame that falls far below the trend before it, with the next one staying there. A fall that pairs
/// with a jump is no halving but a blip, whose frames are returned too.
fn falls(frames: &[Frame], noise: &Noise) -> (Option<usize>, Vec<Range<usize>>) {
    /// In sds of one reading, which is about 5.5 sds of the drop.
    const SIGNIFICANT: f64 = 7.0;
    const MOST_KEPT: f64 = 0.7;
    const TREND_FRAMES: usize = 5;
    let (mut base, mut blips) = (f64::INFINITY, Vec::<Range<usize>>::new());
    // A fall that is small beside the whole trace is more likely debris, and does little harm.
    let least_level = 0.1 * frames.iter().map(|frame| frame.value).fold(0.0, f64::max);
    let halving = (2..frames.len()).find(|&at| {
        base = base.min(frames[at - 2].value);
        // A lone high reading also ends in a fall.
        let level = frames[at - 1].value.min(frames[at - 2].value);
        if blips.last().is_some_and(|blip| at <= blip.end) || level < least_level || frames[at].value > 0.85 * level {
            return false;
        }
        let ((before, slope), after) =
            (line_through(&frames[at.saturating_sub(TREND_FRAMES)..at]), &frames[at..frames.len().min(at + 2)]);
        // A rise that doesn't go on afterwards was chance, or was levelling off.
        let later = &frames[at..frames.len().min(at + TREND_FRAMES)];
        let slope = slope.min(if later.len() > 2 { line_through(later).1.max(0.0) } else { 0.0 });
        let trend = |time: f64| before.min(frames[at - 1].value) + slope * (time - frames[at - 1].time);
        let drops = || after.iter().map(|frame| trend(frame.time) - frame.value);
        let (drop, expected) = (drops().sum::<f64>() / after.len() as f64, trend(frames[at].time));
        let is_fall = drop > (1.0 - MOST_KEPT) * (expected - base).max(expected / 2.0)
            && drop
                > SIGNIFICANT * noise.at(frames[at - 1].value) * (TREND_FRAMES as f64 / at.min(TREND_FRAMES) as f64)
            && drops().all(|one| one > 0.6 * drop)
            && level - frames[at].value > 0.25 * drop;
        let jump = is_fall.then(|| jump_near(frames, at, drop)).flatten();
        blips.extend(jump.map(|jump| jump.min(at)..jump.max(at)));
        is_fall && jump.is_none()
    });
    (halving, blips)
}

/// The frame near `at` where the signal steps up by about `size`, as when debris drifts in or the focus comes back.
/// Production gives a steady rise instead.
fn jump_near(frames: &[Frame], at: usize, size: f64) -> Option<usize> {
    const REACH: usize = 8;
    let is_jump = |&frame: &usize| {
        let [earlier, before, after, later] = std::array::from_fn(|offset| frames[frame + offset - 2].value);
        let steady_rise = (before - earlier).max(later - after).max(0.0);
        frame != at && (0.7 * size..2.0 * size).contains(&(after.min(later) - before.max(earlier) - steady_rise))
    };
    let nearby = at.saturating_sub(REACH).max(2)..(frames.len() - 1).min(at + REACH + 1);
    nearby.filter(is_jump).min_by_key(|frame| frame.abs_diff(at))
}

/// The least-squares line: its value at the last frame, and its slope.
fn line_through(frames: &[Frame]) -> (f64, f64) {
    let mean = |of: &dyn Fn(&Frame) -> f64| frames.iter().map(of).sum::<f64>() / frames.len() as f64;
    let (time, value) = (mean(&|frame| frame.time), mean(&|frame| frame.value));
    let slope = mean(&|frame| (frame.time - time) * (frame.value - value)) / mean(&|frame| (frame.time - time).powi(2));
    (value + slope * (frames[frames.len() - 1].time - time), slope)
}
