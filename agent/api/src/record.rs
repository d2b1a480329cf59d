//! What an agent knows of a VM's past: its model and its samples. The same record is read for planning, and handed
//! to another agent when the VM moves.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::model::Model;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_trace::{Grid, Vm};
use serde::{Deserialize, Serialize};

/// One step of one VM. A missing sample has no entry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The step ended `slot × step_seconds` after the Unix epoch.
    pub slot: Slot,
    pub usage: Cores,
    /// Usage, plus run-queue wait while the host was near saturation. Models are fitted to this.
    pub demand: Cores,
    pub ready: Option<Ready>,
}

/// One `value` for each index of `grid`, and NaN where there is none.
pub fn series(grid: Grid, samples: &[Sample], value: impl Fn(&Sample) -> Option<f32>) -> Vec<f32> {
    let mut values = vec![f32::NAN; grid.len()];
    for (index, value) in samples.iter().filter_map(|sample| grid.index(sample.slot).zip(value(sample))) {
        values[index] = value;
    }
    values
}

/// A model, and what it was fitted to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    pub model: Model,
    /// When it was fitted.
    pub time: Timestamp,
    /// The number of samples that it was fitted to.
    pub samples: u32,
    /// Whether the fit's chains agreed.
    pub converged: bool,
}

/// `GET /v1/models`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostModels {
    pub step_seconds: u32,
    /// The IANA name of the zone that the models' daily rhythms are in.
    pub timezone: String,
    /// By id, for the VMs that run here. One that is left out is costed by [`Model::cautious`].
    pub models: BTreeMap<String, Fitted>,
}

/// `GET` and `PUT /v1/vms/{id}`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VmRecord {
    pub id: String,
    pub name: String,
    pub vcpus: Option<u32>,
    pub memory_gib: Option<f64>,
    pub step_seconds: u32,
    /// The IANA name of the zone that the model's daily rhythm is in.
    pub timezone: String,
    /// None until the VM has enough history.
    pub fitted: Option<Fitted>,
    /// Oldest first.
    pub samples: Vec<Sample>,
}

impl VmRecord {
    /// The samples that lie on `grid`, which must have the record's step, as a VM of a trace. `load` picks usage or
    /// demand.
    pub fn to_vm(&self, grid: Grid, load: impl Fn(&Sample) -> Cores) -> Vm {
        let usage = series(grid, &self.samples, |sample| Some(load(sample).get()));
        let has_ready = self.samples.iter().any(|sample| sample.ready.is_some());
        let ready = has_ready.then(|| series(grid, &self.samples, |sample| sample.ready.map(Ready::get)));
        Vm { id: self.id.clone(), vcpus: self.vcpus, memory_gib: self.memory_gib, ready, ..Vm::new(&self.name, usage) }
    }
}

/// The answer to `PUT /v1/vms/{id}`. The same record a second time adds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    /// The samples that were new here.
    pub samples: usize,
    /// Whether the model was taken. It is not if this agent has a better one, or lives in another time zone.
    pub model: bool,
}

/// `PUT /v1/wake`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wake {
    /// After this long, the controller presses the power button if the host is off. None cancels that.
    // Without this attribute, a body that forgot the field would cancel too.
    #[serde(deserialize_with = "Option::deserialize")]
    pub delay_seconds: Option<u32>,
}
