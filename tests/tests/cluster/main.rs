//! Every command that asks a hypervisor, as an operator runs them.
//! No host here is real: a shutdown only changes the state of a mock, an emulator or a file.

mod advice;
mod conformance;
mod conforms;
mod live;
mod maintenance;
mod mock;
mod power;
mod proxmox;
mod recovery;
mod server;
mod traps;
mod virsh;
