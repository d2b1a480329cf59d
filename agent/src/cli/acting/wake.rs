//! `plimsoll wake`: the way out. It needs no model, history or agent, and goes on past whatever else is broken.

use std::path::Path;

use anyhow::{Result, bail};
use plimsoll_act::{Site, WakeRequest};

use super::{confirm, say, who};
use crate::cli::input::{ClusterArg, Period};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also switch on this host, although there is no record that Plimsoll switched it off
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    #[command(flatten)]
    cluster: ClusterArg,
    /// For this long, let no plan or pilot switch any host off
    #[arg(long, value_name = "DURATION", default_value_t = Period::from_seconds(WakeRequest::USUAL_HOURS as u32 * 3600))]
    hold: Period,
    /// Switch on every host that is off and not in maintenance, without asking
    #[arg(short, long, conflicts_with = "hosts")]
    yes: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let parts = self
            .hosts
            .first()
            .map_or(Site::parts(&self.cluster.cluster), |host| vec![Site::part_with(&self.cluster.cluster, host)]);
        Vec::from_iter(parts.iter().map(|part| self.wake(part))).into_iter().collect()
    }

    fn wake(&self, path: &Path) -> Result<()> {
        let (site, broken) = Site::open_salvaged(path)?;
        if let Some(error) = broken {
            tracing::warn!("{error}; waking goes on with what is known of the hosts");
        }
        let request = WakeRequest { hold: self.hold.duration().try_into()?, also: &self.hosts, by: &who() };
        let mut woken = site.wake(&request, &say)?;
        if self.hosts.is_empty() && !woken.unrecorded.is_empty() {
            let question = format!(
                "These hosts do not answer, and {} has no record that Plimsoll switched them off: {}\n\
                 One may be under repair. To wake only some, name them after `plimsoll wake`.\nSwitch them all on?",
                site.state_dir().display(),
                woken.unrecorded.join(", ")
            );
            if self.yes || confirm(&question) {
                woken = site.wake(&WakeRequest { also: &woken.unrecorded, ..request }, &say)?;
            }
        }
        let hold = woken.until.map(|until| format!("None will be switched off before {until:.0}.")).unwrap_or_default();
        if !woken.problems.is_empty() {
            woken.until.iter().for_each(|until| say(&format!("No host will be switched off before {until:.0}.")));
            let problems: Vec<_> = woken.problems.iter().map(|problem| plimsoll_data::printable(problem)).collect();
            bail!("{}", problems.join("\n"));
        }
        let summary = if woken.count == 0 { "Plimsoll had no host switched off" } else { "Every sleeping host is on" };
        say(&format!("{summary}. {hold}"));
        Ok(())
    }
}
