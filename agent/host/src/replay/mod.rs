//! Streams one host's history through a controller, as its agent would have. The warm-up always runs in process, and a real controller then
//! starts from its snapshot, so both give the same rows.

mod board;
mod record;
mod tenancy;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_core::contention::{Reading, Ready};
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::{Cores, Moment};
use plimsoll_data::Trace;
use plimsoll_model::contention::{Learner, Selection, reading};
use plimsoll_model::{History, Models, Tracker};
use tokio::runtime::Runtime;

pub use self::board::BoardReplay;
pub use self::record::PlacedHistory;
pub use self::tenancy::{Tenancy, tenancies};
use crate::link::{Address, Answer, Host, Link, Outlook, Reason, Risk, Sample, Settings, Vm};

/// The correction learns from this many horizons before the first row: 14 days at the default.
const WARM_UP_HORIZONS: usize = 14 * 96;

/// A real controller, and the means to wait for it.
pub struct Attached {
    pub address: Address,
    pub patience: Duration,
    pub runtime: Runtime,
}

/// What every host's replay shares.
pub struct RiskReplay<'a> {
    pub demand: &'a Trace,
    /// The trace as it was measured, if it has Ready.
    pub measured: Option<&'a Trace>,
    pub moments: &'a [Moment],
    pub models: &'a Models,
    /// By position in the trace.
    pub cohorts: &'a [Cohort],
    pub regressors: &'a Selection,
    pub settings: &'a (dyn Fn(Cores) -> Settings + Sync),
    /// The index of the first row, and the steps between rows.
    pub from: usize,
    pub every: usize,
    /// Called for each of a host's [`RiskReplay::steps`].
    pub progress: &'a (dyn Fn() + Sync),
}

/// One host at one time.
pub struct HostRisk {
    /// The risk, or why there is none.
    pub risk: Result<Risk, String>,
    pub vms: usize,
    /// The summed demand, if every VM has a sample.
    pub load: Option<f32>,
    /// The highest predicted Ready of any VM in any step of the horizon.
    pub ready: Option<Ready>,
}

impl RiskReplay<'_> {
    /// The index of each row.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = usize> {
        (self.from..self.moments.len()).step_by(self.every)
    }

    /// The samples that each host goes through: its warm-up, and then up to the last row.
    pub fn steps(&self) -> Range<usize> {
        let horizon = usize::from((self.settings)(Cores::ZERO).horizon());
        self.from.saturating_sub(WARM_UP_HORIZONS * horizon)..self.rows().last().map_or(0, |last| last + 1)
    }

    /// One host's rows, computed by the `attached` controller if there is one.
    pub fn run(&self, tenancy: &Tenancy<'_>, attached: Option<&Attached>) -> Result<Vec<HostRisk>> {
        let settings = (self.settings)(Cores::saturating(tenancy.host.capacity() as f32));
        let horizon = usize::from(settings.horizon());
        let mut link = Link::new(Host::new(settings), attached.map(|attached| attached.address.clone()))
            .with_patience(attached.map(|attached| attached.patience).unwrap_or_default());
        let mut learner = Learner::new(self.demand.grid().step_seconds(), self.regressors);
        let mut installed = vec![false; tenancy.vms.len()];
        let mut rows = Vec::new();

        for index in self.steps() {
            let present = self.seat(link.host_mut(), tenancy, &mut installed, index)?;
            let readings: Vec<_> = present.iter().map(|&at| (at, self.reading(tenancy, at, index))).collect();
            if self.measured.is_some() {
                learner.step(self.moments[index].slot(), &readings);
                link.host_mut().set_predictor(learner.predictor());
            }
            let mut samples: Vec<_> = readings.iter().map(|&(at, reading)| self.sample(at, reading, index)).collect();
            samples.extend(tenancy.unmeasured.iter().map(|id| Sample { id, demand: None, usage: None, ready: None }));

            // The correction learns at every horizon, however seldom rows are wanted.
            let is_row = index >= self.from && (index - self.from).is_multiple_of(self.every);
            let assess = is_row || index.abs_diff(self.from).is_multiple_of(horizon);
            let outlook =
                step(&mut link, attached.filter(|_| index >= self.from), self.moments[index], &samples, assess)?;
            if let Some(outlook) = outlook.filter(|_| is_row) {
                rows.push(self.row(link.host(), tenancy, &samples, &outlook));
            }
            (self.progress)();
        }
        if link.counters().disagreements > 0 {
            tracing::warn!("the controller's answers differ from this program's: it may be of another release");
        }
        Ok(rows)
    }

    /// Installs the VMs that have come, removes those that have gone, and returns those present.
    fn seat(&self, host: &mut Host, tenancy: &Tenancy<'_>, installed: &mut [bool], index: usize) -> Result<Vec<usize>> {
        let mut present = Vec::new();
        for (&at, installed) in tenancy.vms.iter().zip(installed) {
            let vm = &self.demand.vms()[at];
            let is_present = tenancy.holds(at, index);
            let vcpus = vm.vcpus_at(index).unwrap_or(1);
            let resized = vcpus != vm.vcpus_at(index.saturating_sub(1)).unwrap_or(1);
            if is_present && (!*installed || resized) {
                let mut tracker = Tracker::new(&vm.id, self.models.model(&vm.id)?);
                tracker.follow(&History::of(vm, self.moments, 0..index));
                let (model, filter) = (*tracker.model(), *tracker.filter());
                host.install(&vm.id, Vm { model, filter, cohort: self.cohorts[at], vcpus })?;
            } else if !is_present && *installed {
                host.remove(&vm.id);
            }
            *installed = is_present;
            present.extend(is_present.then_some(at));
        }
        Ok(present)
    }

    fn reading(&self, tenancy: &Tenancy<'_>, at: usize, index: usize) -> Reading {
        let Some(measured) = self.measured else { return Reading::new(1, None, None) };
        let all = reading(&measured.vms()[at], index);
        Reading::new(all.vcpus(), all.usage(), all.ready().filter(|_| tenancy.ran(at, index)))
    }

    fn sample(&self, at: usize, reading: Reading, index: usize) -> Sample<'_> {
        let vm = &self.demand.vms()[at];
        Sample { id: &vm.id, demand: vm.sample(index), usage: reading.usage(), ready: reading.ready() }
    }

    fn row(&self, host: &Host, tenancy: &Tenancy<'_>, samples: &[Sample<'_>], outlook: &Outlook) -> HostRisk {
        let stale = |index: u16| Some(&self.demand.vms()[self.demand.position(host.ids().nth(index.into())?)?].name);
        let risk = match (outlook.answer, tenancy.unmeasured.first()) {
            (_, Some(name)) => Err(format!("{name} has no samples")),
            (Answer::Known(risk), _) => Ok(risk),
            (Answer::Unknown(Reason::StaleVm { index }), _) if let Some(name) = stale(index) => {
                let all_silent = samples.len() > 1 && samples.iter().all(|sample| sample.demand.is_none());
                Err(format!("{name} is stale{}", if all_silent { ", and no VM of this host is reporting" } else { "" }))
            }
            (other, _) => Err(describe(other)),
        };
        let load = samples.iter().try_fold(0.0, |load, sample| Some(load + sample.demand?.get()));
        let ready = outlook.ready.values().flatten().copied().max_by(|a, b| a.get().total_cmp(&b.get()));
        HostRisk { risk, vms: samples.len(), load, ready }
    }
}

/// An answer in words.
pub fn describe(answer: Answer) -> String {
    match answer {
        Answer::Known(_) => "known".into(),
        Answer::Pending => "pending".into(),
        Answer::Unknown(reason) => format!("unknown: {reason}"),
        _ => "incomplete: the host runs VMs that the controller does not hold".into(),
    }
}

/// One step, on the controller if one is given. The outlook is there if it was asked for.
fn step(
    link: &mut Link,
    attached: Option<&Attached>,
    moment: Moment,
    samples: &[Sample<'_>],
    assess: bool,
) -> Result<Option<Outlook>> {
    let Some(Attached { address, runtime, .. }) = attached else {
        let host = link.host_mut();
        return Ok(if assess {
            Some(host.step(moment, samples)?)
        } else {
            host.observe(moment, samples).map(|()| None)?
        });
    };
    let (outlook, fault) = if assess {
        runtime.block_on(link.step(moment, samples)).map(|step| (Some(step.outlook), step.fault))?
    } else {
        (None, runtime.block_on(link.observe(moment, samples))?)
    };
    fault.map_or(Ok(outlook), Err).with_context(|| address.to_string())
}
