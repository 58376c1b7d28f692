//! SoftMax Pro's export: a section per plate, holding a plate-shaped grid for each time or a column per well.

use super::elapsed::TimeLabel;
use super::wells_across::Block;
use super::{Collector, join, titles};
use crate::error::Result;
use crate::input::{Line, Well};

/// From the field that says `Raw` to the one that lists the wavelengths.
const WAVELENGTHS_OFFSET: usize = 9;

pub(super) fn read(lines: &[Line<'_>], collector: &mut Collector) -> Result<()> {
    let mut plates = Vec::new();
    for (start, &heading) in lines.iter().enumerate() {
        if heading.field(0) != "Plate:" || heading.field(4) != "Kinetic" {
            continue;
        }
        let rest = &lines[start + 1..];
        let section = &rest[..rest.iter().take_while(|line| line.field(0) != "~End").count()];
        let names = channel_names(heading)?;
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let mut plate = Collector::default();
        if section.is_empty() {
            continue;
        } else if let Some(block) = Block::at(section, TimeLabel::MINUTES_AND_SECONDS)? {
            block.collect(&titles::by_restart(&block.times, &names, heading)?, &mut plate)?;
        } else {
            read_grids(heading, section, &names, &mut plate)?;
        }
        plates.push((heading.field(1).to_owned(), plate.finish()));
    }
    collector.extend(join(plates));
    Ok(())
}

/// The read mode with each wavelength, such as `Absorbance 600`.
fn channel_names(heading: Line<'_>) -> Result<Vec<String>> {
    let Some(raw) = heading.fields().position(|field| field == "Raw") else {
        return Err(heading.place(0).error("this plate holds no raw data; export it again with raw values"));
    };
    let mode = heading.field(5);
    let names = heading.field(raw + WAVELENGTHS_OFFSET).split_whitespace().map(|length| format!("{mode} {length}"));
    Ok(Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty()).unwrap_or_else(|| vec![mode.to_owned()]))
}

/// The grids of several wavelengths lie side by side, each with its own column numbers.
fn read_grids(heading: Line<'_>, section: &[Line<'_>], names: &[&str], plate: &mut Collector) -> Result<()> {
    let header = section[0];
    let numbered = |(column, field): (usize, &str)| Some((column, field.parse::<usize>().ok()?.checked_sub(1)?));
    let columns: Vec<(usize, usize)> = header.fields().enumerate().filter_map(numbered).collect();
    let numbers: Vec<f64> = columns.iter().map(|&(_, number)| number as f64).collect();
    let channels = titles::by_restart(&numbers, names, heading)?;
    // Rows have no letters, and an unread one is empty, so only line numbers tell which is which.
    let lines_per_row = header.number() - heading.number();

    let mut grid = None;
    for &line in &section[1..] {
        if !line.field(0).is_empty() {
            grid = Some((line.number(), TimeLabel::MINUTES_AND_SECONDS.require(line, 0)?));
        }
        let Some((first_line, seconds)) = grid else { return Err(line.place(0).error("the time is missing")) };
        let row = (line.number() - first_line) / lines_per_row;
        // The numbers that SoftMax derives from the readings follow them, under a header of their own.
        if line.field(0).is_empty() && columns.iter().all(|&(column, _)| line.field(column) == header.field(column)) {
            break;
        }
        for (&(column, number), channel) in columns.iter().zip(&channels) {
            let well = Well::at(row, number).ok_or_else(|| line.place(column).error("this lies outside any plate"))?;
            plate.add(channel, well, seconds, line, column)?;
        }
    }
    Ok(())
}
