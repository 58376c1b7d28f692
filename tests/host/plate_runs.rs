//! Exports of several plates, of a run in segments, and of part of a plate.

use lagwalk::input::{Well, read_readings};

use crate::command_line::Scratch;
use crate::plate_readers::{convert, export};
use crate::support::fixture;
use crate::workbooks::write_workbook;

fn sample(name: &str) -> String {
    std::fs::read_to_string(fixture("plates").join(name)).unwrap()
}

/// The rows that `lagwalk convert` prints for one well, without its name.
fn rows_of(well: &str, text: &str) -> String {
    Vec::from_iter(convert(text, 0).lines().filter_map(|row| row.strip_prefix(well)?.strip_prefix(','))).join(" ")
}

#[test]
fn softmax_rows_stay_in_place_when_the_first_is_unread() {
    let text = sample("softmax_inner_wells.txt");
    let without_empty_rows = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty())).join("\n");
    let beside_row_a = ["0:00", "10:00", "20:00"].iter().fold(without_empty_rows.clone(), |text, time| {
        text.replace(&format!("\n{time}\t37.00"), &format!("\n{time}\t37.00\n\t"))
    });
    for text in [&text, &without_empty_rows, &beside_row_a] {
        let text = text.replace("Absorbance", "OD");
        assert_eq!(rows_of("B2", &text), "OD 600,0,0.2 OD 600,600,0.21 OD 600,1200,0.22");
        assert_eq!([rows_of("A2", &text), rows_of("H2", &text)], ["", ""]);
    }
    let spread = export("softmax_grids.txt").replace("950\t\n", "950\t\n\n");
    assert!(convert(&spread, 2).contains("line 6, column 1: this would be row 3 of the plate"));
}

#[test]
fn softmax_markers_and_shared_emissions_are_read() {
    assert!(convert(&export("softmax_grids.txt").replace("OVER", "???"), 0).ends_with("1200,???\n"));
    let printed = rows_of("A1", &sample("softmax_same_emission.txt"));
    assert!(printed.contains("485/525,90,11 ") && printed.contains("440/525,90,111 "), "{printed}");
}

#[test]
fn each_of_victors_channels_has_its_own_times() {
    let text = sample("victor_long.txt").replace("Absorbance @ 600 (A)", "OD").replace(" (Counts)", "");
    let expected = "OD,10.5,0.1 OD,610.5,0.12 OD,1210.5,0.14 GFP,70.25,500 GFP,670.25,600 GFP,1270.25,700";
    assert_eq!(rows_of("A1", &text), expected);
    assert_eq!(rows_of("A1", text.split("\n\n").next().unwrap()), expected);
    assert_eq!(rows_of("A1", "well,OD,time_s,GFP,time_s\nA1,0.1,10,500,70"), "OD,10,0.1 GFP,70,500");
}

#[test]
fn a_short_clock_is_read_only_where_its_unit_shows() {
    assert_eq!(rows_of("A1", &sample("gen5_per_well_lum.txt")), "Lum,0,100 Lum,0.5,90 Lum,1,80");
    assert_eq!(rows_of("A1", &sample("wide_mmss.csv")), "value,0,0.1 value,1800,0.12 value,3600,0.15 value,5400,0.2");
    let hours = "Time,A1\n0:00,0.1\n12:00,0.2\n24:00:00,0.3";
    assert!(convert(hours, 2).contains("0:00 may be hours or minutes"));
    assert_eq!(rows_of("A1", &hours.replace("Time", "Time (hh:mm)")), "value,0,0.1 value,43200,0.2 value,86400,0.3");
}

#[test]
fn magellan_may_name_each_channel_above_its_first_time() {
    let expected = "OD600,0,0.1 OD600,600,0.12 OD600,1200,0.15 GFP,0,50 GFP,600,70 GFP,1200,95";
    assert_eq!(rows_of("A1", &sample("magellan_labels_across.csv")), expected);
}

#[test]
fn two_plates_in_one_file_are_never_mixed() {
    let gen5 = sample("gen5_two_plates.txt").replace("OD:600", "OD");
    let (first, second) = gen5.split_at(gen5.rfind("Plate Number").unwrap());
    let later = format!("{first}{}", second.replace(":00\t", ":01\t"));
    assert!(convert(&gen5, 0).starts_with("well,channel,time_s,value,plate\nA1,OD,0,0.1,Plate 1\n"));
    assert!(
        rows_of("A1", &later)
            .ends_with("OD,1200,0.12,Plate 1 OD,1,0.2,Plate 2 OD,601,0.21,Plate 2 OD,1201,0.22,Plate 2")
    );
    assert_eq!(convert(&convert(&later, 0), 0), convert(&later, 0));
    assert_eq!(convert(&later.replace("Plate Number\t", ""), 0), convert(&later, 0));
    assert!(convert(&later.replace("Plate Number", "Note"), 2).contains("line 15, column 3: the clock goes back here"));

    let tidy = |heading: &str| {
        let row = |at: usize| format!("\nA1,{},0.{},{}", 60 * (at % 5) + at / 5, 1 + at % 5, 1 + at / 5);
        format!("well,time_s,OD,{heading}{}", String::from_iter((0..10).map(row)))
    };
    for heading in ["plate", "Plate ID", "day", "replicate"] {
        assert!(rows_of("A1", &tidy(heading)).contains("OD,240,0.5,1 OD,1,0.1,2 "), "{heading}");
    }
    assert!(convert(&tidy("Platte"), 2).contains("line 1, column 4: this column tells apart several time courses"));
    let unlabelled =
        Vec::from_iter(tidy("").lines().map(|line| line.rsplit_once(',').unwrap().0.to_owned())).join("\n");
    assert!(convert(&unlabelled, 2).contains("line 7, column 3: the clock goes back here"));
    assert_eq!(convert("plate,well,time_s,OD\n7,A1,0,0.1", 0), "well,channel,time_s,value\nA1,OD,0,0.1\n");

    let wide = "OD\nPlate,Time [s],A1\nmon,0,1\ntue,1,5\nmon,60,2\ntue,61,6";
    assert_eq!(rows_of("A1", wide), "OD,0,1,mon OD,60,2,mon OD,1,5,tue OD,61,6,tue");

    let readings = read_readings(&fixture("plates/gen5_two_plates.txt")).unwrap();
    assert!(readings.channel("OD600").unwrap_err().to_string().contains("holds several plates, and a fit takes one"));
    assert_eq!(readings.channel("Plate 2/OD600").unwrap().wells[&Well::named("A1").unwrap()][1].value, Ok(0.21));
}

#[test]
fn a_segment_follows_the_one_before_when_the_clock_starts_again() {
    let loops = sample("gen5_two_loops.csv").replace("OD:600", "OD");
    assert_eq!(rows_of("A1", &loops), "OD,0,0.1 OD,600,0.12 OD,1200,0.14 OD,1500,0.2 OD,2100,0.24 OD,2700,0.28");
    assert!(convert(&loops, 0).contains("taken to follow with no pause"));
    assert!(rows_of("A1", &sample("wide_restart.csv")).contains("OD600,7200,0.15 OD600,7500,0.2 OD600,11100,0.25"));
    let from_zero = "OD\nTime [s],0,60,120\nA1,1,2,3\nOD\nTime [s],0,60\nA1,4,5";
    assert_eq!(rows_of("A1", from_zero), "OD,0,1 OD,60,2 OD,120,3 OD,180,4 OD,240,5");
    let dated = format!("Start Time,31.01.2026 23:55:00\n{from_zero}")
        .replace("3\nOD", "3\nStart Time,01.02.2026 00:05:00\nOD");
    assert_eq!(rows_of("A1", &dated), "OD,0,1 OD,60,2 OD,120,3 OD,600,4 OD,660,5");
    assert!(convert(&format!("{from_zero}\nGFP\nTime [s],0,60\nA1,7,8"), 2).contains("not for all wells and channels"));
    assert_eq!(rows_of("A1", "OD\nTime [s],A1\n120,3\n60,2\n0,1"), "OD,0,1 OD,60,2 OD,120,3");
}

#[test]
fn sheets_are_joined_by_their_start_times_only_if_they_are_one_run() {
    let readings = read_readings(&fixture("plates/icontrol_segments.xlsx")).unwrap();
    let [channel] = &readings.channels[..] else { panic!("{}", readings.listing()) };
    let read =
        channel.wells[&Well::named("A1").unwrap()].iter().map(|reading| (reading.seconds, reading.value.unwrap()));
    let times = [0.0, 600.0, 1200.0, 1800.0, 3000.0, 3600.0, 4200.0];
    assert_eq!(Vec::from_iter(read), Vec::from_iter(times.into_iter().zip([0.05, 0.1, 0.11, 0.12, 0.2, 0.21, 0.22])));

    let scratch = Scratch::new();
    let sheet =
        |start: &str, values: &str| format!("Start Time:,{start}\nOD\nCycle Nr.,1,2\nTime [s],0,600\nA1,{values}");
    for (start, values, last_row) in [
        ("1/13/2026 12:10:00 PM", "3,4", "A1,OD,1800,4\n"),
        ("1/13/2026 12:10:00 PM", "1,2", "A1,OD,600,2,two\n"),
        ("1/15/2026 12:10:00 PM", "3,4", "A1,OD,600,4,two\n"),
    ] {
        let sheets = [("one", &*sheet("1/13/2026 11:50:00 AM", "1,2")), ("two", &*sheet(start, values))];
        write_workbook(&scratch.path().join("book.xlsx"), &sheets);
        assert!(scratch.run("convert book.xlsx", 0).contains(last_row), "{start}: {values}");
    }
}
