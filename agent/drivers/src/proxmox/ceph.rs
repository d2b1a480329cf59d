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

/// A host that has OSDs.
#[derive(Default)]
struct Holder {
    osds: u32,
    /// One of them is down while Ceph still counts on it.
    is_down: bool,
}

fn holders(api: &ProxmoxApi, node: &str) -> Result<BTreeMap<String, Holder>, DriverError> {
    let tree = ask::<Value>(api, node, "osd")?;
    let mut holders = BTreeMap::<String, Holder>::new();
    let mut branches = vec![(&tree["root"], String::new())];
    while let Some((branch, above)) = branches.pop() {
        let named = if branch["type"] == "host" { &branch["name"] } else { &branch["host"] };
        let host = named.as_str().map_or(above, str::to_owned);
        if branch["type"] == "osd" {
            let is_in = branch.get("in").is_none_or(|flag| Number::from(flag.clone()).is_set());
            let holder = holders.entry(host.clone()).or_default();
            holder.osds += 1;
            holder.is_down |= is_in && branch["status"] == "down";
        }
        branches.extend(branch["children"].as_array().into_iter().flatten().map(|child| (child, host.clone())));
    }
    Ok(holders)
}

pub(super) fn has_disks(api: &ProxmoxApi, node: &str) -> Result<bool, DriverError> {
    Ok(holders(api, node)?.keys().any(|host| is_same_machine(host, node)))
}

/// The rules of a decompiled CRUSH map that pick OSDs whatever their host, and so may put every copy on one.
fn rules_by_osd(map: &str) -> Vec<&str> {
    fn name(rule: &str) -> Option<&str> {
        let (name, body) = rule.split_once('{')?;
        let steps = body.split('}').next()?.lines().map(str::trim);
        let mut choices = steps.filter(|step| step.starts_with("step choose"));
        choices.all(|step| step.ends_with("type osd")).then_some(name.trim())
    }
    map.split("\nrule ").skip(1).filter_map(name).collect()
}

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
        let is_lost =
            |(host, holder): &(&String, &Holder)| holder.is_down || away().any(|it| is_same_machine(it, host));
        let lost_hosts = holders.iter().filter(is_lost).count() as u32;
        let lost_osds: u32 = holders.iter().filter(is_lost).map(|(_, holder)| holder.osds).sum();
        let all_osds: u32 = holders.values().map(|holder| holder.osds).sum();
        let map: Option<String> =
            if all_osds as usize > holders.len() { api.get_if_known(&["nodes", node, "ceph", "crush"])? } else { None };
        let by_osd = rules_by_osd(map.as_deref().unwrap_or_default());
        for pool in ask::<Vec<Value>>(api, node, "pool")? {
            let [size, needed] = ["size", "min_size"].map(|key| Number::from(pool[key].clone()).0 as u32);
            let left = if pool["crush_rule_name"].as_str().is_some_and(|rule| by_osd.contains(&rule)) {
                size.min(all_osds).saturating_sub(lost_osds)
            } else {
                size.min(holders.len() as u32).saturating_sub(lost_hosts)
            };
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
