//! The walkers of a target by name, in the units of the results.

use nalgebra::DMatrix;

use super::walkers::Walkers;
use crate::ensemble::Positions;
use crate::error::Result;

impl Walkers<'_> {
    fn parameter_names(&self) -> Vec<String> {
        let quantities = self.target.quantities();
        self.target.space.parameters().into_iter().map(|at| quantities[at].name.clone()).collect()
    }

    /// Of the cold walkers.
    pub fn positions(&mut self) -> Result<Positions> {
        let (space, now) = (&self.target.space, self.now()?);
        let values = space.report(&self.cold_points(&now));
        let rows = space.parameters().into_iter().map(|at| values.row(at).iter().copied().collect());
        Ok(Positions { shared: self.parameter_names().into_iter().zip(rows).collect(), of_cells: Vec::new() })
    }

    /// The inverse of [`Self::positions`].
    pub fn move_to(&mut self, positions: &Positions) -> Result<bool> {
        let (dimensions, walkers) = (self.rows.dimensions, self.layout.walkers());
        let as_matrix = |rows: Vec<&[f64]>| DMatrix::from_fn(dimensions, walkers, |axis, walker| rows[axis][walker]);
        let values = positions.shared(&self.parameter_names()).map(as_matrix);
        let Some(points) = values.and_then(|values| self.target.space.coordinates(&values)) else { return Ok(false) };
        let mut all = self.now()?.positions;
        all.columns_mut(0, walkers).copy_from(&self.frame.standardize_all(&points));
        self.place(&all).map(|_| true)
    }
}
