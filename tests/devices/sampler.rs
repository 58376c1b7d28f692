//! Whole fits of models whose posteriors are known.
//!
//! At an ESS of 4,000, the tolerances of 0.2 sd on a mean and 15% on an sd are five standard errors or more.

use std::f64::consts::TAU;
use std::fmt::Write;

use lagwalk::backend::Device;
use lagwalk::diagnostics::{Series, mean_and_variance};
use lagwalk::ensemble::Settings;
use lagwalk::ensemble::sampler::{Mix, MoveKind, Options, Sampled, Target, Unbounded};
use lagwalk::math::random::{Purpose, Seed};
use lagwalk::sample::Model;
use rand::RngExt;
use statrs::distribution::{self as law, ContinuousCDF};

use crate::Suite;
use crate::support::{fixture, shared_data};

pub fn register(suite: &mut Suite) {
    type Test = fn(&Device);
    let tests: [(&str, Test); _] = [
        ("priors_alone_are_sampled_exactly", priors_alone_are_sampled_exactly),
        ("two_far_modes_get_their_weights", two_far_modes_get_their_weights),
        ("unlike_modes_both_survive_warm_up", unlike_modes_both_survive_warm_up),
        ("overflow_makes_no_false_mode", overflow_makes_no_false_mode),
        ("modes_that_walkers_cannot_leave_are_named", modes_that_walkers_cannot_leave_are_named),
        ("evidence_matches_closed_forms", evidence_matches_closed_forms),
        ("rosenbrock_converges", rosenbrock_converges),
        ("an_ill_conditioned_gaussian_converges", an_ill_conditioned_gaussian_converges),
        ("wild_scales_and_correlations_stay_in_f32", wild_scales_and_correlations_stay_in_f32),
        ("timestamps_turn_the_run_to_f64", timestamps_turn_the_run_to_f64),
        ("groups_over_many_rows_match_their_means", groups_over_many_rows_match_their_means),
        ("nan_is_rejected_and_counted", nan_is_rejected_and_counted),
        ("stranded_walkers_come_back", stranded_walkers_come_back),
        ("a_seed_fixes_the_moves_and_the_draws", a_seed_fixes_the_moves_and_the_draws),
    ];
    tests.into_iter().for_each(|(name, test)| suite.on_both(&format!("sampler::{name}"), test));
    for kind in MoveKind::ALL {
        suite
            .on_both(&format!("sampler::passes_emcees_check::{kind}"), move |device| passes_emcees_check(device, kind));
    }
    suite.on_cpu("sampler::a_far_start_in_many_dimensions_is_soon_left", a_far_start_in_many_dimensions_is_soon_left);
    suite.on_cpu("sampler::a_mode_that_few_walkers_find_is_kept", a_mode_that_few_walkers_find_is_kept);
    suite.on_cpu("sampler::a_closure_is_sampled", a_closure_is_sampled);
    suite.on_gpu("sampler::a_shader_is_sampled", a_shader_is_sampled);
    suite.on_cpu("sampler::reported_ess_is_honest", reported_ess_is_honest);
    suite.on_request(|suite| {
        for case in ["eight_schools", "kidiq", "low_dim_gauss_mix"] {
            suite.on_both(&format!("sampler::matches_posteriordb::{case}"), move |device| {
                matches_posteriordb(device, case)
            });
        }
    });
}

/// Compiles a model whose data, if it has any, are in `data.csv`.
fn target(model: &str, data: &str) -> Target {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("model.toml"), model).unwrap();
    std::fs::write(folder.path().join("data.csv"), data).unwrap();
    Model::read(&folder.path().join("model.toml")).unwrap_or_else(|error| panic!("{error}")).target
}

fn at_ess(ess: f64) -> Settings {
    Settings { ess, ..Settings::with_seed(1) }
}

fn converged_with(target: &Target, device: &Device, settings: Settings, options: Options) -> Sampled {
    let sampled = target.sample(device, settings, &options, &|_| ()).unwrap();
    assert!(sampled.posterior.verdict.converged, "{:?}", sampled.posterior.verdict);
    sampled
}

fn converged(target: &Target, device: &Device, ess: f64) -> Sampled {
    converged_with(target, device, at_ess(ess), Options::default())
}

fn assert_moments(sampled: &Sampled, name: &str, mean: f64, sd: f64) {
    let found = sampled.posterior.summary(name).unwrap().spread;
    assert!(
        (found.mean - mean).abs() < 0.2 * sd && (found.sd / sd - 1.0).abs() < 0.15,
        "{name}: {found:?}, not {mean} ± {sd}"
    );
}

fn normals(count: usize) -> Vec<f64> {
    Seed(3).stream(Purpose::Simulation, 0, 0).sample_iter(rand_distr::StandardNormal).take(count).collect()
}

/// The largest gap between the draws' distribution function and `cdf`.
fn kolmogorov_distance(values: &[f64], cdf: impl Fn(f64) -> f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.iter().enumerate().map(|(rank, &x)| (cdf(x) - rank as f64 / sorted.len() as f64).abs()).fold(0.0, f64::max)
}

fn matches_posteriordb(device: &Device, case: &str) {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let model = read(fixture(&format!("models/{case}.toml"))).replace(&format!("{case}.csv"), "data.csv");
    let sampled = converged(&target(&model, &read(shared_data(&format!("posteriordb/{case}.csv")))), device, 4000.0);
    let reference: serde_json::Value = serde_json::from_str(&read(shared_data("posteriordb/reference.json"))).unwrap();
    for (name, moments) in reference[case].as_object().unwrap() {
        let [mean, sd] = ["mean", "sd"].map(|key| moments[key].as_f64().unwrap());
        let found = sampled.posterior.summary(name).unwrap().spread;
        measured!(
            "{case} {name}: mean off by {:.3} sd, sd by {:.1}%",
            (found.mean - mean) / sd,
            100.0 * (found.sd / sd - 1.0)
        );
        assert_moments(&sampled, name, mean, sd);
    }
}

/// The share of its steps in which each walker moved.
fn acceptance(series: Series<'_>) -> Vec<f64> {
    let steps = || series.values.iter().zip(&series.values[series.walkers..]);
    let moves = |walker| steps().skip(walker).step_by(series.walkers).filter(|(old, new)| old != new).count();
    (0..series.walkers).map(|walker| moves(walker) as f64 / (series.draws() - 1) as f64).collect()
}

fn passes_emcees_check(device: &Device, kind: MoveKind) {
    let settings = Settings { walkers: Some(32), steps: Some(2000), ..Settings::with_seed(1) };
    let options = Options { moves: Some(Mix::new([(kind, 1.0)])), ..Options::default() };
    let posterior =
        target("parameters.x = 'normal(0, 1)'", "").sample(device, settings, &options, &|_| ()).unwrap().posterior;
    let (series, spread) = (posterior.draws.series()[0], posterior.summaries[0].spread);
    assert!(spread.mean.abs() < 0.08 && (spread.sd - 1.0).abs() < 0.05, "{spread:?}");
    assert!(kolmogorov_distance(series.values, |x| law::Normal::standard().cdf(x)) < 0.05);

    let is_usual = |series| acceptance(series).iter().all(|&share| 0.1 < share && share < 0.9);
    measured!("{kind} accepts {:.2}", mean_and_variance(&acceptance(series)).0);
    assert!(is_usual(series), "{:?}", acceptance(series));
    // Walkers that are shuffled between steps seem never to stay put.
    let shuffled = Vec::from_iter((0..series.values.len()).map(|at| series.values[at / 32 * 32 + (at + at / 32) % 32]));
    assert!(!is_usual(series.with(&shuffled)));
}

/// This exercises each constraint's Jacobian. At an ESS of 4,000, chance passes a distance of 0.045 once in 10⁶.
fn priors_alone_are_sampled_exactly(device: &Device) {
    let model = "[parameters]
        a = 'gamma(2, 3)'\nb = 'beta(0.7, 2)'\nc = 'uniform(-3, 5)'\nd = 'log_uniform(0.01, 100)'\ne = 'half_normal(2)'
        f = 'uniform(0, a)'\ng = 'mixture(0.3, normal(-1, 1), normal(1, 1))'\n[define]\nshare = 'f / a'";
    let normal = law::Normal::standard();
    type Cdf<'a> = &'a dyn Fn(f64) -> f64;
    let laws: [(usize, Cdf<'_>); _] = [
        (0, &|x| law::Gamma::new(2.0, 3.0).unwrap().cdf(x)),
        (1, &|x| law::Beta::new(0.7, 2.0).unwrap().cdf(x)),
        (2, &|x| (x + 3.0) / 8.0),
        (3, &|x| (x.log10() + 2.0) / 4.0),
        (4, &|x| 2.0 * normal.cdf(x / 2.0) - 1.0),
        (6, &|x| 0.3 * normal.cdf(x + 1.0) + 0.7 * normal.cdf(x - 1.0)),
        (7, &|x| x),
    ];
    let posterior = converged(&target(model, ""), device, 4000.0).posterior;
    for (quantity, cdf) in laws {
        assert!(
            kolmogorov_distance(posterior.draws.series()[quantity].values, cdf) < 0.045,
            "{:?}",
            posterior.quantities[quantity]
        );
    }
}

/// Two unit normals in ten dimensions, ten apart, whose weights are 0.2 and 0.8.
fn two_modes(prior: &str) -> Target {
    let part = |weight: f64, mean: &str| format!("log({weight}) + sum(log_pdf(normal({mean}, 1), x))");
    let log_density = format!("log_sum_exp({}, {})", part(0.2, "0"), part(0.8, "sqrt(10)"));
    target(
        &format!(
            "log_density = '{log_density}'\nparameters.'x[10]' = '{prior}'\ndefine.in_first = 'mean(x) < sqrt(10) / 2'"
        ),
        "",
    )
}

fn two_far_modes_get_their_weights(device: &Device) {
    for prior in ["flat()", "uniform(-20, 20)"] {
        let Sampled { posterior, findings } = converged(&two_modes(prior), device, 4000.0);
        let weight = posterior.summary("in_first").unwrap().spread.mean;
        measured!("weight under {prior}: {weight:.4}");
        assert!(
            (weight - 0.2).abs() < 0.03
                && findings.modes.len() == 2
                && (findings.modes[1].weight - weight).abs() < 1e-3
        );
    }
}

const UNLIKE_MODES: &str = "parameters.'x[10]' = 'normal(0, 10)'
    log_density = 'log_sum_exp(sum(log_pdf(normal(-3, 1), x)), sum(log_pdf(normal(3, 0.6), x)))'";

/// Moves that draw walkers together would empty whichever mode is reached later.
fn unlike_modes_both_survive_warm_up(device: &Device) {
    let target = target(UNLIKE_MODES, "");
    for seed in 0..if matches!(device, Device::Cpu(_)) { 8 } else { 1 } {
        let modes = converged_with(&target, device, Settings::with_seed(seed), Options::default()).findings.modes;
        assert!(modes.len() == 2 && (modes[0].weight - 0.5).abs() < 0.125, "{modes:?}");
    }
}

/// Of the 256 walkers that a costly model gets, about seven reach the narrow mode. If one run in 100 is left with none,
/// this fails once in 3,000.
fn a_mode_that_few_walkers_find_is_kept(device: &Device) {
    let target = target(UNLIKE_MODES, "");
    let is_lost = |&seed: &u64| {
        let settings = Settings { walkers: Some(256), steps: Some(100), ..Settings::with_seed(seed) };
        target.sample(device, settings, &Options::default(), &|_| ()).unwrap().findings.modes.len() < 2
    };
    let lost = (0..60).filter(is_lost).count();
    measured!("the narrow mode was lost in {lost} of 60 runs");
    assert!(lost <= 4, "{lost}");
}

fn overflow_makes_no_false_mode(device: &Device) {
    let target = target("parameters.scale = 'half_cauchy(2)'\ndefine.ln_ratio = 'log(scale / 2)'", "");
    let [within, beyond] = [100.0, 800.0].map(|coordinate| target.log_density(&[coordinate]).unwrap().prior);
    assert!((within + 100.0 - (4.0 / std::f64::consts::PI).ln()).abs() < 1e-9, "{within}");
    // The sampler rejects an undefined density as it does an impossible one.
    assert!(beyond.is_nan() || beyond < -1e29, "{beyond}");
    assert_moments(&converged(&target, device, 4000.0), "ln_ratio", 0.0, TAU / 4.0);
}

fn modes_that_walkers_cannot_leave_are_named(device: &Device) {
    let options = Options { moves: Some("stretch".parse().unwrap()), ..Options::default() };
    let target =
        target("parameters.x = 'mixture(0.5, normal(-50, 1), normal(50, 1))'\nparameters.'y[3]' = 'normal(0, 1)'", "");
    let verdict = target
        .sample(device, Settings { steps: Some(300), ..at_ess(400.0) }, &options, &|_| ())
        .unwrap()
        .posterior
        .verdict;
    let names = |place: &[&str]| {
        verdict.problems.iter().any(|line| place.iter().any(|x| line.contains(&format!("the mode at x = {x}"))))
    };
    assert!(!verdict.converged && names(&["-50.", "-49."]) && names(&["50.", "49."]), "{verdict:?}");
}

/// At an ESS of 4,000 the error is under 0.016, so 0.1 is over six of them.
fn evidence_matches_closed_forms(device: &Device) {
    let readings = Vec::from_iter(normals(20).iter().map(|noise| 3.0 + noise));
    let data = readings.iter().fold("y\n".to_owned(), |text, y| format!("{text}{y}\n"));
    let (count, (mean, variance)) = (20.0_f64, mean_and_variance(&readings));
    let conjugate =
        -0.5 * (count * TAU.ln() + (1.0 + 100.0 * count).ln() + 19.0 * variance + mean * mean / (100.0 + 1.0 / count));
    let cases = [
        (target("data = 'data.csv'\nparameters.m = 'normal(0, 10)'\nobserve.y = 'normal(m, 1)'", &data), 6, conjugate),
        (two_modes("uniform(-8, 12)"), 16, -10.0 * 20_f64.ln()),
        // Half of the prior is ruled out, and the rest is improper.
        (
            target(
                "log_density = 'log(a < b) - (a^2 + b^2) / 200'
                parameters = { a = 'flat()', b = 'flat()', idle = 'half_normal(3)' }",
                "",
            ),
            6,
            (50.0 * TAU).ln(),
        ),
    ];
    for (target, temperatures, answer) in cases {
        let options = Options { temperatures: Some(temperatures), ..Options::default() };
        let evidence = converged_with(&target, device, at_ess(4000.0), options).findings.evidence.unwrap();
        let miss = evidence.log_evidence - answer;
        measured!("log evidence off by {miss:.3}, with an error of {:.3}", evidence.error);
        assert!(miss.abs() < 0.1 && miss.abs() < 5.0 * evidence.error, "{evidence:?}, not {answer}");
        assert!(evidence.swap_rates.iter().all(|rate| (rate - evidence.swap_rates[0]).abs() < 0.15), "{evidence:?}");
    }
}

const ROSENBROCK: &str =
    "log_density = '-(100 * (y - x^2)^2 + (1 - x)^2) / 20'\nparameters = { x = 'flat()', y = 'flat()' }";

fn rosenbrock_converges(device: &Device) {
    let sampled = converged(&target(ROSENBROCK, ""), device, 4000.0);
    assert_moments(&sampled, "x", 1.0, 10_f64.sqrt());
    assert_moments(&sampled, "y", 11.0, 240.1_f64.sqrt());
}

/// Axes `z1`, `z2`, … whose sds run from 1 to the `widest`, reflected so that none is a parameter's own.
fn stretched_gaussian(axes: i32, widest: f64, prior: &str) -> Target {
    let mut model = format!("parameters.'x[{axes}]' = '{prior}'\n[define]\n");
    for axis in 1..=axes {
        let sd = widest.powf(f64::from(axis - 1) / f64::from(axes - 1));
        writeln!(model, "z{axis} = '(x[{axis}] - 2 * mean(x)) / {sd}'").unwrap();
    }
    let squares = Vec::from_iter((1..=axes).map(|axis| format!("z{axis}^2"))).join(" + ");
    target(&format!("log_density = '-({squares}) / 2'\n{model}"), "")
}

fn an_ill_conditioned_gaussian_converges(device: &Device) {
    // A software driver is slow, and this is still too many for the fused shaders.
    let size = if matches!(device, Device::Gpu(_)) && !device.is_hardware_gpu() { 33 } else { 50 };
    let sampled = converged(&stretched_gaussian(size, 1000.0, "flat()"), device, 4000.0);
    (1..=size).for_each(|axis| assert_moments(&sampled, &format!("z{axis}"), 0.0, 1.0));
    assert!(!sampled.findings.used_f64);
}

/// The shape of the climb's steps is learnt from few walkers per dimension here, and noise could ruin it.
fn a_far_start_in_many_dimensions_is_soon_left(device: &Device) {
    let sampled = converged(&stretched_gaussian(100, 100.0, "normal(0, 1000)"), device, 4000.0);
    (1..=100).for_each(|axis| assert_moments(&sampled, &format!("z{axis}"), 0.0, 1.0));
    assert!(sampled.posterior.warm_up_steps < 12_000, "{}", sampled.posterior.warm_up_steps);
}

fn wild_scales_and_correlations_stay_in_f32(device: &Device) {
    let model =
        "log_density = '-(((tiny - 3e-9) / 1e-9)^2 + ((huge - 5e9) / 1e9)^2 + (a + b)^2 + ((a - b) / 1e-4)^2) / 2'
        parameters = { tiny = 'flat()', huge = 'flat()', a = 'flat()', b = 'flat()' }\ndefine.gap = 'a - b'";
    let sampled = converged(&target(model, ""), device, 4000.0);
    for (name, mean, sd) in [("tiny", 3e-9, 1e-9), ("huge", 5e9, 1e9), ("a", 0.0, 0.5), ("gap", 0.0, 1e-4)] {
        assert_moments(&sampled, name, mean, sd);
    }
    assert!(!sampled.findings.used_f64);
}

/// Seconds since 1970 that differ by ten are one value in f32.
fn timestamps_turn_the_run_to_f64(device: &Device) {
    let points =
        Vec::from_iter((0..).zip(normals(30)).map(|(step, noise)| (10.0 * f64::from(step), noise + f64::from(step))));
    let data = points.iter().fold("time,y\n".to_owned(), |text, (x, y)| format!("{text}{},{y}\n", 1.7e9 + x));
    let model = "data = 'data.csv'\nparameters = { a = 'flat()', b = 'flat()' }\nobserve.y = 'normal(a + b * time, 1)'";
    let sampled = converged(&target(model, &data), device, 4000.0);
    let squares: f64 = points.iter().map(|(x, _)| (x - 145.0).powi(2)).sum();
    assert_moments(
        &sampled,
        "b",
        points.iter().map(|(x, y)| (x - 145.0) * y).sum::<f64>() / squares,
        squares.sqrt().recip(),
    );
    assert!(sampled.findings.used_f64);
}

/// Enough rows that even a software driver shares them among a workgroup.
fn groups_over_many_rows_match_their_means(device: &Device) {
    let noise = normals(4101);
    let rows = noise.iter().zip(["north", "south", "east"].iter().zip([1.0, 5.0, -2.0]).cycle());
    let data =
        rows.fold("site,y\n".to_owned(), |text, (noise, (site, level))| format!("{text}{site},{}\n", level + noise));
    let model = "data = 'data.csv'\nparameters.'level[site]' = 'flat()'\nobserve.y = \"normal(level[site] + (site == 'east'), 1)\"";
    let settings = Settings { walkers: Some(64), ..at_ess(4000.0) };
    let sampled = converged_with(&target(model, &data), device, settings, Options::default());
    for (group, (name, level)) in
        [("level[north]", 1.0), ("level[south]", 5.0), ("level[east]", -3.0)].into_iter().enumerate()
    {
        assert_moments(
            &sampled,
            name,
            level + noise[group..].iter().step_by(3).sum::<f64>() / 1367.0,
            1367_f64.sqrt().recip(),
        );
    }
    assert!(!sampled.findings.used_f64);
}

fn assert_half_normal(sampled: &Sampled) {
    assert_moments(sampled, "x", (4.0 / TAU).sqrt(), (1.0 - 4.0 / TAU).sqrt());
    assert!(sampled.findings.undefined_proposals > 1000);
}

fn nan_is_rejected_and_counted(device: &Device) {
    assert_half_normal(&converged(
        &target("log_density = '0 * sqrt(x)'\nparameters.x = 'normal(0, 1)'", ""),
        device,
        4000.0,
    ));
    let impossible = converged(&target("log_density = 'log(x > 0)'\nparameters.x = 'normal(0, 1)'", ""), device, 400.0);
    assert_eq!(impossible.findings.undefined_proposals, 0);
}

/// Most starts fall into one of many pits that hold none of the mass.
fn stranded_walkers_come_back(device: &Device) {
    let model =
        "log_density = 'max(-sum(x^2) / 2e-2, -400 + 50 * sum(cos(3 * x)))'\nparameters.'x[3]' = 'uniform(-10, 10)'";
    let sampled = converged(&target(model, ""), device, 4000.0);
    assert_moments(&sampled, "x[1]", 0.0, 0.1);
    assert!(sampled.findings.rescued_walkers > 0 && sampled.findings.modes.is_empty());
}

fn a_seed_fixes_the_moves_and_the_draws(device: &Device) {
    let run = |seed, threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let settings = Settings { steps: Some(10), walkers: Some(200), ..Settings::with_seed(seed) };
        let sampled =
            pool.install(|| target(ROSENBROCK, "").sample(device, settings, &Options::default(), &|_| ())).unwrap();
        (sampled.findings.moves, sampled.posterior.draws.series()[1].values.to_vec())
    };
    let first = run(7, 1);
    assert!(first == run(7, 5) && first != run(8, 2));
}

fn a_closure_is_sampled(device: &Device) {
    let target = Target::from_closure(Unbounded::new([("x", 0.0, 5.0)]), |point| 1e9 - point[0].sqrt().powi(4) / 2.0);
    assert_half_normal(&converged(&target, device, 4000.0));
}

fn a_shader_is_sampled(device: &Device) {
    let source = "fn log_density(point: array<f32, DIMENSIONS>) -> f32 {
        return select(-point[0] * point[0] / data_at(0u), data_at(data_length() - 1u), point[0] < 0.0);
    }";
    let with_source = |source| Target::from_wgsl(Unbounded::new([("x", 0.0, 5.0)]), source, vec![2.0, f32::NAN]);
    assert_half_normal(&converged(&with_source(source), device, 4000.0));
    let error = |source, device: &Device| {
        with_source(source).sample(device, at_ess(400.0), &Options::default(), &|_| ()).unwrap_err().to_string()
    };
    assert!(error(source, &Device::cpu()).contains("needs a GPU"));
    assert!(error("fn log_density() -> f32 { return missing; }", device).contains("missing"));
}

/// Over 80 seeds, errors against the true means are within a factor 1.5 of sd/√ESS.
fn reported_ess_is_honest(device: &Device) {
    let funnel = "parameters = { x = 'normal(1, 1)', y = 'normal(11, exp(x / 2))' }";
    for target in [target(ROSENBROCK, ""), target(funnel, "")] {
        let fits = Vec::from_iter(
            (0..80).map(|seed| converged_with(&target, device, Settings::with_seed(seed), Options::default())),
        );
        for (quantity, truth) in [1.0, 11.0].into_iter().enumerate() {
            let summaries = || fits.iter().map(|fit| fit.posterior.summaries[quantity]);
            let actual: f64 = summaries().map(|one| (one.spread.mean - truth).powi(2)).sum();
            let ratio = (actual / summaries().map(|one| one.spread.sd.powi(2) / one.ess()).sum::<f64>()).sqrt();
            measured!("errors are {ratio:.2} times those claimed");
            assert!((1.0 / 1.5..1.5).contains(&ratio), "{ratio}");
        }
    }
}
