//! What is asked once in a survey, and bears both on moves and on shutdowns. Each answer may have failed on its own.

use std::collections::BTreeMap;

use plimsoll_site::DriverError;

use super::api::ProxmoxApi;
use super::ha::Ha;
use super::replies::{NodeTask, Replication};
use super::{THREADS, backups};
use crate::in_parallel;

pub(super) struct Facts {
    pub(super) ha: Result<Ha, DriverError>,
    pub(super) replication: Result<Vec<Replication>, DriverError>,
    pub(super) backups: Result<Vec<backups::Job>, DriverError>,
    /// The tasks that run on each node.
    pub(super) tasks: BTreeMap<String, Result<Vec<NodeTask>, DriverError>>,
}

impl Facts {
    pub(super) fn read(api: &ProxmoxApi, nodes: &[&String]) -> Self {
        let running = |node: &&String| {
            let tasks = api.get::<Vec<NodeTask>>(&["nodes", node, "tasks"], &[("source", "active")]);
            ((*node).clone(), tasks.map(|tasks| tasks.into_iter().filter(|task| task.endtime.is_none()).collect()))
        };
        Self {
            ha: Ha::read(api),
            replication: api.get(&["cluster", "replication"], &[]),
            backups: api.get(&["cluster", "backup"], &[]),
            tasks: in_parallel(nodes, THREADS, running).into_iter().collect(),
        }
    }
}
