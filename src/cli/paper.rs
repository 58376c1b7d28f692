//! `lagwalk paper`.

use std::path::PathBuf;

use crate::backend::Device;
use crate::cells::paper::{Number, Study};
use crate::error::Result;
use crate::report;
use crate::store::{Folder, PAPER_FILES, write_paper_numbers};

use super::fit::SamplerFlags;
use super::show_cells::{brief, table};
use super::{Caller, Ending};

#[derive(clap::Args)]
pub struct Args {
    /// The authors' files, in the folders fixed, variance-3.5, variance-7, variance-14 and yfp [default: simulate them]
    data: Option<PathBuf>,
    /// Only this figure. Repeats
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=4))]
    figure: Vec<u8>,
    /// The folder for figures.csv and figures.html
    #[arg(long, value_name = "DIR", default_value = "paper")]
    out: PathBuf,
    /// Replace numbers that are already there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    sampler: SamplerFlags,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let study = Study {
            folder: self.data,
            device: Device::open(self.sampler.device, 0)?,
            settings: self.sampler.settings(),
        };
        let folder = Folder::claim(&self.out, PAPER_FILES, self.force)?;
        caller.note(format_args!("Fitting on {} with seed {}.", study.device, study.settings.seed.0));
        let (mut numbers, mut figures) = (Vec::new(), Vec::new());
        for figure in (1..=4).filter(|figure| self.figure.is_empty() || self.figure.contains(figure)) {
            let cases = study.figure(figure)?;
            let found = Vec::from_iter(cases.iter().flat_map(|case| case.numbers.clone()));
            caller.say(format_args!("Figure {figure}"));
            let row = |Number { figure, case, quantity, converged, value }: &Number| {
                let doubt = if *converged { "" } else { "not converged" };
                vec![figure.clone(), case.clone(), quantity.clone(), brief(*value), doubt.into()]
            };
            table(caller, ["panel", "case", "quantity", "value", ""], found.iter().map(row));
            numbers.extend(found);
            figures.push((figure, cases));
        }
        write_paper_numbers(&folder, &numbers)?;
        folder.write("figures.html", &report::of_paper(&study, &figures))?;
        folder.commit()?.inspect(|moved| caller.note(moved));
        caller.note(format_args!("The numbers and the figures are in {}.", self.out.display()));
        Ok(if numbers.iter().all(|number| number.converged) { Ending::Done } else { Ending::NotConverged })
    }
}
