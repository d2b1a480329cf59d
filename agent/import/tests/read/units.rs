//! Units are known or asked for, and values that cannot be in theirs never pass silently.

use plimsoll_import::ReadOptions;
use plimsoll_import::read::Unit;

use crate::{assert_refused, read, read_with, samples, usage, warnings};

fn options(unit: Option<Unit>, vcpus: Option<u32>) -> ReadOptions<'static> {
    ReadOptions { unit, vcpus, ..ReadOptions::default() }
}

#[test]
fn a_header_a_units_row_or_a_cell_names_the_unit() {
    for text in [
        "time,vm,cpu_percent\n2026-03-25,web,25",
        "time,vm,cpu_ratio\n2026-03-25,web,0.25",
        "time,CPU usage [%]\n2026-03-25,25",
        "time,vm,cpu\n,,%\n2026-03-25,web,25",
        "Series,Time,Value\nweb,2026-03-25,25%",
        "time,web (%)\n2026-03-25,25",
        "time,web\n2026-03-25,25.0 %",
    ] {
        assert_eq!(usage(&read_with(text, &options(None, Some(8)))), "web: 2", "{text}");
        assert_refused(text, &options(None, None), "--vcpus");
    }
}

#[test]
fn an_unlabelled_column_is_asked_about_however_low() {
    let text = "timestamp,value\n2026-03-25,0.5";
    assert_refused(text, &options(None, Some(4)), "--unit");
    let read = |unit| usage(&read_with(text, &options(Some(unit), Some(4))));
    assert_eq!([Unit::Cores, Unit::Percent, Unit::Ratio].map(read), ["web: 0.5", "web: 0.02", "web: 2"]);
}

#[test]
fn wide_columns_are_cores_only_where_that_is_plausible() {
    let (low, high) = ("time,a,b\n2026-03-25,3,0.5", "time,a,b\n2026-03-25,45,80");
    assert_eq!(warnings(&read_with(low, &options(None, Some(4)))), "");
    assert!(warnings(&read(low)).contains("taken as cores"));
    assert!(warnings(&read_with("time,a\n2026-03-25,0.9", &options(None, Some(4)))).contains("taken as cores"));
    assert_refused(low, &options(None, Some(1)), "3 cores at 2026-03-25T00:00:00Z, with 1 vCPUs");
    assert_refused(high, &options(None, None), "may be percent");
    assert_eq!(usage(&read_with(high, &options(Some(Unit::Cores), None))), "a: 45; b: 80");
}

#[test]
fn a_little_above_the_vcpus_is_kept_and_far_above_is_not_silent() {
    let load = |peaks, peak| samples((0..300).map(|step| (step * 300, if step < peaks { peak } else { 1.0 })));
    assert_eq!(warnings(&read_with(&load(300, 4.24), &options(None, Some(4)))), "");
    assert!(warnings(&read_with(&load(1, 40.0), &options(None, Some(4)))).contains("a uses 40 cores"));
    assert_refused(&load(30, 40.0), &options(None, Some(4)), "--unit");
    assert!(warnings(&read_with(&load(30, 40.0), &options(Some(Unit::Cores), Some(4)))).contains("far above"));
    assert_refused(&load(1, 1e9), &options(Some(Unit::Cores), None), "the units are wrong");
}

#[test]
fn percent_follows_a_resize_and_no_vcpus_is_no_sample() {
    let reading = read("time,vcpus,cpu %\n1774425600,2,50\n1774425900,0,0\n1774426200,4,50\n");
    assert_eq!(usage(&reading), "web: 1 - 2");
}

#[test]
fn ready_in_milliseconds_is_refused() {
    let text = "time,vm,cores,ready\n1774425600,a,1,5000\n1774425900,a,1,4000\n";
    assert_refused(text, &ReadOptions::default(), "Ready is percent per vCPU");
}
