//! Formulas with sums over the rows of a data table, as part of a kernel.

use std::collections::BTreeSet;

use super::graph::{Id, Item};
use super::registers::Columns;
use super::tape::Leaf;
use super::{Node, Registers, Tape};
use crate::ensemble::sampler::{Density, DensityRows, LogDensity};
use crate::kernel::{Index, Needs, Walker};
use crate::math::{LARGEST_BATCH, Real};

/// A leaf of the part that runs once.
#[derive(Clone, Debug)]
enum OnceLeaf {
    Input(usize),
    Sum(RowLoop),
}

#[derive(Clone, Debug)]
struct RowLoop {
    term: Tape,
    gathers: Vec<Gather>,
}

/// For each row, the output of the part that runs once which a column picks.
#[derive(Clone, Debug)]
struct Gather {
    outputs: Vec<usize>,
    /// The options go through spare rows of the record, where a shader can index them.
    first_spare_row: usize,
    column: usize,
}

/// The length of a column. Its last value repeats, so that every batch is whole.
fn padded(rows: usize) -> usize {
    rows.next_multiple_of(LARGEST_BATCH)
}

/// A batch of rows of a walker's data.
struct RowBatch<'w, W: Walker> {
    walker: &'w W,
    first_row: Index<W>,
    column_length: usize,
}

impl<W: Walker> Columns<W::Real> for RowBatch<'_, W> {
    #[inline(always)]
    fn batch(&self, column: usize) -> impl Fn(usize) -> W::Real {
        self.walker.data_batch(self.first_row + column * self.column_length)
    }
}

/// Computes some outputs, doing once all that doesn't depend on the row.
#[derive(Clone, Debug)]
pub struct Program {
    once: Tape,
    leaves: Vec<OnceLeaf>,
    outputs: usize,
    rows: usize,
    spare_rows: usize,
}

impl Program {
    /// The program of `outputs` over this many `rows`, and the data that its walker must hold.
    pub fn new(outputs: &[Node<'_>], rows: usize) -> (Self, Vec<f64>) {
        let mut planner = Planner { outputs: outputs.to_vec(), columns: Vec::new(), spare_rows: 0 };
        let mut loops: Vec<(Id, RowLoop)> = Vec::new();
        // A loop adds outputs, which may depend on other sums.
        while let Some((id, term)) = sums_in(&planner.outputs).find(|(id, _)| loops.iter().all(|known| known.0 != *id))
        {
            loops.push((id, planner.row_loop(term)));
        }
        let mut leaves = Vec::new();
        let once = Tape::with_leaves(&planner.outputs, |node| {
            leaves.push(match node.entry().item {
                Item::Input(position) => OnceLeaf::Input(position),
                _ => OnceLeaf::Sum(loops.iter().find(|known| known.0 == node.id)?.1.clone()),
            });
            Some(Leaf::Loaded(leaves.len() - 1))
        });

        let columns: Vec<_> = planner.columns.iter().filter_map(|column| column.known()).collect();
        // Column by column, so that the neighbouring threads of a GPU read neighbouring values.
        let data =
            columns.iter().flat_map(|column| (0..padded(rows)).map(move |row| column[row.min(rows - 1)])).collect();
        let spare_rows = planner.spare_rows;
        (Self { once, leaves, outputs: outputs.len(), rows, spare_rows }, data)
    }

    /// The outputs, for inputs in the walker's rows from `first_input` on.
    #[inline(always)]
    pub fn evaluate<W: Walker>(&self, walker: &mut W, first_input: usize, first_spare_row: usize) -> Vec<W::Real> {
        let once = self.once.registers(walker.constant(0.0));
        once.run(
            #[inline(always)]
            |leaf, value| {
                value[0].set(match &self.leaves[leaf] {
                    OnceLeaf::Input(position) => walker.get(first_input + position),
                    OnceLeaf::Sum(sum) => self.sum(
                        walker,
                        sum,
                        first_spare_row,
                        #[inline(always)]
                        |output| once.output(output, 0),
                    ),
                });
            },
        );
        (0..self.outputs).map(|output| once.output(output, 0)).collect()
    }

    #[inline(always)]
    fn sum<W: Walker>(
        &self,
        walker: &mut W,
        sum: &RowLoop,
        spare: usize,
        output: impl Fn(usize) -> W::Real,
    ) -> W::Real {
        for Gather { outputs, first_spare_row, .. } in &sum.gathers {
            for (offset, &option) in outputs.iter().enumerate() {
                walker.set(spare + first_spare_row + offset, output(option));
            }
        }
        let term = Registers::<_, true>::new(&sum.term, walker.constant(0.0), output);
        self.sum_terms(walker, &term, &sum.gathers, spare)
    }

    #[inline(always)]
    fn sum_terms<W: Walker>(
        &self,
        walker: &W,
        term: &Registers<'_, W::Real, true>,
        gathers: &[Gather],
        spare: usize,
    ) -> W::Real {
        walker.constant(0.0).out_of_line(
            #[inline(always)]
            || {
                walker.sum_batches(
                    self.rows,
                    #[inline(always)]
                    |first_row, length| {
                        let rows = RowBatch { walker, first_row, column_length: padded(self.rows) };
                        term.run_on(
                            &rows,
                            #[inline(always)]
                            |leaf, values| {
                                let Gather { first_spare_row, column, .. } = gathers[leaf];
                                let options = rows.batch(column);
                                for (row, value) in values.iter().enumerate() {
                                    value.set(walker.get(options(row).to_index() + (spare + first_spare_row)));
                                }
                            },
                        );
                        term.total(0, length)
                    },
                )
            },
        )
    }
}

/// A program whose first two outputs are a log prior and a log-likelihood.
impl Density for Program {
    #[inline(always)]
    fn at<W: Walker>(&self, walker: &mut W, rows: DensityRows) -> LogDensity<W::Real> {
        let outputs = self.evaluate(walker, rows.point, rows.spare);
        LogDensity { prior: outputs[0], likelihood: outputs[1] }
    }

    fn needs(&self) -> Needs {
        let terms =
            || self.leaves.iter().filter_map(|leaf| if let OnceLeaf::Sum(sum) = leaf { Some(&sum.term) } else { None });
        let operations = 4 * self.once.operations() + self.rows * terms().map(Tape::operations).sum::<usize>();
        Needs { operations: operations + 50, items: self.rows, iterations: self.rows * terms().count(), sums: 0 }
    }

    fn spare_rows(&self) -> usize {
        self.spare_rows
    }
}

struct Planner<'g> {
    outputs: Vec<Node<'g>>,
    columns: Vec<Node<'g>>,
    spare_rows: usize,
}

impl<'g> Planner<'g> {
    fn row_loop(&mut self, term: Node<'g>) -> RowLoop {
        let mut gathers = Vec::new();
        let term = Tape::with_leaves(&[term], |node| match node.entry().item {
            _ if !node.varies_by_row() => Some(Leaf::Fixed(position_in(&mut self.outputs, node))),
            Item::Column(_) => Some(Leaf::Column(position_in(&mut self.columns, node))),
            Item::Gather { options, column } => {
                gathers.push(Gather {
                    outputs: options.iter().map(|&id| position_in(&mut self.outputs, node.graph.node(id))).collect(),
                    first_spare_row: self.spare_rows,
                    column: position_in(&mut self.columns, node.graph.node(column)),
                });
                self.spare_rows += options.len();
                Some(Leaf::Loaded(gathers.len() - 1))
            }
            _ => None,
        });
        RowLoop { term, gathers }
    }
}

pub(super) fn position_in<'g>(list: &mut Vec<Node<'g>>, node: Node<'g>) -> usize {
    list.iter().position(|&known| known == node).unwrap_or_else(|| {
        list.push(node);
        list.len() - 1
    })
}

/// The sums that `outputs` use directly, each with its term.
fn sums_in<'g>(outputs: &[Node<'g>]) -> impl Iterator<Item = (Id, Node<'g>)> + use<'g> {
    let graph = outputs[0].graph;
    let mut pending: BTreeSet<Id> = outputs.iter().map(|output| output.id).collect();
    std::iter::from_fn(move || {
        loop {
            let id = pending.pop_last()?;
            match graph.node(id).entry().item {
                Item::Sum(term) => return Some((id, graph.node(term))),
                Item::Apply(_, arguments) => pending.extend(arguments),
                _ => {}
            }
        }
    })
}
