//! Switching a host on again: as a step of a plan, and when the pilot finds it due.
//! More power endangers no VM, so unlike every other step a wake goes ahead when the state cannot be saved.

use plimsoll_site::{DriverError, Event, Examine, Phase, Sleeper, Standing};

use super::{ApplyError, Outcome, Session};
use crate::plan::{Plan, Step};
use crate::site::Site;

impl Site {
    /// Every request for power passes here. A host in maintenance gets none, since somebody may have their hands in it.
    pub(super) fn switch_on(&self, host: &str, again: bool) -> Result<(), DriverError> {
        let state = Standing::default().under(self.folder.orders().unwrap_or_default());
        if self.in_maintenance(host, &state) {
            return Err(DriverError::refused("it is in maintenance"));
        }
        (self.switch)(host)?.switch_on(again)
    }

    /// Whether a host is back far enough to be planned with. The cheap question comes first.
    pub(super) fn is_back(&self, host: &str) -> bool {
        let survey = || self.hypervisor.survey(Examine::Only(&[host]), &Default::default());
        self.hypervisor.answers(host) == Ok(true) && survey().is_ok_and(|survey| survey.up(host).is_some())
    }

    /// The sleepers among `enabled` that the pilot wakes whatever its plan says, each with the reason.
    /// Given a reason why it is `blind`, that is all of them, since it could not tell when they are needed.
    pub(crate) fn due(&self, state: &Standing, enabled: &[String], blind: Option<&str>) -> Vec<(String, String)> {
        // The controller goes first, so that two presses of the button cannot meet.
        let now = self.now();
        let grace = self.limits.settle;
        let ours =
            state.sleepers.iter().filter(|(host, _)| enabled.contains(host) && !self.in_maintenance(host, state));
        let due = ours.filter_map(|(host, sleeper)| {
            let reason = match sleeper.phase {
                _ if sleeper.fault.is_some() => "the last request failed",
                Phase::Asleep if sleeper.wake_at.is_some_and(|due| now >= due + grace) => "its wake delay has run out",
                Phase::Waking if now >= sleeper.since + grace => "it has not come up yet",
                Phase::Asleep => blind?,
                Phase::Stopping if now >= sleeper.since + self.limits.power => blind?,
                Phase::Stopping | Phase::Waking => return None,
            };
            Some((host.clone(), reason.to_owned()))
        });
        due.collect()
    }
}

impl Session<'_> {
    /// Asks for power, and does not wait for the boot: other steps go on meanwhile.
    pub(super) fn begin_wake(&mut self, host: &str) -> Outcome {
        self.power_on(host).map_or_else(|error| Outcome::Failed(error.to_string()), |()| Outcome::Done)
    }

    /// A host that is not ours is left alone.
    fn power_on(&mut self, host: &str) -> Result<(), DriverError> {
        let Some(before) = self.state().sleepers.get(host).cloned() else { return Ok(()) };
        let now = self.now();
        let again = before.phase == Phase::Waking;
        self.ledger.state.enter(host, Phase::Waking, now);
        self.ledger.save_if_possible();
        let result = self.site.switch_on(host, again);
        let fault = result.as_ref().err().map(DriverError::to_string);
        let after = match result {
            // Nothing was pressed, so the next request is still the first.
            Err(DriverError::Refused(_)) => Sleeper { fault, ..before },
            _ if again && before.fault.is_none() => Sleeper { fault, ..before },
            _ => Sleeper { fault, phase: Phase::Waking, since: now, ..before },
        };
        self.ledger.state.sleepers.insert(host.to_owned(), after);
        self.ledger.save_if_possible();
        result
    }

    /// Waits for a host that we are waking, and asks again now and then: a Wake-on-LAN packet can be lost.
    pub(super) fn await_boot(&mut self, host: &str) -> Result<(), ApplyError> {
        let site = self.site;
        if self.state().sleepers.get(host).is_none_or(|sleeper| sleeper.phase != Phase::Waking) {
            return Ok(());
        }
        (self.report)(&format!("waiting for {host} to boot"));
        let limit = site.cluster.host(host).map_or(site.limits.power, |host| site.limits.boot(host));
        let mut ask_at = site.limits.settle;
        let booted = site.poll(limit, |waited| {
            if site.is_back(host) {
                return Some(());
            }
            if waited >= ask_at {
                ask_at = waited + site.limits.settle;
                site.switch_on(host, true).unwrap_or_else(|error| tracing::warn!("{host}: {error}"));
            }
            None
        });
        let late = || ApplyError::Unfinished(format!("{host} does not answer, {limit:#} after it was switched on"));
        booted.ok_or_else(late)?;
        self.ledger.state.woke(host, &site.limits, site.now());
        self.ledger.save_if_possible();
        (self.report)(&format!("{host} is on"));
        Ok(())
    }

    /// Waits for each host that the plan has woken.
    pub fn await_boots(&mut self, plan: &Plan) -> Result<(), ApplyError> {
        let woken =
            plan.steps.iter().filter_map(|step| if let Step::Wake { host, .. } = step { Some(host) } else { None });
        let failures: Vec<String> = woken.filter_map(|host| Some(self.await_boot(host).err()?.to_string())).collect();
        if failures.is_empty() { Ok(()) } else { Err(ApplyError::Unfinished(failures.join("; "))) }
    }

    /// Wakes the hosts that [`Site::due`] names.
    pub(crate) fn wake_due(&mut self, enabled: &[String], blind: Option<&str>) {
        for (host, reason) in self.site.due(self.state(), enabled, blind) {
            match self.wake(&host, &reason) {
                Ok(()) => (self.report)(&format!("asked {host} to switch on: {reason}")),
                Err(error) => tracing::warn!("cannot wake {host}: {error}"),
            }
        }
    }

    /// A wake that is no step of a plan.
    pub(super) fn wake(&mut self, host: &str, reason: &str) -> Result<(), DriverError> {
        let result = self.power_on(host);
        let step = Step::Wake { host: host.into(), reason: reason.into(), aim: None };
        match &result {
            Ok(()) => self.log(Event::Done, &step, &""),
            Err(error) => self.log(Event::Failed, &step, error),
        }
        result
    }
}
