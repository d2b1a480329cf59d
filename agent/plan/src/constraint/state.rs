//! A host or guest is in the state that a step assumes, and the cluster can be changed at all.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, PowerState, Snapshot};

/// What is not as a step needs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// The whole cluster is held, as after a lost quorum.
    Held,
    /// No other host is in service.
    NoOtherHost,
    /// The host is not known to be running.
    NotRunning,
    /// The host is in another cluster.
    OtherCluster,
    /// We did not switch the host off.
    NotOurs,
    /// The host has guests.
    Occupied,
    /// The guest is on its way, or one is on its way from the host.
    Migrating,
    /// The guest is not where the step expects it.
    Elsewhere,
    /// The guest is on its target.
    AlreadyThere,
}

impl Constraint for State {
    const NAME: &'static str = "no other host to use";
    const BINDS: Binds = Binds::Never;

    fn may_leave(at: &Placement<'_>, _: GuestId, host: HostId) -> Result<(), Self> {
        require(at.snapshot.status.standstill.is_none(), Self::Held)?;
        require(at.snapshot.status.hosts[host].power == PowerState::On, Self::Elsewhere)
    }

    fn may_rest(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        require(at.snapshot.status.standstill.is_none(), Self::Held)?;
        require(at.power[host] == PowerState::On, Self::NotRunning)?;
        require(at.leaving[host].is_empty(), Self::Migrating)
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        match (self, subject) {
            (Self::Held, _) => snapshot.status.standstill.iter().map(ToString::to_string).collect(),
            (Self::NoOtherHost, _) => "no other host is in service".into(),
            (Self::NotRunning, _) => "the host is not known to be running".into(),
            (Self::OtherCluster, _) => "the host is in another cluster".into(),
            (Self::NotOurs, _) => format!("{} is not ours to wake", subject.names(snapshot).1),
            (Self::Occupied, _) => "it is not empty".into(),
            (Self::Migrating, Subject::Shutdown(_)) => "a VM is still migrating from it".into(),
            (Self::Migrating, _) => "it is migrating".into(),
            (Self::Elsewhere, _) => "it is not on a running host where the plan expects it".into(),
            (Self::AlreadyThere, _) => "it is there already".into(),
        }
    }
}
