//! Tries, and changes nothing: all that the cluster file enables for `plimsoll check`, or what some steps need.
//! Each fault comes with its remedy.

use std::collections::BTreeSet;

use plimsoll_data::DEFAULT_STEP_SECONDS;
use plimsoll_drivers::{in_parallel, is_switched_by_hypervisor};
use plimsoll_host::api::HostState;
use plimsoll_http::presented;
use plimsoll_site::{Cause, Current, DriverError, Examine, Finding, Intent, Omission, Reading, Standing, Survey};
use plimsoll_store::Store;

use crate::plan::Step;
use crate::site::Site;

/// What a step needs of one host, beside its hypervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// Its agent gives out history.
    Reading,
    /// Its agent takes a VM's history.
    Arrival,
    /// Its agent takes a wake delay.
    WakeDelay,
    Switch,
}

impl Site {
    /// Tries every hypervisor, agent, token, certificate and power switch, and the state folder.
    #[must_use]
    pub fn check(&self) -> Vec<Finding> {
        let (mut state, folder) = self.check_folder();
        let survey = self.survey(Examine::None, &mut state).unwrap_or_default();
        // Silence is no fault in a host that we switched off, or that is being worked on.
        let is_excused = |host: &str| {
            survey.up(host).is_none() && (state.sleepers.contains_key(host) || self.in_maintenance(host, &state))
        };
        let names = || self.cluster.hosts.iter().map(|host| &*host.name);
        let hosts: Vec<&str> = names().filter(|host| !is_excused(host)).collect();
        let switched = self.switched_by_hypervisor(names());
        let mut findings = match &self.unreachable {
            Some(why) => vec![Finding::new("the hypervisor", Some(why.clone()), "mend its keys in the cluster file")],
            None => self.hypervisor.check(Intent { hosts: &hosts, moves: true, switched: &switched, only_asks: true }),
        };
        let mut needs = Vec::new();
        for host in &self.cluster.hosts {
            if host.agent.is_some() && !is_excused(&host.name) {
                needs.extend([(&*host.name, Need::Reading), (&*host.name, Need::Arrival)]);
                needs.extend(host.wake_after_minutes.map(|_| (&*host.name, Need::WakeDelay)));
            }
            // The hypervisor's own switch is tried through the host, which cannot answer while it is off.
            let can_be_tried = !(is_excused(&host.name) && is_switched_by_hypervisor(host));
            needs.extend((host.power.is_some() && can_be_tried).then_some((&*host.name, Need::Switch)));
        }
        findings.extend(self.try_needs(&needs, &survey));
        findings.extend(self.check_calendars(&hosts));
        findings.extend(survey.omissions.iter().filter_map(|omission| match omission {
            Omission::UnlistedHost(host) if !self.cluster.acting.ignore_hosts.contains(host) => {
                let problem = "it is not in the cluster file, so it takes no VM and counts as no spare";
                Some(Finding::new(format!("the host {host}"), Some(problem.into()), how_to_list(host)).tolerable())
            }
            _ => None,
        }));
        findings.extend(self.check_history());
        findings.push(folder);
        findings
    }

    /// The faults that would stop these steps halfway.
    pub(crate) fn check_steps(&self, steps: &[&Step], survey: &Survey, state: &Standing) -> Vec<Finding> {
        let names = || self.cluster.hosts.iter().map(|host| &*host.name);
        let changes = || steps.iter().filter(|step| !matches!(step, Step::Wake { .. }));
        let is_changed = |host: &&str| changes().any(|step| step.touches(host));
        let hosts: Vec<&str> = names().filter(is_changed).filter(|host| survey.up(host).is_some()).collect();
        let sleeps = |host: &&str| changes().any(|step| matches!(step, Step::Sleep { .. }) && step.touches(host));
        let switched = self.switched_by_hypervisor(names().filter(sleeps));
        let moves = changes().any(|step| matches!(step, Step::Move { .. }));
        let mut findings = self.try_needs(&self.needs(steps, survey, state), survey);
        if !hosts.is_empty() {
            findings.extend(self.hypervisor.check(Intent {
                hosts: &hosts,
                moves,
                switched: &switched,
                only_asks: false,
            }));
        }
        findings.retain(Finding::is_fatal);
        findings
    }

    /// What the steps need of the hosts that are on. A wake needs nothing: it is its own test, and does no harm.
    pub(crate) fn needs<'s>(&self, steps: &[&'s Step], survey: &Survey, state: &Standing) -> Vec<(&'s str, Need)> {
        let has_agent = |host: &str| self.cluster.host(host).is_some_and(|host| host.agent.is_some());
        let mut needs = BTreeSet::new();
        for step in steps {
            match step {
                Step::Move { route, .. } if has_agent(&route.from) && has_agent(&route.to) => {
                    needs.extend([(&*route.from, Need::Reading), (&*route.to, Need::Arrival)]);
                }
                Step::Sleep { host, .. } => {
                    needs.insert((&**host, Need::Switch));
                    needs.extend(self.wake_delay(host).map(|_| (&**host, Need::WakeDelay)));
                }
                Step::Move { .. } | Step::Wake { .. } => {}
            }
        }
        needs.retain(|(host, _)| survey.up(host).is_some() && !state.sleepers.contains_key(*host));
        needs.into_iter().collect()
    }

    /// One finding for each need, in the same order.
    pub(crate) fn try_needs(&self, needs: &[(&str, Need)], survey: &Survey) -> Vec<Finding> {
        let agents = &*self.agents;
        let switches = &self.switch;
        let now = self.now();
        let outcomes = in_parallel(needs, self.threads(), |&(host, need)| match need {
            Need::Reading => agents.read(host, &[], now).transpose().map(drop),
            Need::Arrival => agents.accepts_changes(host),
            Need::WakeDelay => {
                agents.accepts_changes(host)?;
                let state = agents.read(host, &[], now).transpose()?.map(|report| report.state);
                let lacks =
                    |it: HostState| it.controller.address.is_none() || (it.time.is_some() && !it.controller.answering);
                let problem = "its wake delay could not be set, as no controller answers its agent";
                if state.is_some_and(lacks) { Err(DriverError::refused(problem)) } else { Ok(()) }
            }
            Need::Switch => is_own(&switches(host)?.rehearse()?, host, survey),
        });
        let finding = |(&(host, need), outcome): (&(&str, Need), Result<(), DriverError>)| {
            let subject = match need {
                Need::Reading => format!("the agent on {host}"),
                Need::Arrival => format!("the token for the agent on {host}"),
                Need::WakeDelay => format!("the controller of {host}"),
                Need::Switch => format!("the power switch of {host}"),
            };
            let remedy = outcome.as_ref().err().map(|error| self.remedy(host, need, error.cause()));
            Finding::new(subject, outcome.err().map(|error| error.to_string()), remedy.unwrap_or_default())
        };
        needs.iter().zip(outcomes).map(finding).collect()
    }

    fn switched_by_hypervisor<'h>(&self, hosts: impl Iterator<Item = &'h str>) -> Vec<&'h str> {
        hosts.filter(|host| self.cluster.host(host).is_some_and(is_switched_by_hypervisor)).collect()
    }

    fn remedy(&self, host: &str, need: Need, cause: &Cause) -> String {
        let keys = self.cluster.host(host);
        let (table, url) = match (need, keys.and_then(|host| host.power.as_ref())) {
            (Need::Switch, power) => ("[host.power]", power.and_then(|keys| keys.text("url"))),
            _ => ("[host.agent]", keys.and_then(|host| host.agent.as_ref()).map(|agent| &*agent.url)),
        };
        if matches!(cause, Cause::Certificate { .. })
            && let Some(found) = url.and_then(|url| presented(url, self.limits.request).ok())
        {
            return format!("if the server itself shows this fingerprint, set `fingerprint = \"{found}\"` in {table}");
        }
        let is_secret = matches!(cause, Cause::Secret(_) | Cause::Status { status: 401 | 403, .. });
        match need {
            Need::Switch if is_secret => format!("give {table} the login of an account that may control power"),
            Need::Switch => format!("mend {table} of {host}, or take it out so that the host stays on"),
            _ if is_secret => format!("give the agent a token, and name the same one by `token_file` in {table}"),
            Need::WakeDelay => format!("set `controller` for the agent on {host}, or take out `wake_after_minutes`"),
            _ => format!("see `plimsoll status` on {host}, and that `url` in {table} is where its agent listens"),
        }
    }

    /// A plan puts all agents' samples on one grid. `None` unless they differ.
    fn check_calendars(&self, hosts: &[&str]) -> Option<Finding> {
        let (agents, now) = (&*self.agents, self.now());
        let calendars = in_parallel(hosts, self.threads(), |host| {
            let state = agents.read(host, &[], now)?.ok()?.state;
            Some((host.to_string(), format!("{} s in {}", state.step_seconds, state.timezone)))
        });
        let mut calendars = calendars.into_iter().flatten();
        let (first, usual) = calendars.next()?;
        let (other, odd) = calendars.find(|(_, calendar)| *calendar != usual)?;
        let problem = format!("{first}'s has {usual} and {other}'s {odd}");
        Some(Finding::new("the agents' step and time zone", Some(problem), "give all the same `step` and `timezone`"))
    }

    fn check_history(&self) -> Option<Finding> {
        let folder = self.history_folder();
        let store = folder.join("history.db").exists().then(|| Store::open(&folder, DEFAULT_STEP_SECONDS))?;
        let problem = store.and_then(|store| store.verify()).err().map(|error| error.to_string());
        let remedy = "a pilot sets a damaged history aside when it starts, and begins anew; or restore a backup";
        Some(Finding::new("the pilot's history", problem, remedy).tolerable())
    }

    fn check_folder(&self) -> (Standing, Finding) {
        let subject = format!("the state folder {}", self.folder.path.display());
        match self.folder.state() {
            Ok(state) => {
                let problem = self.folder.volume.has_room(&self.folder.path).err().map(|error| error.to_string());
                (state, Finding::new(subject, problem, "make room there, or set `state_dir` in [acting]"))
            }
            Err(error) => {
                let remedy = "run `plimsoll wake`, then restore the file from a backup or delete it";
                (Standing::default(), Finding::new(subject, Some(error.to_string()), remedy))
            }
        }
    }
}

/// What to do about a host of the hypervisor that the cluster file lacks.
#[must_use]
pub fn how_to_list(host: &str) -> String {
    format!(
        "to let it take VMs, add a [[host]] with name = {host:?} to the cluster file; to leave it out, list it in ignore_hosts under [acting]"
    )
}

/// Refuses a switch that provably belongs to another host.
pub(crate) fn is_own(reading: &Reading, host: &str, survey: &Survey) -> Result<(), DriverError> {
    let refuse = |reason| Err(DriverError::refused(reason));
    if survey.up(host).is_none() {
        return Ok(());
    }
    if reading.state.is_some_and(|state| state != Current::On) {
        return refuse("it answers, yet its switch does not say that it is on; is that another host's?".into());
    }
    let has_it = |name: &str| reading.uuid.is_some() && survey.up(name).is_some_and(|seen| seen.uuid == reading.uuid);
    // Some boards all report one UUID.
    match survey.hosts.keys().find(|name| has_it(name) && !has_it(host)) {
        Some(other) => refuse(format!("its BMC reports the UUID of {other}; check [host.power]")),
        None => Ok(()),
    }
}
