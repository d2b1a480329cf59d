//! At least `min_hosts` hosts are in service, or as many as `plan --keep` asks for.

use super::{Binds, Constraint, Subject, require};
use crate::{Goal, HostId, Placement, Snapshot};

/// There would be fewer hosts than this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeastHosts(u32);

impl Constraint for LeastHosts {
    const NAME: &'static str = "the least number of hosts";
    const BINDS: Binds = Binds::Never;

    fn could_suffice(at: &Placement<'_>, hosts: &[HostId], _: f64) -> Result<(), Self> {
        let kept = if let Goal::Keep(hosts) = at.snapshot.status.goal { hosts } else { 0 };
        let least = at.fleet.rules.min_hosts.unwrap_or(0).max(kept);
        require(hosts.len() >= least as usize, Self(least))
    }

    fn explain(self, _: &Snapshot<'_>, subject: Subject) -> String {
        match subject {
            Subject::Cluster(_) => format!("fewer than {} hosts are in service", self.0),
            _ => format!("at least {} hosts stay in service", self.0),
        }
    }
}
