//! The sheets of an xlsx workbook, as tables of text.

use std::error::Error;
use std::io::{Cursor, Read};

use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::{Source, Table};
use crate::error::Result;

/// The most that a workbook may unpack to, and the most that its cells may take as text.
const MAX_EXPANDED_BYTES: u64 = 256 << 20;
/// What each column of a merged cell takes beside its text.
const MERGED_COLUMN_BYTES: usize = 64;
/// A smaller date is a time elapsed, which spreadsheets store as days since 1900.
const LONGEST_DURATION_DAYS: f64 = 366.0;

/// Whether `bytes` start as a zip archive does, whatever the file is called.
pub(super) fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// The visible sheets that hold anything, or the `wanted` one alone.
pub(super) fn read_sheets(source: &Source, bytes: &[u8], wanted: Option<&str>) -> Result<Vec<Table>> {
    let unreadable = |cause: Box<dyn Error>| source.place().error(format!("can't be read as xlsx: {cause}"));
    check_expansion(bytes).map_err(unreadable)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(|cause| unreadable(cause.into()))?;
    let is_chosen = |sheet: &&calamine::Sheet| match wanted {
        Some(wanted) => sheet.name.eq_ignore_ascii_case(wanted),
        None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
    };
    let names: Vec<String> = workbook.sheets_metadata().iter().filter(is_chosen).map(|it| it.name.clone()).collect();
    if let (Some(wanted), []) = (wanted, &names[..]) {
        return Err(source.place().error(format!("has no sheet {wanted:?}; it has {:?}", workbook.sheet_names())));
    }

    let mut room = MAX_EXPANDED_BYTES;
    let mut tables = Vec::new();
    for name in names {
        let mut table = Table::of_sheet(Source { sheet: Some(name.clone()), ..source.clone() });
        fill(&mut table, &mut workbook, &name, &mut room).map_err(unreadable)?;
        if table.lines().len() > 0 {
            tables.push(table);
        }
    }
    Ok(tables)
}

fn too_large() -> Box<dyn Error> {
    format!("it expands past the limit of {} MiB; save the table as CSV", MAX_EXPANDED_BYTES >> 20).into()
}

/// Unpacks everything once, since an archive may understate its sizes.
fn check_expansion(bytes: &[u8]) -> std::result::Result<(), Box<dyn Error>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let mut room = MAX_EXPANDED_BYTES;
    for index in 0..archive.len() {
        let size = std::io::copy(&mut archive.by_index(index)?.take(room + 1), &mut std::io::sink())?;
        room = room.checked_sub(size).ok_or_else(too_large)?;
    }
    Ok(())
}

/// Streams the cells, so that one stray cell far from the rest costs no memory.
fn fill(
    table: &mut Table,
    workbook: &mut Xlsx<Cursor<&[u8]>>,
    sheet: &str,
    room: &mut u64,
) -> std::result::Result<(), Box<dyn Error>> {
    let merged = workbook.merge_cells_by_sheet_name(sheet)?;
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut rows: Vec<(u32, Vec<(usize, String)>)> = Vec::new();
    let mut width = 0;
    while let Some(cell) = cells.next_cell()? {
        let ((row, column), text) = (cell.get_position(), as_text(cell.get_value()));
        if text.trim().is_empty() {
            continue;
        }
        *room = room.checked_sub(text.len() as u64).ok_or_else(too_large)?;
        width = width.max(column as usize + 1);
        match rows.last_mut() {
            Some((last, fields)) if *last == row => fields.push((column as usize, text)),
            _ => rows.push((row, vec![(column as usize, text)])),
        }
    }
    // Rows are padded to one length, as when a sheet is saved as CSV.
    *room = room.checked_sub((rows.len() * width * size_of::<u32>()) as u64).ok_or_else(too_large)?;
    let margin = rows.iter().flat_map(|(_, fields)| fields).map(|(column, _)| *column).min().unwrap_or(0);
    for (row, fields) in &rows {
        let mut padded = vec![""; width];
        fields.iter().for_each(|(column, text)| padded[*column] = text);
        table.push_row(*row as usize + 1, padded[margin..].iter().copied());
    }
    table.set_margin(margin);

    for Dimensions { start: (top, left), end: (bottom, right) } in merged {
        let fields = rows.binary_search_by_key(&top, |(row, _)| *row).map_or(&[][..], |at| &rows[at].1);
        let Ok(corner) = fields.binary_search_by_key(&(left as usize), |(column, _)| *column) else { continue };
        let text = fields[corner].1.trim();
        for column in left as usize..width.min(right as usize + 1) {
            *room = room.checked_sub((text.len() + MERGED_COLUMN_BYTES) as u64).ok_or_else(too_large)?;
            table.merge(column - margin, top as usize + 1..=bottom as usize + 1, text);
        }
    }
    Ok(())
}

fn as_text(value: &DataRef<'_>) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(moment) => moment_as_text(moment),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

fn moment_as_text(moment: &ExcelDateTime) -> String {
    if (0.0..LONGEST_DURATION_DAYS).contains(&moment.as_f64()) {
        let milliseconds = (moment.as_f64() * 86_400_000.0).round() as u64;
        let (minutes, seconds) = (milliseconds / 60_000, (milliseconds % 60_000) as f64 / 1000.0);
        format!("{}:{:02}:{seconds:02}", minutes / 60, minutes % 60)
    } else {
        let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
        format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
    }
}
