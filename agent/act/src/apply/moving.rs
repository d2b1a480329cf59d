//! Live migrations: asking for them, finding out where each VM ended up, and sending its history after it.

use jiff::SignedDuration;
use plimsoll_site::{Culprit, DriverError, Handover, Hold, Route, Survey, Task, Whereabouts};

use super::{ApplyError, Outcome, Session};
use crate::plan::{Plan, Step};
use crate::state::Progress;

impl Session<'_> {
    /// Starts all these moves, unless one is turned down, and then sees each to its end.
    pub(super) fn carry_moves(&mut self, plan: &Plan, moves: &[(usize, &Route)]) -> Result<(), ApplyError> {
        let (site, mut started) = (self.site, Vec::new());
        for &(index, route) in moves {
            self.begin(plan, index);
            let now = self.now();
            let handover = Handover { route: route.clone(), until: now + site.limits.moving + site.limits.quarantine };
            self.ledger.state.handovers.insert(route.vm.clone(), handover);
            self.ledger.state.recent_moves.push(now);
            if site.in_maintenance(&route.from, self.state()) {
                self.ledger.state.evacuate(route, now);
            }
            if let Some(packing) = self.ledger.state.emptying.as_mut().filter(|last| last.host == route.from) {
                packing.since = now;
            }
            self.advance(index, Progress::Begun)?;
            match site.hypervisor.start(route) {
                Err(DriverError::Refused(reason)) => {
                    self.record(index, &plan.steps[index], Outcome::Failed(reason.to_string()));
                    self.ledger.save_if_possible();
                    break;
                }
                answer => {
                    answer.iter().for_each(|task| self.mark(index, Progress::Sent { task: task.clone() }));
                    // What is under way is watched to its end, also on a full disk.
                    self.ledger.save_if_possible();
                    started.push((index, route, answer, site.clock.steady()));
                }
            }
        }
        for (index, route, answer, start) in started {
            // Its time ran while the others were watched, but a look needs time to be sure of what it sees.
            let least = site.limits.moving.min(site.limits.settle * 2);
            let limit = (site.limits.moving - site.since(start)).max(least);
            let task = answer.clone().ok().flatten();
            let outcome = match (self.watch_move(route, task.as_deref(), limit), answer) {
                (Outcome::NotStarted, Err(doubt)) => Outcome::Failed(doubt.to_string()),
                (outcome, _) => outcome,
            };
            self.record(index, &plan.steps[index], outcome);
            self.ledger.save_if_possible();
        }
        Ok(self.ledger.save()?)
    }

    /// Follows a move until the VM is at rest. Only the VM's place counts as success, never its task's word.
    pub(super) fn watch_move(&self, route: &Route, task: Option<&str>, limit: SignedDuration) -> Outcome {
        let (hypervisor, limits) = (&self.site.hypervisor, &self.site.limits);
        let (mut quiet_since, mut trouble) = (None, None);
        let outcome = self.site.poll(limit, |waited| {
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
            (waited >= *quiet_since.get_or_insert(waited) + limits.settle).then_some(if_it_stays_so)
        });
        outcome.unwrap_or_else(|| {
            hypervisor.abandon(route);
            let trouble = trouble.map(|error| format!(" ({error})")).unwrap_or_default();
            Outcome::Failed(format!("it had not landed after {:#}, and still might{trouble}", limits.moving))
        })
    }

    pub(super) fn record_move(&mut self, route: &Route, outcome: &Outcome) {
        let now = self.now();
        let vm = route.vm.clone();
        let is_forced = self.site.in_maintenance(&route.from, self.state());
        let state = &mut self.ledger.state;
        match outcome {
            // Where maintenance has put a VM is no choice to stand by.
            Outcome::Done if is_forced => drop(state.moved.remove(&vm)),
            Outcome::Done => {
                state.homes.retain(|id, home| *id != vm || home.host != route.to);
                let before = state.moved.insert(vm.clone(), now);
                state.moved_before.extend(before.map(|before| (vm, before)));
            }
            Outcome::NotStarted => drop(state.handovers.remove(&vm)),
            // The hand-over stays entered, in case the VM lands late.
            Outcome::Failed(reason) => self.blame(route, reason),
        }
    }

    /// Holds a failed move against the VM, its target, or both. Where the hypervisor's words do not tell, a second
    /// failure does: of the same VM elsewhere, or of another VM at the same target.
    fn blame(&mut self, route: &Route, reason: &str) {
        let site = self.site;
        let state = &mut self.ledger.state;
        let until = site.now() + site.limits.quarantine;
        let earlier = || state.failed_moves.iter().map(|failed| &failed.route);
        let failed_elsewhere = earlier().any(|other| other.vm == route.vm && other.to != route.to);
        let others_failed_here = earlier().any(|other| other.vm != route.vm && other.to == route.to);
        let (guest, target) = match site.hypervisor.culprit(route, reason) {
            Culprit::Guest => (true, false),
            // One VM that fits nowhere must not bar host after host.
            _ if failed_elsewhere => (true, others_failed_here),
            Culprit::Target => (false, true),
            Culprit::Unknown => (true, others_failed_here),
        };
        if guest {
            let reason = format!("its move to {} failed: {reason}", route.to);
            state.quarantine.insert(route.vm.clone(), Hold { until, reason });
        }
        if target {
            let reason = format!("the move of {} to it failed: {reason}", route.name);
            state.barred_targets.insert(route.to.clone(), Hold { until, reason });
        }
        state.failed_moves.push(Handover { route: route.clone(), until });
    }

    /// Completes the hand-over of each of the plan's moves that is done.
    pub(super) fn hand_over_landed(&mut self, plan: &Plan) -> Result<(), ApplyError> {
        for (step, progress) in plan.steps.iter().zip(self.progress(plan).to_vec()) {
            if let (Step::Move { route, .. }, Progress::Done) = (step, progress)
                && self.state().handovers.get(&route.vm).is_some_and(|handover| handover.route == *route)
            {
                self.hand_over(&route.vm, self.site.limits.settle)?;
            }
        }
        Ok(())
    }

    /// Gives a VM's history and model to the agent of the host that it has landed on, unless that is done.
    fn hand_over(&mut self, vm: &str, patience: SignedDuration) -> Result<(), ApplyError> {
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
    pub(crate) fn hand_over_late(&mut self, survey: &Survey) {
        for Handover { route, .. } in self.state().handovers.clone().into_values() {
            let landed = survey.on(&route.to).any(|guest| guest.id == route.vm && !guest.migrating);
            if landed && let Err(error) = self.hand_over(&route.vm, SignedDuration::ZERO) {
                tracing::warn!("{error}");
            }
        }
    }
}
