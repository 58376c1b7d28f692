//! Keeps apart the plates of a file that holds several.

use std::collections::HashSet;

use super::segments::Segment;
use super::titles::lone;
use crate::input::header::keyword;
use crate::input::{Channel, Line};

/// What a row or a column that names the plate is called.
pub(super) const PLATE_HEADINGS: &[&str] = &[
    "platenumber",
    "plateno",
    "platenr",
    "plateid",
    "plateidstacker",
    "platename",
    "plate",
    "barcode",
    "platebarcode",
];

/// The rows of each plate and its name, where rows such as Gen5's `Plate Number` name several.
pub(super) fn sections<'a, 'b>(lines: &'b [Line<'a>]) -> Vec<(Option<&'a str>, &'b [Line<'a>])> {
    let naming = |row: usize| {
        let mut fields = lines[row].fields().filter(|field| !field.is_empty());
        match (fields.next()?, fields.next(), fields.next()) {
            (heading, Some(name), None) => Some((keyword(heading), name, row)),
            // Directly above a block, `Plate 2` is the title of its channel.
            (name, None, _) if lines.get(row + 1).copied().and_then(lone).is_some() => {
                let word = keyword(name);
                word.strip_prefix("plate")?.parse::<u32>().ok().map(|_| ("plate".into(), name, row))
            }
            _ => None,
        }
    };
    let rows = Vec::from_iter((0..lines.len()).filter_map(naming));
    for heading in PLATE_HEADINGS {
        let starts = Vec::from_iter(rows.iter().filter(|(word, ..)| word == heading));
        if starts.iter().any(|(_, name, _)| *name != starts[0].1) {
            let ends = starts.iter().map(|&&(.., row)| row).skip(1).chain([lines.len()]);
            let named = starts.iter().zip(ends).map(|(&&(_, name, row), end)| (Some(name), &lines[row..end]));
            return [(Some("unnamed"), &lines[..starts[0].2])].into_iter().chain(named).collect();
        }
    }
    vec![(None, lines)]
}

/// The channels of all `sheets`. These are separate plates if two have a channel of one name.
pub(super) fn of_sheets(sheets: Vec<(String, Segment)>) -> Vec<Channel> {
    let mut seen = HashSet::new();
    let all = || sheets.iter().flat_map(|(_, sheet)| &sheet.channels);
    let are_apart = !all().all(|channel| seen.insert((&channel.plate, &channel.name)));
    let has_several = are_apart || all().map(|channel| &channel.plate).collect::<HashSet<_>>().len() > 1;
    let mut channels = Vec::new();
    for (sheet, segment) in sheets {
        channels.extend(segment.channels.into_iter().map(|channel| {
            let plate = match channel.plate {
                Some(plate) if are_apart => format!("{sheet}/{plate}"),
                plate => plate.unwrap_or_else(|| sheet.clone()),
            };
            Channel { plate: has_several.then_some(plate), ..channel }
        }));
    }
    channels
}
