//! SoftMax Pro's export: a section per plate, holding a plate-shaped grid for each time or a column per well.

use std::collections::HashSet;
use std::ops::Range;

use super::elapsed::TimeLabel;
use super::wells_across::Block;
use super::{Collector, titles};
use crate::error::Result;
use crate::input::{Line, Well};

/// From the field that says `Raw` to the one that lists the wavelengths, and to the first after the plate's size.
const WAVELENGTHS_OFFSET: usize = 9;
const EXCITATIONS_OFFSET: usize = 13;

pub(super) fn read<'a>(lines: &[Line<'a>], collector: &mut Collector<'a>) -> Result<()> {
    let mut plates = Vec::new();
    for (start, &heading) in lines.iter().enumerate() {
        if heading.field(0) != "Plate:" || heading.field(4) != "Kinetic" {
            continue;
        }
        let Some(raw) = heading.fields().position(|field| field == "Raw") else {
            return Err(heading.place(0).error("this plate holds no raw data; export it again with raw values"));
        };
        let rest = &lines[start + 1..];
        let section = &rest[..rest.iter().take_while(|line| line.field(0) != "~End").count()];
        plates.extend((!section.is_empty()).then(|| (heading, raw, section, channel_names(heading, raw))));
    }
    // A section has one read mode, so one plate may take several.
    let mut seen = HashSet::new();
    let is_one_plate = plates.iter().flat_map(|(.., names)| names).all(|name| seen.insert(name));
    for &(heading, raw, section, ref names) in &plates {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        if !is_one_plate {
            collector.plate = Some(heading.field(1));
        }
        match Block::at(section, TimeLabel::MINUTES_AND_SECONDS)? {
            Some(block) => block.collect(&titles::by_restart(&block.times, &names, heading)?, collector)?,
            None => read_grids(heading, rows_read(heading, raw), section, &names, collector)?,
        }
    }
    Ok(())
}

/// The read mode with each wavelength, such as `Absorbance 600`. Where two share an emission, the excitation is added,
/// and where that is the same too, a number.
fn channel_names(heading: Line<'_>, raw: usize) -> Vec<String> {
    let mode = heading.field(5);
    let lengths = || heading.field(raw + WAVELENGTHS_OFFSET).split_whitespace();
    let excitations = heading.field(raw + EXCITATIONS_OFFSET).split_whitespace();
    let namings: [Vec<String>; 3] = [
        lengths().map(|length| format!("{mode} {length}")).collect(),
        excitations.zip(lengths()).map(|(excitation, length)| format!("{mode} {excitation}/{length}")).collect(),
        (1..).zip(lengths()).map(|(number, length)| format!("{mode} {length} ({number})")).collect(),
    ];
    let tells_apart = |names: &Vec<String>| names.iter().collect::<HashSet<_>>().len() == lengths().count().max(1);
    namings.into_iter().find(tells_apart).unwrap_or_else(|| vec![mode.to_owned()])
}

/// The rows that were read, counted from 0. The heading's last two numbers are the first of them and their count.
fn rows_read(heading: Line<'_>, raw: usize) -> Option<Range<usize>> {
    let number = |column: usize| heading.field(column).parse::<u8>().ok().map(usize::from).filter(|&number| number > 0);
    let last = (raw + EXCITATIONS_OFFSET + 1..heading.width()).rfind(|&column| number(column).is_some())?;
    let first_row = number(last - 1)? - 1;
    Some(first_row..first_row + number(last)?)
}

/// The grids of several wavelengths lie side by side, each with its own column numbers.
fn read_grids<'a>(
    heading: Line<'a>,
    rows_read: Option<Range<usize>>,
    section: &[Line<'a>],
    names: &[&str],
    collector: &mut Collector<'a>,
) -> Result<()> {
    let [header, top, ..] = *section else { return Ok(()) };
    let numbered = |(column, field): (usize, &str)| Some((column, field.parse::<usize>().ok()?.checked_sub(1)?));
    let columns: Vec<(usize, usize)> = header.fields().enumerate().filter_map(numbered).collect();
    let numbers: Vec<f64> = columns.iter().map(|&(_, number)| number as f64).collect();
    let channels = titles::by_restart(&numbers, names, heading)?;
    let has_values = |line: Line<'_>| columns.iter().any(|&(column, _)| !line.field(column).is_empty());
    // Rows have no letters, and an unread one is empty, so only line numbers tell which is which.
    let lines_per_row = (header.number() - heading.number()).max(1);
    // The time stands beside row A, or beside the first row that was read. The empty rows above that may be gone.
    let row_of_time = match ((top.number() - header.number()) / lines_per_row, &rows_read) {
        (0 | 1, Some(rows)) if has_values(top) => rows.start,
        (rows_down, _) => rows_down.saturating_sub(1),
    };

    let mut grid = None;
    for &line in &section[1..] {
        if !line.field(0).is_empty() {
            grid = Some((line.number(), TimeLabel::MINUTES_AND_SECONDS.require(line, 0)?));
        }
        let Some((first_line, seconds)) = grid else { return Err(line.place(0).error("the time is missing")) };
        let row = row_of_time + (line.number() - first_line) / lines_per_row;
        // The numbers that SoftMax derives from the readings follow them, under a header of their own.
        let mut first_grid = columns.iter().zip(&channels).take_while(|(_, channel)| **channel == channels[0]);
        if line.field(0).is_empty() && first_grid.all(|(&(column, _), _)| line.field(column) == header.field(column)) {
            break;
        } else if has_values(line) && rows_read.as_ref().is_some_and(|rows| !rows.contains(&row)) {
            return Err(line.place(0).error(format!(
                "this would be row {} of the plate, which line {} says was not read; keep the export's empty lines as \
                 they were",
                row + 1,
                heading.number()
            )));
        }
        for (&(column, number), channel) in columns.iter().zip(&channels) {
            let well = Well::at(row, number).ok_or_else(|| line.place(column).error("this lies outside any plate"))?;
            collector.add(channel, well, seconds, line, column)?;
        }
    }
    Ok(())
}
