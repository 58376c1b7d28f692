//! What both test programs need.

use std::path::{Path, PathBuf};

/// A file of the repository, or of the copy that `LAGWALK_ROOT` names on a machine that didn't build the tests.
pub fn project_file(name: &str) -> PathBuf {
    std::env::var_os("LAGWALK_ROOT").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from).join(name)
}

/// A file of the project's own test data.
pub fn fixture(name: &str) -> PathBuf {
    project_file("tests/data").join(name)
}

/// A file of other people's data, which is kept outside the repository.
pub fn shared_data(name: &str) -> PathBuf {
    std::env::var_os("LAGWALK_DATA").map_or(project_file("../shared/data"), PathBuf::from).join(name)
}

/// The rows of a CSV file of numbers under a header.
pub fn number_rows<const N: usize>(path: &Path) -> Vec<[f64; N]> {
    let rows = csv::Reader::from_path(path).unwrap().into_records();
    rows.map(|row| std::array::from_fn(|column| row.as_ref().unwrap()[column].parse().unwrap())).collect()
}
