//! Plate readers' exports and plate maps.

use std::collections::BTreeMap;
use std::path::Path;

use lagwalk::input::{PlateMap, Well, read_readings};
use serde_json::Value;

use crate::command_line::Scratch;
use crate::support::{fixture, shared_data};
use crate::workbooks::{write_merged, write_workbook};

/// What every file in `tests/data/exports` holds.
const CONVERTED: &str = "well,channel,time_s,value
A1,OD,0,0.101\nA1,OD,600,0.125\nA1,OD,1200,0.163\nB2,OD,0,0.098\nB2,OD,600,0.119\nB2,OD,1200,0.151
A1,GFP,0,950\nA1,GFP,600,1480\nA1,GFP,1200,2210\nB2,GFP,0,940\nB2,GFP,600,3050\nB2,GFP,1200,OVER
";

pub fn convert(text: &str, status: i32) -> String {
    let scratch = Scratch::new();
    scratch.write("export.csv", text);
    scratch.run("convert export.csv", status)
}

pub fn export(name: &str) -> String {
    std::fs::read_to_string(fixture("exports").join(name)).unwrap()
}

#[test]
fn every_layout_gives_the_same_readings_as_text_in_two_locales_and_as_xlsx() {
    let files: Vec<_> = std::fs::read_dir(fixture("exports")).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 14);
    for path in files {
        let text = std::fs::read_to_string(&path).unwrap();
        let scratch = Scratch::new();
        scratch.write("plain.txt", &text);
        let german = text.replace(',', ";").replace("0.1", "0,1").replace("0.0", "0,0").replace('\n', "\r\n");
        scratch.write("german.csv", &german.replace("37.", "37,"));
        write_workbook(&scratch.path().join("book.xlsx"), &[("Notes", "by AB"), ("Run", &text.replace('\t', ","))]);
        for file in ["plain.txt", "german.csv", "book.xlsx"] {
            let printed = scratch.run(&format!("convert {file}"), 0);
            let printed = printed.replace("Absorbance 600", "OD").replace("Absorbance 450", "GFP");
            assert_eq!(printed, CONVERTED, "{} as {file}", path.display());
        }
    }
    assert_eq!(convert(CONVERTED, 0), CONVERTED);
}

#[test]
fn no_well_is_lost_when_the_times_come_last() {
    let printed = convert("OD\nB2,A1,Time\n0.1,0.2,0:00:00\n0.3,0.4,0:10:00\n", 0);
    assert!(printed.contains("B2,OD,600,0.3") && printed.contains("A1,OD,600,0.4"), "{printed}");
}

#[test]
fn times_past_a_day_keep_counting() {
    let expected = "well,channel,time_s,value\nA1,OD,82800,1\nA1,OD,85500,2\nA1,OD,88200,3\n";
    for last in ["24:30:00", "0:30:00", "1.00:30:00"] {
        assert_eq!(convert(&format!("OD\nTime,A1\n23:00:00,1\n23:45:00,2\n{last},3"), 0), expected);
    }
}

#[test]
fn plates_on_several_sheets_stay_apart() {
    let scratch = Scratch::new();
    write_workbook(
        &scratch.path().join("book.xlsx"),
        &[("one", "OD\nTime,A1\n0.5d,1"), ("two", "OD\nTime,A1\n0.5d,2")],
    );
    assert!(scratch.run("convert book.xlsx", 0).ends_with("value,plate\nA1,OD,43200,1,one\nA1,OD,43200,2,two\n"));
    let readings = read_readings(&scratch.path().join("book.xlsx")).unwrap();
    assert_eq!(readings.channel("two/OD").unwrap(), &readings.channels[1]);
    assert!(scratch.run("convert book.xlsx#two", 0).ends_with("value\nA1,OD,43200,2\n"));
}

#[test]
fn a_bad_export_names_the_place_and_the_cause() {
    let faults = [
        ("a,b\n1,2".into(), r#"no time courses in a known layout. Its first rows start with "a,b", "1,2""#),
        (export("tidy.csv").replace("time_min", "time"), "line 2, column 2: the time 0 has no unit"),
        (export("tidy.csv").replace("A1,20", "A1,10"), "line 4, column 3: A1 is read twice at 600 s"),
        (export("tidy.csv").replace("B2,0,", "B0,0,"), r#"line 5, column 1: "B0" is not a well"#),
        (export("gen5.csv").replace("0.125", "0.12S"), r#"line 11, column 4: "0.12S" is not a number"#),
        (export("gen5.csv").replace(",0:10:00,37,0.125", ",0:1O:00,37,0.125"), "line 11, column 2: \"0:1O:00\" is not"),
        (
            export("spark.csv").replace("A2,,,", "A?,1,2,3"),
            r#"line 9, column 1: this row has readings, but "A?" is not a well"#,
        ),
        (
            export("magellan.csv").replace("GFP,,,,\n", ""),
            r#"runs 2 times over, but the channels named for it are "OD""#,
        ),
        (export("bmg.csv").replace("A,1,", "A,l,"), "line 4, column 1: this row has readings"),
    ];
    for (text, expected) in faults {
        let printed = convert(&text, 2);
        assert!(printed.contains(expected), "{expected}: {printed}");
    }
}

fn read_map(text: &str) -> Result<Vec<String>, String> {
    let scratch = Scratch::new();
    scratch.write("map.csv", text);
    wells_on(&scratch.path().join("map.csv"))
}

fn wells_on(path: &Path) -> Result<Vec<String>, String> {
    let map = PlateMap::read(path).map_err(|error| error.to_string())?;
    let (strain, dose) = (map.column("strain").unwrap(), map.column("dose").unwrap());
    let entry = |well, column| map.entry(well, column).unwrap();
    Ok(map
        .wells()
        .map(|well| format!("{well} {} {}", entry(well, strain).text, entry(well, dose).amount().unwrap().0))
        .collect())
}

#[test]
fn a_map_is_the_same_as_a_table_and_as_grids() {
    let maps = [
        "well,strain,dose\nA1,wt,1\nA2,wt,2\nB1,,\nB2,mut,0.5",
        "My plate\nStrain;Dose;Well\nmut;0,5;b02\nwt;1;A01\nwt;2;A02\nwt;2,0;A2",
        "row,column,strain,dose\nA,1,wt,1 nM\nA,2,wt,2nM\nB,2,mut,0.5 nM",
        "strain,1,2\nA,wt,wt\nB,,mut\n,,\ndose,1,2\nA,1,2\nB,,0.5",
        "strain,1.0,2.0\nA,wt,wt\nB,,mut\ndose,1.0,2.0\nA,1,2\nB,,0.5\nTotal,1,2.5",
        "strain,,\n,1,2\nA,wt,wt\nB,,mut\ndose,,\n<>,01,02\nA,1,2\nB,,0.5",
    ];
    for text in maps {
        assert_eq!(read_map(text).unwrap(), ["A1 wt 1", "A2 wt 2", "B2 mut 0.5"], "{text}");
    }
}

#[test]
fn a_merged_cell_in_a_map_holds_for_every_well_that_it_covers() {
    let scratch = Scratch::new();
    let path = scratch.path().join("map.xlsx");
    for (text, merged) in [
        ("Run 7\nwell,strain,dose\nA1,wt,1\nA2,,2\nB1,,1\nB2,,2", "A1:C1 B3:B6"),
        ("Run 7\nrow,column,strain,dose\nA,1,wt,1\n,2,,2\nB,1,,1\n,2,,2", "A3:A4 A5:A6 C3:C6"),
        (",strain\n,,1,2\n,A,wt\n,B\n\n,dose,1,2\n,A,1,2\n,B", "B1:D1 C3:D4 C7:C8 D7:D8"),
    ] {
        write_merged(&path, text, merged);
        assert_eq!(wells_on(&path).unwrap(), ["A1 wt 1", "A2 wt 2", "B1 wt 1", "B2 wt 2"], "{text}");
    }
}

#[test]
fn a_bad_map_says_what_was_found() {
    let faults = [
        (
            "well,strain,dose\nA1,wt,1\nA01,wt,2",
            r#"line 3, column 3: A1 is mapped twice with different conditions: its dose is "2" here, and "1" at"#,
        ),
        ("dose,1,2\nA,1,3\ndose,1,2\nA,1,4", "line 4, column 3: A2 is mapped twice"),
        ("sample,dose\nwt,1", r#"maps no wells. Its first row has "sample", "dose""#),
    ];
    for (text, expected) in faults {
        let message = read_map(text).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
#[ignore = "reads outside data"]
fn real_exports_give_their_known_values() {
    let facts: Value = serde_json::from_slice(&std::fs::read(shared_data("exports/facts.json")).unwrap()).unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    for file in facts.as_array().unwrap().iter().filter(|file| !file["file"].as_str().unwrap().ends_with(".xml")) {
        let readings = read_readings(&shared_data("exports").join(file["file"].as_str().unwrap())).unwrap();
        let known = file["channels"].as_array().unwrap();
        assert_eq!(readings.channels.len(), known.len(), "{}: {}", file["file"], readings.listing());
        for (channel, known) in readings.channels.iter().zip(known) {
            let name = known["channel"].as_str().unwrap().trim().trim_end_matches(" (Mean row)");
            assert!(
                [name.to_owned(), format!("{}/{name}", known["sheet"].as_str().unwrap())]
                    .contains(&channel.full_name()),
                "{}",
                channel.name
            );
            assert_eq!(known["wells"], channel.wells.len(), "{name}");
            assert!(channel.wells.values().all(|well| known["points"][0] == well.len()), "{name}");
            let first = channel.wells.values().next().unwrap();
            assert!((first[0].seconds - number(&known["first_s"])).abs() < 0.01, "{name}");
            assert!((first[first.len() - 1].seconds - number(&known["last_s"])).abs() < 0.01, "{name}");
            for spot in known["spots"].as_array().unwrap() {
                let well = &channel.wells[&Well::named(spot[0].as_str().unwrap()).unwrap()];
                let reading = well.iter().find(|reading| (reading.seconds - number(&spot[1])).abs() < 0.01).unwrap();
                assert_eq!(reading.value, Ok(number(&spot[2])), "{name}");
            }
            let mut markers = BTreeMap::new();
            let marked = channel.wells.values().flatten().filter_map(|reading| reading.value.err());
            marked.for_each(|marker| *markers.entry(marker).or_insert(0) += 1);
            assert_eq!(serde_json::json!(markers), known["markers"], "{name}");
        }
    }
}

#[test]
#[ignore = "reads outside data"]
fn real_maps_are_read() {
    let read = |name: &str| PlateMap::read(&shared_data("exports").join(name));
    for (name, wells, well, column, text) in [
        ("layouts/example-1.csv", 96, "B3", "Concentration", "4"),
        ("layouts/example_experiment_meta.csv", 80, "D2", "ara_pc", "0.03"),
        ("layouts/AP12_layout.csv", 45, "A4", "value_2", "B2"),
        ("biotek/parse_Gen5.xlsx", 96, "A10", "concentration", "0.5"),
    ] {
        let map = read(name).unwrap();
        assert_eq!(map.entry(Well::named(well).unwrap(), map.column(column).unwrap()).unwrap().text, text);
        assert_eq!(map.wells().count(), wells, "{name}");
    }
    assert!(read("layouts/supp_inductiongrid.csv").unwrap_err().to_string().contains("D8 is mapped twice"));
}
