//! Throughput of each kernel, in pairs of block and walker per second.
//!
//! The narrower instruction sets are here because a formula that misses its `#[inline(always)]`
//! still gives right answers: only its speed, against theirs, shows the slip.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fearless_simd::Level;
use lagwalk::backend::{Device, DeviceChoice};
use lagwalk::cells::{CellsJob, Likelihood, Microscope, Options, Simulation};
use lagwalk::math::random::Seed;

fn devices() -> Vec<(&'static str, Device)> {
    let mut devices = vec![("cpu", Device::cpu()), ("baseline", Device::Cpu(Level::baseline()))];
    #[cfg(target_arch = "x86_64")]
    devices.extend(Level::new().as_avx2().map(|avx2| ("avx2", Device::Cpu(Level::Avx2(avx2)))));
    if let Ok(gpu) = Device::open(DeviceChoice::Gpu, 0) {
        devices.push((if gpu.is_hardware_gpu() { "gpu" } else { "software-vulkan" }, gpu));
    }
    devices
}

fn cell_kernels(criterion: &mut Criterion) {
    for (device_name, device) in devices() {
        let cells = if device.is_hardware_gpu() { 100_000 } else { 500 };
        let noisy = Microscope { noise_cv: 0.03, frame_noise: 0.05, ..Microscope::default() };
        let mut group = criterion.benchmark_group(format!("cells/{device_name}"));
        for (model, likelihood, microscope) in [
            ("exact", Likelihood::Exact, Microscope::default()),
            ("discretized", Likelihood::Discretized, Microscope::default()),
            ("fluorescence", Likelihood::Exact, noisy),
        ] {
            let simulated = Simulation { cells, microscope, ..Simulation::default() }.run(Seed(1)).unwrap();
            let job = CellsJob::new(simulated.cells().unwrap(), Options { likelihood, ..Options::default() }).unwrap();
            let (mut swarm, passes) = job.kernel_passes(&device).unwrap();
            group.throughput(Throughput::Elements((cells * swarm.layout().walkers()) as u64));
            for (name, launches) in passes.iter().filter(|(name, _)| model == "exact" || *name == "likelihood") {
                group
                    .bench_function(format!("{model}/{name}"), |bencher| bencher.iter(|| swarm.run(launches).unwrap()));
            }
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(std::time::Duration::from_millis(200))
        .measurement_time(std::time::Duration::from_secs(1));
    targets = cell_kernels
}
criterion_main!(benches);
