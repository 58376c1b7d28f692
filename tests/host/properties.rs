//! Seeded random inputs: sound ones are read rightly, and damaged ones never panic or hang.

use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use lagwalk::error::Result;
use lagwalk::formula::Document;
use lagwalk::input::{
    Files, InMemory, PlateMap, Table, Traces, read_death_rates, read_readings, read_species, read_traces,
};
use lagwalk::sample::Model;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::fixture;
use crate::workbooks::write_archive;

const FILE: &str = "input";
/// Thousands of times what any case takes.
const PATIENCE: Duration = Duration::from_secs(20);

/// Runs `read` with `bytes` as [`FILE`], beside a small table of data.
fn with_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let files = [(FILE, bytes), ("data.csv", b"dose,site,y\n1,a,2\n2,b,3\n-4,a,5.5\n")];
    let in_memory = files.map(|(name, bytes)| InMemory { name: name.into(), bytes: bytes.to_vec().into() }).into();
    Files { in_memory, ..Files::default() }.serve(|| read(Path::new(FILE)))
}

/// Gives each of the `inputs` to `read`, which must come back soon, and must take some and refuse some.
fn assert_survives(inputs: Vec<Vec<u8>>, read: fn(&Path) -> bool) {
    let ((sender, outcomes), given) = (channel(), inputs.clone());
    std::thread::spawn(move || given.iter().try_for_each(|bytes| sender.send(with_file(bytes, read))));
    let was_taken = |bytes: &&Vec<u8>| match outcomes.recv_timeout(PATIENCE) {
        Ok(was_taken) => was_taken,
        Err(RecvTimeoutError::Timeout) => panic!("hangs on {:?}", String::from_utf8_lossy(bytes)),
        Err(RecvTimeoutError::Disconnected) => panic!("panics on {:?}", String::from_utf8_lossy(bytes)),
    };
    let taken = inputs.iter().filter(was_taken).count();
    assert!((inputs.len() / 50..inputs.len()).contains(&taken), "{taken} of {} were taken", inputs.len());
}

/// Copies of the `samples`, each with a few pieces cut, repeated, or replaced by one of the `words`.
fn damaged(samples: &[Vec<u8>], words: &str, count: usize) -> Vec<Vec<u8>> {
    let (random, words) = (&mut SmallRng::seed_from_u64(1), Vec::from_iter(words.split('|')));
    let damage = |_| {
        let mut bytes = samples.choose(random).unwrap().clone();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..=bytes.len());
            let piece = start..bytes.len().min(start + [0, 1, 2, 8, 60].choose(random).unwrap());
            let new = match random.random_range(0..8) {
                0 => Vec::new(),
                1 => bytes[piece.clone()].repeat(3),
                2 => vec![random.random()],
                _ => words.choose(random).unwrap().as_bytes().to_vec(),
            };
            bytes.splice(piece, new);
        }
        bytes
    };
    (0..count).map(damage).collect()
}

const TABLE_WORDS: &str = ",|;|\t| |\n|\r|\"|#|.|:|-|0|1e308|-1e308|1e-320|NA|inf|é|\u{feff}|time|cell|parent|frame|well|A1|Z99|\
                           99999999999999999999|23:59:59|OVRFLW|~End|Time [s]|Total|plate";

fn read_any_table(path: &Path) -> bool {
    let of_cells = |table: Table| {
        read_species(&table, &["gfp".into()], &Default::default()).is_ok()
            | read_traces(&table, &Default::default()).is_ok()
            | read_death_rates(&table, &["a".into(), "b".into()]).is_ok()
    };
    Table::read(path).is_ok_and(of_cells) | read_readings(path).is_ok() | PlateMap::read(path).is_ok()
}

#[test]
fn damaged_tables_are_read_or_refused() {
    let files = ["exports", "plates"].into_iter().flat_map(|folder| std::fs::read_dir(fixture(folder)).unwrap());
    let exports = files.map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(exports.chain([fixture("counts.csv"), fixture("death_rates.csv")]));
    paths.sort();
    let typed = [
        "time,a,b\n0,0,0\n1.5,2,0\n3,1200,4\n",
        "cell,parent,time,value\na,,0,0\na,,1,8\nb,a,2,4\nb,a,3,5\nc,,0,0\nc,,1,6\n",
        "position,track,time,x,y,gfp\n1,1,0,5,5,1\n1,1,1,5,6,4\n2,1,0,8,8,2\n2,1,1,8,7,6\n",
        " ,Area1,Mean1,Area2,Mean2\n1,9,100.5,8,101\n2,9,120.5,8,130\n3,9,0,8,160\nMean,9,73.7,8,130.3\n",
        "cell,0,2,4,Mean\na,0,1,8,3\nb,0,2,7,3\n",
        "11,14,23\n0,0,0\n0,1,0\n3,4,2\n",
        "Start Time,1/2/2026 9:00\nTime,A1\n0s,1\n9s,2\nStart Time,1/2/2026 9:10\nTime,A1\n1s,3\n8s,4\n",
        "strain,1,2\nA,wt,wt\nB,,mut\n,,\ndose,1,2\nA,1,2\nB,,0.5",
        "row,column,strain,dose\nA,1,wt,1 nM\nA,2,wt,2nM\nB,2,mut,0.5 nM",
    ];
    let samples = Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap()).chain(typed.map(Vec::from)));
    assert_survives(damaged(&samples, TABLE_WORDS, 6000), read_any_table);
}

/// The sheet is damaged before it is packed, or the archive's checksums would catch everything.
#[test]
fn damaged_workbooks_are_read_or_refused() {
    let row =
        |at: usize| format!(r#"<row r="{at}"><c r="A{at}" s="0"><v>0.{at}</v></c><c r="B{at}"><v>{at}</v></c></row>"#);
    let sheet = format!(
        r#"<sheetData><row r="1"><c r="A1" t="inlineStr"><is><t>time</t></is></c><c r="B1"><v>1</v></c></row>{}{}"#,
        String::from_iter((2..5).map(row)),
        r#"</sheetData><mergeCells><mergeCell ref="A2:B3"/></mergeCells>"#
    );
    let words = r#"0|1|9|99999999999|-|1e308|ZZZZZZZ|XFD|A|"|<|>| t="s"| t="b"| t="d"| t="e"|<c/>|<row/>|&amp;"#;
    let folder = tempfile::tempdir().unwrap();
    let pack = |sheet: Vec<u8>| {
        write_archive(&folder.path().join(FILE), &[("Data", String::from_utf8_lossy(&sheet).into())]);
        std::fs::read(folder.path().join(FILE)).unwrap()
    };
    assert_survives(damaged(&[sheet.into()], words, 1500).into_iter().map(pack).collect(), read_any_table);
}

#[test]
fn damaged_model_files_are_compiled_or_refused() {
    let samples = [
        "data = 'data.csv'\n[parameters]\n'level[site]' = 'normal(0, 10)'\nnoise = 'half_cauchy(2)'\n[define]\n\
         gap = \"level['b'] - level['a']\"\nfit = 'level + dose - mean(dose)'\n[observe]\ny = 'normal(fit, noise)'",
        "log_density = 'log(m[1] < m[2]) - sum(m^2) * hill(w, 2, 0.5)'\n[parameters]\n'm[2]' = 'uniform(-1, 1)'\n\
         w = 'mixture(0.3, beta(5, 5), gamma(2, 1))'",
    ];
    let words =
        "(|)|[|]|,|-|^|*|/|<|`|é|−| |0|1e308|1e-320|[0]|[9999999999]|sum(|exp(|not |m|w|fit|site|dose|row|level";
    let compile = |path: &Path| {
        Model::read(path).map(|model| model.target.log_density(&vec![0.3; model.target.dimensions()])).is_ok()
    };
    assert_survives(damaged(&samples.map(Vec::from), words, 6000), compile);
}

#[test]
fn a_constant_that_folds_to_nan_is_refused() {
    let text = "log_density = 'hill(x, 2, -0.5)'\nparameters.x = 'gamma(2, 1)'";
    let error = Model::compile(&Document::from_text(FILE, text)).err().unwrap();
    assert!(error.to_string().contains("line 1, column 16: this is undefined"), "{error}");
}

/// A random formula with no more brackets than it needs, how tightly it binds, and its value at `x`.
fn formula(random: &mut SmallRng, depth: usize, x: f64) -> (String, usize, f64) {
    let mut operand = |least: usize| match formula(random, depth.saturating_sub(1), x) {
        (text, binding, value) if binding < least => (format!("({text})"), value),
        (text, _, value) => (text, value),
    };
    if depth == 0 {
        return if random.random() { ("x".into(), 4, x) } else { ("2.5e-1".into(), 4, 0.25) };
    }
    let ((sum, product), (factor, signed), atom) = ((operand(0), operand(1)), (operand(2), operand(2)), operand(4));
    match random.random_range(0..6) {
        0 => (format!("{} + {}", sum.0, product.0), 0, sum.1 + product.1),
        1 => (format!("{}-{}", sum.0, product.0), 0, sum.1 - product.1),
        2 => (format!("{} * {}", product.0, factor.0), 1, product.1 * factor.1),
        3 => (format!("{}/(1 + abs({}))", product.0, sum.0), 1, product.1 / (1.0 + sum.1.abs())),
        4 => (format!("-{}", signed.0), 2, -signed.1),
        _ => (format!("{}^2", atom.0), 3, atom.1.powi(2)),
    }
}

#[test]
fn random_formulas_have_the_values_of_their_trees() {
    let random = &mut SmallRng::seed_from_u64(1);
    for _ in 0..500 {
        let x = random.random_range(-2.0..2.0);
        let (text, _, value) = formula(random, 3, x);
        let model =
            Model::compile(&Document::from_text(FILE, format!("log_density = '{text}'\nparameters.x = 'flat()'")));
        let found = model.unwrap().target.log_density(&[x]).unwrap().likelihood;
        assert!((found - value).abs() <= 1e-9 * (1.0 + value.abs()), "{text} at {x}: {found}, not {value}");
    }
}

#[test]
fn a_table_saved_any_way_gives_the_same_traces_or_says_what_is_unclear() {
    let read = |text: &str| -> Result<Traces> {
        with_file(text.as_bytes(), |path| Ok(read_traces(&Table::read(path)?, &Default::default())?.0))
    };
    let random = &mut SmallRng::seed_from_u64(1);
    for _ in 0..2000 {
        let (cells, step) = (random.random_range(1..5), *[1.0, 0.5, 0.125].choose(random).unwrap());
        let mut rows =
            vec![Vec::from_iter(["time".into()].into_iter().chain((0..cells).map(|cell| format!("c{cell}"))))];
        let unit = *[1.0, 10.0, 1000.0].choose(random).unwrap();
        for frame in 0..random.random_range(2..7) {
            let values = (0..cells).map(|_| f64::from(2000 * frame + random.random_range(0..2000)) / unit);
            rows.push([f64::from(frame) * step].into_iter().chain(values).map(|number| number.to_string()).collect());
        }
        let clean = Vec::from_iter(rows.iter().map(|row| row.join(","))).join("\n");

        let (delimiter, mark) = *[(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")].choose(random).unwrap();
        rows[0][0] = (*["time", "Time", "TIME"].choose(random).unwrap()).into();
        let mut lines = Vec::from_iter(rows.iter().map(|row| row.join("|").replace('.', mark).replace('|', delimiter)));
        let empty = delimiter.repeat(if random.random() { cells } else { 0 });
        (0..random.random_range(0..3)).for_each(|_| lines.insert(random.random_range(0..=lines.len()), empty.clone()));
        (0..random.random_range(0..3)).for_each(|_| lines.insert(0, format!("Experiment 12 of May{empty}")));
        let saved = format!(
            "{}{}",
            ["", "\u{feff}"].choose(random).unwrap(),
            lines.join(["\n", "\r\n", "\r"].choose(random).unwrap())
        );
        match read(&saved) {
            Ok(traces) => assert_eq!(traces, read(&clean).unwrap(), "{saved:?}"),
            Err(error) => assert!(error.to_string().contains(" could be "), "{saved:?}: {error}"),
        }
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((3 << 30) + 1).unwrap();
    assert!(Table::read(file.path()).unwrap_err().to_string().contains("is over the limit of 3 GiB"));
}
