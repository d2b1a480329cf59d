//! The host's power, through phosphor-state-manager. A wake is handed to its `ScheduledHostTransition`, which holds one
//! schedule for everybody. While that is someone else's, this program asks for power itself when the time comes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use plimsoll_core::link::Power;
use zbus::{Connection, OwnedVariant, Variant};

use super::{PROPERTIES, Shared};
use crate::wake::{Wake, WakeFile, now};

/// An interface, which is also its service's name, and its object.
#[derive(Clone, Copy)]
struct Service(&'static str, &'static str);

const HOST: Service = Service("xyz.openbmc_project.State.Host", "/xyz/openbmc_project/state/host0");
const SCHEDULE: Service =
    Service("xyz.openbmc_project.State.ScheduledHostTransition", "/xyz/openbmc_project/scheduled/host0");

const OFF: &str = "xyz.openbmc_project.State.Host.HostState.Off";
const TURN_ON: &str = "xyz.openbmc_project.State.Host.Transition.On";

/// How long the schedule is given to fire. A second request for power would use up one of the host's boot attempts.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Host {
    bus: Connection,
    /// The schedule that this program last set.
    ours: WakeFile,
    presses: u32,
    /// When the controller pressed its button, until the host has been dealt with.
    due_since: Option<Instant>,
}

impl Host {
    pub(super) fn new(bus: Connection, ours: WakeFile) -> Self {
        Self { bus, ours, presses: 0, due_since: None }
    }

    /// Reads the host's power, and brings the schedule in line. What fails is tried again at the next call.
    pub(super) async fn attend(&mut self, shared: &Shared) -> Result<()> {
        let is_off = self.get::<String>(HOST, "CurrentHostState").await? == OFF;
        shared.lock().power = if is_off { Power::Off } else { Power::On };
        let facts = *shared.lock();
        if std::mem::replace(&mut self.presses, facts.presses) != facts.presses {
            self.due_since = Some(Instant::now());
        }
        if let Some(since) = self.due_since.filter(|_| is_off) {
            if self.ours.get().is_some() && since.elapsed() < GRACE {
                return Ok(());
            }
            self.set(HOST, "RequestedHostTransition", TURN_ON).await?;
        }
        self.due_since = None;
        match facts.wake_time {
            Some(wanted) if wanted.is_some() || self.ours.get().is_some() => self.schedule(wanted).await,
            _ => Ok(()),
        }
    }

    async fn schedule(&mut self, wanted: Option<u64>) -> Result<()> {
        let time: u64 = self.get(SCHEDULE, "ScheduledTime").await?;
        let turns_on = self.get::<String>(SCHEDULE, "ScheduledTransition").await? == TURN_ON;
        let is_ours = turns_on && [self.ours.get().map(|ours| ours.at), wanted].contains(&Some(time));
        if time != 0 && !is_ours {
            self.ours.set(None);
            if wanted.is_some() {
                bail!("someone else has scheduled the host's power, so this program will wake the host itself");
            }
            return Ok(());
        }
        match wanted {
            Some(at) if at == time => {}
            // OpenBMC refuses a time that has passed. It has just fired, or the controller's press is coming.
            Some(at) if at <= now() + 1 => return Ok(()),
            Some(at) => {
                // The timer fires whichever transition is stored, so that comes first.
                self.set(SCHEDULE, "ScheduledTransition", TURN_ON).await?;
                self.set(SCHEDULE, "ScheduledTime", at).await?;
            }
            None if time != 0 => self.set(SCHEDULE, "ScheduledTime", 0_u64).await?,
            None => {}
        }
        self.ours.set(wanted.map(|at| Wake { at, host_slept: false }));
        Ok(())
    }

    async fn get<T: TryFrom<OwnedVariant>>(&self, Service(name, path): Service, property: &str) -> Result<T> {
        let reply = self.bus.call_method(Some(name), path, Some(PROPERTIES), "Get", &(name, property)).await;
        let value = reply.and_then(|reply| reply.body().deserialize::<OwnedVariant>());
        let value = value.map_err(|error| anyhow!("cannot read {property} from {name}: {error}"))?;
        value.try_into().ok().with_context(|| format!("{property} of {name} has an unknown type"))
    }

    async fn set(&self, Service(name, path): Service, property: &str, value: impl Into<Variant<'_>>) -> Result<()> {
        let arguments = (name, property, value.into());
        let reply = self.bus.call_method(Some(name), path, Some(PROPERTIES), "Set", &arguments).await;
        reply.map(drop).map_err(|error| anyhow!("cannot set {property} of {name}: {error}"))
    }
}
