//! Switching a host on again: as a step of a plan, when it is overdue, and all at once for `plimsoll wake`.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{ApplyError, Outcome, Session};
use crate::DriverError;
use crate::hypervisor::Examine;
use crate::plan::{Plan, Step};
use crate::site::Site;
use crate::state::{Phase, Progress, Sleeper};

const BY_HAND: &str = "`plimsoll wake` was run";

impl Site {
    /// Wakes every host that we switched off, and keeps all hosts on for `hold`. It needs no model and no agent.
    /// A run that is acting stops after its present step. Returns how many hosts were asleep, and the end of the hold.
    pub fn wake_all(&self, hold: SignedDuration, report: &dyn Fn(&str)) -> Result<(usize, Timestamp), ApplyError> {
        let _announced = self.folder.announce_wake()?;
        let (mut is_waiting, sleepers) = (false, self.folder.state()?.sleepers);
        loop {
            match Session::open(self, report) {
                Err(ApplyError::Busy) if is_waiting => self.clock.sleep(Duration::from_millis(100)),
                Err(ApplyError::Busy) => {
                    // That step may be a long move, so the boots start now. Whoever looks next strikes the hosts off.
                    for (host, _) in sleepers.iter().filter(|(_, it)| it.phase == Phase::Asleep) {
                        self.switch_on(host, true)
                            .unwrap_or_else(|error| tracing::warn!("cannot wake {host} yet: {error}"));
                    }
                    report("waiting for another run to end its present step; the sleeping hosts boot meanwhile");
                    is_waiting = true;
                }
                session => return session?.wake_all(hold).map(|(woken, until)| (woken.max(sleepers.len()), until)),
            }
        }
    }

    fn switch_on(&self, host: &str, again: bool) -> Result<(), DriverError> {
        (self.switch)(host)?.switch_on(again)
    }

    /// Whether a host is back far enough to be planned with. The cheap question comes first.
    fn is_back(&self, host: &str) -> bool {
        let survey = || self.hypervisor.survey(Examine::None, &Default::default());
        self.hypervisor.answers(host) == Ok(true) && survey().is_ok_and(|inventory| inventory.up(host).is_some())
    }
}

impl Session<'_> {
    /// Asks for power, and does not wait for the boot: other steps go on meanwhile.
    pub(super) fn begin_wake(&mut self, host: &str) -> Result<Outcome, ApplyError> {
        self.advance(Progress::Begun)?;
        Ok(self.power_on(host)?.map_or_else(|error| Outcome::Failed(error.to_string()), |()| Outcome::Done))
    }

    /// The inner error is the switch's. A host that is not ours is left alone.
    fn power_on(&mut self, host: &str) -> Result<Result<(), DriverError>, ApplyError> {
        let Some(before) = self.state().sleepers.get(host).cloned() else { return Ok(Ok(())) };
        let (now, again) = (self.now(), before.phase == Phase::Waking);
        self.ledger.state.enter(host, Phase::Waking, now);
        self.ledger.save()?;
        let result = self.site.switch_on(host, again);
        let fault = result.as_ref().err().map(DriverError::to_string);
        let after = match result {
            // Nothing was pressed, so the next request is still the first.
            Err(DriverError::Refused(_)) => Sleeper { fault, ..before },
            _ if again && before.fault.is_none() => Sleeper { fault, ..before },
            _ => Sleeper { fault, phase: Phase::Waking, since: now, ..before },
        };
        self.ledger.state.sleepers.insert(host.to_owned(), after);
        self.ledger.save()?;
        Ok(result)
    }

    /// Waits for a host that we are waking, and asks again now and then: a Wake-on-LAN packet can be lost.
    pub(super) fn await_boot(&mut self, host: &str) -> Result<(), ApplyError> {
        let site = self.site;
        if self.state().sleepers.get(host).is_none_or(|sleeper| sleeper.phase != Phase::Waking) {
            return Ok(());
        }
        (self.report)(&format!("waiting for {host} to boot"));
        let (limit, mut asked) = (site.boot_limit(host), self.now());
        let booted = site.poll(limit, |now| {
            if site.is_back(host) {
                return Some(now);
            }
            if now >= asked + site.limits.settle {
                asked = now;
                site.switch_on(host, true).unwrap_or_else(|error| tracing::warn!("{host}: {error}"));
            }
            None
        });
        let late = || ApplyError::Unfinished(format!("{host} does not answer, {limit:#} after it was switched on"));
        self.ledger.state.woke(host, &site.limits, booted.ok_or_else(late)?);
        self.ledger.save()?;
        (self.report)(&format!("{host} is on"));
        Ok(())
    }

    /// Waits for each host that the plan has woken.
    pub fn await_boots(&mut self, plan: &Plan) -> Result<(), ApplyError> {
        let woken =
            plan.steps.iter().filter_map(|step| if let Step::Wake { host, .. } = step { Some(host) } else { None });
        all_of(woken.filter_map(|host| self.await_boot(host).err()).map(|error| error.to_string()).collect())
    }

    fn wake_all(&mut self, hold: SignedDuration) -> Result<(usize, Timestamp), ApplyError> {
        let (site, until) = (self.site, self.now() + hold);
        self.ledger.state.all_on_until = Some(until);
        // A plan that was cut short at a shutdown must not go on from there.
        if let Some(journal) = self.ledger.state.journal.as_mut().filter(|journal| journal.is_stopping_a_host()) {
            journal.progress = Progress::Failed(BY_HAND.into());
        }
        self.ledger.save()?;
        let mut sleepers: Vec<(String, Sleeper)> = self.state().sleepers.clone().into_iter().collect();
        sleepers.sort_by_key(|(_, sleeper)| sleeper.phase == Phase::Stopping);
        let (mut asked, mut failures) = (Vec::new(), Vec::new());
        for (host, sleeper) in &sleepers {
            // A host on its way down still answers, and would be lost if it were struck off now.
            if sleeper.phase == Phase::Stopping && self.now() < sleeper.since + site.limits.power {
                (self.report)(&format!("waiting for {host} to finish its shutdown"));
                self.watch_sleep(host, true);
            }
            match self.wake(host, BY_HAND)? {
                Ok(()) => (self.report)(&format!("asked {host} to switch on")),
                // Somebody has been quicker, so the switch does not matter.
                Err(_) if site.is_back(host) => self.ledger.state.enter(host, Phase::Waking, site.clock.now()),
                Err(error) => {
                    failures.push(format!("cannot wake {host}: {error}"));
                    continue;
                }
            }
            asked.push(host);
        }
        failures.extend(asked.iter().filter_map(|host| self.await_boot(host).err()).map(|error| error.to_string()));
        all_of(failures).map(|()| (sleepers.len(), until))
    }

    /// The pilot's own wake: of a host whose controller should have woken it by now, or that is slow to come up.
    /// A host in maintenance is left alone, since somebody may have their hands in it.
    pub(crate) fn wake_overdue(&mut self, enabled: &dyn Fn(&str) -> bool) -> Result<(), ApplyError> {
        // The controller goes first, so that two presses of the button cannot meet.
        let (site, now, grace) = (self.site, self.now(), self.site.limits.settle);
        let sleepers = self.state().sleepers.clone().into_iter();
        for (host, sleeper) in sleepers.filter(|(host, _)| enabled(host) && !site.in_maintenance(host)) {
            let reason = match sleeper.phase {
                _ if sleeper.fault.is_some() => "the last request failed",
                Phase::Asleep if sleeper.wake_at.is_some_and(|due| now >= due + grace) => "its wake delay has run out",
                Phase::Waking if now >= sleeper.since + grace => "it has not come up yet",
                _ => continue,
            };
            match self.wake(&host, reason)? {
                Ok(()) => (self.report)(&format!("asked {host} to switch on: {reason}")),
                Err(error) => tracing::warn!("cannot wake {host}: {error}"),
            }
        }
        Ok(())
    }

    /// A wake that is no step of a plan.
    fn wake(&mut self, host: &str, reason: &str) -> Result<Result<(), DriverError>, ApplyError> {
        let result = self.power_on(host)?;
        let step = Step::Wake { host: host.into(), reason: reason.into() };
        match &result {
            Ok(()) => self.log("done", &step, &""),
            Err(error) => self.log("failed", &step, error),
        }
        Ok(result)
    }
}

fn all_of(failures: Vec<String>) -> Result<(), ApplyError> {
    if failures.is_empty() { Ok(()) } else { Err(ApplyError::Unfinished(failures.join("; "))) }
}
