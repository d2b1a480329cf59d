//! What an agent knows of a VM's past: its model and its samples. The same record is read for planning, and handed
//! to another agent when the VM moves.

use std::collections::BTreeMap;

use plimsoll_data::{Fitted, Sample};
use serde::{Deserialize, Serialize};

/// `GET /v1/models`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostModels {
    pub step_seconds: u32,
    /// The IANA name of the zone that the models' daily rhythms are in.
    pub timezone: String,
    /// By id, for the VMs that run here. One that is left out is costed by the cautious model.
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
