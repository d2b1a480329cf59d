//! `plimsoll survey`, and the flags by which other commands use its file, or do without a hypervisor.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use plimsoll_act::{Look, LookError, Source};
use plimsoll_data::printable;
use plimsoll_pages::wording::counted;
use plimsoll_site::Host;

use super::destination;
use super::input::ClusterArg;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArg,
    /// The file to write; it holds names and sizes, and no secret
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let mut file = destination::create(&self.output, &[Some(&self.cluster.cluster)])?;
        let look = Look::take(&self.cluster.cluster, Source::Hypervisor)?;
        let (survey, text) = look.sources().survey().zip(look.saved()).expect("the hypervisor was asked");
        file.write_all(text?.as_bytes())?;
        file.commit()?;
        for (name, host) in &survey.hosts {
            if let Host::Silent(why) = host {
                tracing::warn!("{}", printable(&format!("{name} does not answer: {why}")));
            }
        }
        survey.omissions.iter().for_each(|omission| tracing::warn!("{}", printable(&omission.to_string())));
        let hosts = counted(survey.hosts.len(), "host");
        let guests = counted(survey.guests.len(), "running guest");
        eprintln!(
            "Surveyed {hosts}, {guests} and {} stopped. `size`, `rightsize`, `place` and `plan` take it by --survey.",
            survey.stopped.len()
        );
        Ok(())
    }
}

/// What stands in for the hypervisor.
#[derive(clap::Args)]
pub(crate) struct SightArgs {
    /// Ask no hypervisor: go by this file of `plimsoll survey`
    #[arg(long, value_name = "FILE")]
    pub(crate) survey: Option<PathBuf>,
    /// Ask no hypervisor: go by the cluster file and the history alone
    #[arg(long, conflicts_with = "survey")]
    pub(crate) offline: bool,
}

impl SightArgs {
    /// Looks at the cluster of a file. `otherwise` holds if neither flag is given.
    pub(crate) fn look(&self, cluster: &Path, otherwise: Source) -> Result<Look> {
        let source = self.survey.as_deref().map_or(if self.offline { Source::Files } else { otherwise }, Source::Saved);
        Look::take(cluster, source).map_err(|error| match error {
            LookError::Unreachable(why) => anyhow!(
                "cannot ask the hypervisor: {why}\nFor hosts that do not exist yet, pass --offline, to go by the \
                 cluster file and the history alone. Otherwise run `plimsoll survey` where the hypervisor can be reached, \
                 and pass its file by --survey."
            ),
            other => other.into(),
        })
    }
}
