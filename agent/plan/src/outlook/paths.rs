//! The scenarios that come from the guests' models: core's sampler, run on trackers that follow the trace.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;
use plimsoll_core::sampler;
use plimsoll_core::units::Moment;
use plimsoll_data::Trace;
use plimsoll_model::{Models, Tracker, WARM_UP_STEPS, cohorts, vector};
use rayon::prelude::*;

use super::layout::Layout;
use super::spans::Spans;
use super::{ACTIVE_MILLICORES, Past};
use crate::{GuestId, PerGuest};

/// The paths on which the search chooses.
pub(super) const LANES: usize = 256;
/// The further paths on which a choice is confirmed.
pub(crate) const FRESH_LANES: usize = 1024;
/// The days of history in which cohorts are found.
const COHORT_DAYS: usize = 7;

/// The tracker of every guest that has a model.
pub(super) struct Trackers {
    trackers: PerGuest<Option<Arc<Tracker>>>,
    /// The first index that they have not seen.
    next: usize,
    /// The index at which cohorts were last looked for. That is done once a day.
    grouped: Option<usize>,
}

impl Trackers {
    pub(super) fn new(models: &Models, trace: &Trace, pasts: &PerGuest<Past>) -> Self {
        let tracker = |past: &Past| {
            let id = &trace.vms()[past.position?].id;
            Some(Arc::new(Tracker::new(id, &models.vms.get(id)?.model)))
        };
        Self { trackers: pasts.map(tracker), next: 0, grouped: None }
    }

    /// Takes in the samples up to and including index `at`.
    pub(super) fn advance(&mut self, trace: &Trace, zone: &TimeZone, pasts: &[Past], at: usize, day: usize) {
        let end = trace.grid().len().min(at + 1);
        let unseen = self.next.max(end.saturating_sub(WARM_UP_STEPS))..end;
        let moments: Vec<Moment> = unseen.clone().map(|index| trace.grid().moment(index, zone)).collect();
        self.trackers.par_iter_mut().zip(pasts).with_min_len(32).for_each(|(tracker, past)| {
            let (Some(tracker), Some(position)) = (tracker, past.position) else { return };
            let tracker = Arc::make_mut(tracker);
            let history = &trace.vms()[position];
            unseen.clone().zip(&moments).for_each(|(index, &moment)| tracker.observe(moment, history.sample(index)));
        });
        self.next = end;

        // Whole days after the first time, so that the cohorts do not depend on when an outlook is asked for.
        let due = self.grouped.map_or(at, |last| at - (at - last) % day);
        if self.grouped.replace(due) != Some(due) {
            let end = end.min(due + 1);
            let days = end.saturating_sub(COHORT_DAYS * day)..end;
            let loads =
                |past: &Past| past.position.map_or(&[][..], |position| &trace.vms()[position].usage[days.clone()]);
            let found = self.trackers.iter_mut().zip(cohorts(&pasts.iter().map(loads).collect::<Vec<_>>()));
            found.for_each(|(tracker, cohort)| {
                tracker.iter_mut().for_each(|tracker| Arc::make_mut(tracker).cohort = cohort)
            });
        }
    }

    pub(super) fn source(&self, guest: GuestId, seed: u32, now: Moment) -> Option<PathSource> {
        Some(PathSource::Model { tracker: self.trackers[guest].clone()?, seed, now })
    }
}

/// Where one guest's paths come from.
pub(crate) enum PathSource {
    /// They all stay at so many millicores.
    Steady(i32),
    /// With no model, each repeats from the `present` load what followed one moment of the last `day`.
    Repeats {
        present: i32,
        day: Vec<i32>,
    },
    Model {
        tracker: Arc<Tracker>,
        seed: u32,
        now: Moment,
    },
}

impl PathSource {
    /// The paths in `lanes`, one of their `steps` after the other.
    fn draw(&self, lanes: Range<usize>, steps: usize) -> Vec<i32> {
        match self {
            Self::Steady(load) => vec![*load; lanes.len() * steps],
            Self::Repeats { present, day } => {
                let origin = |lane: usize| day.len() - 1 - steps - lane % (day.len() - steps);
                let load = |step: usize, lane| (present + day[origin(lane) + step] - day[origin(lane)]).max(0);
                (1..=steps).flat_map(|step| lanes.clone().map(move |lane| load(step, lane))).collect()
            }
            Self::Model { tracker, seed, now } => {
                let block = |lane: usize| (lane / sampler::LANES) as u32;
                vector::paths(tracker.guest(), *seed, *now, steps, block(lanes.start)..block(lanes.end))
            }
        }
    }

    /// Paths that the search has not seen.
    pub(crate) fn draw_fresh(&self, steps: usize) -> Vec<i32> {
        self.draw(LANES..LANES + FRESH_LANES, steps)
    }

    /// Fills the columns of `row` that need paths, and returns the probability of being active at the horizon.
    pub(super) fn describe(&self, spans: &Spans, layout: &Layout, row: &mut [i32]) -> f32 {
        if !layout.has_paths() {
            return 0.0;
        }
        let paths = self.draw(0..LANES, spans.path_steps);
        row[layout.paths.columns()].copy_from_slice(&paths[..layout.paths.columns().len()]);
        let last = &paths[(spans.horizon.min(spans.path_steps) - 1) * LANES..][..LANES];
        for (rounded, load) in row[layout.rounded.columns()].iter_mut().zip(last) {
            *rounded = (load + 999) / 1000 * 1000;
        }
        last.iter().filter(|&&load| load > ACTIVE_MILLICORES).count() as f32 / LANES as f32
    }
}
