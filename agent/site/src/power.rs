//! Switches a host off and on: through its BMC, its hypervisor, or the operator's own commands.
//! No driver can cut power. Each asks for a graceful shutdown, and the caller watches what comes of it.

use crate::DriverError;

pub trait Power {
    /// What the switch says of its host.
    fn read(&self) -> Result<Reading, DriverError>;

    /// Reads the switch, and finds out as far as it can without using it whether it would work both ways.
    fn rehearse(&self) -> Result<Reading, DriverError> {
        self.read()
    }

    /// What the switch's own board knows of the host's load. It is asked about a host that does not answer.
    fn vitals(&self) -> Result<Vitals, DriverError> {
        Ok(Vitals { power: self.read()?.state, ..Vitals::default() })
    }

    /// Asks for a graceful shutdown. Success only means that the request was taken.
    /// `last_check` runs after all slow preparation, directly before the request, and can still call it off.
    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError>;

    /// Asks for power. A request that is made `again` presses no button: a second press could undo the first.
    fn switch_on(&self, again: bool) -> Result<(), DriverError>;
}

/// A host as its board sees it, with no word from its operating system. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Vitals {
    pub power: Option<Current>,
    /// The share of its CPUs that is busy.
    pub busy: Option<f32>,
    /// The probability that it is soon out of CPU.
    pub risk: Option<f32>,
}

pub type LastCheck<'a> = &'a dyn Fn() -> Result<(), DriverError>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// `None` if the switch cannot tell. The hypervisor's silence is then the only sign.
    pub state: Option<Current>,
    /// Whether a second request to shut down is harmless.
    pub may_repeat_shutdown: bool,
    /// The SMBIOS UUID of the machine behind the switch.
    pub uuid: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Current {
    On,
    Off,
    /// Between the two.
    Changing,
}
