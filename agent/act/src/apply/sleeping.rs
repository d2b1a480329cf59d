//! Switching a host off. A host is entered as ours before its shutdown is asked for, and struck off only once
//! it is seen back, so no crash can leave a host off that nobody will wake.

use jiff::SignedDuration;
use plimsoll_site::{Current, DriverError, Phase, Power, Sleeper, Survey};

use super::{ApplyError, Outcome, Session};
use crate::check::is_own;
use crate::state::Progress;

impl Session<'_> {
    pub(super) fn begin_sleep(&mut self, index: usize, host: &str, survey: &Survey) -> Result<Outcome, ApplyError> {
        let site = self.site;
        let delay = site.wake_delay(host);
        let switch = match self.prepare_sleep(host, delay, survey) {
            Ok(switch) => switch,
            Err(error) => return Ok(Outcome::Failed(error.to_string())),
        };
        let now = self.now();
        let hardware = survey.up(host).cloned().unwrap_or_default();
        let sleeper = Sleeper {
            phase: Phase::Stopping,
            since: now,
            wake_at: delay.map(|delay| now + delay),
            fault: None,
            hardware,
        };
        self.ledger.state.sleepers.insert(host.to_owned(), sleeper);
        site.keep_a_copy();
        self.advance(index, Progress::Begun)?;
        let doubt = match switch.shut_down(&|| self.last_look(host)) {
            Err(DriverError::Refused(reason)) => {
                self.ledger.state.sleepers.remove(host);
                return Ok(Outcome::Failed(reason.to_string()));
            }
            doubt => doubt.err(),
        };
        self.mark(index, Progress::Sent { task: None });
        self.ledger.save_if_possible();
        Ok(match (self.watch_sleep(host, true), doubt) {
            (Outcome::Failed(reason), Some(doubt)) => Outcome::Failed(format!("{doubt}; {reason}")),
            (outcome, _) => outcome,
        })
    }

    /// What may have changed while the switch got ready.
    fn last_look(&self, host: &str) -> Result<(), DriverError> {
        let refuse = |reason| Err(DriverError::refused(reason));
        if let Some(guest) = self.site.hypervisor.occupants(host).map_err(DriverError::beforehand)?.first() {
            return refuse(format!("{guest} is on it"));
        }
        match self.site.folder.orders() {
            Ok(orders) if orders.maintenance.contains_key(host) => refuse("it is in maintenance".into()),
            Ok(_) => Ok(()),
            Err(error) => refuse(error.to_string()),
        }
    }

    /// Proves that the switch works and is this host's, and sets the wake delay.
    fn prepare_sleep(
        &self,
        host: &str,
        delay: Option<SignedDuration>,
        survey: &Survey,
    ) -> Result<Box<dyn Power>, DriverError> {
        let switch = (self.site.switch)(host)?;
        is_own(&switch.read()?, host, survey)?;
        if delay.is_some() {
            let set = self.site.agents.set_wake(host, delay);
            set.map_err(|error| DriverError::refused(format!("its wake delay could not be set: {error}")))?;
        }
        Ok(switch)
    }

    /// Waits until the host is off. `sent` is false if the request may never have gone out.
    pub(super) fn watch_sleep(&self, host: &str, sent: bool) -> Outcome {
        let site = self.site;
        let mut seen = String::new();
        let outcome = site.poll(site.limits.power, |waited| {
            let look = || Ok::<_, DriverError>(((site.switch)(host)?.read()?, site.hypervisor.answers(host)?));
            let (reading, answers) = look().inspect_err(|error| seen = error.to_string()).ok()?;
            seen = match (reading.state, answers) {
                (Some(Current::Off) | None, false) => return Some(Outcome::Done),
                (Some(Current::Off), true) => "its switch says off, yet it still answers",
                (_, false) => "it has stopped answering, but its power is still on",
                (_, true) => "it is still on",
            }
            .into();
            let untouched = answers && reading.state.is_none_or(|state| state == Current::On);
            let may_repeat = !sent && reading.may_repeat_shutdown;
            (untouched && may_repeat && waited >= site.limits.settle).then_some(Outcome::NotStarted)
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
