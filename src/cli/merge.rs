//! `lagwalk merge`.

use std::path::PathBuf;

use super::checks::{CheckFlags, Checks};
use super::{Caller, Ending, report, show};
use crate::error::{Error, Result};
use crate::store::{FIT_FILES, Folder, Merged, SavedFit, write_merged};

#[derive(clap::Args)]
pub struct Args {
    /// The folders of runs that differ only in their seeds, lengths, walkers or devices
    #[arg(required = true, num_args = 2.., value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// The folder for the joined results
    #[arg(long, value_name = "DIR", default_value = "merged")]
    out: PathBuf,
    /// Replace results that are already there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    checks: CheckFlags,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let runs = self.runs.iter().map(|path| SavedFit::open(path)).collect::<Result<Vec<_>>>()?;
        if self.runs.iter().any(|run| run.canonicalize().ok() == self.out.canonicalize().ok()) {
            return Err(Error::Usage(format!("--out {} is one of the runs to merge", self.out.display())));
        }
        let merged = Merged::new(runs)?;
        let folder = Folder::claim(&self.out, FIT_FILES, self.force)?;

        let spokesman = merged.spokesman();
        if spokesman.misfits() {
            caller.say(format_args!("THE MODEL FAILS ITS CHECKS in {}.", spokesman.path.display()));
        }
        let ending = show::posterior(caller, &merged.posterior, None);
        let by_quantity = merged.posterior.quantities.iter().zip(&merged.rhat_across_runs);
        if let Some((worst, rhat)) = by_quantity.max_by(|one, other| one.1.total_cmp(other.1)) {
            caller.say(format_args!(
                "R-hat across the {} runs is at most {rhat:.3}, for {}.",
                self.runs.len(),
                worst.name
            ));
        }
        write_merged(&folder, &merged, caller.arguments_as_text())?;
        report::commit_fit(caller, folder)?;
        caller.note(format_args!("Results are in {}.", self.out.display()));
        let checks = Checks { misfits: spokesman.misfits(), is_undetermined: spokesman.is_undetermined() };
        Ok(self.checks.judge(caller, ending, checks))
    }
}
