//! Whether a cluster can do without some hosts for a while, and whether it has recovered from that.

use thiserror::Error;

use crate::{DriverError, Duty, Standstill};

/// What would be lost if some hosts went down now.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Hazard {
    #[error("the cluster would lose its quorum, with {left} of {all} votes left")]
    Quorum { left: u32, all: u32 },
    #[error("Ceph's pool {pool} would stop, with {left} of the {needed} copies that it needs")]
    CephCopies { pool: String, left: u32, needed: u32 },
    #[error("Ceph would stop, with {left} of its {all} monitors left")]
    CephMonitors { left: usize, all: usize },
    #[error("Ceph could stop, since some data lacks copies already ({0})")]
    CephDegraded(String),
    #[error("{host} is needed: {duty}")]
    Duty { host: String, duty: Duty },
    #[error("{0} is migrating, perhaps to it")]
    Migration(String),
    #[error("it is not known what the cluster would lose: {0}")]
    Unanswered(DriverError),
}

/// What is not yet as it should be.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Ailment {
    #[error("{host} does not answer: {why}")]
    Silent { host: String, why: DriverError },
    #[error("{0} has no vote in the quorum")]
    Voteless(String),
    #[error("{0}")]
    Standstill(Standstill),
    #[error("the storage {storage} is not available on {host}")]
    Storage { host: String, storage: String },
    /// Of a host or a guest.
    #[error("the HA state of {name} is {state}")]
    Ha { name: String, state: String },
    #[error("the replication job {job} from {from} to {to} fails")]
    Replication { job: String, from: String, to: String },
    #[error("Ceph reports {0}")]
    Ceph(String),
    #[error("the cluster's health is not known: {0}")]
    Unanswered(DriverError),
}
