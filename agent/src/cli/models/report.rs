//! `fit --report`: its flags, and the file.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use plimsoll_data::{AtomicFile, Trace};
use plimsoll_model::Models;

use super::forecast::position;
use crate::cli::destination;

/// Each VM adds a few hundred kilobytes, and is fitted a second time for its chains.
const MOST_VMS: usize = 24;

/// `--report` and `--report-vm`
#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// Also write an HTML page that shows the fleet, and what was learned of some VMs
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// A VM to show in full; may be repeated [default: the three whose load varies most]
    #[arg(long = "report-vm", value_name = "VM", requires = "report")]
    report_vms: Vec<String>,
}

/// A page that is yet to be written.
pub(super) struct Report {
    file: AtomicFile,
    /// The samples that are fitted on.
    trace: Trace,
    shown: Vec<usize>,
}

impl ReportArgs {
    /// Checks the flags before the long work of fitting the samples at `indices`. `files` are the command's others.
    pub(super) fn prepare(
        &self,
        trace: &Trace,
        indices: Range<usize>,
        files: &[Option<&Path>],
    ) -> Result<Option<Report>> {
        let Some(path) = &self.report else { return Ok(None) };
        ensure!(self.report_vms.len() <= MOST_VMS, "--report-vm may be given at most {MOST_VMS} times");
        let trace = trace.slice(indices);
        let mut shown = Vec::new();
        for name in &self.report_vms {
            let at = position(&trace, name)?;
            shown.extend((!shown.contains(&at)).then_some(at));
        }
        Ok(Some(Report { file: destination::create(path, files)?, trace, shown }))
    }
}

impl Report {
    /// `seed` is the one that `models` were fitted with, so that the chains that are shown are the ones behind them.
    pub(super) fn write(mut self, models: &Models, seed: u64) -> Result<()> {
        self.file.write_all(plimsoll_pages::models::report(&self.trace, models, &self.shown, seed).as_bytes())?;
        Ok(self.file.commit()?)
    }
}
