//! Moves that would cost a VM its backup. A job fixes each node's list of guests when it starts.

use std::ops::Range;

use plimsoll_site::{Bar, Facility, Guest, Hardware, Obstacle};
use serde::Deserialize;
use serde_json::Value;

use super::api::Number;
use super::replies::{NodeTask, Resource, items, spelled};

/// A move must end this long before a job starts. A VM that is still migrating is locked, and its backup fails.
const LEAD_SECONDS: f64 = 120.0;

/// An entry of `/cluster/backup`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Job {
    id: String,
    enabled: Option<Number>,
    all: Number,
    vmid: Value,
    exclude: Value,
    pool: Option<String>,
    node: Option<String>,
    storage: Option<String>,
    #[serde(rename = "next-run")]
    next_run: Number,
}

impl Job {
    fn covers(&self, vm: &Resource, node: &str) -> bool {
        let lists = |list| items(&spelled(list)).any(|number| number == vm.number());
        let by_pool = self.pool.is_some() && self.pool == vm.pool;
        let chosen = lists(&self.vmid) || by_pool || self.all.is_set() && !lists(&self.exclude);
        chosen && self.enabled.is_none_or(Number::is_set) && self.node.as_ref().is_none_or(|only| only == node)
    }
}

/// Why the VM must not leave its node just now. Its move would take the seconds of `moving`, counted from 1970.
pub(super) fn hold(vm: &Resource, jobs: &[Job], running: &[NodeTask], moving: Range<f64>) -> Option<Obstacle> {
    // A backup of one guest names it.
    let includes = |task: &NodeTask| [String::new(), vm.number()].contains(&spelled(&task.id));
    if running.iter().any(|task| task.kind == "vzdump" && includes(task)) {
        return Some(Obstacle::BackupRuns { host: vm.node.clone() });
    }
    let is_due =
        |job: &&Job| job.covers(vm, &vm.node) && (moving.start..moving.end + LEAD_SECONDS).contains(&job.next_run.0);
    jobs.iter().find(is_due).map(|job| Obstacle::BackupDue { job: job.id.clone() })
}

/// Keeps a VM that is backed up where it is from a node where it would not be.
pub(super) fn judge(
    guest: &mut Guest,
    vm: &Resource,
    jobs: &[Job],
    source: &Hardware,
    (host, target): (&str, &Hardware),
) {
    let Some(job) = jobs.iter().find(|job| job.covers(vm, &vm.node)) else { return };
    let has = |hardware: &Hardware, storage| hardware.offers.has(Facility::Storage, storage);
    let is_listed = target.offers.names(Facility::Storage).next().is_some();
    let lacks = |storage| is_listed && has(source, storage) && !has(target, storage);
    if !jobs.iter().any(|job| job.covers(vm, host) && !job.storage.as_deref().is_some_and(lacks)) {
        guest.bar(host, Bar::Backup(job.id.clone()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_vm_stays_for_a_job_that_runs_or_is_due_and_never_leaves_its_jobs_reach() {
        let vm: Resource = from_value(json!({"vmid": 100, "node": "a", "pool": "shop"})).unwrap();
        let running =
            |id| hold(&vm, &[], &[from_value(json!({"type": "vzdump", "id": id})).unwrap()], 0.0..0.0).is_some();
        assert_eq!(["", "100", "101"].map(running), [true, true, false]);
        let jobs = |jobs| from_value::<Vec<Job>>(jobs).unwrap();
        let due = |now| hold(&vm, &jobs(json!([{"vmid": 100, "next-run": 1000}])), &[], now..now + 100.0).is_some();
        assert_eq!([700.0, 800.0, 950.0, 1100.0].map(due), [false, true, true, false]);

        let is_barred = |list| {
            let (mut guest, hardware) = (Guest::default(), Hardware::default());
            judge(&mut guest, &vm, &jobs(list), &hardware, ("b", &hardware));
            !guest.barred.is_empty()
        };
        assert!(is_barred(json!([{"all": 1, "node": "a"}])));
        assert!(is_barred(json!([{"pool": "shop", "node": "a"}, {"vmid": "99,100", "enabled": 0}])));
        assert!(!is_barred(json!([{"all": 1, "node": "a"}, {"all": 1, "node": "b"}])));
        assert!(!is_barred(json!([{"all": 1, "node": "a", "exclude": "100"}])));
    }
}
