//! `plimsoll wake`: every host that we switched off comes back, whatever else is broken.
//! Nothing here waits on a forecast or an agent, and no failure to read or write the state folder stops it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plimsoll_drivers::in_parallel;
use plimsoll_site::{Current, Event, Examine, Hardware, Host, Phase, Sleeper};

use super::{ApplyError, Session};
use crate::ledger::Ledger;
use crate::plan::Step;
use crate::site::Site;
use crate::state::{Progress, StateFile};

const BY_HAND: &str = "`plimsoll wake` was run";

/// What a person asks of [`Site::wake`].
#[derive(Clone, Copy, Debug)]
pub struct WakeRequest<'a> {
    /// For how long no host may be switched off.
    pub hold: SignedDuration,
    /// Hosts to switch on although there is no record that Plimsoll switched them off.
    pub also: &'a [String],
    /// Who asks.
    pub by: &'a str,
}

impl WakeRequest<'_> {
    /// The hold, unless a person names another.
    pub const USUAL_HOURS: i64 = 24;
}

/// What came of [`Site::wake`].
#[derive(Clone, Debug, Default)]
pub struct Woken {
    /// How many hosts were asleep.
    pub count: usize,
    /// The end of the hold, if it could be saved.
    pub until: Option<Timestamp>,
    /// Each host that does not answer, and all else that went wrong. Empty if all is well.
    pub problems: Vec<String>,
    /// The silent hosts that are not on record as ours, but could be switched on. One may be under repair.
    pub unrecorded: Vec<String>,
}

impl Site {
    /// Wakes every host that we switched off, unless it is in maintenance, and keeps all hosts on for a while.
    /// A run that is acting stops after its present step.
    pub fn wake(&self, request: &WakeRequest, report: &dyn Fn(&str)) -> Result<Woken, ApplyError> {
        for host in request.also {
            self.require_host(host)?;
        }
        let _announced = self.folder.announce_wake();
        let StateFile { standing, journal } = self.folder.state_file().ok().flatten().unwrap_or_default();
        let recorded = standing.under(self.folder.orders().unwrap_or_default());
        let (mut is_waiting, mut unusable) = (false, None);
        let session = loop {
            match Session::open(self, report) {
                Ok(session) => break session,
                Err(ApplyError::Busy) if is_waiting => self.clock.sleep(Duration::from_millis(100)),
                Err(ApplyError::Busy) => {
                    // That step may be a long move, so the boots start now. Whoever looks next strikes the hosts off.
                    for (host, _) in recorded.sleepers.iter().filter(|(_, it)| it.phase == Phase::Asleep) {
                        self.switch_on(host, true)
                            .unwrap_or_else(|error| tracing::warn!("cannot wake {host} yet: {error}"));
                    }
                    report("waiting for another run to end its present step; the sleeping hosts boot meanwhile");
                    is_waiting = true;
                }
                Err(error) => {
                    unusable = Some(error.to_string());
                    break Session::with(
                        self,
                        Ledger::in_memory(StateFile { standing: recorded.clone(), journal }),
                        report,
                    );
                }
            }
        };
        let mut woken = session.by(request.by).wake_all(request, unusable);
        let ours = recorded.sleepers.keys().filter(|host| !self.in_maintenance(host, &recorded));
        woken.count = woken.count.max(ours.count());
        Ok(woken)
    }
}

impl Session<'_> {
    fn wake_all(&mut self, request: &WakeRequest, unusable: Option<String>) -> Woken {
        let (site, now) = (self.site, self.now());
        let until = now.saturating_add(request.hold).unwrap_or(Timestamp::MAX);
        self.ledger.state.all_on_until = Some(until);
        // A plan that was cut short at a shutdown must not go on from there.
        let open = self.ledger.journal.iter().flat_map(|journal| journal.open());
        let stopping = open.filter(|(_, step, _)| matches!(step, Step::Sleep { .. })).map(|(index, ..)| index).next();
        stopping.into_iter().for_each(|index| self.mark(index, Progress::Failed(BY_HAND.into())));
        for host in request.also.iter().filter(|host| !site.is_back(host)) {
            let hardware = Hardware::default();
            let adopted = Sleeper { phase: Phase::Asleep, since: now, wake_at: None, fault: None, hardware };
            self.ledger.state.sleepers.entry(host.clone()).or_insert(adopted);
        }
        let unsaved = self.ledger.save().err().map(|error| unusable.unwrap_or(error.to_string()));
        site.note(Event::Wake, request.by, &format!("every host stays on until {until:.0}"));

        let mut sleepers: Vec<(String, Sleeper)> = self.state().sleepers.clone().into_iter().collect();
        sleepers.retain(|(host, _)| !site.in_maintenance(host, self.state()));
        sleepers.sort_by_key(|(_, sleeper)| sleeper.phase == Phase::Stopping);
        let mut woken = Woken { count: sleepers.len(), until: unsaved.is_none().then_some(until), ..Woken::default() };
        let mut asked = Vec::new();
        for (host, sleeper) in &sleepers {
            match self.rouse(host, sleeper) {
                Ok(()) => asked.push(host),
                Err(problem) => woken.problems.push(problem),
            }
        }
        if site.unreachable.is_none() {
            woken.problems.extend(asked.iter().filter_map(|host| Some(self.await_boot(host).err()?.to_string())));
        }
        self.call_the_roll(&mut woken, &sleepers);
        woken
            .problems
            .extend(unsaved.map(|error| format!("nothing keeps the hosts on, as no hold was saved: {error}")));
        woken
    }

    fn rouse(&mut self, host: &str, sleeper: &Sleeper) -> Result<(), String> {
        let site = self.site;
        // A host on its way down still answers, and would be lost if it were struck off now.
        if sleeper.phase == Phase::Stopping && self.now() < sleeper.since + site.limits.power {
            (self.report)(&format!("waiting for {host} to finish its shutdown"));
            self.watch_sleep(host, true);
        }
        match self.wake(host, BY_HAND) {
            Ok(()) => (self.report)(&format!("asked {host} to switch on")),
            // Somebody has been quicker, so the switch does not matter.
            Err(_) if site.is_back(host) => self.ledger.state.enter(host, Phase::Waking, site.now()),
            Err(error) => return Err(format!("cannot wake {host}: {error}")),
        }
        Ok(())
    }

    /// Names each host that does not answer, beyond those of `ours`, whose trouble has been told.
    fn call_the_roll(&self, woken: &mut Woken, ours: &[(String, Sleeper)]) {
        let site = self.site;
        let survey = site.hypervisor.survey(Examine::None, &Default::default());
        if let Err(error) = &survey {
            woken.problems.push(format!("cannot tell which hosts answer: {error}"));
        }
        let others = site.cluster.hosts.iter().filter(|host| ours.iter().all(|(name, _)| *name != host.name));
        let silent: Vec<_> =
            others.filter(|host| !survey.as_ref().is_ok_and(|seen| seen.up(&host.name).is_some())).collect();
        let switches = &site.switch;
        let powers = in_parallel(&silent, site.threads(), |host| {
            switches(&host.name).and_then(|switch| switch.read()).ok()?.state
        });
        for (host, power) in silent.into_iter().zip(powers) {
            let name = &host.name;
            let why = match survey.as_ref().map(|seen| seen.hosts.get(name)) {
                Ok(Some(Host::Silent(why))) => format!(" ({why})"),
                Err(_) if power == Some(Current::On) => continue,
                _ => String::new(),
            };
            let left = match power {
                _ if site.in_maintenance(name, self.state()) => "it is in maintenance, so it is left alone",
                _ if host.power.is_none() => "it has no [host.power]",
                Some(Current::On) => "its power is on",
                _ => {
                    woken.unrecorded.push(name.clone());
                    "there is no record that Plimsoll switched it off"
                }
            };
            woken.problems.push(format!("{name} does not answer{why}; {left}"));
        }
    }
}
