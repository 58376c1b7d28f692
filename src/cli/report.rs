//! `lagwalk report`.

use std::path::PathBuf;

use super::{Caller, Ending};
use crate::error::Result;
use crate::report::{self, Report};
use crate::store::{Folder, SavedFit};

#[derive(clap::Args)]
pub struct Args {
    /// The fit's folder
    folder: PathBuf,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let Report { page, methods } = report::of_fit(&SavedFit::open(&self.folder)?)?;
        // The methods are there to be edited, so those are never replaced.
        let has_methods = self.folder.join("methods.md").exists();
        let files: &[&str] = if has_methods { &["report.html"] } else { &["report.html", "methods.md"] };
        let folder = Folder::claim(&self.folder, files, true)?;
        files.iter().zip([page, methods]).try_for_each(|(file, text)| folder.write(file, &text))?;
        folder.commit()?.inspect(|moved| caller.note(moved));
        caller.note(format_args!("The report is {}.", self.folder.join("report.html").display()));
        Ok(Ending::Done)
    }
}

/// Adds the report and the methods to a fit's staged files, and puts them all in place.
pub fn commit_fit(caller: &Caller<'_>, folder: Folder) -> Result<()> {
    // Edits to the methods still belong to a fit that is resumed.
    let keeps_methods = caller.resumed.is_some() && folder.holds_users("methods.md");
    match folder.staged_fit().and_then(|fit| report::of_fit(&fit)) {
        Ok(Report { page, methods }) => {
            folder.write("report.html", &page)?;
            folder.write(if keeps_methods { "methods.new.md" } else { "methods.md" }, &methods)?;
        }
        Err(error) => caller.note(format_args!("The results are whole, but no report could be drawn: {error}")),
    }
    folder.commit()?.inspect(|moved| caller.note(moved));
    if keeps_methods {
        caller.note("Your methods.md stays as you edited it. The text for these results is methods.new.md.");
    }
    Ok(())
}
