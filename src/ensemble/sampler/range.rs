//! Notices a posterior that reaches the ends of the floating-point numbers.
//!
//! There a value overflows, or rounds onto its bound, and the density ends in a wall that the model doesn't have. The wall
//! cuts a proper posterior off, and makes an improper one converge.

use nalgebra::DMatrix;

use super::Space;

/// The share of the walkers that may be near a wall. About as much of the posterior could lie beyond it.
const HARMLESS_SHARE: f64 = 0.002;

/// The values that are well clear of a type's walls.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// The largest size of a value. Its inverse is the least distance from a bound at zero.
    largest: f64,
    /// The least distance from any other bound, as a share of that.
    resolution: f64,
    name: &'static str,
}

impl Range {
    /// Nine orders of magnitude short of the wall.
    pub const F32: Self = Self { largest: 1e26, resolution: 4.0 * f32::EPSILON as f64, name: "single" };
    /// Nothing checks f64 in turn, so this also stays short of where a square overflows.
    pub const F64: Self = Self { largest: 1e130, resolution: 100.0 * f64::EPSILON, name: "double" };

    /// What is wrong, if too many of the `points` of a `space` have a parameter outside this range.
    ///
    /// An axis and a point that are `ignored` don't count.
    pub fn fault(
        self,
        space: &dyn Space,
        points: &DMatrix<f64>,
        ignored: impl Fn(usize, usize) -> bool,
    ) -> Option<String> {
        let (values, bounds, walkers) = (space.report(points), space.bounds(points), points.ncols());
        space.parameters().into_iter().enumerate().find_map(|(axis, quantity)| {
            let end_reached = |walker: usize| {
                let value = values[(quantity, walker)];
                let is_near = |bound: &f64| (value - bound).abs() <= self.resolution * bound.abs() + self.largest.recip();
                let bound = [0, 1].map(|side| bounds[(2 * axis + side, walker)]).into_iter().find(is_near);
                if value.abs() < self.largest { bound } else { Some(if value < 0.0 { -self.largest } else { self.largest }) }
            };
            let counted = |walker: usize| end_reached(walker).filter(|_| !ignored(axis, walker));
            let ends = Vec::from_iter((0..walkers).filter_map(counted));
            (ends.len() > 1 && ends.len() as f64 > HARMLESS_SHARE * walkers as f64).then(|| {
                let place = match ends[0] {
                    end if end.abs() == self.largest => format!("beyond {end:e}"),
                    bound => format!("all but on its bound of {bound}"),
                };
                format!(
                    "the posterior is improper, or wider than {} precision can hold: {} of {walkers} walkers have {} {place}; \
                     give it a narrower prior, or other units",
                    self.name,
                    ends.len(),
                    space.quantities()[quantity].name
                )
            })
        })
    }
}
