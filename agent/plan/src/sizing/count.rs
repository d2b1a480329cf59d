//! Finds the fewest hosts. For each number that is tried, a placement is chosen on the earlier days and then lives
//! through the later ones: left alone, or looked after by the pilot.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use plimsoll_data::{Cluster, Trace};
use plimsoll_model::Models;

use super::loads::Loads;
use super::measure::Whereabouts;
use super::packing::Puzzle;
use super::profiles::Profiles;
use super::shelf::Shelf;
use super::stage::Stage;
use super::{Case, Floor, Misfit, Outcome, SizingError};
use crate::{HostId, PerGuest, Replay, Score, Settings};

/// Of the earlier days, the pilot is replayed on this many around the peak.
const REPLAYED_DAYS: usize = 2;

/// What is asked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The most demand that may find no core, in percent.
    pub limit_percent: f64,
    /// A fixed placement must keep the limit with every VM this much busier: nothing will mend it when load shifts.
    pub margin: f32,
    /// None if only a fixed placement is wanted.
    pub pilot: Option<Piloting<'a>>,
    /// Hears of each stage as it starts, and now and then as it goes on.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

/// How to find the pilot's figure.
#[derive(Clone, Copy)]
pub struct Piloting<'a> {
    /// Its settings.
    pub settings: &'a Settings,
    /// Gives the models, if its policy needs them. Fitting is slow, so this is called only before a replay.
    pub models: &'a (dyn Fn() -> Option<Models> + Sync),
    /// Whether its figure is the answer. If not, it is looked for only where it could be lower.
    pub is_proposed: bool,
}

impl Default for Request<'_> {
    fn default() -> Self {
        Self { limit_percent: 0.05, margin: 0.1, pilot: None, progress: &|_| () }
    }
}

/// The fewest hosts for a case.
#[derive(Clone, Debug)]
pub struct Sizing {
    /// What no placement can go below.
    pub floor: Floor,
    /// With a placement that never changes.
    pub fixed: Answer,
    /// With the pilot, if that is proposed or takes fewer.
    pub piloted: Option<Answer>,
    /// Whether the answer is the pilot's.
    pub is_piloted: bool,
}

impl Sizing {
    /// The one that is proposed.
    pub fn answer(&self) -> &Answer {
        self.piloted.as_ref().filter(|_| self.is_piloted).unwrap_or(&self.fixed)
    }

    /// Whether it needs more hosts than there are only for bursts that long means may hide.
    pub fn is_undecided(&self, case: &Case) -> bool {
        let today = case.cluster.hosts.len();
        let Answer { hosts, cause, .. } = self.answer();
        let is_as_it_is = case.replacement.is_none() && case.originals.is_empty();
        let is_enough = self.floor.cpu_on_record.is_some_and(|cpu| cpu.max(self.floor.memory.unwrap_or(0)) <= today);
        is_as_it_is && is_enough && *hosts > today && matches!(cause, Cause::Peak | Cause::Unmet(_))
    }
}

/// The fewest hosts for one way of running them.
#[derive(Clone, Debug)]
pub struct Answer {
    /// How many, spares included.
    pub hosts: usize,
    /// Why not fewer.
    pub cause: Cause,
    /// How they fared.
    pub check: Check,
    /// Every number that was tried, from the fewest up.
    pub trials: Vec<Trial>,
    /// Those hosts, with the VMs that are on them today.
    pub(super) cluster: Cluster,
    /// Each VM's host, as chosen on the earlier days.
    pub(super) placement: PerGuest<HostId>,
}

/// What sets the number of hosts.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Fewer cannot carry the highest demand.
    Peak,
    /// Fewer cannot hold the allocated memory.
    Memory,
    /// None of them can go.
    Held,
    /// On one fewer, no placement was found that meets the rules.
    Rule(Misfit),
    /// On one fewer, this percentage of the demand went unmet.
    Unmet(f64),
}

/// One number of hosts.
#[derive(Clone, Debug)]
pub struct Trial {
    /// How many.
    pub hosts: usize,
    /// How they fared, or why the VMs could not be placed on them.
    pub result: Result<Check, Misfit>,
}

/// How some hosts fared.
#[derive(Clone, Debug)]
pub struct Check {
    /// On days that the placement was chosen on.
    pub earlier: Outcome,
    /// On days that it had not seen.
    pub later: Outcome,
    /// For a fixed placement: the higher unmet percentage of the two, with every VM busier by the margin.
    pub with_margin: Option<f64>,
}

impl Check {
    /// The percentage that is held against the limit.
    pub fn worst_percent(&self) -> f64 {
        self.earlier.unmet_percent.max(self.later.unmet_percent).max(self.with_margin.unwrap_or(0.0))
    }
}

/// The fewest hosts that carry the case's history under all its rules, within the limit.
///
/// # Errors
/// If no number of hosts does, a host is silent, or the pilot cannot be replayed.
///
/// # Panics
/// If the case has several [clusters](Case::clusters).
pub fn size(case: &Case, request: Request<'_>) -> Result<Sizing, SizingError> {
    assert_eq!(case.parts.len(), 1, "each cluster is sized by itself");
    if let Some(host) = case.silent.iter().find(|host| case.cluster.host(host).is_some()) {
        return Err(SizingError::Silent(host.clone()));
    }
    let loads = Loads::new(case);
    let shelf = Shelf::new(case, loads.total[loads.busiest(0..case.grid.len())].into());
    let floor = shelf.floor(&loads, request);
    let (earlier, later) = case.periods();
    let profiles = Profiles::new(case, &loads, earlier.clone());
    let least = floor.hosts();
    let most = 3 * least.max(case.cluster.hosts.len()) + 4;
    let mut counter = Counter { case, request, shelf, floor, profiles, placed: BTreeMap::new() };

    let fixed = counter.fewest(least..=most, |cluster, placement| {
        let fixed = Whereabouts::fixed(cluster, placement);
        let both = |margin| [&earlier, &later].map(|indices| fixed.measure(&loads, indices.clone(), margin));
        let with_margin = both(request.margin).iter().map(|outcome| outcome.unmet_percent).reduce(f64::max);
        let [earlier, later] = both(0.0);
        Ok(Check { earlier, later, with_margin })
    })?;
    // Under long means load seems to stand still, so a replay would flatter the pilot.
    let least = if case.is_coarse() || !matches!(fixed.cause, Cause::Unmet(_)) { fixed.hosts } else { least };
    let is_wanted = |piloting: &Piloting| !case.cluster.vms.is_empty() && (piloting.is_proposed || least < fixed.hosts);
    let Some(piloting) = request.pilot.filter(is_wanted) else {
        return Ok(Sizing { floor: counter.floor, fixed, piloted: None, is_piloted: false });
    };
    let counts = if piloting.is_proposed { least..=most } else { least..=fixed.hosts - 1 };

    let pilot = Pilot::new(case, &loads, piloting, request)?;
    let span = (REPLAYED_DAYS * case.grid.steps_a_day()).min(earlier.len() / 2);
    let start = loads.busiest(earlier.clone()).saturating_sub(span / 2).clamp(span.div_ceil(2), earlier.end - span);
    let piloted = counter.fewest(counts, |cluster, placement| {
        let mut cluster = seated(cluster, placement);
        cluster.hosts.iter_mut().for_each(|host| host.always_on = true);
        let replay = |indices| pilot.replay(&cluster, placement, indices).map(|(outcome, _)| outcome);
        let (earlier, later) = rayon::join(|| replay(start..start + span), || replay(later.clone()));
        Ok(Check { earlier: earlier?, later: later?, with_margin: None })
    });
    let piloted = match piloted {
        Err(SizingError::Hopeless { .. }) if !piloting.is_proposed => None,
        Ok(answer) if least == fixed.hosts && answer.hosts == least => {
            Some(Answer { cause: fixed.cause.clone(), ..answer })
        }
        other => Some(other?),
    };
    Ok(Sizing { floor: counter.floor, fixed, piloted, is_piloted: piloting.is_proposed })
}

/// The cluster with each VM on its host of `placement`.
pub(super) fn seated(cluster: &Cluster, placement: &[HostId]) -> Cluster {
    let mut cluster = cluster.clone();
    cluster.vms.iter_mut().zip(placement).for_each(|(vm, &host)| vm.host = Some(cluster.hosts[host.0].name.clone()));
    cluster
}

struct Counter<'a> {
    case: &'a Case,
    request: Request<'a>,
    shelf: Shelf<'a>,
    floor: Floor,
    profiles: Profiles,
    /// For each number of hosts so far: their cluster, and its placement or what prevents one.
    placed: BTreeMap<usize, (Cluster, Result<PerGuest<HostId>, Misfit>)>,
}

impl Counter<'_> {
    fn place(&mut self, hosts: usize) -> &(Cluster, Result<PerGuest<HostId>, Misfit>) {
        self.placed.entry(hosts).or_insert_with(|| {
            (self.request.progress)(&format!("placing the VMs on {hosts} hosts"));
            let stage = Stage::new(self.case, self.shelf.hosts(hosts));
            let placement = Puzzle::new(self.case, (&stage, &stage.snapshot()), &self.profiles, &self.floor).solve();
            (stage.picture.cluster, placement)
        })
    }

    /// Goes up through `counts` in growing strides until a number passes, and then halves the gap.
    fn fewest(
        &mut self,
        counts: RangeInclusive<usize>,
        check: impl Fn(&Cluster, &[HostId]) -> Result<Check, SizingError>,
    ) -> Result<Answer, SizingError> {
        let (least, most) = counts.into_inner();
        let limit = self.request.limit_percent;
        let mut results = BTreeMap::<usize, Result<Check, Misfit>>::new();
        let (mut failed, mut passed) = (least - 1, None::<usize>);
        while passed != Some(failed + 1) && failed < most {
            let stride = ((failed + 1 - least) / 2).max(1);
            let hosts = passed.map_or((failed + stride).min(most), |passed| failed.midpoint(passed));
            let result = match self.place(hosts) {
                (cluster, Ok(placement)) => Ok(check(cluster, placement)?),
                (_, Err(why)) => Err(why.clone()),
            };
            if result.as_ref().is_ok_and(|check| check.worst_percent() <= limit) {
                passed = Some(hosts);
            } else {
                failed = hosts;
            }
            results.insert(hosts, result);
        }
        let Some(hosts) = passed else {
            return Err(SizingError::Hopeless { hosts: most, why: shortfall(&results[&most]) });
        };
        let cause = match results.get(&failed) {
            Some(Ok(check)) => Cause::Unmet(check.worst_percent()),
            Some(Err(why)) => Cause::Rule(why.clone()),
            None if self.floor.memory == Some(hosts) && self.floor.cpu_on_record.unwrap_or(self.floor.cpu) < hosts => {
                Cause::Memory
            }
            None if self.floor.cpu == hosts => Cause::Peak,
            None => Cause::Held,
        };
        let ((cluster, Ok(placement)), Ok(check)) = (self.placed[&hosts].clone(), results[&hosts].clone()) else {
            unreachable!("this number of hosts has passed")
        };
        let trials = results.into_iter().map(|(hosts, result)| Trial { hosts, result }).collect();
        Ok(Answer { hosts, cause, check, trials, cluster, placement })
    }
}

fn shortfall(result: &Result<Check, Misfit>) -> String {
    let check = match result {
        Ok(check) => check,
        Err(why) => return why.to_string(),
    };
    let worst = check.later.worst.iter().chain(&check.earlier.worst).max_by(|a, b| a.total.total_cmp(&b.total));
    let culprit =
        worst.and_then(|worst| Some(format!(", most of all beside {} on {}", worst.vms.first()?.0, worst.host)));
    format!(
        "{:.3} % of the demand is unmet{}. More hosts do not help where one VM, or a group that must share a host, \
         needs more cores than a host has. Allow more with --unmet, or try larger hosts with --buy",
        check.worst_percent(),
        culprit.unwrap_or_default()
    )
}

/// Replays the pilot on a case.
pub(super) struct Pilot<'a> {
    case: &'a Case,
    trace: Trace,
    loads: &'a Loads<'a>,
    settings: &'a Settings,
    models: Option<Models>,
    progress: &'a (dyn Fn(&str) + Sync),
}

impl<'a> Pilot<'a> {
    pub(super) fn new(
        case: &'a Case,
        loads: &'a Loads<'a>,
        piloting: Piloting<'a>,
        request: Request<'a>,
    ) -> Result<Self, SizingError> {
        let mut models = (piloting.models)();
        for (copy, original) in case.histories[case.real_vms()..].iter().zip(&case.originals) {
            let Some(models) = &mut models else { break };
            let model = models.vms.get(original).cloned();
            models.vms.extend(model.map(|model| (copy.id.clone(), model)));
        }
        Ok(Self { case, trace: case.trace()?, loads, settings: piloting.settings, models, progress: request.progress })
    }

    /// The samples at `indices`, starting from `placement`, which is also that of `cluster`.
    pub(super) fn replay(
        &self,
        cluster: &Cluster,
        placement: &[HostId],
        indices: Range<usize>,
    ) -> Result<(Outcome, Score), SizingError> {
        let failed = |error: &dyn std::error::Error| SizingError::Replay(error.to_string());
        let mut cluster = cluster.clone();
        cluster.rules.ready_limit = None;
        let cut = (indices.end < self.trace.grid().len()).then(|| self.trace.slice(0..indices.end));
        let trace = cut.as_ref().unwrap_or(&self.trace);
        let replay = Replay::new(trace, &cluster, indices.start - 1, self.settings.horizon_minutes);
        let mut replay = replay.map_err(|error| failed(&error))?;
        let mut models = self.models.clone();
        replay.bind(&self.case.on_hosts(cluster.hosts.clone()).1);
        let stage = format!("replaying the pilot on {} hosts", cluster.hosts.len());
        let scores = replay.run(std::slice::from_ref(self.settings), |_| {
            (self.progress)(&stage);
            models.take()
        });
        let score = scores.map_err(|error| failed(&error))?.swap_remove(0);
        let mut whereabouts = Whereabouts::fixed(&cluster, placement);
        for arrival in &score.placements {
            whereabouts.hosts[arrival.guest.0].set(arrival.after + 1, arrival.host.0);
        }
        let outcome = Outcome {
            unmet_percent: score.unmet_percent(),
            moves: (score.moves_per_day() * score.days()).round() as usize,
            ..whereabouts.measure(self.loads, replay.scored.clone(), 0.0)
        };
        Ok((outcome, score))
    }
}
