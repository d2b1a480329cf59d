//! One migration under Proxmox: the request, its task, and what its log says of a failure.

use jiff::Timestamp;
use plimsoll_site::{Culprit, DriverError, Route, Task, one_line};
use serde::Deserialize;
use serde_json::Value;

use super::api::Number;
use super::disks::is_cloud_init;
use super::replies::{NodeTask, Preconditions, Replication};
use super::{Proxmox, kind_and_number};

/// Proxmox's words for a target that cannot be reached, or cannot start the VM or store its disks.
const TARGET: [&str; 9] = [
    "remote command failed",
    "destination address",
    "no route to host",
    "target node",
    "not available on node",
    "is not online",
    "bridge '",
    "too old",
    "no space left",
];
const GUEST: [&str; 6] =
    ["is locked", "can't migrate vm", "can't migrate local", "live migratable", "non-migratable", "scanning volumes"];
/// How far back to look for the task that HA ran on our behalf.
const HA_TASK_SECONDS: i64 = 600;

/// `/nodes/{node}/tasks/{upid}/status`.
#[derive(Deserialize)]
struct Status {
    status: String,
    exitstatus: Option<String>,
}

#[derive(Deserialize)]
struct LogLine {
    t: String,
}

impl Proxmox {
    pub(super) fn migrate(&self, route: &Route) -> Result<String, DriverError> {
        let (kind, number) = kind_and_number(&route.vm)?;
        let path = ["nodes", &route.from, kind, number, "migrate"];
        if kind == "lxc" {
            return self.api.post(&path, &[("target", &route.to), ("restart", "1")]);
        }
        let mut form = vec![("target", &*route.to), ("online", "1")];
        let found: Preconditions = self.api.get(&path, &[]).map_err(DriverError::beforehand)?;
        let has_disks = found.local_disks.iter().any(|disk| !is_cloud_init(&disk.volid));
        if has_disks && (self.rules.move_local_disks || self.is_replicated(number).map_err(DriverError::beforehand)?) {
            form.push(("with-local-disks", "1"));
        }
        // Without the firewall's record of them, the VM's open connections may be dropped. Release 8 refuses the flag.
        if found.carries_connections.is_set() && self.takes_connections(&route.to).map_err(DriverError::beforehand)? {
            form.push(("with-conntrack-state", "1"));
        }
        self.api.post(&path, &form)
    }

    fn is_replicated(&self, number: &str) -> Result<bool, DriverError> {
        let jobs: Vec<Replication> = self.api.get(&["cluster", "replication"], &[])?;
        Ok(jobs.iter().any(|job| job.guest.0.to_string() == number))
    }

    fn takes_connections(&self, node: &str) -> Result<bool, DriverError> {
        let abilities = self.api.get_if_known::<Value>(&["nodes", node, "capabilities", "qemu", "migration"])?;
        Ok(abilities.is_some_and(|abilities| Number::from(abilities["has-dbus-vmstate"].clone()).is_set()))
    }

    pub(super) fn progress(&self, route: &Route, upid: &str) -> Result<Task, DriverError> {
        let task: Status = self.api.get(&["nodes", &route.from, "tasks", upid, "status"], &[])?;
        Ok(match task.exitstatus.as_deref() {
            _ if task.status == "running" => Task::Running,
            Some(exit) if exit == "OK" || exit.starts_with("WARNINGS") => Task::Ended,
            exit => {
                let words =
                    [exit.unwrap_or("no exit status").to_owned()].into_iter().chain(self.complaints(route, upid));
                Task::Failed(format!("Proxmox reports: {}", one_line(&words.collect::<Vec<_>>().join("; "))))
            }
        })
    }

    /// A task ends with no more than `migration problems`. Its log has the first error, and before that the target's
    /// last words. The move has failed whether or not the log can be read.
    fn complaints(&self, route: &Route, upid: &str) -> Vec<String> {
        let path = ["nodes", &route.from, "tasks", upid, "log"];
        let log: Vec<LogLine> = self.api.get(&path, &[("limit", "0")]).unwrap_or_default();
        let Some(error) = log.iter().position(|line| line.t.contains("ERROR: ")) else { return Vec::new() };
        let from = |line: &LogLine, mark: &str| line.t.find(mark).map(|start| line.t[start..].to_owned());
        let remote = log[..error].last().and_then(|line| from(line, &format!("[{}]", route.to)));
        remote.into_iter().chain(from(&log[error], "ERROR: ")).collect()
    }

    pub(super) fn blame(&self, route: &Route, reason: &str) -> Culprit {
        // An HA guest's own task only queues the move. The one that failed is in its node's list.
        let of_ha = || {
            let since = (Timestamp::now().as_second() - HA_TASK_SECONDS).to_string();
            let (kind, number) = kind_and_number(&route.vm).ok()?;
            let task = if kind == "lxc" { "vzmigrate" } else { "qmigrate" };
            let query = [("vmid", number), ("typefilter", task), ("since", &since), ("limit", "1")];
            let tasks: Vec<NodeTask> = self.api.get(&["nodes", &route.from, "tasks"], &query).ok()?;
            Some(self.complaints(route, &tasks.first()?.upid).join("; "))
        };
        match Culprit::told_by(reason, &GUEST, &TARGET) {
            Culprit::Unknown => Culprit::told_by(&of_ha().unwrap_or_default(), &GUEST, &TARGET),
            culprit => culprit,
        }
    }
}
