//! Part of a graph as a flat list of steps, for a machine that holds its latest result in hand.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nalgebra::DMatrix;

use super::graph::{Id, Item, Node};
use super::operations::Op;
use super::registers::Registers;
use crate::math::Real;

/// Where a step finds a value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    /// In a register, which holds a batch.
    Register(u32),
    /// Among those that are the same for the whole batch.
    Shared(u32),
    /// In a column of the data.
    Column(u32),
}

/// Changes the batch in hand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    /// The first argument, unless that is already in hand.
    pub take: Option<Operand>,
    pub op: Op,
    /// The other arguments.
    pub operands: [Operand; 2],
    /// The register for a result that more than the next step needs.
    pub keep: Option<u32>,
}

/// A leaf for the caller to load, and the steps up to the next such.
#[derive(Clone, Debug, Default)]
pub(super) struct Stretch {
    /// The leaf's position and its register.
    pub load: Option<(usize, u32)>,
    pub steps: Vec<Step>,
}

/// Where a tape takes the value of a node from, if it doesn't compute it.
pub(super) enum Leaf {
    /// The caller loads the value at this position on each run.
    Loaded(usize),
    /// The caller gives the value at this position once, for all runs and the whole batch.
    Fixed(usize),
    /// Steps read this column of the data where it lies.
    Column(usize),
}

/// A value that is the same for a whole batch.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shared {
    Constant(f64),
    Fixed(usize),
}

/// How a node is computed, or the position that it is loaded from.
type Source = Result<(Op, [Id; 3]), usize>;

/// The steps that compute some outputs from *leaves*: nodes whose values the caller supplies.
#[derive(Clone, Debug, Default)]
pub struct Tape {
    pub(super) shared: Vec<Shared>,
    pub(super) stretches: Vec<Stretch>,
    pub(super) outputs: Vec<Operand>,
    pub(super) registers: u32,
}

impl Tape {
    /// The tape of `outputs` that depend on no rows. Its leaves are the graph's inputs, by position.
    pub fn new(outputs: &[Node<'_>]) -> Self {
        Self::with_leaves(outputs, |node| match node.entry().item {
            Item::Input(position) => Some(Leaf::Loaded(position)),
            _ => None,
        })
    }

    /// The tape of `outputs`, stopping at each node that `leaf` names.
    pub(super) fn with_leaves<'g>(outputs: &[Node<'g>], mut leaf: impl FnMut(Node<'g>) -> Option<Leaf>) -> Self {
        let (mut shared, mut places) = (Vec::new(), Places::default());
        let mut sources = BTreeMap::<Id, Source>::new();
        let mut uses = HashMap::<Id, usize>::new();
        let mut share = |value: Shared| {
            shared.push(value);
            Operand::Shared(shared.len() as u32 - 1)
        };
        let mut pending: Vec<Id> = outputs.iter().map(|output| output.id).collect();
        while let Some(id) = pending.pop() {
            let (node, uses) = (outputs[0].graph.node(id), uses.entry(id).or_default());
            *uses += 1;
            if *uses > 1 {
                continue;
            }
            match (node.as_constant().ok_or_else(|| leaf(node)), node.entry().item) {
                (Ok(value), _) => _ = places.known.insert(id, share(Shared::Constant(value))),
                (Err(Some(Leaf::Fixed(at))), _) => _ = places.known.insert(id, share(Shared::Fixed(at))),
                (Err(Some(Leaf::Column(at))), _) => _ = places.known.insert(id, Operand::Column(at as u32)),
                (Err(Some(Leaf::Loaded(at))), _) => _ = sources.insert(id, Err(at)),
                (Err(None), Item::Apply(op, arguments)) => {
                    sources.insert(id, Ok((op, arguments)));
                    pending.extend(BTreeSet::from(arguments));
                }
                (Err(None), item) => unreachable!("{item:?} must be a leaf"),
            }
        }
        let outputs = outputs.iter().map(|output| places.of(output.id)).collect();
        let stretches = plan(sources, &uses, &mut places);
        Self { shared, stretches, outputs, registers: places.registers }
    }

    /// Roughly the arithmetic operations for one value.
    pub fn operations(&self) -> usize {
        let of_stretch = |Stretch { steps, .. }: &Stretch| 2 + steps.iter().map(|step| step.op.cost()).sum::<usize>();
        self.stretches.iter().map(of_stretch).sum()
    }

    /// The outputs at `points`, a column each.
    pub fn evaluate(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        let (registers, outputs) = (Registers::<_, true>::new(self, 0.0, |_| 0.0), self.outputs.len());
        let mut results = Vec::with_capacity(outputs * points.ncols());
        for first in (0..points.ncols()).step_by(f64::BATCH) {
            let length = f64::BATCH.min(points.ncols() - first);
            registers.run(|axis, values| {
                (first..first + length).zip(values).for_each(|(point, value)| value.set(points[(axis, point)]));
            });
            (0..length).for_each(|point| results.extend((0..outputs).map(|output| registers.output(output, point))));
        }
        DMatrix::from_vec(outputs, points.ncols(), results)
    }
}

/// Where the nodes are that later steps read.
#[derive(Default)]
struct Places {
    known: HashMap<Id, Operand>,
    free: Vec<u32>,
    registers: u32,
}

impl Places {
    fn of(&mut self, id: Id) -> Operand {
        *self.known.entry(id).or_insert_with(|| {
            Operand::Register(self.free.pop().unwrap_or_else(|| {
                self.registers += 1;
                self.registers - 1
            }))
        })
    }

    /// The node's register, if a later step reads it from one. Earlier steps may use that for something else.
    fn release(&mut self, id: Id) -> Option<u32> {
        let Operand::Register(register) = self.known.remove(&id)? else { return None };
        self.free.push(register);
        Some(register)
    }
}

/// Goes from the last node to the first, so that a register is taken at its last use and freed where it is written.
fn plan(mut sources: BTreeMap<Id, Source>, uses: &HashMap<Id, usize>, places: &mut Places) -> Vec<Stretch> {
    let (mut stretches, mut steps) = (Vec::new(), Vec::new());
    let mut close =
        |load, steps: &mut Vec<Step>| stretches.push(Stretch { load, steps: steps.drain(..).rev().collect() });
    while let Some((id, source)) = sources.pop_last() {
        let keep = places.release(id);
        match source {
            Ok((op, arguments)) => {
                let (op, arguments) = fuse(op, arguments, &mut sources, uses);
                let in_hand = sources.last_key_value().filter(|(_, source)| source.is_ok()).map(|(&id, _)| id);
                let (op, arguments) = op.starting_from(in_hand, arguments);
                let take = (Some(arguments[0]) != in_hand).then(|| places.of(arguments[0]));
                let operands =
                    [1, 2].map(|at| if at < op.arguments() { places.of(arguments[at]) } else { Operand::Shared(0) });
                steps.push(Step { take, op, operands, keep });
            }
            Err(position) => close(keep.map(|register| (position, register)), &mut steps),
        }
    }
    if !steps.is_empty() {
        close(None, &mut steps);
    }
    stretches.reverse();
    stretches
}

/// Takes into a sum or a difference a product that nothing else uses.
fn fuse(op: Op, arguments: [Id; 3], sources: &mut BTreeMap<Id, Source>, uses: &HashMap<Id, usize>) -> (Op, [Id; 3]) {
    let [a, b, _] = arguments;
    let candidates = match op {
        // The later product first, as its factor is the likelier to be in hand.
        Op::Add => &[(Op::MulAdd, a.max(b), a.min(b)), (Op::MulAdd, a.min(b), a.max(b))][..],
        Op::Sub => &[(Op::MulSubFrom, b, a)],
        _ => &[],
    };
    for &(fused, product, other) in candidates.iter().filter(|_| a != b) {
        if let (Some(&Ok((Op::Mul, [x, y, _]))), 1) = (sources.get(&product), uses[&product]) {
            sources.remove(&product);
            return (fused, [x, y, other]);
        }
    }
    (op, arguments)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::formula::Graph;
    use crate::math::random::{Purpose, Seed};

    /// Adds values by random operations on earlier ones, mostly the latest, and returns a few.
    fn random_formulas<R: Real>(mut values: Vec<R>, seed: u64) -> Vec<R> {
        let mut random = Seed(seed).stream(Purpose::Start, 0, 0);
        for _ in 0..40 {
            let [a, b, c] = [(); 3].map(|()| {
                let reach = if random.random_bool(0.6) { 2 } else { values.len() };
                values[values.len() - 1 - random.random_range(0..reach)]
            });
            values.push(match random.random_range(0..10) {
                0 | 1 => a + b,
                2 | 3 => a - b,
                4 | 5 => a * b,
                6 => a / (b.abs() + 1.0),
                7 => R::select(a.less_than(b + 1e-3), c, -a),
                8 => a.min(b).within(2.0).exp(),
                _ => a.constant(0.5) - b * c,
            });
        }
        values.into_iter().rev().step_by(7).collect()
    }

    #[test]
    fn a_tape_computes_what_its_formulas_do() {
        let points = DMatrix::from_fn(3, 11, |axis, point| ((5 * axis + point * point) as f64).sin());
        for seed in 0..500 {
            let graph = Graph::default();
            let found = Tape::new(&random_formulas((0..3).map(|at| graph.input(at)).collect(), seed)).evaluate(&points);
            for (point, found) in points.column_iter().zip(found.column_iter()) {
                for (wanted, found) in random_formulas(point.iter().copied().collect(), seed).into_iter().zip(&found) {
                    assert!(
                        (found - wanted).abs() <= 1e-9 * (1.0 + wanted.abs()),
                        "seed {seed}: {found}, not {wanted}"
                    );
                }
            }
        }
    }
}
