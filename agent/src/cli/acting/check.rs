//! `plimsoll check`: tries all that the cluster file enables, changes nothing, and says how to mend what fails.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use plimsoll_act::Site;
use plimsoll_data::printable;
use plimsoll_site::Finding;

use crate::cli::input::ClusterArg;
use crate::cli::output::{Cell, Format, FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArg,
    #[command(flatten)]
    format: FormatArg,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let findings = Site::open_anyway(&self.cluster.cluster)?.check();
        let out = &mut io::stdout().lock();
        let printed = match self.format.format {
            Format::Table => describe(out, &findings),
            format => list(out, format, &findings),
        };
        let failed = findings.iter().filter(|finding| finding.is_fatal()).count();
        ensure!(failed == 0, "{failed} of {} checks failed", findings.len());
        Ok(printed?)
    }
}

fn result(finding: &Finding) -> &'static str {
    match finding.fault {
        None => "ok",
        Some(_) if finding.is_fatal() => "failed",
        Some(_) => "warning",
    }
}

/// What works comes first, so that what does not stays on the screen.
pub(super) fn describe(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    let mut sorted: Vec<&Finding> = findings.iter().collect();
    sorted.sort_by_key(|finding| (finding.fault.is_some(), finding.is_fatal()));
    for finding in sorted {
        write!(out, "{:<8} {}", result(finding), printable(&finding.subject))?;
        match &finding.fault {
            Some(fault) => {
                writeln!(out, ": {}\n{:8} remedy: {}", printable(&fault.problem), "", printable(&fault.remedy))?
            }
            None => writeln!(out)?,
        }
    }
    if findings.iter().all(|finding| !finding.is_fatal()) {
        writeln!(out, "\nEverything that the cluster file enables answers as it should. Nothing was changed.")?;
    }
    Ok(())
}

fn list(out: &mut impl Write, format: Format, findings: &[Finding]) -> io::Result<()> {
    let mut rows = Rows::new(out, format, &["subject", "result", "problem", "remedy"])?;
    for finding in findings {
        let (problem, remedy) = finding.fault.as_ref().map(|fault| (&fault.problem, &fault.remedy)).unzip();
        rows.push(&[(&finding.subject).into(), result(finding).into(), Cell::from(problem), Cell::from(remedy)])?;
    }
    rows.finish()
}
