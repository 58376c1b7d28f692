//! Part of a graph as a flat list of steps, run one operation at a time over a batch of values.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};

use super::graph::{Id, Item, Node};
use crate::math::Real;

/// Declares each operation once, for single values and for batches.
macro_rules! operations {
    (|$a:ident, $b:ident, $c:ident| $($name:ident => $result:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Op { $($name,)* }

        impl Op {
            #[inline(always)]
            pub fn apply<R: Real>(self, $a: R, $b: R, $c: R) -> R {
                match self { $(Self::$name => $result,)* }
            }

            /// The match is outside the loop, so its cost is shared by the batch.
            #[inline(always)]
            fn apply_to_batch<R: Real>(self, results: &[Cell<R>], [a, b, c]: [&[Cell<R>]; 3]) {
                match self {
                    $(Self::$name => for index in 0..results.len() {
                        results[index].set(Self::$name.apply(a[index].get(), b[index].get(), c[index].get()));
                    })*
                }
            }
        }
    };
}

operations! { |a, b, c|
    Add => a + b,
    Sub => a - b,
    Mul => a * b,
    Div => a / b,
    Neg => -a,
    Min => a.min(b),
    Max => a.max(b),
    Less => a.constant(1.0).only_if(a.less_than(b)),
    Select => R::select(a.above(0.5), b, c),
    Exp => a.within(R::EXP_RANGE).exp().only_if(a.above(-R::EXP_RANGE)),
    Ln => a.ln(),
    LnWithExcess => a.ln_with_excess(b),
    Sqrt => a.sqrt(),
    Abs => a.abs(),
    Floor => a.floor(),
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Fills a register with the leaf at this position.
    Load(usize),
    Apply(Op, [usize; 3]),
}

/// The steps that compute some outputs from *leaves*: nodes whose values the caller supplies.
#[derive(Clone, Debug)]
pub struct Tape {
    constants: Vec<(usize, f64)>,
    steps: Vec<(usize, Step)>,
    outputs: Vec<usize>,
    registers: usize,
}

impl Tape {
    /// The tape of `outputs` that depend on no rows. Its leaves are the graph's inputs, by position.
    pub fn new(outputs: &[Node<'_>]) -> Self {
        Self::with_leaves(outputs, |node| match node.entry().item {
            Item::Input(position) => Some(position),
            _ => None,
        })
    }

    /// The tape of `outputs`, stopping at each node to which `leaf` gives a position.
    pub(super) fn with_leaves<'g>(outputs: &[Node<'g>], mut leaf: impl FnMut(Node<'g>) -> Option<usize>) -> Self {
        // Going from the last node to the first, a register is taken at its last use and freed where it is written.
        let mut tape = Self { constants: Vec::new(), steps: Vec::new(), outputs: Vec::new(), registers: 0 };
        let (mut pending, mut registers, mut free) = (BTreeSet::new(), HashMap::<Id, usize>::new(), Vec::new());
        let mut register_of = |node: Node<'_>, tape: &mut Self, pending: &mut BTreeSet<Id>, free: &mut Vec<usize>| {
            *registers.entry(node.id).or_insert_with(|| {
                let constant = node.as_constant();
                let register = constant.map_or_else(|| free.pop(), |_| None).unwrap_or(tape.registers);
                tape.registers = tape.registers.max(register + 1);
                match constant {
                    Some(value) => tape.constants.push((register, value)),
                    None => _ = pending.insert(node.id),
                }
                register
            })
        };
        for &output in outputs {
            let register = register_of(output, &mut tape, &mut pending, &mut free);
            tape.outputs.push(register);
        }
        while let Some(id) = pending.pop_last() {
            let node = outputs[0].graph.node(id);
            let register = register_of(node, &mut tape, &mut pending, &mut free);
            free.push(register);
            let step = match (leaf(node), node.entry().item) {
                (Some(position), _) => Step::Load(position),
                (None, Item::Apply(op, ids)) => {
                    Step::Apply(op, ids.map(|id| register_of(node.graph.node(id), &mut tape, &mut pending, &mut free)))
                }
                (None, item) => unreachable!("{item:?} must be a leaf"),
            };
            tape.steps.push((register, step));
        }
        tape.steps.reverse();
        tape
    }

    /// Roughly the arithmetic operations for one value.
    pub fn operations(&self) -> usize {
        let cost = |(_, step): &(usize, Step)| match step {
            Step::Apply(Op::Exp | Op::Ln | Op::LnWithExcess, _) => 16,
            _ => 2,
        };
        self.steps.iter().map(cost).sum()
    }

    /// Room for batches of up to `width` values. `like` is any value of the evaluator.
    #[inline(always)]
    pub fn registers<R: Real>(&self, like: R, width: usize) -> Registers<'_, R> {
        let registers = Registers { tape: self, cells: vec![Cell::new(like); self.registers * width], width };
        for &(register, value) in &self.constants {
            for cell in registers.batch(register, width) {
                cell.set(like.constant(value));
            }
        }
        registers
    }
}

/// Where a [`Tape`] is run.
pub struct Registers<'t, R> {
    tape: &'t Tape,
    cells: Vec<Cell<R>>,
    width: usize,
}

impl<R: Real> Registers<'_, R> {
    /// Runs a batch of `length` values. `load` fills in the batch of the leaf at a position.
    #[inline(always)]
    pub fn run(&self, length: usize, mut load: impl FnMut(usize, &[Cell<R>])) {
        for &(register, step) in &self.tape.steps {
            let results = self.batch(register, length);
            match step {
                Step::Load(position) => load(position, results),
                Step::Apply(op, [a, b, c]) => {
                    op.apply_to_batch(results, [self.batch(a, length), self.batch(b, length), self.batch(c, length)]);
                }
            }
        }
    }

    /// One value of an output. It can be read from the step that computes it onwards.
    #[inline(always)]
    pub fn output(&self, output: usize, index: usize) -> R {
        self.cells[self.tape.outputs[output] * self.width + index].get()
    }

    #[inline(always)]
    fn batch(&self, register: usize, length: usize) -> &[Cell<R>] {
        &self.cells[register * self.width..][..length]
    }
}
