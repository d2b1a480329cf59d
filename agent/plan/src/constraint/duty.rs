//! Some hosts stay on however empty they are: the operator says so, or the cluster needs them for something else.

use super::{Binds, Constraint, Subject, require};
use crate::{HostId, Placement, Snapshot};

/// A host must stay on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duty;

impl Constraint for Duty {
    const NAME: &'static str = "always on";
    const BINDS: Binds = Binds::Never;

    fn may_rest(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        require(!at.fleet.hosts[host].always_on && at.snapshot.status.hosts[host].duty.is_none(), Self)
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let host = subject.host().filter(|&host| !snapshot.fleet.hosts[host].always_on);
        let duty = host.and_then(|host| snapshot.status.hosts[host].duty.as_ref());
        duty.map_or_else(|| "it is always on".into(), ToString::to_string)
    }
}
