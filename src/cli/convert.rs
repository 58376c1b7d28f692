//! `lagwalk convert`.

use std::path::PathBuf;

use crate::error::Result;
use crate::input::read_readings;
use crate::store::print_readings;

use super::{Caller, Ending};

#[derive(clap::Args)]
pub struct Args {
    /// A plate reader's kinetic export, or a tidy table: CSV, text or xlsx
    readings: PathBuf,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let readings = read_readings(&self.readings)?;
        readings.remark.inspect(|remark| caller.note(format_args!("{remark}.")));
        print_readings(&readings.channels)?;
        Ok(Ending::Done)
    }
}
