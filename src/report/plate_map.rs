//! Figures in the shape of a plate.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::axis::{Axis, Ticks};
use super::chart::{BLUE, Chart, Frame, GREY, INK, Pen, Style, shade, text};
use super::figure::{Figure, WIDTH};
use super::numbers::{brief, plain};
use crate::input::Well;
use crate::store::{SavedFit, SavedRow};

const RATE_SHADES: [[u8; 3]; 3] = [[238, 245, 251], [96, 165, 214], [8, 58, 112]];
const MISFIT_SHADES: [[u8; 3]; 3] = [[11, 102, 168], [247, 247, 247], [213, 94, 0]];
/// The misfit at which the shades end, and the share of the top rate that is added to a dim well's before dividing.
const LARGEST_MISFIT: f64 = 0.4;
const DIM_WELLS: f64 = 0.05;
const MOST_POINTS: usize = 24;

/// The rows and the columns of a standard plate.
#[derive(Clone, Copy)]
pub struct Shape([usize; 2]);

impl Shape {
    /// The smallest that holds these `wells`.
    pub fn holding(wells: impl Iterator<Item = Well> + Clone) -> Self {
        let holds = |&[rows, columns]: &[usize; 2]| {
            wells.clone().map(Well::position).all(|[row, column]| row < rows && column < columns)
        };
        Self([[4, 6], [8, 12], [16, 24]].into_iter().find(holds).unwrap_or([32, 48]))
    }

    fn wells(self) -> impl Iterator<Item = Well> {
        (0..self.0[0]).flat_map(move |row| (0..self.0[1]).filter_map(move |column| Well::at(row, column)))
    }

    /// The names of the rows and the columns, around wells that start at a `corner` and lie a `pitch` apart.
    fn labels(self, corner: [f64; 2], pitch: [f64; 2]) -> Markup {
        let middle = |axis: usize, at: usize| corner[axis] + (at as f64 + 0.5) * pitch[axis];
        let some = |count: usize, axis: usize| (0..count).step_by((15.0 / pitch[axis]).ceil() as usize);
        let row_name = |row: usize| Well::at(row, 0).map_or_default(|well| well.to_string().replace('1', ""));
        html! {
            g fill=(GREY) font-size="11.5" text-anchor="middle" {
                @for row in some(self.0[0], 1) { (text([corner[0] - 11.0, middle(1, row) + 4.0], &row_name(row), 30.0)) }
                @for column in some(self.0[1], 0) { (text([middle(0, column), corner[1] - 5.0], &(column + 1).to_string(), 30.0)) }
            }
        }
    }
}

pub fn well_of(row: &SavedRow<'_>) -> Option<Well> {
    Well::named(row.text("well"))
}

/// For each channel's `wells`, a map of the measured rate and one of its misfit.
pub fn maps(fit: &SavedFit, shape: Shape, channels: &[(&str, Vec<SavedRow<'_>>)]) -> Figure {
    let whole_wells = fit.list("/data/exclusions").iter().filter(|exclusion| exclusion["channel"].is_null());
    let reasons: BTreeMap<_, _> =
        whole_wells.filter_map(|one| Well::named(one["well"].as_str()?).zip(one["reason"].as_str())).collect();
    let pitch = 420.0 / shape.0[1] as f64;
    let down = pitch * shape.0[0] as f64 + 66.0;
    let map = |corner: [f64; 2],
               title: String,
               values: BTreeMap<Well, (f64, String)>,
               stops: &[[u8; 3]],
               ends: [String; 2]| {
        let (bar, length) = (corner[0] + 432.0, down - 90.0);
        html! {
            g font-weight="600" { (text([corner[0], corner[1] - 24.0], &title, 440.0)) }
            (shape.labels(corner, [pitch; 2]))
            @for well in shape.wells() {
                @let [y, x] = [0, 1].map(|axis| (corner[1 - axis] + (well.position()[axis] as f64 + 0.5) * pitch) as f32);
                @let value = values.get(&well);
                circle cx=(x) cy=(y) r=((0.43 * pitch) as f32) stroke="#b9c0c9" stroke-width=".8"
                    fill=(value.map_or("#fff".into(), |(share, _)| shade(stops, *share))) stroke-dasharray=[value.is_none().then_some("1 3")] {
                    title { (well) ": " (value.map(|(_, words)| words.as_str()).or(reasons.get(&well).copied()).unwrap_or("a control, or not used")) }
                }
            }
            @for step in 0..20 {
                rect x=(bar) y=((corner[1] + 12.0 + length * f64::from(step) / 20.0) as f32) width="10" height=((length / 20.0 + 0.5) as f32)
                    fill=(shade(stops, 1.0 - f64::from(step) / 19.0)) {}
            }
            g fill=(GREY) font-size="11.5" {
                (text([bar + 14.0, corner[1] + 21.0], &ends[1], 60.0)) (text([bar + 14.0, corner[1] + 12.0 + length], &ends[0], 60.0))
            }
        }
    };
    let of_channel = |at: usize, channel: &str, wells: &[SavedRow<'_>]| {
        let top = wells.iter().map(|row| row.number("data_term").abs()).fold(1e-30, f64::max);
        let each = |share: &dyn Fn(f64, f64) -> f64| {
            let entry = |row: &SavedRow<'_>| {
                let [data, hill] = ["data_term", "hill_term"].map(|column| row.number(column));
                let condition = super::plate::condition(fit, row, "");
                Some((
                    well_of(row)?,
                    (share(data, hill), format!("{condition}; measured {}, modelled {}", brief(data), brief(hill))),
                ))
            };
            wells.iter().filter_map(entry).collect()
        };
        let misfits = each(&|data, hill| 0.5 + (data - hill) / (hill.abs() + DIM_WELLS * top) / (2.0 * LARGEST_MISFIT));
        let (y, limit) = (at as f64 * down + 44.0, plain(100.0 * LARGEST_MISFIT));
        html! {
            (map([30.0, y], format!("{channel}: measured rate"), each(&|data, _| data / top), &RATE_SHADES, ["0".into(), brief(top)]))
            (map([WIDTH / 2.0 + 30.0, y], format!("{channel}: measured against modelled"), misfits, &MISFIT_SHADES, [format!("−{limit}%"), format!("+{limit}%")]))
        }
    };
    let body =
        html! { @for (at, (channel, wells)) in channels.iter().enumerate() { (of_channel(at, channel, wells)) } };
    Figure::new("Plate map", body, channels.len() as f64 * down).caption(
        "Production per density in each well. A pattern on the right, such as a hot edge or row, is something that the \
         model lacks. Dotted wells are controls or were left out; point at a well for details.",
    )
}

/// A small chart in the place of each well, of one channel's `terms`.
pub fn terms(shape: Shape, channel: &str, terms: &[SavedRow<'_>]) -> Figure {
    let (data, hill) =
        (Pen::new(Style::Dots(if shape.0[1] > 12 { 2.0 } else { 3.4 }), INK), Pen::new(Style::Line(1.6), BLUE));
    let (corner, across) = ([26.0, 22.0], (WIDTH - 30.0) / shape.0[1] as f64);
    let pitch = [across, 0.62 * across];
    let ends = |columns: &[&str]| {
        let values = terms.iter().flat_map(|row| columns.iter().map(|column| row.number(column)));
        values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
    };
    let (times, [low, high]) = (ends(&["time_h"]), ends(&["data_term", "hill_term"]));
    let axis = |[low, high]: [f64; 2]| Axis {
        ticks: Ticks::None,
        ..Axis::default().over([low - 0.06 * (high - low), high + 0.06 * (high - low)])
    };
    let of_well = |rows: &[SavedRow<'_>]| {
        let [row, column] = well_of(&rows[0])?.position();
        let mut some = Vec::from_iter(rows.iter().step_by(rows.len().div_ceil(MOST_POINTS)));
        some.sort_by(|one, other| one.number("time_h").total_cmp(&other.number("time_h")));
        let against_time =
            |column: &'static str| some.iter().map(move |row| [row.number("time_h"), row.number(column)]);
        let chart = Chart::new("", axis(times), axis([low.min(0.0), high]))
            .with(&hill, against_time("hill_term"))
            .with(&data, against_time("data_term"));
        let (left, top) = (corner[0] + (column as f64 + 0.05) * pitch[0], corner[1] + (row as f64 + 0.05) * pitch[1]);
        Some(chart.draw_marks(Frame { left, top, width: 0.9 * pitch[0], height: 0.88 * pitch[1] }))
    };
    let wells = terms.chunk_by(|one, next| one.text("well") == next.text("well")).filter_map(of_well);
    let body = html! { (shape.labels(corner, pitch)) @for well in wells { (well) } };
    Figure::new(format!("Hill and Data terms of {channel}"), body, corner[1] + pitch[1] * shape.0[0] as f64 + 6.0)
        .caption(format!("Each well through the window, from {:.1} to {:.1} h. All share one scale, from {} to {} in signal per density and hour.", times[0], times[1], plain(low.min(0.0).round()), brief(high)))
        .key(&data, "Data term: production as measured")
        .key(&hill, "Hill term: production as modelled")
}
