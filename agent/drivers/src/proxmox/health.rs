//! Whether nodes that answer are also fit for guests: their storage, HA, replication and Ceph.

use std::collections::BTreeSet;

use plimsoll_site::{Ailment, DriverError, one_line};
use serde::Deserialize;

use super::api::{Number, ProxmoxApi};
use super::replies::{Replication, Resource};
use super::{ceph, nodes};

/// An entry of `/nodes/{node}/replication`, which lists the jobs that the node sends.
#[derive(Deserialize)]
struct Job {
    id: String,
    target: String,
    #[serde(default)]
    fail_count: Number,
    #[serde(default)]
    disable: Number,
}

pub(super) fn ailments(
    api: &ProxmoxApi,
    resources: &[Resource],
    hosts: &[String],
) -> Result<Vec<Ailment>, DriverError> {
    let own = || resources.iter().filter(|entry| hosts.contains(&entry.node));
    let mut ailments: Vec<Ailment> =
        own().filter_map(|entry| storage(resources, entry).or_else(|| ha(entry))).collect();
    ailments.extend(replication(api, resources, hosts)?);
    ailments
        .extend(hosts.iter().find_map(|node| ceph::ailments(api, node).transpose()).transpose()?.unwrap_or_default());
    Ok(ailments)
}

/// Storage that no node can reach, such as a backup server that is off, is not this node's fault.
fn storage(resources: &[Resource], entry: &Resource) -> Option<Ailment> {
    let works =
        |other: &Resource| other.kind == "storage" && other.storage == entry.storage && other.status == "available";
    let ails = entry.kind == "storage" && !works(entry) && resources.iter().any(works);
    ails.then(|| Ailment::Storage { host: entry.node.clone(), storage: one_line(&entry.storage) })
}

fn ha(entry: &Resource) -> Option<Ailment> {
    let state = entry.hastate.as_deref()?;
    let (name, ails) = match &*entry.kind {
        "node" => (entry.node.clone(), state != "online"),
        _ => (entry.label(), ["fence", "recovery", "freeze"].contains(&state)),
    };
    ails.then(|| Ailment::Ha { name, state: one_line(state) })
}

fn replication(api: &ProxmoxApi, resources: &[Resource], hosts: &[String]) -> Result<Vec<Ailment>, DriverError> {
    let jobs: Vec<Replication> = api.get(&["cluster", "replication"], &[])?;
    let is_sent = |guest: &&Resource| guest.is_guest() && jobs.iter().any(|job| job.guest.0 == guest.vmid.0);
    let is_online = |node: &str| nodes::entry(resources, node).is_some_and(|entry| entry.status == "online");
    let senders: BTreeSet<&String> = resources.iter().filter(is_sent).map(|guest| &guest.node).collect();
    let mut ailments = Vec::new();
    for node in senders.into_iter().filter(|node| is_online(node)) {
        let matters = |job: &Job| hosts.contains(&job.target) || hosts.contains(node) && is_online(&job.target);
        let jobs: Vec<Job> = api.get(&["nodes", node, "replication"], &[])?;
        for job in jobs.iter().filter(|job| job.fail_count.is_set() && !job.disable.is_set() && matters(job)) {
            ailments.push(Ailment::Replication {
                job: one_line(&job.id),
                from: node.clone(),
                to: one_line(&job.target),
            });
        }
    }
    Ok(ailments)
}
