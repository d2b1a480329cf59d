//! A scene in an operator's words, with the answer first.

use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Decision, Step};
use plimsoll_data::evidence::FLAT_OUT;
use plimsoll_pages::wording::{lasting, listed, moment};
use plimsoll_site::Event;
use serde::Serialize;

use super::{Party, Past, Scene, Subject};
use crate::Entry;
use crate::board::STEP;
use crate::words::{count, figure, hundredths, localised};

/// Below this share of a host, nobody waits for long.
const ROOMY: f32 = 0.8;
/// A sentence names so many guests, and the answer so many deeds of the pilot.
const NAMED: usize = 3;
const DEEDS: usize = 8;

/// Whether it was CPU contention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It was.
    Contention,
    /// It was not, but the VM used all its own vCPUs.
    OwnVcpus,
    /// It was not.
    NoContention,
    /// What was measured does not tell.
    NotMeasured,
}

/// Why a guest or a host was slow.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    /// The answer.
    pub verdict: Verdict,
    /// The same as a sentence.
    pub headline: String,
    /// What it rests on.
    pub findings: Vec<String>,
    /// What the pilot did, or why it could not. Empty if no log was asked.
    pub pilot: Vec<String>,
    /// The figures.
    pub scene: Option<Scene>,
}

impl Past {
    /// Explains one time.
    pub fn explain(&self, subject: &Subject, time: Timestamp) -> Answer {
        let when = moment(time, &self.zone());
        let scene = self.scene(subject, time);
        let (Subject::Vm { name, .. } | Subject::Host(name)) = subject;
        let own = |scene: &'_ Scene| {
            scene.guests.iter().find(|it| matches!(subject, Subject::Vm { id, .. } if it.id == *id)).cloned()
        };
        let is_measured = |scene: &Scene| {
            matches!(subject, Subject::Host(_)) || own(scene).is_some_and(|it| it.demand_cores.is_some())
        };
        // The step's samples are then from before or after the time that is asked about.
        if let Some((host, since)) = self.silence(subject, time) {
            let before = scene.filter(is_measured).map(|scene| judge(&scene, own(&scene).as_ref()));
            let before = before.filter(|(verdict, _)| *verdict == Verdict::Contention);
            let since = format!("{host} had not answered since {}.", moment(since, &self.zone()));
            return Answer {
                verdict: Verdict::NotMeasured,
                headline: format!("That was not measured: {host} did not answer ({name}, {when})."),
                findings: [since].into_iter().chain(before.map(|(_, said)| format!("Around then: {said}."))).collect(),
                pilot: self.deeds(host, None, Verdict::NotMeasured),
                scene: None,
            };
        }
        let Some(scene) = scene.filter(is_measured) else {
            let headline = format!("That was not measured: there is no sample of {name} on {when}.");
            let hint =
                "The hypervisor may still have that time: run `plimsoll import`, and give its trace to `why --trace`.";
            return Answer {
                verdict: Verdict::NotMeasured,
                headline,
                findings: Vec::from_iter(self.decisions.is_some().then(|| hint.into())),
                pilot: Vec::new(),
                scene: None,
            };
        };
        let own = own(&scene);
        let (verdict, said) = judge(&scene, own.as_ref());
        let moved = own.as_ref().and_then(|vm| self.migration(vm, &scene));
        let findings = moved.into_iter().chain(findings(&scene, own.as_ref())).collect();
        let pilot = self.deeds(&scene.host, own.as_ref(), verdict);
        Answer { verdict, headline: format!("{said} ({name}, {when})."), findings, pilot, scene: Some(scene) }
    }

    /// A sentence if a guest changed host within a scene's span, which then tells of only one of its hosts.
    fn migration(&self, vm: &Party, scene: &Scene) -> Option<String> {
        let span = scene.time - SignedDuration::from_secs(scene.seconds.into())..=scene.time;
        let done = self.decisions.iter().flatten().filter(|it| it.event == Event::Done && span.contains(&it.time));
        let told = |decision: &Decision| match decision.step.as_ref()? {
            Step::Move { route, .. } if route.vm == vm.id => {
                Some(format!("to {} at {}", route.to, self.zone().to_datetime(decision.time).strftime("%H:%M")))
            }
            _ => None,
        };
        let moves = Vec::from_iter(done.filter_map(told));
        (!moves.is_empty()).then(|| {
            format!(
                "It was migrated {}, which may itself have slowed it. The rest is of {} alone.",
                listed(&moves, NAMED),
                scene.host
            )
        })
    }

    fn deeds(&self, host: &str, own: Option<&Party>, verdict: Verdict) -> Vec<String> {
        let (Some(decisions), zone) = (&self.decisions, self.zone()) else { return Vec::new() };
        let clock = |time: Timestamp| zone.to_datetime(time).strftime("%H:%M").to_string();
        let concerns = |entry: &Entry| {
            entry.concerns(host) || own.is_some_and(|vm| entry.moves(&vm.id)) || entry.event == Event::Paused
        };
        let entries = decisions.iter().filter_map(|decision| Entry::of(decision.clone(), &zone)).filter(concerns);
        let told = |entry: Entry| format!("{} {} {}", clock(entry.time), entry.text, entry.reason.unwrap_or_default());
        let (mut shown, others): (Vec<Entry>, _) = entries.partition(|entry| own.is_some_and(|vm| entry.moves(&vm.id)));
        shown.extend(others.into_iter().take(DEEDS.saturating_sub(shown.len())));
        shown.sort_by_key(|entry| entry.time);
        let mut deeds = Vec::from_iter(shown.into_iter().map(|entry| told(entry).trim_end().to_owned()));
        let has_moved = decisions
            .iter()
            .any(|it| it.event == Event::Done && it.step.as_ref().is_some_and(|step| step.touches(host)));
        let mut plans = decisions.iter().filter(|decision| decision.event == Event::Plan).peekable();
        if plans.peek().is_none() {
            deeds.push("No pilot made a plan around that time.".into());
        } else if verdict == Verdict::Contention && !has_moved {
            let hindrance = plans.find_map(|plan| {
                let steps: Vec<Step> = serde_json::from_value(plan.rest.get("steps")?.clone()).ok()?;
                let relief = steps.iter().find(|step| matches!(step, Step::Move { route, .. } if route.from == host));
                let view = plan.rest.get("hosts")?.as_array()?.iter().find(|view| view["name"] == host);
                let problem = view.and_then(|view| view["problem"].as_str());
                let said = match (relief, problem) {
                    (Some(step), _) if plan.rest.get("acts")? == false => {
                        format!("The pilot only watches. Its advice was to {}", step.title())
                    }
                    (Some(step), _) => {
                        format!("The pilot planned to {}, but that was not approved, or it was paused", step.title())
                    }
                    (None, problem) => format!("The pilot could not help: {}", localised(problem?, &zone)),
                };
                Some(format!("{} {said}.", clock(plan.time)))
            });
            deeds.push(hindrance.unwrap_or("The pilot's plans around that time had no move for that host.".into()));
        } else if deeds.is_empty() {
            deeds.push("The pilot did nothing there around that time.".into());
        }
        deeds
    }
}

fn is_flat_out(vm: &Party) -> bool {
    vm.demand_cores.zip(vm.vcpus).is_some_and(|(cores, vcpus)| cores >= FLAT_OUT * vcpus as f32)
}

/// A measured wait decides. Without one, the host's load does, where that is clear.
fn judge(scene: &Scene, own: Option<&Party>) -> (Verdict, String) {
    let concerned = own.map_or(&scene.guests[..], std::slice::from_ref);
    let is_timed = concerned.iter().all(|vm| vm.wait().is_some());
    let has_waited = concerned.iter().any(Party::has_waited);
    let is_whole = scene.busy.is_some() || scene.guests.iter().all(|vm| vm.demand_cores.is_some());
    let is_roomy = is_whole && scene.fullness().is_some_and(|share| share < ROOMY);
    let culprit = scene.guests.iter().find(|vm| Some(*vm) != own && vm.demand_cores > Some(0.0));
    let beside = culprit
        .map(|vm| format!(", and {} used the most{}", vm.name, own.map_or("", |_| " of its neighbours")))
        .unwrap_or_default();
    if scene.is_full() && (has_waited || !is_timed || own.is_none()) {
        (Verdict::Contention, format!("It was CPU contention: {} was full{beside}", scene.host))
    } else if has_waited {
        (
            Verdict::Contention,
            format!("It was CPU contention: {} waited for a core{beside}", own.map_or("VMs", |_| "it")),
        )
    } else if own.is_some_and(is_flat_out) && (is_timed || is_roomy) {
        (Verdict::OwnVcpus, "It was not CPU contention: it was held by its own vCPUs".into())
    } else if scene.seconds > STEP {
        (
            Verdict::NotMeasured,
            format!(
                "That was not measured finely enough: means over {} show no contention, but hide short bursts",
                lasting(scene.seconds.into())
            ),
        )
    } else if is_timed || is_roomy {
        (Verdict::NoContention, "It was not CPU contention".into())
    } else {
        (
            Verdict::NotMeasured,
            "That was not measured: there is no figure of waiting, and the host's load does not settle it".into(),
        )
    }
}

fn findings(scene: &Scene, own: Option<&Party>) -> Vec<String> {
    let host = &scene.host;
    let wanted = figure(scene.demand());
    let whose = own.map_or(format!("The VMs on {host}"), |_| format!("It ran on {host}, whose VMs"));
    let mut lines = vec![match scene.cores {
        _ if host.is_empty() => "The history does not say where it ran.".into(),
        Some(cores) => format!(
            "{whose} wanted {wanted} of its {} cores ({}).",
            figure(cores),
            hundredths(f64::from(scene.demand()) / cores)
        ),
        None => format!("{whose} wanted {wanted} cores. No cluster file says how many it has."),
    }];
    lines.extend(scene.busy.map(|busy| format!("With its own work, the host's CPUs were {} busy.", hundredths(busy))));
    let unmeasured = scene.guests.iter().filter(|vm| vm.demand_cores.is_none()).count();
    lines.extend((unmeasured > 0).then(|| format!("That leaves out {} with no sample.", count(unmeasured, "VM"))));
    let waiter = own.or(scene.sufferer()).or(scene.guests.iter().find(|vm| vm.wait().is_some()));
    let who = |vm: &Party| own.map_or(vm.name.clone(), |_| "It".into());
    lines.push(match waiter.map(|vm| (vm, vm.ready_percent, vm.pressure_percent)) {
        Some((vm, Some(ready), _)) => {
            format!("{} waited for a core {} % of the time (CPU Ready).", who(vm), figure(ready))
        }
        Some((vm, _, Some(some))) => {
            format!("{} had a thread waiting for a core {} % of the time (CPU pressure).", who(vm), figure(some))
        }
        _ => "The wait for a core was not measured.".into(),
    });
    if let Some(vm @ &Party { demand_cores: Some(cores), vcpus: Some(vcpus), .. }) = own {
        let held = if is_flat_out(vm) {
            "so they held it back"
        } else {
            "so they did not hold it back, unless one thread was its limit"
        };
        lines.push(format!("It wanted {} of its {}, {held}.", figure(cores), count(vcpus as usize, "vCPU")));
    }
    let others = || scene.guests.iter().filter(|vm| Some(*vm) != own);
    let top = Vec::from_iter(
        others().filter_map(|vm| Some(format!("{} ({})", vm.name, figure(vm.demand_cores?)))).take(NAMED),
    );
    lines.extend((!top.is_empty()).then(|| format!("The most cores went to {}.", listed(&top, NAMED))));
    let mut risen = Vec::from_iter(others().filter_map(|vm| Some((vm.rise()?, vm))));
    risen.sort_by(|a, b| b.0.total_cmp(&a.0));
    let rise = |(rise, vm): &(f32, &Party)| format!("{} (by {} cores)", vm.name, figure(*rise));
    if !risen.is_empty() {
        lines.push(format!("Just risen: {}.", listed(&Vec::from_iter(risen.iter().map(rise)), NAMED)));
    } else if others().any(|vm| vm.before_cores.is_some()) {
        lines.push("None of them had just risen.".into());
    }
    lines
}
