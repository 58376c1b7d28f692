//! Formulas, each written once over [`Real`] and evaluated as f64, as SIMD lanes or as WGSL.
//!
//! Every formula, and every closure inside one, must be `#[inline(always)]`: code that is not
//! inlined into the dispatched kernel loses AVX and runs many times slower. For the same reason
//! formulas use `for` loops, not iterator adapters that take closures.

pub mod counts;
pub mod distributions;
pub mod elementary;
pub mod incomplete_gamma;
mod median;
pub mod random;
mod real;
mod scalar;
pub mod special;
pub mod transition;

pub use median::median;
pub use real::{Array, LARGEST_BATCH, Real, Word, to_finite_f32};
pub(crate) use real::{fold, fold_while};
