//! One film, as trackers, ImageJ and data frames arrange it.

use clap::Parser;
use lagwalk::error::Result;
use lagwalk::input::{TraceOptions, Traces, read_species, read_traces};

use crate::support::fixture;
use crate::trace_tables::{frames, table};

const CELLS: usize = 12;
const FRAMES: usize = 31;

fn options(flags: &str) -> TraceOptions {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: TraceOptions,
    }
    Flags::parse_from(["lagwalk"].into_iter().chain(flags.split_whitespace())).options
}

fn read(text: &str, flags: &str) -> Result<(Traces, String)> {
    read_traces(&table(text)?, &options(flags))
}

fn refusal(text: &str, flags: &str) -> String {
    read(text, flags).map(|(_, understood)| understood).expect_err(text).to_string()
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(fixture("traces").join(name)).unwrap()
}

fn all_frames(traces: &Traces) -> Vec<Vec<(f64, f64)>> {
    (0..traces.cells()).map(|cell| frames(traces, cell)).collect()
}

/// Each cell's times and values, with a frame every 2 min.
struct Film(Vec<Vec<(f64, f64)>>);

impl Film {
    fn new() -> Self {
        Self(all_frames(&read(&sample("background.csv"), "").unwrap().0))
    }

    /// In a heading or a field, `{c}` is the cell and `{f}` the frame, both from 0, and `{C}` and `{F}` are from 1.
    /// `{t}` is the time in minutes, `{s}` that in seconds, and `{v}` the value.
    fn fill(&self, pattern: &str, cell: usize, frame: usize) -> String {
        let ((time, value), c, f) = (self.0[cell][frame], cell as f64, frame as f64);
        let numbers =
            [('c', c), ('C', c + 1.0), ('f', f), ('F', f + 1.0), ('t', time), ('s', 60.0 * time), ('v', value)];
        numbers
            .iter()
            .fold(pattern.into(), |text, (key, number)| text.replace(&format!("{{{key}}}"), &number.to_string()))
    }

    /// A row per frame. The header and the rows each have a start, and then a part for each cell.
    fn wide(&self, header: [&str; 2], row: [&str; 2]) -> String {
        let line = |[start, each]: [&str; 2], frame| {
            self.fill(start, 0, frame) + &Vec::from_iter((0..CELLS).map(|cell| self.fill(each, cell, frame))).join(",")
        };
        (0..FRAMES).fold(line(header, 0), |text, frame| text + "\n" + &line(row, frame))
    }

    /// Likewise, with a row per cell.
    fn in_rows(&self, header: [&str; 2], start: &str) -> String {
        let line = |[start, each]: [&str; 2], cell| {
            self.fill(start, cell, 0) + &Vec::from_iter((0..FRAMES).map(|frame| self.fill(each, cell, frame))).join(",")
        };
        let top = if header[1].is_empty() { String::new() } else { line(header, 0) };
        (0..CELLS).fold(top, |text, cell| text + "\n" + &line([start, "{v}"], cell))
    }

    fn long(&self, header: &str, row: impl Fn(usize, usize) -> String) -> String {
        let readings = (0..CELLS).flat_map(|cell| (0..FRAMES).map(move |frame| (cell, frame)));
        readings.fold(header.into(), |text, (cell, frame)| text + "\n" + &self.fill(&row(cell, frame), cell, frame))
    }

    /// Checks that `text` gives this film, both as cells and as the one species of a network.
    fn assert_in(&self, text: &str, flags: &str) -> String {
        let top = Vec::from_iter(text.lines().take(3)).join("\n");
        let (traces, understood) = read(text, flags).unwrap_or_else(|error| panic!("{error}\n{top}"));
        assert!(all_frames(&traces) == self.0, "{understood}\n{top}");
        // Reactions may make a count jump and fall.
        if !understood.contains("values from") && !understood.contains("debris") {
            let (species, _) = read_species(&table(text).unwrap(), &["P".into()], &options(flags)).unwrap();
            assert!(species == [traces], "{top}");
        }
        understood
    }
}

#[test]
fn of_several_measurements_of_each_cell_one_is_read() {
    let film = Film::new();
    let imagej = film.wide([" ,", "Area{C},Mean{C},Min{C},Max{C}"], ["{F},", "200,{v},7,9000"]);
    assert!(film.assert_in(&imagej, "--dt 2").contains(r#"the "Mean" columns are used, and 36 others left out"#));
    film.assert_in(&imagej.replace(',', "\t"), "--dt 2 --induction-time 2");
    film.assert_in(&film.wide([" ,", "Mean{C}"], ["{F},", "{v}"]), "--dt 2");
    film.assert_in(&film.wide([" ,Label,", "Mean(roi {c}),IntDen(roi {c})"], ["{F},a.tif:{F},", "{v},3"]), "--dt 2");
    film.assert_in(&film.wide(["time,", "c{c}_area,c{c}_intensity"], ["{t},", "200,{v}"]), "");
    assert!(
        refusal(" ,Mean1,Ch1\n1,90,1\n2,7,2\n3,95,1", "").contains("line 3, column 3: this row is of another channel")
    );
    let colours = film.wide(["time,", "RFP_{c},GFP_{c}"], ["{t},", "5,{v}"]);
    assert!(refusal(&colours, "").contains(r#"the measurements "RFP", "GFP"; choose one with --value-column"#));
    film.assert_in(&colours, "--value-column gfp");
}

#[test]
fn row_numbers_are_neither_a_cell_nor_times_from_one() {
    let film = Film::new();
    for name in ["", "Unnamed: 0", "index", "X", "...1", "Nr."] {
        film.assert_in(&film.wide([&format!("{name},time,"), "c{c}"], ["{F},{t},", "{v}"]), "");
    }
    film.assert_in(&film.wide(["Unnamed: 0.1,Unnamed: 0,time,", "c{c}"], ["{f},{s},{t},", "{v}"]), "");
    film.assert_in(&film.wide(["idx,dish,time,", "c{c}"], ["{s},3,{t},", "{v}"]), "");
    film.assert_in(&film.wide(["frame,Elapsed (ms),", "c{c}"], ["{f},{s}000,", "{v}"]), "--dt 2");
    film.assert_in(&film.wide(["Unnamed: 0,", "c{c}"], ["{f},", "{v}"]), "--dt 2");
    let from_r = film.wide([",", "V{C}"], ["{F},", "{v}"]);
    for flags in ["", "--dt 2", "--dt 2 --time-column 1"] {
        assert!(refusal(&from_r, flags).contains("give --induction-time"), "{flags}");
    }
    film.assert_in(&from_r, "--dt 2 --induction-time 2");
    film.assert_in(&from_r, "--dt 2 --time-column none");
}

#[test]
fn cells_may_be_in_rows() {
    let film = Film::new();
    for (header, start, flags) in [
        ([",", "{f}"], "{c},", "--dt 2"),
        (["", "{f}"], "", "--dt 2"),
        (["", "{t}"], "", ""),
        (["", ""], "", "--dt 2"),
        (["", ""], "c{c},", "--dt 2"),
        (["cell,", "{t}"], "c{c},", ""),
        (["cell,", "{t}"], "c{c},", "--cell-column cell"),
        (["track_id,strain,", "t{f}"], "{C}0,wt,", "--dt 2"),
        (["Time (s),", "{s}"], "c{c},", "--time-unit min"),
        (["name,", "{t} min"], "c{c},", ""),
        (["who,", "{t}"], "{C},", "--cell-column 1"),
    ] {
        assert!(film.assert_in(&film.in_rows(header, start), flags).contains("a row per cell"), "{header:?}");
    }
    assert!(film.assert_in(&film.wide([",", "{c}"], ["{f},", "{v}"]), "--dt 2").contains("a column per cell"));
    let mistyped = film.in_rows(["cell,", "{t}"], "c{c},").replacen("103.5", "1O3.5", 1);
    assert!(refusal(&mistyped, "").contains("line 3, column 3: \"1O3.5\" is not a number"));

    let mut sorted = film;
    sorted.0.sort_by(|one, other| one[FRAMES - 1].1.total_cmp(&other[FRAMES - 1].1));
    sorted.assert_in(&sorted.wide([",", "{c}"], ["{f},", "{v}"]), "--dt 2");
    let unclear = sorted.in_rows([",", "{f}"], "{c},");
    assert!(refusal(&unclear, "--dt 2").contains("give --cell-column 1"));
    sorted.assert_in(&unclear, "--dt 2 --cell-column 1");
}

#[test]
fn a_first_row_of_track_numbers_is_a_header() {
    let film = Film::new();
    let body = film.wide(["", "#"], ["", "{v}"]);
    let under = |ids: &str| format!("{ids}{}", &body[body.find('\n').unwrap()..]);
    for ids in ["11,14,23,38,59,86,119,158,203,254,311,374", "907,14,523,38,759,86,419,658,203,854,311,974"] {
        film.assert_in(&under(ids), "--dt 2");
        assert_eq!(read(&under(ids), "").unwrap().0.names().join(","), ids);
    }
    film.assert_in(&film.wide([",", "{C}7"], ["{t},", "{v}"]), "");
    let (counts, _) = read("11,14,23,38\n0,0,0,0\n0,1,0,0\n3,10,1,0", "").unwrap();
    assert_eq!(frames(&counts, 1), [(0.0, 0.0), (1.0, 1.0), (2.0, 10.0)]);
    assert!(
        refusal("23,14,38,11\n0,0,0,0\n0,1,0,0\n3,10,1,0", "").contains("line 1, column 1: this row may be the cells'")
    );
    assert_eq!(read("23,14,38,11\n22,15,40,11\n28,19,41,15", "").unwrap().0.frames(), 12);
}

#[test]
fn tracks_that_are_numbered_afresh_in_each_position_stay_apart() {
    let film = Film::new();
    let numbered = |cell: usize, _| format!("{},{},{{t}},{{v}}", cell / 4 + 1, cell % 4 + 1);
    for name in ["position", "Metadata_Well", "FOV"] {
        let text = film.long(&format!("{name},track_id,time_min,intensity"), numbered);
        film.assert_in(&text, "");
        assert_eq!(read(&text, "").unwrap().0.names()[6], "2/3");
    }
    // The stage takes a quarter of a minute to move on.
    let delay = |cell: usize| 0.25 * (cell / 4) as f64;
    let later =
        |(cell, frames): (usize, &Vec<_>)| frames.iter().map(|&(time, value)| (time + delay(cell), value)).collect();
    let stamped = Film(film.0.iter().enumerate().map(later).collect());
    stamped.assert_in(&stamped.long("position,track_id,time_min,intensity", numbered), "");
    for film in [&film, &stamped] {
        let text = film.long("Stelle,track_id,time_min,intensity", numbered);
        for flags in ["", "--cell-column track_id", "--divisions truncate"] {
            assert!(refusal(&text, flags).contains(r#"give --cell-column "Stelle,track_id""#), "{flags}");
        }
        film.assert_in(&text, "--cell-column Stelle,track_id");
        let (species, _) =
            read_species(&table(&text).unwrap(), &["intensity".into()], &options("--cell-column 1,2")).unwrap();
        assert!(all_frames(&species[0]) == film.0);
    }
    let drifting = |_, frame: usize| format!("{{c}},{},{},{{t}},{{v}}", frame / 10, frame * frame % 7);
    film.assert_in(&film.long("cell,position,pixels,time,intensity", drifting), "");

    let lineages = "well,cell,parent,time,value\nA1,1,,0,0\nA1,1,,1,8\nA1,2,1,2,4\nA1,2,1,3,5\nA2,2,1,0,0\nA2,2,1,1,3";
    assert_eq!(read(lineages, "--divisions truncate").unwrap().0.names(), ["A1/1", "A2/2"]);
}

#[test]
fn a_coordinate_is_not_the_reading() {
    let film = Film::new();
    for header in ["cell,time,x,y,mean_intensity", "cell,time,X,Y,GFP", "cell,time,area,y,intensity"] {
        film.assert_in(&film.long(header, |_, _| "{c},{t},99.5,51.1,{v}".into()), "");
    }
    let unclear = film.long("cell,time,x,y,ch2", |_, _| "{c},{t},99.5,51.1,{v}".into());
    assert!(refusal(&unclear, "").contains("--value-column"));
    film.assert_in(&film.long("cell,time,note,y", |_, _| "{c},{t},ok,{v}".into()), "");
}

#[test]
fn times_are_converted_from_the_tables_own_unit() {
    let film = Film::new();
    let seconds = film.wide(["Time (s),", "c{c}"], ["{s},", "{v}"]);
    assert!(film.assert_in(&seconds, "--time-unit min").contains("times converted from s to min"));
    let (traces, _) = read(&seconds, "--time-unit min --induction-time 4 --until 10").unwrap();
    assert_eq!((traces.window(), traces.time_unit()), ((0.0, 6.0), "min"));
    film.assert_in(&film.wide(["Zeit [ms],", "c{c}"], ["{s}000,", "{v}"]), "--time-column 1 --time-unit min");
    film.assert_in(&film.wide(["time,", "c{c}"], ["{t},", "{v}"]), "--time-unit h");
}

#[test]
fn debris_and_lost_focus_are_no_divisions() {
    let (traces, understood) = read(&sample("debris.csv"), "--divisions truncate").unwrap();
    assert_eq!(traces.frames(), 12 * 62 - 3);
    assert!(understood.contains(r#"debris or lost focus: "c5 at 2 to 4""#), "{understood}");

    let dimmed = |frames: std::ops::Range<usize>| {
        let mut film = Film::new();
        film.0[2][frames].iter_mut().for_each(|(_, value)| *value *= 0.5);
        (film.wide(["time,", "c{c}"], ["{t},", "{v}"]), film)
    };
    let (blurred, mut film) = dimmed(20..23);
    film.0[2].drain(20..23);
    film.assert_in(&blurred, "");
    for (cell, start) in [(0, 2), (1, 8), (5, 14), (7, 24)] {
        let mut film = Film::new();
        film.0[cell][start..start + 4].iter_mut().for_each(|(_, value)| *value += 1500.0);
        let with_debris = film.wide(["time,", "c{c}"], ["{t},", "{v}"]);
        film.0[cell].drain(start..start + 4);
        film.assert_in(&with_debris, "");
    }
    let (halved, film) = dimmed(20..FRAMES);
    assert!(refusal(&halved, "").contains("--divisions none"));
    film.assert_in(&halved, "--divisions none");
}

#[test]
fn zeros_that_pad_a_lost_track_are_left_out() {
    let (mut padded, mut rest) = (Film::new(), Film::new());
    for (cell, lost) in [(0, 21..FRAMES), (1, 30..FRAMES), (2, 0..3), (3, 10..13), (4, 3..FRAMES)] {
        padded.0[cell][lost.clone()].iter_mut().for_each(|(_, value)| *value = 0.0);
        rest.0[cell].drain(lost);
    }
    for flags in ["", "--divisions none", "--divisions truncate"] {
        let understood = rest.assert_in(&padded.wide(["time,", "c{c}"], ["{t},", "{v}"]), flags);
        assert!(understood.contains("a track is lost: 45, in 5 cells"), "{understood}");
    }
    rest.assert_in(&padded.long("cell,time,value", |_, _| "{c},{t},{v}".into()), "");

    assert_eq!(read("time,a,b\n0,0,0\n1,2,0\n2,3,0\n3,0,0\n4,0,0", "").unwrap().0.frames(), 10);
    let frames_of = |last_rows: &str| {
        let text = format!("time,M,P\n0,40,90\n1,42,95\n2,41,99\n3,43,104\n4,42,109\n5,43,113\n6,44,118\n{last_rows}");
        read_species(&table(text).unwrap(), &["M".into(), "P".into()], &options("")).unwrap().0[0].frames()
    };
    assert_eq!([frames_of("7,0,0\n8,0,0"), frames_of("7,0,120\n8,0,121")], [7, 9]);
}
