//! Each option of the cell model, fitted to cells whose truth is known.

use clap::Parser;
use lagwalk::backend::Device;
use lagwalk::cells::analysis::Analysis;
use lagwalk::cells::paper::Study;
use lagwalk::cells::{Cells, CellsFit, CellsJob, Microscope, Options, SimulatedDelay, Simulation, Variation};
use lagwalk::ensemble::Settings;
use lagwalk::input::{Table, TraceOptions, read_death_rates, read_traces};
use lagwalk::math::random::Seed;

use crate::Suite;
use crate::cells::{assert_cells_recovered, converged};
use crate::support::shared_data;

pub fn register(suite: &mut Suite) {
    for (name, flags, simulation) in populations() {
        suite.on_both(&format!("cells::models::{name}"), move |device| recovers(device, flags, simulation));
    }
    suite.on_cpu("cells::models::fast_deaths_are_exact_by_both_methods", fast_deaths_are_exact_by_both_methods);
    suite.on_cpu("cells::models::auto_takes_counts_only_where_they_are_exact", |_| {
        auto_takes_counts_only_where_they_are_exact()
    });
    suite.on_cpu("cells::models::a_seed_fixes_a_fit_of_fluorescence", a_seed_fixes_a_fit_of_fluorescence);
    suite.on_request(|suite| {
        suite.on_cpu("cells::models::one_frame_of_yfp_barely_moves_the_delay", one_frame_of_yfp_barely_moves_the_delay);
        suite.on_cpu("cells::models::the_papers_claims_on_its_simulations", the_papers_claims_on_its_simulations);
    });
}

fn options(flags: &str) -> Options {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    Flags::parse_from(["lagwalk"].into_iter().chain(flags.split_whitespace())).options
}

fn fit(device: &Device, cells: Cells, flags: &str) -> (CellsJob, CellsFit) {
    let job = CellsJob::new(cells, options(flags)).unwrap();
    let fit = converged(&job, device, Settings { ess: 200.0, ..Settings::with_seed(1) });
    (job, fit)
}

fn law(mean: f64, cv: f64) -> Variation {
    Variation { mean, cv }
}

fn populations() -> Vec<(&'static str, &'static str, Simulation)> {
    let usual = Simulation { cells: 12, frames: 31, ..Simulation::default() };
    let with_law = |delay_law| Simulation { delay_law, ..usual };
    let alike = Simulation { birth: law(35.0, 0.0), delay: law(7.0, 0.0), shape: law(7.0, 0.0), ..usual };
    let microscope =
        Microscope { scale: 0.09, offset: 5.0, noise_floor: 0.3, noise_cv: 0.02, frame_noise: 0.04, clips: false };
    let clipping = Microscope { offset: 0.0, clips: true, ..microscope };
    let fading = Simulation { basal: law(3.0, 0.3), decay: law(0.08, 0.2), death: law(0.05, 0.2), ..usual };
    vec![
        ("fixed", "--delay fixed", with_law(SimulatedDelay::Fixed)),
        ("lognormal", "--delay lognormal", with_law(SimulatedDelay::Lognormal)),
        ("inverse_gamma", "--delay inverse-gamma", with_law(SimulatedDelay::InverseGamma)),
        ("weibull", "--delay weibull", with_law(SimulatedDelay::Weibull)),
        ("fitted_deaths", "", Simulation { death: law(0.1, 0.3), ..usual }),
        ("no_pooling", "--pooling none", usual),
        ("complete_pooling", "--pooling complete", alike),
        ("folded_normal", "--prior folded-normal", usual),
        (
            "onset",
            "--onset fit",
            Simulation { onset: law(5.0, 0.3), shape: law(2.0, 0.2), delay: law(3.0, 0.2), ..usual },
        ),
        ("basal_and_decay", "--basal fit --production decaying", fading),
        ("fluorescence", "", Simulation { microscope, ..usual }),
        ("clipped_with_gaps", "--scale 0.09", Simulation { microscope: clipping, ..usual }),
        ("fluorescence_of_alike_cells", "--pooling complete", Simulation { microscope, ..alike }),
    ]
}

/// Every quantity is within five sds of its truth, and the fit check finds nothing wrong.
fn recovers(device: &Device, flags: &str, simulation: Simulation) {
    let simulated = simulation.run(Seed(1)).unwrap();
    let mut cells = simulated.cells().unwrap();
    if simulation.death.mean == 0.1 {
        cells = Cells::new(simulated.traces.clone(), None).unwrap();
    } else if simulation.microscope.clips {
        // Tracks that start late, end early and skip frames.
        let is_kept =
            |cell: usize, frame: usize| (cell % 3 * 4..31 - cell % 4 * 3).contains(&frame) && (frame + cell) % 7 != 3;
        cells = cells.edited(|cell, frame| is_kept(cell, frame.time as usize).then_some(frame)).unwrap();
    }
    let (job, fit) = fit(device, cells, flags);
    assert_cells_recovered(&fit, &simulated);
    for (name, truth) in simulation.true_summary(&simulated) {
        if let Some(found) = fit.posterior.summary(&name).map(|summary| summary.spread) {
            assert!((found.mean - truth).abs() < 5.0 * found.sd, "{name}: {found:?}, not {truth}");
        }
    }
    let check = Analysis::new(&job, &fit, Seed(1)).check;
    assert!(check.passed, "{:?}", check.symptoms);
}

/// Death rate × frame spacing is 0.7. Sampling the counts must give what summing them out gives.
fn fast_deaths_are_exact_by_both_methods(device: &Device) {
    let simulation = Simulation { death: law(0.7, 0.0), ..Simulation::default() };
    let simulated = simulation.run(Seed(1)).unwrap();
    let truth = simulation.true_summary(&simulated);
    measured!("true birth {:.2}, delay {:.2}", truth["cells_birth_average"], truth["cells_delay_average"]);
    let [(exact, exact_passes), (gibbs, _), _] = ["", "--method gibbs", "--likelihood discretized"].map(|flags| {
        let (job, fit) = fit(device, simulated.cells().unwrap(), flags);
        let birth = fit.posterior.summary("cells_birth_average").unwrap().spread;
        let check = Analysis::new(&job, &fit, Seed(1)).check;
        measured!("{flags:?}: birth {:.2} ± {:.2}, {:?}", birth.mean, birth.sd, Vec::from_iter(check.problems()));
        (birth, check.passed)
    });
    assert!((exact.mean - truth["cells_birth_average"]).abs() < 4.0 * exact.sd, "{exact:?}");
    assert!((gibbs.mean - exact.mean).abs() < 0.5 * exact.sd && (gibbs.sd / exact.sd - 1.0).abs() < 0.3, "{gibbs:?}");
    assert!(exact_passes);
}

fn auto_takes_counts_only_where_they_are_exact() {
    let usual = Simulation::default();
    let read_by = |microscope| Simulation { microscope, ..usual };
    let exact = Microscope::default();
    for (simulation, expected) in [
        (usual, "Counts"),
        (Simulation { cells: 1, ..usual }, "Counts"),
        (Simulation { cells: 2000, ..usual }, "Counts"),
        (Simulation { birth: law(0.4, 0.35), ..usual }, "Counts"),
        (Simulation { death: law(0.7, 0.2), ..usual }, "Counts"),
        (Simulation { dt: 3.0, frames: 15, ..usual }, "Counts"),
        (read_by(Microscope { noise_cv: 0.01, ..exact }), "Fluorescence"),
        (read_by(Microscope { frame_noise: 0.005, ..exact }), "Fluorescence"),
        (read_by(Microscope { scale: 2.0, ..exact }), "Fluorescence"),
        (read_by(Microscope { scale: 0.3, ..exact }), "Fluorescence"),
    ] {
        for seed in 0..5 {
            let cells = simulation.run(Seed(seed)).unwrap().cells().unwrap();
            let rounded =
                cells.edited(|_, frame| Some(lagwalk::input::Frame { value: frame.value.round(), ..frame })).unwrap();
            let job = CellsJob::new(rounded, Options::default()).unwrap();
            assert_eq!(format!("{:?}", job.options().observation), expected, "{simulation:?}: {:?}", job.remarks());
        }
    }
}

fn a_seed_fixes_a_fit_of_fluorescence(device: &Device) {
    let microscope = Microscope { noise_cv: 0.03, frame_noise: 0.05, ..Microscope::default() };
    let cells = Simulation { cells: 20, frames: 15, microscope, ..Simulation::default() }.run(Seed(1)).unwrap().cells();
    let job = CellsJob::new(cells.unwrap(), Options::default()).unwrap();
    let [one, other] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| job.fit(device, Settings { steps: Some(8), ..Settings::with_seed(1) }, &|_| ()))
            .unwrap()
            .cells
            .spreads()
    });
    assert!(one == other);
}

fn one_frame_of_yfp_barely_moves_the_delay(device: &Device) {
    let [shorter, longer] = [20.0, 21.0].map(|until| {
        let read = |name: &str| Table::read(&shared_data(&format!("cells/yfp/{name}.csv"))).unwrap();
        let (traces, _) =
            read_traces(&read("YFP1"), &TraceOptions { until: Some(until), ..TraceOptions::default() }).unwrap();
        let death_rates = read_death_rates(&read("B1"), traces.names()).unwrap();
        let (_, fit) = fit(device, Cells::new(traces, Some(death_rates)).unwrap(), "");
        fit.posterior.summary("cells_delay_average").unwrap().spread
    });
    measured!("YFP1: {:.2} ± {:.2} to 20, {:.2} ± {:.2} to 21", shorter.mean, shorter.sd, longer.mean, longer.sd);
    assert!((shorter.mean - longer.mean).abs() < 0.5);
}

fn the_papers_claims_on_its_simulations(device: &Device) {
    let settings = Settings { steps: Some(100), ..Settings::with_seed(1) };
    let study = Study { folder: Some(shared_data("cells")), device: device.clone(), settings };
    let numbers = Vec::from_iter(
        [2, 3].into_iter().flat_map(|figure| study.figure(figure).unwrap()).flat_map(|case| case.numbers),
    );
    let value = |case: &str, quantity: &str| {
        numbers.iter().find(|one| one.case == case && one.quantity == quantity).unwrap().value
    };
    let delay = |case: &str| value(case, "delay: median estimate / truth");
    let fixed = ["3.5", "7", "14"].map(|variance| delay(&format!("variance {variance}, fixed delay")));
    assert!(0.9 > fixed[0] && fixed[0] > fixed[1] && fixed[1] > fixed[2], "{fixed:?}");
    for case in ["variance 14, gamma, mdip", "simulated beta delays", "simulated inverse-gamma delays"] {
        assert!((delay(case) - 1.0).abs() < 0.1, "{case}: {}", delay(case));
    }
    let error = |pooling: &str| value(&format!("3-min frames, {pooling}"), "delay_sd: rms log error");
    assert!(error("hierarchical") < error("no pooling"));
}
