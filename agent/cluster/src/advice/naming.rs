//! Between the planner, which knows hosts and VMs by position, and traces and plan files, which know them by name.

use std::collections::BTreeMap;

use plimsoll_core::contention::Ready;
use plimsoll_core::units::Probability;
use plimsoll_data::Trace;
use plimsoll_data::cluster::VmSpec;
use plimsoll_plan::{self as planner, Reason};

use super::fleet::Live;
use crate::hypervisor::Route;
use crate::plan::{Change, Step, Wait};

pub(super) fn change(risk: Option<planner::Change>) -> Change {
    let (before, after) =
        risk.map(|risk| (Probability::saturating(risk.before), Probability::saturating(risk.after))).unzip();
    Change { before, after }
}

impl Live {
    /// Where each VM is in a trace. One that knows names alone serves for the VMs that share theirs with no other.
    pub(super) fn positions(&self, trace: &Trace) -> Vec<Option<usize>> {
        let mut namesakes = BTreeMap::<&str, usize>::new();
        self.cluster.vms.iter().for_each(|vm| *namesakes.entry(&vm.name).or_default() += 1);
        let position =
            |vm: &VmSpec| if namesakes[&*vm.name] == 1 { trace.position_of(vm) } else { trace.position(vm.id()) };
        self.cluster.vms.iter().map(position).collect()
    }

    pub(super) fn vm(&self, id: &str) -> Option<usize> {
        self.fleet.vms.binary_search_by(|vm| vm.id.as_str().cmp(id)).ok()
    }

    /// A step of the planner's, by names. Every live VM has a host, so none is ever placed.
    pub(super) fn named(&self, step: &planner::Step) -> Option<Step> {
        let name = |host: usize| self.fleet.hosts[host].name.clone();
        Some(match *step {
            planner::Step::Wake { host, reason } => Step::Wake { host: name(host), reason: reason.to_string() },
            planner::Step::Sleep { host } => {
                Step::Sleep { host: name(host), reason: "it is empty and not needed".into() }
            }
            planner::Step::Place { .. } => return None,
            planner::Step::Move(ref moved) => {
                let vm = &self.fleet.vms[moved.vm];
                Step::Move {
                    route: Route {
                        vm: vm.id.clone(),
                        name: vm.name.clone(),
                        from: name(moved.from),
                        to: name(moved.to),
                    },
                    memory_gib: vm.memory_gib,
                    from_risk: change(moved.from_risk),
                    to_risk: change(moved.to_risk),
                    ready: Wait {
                        before: moved.ready_before.map(Ready::saturating),
                        after: moved.ready_after.map(Ready::saturating),
                    },
                    reason: moved.reason.to_string(),
                }
            }
        })
    }

    /// A step of a plan file, by positions.
    pub(super) fn numbered(&self, step: &Step) -> Option<planner::Step> {
        Some(match step {
            Step::Wake { host, .. } => planner::Step::Wake { host: self.host(host)?, reason: Reason::Overload },
            Step::Sleep { host, .. } => planner::Step::Sleep { host: self.host(host)? },
            Step::Move { route, .. } => {
                let (vm, from, to) = (self.vm(&route.vm)?, self.host(&route.from)?, self.host(&route.to)?);
                planner::Step::Move(planner::Move::new(vm, from, to, Reason::Overload))
            }
        })
    }
}
