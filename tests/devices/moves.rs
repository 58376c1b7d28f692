//! One statistical harness for every move, and known mistakes that it must catch.

use lagwalk::backend::{Device, KernelId, Swarm};
use lagwalk::diagnostics::mean_and_variance;
use lagwalk::ensemble::moves::{
    DifferentialEvolution, Independent, Move, Profile, Propose, Side, Snooker, Stretch, Walk, partners,
};
use lagwalk::ensemble::sampler::MoveKind;
use lagwalk::ensemble::{Record, find_clusters};
use lagwalk::kernel::{Half, Kernel, Layout, Shape, Walker};
use lagwalk::math::Real;
use lagwalk::math::random::{Purpose, Seed};
use nalgebra::DMatrix;
use rand::RngExt;

use crate::Suite;

pub fn register(suite: &mut Suite) {
    for kind in MoveKind::ALL {
        suite.on_both(&format!("moves::exact_draws_stay_exact::{kind}"), move |device| {
            for dimensions in [1, 5, 10] {
                let mut bench = Bench::new(device, dimensions, 8000);
                let propose = bench.load(kind);
                bench
                    .stays_exact(propose, |_| ())
                    .unwrap_or_else(|fault| panic!("in {dimensions} dimensions: {fault}"));
            }
        });
    }
    suite.on_both("moves::equivariance_holds_where_it_is_claimed", equivariance_holds_where_it_is_claimed);
    suite
        .on_both("moves::partners_are_distinct_and_from_the_other_half", partners_are_distinct_and_from_the_other_half);
    suite.on_both("moves::mistakes_are_caught", mistakes_are_caught);
}

/// The Metropolis–Hastings test for a standard normal target.
struct AcceptNormal(Record);

impl Kernel for AcceptNormal {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let change = walker.constant(0.0).plus_sum(self.0.dimensions.into(), |axis| {
            (walker.get(axis).square() - walker.get(axis + self.0.proposal()).square()) * 0.5
        });
        self.0.accept_or_reject(walker, change);
    }
}

/// Walkers that start as exact draws from a standard normal law.
struct Bench {
    swarm: Swarm,
    record: Record,
}

fn normal_points(dimensions: usize, count: usize, seed: u64) -> DMatrix<f64> {
    let mut random = Seed(seed).stream(Purpose::Start, 0, 0);
    DMatrix::from_fn(dimensions, count, |_, _| random.sample(rand_distr::StandardNormal))
}

impl Bench {
    fn new(device: &Device, dimensions: usize, walkers: usize) -> Self {
        let record = Record { dimensions, scores: 0 };
        let (rows, table) =
            (record.rows() + Independent::work_rows(dimensions), independent(Profile::Kde, record).entries());
        let shape = Shape { layout: Layout::new(4, walkers), rows, globals: 1, table, sums: 0 };
        let mut bench = Self { swarm: Swarm::new(device, shape, [[]].into_iter().collect(), Seed(1)).unwrap(), record };
        bench.place(&normal_points(dimensions, walkers, 1));
        bench
    }

    fn place(&mut self, points: &DMatrix<f64>) {
        let memory = self.swarm.records_mut().unwrap();
        for (walker, point) in points.column_iter().enumerate() {
            point.iter().enumerate().for_each(|(axis, &x)| memory.set(0, walker, axis, x as f32));
        }
    }

    /// These rows of every walker's record.
    fn read(&mut self, first_row: usize, rows: usize) -> DMatrix<f64> {
        let (walkers, memory) = (self.swarm.layout().walkers(), self.swarm.records().unwrap());
        DMatrix::from_fn(rows, walkers, |row, walker| f64::from(memory.get(0, walker, first_row + row)))
    }

    fn load(&mut self, kind: MoveKind) -> KernelId {
        let record = self.record;
        match kind {
            MoveKind::Stretch => self.swarm.load(Propose(Stretch, record)),
            MoveKind::Walk => self.swarm.load(Propose(Walk, record)),
            MoveKind::De => self.swarm.load(Propose(DifferentialEvolution, record)),
            MoveKind::Side => self.swarm.load(Propose(Side, record)),
            MoveKind::Snooker => self.swarm.load(Propose(Snooker, record)),
            MoveKind::Kde => self.load_lopsided(Profile::Kde),
            MoveKind::Student => self.load_lopsided(Profile::Student),
        }
    }

    /// Fits two unequal clusters, unlike the target and each other, so that every term of the factor matters.
    fn load_lopsided(&mut self, profile: Profile) -> KernelId {
        let points = normal_points(self.record.dimensions, 150, 2).map_with_location(|axis, point, x| {
            match (axis, point < 50) {
                (0, true) => 0.3 * x - 1.8,
                (0, false) => 0.6 * x + 0.9,
                (_, is_first) => x * if is_first { 1.2 } else { 0.9 },
            }
        });
        assert!(self.fit(profile, &points) >= 2 || self.record.dimensions > 1);
        self.swarm.load(Propose(independent(profile, self.record), self.record))
    }

    fn fit(&mut self, profile: Profile, points: &DMatrix<f64>) -> usize {
        let clusters = find_clusters(points, points, 2);
        independent(profile, self.record).fit(points, &clusters, self.swarm.tables_mut());
        clusters.len()
    }

    /// A valid move keeps the walkers independent and exact, so plain z-tests apply. Each fails once in 10⁶.
    fn stays_exact(&mut self, propose: KernelId, before_each_step: impl Fn(&mut Self)) -> Result<(), String> {
        let accept = self.swarm.load(AcceptNormal(self.record));
        let before = self.read(0, self.record.dimensions);
        for _ in 0..40 {
            before_each_step(self);
            self.swarm
                .run(&[Half::First, Half::Second].map(|half| [propose.on(half).with(1.0), accept.on(half)]).concat())
                .unwrap();
        }
        let after = self.read(0, self.record.dimensions);
        assert!(
            before.iter().zip(&after).filter(|(old, new)| old == new).count() < after.len() / 5,
            "few walkers moved"
        );
        for values in [after.as_slice(), after.row(0).transpose().as_slice()] {
            let ((mean, variance), error) = (mean_and_variance(values), (values.len() as f64).sqrt().recip());
            if mean.abs() > 4.9 * error || (variance - 1.0).abs() > 4.9 * 2_f64.sqrt() * error {
                return Err(format!("mean {mean:.3} and variance {variance:.3}"));
            }
        }
        Ok(())
    }
}

fn independent(profile: Profile, record: Record) -> Independent {
    Independent {
        profile,
        dimensions: record.dimensions,
        first_entry: 0,
        offset_global: 0,
        first_work_row: record.rows(),
    }
}

fn equivariance_holds_where_it_is_claimed(device: &Device) {
    let points = normal_points(3, 64, 1);
    let shear = DMatrix::from_row_slice(3, 3, &[2.0, 1.0, -3.0, 0.5, 0.1, 4.0, -1.0, 0.0, 0.3]);
    let commutes = |kind, matrix: &DMatrix<f64>| {
        let transform = |points: &DMatrix<f64>| (matrix * points).add_scalar(5.0);
        let [plain, transformed] = [points.clone(), transform(&points)].map(|points| {
            let mut bench = Bench::new(device, 3, 64);
            bench.place(&points);
            let propose = bench.load(kind);
            bench.swarm.run(&[Half::First, Half::Second].map(|half| propose.on(half).with(1.0))).unwrap();
            (bench.read(bench.record.proposal(), 3), bench.read(bench.record.log_factor(), 1))
        });
        (transform(&plain.0) - transformed.0).amax() < 1e-3 && (plain.1 - transformed.1).amax() < 1e-3
    };
    assert!(
        [MoveKind::Stretch, MoveKind::Walk, MoveKind::De, MoveKind::Side].iter().all(|&kind| commutes(kind, &shear))
    );
    assert!(commutes(MoveKind::Snooker, &(shear.clone().qr().q() * 3.0)) && !commutes(MoveKind::Snooker, &shear));
}

/// Writes down the first coordinates of three partners. With `is_mistaken`, the first is the walker itself.
struct NamePartners {
    is_mistaken: bool,
}

impl Kernel for NamePartners {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let [a, b, c, _] = walker.uniforms(0);
        for (pick, seat) in partners(walker, [a, b, c]).into_iter().enumerate() {
            walker.set(1 + pick, if self.is_mistaken && pick == 0 { walker.get(0) } else { walker.partner(seat, 0) });
        }
    }
}

fn check_partners(device: &Device, kernel: NamePartners) -> Result<(), String> {
    let mut bench = Bench::new(device, 4, 32);
    bench.place(&DMatrix::from_fn(4, 32, |_, walker| walker as f64));
    let (name_partners, mut seen) = (bench.swarm.load(kernel), std::collections::HashSet::new());
    for _ in 0..600 {
        bench.swarm.run(&[name_partners.on(Half::First), name_partners.on(Half::Second)]).unwrap();
        for (walker, partners) in bench.read(1, 3).column_iter().enumerate() {
            let [a, b, c] = [0, 1, 2].map(|pick| partners[pick] as usize);
            if a == b
                || b == c
                || a == c
                || [a, b, c].iter().any(|partner| partner / 8 != walker / 8 || partner % 2 == walker % 2)
            {
                return Err(format!("walker {walker} met {a}, {b} and {c}"));
            }
            seen.insert([walker, a, b, c]);
        }
    }
    // Each walker has 24 ordered choices, and chance misses one of them all once in 10⁸ runs.
    if seen.len() == 32 * 24 { Ok(()) } else { Err(format!("only {} choices were made", seen.len())) }
}

fn partners_are_distinct_and_from_the_other_half(device: &Device) {
    check_partners(device, NamePartners { is_mistaken: false }).unwrap();
}

/// The snooker move with its direction divided by the root of its length, and half of its factor.
struct HalvedSnooker;

impl Move for HalvedSnooker {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let [a, b, c, _] = walker.uniforms(0);
        let [pivot, from, to] = partners(walker, [a, b, c]);
        let offset = |walker: &W, axis| walker.get(axis) - walker.partner(pivot, axis);
        let over_axes = |term: &dyn Fn(_) -> W::Real| walker.constant(0.0).plus_sum(record.dimensions.into(), term);
        let projection =
            over_axes(&|axis| offset(walker, axis) * (walker.partner(to, axis) - walker.partner(from, axis)));
        let growth = projection / over_axes(&|axis| offset(walker, axis).square()).sqrt() * 1.7;
        record.propose(walker, |walker, axis| walker.get(axis) + growth * offset(walker, axis));
        (growth + 1.0).abs().ln() * (0.5 * (record.dimensions as f64 - 1.0))
    }
}

/// A move whose factor is dropped.
struct NoFactor<M>(M);

impl<M: Move> Move for NoFactor<M> {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        self.0.propose(walker, record) * 0.0
    }
}

fn mistakes_are_caught(device: &Device) {
    fn outcome(device: &Device, mistaken: impl Move, dimensions: usize) -> Result<(), String> {
        let mut bench = Bench::new(device, dimensions, 8000);
        let propose = bench.swarm.load(Propose(mistaken, bench.record));
        bench.stays_exact(propose, |_| ())
    }
    measured!("halved snooker: {}", outcome(device, HalvedSnooker, 5).unwrap_err());

    // One dimension never exercises the factor of d - 1.
    outcome(device, NoFactor(Stretch), 1).unwrap();
    measured!("stretch with no factor: {}", outcome(device, NoFactor(Stretch), 5).unwrap_err());

    let mut bench = Bench::new(device, 10, 256);
    let propose = bench.load(MoveKind::Kde);
    let refit_to_everyone = |bench: &mut Bench| {
        let everyone = bench.read(0, 10);
        bench.fit(Profile::Kde, &everyone);
    };
    measured!("KDE that holds the moving walker: {}", bench.stays_exact(propose, refit_to_everyone).unwrap_err());

    check_partners(device, NamePartners { is_mistaken: true }).unwrap_err();
}
