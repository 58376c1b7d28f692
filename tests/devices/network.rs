//! Fits of networks against posteriors and truths that were obtained another way.

use lagwalk::backend::Device;
use lagwalk::cells::{self, CellsJob, Method, Observation};
use lagwalk::diagnostics::mean_and_variance;
use lagwalk::ensemble::{Posterior, Settings};
use lagwalk::formula::Document;
use lagwalk::input::{Frame, Traces};
use lagwalk::math::random::Seed;
use lagwalk::network::{Check, Coarseness, Likelihood, Network, NetworkFit, NetworkJob, Options, Simulation};
use statrs::distribution::{Continuous, Discrete, Gamma, LogNormal, Poisson};

use crate::Suite;
use crate::support::project_file;

pub fn register(suite: &mut Suite) {
    for (method, likelihood) in [Method::Marginal, Method::Gibbs]
        .into_iter()
        .flat_map(|method| [Likelihood::Discretized, Likelihood::Corrected].map(|likelihood| (method, likelihood)))
    {
        let name = format!("network::matches_quadrature::{method:?}::{likelihood:?}");
        let test = move |device: &Device| matches_quadrature(device, Options { likelihood, method });
        // That takes every kernel to the GPU.
        if (likelihood == Likelihood::Corrected) == (method == Method::Marginal) {
            suite.on_both(&name, test)
        } else {
            suite.on_cpu(&name, test)
        }
    }
    suite.on_both("network::birth_and_death_match_the_cell_model", birth_and_death_match_the_cell_model);
    for name in ["birth_death", "feedback", "cascade", "bursts", "dimerization"] {
        let (label, test) =
            (format!("network::recovers::{name}"), move |device: &Device| recovers_an_example(device, name));
        if name == "feedback" { suite.on_both(&label, test) } else { suite.on_cpu(&label, test) }
    }
    suite.on_cpu("network::finds_the_truth_far_from_the_priors", finds_the_truth_far_from_the_priors);
    suite.on_cpu(
        "network::the_correction_removes_the_bias_that_is_foretold",
        the_correction_removes_the_bias_that_is_foretold,
    );
    suite.on_cpu("network::samples_what_it_cannot_sum", samples_what_it_cannot_sum);
    suite.on_both("network::weighs_two_modes_as_their_priors_say", weighs_two_modes_as_their_priors_say);
    suite.on_cpu("network::drops_a_peak_that_does_not_matter", drops_a_peak_that_does_not_matter);
    suite.on_cpu("network::names_modes_that_it_cannot_weigh", names_modes_that_it_cannot_weigh);
}

fn network(text: &str) -> Network {
    Network::compile(Document::from_text("network.toml", text)).unwrap()
}

fn fit(job: &NetworkJob, device: &Device, settings: Settings) -> NetworkFit {
    let fit = job.fit(device, settings, &|_| ()).unwrap();
    assert!(fit.posterior.verdict.converged, "{:?}", fit.posterior.verdict.problems);
    fit
}

/// The mean and sd of the log of each quantity, which unlike the quantity has light tails.
fn log_moments(posterior: &Posterior, name: &str) -> [f64; 2] {
    let row = posterior.quantities.iter().position(|quantity| quantity.name == name).unwrap();
    let (mean, variance) =
        mean_and_variance(&Vec::from_iter(posterior.draws.series()[row].values.iter().map(|x| x.ln())));
    [mean, variance.sqrt()]
}

const PAIRS: &str = "species = ['P']
    parameters = { frequency = 'per_cell(1)', decay = 'gamma(2, 4)' }
    reaction = [{ change = '-> 2 P', rate = 'frequency', delay = 1.5 }, { change = 'P ->', rate = 'decay' }]";
const FEW_COUNTS: [[i32; 8]; 3] = [[0, 0, 0, 2, 1, 1, 0, 1], [2, 1, 3, 4, 6, 3, 5, 4], [0, 0, 2, 7, 6, 9, 5, 8]];

/// Three cells near zero counts leave the posterior broad, so that a slip in any Jacobian or count moves it far.
fn matches_quadrature(device: &Device, options: Options) {
    let grid = |from: f64, to: f64, steps: i32| {
        Vec::from_iter((0..=steps).map(|step| from + (to - from) * f64::from(step) / f64::from(steps)))
    };
    let chance = |count: i32, mean: f64| Poisson::new(mean).map_or(f64::from(count == 0), |law| law.pmf(count as u64));
    let likelihood = |counts: &[i32], frequency: f64, decay: f64| -> f64 {
        let of_interval = |(interval, pair): (usize, &[i32])| {
            let (bursts, deaths) =
                (frequency * (interval as f64 - 0.5).clamp(0.0, 1.0), decay * f64::from(pair[0] + pair[1]) / 2.0);
            let ways = (0..25).map(|made| (made, 2 * made + pair[0] - pair[1])).filter(|way| way.1 >= 0);
            let extra = if options.likelihood == Likelihood::Corrected { decay / 2.0 } else { 0.0 };
            ways.map(|(made, lost)| chance(made, bursts) * chance(lost, deaths + extra)).sum::<f64>()
                * (1.0 + extra.min(0.5))
        };
        counts.windows(2).enumerate().map(of_interval).product()
    };
    let (ln_decays, ln_frequencies) = (grid(-3.5, 1.5, 30), grid(-5.0, 3.0, 320));
    let of_decay = |ln_decay: &f64| {
        FEW_COUNTS.map(|cell| Vec::from_iter(ln_frequencies.iter().map(|x| likelihood(&cell, x.exp(), ln_decay.exp()))))
    };
    let tables: Vec<_> = ln_decays.iter().map(of_decay).collect();
    let mut sums = [[0.0; 3]; 3];
    for (ln_mean, ln_cv) in grid(-4.0, 6.0, 60)
        .into_iter()
        .flat_map(|ln_mean| grid(-5.4, 1.8, 36).into_iter().map(move |ln_cv| (ln_mean, ln_cv)))
    {
        // A law narrower than the grid acts as the narrowest that it can hold.
        let shape = (-2.0 * f64::max(ln_cv, -3.6)).exp();
        let law = Gamma::new(shape, shape / ln_mean.exp()).unwrap();
        let weights: Vec<f64> = ln_frequencies.iter().map(|x| (law.ln_pdf(x.exp()) + x).exp()).collect();
        let hyperprior = (-ln_mean * ln_mean / 8.0 - (ln_cv - 0.3_f64.ln()).powi(2) / 2.0).exp();
        for (&ln_decay, cells) in ln_decays.iter().zip(&tables) {
            let evidence: f64 =
                cells.iter().map(|cell| cell.iter().zip(&weights).map(|(a, b)| a * b).sum::<f64>()).product();
            let weight = hyperprior * evidence * (2.0 * ln_decay - 4.0 * ln_decay.exp()).exp();
            for (sums, x) in sums.iter_mut().zip([ln_mean, ln_cv, ln_decay]) {
                *sums = [sums[0] + weight, sums[1] + weight * x, sums[2] + weight * x * x];
            }
        }
    }

    let frames = |cell: &[i32; 8]| {
        (0..).zip(cell).map(|(time, &count)| Frame { time: f64::from(time), value: f64::from(count) }).collect()
    };
    let traces =
        Traces::new((1..).zip(&FEW_COUNTS).map(|(name, cell)| (format!("{name}"), frames(cell))).collect(), None)
            .unwrap();
    let job = NetworkJob::new(network(PAIRS), vec![traces], options).unwrap();
    let posterior =
        fit(&job, device, Settings { ess: 10_000.0, walkers: Some(512), ..Settings::with_seed(1) }).posterior;
    for (name, [mass, first, second]) in ["frequency_mean", "frequency_cv", "decay"].into_iter().zip(sums) {
        let (mean, found) = (first / mass, log_moments(&posterior, name));
        let sd = (second / mass - mean * mean).sqrt();
        // Five standard errors.
        assert!(
            (found[0] - mean).abs() < 0.05 * sd && (found[1] / sd - 1.0).abs() < 0.05,
            "{name}: {found:?}, not {mean}, {sd}"
        );
    }
}

const BIRTH_AND_DEATH: &str = "species = ['Y']
    parameters = { birth = 'per_cell(30)', delay = 'per_cell(7)', shape = 'per_cell(5)', death = 0.015 }
    reaction = [{ change = '-> Y', hazard = 'birth', delay = 'gamma(shape, shape / delay)' }, { change = 'Y ->', rate = 'death' }]";

fn birth_and_death_match_the_cell_model(device: &Device) {
    let death = cells::Variation { mean: 0.015, cv: 0.0 };
    let simulated = cells::Simulation { cells: 12, frames: 31, death, ..Default::default() }.run(Seed(1)).unwrap();
    let hyperprior = [("birth", 30_f64), ("delay", 7.0)]
        .map(|(name, scale)| format!("{name}_mean=lognormal({}, 2)", scale.ln()))
        .into();
    let options = cells::Options {
        likelihood: cells::Likelihood::Discretized,
        observation: Observation::Counts,
        hyperprior,
        ..Default::default()
    };
    let settings = Settings { ess: 5000.0, ..Settings::with_seed(1) };
    let expected =
        CellsJob::new(simulated.cells().unwrap(), options).unwrap().fit(&Device::cpu(), settings, &|_| ()).unwrap();
    let job = NetworkJob::new(network(BIRTH_AND_DEATH), vec![simulated.traces], Options::default()).unwrap();
    let found = fit(&job, device, settings);

    let mut worst = 0.0_f64;
    for name in found.posterior.quantities.iter().map(|quantity| &quantity.name) {
        let [[mean, sd], [own_mean, own_sd]] =
            [&expected.posterior, &found.posterior].map(|posterior| log_moments(posterior, name));
        // Five standard errors of the difference.
        assert!(
            (own_mean - mean).abs() < 0.1 * sd && (own_sd / sd - 1.0).abs() < 0.1,
            "{name}: {own_mean}, {own_sd}, not {mean}, {sd}"
        );
        worst = worst.max((own_mean - mean).abs() / sd);
    }
    for (own, expected) in found.cells.spreads().iter().zip(expected.cells.spreads()) {
        assert!((0..2).all(|parameter| (own[parameter].mean - expected[parameter].mean).abs() < 0.15 * expected[parameter].sd));
    }
    measured!("birth and death as a network on {device}: means differ by at most {worst:.3} sd");
}

/// Fits data from the network's own `[simulate]` table, and checks each mean against the truth.
fn recover(network: Network, device: &Device, options: Options) -> (NetworkJob, NetworkFit) {
    let simulation = Simulation::new(&network).unwrap();
    let (truth, simulated) = (simulation.truth(), simulation.run(Seed(1)).unwrap());
    let job = NetworkJob::new(network, simulated.traces, options).unwrap();
    let fit = fit(&job, device, Settings::with_seed(1));
    let mut worst = 0.0_f64;
    for (name, truth) in truth {
        let spread = fit.posterior.summary(&name).unwrap().spread;
        worst = worst.max((spread.mean - truth.as_f64().unwrap()).abs() / spread.sd);
        assert!(worst < 4.0, "{name}: {spread:?}, not {truth}");
    }
    measured!("{} on {device}: means within {worst:.1} sd", job.network().source().path.display());
    let check = Check::new(&job, &fit.cells, Seed(1));
    assert!(check.passed, "{check:?}");
    (job, fit)
}

fn recovers_an_example(device: &Device, name: &str) {
    let path = project_file(&format!("examples/networks/{name}.toml"));
    let (job, fit) = recover(Network::read(&path).unwrap(), device, Options::default());
    assert!(!Coarseness::new(&job, &fit, Seed(1)).unwrap().too_coarse && job.sampled_counts() == 0);
    let mut widest = 0.0_f64;
    for (quantity, summary) in fit.posterior.quantities.iter().zip(&fit.posterior.summaries) {
        let prior =
            job.network().priors()[&quantity.name].as_str().unwrap().replace("lognormal(", "[").replace(')', "]");
        let [centre, width]: [f64; 2] = serde_json::from_str(&prior).unwrap();
        widest =
            widest.max(summary.spread.sd / ((centre + width * width / 2.0).exp() * (width * width).exp_m1().sqrt()));
        assert!(widest < 0.25, "{}: an sd of {}", quantity.name, summary.spread.sd);
    }
    measured!("{name}: sds at most {widest:.2} of the prior's");
}

/// The likelihood of a fixed delay has cliffs, and that of large counts is too sharp for f32 far from its peak.
fn finds_the_truth_far_from_the_priors(device: &Device) {
    let options = Options { likelihood: Likelihood::Corrected, ..Options::default() };
    let off = BIRTH_AND_DEATH.replace("per_cell(7)", "per_cell(25)").replace("0.015", "'per_cell(0.2)'");
    let with_truth = |text: &str, birth: f64| {
        network(&format!(
            "{text}\n[simulate]\ncells = 12\ntruth = {{ birth_mean = {birth}, delay_mean = 6, death_mean = 0.02 }}"
        ))
    };
    recover(with_truth(&off, 3000.0), device, options);
    recover(
        with_truth(&off.replace("gamma(shape, shape / delay)", "delay").replace(" shape = 'per_cell(5)',", ""), 10.0),
        device,
        options,
    );
}

/// A tenth of the molecules die between frames, and there are enough frames for that to show.
fn the_correction_removes_the_bias_that_is_foretold(device: &Device) {
    let text = "species = ['Y']
        parameters = { birth = 'lognormal(1, 1)', death = 'lognormal(-2, 1)' }
        reaction = [{ change = '-> Y', rate = 'birth' }, { change = 'Y ->', rate = 'death' }]
        simulate = { cells = 100, frames = 200, start.Y = 30, truth = { birth = 3, death = 0.1 } }";
    let (job, corrected) =
        recover(network(text), device, Options { likelihood: Likelihood::Corrected, ..Options::default() });
    let job = NetworkJob::new(network(text), job.traces().to_vec(), Options::default()).unwrap();
    let plain = fit(&job, device, Settings::with_seed(1));
    let [right, biased] = [&corrected, &plain].map(|fit| fit.posterior.summary("death").unwrap().spread);
    let (bias, found) = ((biased.mean - right.mean) / biased.sd, Coarseness::new(&job, &plain, Seed(1)).unwrap());
    // The foretold bias rests on the variance of 256 draws, which is known to 9%, and holds to first order.
    assert!(bias < -4.0 && found.too_coarse && (found.shift[1] / bias - 1.0).abs() < 0.4, "{bias}: {found:?}");
}

/// Three stages that each decay leave two dimensions of the counts open.
fn samples_what_it_cannot_sum(device: &Device) {
    let stages = "species = ['A', 'B', 'C']
        parameters = { supply = 'per_cell(4)', pace = 'lognormal(-3, 1)', decay = 'lognormal(-4, 1)' }
        simulate = { cells = 6, start = { A = 20, B = 20, C = 20 } }
        reaction = [
            { change = '-> A', rate = 'supply', delay = 'weibull(2, 4)' },
            { change = 'A -> B', rate = 'pace' }, { change = 'B -> C', rate = 'pace' },
            { change = 'A ->', rate = 'decay' }, { change = 'B ->', rate = 'decay' }, { change = 'C ->', rate = 'decay' },
        ]";
    assert_eq!(recover(network(stages), device, Options::default()).0.sampled_counts(), 2);
}

/// The likelihood stays the same when the two routes swap roles.
const TWO_ROUTES: &str = "species = ['A']
    parameters = { one = 'per_cell(30)', other = 'per_cell(30)', first = 'uniform(0, 14)', second = 'lognormal(1.5, 1)' }
    simulate = { cells = 5, frames = 21, truth = { first = 4, second = 12 } }
    reaction = [
        { change = '-> A', rate = 'one', delay = 'gamma(20, 20 / first)' },
        { change = '-> A', rate = 'other', delay = 'gamma(20, 20 / second)' },
    ]";

fn simulated_job(text: &str, options: Options) -> NetworkJob {
    let traces = Simulation::new(&network(text)).unwrap().run(Seed(1)).unwrap().traces;
    NetworkJob::new(network(text), traces, options).unwrap()
}

/// The priors have different coordinates, so the two modes differ in volume as well as in weight.
fn weighs_two_modes_as_their_priors_say(device: &Device) {
    let settings = Settings { ess: 2000.0, walkers: Some(64), ..Settings::with_seed(1) };
    let NetworkFit { posterior, modes, .. } = fit(&simulated_job(TWO_ROUTES, Options::default()), device, settings);
    let (series, prior) = (posterior.draws.series(), LogNormal::new(1.5, 1.0).unwrap());
    let as_made =
        Vec::from_iter(series[4].values.iter().zip(series[5].values).filter(|(first, second)| first < second));
    let odds_of_swap =
        |&(&first, &second): &(&f64, &f64)| f64::from(second < 14.0) * prior.pdf(first) / prior.pdf(second);
    let expected = 1.0 / (1.0 + as_made.iter().map(odds_of_swap).sum::<f64>() / as_made.len() as f64);
    let found = as_made.len() as f64 / series[4].values.len() as f64;
    // Over four standard errors.
    assert!(modes.len() == 2 && (found - expected).abs() < 0.04, "{found}, not {expected}: {modes:?}");
    assert!((modes[1].weight - found).abs() < 1e-3);
    measured!("the lighter of two modes on {device}: {found:.3} of the draws, against {expected:.3}");
}

/// Only repression tells these routes apart. A few cells taken as alike hardly show it, and all cells settle it.
fn drops_a_peak_that_does_not_matter(device: &Device) {
    let text = "species = ['A']
        parameters = { one = 'per_cell(30)', other = 'per_cell(30)', first = 'lognormal(2, 1)', second = 'lognormal(2, 1)' }
        simulate = { cells = 150, frames = 21, truth = { first = 4, second = 12 } }
        reaction = [
            { change = '-> A', rate = 'one', delay = 'gamma(20, 20 / first)' },
            { change = '-> A', hazard = 'other / (1 + A / 1000)', delay = 'gamma(20, 20 / second)' },
        ]";
    let job = simulated_job(text, Options::default());
    for seed in 0..4 {
        let NetworkFit { posterior, modes, .. } = fit(&job, device, Settings::with_seed(seed));
        let first = posterior.summary("first").unwrap().spread;
        assert!(modes.is_empty() && (first.mean - 4.0).abs() < 4.0 * first.sd && first.sd < 0.2, "{first:?}");
    }
}

/// Counts that are sampled for each route hold a walker to its mode. The later stages make the search use the rough likelihood.
fn names_modes_that_it_cannot_weigh(device: &Device) {
    let stages = "{ change = 'A -> B', rate = 0.02 }, { change = 'B -> C', rate = 0.02 },
        { change = 'A ->', rate = 0.01 }, { change = 'B ->', rate = 0.01 }, { change = 'C ->', rate = 0.01 },";
    let text = TWO_ROUTES.replace("['A']", "['A', 'B', 'C']").replace("reaction = [", &format!("reaction = [{stages}"));
    let job = simulated_job(&text, Options { method: Method::Gibbs, ..Options::default() });
    let NetworkFit { posterior, modes, cells, .. } = job.fit(device, Settings::with_seed(1), &|_| ()).unwrap();
    let problems = posterior.verdict.problems.join("\n");
    assert!(modes.len() == 2 && problems.contains("give priors that tell them apart"), "{problems}");
    assert!(!posterior.verdict.converged && posterior.draws.steps() < 100);
    // Counts that couldn't pass from one route to the other would drag the parameters away from both modes.
    assert!(Check::new(&job, &cells, Seed(1)).passed);
}
