//! No move takes a guest's predicted CPU Ready above `ready_limit`, or where it cannot be predicted.

use super::{Binds, Constraint, Subject, require};
use crate::{GuestId, HostId, Placement, Snapshot};

/// A guest would wait too long for a core: this percentage of the time, if that can be predicted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ready(Option<f32>);

impl Ready {
    /// The highest predicted Ready on a host at the present load, with `arrivals` added.
    fn worst(at: &Placement<'_>, host: HostId, arrivals: &[GuestId]) -> Option<f32> {
        let outlook = at.snapshot.outlook;
        let guests = at.guests[host].iter().chain(arrivals);
        let loads = guests.map(|&guest| (at.fleet.guests[guest].vcpus, outlook.present(guest) as f32 / 1000.0));
        outlook.ready.worst(at.fleet.hosts[host].cores, loads).map(|ready| ready.get())
    }

    /// Whether a host may take these guests. Only the search asks, since the check before a step learns no curve.
    pub(crate) fn admits(at: &Placement<'_>, host: HostId, guests: &[GuestId]) -> Result<(), Self> {
        let Some(limit) = at.fleet.rules.ready_limit else { return Ok(()) };
        let worst = Self::worst(at, host, guests);
        require(worst.is_some_and(|ready| f64::from(ready) <= limit), Self(worst))
    }

    /// Whether a host is within the limit, as far as can be predicted.
    pub(crate) fn is_within(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        Self::admits(at, host, &[]).or_else(|refusal| require(refusal.0.is_none(), refusal))
    }
}

impl Constraint for Ready {
    const NAME: &'static str = "CPU Ready";
    const BINDS: Binds = Binds::Never;

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        match (self.0, subject) {
            (Some(ready), Subject::Host(_)) => {
                format!("a VM on {} is predicted to wait {ready:.1} % of the time", subject.names(snapshot).1)
            }
            (Some(_), _) => "on any other host, CPU Ready would exceed the limit".into(),
            (None, _) => "CPU Ready cannot be predicted at such a load on any other host".into(),
        }
    }
}
