//! Distributions as users write them: a family with arguments, or a mixture of such.

use super::arithmetic::Truth;
use super::parse::{Expr, Kind};
use super::{Document, Node};
use crate::error::{Result, suggestion};
use crate::math::Real;
use crate::math::distributions::{FAMILIES, Family, ROOT_OF_SCALE, Support};
use crate::math::elementary::ln_or_zero;

/// A distribution whose arguments are positions in one flat list.
#[derive(Clone, Debug)]
pub(super) enum Law {
    Family(Family, std::ops::Range<usize>),
    /// Each part's weight, if given, and its law.
    Mixture(Vec<(Option<usize>, Law)>),
}

impl Law {
    pub fn is_named(name: &str) -> bool {
        name == "mixture" || FAMILIES.iter().any(|family| family.0 == name)
    }

    /// Reads `expr` as a distribution, adding the expressions of its `arguments` to the list.
    pub fn read<'e>(document: &Document, expr: &'e Expr, arguments: &mut Vec<&'e Expr>) -> Result<Self> {
        let fault = |cause: String| Err(document.error(expr.span.clone(), cause));
        let Kind::Call(name, given) = &expr.kind else {
            return fault("expected a distribution, such as `normal(0, 1)`".into());
        };
        if name == "mixture" {
            if given.len() < 3 {
                return fault("write `mixture(weight, law, weight, law, …)`; the last weight may be left out".into());
            }
            let part = |pair: &'e [Expr]| {
                let weight = (pair.len() == 2).then(|| {
                    arguments.push(&pair[0]);
                    arguments.len() - 1
                });
                Ok((weight, Self::read(document, &pair[pair.len() - 1], arguments)?))
            };
            return given.chunks(2).map(part).collect::<Result<_>>().map(Self::Mixture);
        }
        match FAMILIES.iter().find(|family| family.0 == name) {
            Some(&(_, family, names)) if names.len() == given.len() => {
                arguments.extend(given);
                Ok(Self::Family(family, arguments.len() - given.len()..arguments.len()))
            }
            Some((_, _, names)) => fault(format!("write `{name}({})`", names.join(", "))),
            None => {
                let known = FAMILIES.iter().map(|family| family.0).chain(["mixture"]);
                fault(format!("there is no distribution `{name}`{}", suggestion(name, known)))
            }
        }
    }

    /// The log density at `x`, and where the arguments make no distribution.
    pub fn log_density<'g>(&self, x: Node<'g>, arguments: &[Node<'g>]) -> (Node<'g>, Truth<'g>) {
        let parts = match self {
            Self::Family(family, own) => {
                return (family.log_density(x, &arguments[own.clone()]), family.rejects(x, &arguments[own.clone()]));
            }
            Self::Mixture(parts) => parts,
        };
        let given =
            parts.iter().filter_map(|part| part.0).fold(x.constant(0.0), |total, weight| total + arguments[weight]);
        let total = if parts.iter().all(|part| part.0.is_some()) { given } else { x.constant(1.0) };
        let weighted = |(weight, law): &(Option<usize>, Self)| {
            let weight = weight.map_or(total - given, |weight| arguments[weight]);
            let (log_density, rejects) = law.log_density(x, arguments);
            (log_density + ln_or_zero(weight / total), rejects | weight.below(0.0) | !total.above(0.0))
        };
        let mixed = parts.iter().map(weighted).reduce(|all, part| (all.0.ln_add_exp(part.0), all.1 | part.1));
        mixed.expect("a mixture has parts")
    }

    /// Whether no part can draw `x`.
    pub fn excludes<'g>(&self, x: Node<'g>, arguments: &[Node<'g>]) -> Truth<'g> {
        let each = self.families().into_iter().map(|(family, own)| family.excludes(x, &arguments[own]));
        each.reduce(|all, one| all & one).expect("a law has a family")
    }

    /// A support that holds that of every part, or `None` if any part is of counts.
    pub fn support<'g>(&self, like: Node<'g>, arguments: &[Node<'g>]) -> Option<Support<Node<'g>>> {
        if let Self::Family(Family::HalfNormal, own) = self {
            return Some(Support::FromZero(arguments[own.start]));
        }
        let each: Option<Vec<_>> =
            self.families().into_iter().map(|(family, own)| family.support(like, &arguments[own])).collect();
        each?.into_iter().reduce(|all, one| match (all, one) {
            _ if all == one => all,
            (Support::Between(low, high), other) | (other, Support::Between(low, high))
                if other == Support::Evenly(low, high) =>
            {
                Support::Between(low, high)
            }
            _ => Support::Line,
        })
    }

    pub fn is_proper(&self) -> bool {
        self.families().iter().all(|(family, _)| family.is_proper())
    }

    /// [`Family::start`], wide enough to span all parts.
    pub fn start<'g>(&self, like: Node<'g>, arguments: &[Node<'g>]) -> (Node<'g>, Option<Node<'g>>) {
        let support = self.support(like, arguments);
        if let Some(Support::FromZero(_)) = support {
            // The median and the sd of the root of a half-normal value.
            return (like.constant(0.82 * ROOT_OF_SCALE), Some(like.constant(0.35 * ROOT_OF_SCALE)));
        }
        let of_part = |(family, own): (Family, std::ops::Range<usize>)| {
            let own = &arguments[own];
            if family.support(like, own) == support { family.start(like, own) } else { Family::Flat.start(like, &[]) }
        };
        let spanning = |(centre, width): (Node<'g>, Option<Node<'g>>), (other, other_width)| {
            let gap: Node<'g> = centre - other;
            (
                centre - gap * 0.5,
                width.zip(other_width).map(|(width, other_width)| width.max(other_width) + gap.abs() * 0.5),
            )
        };
        self.families().into_iter().map(of_part).reduce(spanning).expect("a law has a family")
    }

    fn families(&self) -> Vec<(Family, std::ops::Range<usize>)> {
        match self {
            Self::Family(family, own) => vec![(*family, own.clone())],
            Self::Mixture(parts) => parts.iter().flat_map(|part| part.1.families()).collect(),
        }
    }
}
