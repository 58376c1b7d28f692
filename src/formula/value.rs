//! What a formula evaluates to.

use super::Node;
use super::arithmetic::Truth;
use crate::math::Real;
use crate::math::elementary::LN_ZERO;

/// A number, and whether it is undefined.
///
/// WGSL may assume that NaN never occurs, so each operation checks its own domain instead.
#[derive(Clone, Copy)]
pub struct Checked<'g> {
    /// The number, which means nothing where it is undefined.
    pub value: Node<'g>,
    /// Above zero where it is undefined. Flags add, so that a sum over rows can take them apart.
    pub faults: Node<'g>,
}

impl<'g> Checked<'g> {
    /// A number that is always defined.
    pub fn new(value: Node<'g>) -> Self {
        Self { value, faults: value.graph.constant(0.0) }
    }

    /// The number as a [`LogDensity`](crate::ensemble::sampler::LogDensity) has it, with its mark where undefined.
    pub fn as_log_density(self) -> Node<'g> {
        Node::select(self.faults.above(0.0), self.value.constant(-LN_ZERO), self.value)
    }

    /// A result that is undefined where any of its `arguments` is, or where `fault` holds.
    pub(super) fn from(value: Node<'g>, fault: Option<Truth<'g>>, arguments: &[Self]) -> Self {
        let mut flags: Vec<Node<'g>> =
            arguments.iter().map(|argument| argument.faults).chain(fault.map(|fault| fault.0)).collect();
        flags.dedup();
        Self { value, faults: flags.into_iter().fold(value.graph.constant(0.0), |all, flag| all + flag) }
    }
}

impl std::ops::Add for Checked<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, faults: self.faults + other.faults }
    }
}

/// One number, or one for each of something.
#[derive(Clone)]
pub enum Value<'g> {
    /// One number.
    Scalar(Checked<'g>),
    /// One for each label of a group.
    Vector {
        /// The group's position in its scope.
        group: usize,
        /// The numbers.
        elements: Vec<Checked<'g>>,
    },
    /// One for each row of the data.
    Rows(Checked<'g>),
}

impl<'g> Value<'g> {
    /// The numbers held, where all rows count as one.
    pub fn elements(&self) -> &[Checked<'g>] {
        match self {
            Self::Scalar(one) | Self::Rows(one) => std::slice::from_ref(one),
            Self::Vector { elements, .. } => elements,
        }
    }
}
