//! Counters of processors, which are not VMs: sysstat's and Performance Monitor's. And Datadog's series.

use plimsoll_import::ReadOptions;

use crate::{assert_refused, read, read_with, rows, series, start, usage, warnings};

fn four_vcpus() -> ReadOptions<'static> {
    ReadOptions { vcpus: Some(4), ..ReadOptions::default() }
}

const SADF: &str = "# hostname;interval;timestamp;CPU;%user;%nice;%system;%iowait;%steal;%idle";

#[test]
fn sadf_gives_what_is_not_idle_and_counts_the_processors() {
    let total = "web;300;@;-1;20,00;0,00;3,00;0,00;2,00;75,00";
    let reading = read_with(&rows(SADF, &[total]), &four_vcpus());
    assert_eq!([usage(&reading), series(reading.trace.vms()[0].ready.as_ref().unwrap())], ["web: 1 1 1", "2 2 2"]);

    let each = ["web;300;@;0;50;0;0;0;0;50", "web;300;@;1;0;0;0;0;0;100"];
    let cpu = rows(SADF, &[total, each[0], each[1]]);
    let memory = rows("# hostname;interval;timestamp;kbmemfree;kbmemused", &["web;300;@;900;100"]);
    let restart = "web;-1;2026-03-25 00:12:00 UTC;LINUX-RESTART\t(2 CPU)\n";
    for text in [format!("{cpu}{restart}{memory}"), format!("{restart}{memory}{cpu}")] {
        assert_eq!([usage(&read(&text)), warnings(&read(&text))], ["web: 0.5 0.5 0.5", ""], "{text}");
    }
    assert_refused(&rows(SADF, &each), &four_vcpus(), "all processors");
    assert_refused(&memory, &four_vcpus(), "sadf -d");
}

fn perfmon(counters: &[(&str, [&str; 3])]) -> String {
    let header: String = counters.iter().map(|(path, _)| format!(",\"{path}\"")).collect();
    let row = |step: usize| {
        let cells: String = counters.iter().map(|(_, values)| format!(",\"{}\"", values[step])).collect();
        format!("\"03/04/2026 08:{:02}:00.120\"{cells}\r\n", 5 * step)
    };
    format!("\"(PDH-CSV 4.0) (W. Europe Standard Time)(-60)\"{header}\r\n{}", (0..3).map(row).collect::<String>())
}

#[test]
fn hyper_v_sums_each_vms_processors_on_the_host_that_ran_it() {
    let run_time = |host, instance, whose| {
        format!(r"\\{host}\Hyper-V Hypervisor Virtual Processor({instance})\% {whose} Run Time")
    };
    let text = perfmon(&[
        (&run_time("HV1", "web (old):Hv VP 0", "Guest"), ["1", "1", " "]),
        (&run_time("HV1", "web (old):Hv VP 0", "Total"), ["20", "20", " "]),
        (&run_time("HV1", "web (old):Hv VP 1", "Total"), ["30", "55", " "]),
        (&run_time("HV2", "web (old):Hv VP 0", "Total"), [" ", " ", "50"]),
        (&run_time("HV2", "web (old):Hv VP 1", "Total"), [" ", " ", "50"]),
        (&run_time("HV1", "_Total", "Total"), ["9", "9", "9"]),
        (r"\\HV1\Processor(_Total)\% Processor Time", ["9", "9", "9"]),
        (r"\\HV1\Hyper-V Dynamic Memory VM(web (old))\Physical Memory", ["2048", "3072", " "]),
    ]);
    let reading = read(&text);
    assert_eq!([start(&reading), usage(&reading)], ["2026-03-04T07:00:00Z", "web (old): 0.5 0.75 1"]);
    let vm = &reading.trace.vms()[0];
    assert_eq!((vm.vcpus, series(vm.memory_used().unwrap()).as_str()), (Some(2), "2 3 -"));
    assert_eq!(vm.host.changes(), [(0, "HV1".into()), (2, "HV2".into())]);

    let options = ReadOptions::default();
    assert_refused(&perfmon(&[(&run_time("HV1", "web:Hv VP 1", "Total"), ["1"; 3])]), &options, "processor 0");
    assert_refused(&perfmon(&[(&run_time("HV1", "web:Hv VP 0", "Hypervisor"), ["1"; 3])]), &options, "Total Run Time");
    assert_refused(&rows("Timestamp,InstanceName,CookedValue", &["@,web:hv vp 0,20"]), &options, "not a VM");
}

#[test]
fn a_windows_guest_may_log_itself() {
    let text = perfmon(&[
        (r"\\WEB\Processor(0)\% Processor Time", ["100"; 3]),
        (r"\\WEB\Processor(_Total)\% Processor Time", ["25"; 3]),
        (r"\\WEB\Memory\Available MBytes", ["900"; 3]),
    ]);
    assert_eq!(usage(&read_with(&text, &four_vcpus())), "WEB: 1 1 1");
}

#[test]
fn datadog_gives_a_series_for_each_vm_and_another_status_is_no_failed_query() {
    let reply = |metric: &str, scopes: [&str; 2]| {
        let rest = r#""unit": [{"name": "percent"}, null], "interval": 300,
            "pointlist": [[1774396800000.0, 25], [1774397100000.0, null], [1774397400000.0, 50]]"#;
        let all = scopes.map(|scope| format!(r#"{{"metric": "{metric}", "scope": "{scope}", {rest}}}"#));
        format!(r#"{{"status": "ok", "series": [{}]}}"#, all.join(","))
    };
    let reading = read_with(&reply("vsphere.cpu.usage.avg", ["env:a,host:db", "host:web"]), &four_vcpus());
    assert_eq!([start(&reading), usage(&reading)], ["2026-03-25T00:05:00Z", "db: 1 - 2; web: 1 - 2"]);
    assert_refused(&reply("system.cpu.idle", ["host:db", "host:web"]), &four_vcpus(), "not the average CPU usage");
    assert_refused(&reply("system.cpu.user", ["host:web", "host:web"]), &four_vcpus(), "query one metric");
    assert_refused(r#"{"status": "ok", "rows": []}"#, &four_vcpus(), "expected Proxmox's");
}
