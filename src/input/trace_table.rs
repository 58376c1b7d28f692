//! Reads traces from a wide table, with a column per cell, or a long one, with a row per reading.

use std::collections::HashSet;

use super::divisions::{Divisions, undivided};
use super::long_table::{cell_columns, read_long, value_column};
use super::padding::unpad;
use super::sheet::Sheet;
use super::time_axis::TimeAxis;
use super::wide_table::read_wide;
use super::{Frame, Table, TimeUnit, Traces, cell_rows, measurements};
use crate::error::Result;

/// How to read a trace table, where the table doesn't say.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
pub struct TraceOptions {
    /// The column of times or frame numbers, by name or position from 1, or `none`
    #[arg(long, value_name = "COLUMN")]
    pub time_column: Option<String>,
    /// In a long table, the column that names the cell, or several that do so together
    #[arg(long, value_name = "COLUMN,...")]
    pub cell_column: Option<String>,
    /// In a long table, the column of readings. In a wide one with several measurements of each cell, the one to use
    #[arg(long, value_name = "COLUMN")]
    pub value_column: Option<String>,
    /// The time between frames, where the table has frame numbers or no time [default: 1]
    #[arg(long, value_name = "STEP", allow_negative_numbers = true)]
    pub dt: Option<f64>,
    /// The unit of all times and rates. A table that names another unit is converted
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// When production starts, on the table's clock. Earlier frames are left out [default: 0]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub induction_time: Option<f64>,
    /// The last time used, on the table's clock
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub until: Option<f64>,
    /// What to do with a track that splits or halves
    #[arg(long, value_enum, default_value_t)]
    pub divisions: Divisions,
}

/// The traces in `table`, and a sentence on how it was understood.
pub fn read_traces(table: &Table, options: &TraceOptions) -> Result<(Traces, String)> {
    read_upright(table, options, |table, options| {
        let axis = TimeAxis::new(table, options)?;
        let mut remarks = Vec::from_iter(table.remarks.iter().cloned().chain(axis.remark()));
        // Under `time,cell` is the trace of a single cell.
        let (mut tracks, layout) = match cell_columns(table, &axis, options, |_| table.width > 2)? {
            Some(cell) => {
                let value = value_column(table, &axis, &cell, options)?;
                let names = Vec::from_iter(cell.iter().map(|&column| table.describe(column))).join(" and ");
                let layout = format!("cells from {names}, values from {}", table.describe(value));
                (read_long(table, &axis, &cell, value, &mut remarks)?, layout)
            }
            None if options.value_column.is_some() && !measurements::are_several(table) => {
                return Err(table.fault("--value-column needs --cell-column here"));
            }
            None if axis.column.is_none() && looks_long(table) => {
                let cause = "this looks like a row per reading; give --cell-column, --time-column and --value-column";
                return Err(table.fault(cause));
            }
            None => (read_wide(table, &axis, options, &mut remarks)?, "a column per cell".into()),
        };
        let layout = match axis.column {
            _ if table.table.is_transposed() => "a row per cell, a column per frame".into(),
            Some(column) => format!("{layout}, times from {}", table.describe(column)),
            None => format!("{layout}, a row per frame"),
        };
        unpad(std::slice::from_mut(&mut tracks), &mut remarks);
        let place = || table.table.source().place();
        let mut cells = undivided(tracks, options.divisions, true, place(), &mut remarks)?;
        drop_short(std::slice::from_mut(&mut cells), &mut remarks);
        let traces = Traces::new(cells, axis.unit).map_err(|cause| place().error(cause))?;
        Ok((traces, [vec![layout], remarks].concat().join("; ")))
    })
}

/// Gives `read` the table with its frames in rows and its header found, and the options that then apply.
pub(super) fn read_upright<T>(
    table: &Table,
    options: &TraceOptions,
    read: impl FnOnce(&Sheet<'_>, &TraceOptions) -> Result<T>,
) -> Result<T> {
    let mut sheet = Sheet::new(table)?;
    if let Some(transposed) = cell_rows::transposed(&sheet, options)? {
        let mut upright = Sheet::new(&transposed)?;
        upright.remarks.append(&mut sheet.remarks);
        return read(&upright, &TraceOptions { cell_column: None, ..options.clone() });
    } else if options.cell_column.is_none() {
        sheet.find_numbered_cells()?;
    }
    read(&sheet, options)
}

/// Leaves out the cells that have under two readings of each of the `species`, unless all do.
pub(super) fn drop_short(species: &mut [Vec<(String, Vec<Frame>)>], remarks: &mut Vec<String>) {
    let short = species[0].iter().filter(|(_, frames)| frames.len() < 2).count();
    if (1..species[0].len()).contains(&short) {
        species.iter_mut().for_each(|cells| cells.retain(|(_, frames)| frames.len() > 1));
        remarks.push(format!("cells left out for having under two readings in the window: {short}"));
    }
}

/// Whether the first two of three columns list each pair of a cell and a time about once.
fn looks_long(table: &Sheet<'_>) -> bool {
    let distinct = |column| table.body().map(|line| line.field(column)).collect::<HashSet<_>>().len();
    let pairs = || table.body().map(|line| (line.field(0), line.field(1))).collect::<HashSet<_>>().len();
    table.width == 3 && distinct(0) * distinct(1) <= 2 * table.rows() && pairs() == table.rows() && table.rows() > 3
}
