//! What a person has asked for, and that holds until a person ends it: a pause, and hosts in maintenance.
//!
//! Orders have a file and a lock of their own, so they can be given while another run acts. That run reads them
//! again before each step.

use jiff::SignedDuration;
use plimsoll_site::{Aim, Event, Lock, Order, Orders, Standing};

use crate::ledger::ORDERS;
use crate::site::Site;
use crate::stored::Stored;
use crate::{ApplyError, Plan};

/// Held while the hypervisor's maintenance mode is brought in line with an order.
const SEALING: &str = "sealing.lock";

impl Stored for Orders {
    const KIND: &str = "file of orders";
}

impl Site {
    /// Stops the pilot before its next step, except a wake. Returns false if it was paused already.
    pub fn pause(&self, by: &str) -> Result<bool, ApplyError> {
        let changed = self.amend_orders(|orders| orders.paused = orders.paused.take().or(Some(self.order(by))))?;
        Ok(self.note_if(changed, Event::Paused, by, &[], "the pilot is paused"))
    }

    /// Ends a pause. Returns false if there was none.
    pub fn resume(&self, by: &str) -> Result<bool, ApplyError> {
        let changed = self.amend_orders(|orders| orders.paused = None)?;
        Ok(self.note_if(changed, Event::Resumed, by, &[], "the pilot goes on"))
    }

    /// From now on every plan empties the host, and nothing switches it. Returns false if that was so already.
    pub fn enter_maintenance(&self, host: &str, by: &str) -> Result<bool, ApplyError> {
        self.require_host(host)?;
        let changed = self.amend_orders(|orders| {
            if !orders.maintenance.contains_key(host) {
                orders.maintenance.insert(host.to_owned(), self.order(by));
                orders.rejected.remove(&Aim::Maintenance);
            }
        })?;
        Ok(self.note_if(changed, Event::Maintenance, by, &[host], &format!("{host} is in maintenance")))
    }

    /// Returns a host to service. Returns false if it was in service.
    pub fn exit_maintenance(&self, host: &str, by: &str) -> Result<bool, ApplyError> {
        if self.cluster.host(host).is_some_and(|host| host.maintenance) {
            let advice = format!("the cluster file says `maintenance = true` for {host}; take that out first");
            return Err(ApplyError::Request(advice));
        }
        let _sealing = self.await_lock(SEALING)?;
        // A host that the hypervisor still holds would take no VM, so it stays ours until that has ended.
        if self.unreachable.is_none() && self.folder.orders()?.maintenance.contains_key(host) {
            self.hypervisor.seal(host, false)?;
        }
        let changed = self.amend_orders(|orders| drop(orders.maintenance.remove(host)))?;
        if !changed {
            self.require_host(host)?;
        }
        Ok(self.note_if(changed, Event::InService, by, &[host], &format!("{host} is back in service")))
    }

    /// Puts a host in the hypervisor's own maintenance mode, unless it has been returned to service meanwhile.
    pub(crate) fn seal(&self, host: &str) -> Result<(), ApplyError> {
        let _sealing = self.await_lock(SEALING)?;
        if !self.in_maintenance(host, &Standing::default().under(self.folder.orders()?)) {
            return Err(ApplyError::Request("it is back in service".into()));
        }
        Ok(self.hypervisor.seal(host, true)?)
    }

    /// Keeps the aims of a plan from being proposed again for [`Orders::REJECTION`].
    pub fn reject(&self, plan: &Plan, by: &str) -> Result<(), ApplyError> {
        let aims = plan.steps.iter().filter_map(|step| Some((step.aim()?, self.order(by))));
        self.amend_orders(|orders| orders.rejected.extend(aims)).map(drop)
    }

    /// Ends that for all aims.
    pub fn reconsider(&self) -> Result<(), ApplyError> {
        self.amend_orders(|orders| orders.rejected.clear()).map(drop)
    }

    /// Writes these orders again if their file is lost. Returns whether it was.
    pub fn restore_orders(&self, known: &Orders) -> Result<bool, ApplyError> {
        let is_lost = *known != Orders::default() && self.folder.read::<Orders>(ORDERS)?.is_none();
        Ok(is_lost && self.amend_orders(|orders| orders.clone_from(known))?)
    }

    fn order(&self, by: &str) -> Order {
        Order { by: by.to_owned(), since: self.now() }
    }

    fn note_if(&self, changed: bool, event: Event, by: &str, hosts: &[&str], detail: &str) -> bool {
        if changed {
            self.note_of(hosts, event, by, detail);
        }
        changed
    }

    /// Takes a lock that nobody holds for long.
    pub(crate) fn await_lock(&self, name: &str) -> Result<Lock, ApplyError> {
        Ok(self
            .poll(SignedDuration::from_mins(1), |_| self.folder.lock(name).transpose())
            .ok_or(ApplyError::Busy)??)
    }

    /// Returns whether anything changed.
    fn amend_orders(&self, edit: impl FnOnce(&mut Orders)) -> Result<bool, ApplyError> {
        let _lock = self.await_lock("orders.lock")?;
        let before = self.folder.orders()?;
        let mut orders = before.clone();
        edit(&mut orders);
        if orders != before {
            self.folder.write(ORDERS, &orders)?;
        }
        Ok(orders != before)
    }
}
