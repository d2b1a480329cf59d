//! What needs a person, and the one thing to know.

use plimsoll_act::percent;
use plimsoll_site::PowerState;

use super::{Facts, Notice, Stage, Status, StepStage, Tone};
use crate::console::{host_page, vm_page};
use crate::words::{amount, count, figure, list, sentence, told};

/// `detail` starts with a word of ours.
fn notice(tone: Tone, title: impl Into<String>, detail: &str) -> Notice {
    quoting(tone, title, &sentence(detail))
}

fn quoting(tone: Tone, title: impl Into<String>, message: &str) -> Notice {
    Notice { tone, title: title.into(), detail: told(message), page: None, hold: None }
}

impl Notice {
    fn at(self, page: impl Into<String>) -> Self {
        Self { page: Some(page.into()), ..self }
    }

    fn held(self, name: &str) -> Self {
        Self { hold: Some(name.into()), ..self }
    }
}

impl Facts<'_> {
    pub(super) fn attention(&self, status: &Status, unreadable_state: Option<String>) -> Vec<Notice> {
        let mut notices =
            Vec::from_iter(unreadable_state.map(|why| quoting(Tone::Bad, "The state cannot be read", &why)));
        notices.extend(self.about_the_pilot(status));
        if status.measured.is_some() && !self.seen.troubles.contains_key("reading") {
            notices.extend(about_hosts(status));
        }
        notices.extend(self.about_the_plan(status));
        notices.extend(self.about_holds());
        notices.sort_by_key(|notice| notice.tone);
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
            notices.push(notice(tone, "No pilot is running", &detail));
        }
        if let Some(measured) = status.measured.filter(|_| status.is_old) {
            let detail = format!("the load was last read at {}", self.clock(measured));
            notices.push(notice(Tone::Bad, "These figures are old", &detail));
        }
        for (part, text) in &self.seen.troubles {
            let (tone, title) = match &**part {
                "reading" => (Tone::Bad, "The hypervisor does not answer"),
                "plan" | "proposal" => (Tone::Bad, "The pilot cannot plan"),
                "webhook" => (Tone::Warn, "The webhook is down"),
                _ => (Tone::Warn, "History is not being kept"),
            };
            notices.push(notice(tone, title, text));
        }
        if let Some(order) = &status.paused {
            let detail =
                format!("Since {}, as asked by {}. It takes no step but a wake", self.clock(order.since), order.by);
            notices.push(notice(Tone::Warn, "The pilot is paused", &detail));
        }
        if self.seen.unfitted > 0 {
            let title = format!("Still learning {}", count(self.seen.unfitted, "VM"));
            notices.push(notice(
                Tone::Info,
                title,
                "a model needs 6 hours of history, and plans are cautious until then",
            ));
        }
        notices
    }

    fn about_the_plan(&self, status: &Status) -> Vec<Notice> {
        let problems = self.seen.outlook.iter().flat_map(|outlook| &outlook.problems);
        let is_told =
            |unknown: &String| status.hosts.iter().any(|it| it.name == *unknown && it.state == PowerState::Unknown);
        let unsolved =
            |(_, problem): &(_, String)| quoting(Tone::Warn, "The plan leaves a problem", problem).at("/plan");
        let mut notices: Vec<_> =
            problems.filter(|(unknown, _)| !unknown.as_ref().is_some_and(is_told)).map(unsolved).collect();
        match status.plan.as_ref().map(|plan| (plan.stage, plan)) {
            Some((Stage::Waiting, plan)) => {
                let detail =
                    format!("it has {}, and was made at {}", count(plan.steps.len(), "step"), self.clock(plan.made));
                notices.insert(0, notice(Tone::Warn, "A plan waits for approval", &detail).at("/plan"));
            }
            Some((Stage::Stopped, plan)) if status.paused.is_none() => {
                let tone = if plan.progress.contains(&StepStage::Failed) { Tone::Bad } else { Tone::Warn };
                notices.push(
                    quoting(tone, "The last plan stopped", plan.detail.as_deref().unwrap_or_default()).at("/plan"),
                );
            }
            _ => {}
        }
        notices
    }

    fn about_holds(&self) -> Vec<Notice> {
        let (standing, mut notices) = (self.standing, Vec::new());
        let until = |hold: &plimsoll_site::Hold| format!("Until {}: {}", self.clock(hold.until), hold.reason);
        for (id, hold) in &standing.quarantine {
            let title = format!("{} is held after a failed move", self.seen.names.get(id).unwrap_or(id));
            notices.push(notice(Tone::Warn, title, &until(hold)).at(vm_page(id)).held(id));
        }
        for (host, hold) in &standing.barred_targets {
            let title = format!("{host} takes no VM after a failed move");
            notices.push(notice(Tone::Warn, title, &until(hold)).at(host_page(host)).held(host));
        }
        if let Some(until) = standing.all_on_until {
            notices.push(notice(
                Tone::Info,
                "Every host is kept on",
                &format!("Until {}, after a wake", self.clock(until)),
            ));
        }
        notices
    }
}

fn about_hosts(status: &Status) -> impl Iterator<Item = Notice> {
    let is_acting = status.plan.as_ref().is_some_and(|plan| matches!(plan.stage, Stage::Waiting | Stage::Running));
    status.hosts.iter().filter_map(move |host| {
        let name = &host.name;
        let found = if host.state == PowerState::Unknown && !host.in_maintenance {
            quoting(Tone::Bad, format!("{name} does not answer"), &host.why)
        } else if host.is_saturated {
            let detail = format!("its VMs want {} of its {} cores", amount(host.demand_cores, ""), figure(host.cores));
            notice(Tone::Bad, format!("{name} is out of CPU"), &detail)
        } else if status.is_above_limit(host.risk) {
            let detail = format!("its risk is {}, and the limit is {}", percent(host.risk), percent(status.risk_limit));
            notice(Tone::Warn, format!("{name} may soon run out of CPU"), &detail)
        } else if host.in_maintenance && host.vms != Some(0) && host.state == PowerState::On && !is_acting {
            notice(Tone::Warn, format!("{name} is not empty yet"), &host.why)
        } else if host.in_maintenance {
            notice(Tone::Info, format!("{name} is in maintenance"), &host.why)
        } else {
            return None;
        };
        Some(found.at(host_page(name)))
    })
}

pub(super) fn headline(status: &Status) -> (Tone, String) {
    if let Some(first) = status.attention.first().filter(|first| first.tone <= Tone::Warn) {
        return (first.tone, first.title.clone());
    }
    if status.measured.is_none() {
        return (Tone::Info, "Taking a first look".into());
    }
    let vms = count(status.hosts.iter().filter_map(|host| host.vms).sum(), "VM");
    let on = || status.hosts.iter().filter(|host| host.state == PowerState::On);
    let spread = format!("{vms} on {} of {}", on().count(), count(status.hosts.len(), "host"));
    let running = status.plan.iter().filter(|plan| plan.stage == Stage::Running);
    match running.flat_map(|plan| plan.steps.iter().zip(&plan.progress)).find(|(_, stage)| **stage != StepStage::Done) {
        Some((step, _)) => (Tone::Info, format!("Under way: {}", step.title())),
        None if on().any(|host| host.risk.is_none()) => (Tone::Info, spread),
        None => (Tone::Good, format!("All is well: {spread}")),
    }
}
