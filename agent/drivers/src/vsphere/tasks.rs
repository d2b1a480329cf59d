//! What changes anything in vCenter: vMotion after vCenter's own check, and a host's maintenance mode.

use std::thread;
use std::time::{Duration, Instant};

use plimsoll_site::{DriverError, Route, Task, one_line};

use super::inventory::{Esxi, VM, Vm};
use super::session::Call;
use super::xml::{Element, Ref, leaf};

const POLL: Duration = Duration::from_millis(250);

/// A fault in vCenter's words, and by its type.
fn said(fault: &Element) -> String {
    one_line(&format!("{} ({})", fault.at("localizedMessage").text, fault.at("fault").kind))
}

/// Its disks stay where they are, and so does its resource pool.
fn spec(target: &Esxi) -> String {
    format!("<spec>{}</spec>", target.0.reference.named("host"))
}

impl Call<'_> {
    pub(super) fn vm(&self, id: &str) -> Result<Option<Vm>, DriverError> {
        let arguments = leaf("uuid", id) + "<vmSearch>true</vmSearch><instanceUuid>true</instanceUuid>";
        let found = self.ask_service("FindByUuid", "searchIndex", &arguments)?;
        found.children.first().map(|vm| self.read(&vm.reference(), VM).map(Vm)).transpose()
    }

    /// The VM, once vCenter has found nothing against its move.
    pub(super) fn checked(&self, route: &Route, target: &Esxi, patience: Duration) -> Result<Ref, DriverError> {
        let vm = self.vm(&route.vm)?.ok_or_else(|| DriverError::refused("vCenter has no such VM"))?.0.reference;
        let task =
            self.ask_service("CheckRelocate_Task", "vmProvisioningChecker", &(vm.named("vm") + &spec(target)))?;
        let result = self.finish(&task.at("returnval").reference(), patience)?;
        match Vec::from_iter(result.children.iter().flat_map(|check| check.all("error")).map(said)).join("; ") {
            objections if objections.is_empty() => Ok(vm),
            objections => Err(DriverError::refused(format!("vCenter's check objects: {objections}"))),
        }
    }

    pub(super) fn relocate(&self, vm: &Ref, target: &Esxi) -> Result<Ref, DriverError> {
        Ok(self.ask("RelocateVM_Task", vm, &spec(target))?.at("returnval").reference())
    }

    /// vCenter forgets a task some minutes after its end.
    pub(super) fn progress(&self, task: &Ref) -> Result<Task, DriverError> {
        let info = match self.read(task, &["info.state", "info.error"]) {
            Err(error) if error.was_told("ManagedObjectNotFound") => return Ok(Task::Lost),
            info => info?,
        };
        match &*info.get("info.state").text {
            "success" => Ok(Task::Ended),
            "error" => Ok(Task::Failed(said(info.get("info.error")))),
            "queued" | "running" => Ok(Task::Running),
            _ => Err(DriverError::unconfirmed("vCenter does not tell the state of the task")),
        }
    }

    /// Waits for a task, and returns its result.
    fn finish(&self, task: &Ref, patience: Duration) -> Result<Element, DriverError> {
        let start = Instant::now();
        loop {
            match self.progress(task)? {
                Task::Ended => return Ok(self.read(task, &["info.result"])?.get("info.result").clone()),
                Task::Failed(why) => return Err(DriverError::refused(why)),
                Task::Running if start.elapsed() < patience => thread::sleep(POLL),
                Task::Running | Task::Lost => {
                    return Err(DriverError::unconfirmed("vCenter's task has not ended in time"));
                }
            }
        }
    }

    /// Does nothing if the host is that way already. vCenter gives up after the same time as we do, so that the
    /// host does not change later.
    pub(super) fn set_maintenance(&self, host: &Esxi, is_wanted: bool, patience: Duration) -> Result<(), DriverError> {
        if host.is_in_maintenance() == is_wanted {
            return Ok(());
        }
        let method = if is_wanted { "EnterMaintenanceMode_Task" } else { "ExitMaintenanceMode_Task" };
        let task = self.ask(method, &host.0.reference, &leaf("timeout", patience.as_secs().max(1)))?;
        self.finish(&task.at("returnval").reference(), patience).map(drop)
    }
}
