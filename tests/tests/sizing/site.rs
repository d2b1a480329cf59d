//! 500 real VMs: what is chosen on 11 days must hold in the next 7, by a count of the test's own.

use plimsoll_data::{Cluster, Trace, Vm};
use plimsoll_import::ReadOptions;
use plimsoll_tests::{Sandbox, shared};
use serde_json::Value;

const UNTIL: &str = "2013-08-24T00:00:00Z";

/// A VM's load in the later week. A gap holds the sample before it.
fn later_week(trace: &Trace, vm: &str) -> Vec<f64> {
    let held = trace.vms()[trace.position(vm).unwrap()].usage.iter().scan(0.0, |last, &cores| {
        *last = if cores.is_nan() { *last } else { f64::from(cores) };
        Some(*last)
    });
    held.skip(trace.grid().count_before(UNTIL.parse().unwrap())).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn a_fixed_placement_and_new_sizes_hold_in_the_next_week() {
    let (trace, cluster) = (shared("bench/site/trace.csv.gz"), shared("bench/site/cpu.toml"));
    let sandbox = Sandbox::new();
    let run = |command: &str, flags: &[&str]| -> Value {
        let files = [command, trace.to_str().unwrap(), "--cluster", cluster.to_str().unwrap()];
        let out = sandbox.run_args([&files, &["--until", UNTIL, "--format", "json"], flags].concat()).succeeds();
        serde_json::from_str(&out).unwrap()
    };
    let trace = plimsoll_import::read(&trace, &ReadOptions::default()).unwrap().trace;
    let demand: f64 = trace.vms().iter().flat_map(|vm| later_week(&trace, &vm.name)).sum();

    assert!(run("size", &["--fixed", "--write-cluster", "new.toml"])["hosts_needed"].as_u64().unwrap() <= 16);
    let (sized, mut unmet) = (Cluster::load(&sandbox.path("new.toml")).unwrap(), 0.0);
    assert!(sized.vms.len() == 500 && sized.vms.iter().all(|vm| vm.host.is_some()));
    for host in &sized.hosts {
        let guests = sized.vms.iter().filter(|vm| vm.host.as_ref() == Some(&host.name));
        let sums =
            guests.map(|vm| later_week(&trace, &vm.name)).reduce(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect());
        unmet += sums.iter().flatten().map(|sum| (sum - host.cores).max(0.0)).sum::<f64>();
    }
    assert!(100.0 * unmet / demand <= 0.1, "{} % unmet", 100.0 * unmet / demand);

    let (mut before, mut after, mut cut) = (0.0, 0.0, 0.0);
    for row in run("rightsize", &[]).as_array().unwrap() {
        let [old, new] = ["vcpus", "new_vcpus"].map(|key| row[key].as_f64().unwrap());
        (before, after) = (before + old, after + new.min(old));
        cut += later_week(&trace, row["vm"].as_str().unwrap())
            .iter()
            .map(|load| (load.min(old) - new).max(0.0))
            .sum::<f64>();
    }
    assert!(after <= 0.7 * before && 100.0 * cut / demand <= 0.2, "{after} of {before} vCPUs, {cut} of {demand} cut");
}

/// The same VMs in means over so many steps.
pub(super) fn averaged(trace: &Trace, steps: usize) -> Trace {
    let means = |series: &[f32]| -> Vec<f32> {
        let known = |chunk: &[f32]| chunk.iter().copied().filter(|value| !value.is_nan()).collect::<Vec<_>>();
        series.chunks_exact(steps).map(known).map(|known| known.iter().sum::<f32>() / known.len() as f32).collect()
    };
    let vm = |vm: &Vm| Vm {
        extra: vm.extra.iter().map(|(name, series)| (name.clone(), means(series))).collect(),
        ..Vm::new(&vm.name, means(&vm.usage))
    };
    let grid = trace.grid();
    let grid = plimsoll_data::Grid::starting(grid.time(steps), 300 * steps as u32, grid.len() / steps).unwrap();
    Trace::new(grid, trace.vms().iter().map(vm).collect()).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn on_long_means_the_true_peak_fits_with_a_host_down() {
    let (trace, cluster) = (shared("bench/site/trace.csv.gz"), shared("bench/site/cpu.toml"));
    let truth = plimsoll_import::read(&trace, &ReadOptions::default()).unwrap().trace.slice(0..11 * 288);
    let total = |index: usize| truth.vms().iter().map(|vm| f64::from(vm.usage[index].max(0.0))).sum();
    let peak = (0..truth.grid().len()).map(total).fold(0.0, f64::max);
    let sandbox = Sandbox::new();
    Cluster::load(&cluster).unwrap().save(&sandbox.path("cluster.toml")).unwrap();
    for steps in [6, 24] {
        plimsoll_import::save(&averaged(&truth, steps), &sandbox.path("trace.csv")).unwrap();
        let result = super::json(&sandbox, "size", "");
        let (hosts, provided) = (result["hosts_needed"].as_f64().unwrap(), result["peak"]["cores"].as_f64().unwrap());
        println!("{hosts} hosts and {provided} cores for {peak}, in means of {steps}");
        assert!(hosts <= 16.0 && 32.0 * (hosts - 1.0) >= peak && (1.0..1.1).contains(&(provided / peak)));
        assert!(result["pilot"].is_null());
    }
}
