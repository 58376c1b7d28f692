//! Runs a tape. Each step works on a batch that stays in the processor's registers, so few results touch memory.

use std::cell::Cell;

use super::Tape;
use super::operations::Batchwise;
use super::tape::{Operand, Shared, Step, Stretch};
use crate::math::{LARGEST_BATCH, Real};

/// The data that a batch of rows reads.
pub(super) trait Columns<R> {
    /// The values of a column, by their place in the batch.
    fn batch(&self, column: usize) -> impl Fn(usize) -> R;
}

struct NoColumns;

impl<R> Columns<R> for NoColumns {
    #[inline(always)]
    fn batch(&self, _: usize) -> impl Fn(usize) -> R {
        |_| unreachable!("only the terms of a program read columns")
    }
}

/// Where a [`Tape`] is run: on one value at a time, or if `BATCHED` on [`Real::BATCH`] of them.
pub struct Registers<'t, R, const BATCHED: bool = false> {
    tape: &'t Tape,
    like: R,
    shared: Vec<R>,
    cells: Vec<Cell<R>>,
}

impl Tape {
    /// Room to run on single values. `like` is any value of the evaluator.
    #[inline(always)]
    pub fn registers<R: Real>(&self, like: R) -> Registers<'_, R> {
        Registers::new(self, like, |_| like)
    }
}

impl<'t, R: Real, const BATCHED: bool> Registers<'t, R, BATCHED> {
    const WIDTH: usize = if BATCHED { R::BATCH } else { 1 };

    /// Gives each `fixed` leaf the value at its position.
    #[inline(always)]
    pub(super) fn new(tape: &'t Tape, like: R, fixed: impl Fn(usize) -> R) -> Self {
        let mut shared = vec![like; tape.shared.len()];
        for (value, source) in shared.iter_mut().zip(&tape.shared) {
            *value = match *source {
                Shared::Constant(constant) => like.constant(constant),
                Shared::Fixed(position) => fixed(position),
            };
        }
        Self { tape, like, shared, cells: vec![Cell::new(like); tape.registers as usize * Self::WIDTH] }
    }

    /// Runs the tape once. `load` fills in the values of the leaf at a position.
    #[inline(always)]
    pub fn run(&self, load: impl FnMut(usize, &[Cell<R>])) {
        self.run_with(
            load,
            #[inline(always)]
            |steps| self.take_steps_out_of_line(steps),
        );
    }

    /// The same for a tape that reads `columns`. Its code is long, and all of it goes into the caller.
    #[inline(always)]
    pub(super) fn run_on(&self, columns: &impl Columns<R>, load: impl FnMut(usize, &[Cell<R>])) {
        self.run_with(
            load,
            #[inline(always)]
            |steps| self.take_steps(steps, columns),
        );
    }

    #[inline(always)]
    fn run_with(&self, mut load: impl FnMut(usize, &[Cell<R>]), take: impl Fn(&[Step])) {
        for Stretch { load: leaf, steps } in &self.tape.stretches {
            if let Some((position, register)) = *leaf {
                load(position, register_of::<R, BATCHED>(&self.cells, register));
            }
            if !steps.is_empty() {
                take(steps);
            }
        }
    }

    #[inline(always)]
    fn take_steps_out_of_line(&self, steps: &[Step]) {
        self.like.out_of_line(
            #[inline(always)]
            || self.take_steps(steps, &NoColumns),
        );
    }

    #[inline(always)]
    fn take_steps(&self, steps: &[Step], columns: &impl Columns<R>) {
        let (shared, cells, operands) = (&self.shared[..], &self.cells[..], [Operand::Shared(0); 2]);
        let mut hand = Hand::<R, _, BATCHED> { values: [self.like; _], shared, cells, columns, operands };
        for step in steps {
            hand.step(step);
        }
    }

    /// One value of an output. It can be read from the step that computes it onwards.
    #[inline(always)]
    pub fn output(&self, output: usize, index: usize) -> R {
        match self.tape.outputs[output] {
            Operand::Register(register) => self.cells[register as usize * Self::WIDTH + index].get(),
            Operand::Shared(position) => self.shared[position as usize],
            Operand::Column(_) => unreachable!("the sum of a column is worked out beforehand"),
        }
    }

    /// The sum of the first `length` values of an output that differs between rows.
    #[inline(always)]
    pub(super) fn total(&self, output: usize, length: usize) -> R {
        let Operand::Register(register) = self.tape.outputs[output] else {
            unreachable!("any other sum is worked out beforehand")
        };
        let values = register_of::<R, BATCHED>(&self.cells, register);
        let mut total = values[0].get();
        for (index, value) in values.iter().enumerate().skip(1) {
            if index < length {
                total = total + value.get();
            }
        }
        total
    }
}

#[inline(always)]
fn register_of<R: Real, const BATCHED: bool>(cells: &[Cell<R>], register: u32) -> &[Cell<R>] {
    let width = Registers::<R, BATCHED>::WIDTH;
    &cells[register as usize * width..][..width]
}

/// The batch in hand, and what the present step can reach.
struct Hand<'a, R, C, const BATCHED: bool> {
    values: [R; LARGEST_BATCH],
    shared: &'a [R],
    cells: &'a [Cell<R>],
    columns: &'a C,
    operands: [Operand; 2],
}

/// Repeats `$body` for each `$index` of the batch. A loop that the compiler chose to keep would put the hand in memory.
macro_rules! unrolled {
    ($index:ident => $body:expr) => { unrolled!($index => $body; 0 1 2 3 4 5 6 7) };
    ($index:ident => $body:expr; $($each:literal)*) => {{
        $(if const { $each < Registers::<R, BATCHED>::WIDTH } {
            let $index = $each;
            $body
        })*
    }};
}

const _: () = assert!(LARGEST_BATCH == 8, "`unrolled` lists the indices");

/// Compiles `$body` for each kind of operand, with `$value` giving its values by index.
macro_rules! with_operand {
    ($hand:ident, $value:ident = $operand:expr => $body:expr) => {
        match $operand {
            Operand::Register(register) => {
                let cells = register_of::<R, BATCHED>($hand.cells, register);
                let $value = |index: usize| cells[index].get();
                $body
            }
            Operand::Shared(position) => {
                let shared = $hand.shared[position as usize];
                let $value = |_: usize| shared;
                $body
            }
            Operand::Column(column) => {
                let $value = $hand.columns.batch(column as usize);
                $body
            }
        }
    };
}

impl<R: Real, C: Columns<R>, const BATCHED: bool> Hand<'_, R, C, BATCHED> {
    #[inline(always)]
    fn step(&mut self, step: &Step) {
        if let Some(operand) = step.take {
            with_operand!(self, first = operand => unrolled!(at => self.values[at] = first(at)));
        }
        self.operands = step.operands;
        step.op.apply_to_batch(self);
        if let Some(register) = step.keep {
            let cells = register_of::<R, BATCHED>(self.cells, register);
            unrolled!(at => cells[at].set(self.values[at]));
        }
    }
}

impl<R: Real, C: Columns<R>, const BATCHED: bool> Batchwise<R> for Hand<'_, R, C, BATCHED> {
    #[inline(always)]
    fn apply<const ARGUMENTS: usize>(&mut self, operation: impl Fn([R; 3]) -> R) {
        let values = &mut self.values;
        if const { ARGUMENTS == 1 } {
            unrolled!(at => values[at] = operation([values[at]; 3]));
        } else {
            with_operand!(self, second = self.operands[0] => if const { ARGUMENTS == 2 } {
                unrolled!(at => values[at] = operation([values[at], second(at), values[at]]));
            } else {
                with_operand!(self, third = self.operands[1] => {
                    unrolled!(at => values[at] = operation([values[at], second(at), third(at)]));
                });
            });
        }
    }
}
