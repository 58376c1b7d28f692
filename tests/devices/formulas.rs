//! Formulas against outside answers, as f64, as SIMD lanes of each width, and as WGSL.

use fearless_simd::Level;
use lagwalk::backend::{Device, Swarm};
use lagwalk::cells::DelayLaw;
use lagwalk::cells::delay::{Delay, Moment};
use lagwalk::cells::production::{Kinetics, Production, Scheme};
use lagwalk::kernel::{Half, Kernel, Layout, Shape, Walker};
use lagwalk::math::random::{Seed, normal_pair, threefry};
use lagwalk::math::transition::Transition;
use lagwalk::math::{Real, counts, special};
use statrs::distribution::{Binomial, Continuous, ContinuousCDF, Discrete, Normal, Poisson};

use crate::Suite;
use crate::support::{fixture, number_rows};

type Arguments = [f64; 7];

const LAWS: [DelayLaw; 4] = [DelayLaw::Gamma, DelayLaw::Lognormal, DelayLaw::InverseGamma, DelayLaw::Weibull];
type Test = fn(&Evaluator);

pub fn register(suite: &mut Suite) {
    let tests: [(&str, Test); 8] = [
        ("exact_transition_matches_mpmath", exact_transition_matches_mpmath),
        ("exact_transition_matches_its_sum", exact_transition_matches_its_sum),
        ("delay_laws_match_mpmath", delay_laws_match_mpmath),
        ("gamma_exposure_matches_mpmath", gamma_exposure_matches_mpmath),
        ("gamma_exposure_keeps_falling_far_out", gamma_exposure_keeps_falling_far_out),
        ("skellam_matches_mpmath", skellam_matches_mpmath),
        ("skellam_holds_for_zero_rates_and_large_counts", skellam_holds_for_zero_rates_and_large_counts),
        ("special_functions_match_statrs", special_functions_match_statrs),
    ];
    for (name, test) in tests {
        suite.on_cpu(&format!("formulas::{name}::f64"), move |_| test(&Evaluator::F64));
        suite.on_both(&format!("formulas::{name}::f32"), move |device| {
            instruction_sets(device).into_iter().for_each(|device| test(&Evaluator::F32(device)));
        });
    }
    suite.on_cpu("formulas::arrivals_match_quadrature", |_| arrivals_match_quadrature());
    suite.on_cpu("formulas::threefry_matches_random123", |_| threefry_matches_random123());
}

/// The device itself and, for a CPU, each narrower instruction set.
fn instruction_sets(device: &Device) -> Vec<Device> {
    let mut devices = vec![device.clone()];
    if let Device::Cpu(level) = device {
        devices.push(Device::Cpu(Level::baseline()));
        #[cfg(target_arch = "x86_64")]
        devices.extend(level.as_avx2().map(|avx2| Device::Cpu(Level::Avx2(avx2))));
    }
    devices
}

#[derive(Clone, Copy, Debug)]
enum Formula {
    Exposure(DelayLaw),
    Cdf(DelayLaw),
    Transition,
    Skellam,
    Poisson,
    Mills,
    ExpGap,
    NormalPair(usize),
}

impl Formula {
    #[inline(always)]
    fn at<R: Real>(self, [a, b, c, d, e, f, g]: [R; 7]) -> R {
        match self {
            Self::Exposure(delay) => {
                let (birth, death) = (a.constant(1.0), a.constant(0.0));
                let kinetics = Kinetics {
                    birth,
                    ln_delay: b.ln(),
                    ln_shape: a.ln(),
                    death,
                    onset: None,
                    basal: None,
                    decay: None,
                };
                let production = Production::new(kinetics, Scheme { delay, thins_arrivals: false, parts: 1 });
                let (_, stage) = production.advance(production.start(), Moment::at(c));
                production.advance(stage, Moment::at(d)).0.arrivals.ln()
            }
            Self::Cdf(law) => Delay::new(law, a.ln(), b.ln()).elapsed(Moment::at(c)).share.ln(),
            Self::Transition => Transition { before: a, after: b, ln_ways: [c, d] }.log_probability(e, f, g),
            Self::Skellam => counts::log_skellam(a, b, c),
            Self::Poisson => counts::log_poisson(a, b),
            Self::Mills => special::mills_ratio(a),
            Self::ExpGap => special::exp_gap(a).ln(),
            Self::NormalPair(which) => normal_pair(a, b)[which],
        }
    }
}

impl Kernel for Formula {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let value = self.at([
            walker.get(0),
            walker.get(1),
            walker.get(2),
            walker.get(3),
            walker.get(4),
            walker.get(5),
            walker.get(6),
        ]);
        walker.set(0, value);
    }
}

enum Evaluator {
    F64,
    F32(Device),
}

impl Evaluator {
    /// Gives each case to a walker, so that neighbouring lanes take different branches.
    fn evaluate<const N: usize>(&self, formula: Formula, cases: &[[f64; N]]) -> Vec<f64> {
        let cases: Vec<Arguments> =
            cases.iter().map(|case| std::array::from_fn(|at| case.get(at).copied().unwrap_or(0.0))).collect();
        let Self::F32(device) = self else {
            return cases.iter().map(|&case| formula.at(case)).collect();
        };
        let shape = Shape { layout: Layout::new(1, cases.len()), rows: 7, globals: 0, table: 0, sums: 0 };
        let mut swarm = Swarm::new(device, shape, [[]].into_iter().collect(), Seed(0)).unwrap();
        let memory = swarm.records_mut().unwrap();
        for (walker, case) in cases.iter().enumerate() {
            case.iter().enumerate().for_each(|(row, &value)| memory.set(0, walker, row, value as f32));
        }
        let kernel = swarm.load(formula);
        swarm.run(&[kernel.on(Half::Both)]).unwrap();
        let memory = swarm.records().unwrap();
        (0..cases.len()).map(|walker| f64::from(memory.get(0, walker, 0))).collect()
    }

    /// Below −60, any finite value under −50 will do.
    fn check<const N: usize>(&self, formula: Formula, cases: impl IntoIterator<Item = ([f64; N], f64)>) {
        let tolerance = if matches!(self, Self::F64) { 1e-5 } else { 1e-3 };
        let (cases, answers): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        let mut worst: f64 = 0.0;
        for ((case, answer), value) in cases.iter().zip(answers).zip(self.evaluate(formula, &cases)) {
            let error = (value - answer).abs() / answer.abs().max(1.0);
            let passes = if answer < -60.0 { value.is_finite() && value < -50.0 } else { error <= tolerance };
            assert!(passes, "{formula:?}{case:?} gave {value}, not {answer}");
            worst = if answer < -60.0 { worst } else { worst.max(error) };
        }
        measured!("{formula:?}: largest error {worst:.1e}");
    }

    fn check_falling(&self, formula: Formula, cases: impl IntoIterator<Item = [f64; 4]>) {
        let cases: Vec<_> = cases.into_iter().collect();
        let values = self.evaluate(formula, &cases);
        assert!(values.iter().all(|value| value.is_finite()), "{formula:?}{cases:?} gave {values:?}");
        assert!(values.is_sorted_by(|one, next| one > next), "{formula:?}{cases:?} gave {values:?}");
    }
}

fn gamma_exposure_matches_mpmath(evaluator: &Evaluator) {
    let rows = number_rows(&fixture("gamma_exposure.csv"));
    evaluator
        .check(Formula::Exposure(DelayLaw::Gamma), rows.into_iter().map(|[a, b, c, d, answer]| ([a, b, c, d], answer)));
}

fn gamma_exposure_keeps_falling_far_out(evaluator: &Evaluator) {
    for (shape, start) in [(30.0, 0.0), (200.0, 0.0), (200.0, 3.0), (2000.0, 1.0), (2000.0, 39.0)] {
        let means = (1..24).map(|step| (start + 1.0) * 1.25_f64.powi(step));
        evaluator
            .check_falling(Formula::Exposure(DelayLaw::Gamma), means.map(|mean| [shape, mean, start, start + 1.0]));
    }
}

fn delay_laws_match_mpmath(evaluator: &Evaluator) {
    let rows = number_rows::<5>(&fixture("delay_laws.csv"));
    for (number, law) in LAWS.into_iter().enumerate() {
        let rows = || rows.iter().filter(|row| row[0] == number as f64);
        evaluator.check(Formula::Cdf(law), rows().map(|&[_, shape, time, answer, _]| ([shape, 7.0, time], answer)));
        evaluator.check(
            Formula::Exposure(law),
            rows().map(|&[_, shape, time, _, answer]| ([shape, 7.0, 0.0, time], answer)),
        );
    }
}

/// Against the convolution of the delay's distribution function, summed over 4,000 steps.
fn arrivals_match_quadrature() {
    let mut worst: f64 = 0.0;
    for (law, shape) in
        [(DelayLaw::Fixed, 1.0), (DelayLaw::Gamma, 2.0), (DelayLaw::Gamma, 200.0), (DelayLaw::Weibull, 7.0)]
    {
        for (death, decay, onset, parts) in
            [(0.015, None, None, 1), (0.7, None, None, 3), (0.1, Some(0.2), Some(1.3), 2), (0.2, Some(0.2), None, 2)]
        {
            let kinetics = Kinetics {
                birth: 1.0,
                ln_delay: 4.4_f64.ln(),
                ln_shape: f64::ln(shape),
                death,
                onset,
                basal: None,
                decay,
            };
            let production = Production::new(kinetics, Scheme { delay: law, thins_arrivals: true, parts });
            let delay = Delay::new(law, kinetics.ln_shape, kinetics.ln_delay);
            let share = |time: f64| delay.elapsed(Moment::at(time - onset.unwrap_or(0.0))).share;
            let (mut stage, mut flow, step) = (production.start(), 0.0, 1.0 / 4000.0);
            for frame in 0..15 {
                let mut expected = 0.0;
                for time in (0..4000).map(|part| f64::from(frame) + f64::from(part) * step) {
                    flow = flow * (-decay.unwrap_or(0.0) * step).exp() + share(time + step) - share(time);
                    expected = expected * (-death * step).exp() + flow * step;
                }
                let leg;
                (leg, stage) = production.advance(stage, Moment::at(f64::from(frame + 1)));
                worst = worst.max((leg.arrivals - expected).abs() / expected.max(0.1));
                assert!(worst < 3e-3, "{law:?} {shape} {kinetics:?}, frame {frame}: {} for {expected}", leg.arrivals);
            }
        }
    }
    measured!("arrivals: largest error {worst:.1e}");
}

fn transition([before, after, survival, arrivals]: [f64; 4]) -> Arguments {
    let [most, none] = Transition::new(before, after).ln_ways;
    [before, after, most, none, survival, 1.0 - survival, arrivals]
}

fn exact_transition_matches_mpmath(evaluator: &Evaluator) {
    let rows = number_rows(&fixture("exact_transition.csv"));
    evaluator
        .check(Formula::Transition, rows.into_iter().map(|[a, b, c, d, answer]| (transition([a, b, c, d]), answer)));
}

/// Densely around where the two sums and the saddle point hand over to one another.
fn exact_transition_matches_its_sum(evaluator: &Evaluator) {
    let mut cases = Vec::new();
    for before in [0_u32, 1, 7, 20, 45, 70, 300, 5000] {
        for (survival, arrivals) in [0.001, 0.1, 0.5, 0.9, 0.998]
            .into_iter()
            .flat_map(|one| [0.01, 3.0, 9.0, 17.0, 200.0].map(|other| (one, other)))
        {
            let mean = f64::from(before) * survival + arrivals;
            let sd = (f64::from(before) * survival * (1.0 - survival) + arrivals).sqrt();
            let (survivors, arrived) =
                (Binomial::new(survival, before.into()).unwrap(), Poisson::new(arrivals).unwrap());
            for after in [-4.0, -1.0, 0.0, 2.0, 5.0].map(|score: f64| (mean + score * sd).round() as u64) {
                let terms = (0..=after.min(before.into()))
                    .map(|kept| (survivors.ln_pmf(kept) + arrived.ln_pmf(after - kept)).exp());
                cases.push((transition([before.into(), after as f64, survival, arrivals]), terms.sum::<f64>().ln()));
            }
        }
    }
    evaluator.check(Formula::Transition, cases);
}

fn skellam_matches_mpmath(evaluator: &Evaluator) {
    let rows = number_rows(&fixture("skellam.csv"));
    evaluator.check(Formula::Skellam, rows.into_iter().map(|[a, b, c, answer]| ([a, b, c, 0.0], answer)));
    for step in [3.0, 40.0] {
        evaluator.check_falling(Formula::Skellam, (0..34).map(|power| [step, 0.1_f64.powi(power), 2.0, 0.0]));
    }
}

fn skellam_holds_for_zero_rates_and_large_counts(evaluator: &Evaluator) {
    let poisson = |count: f64, mean: f64| Poisson::new(mean).unwrap().ln_pmf(count as u64);
    let by_summing = |step: f64, births: f64, deaths: f64| {
        let likely_deaths =
            (-8000..=8000).map(|offset| deaths + f64::from(offset)).filter(|&count| count + step.min(0.0) >= 0.0);
        likely_deaths.map(|count| (poisson(count + step, births) + poisson(count, deaths)).exp()).sum::<f64>().ln()
    };
    let large = [(1e6, 1e4), (1e6, 1e6), (3e4, 1e6)].into_iter().flat_map(|(births, deaths)| {
        [-5000.0, 0.0, 700.0].map(|surprise| [births - deaths + surprise, births, deaths, 0.0])
    });
    evaluator.check(Formula::Skellam, large.map(|case| (case, by_summing(case[0], case[1], case[2]))));
    let zero_rates = [
        ([0.0, 0.0, 0.0, 0.0], 0.0),
        ([-9.0, 0.0, 4.0, 0.0], poisson(9.0, 4.0)),
        ([1.0, 0.0, 2.0, 0.0], f64::NEG_INFINITY),
        ([-1e6, 3.0, 0.0, 0.0], f64::NEG_INFINITY),
    ];
    evaluator.check(Formula::Skellam, zero_rates);
}

fn special_functions_match_statrs(evaluator: &Evaluator) {
    let counts = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 17.0, 1000.0, 1e6];
    let pairs =
        counts.into_iter().flat_map(|count| [0.01, 0.8, 1.002, 3.0].map(|ratio| (count, ratio * (count + 1.0))));
    let poisson =
        |(count, mean): (f64, f64)| ([count, mean, 0.0, 0.0], Poisson::new(mean).unwrap().ln_pmf(count as u64));
    evaluator.check(Formula::Poisson, pairs.map(poisson));

    let normal = Normal::standard();
    let reaches = (0..100).map(|step| f64::from(step) / 8.0);
    evaluator.check(Formula::Mills, reaches.map(|z| ([z, 0.0, 0.0, 0.0], normal.sf(z) / normal.pdf(z))));
    let offsets = [-30.0, -0.51, -0.49, -1e-3, 1e-5, 0.49, 0.51, 20.0];
    evaluator.check(Formula::ExpGap, offsets.map(|x: f64| ([x, 0.0, 0.0, 0.0], (x.exp_m1() - x).ln())));

    for (which, wave) in [f64::cos, f64::sin].into_iter().enumerate() {
        let uniforms = (1..64).map(|step| (f64::from(step * 37 % 64) / 64.0, f64::from(step) / 64.0));
        let answer =
            |radial: f64, angular: f64| (-2.0 * radial.ln()).sqrt() * wave(std::f64::consts::TAU * (angular - 0.5));
        evaluator.check(Formula::NormalPair(which), uniforms.map(|(a, b)| ([a, b, 0.0, 0.0], answer(a, b))));
    }
}

/// The known answers that Random123 publishes for 13 rounds.
fn threefry_matches_random123() {
    assert_eq!(threefry([0_u32; 4], [0; 4]), [0x531c7e4f, 0x39491ee5, 0x2c855a92, 0x3d6abf9a]);
    assert_eq!(
        threefry(
            [0xa4093822_u32, 0x299f31d0, 0x082efa98, 0xec4e6c89],
            [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344]
        ),
        [0x4aa71d8f, 0x734738c2, 0x431fc6a8, 0xae6debf1]
    );
}
