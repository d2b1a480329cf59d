//! One live migration: asking for it, finding out where the VM ended up, and sending its history after it.

use jiff::SignedDuration;

use super::{ApplyError, Outcome, Session};
use crate::DriverError;
use crate::hypervisor::{Route, Task, Whereabouts};
use crate::inventory::Inventory;
use crate::state::{Handover, Hold, Progress};

impl Session<'_> {
    pub(super) fn begin_move(&mut self, route: &Route) -> Result<Outcome, ApplyError> {
        let limits = &self.site.limits;
        let handover = Handover { route: route.clone(), until: self.now() + limits.moving + limits.quarantine };
        self.ledger.state.handovers.insert(route.vm.clone(), handover);
        self.advance(Progress::Begun)?;
        Ok(match self.site.hypervisor.start(route) {
            Ok(task) => {
                self.advance(Progress::Sent { task: task.clone() })?;
                self.watch_move(route, task.as_deref())
            }
            Err(DriverError::Refused(reason)) => Outcome::Failed(reason),
            Err(DriverError::Unconfirmed(reason)) => match self.watch_move(route, None) {
                Outcome::NotStarted => Outcome::Failed(reason),
                outcome => outcome,
            },
        })
    }

    /// Follows a move until the VM is at rest. Only the VM's place counts as success, never its task's word.
    pub(super) fn watch_move(&self, route: &Route, task: Option<&str>) -> Outcome {
        let (hypervisor, limits) = (&self.site.hypervisor, &self.site.limits);
        let (mut quiet_since, mut trouble) = (None, None);
        let outcome = self.site.poll(limits.moving, |now| {
            let look = || match hypervisor.task(route, task)? {
                Task::Running => Ok((Task::Running, Whereabouts::Moving)),
                ended => {
                    let place = hypervisor.locate(route)?;
                    if matches!(&place, Whereabouts::On(host) if *host == route.to) {
                        hypervisor.complete(route, task)?;
                    }
                    Ok::<_, DriverError>((ended, place))
                }
            };
            let seen = look();
            trouble = seen.as_ref().err().cloned();
            // What to conclude if nothing changes for a while: a queued move has not stirred the VM yet.
            let if_it_stays_so = match seen {
                Ok((Task::Failed(reason), Whereabouts::On(host))) => {
                    return Some(Outcome::Failed(format!("{reason}; it runs on {host}")));
                }
                Ok((_, Whereabouts::On(host))) if host == route.to => return Some(Outcome::Done),
                Ok((_, Whereabouts::On(host))) if host != route.from => {
                    return Some(Outcome::Failed(format!("it landed on {host}")));
                }
                Ok((Task::Failed(reason), _)) => Outcome::Failed(reason),
                Ok((Task::Lost, Whereabouts::On(_))) => Outcome::NotStarted,
                Ok((_, Whereabouts::On(host))) => {
                    Outcome::Failed(format!("its task ended well, but it is still on {host}"))
                }
                Ok((_, Whereabouts::Gone)) => Outcome::Failed("it runs on neither host".into()),
                Ok((_, Whereabouts::Moving)) | Err(_) => {
                    quiet_since = None;
                    return None;
                }
            };
            (now >= *quiet_since.get_or_insert(now) + limits.settle).then_some(if_it_stays_so)
        });
        outcome.unwrap_or_else(|| {
            hypervisor.abandon(route);
            let trouble = trouble.map(|error| format!(" ({error})")).unwrap_or_default();
            Outcome::Failed(format!("it had not landed after {:#}, and still might{trouble}", limits.moving))
        })
    }

    pub(super) fn record_move(&mut self, route: &Route, outcome: &Outcome) {
        let (now, vm) = (self.now(), route.vm.clone());
        let state = &mut self.ledger.state;
        match outcome {
            Outcome::Done => drop(state.moved.insert(vm, now)),
            Outcome::NotStarted => drop(state.handovers.remove(&vm)),
            // The hand-over stays entered, in case the VM lands late.
            Outcome::Failed(reason) => {
                let reason = format!("its move to {} failed: {reason}", route.to);
                state.quarantine.insert(vm, Hold { until: now + self.site.limits.quarantine, reason });
            }
        }
    }

    /// Gives a VM's history and model to the agent of the host that it has landed on, unless that is done.
    pub(super) fn hand_over(&mut self, vm: &str, patience: SignedDuration) -> Result<(), ApplyError> {
        let Some(Handover { route, .. }) = self.state().handovers.get(vm).cloned() else { return Ok(()) };
        let Route { name, to, .. } = &route;
        let mut result = Ok(false);
        self.site.poll(patience, |_| {
            result = self.site.agents.hand_over(&route);
            result.as_ref().ok().map(drop)
        });
        let unfinished = |error| format!("{name} is on {to}, but its history and model are not: {error}");
        let handed = result.map_err(|error| ApplyError::Unfinished(unfinished(error)))?;
        self.ledger.state.handovers.remove(vm);
        self.ledger.save()?;
        (self.report)(&format!("{name} is on {to}{}", if handed { ", with its history and model" } else { "" }));
        Ok(())
    }

    /// Completes the hand-overs of VMs that landed after their run had ended. One that fails is tried next time.
    pub(crate) fn hand_over_late(&mut self, inventory: &Inventory) {
        for Handover { route, .. } in self.state().handovers.clone().into_values() {
            let landed = inventory.on(&route.to).any(|guest| guest.id == route.vm && !guest.migrating);
            if landed && let Err(error) = self.hand_over(&route.vm, SignedDuration::ZERO) {
                tracing::warn!("{error}");
            }
        }
    }
}
