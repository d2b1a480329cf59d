//! What the general readers would get wrong is read rightly, or refused by its cause; and what only resembles it loads.

use plimsoll_import::ReadOptions;
use plimsoll_import::read::Unit;

use crate::{MIDNIGHT, assert_refused, read, read_with, rows, samples, start, usage, warnings};

fn percent() -> ReadOptions<'static> {
    ReadOptions { unit: Some(Unit::Percent), vcpus: Some(4), ..ReadOptions::default() }
}

#[test]
fn the_statistics_of_one_vm_are_one_vm() {
    for header in [
        "timestamp,min cpu,max cpu,avg cpu",
        "time,min,max,avg",
        "time,cpu_min,cpu_max,cpu_mean",
        "Time,Percentage CPU (Min),Percentage CPU (Max),Percentage CPU (Avg)",
        "time,Memory %,Disk IOPS,CPU load",
    ] {
        assert_eq!(usage(&read_with(&rows(header, &["@,5,88,25"]), &percent())), "web: 1 1 1", "{header}");
    }
    let named = rows("time,vm,MinCpu,MaxCpu,AvgCpu", &["@,a,5,88,25"]);
    assert_eq!(usage(&read_with(&named, &percent())), "a: 1 1 1");
}

#[test]
fn measures_are_not_taken_for_vms() {
    for (header, lines) in [
        ("time,cpu_min,cpu_max", &["@,5,88"][..]),
        ("time,%user,%system,%idle", &["@,5,8,87"]),
        ("time,web min,web max,db min,db max", &["@,5,88,5,88"]),
        ("time,web cpu,web memory", &["@,5,88"]),
        ("time,metric,value", &["@,cpu,25", "@,memory,70", "@,disk,5"]),
    ] {
        assert_refused(&rows(header, lines), &percent(), "names a measure, and not a VM");
    }
    assert_refused(&rows("time,vm,mem_usage", &["@,a,70"]), &percent(), "no column is known");
    assert_refused(&rows("time,item_id,reading", &["@,7,25"]), &percent(), "\"item_id\" is no VM");
    assert_refused(&rows("itemid,when,reading", &["42310,@,25"]), &percent(), "time column");
}

#[test]
fn vms_may_have_names_like_measures() {
    let reading =
        read_with(&rows("time,max,network,cpu-load,db-read,db-write,web", &["@,25,25,25,25,25,25"]), &percent());
    assert_eq!(reading.trace.vms().len(), 6);
}

#[test]
fn series_side_by_side_are_not_averaged_into_one() {
    for (header, lines, cause) in [
        ("time,vm,metric,value", ["@,a,cpu,25", "@,a,memory,70"], "\"metric\""),
        ("time,vm,host,cpu", ["@,a,h1,25", "@,a,h2,70"], "\"host\""),
        ("time,host,cpu", ["@,web,25", "@,db,70"], "\"host\""),
        ("name,time,cpu_usage,server_name", ["cpu,@,25,web", "cpu,@,70,db"], "\"server_name\""),
        ("time,kunde,last", ["@,a,25", "@,b,70"], "\"kunde\""),
    ] {
        assert_refused(&rows(header, &lines), &percent(), cause);
    }
}

#[test]
fn two_scrapers_a_changing_status_and_a_moving_vm_are_one_series() {
    assert_eq!(usage(&read(&rows("time,vm,cores,job", &["@,a,1,x", "@,a,1,y"]))), "a: 1 1 1");
    let row = |step: u32| {
        let (host, status) = (step / 5 % 2, if step.is_multiple_of(3) { "busy" } else { "calm" });
        format!("{},a,{},h{host},{status}\n", MIDNIGHT + 300 * step, step % 3 + host)
    };
    let text = format!("time,vm,cores,host,status\n{}", (0..60).chain(0..60).map(row).collect::<String>());
    assert_eq!(read(&text).trace.vms()[0].samples(), 60);
}

#[test]
fn stray_stamps_are_named_and_left_out_whether_late_or_early() {
    let steady = samples((0..300).map(|step| (step * 300, 1.0)));
    let at = |days: i64, rows: i64, vm: &str| -> String {
        (0..rows).map(|row| format!("{},{vm},9\n", i64::from(MIDNIGHT) + days * 86_400 + row * 300)).collect()
    };
    for (strays, count) in [
        (at(365, 1, "a"), 1),
        (at(3, 1, "a"), 1),
        (at(-30, 5, "a"), 5),
        (at(400, 25, "a"), 25),
        (at(-365, 2, "b") + &at(30, 1, "a") + &at(7300, 1, "a"), 4),
        ("1970-01-01T00:00:00Z,a,9\n".into(), 1),
    ] {
        let reading = read(&format!("{steady}{strays}"));
        assert_eq!([start(&reading), usage(&reading)], [start(&read(&steady)), usage(&read(&steady))], "{strays}");
        assert!(warnings(&reading).contains(&format!("lie far from all the others ({count}): ")), "{strays}");
    }
    assert!(warnings(&read(&(steady.clone() + &at(365, 1, "a")))).contains("a at 2027-03-25T00:00:00Z in web.csv"));
    for (resumed, count) in [(at(3, 4, "a"), 4), (at(10, 40, "a"), 40), (at(400, 100, "a"), 100)] {
        assert_eq!(read(&format!("{steady}{resumed}")).trace.vms()[0].samples(), 300 + count);
    }
}
