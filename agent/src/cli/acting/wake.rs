//! `plimsoll wake`: the way out. It needs no model, history or agent, and goes on past whatever else is broken.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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
        let file = &self.cluster.cluster;
        let mut parts = BTreeMap::<PathBuf, Vec<String>>::new();
        for host in &self.hosts {
            parts.entry(Site::part_with(file, host)).or_default().push(host.clone());
        }
        if parts.is_empty() {
            parts.extend(Site::parts(file).into_iter().map(|part| (part, Vec::new())));
        }
        // One cluster's failure keeps no other asleep.
        Vec::from_iter(parts.iter().map(|(part, hosts)| self.wake(part, hosts))).into_iter().collect()
    }

    fn wake(&self, path: &Path, hosts: &[String]) -> Result<()> {
        let (site, broken) = Site::open_salvaged(path)?;
        if let Some(error) = broken {
            tracing::warn!("{error}; waking goes on with what is known of the hosts");
        }
        let request = WakeRequest { hold: self.hold.duration().try_into()?, also: hosts, by: &who() };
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
