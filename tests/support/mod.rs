//! What both test programs need.

use std::path::{Path, PathBuf};

/// A file of the project's own test data.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// A file of other people's data, which is kept outside the repository.
pub fn shared_data(name: &str) -> PathBuf {
    let beside_checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    std::env::var_os("LAGWALK_DATA").map_or(beside_checkout, PathBuf::from).join(name)
}

/// The rows of a CSV file of numbers under a header.
pub fn number_rows<const N: usize>(path: &Path) -> Vec<[f64; N]> {
    let rows = csv::Reader::from_path(path).unwrap().into_records();
    rows.map(|row| std::array::from_fn(|column| row.as_ref().unwrap()[column].parse().unwrap())).collect()
}
