//! Model files through the command line: results, and errors that point at the fault.

use crate::command_line::Scratch;

const DATA: &str = "dose,site,y\n1,a,2\n2,b,3\n-4,a,5.5\n";

fn scratch(model: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("data.csv", DATA);
    scratch.write("model.toml", model);
    scratch
}

#[test]
fn a_fit_reports_vectors_definitions_and_findings() {
    let scratch = scratch(
        "data = 'data.csv'\n[parameters]\n'level[site]' = 'normal(0, 10)'\nnoise = 2\n\
         [define]\ngap = \"level['b'] - level['a']\"\nfitted = 'level + dose - mean(dose)'\n[observe]\ny = 'normal(fitted, noise)'",
    );
    assert!(scratch.run("sample model.toml --seed 1 --moves de:3,kde --temperatures 4", 0).contains("Log evidence"));
    let summary = scratch.read("fit/summary.csv");
    assert_eq!(
        Vec::from_iter(summary.lines().filter_map(|line| line.split(',').next())),
        ["name", "level[a]", "level[b]", "gap"]
    );
    assert_eq!(scratch.json("fit/run.json")["findings"]["moves"], "de:0.750,kde:0.250");
    let array = scratch.json("fit/posterior.zarr/posterior/level/zarr.json");
    assert_eq!((&array["shape"][0], &array["shape"][2]), (&256.into(), &2.into()));
    scratch.run("compare fit fit", 0);
    assert!(scratch.read("comparison/comparison.csv").contains("\nlevel[b],fit,fit,"));
    assert!(scratch.run("compare fit fit --out fit --force", 2).contains("choose another --out"));
    assert!(scratch.run("sample model.toml --print-shaders", 0).contains("team_sum"));
    assert!(scratch.run("sample model.toml --moves strech", 2).contains("did you mean `stretch`?"));
}

#[test]
fn an_error_marks_its_place() {
    let printed = scratch("[parameters]\nslope = \"normal(0, 1)\"\n[define]\nhalf = \"0.5 * slpoe\"\n")
        .run("sample model.toml", 2);
    let expected = "error: model.toml, line 4, column 15: `slpoe` is not a parameter, a definition or a column; \
                    did you mean `slope`?\n    half = \"0.5 * slpoe\"\n                  ^^^^^\n";
    assert_eq!(printed, expected);
}

#[test]
fn each_fault_names_its_cause() {
    let deep = format!("define.d = '{}a{}'", "(".repeat(5000), ")".repeat(5000));
    let long: String = (0..2000).map(|link| format!("define.d{link} = 'd{} + a'\n", link + 1)).collect();
    for (lines, message) in [
        ("observe.y = 'normall(a, 1)'", "no distribution `normall`; did you mean `normal`?"),
        ("observe.y = 'normal(a)'", "write `normal(mean, sd)`"),
        ("observe.y = 'normal(mean=a, sd=1)'", "arguments go by position"),
        ("observe.y = 'normal(a, 1'", "expected `,` or `)`, but the formula ends"),
        ("observe.y = 'normal(2 a, 1)'", "line 3, column 23"),
        ("observe.y = 'a + 1'", "expected a distribution"),
        ("observe.y = 'normal(a * dsoe, 1)'", "did you mean `dose`?"),
        ("observe.y = 'normal(sqr(a), 1)'", "did you mean `sqrt`?"),
        ("observe.y = 'normal(a * log(dose), 1)'", "undefined at data.csv, line 4"),
        ("observe.y = 'normal(a, dose)'", "undefined at data.csv, line 4"),
        ("observe.y = 'poisson(exp(a))'", "can't give the value at data.csv, line 4"),
        ("observe.y = 'normal(a * site, 1)'", "data.csv, line 2, column 2: \"a\" is not a number"),
        ("observe.y = 'normal(a[site], 1)'", "not a vector"),
        ("observe.a = 'normal(0, 1)'", "only data can be observed"),
        ("observe.y = 'normal(a, -exp(a))'", "the likelihood of `y` is undefined"),
        ("observe.y = 'uniform(0, inv_logit(a))'", "the likelihood of `y` is impossible"),
        ("obsevre.y = 'normal(a, 1)'", "did you mean `observe`?"),
        ("parameters.b = 'poisson(3)'", "needs a continuous prior"),
        ("parameters.b = 'normal(dose, 1)'", "a prior's arguments must be numbers"),
        ("parameters.'b[sight]' = 'flat()'", "no column `sight`"),
        ("parameters.'b[300]' = 'flat()'", "over the limit of 256"),
        ("parameters.dose = 'flat()'", "already a parameter, a definition or a column"),
        ("parameters.'../b' = 'flat()'", "a name is a letter"),
        ("parameters.'b[site]' = 'flat()'\ndefine.c = \"b['c']\"", "no element \"c\""),
        ("define.b = 'c'\ndefine.c = 'b + a'", "defined in terms of itself"),
        ("define.b = '0 < a < 1'", "comparisons don't chain"),
        ("define.b = 'normal(0, 1)'", "is a distribution"),
        ("define.b = [1, 2]", "expected a formula in quotes"),
        ("[define]\nlog_density = '-a^2'", "must stand above the first [table]"),
        ("define.b = 'a", "line 3"),
        (&deep, "nested more than 64 deep"),
        (&long, "nests over 200 deep"),
    ] {
        let printed =
            scratch(&format!("data = 'data.csv'\nparameters.a = 'normal(0, 1)'\n{lines}")).run("sample model.toml", 2);
        assert!(printed.contains(message), "{printed}");
    }
}

#[test]
fn an_improper_posterior_ends_as_not_converged() {
    let printed =
        scratch("parameters = { a = 'flat()', b = 'normal(0, 1)' }").run("sample model.toml --seed 1 --walkers 64", 3);
    assert!(printed.contains("NOT CONVERGED"), "{printed}");
    let printed = scratch("parameters.a = 'flat()'").run("sample model.toml --seed 1", 3);
    assert!(printed.contains("a has draws that overflow"), "{printed}");
}

#[test]
fn a_reported_formula_that_is_undefined_gets_no_number() {
    let scratch = scratch("parameters.x = 'normal(0, 1)'\ndefine.y = 'log(x)'");
    assert!(scratch.run("sample model.toml --seed 1", 3).contains("y has draws that overflow or are undefined"));
    assert!(scratch.read("fit/summary.csv").contains("y,NaN"));
}

#[test]
fn a_sum_of_terms_for_each_row_and_for_all_is_refused_and_each_meaning_can_be_written() {
    let (prior, of_row) = ("log_pdf(normal(0, 1), m)", "log_pdf(normal(m, 1), y)");
    let model = |density: &str| {
        let definitions = format!("define = {{ a = '{prior}', b = '{of_row}', both = 'b + a' }}");
        scratch(&format!("data = 'data.csv'\nlog_density = '{density}'\nparameters.m = 'flat()'\n{definitions}"))
    };
    for density in [&format!("{prior} + {of_row}"), "-0.5 * (m^2 + (y - m)^2)", "if(m > 0, both, -inf)", "a - y + b"] {
        assert!(model(density).run("sample model.toml", 2).contains("write `a + sum(b)`"), "{density}");
    }
    // The three readings add up to 10.5, and the prior counts as one or three more of zero.
    for (density, readings) in [("a + sum(b)", 4.0_f64), ("sum(both)", 6.0), ("b - log(y) + 1", 3.0)] {
        let scratch = model(density);
        scratch.run("sample model.toml --seed 1", 0);
        let error = (readings * scratch.figure("fit", "m", "ess_mean")).sqrt().recip();
        assert!((scratch.figure("fit", "m", "mean") - 10.5 / readings).abs() < 4.5 * error, "{density}");
    }
}

#[test]
fn a_mean_that_could_be_over_labels_or_rows_is_refused_and_each_meaning_can_be_written() {
    let model = "data = 'data.csv'\nparameters.'a[site]' = 'flat()'\nobserve.y = 'normal(a[site], 0.01)'\n[define]\n";
    for spelling in ["m = 'mean(a[site])'", "m = 'sd(2 * a[site])'", "b = 'a[site] + 1'\nm = 'sum(b)'"] {
        assert!(scratch(&format!("{model}{spelling}")).run("sample model.toml", 2).contains("(by_row(a))`"));
    }
    let scratch = scratch(&format!("{model}b = 'a[site]'\nlabels = 'mean(a)'\nrows = 'mean(by_row(a))'"));
    scratch.run("sample model.toml --seed 1", 0);
    for (name, mean) in [("labels", 3.375), ("rows", 3.5)] {
        assert!((scratch.figure("fit", name, "mean") - mean).abs() < 0.002, "{name}");
    }
}

#[test]
fn too_many_definitions_are_refused() {
    let chain = |count| String::from_iter((1..=count).map(|link| format!("d{link} = 'd{} + 1'\n", link - 1)));
    for (parameter, count, cause) in
        [("d0", 20_000, "limit of 2000 definitions"), ("'d0[50]'", 100, "over 4096 numbers")]
    {
        let model = format!("parameters.{parameter} = 'normal(0, 1)'\n[define]\n{}", chain(count));
        assert!(scratch(&model).run("sample model.toml", 2).contains(cause));
    }
}
