//! Exact draws stay exact under every move.

use lagwalk::backend::{Device, Swarm};
use lagwalk::diagnostics::mean_and_variance;
use lagwalk::ensemble::Record;
use lagwalk::ensemble::moves::{DifferentialEvolution, Move, Propose, Stretch};
use lagwalk::kernel::{Half, Kernel, Layout, Shape, Walker};
use lagwalk::math::Real;
use lagwalk::math::random::{Purpose, Seed};
use rand::RngExt;

use crate::Suite;

pub fn register(suite: &mut Suite) {
    for dimensions in [1, 5, 10] {
        let name = |which| format!("moves::{which}_keeps_exact_draws_in_{dimensions}d");
        suite.on_both(&name("stretch"), move |device| keeps_exact_draws(device, Stretch, dimensions));
        suite.on_both(&name("de"), move |device| keeps_exact_draws(device, DifferentialEvolution, dimensions));
    }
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

/// A valid move keeps the walkers independent and exact, so plain z-tests apply. Each fails once in 10⁶.
fn keeps_exact_draws(device: &Device, proposal: impl Move, dimensions: usize) {
    let (record, blocks, walkers) = (Record { dimensions, scores: 0 }, 16, 1000);
    let shape = Shape { layout: Layout::new(4, walkers), rows: record.rows(), globals: 0, table: 0, sums: 0 };
    let mut swarm = Swarm::new(device, shape, vec![[]; blocks].into_iter().collect(), Seed(1)).unwrap();
    let (memory, mut random) = (swarm.records_mut().unwrap(), Seed(1).stream(Purpose::Start, 0, 0));
    for (block, walker) in (0..blocks).flat_map(|block| (0..walkers).map(move |walker| (block, walker))) {
        (0..dimensions).for_each(|axis| memory.set(block, walker, axis, random.sample(rand_distr::StandardNormal)));
    }
    let everyone = Vec::from_iter(0..walkers);
    let before = memory.gather(&everyone, dimensions);

    let (propose, accept) = (swarm.load(Propose(proposal, record)), swarm.load(AcceptNormal(record)));
    let step = [Half::First, Half::Second].map(|half| [propose.on(half).with(1.0), accept.on(half)]).concat();
    swarm.run(&step.repeat(60)).unwrap();

    let after = swarm.records().unwrap().gather(&everyone, dimensions);
    assert!(before.iter().zip(&after).filter(|(old, new)| old == new).count() < after.len() / 100);
    let (mean, variance) = mean_and_variance(&Vec::from_iter(after.iter().map(|&value| f64::from(value))));
    let error = (after.len() as f64).sqrt().recip();
    assert!(mean.abs() < 4.9 * error && (variance - 1.0).abs() < 4.9 * 2_f64.sqrt() * error, "{mean}, {variance}");
}
