//! Tables in xlsx workbooks.

use std::io::Write;
use std::path::Path;

use lagwalk::input::Table;
use zip::write::SimpleFileOptions;

const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// Writes a workbook of named sheets, each given as CSV with no quotes. A field such as `0.5d` is a time in days.
pub fn write_workbook(path: &Path, sheets: &[(&str, &str)]) {
    write_archive(path, &Vec::from_iter(sheets.iter().map(|(name, text)| (*name, sheet_data(text)))));
}

/// Writes one sheet with `merged` cells, such as `A1:C1 B3:B6`.
pub fn write_merged(path: &Path, text: &str, merged: &str) {
    let merged = String::from_iter(merged.split(' ').map(|range| format!(r#"<mergeCell ref="{range}"/>"#)));
    write_archive(path, &[("Data", format!("{}<mergeCells>{merged}</mergeCells>", sheet_data(text)))]);
}

fn sheet_data(text: &str) -> String {
    let cell = |row: usize, (column, field): (usize, &str)| {
        let name = format!("{}{row}", char::from(b'A' + column as u8));
        match field.strip_suffix('d').filter(|days| days.parse::<f64>().is_ok()) {
            Some(days) => format!(r#"<c r="{name}" s="1"><v>{days}</v></c>"#),
            None if field.parse::<f64>().is_ok() => format!(r#"<c r="{name}"><v>{field}</v></c>"#),
            None => format!(r#"<c r="{name}" t="inlineStr"><is><t>{field}</t></is></c>"#),
        }
    };
    let cells = |row, line: &str| line.split(',').enumerate().map(|field| cell(row, field)).collect::<String>();
    let rows = (1..).zip(text.lines()).map(|(row, line)| format!(r#"<row r="{row}">{}</row>"#, cells(row, line)));
    format!("<sheetData>{}</sheetData>", String::from_iter(rows))
}

/// Writes a workbook of named sheets, each given as the XML inside its `worksheet`.
pub fn write_archive(path: &Path, sheets: &[(&str, String)]) {
    let mut archive = zip::ZipWriter::new(std::fs::File::create(path).unwrap());
    let mut add = |name: &str, text: String| {
        archive.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    };
    let (mut list, mut links) = (String::new(), String::new());
    for (id, (name, contents)) in sheets.iter().enumerate() {
        list += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        links += &format!(r#"<Relationship Id="r{id}" Type="{RELATIONS}/worksheet" Target="worksheets/{id}.xml"/>"#);
        add(&format!("xl/worksheets/{id}.xml"), format!("<worksheet>{contents}</worksheet>"));
    }
    let root = format!(r#"<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", format!("<Relationships>{root}</Relationships>"));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    add(
        "xl/workbook.xml",
        format!(r#"<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>{list}</sheets></workbook>"#),
    );
    add("xl/styles.xml", r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="21"/></cellXfs></styleSheet>"#.into());
    archive.finish().unwrap();
}

fn fields(table: &Table) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.fields().collect()).collect()
}

#[test]
fn a_sheet_reads_as_its_csv_would_and_keeps_its_own_places() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("book.xlsx");
    write_workbook(&path, &[("Empty", ""), ("Data", "\n,time,a,b\n,1.0125d,1.200,x\n,2,3")]);
    let table = Table::read(&path).unwrap();
    assert_eq!(fields(&table), [["time", "a", "b"], ["24:18:00", "1.2", "x"], ["2", "3", ""]]);
    let message = table.line(1).required_number(2, "value").unwrap_err().to_string();
    assert!(message.contains("book.xlsx#Data, line 3, column 4"), "{message}");
}

#[test]
fn one_of_several_sheets_must_be_named() {
    let folder = tempfile::tempdir().unwrap();
    write_workbook(&folder.path().join("book.xlsx"), &[("one", "1"), ("two #2", "2")]);
    let read = |name: &str| Table::read(&folder.path().join(name));
    assert!(read("book.xlsx").unwrap_err().to_string().contains(r#"["one", "two #2"]"#));
    assert_eq!(fields(&read("book.xlsx#two #2").unwrap()), [["2"]]);
    assert!(read("book.xlsx#three").unwrap_err().to_string().contains(r#"no sheet "three""#));
}

#[test]
fn a_damaged_or_overgrown_workbook_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("book.xlsx");
    let far_cells = (1..5000).map(|row| format!(r#"<row r="{row}"><c r="XFD{row}"><v>1</v></c></row>"#)).collect();
    for rows in [" ".repeat(257 << 20), far_cells] {
        write_archive(&path, &[("big", format!("<sheetData>{rows}</sheetData>"))]);
        assert!(Table::read(&path).unwrap_err().to_string().contains("limit of 256 MiB"));
    }
    std::fs::write(&path, &std::fs::read(&path).unwrap()[..100]).unwrap();
    assert!(Table::read(&path).unwrap_err().to_string().contains("can't be read as xlsx"));
}
