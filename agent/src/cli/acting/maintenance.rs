//! `plimsoll maintenance`: empties a host and keeps it empty, until the operator gives it back.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_act::{ApplyError, Session, Site};
use plimsoll_site::PowerState;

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

fn empty(site: &Site, host: &String, args: &RequestArgs) -> Result<()> {
    let mut session = take_turn(site)?.by(&who());
    let loaded = args.load(site.cluster())?;
    let is_off = session.drain(host, args.request(loaded.as_ref()))? == PowerState::Asleep;
    say(&format!("{host} {}.", if is_off { "is off, and stays off" } else { "is empty" }));
    Ok(())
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
