//! Finds cells that divide: a track that splits, a daughter in a lineage, or a signal that halves.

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
    let falls_of = |track: &Track| noise.as_ref().map_or((None, None), |noise| first_falls(&track.frames, noise));
    let falls: Vec<_> = tracks.par_iter().map(falls_of).collect();
    let (mut cells, mut cut, mut daughters, mut blips) = (Vec::new(), 0, 0, Vec::new());
    for (Track { name, mut frames, split, parent }, (halving, blip)) in tracks.into_iter().zip(falls) {
        blips.extend(blip.map(|at| format!("{name} at {}", frames[at].time as f32)));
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
                frames.truncate(halving.unwrap_or(frames.len()));
                cells.push((name, frames));
            }
        }
    }
    if !blips.is_empty() {
        remarks.push(format!("falls that pair with a jump, as with debris, and are no divisions: {}", listed(blips)));
    }
    remarks.extend((cut > 0).then(|| format!("cells cut short at a division: {cut}")));
    remarks.extend((daughters > 0).then(|| format!("daughters left out: {daughters}")));
    Ok(cells)
}

/// The first frame that falls far below the trend before it, with the next one staying there. Also the first before
/// it that would count but for a jump nearby.
fn first_falls(frames: &[Frame], noise: &Noise) -> (Option<usize>, Option<usize>) {
    /// In sds of one reading, which is about 5.5 sds of the drop.
    const SIGNIFICANT: f64 = 7.0;
    const MOST_KEPT: f64 = 0.7;
    const TREND_FRAMES: usize = 5;
    let (mut base, mut blip) = (f64::INFINITY, None);
    // A fall that is small beside the whole trace is more likely debris, and does little harm.
    let least_level = 0.1 * frames.iter().map(|frame| frame.value).fold(0.0, f64::max);
    let halving = (2..frames.len()).find(|&at| {
        base = base.min(frames[at - 2].value);
        // A lone high reading also ends in a fall.
        let level = frames[at - 1].value.min(frames[at - 2].value);
        if level < least_level || frames[at].value > 0.85 * level {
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
        let is_blip = is_fall && jumps_near(frames, at, MOST_KEPT * drop);
        blip = blip.or(is_blip.then_some(at));
        is_fall && !is_blip
    });
    (halving, blip)
}

/// Whether the signal steps up by `size` shortly before or after frame `at`, as when debris drifts in or the focus
/// comes back. Production gives a steady rise instead.
fn jumps_near(frames: &[Frame], at: usize, size: f64) -> bool {
    const REACH: usize = 8;
    let nearby = &frames[at.saturating_sub(REACH + 2)..frames.len().min(at + REACH + 2)];
    nearby.array_windows().any(|four: &[Frame; 4]| {
        let [earlier, before, after, later] = four.map(|frame| frame.value);
        let steady_rise = (before - earlier).max(later - after).max(0.0);
        after.min(later) - before.max(earlier) - steady_rise > size
    })
}

/// The least-squares line: its value at the last frame, and its slope.
fn line_through(frames: &[Frame]) -> (f64, f64) {
    let mean = |of: &dyn Fn(&Frame) -> f64| frames.iter().map(of).sum::<f64>() / frames.len() as f64;
    let (time, value) = (mean(&|frame| frame.time), mean(&|frame| frame.value));
    let slope = mean(&|frame| (frame.time - time) * (frame.value - value)) / mean(&|frame| (frame.time - time).powi(2));
    (value + slope * (frames[frames.len() - 1].time - time), slope)
}
