//! `plimsoll maintenance`: empties a host and keeps it empty, until the operator gives it back.

use std::slice;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use plimsoll_cluster::{ApplyError, HostState, Request, Session, Site};

use super::request::RequestArgs;
use super::{say, who};
use crate::cli::input::ClusterArg;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    change: Change,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Move every VM off a host now, and keep it empty and unswitched until `exit`
    Enter {
        /// The host
        host: String,
        /// Only mark the host, and leave the moves to the pilot
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        request: RequestArgs,
    },
    /// Let a host take VMs, and be switched, again
    Exit {
        /// The host
        host: String,
        #[command(flatten)]
        cluster: ClusterArg,
    },
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        match self.change {
            Change::Enter { host, no_wait, request } => {
                let site = Site::open(&request.cluster.cluster)?;
                site.enter_maintenance(&host, &who())?;
                say(&format!("{host} is in maintenance until `plimsoll maintenance exit {host}`."));
                if !no_wait {
                    empty(&site, &host, &request).with_context(|| format!("{host} is not known to be empty"))?;
                }
            }
            Change::Exit { host, cluster } => {
                let was_held = Site::open_anyway(&cluster.cluster)?.exit_maintenance(&host, &who())?;
                say(&format!("{host} {}.", if was_held { "is back in service" } else { "was not in maintenance" }));
            }
        }
        Ok(())
    }
}

/// Plans and applies until a fresh look finds the host empty, or no plan makes it emptier.
fn empty(site: &Site, host: &String, args: &RequestArgs) -> Result<()> {
    let mut session = take_turn(site)?.by(&who());
    let loaded = args.load(site.cluster())?;
    let request = Request { drain: slice::from_ref(host), ..args.request(loaded.as_ref()) };
    let mut before = usize::MAX;
    loop {
        session.settle()?;
        let plan = site.plan(request)?;
        let view = plan.hosts.iter().find(|view| view.name == *host).context("the plan leaves it out")?;
        match (view.state, view.vms.len()) {
            (HostState::On, 0) => say(&format!("{host} is empty.")),
            (HostState::Asleep, _) => say(&format!("{host} is off, and stays off.")),
            (HostState::On, left) if left < before && !plan.steps.is_empty() => {
                plan.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
                before = left;
                session.admit(&plan)?;
                session.run(&plan)?;
                session.await_boots(&plan)?;
                continue;
            }
            (HostState::On, _) if plan.problems.is_empty() => bail!("it still has {} guests", view.vms.len()),
            (HostState::Booting, _) => bail!("it is booting"),
            _ => {
                let cause = plan.problems.iter().find(|problem| problem.starts_with(&format!("{host} is not emptied")));
                bail!("{}", cause.cloned().unwrap_or_else(|| plan.problems.join("; ")))
            }
        }
        return Ok(());
    }
}

fn take_turn(site: &Site) -> Result<Session<'_>, ApplyError> {
    let mut has_told = false;
    loop {
        match Session::open(site, &say) {
            Err(ApplyError::Busy) if has_told => std::thread::sleep(Duration::from_millis(200)),
            Err(ApplyError::Busy) => say("waiting for another run to end"),
            session => return session,
        }
        has_told = true;
    }
}
