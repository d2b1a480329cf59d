//! What a person has asked for: a pause and hosts in maintenance, which hold until a person ends them, and room for a
//! guest that is about to be created.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::cluster::VmSpec;
use serde::{Deserialize, Serialize};

/// The orders that stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Who paused the pilot.
    pub paused: Option<Order>,
    /// The hosts to keep empty, beside those that the cluster file marks.
    pub maintenance: BTreeMap<String, Order>,
    /// The aims of the plans that a person has turned down.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected: BTreeMap<Aim, Order>,
}

impl Orders {
    /// For so long an aim stays rejected.
    pub const REJECTION: SignedDuration = SignedDuration::from_hours(24);
}

/// What a step of a plan is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    /// A host is above the limit.
    Relief,
    /// One may soon be.
    Precaution,
    /// Fewer or more even hosts, which nothing forces.
    Packing,
    /// A host in maintenance is emptied.
    Maintenance,
    /// Its guests come back.
    Return,
    /// Another guest needs the room.
    Room,
    /// N+1 or the quorum.
    Spare,
    /// A host has too little memory.
    Memory,
    /// Guests must share a host.
    Affinity,
    /// Guests must not.
    AntiAffinity,
    /// A guest may not run where it is.
    HostRule,
    /// Another rule.
    Rule,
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
