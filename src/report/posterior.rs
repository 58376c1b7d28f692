//! The figures that every fit has: of its posterior, its priors and its walkers.

use maud::html;
use rayon::prelude::*;

use super::answer::{headlines, sampler_findings};
use super::axis::{Axis, Ticks};
use super::chart::{BLUE, COLOURS, Chart, Frame, GREY, ORANGE, Pen, Style};
use super::figure::{Figure, WIDTH};
use super::numbers::within;
use super::page::Section;
use super::priors::{self, Curve};
use super::sorted::{Sorted, picks};
use crate::cells::analysis::pearson;
use crate::error::Result;
use crate::store::{Chains, Estimate, SavedFit};

/// More panels than this are no longer looked at.
pub const MOST_QUANTITIES: usize = 40;
const MOST_PAIRED: usize = 6;
const PAIR_DOTS: usize = 500;
const TRACE_POINTS: usize = 120;

/// A quantity and its draws.
struct Drawn<'a> {
    estimate: &'a Estimate,
    chains: Chains,
    sorted: Sorted,
    density: Vec<[f64; 2]>,
}

impl Drawn<'_> {
    fn axis(&self, label: &str) -> Axis {
        Axis::new(label).log(self.sorted.needs_log_scale()).over(self.sorted.range())
    }

    fn chart(&self, y: Axis) -> Chart {
        Chart::new(&self.estimate.quantity.name, self.axis(&self.estimate.quantity.unit), y)
    }
}

pub fn sections(fit: &SavedFit, all: &[Estimate]) -> Result<Vec<Section>> {
    let estimates = &all[..all.len().min(MOST_QUANTITIES)];
    let prepare = |(chains, estimate): (Chains, _)| {
        let sorted = Sorted::of(&chains.values);
        Drawn { estimate, chains, density: sorted.density(sorted.needs_log_scale()), sorted }
    };
    let drawn: Vec<_> = fit.chains(estimates)?.into_par_iter().zip(estimates).map(prepare).collect();
    let posterior = html! {
        @if all.len() > drawn.len() { p.note { "These figures show the first " (drawn.len()) " of " (all.len()) " quantities." } }
        (marginals(&drawn)) (cumulative(fit, &drawn)) (pairs(fit, &drawn, estimates)) (against_priors(fit, &drawn))
    };
    Ok(vec![
        Section { title: "Posterior", body: posterior },
        Section { title: "Convergence", body: html! { (traces(fit, &drawn)) } },
    ])
}

fn marginals(all: &[Drawn<'_>]) -> Figure {
    let (inner, line) = (Pen::new(Style::Area, BLUE).faded(0.25), Pen::new(Style::Line(1.6), BLUE));
    let chart = |drawn: &Drawn<'_>| {
        let (mut chart, spread) = (drawn.chart(Axis::height()), drawn.estimate.spread);
        let inside = drawn.density.iter().filter(|[x, _]| (spread.q05..=spread.q95).contains(x));
        chart.add_band(&inner, inside.map(|&[x, height]| [x, 0.0, height]));
        chart.with(&line, drawn.density.iter().copied())
    };
    Figure::grid("Marginal distributions", &Vec::from_iter(all.iter().map(chart)), 4, 100.0)
        .caption("How plausible each value is, given the data and the model.")
        .key(&line, "posterior density")
        .key(&inner, "90% interval")
}

fn cumulative(fit: &SavedFit, all: &[Drawn<'_>]) -> Figure {
    let mut best_point = Vec::new();
    for (label, findings) in sampler_findings(fit) {
        let named = findings["best_point"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|pair| pair[0].as_str().zip(pair[1].as_f64()));
        best_point.extend(named.map(|(name, value)| (crate::plate::name_in_group(name, label), value)));
    }
    let (line, ends, best) =
        (Pen::new(Style::Line(1.8), BLUE), Pen::new(Style::Strokes(1.2), GREY), Pen::new(Style::Strokes(1.6), ORANGE));
    let chart = |drawn @ Drawn { estimate, sorted, density, .. }: &Drawn<'_>| {
        let y = Axis {
            ticks: Ticks::Named([0.0, 0.5, 1.0].map(|share| (share, share.to_string())).into()),
            ..Axis::default()
        };
        let mut chart = drawn.chart(y.over([0.0, 1.04]));
        chart.add(&line, density.iter().map(|&[x, _]| [x, sorted.share_to(x)]));
        let [low, high] = middle_95(&drawn.chains.values);
        let peak = density.iter().max_by(|one, other| one[1].total_cmp(&other[1])).map(|point| point[0]);
        let found = best_point.iter().find(|(name, _)| *name == estimate.quantity.name).map(|&(_, value)| value);
        for (pen, x) in [(&ends, Some(low)), (&ends, Some(high)), (&best, found.or(peak))] {
            let top = x.map(|x| [x, sorted.share_to(x)]);
            chart.add(pen, top.into_iter().flat_map(|[x, share]| [[x, 0.0], [x, share]]));
            chart.add(&Pen::new(Style::Dots(6.0), &pen.1), top);
        }
        let [low, high] = [low, high].map(|end| within(end, estimate.spread));
        chart.x.label = format!("95%: {low} to {high}");
        chart
    };
    let meaning = if best_point.is_empty() {
        "each quantity's most probable value"
    } else {
        "the draw of highest posterior density"
    };
    Figure::grid("Cumulative distributions", &all.par_iter().map(chart).collect::<Vec<_>>(), 4, 100.0)
        .caption(format!("The probability that each quantity is below a value. The best point is {meaning}."))
        .key(&line, "cumulative probability")
        .key(&ends, "ends of the middle 95%")
        .key(&best, "best point")
}

/// From enough draws for the digits that are shown.
fn middle_95(values: &[f64]) -> [f64; 2] {
    let mut some = Vec::from_iter(picks(values.len(), 1 << 15).map(|at| values[at]));
    let last = (some.len() - 1) as f64;
    [0.025, 0.975].map(|share| *some.select_nth_unstable_by((share * last).round() as usize, f64::total_cmp).1)
}

fn pairs(fit: &SavedFit, all: &[Drawn<'_>], estimates: &[Estimate]) -> Figure {
    const MARGINS: [f64; 2] = [74.0, 44.0];
    const GAP: f64 = 14.0;
    // Groups are fitted apart, so only pairs within one say anything.
    let mut chosen = if fit.list("/findings/groups").len() > 1 { Vec::new() } else { headlines(fit, estimates) };
    let rest = Vec::from_iter((0..all.len()).filter(|at| !chosen.contains(at)));
    chosen.extend(rest);
    let chosen =
        Vec::from_iter(chosen.into_iter().map(|at| &all[at]).filter(|one| !one.sorted.is_constant()).take(MOST_PAIRED));
    let side = chosen.len().saturating_sub(1);
    let across = ((WIDTH - MARGINS[0]) / side as f64).min(320.0);
    let (down, dots) = (0.72 * across, Pen::new(Style::Dots(2.6), BLUE).faded(0.5));
    let panel = |row: usize, column: usize| {
        let axis = |one: &Drawn<'_>, is_outer: bool| match is_outer {
            true => one.axis(&one.estimate.quantity.name),
            false => Axis { ticks: Ticks::Unlabelled, ..one.axis("") },
        };
        let [x, y] = [chosen[column], chosen[row + 1]];
        let some = |one: &Drawn<'_>, most| {
            Vec::from_iter(picks(one.chains.values.len(), most).map(|at| one.chains.values[at]))
        };
        let points = some(x, PAIR_DOTS).into_iter().zip(some(y, PAIR_DOTS)).map(<[f64; 2]>::from);
        let mut chart = Chart::new("", axis(x, row + 1 == side), axis(y, column == 0)).with(&dots, points);
        chart.remark = pearson(&some(x, 4096), &some(y, 4096)).map_or_default(|r| format!("r = {r:.2}"));
        let (left, top) = (MARGINS[0] + column as f64 * across, 6.0 + row as f64 * down);
        chart.draw(Frame { left, top, width: across - GAP, height: down - GAP })
    };
    let body = html! { @for row in 0..side { @for column in 0..=row { (panel(row, column)) } } };
    Figure::new("Pairs", body, if side > 0 { side as f64 * down + MARGINS[1] } else { 0.0 })
        .caption("Draws of the main quantities, two at a time. A narrow, tilted cloud means that the data fix a combination of the two better than either.")
}

fn against_priors(fit: &SavedFit, all: &[Drawn<'_>]) -> Figure {
    let written = priors::written(fit);
    let chart = |Drawn { estimate, sorted, .. }: &Drawn<'_>| {
        let Curve { points, is_log } = Curve::of(&written, estimate, sorted.range())?;
        let mut density = sorted.density(is_log);
        let peak = density.iter().map(|point| point[1]).fold(0.0, f64::max);
        density.iter_mut().for_each(|point| point[1] /= peak);
        let mut chart =
            Chart::new(&estimate.quantity.name, Axis::new(&estimate.quantity.unit).log(is_log), Axis::height());
        chart.add_density(GREY, &points);
        chart.add_density(BLUE, &density);
        Some(chart)
    };
    let charts: Vec<_> = all.par_iter().filter_map(chart).collect();
    let rest = if charts.len() < all.len() { " Quantities with no fixed prior of their own are left out." } else { "" };
    Figure::grid("Prior against posterior", &charts, 4, 100.0)
        .caption(format!("Both are scaled to the same height. A posterior as wide as its prior has learned little from the data.{rest}"))
        .key(&Pen::new(Style::Line(1.6), GREY), "prior")
        .key(&Pen::new(Style::Line(1.6), BLUE), "posterior")
}

fn traces(fit: &SavedFit, all: &[Drawn<'_>]) -> Figure {
    let ensembles = (fit.number("/settings/ensembles") as usize).max(1);
    let (shown, spacing) = (0..ensembles.min(COLOURS.len()), fit.number("/convergence/steps_per_draw"));
    let pen = |ensemble: usize| Pen::new(Style::Line(1.0), COLOURS[ensemble]).faded(0.75);
    let chart = |Drawn { estimate, chains, sorted, .. }: &Drawn<'_>| {
        let mut chart = Chart::new(
            &estimate.quantity.name,
            Axis::new("step after warm-up"),
            Axis::default().log(sorted.needs_log_scale()),
        );
        for ensemble in shown.clone() {
            let draws = chains.of(ensemble * chains.walkers / ensembles);
            let points = draws.iter().enumerate().step_by(draws.len().div_ceil(TRACE_POINTS));
            chart.add(&pen(ensemble), points.map(|(draw, &value)| [draw as f64 * spacing, value]));
        }
        chart
    };
    let figure = Figure::grid("Walker traces", &Vec::from_iter(all.iter().map(chart)), 3, 105.0)
        .caption("One walker from each independent ensemble. In a sound run they overlap, with no trend and no long flat stretch.");
    shown.clone().fold(figure, |figure, ensemble| figure.key(&pen(ensemble), format!("ensemble {}", ensemble + 1)))
}
