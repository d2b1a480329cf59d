//! The Ceph that runs on a cluster's own nodes: who holds it, what it would lose without them, and its `noout` flag.

use std::collections::BTreeMap;

use plimsoll_site::{Ailment, DriverError, Hazard, is_same_machine, one_line};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{Number, ProxmoxApi};
use super::replies::spelled;

/// The checks that say that some data has fewer copies than it should.
const DEGRADED: [&str; 4] = ["PG_AVAILABILITY", "PG_DEGRADED", "PG_DAMAGED", "OBJECT_UNFOUND"];
/// Those that say that a daemon is not back. Other warnings, such as one about `noout`, do not pass with time.
const ABSENT: [&str; 5] = ["OSD_DOWN", "OSD_HOST_DOWN", "MON_DOWN", "MGR_DOWN", "FS_DEGRADED"];
const NOOUT: [&str; 4] = ["cluster", "ceph", "flags", "noout"];

/// Only two of Proxmox's errors mean that there is no Ceph.
pub(super) fn ask<T: Default + DeserializeOwned>(api: &ProxmoxApi, node: &str, kind: &str) -> Result<T, DriverError> {
    let means_none = |error: &DriverError| error.was_told("binary not installed") || error.was_told("not initialized");
    match api.get(&["nodes", node, "ceph", kind], &[]) {
        Err(error) if means_none(&error) => Ok(T::default()),
        answer => answer,
    }
}

/// Whether a monitor, a manager or the like is on a node.
pub(super) fn runs_on(service: &Value, node: &str) -> bool {
    is_same_machine(&spelled(if service["host"].is_string() { &service["host"] } else { &service["name"] }), node)
}

/// Each host that has OSDs, and whether one of them is down while Ceph still counts on it.
fn holders(api: &ProxmoxApi, node: &str) -> Result<BTreeMap<String, bool>, DriverError> {
    let tree = ask::<Value>(api, node, "osd")?;
    let mut holders = BTreeMap::new();
    let mut branches = vec![(&tree["root"], String::new())];
    while let Some((branch, above)) = branches.pop() {
        let named = if branch["type"] == "host" { &branch["name"] } else { &branch["host"] };
        let host = named.as_str().map_or(above, str::to_owned);
        if branch["type"] == "osd" {
            let is_in = branch.get("in").is_none_or(|flag| Number::from(flag.clone()).is_set());
            *holders.entry(host.clone()).or_default() |= is_in && branch["status"] == "down";
        }
        branches.extend(branch["children"].as_array().into_iter().flatten().map(|child| (child, host.clone())));
    }
    Ok(holders)
}

pub(super) fn has_disks(api: &ProxmoxApi, node: &str) -> Result<bool, DriverError> {
    Ok(holders(api, node)?.keys().any(|host| is_same_machine(host, node)))
}

/// Each pool is taken to keep its copies on different hosts, as Proxmox sets it up.
pub(super) fn hazards(api: &ProxmoxApi, leaving: &[String], others: &[String]) -> Result<Vec<Hazard>, DriverError> {
    let away = || leaving.iter().chain(others);
    let mut hazards = Vec::new();
    for node in leaving {
        let monitors: Vec<Value> = ask(api, node, "mon")?;
        let votes = |monitor: &&Value| {
            monitor.get("quorum").is_none_or(|flag| Number::from(flag.clone()).is_set())
                && !away().any(|host| runs_on(monitor, host))
        };
        let left = monitors.iter().filter(votes).count();
        let all = monitors.len();
        if 2 * left <= all && monitors.iter().any(|monitor| runs_on(monitor, node)) {
            hazards.push(Hazard::CephMonitors { left, all });
        }
        let holders = holders(api, node)?;
        if !holders.keys().any(|host| is_same_machine(host, node)) {
            continue;
        }
        let is_lost = |(host, is_down): &(&String, &bool)| **is_down || away().any(|it| is_same_machine(it, host));
        let lost = holders.iter().filter(is_lost).count() as u32;
        for pool in ask::<Vec<Value>>(api, node, "pool")? {
            let [size, needed] = ["size", "min_size"].map(|key| Number::from(pool[key].clone()).0 as u32);
            let left = size.min(holders.len() as u32).saturating_sub(lost);
            if left < needed {
                hazards.push(Hazard::CephCopies { pool: one_line(&spelled(&pool["pool_name"])), left, needed });
                break;
            }
        }
        let health = &ask::<Value>(api, node, "status")?["health"];
        hazards.extend(
            DEGRADED
                .into_iter()
                .find(|check| health["checks"].get(check).is_some())
                .map(|check| Hazard::CephDegraded(check.into())),
        );
        if !hazards.is_empty() {
            break;
        }
    }
    Ok(hazards)
}

/// What a node knows to be amiss with Ceph. `None` if it has none.
pub(super) fn ailments(api: &ProxmoxApi, node: &str) -> Result<Option<Vec<Ailment>>, DriverError> {
    let health = &ask::<Value>(api, node, "status")?["health"];
    let Some(status) = health["status"].as_str() else { return Ok(None) };
    let mut signs: Vec<&str> =
        DEGRADED.into_iter().chain(ABSENT).filter(|check| health["checks"].get(check).is_some()).collect();
    if signs.is_empty() && (status == "HEALTH_ERR" || status != "HEALTH_OK" && health["checks"].is_null()) {
        signs.push(status);
    }
    Ok(Some(signs.into_iter().map(|sign| Ailment::Ceph(one_line(sign))).collect()))
}

pub(super) fn is_noout(api: &ProxmoxApi) -> Result<bool, DriverError> {
    api.get(&NOOUT, &[]).map(Number::is_set)
}

pub(super) fn set_noout(api: &ProxmoxApi, is_set: bool) -> Result<(), DriverError> {
    api.put(&NOOUT, &[("value", if is_set { "1" } else { "0" })])
}
