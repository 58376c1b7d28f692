//! The log density of a model file, as a sum of named terms.

use crate::ensemble::sampler::{Density, DensityRows, LogDensity};
use crate::formula::{Checked, Program};
use crate::kernel::{ExactWalker, Needs, Walker};
use crate::math::Real;
use crate::math::elementary::LN_ZERO;

/// One part of a log density.
pub(super) struct Term<'g> {
    /// What a message calls it.
    pub label: String,
    pub total: Checked<'g>,
}

pub(super) struct FormulaDensity {
    /// Gives the log prior and the log-likelihood, and then each term.
    program: Program,
    labels: Vec<String>,
}

impl FormulaDensity {
    /// The density, and the data that it reads. There is at least one of the `priors`.
    pub fn new(priors: Vec<Term<'_>>, likelihoods: Vec<Term<'_>>, rows: usize) -> (Self, Vec<f64>) {
        let zero = Checked::new(priors[0].total.value.constant(0.0));
        let [prior, likelihood] =
            [&priors, &likelihoods].map(|terms| terms.iter().fold(zero, |all, term| all + term.total));
        let (labels, each): (_, Vec<_>) =
            priors.into_iter().chain(likelihoods).map(|term| (term.label, term.total)).unzip();
        let outputs = Vec::from_iter([prior, likelihood].into_iter().chain(each).map(Checked::as_log_density));
        let (program, data) = Program::new(&outputs, rows);
        (Self { program, labels }, data)
    }
}

impl Density for FormulaDensity {
    #[inline(always)]
    fn at<W: Walker>(&self, walker: &mut W, rows: DensityRows) -> LogDensity<W::Real> {
        self.program.at(walker, rows)
    }

    fn needs(&self) -> Needs {
        self.program.needs()
    }

    fn spare_rows(&self) -> usize {
        self.program.spare_rows()
    }

    fn blame(&self, walker: &mut ExactWalker<'_>, rows: DensityRows) -> Option<String> {
        let outputs = self.program.evaluate(walker, rows.point, rows.spare);
        let (label, &value) =
            self.labels.iter().zip(&outputs[2..]).find(|(_, value)| value.is_nan() || value.abs() > -LN_ZERO / 10.0)?;
        let fault =
            if value < 0.0 { "impossible" } else { "undefined, as with a negative sd or the log of a negative number" };
        Some(format!("{label} is {fault}"))
    }
}
