//! `comparison.csv`: how the quantities of two independent fits differ.

use std::f64::consts::GOLDEN_RATIO;
use std::path::Path;

use super::Folder;
use super::run_record::FORMAT_VERSION;
use super::tables::CsvFile;
use crate::diagnostics::Spread;
use crate::ensemble::Posterior;
use crate::error::Result;

/// Pairs of draws, enough that pairing adds little to the fits' own Monte Carlo error.
const PAIRS: usize = 1 << 16;

/// One quantity in a second fit, against the same in a first.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Contrast {
    /// The quantity.
    pub name: String,
    /// What the first and the second fit are called.
    pub labels: [String; 2],
    /// The quantity's mean in each.
    pub means: [f64; 2],
    /// The second less the first.
    pub difference: Spread,
    /// The second over the first, if every draw is above zero.
    pub ratio: Option<Spread>,
    /// The probability that the difference is above zero.
    pub chance_of_increase: f64,
}

impl Contrast {
    /// From the `draws` of each fit, in any order. Neither may be empty.
    pub fn new(name: &str, labels: [&str; 2], draws: [&[f64]; 2]) -> Self {
        // A golden-ratio lattice spreads the pairs evenly over both sets, with no seed.
        let pick = |values: &[f64], share: f64| values[(share * values.len() as f64) as usize];
        let pairs: Vec<[f64; 2]> = (0..PAIRS)
            .map(|pair| pair as f64 + 0.5)
            .map(|pair| [pick(draws[0], pair / PAIRS as f64), pick(draws[1], (pair * GOLDEN_RATIO).fract())])
            .collect();
        let spread = |of: fn(&[f64; 2]) -> f64| Spread::of(&mut pairs.iter().map(of).collect::<Vec<_>>());
        let are_positive = draws.iter().all(|values| values.iter().all(|&value| value > 0.0));
        Self {
            name: name.to_owned(),
            labels: labels.map(str::to_owned),
            means: draws.map(|values| values.iter().sum::<f64>() / values.len() as f64),
            difference: spread(|[first, second]| second - first),
            ratio: are_positive.then(|| spread(|[first, second]| second / first)),
            chance_of_increase: pairs.iter().filter(|[first, second]| second > first).count() as f64 / PAIRS as f64,
        }
    }

    /// One for each quantity that both posteriors have.
    pub fn of_posteriors(labels: [&str; 2], [first, second]: [&Posterior; 2]) -> Vec<Self> {
        let others = second.draws.series();
        let contrast = |(name, draws): (&String, &[f64])| {
            let other = second.quantities.iter().position(|other| other.name == *name)?;
            Some(Self::new(name, labels, [draws, others[other].values]))
        };
        let names = first.quantities.iter().map(|quantity| &quantity.name);
        names.zip(first.draws.series().iter().map(|series| series.values)).filter_map(contrast).collect()
    }
}

/// Writes a row per contrast. A ratio is given by its median, because its mean may not exist.
pub fn write_comparison(path: &Path, contrasts: &[Contrast]) -> Result<()> {
    let header = "name,first,second,first_mean,second_mean,difference,difference_q05,difference_q95,\
                  ratio,ratio_q05,ratio_q95,p_difference_positive";
    CsvFile::write(path, header.split(','), |file| {
        contrasts.iter().try_for_each(|Contrast { name, labels, means, difference, ratio, chance_of_increase }| {
            [name, &labels[0], &labels[1]].into_iter().try_for_each(|text| file.text(text))?;
            file.numbers(means.iter().chain(&[difference.mean, difference.q05, difference.q95]))?;
            match ratio {
                Some(ratio) => file.numbers([ratio.q50, ratio.q05, ratio.q95])?,
                None => file.numbers([""; 3])?,
            }
            file.numbers([chance_of_increase])?;
            file.end_row()
        })
    })
}

/// What [`write_comparison_folder`] writes.
pub const COMPARISON_FILES: &[&str] = &["divergence.csv", "comparison.csv", "report.html", "comparison.json"];

/// Writes the `contrasts`, and each predictive law's divergence from the first fit to the second and back.
pub fn write_comparison_folder(
    folder: &Folder,
    (labels, cautions): (&[String; 2], &[String]),
    contrasts: &[Contrast],
    divergences: &[(String, [f64; 2])],
) -> Result<()> {
    write_comparison(&folder.stage("comparison.csv"), contrasts)?;
    CsvFile::write(&folder.stage("divergence.csv"), ["name", "kl_first_to_second", "kl_second_to_first"], |file| {
        divergences.iter().try_for_each(|(name, both_ways)| {
            file.text(name)?;
            file.numbers(both_ways.map(|divergence| divergence as f32))?;
            file.end_row()
        })
    })?;
    let record = serde_json::json!({ "format_version": FORMAT_VERSION, "fits": labels, "cautions": cautions });
    folder.write("comparison.json", &format!("{record:#}\n"))
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ContinuousCDF, Normal};

    use super::*;

    #[test]
    fn normal_draws_give_the_closed_form_even_when_sorted() {
        let normal = Normal::standard();
        let draws = |mean: f64, sd: f64, count: u32| {
            Vec::from_iter(
                (0..count).map(|at| mean + sd * normal.inverse_cdf((f64::from(at) + 0.5) / f64::from(count))),
            )
        };
        let contrast = Contrast::new("x", ["a", "b"], [&draws(50.0, 3.0, 3000), &draws(55.0, 4.0, 2000)]);
        assert!((contrast.difference.q95 - (5.0 + 5.0 * 1.645)).abs() < 0.05, "{contrast:?}");
        assert!((contrast.chance_of_increase - normal.cdf(1.0)).abs() < 0.003, "{contrast:?}");
        assert!((contrast.ratio.unwrap().q50 - 1.1).abs() < 0.002, "{contrast:?}");
        assert!(Contrast::new("x", ["a", "b"], [&[-1.0, 2.0], &[1.0]]).ratio.is_none());
    }
}
