//! The page of `lagwalk compare`: two fits overlaid.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::answer::headlines;
use super::axis::Axis;
use super::cells::{Names, add_typical_trace, time_axis};
use super::chart::{COLOURS, Chart, Pen, Style};
use super::figure::Figure;
use super::meanings::heading;
use super::numbers::brief;
use super::page::{Page, Section, Tone, card, table, verdict};
use super::plate::{Curves, responses};
use super::posterior::MOST_QUANTITIES;
use super::sorted::Sorted;
use crate::error::Result;
use crate::store::{Chains, Contrast, Estimate, SavedFit};

/// Two fits, and how they differ.
#[derive(Clone, Copy, Debug)]
pub struct Comparison<'a> {
    /// The fits.
    pub fits: &'a [SavedFit; 2],
    /// What they are called.
    pub labels: &'a [String; 2],
    /// Each way in which they aren't like for like.
    pub cautions: &'a [String],
    /// The first fit's estimates of what both have.
    pub estimates: &'a [Estimate],
    /// Each fit's draws of those.
    pub chains: &'a [Vec<Chains>; 2],
    /// A contrast for each of those.
    pub contrasts: &'a [Contrast],
    /// Each predictive law's divergence, there and back.
    pub divergences: &'a [(String, [f64; 2])],
}

pub(super) fn with_interval(middle: f64, low: f64, high: f64) -> String {
    format!("{} ({} to {})", brief(middle), brief(low), brief(high))
}

impl Comparison<'_> {
    /// The header and the rows of the contrasts, then of the divergences if there are any.
    pub fn tables(&self) -> Vec<(Vec<&str>, Vec<Vec<String>>)> {
        let contrast = |Contrast { name, means, difference, ratio, chance_of_increase, .. }: &Contrast| {
            let ratio = ratio.map_or_default(|ratio| with_interval(ratio.q50, ratio.q05, ratio.q95));
            let difference = with_interval(difference.mean, difference.q05, difference.q95);
            vec![name.clone(), brief(means[0]), brief(means[1]), difference, ratio, format!("{chance_of_increase:.3}")]
        };
        let divergence = |(name, [there, back]): &(String, [f64; 2])| {
            vec![name.clone(), format!("{there:.2}"), format!("{back:.2}")]
        };
        let mut tables: Vec<(_, Vec<_>)> = vec![
            (
                vec!["", &self.labels[0], &self.labels[1], "difference (90%)", "ratio (90%)", "P(> 0)"],
                self.contrasts.iter().map(contrast).collect(),
            ),
            (
                vec!["population law", "KL, first to second", "KL, second to first"],
                self.divergences.iter().map(divergence).collect(),
            ),
        ];
        tables.retain(|(_, rows)| !rows.is_empty());
        tables
    }

    /// The text of `report.html`.
    pub fn page(&self) -> Result<String> {
        let ([first, second], estimates) = (self.labels, self.estimates);
        let curves = [Curves::read(&self.fits[0], first)?, Curves::read(&self.fits[1], second)?];
        let tables = html! {
            @for (header, rows) in self.tables() { (table(&header, &rows, 1..header.len())) }
            p.note {
                "Differences are the second fit less the first. P(> 0) is the probability that the second is higher."
                @if !self.divergences.is_empty() { " KL is the divergence between the populations in nats: 0 if they are alike." }
            }
        };
        let of_posterior = |(at, one): (usize, &Estimate)| {
            overlay(&one.quantity.name, &one.quantity.unit, self.chains.each_ref().map(|chains| &chains[at].values[..]))
        };
        let posteriors = Vec::from_iter(estimates.iter().enumerate().take(MOST_QUANTITIES).map(of_posterior));
        let posteriors = Figure::grid("Both posteriors", &posteriors, 4, 110.0)
            .caption("The less two curves overlap, the surer the difference.");
        let page = Page {
            title: format!("{second} against {first}"),
            subtitle: "Two independent fits, compared draw by draw. Intervals are 90% credible intervals.".into(),
            opening: self.opening(),
            sections: vec![
                Section { title: "Differences", body: tables },
                Section {
                    title: "Data",
                    body: html! { (self.traces()?) (responses(&[&curves[0], &curves[1]], estimates)) },
                },
                Section { title: "Populations", body: html! { (self.populations()?) } },
                Section { title: "Posteriors", body: html! { (self.keyed(posteriors)) } },
            ],
        };
        Ok(page.html())
    }

    fn opening(&self) -> Markup {
        let card = |at: usize| {
            let (Contrast { difference, chance_of_increase, .. }, estimate) =
                (&self.contrasts[at], &self.estimates[at]);
            let finding = match *chance_of_increase {
                chance if chance > 0.95 => "Higher",
                chance if chance < 0.05 => "Lower",
                _ => "No clear difference",
            };
            let change = format!("{}{}", if difference.q50 > 0.0 { "+" } else { "" }, brief(difference.q50));
            let detail = format!("{finding}. 90%: {} to {}", brief(difference.q05), brief(difference.q95));
            card(&heading(&self.fits[0], estimate), &change, &estimate.quantity.unit, &detail)
        };
        html! {
            @if !self.cautions.is_empty() {
                (verdict(Tone::Doubtful, "Take care.", "A difference may come from this and not from the samples.", self.cautions))
            }
            .cards { @for at in headlines(&self.fits[0], self.estimates) { (card(at)) } }
            @if self.cautions.is_empty() {
                (verdict(Tone::Good, "The fits are like for like.", "They have the same model and window. Both converged, and neither failed a fit check.", &[]))
            }
        }
    }

    fn keyed(&self, figure: Figure) -> Figure {
        self.labels
            .iter()
            .zip(COLOURS)
            .fold(figure, |figure, (label, colour)| figure.key(&Pen::new(Style::Line(2.5), colour), label))
    }

    fn traces(&self) -> Result<Figure> {
        let tables = [self.fits[0].table("trajectories.csv")?, self.fits[1].table("trajectories.csv")?];
        let rows = tables.each_ref().map(|table| table.rows());
        let chart = |species: &str| {
            let mut chart = Chart::new(species, time_axis(&self.fits[0]), Axis::new("reading"));
            for (rows, colour) in rows.iter().zip(COLOURS) {
                add_typical_trace(
                    &mut chart,
                    colour,
                    &Vec::from_iter(rows.iter().copied().filter(|row| row.text("species") == species)),
                );
            }
            chart
        };
        let charts =
            Vec::from_iter(BTreeSet::from_iter(rows[0].iter().map(|row| row.text("species"))).into_iter().map(chart));
        let figure = Figure::grid("Both experiments", &charts, charts.len().clamp(1, 2), 240.0);
        Ok(self.keyed(figure.caption("The median reading at each time, in a band that holds the middle 80% of cells.")))
    }

    fn populations(&self) -> Result<Figure> {
        let laws = [self.fits[0].table("population.csv")?, self.fits[1].table("population.csv")?];
        let names = Names { fit: &self.fits[0], estimates: self.estimates };
        let is_alike = self.fits[0].text("/data/time_unit") == self.fits[1].text("/data/time_unit");
        let varies =
            |name: &&String| is_alike && laws.iter().all(|laws| !Sorted::of(&laws.numbers(name)).is_constant());
        let chart = |name: &String| {
            overlay(names.words(name), &names.unit(name), [&laws[0].numbers(name)[..], &laws[1].numbers(name)])
        };
        let figure = Figure::grid(
            "Both populations",
            &Vec::from_iter(laws[0].header.iter().filter(varies).map(chart)),
            3,
            120.0,
        );
        Ok(self.keyed(figure.caption("What to expect of a new cell from each population.")))
    }
}

/// The densities of some sets of draws, each in its own colour.
pub(super) fn overlay<'a>(title: &str, unit: &str, draws: impl IntoIterator<Item = &'a [f64]>) -> Chart {
    let all = Vec::from_iter(draws.into_iter().map(Sorted::of));
    let is_log = all.iter().any(Sorted::needs_log_scale) && all.iter().all(|sorted| sorted.quantile(0.0) > 0.0);
    let mut chart = Chart::new(title, Axis::new(unit).log(is_log), Axis::height());
    all.iter().zip(COLOURS).for_each(|(sorted, colour)| chart.add_density(colour, &sorted.density(is_log)));
    chart
}
