//! The closed set of regressors that both the agent and a controller can measure, and the one place that computes them.

use super::{Ready, Recent};
use crate::units::{Cores, Slot};

/// An input of the predictor. The first six are the paper's table II, with usage for demand and a host for a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Regressor {
    /// The VM's usage, in cores.
    Usage,
    /// The summed usage of the host's VMs.
    HostUsage,
    /// The VM's number of vCPUs.
    Vcpus,
    /// The VM's last measured Ready.
    ReadyLag1,
    /// The one before that.
    ReadyLag2,
    /// The mean of the last measured Ready of the host's VMs.
    HostReadyLag1,
    /// Host usage to the fourth power: the chance that every core is taken rises steeply with load.
    Pressure,
    /// Usage per vCPU times pressure: a vCPU waits when it wants a core and finds them all taken.
    Queue,
    /// The queueing term at the VM's last measured Ready.
    QueueLag1,
    /// The queueing term times the VM's own recent ratio of Ready to that term, at most 100.
    QueueScaled,
}

const COUNT: usize = 10;

impl Regressor {
    /// Every regressor, in the order of the coefficients on the wire.
    pub const ALL: &'static [Self] = &[
        Self::Usage,
        Self::HostUsage,
        Self::Vcpus,
        Self::ReadyLag1,
        Self::ReadyLag2,
        Self::HostReadyLag1,
        Self::Pressure,
        Self::Queue,
        Self::QueueLag1,
        Self::QueueScaled,
    ];

    /// The five of the paper's equation 1.
    pub const PAPER: &'static [Self] =
        &[Self::Usage, Self::HostUsage, Self::Vcpus, Self::ReadyLag1, Self::HostReadyLag1];

    /// The paper's five and three queueing terms.
    pub const DEFAULT: &'static [Self] = &[
        Self::Usage,
        Self::HostUsage,
        Self::Vcpus,
        Self::ReadyLag1,
        Self::HostReadyLag1,
        Self::Queue,
        Self::QueueLag1,
        Self::QueueScaled,
    ];

    /// The name in files and tables.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Usage => "usage",
            Self::HostUsage => "host_usage",
            Self::Vcpus => "vcpus",
            Self::ReadyLag1 => "ready_lag1",
            Self::ReadyLag2 => "ready_lag2",
            Self::HostReadyLag1 => "host_ready_lag1",
            Self::Pressure => "pressure",
            Self::Queue => "queue",
            Self::QueueLag1 => "queue_lag1",
            Self::QueueScaled => "queue_scaled",
        }
    }
}

/// A value for each [`Regressor`], indexed by it.
pub(super) type Values = [f32; COUNT];

/// The value of every [`Regressor`] for one VM in one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Regressors(pub(super) Values);

impl Regressors {
    /// For a placement that has no past: those that need a measured Ready are 0, so fit a predictor without them.
    #[must_use]
    pub fn of_load(vcpus: u32, usage: Cores, host_usage: Cores) -> Self {
        let mut values = [0.0; COUNT];
        values[Regressor::Usage as usize] = usage.get();
        values[Regressor::HostUsage as usize] = host_usage.get();
        values[Regressor::Vcpus as usize] = vcpus as f32;
        values[Regressor::Pressure as usize] = pressure(host_usage);
        values[Regressor::Queue as usize] = queue(vcpus, usage, host_usage);
        Self(values)
    }

    /// The value of one regressor.
    #[must_use]
    pub const fn get(&self, regressor: Regressor) -> f32 {
        self.0[regressor as usize]
    }
}

fn pressure(host_usage: Cores) -> f32 {
    let squared = host_usage.get() * host_usage.get();
    squared * squared
}

pub(super) fn queue(vcpus: u32, usage: Cores, host_usage: Cores) -> f32 {
    usage.get() / vcpus.max(1) as f32 * pressure(host_usage)
}

/// A VM whose Ready is asked for. It has no room for the Ready of the step in question, so that cannot leak in.
#[derive(Clone, Copy, Debug)]
pub struct Guest<'a> {
    recent: &'a Recent,
    vcpus: u32,
    usage: Option<Cores>,
}

impl<'a> Guest<'a> {
    /// `usage` is the VM's measured or forecast usage in the step in question, or `None` if that is unknown.
    #[must_use]
    pub const fn new(recent: &'a Recent, vcpus: u32, usage: Option<Cores>) -> Self {
        Self { recent, vcpus, usage }
    }

    pub(super) fn scaled(self, share: f32) -> Self {
        Self { usage: self.usage.map(|usage| Cores::saturating(usage.get() * share)), ..self }
    }

    fn regressors(self, slot: Slot, host: &HostSums) -> Option<Regressors> {
        let waits = self.recent.waits_before(slot)?;
        let Regressors(mut values) = Regressors::of_load(self.vcpus, self.usage?, host.usage()?);
        let scaled = if waits.queue_sum.0 > 0.0 {
            Ready::saturating(waits.ready_sum.0 * values[Regressor::Queue as usize] / waits.queue_sum.0)
        } else {
            waits.ready
        };
        values[Regressor::ReadyLag1 as usize] = waits.ready.get();
        values[Regressor::ReadyLag2 as usize] = waits.ready_before.get();
        values[Regressor::HostReadyLag1 as usize] = host.mean_ready();
        values[Regressor::QueueLag1 as usize] = waits.queue.0;
        values[Regressor::QueueScaled as usize] = scaled.get();
        Some(Regressors(values))
    }
}

/// Units of a host sum in one core or one percent.
const FIXED_POINT: f32 = 65_536.0;

/// Sums over a host's VMs, in integers so that their order does not matter.
#[derive(Default)]
pub(super) struct HostSums {
    usage: u64,
    usage_unknown: bool,
    ready: u64,
    with_ready: u32,
}

impl HostSums {
    pub(super) fn add(&mut self, slot: Slot, recent: &Recent, usage: Option<Cores>) {
        let fixed = |value: f32| u64::from((value * FIXED_POINT + 0.5) as u32);
        match recent.usage_or_last(slot, usage) {
            Some(usage) => self.usage = self.usage.saturating_add(fixed(usage.get())),
            None => self.usage_unknown = true,
        }
        if let Some(waits) = recent.waits_before(slot) {
            self.ready = self.ready.saturating_add(fixed(waits.ready.get()));
            self.with_ready = self.with_ready.saturating_add(1);
        }
    }

    pub(super) fn usage(&self) -> Option<Cores> {
        (!self.usage_unknown).then(|| Cores::saturating(self.usage as f32 / FIXED_POINT))
    }

    fn mean_ready(&self) -> f32 {
        self.ready as f32 / FIXED_POINT / self.with_ready as f32
    }
}

/// The share of the load that `guests` state which their host can serve. It can serve at least what they last used.
pub(super) fn served_share<'a>(slot: Slot, capacity: Cores, guests: impl Iterator<Item = Guest<'a>>) -> f32 {
    let (mut wanted, mut used) = (HostSums::default(), HostSums::default());
    for guest in guests {
        wanted.add(slot, guest.recent, guest.usage);
        used.add(slot, guest.recent, None);
    }
    let room = capacity.get().max(used.usage as f32 / FIXED_POINT);
    wanted.usage().map(Cores::get).filter(|&wanted| wanted > room).map_or(1.0, |wanted| room / wanted)
}

/// The regressors of each of a host's VMs in `slot`, in order. `guests` is all of them, and is read twice.
///
/// `None` is a VM whose usage is unknown or that has no Ready from before `slot` within [`LONGEST_GAP`](super::LONGEST_GAP).
/// If any VM's usage has been unknown for longer than that, so is the host's, and every VM gets `None`.
pub fn regressors<'a>(
    slot: Slot,
    guests: impl Iterator<Item = Guest<'a>> + Clone,
) -> impl Iterator<Item = Option<Regressors>> {
    let mut host = HostSums::default();
    for guest in guests.clone() {
        host.add(slot, guest.recent, guest.usage);
    }
    guests.map(move |guest| guest.regressors(slot, &host))
}
