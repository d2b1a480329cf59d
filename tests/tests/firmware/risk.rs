//! `plimsoll risk` in process: who counts, what is unknown, and bad input.

use std::os::unix::net::UnixListener;

use plimsoll_tests::Sandbox;
use plimsoll_tests::fleet::{self, FILES, UNSEEN};

use crate::{column, last_hours};

fn edit(sandbox: &Sandbox, file: &str, change: impl Fn(&str) -> Option<String>) {
    sandbox.write(file, sandbox.read(file).lines().filter_map(change).collect::<Vec<_>>().join("\n"));
}

#[test]
fn without_from_it_answers_once_for_each_host() {
    let printed = fleet::sandbox().run(&format!("risk {FILES} --format csv")).succeeds();
    assert_eq!(column(&printed, "time"), ["2026-01-09T23:55:00Z"; 2]);
    assert_eq!((column(&printed, "host"), column(&printed, "vms")), (vec!["tight", "roomy"], vec!["3", "1"]));
    assert_eq!(column(&printed, "raw_risk")[1], "0.00000");
}

#[test]
fn rows_depend_on_neither_later_samples_nor_threads_nor_how_many_are_wanted() {
    let sandbox = fleet::sandbox();
    let whole = sandbox.run(&last_hours()).succeeds();
    let one_thread =
        plimsoll_tests::Run::of(sandbox.command().args(last_hours().split(' ')).env("RAYON_NUM_THREADS", "1"));
    assert_eq!(one_thread.succeeds(), whole);
    let hourly = sandbox.run(&format!("{} --every 1h", last_hours())).succeeds();
    assert!(hourly.lines().count() == 5 && hourly.lines().all(|line| whole.contains(line)));

    edit(&sandbox, "trace.csv", |line| (!line.starts_with("2026-01-09T23")).then(|| line.into()));
    let cut = sandbox.run(&last_hours()).succeeds();
    assert!(cut.lines().count() == 9 && whole.starts_with(&cut));
}

#[test]
fn a_listed_vm_that_falls_silent_makes_its_host_unknown() {
    let sandbox = fleet::sandbox();
    edit(&sandbox, "trace.csv", |line| (!(line.contains(",vm1,") && line > "2026-01-09T21:05")).then(|| line.into()));
    let printed = sandbox.run(&format!("{} --host tight", last_hours())).succeeds();
    let known: Vec<_> = column(&printed, "risk").iter().map(|risk| !risk.is_empty()).collect();
    assert_eq!(known, [true, true, true, true, false, false, false, false]);
    assert_eq!(column(&printed, "note")[4], "vm1 is stale");
}

#[test]
fn a_listed_vm_that_was_never_measured_is_not_idle() {
    let sandbox = fleet::sandbox();
    edit(&sandbox, "trace.csv", |line| (!line.contains(",vm2,")).then(|| line.into()));
    let printed = sandbox.run(&format!("risk {FILES} --format csv")).succeeds();
    assert_eq!((column(&printed, "risk")[0], column(&printed, "note")), ("", vec!["vm2 has no samples", ""]));
}

#[test]
fn vms_come_move_and_go_as_the_trace_says() {
    let sandbox = fleet::sandbox();
    sandbox.write("cluster.toml", r#"host = [{ name = "a", cores = 4 }, { name = "b", cores = 4 }]"#);
    edit(&sandbox, "trace.csv", |line| {
        let host = match line.split(',').nth(1)? {
            "vm" => "host",
            "vm0" if line > "2026-01-09T22:30" => "b",
            "vm1" if line < "2026-01-09T23:00" => return None,
            "vm2" if line > "2026-01-09T21:35" => return None,
            _ => "a",
        };
        Some(format!("{line},{host}"))
    });
    let vms = |host| column(&sandbox.run(&format!("{} --host {host}", last_hours())).succeeds(), "vms").concat();
    assert_eq!((vms("a"), vms("b")), ("33223322".into(), "00111111".into()));
}

#[test]
fn a_host_whose_exporter_is_down_is_unknown_and_not_empty() {
    // vm3 is on `b`, and the others on `a`. Each outage begins at 20:00.
    let outage = |is_lost: &dyn Fn(&str, &str) -> bool| {
        let sandbox = fleet::sandbox();
        sandbox.write("cluster.toml", r#"host = [{ name = "a", cores = 4 }, { name = "b", cores = 4 }]"#);
        edit(&sandbox, "trace.csv", |line| match line.split(',').nth(1)? {
            "vm" => Some(format!("{line},host")),
            vm if line > "2026-01-09T20" && is_lost(vm, &line[11..16]) => None,
            vm => Some(format!("{line},{}", if vm == "vm3" { "b" } else { "a" })),
        });
        let printed = sandbox.run(&format!("{} --every 1h", last_hours())).succeeds();
        let rows = column(&printed, "vms").into_iter().zip(column(&printed, "risk"));
        rows.map(|(vms, risk)| if risk.is_empty() { "?" } else { vms }).collect::<String>()
    };
    // At 22:00 and at 23:00, the VMs of `a` and of `b`.
    assert_eq!(outage(&|vm, _| vm != "vm3"), "?1?1");
    assert_eq!(outage(&|vm, _| vm == "vm3"), "3?3?");
    assert_eq!(outage(&|_, time| time < "22:30"), "??31");
    // The exporter is back without vm0, which has therefore gone.
    assert_eq!(outage(&|vm, time| vm == "vm0" || (vm != "vm3" && time < "22:30")), "?121");
    assert_eq!(outage(&|vm, _| vm == "vm0"), "2121");
}

#[test]
fn vms_that_burst_together_are_a_higher_risk_than_the_same_vms_apart() {
    let raw_risk = |days_apart: u32| {
        let mut csv = String::from("time,vm,cores,host,vcpus\n");
        for (step, vm) in (0..6 * 288_u32).flat_map(|step| (0..6).map(move |vm| (step, vm))) {
            let shifted = (step + vm * days_apart * 288) % (6 * 288);
            let bursts = shifted.wrapping_mul(0x9E37_79B9).wrapping_pow(3) >> 28 == 0 && step < 6 * 288 - 1;
            let cores = if bursts { 2.0 } else { 0.1 };
            csv += &format!("{},vm{vm},{cores},a,2\n", 1_767_571_200 + 300 * step);
        }
        let sandbox = Sandbox::new();
        sandbox.write("trace.csv", csv);
        sandbox.write("cluster.toml", r#"host = [{ name = "a", cores = 7.5 }]"#);
        sandbox.run("fit trace.csv -o models.json").succeeds();
        let printed = sandbox.run(&format!("risk {FILES} --format csv")).succeeds();
        column(&printed, "raw_risk")[0].parse::<f32>().unwrap()
    };
    // A burst starts in one step of 16, and four at once overflow the host.
    let (together, apart) = (raw_risk(0), raw_risk(1));
    assert!(together > 0.05 && apart < together / 5.0, "{together} against {apart}");
}

#[test]
fn bad_input_names_its_cause_and_prints_no_rows() {
    let sandbox = fleet::sandbox();
    sandbox.write("others.json", sandbox.read("models.json").replace("\"vm1\"", "\"vm9\""));
    sandbox.write("unplaced.toml", r#"host = [{ name = "a", cores = 4 }]"#);
    let _mute = UnixListener::bind(sandbox.path("mute")).unwrap();
    for (arguments, cause) in [
        ("trace.csv --cluster cluster.toml --models absent.json".into(), "absent.json"),
        ("trace.csv --cluster cluster.toml --models others.json".into(), "vm1"),
        ("trace.csv --cluster unplaced.toml --models models.json".into(), "give each [[vm]] a `host`"),
        (format!("{FILES} --host tihgt"), "did you mean `tight`"),
        (format!("{FILES} --horizon 2h"), "at most 16"),
        (format!("{FILES} --from {UNSEEN} --every 7m"), "--every"),
        (format!("{FILES} --limit 5"), "from 0 to 1"),
        (format!("{FILES} --controller /dev/ttyS9"), "serial:DEVICE"),
        (format!("{FILES} --controller unix:absent"), "unix:absent: cannot connect"),
        (format!("{FILES} --controller unix:mute --timeout 1s"), "unix:mute: the controller does not answer"),
    ] {
        let run = sandbox.run(&format!("risk {arguments}"));
        assert_eq!(run.stdout, "");
        run.fails_with(cause);
    }
    sandbox.run("controller unix:mute --timeout 1s").fails_with("does not answer");
}
