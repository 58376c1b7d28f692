//! Finds the zeros that a tracker writes for the frames in which it has lost a cell.

use std::ops::RangeInclusive;

use super::Frame;
use super::track::{Noise, Track};

/// How far above zero the readings beside several zeros must be, in sds of a reading, and those beside a lone one.
const BESIDE_SEVERAL: f64 = 4.0;
const BESIDE_ONE: f64 = 7.0;

/// Leaves out the padding in each cell, where all `species` have it.
pub(super) fn unpad(species: &mut [Vec<Track>], remarks: &mut Vec<String>) {
    let mut spans = vec![Vec::new(); species[0].len()];
    for tracks in species.iter() {
        let noise = Noise::of(tracks);
        let first_values = || tracks.iter().filter_map(|track| Some(track.frames.first()?.value));
        let high = first_values().filter(|&value| value > BESIDE_SEVERAL * noise.at(value)).count();
        let start_high = 2 * high > first_values().count();
        spans
            .iter_mut()
            .zip(tracks)
            .for_each(|(spans, track)| spans.extend(padding(&track.frames, &noise, start_high)));
    }
    let (mut cells, mut readings) = (0, 0);
    for (cell, mut spans) in spans.into_iter().enumerate().filter(|(_, spans)| !spans.is_empty()) {
        let frames = || species.iter().flat_map(|tracks| &tracks[cell].frames);
        spans.retain(|span| frames().all(|frame| frame.value == 0.0 || !span.contains(&frame.time)));
        let before = species[0][cell].frames.len();
        for tracks in species.iter_mut() {
            tracks[cell].frames.retain(|frame| !spans.iter().any(|span| span.contains(&frame.time)));
        }
        cells += usize::from(!spans.is_empty());
        readings += before - species[0][cell].frames.len();
    }
    remarks.extend(
        (cells > 0).then(|| format!("zeros taken as missing, as where a track is lost: {readings}, in {cells} cells")),
    );
}

/// The times of each run of zeros that the signal can't have reached. Most cells may `start_high`, on a background.
fn padding(frames: &[Frame], noise: &Noise, start_high: bool) -> Vec<RangeInclusive<f64>> {
    // Near the foot of its own trace, a clipped signal does touch zero.
    let least = if start_high { 0.0 } else { 0.1 * frames.iter().map(|frame| frame.value).fold(0.0, f64::max) };
    let (mut spans, mut end) = (Vec::new(), 0);
    for run in frames.chunk_by(|one, next| (one.value == 0.0) == (next.value == 0.0)) {
        let start = end;
        end += run.len();
        if run[0].value != 0.0 {
            continue;
        }
        let sds = if run.len() > 1 { BESIDE_SEVERAL } else { BESIDE_ONE };
        let are_high = |pair: &[Frame; 2]| pair.iter().all(|it| it.value > least.max(sds * noise.at(it.value)));
        let is_lost = frames[..start].last_chunk().is_some_and(are_high);
        // Production lifts a signal from zero too, but goes on doing so.
        let is_found = (frames[end..].first_chunk())
            .is_some_and(|pair| are_high(pair) && pair[0].value > 3.0 * (pair[1].value - pair[0].value));
        let is_padding = match (start == 0, end == frames.len()) {
            (true, true) => start_high && !noise.are_whole,
            (true, false) => start_high && is_found,
            (false, true) => is_lost,
            (false, false) => is_lost && is_found,
        };
        spans.extend(is_padding.then(|| run[0].time..=run[run.len() - 1].time));
    }
    spans
}
