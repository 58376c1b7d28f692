//! Puts each well's readings in order of time, where a table's clock may start again.

use super::collector::{Collector, Entry, Listed};
use super::segments::{Joined, Segment};
use super::start_time::StartTime;
use crate::error::{Error, Result};
use crate::input::{Channel, Line, Well};
use crate::math::median;

/// The channels in a table of `lines`, plate by plate.
pub(super) fn in_order(collector: Collector<'_>, lines: &[Line<'_>], joined: &mut Joined) -> Result<Vec<Channel>> {
    let (mut rest, mut channels) = (collector.channels, Vec::new());
    while let Some(plate) = rest.first().map(|channel| channel.plate) {
        let own = Vec::from_iter(rest.extract_if(.., |channel| channel.plate == plate));
        let mut segments = segments(own, collector.is_unordered, lines)?.into_iter();
        let Some((mut run, _)) = segments.next() else { continue };
        for (next, first) in segments {
            // Where one start time heads both, it says nothing of the second.
            let is_dated = run.start.is_some() && run.start != next.start;
            let offset = if is_dated { run.dated_offset(&next) } else { Some(run.offset_without_pause(&next)) };
            let offset = offset.filter(|_| run.goes_on_in(&next)).ok_or_else(|| another_run(&first))?;
            run.append(next, offset);
            *joined = (*joined).max(if is_dated { Joined::ByStartTimes } else { Joined::WithoutPause });
        }
        channels.extend(run.channels);
    }
    Ok(channels)
}

/// One plate's stretches of time, each with its first entry.
fn segments<'a>(plate: Vec<Listed<'a>>, is_unordered: bool, lines: &[Line<'_>]) -> Result<Vec<(Segment, Entry<'a>)>> {
    let mut segments: Vec<(Segment, Entry<'a>)> = Vec::new();
    for Listed { plate, name, wells } in plate {
        let channel = Channel { plate: plate.map(str::to_owned), name, wells: Default::default() };
        for (well, entries) in wells {
            let runs = runs(entries, is_unordered, well, &channel.name)?;
            if segments.is_empty() {
                let start = |first: Entry<'_>| StartTime::above(lines, first.line.number());
                segments
                    .extend(runs.iter().map(|run| (Segment { start: start(run[0]), channels: Vec::new() }, run[0])));
            } else if runs.len() != segments.len() {
                let first = runs.get(1).map_or_else(|| segments[1].1, |run| run[0]);
                return Err(first.line.place(first.column).error(
                    "the clock starts again here, but not for all wells and channels; give each plate or run a file \
                     of its own",
                ));
            }
            for ((segment, _), run) in segments.iter_mut().zip(runs) {
                segment.channel(&channel).wells.insert(well, run.iter().map(|entry| entry.reading).collect());
            }
        }
    }
    Ok(segments)
}

/// A well's entries at rising times: in one run, or in one for each start of the clock.
fn runs<'a>(mut entries: Vec<Entry<'a>>, is_unordered: bool, well: Well, channel: &str) -> Result<Vec<Vec<Entry<'a>>>> {
    let time = |entry: &Entry<'_>| entry.reading.seconds;
    let runs = Vec::from_iter(entries.chunk_by(|one, next| time(one) < time(next)));
    let overlaps = |[one, next]: &[&[Entry<'_>]; 2]| {
        one.len() > 1 && time(&next[0]) <= time(&one[one.len() - 2]) && time(&next[next.len() - 1]) >= time(&one[0])
    };
    // The very same times are more likely another plate's, and are refused below.
    let is_repeat = |[one, next]: &[&[Entry<'_>]; 2]| one.iter().map(time).eq(next.iter().map(time));
    let overlap = runs.array_windows().find(|pair| overlaps(pair) && !is_repeat(pair));
    if let Some([_, second]) = overlap {
        let steps = runs.iter().flat_map(|run| run.array_windows()).map(|[one, next]| time(next) - time(one));
        let near_start = time(&entries[0]) + 2.0 * median(steps.collect());
        let fewest = if is_unordered { 3 } else { 2 };
        let start_over = runs.iter().all(|run| run.len() >= fewest && time(&run[0]) < near_start);
        if start_over {
            return Ok(runs.into_iter().map(<[_]>::to_vec).collect());
        } else if !is_unordered && 2 * entries.len() >= 5 * runs.len() {
            // In shuffled rows, times rise twice running on average.
            return Err(another_run(&second[0]));
        }
    }
    entries.sort_by(|one, other| time(one).total_cmp(&time(other)));
    match entries.array_windows().find(|[one, next]| time(one) == time(next)) {
        Some([_, second]) => Err(second.line.place(second.column).error(format!(
            "{well} is read twice at {} s in channel {channel:?}; give each plate or run a file of its own",
            time(second)
        ))),
        None => Ok(vec![entries]),
    }
}

fn another_run(first: &Entry<'_>) -> Error {
    first.line.place(first.column).error(
        "the clock goes back here, and the readings don't go on from where they were, so this may be another plate or \
         channel; give it a file of its own, or if it is the same run, let the times keep counting",
    )
}
