//! Turns the search's journal into a plan: wakes first, since hosts boot side by side; then each move with its
//! figures; and sleeps last, so that a failed move leaves every host on.

use super::Search;
use super::board::{Board, Entry, Mark, Shift};
use crate::{Move, Plan, Power, Rule, Step};

impl Search<'_> {
    pub(super) fn into_plan(mut self) -> Plan {
        let fleet = self.board.fleet;
        let mut short_of_capacity: Vec<usize> = self.board.ledger.serving().collect();
        short_of_capacity.retain(|&host| self.is_overloaded(host));

        let wanted = self.board.ledger.power.clone();
        let journal = self.board.rewind(Mark(0));
        let (board, mut steps) = (&mut self.board, Vec::new());
        let first_readings = board.readings.clone();
        for entry in &journal {
            if let Entry::Switch { host, reason, .. } = *entry
                && wanted[host] == Power::On
                && board.ledger.may_wake(host)
            {
                board.ledger.power[host] = Power::On;
                steps.push(Step::Wake { host, reason });
            }
        }
        for entry in &journal {
            if let Entry::Shift(shift) = entry {
                board.write(shift, &mut steps);
            }
        }
        for host in
            (0..wanted.len()).filter(|&host| wanted[host] == Power::Asleep && fleet.hosts[host].power == Power::On)
        {
            match board.ledger.check(&Step::Sleep { host }) {
                Ok(()) => {
                    board.ledger.power[host] = Power::Asleep;
                    steps.push(Step::Sleep { host });
                }
                Err(blocker) => self.blockers[host] = Some(blocker),
            }
        }

        let is_known = |host: usize| fleet.hosts[host].power != Power::Unknown;
        let risk = |host| board.risk(first_readings[host], board.readings[host]).filter(|_| is_known(host));
        let mut unmet = board.ledger.broken(board.load);
        unmet.append(&mut self.homeless);
        unmet.extend(board.ledger.serving().filter_map(|host| board.too_much_ready(host)));
        let stays = |(host, blocker): (usize, Option<_>)| blocker.filter(|_| board.ledger.power[host] != Power::Asleep);
        Plan {
            steps,
            risks: (0..wanted.len()).map(risk).collect(),
            blockers: self.blockers.into_iter().enumerate().filter_map(stays).collect(),
            unmet,
            short_of_capacity,
        }
    }
}

impl Board<'_> {
    /// Makes a shift again, VM by VM, and notes each step.
    fn write(&mut self, &Shift { unit, from, to, reason }: &Shift, steps: &mut Vec<Step>) {
        for vm in self.units[unit].vms.clone() {
            let (before, ready_before) = ((from.map(|from| self.readings[from]), self.readings[to]), self.ready_of(vm));
            self.put(vm, Some(to));
            from.into_iter().chain([to]).for_each(|host| self.reread(host));
            steps.push(match from.zip(before.0) {
                None => Step::Place { vm, host: to },
                Some((from, from_before)) => Step::Move(Move {
                    from_risk: self.risk(from_before, self.readings[from]),
                    to_risk: self.risk(before.1, self.readings[to]),
                    ready_before,
                    ready_after: self.ready_of(vm),
                    ..Move::new(vm, from, to, reason)
                }),
            });
        }
    }

    /// A VM's predicted Ready where it is, at the present load.
    fn ready_of(&self, vm: usize) -> Option<f32> {
        let host = self.ledger.host_of[vm]?;
        let curve = self.outlook.ready.curve(self.fleet.hosts[host].cores)?;
        let load = |vm: usize| self.outlook.present(vm) as f32 / 1000.0;
        let host_load = self.ledger.guests[host].iter().copied().map(load).sum();
        curve.ready(self.fleet.vms[vm].vcpus, load(vm), host_load).map(|ready| ready.get())
    }

    fn too_much_ready(&self, host: usize) -> Option<crate::Violation> {
        let ready = self.ready_above_limit(host)?;
        let text = format!("a VM on {} is predicted to wait {ready:.1} % of the time", self.fleet.hosts[host].name);
        Some(crate::Violation { rule: Rule::Ready, host: Some(host), vm: None, text })
    }
}
