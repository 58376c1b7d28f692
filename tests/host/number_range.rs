//! No bound of lagwalk's own may cut a posterior off, or make an improper one converge.

use crate::command_line::Scratch;

fn sample(model: &str, status: i32) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("data.csv", "x,y,dex\n-3,0,40.1\n-2,0,39.9\n-1,0,40\n1,1,40.1\n2,1,39.9\n3,1,40\n");
    scratch.write("model.toml", &format!("data = 'data.csv'\n{model}"));
    let printed = scratch.run("sample model.toml --seed 1", status);
    (scratch, printed)
}

#[test]
fn posteriors_beyond_single_precision_have_their_known_moments() {
    // The conjugate posterior of ln(a), from a prior of 92 ± 5 and six readings of 40 ± 0.1 in base ten.
    let of_data = 6.0 / (0.1 * std::f64::consts::LN_10).powi(2);
    let mean = (92.0 / 25.0 + 40.0 * std::f64::consts::LN_10 * of_data) / (1.0 / 25.0 + of_data);
    for (prior, reported, mean, sd) in [
        ("lognormal(92, 5)'\nobserve.dex = 'normal(log10(a), 0.1)", "log(a)", mean, (of_data + 0.04).powf(-0.5)),
        ("lognormal(-85, 1)", "log(a)", -85.0, 1.0),
        ("lognormal(0, 40)", "log(a)", 0.0, 40.0),
        ("log_uniform(1e-60, 1e60)", "log10(a)", 0.0, 120.0 / 12_f64.sqrt()),
        ("normal(1e45, 1e44)", "a / 1e44 * (a < inf)", 10.0, 1.0),
        ("normal(100, 1)", "log(min(exp(a), inf))", 100.0, 1.0),
        ("beta(0.3, 0.3)", "a", 0.5, (0.25_f64 / 1.6).sqrt()),
    ] {
        let (scratch, _) = sample(&format!("parameters.a = '{prior}'\ndefine.b = '{reported}'"), 0);
        let figure = |figure| scratch.figure("fit", "b", figure);
        let error = sd / figure("ess_mean").sqrt();
        assert!((figure("mean") - mean).abs() < 4.5 * error, "{prior}: {}", figure("mean"));
        assert!((figure("sd") - sd).abs() < 4.5 * error, "{prior}: {}", figure("sd"));
    }
}

#[test]
fn improper_posteriors_and_those_beyond_double_precision_do_not_converge() {
    for model in [
        "parameters.a = 'gamma(0.001, 0.001)'",
        "parameters.a = 'inverse_gamma(0.001, 0.001)'",
        "parameters.a = 'beta(0.01, 0.01)'",
        "parameters.a = 'half_flat()'\nobserve.y = 'bernoulli_logit(a * x)'",
        "parameters = { a = 'half_flat()', b = 'half_flat()' }\nobserve.dex = 'normal(a * b, 0.5)'",
        "log_density = '-log(a)'\nparameters = { a = 'half_flat()', 'z[row]' = 'normal(0, 1)' }\n\
         observe.x = 'normal(a * z, 3)'",
    ] {
        let printed = sample(model, 3).1;
        assert!(printed.contains("the posterior is improper") && printed.contains("walkers have a "), "{printed}");
    }
    assert!(sample("parameters.a = 'uniform(0, inf)'", 2).1.contains("`half_flat()`"));
}

#[test]
fn a_networks_rate_that_the_data_leave_unbounded_does_not_converge() {
    let scratch = Scratch::new();
    scratch.write("traces.csv", "cell,time,Y\na,0,0\na,1,3\na,2,5\na,3,9\nb,0,0\nb,1,2\nb,2,6\nb,3,8\n");
    scratch.write(
        "model.toml",
        "species = ['Y']\nparameters = { birth = 'lognormal(1, 1)', death = 'gamma(0.001, 0.001)' }\n\
         reaction = [{ change = '-> Y', rate = 'birth' }, { change = 'Y ->', rate = 'death' }]",
    );
    let printed = scratch.run("network model.toml traces.csv --seed 1", 3);
    assert!(printed.contains("walkers have death all but on its bound of 0"), "{printed}");
}

/// Multiplies some columns of a table, and adds to them.
fn convert(table: &str, is_changed: impl Fn(&str, usize) -> bool, [factor, offset]: [f64; 2]) -> String {
    let of_line = |line: &str| {
        let fields = line.split(',').enumerate().map(|(column, field)| match field.parse::<f64>() {
            Ok(value) if is_changed(line, column) => format!("{:e}", value * factor + offset),
            _ => field.into(),
        });
        Vec::from_iter(fields).join(",") + "\n"
    };
    table.lines().map(of_line).collect()
}

#[test]
fn a_plate_gives_one_answer_in_any_units_or_is_refused() {
    let scratch = Scratch::new();
    scratch.run("simulate plate --doses 0,10,20,40,100,1000 --replicates 3 --readings 40 --interval 10min --seed 1", 0);
    let fit = |factor: f64, status| {
        let is_signal = |line: &str, column| column == 3 && line.contains("reporter");
        scratch.write("scaled.csv", &convert(&scratch.read("simulated/readings.csv"), is_signal, [factor, 0.0]));
        let flags = "--density OD600 --channel reporter --inducer dose --blank sample=blank --seed 1 --force";
        scratch.run(&format!("plate scaled.csv --layout simulated/layout.csv {flags}"), status)
    };
    let estimates = |factor: f64| {
        fit(factor, 0);
        [("half_dose", 1.0), ("max_rate", factor), ("noise_floor", factor)].map(|(name, unit)| {
            let figure = |figure| scratch.figure("fit", name, figure);
            [figure("mean") / unit, figure("sd") / unit / figure("ess_mean").sqrt()]
        })
    };
    let usual = estimates(1.0);
    for factor in [1e-15, 1e9] {
        for ([mean, error], [other, other_error]) in usual.into_iter().zip(estimates(factor)) {
            assert!((mean - other).abs() < 4.5 * error.hypot(other_error), "{other}, not {mean}, at {factor}");
        }
    }
    assert!([1e-20, 1e15].iter().all(|&factor| fit(factor, 2).contains("rescale it")));
}

#[test]
fn traces_in_units_that_single_precision_cannot_hold_are_refused() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 6 --noise-cv 0.03 --seed 1", 0);
    for (is_time, change, cause) in [
        (true, [1e-13, 0.0], "rescale the times"),
        (true, [1e13, 0.0], "rescale the times"),
        (false, [1.0, 1e9], "subtract that offset"),
    ] {
        let is_changed = |_: &str, column| (column == 0) == is_time;
        scratch.write("scaled.csv", &convert(&scratch.read("simulated/traces.csv"), is_changed, change));
        assert!(scratch.run("cells scaled.csv --death-rate 0", 2).contains(cause), "{change:?}");
    }
}

/// Counts that swing by millions give log-likelihoods whose last place in f32 is over a nat.
#[test]
fn fits_of_cells_and_networks_notice_that_single_precision_is_too_coarse() {
    let scratch = Scratch::new();
    let row =
        |(cell, time): (u32, u32)| format!("{cell},{time},{}\n", 1_000_000 + 2_000_000 * (time % 2) + 1000 * cell);
    let rows: String = (0..4).flat_map(|cell| (0..36).map(move |time| (cell, time))).map(row).collect();
    scratch.write("traces.csv", &format!("cell,time,Y\n{rows}"));
    scratch.write(
        "model.toml",
        "species = ['Y']\nparameters.birth = 'lognormal(11, 1)'\nreaction = [{ change = '-> Y', rate = 'birth' }, { change = 'Y ->', rate = 0.1 }]",
    );
    for fit in
        ["cells traces.csv --death-rate 0.1 --observation counts --pooling complete", "network model.toml traces.csv"]
    {
        let printed = scratch.run(&format!("{fit} --seed 1 --force"), 3);
        assert!(printed.contains("single precision is too coarse for these data"), "{printed}");
    }
}

#[test]
fn a_uniform_prior_whose_bounds_matter_stays_in_single_precision() {
    for model in [
        "parameters = { a = 'uniform(0, 10)', b = 'uniform(0, 10)' }\nobserve.dex = 'normal(a * b, 2)'",
        "parameters = { a = 'uniform(0, 30)', b = 'log_uniform(1, 30)' }\nobserve.dex = 'normal(a + b, 0.2)'",
        "parameters = { a = 'uniform(-1000, 1000)', b = 'uniform(0, 100)', 'z[row]' = 'normal(0, 1)' }\n\
         observe.x = 'normal(a + b * z, 3)'",
    ] {
        assert_eq!(sample(model, 0).0.json("fit/run.json")["findings"]["used_f64"], false, "{model}");
    }
}
