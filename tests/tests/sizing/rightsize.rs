//! One VM of each kind.

use super::{DAY, FLEET, Fleet, json};

#[test]
fn each_vm_gets_the_size_that_its_history_asks_for() {
    let load = |vm: usize, step: usize| match vm {
        0 => 0.01,
        1 if step == 100 => 1.4,
        2 if step == 100 => 3.5,
        3 => 3.9,
        4 if step > DAY => f64::NAN,
        5 => f64::NAN,
        _ => 0.3,
    };
    let sandbox = Fleet { vms: 6, vm_gib: 16.0, ..FLEET }.with(load);
    let used = |line: &str| match line.split(',').nth(1) {
        Some("vm") => format!("{line},memory_used_gib\n"),
        Some("vm0") => format!("{line},1\n"),
        Some("vm1") => format!("{line},9\n"),
        Some("vm2") => format!("{line},0\n"),
        _ => format!("{line},\n"),
    };
    sandbox.write("trace.csv", sandbox.read("trace.csv").lines().map(used).collect::<String>());
    let rows = json(&sandbox, "rightsize", "");
    for (vm, verdict, vcpus, gib) in [
        ("vm0", "idle", 1, 8.0),
        ("vm1", "oversized", 2, 12.0),
        ("vm2", "right", 4, 16.0),
        ("vm3", "too small", 6, 16.0),
        ("vm4", "unknown", 4, 16.0),
        ("vm5", "unknown", 4, 16.0),
    ] {
        let row = rows.as_array().unwrap().iter().find(|row| row["vm"] == vm).unwrap();
        assert!(row["verdict"] == verdict && row["new_vcpus"] == vcpus && row["new_memory_gib"] == gib, "{row}");
    }
    let said = sandbox.run("rightsize trace.csv --cluster cluster.toml").succeeds();
    assert!(said.starts_with("Shrinking 2 of 6 VMs frees 5 of 24 vCPUs (21 %) and 12 of 96 GiB"), "{said}");
    assert_eq!(json(&sandbox, "size", "--fixed --rightsized")["cases"][1]["case"], "right-sized VMs");
}
