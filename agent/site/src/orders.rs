//! What a person has asked for: a pause and hosts in maintenance, which hold until a person ends them, and room for a
//! guest that is about to be created.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_data::cluster::VmSpec;
use serde::{Deserialize, Serialize};

/// The orders that stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Who paused the pilot.
    pub paused: Option<Order>,
    /// The hosts to keep empty, beside those that the cluster file marks.
    pub maintenance: BTreeMap<String, Order>,
}

/// Who asked for something, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Who.
    pub by: String,
    /// When.
    pub since: Timestamp,
}

/// Room that `place` has promised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// The guest, on its host.
    pub guest: VmSpec,
    /// When it lapses.
    pub until: Timestamp,
}
