//! Follows a trace through time, and makes the [`Outlook`] at each moment. Live planning asks once, and a replay again
//! and again.

use std::borrow::Cow;

use jiff::tz::TimeZone;
use plimsoll_core::units::Moment;
use plimsoll_data::cluster::GuestKind;
use plimsoll_data::{Cluster, Trace, recent_seconds};
use plimsoll_model::Models;
use plimsoll_model::contention::Placements;
use rayon::prelude::*;

use super::paths::Trackers;
use super::spans::Spans;
use super::{Evidence, Layout, Load, Outlook, Past, PathSource, Scenarios, memory};
use crate::policy::millicores;
use crate::{Fleet, Glimpse, Guest, GuestId, Location, PerGuest, Settings, Status, kernel};

/// A container is often as wide as its host, which says nothing of its load. This is the most that is guessed for one.
const CONTAINER_MILLICORES: i32 = 1000;

/// A single reading is soon off by one part in so many.
const UNSURE_ONE_IN: i32 = 4;

/// A guest has finished starting after this long.
const SETTLED_SECONDS: u64 = 3600;

/// Why there is no outlook.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutlookError {
    /// The trace starts after the moment to plan for.
    #[error("the history has no sample yet at the time to plan for")]
    NoHistory,
    /// The policy samples models, and none were given.
    #[error("the policy `{0}` needs models")]
    NoModels(&'static str),
    /// A Ready limit is set, and nothing can predict Ready.
    #[error("rules.ready_limit is set, but the history has no CPU Ready to learn from")]
    NoReady,
}

/// What a plan learns from.
pub struct History<'a> {
    /// Each guest's demand and, if overcommit may rest on it, its used memory.
    pub demand: Cow<'a, Trace>,
    /// The curves that predict Ready.
    pub ready: Placements,
    /// The guests' models.
    pub models: Option<&'a Models>,
}

impl<'a> History<'a> {
    /// From a trace of usage. Ready is learned from the samples before index `end`.
    pub fn of_usage(usage: &'a Trace, cluster: &Cluster, end: usize, models: Option<&'a Models>) -> Self {
        let demand =
            if usage.has_ready() { Cow::Owned(usage.clone().into_demand(cluster)) } else { Cow::Borrowed(usage) };
        Self { demand, ready: Placements::learn(usage, cluster, end), models }
    }
}

/// A fleet's guests in a trace of demand.
pub struct Observer<'a> {
    trace: &'a Trace,
    fleet: &'a Fleet,
    zone: TimeZone,
    spans: Spans,
    kinds: Vec<Scenarios>,
    /// The first policy that needs models.
    modelled: Option<&'static str>,
    pasts: PerGuest<Past>,
    /// By index. Empty without overcommit.
    memory_peaks: PerGuest<Vec<f32>>,
    trackers: Option<Trackers>,
    seed: u32,
    ready: Placements,
    /// The memory of an outlook that is done with.
    spare_rows: Vec<i32>,
}

impl<'a> Observer<'a> {
    /// An observer for all of `settings` at once, which must agree on horizon, move time and seed.
    ///
    /// # Panics
    /// If `settings` is empty.
    pub fn new(trace: &'a Trace, fleet: &'a Fleet, settings: &[Settings]) -> Self {
        let spans = Spans::new(trace.grid().step_seconds(), fleet, &settings[0]);
        let pasts = pasts(trace, fleet);
        let peaks = |past: &Past| {
            let used = past.position.and_then(|position| trace.vms()[position].memory_used());
            used.filter(|_| fleet.rules.memory_overcommit > 1.0)
                .map_or_else(Vec::new, |used| memory::peaks(used, &spans))
        };
        let policies = || settings.iter().map(|settings| &settings.policy);
        Self {
            trace,
            fleet,
            zone: fleet.zone.clone(),
            kinds: policies().flat_map(|policy| policy.reads()).copied().collect(),
            modelled: policies().find(|policy| policy.needs_models()).map(|policy| policy.name()),
            memory_peaks: pasts.map(peaks),
            pasts,
            spans,
            trackers: None,
            seed: settings[0].seed,
            ready: Placements::default(),
            spare_rows: Vec::new(),
        }
    }

    /// Samples these models from now on.
    ///
    /// # Errors
    /// If there are none, and a policy needs them.
    pub fn use_models(&mut self, models: Option<&Models>) -> Result<(), OutlookError> {
        if let Some(policy) = self.modelled {
            let models = models.ok_or(OutlookError::NoModels(policy))?;
            self.zone = models.timezone.clone();
            self.trackers = Some(Trackers::new(models, self.trace, &self.pasts));
        }
        Ok(())
    }

    pub(crate) fn use_ready(&mut self, ready: Placements) -> Result<(), OutlookError> {
        self.ready = ready;
        if self.ready.is_empty() && self.fleet.rules.ready_limit.is_some() {
            Err(OutlookError::NoReady)
        } else {
            Ok(())
        }
    }

    pub(crate) fn ready(&self) -> &Placements {
        &self.ready
    }

    /// The outlook at `status.now`, which must not go back in time.
    ///
    /// # Errors
    /// If the trace starts later.
    pub fn outlook(&mut self, status: &Status) -> Result<Outlook, OutlookError> {
        self.outlook_of(status, &self.kinds.clone())
    }

    /// Takes an outlook back, so that the next one need not ask the system for as much memory again.
    pub(crate) fn recycle(&mut self, outlook: Outlook) {
        self.spare_rows = outlook.rows;
    }

    /// The same with only these kinds of scenario.
    pub(crate) fn outlook_of(&mut self, status: &Status, kinds: &[Scenarios]) -> Result<Outlook, OutlookError> {
        let grid = self.trace.grid();
        let elapsed = usize::try_from(status.now.as_second() - grid.time(0).as_second()).ok();
        let at = elapsed.filter(|_| !grid.is_empty()).ok_or(OutlookError::NoHistory)? / grid.step_seconds() as usize;
        let moment = |index: usize| grid.moment(index, &self.zone);
        let layout = Layout::new(kinds, &self.spans, at, moment);
        let now = moment(at);
        if let Some(trackers) = self.trackers.as_mut().filter(|_| layout.has_paths()) {
            trackers.advance(self.trace, &self.zone, &self.pasts, at, self.spans.day);
        }
        // Every column is written below.
        let mut rows = std::mem::take(&mut self.spare_rows);
        rows.resize(layout.len * self.fleet.guests.len(), 0);
        let ((loads, sources), (active, highest)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            (rows.par_chunks_mut(layout.len).enumerate().with_min_len(32))
                .map(|(guest, row)| {
                    let (load, source) = self.describe(GuestId(guest), status, (at, now), &layout, row);
                    let active = source.describe(&self.spans, &layout, row);
                    ((load, source), (active, kernel::highest(row)))
                })
                .unzip();
        let (loads, sources, active, highest) = (loads.into(), sources.into(), active.into(), highest.into());
        let present = rows.chunks(layout.len).map(|row| row[layout.present.start]).collect();
        let sizes = self.pasts.map(|_| Default::default());
        Ok(Outlook { loads, layout, rows, present, sizes, highest, active, sources, ready: self.ready.clone() })
    }

    /// Decides how a guest's load is known, and fills the columns of its `row` that need no paths.
    fn describe(
        &self,
        guest: GuestId,
        status: &Status,
        (at, now): (usize, Moment),
        layout: &Layout,
        row: &mut [i32],
    ) -> (Load, PathSource) {
        let past = &self.pasts[guest];
        let state = &status.guests[guest];
        let step = self.spans.step_seconds;
        let age_seconds = past.age(at).map(|steps| u32::try_from(steps).unwrap_or(u32::MAX).saturating_mul(step));
        let recent = age_seconds.filter(|&age| age <= recent_seconds(step));
        let mut steady = |evidence, load: i32, assumed, expected: i32| {
            row.fill(load);
            (
                Load {
                    evidence,
                    assumed,
                    unseen: (expected - load).max(0),
                    unsure: load / UNSURE_ONE_IN,
                    memory_peak_gib: None,
                },
                PathSource::Steady(load),
            )
        };
        let cap = if self.fleet.guests[guest].kind == GuestKind::Container { CONTAINER_MILLICORES } else { i32::MAX };
        let half = cap.min(past.width / 2);
        match (state.glimpse, recent) {
            _ if state.location == Location::Absent => steady(Evidence::Unasked, 0, 0, 0),
            (Some(Glimpse::HostsOwn), _) => steady(Evidence::HostsOwn, 0, 0, 0),
            (Some(Glimpse::Expected), _) => steady(Evidence::Unasked, 0, half, 0),
            (glimpse, Some(age_seconds)) => {
                let is_saturated = state.location.host().is_some_and(|host| status.hosts[host].saturated);
                let news = if let (Some(Glimpse::Minute(cores)), true) = (glimpse, is_saturated) {
                    Some(millicores(cores))
                } else {
                    None
                };
                let present = news.unwrap_or(past.load(at));
                past.describe(at, present, &self.spans, layout, row);
                // A model has not seen the last minute.
                let trackers = self.trackers.as_ref().filter(|_| news.is_none() && layout.has_paths());
                let source =
                    trackers.and_then(|trackers| trackers.source(guest, self.seed, now)).unwrap_or_else(|| {
                        let Spans { day, path_steps, .. } = self.spans;
                        let day = layout.has_paths().then(|| past.window(at, day + path_steps).into_owned());
                        day.map_or(PathSource::Steady(present), |day| PathSource::Repeats { present, day })
                    });
                let evidence = Evidence::Measured { age_seconds };
                let unseen = past.unseen(at).min(cap);
                (
                    Load {
                        evidence,
                        assumed: 0,
                        unseen,
                        unsure: 0,
                        memory_peak_gib: self
                            .memory_peak(guest, at, state.uptime_seconds)
                            .filter(|_| !state.hides_memory),
                    },
                    source,
                )
            }
            (Some(Glimpse::Minute(cores)), None) => {
                steady(Evidence::Measured { age_seconds: 0 }, millicores(cores), 0, half)
            }
            (Some(Glimpse::Instant(cores)), None) if age_seconds.is_none() => {
                // A few seconds of a guest that is booting say nothing of what is to come.
                let now = millicores(cores);
                let is_settled = state.uptime_seconds.is_some_and(|seconds| seconds >= SETTLED_SECONDS);
                if is_settled {
                    steady(Evidence::Glimpsed, now, 0, half)
                } else {
                    steady(Evidence::Glimpsed, 0, now, half - now)
                }
            }
            (_, None) => steady(Evidence::Assumed { age_seconds }, 0, past.width, 0),
        }
    }

    /// None for a guest that has been started within a day, which may well be at other work than before.
    fn memory_peak(&self, guest: GuestId, at: usize, uptime_seconds: Option<u64>) -> Option<f32> {
        let peak = self.memory_peaks[guest].get(at).copied().filter(|peak| !peak.is_nan())?;
        // A migration restarts the uptime and leaves no gap, and a gap that every guest has is the monitoring's.
        let recent = (recent_seconds(self.spans.step_seconds) / self.spans.step_seconds) as usize;
        let mut gaps =
            self.pasts[guest].gaps_by(at).iter().rev().take_while(|gap| gap.end.saturating_add(self.spans.day) > at);
        let was_stopped = gaps.any(|gap| {
            let middle = gap.start.midpoint(gap.end.min(at));
            gap.end.min(at) - gap.start > recent && self.pasts.iter().any(|other| other.age(middle) == Some(0))
        });
        (!was_stopped || uptime_seconds.is_some_and(|seconds| seconds >= 86_400)).then_some(peak)
    }
}

/// Each guest's history in a trace.
pub(crate) fn pasts(trace: &Trace, fleet: &Fleet) -> PerGuest<Past> {
    let positions = trace.directory().pair(fleet.guests.iter().map(Guest::key));
    fleet
        .guests
        .par_iter()
        .zip(positions)
        .map(|(guest, position)| Past::new(trace, guest, position))
        .collect::<Vec<_>>()
        .into()
}
