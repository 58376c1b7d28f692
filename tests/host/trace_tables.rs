//! Trace tables and death-rate files, clean, as people save them, and bad.

use lagwalk::cells::{Microscope, Simulation, Variation};
use lagwalk::error::Result;
use lagwalk::input::{Divisions, Table, TraceOptions, Traces, read_death_rates, read_traces};
use lagwalk::math::random::Seed;

use crate::support::{fixture, shared_data};

const CLEAN: &str = "time,cell1,cell2\n0,0,0\n1.5,2,0\n3,1200,4\n";

pub fn table(contents: impl AsRef<[u8]>) -> Result<Table> {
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

pub fn frames(traces: &Traces, cell: usize) -> Vec<(f64, f64)> {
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
fn text_is_the_same_in_unicode_and_as_windows_saves_it() {
    let pieces: [(&str, &[u8]); 4] = [
        ("10 µM", b"10 \xb5M"),
        ("µg/ml", b"\xb5g/ml"),
        ("T° OD", b"T\xb0 OD"),
        ("wt – Müller’s", b"wt \x96 M\xfcller\x92s"),
    ];
    for (text, in_windows) in pieces {
        for (start, rows) in ["", "well,", ",", "# ", "\"a\",", "0,"].into_iter().flat_map(|it| [(it, 1), (it, 500)]) {
            let saved = |field: &[u8]| [start.as_bytes(), b"a,", field, b"\r\n"].concat().repeat(rows);
            let unicode = String::from_utf8(saved(text.as_bytes())).unwrap();
            let marked = format!("\u{feff}{unicode}");
            let utf16 = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved(in_windows), unicode.into(), marked.into(), utf16] {
                assert_eq!(table(&bytes).unwrap().line(0).fields().last(), Some(text), "{start:?}, {rows} rows");
            }
        }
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
        ("cell,parent,time,value\na,0,0,0\na,0,1,8\nb,a,2,4\nb,a,3,5\n", "cell \"b\" is a daughter of cell \"a\""),
        ("time,a\n0,0\n2,1\n1,2\n", "line 4, column 1: time 1 follows 2"),
        ("time,a\n0,0\n,1\n", "line 3, column 1: the time is missing"),
        ("time,a,a\n0,0,0\n1,1,1\n", "line 1, column 3: \"a\" also names column 2"),
        ("time,a,b,Mean\n0,0,0,0\n1,1,1,1\n", "line 1, column 4: \"Mean\" doesn't look like a cell"),
        ("time;a\n0;0\n1;1.200\n", "line 3, column 2: \"1.200\" could be 1.2 or 1200"),
        ("cell,time,value\na,0,0\na,1,2\na,1,3\n", "line 4: cell \"a\" already has a reading at this time, on line 3"),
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
fn trackmate_headers_units_and_loose_spots_are_understood() {
    let export = "LABEL,ID,TRACK_ID,POSITION_T,FRAME,MEAN\nLabel,Spot ID,Track ID,T,Frame,Mean\nLabel,Spot ID,Track ID,T,Frame,Mean\n\
                  ,,,(sec),,(counts)\nID2,2,0,60.0,2,5.5\nID9,9,,30.0,1,3\nID1,1,0,30.0,1,-0.5\nID3,3,1,30.0,1,2\nID0,0,0,0.0,0,1\n";
    let options = TraceOptions { value_column: Some("MEAN".into()), induction_time: Some(30.0), ..Default::default() };
    let (traces, understood) = read_traces(&table(export).unwrap(), &options).unwrap();
    assert_eq!((frames(&traces, 0), traces.cells(), traces.time_unit()), (vec![(0.0, -0.5), (30.0, 5.5)], 1, "s"));
    assert!(
        understood.contains("no track: 1") && understood.contains("under two readings in the window: 1"),
        "{understood}"
    );
}

#[test]
fn a_row_of_units_gives_the_unit_of_time() {
    for saved in ["time,a\nmin,a.u.\n0,0\n2,5\n", "cell,Time (min),Y\n,(min),molecules\na,0,0\na,2,5\n"] {
        let traces = read(saved).unwrap();
        assert_eq!((frames(&traces, 0), traces.time_unit()), (vec![(0.0, 0.0), (2.0, 5.0)], "min"));
    }
    for unclear in ["time_s,a\nmin,a.u.\n0,0\n2,5\n", "time,a\nmin,7\n0,0\n2,5\n"] {
        assert!(read(unclear).unwrap_err().to_string().contains("line 2"));
    }
}

#[test]
fn a_split_track_and_its_daughters_are_cut_on_request() {
    let lineage = "cell,parent,time,value\na,,0,0\na,,1,8\nb,a,2,4\nb,a,3,5\nc,,0,0\nc,,1,6\nc,,2,3\nc,,2,4\nc,,3,5\n";
    let traces = read_with(lineage, TraceOptions { divisions: Divisions::Truncate, ..Default::default() }).unwrap();
    assert_eq!(
        (traces.names(), frames(&traces, 1)),
        (&["a".to_owned(), "c".to_owned()][..], vec![(0.0, 0.0), (1.0, 6.0)])
    );
}

/// The simulation as a wide table, with the first cell losing half of its signal at frame `division`.
fn simulated_table(simulation: Simulation, division: Option<usize>) -> String {
    let traces = simulation.run(Seed(1)).unwrap().traces;
    let reading = |cell: usize, frame: usize| match division {
        Some(at) if cell == 0 && frame >= at => traces.of(0)[frame].value - (traces.of(0)[at].value / 2.0).round(),
        _ => traces.of(cell)[frame].value,
    };
    let row =
        |frame| (0..traces.cells()).fold(format!("\n{frame}"), |row, cell| format!("{row},{}", reading(cell, frame)));
    format!("time,{}{}", traces.names().join(","), String::from_iter((0..simulation.frames).map(row)))
}

#[test]
fn a_halving_is_found_and_noise_is_not_taken_for_one() {
    let (usual, law) = (Simulation::default(), |mean| Variation { mean, cv: 0.3 });
    let noisy = |noise_cv, frame_noise| Microscope { noise_cv, frame_noise, noise_floor: 3.0, ..Microscope::default() };
    for simulation in [usual, Simulation { microscope: noisy(0.03, 0.03), ..usual }] {
        let halved = simulated_table(simulation, Some(25));
        assert!(read(&halved).unwrap_err().to_string().contains("at 25 after induction and stays low"));
        let traces = read_with(halved, TraceOptions { divisions: Divisions::Truncate, ..Default::default() }).unwrap();
        assert_eq!((traces.of(0).len(), traces.frames()), (25, 40 * 41 - 16));
    }
    for simulation in [
        Simulation { microscope: noisy(0.03, 0.05), ..usual },
        Simulation { microscope: noisy(0.15, 0.1), ..usual },
        Simulation { death: law(0.7), ..usual },
        Simulation { death: law(0.2), birth: law(1.0), ..usual },
        Simulation { death: law(0.3), decay: law(0.3), ..usual },
    ] {
        let whole = simulated_table(Simulation { cells: 3000, ..simulation }, None);
        read(whole).unwrap_or_else(|error| panic!("{error}: {simulation:?}"));
    }
}

#[test]
#[ignore = "reads trackers' sample files"]
fn real_tracker_tables_are_read_and_their_divisions_named() {
    let read = |file: &str, cell: Option<&str>, value: &str| {
        let (cell_column, value_column) = (cell.map(str::to_owned), Some(value.to_owned()));
        let options = TraceOptions { cell_column, value_column, induction_time: Some(0.0), ..Default::default() };
        read_traces(&Table::read(&shared_data(&format!("trackers/{file}.csv")))?, &options).map(|read| read.0)
    };
    let traces = read("trackmate7_spots", None, "TOTAL_INTENSITY_CH1").unwrap();
    assert_eq!((traces.cells(), traces.frames()), (3, 400));
    assert!(read("realtrace_input", None, "gfp").unwrap_err().to_string().contains("is a daughter of"));
    let repeated = read("cellprofiler_objects", Some("TrackObjects_Label_15"), "6").unwrap_err().to_string();
    assert!(repeated.contains("line 28: cell \"1\" already has a reading at this time, on line 25"));
}

#[test]
fn flags_that_contradict_the_table_are_refused() {
    let error = |options| read_with("time_s,a\n0,0\n60,1\n", options).unwrap_err().to_string();
    assert!(error(TraceOptions { dt: Some(2.0), ..Default::default() }).contains("--dt is for frame numbers"));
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
        "b,0.02\nleft out,0.5\na,0.01\n",
        "Death rate,cell\n0.02,b\n0.01,a\n",
        "cell;birth;death\nb;30;0,02\na;40;0,01\n",
    ] {
        assert_eq!(read(saved).unwrap_or_else(|error| panic!("{saved:?}: {error}")), [0.01, 0.02], "{saved:?}");
    }
    for (bad, message) in [
        ("0.01\n", "has 1 death rates, but the traces have 2 cells"),
        ("0.01\n0.02\n0.03\n", "has 3 death rates"),
        ("a,0.01\nb,0.02\na,0.03\n", "line 1, column 2: cell \"a\" has a second rate"),
        ("a,0.01\nc,0.02\n", "has no rate for cell \"b\""),
        ("death\n0.01\n-0.02\n", "line 3, column 1: a death rate can't be negative"),
        ("death\nabout 0.01\n0.02\n", "line 2, column 1: \"about 0.01\" is not a number"),
    ] {
        let error = read(bad).expect_err(bad).to_string();
        assert!(error.contains(message), "{bad:?}: {error}");
    }
}
