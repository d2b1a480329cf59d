//! One migration under libvirt: `virsh migrate` and what must follow it, and where the domain is meanwhile.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::MutexGuard;

use plimsoll_site::{Culprit, DriverError, Route, Task, Whereabouts};

use super::host::Activity;
use super::{Libvirt, field, unreadable, uuid, uuids, xml};
use crate::process::Process;

/// The name of the task of a domain that starts at boot. It is kept in the journal, so a later run knows that too.
const AUTOSTART: &str = "autostart";

/// A migration drops a domain's autostart. This sets it again even if Plimsoll has been killed meanwhile, and only
/// after success, since two hosts must never both start one domain. Its arguments are the target's URI, the UUID, and
/// the migration's command. The shell reads nothing but this text.
const THEN_AUTOSTART: &str =
    r#"uri=$1 id=$2; shift 2; "$@" || exit; virsh --quiet --connect "$uri" autostart "$id"; exit 0"#;

/// libvirt's and QEMU's words for a target that cannot be reached, or cannot start the domain.
const TARGET: [&str; 19] = [
    "failed to connect",
    "unable to connect",
    "unable to resolve",
    "no route to host",
    "cannot get interface",
    "bridge",
    "network not found",
    "is not active",
    "cannot access storage",
    "storage pool",
    "already",
    "secret not found",
    "unsupported configuration",
    "unsupported machine",
    "not compatible",
    "doesn't match specification",
    "while connecting to monitor",
    "cannot allocate memory",
    "no space left",
];
const GUEST: [&str; 6] =
    ["cannot migrate", "non-migratable", "not migratable", "unsafe migration", "state change lock", "active block job"];

pub(super) fn blame(reason: &str) -> Culprit {
    Culprit::told_by(reason, &GUEST, &TARGET)
}

impl Libvirt {
    pub(super) fn migrate(&self, route: &Route) -> Result<Option<String>, DriverError> {
        let id = uuid(&route.vm)?;
        let target = self.endpoint(&route.to)?;
        let [info, description] = self.ask_each(&route.from, [&format!("dominfo {id}"), &format!("dumpxml {id}")])?;
        let domain =
            xml::domain(&description?, &self.keys.shared_storage).ok_or_else(|| unreadable(&route.from, "domains"))?;
        let info = info?;
        let mut command = self.virsh(&route.from)?;
        command.args(["migrate", "--live", "--abort-on-error", "--domain", id, "--desturi", &target.uri]);
        if field(&info, "Persistent") == Some("yes") {
            // A definition left behind could start a second copy on the same disks when its host boots.
            command.args(["--persistent", "--undefinesource"]);
        }
        if let Some(uri) = &target.migrate_uri {
            command.args(["--migrateuri", uri]);
        }
        if self.may_copy_disks && !domain.local_disks.is_empty() {
            self.check_room(&route.to, &domain.local_disks)?;
            // Unnamed, every disk would be copied, a shared one onto itself.
            let devices: Vec<&str> = domain.local_disks.iter().map(|disk| &*disk.device).collect();
            command.args(["--copy-storage-all", "--migrate-disks", &devices.join(",")]);
        }
        command.args(&self.keys.migrate_flags);
        let starts_at_boot = field(&info, "Autostart") == Some("enable");
        if starts_at_boot {
            let migration = std::mem::replace(&mut command, Command::new("sh"));
            command.env("LC_ALL", "C").args(["-c", THEN_AUTOSTART, "sh", &target.uri, id]);
            command.arg(migration.get_program()).args(migration.get_args());
        }
        // virsh steers the migration, and must see it through even if Ctrl-C or a hang-up ends this run.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        self.migrations().insert(route.vm.clone(), Process::start(&mut command)?.called("virsh"));
        Ok(starts_at_boot.then(|| AUTOSTART.to_owned()))
    }

    /// In case the migration's own process was killed too, or could not do it.
    pub(super) fn restore_autostart(&self, route: &Route, task: Option<&str>) -> Result<(), DriverError> {
        if task == Some(AUTOSTART) {
            let set = self.run(&route.to, &["autostart", uuid(&route.vm)?])?.checked();
            set.map_err(|error| {
                DriverError::unconfirmed(format!("it runs on {} without its autostart: {error}", route.to))
            })?;
        }
        Ok(())
    }

    pub(super) fn progress(&self, route: &Route) -> Result<Task, DriverError> {
        let mut migrations = self.migrations();
        let Some(process) = migrations.get_mut(&route.vm) else { return Ok(Task::Lost) };
        Ok(process.poll()?.map_or(Task::Running, |output| {
            output.failure.map_or(Task::Ended, |cause| Task::Failed(cause.to_string()))
        }))
    }

    pub(super) fn find(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        let id = uuid(&route.vm)?;
        // The source is asked first: a VM that leaves between the two questions is then seen twice, not never.
        Ok(match (self.activity(&route.from, id)?, self.activity(&route.to, id)?) {
            (None, None) => Whereabouts::Gone,
            (Some(Activity::Running), None) => Whereabouts::On(route.from.clone()),
            (None, Some(Activity::Running)) => Whereabouts::On(route.to.clone()),
            _ => Whereabouts::Moving,
        })
    }

    /// Before the switch-over this leaves the VM running on its source; after it there is no job to abort.
    pub(super) fn abort(&self, route: &Route) -> Result<(), DriverError> {
        let id = uuid(&route.vm)?;
        match self.activity(&route.from, id)? {
            Some(Activity::Migrating) => self.run(&route.from, &["domjobabort", id])?.checked().map(drop),
            // Any other job, such as a backup, is somebody else's.
            _ => Ok(()),
        }
    }

    /// What a domain is doing on a host, if it is active there.
    fn activity(&self, host: &str, id: &str) -> Result<Option<Activity>, DriverError> {
        let questions = ["list --uuid", &format!("domstate --reason {id}"), &format!("domjobinfo {id}")];
        let [active, state, job] = self.ask_each(host, questions)?;
        let is_active = uuids(&active?)?.iter().any(|active| active == id);
        Ok(is_active.then(|| Activity::read(&state.unwrap_or_default(), &job.unwrap_or_default())))
    }

    fn migrations(&self) -> MutexGuard<'_, BTreeMap<String, Process>> {
        self.migrations.lock().expect("nothing panics while it holds the lock")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libvirts_words_tell_the_target_from_the_guest() {
        for (reason, culprit) in [
            ("virsh: Cannot get interface MTU on 'br7': No such device", Culprit::Target),
            ("virsh: failed to connect to the hypervisor", Culprit::Target),
            ("virsh: Requested operation is not valid: cannot migrate domain with 1 snapshots", Culprit::Guest),
            ("it had not landed after 30m, and still might", Culprit::Unknown),
        ] {
            assert_eq!(blame(reason), culprit, "{reason}");
        }
    }
}
