//! Shaders keep within what WGSL promises to support ("Limits", in its specification), which naga doesn't enforce.

use naga::AddressSpace;

use crate::command_line::Scratch;
use crate::support::project_file;

/// Checks the memory of each shader of a `fit`. Returns the most bytes of variables in any function.
fn assert_within_limits(scratch: &Scratch, fit: &str) -> u32 {
    const START: &str = "const WORKGROUP_SIZE";
    let printed = scratch.run(&format!("{fit} --print-shaders"), 0);
    let check = |source: &str| {
        let module = naga::front::wgsl::parse_str(&format!("{START}{source}")).unwrap();
        let bytes = |kind| module.types[kind].inner.size(module.to_ctx());
        let in_space = |space| -> u32 {
            module.global_variables.iter().filter(|(_, one)| one.space == space).map(|(_, one)| bytes(one.ty)).sum()
        };
        let in_function =
            |function: &naga::Function| function.local_variables.iter().map(|(_, one)| bytes(one.ty)).sum();
        let largest: u32 = module.functions.iter().map(|(_, function)| in_function(function)).max().unwrap();
        let (private, workgroup) = (in_space(AddressSpace::Private), in_space(AddressSpace::WorkGroup));
        assert!(largest <= 8192 && private <= 8192 && workgroup <= 16_384, "{fit}: {largest}, {private}, {workgroup}");
        largest
    };
    printed.split(START).skip(1).map(check).max().unwrap()
}

#[test]
fn a_gpu_takes_a_network_only_as_far_as_its_shader_fits() {
    if lagwalk::gpu::Adapter::all().is_empty() {
        return assert!(std::env::var_os("LAGWALK_REQUIRE_GPU").is_none());
    }
    let scratch = Scratch::new();
    std::fs::copy(project_file("examples/networks/feedback.toml"), scratch.path().join("network.toml")).unwrap();
    for (likelihood, traces) in [("discretized", 3), ("corrected", 4)] {
        let fit = format!("network network.toml traces.csv --likelihood {likelihood}");
        let write = |frames: usize| {
            let rows = (0..2 * frames).map(|row| format!("c{},{},{}\n", row / frames, row % frames, row % frames));
            scratch.write("traces.csv", &format!("cell,time,R\n{}", String::from_iter(rows)));
        };
        let is_taken = |&frames: &usize| {
            write(frames);
            scratch.command(&format!("{fit} --device gpu --dry-run")).output().unwrap().status.success()
        };
        let most = Vec::from_iter(1..8192 / traces).partition_point(is_taken);
        write(most);
        assert!(assert_within_limits(&scratch, &fit) > 8000);
        write(most + 1);
        assert!(scratch.run(&format!("{fit} --device gpu"), 2).contains("over a GPU's limit of 8192"));
    }
}

#[test]
fn the_largest_models_of_other_fits_are_within_the_limits() {
    let scratch = Scratch::new();
    scratch.run("simulate cells --cells 2 --frames 1000 --seed 1", 0);
    for observation in ["counts", "fluorescence"] {
        let model = "--death-rate fit --onset fit --basal fit --production decaying";
        assert_within_limits(&scratch, &format!("cells simulated/traces.csv {model} --observation {observation}"));
    }

    scratch.run("simulate plate --seed 1 --out plate", 0);
    let plate = "plate plate/readings.csv --layout plate/layout.csv --blank sample=blank";
    assert_within_limits(&scratch, &format!("{plate} --density OD600 --channel reporter --inducer dose --delay fit"));

    let priors = (1..256).map(|index| format!("parameters.x{index} = 'gamma(x{}, 1)'\n", index - 1));
    scratch.write("model.toml", &format!("parameters.x0 = 'gamma(2, 1)'\n{}", String::from_iter(priors)));
    assert_within_limits(&scratch, "sample model.toml");
}
