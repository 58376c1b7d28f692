//! Prints a kernel as a whole shader.

use super::recorder::{Value, count_variables, function, line, value};
use crate::kernel::{Kernel, Memory, Needs, Shape, TILE, Walker};
use crate::math::Real;
use crate::math::random::uniforms;

/// The most [`variable_bytes`] that WGSL promises to support in a function ("Limits", in its specification).
pub const MOST_VARIABLE_BYTES: usize = 8192;
/// Threads per workgroup: a whole number of warps on every vendor's hardware.
pub(super) const WORKGROUP_SIZE: usize = 64;
/// The largest workgroup that every adapter allows.
const LARGEST_TEAM: usize = 256;
/// With less work each, a team's members spend longer on adding up their shares.
const OPERATIONS_PER_MEMBER: usize = 256;

/// Work that runs on the GPU. Every [`Kernel`] is one.
pub trait ShaderKernel: Sync {
    /// WGSL that defines `fn kernel()` in terms of `shaders/walker.wgsl`.
    fn wgsl(&self) -> String;

    /// Whether the CPU can do the same work, should the shader fail to build.
    fn has_cpu_form(&self) -> bool {
        false
    }
}

impl<K: Kernel> ShaderKernel for K {
    fn wgsl(&self) -> String {
        format!("// {}\n{}", std::any::type_name::<K>(), function("kernel()", || self.run(&mut ShaderWalker)))
    }

    fn has_cpu_form(&self) -> bool {
        true
    }
}

/// The bytes of the variables, arrays included, that `kernel` has in each thread.
pub fn variable_bytes(kernel: &impl Kernel) -> usize {
    count_variables(|| kernel.run(&mut ShaderWalker)) * size_of::<f32>()
}

/// A kernel that a job has loaded.
#[derive(Clone, Copy)]
pub struct Loaded<'a> {
    /// Its position among all of them.
    pub index: usize,
    /// Its code.
    pub shader: &'a dyn ShaderKernel,
    /// What it needs.
    pub needs: Needs,
    /// Whether it is one of the job's `Family`.
    pub is_fused: bool,
}

/// Kernels in one shader, so that one dispatch can run several of them.
pub(super) struct Family<'a>(pub Vec<Loaded<'a>>);

impl ShaderKernel for Family<'_> {
    fn wgsl(&self) -> String {
        let (mut source, mut cases) = (String::new(), String::new());
        for Loaded { index, shader, needs, .. } in &self.0 {
            source += &shader.wgsl().replace("fn kernel()", &format!("fn kernel_{index}()"));
            // A kernel with no items to share is left to one member of a team.
            let guard = if needs.items == 0 { "if member == 0u " } else { "" };
            cases += &format!("        case {index}u: {{ {guard}{{ kernel_{index}(); }} }}\n");
        }
        let stages = include_str!("../../shaders/stages.wgsl");
        format!(
            "{source}\nfn run_stage(index: u32) {{\n    switch index {{\n{cases}        default: {{}}\n    }}\n}}\n\n{stages}"
        )
    }
}

/// How a kernel's work is mapped to threads. Each has an entry point in `shaders/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// A thread for each block and walker.
    EachBlock,
    /// A thread for each group of blocks and walker, which makes this many sums.
    SumBlocks(usize),
    /// A workgroup of this size for each block and walker.
    Team(usize),
}

impl Mapping {
    /// What suits a kernel on hardware, or on a software driver, where barriers are dear.
    pub fn new(needs: Needs, is_software: bool) -> Self {
        let items_for_a_team = if is_software { 4096 } else { 32 };
        match needs {
            Needs { sums: sums @ 1.., .. } => Self::SumBlocks(sums),
            Needs { items, operations, .. } if items >= items_for_a_team => {
                let size = (operations / OPERATIONS_PER_MEMBER).min(items).next_power_of_two();
                Self::Team(if is_software { WORKGROUP_SIZE } else { size.clamp(WORKGROUP_SIZE, LARGEST_TEAM) })
            }
            _ => Self::EachBlock,
        }
    }

    /// Threads that share one walker's items.
    pub(super) fn team_size(self) -> usize {
        if let Self::Team(size) = self { size } else { 1 }
    }
}

/// The complete shader that runs `kernel` on `memory`.
pub fn shader_source(memory: &Memory, kernel: &dyn ShaderKernel, mapping: Mapping) -> String {
    let Shape { layout, rows, globals, table, .. } = memory.shape;
    let constants = [
        ("WORKGROUP_SIZE", WORKGROUP_SIZE),
        ("TEAM_SIZE", mapping.team_size()),
        ("SUMS", if let Mapping::SumBlocks(sums) = mapping { sums } else { 1 }),
        ("TILE", TILE),
        ("SEATS", layout.seats()),
        ("ENSEMBLE_SEATS", layout.ensemble_seats()),
        ("HALF_TILES", layout.half_tiles()),
        ("ROWS", rows),
        ("GLOBALS", globals),
        ("TABLE", table),
        ("FIRST_BLOCK", memory.data.first_block()),
        ("GROUP_SIZE", memory.data.group_size()),
    ]
    .map(|(name, size)| format!("const {name} = {size}u;\n"));
    let entry_point = match mapping {
        Mapping::EachBlock => include_str!("../../shaders/each_block.wgsl"),
        Mapping::SumBlocks(_) => include_str!("../../shaders/sum_blocks.wgsl"),
        Mapping::Team(_) => include_str!("../../shaders/team.wgsl"),
    };
    let walker = include_str!("../../shaders/walker.wgsl");
    [&constants.concat(), walker, &uniforms_function(), &kernel.wgsl(), entry_point].join("\n")
}

fn uniforms_function() -> String {
    function("uniforms(key: vec4<u32>, counter: vec4<u32>) -> vec4<f32>", || {
        let [a, b, c, d] = uniforms::<Value<f32>>(components("key"), components("counter"));
        line(format_args!("return vec4({a}, {b}, {c}, {d});"));
    })
}

fn components<T>(vector: impl std::fmt::Display) -> [Value<T>; 4] {
    ['x', 'y', 'z', 'w'].map(|component| value(format_args!("{vector}.{component}")))
}

/// Prints each access as a call into `shaders/walker.wgsl`.
struct ShaderWalker;

impl Walker for ShaderWalker {
    type Real = Value<f32>;

    fn constant(&self, value: f64) -> Value<f32> {
        value.into()
    }

    fn argument(&self) -> Value<f32> {
        value("dispatch.arguments[stage]")
    }

    fn uniforms(&self, draw: impl Into<Value<u32>>) -> [Value<f32>; 4] {
        components(value::<[f32; 4]>(format_args!("walker_uniforms({})", draw.into())))
    }

    fn get(&self, row: impl Into<Value<u32>>) -> Value<f32> {
        value(format_args!("walker_get({})", row.into()))
    }

    fn set(&mut self, row: impl Into<Value<u32>>, value: Value<f32>) {
        line(format_args!("walker_set({}, {value});", row.into()));
    }

    fn global(&self, row: impl Into<Value<u32>>) -> Value<f32> {
        value(format_args!("walker_global({})", row.into()))
    }

    fn add_to_sum(&mut self, sum: impl Into<Value<u32>>, value: Value<f32>) {
        line(format_args!("walker_add_to_sum({}, {value});", sum.into()));
    }

    fn ensemble_seats(&self) -> (Value<f32>, Value<f32>) {
        (value("walker_first_ensemble_seat()"), value("f32(ENSEMBLE_SEATS)"))
    }

    fn partner(&self, seat: Value<f32>, row: impl Into<Value<u32>>) -> Value<f32> {
        value(format_args!("walker_partner({seat}, {})", row.into()))
    }

    fn table(&self, entry: impl Into<Value<u32>>) -> Value<f32> {
        value(format_args!("walker_table({})", entry.into()))
    }

    fn table_at(&self, first: Value<f32>, offset: Value<u32>) -> Value<f32> {
        self.table(first.to_index() + offset)
    }

    fn sum_batches(&self, count: usize, mut batch: impl FnMut(Value<u32>, usize) -> Value<f32>) -> Value<f32> {
        let turns = value(format_args!("({count}u + TEAM_SIZE - 1u - member) / TEAM_SIZE"));
        let share =
            self.constant(0.0).plus_sum(turns, |turn| batch(value(format_args!("{turn} * TEAM_SIZE + member")), 1));
        value(format_args!("team_sum({share})"))
    }

    fn data(&self, position: impl Into<Value<u32>>) -> Value<f32> {
        value(format_args!("walker_data({})", position.into()))
    }

    fn data_items(&self, item_size: usize) -> Value<u32> {
        value(format_args!("walker_data_items({item_size}u)"))
    }
}
