//! A cell as a table has it, and the noise of its readings.

use std::collections::HashMap;

use super::Frame;
use crate::math::median;

pub(super) struct Track {
    pub name: String,
    /// Up to where it splits, if it does.
    pub frames: Vec<Frame>,
    /// The first two lines that have one time.
    pub split: Option<[usize; 2]>,
    /// Its parent, if that is in the window too.
    pub parent: Option<String>,
}

impl Track {
    pub fn new(name: String, frames: Vec<Frame>) -> Self {
        Self { name, frames, split: None, parent: None }
    }
}

/// The sd of a reading about its neighbours, by its level, over all cells.
pub(super) struct Noise {
    by_level: HashMap<i32, f64>,
    overall: f64,
    pub are_whole: bool,
}

impl Noise {
    pub fn of(tracks: &[Track]) -> Self {
        const MOST_TRACKS: usize = 2000;
        const FEWEST_READINGS: usize = 20;
        // The median of a normal second difference, in sds of one reading.
        const MEDIAN_BEND: f64 = 1.652;
        let sampled = || tracks.iter().step_by(tracks.len().div_ceil(MOST_TRACKS).max(1));
        let mut bends: HashMap<i32, Vec<f64>> = HashMap::new();
        for three in sampled().flat_map(|track| track.frames.windows(3)) {
            let bend = three[0].value - 2.0 * three[1].value + three[2].value;
            bends.entry(Self::level(three[1].value)).or_default().push(bend.abs() / MEDIAN_BEND);
        }
        let overall = median(bends.values().flatten().copied().chain([0.0]).collect());
        let known = bends.into_iter().filter(|(_, bends)| bends.len() >= FEWEST_READINGS);
        let are_whole = sampled().flat_map(|track| &track.frames).all(|frame| frame.value.fract() == 0.0);
        Self { by_level: known.map(|(level, bends)| (level, median(bends))).collect(), overall, are_whole }
    }

    /// In half octaves.
    fn level(value: f64) -> i32 {
        (2.0 * value.abs().log2()).floor() as i32
    }

    pub fn at(&self, value: f64) -> f64 {
        let usual = self.by_level.get(&Self::level(value)).copied().unwrap_or(self.overall);
        // Among few molecules, chance alone takes half.
        usual.max(if self.are_whole { 0.7 * value.abs().sqrt().max(2.0) } else { 0.0 })
    }
}
