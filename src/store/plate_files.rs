//! The files of a fit of a plate, and of a simulated plate.

use std::io::ErrorKind;
use std::path::Path;

use super::tables::CsvFile;
use crate::error::{Error, Result};
use crate::input::Channel;

/// Writes readings to standard output as CSV. A reader that has seen enough is no error.
pub fn print_readings(channels: &[Channel]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new().map_err(Error::writing(&std::env::temp_dir()))?;
    write_readings(file.path(), channels)?;
    match std::io::copy(&mut file, &mut std::io::stdout()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Error::writing(Path::new("standard output"))(cause)),
        _ => Ok(()),
    }
}

fn write_readings(path: &Path, channels: &[Channel]) -> Result<()> {
    CsvFile::write(path, ["well", "channel", "time_s", "value"], |file| {
        for channel in channels {
            for (well, reading) in channel.wells.iter().flat_map(|(well, all)| all.iter().map(move |one| (well, one))) {
                file.numbers([well])?;
                file.text(&channel.name)?;
                file.numbers([reading.seconds])?;
                match reading.value {
                    Ok(value) => file.numbers([value])?,
                    Err(marker) => file.text(marker)?,
                }
                file.end_row()?;
            }
        }
        Ok(())
    })
}
