//! Reads a death rate for each cell, by cell name or in the cells' order.

use std::collections::HashMap;

use super::long_table::CELL_NAMES;
use super::{Headed, Line, Table};
use crate::error::Result;

const RATE_NAMES: &[&str] = &["death", "deathrate", "dilution", "dilutionrate", "rate", "b"];

/// The rate of each of `cells`. The file is one column, one row, or a column of names and one of rates.
pub fn read_death_rates(table: &Table, cells: &[String]) -> Result<Vec<f64>> {
    let headed = Headed::new(table)?;
    let rate_columns = headed.columns_named(RATE_NAMES);
    let first = table.line(table.lines().len() - headed.rows());
    let is_one_row = headed.rows() == 1 && (cells.len() > 1 || headed.width == 1);
    let entries: Vec<(&str, Line<'_>, usize)> = match (headed.width, &rate_columns[..]) {
        (1, _) => headed.body().map(|line| ("", line, 0)).collect(),
        (width, _) if is_one_row => (0..width).map(|column| (headed.name(column), first, column)).collect(),
        (_, &[column]) => {
            let lists_cells = |&other: &usize| other != column && cells.iter().any(|cell| cell == first.field(other));
            let names =
                headed.columns_named(CELL_NAMES).first().copied().or_else(|| (0..headed.width).find(lists_cells));
            // Names in front of the rates must match, or the rates could land on the wrong cells.
            let names = names.or((column > 0).then_some(0));
            headed.body().map(|line| (names.map_or("", |names| line.field(names)), line, column)).collect()
        }
        (2, _) => headed.body().map(|line| (line.field(0), line, 1)).collect(),
        _ => {
            let cause = format!("expected a column of cells and one named \"death\"; {}", headed.listing());
            return Err(table.source().place().error(cause));
        }
    };
    let are_named = entries.iter().any(|(name, ..)| !name.is_empty());
    if entries.len() < cells.len() || entries.len() > cells.len() && !are_named {
        let cause = format!("has {} death rates, but the traces have {} cells", entries.len(), cells.len());
        return Err(table.source().place().error(cause));
    }

    let rate = |&(_, line, column): &(&str, Line<'_>, usize)| match line.required_number(column, "death rate")? {
        rate if rate < 0.0 => {
            Err(line.place(column).error(format!("a death rate can't be negative, and this is {rate}")))
        }
        rate => Ok(rate),
    };
    if !are_named {
        return entries.iter().map(rate).collect();
    }
    let by_name: HashMap<&str, _> = entries.iter().map(|entry| (entry.0, entry)).collect();
    if let Some(&(name, line, column)) = entries.iter().find(|entry| !std::ptr::eq(by_name[entry.0], *entry)) {
        return Err(line.place(column).error(format!("cell {name:?} has a second rate further on")));
    }
    let unlisted = |cell: &String| {
        let cause = format!(
            "has no rate for cell {cell:?}; name the cells as the traces do, or give the rates alone, in order"
        );
        table.source().place().error(cause)
    };
    cells.iter().map(|cell| rate(by_name.get(cell.as_str()).ok_or_else(|| unlisted(cell))?)).collect()
}
