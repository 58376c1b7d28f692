//! Rows and columns that sum up a table are never data.

use lagwalk::input::read_traces;
use lagwalk::sample::Model;

use crate::command_line::Scratch;
use crate::plate_readers::{convert, export};
use crate::trace_tables::table;

const DATA: &str = "site,dose,y\na,1,2.5\na,2,3\nb,4,5.5\nb,8,7\nb,9,12\n";

fn model_with(data: &str) -> Result<Model, String> {
    let scratch = Scratch::new();
    scratch.write("data.csv", data);
    scratch
        .write("model.toml", "data = 'data.csv'\nparameters.level = 'normal(0, 10)'\nobserve.y = 'normal(level, 1)'");
    Model::read(&scratch.path().join("model.toml")).map_err(|error| error.to_string())
}

#[test]
fn a_models_data_end_above_their_total() {
    let likelihood = |model: &Model| model.target.log_density(&[1.0]).unwrap().likelihood;
    let plain = model_with(DATA).unwrap();
    for foot in
        ["Total,24,30", "SUM,,30.0", "\nMean,4.8,6\nSD,3.6,3.8", "Total (n = 5),24,30", "All,4.8,6", "Summe,24,30"]
    {
        let model = model_with(&format!("{DATA}{foot}")).unwrap();
        assert_eq!((model.rows, likelihood(&model)), (5, likelihood(&plain)), "{foot}");
        assert!(model.remark.unwrap().contains("rows left out for summing up the others"));
    }
    for (data, place) in [
        (format!("{DATA}Total,25,31"), "line 7, column 1: \"Total\" looks like a summary"),
        (format!("{DATA},24,30"), "line 7, column 1: this row is the sum"),
        (DATA.replace("b,4", "a Total,3,5.5\nb,4"), "line 4, column 1: \"a Total\""),
        (DATA.replace("y\n", "y\nAverage,4.8,6\n"), "line 2, column 1: \"Average\""),
    ] {
        let message = model_with(&data).err().unwrap();
        assert!(message.contains(place), "{message}");
    }
    for labels in ["SD,3,4\nTX,1,1", "total,3,4\ntotal,5,6", "total protein,3,4\nSD,1,1"] {
        assert_eq!(model_with(&format!("{DATA}{labels}")).unwrap().rows, 7, "{labels}");
    }
}

#[test]
fn a_summary_is_neither_a_frame_nor_a_cell() {
    let read = |text: &str| read_traces(&table(text).unwrap(), &Default::default()).map_err(|error| error.to_string());
    let rows = [[0, 9, 30], [20, 40, 90], [50, 70, 150], [80, 100, 240], [110, 160, 330], [130, 200, 420]];
    let with_column = |name: &str, value: fn([i32; 3]) -> i32| {
        let row = |(time, [a, b, c]): (usize, [i32; 3])| format!("\n{time},{a},{b},{c},{}", value([a, b, c]));
        format!("time,a,b,c,{name}{}", String::from_iter(rows.into_iter().enumerate().map(row)))
    };
    let plain = with_column("d", |[a, ..]| 2 * a);
    assert_eq!(read(&format!("{plain}\nTotal,390,579,1260,780")).unwrap().0, read(&plain).unwrap().0);
    for (text, cause) in [
        (with_column("Avg", |[a, ..]| a), "\"Avg\" doesn't look like a cell"),
        (with_column("all cells", |[a, b, c]| a + b + c), "\"all cells\" is the sum of the other cells"),
        (with_column("pop", |[a, b, c]| (a + b + c) / 3), "\"pop\" is the mean of the other cells"),
        ("cell,time,value\na,0,0\na,1,2\nMean,0,0\nMean,1,2".into(), "line 4, column 1: \"Mean\" doesn't look"),
    ] {
        assert!(read(&text).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_summary_is_neither_a_well_nor_a_cycle() {
    for (file, after, summary) in [
        ("tidy.csv", "0.151,OVER\n", "Total,,0.757,8630\n"),
        ("spark.csv", "0.119,0.151\n", "Mean,0.1,0.122,0.157\n"),
        ("i_control_columns.csv", "0.163,0.151\n", "Sum,1800,,0.389,0.368\n"),
    ] {
        let text = export(file);
        assert!(text.contains(after));
        assert_eq!(convert(&text.replace(after, &format!("{after}{summary}")), 0), convert(&text, 0), "{file}");
    }
}
