//! What a person has asked for, and that holds until a person ends it: a pause, and hosts in maintenance.
//!
//! Orders have a file and a lock of their own, so they can be given while another run acts. That run reads them
//! again before each step.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::Cluster;
use serde::{Deserialize, Serialize};

use crate::ledger::{Folder, ORDERS};
use crate::site::{self, Site};
use crate::stored::{Stored, VERSION};
use crate::{ApplyError, FileError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    version: u32,
    pub(crate) paused: Option<Order>,
    /// The hosts to keep empty, beside those that the cluster file marks.
    pub(crate) maintenance: BTreeMap<String, Order>,
}

/// Who asked for something, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Who.
    pub by: String,
    /// When.
    pub since: Timestamp,
}

impl Default for Orders {
    fn default() -> Self {
        Self { version: VERSION, paused: None, maintenance: BTreeMap::new() }
    }
}

impl Stored for Orders {
    const KIND: &str = "file of orders";
}

/// Marks the hosts that a person has put in maintenance, for an answer from the files alone. `path` is the cluster's.
pub fn mark_maintenance(cluster: &mut Cluster, path: &Path) -> Result<(), FileError> {
    // A cluster file that comes through a pipe has no place, and so no state.
    let Ok(path) = site::resolve(path) else { return Ok(()) };
    let orders = Folder::on_disk(site::state_dir(&path, cluster)).orders()?;
    cluster.hosts.iter_mut().for_each(|host| host.maintenance |= orders.maintenance.contains_key(&host.name));
    Ok(())
}

impl Site {
    /// Stops the pilot before its next step, except a wake. Returns false if it was paused already.
    pub fn pause(&self, by: &str) -> Result<bool, ApplyError> {
        let changed = self.amend_orders(|orders| orders.paused = orders.paused.take().or(Some(self.order(by))))?;
        Ok(self.note_if(changed, "paused", by, "the pilot is paused"))
    }

    /// Ends a pause. Returns false if there was none.
    pub fn resume(&self, by: &str) -> Result<bool, ApplyError> {
        let changed = self.amend_orders(|orders| orders.paused = None)?;
        Ok(self.note_if(changed, "resumed", by, "the pilot goes on"))
    }

    /// From now on every plan empties the host, and nothing switches it. Returns false if that was so already.
    pub fn enter_maintenance(&self, host: &str, by: &str) -> Result<bool, ApplyError> {
        self.require_host(host)?;
        let changed = self.amend_orders(|orders| {
            orders.maintenance.entry(host.to_owned()).or_insert(self.order(by));
        })?;
        Ok(self.note_if(changed, "maintenance", by, &format!("{host} is in maintenance")))
    }

    /// Returns a host to service. Returns false if it was in service.
    pub fn exit_maintenance(&self, host: &str, by: &str) -> Result<bool, ApplyError> {
        if self.cluster.host(host).is_some_and(|host| host.maintenance) {
            let advice = format!("the cluster file says `maintenance = true` for {host}; take that out first");
            return Err(ApplyError::Request(advice));
        }
        let changed = self.amend_orders(|orders| drop(orders.maintenance.remove(host)))?;
        if !changed {
            self.require_host(host)?;
        }
        Ok(self.note_if(changed, "in_service", by, &format!("{host} is back in service")))
    }

    fn order(&self, by: &str) -> Order {
        Order { by: by.to_owned(), since: self.now() }
    }

    fn note_if(&self, changed: bool, event: &str, by: &str, detail: &str) -> bool {
        if changed {
            self.note(event, by, detail);
        }
        changed
    }

    /// Returns whether anything changed.
    fn amend_orders(&self, edit: impl FnOnce(&mut Orders)) -> Result<bool, ApplyError> {
        let turn = self.poll(SignedDuration::from_mins(1), |_| self.folder.lock("orders.lock").transpose());
        let _lock = turn.ok_or(ApplyError::Busy)??;
        let before = self.folder.orders()?;
        let mut orders = before.clone();
        edit(&mut orders);
        if orders != before {
            self.folder.write(ORDERS, &orders)?;
        }
        Ok(orders != before)
    }
}
