//! Switching a host off. A host is entered as ours before its shutdown is asked for, and struck off only once
//! it is seen back, so no crash can leave a host off that nobody will wake.

use jiff::SignedDuration;

use super::{ApplyError, Outcome, Session};
use crate::DriverError;
use crate::inventory::Inventory;
use crate::power::{Power, PowerState, Reading};
use crate::state::{Phase, Progress, Sleeper};

impl Session<'_> {
    pub(super) fn begin_sleep(&mut self, host: &str, inventory: &Inventory) -> Result<Outcome, ApplyError> {
        let site = self.site;
        let delay = site.wake_delay(host);
        let switch = match self.prepare_sleep(host, delay, inventory) {
            Ok(switch) => switch,
            Err(error) => return Ok(Outcome::Failed(error.to_string())),
        };
        let (now, hardware) = (self.now(), inventory.up(host).cloned().unwrap_or_default());
        let sleeper = Sleeper {
            phase: Phase::Stopping,
            since: now,
            wake_at: delay.map(|delay| now + delay),
            fault: None,
            hardware,
        };
        self.ledger.state.sleepers.insert(host.to_owned(), sleeper);
        self.advance(Progress::Begun)?;
        let is_empty = || match site.hypervisor.occupants(host).map_err(DriverError::beforehand)?.first() {
            Some(guest) => Err(DriverError::Refused(format!("{guest} is on it"))),
            None => Ok(()),
        };
        let doubt = match switch.shut_down(&is_empty) {
            Err(DriverError::Refused(reason)) => {
                self.ledger.state.sleepers.remove(host);
                return Ok(Outcome::Failed(reason));
            }
            doubt => doubt.err(),
        };
        self.advance(Progress::Sent { task: None })?;
        Ok(match (self.watch_sleep(host, true), doubt) {
            (Outcome::Failed(reason), Some(doubt)) => Outcome::Failed(format!("{doubt}; {reason}")),
            (outcome, _) => outcome,
        })
    }

    /// Proves that the switch works and is this host's, and sets the wake delay.
    fn prepare_sleep(
        &self,
        host: &str,
        delay: Option<SignedDuration>,
        inventory: &Inventory,
    ) -> Result<Box<dyn Power>, DriverError> {
        let refuse = |reason| Err(DriverError::Refused(reason));
        let switch = (self.site.switch)(host)?;
        let reading = switch.read()?;
        if reading.state.is_some_and(|state| state != PowerState::On) {
            return refuse("it answers, yet its switch does not say that it is on; is that another host's?".into());
        }
        if let Some(other) = other_owner(&reading, host, inventory) {
            return refuse(format!("its BMC reports the UUID of {other}; check [host.power]"));
        }
        if delay.is_some() {
            let set = self.site.agents.set_wake(host, delay);
            set.map_err(|error| DriverError::Refused(format!("its wake delay could not be set: {error}")))?;
        }
        Ok(switch)
    }

    /// Waits until the host is off. `sent` is false if the request may never have gone out.
    pub(super) fn watch_sleep(&self, host: &str, sent: bool) -> Outcome {
        let (site, start) = (self.site, self.now());
        let mut seen = String::new();
        let outcome = site.poll(site.limits.power, |now| {
            let look = || Ok::<_, DriverError>(((site.switch)(host)?.read()?, site.hypervisor.answers(host)?));
            let (reading, answers) = look().inspect_err(|error| seen = error.to_string()).ok()?;
            seen = match (reading.state, answers) {
                (Some(PowerState::Off) | None, false) => return Some(Outcome::Done),
                (Some(PowerState::Off), true) => "its switch says off, yet it still answers",
                (_, false) => "it has stopped answering, but its power is still on",
                (_, true) => "it is still on",
            }
            .into();
            let untouched = answers && reading.state.is_none_or(|state| state == PowerState::On);
            let may_repeat = !sent && reading.may_repeat_shutdown;
            (untouched && may_repeat && now >= start + site.limits.settle).then_some(Outcome::NotStarted)
        });
        let failed =
            || format!("{seen}, {:#} after the shutdown was asked for; it is never forced off", site.limits.power);
        outcome.unwrap_or_else(|| Outcome::Failed(failed()))
    }

    pub(super) fn record_sleep(&mut self, host: &str, outcome: &Outcome) {
        let (site, now) = (self.site, self.now());
        let state = &mut self.ledger.state;
        match outcome {
            Outcome::Done => {
                state.enter(host, Phase::Asleep, now);
                return (self.report)(&format!("{host} is off"));
            }
            Outcome::NotStarted => drop(state.sleepers.remove(host)),
            Outcome::Failed(reason) => {
                state.keep_on(host, now + site.limits.quarantine, &format!("its shutdown failed: {reason}"));
            }
        }
        // Left running, the delay would undo a later shutdown by the operator.
        if !state.sleepers.contains_key(host)
            && site.wake_delay(host).is_some()
            && let Err(error) = site.agents.set_wake(host, None)
        {
            tracing::warn!("the wake delay of {host} may still be running: {error}");
        }
    }
}

/// The host that a BMC really belongs to, if that is provably another one.
fn other_owner<'a>(reading: &Reading, host: &str, inventory: &'a Inventory) -> Option<&'a String> {
    let has_it =
        |name: &str| reading.uuid.is_some() && inventory.up(name).is_some_and(|seen| seen.uuid == reading.uuid);
    // Some boards all report one UUID.
    inventory.hosts.keys().find(|name| has_it(name) && !has_it(host))
}
