//! A board's watch in this process. It is shown what the board would measure, so that a real watch can start from its
//! filter and its correction, both already used to a meter that cannot read above the host's cores.

use plimsoll_core::correction::Correction;
use plimsoll_core::filter::Filter;
use plimsoll_core::link::{
    Controller, Entry, Pace, Reply, Request, Resident, Terms, Utilization, WHOLE_HOST, Watch, WatchStatus,
};
use plimsoll_core::model::Model;
use plimsoll_core::sampler::{Cohort, Overflow};
use plimsoll_core::units::{Cores, Slot};
use plimsoll_model::History;

/// What the model of the whole host is fitted under, in place of a VM's id.
pub const WHOLE_HOST_ID: &str = "the whole host";

/// After this long, a model says too little of a host whose VMs may have changed.
const LIFETIME_SECONDS: u32 = 14 * 86_400;

/// The least by which a full host is taken to be over, as a share of its CPUs.
const LEAST_EXCESS: f32 = 0.01;

/// The VMs' summed demand in each of `steps` steps. A VM is `None` where it is absent, and NaN where it has a gap, for
/// which its last sample stands in. A step in which no VM was measured is NaN.
pub fn summed(steps: usize, vms: impl Iterator<Item = impl Iterator<Item = Option<f32>>>) -> Vec<f32> {
    let mut sums = vec![0.0; steps];
    let mut measured = vec![false; steps];
    for samples in vms {
        let mut last = 0.0;
        for ((sum, measured), sample) in sums.iter_mut().zip(&mut measured).zip(samples) {
            let Some(sample) = sample else { continue };
            if !sample.is_nan() {
                last = sample;
                *measured = true;
            }
            *sum += last;
        }
    }
    sums.into_iter().zip(measured).map(|(sum, measured)| if measured { sum } else { f32::NAN }).collect()
}

/// A watch with a model of the whole host.
pub struct Twin(Controller<[Entry; 0], Box<Overflow>, Box<Watch>>);

impl Twin {
    /// A watch that has followed `history`, the summed demand that `model` was fitted to, up to the step of `pace`.
    pub fn new(model: Model, history: &History, pace: Pace) -> Self {
        let step_seconds = pace.moment.step_seconds();
        let expires = Slot(pace.moment.slot().0.saturating_add(LIFETIME_SECONDS.div_ceil(step_seconds)));
        let terms = Terms { step_seconds, expires, excess: usual_excess(history.samples, &pace) };
        let vm = Resident {
            key: 0,
            vcpus: 0,
            cohort: Cohort::NONE,
            model,
            filter: Filter::new(),
            recent: Default::default(),
        };

        let mut twin = Self(Controller::watching([], Box::default(), Box::default()));
        twin.apply(&Request::Install { index: WHOLE_HOST, vm });
        twin.apply(&Request::Arm { terms, correction: Correction::new() });
        for (&moment, &demand) in history.moments.iter().zip(history.samples) {
            twin.step(Pace { moment, ..pace }, demand.try_into().ok());
        }
        twin
    }

    fn apply(&mut self, request: &Request) -> Reply {
        self.0.apply(request).expect("a twin has a watch, and installs its model first")
    }

    /// Ends a step in which the VMs asked for `demand`, of which the watch sees only what the CPUs could serve.
    pub fn step(&mut self, pace: Pace, demand: Option<Cores>) -> WatchStatus {
        let percent = demand.map(|demand| 100.0 * (demand.get() + pace.own_load.get()) / pace.cpus.get());
        self.step_at(pace, percent.and_then(|percent| percent.min(100.0).try_into().ok()))
    }

    /// Ends a step in which the board measured this.
    pub fn step_at(&mut self, pace: Pace, utilization: Option<Utilization>) -> WatchStatus {
        if let (Some(watch), Some(utilization)) = (self.0.watch_mut(), utilization) {
            watch.measure(utilization);
        }
        self.apply(&Request::Pace(pace));
        while self.0.has_work() {
            self.0.work();
        }
        let Reply::Watch(status) = self.apply(&Request::Watch) else { unreachable!("a watch gives its status") };
        status
    }

    /// The watch as it now stands.
    pub fn watch(&self) -> &Watch {
        self.0.watch().expect("a twin has a watch")
    }
}

/// The median of how far demand has exceeded what the CPUs could serve, in the steps in which it did.
fn usual_excess(demand: &[f32], pace: &Pace) -> Cores {
    let room = pace.cpus.get() - pace.own_load.get();
    let mut excesses: Vec<_> = demand.iter().map(|demand| demand - room).filter(|&excess| excess > 0.0).collect();
    excesses.sort_unstable_by(f32::total_cmp);
    let median = excesses.get(excesses.len() / 2).copied().unwrap_or(0.0);
    Cores::saturating(median.max(LEAST_EXCESS * pace.cpus.get()))
}

#[cfg(test)]
mod tests {
    use super::summed;

    #[test]
    fn a_gap_is_not_idle_and_a_step_without_any_sample_is_unknown() {
        const GAP: Option<f32> = Some(f32::NAN);
        let vms = [[Some(1.0), GAP, GAP, Some(2.0), None], [GAP, Some(4.0), GAP, GAP, Some(8.0)]];
        let sums = summed(5, vms.into_iter().map(IntoIterator::into_iter));
        assert_eq!(format!("{sums:?}"), "[1.0, 5.0, NaN, 6.0, 8.0]");
    }
}
