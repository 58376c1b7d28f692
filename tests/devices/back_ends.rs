//! Both back ends give kernels the same view of memory, however the work is split.

use lagwalk::backend::{Device, Swarm};
use lagwalk::kernel::{Half, Kernel, Layout, Needs, Shape, Walker};
use lagwalk::math::Real;
use lagwalk::math::random::{Seed, uniforms};

use crate::Suite;

const BLOCKS: usize = 150;
const SEED: Seed = Seed(0x1234_5678_9abc_def0);

pub fn register(suite: &mut Suite) {
    suite.on_both("back_ends::kernels_see_the_right_memory", |device| {
        [8, 40, 1000].into_iter().for_each(|walkers| kernels_see_the_right_memory::<false>(device, walkers));
    });
    suite.on_cpu("back_ends::chained_kernels_see_the_same", |device| {
        [8, 72, 1000].into_iter().for_each(|walkers| kernels_see_the_right_memory::<true>(device, walkers));
    });
    suite.on_gpu("back_ends::a_job_past_the_binding_limit_is_split", |device| {
        kernels_see_the_right_memory::<false>(&with_binding_limit(device, 20_000), 40);
    });
    suite.on_gpu("back_ends::dispatches_may_be_cut_anywhere", |device| {
        [1, 7]
            .into_iter()
            .for_each(|limit| kernels_see_the_right_memory::<false>(&with_dispatch_limit(device, limit), 40));
    });
    suite.on_gpu("back_ends::teams_may_be_cut_anywhere", teams_may_be_cut_anywhere);
    suite.on_gpu("back_ends::a_job_that_cannot_be_split_is_refused", |device| {
        let refusal = Swarm::new(&with_binding_limit(device, 100), shape(40), [[]].into_iter().collect(), SEED).err();
        assert!(refusal.unwrap().to_string().contains("lower --walkers"));
    });
    suite.on_gpu("back_ends::a_job_past_the_memory_budget_is_told_what_fits", a_job_past_the_budget_is_told_what_fits);
    suite.on_both("back_ends::long_batches_and_wide_launches_run_whole", long_batches_and_wide_launches_run_whole);
}

fn with_binding_limit(device: &Device, bytes: u64) -> Device {
    let Device::Gpu(gpu) = device else { unreachable!() };
    Device::Gpu(gpu.clone().with_binding_limit(bytes))
}

fn with_dispatch_limit(device: &Device, workgroups: usize) -> Device {
    let Device::Gpu(gpu) = device else { unreachable!() };
    Device::Gpu(gpu.clone().with_dispatch_limit(workgroups))
}

fn a_job_past_the_budget_is_told_what_fits(device: &Device) {
    let device = device.clone().within(Some(0.2));
    let swarm = |blocks: usize| Swarm::new(&device, shape(40), vec![[0.0; 100]; blocks].into_iter().collect(), SEED);
    let refusal = swarm(100_000).err().unwrap().to_string();
    let fitting: usize = refusal.split_once("about ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!(swarm(fitting).is_ok() && swarm(2 * fitting).is_err(), "{refusal}");
}

fn shape(walkers: usize) -> Shape {
    Shape { layout: Layout::new(4, walkers), rows: 7, globals: 2, table: 2, sums: 4 }
}

/// Writes what each accessor gives into a row of its own.
struct Probe<const IS_CHAINED: bool>;

impl<const IS_CHAINED: bool> Kernel for Probe<IS_CHAINED> {
    const IS_CHAINED: bool = IS_CHAINED;

    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let (first, seats) = walker.ensemble_seats();
        let data = walker.constant(0.0).plus_sum(walker.data_items(2), |item| walker.data(item * 2 + 1));
        let seen = [
            walker.partner(first + seats - 1.0, 0),
            walker.global(1),
            walker.table(1),
            data,
            walker.uniforms(5)[2],
            walker.argument(),
        ];
        seen.into_iter().enumerate().for_each(|(row, value)| walker.set(row + 1, value));
    }
}

/// Adds its argument to row 0.
struct Add;

impl Kernel for Add {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        walker.set(0, walker.get(0) + walker.argument());
    }
}

/// Adds up the data, times a random number, over so many items that any adapter gives each walker a workgroup.
struct Weigh;

impl Weigh {
    const ITEMS: usize = 4096;
}

impl Kernel for Weigh {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let total = walker.sum_items(Self::ITEMS, |item| walker.data(item));
        walker.set(0, walker.uniforms(0)[0] * total);
    }

    fn needs(&self) -> Needs {
        Needs { items: Self::ITEMS, ..Needs::default() }
    }
}

/// Sums its argument, and the table.
struct Sum<const IS_CHAINED: bool>;

impl<const IS_CHAINED: bool> Kernel for Sum<IS_CHAINED> {
    const IS_CHAINED: bool = IS_CHAINED;

    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        walker.add_to_sum(0, walker.argument() * walker.global(1));
        walker.add_to_sum(1, walker.table(1));
    }

    fn needs(&self) -> Needs {
        Needs { sums: 2, ..Needs::default() }
    }
}

fn kernels_see_the_right_memory<const IS_CHAINED: bool>(device: &Device, walkers: usize) {
    let data = (0..BLOCKS).map(|block| [-1.0, block as f32].repeat(block % 4)).collect();
    let mut swarm = Swarm::new(device, shape(walkers), data, SEED).unwrap();
    let label = |block: usize, walker: usize| (block * walkers + walker) as f32;
    let pairs = || (0..BLOCKS).flat_map(|block| (0..walkers).map(move |walker| (block, walker)));
    let memory = swarm.records_mut().unwrap();
    pairs().for_each(|(block, walker)| memory.set(block, walker, 0, label(block, walker)));
    (0..walkers).for_each(|walker| swarm.set_global(walker, 1, walker as f64));
    swarm.tables_mut().iter_mut().enumerate().for_each(|(position, entry)| *entry = position as f32);

    let (probe, sum) = (swarm.load(Probe::<IS_CHAINED>), swarm.load(Sum::<IS_CHAINED>));
    let launches = [probe.on(Half::First), probe.on(Half::Second), sum.on(Half::Both), sum.on(Half::Both)];
    let sums = swarm.run(&[0, 1, 2, 3].map(|launch| launches[launch].with(launch as f64))).unwrap();

    let memory = swarm.records().unwrap();
    for (block, walker) in pairs() {
        let (size, half) = (walkers / 4, walker % 2);
        let last_partner = (walker / size + 1) * size - 1 - half;
        let uniform = uniforms::<f64>(SEED.launch_key(1 + half as u64), [block as u32, walker as u32, 5, 0])[2];
        let plain = [walker, 2 * block + 1, block * (block % 4)].map(|value| value as f32);
        let expected = [&[label(block, last_partner)], &plain[..], &[uniform as f32, half as f32]].concat();
        assert_eq!(Vec::from_iter((1..7).map(|row| memory.get(block, walker, row))), expected, "{block}, {walker}");
    }
    for walker in 0..walkers {
        let expected = [2 * walker * BLOCKS, BLOCKS * BLOCKS, 3 * walker * BLOCKS, BLOCKS * BLOCKS];
        assert_eq!([0, 1, 2, 3].map(sums.of(walker)), expected.map(|value| value as f64));
    }
}

/// More dispatches than one submission holds, and more threads than one dispatch may have.
fn long_batches_and_wide_launches_run_whole(device: &Device) {
    for (blocks, walkers, launches) in [(1, 8, 2500), (4500, 1024, 2)] {
        let shape = Shape { rows: 1, ..shape(walkers) };
        let mut swarm = Swarm::new(device, shape, vec![[]; blocks].into_iter().collect(), SEED).unwrap();
        let add = swarm.load(Add);
        swarm.run(&Vec::from_iter((1..=launches).map(|step| add.on(Half::Both).with(f64::from(step))))).unwrap();
        let values = swarm.records().unwrap().gather(&Vec::from_iter(0..walkers), 1);
        assert!(values.iter().all(|&value| value == (launches * (launches + 1) / 2) as f32));
    }
}

/// Each block's data add up to a power of two, so the products are exact.
fn teams_may_be_cut_anywhere(device: &Device) {
    for (blocks, limit) in [(1, usize::MAX), (1, 7), (3, 1), (3, 64)] {
        let data = (0..blocks).map(|block| vec![(1 << block) as f32; Weigh::ITEMS]).collect();
        let mut swarm = Swarm::new(&with_dispatch_limit(device, limit), shape(40), data, SEED).unwrap();
        let (weigh, add) = (swarm.load(Weigh), swarm.load(Add));
        swarm.fuse([weigh, add]);
        swarm.run(&[weigh.on(Half::Both), weigh.on(Half::Second), add.on(Half::Second).with(1.0)]).unwrap();
        let memory = swarm.records().unwrap();
        for (block, walker) in (0..blocks).flat_map(|block| (0..40).map(move |walker| (block, walker))) {
            let key = SEED.launch_key(1 + walker as u64 % 2);
            let uniform = uniforms::<f64>(key, [block as u32, walker as u32, 0, 0])[0] as f32;
            let expected = uniform * (Weigh::ITEMS << block) as f32 + (walker % 2) as f32;
            assert_eq!(memory.get(block, walker, 0), expected, "{limit}: {block}, {walker}");
        }
    }
}
