//! What needs a person, grouped by cause, and the one thing to know.

use jiff::SignedDuration;
use plimsoll_act::{how_to_list, percent};
use plimsoll_site::{Hold, Orders, PowerState};

use super::{Cause, Facts, HostStatus, Notice, Stage, Status, StepStage, Tone, Unsolved};
use crate::board::Part;
use crate::console::{host_page, vm_page};
use crate::words::{amount, count, figure, list, localised, sentence, told};

/// For so long a plan that stopped, or a history that was lost, is a notice.
const NEWS: SignedDuration = SignedDuration::from_hours(6);

/// `detail` starts with a word of ours.
fn notice(tone: Tone, cause: Cause, title: impl Into<String>, detail: &str) -> Notice {
    quoting(tone, cause, title, &sentence(detail))
}

fn quoting(tone: Tone, cause: Cause, title: impl Into<String>, message: &str) -> Notice {
    let title = title.into();
    let detail = told(message);
    Notice { tone, cause, title, detail, more: Vec::new(), hosts: Vec::new(), page: None, hold: None }
}

/// One notice for these hosts, if there are any. `verbs` follow the name of one, and those of several.
fn group(
    tone: Tone,
    cause: Cause,
    verbs: [&str; 2],
    hosts: &[&HostStatus],
    why: impl Fn(&HostStatus) -> String,
) -> Option<Notice> {
    let first = hosts.first()?;
    let names = Vec::from_iter(hosts.iter().map(|host| &*host.name));
    let title = format!("{} {}", list(&names), verbs[usize::from(hosts.len() > 1)]);
    let mut lines = hosts
        .iter()
        .map(|host| if hosts.len() > 1 { told(&format!("{}: {}", host.name, why(host))) } else { why(host) });
    let found = quoting(tone, cause, title, &lines.next()?).at(&host_page(&first.name));
    Some(Notice { more: lines.collect(), hosts: names.into_iter().map(Into::into).collect(), ..found })
}

impl Notice {
    fn at(self, page: &str) -> Self {
        Self { page: Some(format!("/{page}")), ..self }
    }

    fn held(self, name: &str) -> Self {
        Self { hold: Some(name.into()), ..self }
    }
}

impl Facts<'_> {
    pub(super) fn attention(&self, status: &Status, unreadable_state: Option<String>) -> Vec<Notice> {
        let mut notices = Vec::from_iter(
            unreadable_state.map(|why| quoting(Tone::Bad, Cause::Pilot, "The state cannot be read", &why)),
        );
        notices.extend(self.about_the_pilot(status));
        if status.measured.is_some() && !self.seen.troubles.contains_key(&Part::Reading) {
            notices.extend(self.about_hosts(status).into_iter().flatten());
            notices.extend(about_the_spare(status));
            let is_expected = |problem: &&Unsolved| {
                let is_worked_on = |host: &HostStatus| host.in_maintenance && problem.host.as_ref() == Some(&host.name);
                let is_the_lack = status.reserve.as_ref().is_some_and(|it| it.lack.as_ref() == Some(&problem.text));
                is_the_lack || problem.cause == Cause::Silent && status.hosts.iter().any(is_worked_on)
            };
            let problems = self.seen.outlook.iter().flat_map(|outlook| &outlook.problems);
            problems.filter(|problem| !is_expected(problem)).for_each(|problem| add(&mut notices, problem));
        }
        notices.extend(self.about_the_plan(status));
        notices.extend(self.about_holds());
        for Notice { detail, more, .. } in &mut notices {
            more.iter_mut().chain([detail]).for_each(|text| *text = localised(text, &self.zone));
        }
        notices.sort_by_key(|notice| (notice.tone, notice.cause));
        notices
    }

    fn about_the_pilot(&self, status: &Status) -> Vec<Notice> {
        let mut notices = Vec::new();
        if status.mode.is_none() {
            let asleep: Vec<&str> = self.standing.sleepers.keys().map(String::as_str).collect();
            let (tone, detail) = match &*asleep {
                [] => (Tone::Warn, "`plimsoll pilot --cluster FILE` starts one".into()),
                _ => (Tone::Bad, format!("nothing will wake {}, unless you run `plimsoll wake`", list(&asleep))),
            };
            notices.push(notice(tone, Cause::Pilot, "No pilot is running", &detail));
        }
        let is_blind = self.seen.troubles.contains_key(&Part::Reading);
        if status.is_old && !is_blind {
            let last = |time| format!("the load was last read at {}", self.clock(time));
            let detail = status.measured.map_or("the first reading has not ended".into(), last);
            notices.push(notice(Tone::Bad, Cause::Old, "These figures are old", &detail));
        }
        for (part, text) in &self.seen.troubles {
            let (tone, cause, title) = match part {
                Part::Reading => (Tone::Bad, Cause::Reading, "The hypervisor does not answer"),
                Part::Plan | Part::Storage if is_blind => continue,
                Part::Storage => (Tone::Warn, Cause::Upkeep, "The storage does not answer"),
                Part::Plan | Part::Proposal => (Tone::Bad, Cause::Plan, "The pilot cannot plan"),
                Part::Webhook => (Tone::Warn, Cause::Upkeep, "The webhook is down"),
                Part::Worker => (Tone::Bad, Cause::Pilot, "A part of the pilot has failed"),
                Part::Store | Part::Learning => (Tone::Warn, Cause::Upkeep, "History is not being kept"),
                Part::Seed => (Tone::Warn, Cause::Upkeep, "The trace of --history was not taken"),
            };
            notices.push(notice(tone, cause, title, text));
        }
        if let Some((_, why)) = self.seen.history_lost.as_ref().filter(|(when, _)| self.now < *when + NEWS) {
            notices.push(notice(Tone::Warn, Cause::Upkeep, "The history was lost", why));
        }
        if let Some(order) = &status.paused {
            let detail = format!(
                "Since {}, as asked by {}. It moves no VM and switches no host off",
                self.clock(order.since),
                order.by
            );
            notices.push(notice(Tone::Warn, Cause::Paused, "The pilot is paused", &detail));
        }
        if let Some(roll) = &status.roll {
            let stopped = roll
                .stopped
                .iter()
                .map(|why| notice(Tone::Warn, Cause::Roll, "The rolling maintenance has stopped", why));
            notices.extend(stopped.map(|notice| notice.at("maintenance")));
        }
        if self.seen.unfitted > 0 {
            let title = format!("Still learning {}", count(self.seen.unfitted, "VM"));
            let detail = "a model needs 6 hours of history, and plans are cautious until then";
            notices.push(notice(Tone::Info, Cause::Remark, title, detail));
        }
        notices
    }

    fn about_hosts(&self, status: &Status) -> [Option<Notice>; 9] {
        let those = |is: &dyn Fn(&HostStatus) -> bool, gravity: fn(&HostStatus) -> Option<f64>| {
            let mut hosts = Vec::from_iter(status.hosts.iter().filter(|host| is(host)));
            hosts.sort_by(|a, b| gravity(b).unwrap_or(0.0).total_cmp(&gravity(a).unwrap_or(0.0)));
            hosts
        };
        let any = |is: &dyn Fn(&HostStatus) -> bool| those(is, |_| None);
        let why = |host: &HostStatus| host.why.clone();
        let silent = any(&|host| host.state == PowerState::Unknown && !host.in_maintenance);
        let short = those(&|host| host.is_short_of_memory, |host| Some(host.used_gib? / host.memory_gib?));
        let saturated = those(&|host| host.is_saturated, |host| Some(f64::from(host.demand_cores?) / host.cores));
        let risky =
            those(&|host| !host.is_saturated && status.is_above_limit(host.risk), |host| Some(host.risk?.get().into()));
        let is_acting = status.plan.as_ref().is_some_and(|plan| matches!(plan.stage, Stage::Waiting | Stage::Running))
            || status.roll.as_ref().is_some_and(|roll| roll.is_going);
        let is_occupied =
            |host: &HostStatus| host.in_maintenance && host.state == PowerState::On && host.vms != Some(0);
        let is_blocked = |host: &HostStatus| is_occupied(host) && (!is_acting || self.obstacle(&host.name).is_some());
        let is_needed = |host: &HostStatus| {
            host.in_maintenance
                && host.vms == Some(0)
                && self.seen.vacancies.get(&host.name).is_some_and(|it| !it.is_empty())
        };
        let rest = any(&|host| host.in_maintenance && !(is_blocked(host) || is_needed(host) || host.is_safe_to_reboot));
        let using = |host: &HostStatus| {
            format!("It uses {} of its {}", amount(host.used_gib, ""), amount(host.memory_gib, "GiB"))
        };
        let wanting = |host: &HostStatus| {
            format!("Its VMs want {} of its {} cores", amount(host.demand_cores, ""), figure(host.cores))
        };
        let risking = |host: &HostStatus| {
            format!("Its risk is {}, and the limit is {}", percent(host.risk), percent(status.risk_limit))
        };
        let joined = |host: &HostStatus| {
            format!("It is watched, but takes no VM and counts as no spare. {}", sentence(&how_to_list(&host.name)))
        };
        [
            group(Tone::Bad, Cause::Silent, ["does not answer", "do not answer"], &silent, why),
            group(Tone::Bad, Cause::Memory, ["is short of memory", "are short of memory"], &short, using),
            group(Tone::Bad, Cause::Cpu, ["is out of CPU", "are out of CPU"], &saturated, wanting),
            group(Tone::Warn, Cause::Cpu, ["may soon run out of CPU"; 2], &risky, risking),
            group(Tone::Warn, Cause::Drain, ["is not empty yet", "are not empty yet"], &any(&is_blocked), why),
            group(Tone::Warn, Cause::Drain, ["must not go down yet"; 2], &any(&is_needed), why),
            group(
                Tone::Warn,
                Cause::Unlisted,
                ["is not in the cluster file", "are not in the cluster file"],
                &any(&|host| host.is_unlisted),
                joined,
            ),
            group(
                Tone::Good,
                Cause::Vacant,
                ["is safe to reboot", "are safe to reboot"],
                &any(&|host| host.is_safe_to_reboot),
                why,
            ),
            group(Tone::Info, Cause::Remark, ["is in maintenance", "are in maintenance"], &rest, why),
        ]
    }

    fn about_the_plan(&self, status: &Status) -> Vec<Notice> {
        let mut notices = Vec::new();
        if let Some(plan) = status.plan.as_ref().filter(|plan| plan.stage == Stage::Waiting) {
            let detail =
                format!("it has {}, and was made at {}", count(plan.steps.len(), "step"), self.clock(plan.made));
            notices.push(notice(Tone::Warn, Cause::Waiting, "A plan waits for approval", &detail));
        }
        let is_news =
            self.seen.last.as_ref().is_some_and(|(_, ended)| self.now < *ended + NEWS) && status.paused.is_none();
        if let Some(plan) =
            status.plan.iter().chain(&status.last_plan).find(|plan| is_news && plan.stage == Stage::Stopped)
        {
            let tone = if plan.progress.contains(&StepStage::Failed) { Tone::Bad } else { Tone::Info };
            notices.push(quoting(
                tone,
                Cause::Plan,
                "The last plan stopped",
                plan.detail.as_deref().unwrap_or_default(),
            ));
        }
        if let Some(order) = self.standing.orders.rejected.values().max_by_key(|order| order.since) {
            let by = &order.by;
            let until = self.clock(order.since + Orders::REJECTION);
            let detail = format!(
                "Rejected by {by}. Its aim is not proposed again before {until}, unless a host is in trouble or you ask for a plan"
            );
            notices.push(notice(Tone::Info, Cause::Remark, "A plan was rejected", &detail));
        }
        notices.into_iter().map(|notice| notice.at("plan")).collect()
    }

    fn about_holds(&self) -> Vec<Notice> {
        let held = |title: String, hold: &Hold| {
            notice(Tone::Warn, Cause::Held, title, &format!("Until {}: {}", self.clock(hold.until), hold.reason))
        };
        let mut notices = Vec::new();
        for (id, hold) in &self.standing.quarantine {
            let title = format!("{} is held after a failed move", self.seen.names.get(id).unwrap_or(id));
            notices.push(held(title, hold).at(&vm_page(id)).held(id));
        }
        for (host, hold) in &self.standing.barred_targets {
            let found = held(format!("{host} takes no VM after a failed move"), hold).at(&host_page(host)).held(host);
            notices.push(Notice { hosts: vec![host.clone()], ..found });
        }
        if let Some(until) = self.standing.all_on_until {
            let detail = format!("Until {}, after a wake", self.clock(until));
            notices.push(notice(Tone::Info, Cause::Remark, "Every host is kept on", &detail));
        }
        notices
    }
}

fn about_the_spare(status: &Status) -> Option<Notice> {
    let reserve = status.reserve.as_ref()?;
    let title = format!("There is no spare: N+{} is lost", reserve.spare_hosts);
    let hosts = reserve.weak_hosts();
    let losses =
        hosts.iter().map(|host| format!("If {host} failed, {} would stay down.", list(&reserve.lost_with(host))));
    let found = notice(Tone::Warn, Cause::Spare, title, reserve.lack.as_ref()?);
    Some(Notice { more: losses.collect(), hosts: reserve.stranded.keys().cloned().collect(), ..found })
}

/// Puts a problem of the plan under the notice that has its cause, or else under one of its own.
fn add(notices: &mut Vec<Notice>, Unsolved { cause, title, host, text }: &Unsolved) {
    let has_its_host = |notice: &Notice| host.as_ref().is_none_or(|host| notice.hosts.contains(host));
    let is_its = |notice: &&mut Notice| {
        notice.cause == *cause && (notice.title == *title || *cause != Cause::Rule && has_its_host(notice))
    };
    match notices.iter_mut().find(is_its) {
        // The reading has said that already.
        Some(notice) if matches!(cause, Cause::Silent | Cause::Spare) && notice.title != *title => {}
        Some(notice) if notice.more.iter().chain([&notice.detail]).any(|said| said.contains(text.as_str())) => {}
        Some(notice) => {
            notice.more.push(told(text));
            notice.hosts.extend(host.clone().filter(|host| !notice.hosts.contains(host)));
        }
        None => {
            let found = quoting(Tone::Warn, *cause, title, text).at("plan");
            notices.push(Notice { hosts: host.iter().cloned().collect(), ..found });
        }
    }
}

pub(super) fn headline(status: &Status) -> (Tone, String) {
    let turn = status.roll.iter().filter(|roll| roll.is_going).flat_map(|roll| &roll.turns).next();
    // A roll is what the spare is for.
    let is_news = |notice: &&Notice| notice.tone <= Tone::Warn && (turn.is_none() || notice.cause != Cause::Spare);
    if let Some(first) = status.attention.iter().find(is_news) {
        return (first.tone, first.title.clone());
    }
    if status.measured.is_none() {
        return (Tone::Info, "Taking a first look".into());
    }
    let vms = count(status.hosts.iter().filter_map(|host| host.vms).sum(), "VM");
    let on = || status.hosts.iter().filter(|host| host.state == PowerState::On);
    let of = Some(on().count()).filter(|on| *on < status.hosts.len()).map(|on| format!("{on} of ")).unwrap_or_default();
    let spread = format!("{vms} on {of}{}", count(status.hosts.len(), "host"));
    if let Some(turn) = turn {
        return (Tone::Info, format!("Rolling maintenance: {}", turn.summary.trim_end_matches('.')));
    }
    let running = status.plan.iter().filter(|plan| plan.stage == Stage::Running);
    match running.flat_map(|plan| plan.steps.iter().zip(&plan.progress)).find(|(_, stage)| **stage != StepStage::Done) {
        Some((step, _)) => (Tone::Info, format!("Under way: {}", step.title())),
        None if status.planned.is_none() || on().any(|host| host.risk.is_none()) => (Tone::Info, spread),
        None => (Tone::Good, format!("All is well: {spread}")),
    }
}
