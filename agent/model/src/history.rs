//! One VM's samples with their local times, and the transitions from sample to sample that every fitter learns from.

use std::ops::Range;

use plimsoll_core::filter::LONGEST_GAP;
use plimsoll_core::units::{Cores, Moment, Slot};
use plimsoll_data::Vm;

/// One VM's history.
#[derive(Clone, Copy, Debug)]
pub struct History<'a> {
    /// Load in cores, NaN where it is missing.
    pub samples: &'a [f32],
    /// The moment of each sample, in ascending order.
    pub moments: &'a [Moment],
    /// Its vCPUs, if known.
    pub vcpus: Option<u32>,
}

/// The step from one sample to the next that is not missing, in `y = ln(cores + offset)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transition {
    pub(crate) moment: Moment,
    /// The slot of the last sample.
    pub(crate) seen: Slot,
    /// Steps since the last sample, by the gap rule of core's filter.
    pub(crate) elapsed: f32,
    pub(crate) y: f32,
    pub(crate) last: f32,
    pub(crate) level: f32,
}

impl<'a> History<'a> {
    /// The samples of a trace's VM at `indices`. `moments` are those of the whole trace.
    pub fn of(vm: &'a Vm, moments: &'a [Moment], indices: Range<usize>) -> Self {
        let vcpus = vm.vcpus_at(indices.end.saturating_sub(1));
        Self { samples: &vm.usage[indices.clone()], moments: &moments[indices], vcpus }
    }

    /// The samples that are not missing.
    pub(crate) fn present(&self) -> impl Iterator<Item = (Moment, Cores)> + use<'a> {
        self.moments.iter().zip(self.samples).filter_map(|(&moment, &cores)| Some((moment, cores.try_into().ok()?)))
    }

    /// The larger of the vCPU count and the observed maximum; at least one core where the count is unknown.
    pub(crate) fn cap(&self) -> Cores {
        Cores::saturating(self.present().fold(self.vcpus.unwrap_or(1) as f32, |cap, (_, load)| cap.max(load.get())))
    }

    pub(crate) fn transitions(&self, offset: f32, level_rate: f32) -> Vec<Transition> {
        let mut samples = self.present().map(|(moment, load)| (moment, (load.get() + offset).ln()));
        let Some((mut seen, mut last)) = samples.next() else { return Vec::new() };
        let mut level = last;
        let step = |(moment, y): (Moment, f32)| {
            let elapsed = moment.slot().0.saturating_sub(seen.slot().0).clamp(1, LONGEST_GAP) as f32;
            let made = Transition { moment, seen: seen.slot(), elapsed, y, last, level };
            level += level_rate * (last - level);
            seen = moment;
            last = y;
            made
        };
        samples.map(step).collect()
    }
}
