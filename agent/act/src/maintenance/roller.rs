//! Pursues the roll, one stage at a time, so that it can be killed at any moment and taken over by another run.

use std::collections::BTreeMap;
use std::slice;
use std::time::Duration;

use jiff::SignedDuration;
use plimsoll_drivers::in_parallel;
use plimsoll_site::{Event, Examine, Lock, minutes};

use super::{Course, Failure, Job, MaintenanceError, Roll, Stage, Turn, command};
use crate::{ApplyError, Request, Session, Site, joined};

type Outcome<T = ()> = Result<T, MaintenanceError>;

/// A fault stops the roll once it has been met so often, and has lasted for `settle_seconds`.
const TRIES: u32 = 3;

/// The sole right to pursue the roll.
pub struct Roller<'a> {
    site: &'a Site,
    by: &'a str,
    report: &'a dyn Fn(&str),
    /// What is done to a host that has been handed over. It is the job's command, except in a simulation.
    pub work: &'a (dyn Fn(&Job, &str) -> Result<(), Failure> + Sync),
    /// Whether the pilot's pause holds it.
    pub obeys_pause: bool,
    /// For each host that heals: since when it has been well, or what it was last said to lack.
    health: BTreeMap<String, Result<Duration, String>>,
    _lock: Lock,
}

/// When there is something to do again.
enum Next {
    Now,
    Later,
    /// Not without a person.
    Never,
}

impl<'a> Roller<'a> {
    /// `None` while another run pursues it. `report` hears of each thing done.
    pub fn take(site: &'a Site, by: &'a str, report: &'a dyn Fn(&str)) -> Outcome<Option<Self>> {
        let roller =
            |_lock| Self { site, by, report, work: &command::run, obeys_pause: false, health: BTreeMap::new(), _lock };
        Ok(site.folder.lock("roll.lock")?.map(roller))
    }

    /// Goes on until the roll is over, or needs a person.
    pub fn pursue(&mut self, request: Request) -> Outcome<()> {
        let site = self.site;
        let mut faults = None::<(Duration, u32)>;
        let pause = (site.limits.settle / 6).unsigned_abs().min(Duration::from_secs(10));
        loop {
            let roll = site.amend_roll(|roll| roll.clone())?;
            let next = if self.may_go_on(&roll.course) { self.advance(&roll, request) } else { Ok(Next::Never) };
            faults.take_if(|_| next.is_ok());
            match next {
                Ok(Next::Now) => continue,
                Ok(Next::Never) => return Ok(()),
                Ok(Next::Later) | Err(MaintenanceError::Apply(ApplyError::Busy)) => {}
                Err(error) => {
                    let (since, tries) = faults.get_or_insert((site.clock.steady(), 0));
                    *tries += 1;
                    if *tries == 1 {
                        (self.report)(&format!("{error}; trying again"));
                    } else if *tries >= TRIES && site.since(*since) >= site.limits.settle {
                        faults = None;
                        self.stop(error.to_string(), |_| ())?;
                        // Only a host that was being emptied can still be given back.
                        if roll.hosts_at(|stage| *stage == Stage::Emptying).is_empty() {
                            return Ok(());
                        }
                    }
                }
            }
            site.clock.sleep(pause);
        }
    }

    /// Whether the roll is still on this course, and is not paused.
    fn may_go_on(&self, course: &Course) -> bool {
        let is_held = self.obeys_pause && self.site.folder.orders().is_ok_and(|orders| orders.paused.is_some());
        let now = self.site.roll().ok().flatten().map(|roll| roll.course);
        !is_held && *course != Course::Paused && now.as_ref() == Some(course)
    }

    fn advance(&mut self, roll: &Roll, request: Request) -> Outcome<Next> {
        let is_away = |stage: &Stage| matches!(stage, Stage::HandedOver { .. } | Stage::Healing { .. });
        let emptying = roll.hosts_at(|stage| *stage == Stage::Emptying);
        let away = roll.hosts_at(is_away);
        if !emptying.is_empty() {
            self.empty_and_hand_over(roll, &emptying, request)?;
        } else if roll.holds_recovery && away.is_empty() {
            self.site.hypervisor.hold_recovery(false)?;
            self.site.amend_roll(|roll| roll.holds_recovery = false)?;
            self.tell("recovery is no longer held back");
        } else if let Some(turn) = roll.turns.iter().find(|turn| matches!(turn.stage, Stage::Refilling { .. })) {
            self.refill(roll, turn, request)?;
        } else if roll.turns.is_empty() && !roll.waiting.is_empty() && roll.course == Course::Going {
            self.begin_wave(roll, request)?;
        } else {
            return self.watch(roll);
        }
        Ok(Next::Now)
    }

    fn begin_wave(&self, roll: &Roll, request: Request) -> Outcome {
        let site = self.site;
        let mut state = self.site.folder.state()?;
        let survey = site.survey(Examine::All, &mut state)?;
        let (wave, blockers) = site.next_wave(&survey, &state, &roll.waiting, &roll.job, request)?;
        let blockers = [site.unfitness(&state), blockers].concat();
        if !blockers.is_empty() {
            return Err(MaintenanceError::Refused(joined(blockers)));
        }
        site.amend_roll(|roll| {
            if roll.course == Course::Going {
                roll.waiting.retain(|host| !wave.hosts.contains(host));
                roll.turns.extend(wave.hosts.iter().map(|host| Turn { host: host.clone(), stage: Stage::Emptying }));
                for guest in &survey.guests {
                    roll.homes.entry(guest.id.clone()).or_insert(guest.host.clone());
                }
            }
        })?;
        self.tell(&format!("it is the turn of {}", wave.hosts.join(", ")));
        Ok(())
    }

    fn empty_and_hand_over(&self, roll: &Roll, hosts: &[String], request: Request) -> Outcome {
        let site = self.site;
        let go_on = || self.may_go_on(&roll.course);
        let mut session = Session::open(site, self.report)?.by(self.by);
        session.go_on = &go_on;
        hosts.iter().try_for_each(|host| site.enter_maintenance(host, self.by).map(drop))?;
        let (_, plan) =
            site.maintain(&mut session, &BTreeMap::new(), Request { dispensable: &roll.job.leave, ..request })?;
        if !go_on() {
            return Ok(());
        }
        if roll.holds_recovery
            || hosts.iter().try_fold(false, |may, host| site.hypervisor.may_hold_recovery(host).map(|it| may || it))?
        {
            site.amend_roll(|roll| roll.holds_recovery = true)?;
            site.hypervisor.hold_recovery(true)?;
            self.tell("recovery is held back (Ceph's noout)");
        }
        let uptimes = Vec::from_iter(hosts.iter().map(|host| site.hypervisor.uptime(host)));
        for host in hosts {
            let vacancy = site.sealed(site.vacancy(host, &plan)?);
            let blockers = [roll.job.strays(host, &vacancy.staying), vacancy.hazards].concat();
            if !blockers.is_empty() || !site.in_maintenance(host, &site.folder.state()?) {
                return Err(MaintenanceError::Refused(format!("{host} was not handed over: {}", joined(blockers))));
            }
        }
        let is_handed = site.amend_roll(|now| {
            let is_unchanged = now.course == roll.course;
            let hand = |(host, uptime): (&String, Option<u64>)| {
                now.shift(|turn| turn.host == *host, &Stage::HandedOver { uptime })
            };
            is_unchanged && hosts.iter().zip(uptimes).all(hand)
        })?;
        drop(session);
        if is_handed && !roll.job.command.is_empty() { self.run_commands(&roll.job, hosts) } else { Ok(()) }
    }

    fn run_commands(&self, job: &Job, hosts: &[String]) -> Outcome {
        let (site, work) = (self.site, self.work);
        self.tell(&format!("running the command for {}", hosts.join(", ")));
        for (host, outcome) in hosts.iter().zip(in_parallel(hosts, site.threads(), |host| work(job, host))) {
            let goes_down = || site.poll(site.limits.settle, |_| self.is_down(host).then_some(())).is_some();
            let is_its = |turn: &Turn| turn.host == *host && matches!(turn.stage, Stage::HandedOver { .. });
            match outcome.err().filter(|failure| !(failure.was_cut_off && goes_down())) {
                None => drop(site.amend_roll(|roll| roll.shift(is_its, &Stage::Healing { since: site.now() }))?),
                Some(Failure { said, .. }) => {
                    self.stop(format!("the command for {host} failed: {said}"), |roll| {
                        _ = roll.shift(is_its, &Stage::Failed)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// The host may be the one through which the cluster is asked.
    fn is_down(&self, host: &str) -> bool {
        self.site.silence(host).map_or(true, |silence| silence.is_some())
    }

    /// Looks at the hosts that have been handed over.
    fn watch(&mut self, roll: &Roll) -> Outcome<Next> {
        let (site, mut next) = (self.site, Next::Never);
        for turn in &roll.turns {
            let host = &turn.host;
            let is_it = |other: &Turn| other == turn;
            match turn.stage {
                // The run that started its command has died, perhaps of this very reboot. A person may reboot twice.
                Stage::HandedOver { uptime: Some(before) }
                    if !roll.job.command.is_empty() && site.hypervisor.uptime(host).is_some_and(|now| now < before) =>
                {
                    site.amend_roll(|roll| roll.shift(is_it, &Stage::Healing { since: site.now() }))?;
                    return Ok(Next::Now);
                }
                Stage::Healing { since } => match self.health_of(host) {
                    Ok(lasted) if lasted >= site.limits.settle => {
                        self.health.remove(host);
                        site.amend_roll(|roll| roll.shift(is_it, &Stage::Refilling { is_done: true }))?;
                        return Ok(Next::Now);
                    }
                    Err(trouble) if site.now().duration_since(since).abs() > minutes(roll.job.wait_minutes) => {
                        let reason = format!("{host} is not well after {} minutes: {trouble}", roll.job.wait_minutes);
                        self.stop(reason, |roll| _ = roll.shift(is_it, &Stage::Failed))?;
                        return Ok(Next::Now);
                    }
                    _ => next = Next::Later,
                },
                _ => {}
            }
        }
        Ok(next)
    }

    /// For how long a host has been well, or what ails it. A host that has been told to reboot looks well at first.
    fn health_of(&mut self, host: &String) -> Result<SignedDuration, String> {
        let trouble = joined(self.site.ailments(slice::from_ref(host)));
        let now = match self.health.get(host) {
            Some(&Ok(since)) if trouble.is_empty() => Ok(since),
            _ if trouble.is_empty() => Ok(self.site.clock.steady()),
            _ => Err(trouble),
        };
        if self.health.insert(host.clone(), now.clone()).as_ref() != Some(&now) {
            let lack = now.as_ref().err().map_or("it must stay well for a while", String::as_str);
            (self.report)(&format!("waiting for {host}: {lack}"));
        }
        now.map(|since| self.site.since(since))
    }

    fn refill(&self, roll: &Roll, turn: &Turn, request: Request) -> Outcome {
        let site = self.site;
        let host = &turn.host;
        let go_on = || self.may_go_on(&roll.course);
        site.exit_maintenance(host, self.by)?;
        let mut session = Session::open(site, self.report)?.by(self.by);
        session.go_on = &go_on;
        let away = site.bring_home(&mut session, &roll.homes, request)?.away;
        if !go_on() {
            return Ok(());
        }
        let is_over = site.amend_roll(|roll| {
            roll.turns.retain(|other| other.host != *host);
            roll.homes.retain(|id, _| away.iter().any(|guest| guest.id == *id));
            roll.away = away;
            match (&turn.stage, &roll.course) {
                (Stage::Refilling { is_done: true }, _) => roll.done.push(host.clone()),
                (_, Course::CalledOff) => {}
                _ => roll.waiting.insert(0, host.clone()),
            }
            roll.is_over()
        })?;
        (self.report)(&format!("{host} is back in service"));
        if is_over {
            site.note(Event::Maintenance, self.by, "the roll is over");
        }
        Ok(())
    }

    fn stop(&self, reason: String, edit: impl FnOnce(&mut Roll)) -> Outcome {
        self.site.amend_roll(|roll| {
            edit(roll);
            roll.stop(reason.clone());
        })?;
        self.site.note(Event::Error, self.by, &format!("the roll has stopped: {reason}"));
        Ok(())
    }

    fn tell(&self, news: &str) {
        (self.report)(news);
        self.site.note(Event::Maintenance, self.by, news);
    }
}
