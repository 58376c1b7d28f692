//! `lagwalk plate` from the command line, on simulated and on real plates.

use serde_json::Value;

use crate::command_line::Scratch;
use crate::support::shared_data;

const FILES: &str = "plate simulated/readings.csv --layout simulated/layout.csv";
const QUICK: &str = "--walkers 128 --seed 1 --device cpu --max-time 2min --force";
const REPORTER: &str = "--density OD600 --channel reporter --inducer dose --blank sample=blank";

fn simulated(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(format!("simulate plate --seed 1 {flags}").trim(), 0);
    scratch
}

fn fit(scratch: &Scratch, flags: &str, status: i32) -> String {
    scratch.run(format!("{FILES} {REPORTER} {QUICK} {flags}").trim(), status)
}

fn estimate(scratch: &Scratch, name: &str, statistic: &str) -> f64 {
    scratch.json("fit/run.json")["convergence"]["quantities"][name][statistic]
        .as_f64()
        .unwrap_or_else(|| panic!("no {name}"))
}

/// How many of its own standard deviations an estimate lies from the truth.
fn error(scratch: &Scratch, name: &str, truth: f64) -> f64 {
    (estimate(scratch, name, "mean") - truth) / estimate(scratch, name, "sd")
}

fn truths(scratch: &Scratch) -> Vec<(String, f64)> {
    let truth = scratch.json("simulated/simulation.json")["truth"].as_object().unwrap().clone();
    truth.into_iter().map(|(name, value)| (name, value.as_f64().unwrap())).collect()
}

fn findings(scratch: &Scratch) -> Value {
    scratch.json("fit/run.json")["findings"].clone()
}

/// Rewrites each reading, given its well, channel, hours and value.
fn tamper(scratch: &Scratch, change: impl Fn(&str, &str, f64, f64) -> String) {
    let text = scratch.read("simulated/readings.csv");
    let rows = text.lines().skip(1).map(|line| {
        let [well, channel, seconds, value] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        format!(
            "{well},{channel},{seconds},{}\n",
            change(well, channel, seconds.parse::<f64>().unwrap() / 3600.0, value.parse().unwrap())
        )
    });
    scratch.write("simulated/readings.csv", &format!("well,channel,time_s,value\n{}", rows.collect::<String>()));
}

/// Each error is standard normal if the intervals are right. The bounds on the root mean square of 24 fail by
/// chance about once in 30,000 tries, and five parameters are tried.
#[test]
fn errors_over_many_plates_are_as_large_as_the_intervals_say() {
    let scratch = Scratch::new();
    let mut squares = [0.0; 5];
    for seed in 1..=24 {
        scratch.run(&format!("simulate plate --replicates 3 --readings 40 --interval 10min --seed {seed} --force"), 0);
        fit(&scratch, "", 0);
        truths(&scratch)
            .iter()
            .zip(&mut squares)
            .for_each(|((name, truth), sum)| *sum += error(&scratch, name, *truth).powi(2));
    }
    let sizes = squares.map(|sum| (sum / 24.0).sqrt());
    assert!(sizes.iter().all(|size| (0.45..1.65).contains(size)), "{sizes:?}");
}

#[test]
fn the_two_channel_circuit_is_recovered_with_its_delay() {
    let scratch = Scratch::new();
    scratch.write("circuit.toml", include_str!("../../examples/two_channel_circuit.toml"));
    scratch.run("simulate plate --circuit circuit.toml --seed 1", 0);
    scratch.run(
        &format!("{FILES} --circuit circuit.toml --blank sample=blank --seed 1 --device cpu --max-time 5min --strict"),
        0,
    );
    let priors = &scratch.json("fit/run.json")["priors"];
    assert_eq!(truths(&scratch).len(), 13);
    for (name, truth) in truths(&scratch) {
        let (law, arguments) = priors[&name].as_str().unwrap().trim_end_matches(')').split_once('(').unwrap();
        let prior_sd = match (law, &arguments.split(", ").map(|text| text.parse().unwrap()).collect::<Vec<f64>>()[..]) {
            ("lognormal", &[centre, sd]) => (centre + sd * sd / 2.0).exp() * (sd * sd).exp_m1().sqrt(),
            ("half_normal", &[scale]) => scale * (1.0 - 2.0 / std::f64::consts::PI).sqrt(),
            ("uniform", &[low, high]) => (high - low) / 12_f64.sqrt(),
            _ => panic!("{law}"),
        };
        assert!(error(&scratch, &name, truth).abs() < 4.0, "{name}: {}", error(&scratch, &name, truth));
        assert!(estimate(&scratch, &name, "sd") < prior_sd / 4.0, "{name}");
    }
}

#[test]
fn faulty_wells_and_readings_are_listed_and_do_no_harm() {
    let scratch = simulated("");
    tamper(&scratch, |well, channel, hours, value| match (well, channel) {
        ("A5", "OD600") => "0.11".into(),
        ("H12", "OD600") => (value + hours / 10.0).to_string(),
        ("B3", "reporter") if (3.0..3.1).contains(&hours) => "OVRFLW".into(),
        (_, "reporter") => value.min(9000.0).to_string(),
        _ => value.to_string(),
    });
    scratch.write("simulated/layout.csv", &scratch.read("simulated/layout.csv").replace("A2,1,culture\n", ""));
    assert!(fit(&scratch, "--exclude a03", 0).contains("Left out (did not grow): A5."));
    let exclusions = scratch.read("fit/exclusions.csv");
    for expected in [
        "A2,,,not on the plate map",
        "A3,,,named by --exclude",
        "A5,,,did not grow",
        "H12,,,a blank in which something grew",
        "B3,reporter,3.0042,marked OVRFLW by the instrument",
        "A11,reporter,5.0042,saturated at 9000",
    ] {
        assert!(exclusions.contains(expected), "{expected}");
    }
    assert_eq!(scratch.read("fit/wells.csv").lines().count(), 1 + 88 - 3);
    assert!(truths(&scratch).iter().all(|(name, truth)| error(&scratch, name, *truth).abs() < 4.5));
}

#[test]
fn the_blank_can_be_estimated_and_autofluorescence_removed() {
    let scratch = simulated("--basal-rate 3000");
    let printed = scratch
        .run(&format!("{FILES} --density OD600 --channel reporter --inducer dose --where sample=culture {QUICK}"), 0);
    let blank: f64 =
        printed.split("Blank density ").nth(1).unwrap().split_once(", estimated").unwrap().0.parse().unwrap();
    assert!((blank - 0.09).abs() < 0.003, "{blank}");
    assert!(error(&scratch, "basal_rate", 3000.0).abs() < 4.0);
    // Uninduced cells as the controls make the whole basal rate a background. Eight of them fix it to 4%.
    fit(&scratch, "--autofluorescence dose=0", 0);
    assert!(estimate(&scratch, "basal_rate", "mean").abs() < 500.0);
}

const TWO_STRAINS: &str = r#"
inducers = ["dose"]
groups = ["strain"]
[parameters]
"half_dose[strain]" = "lognormal(3, 2)"
hill = "lognormal(0.5, 0.7)"
top = "lognormal(10, 2)"
[channel.reporter]
rate = "top * (0.02 + hill(dose, hill, half_dose))"
[simulate]
doses.dose = [0, 1, 2.5, 5, 10, 20, 40, 80, 160, 400, 1000]
labels.strain = ["wild", "mutant"]
truth = { "half_dose[wild]" = 15, "half_dose[mutant]" = 60, hill = 2, top = 20000 }
"#;

fn simulated_circuit(circuit: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("circuit.toml", circuit);
    scratch.run("simulate plate --circuit circuit.toml --seed 1", 0);
    scratch
}

#[test]
fn strains_are_compared_or_share_parameters_but_are_never_pooled_unasked() {
    let scratch = simulated_circuit(TWO_STRAINS);
    assert!(fit(&scratch, "", 2).contains(r#"differ in strain: "wild", "mutant""#));
    fit(&scratch, "--pool strain --dry-run", 0);

    fit(&scratch, "--by strain", 0);
    assert!(
        error(&scratch, "half_dose[wild]", 15.0).abs() < 4.0 && error(&scratch, "half_dose[mutant]", 60.0).abs() < 4.0
    );
    let comparison = scratch.read("fit/comparison.csv");
    let row: Vec<&str> = comparison.lines().nth(1).unwrap().split(',').collect();
    assert_eq!((&row[..3], row[11]), (&["half_dose", "wild", "mutant"][..], "1"));
    assert!((row[8].parse::<f64>().unwrap() / 4.0).ln().abs() < 0.3, "{row:?}");

    scratch.run(&format!("{FILES} --circuit circuit.toml --density OD600 --blank sample=blank {QUICK}"), 0);
    assert!(truths(&scratch).iter().all(|(name, truth)| error(&scratch, name, *truth).abs() < 4.0));
}

#[test]
fn a_response_that_peaks_and_falls_fails_the_check_and_is_refitted() {
    let scratch =
        simulated_circuit(&TWO_STRAINS.replace("half_dose))", "half_dose)) * (1 - 0.6 * hill(dose, 3, 300))"));
    let printed = fit(&scratch, "--where strain=wild --strict", 5);
    assert!(
        printed.starts_with("Fit check: FAILED.\n  - The response of reporter is not the model's Hill curve"),
        "{printed}"
    );
    let group = &findings(&scratch)["groups"][0];
    let start = |refit: usize| group["refits"][refit]["window"]["from_h"].as_f64().unwrap();
    assert!(start(0) < 1.5 && start(1) > 3.0 && group["window_spread"]["half_dose"].is_array(), "{group}");
}

#[test]
fn growth_that_depends_on_the_dose_fails_the_check() {
    let scratch = simulated("--replicates 3");
    // The two highest doses of each replicate.
    tamper(&scratch, |well, channel, hours, value| {
        let is_slowed = channel == "OD600" && ["A10", "A11", "B9", "B10", "C8", "C9"].contains(&well);
        (if is_slowed { 0.09 + (value - 0.09) * (-0.2 * hours).exp() } else { value }).to_string()
    });
    assert!(fit(&scratch, "", 5).contains("Growth depends on the dose: in the window it is slower above dose = 160"));
    assert_eq!(findings(&scratch)["fit_check"]["passed"], false);
}

#[test]
fn a_half_dose_beyond_the_series_is_reported_as_not_determined() {
    let scratch = simulated("--half-dose 20000 --hill 1 --max-rate 400000 --replicates 3");
    assert!(
        fit(&scratch, "", 0)
            .contains("half_dose is not determined by this series of dose: the response doesn't level off")
    );
    let scratch = simulated("--replicates 3");
    fit(&scratch, "", 0);
    assert_eq!(findings(&scratch)["groups"][0]["undetermined"], serde_json::json!([]));
}

#[test]
fn a_repressed_reporter_and_a_delay_need_no_circuit_file() {
    let repressed = TWO_STRAINS.replace("0.02 + hill", "1.02 - hill").replace("[simulate]", "delay = 0.4\n[simulate]");
    let scratch = simulated_circuit(&repressed);
    fit(&scratch, "--where strain=mutant --delay fit", 0);
    assert!(error(&scratch, "half_dose", 60.0).abs() < 4.0 && error(&scratch, "delay", 0.4).abs() < 4.0);
}

#[test]
fn the_appendix_runs_with_its_own_move_and_either_law() {
    let scratch = simulated("--replicates 3");
    for residuals in ["normal", "cauchy"] {
        assert!(
            fit(&scratch, &format!("--likelihood appendix --moves kde --residuals {residuals}"), 0)
                .contains("Noise in reporter")
        );
        // Its intervals are too narrow to test by. The wells fix the half dose to about 5%.
        assert!((estimate(&scratch, "half_dose", "mean") / 40.0).ln().abs() < 0.3);
    }
    fit(&scratch, "--residuals cauchy", 0);
    assert!(error(&scratch, "half_dose", 40.0).abs() < 4.5);
}

#[test]
fn mistakes_get_status_2_and_a_list_of_what_was_found() {
    let scratch = simulated("--replicates 1");
    for (flags, expected) in [
        (
            "--density OD700 --channel reporter --inducer dose",
            r#"no channel "OD700"; the channels are "OD600", "reporter""#,
        ),
        ("--density OD600 --channel reporter --inducer iptg", r#"no column "iptg"; the columns are "dose", "sample""#),
        (
            "--density OD600 --channel reporter --inducer dose",
            "A12 has no dose; fill it in, or set the well aside with --blank",
        ),
        ("--density OD600", "give --density, --channel and --inducer"),
        (&format!("{REPORTER} --where sample=cells"), r#"no well has sample=cells; found "culture", "blank""#),
        (&format!("{REPORTER} --where dose=40.0"), "three or more doses"),
        (&format!("{REPORTER} --from 9h"), "holds fewer than 3 readings"),
    ] {
        let printed = scratch.run(&format!("{FILES} {flags}"), 2);
        assert!(printed.contains(expected), "{printed}");
    }
    let circuit = "density = 'OD600'\ninducers = ['dose']\n[parameters]\ntop = 'half_normal(5)'\n[channel.reporter]\n";
    for (lines, expected) in [
        (
            "rate = 'top * hill(doze, 2, 40)'",
            "line 6, column 20: `doze` is not a parameter, a definition or a column; did you mean `dose`?",
        ),
        ("rate = 'top'\ndelay = 'top'", "line 7, column 9: a delay is a number, or one parameter"),
        ("rate = 'top'\ndecay = 'time'", "a decay rate can't depend on the time"),
    ] {
        scratch.write("circuit.toml", &format!("{circuit}{lines}"));
        let printed = scratch.run(&format!("{FILES} --circuit circuit.toml --blank sample=blank"), 2);
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
#[ignore = "reads outside data"]
fn real_plates_converge_near_their_rough_half_doses() {
    let scratch = Scratch::new();
    let run = |plate: &str, files: [&str; 2], flags: &str| {
        for (file, name) in files.into_iter().zip(["readings.csv", "map.csv"]) {
            std::fs::write(
                scratch.path().join(name),
                std::fs::read(shared_data("plates").join(plate).join(file)).unwrap(),
            )
            .unwrap();
        }
        scratch.run(
            &format!("plate readings.csv --layout map.csv {flags} --seed 1 --device cpu --max-time 5min --force --allow-misfit"),
            0,
        )
    };
    let is_near = |name: &str, rough: f64| (0.5..2.0).contains(&(estimate(&scratch, name, "q50") / rough));
    let tidy = ["readings.csv", "layout.csv"];

    let flags =
        "--density OD600 --channel blue --inducer ara_pc --where plasmid=pS361_ara_mTagBFP2 --blank plasmid=none";
    run("arabinose", ["example_experiment.csv", "example_experiment_meta.csv"], flags);
    assert!(is_near("half_dose", 0.002));
    run("ahl-arabinose-grid", tidy, "--density OD --channel ECFP --inducer C6 --where C12=0 --where Ara=0");
    assert!(is_near("half_dose", 240.0));
    run("ahl-receiver", tidy, "--density OD --channel EYFP --inducer C12 --where C6=0 --by device --walkers 256");
    assert!(is_near("half_dose[R33S32_Y81C76]", 59.0));
    let check = |group: &Value, device: &str| {
        assert_eq!(
            group["fit_check"]["problems"].to_string().contains("Hill curve"),
            device.contains("S34"),
            "{device}"
        );
    };
    for group in findings(&scratch)["groups"].as_array().unwrap() {
        // Alone, each device gets a window of its own.
        let device = group["label"].as_str().unwrap();
        check(group, device);
        run(
            "ahl-receiver",
            tidy,
            &format!("--density OD --channel EYFP --inducer C12 --where C6=0 --where device={device} --walkers 256"),
        );
        check(&findings(&scratch)["groups"][0], device);
    }
}
