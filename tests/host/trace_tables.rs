//! Trace tables and death-rate files, clean, as people save them, and bad.

use lagwalk::error::Result;
use lagwalk::input::{Table, TimeUnit, TraceOptions, Traces, read_death_rates, read_traces};

use crate::support::fixture;

const CLEAN: &str = "time,cell1,cell2\n0,0,0\n1.5,2,0\n3,1200,4\n";

fn table(contents: impl AsRef<[u8]>) -> Result<Table> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("table.csv"), contents).unwrap();
    Table::read(&folder.path().join("table.csv"))
}

fn read_with(contents: impl AsRef<[u8]>, options: TraceOptions) -> Result<Traces> {
    Ok(read_traces(&table(contents)?, &options)?.0)
}

fn read(contents: impl AsRef<[u8]>) -> Result<Traces> {
    read_with(contents, TraceOptions::default())
}

fn frames(traces: &Traces, cell: usize) -> Vec<(f64, f64)> {
    traces.of(cell).iter().map(|frame| (frame.time, frame.value)).collect()
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_traces() {
    let clean = read(CLEAN).unwrap();
    assert_eq!(clean.names(), ["cell1", "cell2"]);
    assert_eq!(frames(&clean, 0), [(0.0, 0.0), (1.5, 2.0), (3.0, 1200.0)]);
    for saved in [
        "\u{feff}Time,cell1,cell2\r\n0,0,0\r\n1.5,2,0\r\n3,1200,4",
        "time,cell1,cell2\r0,0,0\r1.5,2,0\r3,1200,4\r",
        "time;cell1;cell2\n0;0;0\n1,5;2;0\n3;1.200;4\n",
        "time\tcell1\tcell2\n0\t0\t0\n1.5\t2\t0\n3\t1,200\t4\n",
        "# time cell1 cell2\n0  0 0\n1.5e0 2.0 0\n3 1.2e3 4\n",
        "Experiment 12,,\nexported,today\n\ntime, cell1 ,cell2,\n0,0,0,\n,,,\n1.5,2,0,\n3,1200,4,\n\n",
        ",time,cell1,cell2\n0,0,0,0\n1,1.5,2,0\n2,3,1200,4\n",
        "cell1,cell2,frame,time\n0,0,1,0\n2,0,2,1.5\n1200,4,3,3\n",
        "0,0,0\n1.5,2,0\n3,1200,4\n",
        "cell,time,value\ncell1,3,1200\ncell2,0,0\ncell1,0,0\ncell2,3,4\ncell1,1.5,2\ncell2,1.5,0\n",
        "Count,area,T,Track ID\n0,9,0,cell1\n2,9,1.5,cell1\n1200,9,3,cell1\n0,9,0,cell2\n0,9,1.5,cell2\n4,9,3,cell2\n",
    ] {
        assert_eq!(read(saved).unwrap_or_else(|error| panic!("{saved:?}: {error}")), clean, "{saved:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16).unwrap(), clean);
    for frames_only in ["#,#\n0,0\n2,0\n1200,4\n", "frame,cell1,cell2\n0,0,0\n1,2,0\n2,1200,4\n"] {
        let options = TraceOptions {
            dt: Some(1.5),
            time_column: frames_only.starts_with('#').then(|| "none".into()),
            ..Default::default()
        };
        assert_eq!(read_with(frames_only, options).unwrap(), clean);
    }
}

#[test]
fn a_table_without_times_has_a_row_per_frame() {
    let (traces, understood) = read_traces(&Table::read(&fixture("counts.csv")).unwrap(), &Default::default()).unwrap();
    assert_eq!((traces.cells(), traces.window()), (16, (0.0, 24.0)));
    assert_eq!(understood, "a column per cell, a row per frame");
}

#[test]
fn times_may_be_uneven_and_frames_missing() {
    let traces = read("time (min),1,2\n0,0,0\n1,3,NA\n5,9,4\n5.5,,6\n").unwrap();
    assert_eq!((traces.names(), traces.time_unit()), (&["1".to_owned(), "2".to_owned()][..], "min"));
    assert_eq!(frames(&traces, 0), [(0.0, 0.0), (1.0, 3.0), (5.0, 9.0)]);
    assert_eq!(frames(&traces, 1), [(0.0, 0.0), (5.0, 4.0), (5.5, 6.0)]);
}

#[test]
fn the_window_includes_both_of_its_ends() {
    let options = TraceOptions { dt: Some(0.1), induction_time: Some(0.1), until: Some(0.3), ..Default::default() };
    let traces = read_with("a\n7\n0\n1\n2\n3\n", options).unwrap();
    assert_eq!(Vec::from_iter(frames(&traces, 0).iter().map(|frame| frame.1)), [0.0, 1.0, 2.0]);
    assert_eq!(traces.window().0, 0.0);
}

#[test]
fn columns_can_be_chosen_by_name_or_position() {
    let [time_column, cell_column, value_column] = ["when", "1", "GFP"].map(|column| Some(column.to_owned()));
    let options = TraceOptions { time_column, cell_column, value_column, ..Default::default() };
    let traces = read_with("who,when,gfp,rfp\nx,0,0,5\nx,2,3,6\n", options).unwrap();
    assert_eq!(frames(&traces, 0), [(0.0, 0.0), (2.0, 3.0)]);
}

#[test]
fn a_bad_table_names_the_place_and_the_cause() {
    for (bad, message) in [
        ("time,a,b\r\n\r\n0,0,0\r\n\r\n1,2,x7\r\n", "table.csv, line 5, column 3: \"x7\" is not a number"),
        ("0,0,O,0\n0,1,1,1\n", "line 1, column 3: \"O\" is not a number"),
        ("time,a,b\n0,0,0\n1,2\n", "line 3, column 3: this row has 2 fields, but line 1 has 3"),
        ("time,a\n0,0\n1,2,3\n", "line 3, column 3: this row has 3 fields"),
        ("time,a\n0,0\n1,2.5\n", "line 3, column 2: 2.5 is not a count"),
        ("time,a\n0,0\n1,-2\n", "line 3, column 2: -2 is not a count"),
        ("time,a\n0,0\n2,1\n1,2\n", "line 4, column 1: time 1 follows 2"),
        ("time,a\n0,0\n,1\n", "line 3, column 1: the time is missing"),
        ("time,a,a\n0,0,0\n1,1,1\n", "line 1, column 3: \"a\" also names column 2"),
        ("time,a,b,Mean\n0,0,0,0\n1,1,1,1\n", "line 1, column 4: \"Mean\" doesn't look like a cell"),
        ("time;a\n0;0\n1;1.200\n", "line 3, column 2: \"1.200\" could be 1.2 or 1200"),
        (
            "cell,time,value\na,0,0\na,1,2\na,1,3\n",
            "line 4, column 2: cell \"a\" already has a reading at this time, on line 3",
        ),
        ("0,0,0\n1,0,0\n4,5,2\n", "column 1: this column rises on every row"),
        ("Zeit,a,b\n0,0,0\n1,0,0\n2,5,2\n", "--time-column 1 or --time-column none"),
        ("1,0,0\n1,1,4\n2,0,0\n2,1,5\n", "looks like a row per reading"),
        ("frame,a\n1,0\n2,3\n", "give --induction-time"),
        ("time,a\n0,0\n", "a needs from 2 to 10000 frames"),
        ("time,a\n", "has a header but no rows"),
        ("\n\n", "is empty"),
        ("\0\0", "is not a text table"),
    ] {
        let error = read(bad).expect_err(bad).to_string();
        assert!(error.contains(message), "{bad:?}: {error}");
    }
}

#[test]
fn flags_that_contradict_the_table_are_refused() {
    let error = |options| read_with("time_s,a\n0,0\n60,1\n", options).unwrap_err().to_string();
    assert!(error(TraceOptions { dt: Some(2.0), ..Default::default() }).contains("--dt is for frame numbers"));
    assert!(error(TraceOptions { time_unit: Some(TimeUnit::Minutes), ..Default::default() }).contains("another unit"));
    assert!(error(TraceOptions { time_column: Some("t".into()), ..Default::default() }).contains("\"time_s\", \"a\""));
}

#[test]
fn death_rates_go_by_name_or_in_order() {
    let read = |contents: &str| read_death_rates(&table(contents)?, &["a".into(), "b".into()]);
    for saved in [
        "0.01\n0.02\n",
        "\u{feff}#\r\n0.01\r\n0.02\r\n",
        "0,01\n0,02\n",
        "0.01,0.02\n",
        "b,a\n0.02,0.01\n",
        "b,0.02\na,0.01\n",
        "Death rate,cell\n0.02,b\n0.01,a\n",
        "cell;birth;death\nb;30;0,02\na;40;0,01\n",
    ] {
        assert_eq!(read(saved).unwrap_or_else(|error| panic!("{saved:?}: {error}")), [0.01, 0.02], "{saved:?}");
    }
    for (bad, message) in [
        ("0.01\n", "has 1 death rates, but the traces have 2 cells"),
        ("0.01\n0.02\n0.03\n", "has 3 death rates"),
        ("a,0.01\nc,0.02\n", "has no rate for cell \"b\""),
        ("death\n0.01\n-0.02\n", "line 3, column 1: a death rate can't be negative"),
        ("death\nabout 0.01\n0.02\n", "line 2, column 1: \"about 0.01\" is not a number"),
    ] {
        let error = read(bad).expect_err(bad).to_string();
        assert!(error.contains(message), "{bad:?}: {error}");
    }
}
