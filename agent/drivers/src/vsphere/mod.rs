//! The vSphere driver, through vCenter's SOAP API.
//!
//! `session` makes requests, in the XML of `xml`, and `properties` reads objects. `inventory` and `rules` are what is
//! read of them, for the `survey`, the `load` and its `history`, and `init`. `tasks` are all that changes anything.

mod history;
mod init;
mod inventory;
mod keys;
mod load;
mod properties;
mod rules;
mod session;
mod survey;
mod tasks;
mod xml;

use std::collections::BTreeMap;

use plimsoll_data::cluster::HostSpec;
use plimsoll_site::{
    Culprit, DriverError, Examine, Finding, Hardware, Hypervisor, Intent, Limits, Route, Survey, Task, Whereabouts,
};

use self::inventory::{Esxi, Vm, connected};
pub(crate) use self::keys::DRIVER;
use self::session::{Call, Vcenter};
use self::xml::{Ref, leaf};

const MOVING: [&str; 2] = ["Resource.ColdMigrate", "Resource.HotMigrate"];
const MAINTAINING: [&str; 1] = ["Host.Config.Maintenance"];

struct Vsphere {
    vcenter: Vcenter,
    /// Those of the cluster file.
    hosts: Vec<HostSpec>,
    limits: Limits,
}

impl Vsphere {
    /// Asks about a host that answers.
    fn at<T>(&self, host: &str, work: impl Fn(&Call, &Esxi) -> Result<T, DriverError>) -> Result<T, DriverError> {
        self.vcenter.within(|call| {
            work(call, connected(&call.hosts()?, host).map_err(|why| DriverError::refused(format!("{host}: {why}")))?)
        })
    }

    fn findings(&self, call: &Call, intent: Intent) -> Result<Vec<Finding>, DriverError> {
        let all = call.hosts()?;
        let mut findings = vec![Finding::new("vCenter", None, "")];
        let root = lacking(call, &[call.session.service("rootFolder")], &["System.Read"])?;
        let remedy = "give it Read-only on the vCenter itself, propagated to its children; else hosts may look emptier than they are";
        findings.push(
            Finding::new("the account's sight", root.map(|_| "it may not read the whole inventory".into()), remedy)
                .tolerable(),
        );
        for host in intent.hosts {
            findings.push(Finding::new(
                format!("the host {host}"),
                connected(&all, host).err(),
                "see to it in vCenter, or mend its name",
            ));
        }
        let ours = Vec::from_iter(self.hosts.iter().filter_map(|spec| connected(&all, &spec.name).ok()));
        let hosts = Vec::from_iter(ours.iter().map(|host| host.0.reference.clone()));
        if intent.moves && !hosts.is_empty() {
            let lacks =
                |rights| lacking(call, &hosts, rights).map(|rights| rights.map(|rights| format!("it lacks {rights}")));
            let remedy =
                "that is enough to watch; to act, give it a role with them on the cluster, propagated to its children";
            let moving = Finding::new("the right to move VMs", lacks(&MOVING)?, remedy);
            findings.push(if intent.only_asks { moving.tolerable() } else { moving });
            findings.push(Finding::new("the right to use maintenance mode", lacks(&MAINTAINING)?, remedy).tolerable());
        }
        Ok(findings)
    }
}

/// Those of the rights that the session lacks on any of the objects.
fn lacking(call: &Call, objects: &[Ref], rights: &[&str]) -> Result<Option<String>, DriverError> {
    let objects = String::from_iter(objects.iter().map(|object| object.named("entity")));
    let arguments = objects
        + &leaf("sessionId", &call.session.key)
        + &String::from_iter(rights.iter().map(|right| leaf("privId", right)));
    let reply = call.ask_service("HasPrivilegeOnEntities", "authorizationManager", &arguments)?;
    let is_granted = |right: &&str| {
        let has_it = |object: &xml::Element| {
            object.all("privAvailability").any(|it| it.at("privId").text == *right && it.at("isGranted").is_true())
        };
        !reply.children.is_empty() && reply.children.iter().all(has_it)
    };
    Ok(Some(Vec::from_iter(rights.iter().copied().filter(|right| !is_granted(right))).join(" and "))
        .filter(|it| !it.is_empty()))
}

impl Hypervisor for Vsphere {
    fn survey(&self, examine: Examine, _: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError> {
        self.vcenter.within(|call| survey::take(call, &self.hosts, examine))
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        self.vcenter.within(|call| Ok(connected(&call.hosts()?, host).is_ok()))
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        let label = |vm: &Vm| Some(vm.0.name()).filter(|name| !name.is_empty()).unwrap_or(vm.0.reference.id.clone());
        self.at(host, |call, host| {
            Ok(call.vms([host].into_iter(), false)?.iter().filter(|vm| vm.may_run()).map(label).collect())
        })
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        let checked =
            self.at(&route.to, |call, target| Ok((call.checked(route, target, self.limits.request)?, target.clone())));
        let (vm, target) = checked.map_err(DriverError::beforehand)?;
        self.vcenter.within(|call| call.relocate(&vm, &target)).map(|task| Some(task.id))
    }

    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError> {
        match task {
            Some(task) => self.vcenter.within(|call| call.progress(&Ref::new("Task", task))),
            None => Ok(if self.locate(route)? == Whereabouts::Moving { Task::Running } else { Task::Lost }),
        }
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        self.vcenter.within(|call| {
            // In this order, a move that ends in between is not taken for one that had no effect.
            let migrating = call.migrating()?;
            let vm = call.vm(&route.vm)?;
            let Some(vm) = vm.filter(Vm::may_run) else { return Ok(Whereabouts::Gone) };
            if migrating.contains(&vm.0.reference) {
                return Ok(Whereabouts::Moving);
            }
            let name = call.read(&vm.host(), &["name"])?.name();
            let listed = self.hosts.iter().find(|spec| spec.name.eq_ignore_ascii_case(&name));
            Ok(Whereabouts::On(listed.map_or(name, |spec| spec.name.clone())))
        })
    }

    /// Cancelling takes a further right, and vCenter gives up by itself on a vMotion that does not converge.
    fn abandon(&self, _: &Route) {}

    fn culprit(&self, _: &Route, reason: &str) -> Culprit {
        let target = [
            "hostnotconnected",
            "hostcommunication",
            "invalidhoststate",
            "insufficient",
            "vmotionnot",
            "vmotioninterface",
        ];
        Culprit::told_by(reason, &["device", "snapshot", "nopermission"], &target)
    }

    fn seal(&self, host: &str, is_sealed: bool) -> Result<(), DriverError> {
        self.at(host, |call, host| call.set_maintenance(host, is_sealed, self.limits.power.unsigned_abs()))
    }

    fn uptime(&self, host: &str) -> Option<u64> {
        self.at(host, |_, host| Ok(host.figure("uptime"))).ok()?.map(|seconds| seconds as u64)
    }

    fn check(&self, intent: Intent) -> Vec<Finding> {
        let remedy = "see that `url`, `user`, the password and `ca_file` or `fingerprint` in [vsphere] are right";
        self.vcenter
            .within(|call| self.findings(call, intent))
            .unwrap_or_else(|error| vec![Finding::new("vCenter", Some(error.to_string()), remedy)])
    }
}
