//! The network commands, their errors, and the simulator against closed forms and the SBML stochastic test suite.

use lagwalk::formula::Document;
use lagwalk::math::random::Seed;
use lagwalk::network::{Network, Simulation};
use statrs::distribution::{ContinuousCDF, Exp, Gamma, InverseGamma, LogNormal, Weibull};

use crate::command_line::Scratch;
use crate::simulator::assert_traces_have_moments;
use crate::support::{number_rows, shared_data};

pub const FEEDBACK: &str = include_str!("../../examples/networks/feedback.toml");
pub const FIT: &str = "network model.toml simulated/traces.csv --seed 1";

fn assert_moments(reactions: &str, [cells, frames]: [usize; 2], mean_and_sd: impl Fn(usize) -> (f64, f64)) {
    let text =
        format!("species = ['X']\nreaction = [{reactions}]\nsimulate = {{ cells = {cells}, frames = {frames} }}");
    let network = Network::compile(Document::from_text("network.toml", text)).unwrap();
    assert_traces_have_moments(&Simulation::new(&network).unwrap().run(Seed(1)).unwrap().traces[0], mean_and_sd);
}

#[test]
#[ignore = "reads the SBML test suite"]
fn the_simulator_passes_the_dsmts_cases() {
    let cases = [("20", 1, 0.1, 1), ("21", 10, 0.1, 1), ("23", 1000, 0.1, 1), ("37", 1, 0.2, 5), ("38", 1, 0.4, 10)];
    for (case, arrivals, death, size) in cases {
        let table = number_rows::<3>(&shared_data(&format!("dsmts/000{case}-results.csv")));
        let reactions = |delay| {
            format!(
                "{{ change = '-> {size} X', rate = {arrivals}, delay = {delay} }}, {{ change = 'X ->', rate = {death} }}"
            )
        };
        // The suite's 10,000 runs of the busiest case are a billion events.
        let is_cut_short = arrivals == 1000 && std::env::var_os("LAGWALK_SHOW_FIGURES").is_none();
        assert_moments(&reactions(0), [if is_cut_short { 1000 } else { 10_000 }, table.len()], |frame| {
            (table[frame][1], table[frame][2])
        });
        if size == 5 {
            assert_moments(&reactions(3), [10_000, 20], |frame| {
                (table[frame.saturating_sub(3)][1], table[frame.saturating_sub(3)][2])
            });
        }
    }
}

#[test]
fn each_delay_law_is_the_distribution_of_its_name() {
    let laws: [(&str, &dyn ContinuousCDF<f64, f64>); 5] = [
        ("exponential(0.5)", &Exp::new(0.5).unwrap()),
        ("gamma(2, 0.8)", &Gamma::new(2.0, 0.8).unwrap()),
        ("lognormal(0.5, 0.7)", &LogNormal::new(0.5, 0.7).unwrap()),
        ("inverse_gamma(3, 3)", &InverseGamma::new(3.0, 3.0).unwrap()),
        ("weibull(1.5, 3)", &Weibull::new(1.5, 3.0).unwrap()),
    ];
    for (text, law) in laws {
        assert_moments(&format!("{{ change = '-> X', rate = 20, delay = '{text}' }}"), [4000, 6], |frame| {
            let mean: f64 = (0..1000 * frame).map(|step| 20.0 * law.cdf((step as f64 + 0.5) / 1000.0) / 1000.0).sum();
            (mean, mean.sqrt())
        });
    }
}

#[test]
fn mass_action_counts_the_pairs_and_no_count_goes_negative() {
    let run = |reaction: &str| {
        let text = format!(
            "species = ['X']\nreaction = [{reaction}]\nsimulate = {{ cells = 10000, frames = 4, start.X = 3 }}"
        );
        let network = Network::compile(Document::from_text("network.toml", text)).unwrap();
        Simulation::new(&network).unwrap().run(Seed(1)).unwrap().traces.remove(0)
    };
    // Three molecules make three pairs, and after one reaction no pair is left.
    let waiting = |rate: f64| {
        move |frame: usize| {
            let left = (-rate * frame as f64).exp();
            (1.0 + 2.0 * left, 2.0 * (left * (1.0 - left)).sqrt())
        }
    };
    assert_traces_have_moments(&run("{ change = '2 X ->', rate = 0.1 }"), waiting(0.3));
    assert_traces_have_moments(&run("{ change = '2 X ->', hazard = 0.4 }"), waiting(0.4));
    assert_traces_have_moments(&run("{ change = '2 X ->', hazard = 0.4, delay = 1 }"), |frame| {
        waiting(0.4)(frame.saturating_sub(1))
    });
}

pub fn with_simulated_network(model: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("model.toml", model);
    scratch.run(&format!("simulate network model.toml --seed 1 {flags}"), 0);
    scratch
}

#[test]
fn a_fit_writes_a_row_for_each_law_and_shared_parameter() {
    let scratch = with_simulated_network(FEEDBACK, "--cells 8 --set threshold=120");
    assert_eq!(scratch.json("simulated/simulation.json")["truth"]["threshold"], 120.0);
    assert!(scratch.read("simulated/traces.csv").starts_with("cell,time,R\ncell1,0,0\ncell1,0.5,0\n"));
    let printed = scratch.run(&format!("{FIT} --strict"), 0);
    assert!(printed.contains("summed out") && printed.contains("fit check passed") && !printed.contains("COARSE"));

    let summary = scratch.read("fit/summary.csv");
    let names = Vec::from_iter(summary.lines().map(|line| line.split(',').next().unwrap())).join(" ");
    assert_eq!(names, "name production_mean production_cv delay_mean delay_cv shape threshold cooperativity decay");
    let (cells, truth) = (scratch.read("fit/cells.csv"), scratch.read("simulated/truth.csv"));
    assert!(cells.starts_with("cell,production_mean,production_sd,production_q05,production_q95,delay_mean,"));
    for (found, truth) in cells.lines().zip(truth.lines()).skip(1) {
        let [found, truth] =
            [found, truth].map(|line| Vec::from_iter(line.split(',').skip(1).map(|x| x.parse::<f64>().unwrap())));
        assert!(
            (0..2).all(|at| (found[4 * at] - truth[at]).abs() < 4.5 * found[4 * at + 1]),
            "{found:?}, not {truth:?}"
        );
    }
    assert!(scratch.read("fit/trajectories.csv").lines().count() > 100);
    assert!(scratch.run(&format!("{FIT} --print-shaders"), 0).contains("array<f32, "));
}

#[test]
fn coarse_frames_and_wrong_networks_are_named() {
    let scratch = with_simulated_network(FEEDBACK, "--cells 30 --dt 3 --frames 30 --set decay=0.06");
    let printed = scratch.run(&format!("{FIT} --likelihood discretized"), 5);
    assert!(printed.starts_with("THE FRAMES ARE TOO COARSE") && printed.contains("% of `R` turns over"), "{printed}");
    assert_eq!(scratch.json("fit/run.json")["findings"]["frames"]["too_coarse"], true);

    let birth_and_death = include_str!("../../examples/networks/birth_death.toml");
    let scratch = with_simulated_network(&birth_and_death.replace("\"-> Y", "\"-> 3 Y"), "--cells 10");
    scratch.write("model.toml", birth_and_death);
    assert!(scratch.run(FIT, 5).contains("the changes of `Y` scatter"));
}

/// The paper's likelihood puts this death rate over four sds low.
#[test]
fn the_default_turns_to_the_corrected_likelihood_where_it_would_be_biased() {
    let model = "species = ['Y']
        parameters = { birth = 'lognormal(1, 1)', death = 'lognormal(-2, 1)' }
        reaction = [{ change = '-> Y', rate = 'birth' }, { change = 'Y ->', rate = 'death' }]
        simulate = { cells = 100, frames = 200, start.Y = 30, truth = { birth = 3, death = 0.1 } }";
    let scratch = with_simulated_network(model, "--cells 100");
    assert!(scratch.run(&format!("{FIT} --strict"), 0).contains("the corrected one is fitted instead"));
    let run = scratch.json("fit/run.json");
    let [mean, sd] = ["mean", "sd"].map(|part| run["convergence"]["quantities"]["death"][part].as_f64().unwrap());
    assert!(run["model"]["options"]["likelihood"] == "corrected" && (mean - 0.1).abs() < 3.5 * sd, "{mean} ± {sd}");
}

const CONVERSION: &str = "species = ['A', 'B']\nparameters.k = 'lognormal(0, 1)'\n\
    [[reaction]]\nchange = '-> 2 A'\nrate = 'k'\ndelay = 1\n[[reaction]]\nchange = '2 A -> B'\nrate = 0.1\n";
const COUNTS: &str = "cell,time,A,B\nx,0,0,0\nx,1,0,0\nx,2,4,0\ny,0,0,0\ny,1,0,0\ny,2,2,0\ny,3,2,1\n";

fn assert_refused(model: &str, traces: &str, words: &str) {
    let scratch = Scratch::new();
    scratch.write("model.toml", model);
    scratch.write("traces.csv", traces);
    let printed = scratch.run("network model.toml traces.csv --dry-run", if words.is_empty() { 0 } else { 2 });
    assert!(printed.contains(words), "{printed}");
}

#[test]
fn data_that_the_network_cannot_explain_are_refused_by_place() {
    for (old, new, words) in [
        ("", "", ""),
        ("y,3,2,1", "y,3,3,1", "traces.csv: cell \"y\" takes `A` from 2 to 3, `B` from 0 to 1 between times 2 and 3"),
        ("y,3,2,1", "y,3,0,0", "between times 2 and 3, which no counts of the reactions explain"),
        ("x,1,0,0", "x,1,2,0", "cell \"x\" takes `A` from 0 to 2, `B` from 0 to 0 between times 0 and 1"),
        ("y,2,2,0", "y,2,0,1", "`2 A -> B` can't complete then at the counts seen. If a molecule came and went"),
        ("y,3,2,1", "y,3,2.5,1", "cell \"y\" has 2.5 of `A` at time 3"),
        ("y,3,2,1", "y,3,2,", "cell \"y\" has no count of `B` at time 3"),
        ("y,3,2,1", "y,4,2,1", "cell \"y\" goes from time 2 to 4"),
        ("x,0,0,0\n", "", "cell \"x\" starts at time 1"),
        ("A,B", "A,C", "species `B` has no observations"),
    ] {
        assert_refused(CONVERSION, &COUNTS.replacen(old, new, 1), words);
    }
    assert_refused(CONVERSION, "cell,time,A,B\nx,0,0,\nx,1,0,NA\n", "species `B` has no observations");
    assert_refused(CONVERSION, "time,b,a\n0,0,0\n1,0,0\n2,0,4\n", "");
}

#[test]
fn data_that_the_priors_rule_out_are_refused_too() {
    let scratch = Scratch::new();
    scratch.write("traces.csv", "cell,time,T\nx,0,0\nx,1,0\nx,2,1\nx,3,3\n");
    for (reactions, words) in [
        ("{ change = '-> T', rate = 1, delay = 'k' }", "cell \"x\" takes `T` from 0 to 1 between times 1 and 2"),
        ("{ change = '-> T', hazard = 'k - 8' }, { change = 'T ->', hazard = '6 - k' }", "cell \"x\" has a negative"),
    ] {
        scratch
            .write("model.toml", &format!("species = ['T']\nparameters.k = 'uniform(5, 9)'\nreaction = [{reactions}]"));
        let printed = scratch.run("network model.toml traces.csv --seed 1", 2);
        assert!(printed.contains(words) && !scratch.path().join("fit/summary.csv").exists(), "{printed}");
    }
}

#[test]
fn faults_in_a_network_file_are_named_by_line() {
    for (old, new, words) in [
        ("2 A -> B", "2 A -> b", "line 8, column 10: `b` is not a species; did you mean `B`?"),
        ("2 A -> B", "2 A <-> B", "each direction"),
        ("rate = 0.1", "", "either a `rate`"),
        ("rate = 0.1", "rat = 0.1", "did you mean `rate`?"),
        ("rate = 0.1", "hazard = 'A - 3'", "cell \"y\" has counts at time 2 for which the hazard"),
        ("rate = 'k'", "rate = 1", "line 2, column 12: no reaction uses `k`"),
        ("delay = 1", "delay = 'gama(1, 2)'", "did you mean `gamma`?"),
        ("delay = 1", "delay = 'gamma(1)'", "write `gamma(shape, rate)`"),
        ("delay = 1", "delay = -1", "must be above zero"),
        ("delay = 1", "delay = 'A + 1'", "can't depend on the species"),
        ("lognormal(0, 1)", "per_cell(0)", "write `per_cell(scale)`"),
        ("'lognormal(0, 1)'", "2", "nothing to fit"),
        ("['A', 'B']", "['A', 'B', 'k']", "already a parameter"),
    ] {
        assert_refused(&CONVERSION.replacen(old, new, 1), COUNTS, words);
    }
}

#[test]
fn simulations_that_make_no_sense_are_refused() {
    let scratch = Scratch::new();
    scratch.write(
        "model.toml",
        "species = ['A']\nparameters.k = 'per_cell(5)'\n[[reaction]]\nchange = 'A -> 2 A'\nrate = 'k'",
    );
    for (flags, words) in [
        ("--set k=1", "is none of k_mean, k_cv, A"),
        ("--set A=0.5", "whole number"),
        ("--dt 0", "above zero"),
        ("--set A=1 --cells 1", "has over"),
    ] {
        assert!(scratch.run(&format!("simulate network model.toml {flags}"), 2).contains(words), "{flags}");
    }
}
