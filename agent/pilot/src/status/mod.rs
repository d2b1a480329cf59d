//! The cluster at a glance: what `GET /v1/status` answers, and the console and `plimsoll status` show.
//! It is made afresh from the cluster file, the state folder and what the pilot has seen. `None` is unknown.

mod attention;
mod file;
mod hosts;
mod notice;
mod roll;
mod vms;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Progress, Reserve, Site, Status as Remembered, Step};
use plimsoll_core::units::Probability;
use plimsoll_data::Cluster;
use plimsoll_host::api::Warnings;
use plimsoll_site::{Duty, Limits, Order, PowerState, Standing};
use serde::{Deserialize, Serialize};

use crate::Mode;
use crate::board::{Course, Part, Seen};
use crate::words::{clock, count, figure, localised};

pub(crate) use self::file::{announce, leave};
pub(crate) use self::notice::Unsolved;
pub use self::notice::{Cause, Notice};
pub use self::roll::{RollStatus, TurnStatus};
pub(crate) use self::vms::{Order as VmOrder, VmStatus, vms};

/// The whole cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The name of its cluster file.
    pub cluster: String,
    /// When this was made.
    pub time: Timestamp,
    /// The IANA name of the zone that times are worded in.
    pub timezone: String,
    /// For a simulated cluster, how many times faster than real time it runs.
    pub simulated_speed: Option<f64>,
    /// The one thing to know.
    pub headline: String,
    /// How much that matters.
    pub tone: Tone,
    /// What the pilot does with a plan. None if no pilot runs.
    pub mode: Option<Mode>,
    /// Where the pilot listens.
    pub console: Option<String>,
    /// The hosts that it may switch.
    pub power: Vec<String>,
    /// The ceiling on a host's risk.
    pub risk_limit: Option<Probability>,
    /// Who paused it.
    pub paused: Option<Order>,
    /// When the load was last read.
    pub measured: Option<Timestamp>,
    /// Whether that is too long ago.
    pub is_old: bool,
    /// When the last plan was made.
    pub planned: Option<Timestamp>,
    /// When the next is due.
    pub next_plan: Option<Timestamp>,
    /// What needs a person, the gravest first.
    pub attention: Vec<Notice>,
    /// Whether a host could fail, and how much room is left, as of `planned`.
    pub reserve: Option<Reserve>,
    /// Those of the cluster file, in its order, and then those that it lacks.
    pub hosts: Vec<HostStatus>,
    /// The steps in hand. None if there is nothing to do.
    pub plan: Option<PlanStatus>,
    /// The last plan that came to an end, if that is another.
    pub last_plan: Option<PlanStatus>,
    /// The rolling maintenance that is under way.
    pub roll: Option<RollStatus>,
    /// The end of the hold that a wake has put on every host.
    pub kept_on_until: Option<Timestamp>,
    /// How the risks that the pilot worked out itself have come true.
    pub warnings: Warnings,
    /// What else the last plan had to say.
    pub notes: Vec<String>,
    /// What sleeping hosts have saved.
    pub saved: Saved,
}

/// How much something matters, from the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    /// It has failed.
    Bad,
    /// It needs a look.
    Warn,
    /// It is under way.
    Info,
    /// It is as it should be.
    Good,
    /// It sleeps.
    Rest,
    /// It is neither good nor bad.
    Plain,
}

/// One host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostStatus {
    /// Its name in the cluster file.
    pub name: String,
    /// Whether it can run VMs.
    pub state: PowerState,
    /// Whether Plimsoll has shut it down, or begun to.
    pub is_switched_off: bool,
    /// Whether it is to be kept empty.
    pub in_maintenance: bool,
    /// Whether that is its hypervisor's doing, which Plimsoll does not end.
    pub is_held: bool,
    /// Whether its guests want all of its cores.
    pub is_saturated: bool,
    /// Whether it has next to no memory left, its cache aside.
    pub is_short_of_memory: bool,
    /// Whether it is in maintenance and empty, and the cluster can do without it.
    pub is_safe_to_reboot: bool,
    /// Whether the cluster file lacks it.
    pub is_unlisted: bool,
    /// Why it is in that state.
    pub why: String,
    /// Its running guests.
    pub vms: Option<usize>,
    /// The cores that they may use.
    pub cores: f64,
    /// The cores that they want.
    pub demand_cores: Option<f32>,
    /// Its memory.
    pub memory_gib: Option<f64>,
    /// What its guests may take of that.
    pub allocated_gib: Option<f64>,
    /// What is in use, also by the host itself.
    pub used_gib: Option<f64>,
    /// The probability that it soon runs out of CPU: its agent's, else the pilot's own, else the last plan's.
    pub risk: Option<Probability>,
}

/// A plan's steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanStatus {
    /// What a verdict names. Plans with the same steps have the same id.
    pub id: String,
    /// When the cluster was looked at.
    pub made: Timestamp,
    /// What has become of it.
    pub stage: Stage,
    /// Who approved or rejected it, or why it stopped.
    pub detail: Option<String>,
    /// In order.
    pub steps: Vec<Step>,
    /// How far each has come.
    pub progress: Vec<StepStage>,
}

/// What has become of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The pilot only watches.
    Advice,
    /// A pause holds it back.
    Paused,
    /// It waits for approval.
    Waiting,
    /// A person has turned it down.
    Rejected,
    /// It is being carried out.
    Running,
    /// It has been.
    Done,
    /// It ended early.
    Stopped,
}

/// How far a step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStage {
    /// It has not begun.
    Waiting,
    /// It is under way.
    Running,
    /// Its result was seen.
    Done,
    /// It did not succeed.
    Failed,
}

/// What sleeping hosts have saved, against leaving them on and idle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    /// When the count began.
    pub since: Option<Timestamp>,
    /// The hours that hosts have slept, summed.
    pub host_hours: f64,
    /// At the meter. It needs `watts` for every host that has slept.
    pub kwh: Option<f64>,
    /// It also needs `costs.price_per_kwh`.
    pub money: Option<f64>,
    /// What that is counted in.
    pub currency: Option<String>,
}

/// All that a status is made from.
struct Facts<'a> {
    standing: &'a Standing,
    limits: Limits,
    seen: &'a Seen,
    now: Timestamp,
    zone: TimeZone,
}

impl Facts<'_> {
    fn clock(&self, time: Timestamp) -> String {
        clock(time, self.now, &self.zone)
    }

    fn with_storage(&self, reserve: Reserve) -> Reserve {
        let weakness = self.seen.storage_weakness.clone().filter(|_| reserve.spare_hosts > 0);
        Reserve { lack: reserve.lack.or(weakness), ..reserve }
    }

    /// A simulation's fast clock does not make its threads any faster.
    fn is_old(&self) -> bool {
        let patience = (3 * self.seen.interval.as_secs()).max(60) as f64
            * self.seen.speed.map_or(1.0, |speed| speed / 6.0).max(1.0);
        self.seen
            .measured
            .or(self.seen.started)
            .is_some_and(|time| self.now > time + SignedDuration::from_secs_f64(patience))
    }
}

impl Status {
    /// `seen` is none if no pilot runs.
    pub(crate) fn new(name: String, cluster: &Cluster, site: &Site, seen: Option<&Seen>, now: Timestamp) -> Self {
        let remembered = site.status();
        let unreadable = remembered.as_ref().err().map(ToString::to_string);
        let remembered = remembered.unwrap_or_default();
        let standing = &remembered.standing;
        let limits = Limits::of(cluster);
        let nothing = Seen::default();
        let facts = Facts { standing, limits, seen: seen.unwrap_or(&nothing), now, zone: cluster.zone() };
        let outlook = facts.seen.outlook.as_ref();
        let is_another = |(last, _): &(Course, _)| facts.seen.course.as_ref().is_none_or(|it| it.made != last.made);
        let last = facts.seen.last.clone().filter(is_another);
        let is_of_power = |note: &&String| {
            [Duty::NoSwitch, Duty::PowerNotEnabled].iter().any(|duty| note.ends_with(&duty.to_string()))
        };
        let notes = outlook.iter().flat_map(|it| &it.notes).filter(|note| !is_of_power(note));
        let mut status = Self {
            cluster: name,
            time: now,
            timezone: facts.zone.iana_name().unwrap_or("UTC").into(),
            simulated_speed: facts.seen.speed,
            headline: String::new(),
            tone: Tone::Plain,
            mode: seen.map(|seen| seen.mode),
            console: facts.seen.console.clone(),
            power: facts.seen.power.clone(),
            risk_limit: seen.map(|seen| seen.risk_limit),
            paused: standing.orders.paused.clone(),
            measured: facts.seen.measured,
            is_old: facts.is_old(),
            planned: outlook.map(|outlook| outlook.made),
            next_plan: facts.seen.next_plan,
            attention: Vec::new(),
            reserve: outlook
                .and_then(|it| it.reserve.clone())
                .map(|reserve| facts.with_storage(reserve))
                .filter(|_| !facts.seen.troubles.contains_key(&Part::Reading)),
            hosts: facts.hosts(cluster),
            last_plan: last.map(|(course, _)| plan(course, &remembered)),
            roll: site.roll().ok().flatten().and_then(RollStatus::of),
            kept_on_until: standing.all_on_until,
            warnings: facts.seen.warnings,
            plan: facts.seen.course.clone().map(|course| plan(course, &remembered)),
            notes: notes.map(|note| localised(note, &facts.zone)).collect(),
            saved: saved(cluster, facts.seen),
        };
        // A host that the roll is working on is nobody else's to reboot.
        for turn in status.roll.iter().flat_map(|roll| &roll.turns).filter(|turn| !turn.awaits_word) {
            for host in status.hosts.iter_mut().filter(|host| host.name == turn.host && host.is_safe_to_reboot) {
                host.is_safe_to_reboot = false;
                host.why = "It is in maintenance, for the roll.".into();
            }
        }
        status.attention = facts.attention(&status, unreadable);
        (status.tone, status.headline) = attention::headline(&status);
        status
    }

    /// A time in the cluster's zone, with its day unless that is today.
    pub fn clock(&self, time: Timestamp) -> String {
        clock(time, self.time, &self.zone())
    }

    /// What the pilot may do, as a sentence.
    pub fn conduct(&self) -> String {
        let switched = if self.power.is_empty() {
            String::new()
        } else {
            format!(", and may switch {}", count(self.power.len(), "host"))
        };
        match self.mode {
            Some(Mode::Move) => format!("The pilot moves VMs{switched}."),
            Some(Mode::Approve) => format!("The pilot moves VMs once you approve{switched}."),
            _ => "The pilot only watches, and shows what it would do.".into(),
        }
    }

    /// Whether any host may sleep, or has.
    pub fn has_power(&self) -> bool {
        !self.power.is_empty() || self.saved.host_hours > 0.0 || self.hosts.iter().any(|host| host.is_switched_off)
    }

    /// Whether the last reading succeeded.
    pub(crate) fn is_reading(&self) -> bool {
        self.measured.is_some()
            && !self.attention.iter().any(|notice| matches!(notice.cause, Cause::Reading | Cause::Old))
    }

    pub(crate) fn zone(&self) -> TimeZone {
        TimeZone::get(&self.timezone).unwrap_or(TimeZone::UTC)
    }

    pub(crate) fn is_above_limit(&self, risk: Option<Probability>) -> bool {
        risk.zip(self.risk_limit).is_some_and(|(risk, limit)| risk.get() > limit.get())
    }
}

impl Stage {
    /// As people read it.
    pub fn words(self) -> &'static str {
        match self {
            Self::Advice => "only advice",
            Self::Paused => "paused",
            Self::Waiting => "waits for approval",
            Self::Rejected => "rejected",
            Self::Running => "under way",
            Self::Done => "done",
            Self::Stopped => "stopped",
        }
    }
}

impl Saved {
    /// `12.5 kWh, 3.10 EUR`, as far as that is known.
    pub fn energy(&self) -> Option<String> {
        let money = self.money.map(|money| format!(", {money:.2} {}", self.currency.as_deref().unwrap_or_default()));
        Some(format!("{} kWh{}", figure(self.kwh?), money.unwrap_or_default().trim_end()))
    }
}

fn plan(Course { id, made, steps, stage, detail }: Course, remembered: &Remembered) -> PlanStatus {
    let is_done = stage == Stage::Done;
    let is_journalled = remembered.plan.as_ref().is_some_and(|plan| plan.made == made && plan.steps == steps);
    let stage_of = |index: usize| match remembered.progress.get(index).filter(|_| is_journalled) {
        None if is_done => StepStage::Done,
        None | Some(Progress::Waiting) => StepStage::Waiting,
        Some(Progress::Begun | Progress::Sent { .. }) => StepStage::Running,
        Some(Progress::Done) => StepStage::Done,
        Some(Progress::Failed(_)) => StepStage::Failed,
    };
    let stage =
        if stage == Stage::Waiting && remembered.standing.orders.paused.is_some() { Stage::Paused } else { stage };
    PlanStatus { id, made, stage, detail, progress: (0..steps.len()).map(stage_of).collect(), steps }
}

/// The work that a sleeping host would have done is done elsewhere, so only its idle draw is saved.
fn saved(cluster: &Cluster, seen: &Seen) -> Saved {
    let kwh = |(host, hours): (&String, &f64)| {
        let watts = cluster.host(host).and_then(|host| host.watts).or(cluster.rules.watts)?;
        Some(hours * (watts.idle - watts.off) / 1000.0)
    };
    let has_watts = cluster.rules.watts.is_some() || cluster.hosts.iter().any(|host| host.watts.is_some());
    let total = seen.hours_asleep.iter().try_fold(0.0, |sum, host| Some(sum + kwh(host)?)).filter(|_| has_watts);
    let energy = total.map(|kwh| cluster.costs.energy(kwh));
    Saved {
        since: seen.counting_since,
        host_hours: seen.hours_asleep.values().fold(0.0, |sum, hours| sum + hours),
        kwh: energy.map(|energy| energy.kwh),
        money: energy.and_then(|energy| energy.money),
        currency: cluster.costs.currency.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn savings_are_the_idle_draw_at_the_meter_and_no_price_is_invented() {
        let seen = Seen { hours_asleep: [("a".into(), 10.0), ("b".into(), 5.0)].into(), ..Seen::default() };
        let sums = |keys: &str| {
            let hosts = "host = [{ name = 'a', cores = 8, watts = { idle = 210, full = 400, off = 10 } }, \
                         { name = 'b', cores = 8 }]";
            let saved = saved(&format!("{hosts}\n{keys}").parse().unwrap(), &seen);
            (saved.host_hours, saved.kwh, saved.money)
        };
        let watts = "rules.watts = { idle = 100, full = 300 }";
        assert_eq!([sums(""), sums(watts)], [(15.0, None, None), (15.0, Some(2.5), None)]);
        assert_eq!(
            sums(&format!("{watts}\ncosts = {{ pue = 2, price_per_kwh = 0.25 }}")),
            (15.0, Some(5.0), Some(1.25))
        );
    }
}
