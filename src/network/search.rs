//! The first look for the posterior: good parameters for a few cells taken as alike, from all over the prior.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::climb::Guess;
use super::job::Problem;
use super::model::Model;
use super::peaks::MOST_PEAKS;
use super::survey::Surveyor;
use crate::backend::Device;
use crate::error::Result;
use crate::math::random::{Purpose, Seed, Stream};

/// One cell in this many is searched, within these bounds, which adds a few percent to a large fit.
const CELL_SPACING: usize = 12;
const FEWEST_CELLS: usize = 4;
const MOST_CELLS: usize = 32;
const GENERATIONS: usize = 40;
/// Points evolve on islands that never meet, so that each is a fresh chance to find another peak. Larger ones would
/// mostly agree.
const ISLANDS: usize = 32;
const ISLAND_SIZE: usize = 8;
const POINTS: usize = ISLANDS * ISLAND_SIZE;
/// Two points are on different hills if the line between them falls this far below both.
const VALLEY_NATS: f64 = 1.0;
const LINE_STEPS: usize = 8;

/// A start on each of the highest hills.
pub(super) fn search(Problem { model, data }: &Problem, seed: Seed) -> Result<Vec<Guess>> {
    let (network, random) = (&model.network, &mut seed.stream(Purpose::Start, 0, 0));
    let centre = DVector::from_iterator(
        network.unknowns(),
        network.shared.starts(1, 0.0, random).iter().copied().chain(network.per_cell.iter().map(|one| one.scale.ln())),
    );
    let mut points = network.shared.starts(POINTS, 1.0, random).resize_vertically(network.unknowns(), 0.0);
    for (axis, point) in (model.shared..network.unknowns()).flat_map(|axis| (0..POINTS).map(move |point| (axis, point)))
    {
        points[(axis, point)] = centre[axis] + random.sample::<f64, _>(StandardNormal);
    }
    let widths = points.column_variance().map(|variance| variance.sqrt().max(1e-9));
    let cells = (data.blocks() / CELL_SPACING).clamp(FEWEST_CELLS, MOST_CELLS);
    let some = (0..data.blocks()).step_by(data.blocks().div_ceil(cells));
    let some = some.map(|cell| data.of(cell..cell + 1).iter().copied()).collect();
    points.set_column(0, &centre);
    let mut land = Landscape { surveyor: Surveyor::new(model, some, &Device::cpu(), POINTS, seed)?, model, centre };
    let heights = land.evolve(&mut points, random)?;
    let best_of = |island: usize| island * ISLAND_SIZE + heights.rows(island * ISLAND_SIZE, ISLAND_SIZE).imax();
    let mut finds = Vec::from_iter((0..ISLANDS).map(best_of));
    finds.sort_by(|&one, &other| heights[other].total_cmp(&heights[one]));

    let mut guesses = Vec::new();
    while !finds.is_empty() && guesses.len() < MOST_PEAKS {
        let top = points.column(finds.remove(0)).into_owned();
        let on_line = |axis: usize, step: usize| {
            let share = (step % LINE_STEPS) as f64 / LINE_STEPS as f64;
            (1.0 - share) * points[(axis, finds[step / LINE_STEPS])] + share * top[axis]
        };
        let lines = land.heights(&DMatrix::from_fn(top.len(), finds.len() * LINE_STEPS, on_line))?;
        let mut lines = lines.as_slice().chunks(LINE_STEPS);
        finds.retain(|_| lines.next().is_some_and(|line| line.iter().any(|&height| height < line[0] - VALLEY_NATS)));
        guesses.push(Guess::new(model, data.blocks(), top, widths.clone()));
    }
    Ok(guesses)
}

/// The log posterior of a few cells taken as alike. A point is the shared coordinates, and then the logs of the cells' own.
struct Landscape<'a> {
    model: &'a Model,
    surveyor: Surveyor,
    /// That of the prior.
    centre: DVector<f64>,
}

impl Landscape<'_> {
    fn heights(&mut self, points: &DMatrix<f64>) -> Result<DVector<f64>> {
        let Self { model, surveyor, centre } = self;
        let shared = points.rows(0, model.shared).into_owned();
        let scores = surveyor.scores(&shared, |_, point, axis| points[(model.shared + axis, point)])?;
        // Cells aren't alike, so each is scored as if its scatter were free.
        let relaxed = scores.map_with_location(|_, cell, score| {
            -surveyor.sizes[cell] * (1.0 - score.min(0.0) / surveyor.sizes[cell]).ln()
        });
        let priors = model.network.shared.log_priors(&shared);
        let distance = |point: usize| (points.column(point) - &*centre).rows_range(model.shared..).norm_squared();
        Ok(relaxed.column_sum().map_with_location(|point, _, score| score + priors[point] - distance(point) / 2.0))
    }

    /// Differential evolution, with a pull towards the better of two others (Storn and Price 1997). Returns the heights reached.
    fn evolve(&mut self, points: &mut DMatrix<f64>, random: &mut Stream) -> Result<DVector<f64>> {
        let mut heights = self.heights(points)?;
        for _ in 0..GENERATIONS {
            let mut trials = points.clone();
            for (point, mut trial) in trials.column_iter_mut().enumerate() {
                let neighbour = |()| point - point % ISLAND_SIZE + random.random_range(0..ISLAND_SIZE);
                let [one, other, from, to] = [(); 4].map(neighbour);
                let (leader, size) =
                    (if heights[one] > heights[other] { one } else { other }, random.random_range(0.3..0.9));
                for (row, coordinate) in points.row_iter().zip(&mut trial) {
                    *coordinate += (row[leader] - row[point] + row[to] - row[from]) * size;
                }
            }
            for (point, &height) in self.heights(&trials)?.iter().enumerate() {
                if height > heights[point] {
                    heights[point] = height;
                    points.set_column(point, &trials.column(point));
                }
            }
        }
        Ok(heights)
    }
}
