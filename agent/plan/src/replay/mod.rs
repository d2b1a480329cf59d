//! Replays a history under several policies side by side. Each plan comes from the code that runs live and sees only
//! the past; the samples that follow then score it.

mod needs;
mod run;
mod score;

use std::ops::Range;

use plimsoll_data::{Cluster, Occupancy, Presence, Trace};
use plimsoll_model::Models;
use plimsoll_model::contention::Placements;
use plimsoll_site::{Abilities, Standing};
use rayon::prelude::*;

use self::run::Run;
use self::score::Sample;
use crate::outlook::{LONG_SILENCE_SECONDS, Past, pasts, steps_in};
use crate::picture::{presence, require_clusters};
use crate::{
    Fleet, Goal, History, Observer, OutlookError, PerGuest, Picture, PictureError, Question, Readings, Settings, Sight,
    Sources, Status,
};

pub use self::needs::Needs;
pub use self::score::{Arrival, Band, Score};

/// A sample is left out of the score if one guest in so many has lately fallen silent.
const SILENT_ONE_IN: usize = 5;

/// Why there is no replay.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// The trace and the cluster file do not go together.
    #[error(transparent)]
    Picture(#[from] PictureError),
    /// Less than one horizon follows the start.
    #[error("there is nothing to replay: less than {0} minutes of history follow the start")]
    TooShort(u32),
    /// Monitoring was down throughout.
    #[error("there is nothing to replay: after the start, too many VMs have no samples")]
    Unmeasured,
}

/// A history and a cluster, ready to be replayed.
///
/// It starts from the [`Picture`] of its files. A full plan is made once in each horizon, and one for relief at any sample between that
/// finds a host above its policy's alarm. A guest's gap is scored as the sample before it.
pub struct Replay<'a> {
    /// The hosts and guests that scores refer to.
    pub fleet: Fleet,
    /// The names in rules that stand for no guest.
    pub strangers: Vec<String>,
    /// The indices of the samples that are replayed.
    pub scored: Range<usize>,
    /// The whole cluster's demand in each of those samples, in cores. NaN where monitoring was down: no figure of a
    /// score counts such a sample.
    pub demand: Vec<f32>,
    /// How many hosts any policy needs.
    pub needs: Needs,
    start: Status,
    usage: &'a Trace,
    history: History<'a>,
    cluster: &'a Cluster,
    pasts: PerGuest<Past>,
    /// The steps from one full plan to the next.
    horizon: usize,
    /// For each full plan, whether each guest exists.
    present: Vec<PerGuest<bool>>,
}

impl<'a> Replay<'a> {
    /// Prepares to plan once every `horizon_minutes` from the sample at index `from` on. `trace` holds usage.
    ///
    /// # Errors
    /// If there is nothing to replay.
    pub fn new(trace: &'a Trace, cluster: &'a Cluster, from: usize, horizon_minutes: u32) -> Result<Self, ReplayError> {
        Self::under(None, trace, cluster, from, horizon_minutes)
    }

    /// The same for a cluster whose file names a `hypervisor`, which is not asked.
    ///
    /// # Errors
    /// If there is nothing to replay.
    pub fn under(
        hypervisor: Option<Abilities>,
        trace: &'a Trace,
        cluster: &'a Cluster,
        from: usize,
        horizon_minutes: u32,
    ) -> Result<Self, ReplayError> {
        let step = trace.grid().step_seconds();
        let horizon = steps_in(f64::from(horizon_minutes) * 60.0, step);
        let plans = trace.grid().len().saturating_sub(from + 1) / horizon;
        if plans == 0 {
            return Err(ReplayError::TooShort(horizon_minutes));
        }
        let sight = Sight::Files { hypervisor, trace: Some((trace, from)) };
        let sources = Sources { cluster, sight, standing: &Standing::default(), now: trace.grid().time(from) };
        let Picture { fleet, status: start, strangers, .. } =
            Picture::new(sources, &Readings::default(), Question::default())?;
        require_clusters(&fleet, fleet.guests.ids())?;
        let history = History::of_usage(trace, cluster, from + 1, None);
        let occupancy = Occupancy::new(trace, Some(cluster));
        let pasts = pasts(&history.demand, &fleet);
        let mut present = Vec::new();
        let mut demand = Vec::new();
        let mut most_memory = 0.0f64;
        for at in (from..).step_by(horizon).take(plans) {
            let presences = pasts.map(|past| presence(trace, &occupancy, past.position, at));
            let exists = presences.map(|&presence| presence != Presence::Absent);
            let is_lately_silent = |(past, presence): (&Past, &Presence)| {
                *presence == Presence::Stale
                    && past.age(at).is_some_and(|age| age < (LONG_SILENCE_SECONDS / step) as usize)
            };
            let silent = pasts.iter().zip(presences.iter()).filter(|&pair| is_lately_silent(pair)).count();
            let reporting = presences.iter().filter(|&&presence| presence == Presence::Reporting).count();
            demand.extend((at + 1..=at + horizon).map(|index| {
                let is_measured = SILENT_ONE_IN * silent < (silent + reporting).max(1)
                    && pasts.iter().any(|past| past.age(index) == Some(0));
                let total = loads(&pasts, &exists, index).iter().copied().map(i64::from).sum::<i64>() as f32 / 1000.0;
                if is_measured { total } else { f32::NAN }
            }));
            let allocated =
                fleet.guests.entries().filter(|&(guest, _)| exists[guest]).map(|(_, guest)| guest.memory_gib);
            most_memory = most_memory.max(allocated.sum());
            present.push(exists);
        }
        if demand.iter().all(|cores| cores.is_nan()) {
            return Err(ReplayError::Unmeasured);
        }
        let needs = Needs::new(&fleet, &start, most_memory, &demand);
        let scored = from + 1..from + 1 + plans * horizon;
        Ok(Self {
            fleet,
            strangers,
            scored,
            demand,
            needs,
            start,
            usage: trace,
            history,
            cluster,
            pasts,
            horizon,
            present,
        })
    }

    /// Adds what ties guests to hosts, and keeps hosts on, in `status`. It has the same hosts and guests.
    pub(crate) fn bind(&mut self, status: &Status) {
        for (ours, theirs) in self.start.guests.iter_mut().zip(status.guests.iter().cloned()) {
            (ours.stuck, ours.barred, ours.cannot_restart) = (theirs.stuck, theirs.barred, theirs.cannot_restart);
        }
        for (ours, theirs) in self.start.hosts.iter_mut().zip(status.hosts.iter().cloned()) {
            (ours.duty, ours.cpus, ours.maintenance) = (theirs.duty, theirs.cpus, theirs.maintenance);
        }
        self.start.voters.clone_from(&status.voters);
    }

    /// The trace with demand in place of usage, which models are fitted on.
    pub fn demand_trace(&self) -> &Trace {
        &self.history.demand
    }

    /// The percentage of the replayed time that is left out of every score.
    pub fn unmeasured_percent(&self) -> f64 {
        100.0 * self.demand.iter().filter(|cores| cores.is_nan()).count() as f64 / self.demand.len() as f64
    }

    /// Replays each of `settings`, which must agree on move time and seed, and have the replay's horizon.
    ///
    /// Before each full plan, `new_models` is told the index of the latest sample, and may hand over models fitted up
    /// to it. It must do so the first time if a policy needs models.
    ///
    /// # Errors
    /// If a policy or a rule lacks its input.
    ///
    /// # Panics
    /// If `settings` is empty.
    pub fn run(
        &self,
        settings: &[Settings],
        mut new_models: impl FnMut(usize) -> Option<Models>,
    ) -> Result<Vec<Score>, OutlookError> {
        let from = self.scored.start - 1;
        let grid = self.usage.grid();
        let mut observer = Observer::new(&self.history.demand, &self.fleet, settings);
        observer.use_ready(self.history.ready.clone())?;
        let mut runs: Vec<_> =
            settings.iter().map(|settings| Run::new(&self.fleet, &self.start, settings, grid, from)).collect();
        for (at, total) in (from..).zip(&self.demand) {
            let present = &self.present[(at - from) / self.horizon];
            let is_full = (at - from).is_multiple_of(self.horizon);
            if is_full {
                let models = new_models(at);
                if at > from && models.is_some() {
                    observer.use_ready(Placements::learn(self.usage, self.cluster, at + 1))?;
                }
                if at == from || models.is_some() {
                    observer.use_models(models.as_ref())?;
                }
            }
            let latest = loads(&self.pasts, present, at);
            let goals: Vec<Option<Goal>> =
                runs.iter_mut().map(|run| run.begin(at, is_full.then_some(present), &latest)).collect();
            let planning = || settings.iter().zip(&goals).filter(|(_, goal)| goal.is_some());
            let kinds: Vec<_> = planning().flat_map(|(settings, _)| settings.policy.reads()).copied().collect();
            let outlook = planning().next().map(|_| observer.outlook_of(&runs[0].status, &kinds)).transpose()?;
            let sample = Sample {
                loads: loads(&self.pasts, present, at + 1),
                memory_used: self.memory_used(present, at + 1),
                is_measured: !total.is_nan(),
                ready: observer.ready(),
            };
            runs.par_iter_mut().zip(goals).for_each(|(run, goal)| run.advance(at, goal.zip(outlook.as_ref()), &sample));
            outlook.into_iter().for_each(|outlook| observer.recycle(outlook));
        }
        Ok(runs.into_iter().map(Run::into_score).collect())
    }

    /// Every guest's used memory in one sample, if the trace has any. A guest with no figure counts at its full size.
    fn memory_used(&self, present: &PerGuest<bool>, index: usize) -> Option<PerGuest<f64>> {
        let series = |past: &Past| self.usage.vms()[past.position?].memory_used();
        let used = |(guest, past): (crate::GuestId, &Past)| {
            // In a gap, the sample before it.
            let latest =
                series(past).zip(past.age(index)).map(|(used, age)| used[index - age]).filter(|gib| !gib.is_nan());
            if present[guest] { latest.map_or(self.fleet.guests[guest].memory_gib, f64::from) } else { 0.0 }
        };
        self.pasts.iter().any(|past| series(past).is_some()).then(|| self.pasts.entries().map(used).collect())
    }
}

/// Every guest's millicores in one sample.
fn loads(pasts: &[Past], present: &[bool], index: usize) -> PerGuest<i32> {
    pasts.iter().zip(present).map(|(past, &exists)| if exists { past.load(index) } else { 0 }).collect()
}
