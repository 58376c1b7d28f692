//! The operations of a model, each stored once.
//!
//! What depends only on constants and data is worked out at once, in f64.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::operations::Op;
use crate::math::Real;

pub(super) type Id = usize;

/// What a node is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Item {
    /// The bits of an f64.
    Constant(u64),
    /// One of the values that evaluation starts from.
    Input(usize),
    /// A value for each row of the data.
    Column(usize),
    /// For each row, the one of `options` that a column picks.
    Gather { options: Rc<[Id]>, column: Id },
    /// A term, added up over the rows.
    Sum(Id),
    /// An operation. Arguments that it doesn't take repeat the first.
    Apply(Op, [Id; 3]),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub item: Item,
    pub varies_by_row: bool,
    pub needs_rows: bool,
    never_negative: bool,
}

#[derive(Default)]
struct Contents {
    entries: Vec<Entry>,
    ids: HashMap<Item, Id>,
    columns: Vec<Rc<[f64]>>,
    folded: HashMap<Item, Id>,
}

/// Owns the nodes. A node's arguments always come before it.
#[derive(Default)]
pub struct Graph(RefCell<Contents>);

impl Graph {
    /// A constant.
    pub fn constant(&self, value: f64) -> Node<'_> {
        self.add(Item::Constant(value.to_bits()), false, value >= 0.0)
    }

    /// The value at this position among those that a [`super::Tape`] or [`super::Program`] is given.
    pub fn input(&self, position: usize) -> Node<'_> {
        self.add(Item::Input(position), false, false)
    }

    /// An input that is never negative, and that a [`super::Staged`] tape is given anew for each row.
    pub fn row_input(&self, position: usize) -> Node<'_> {
        self.add(Item::Input(position), true, true)
    }

    /// A value for each row.
    pub fn column(&self, values: Vec<f64>) -> Node<'_> {
        if values.iter().all(|&value| value == values[0] || value.is_nan() && values[0].is_nan()) {
            return self.constant(values[0]);
        }
        let never_negative = values.iter().all(|&value| value >= 0.0);
        let index = self.0.borrow().columns.len();
        self.0.borrow_mut().columns.push(values.into());
        self.add(Item::Column(index), true, never_negative)
    }

    /// For each row, the one of `options` at the position that `column` holds.
    pub fn gather<'g>(&'g self, options: &[Node<'g>], column: Node<'g>) -> Node<'g> {
        let constants: Option<Vec<f64>> = options.iter().map(|option| option.as_constant()).collect();
        match (column.as_constant(), constants, column.known()) {
            (Some(position), ..) => options[position as usize],
            _ if options.iter().all(|option| option.id == options[0].id) => options[0],
            (_, Some(constants), Some(positions)) => {
                self.column(positions.iter().map(|&at| constants[at as usize]).collect())
            }
            _ => {
                let never_negative = options.iter().all(|option| option.entry().never_negative);
                let options = options.iter().map(|option| option.id).collect();
                self.add(Item::Gather { options, column: column.id }, true, never_negative)
            }
        }
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        self.0.borrow().entries.len()
    }

    pub(super) fn node(&self, id: Id) -> Node<'_> {
        Node { graph: self, id }
    }

    fn add(&self, item: Item, varies_by_row: bool, never_negative: bool) -> Node<'_> {
        let Contents { entries, ids, .. } = &mut *self.0.borrow_mut();
        let id = *ids.entry(item).or_insert_with_key(|item| {
            let needs_rows = match item {
                Item::Apply(_, arguments) => arguments.iter().any(|&id| entries[id].needs_rows),
                _ => varies_by_row || matches!(item, Item::Sum(_)),
            };
            entries.push(Entry { item: item.clone(), varies_by_row, needs_rows, never_negative });
            entries.len() - 1
        });
        self.node(id)
    }

    pub(super) fn apply<'g>(&'g self, op: Op, arguments: [Node<'g>; 3]) -> Node<'g> {
        let item = Item::Apply(op, arguments.map(|node| node.id));
        if let [Some(a), Some(b), Some(c)] = arguments.map(Node::known) {
            let earlier = self.0.borrow().folded.get(&item).copied();
            let at = |values: &[f64], row: usize| values[row.min(values.len() - 1)];
            let rows = 0..a.len().max(b.len()).max(c.len());
            let fold =
                || self.column(rows.map(|row| op.apply([&a, &b, &c].map(|values| at(values, row)))).collect()).id;
            let id = earlier.unwrap_or_else(fold);
            self.0.borrow_mut().folded.insert(item, id);
            return self.node(id);
        }

        let [a, b, c] = arguments;
        let is = |node: Node<'_>, value: f64| node.as_constant() == Some(value);
        // What is the same for all rows is added up once.
        if let (Op::Add, Item::Apply(Op::Add, [inner, shared, _])) = (op, a.entry().item)
            && a.varies_by_row()
            && !(b.varies_by_row() || self.node(shared).varies_by_row())
        {
            return self.node(inner) + (self.node(shared) + b);
        }
        let [plus_a, plus_b, plus_c] = arguments.map(|node| node.entry().never_negative);
        let never_negative = match op {
            Op::Add if is(a, 0.0) => return b,
            Op::Add | Op::Sub if is(b, 0.0) => return a,
            Op::Mul if is(a, 0.0) || is(b, 1.0) => return a,
            Op::Mul if is(b, 0.0) || is(a, 1.0) => return b,
            Op::Max if is(a, 0.0) && plus_b => return b,
            Op::Max if is(b, 0.0) && plus_a => return a,
            Op::Less if plus_a && is(b, 0.0) => return b,
            Op::Select if b.id == c.id => return b,
            Op::Select if a.as_constant().is_some() => return if is(a, 0.0) { c } else { b },
            // A division costs several multiplications, and its divisor is often the same for all rows.
            Op::Div if a.varies_by_row() && (b.known().is_some() || !b.varies_by_row()) => return a * b.recip(),
            Op::Exp | Op::Sqrt | Op::Abs | Op::Less => true,
            Op::Mul => a.id == b.id || (plus_a && plus_b),
            Op::Add | Op::Div | Op::Min => plus_a && plus_b,
            Op::Max => plus_a || plus_b,
            Op::Select => plus_b && plus_c,
            _ => false,
        };
        self.add(item, arguments.iter().any(|node| node.varies_by_row()), never_negative)
    }
}

/// A value in a [`Graph`].
#[derive(Clone, Copy)]
pub struct Node<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: Id,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Node<'_> {
    pub(super) fn entry(self) -> Entry {
        self.graph.0.borrow().entries[self.id].clone()
    }

    /// Whether it differs between rows.
    pub fn varies_by_row(self) -> bool {
        self.entry().varies_by_row
    }

    /// Its value, if that is a constant.
    pub fn as_constant(self) -> Option<f64> {
        if let Item::Constant(bits) = self.entry().item { Some(f64::from_bits(bits)) } else { None }
    }

    /// Its one value or its value for each row, if it depends on no input.
    pub fn known(self) -> Option<Rc<[f64]>> {
        match self.entry().item {
            Item::Column(index) => Some(self.graph.0.borrow().columns[index].clone()),
            _ => self.as_constant().map(|value| [value].into()),
        }
    }

    /// The nodes that its operations take, each after its own arguments, and last itself.
    fn ancestry(self) -> Vec<Self> {
        let (mut pending, mut found) = (BTreeSet::from([self.id]), Vec::new());
        while let Some(node) = pending.pop_last().map(|id| self.graph.node(id)) {
            if let Item::Apply(_, arguments) = node.entry().item {
                pending.extend(arguments);
            }
            found.push(node);
        }
        found.reverse();
        found
    }

    /// The same function of other inputs: each pair has an input and what takes its place. It must not need rows of data.
    pub fn substituted(self, pairs: &[(Self, Self)]) -> Self {
        let mut replaced = HashMap::new();
        for own in self.ancestry() {
            let new = match own.entry().item {
                Item::Apply(op, arguments) => self.graph.apply(op, arguments.map(|id| replaced[&id])),
                _ => pairs.iter().find(|pair| pair.0 == own).map_or(own, |pair| pair.1),
            };
            replaced.insert(own.id, new);
        }
        replaced[&self.id]
    }

    /// How it follows `input`, as far as its operations show: `Some(n)` if as the nth power, so 0 if not at all.
    pub fn power_of(self, input: Self) -> Option<i32> {
        let mut powers = HashMap::<Id, Option<i32>>::new();
        for own in self.ancestry() {
            let power = match own.entry().item {
                Item::Apply(op, arguments) => match (op, arguments.map(|id| powers[&id])) {
                    (_, [Some(0), Some(0), Some(0)]) => Some(0),
                    (Op::Mul, [Some(a), Some(b), _]) => a.checked_add(b),
                    (Op::Div, [Some(a), Some(b), _]) => a.checked_sub(b),
                    (Op::Add | Op::Sub | Op::Neg, [a, b, _]) | (Op::Select, [Some(0), a, b]) if a == b => a,
                    _ => None,
                },
                Item::Gather { .. } | Item::Sum(_) => None,
                _ => Some(i32::from(own == input)),
            };
            powers.insert(own.id, power);
        }
        powers[&self.id]
    }

    /// The sum over this many `rows`. Factors and terms that are the same for all rows go outside it.
    pub fn sum_over(self, rows: usize) -> Self {
        let (mut term, mut factor, mut outside) = (self, self.constant(1.0), self.constant(0.0));
        let is_simple = |node: Self| !node.varies_by_row() || node.known().is_some();
        let simple_sum = |node: Self| match node.known() {
            Some(values) if node.varies_by_row() => node.constant(values.iter().sum()),
            _ => node * rows as f64,
        };
        while let Item::Apply(op, ids) = term.entry().item
            && !is_simple(term)
        {
            let [a, b, _] = ids.map(|id| self.graph.node(id));
            (term, factor, outside) = match op {
                Op::Neg => (a, -factor, outside),
                Op::Mul if !b.varies_by_row() => (a, factor * b, outside),
                Op::Mul if !a.varies_by_row() => (b, factor * a, outside),
                Op::Add if is_simple(a) => (b, factor, outside + factor * simple_sum(a)),
                Op::Sub if is_simple(a) => (b, -factor, outside + factor * simple_sum(a)),
                Op::Add if is_simple(b) => (a, factor, outside + factor * simple_sum(b)),
                Op::Sub if is_simple(b) => (a, factor, outside - factor * simple_sum(b)),
                _ => break,
            };
        }
        let rest = || match term.entry().item {
            // Each option counts as often as rows pick it, which needs no pass over them.
            Item::Gather { options, column } if let Some(picks) = self.graph.node(column).known() => {
                let mut counts = vec![0.0; options.len()];
                picks.iter().for_each(|&pick| counts[pick as usize] += 1.0);
                options
                    .iter()
                    .zip(counts)
                    .fold(self.constant(0.0), |all, (&id, count)| all + self.graph.node(id) * count)
            }
            _ => self.graph.add(Item::Sum(term.id), false, term.entry().never_negative),
        };
        outside + factor * if is_simple(term) { simple_sum(term) } else { rest() }
    }
}
