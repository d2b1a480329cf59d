//! The board's own watch over its host: one model of the whole host, stepped by the CPU load that the board measures.
//!
//! The host supplies the model and sets the clock, and may then fall silent. The watch is a table of one VM, so it runs
//! the filter, the sampler and the correction that the host's VMs do.

mod meter;
mod saved;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::meter::Meter;
pub use self::meter::{BadUtilization, Utilization};
pub use self::saved::{MAX_SAVED, RestoreError};
use super::ledger::Ledger;
use super::table::{self, Entry};
use super::{Answer, Power, Reason, Refusal, Request, Resident, Settings};
use crate::correction::Correction;
use crate::units::{Cores, Moment, Slot};

/// The index at which [`Request::Install`] and [`Request::Extend`] address the model of the whole host.
pub const WHOLE_HOST: u16 = u16::MAX;

/// How a model of the whole host is to be used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// The step that the model was fitted at. It is no use at any other.
    pub step_seconds: u32,
    /// The first step at which the model is too old, and is dropped.
    pub expires: Slot,
    /// How far demand is taken to be above what the CPUs can serve while they are all busy, which no meter can see.
    pub excess: Cores,
}

/// What the host says as a step ends. The board's own clock carries on from the last one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// The step that has just ended.
    pub moment: Moment,
    /// What to compute. They outlive the session.
    pub settings: Settings,
    /// The cores that are busy at a utilization of 100 %.
    pub cpus: Cores,
    /// What the host uses for itself, which the board measures and the model leaves out.
    pub own_load: Cores,
}

impl Pace {
    /// The VMs' demand in a step of this utilization.
    fn demand(&self, utilization: Utilization, excess: Cores) -> Cores {
        let busy = if utilization.is_full() {
            self.cpus.get() + excess.get()
        } else {
            self.cpus.get() * utilization.percent() / 100.0
        };
        Cores::saturating(busy - self.own_load.get())
    }
}

/// What a watch tells anyone who asks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WatchStatus {
    /// The terms of its model, if it has one.
    pub terms: Option<Terms>,
    /// Its own answer, whether that is shown or not.
    pub answer: Answer,
    /// The mean of the measurements in the last step.
    pub utilization: Option<Utilization>,
    /// Measurements since the last reset, wrapping at 2³².
    pub measurements: u32,
    /// Whether the pins and sensors now show its answer, and not the one from the host's samples.
    pub is_shown: bool,
}

/// The memory of a watch, about 2 KiB. Give it to [`Controller::watching`](super::Controller::watching).
#[derive(Debug)]
pub struct Watch {
    pub(super) whole: [Entry; 1],
    pub(super) ledger: Ledger,
    /// None while the model is missing, or only partly installed.
    terms: Option<Terms>,
    /// The host's last word, with the moment moved on since.
    pace: Option<Pace>,
    into_step_ms: u32,
    meter: Meter,
    utilization: Option<Utilization>,
    is_host_off: bool,
}

impl Default for Watch {
    fn default() -> Self {
        Self::new()
    }
}

impl Watch {
    /// A watch with no model and no clock.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            whole: [Entry::vacant()],
            ledger: Ledger::new(),
            terms: None,
            pace: None,
            into_step_ms: 0,
            meter: Meter::NEW,
            utilization: None,
            is_host_off: false,
        }
    }

    /// Takes one measurement of the whole host's CPU load. A step's load is the mean of those made in it, so measure at
    /// an even pace, and at least once in each step.
    pub fn measure(&mut self, utilization: Utilization) {
        self.meter.add(utilization);
    }

    /// The terms of its model, if it has one. They change when the host sends a new model, which is the time to
    /// [save](Self::save) it.
    #[must_use]
    pub const fn terms(&self) -> Option<Terms> {
        self.terms
    }

    /// The requests that give another watch this one's model as it now stands. None if it has no model.
    pub fn requests(&self) -> Option<impl Iterator<Item = Request> + use<>> {
        let arm = Request::Arm { terms: self.terms?, correction: self.ledger.correction };
        Some(self.resident()?.requests(WHOLE_HOST).chain([arm]))
    }

    fn resident(&self) -> Option<&Resident> {
        table::tenant(&self.whole, 0).map(|tenant| &tenant.vm)
    }

    /// Stops using the model, which has just been changed. The last answer stands until the step ends.
    pub(super) fn disarm(&mut self) {
        self.terms = None;
        if self.ledger.assessment.take().is_some() {
            self.ledger.verdict = Answer::Unknown(Reason::NoStep);
        }
    }

    pub(super) fn arm(&mut self, terms: Terms, correction: &Correction) -> Result<(), Refusal> {
        self.resident().ok_or(Refusal::NoSuchVm)?;
        self.terms = Some(terms);
        self.ledger.correction = *correction;
        Ok(())
    }

    /// Sets the clock. The step ends now, unless the board's own clock has ended it already.
    pub(super) fn keep_pace(&mut self, pace: Pace) {
        let has_ended = self.pace.is_some_and(|last| last.moment.slot() == pace.moment.slot());
        self.pace = Some(pace);
        self.into_step_ms = 0;
        if !has_ended {
            self.end_step();
        }
    }

    pub(super) fn tick(&mut self, elapsed_ms: u32, power: Power) {
        self.ledger.grow_older(elapsed_ms);
        self.is_host_off = power == Power::Off;
        if self.is_host_off {
            // A meter may read 0 % then, which would pass for an idle host.
            self.meter.take();
            self.utilization = None;
            self.ledger.assessment = None;
            self.ledger.verdict = Answer::Unknown(Reason::HostOff);
        }
        let Some(pace) = &mut self.pace else { return };
        let step_ms = pace.moment.step_seconds().saturating_mul(1000).max(1);
        let ms = self.into_step_ms.saturating_add(elapsed_ms);
        self.into_step_ms = ms % step_ms;
        let steps = ms / step_ms;
        if steps > 1 {
            // What was measured is of the first of these steps, and says nothing of the last.
            self.meter.take();
        }
        if steps > 0 {
            pace.moment = pace.moment.ahead(steps);
            self.end_step();
        }
    }

    #[inline(never)]
    fn end_step(&mut self) {
        let Some(pace) = self.pace else { return };
        self.utilization = self.meter.take();
        let load = self.filter(&pace).map_err(Answer::Unknown);
        self.ledger.settings = Some(pace.settings);
        self.ledger.end_step(pace.moment, load, Some(1));
    }

    /// Steps the filter, and returns the demand that it took in.
    fn filter(&mut self, pace: &Pace) -> Result<Cores, Reason> {
        let moment = pace.moment;
        self.terms.take_if(|terms| terms.expires <= moment.slot() || terms.step_seconds != moment.step_seconds());
        let (Some(terms), Ok(vm)) = (self.terms, table::resident(&mut self.whole, 0)) else {
            return Err(Reason::NoModel);
        };
        let missing = if self.is_host_off { Reason::HostOff } else { Reason::NotMeasured };
        let demand = pace.demand(self.utilization.ok_or(missing)?, terms.excess);
        vm.filter.step(&vm.model, moment, Some(demand));
        // After the clock has been set back, the filter is ahead of it and takes nothing in.
        if vm.filter.age(moment.slot()) == Some(0) { Ok(demand) } else { Err(Reason::NoStep) }
    }

    /// Whether its answer is better than that of the host's `samples`: those give none, or have missed a step.
    pub(super) fn outranks(&self, samples: &Ledger) -> bool {
        let patience_ms = self.pace.map_or(u32::MAX, |pace| pace.moment.step_seconds().saturating_mul(1500));
        let is_fresh = samples.is_known() && samples.verdict_age_ms.is_some_and(|age| age < patience_ms);
        self.ledger.is_known() && !is_fresh
    }

    pub(super) const fn utilization(&self) -> Option<Utilization> {
        self.utilization
    }

    pub(super) fn status(&self, is_shown: bool) -> WatchStatus {
        WatchStatus {
            terms: self.terms,
            answer: self.ledger.answer(),
            utilization: self.utilization,
            measurements: self.meter.measurements,
            is_shown,
        }
    }
}
