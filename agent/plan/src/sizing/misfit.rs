//! Whether a placement may be advised: it breaks no rule that could be kept, and costs no VM its failover.

use super::Case;
use crate::constraint::{Spare, all_suffice, could_suffice, exempt};
use crate::{GuestId, HostId, Placement, Refusal, Rule, Snapshot, Subject, Violation};

/// Why some hosts will not do. VMs go by their names, and rules by their titles.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    /// No host takes this VM. The reason is the one that most hosts gave.
    #[error("no host can take {vm}, as {why}")]
    Homeless {
        /// The VM.
        vm: String,
        /// The reason.
        why: String,
    },
    /// One failure would cost the quorum.
    #[error("quorum would not survive a failure")]
    Quorum,
    /// This VM has a host to restart on today.
    #[error("{0} would have no host to restart on after a failure")]
    Failover(String),
    /// This rule needs more hosts or racks.
    #[error("{0} could not keep its VMs as far apart as they are")]
    Crowded(String),
    /// Another rule is broken, as this says.
    #[error("{0}")]
    Broken(String),
}

/// Judges the placements of a case's VMs on one set of hosts.
pub(super) struct Judge<'a> {
    case: &'a Case,
    /// The load that the hosts must suffice for, in cores.
    peak: f64,
    /// What the guests that cannot move break by themselves.
    pub(super) unmendable: Vec<Violation>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(case: &'a Case, snapshot: &Snapshot<'_>, peak: f64) -> Self {
        let mut fixed = Placement::new(snapshot);
        snapshot.fleet.guests.ids().rev().filter(|it| !case.notes[it.0].stays).for_each(|it| fixed.put(it, None));
        Self { case, peak, unmendable: fixed.broken_on_hosts() }
    }

    /// What can be said against the hosts, wherever the VMs are.
    pub(super) fn hosts(&self, empty: &Placement<'_>) -> Result<(), Misfit> {
        let fleet = empty.fleet;
        for ((group, rule), spread) in fleet.apart.iter().zip(&self.case.cluster.anti_affinity).zip(self.spreads()) {
            if !group.soft && fleet.domains(group.by, fleet.members()) < spread.unwrap_or(group.members.len()) {
                return Err(Misfit::Crowded(rule.title()));
            }
        }
        self.sums(empty)
    }

    fn spreads(&self) -> &[Option<usize>] {
        &self.case.parts[0].spreads
    }

    fn sums(&self, at: &Placement<'_>) -> Result<(), Misfit> {
        could_suffice(at, &Vec::from_iter(at.serving()), self.peak).map_err(|refusal| match refusal {
            Refusal::Quorum(_) => Misfit::Quorum,
            _ => Misfit::Broken(at.of_cluster(refusal).words(at.snapshot)),
        })
    }

    pub(super) fn placement(&self, at: &Placement<'_>) -> Result<(), Misfit> {
        let notes = &self.case.notes;
        let hosts = Vec::<HostId>::from_iter(at.serving());
        let broken = |violation: Violation| Err(Misfit::Broken(violation.words(at.snapshot)));
        let lost = |guest: GuestId| Err(Misfit::Failover(at.fleet.guests[guest].name.clone()));
        at.broken_on_hosts().into_iter().find(|violation| !self.is_excused(at, violation)).map_or(Ok(()), broken)?;
        self.sums(at)?;
        for refusal in all_suffice(at, &hosts, self.peak) {
            let is_no_loss = |guest: &GuestId| notes[guest.0].is_stranded || notes[guest.0].is_exempt;
            match refusal {
                Refusal::Spare(Spare::Room { guest, .. }) if is_no_loss(&guest) => {
                    at.unprotected().stranded.into_iter().find(|guest| !is_no_loss(guest)).map_or(Ok(()), lost)?;
                }
                _ => return broken(at.of_cluster(refusal)),
            }
        }
        let is_loss = |guest: &GuestId| !(notes[guest.0].is_exempt || notes[guest.0].is_stranded);
        exempt(at).into_iter().find(is_loss).map_or(Ok(()), lost)
    }

    fn is_excused(&self, at: &Placement<'_>, violation: &Violation) -> bool {
        let Subject::Resident(guest, _) = violation.subject else { return self.unmendable.contains(violation) };
        // Arrivals have been held to an even share.
        let is_spread = at.fleet.guests[guest].apart.iter().any(|&group| self.spreads()[group].is_some());
        let is_old = |old: &Violation| (old.subject, old.rule()) == (violation.subject, violation.rule());
        violation.rule() == Rule::AntiAffinity && is_spread || self.unmendable.iter().any(is_old)
    }
}
