//! Users' formulas: parsed, checked, and turned into tapes that any evaluator can run.
//!
//! A [`Document`] holds the TOML text. A [`Scope`] resolves names and builds a [`Graph`] of
//! operations, folding all that depends on constants and data alone. A [`Tape`] is part of that
//! graph in the order of evaluation, and a [`Program`] adds the sums over rows.

mod arithmetic;
mod columns;
mod document;
mod functions;
mod graph;
mod law;
mod operations;
mod parameters;
mod parse;
mod program;
mod registers;
mod scope;
mod staged;
mod sums;
mod tape;
mod transforms;
mod value;
mod vectors;

pub use document::{Document, Formula, Outline, Section};
pub use graph::{Graph, Node};
pub use parameters::{ParameterSpace, Parameters};
pub use program::Program;
pub use registers::Registers;
pub use scope::Scope;
pub use staged::Staged;
pub use tape::Tape;
pub use value::{Checked, Value};
