//! Every function and distribution of the formula language, against the standard library and statrs.

use lagwalk::backend::{Device, Swarm};
use lagwalk::formula::{Checked, Document, Graph, Scope, Section, Tape, Value};
use lagwalk::kernel::{Half, Kernel, Layout, Shape, Walker};
use lagwalk::math::Real;
use lagwalk::math::random::Seed;
use statrs::distribution::{self as law, Continuous, ContinuousCDF, Discrete};
use statrs::function::{erf::erf, gamma::ln_gamma};

use crate::Suite;

/// Values of `x` (any), `p` (positive), `u` (between 0 and 1) and `k` (a count up to 30).
const POINTS: [[f64; 4]; 4] =
    [[-2.5, 0.25, 0.125, 0.0], [0.001, 1.5, 0.5, 1.0], [0.75, 7.0, 0.875, 6.0], [9.0, 40.0, 0.999, 30.0]];
const UNDEFINED: f64 = f64::NAN;
const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

pub fn register(suite: &mut Suite) {
    suite.on_cpu("language::formulas_give_the_known_values::f64", |_| check(None, 1e-6));
    suite.on_both("language::formulas_give_the_known_values::f32", |device| check(Some(device), 1e-4));
}

fn answers([x, p, u, k]: [f64; 4]) -> Vec<(&'static str, f64)> {
    let (normal, count) = (|mean, sd| law::Normal::new(mean, sd).unwrap(), k as u64);
    let bit = k.min(1.0);
    vec![
        ("1 + 2 * x - p / 4 - u", 1.0 + 2.0 * x - p / 4.0 - u),
        ("-x^2 + 2**-1 + 2^3^2 + x^3 + x^-2", -x * x + 0.5 + 512.0 + x.powi(3) + x.powi(-2)),
        ("pow(p,\u{a0}x) + (0 * p)^p", p.powf(x)),
        ("(x < p) + 2 * (k <= 1) + 4 * (k == 6) + 8 * (k != 0 and not x > 1 or u >= 0.999)", {
            f64::from(x < p) + 2.0 * f64::from(k <= 1.0) + 4.0 * f64::from(k == 6.0) + 8.0 * f64::from(k != 0.0)
        }),
        ("abs(x) + 10 * floor(x) + 100 * ceil(x) + sqrt(p)", x.abs() + 10.0 * x.floor() + 100.0 * x.ceil() + p.sqrt()),
        ("min(x, p, 1) + 10 * max(x, u)", x.min(p).min(1.0) + 10.0 * x.max(u)),
        ("exp(x) + expm1(x) / x", x.exp() + x.exp_m1() / x),
        (
            "log(p) + log2(p) + log10(p) + log1p(u * 1e-6) * 1e6",
            p.ln() + p.log2() + p.log10() + (u * 1e-6).ln_1p() * 1e6,
        ),
        (
            "sin(x) + 2 * cos(p) + tan(u) + tanh(x) + pi",
            x.sin() + 2.0 * p.cos() + u.tan() + x.tanh() + std::f64::consts::PI,
        ),
        ("logit(u) + inv_logit(x) + softplus(x)", (u / (1.0 - u)).ln() + 1.0 / (1.0 + (-x).exp()) + x.exp().ln_1p()),
        ("log_sum_exp(x - 500, p - 500, -inf) + 500", (x.exp() + p.exp()).ln()),
        ("lgamma(p) + erf(x) + log(normal_cdf(x))", ln_gamma(p) + erf(x) + normal(0.0, 1.0).cdf(x).ln()),
        ("hill(k, p, 5)", k.powf(p) / (5_f64.powf(p) + k.powf(p))),
        ("if(x > 0, log(x), sqrt(-x))", if x > 0.0 { x.ln() } else { (-x).sqrt() }),
        ("log(x)", x.ln()),
        ("0 * sqrt(x) + 1 / k", if x < 0.0 { UNDEFINED } else { 1.0 / k }),
        ("log(k)", k.ln()),
        ("log_pdf(normal(1, x), p)", if x < 0.0 { UNDEFINED } else { normal(1.0, x).ln_pdf(p) }),
        ("log_pdf(half_normal(p), x)", if x < 0.0 { IMPOSSIBLE } else { (2.0 * normal(0.0, p).pdf(x)).ln() }),
        ("log_pdf(cauchy(u, p), x)", law::Cauchy::new(u, p).unwrap().ln_pdf(x)),
        ("log_pdf(half_cauchy(u), p)", (2.0 * law::Cauchy::new(0.0, u).unwrap().pdf(p)).ln()),
        ("log_pdf(student_t(p, 1, u), x)", law::StudentsT::new(1.0, u, p).unwrap().ln_pdf(x)),
        ("log_pdf(laplace(u, p), x)", law::Laplace::new(u, p).unwrap().ln_pdf(x)),
        ("log_pdf(logistic(u, p), x)", -(4.0 * p * ((x - u) / (2.0 * p)).cosh().powi(2)).ln()),
        ("log_pdf(lognormal(x, u), p)", law::LogNormal::new(x, u).unwrap().ln_pdf(p)),
        ("log_pdf(exponential(u), p)", law::Exp::new(u).unwrap().ln_pdf(p)),
        ("log_pdf(gamma(p, u), k + 0.5)", law::Gamma::new(p, u).unwrap().ln_pdf(k + 0.5)),
        ("log_pdf(inverse_gamma(p, 3), u)", law::InverseGamma::new(p, 3.0).unwrap().ln_pdf(u)),
        ("log_pdf(weibull(2 * u, 3), p)", law::Weibull::new(2.0 * u, 3.0).unwrap().ln_pdf(p)),
        ("log_pdf(beta(p, 0.7), u)", law::Beta::new(p, 0.7).unwrap().ln_pdf(u)),
        ("log_pdf(uniform(-1, p), x)", law::Uniform::new(-1.0, p).unwrap().ln_pdf(x)),
        ("log_pdf(log_uniform(0.1, 50), p)", -(p * 500_f64.ln()).ln()),
        ("log_pdf(poisson(p), k)", law::Poisson::new(p).unwrap().ln_pmf(count)),
        ("log_pdf(poisson(k), 0) + log_pdf(poisson(p), k + u)", IMPOSSIBLE),
        (
            "log_pdf(negative_binomial(p, 2.5), k)",
            law::NegativeBinomial::new(2.5, 2.5 / (2.5 + p)).unwrap().ln_pmf(count),
        ),
        ("log_pdf(binomial(30, u), k)", law::Binomial::new(u, 30).unwrap().ln_pmf(count)),
        ("log_pdf(bernoulli(u), k > 0)", law::Bernoulli::new(u).unwrap().ln_pmf(bit as u64)),
        ("log_pdf(bernoulli_logit(x), k > 0)", bit * x - x.exp().ln_1p()),
        ("log_pdf(mixture(u, normal(0, 1), exponential(p)), x)", {
            (u * normal(0.0, 1.0).pdf(x) + (1.0 - u) * law::Exp::new(p).unwrap().pdf(x)).ln()
        }),
        (
            "log_pdf(mixture(1, normal(0, 1), p, normal(3, 2)), x)",
            ((normal(0.0, 1.0).pdf(x) + p * normal(3.0, 2.0).pdf(x)) / (1.0 + p)).ln(),
        ),
    ]
}

/// Runs a tape on rows 0 to 3, and puts its outputs after them.
struct Evaluate(Tape, usize);

impl Kernel for Evaluate {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let registers = self.0.registers(walker.constant(0.0));
        registers.run(|input, value| value[0].set(walker.get(input)));
        (0..self.1).for_each(|output| walker.set(4 + output, registers.output(output, 0)));
    }
}

fn check(device: Option<&Device>, tolerance: f64) {
    let formulas = answers(POINTS[0]);
    let text: String =
        formulas.iter().enumerate().map(|(index, (formula, _))| format!("f{index} = '{formula}'\n")).collect();
    let (graph, document) = (Graph::default(), Document::from_text("test", text));
    let mut scope = Scope::new(&graph, &document, None).unwrap();
    for (input, name) in ["x", "p", "u", "k"].into_iter().enumerate() {
        scope.bind(name, Value::Scalar(Checked::new(graph.input(input))));
    }
    let section: Section = document.contents().unwrap();
    let compile = |(_, formula)| scope.compile(formula).unwrap().elements()[0].as_log_density();
    let kernel = Evaluate(Tape::new(&Vec::from_iter(section.entries().into_iter().map(compile))), formulas.len());

    let rows = 4 + formulas.len();
    let records: Vec<f64> = match device {
        None => POINTS
            .into_iter()
            .flat_map(|point| {
                let mut record = [&point[..], &vec![0.0; formulas.len()]].concat();
                kernel.run(&mut lagwalk::kernel::ExactWalker { record: &mut record, data: &[], globals: &[] });
                record
            })
            .collect(),
        Some(device) => {
            let shape = Shape { layout: Layout::new(1, POINTS.len()), rows, globals: 0, table: 0, sums: 0 };
            let mut swarm = Swarm::new(device, shape, [[]].into_iter().collect(), Seed(0)).unwrap();
            let memory = swarm.records_mut().unwrap();
            (0..16).for_each(|at| memory.set(0, at / 4, at % 4, POINTS[at / 4][at % 4] as f32));
            let kernel = swarm.load(kernel);
            swarm.run(&[kernel.on(Half::Both)]).unwrap();
            swarm.records().unwrap().gather(&[0, 1, 2, 3], rows).into_iter().map(f64::from).collect()
        }
    };
    for (point, record) in POINTS.into_iter().zip(records.chunks(rows)) {
        for ((formula, answer), &value) in answers(point).into_iter().zip(&record[4..]) {
            let passes = match answer {
                _ if answer.is_nan() => value.above(1e29),
                IMPOSSIBLE => value.below(-1e29),
                _ => (value - answer).abs() <= tolerance * answer.abs().max(1.0),
            };
            assert!(passes, "{formula} at {point:?} gave {value}, not {answer}");
        }
    }
}
