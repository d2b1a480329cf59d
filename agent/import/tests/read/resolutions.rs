//! Histories of several resolutions, from one import or from one after another.

use std::path::Path;

use plimsoll_import::read::{History, Unit};
use plimsoll_import::{ReadOptions, Reading};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{MIDNIGHT, read, read_all, read_with, samples, series, start, usage, warnings};

/// The seconds that each step of the first VM is a mean over, without repeats.
fn resolutions(reading: &Reading) -> Vec<u32> {
    let grid = reading.trace.grid();
    let mut seconds: Vec<u32> = (0..grid.len()).map(|index| reading.trace.vms()[0].mean_seconds(index, grid)).collect();
    seconds.dedup();
    seconds
}

/// `Get-Stat`'s means over `steps` of the last `kept` five-minute percentages.
fn get_stat(percents: &[u8], steps: usize, kept: usize) -> String {
    let rows = percents.chunks(steps).zip(1..).skip((percents.len() - kept) / steps).map(|(chunk, number)| {
        let mean = chunk.iter().map(|&percent| f64::from(percent)).sum::<f64>() / steps as f64;
        let seconds = 300 * steps as u32;
        format!("{},{mean},cpu.usage.average,web,{seconds},1\n", MIDNIGHT + number * seconds)
    });
    format!("Timestamp,Value,MetricId,Entity,IntervalSecs,NumCpu\n{}", rows.collect::<String>())
}

fn written(reading: &Reading) -> String {
    let mut text = Vec::new();
    plimsoll_import::write_long(&reading.trace, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// Imports `text` into the trace at `path`.
fn import(path: &Path, text: &str, options: &ReadOptions) -> Reading {
    let source = path.with_file_name("source.csv");
    std::fs::write(&source, text).unwrap();
    let mut history = History::new(options);
    history.add_earlier(path).unwrap();
    history.add_file(&source).unwrap();
    let reading = history.finish().unwrap();
    plimsoll_import::save(&reading.trace, path).unwrap();
    reading
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_step_takes_the_finest_that_covers_it_however_the_exports_come(
        percents in prop::collection::vec(0..100u8, 480),
        day in 12..60usize,
        order in Just(vec![0, 1, 2]).prop_shuffle(),
    ) {
        let exports = [get_stat(&percents, 1, day), get_stat(&percents, 6, 126), get_stat(&percents, 24, 480)];
        let files = order.iter().map(|&at| (["day.csv", "week.csv", "month.csv"][at], &*exports[at]));
        let together = read_all(&Vec::from_iter(files), &ReadOptions::default());
        prop_assert_eq!(resolutions(&together), [7200, 1800, 300]);
        for (index, &cores) in together.trace.vms()[0].usage.iter().enumerate() {
            let steps = [(day, 1), (126, 6), (480, 24)].into_iter().find(|(kept, _)| index >= 480 - kept).unwrap().1;
            let covered = &percents[index / steps * steps..][..steps];
            let mean = covered.iter().map(|&percent| f32::from(percent)).sum::<f32>() / steps as f32 / 100.0;
            prop_assert!((cores - mean).abs() < 1e-6, "{index}");
        }
        prop_assert_eq!(written(&read(&written(&together))), written(&together));

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace.csv.gz");
        let in_turn: Vec<_> = order.iter().map(|&at| import(&path, &exports[at], &ReadOptions::default())).collect();
        prop_assert_eq!(written(&in_turn[2]), written(&together));
    }
}

#[test]
fn a_longer_step_takes_each_whole_mean_once() {
    let percents: Vec<u8> = (0..48).map(|step| if step % 6 == 5 { 70 } else { 10 }).collect();
    let files = [("day.csv", &*get_stat(&percents, 1, 9)), ("week.csv", &*get_stat(&percents, 6, 48))];
    let reading = read_all(&files, &ReadOptions { step_seconds: Some(7200), ..ReadOptions::default() });
    assert_eq!(usage(&reading), "web: 0.2 0.2");
}

#[test]
fn a_long_mean_does_not_reach_back_before_from() {
    let percents = [10; 48];
    let files = [("day.csv", &*get_stat(&percents, 1, 9)), ("month.csv", &*get_stat(&percents, 24, 48))];
    let options = ReadOptions { from: "2026-03-25T01:10:00Z".parse().ok(), ..ReadOptions::default() };
    assert_eq!(start(&read_all(&files, &options)), "2026-03-25T01:10:00Z");
}

#[test]
fn two_vcenters_that_are_imported_in_turn_keep_their_vms_apart() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.csv");
    let export = |name: &str, percent: u32, steps: std::ops::Range<u32>| {
        let row =
            |step| format!("{},{percent},cpu.usage.average,{name},VirtualMachine-vm-2,4\n", MIDNIGHT + 300 * step);
        format!("Timestamp,Value,MetricId,Entity,EntityId,NumCpu\n{}", steps.map(row).collect::<String>())
    };
    let exports =
        [export("erp", 25, 0..2), export("mail", 50, 0..2), export("erp", 25, 2..4), export("mail", 50, 2..4)];
    let readings = exports.map(|text| import(&path, &text, &ReadOptions::default()));
    assert_eq!(usage(&readings[3]), "erp: 1 1 1 1; mail: 2 2 2 2");
}

#[test]
fn a_file_that_states_no_intervals_shows_them_by_its_pace() {
    let half_hours = (1..=10).map(|step| (step * 1800, 1.0));
    let reading = read(&samples(half_hours.chain((1..=10).map(|step| (18_000 + step * 300, 2.0)))));
    assert_eq!(resolutions(&reading), [1800, 300]);
    assert_eq!(reading.trace.vms()[0].usage, [[1.0; 60].as_slice(), &[2.0; 10]].concat());
    assert!(warnings(&reading).contains("means over 30m"));
    assert_eq!(usage(&Reading { trace: reading.trace.without_long_means(), ..reading }), "a: 2 2 2 2 2 2 2 2 2 2");
}

#[test]
fn a_years_daily_means_do_not_swell_a_fine_trace() {
    let percents = [10; 3 * 288];
    let files = [("day.csv", &*get_stat(&percents, 1, 288)), ("year.csv", &*get_stat(&percents, 288, 3 * 288))];
    let reading = read_all(&files, &ReadOptions::default());
    assert_eq!(reading.trace.grid().len(), 288);
    assert!(warnings(&reading).contains("web over 1d"));
}

#[test]
fn a_step_keeps_its_highest_memory() {
    let row = |minute: u32| format!("{},a,1,{}\n", MIDNIGHT + 60 * minute, if minute == 7 { 14 } else { 3 });
    let reading = read(&format!("time,vm,cores,memory_used_gib\n{}", (1..=10).map(row).collect::<String>()));
    assert_eq!(series(reading.trace.vms()[0].memory_used().unwrap()), "3 14");
}

#[test]
fn the_frozen_trace_with_long_means_opens_and_is_written_back_unchanged() {
    let text = include_str!("../frozen/trace-v2.csv");
    let reading = read(text);
    assert_eq!((usage(&reading).as_str(), resolutions(&reading)), ("web: 0.5 0.5 0.5 1.75", vec![900, 300]));
    assert_eq!(written(&reading), text);
}

#[test]
fn importing_again_corrects_what_it_covers_and_keeps_the_rest_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.csv");
    let in_percent = |vcpus| ReadOptions { unit: Some(Unit::Percent), vcpus: Some(vcpus), ..ReadOptions::default() };
    let steps = |steps: std::ops::Range<u32>| samples(steps.map(|step| (step * 300, 50.0))).replace("cores", "value");
    import(&path, &steps(0..4), &in_percent(2));
    let later = ReadOptions { from: Some("2026-03-25T00:10:00Z".parse().unwrap()), ..in_percent(4) };
    let reading = import(&path, &steps(1..6), &later);
    assert_eq!([usage(&reading), warnings(&reading)], ["a: 1 1 2 2 2 2", ""]);
    assert_eq!(reading.trace.vms()[0].resizes.changes(), [(0, 2), (2, 4)]);

    let months_later = import(&path, &steps(30_000..30_400), &in_percent(4));
    assert_eq!((start(&months_later), months_later.trace.vms()[0].samples()), (start(&reading), 406));
}

#[test]
fn importing_again_keeps_a_finer_step() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.csv");
    let minutes = |minutes: std::ops::Range<u32>| samples(minutes.map(|minute| (minute * 60, minute as f32)));
    import(&path, &minutes(1..4), &ReadOptions { step_seconds: Some(60), ..ReadOptions::default() });
    assert_eq!(usage(&import(&path, &minutes(4..7), &ReadOptions::default())), "a: 1 2 3 4 5 6");
}

#[test]
fn proxmox_keeps_each_rows_own_step_across_an_upgrade() {
    let ends = (1..=3).map(|step| (step * 10_800, 0.25)).chain((17..=20).map(|step| (step * 1800, 0.5)));
    let rows = ends.map(|(end, cpu)| format!(r#"{{"time": {}, "cpu": {cpu}, "maxcpu": 4}}"#, MIDNIGHT + end));
    let reading = read(&format!("[{}]", Vec::from_iter(rows).join(",")));
    assert_eq!(resolutions(&reading), [10_800, 1800]);
    assert_eq!(reading.trace.vms()[0].usage, [[1.0; 16].as_slice(), &[2.0; 4]].concat());
}

#[test]
fn stamps_that_start_an_interval_move_to_its_end() {
    let options = ReadOptions { unit: Some(Unit::Percent), vcpus: Some(4), ..ReadOptions::default() };
    let hours = |header: &str, line: &str| {
        let rows = (0..3).map(|hour| line.replace('@', &format!("2026-03-25T0{hour}:00:00Z")) + "\n");
        format!("{header}\n{}", rows.collect::<String>())
    };
    let list = |line: &str| hours("", line).trim().replace('\n', ",");
    let points = list(r#"{"Timestamp": "@", "Average": 25, "Unit": "Percent"}"#);
    let azure = list(r#"{"timeStamp": "@", "average": 25}"#);
    for (text, first) in [
        (hours("itemid,clock,num,value_min,value_avg,value_max", "42310,@,60,1,25,99"), "01:00"),
        (hours("itemid,clock,value", "42310,@,25"), "00:00"),
        (hours("Name,Interval Breakdown,VM|CPU|Usage (%)|Avg", "web,@,25"), "01:00"),
        (hours("Timestamp,Average,Unit", "@,25,Percent"), "01:00"),
        (hours("name,tags,time,mean", "system,host=web,@,25"), "01:00"),
        (format!(r#"{{"Datapoints": [{points}]}}"#), "01:00"),
        (
            format!(
                r#"{{"value": [{{"name": {{"value": "Percentage CPU"}}, "timeseries": [{{"data": [{azure}]}}]}}]}}"#
            ),
            "01:00",
        ),
    ] {
        assert_eq!(start(&read_with(&text, &options)), format!("2026-03-25T{first}:00Z"), "{text}");
    }
}
