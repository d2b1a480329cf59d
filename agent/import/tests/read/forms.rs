//! The layouts of files, as their tools write them and as people save them again.

use plimsoll_data::Cluster;
use plimsoll_import::{ReadOptions, read_bytes};

use crate::{assert_refused, read, read_with, series, start, usage, warnings};

#[test]
fn the_frozen_trace_opens_and_is_written_back_unchanged() {
    let text = include_str!("../frozen/trace-v1.csv");
    let reading = read(text);
    assert_eq!(usage(&reading), "web: 0.5 - 2.5; =db, main: 3.25 - -");
    let web = &reading.trace.vms()[0];
    assert_eq!(
        (web.id.as_str(), web.vcpus_at(1), web.vcpus, web.memory_gib),
        ("qemu/100", Some(2), Some(4), Some(4.0))
    );
    assert_eq!(web.host.changes(), [(0, "h1".into()), (2, "h2".into())]);
    assert_eq!([series(web.ready.as_ref().unwrap()), series(&web.extra["disk_iops"])], ["1.5 2 0", "30 - -1"]);
    let mut written = Vec::new();
    plimsoll_import::write_long(&reading.trace, &mut written).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), text);
}

#[test]
fn a_file_saved_another_way_gives_the_same_trace() {
    let files = [
        "time,vm,cores\n2026-03-25T08:00:00Z,a,0.5\n2026-03-25T08:05:00Z,a,1.5\n2026-03-25T08:05:00Z,b,2",
        "\u{feff}Cores ;VM;TIME;\r\n0,5;a;25.03.2026 08:00;\r\n;;;\r\n1,5;a;25.03.2026 08:05;\r\n2;b;25.03.2026 08:05;\r\n",
        "Date,Time,VM Name,CPU usage (cores)\r3/25/2026,8:00 AM,a,.5\r3/25/2026,8:05 AM,a,1.5\r3/25/2026,8:05 AM,b,2\r",
        "time, vm, cores, note\n1774425600, \"a\", 5e-1, ok\n1774425900, a, 1.5, ok\n1774425900, b, 2, ok\n",
        "Load report\nDate,2026-03-26\n\ntime,a,b\n2026-03-25 08:00,0.5,\n2026-03-25 08:05,1.5,2\n",
        "sep=;\n\"Time\";\"a\";\"b\"\n\"2026-03-25T09:00:00+01:00\";0.5;null\n\"2026-03-25T09:05:00+01:00\";1.5;2\n",
        "Zeit\tb\ta\n25/03/2026 08:00\t\t0,5\n25/03/2026 08:05\t2\t1,5\n",
        ",a,b\n2026-03-25 08:00:00+00:00,0.5,NaN\n2026-03-25 08:05:00+00:00,1.5,2.0\n",
        "time,a,b,Average,Total\n1774425600000,0.5,,0.5,0.5\n1774425900000,1.5,2,1.75,3.5\nTotal,2,2,2,4\n",
    ];
    for text in files {
        let reading = read(text);
        assert_eq!([start(&reading), usage(&reading)], ["2026-03-25T08:00:00Z", "a: 0.5 1.5; b: - 2"], "{text}");
    }
}

const GET_STAT: &str = r#"#TYPE VMware.VimAutomation.ViCore.Impl.V1.Stat.FloatSampleImpl
"Value","Timestamp","MetricId","Unit","Description","Entity","EntityId","IntervalSecs","Instance"
"50","3/25/2026 8:05:00 PM","cpu.usage.average","%","CPU usage","web","VirtualMachine-vm-7","20",""
"25","3/25/2026 8:04:40 PM","cpu.usage.average","%","CPU usage","web","VirtualMachine-vm-7","20",""
"5000","3/25/2026 8:05:00 PM","cpu.ready.summation","millisecond","Ready","web","VirtualMachine-vm-7","20",""
"900","3/25/2026 8:05:00 PM","cpu.ready.summation","millisecond","Ready","web","VirtualMachine-vm-7","20","3"
"4400","3/25/2026 8:05:00 PM","cpu.usagemhz.average","MHz","CPU usage","web","VirtualMachine-vm-7","20",""
"70","3/25/2026 8:05:00 PM","cpu.usage.average","%","CPU usage","esx1","HostSystem-host-9","20",""
"#;

#[test]
fn get_stat_gives_cores_and_ready_per_vcpu() {
    let reading = read(GET_STAT);
    assert_eq!([start(&reading), usage(&reading)], ["2026-03-25T20:05:00Z", "web: 1.5"]);
    assert_eq!(reading.trace.vms()[0].ready, Some(vec![6.25]));

    let without_vcpus: String = GET_STAT.split_inclusive('\n').filter(|line| !line.starts_with("\"900")).collect();
    assert_refused(&without_vcpus, &ReadOptions::default(), "--vcpus");
    let reading = read_with(&without_vcpus, &ReadOptions { vcpus: Some(2), ..ReadOptions::default() });
    assert_eq!((usage(&reading).as_str(), &reading.trace.vms()[0].ready), ("web: 0.75", &Some(vec![12.5])));
}

#[test]
fn get_stat_rollups_stand_in_the_steps_that_they_cover() {
    let rollup = r#""90","3/25/2026 7:30:00 PM","cpu.usage.average","%","","web","VirtualMachine-vm-7","1800","""#;
    let reading = read(&format!("{GET_STAT}{rollup}"));
    assert_eq!(usage(&reading), "web: 3.6 3.6 3.6 3.6 3.6 3.6 - - - - - - 1.5");
    assert!(warnings(&reading).contains("means over 30m"));
}

#[test]
fn cloudwatch_names_its_unit_and_the_file_names_the_vm() {
    let options = ReadOptions { vcpus: Some(2), ..ReadOptions::default() };
    let files = [
        "Timestamp,Average,Maximum,Unit\n2026-03-25T08:00:00Z,25,80,Percent\n",
        "Id,m1\nStatusCode,Complete\nMessages,\nLabel,CPUUtilization\n2026/03/25 08:00:00,25\n",
        r#"{"Label": "CPUUtilization", "Datapoints": [{"Timestamp": "2026-03-25T08:00:00+00:00", "Average": 25, "Unit": "Percent"}]}"#,
    ];
    for text in files {
        assert_eq!(usage(&read_with(text, &options)), "web: 0.5", "{text}");
    }
}

#[test]
fn the_cluster_file_gives_ids_and_spellings() {
    let cluster: Cluster = "vm = [{ name = 'café', id = 'qemu/7', vcpus = 2, memory_gib = 8 }]".parse().unwrap();
    let options = ReadOptions { cluster: Some(&cluster), ..ReadOptions::default() };
    for header in ["café", "CAFE\u{301}", "qemu/7", "7"] {
        let trace = read_with(&format!("time,{header}\n2026-03-25,1.5"), &options).trace;
        let vm = &trace.vms()[0];
        assert_eq!((&*vm.id, &*vm.name, vm.vcpus, vm.memory_gib), ("qemu/7", "café", Some(2), Some(8.0)), "{header}");
    }
}

#[test]
fn a_vm_is_its_id_whatever_it_is_called() {
    let reading = read("time,vm,id,cores\n1774425900,new,1,2\n1774425600,old,1,1\n1774425600,new,2,3\n");
    assert_eq!(usage(&reading), "new: 1 2; new: 3 -");
}

#[test]
fn namesakes_stay_apart_under_a_cluster_file_without_ids() {
    let cluster: Cluster = "vm = [{ name = 'a', vcpus = 4 }]".parse().unwrap();
    let options = ReadOptions { cluster: Some(&cluster), ..ReadOptions::default() };
    let reading = read_with("time,a,A\n1774425600,1,2\n", &options);
    assert!(usage(&reading) == "A: 2; a: 1" && warnings(&reading).contains("spelled alike"));
}

#[test]
fn a_saved_trace_comes_back_gzipped_and_half_of_it_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.csv.gz");
    let reading = read(&crate::samples((0..2000).map(|step| (step * 300, step as f32 / 777.0))));
    plimsoll_import::save(&reading.trace, &path).unwrap();
    assert_eq!(usage(&plimsoll_import::read(&path, &ReadOptions::default()).unwrap()), usage(&reading));
    let bytes = std::fs::read(&path).unwrap();
    assert!(read_bytes("trace.csv.gz", &bytes[..bytes.len() / 2], &ReadOptions::default()).is_err());
}
