//! Reads users' files, and says where and why one can't be used.

mod death_rates;
mod header;
mod number;
mod source;
mod table;
mod time_axis;
mod trace_table;
mod traces;
mod workbook;

pub use death_rates::read_death_rates;
pub use header::Headed;
pub use source::Source;
pub use table::{Line, Table};
pub use time_axis::TimeUnit;
pub use trace_table::{TraceOptions, read_traces};
pub use traces::{Frame, MAX_FRAMES, Traces};
