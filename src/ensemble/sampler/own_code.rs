//! Targets whose density is the caller's own Rust closure or WGSL function.

use std::sync::Arc;

use fearless_simd::Level;
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::kernels::Rows;
use super::{LogDensity, Space, Target};
use crate::cpu::{Tile, TileKernel};
use crate::ensemble::Quantity;
use crate::gpu::ShaderKernel;
use crate::kernel::Needs;
use crate::math::random::Stream;

/// A caller's code is taken to cost about this much, when moves are weighed by their cost.
const ASSUMED_NEEDS: Needs = Needs { operations: 5000, sums: 0, items: 0, iterations: 0 };

/// Named parameters that may take any value, each reported as it is.
#[derive(Clone, Debug)]
pub struct Unbounded {
    names: Vec<String>,
    starts: Vec<(f64, f64)>,
}

impl Unbounded {
    /// Parameters by name, with a rough centre and width for each one's starting points.
    pub fn new<Name: Into<String>>(parameters: impl IntoIterator<Item = (Name, f64, f64)>) -> Self {
        let (names, starts) =
            parameters.into_iter().map(|(name, centre, width)| (name.into(), (centre, width))).unzip();
        Self { names, starts }
    }
}

impl Space for Unbounded {
    fn dimensions(&self) -> usize {
        self.names.len()
    }

    fn quantities(&self) -> Vec<Quantity> {
        self.names.iter().map(|name| Quantity { name: name.clone(), unit: String::new() }).collect()
    }

    fn has_proper_prior(&self) -> bool {
        false
    }

    fn starts(&self, count: usize, spread: f64, random: &mut Stream) -> DMatrix<f64> {
        DMatrix::from_fn(self.names.len(), count, |axis, _| {
            let (centre, width) = self.starts[axis];
            centre + spread * width * random.sample::<f64, _>(StandardNormal)
        })
    }

    fn report(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        points.clone()
    }

    fn coordinates(&self, values: &DMatrix<f64>) -> Option<DMatrix<f64>> {
        Some(values.clone())
    }
}

impl Target {
    /// The target whose log density is a closure, which runs in f64 on all of the CPU's threads.
    ///
    /// Minus infinity marks an impossible point. NaN is rejected too, and counted.
    pub fn from_closure(parameters: Unbounded, log_density: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Self {
        let exact = Box::new(move |point: &[f64]| LogDensity { prior: 0.0, likelihood: log_density(point) });
        Self { exact: Some(exact), ..Self::without_density(parameters) }
    }

    /// The target whose log density is WGSL, which needs a GPU.
    ///
    /// `source` defines `fn log_density(point: array<f32, DIMENSIONS>) -> f32`. It can read `data`
    /// through `data_at(index)` and `data_length()`, and return `IMPOSSIBLE`.
    pub fn from_wgsl(parameters: Unbounded, source: &str, data: Vec<f32>) -> Self {
        let kernel = OwnShader { source: source.into(), rows: Rows { dimensions: parameters.dimensions() } };
        let needs =
            Needs { operations: ASSUMED_NEEDS.operations + 10 * data.len(), iterations: data.len(), ..ASSUMED_NEEDS };
        Self { kernel: Some(Arc::new(kernel)), data, needs, needs_gpu: true, ..Self::without_density(parameters) }
    }

    fn without_density(parameters: Unbounded) -> Self {
        Self {
            space: Box::new(parameters),
            kernel: None,
            exact: None,
            blame: Box::new(|_| None),
            needs: ASSUMED_NEEDS,
            spare_rows: 0,
            data: Vec::new(),
            needs_gpu: false,
        }
    }
}

struct OwnShader {
    source: String,
    rows: Rows,
}

impl ShaderKernel for OwnShader {
    fn wgsl(&self) -> String {
        let (rows, [prior, likelihood]) = (self.rows, self.rows.density());
        let constants = [
            ("DIMENSIONS", rows.dimensions),
            ("POINT_ROW", rows.point()),
            ("PRIOR_ROW", prior),
            ("LIKELIHOOD_ROW", likelihood),
        ];
        let constants = constants.map(|(name, value)| format!("const {name} = {value}u;\n")).concat();
        [&constants, &self.source, include_str!("../../../shaders/own_density.wgsl")].join("\n")
    }
}

impl TileKernel for OwnShader {
    fn run_tile(&self, _: Level, _: Tile<'_>) {
        unreachable!("a target that needs a GPU is refused on the CPU");
    }
}
