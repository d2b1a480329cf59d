//! Files as other tools wrote them. The counts and sums were computed from the same files with pandas.

use std::fs;

use plimsoll_tests::{Run, Sandbox, plimsoll, shared};

use crate::Written;

fn import(name: &str, flags: &str) -> Run {
    let path = shared(&format!("data/formats/{name}"));
    Run::of(plimsoll().args(["import", "-o", "-"]).arg(path).args(flags.split_whitespace()))
}

#[test]
#[ignore = "needs ../shared"]
fn every_format_gives_the_independent_sums() {
    let (percent, two) = ("--unit percent --vcpus 1", "--unit percent --vcpus 2");
    let bitbrains = [
        ("1", 8634, 1389.2563),
        ("149", 8616, 120.9642),
        ("183", 7289, 39_397.739_9),
        ("2", 544, 155.4387),
        ("4", 543, 154.7688),
        ("59", 25, 13.0233),
    ];
    let temperatures = [
        ("C.MeteoST_bme280", 32, 0.286),
        ("C.Gas_boiler_supply", 383, 147.678),
        ("C.Kitchen_temp", 159, 30.182),
        ("C.MeteoST_ds18b20", 29, 0.216),
    ];
    let traffic = [("Received", 977, 183.300_574), ("Sent", 976, 130.000_816)];
    for (name, flags, vms) in [
        ("bitbrains", "", &bitbrains[..]),
        ("materna-02.csv", "", &[("materna-02", 12, 0.6004)]),
        ("ec2_cpu_utilization_5f5533.csv", two, &[("ec2_cpu_utilization_5f5533", 4032, 3_476.420_366)]),
        ("ec2_cpu_utilization_77c1ca.csv", two, &[("ec2_cpu_utilization_77c1ca", 4032, 848.185_72)]),
        ("grafana-resaved-by-excel.csv", "--unit cores --scale 1e-6", &traffic),
        ("grafana-sep-line.csv", percent, &temperatures),
        ("grafana-series-as-rows.csv", "--unit percent --vcpus 1 --step 1s", &[("Probe-1", 80, 40.592_344)]),
        ("pve8_guest_rrddata.json", "--step 1m", &[("pve8_guest_rrddata", 5, 0.031_746_506)]),
        ("pve9_qemu_rrddata.json", "", &[("pve9_qemu_rrddata", 10, 0.136_664_955)]),
    ] {
        let run = import(name, flags);
        let trace = Written::parse(&run.succeeds());
        vms.iter().for_each(|&(vm, samples, cores)| trace.assert_usage(vm, samples, cores));
        assert_eq!(trace.rows.len(), vms.iter().map(|vm| vm.1).sum::<usize>(), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn bitbrains_brings_its_sizes() {
    let run = import("bitbrains/149.csv", "");
    let trace = Written::parse(&run.succeeds());
    assert_eq!((trace.runs("149", "vcpus").len() > 1, trace.runs("149", "memory_gib")), (true, vec!["2"]));
    assert_eq!(trace.cells("149", "memory_used_gib").len(), 8616);
}

#[test]
#[ignore = "needs ../shared"]
fn the_summary_names_the_stray_line_and_the_coarse_step() {
    let stray = import("grafana-sep-line.csv", "--unit percent --vcpus 1");
    assert!(stray.stderr.contains("grafana-sep-line.csv, line 3:"), "{}", stray.stderr);
    let coarse = import("pve9_qemu_rrddata.json", "");
    let lines = ["Step       6h", "hides bursts", "Memory     1 of the VMs use"];
    assert!(lines.iter().all(|line| coarse.stderr.contains(line)), "{}", coarse.stderr);
}

#[test]
#[ignore = "needs ../shared"]
fn what_is_not_known_to_be_load_is_refused() {
    for (name, cause) in [
        ("ec2_cpu_utilization_77c1ca.csv", "--unit"),
        ("grafana-sep-line.csv", "may be percent"),
        ("grafana-resaved-by-excel.csv", "the units are wrong"),
        ("cluster-resources.json", "only describes VMs"),
        ("virsh-domstats-abridged.txt", "no header with a time column"),
    ] {
        let run = import(name, "");
        run.fails_with(cause);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn proxmox_resources_name_the_vms_and_size_the_starter_cluster() {
    let formats = shared("data/formats");
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("pve")).unwrap();
    fs::copy(formats.join("pve8_guest_rrddata.json"), sandbox.path("pve/100.json")).unwrap();
    fs::copy(formats.join("cluster-resources.json"), sandbox.path("pve/resources.json")).unwrap();
    sandbox.write("pve/notes.txt", "");
    assert!(sandbox.run("import pve -o t.csv --write-cluster c.toml").succeeds().contains("pve/notes.txt"));
    assert_eq!(Written::parse(&sandbox.read("t.csv")).runs("VM 100", "id"), ["qemu/100"]);
    let cluster = sandbox.read("c.toml");
    assert!(
        cluster.contains("cores = 36")
            && cluster.contains("threads_per_core = 2")
            && cluster.contains("host = \"ip-122-82-3-112\""),
        "{cluster}"
    );
    sandbox.run("import t.csv --cluster c.toml -o again.csv").succeeds();
    assert_eq!(sandbox.read("again.csv"), sandbox.read("t.csv"));
}

#[test]
fn nothing_is_lost_to_a_wrong_destination_or_a_failed_import() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "time,vm,cores\n2026-03-25,a,1\n");
    sandbox.write("bad.csv", "time,vm,cores\n03/04/2026,a,1\n");
    sandbox.write("kept", "mine");
    sandbox.run("import in.csv -o ./in.csv").fails_with("one of the files to be read");
    sandbox.run("import in.csv -o t.csv --write-cluster kept").fails_with("may hold your edits");
    sandbox.run("import in.csv -o kept").fails_with("--replace");
    sandbox.run("import bad.csv -o kept --replace --write-cluster c.toml").fails_with("--date-order");
    assert_eq!((sandbox.read("kept").as_str(), fs::read_dir(sandbox.path("")).unwrap().count()), ("mine", 3));
}

#[test]
fn a_second_import_adds_to_the_trace_unless_it_is_to_replace_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "time,vm,cores\n2026-03-25,a,1\n");
    sandbox.write("b.csv", "time,vm,cores\n2026-03-25,b,2\n");
    sandbox.run("import a.csv -o t.csv").succeeds();
    assert!(sandbox.run("import b.csv -o t.csv").succeeds().contains("added to the trace"));
    assert_eq!(Written::parse(&sandbox.read("t.csv")).rows.len(), 2);
    sandbox.run("import b.csv -o t.csv --replace").succeeds();
    assert_eq!(sandbox.read("t.csv"), "time,vm,cores\n2026-03-25T00:00:00Z,b,2\n");
}

#[test]
fn files_in_utf_16_are_read_as_they_are_in_utf_8() {
    let sandbox = Sandbox::new();
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(order));
        sandbox.write("c.toml", wide("[[vm]]\r\nname = 'büro'\r\nvcpus = 4\r\n"));
        sandbox.write("in.csv", wide("time\tvm\tcpu_percent\r\n2026-03-25\tbüro\t50\r\n"));
        sandbox.write("in.json", wide(r#"[{"time": 1774396800, "cpu": 0.5, "maxcpu": 2}]"#));
        let trace = Written::parse(&sandbox.run("import in.csv in.json --cluster c.toml -o -").succeeds());
        assert_eq!([trace.cells("büro", "cores"), trace.cells("in", "cores")], [["2"], ["1"]]);
    }
}

#[test]
fn the_summary_counts_gaps_and_repeats() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.csv",
        "time,vm,cores\n1774425600,a,1\n1774425600,a,1\n1774425900,a,1\n1774426800,a,3\n1774426800,b,5",
    );
    let json = sandbox.run("import in.csv -o t.csv --format json").succeeds();
    let summary = &serde_json::from_str::<serde_json::Value>(&json).unwrap()[0];
    let counts =
        ["vms", "samples", "gaps", "missing", "repeats", "mean_cores"].map(|key| summary[key].as_f64().unwrap());
    assert_eq!(counts, [2.0, 4.0, 1.0, 2.0, 1.0, 2.0]);
}

#[test]
fn other_commands_read_the_same_forms_and_warn_of_what_they_skip() {
    let sandbox = Sandbox::new();
    let rows: String = (0..600).map(|step| format!("{};{},5\n", 1_774_425_600 + step * 300, 20 + step % 7)).collect();
    sandbox.write("web.csv", format!("Timestamp;Value\n{rows}oops\n"));
    sandbox.run("fit web.csv --model ar1 -o m.json").fails_with("--unit");
    let run = sandbox.run("fit web.csv --model ar1 --unit percent --vcpus 4 -o m.json");
    assert!(run.stderr.contains("web.csv, line 602"), "{}", run.stderr);
    assert!(run.succeeds().contains("web"));
}
