//! Diagnostics on series whose answers are known.

use lagwalk::diagnostics::{Mixing, Series, Summary, summarize};
use lagwalk::ensemble::Thinned;
use lagwalk::math::random::{Purpose, Seed};
use rand::RngExt;

use crate::support::{fixture, number_rows};

const WALKERS: usize = 32;
const DRAWS: usize = 20_000;

/// Summarizes standard normal AR(1) walkers, each seen through `observe(draw, walker, all walkers)`.
fn summary(correlation: f64, observe: impl Fn(usize, usize, &[f64]) -> f64) -> Summary {
    let mut random = Seed(1).stream(Purpose::Simulation, 0, 0);
    let mut normal = || random.sample::<f64, _>(rand_distr::StandardNormal);
    let mut state = Vec::from_iter((0..WALKERS).map(|_| normal()));
    let mut values = Vec::new();
    for draw in 0..DRAWS {
        state.iter_mut().for_each(|x| *x = correlation * *x + (1.0 - correlation * correlation).sqrt() * normal());
        values.extend((0..WALKERS).map(|walker| observe(draw, walker, &state)));
    }
    summarize(&[Series { values: &values, walkers: WALKERS, ensembles: 4 }])[0]
}

// The estimates below have a relative error of 3%, so 15% is five standard errors.

#[test]
fn ess_follows_the_autocorrelation_time() {
    let found = summary(0.6, |_, walker, state| state[walker].exp());
    assert!((found.autocorrelation_time / 4.0 - 1.0).abs() < 0.15, "{found:?}");
    assert!((found.ess_bulk * 4.0 / (WALKERS * DRAWS) as f64 - 1.0).abs() < 0.15, "{found:?}");
    assert!(found.rhat < 1.001 && (found.spread.q95.ln() - 1.645).abs() < 0.03, "{found:?}");
}

#[test]
fn walkers_that_move_together_count_once() {
    let found = summary(0.0, |_, walker, state| state[walker / 8]);
    assert!((found.ess_bulk / (4 * DRAWS) as f64 - 1.0).abs() < 0.15, "{found:?}");
}

#[test]
fn an_ensemble_that_differs_in_place_or_in_spread_fails_rhat() {
    assert!(summary(0.0, |_, walker, state| state[walker] + if walker < 8 { 0.4 } else { 0.0 }).rhat > 1.01);
    assert!(summary(0.0, |_, walker, state| state[walker] * if walker < 8 { 1.6 } else { 1.0 }).rhat > 1.01);
}

#[test]
fn a_trend_that_all_ensembles_share_is_not_taken_for_mixing() {
    let found = summary(0.0, |draw, walker, state| state[walker] + draw as f64 / DRAWS as f64);
    assert!(found.rhat < 1.01 && DRAWS as f64 / found.autocorrelation_time < 20.0, "{found:?}");
}

#[test]
fn thinning_keeps_evenly_spaced_rows() {
    let mut thinned = Thinned::new(2, 5);
    (0..50).for_each(|step| thinned.next_step().into_iter().for_each(|values| values.extend([step, -step])));
    assert_eq!((thinned.values(), thinned.spacing()), (&[0, 0, 16, -16, 32, -32, 48, -48][..], 16));
}

#[test]
fn diagnostics_agree_with_arviz_and_emcee() {
    let values = number_rows::<8>(&fixture("draws.csv")).concat();
    let reference: serde_json::Value =
        serde_json::from_slice(&std::fs::read(fixture("draws_reference.json")).unwrap()).unwrap();
    // With a walker in each ensemble, the ESS is defined as ArviZ's is.
    let chains = Series { values: &values, walkers: 8, ensembles: 8 };
    let [independent, nested] = summarize(&[chains, Series { ensembles: 4, ..chains }])[..] else { unreachable!() };
    for (name, found, tolerance) in [
        ("ess_bulk", independent.ess_bulk, 1e-6),
        ("ess_tail", independent.ess_tail, 1e-6),
        ("ess_mean", independent.ess_mean, 1e-6),
        ("nested_rhat", nested.rhat, 1e-6),
        ("q05", independent.spread.q05, 1e-12),
        ("sd", independent.spread.sd, 1e-12),
        // emcee sums the same autocorrelations over another window, and centres each walker on its own mean.
        ("emcee_time", Mixing::of(chains).time, 0.2),
    ] {
        let expected = reference[name].as_f64().unwrap();
        assert!((found / expected - 1.0).abs() < tolerance, "{name}: {found}, not {expected}");
    }
}
