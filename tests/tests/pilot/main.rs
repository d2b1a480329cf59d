//! The pilot as a service, from `init` to the console in a real browser.
//! Its clusters are the Proxmox mock, real libvirt daemons on this machine, and the demo's simulation.

mod api;
mod browser;
mod console;
mod controls;
mod damage;
mod libvirt;
#[allow(dead_code, reason = "the cluster suite uses the rest")]
#[path = "../cluster/mock.rs"]
mod mock;
mod readme;
mod reserve;
mod rig;
#[allow(dead_code, reason = "the cluster suite uses the rest")]
#[path = "../cluster/server.rs"]
mod server;
mod service;
mod start;
mod story;
mod why;
