//! Everything that talks to a hypervisor, a power switch or an agent, and the [`simulated`] cluster that stands in for
//! them all. A driver takes no decision.
//!
//! A driver is a folder here, and a line in the list below. Others reach it only through the registry: [`load`],
//! [`platform`], [`switch`] and [`init`].

/// Declares each driver's module, and lists its `DRIVER`.
macro_rules! drivers {
    ($($name:ident,)*) => {
        $(mod $name;)*
        const DRIVERS: &[registry::Driver] = &[$($name::DRIVER),*];
    };
}

drivers! {
    vsphere,
    proxmox,
    libvirt,
    redfish,
    command,
}

pub mod agents;
pub mod init;
mod parallel;
mod process;
mod registry;
mod rest;
pub mod simulated;

pub use parallel::in_parallel;
pub use registry::{Platform, abilities, hypervisor, is_switched_by_hypervisor, load, meter, parts, platform, switch};
