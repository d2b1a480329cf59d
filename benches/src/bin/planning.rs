//! Times one plan for 15,769 VMs on 113 hosts, from two weeks of simulated history to the last step.

use std::time::Instant;

use anyhow::ensure;
use jiff::tz::TimeZone;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Grid, Trace, Vm};
use plimsoll_model::simulate::{office_worker, simulate_vm};
use plimsoll_model::{Fitted, Kind, Models, Outcome};
use plimsoll_plan::policy::Threshold;
use plimsoll_plan::{History, Outlook, Picture, Settings, Snapshot, Step, plan};

const VMS: usize = 15_769;
const HOSTS: usize = 113;
/// VMs share this many simulated histories, each starting on another day.
const HISTORIES: usize = 1200;
const DAY: usize = 288;
const TARGET_SECONDS: f64 = 10.0;

/// A state of the cluster at 10:00, when the VMs use about 130 cores for each host.
struct Case {
    name: &'static str,
    cores: f64,
    host_of: fn(usize) -> Option<usize>,
}

const CASES: [Case; 4] = [
    Case { name: "roomy", cores: 256.0, host_of: |vm| Some(vm % HOSTS) },
    Case {
        name: "20 hosts overloaded",
        cores: 176.0,
        host_of: |vm| Some(if vm % 10 == 0 { vm / 10 % 20 } else { vm % HOSTS }),
    },
    Case { name: "short of capacity", cores: 128.0, host_of: |vm| Some(vm % HOSTS) },
    Case { name: "all unplaced", cores: 256.0, host_of: |_| None },
];

fn main() -> anyhow::Result<()> {
    let grid = Grid::starting("2026-03-02T10:00:00Z".parse()?, 300, 14 * DAY + 1)?;
    let model = office_worker();
    let moments = grid.moments(&TimeZone::UTC);
    let histories: Vec<_> = (0..HISTORIES).map(|seed| simulate_vm(&model, &moments, seed as u64)).collect();
    let vm = |vm: usize| {
        let mut usage = histories[vm % HISTORIES].clone();
        usage[1..].rotate_left(vm / HISTORIES * DAY);
        Vm::new(format!("vm{vm:05}"), usage)
    };
    let trace = Trace::new(grid, (0..VMS).map(vm).collect())?;
    let mut models = Models::new(Kind::Paper, 300, &TimeZone::UTC);
    let fitted = Fitted { outcome: Outcome::Converged, samples: 0, convergence: None, intervals: Vec::new(), model };
    models.vms = trace.vms().iter().map(|vm| (vm.id.clone(), fitted.clone())).collect();

    println!("{VMS} VMs on {HOSTS} hosts; threads: {}", rayon::current_num_threads());
    println!("{:20} {:10} {:>8} {:>6} {:>7} {:>11}", "cluster", "policy", "seconds", "moves", "sleeps", "still over");
    let mut slowest = 0.0f64;
    for Case { name, cores, host_of } in CASES {
        let host = |host| HostSpec { memory_gib: Some(1536.0), ..HostSpec::new(format!("h{host}"), cores) };
        let spec = |(index, vm): (usize, &Vm)| {
            let host = host_of(index).map(|host| format!("h{host}"));
            VmSpec { memory_gib: Some([2.0, 4.0, 8.0][index % 3]), host, ..VmSpec::new(&vm.name, 4) }
        };
        let hosts = (0..HOSTS).map(host).collect();
        let vms = trace.vms().iter().enumerate().map(spec).collect();
        let cluster = Cluster { hosts, vms, ..Cluster::default() };
        for settings in [Settings::default(), Settings::under(Threshold(0.8))] {
            let start = Instant::now();
            let history = History::of_usage(&trace, &cluster, grid.len(), Some(&models));
            let Picture { fleet, status, .. } = Picture::of_file(&cluster, grid.time(grid.len() - 1));
            let outlook = Outlook::new(&history, &fleet, &status, &settings)?;
            let plan = plan(&Snapshot::new(&fleet, &status, &outlook, &settings));
            let seconds = start.elapsed().as_secs_f64();
            let moves = plan.moves().count();
            let over = plan.overloaded.len();
            let sleeps = plan.steps.iter().filter(|step| matches!(step, Step::Sleep { .. })).count();
            println!("{name:20} {:10} {seconds:8.2} {moves:6} {sleeps:7} {over:11}", settings.policy);
            slowest = slowest.max(seconds);
        }
    }
    ensure!(slowest <= TARGET_SECONDS, "the slowest plan took {slowest:.1} s, and the target is {TARGET_SECONDS} s");
    Ok(())
}
