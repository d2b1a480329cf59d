//! Core's controller in this process, with its VMs known by id and its sampler compiled for this processor.

use std::collections::{BTreeMap, HashMap};

use plimsoll_core::contention::{Predictor, Ready};
use plimsoll_core::correction::Correction;
use plimsoll_core::filter::Filter;
use plimsoll_core::link::{Answer, Controller, Entry, Measurement, Pace, Page, Reply, Request, Resident, Settings};
use plimsoll_core::model::Model;
use plimsoll_core::sampler::{Cohort, Overflow, vm_key};
use plimsoll_core::units::{Cores, Moment, Slot};
use plimsoll_model::vector;

use crate::link::{Full, OldSlot, Twin};

/// A VM to install, or as it now stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vm {
    pub model: Model,
    /// Warm it up by stepping it over recent history with the same model.
    pub filter: Filter,
    pub cohort: Cohort,
    pub vcpus: u32,
}

/// What was measured of one VM in one step. `None` is a missing sample.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub id: &'a str,
    pub demand: Option<Cores>,
    pub usage: Option<Cores>,
    pub ready: Option<Ready>,
}

/// The host as its board sees it.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The cores that are busy at a utilization of 100 %.
    pub cpus: Cores,
    /// What the host uses for itself.
    pub own_load: Cores,
}

/// What a controller says after a step.
#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    /// Never [`Answer::Pending`].
    pub answer: Answer,
    /// By VM id, the predicted CPU Ready in each step of the horizon. A VM is left out where that is unavailable.
    pub ready: BTreeMap<String, Vec<Ready>>,
}

/// One step's samples, addressed to a [`Host`]'s table.
pub(crate) struct Batch {
    moment: Moment,
    measurements: Vec<Measurement>,
    /// With those that are not installed.
    vms: usize,
    pub(crate) assess: bool,
    /// What a watch is told of this step.
    pub(crate) pace: Option<Pace>,
}

impl Batch {
    /// The requests that make up the step, for a table that holds `capacity` VMs.
    pub(crate) fn requests(&self, capacity: u16) -> impl Iterator<Item = Request> + use<'_> {
        let moment = self.moment;
        let pages = self.measurements.chunks(Measurement::PER_PAGE).map(move |chunk| {
            let samples = Page::new(chunk.iter().copied().filter(|sample| sample.index < capacity));
            Request::Samples { moment, samples }
        });
        pages.chain([Request::Commit { moment, vms: self.vms.try_into().unwrap_or(u32::MAX), assess: self.assess }])
    }

    /// The summed demand, if every VM was measured.
    fn demand(&self) -> Option<Cores> {
        let sum: Option<f32> = self.measurements.iter().map(|sample| Some(sample.demand?.get())).sum();
        sum.filter(|_| self.measurements.len() == self.vms).map(Cores::saturating)
    }
}

/// One host's controller, in process.
pub struct Host {
    controller: Controller<Vec<Entry>, Box<Overflow>>,
    /// In the order of the controller's table.
    ids: Vec<String>,
    indices: HashMap<String, u16>,
    pub(crate) settings: Settings,
    pub(crate) predictor: Option<Predictor>,
    pub(crate) committed: Option<Slot>,
    machine: Option<Machine>,
    pub(crate) twin: Option<Twin>,
}

impl Host {
    /// The most VMs on one host.
    pub const MAX_VMS: u16 = 2048;

    /// A host with no VMs.
    pub fn new(settings: Settings) -> Self {
        let controller = Controller::new(vec![Entry::VACANT; Self::MAX_VMS.into()], Box::new(vector::sampler()));
        let (ids, indices) = Default::default();
        let mut host =
            Self { controller, ids, indices, settings, predictor: None, committed: None, machine: None, twin: None };
        host.configure(settings);
        host
    }

    fn apply(&mut self, request: &Request) -> Reply {
        self.controller.apply(request).expect("a host checks indices and slots before its controller sees them")
    }

    /// Replaces the settings, and keeps all else.
    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.apply(&Request::Configure(settings));
    }

    /// Replaces the coefficients that predict CPU Ready.
    pub fn set_predictor(&mut self, predictor: Option<Predictor>) {
        self.predictor = predictor;
        self.apply(&Request::Predictor(predictor));
    }

    /// From the next step on, a controller's watch is told the time and these facts.
    pub fn set_machine(&mut self, machine: Machine) {
        self.machine = Some(machine);
    }

    /// What a watch is told as the step at `moment` ends. None until the machine is known.
    pub fn pace(&self, moment: Moment) -> Option<Pace> {
        self.machine.map(|Machine { cpus, own_load }| Pace { moment, settings: self.settings, cpus, own_load })
    }

    /// Replaces the model of the whole host. A controller's watch gets it with the next step.
    pub fn set_twin(&mut self, twin: Twin) {
        self.twin = Some(twin);
    }

    /// The host's correction, to be stored across restarts.
    pub fn correction(&self) -> Correction {
        self.controller.correction()
    }

    /// Restores a stored correction.
    pub fn set_correction(&mut self, correction: Correction) {
        self.apply(&Request::Correction(correction));
    }

    /// Adds a VM, or swaps the model and filter of one that is there. Its record of Ready stays.
    pub fn install(&mut self, id: &str, vm: Vm) -> Result<(), Full> {
        let index = self.indices.get(id).copied().unwrap_or(self.ids.len() as u16);
        if index == Self::MAX_VMS {
            return Err(Full);
        }
        if self.indices.insert(id.to_owned(), index).is_none() {
            self.ids.push(id.to_owned());
        }
        let recent = self.controller.vm(index.into()).map(|vm| vm.recent).unwrap_or_default();
        let Vm { model, filter, cohort, vcpus } = vm;
        let vm = Resident { key: vm_key(id), vcpus, cohort, model, filter, recent };
        self.apply(&Request::Install { index, vm });
        Ok(())
    }

    /// Removes a VM that has stopped or left, if it is there.
    pub fn remove(&mut self, id: &str) {
        let Some(index) = self.indices.remove(id) else { return };
        self.ids.swap_remove(index.into());
        let vms = self.ids.len();
        if let (Some(moved), Some(&vm)) = (self.ids.get(usize::from(index)), self.controller.vm(vms)) {
            self.indices.insert(moved.clone(), index);
            self.apply(&Request::Install { index, vm });
        }
        self.apply(&Request::Truncate { vms: vms as u16 });
    }

    /// A VM with its filter as it now stands.
    pub fn vm(&self, id: &str) -> Option<Vm> {
        let &Resident { model, filter, cohort, vcpus, .. } = self.controller.vm((*self.indices.get(id)?).into())?;
        Some(Vm { model, filter, cohort, vcpus })
    }

    /// The ids of the VMs, in the order of the index in [`Reason::StaleVm`](crate::link::Reason::StaleVm).
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ids.iter().map(String::as_str)
    }

    pub(crate) fn residents(&self) -> impl Iterator<Item = &Resident> {
        self.controller.vms()
    }

    /// Takes in one step, and computes the risk. An installed VM that is left out has a gap. A sample for a VM that is
    /// not installed makes the answer [`Answer::Incomplete`].
    pub fn step(&mut self, moment: Moment, samples: &[Sample<'_>]) -> Result<Outlook, OldSlot> {
        let batch = self.batch(moment, samples, true)?;
        Ok(self.take(&batch))
    }

    /// Takes in one step without computing the risk, which is far cheaper.
    pub fn observe(&mut self, moment: Moment, samples: &[Sample<'_>]) -> Result<(), OldSlot> {
        let batch = self.batch(moment, samples, false)?;
        self.take(&batch);
        Ok(())
    }

    pub(crate) fn batch(&self, moment: Moment, samples: &[Sample<'_>], assess: bool) -> Result<Batch, OldSlot> {
        if self.committed.is_some_and(|last| last >= moment.slot()) {
            return Err(OldSlot);
        }
        let measure = |&Sample { id, demand, usage, ready }: &Sample<'_>| {
            Some(Measurement { index: *self.indices.get(id)?, demand, usage, ready })
        };
        let measurements: Vec<_> = samples.iter().filter_map(measure).collect();
        let vms = self.ids.len() + samples.len() - measurements.len();
        Ok(Batch { moment, measurements, vms, assess, pace: self.pace(moment) })
    }

    pub(crate) fn take(&mut self, batch: &Batch) -> Outlook {
        for request in batch.requests(Self::MAX_VMS) {
            self.apply(&request);
        }
        self.committed = Some(batch.moment.slot());
        if let (Some(twin), Some(pace)) = (&mut self.twin, batch.pace) {
            twin.step(pace, batch.demand());
        }
        vector::finish(&mut self.controller);
        let mut pages = ReadyPages::new(self, self.controller.answer(), batch);
        while let Some(request) = pages.next_request() {
            pages.take(&self.apply(&request));
        }
        pages.into_outlook(self)
    }
}

/// Pages through a controller's Ready, whether it is in process or not.
pub(crate) struct ReadyPages {
    answer: Answer,
    vms: usize,
    /// How many values to collect: by step, then by VM.
    wanted: usize,
    values: Vec<Option<Ready>>,
}

impl ReadyPages {
    pub(crate) fn new(host: &Host, answer: Answer, batch: &Batch) -> Self {
        let available = batch.assess && host.predictor.is_some() && matches!(answer, Answer::Known(_));
        let steps = if available { host.settings.horizon().into() } else { 0 };
        Self { answer, vms: host.ids.len(), wanted: steps * host.ids.len(), values: Vec::new() }
    }

    pub(crate) fn next_request(&self) -> Option<Request> {
        let at = self.values.len();
        (at < self.wanted).then(|| Request::Ready { step: (at / self.vms) as u8, first: (at % self.vms) as u16 })
    }

    pub(crate) fn take(&mut self, reply: &Reply) {
        match reply {
            Reply::Ready(page) if !page.items().is_empty() => self.values.extend(page.items()),
            _ => self.values.resize(self.wanted, None),
        }
    }

    pub(crate) fn into_outlook(self, host: &Host) -> Outlook {
        let of_vm = |(index, id): (usize, &String)| {
            let steps: Option<Vec<Ready>> = self.values.get(index..)?.iter().step_by(self.vms).copied().collect();
            Some((id.clone(), steps.filter(|steps| !steps.is_empty())?))
        };
        Outlook { answer: self.answer, ready: host.ids.iter().enumerate().filter_map(of_vm).collect() }
    }
}
