//! `size`, `rightsize` and `place`, as an operator runs them.

mod clusters;
mod failover;
mod place;
mod purchase;
mod rightsize;
mod site;
mod size;

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use plimsoll_tests::Sandbox;
use serde_json::Value;

/// Samples are half an hour apart, as in Proxmox's month.
const DAY: usize = 48;

fn stamp(step: usize) -> Timestamp {
    "2026-03-02T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(30 * step as i64)
}

/// A cluster of equal hosts `h0`, `h1`, ... and equal VMs `vm0`, `vm1`, ..., which are dealt out in turn.
#[derive(Clone, Copy)]
struct Fleet {
    hosts: usize,
    vms: usize,
    vm_gib: f64,
    days: usize,
    /// Each load stands in six samples of five minutes, so that nothing is hidden.
    is_fine: bool,
    /// The top of the cluster file.
    rules: &'static str,
}

/// Hosts have 8 cores and 64 GiB, and VMs 4 vCPUs.
const FLEET: Fleet = Fleet { hosts: 6, vms: 8, vm_gib: 4.0, days: 6, is_fine: false, rules: "" };

impl Fleet {
    /// `load` is given a VM and a step. NaN is no sample.
    fn with(self, load: impl Fn(usize, usize) -> f64) -> Sandbox {
        let (mut trace, mut cluster) = (String::from("time,vm,cores\n"), format!("{}\n", self.rules));
        for host in 0..self.hosts {
            writeln!(cluster, "[[host]]\nname = 'h{host}'\ncores = 8\nmemory_gib = 64").unwrap();
        }
        for vm in 0..self.vms {
            let (gib, host) = (self.vm_gib, vm % self.hosts);
            writeln!(cluster, "[[vm]]\nname = 'vm{vm}'\nvcpus = 4\nmemory_gib = {gib}\nhost = 'h{host}'").unwrap();
            for step in (0..self.days * DAY).filter(|&step| !load(vm, step).is_nan()) {
                for minutes in (0..30).step_by(if self.is_fine { 5 } else { 30 }) {
                    writeln!(trace, "{},vm{vm},{}", stamp(step) + SignedDuration::from_mins(minutes), load(vm, step))
                        .unwrap();
                }
            }
        }
        let sandbox = Sandbox::new();
        sandbox.write("trace.csv", trace);
        sandbox.write("cluster.toml", cluster);
        sandbox
    }
}

fn edit(sandbox: &Sandbox, old: &str, new: &str) {
    let text = sandbox.read("cluster.toml");
    assert!(text.contains(old), "{old}");
    sandbox.write("cluster.toml", text.replacen(old, new, 1));
}

fn json(sandbox: &Sandbox, command: &str, flags: &str) -> Value {
    let line = format!("{command} trace.csv --cluster cluster.toml --format json {flags}");
    serde_json::from_str(&sandbox.run(&line).succeeds()).unwrap()
}
