//! Fits of cells against posteriors and truths that were obtained another way.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use lagwalk::backend::Device;
use lagwalk::cells::{
    Cells, CellsFit, CellsJob, Extra, Likelihood, Method, Observation, Options, Prior, Simulated, Simulation, Variation,
};
use lagwalk::diagnostics::mean_and_variance;
use lagwalk::ensemble::Settings;
use lagwalk::input::{Table, TraceOptions, read_death_rates, read_traces};
use lagwalk::math::random::Seed;

use crate::Suite;
use crate::support::{fixture, shared_data};

const METHODS: [Method; 2] = [Method::Marginal, Method::Gibbs];

pub fn register(suite: &mut Suite) {
    let own = Reference::all("posteriors.json", fixture);
    // Against an ESS of 4,000 or more, these are five standard errors or more.
    register_references(suite, &own, [0.15, 0.1]);
    register_references(suite, &Reference::all("onset_posterior.json", fixture), [0.15, 0.1]);
    suite.on_request(|suite| {
        let paper = Reference::all("paper_posteriors.json", |name| shared_data(&format!("cells/{name}")));
        // Against an ESS of 1,600 or more, 0.25 sd is over eight standard errors.
        register_references(suite, &paper, [0.25, 0.2]);
        for reference in [&paper[0], &paper[3]] {
            let reference = reference.clone();
            let name = format!("cells::reported_ess_is_honest::{}", reference.label());
            suite.on_cpu(&name, move |device| reported_ess_is_honest(device, &reference.job(Method::Marginal)));
        }
    });
    for method in METHODS {
        let (job, same_job) = (own[0].job(method), own[0].job(method));
        let name = format!("cells::reported_ess_is_honest::{method:?}");
        let register = |suite: &mut Suite| suite.on_cpu(&name, move |device| reported_ess_is_honest(device, &job));
        if method == Method::Gibbs {
            suite.on_request(register)
        } else {
            register(suite)
        }
        suite.on_both(&format!("cells::a_seed_fixes_the_draws::{method:?}"), move |device| {
            a_seed_fixes_the_draws(device, &same_job)
        });
    }
    for (name, simulation) in hard_populations() {
        let (label, test) =
            (format!("cells::recovers::{name}"), move |device: &Device| recovers_the_truth(device, simulation));
        // So few molecules take thousands of sweeps, which is minutes on a software driver.
        if name == "a_dozen_molecules" { suite.on_cpu(&label, test) } else { suite.on_both(&label, test) }
    }
}

#[derive(Clone, serde::Deserialize)]
struct Reference {
    traces: PathBuf,
    death_rate: PathBuf,
    until: f64,
    prior: String,
    #[serde(default)]
    hyperprior: Vec<String>,
    posterior: BTreeMap<String, Moments>,
}

#[derive(Clone, Copy, serde::Deserialize)]
struct Moments {
    mean: f64,
    sd: f64,
}

impl Reference {
    fn all(file: &str, locate: impl Fn(&str) -> PathBuf) -> Vec<Self> {
        let locate = |path: &PathBuf| locate(path.to_str().unwrap());
        let all: Vec<Self> = serde_json::from_slice(&std::fs::read(fixture(file)).unwrap()).unwrap();
        all.into_iter()
            .map(|one| Self { traces: locate(&one.traces), death_rate: locate(&one.death_rate), ..one })
            .collect()
    }

    fn label(&self) -> String {
        format!("{}_to_{}_{}", self.traces.file_stem().unwrap().display(), self.until, self.prior)
    }

    fn job(&self, method: Method) -> CellsJob {
        let window = TraceOptions { until: Some(self.until), ..TraceOptions::default() };
        let (traces, _) = read_traces(&Table::read(&self.traces).unwrap(), &window).unwrap();
        let death_rates = read_death_rates(&Table::read(&self.death_rate).unwrap(), traces.names()).unwrap();
        let options = Options {
            hyperprior: self.hyperprior.clone(),
            onset: if self.posterior.contains_key("onset_mean") { Extra::Fit } else { Extra::default() },
            ..options(Prior::from_str(&self.prior, false).unwrap(), method)
        };
        CellsJob::new(Cells::new(traces, Some(death_rates)).unwrap(), options).unwrap()
    }
}

fn options(prior: Prior, method: Method) -> Options {
    Options {
        likelihood: Likelihood::Discretized,
        observation: Observation::Counts,
        prior,
        method,
        ..Options::default()
    }
}

pub fn converged(job: &CellsJob, device: &Device, settings: Settings) -> CellsFit {
    let fit = job.fit(device, settings, &|_| ()).unwrap();
    assert!(fit.posterior.verdict.converged, "{:?}", fit.posterior.verdict);
    fit
}

/// Fits at an ESS of 4,000, with tolerances in reference sds for each mean and each sd.
fn register_references(suite: &mut Suite, references: &[Reference], [on_mean, on_sd]: [f64; 2]) {
    for (reference, method) in references.iter().flat_map(|one| METHODS.map(|method| (one.clone(), method))) {
        suite.on_both(&format!("cells::matches_reference::{}::{method:?}", reference.label()), move |device| {
            let fit = converged(&reference.job(method), device, Settings { ess: 4000.0, ..Settings::with_seed(1) });
            assert_eq!(fit.posterior.quantities.len(), reference.posterior.len());
            for (name, expected) in reference.posterior {
                let found = fit.posterior.summary(&name).unwrap().spread;
                assert!(
                    (found.mean - expected.mean).abs() < on_mean * expected.sd,
                    "{name}: {found:?}, not {}",
                    expected.mean
                );
                assert!((found.sd / expected.sd - 1.0).abs() < on_sd, "{name}: {found:?}, not {}", expected.sd);
            }
        });
    }
}

/// Means scatter over seeds within a factor 1.5 of sd/√ESS.
///
/// With 40 seeds an exact ESS would fail on one of eight quantities once in 120 runs; with 80, once in 30,000.
fn reported_ess_is_honest(device: &Device, job: &CellsJob) {
    let fits: Vec<_> = (0..80).map(|seed| converged(job, device, Settings::with_seed(seed)).posterior).collect();
    for (index, quantity) in fits[0].quantities.iter().enumerate() {
        let summaries = || fits.iter().map(|fit| fit.summaries[index]);
        let scatter = mean_and_variance(&Vec::from_iter(summaries().map(|one| one.spread.mean))).1;
        let claimed = mean_and_variance(&Vec::from_iter(summaries().map(|one| one.spread.sd.powi(2) / one.ess()))).0;
        let ratio = (scatter / claimed).sqrt();
        measured!("{}: means scatter {ratio:.2} times the claimed error", quantity.name);
        assert!((1.0 / 1.5..1.5).contains(&ratio));
    }
}

fn a_seed_fixes_the_draws(device: &Device, job: &CellsJob) {
    let draws = |seed, threads, device: &Device| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let settings = Settings { steps: Some(20), walkers: Some(40), ..Settings::with_seed(seed) };
        let fit = pool.install(|| job.fit(device, settings, &|_| ())).unwrap();
        (Vec::from_iter(fit.posterior.draws.series().iter().map(|series| series.values.to_vec())), fit.cells.spreads())
    };
    let split = match device {
        Device::Gpu(gpu) => Device::Gpu(gpu.clone().with_binding_limit(50_000)),
        cpu => cpu.clone(),
    };
    let first = draws(7, 1, device);
    assert!(first == draws(7, 5, &split));
    assert!(first != draws(8, 2, device));
}

fn hard_populations() -> [(&'static str, Simulation); 6] {
    let usual = Simulation::default();
    let law = |mean, cv| Variation { mean, cv };
    let in_seconds =
        Simulation { dt: 60.0, birth: law(0.6, 0.35), death: law(2.5e-4, 0.3), delay: law(420.0, 0.3), ..usual };
    [
        ("counts_near_a_million", Simulation { cells: 10, birth: law(3e4, 0.35), death: law(0.002, 0.3), ..usual }),
        ("a_dozen_molecules", Simulation { birth: law(0.4, 0.35), ..usual }),
        ("unlike_cells", Simulation { birth: law(35.0, 1.5), delay: law(7.0, 0.8), shape: law(7.0, 1.0), ..usual }),
        ("one_cell", Simulation { cells: 1, ..usual }),
        ("times_in_seconds", in_seconds),
        ("no_deaths", Simulation { death: law(0.0, 0.0), ..usual }),
    ]
}

fn recovers_the_truth(device: &Device, simulation: Simulation) {
    let simulated = simulation.run(Seed(1)).unwrap();
    let job =
        CellsJob::new(simulated.cells().unwrap(), Options { observation: Observation::Counts, ..Options::default() });
    assert_cells_recovered(&converged(&job.unwrap(), device, Settings::with_seed(1)), &simulated);
}

/// Five sds of a cell's birth rate and delay, on a log scale, are passed once in 10⁶.
pub fn assert_cells_recovered(fit: &CellsFit, simulated: &Simulated) {
    for (cell, truth) in simulated.truth.iter().enumerate() {
        for (parameter, truth) in [truth.birth, truth.delay].into_iter().enumerate() {
            let logs = Vec::from_iter(fit.cells.draws_of(parameter, cell).into_iter().map(f64::ln));
            let (mean, variance) = mean_and_variance(&logs);
            assert!((mean - truth.ln()).abs() < 5.0 * variance.sqrt(), "cell {cell}: {} for {truth}", mean.exp());
        }
    }
}
