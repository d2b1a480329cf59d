//! From stamps to slots: jitter, other steps, repeats, order, gaps, zones and clock changes.

use jiff::tz::TimeZone;
use plimsoll_data::Cluster;
use plimsoll_import::ReadOptions;
use plimsoll_import::read::DateOrder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_refused, read, read_with, samples, start, usage, warnings};

#[test]
fn finer_samples_are_averaged_into_the_step_that_they_end_in() {
    let reading = read(&samples((1..=10).map(|minute| (minute * 60 + minute % 3, minute as f32))));
    assert_eq!([start(&reading), usage(&reading)], ["2026-03-25T00:05:00Z", "a: 3 8"]);
}

#[test]
fn a_sample_between_two_stamps_goes_to_the_later() {
    assert_eq!(start(&read(&samples([(120, 1.0), (420, 1.0), (720, 1.0)]))), "2026-03-25T00:05:00Z");
}

#[test]
fn repeats_are_merged_and_only_disagreement_is_a_warning() {
    let same = read(&samples([(0, 1.0), (0, 1.0), (300, f32::NAN), (300, 2.0)]));
    assert_eq!((usage(&same).as_str(), same.summary.repeats, warnings(&same).as_str()), ("a: 1 2", 1, ""));
    let different = read(&samples([(0, 1.0), (0, 2.0)]));
    assert_eq!(usage(&different), "a: 1.5");
    assert!(warnings(&different).contains("a at 2026-03-25T00:00:00Z"));
}

#[test]
fn gaps_stay_missing_and_do_not_change_the_step() {
    assert_eq!(usage(&read(&samples([(0, 1.0), (900, 2.0)]))), "a: 1 - - 2");
    assert_eq!(usage(&read(&samples([0, 1, 3, 4, 6, 8].map(|step| (step * 300, 1.0))))), "a: 1 1 - 1 1 - 1 - 1");
}

#[test]
fn coarse_data_keeps_its_own_step() {
    let hourly = samples([(0, 1.0), (3601, 2.0), (7199, 3.0), (10_800, 4.0)]);
    let reading = read(&hourly);
    assert_eq!((reading.trace.grid().step_seconds(), usage(&reading).as_str()), (3600, "a: 1 2 3 4"));
    assert!(warnings(&reading).contains("1h apart"));
    assert_refused(
        &hourly,
        &ReadOptions { step_seconds: Some(300), ..ReadOptions::default() },
        "coarser than --step 5m",
    );
}

#[test]
fn one_coarse_vm_is_named_and_not_filled_in() {
    let fine = samples((0..7).map(|step| (step * 300, 1.0)));
    let coarse = samples((0..3).map(|step| (step * 900, 2.0))).replace(",a,", ",b,").replace("time,vm,cores\n", "");
    let reading = read(&(fine + &coarse));
    assert_eq!(usage(&reading), "a: 1 1 1 1 1 1 1; b: 2 - - 2 - - 2");
    assert!(warnings(&reading).contains("b every 15m"));
}

#[test]
fn the_zone_is_the_flags_else_the_clusters_else_utc() {
    let cluster: Cluster = "timezone = 'Europe/Oslo'".parse().unwrap();
    for (cluster, flag, time, said) in [
        (None, None, "08:00", "UTC (assumed"),
        (Some(&cluster), None, "07:00", "Europe/Oslo (from the cluster file"),
        (Some(&cluster), Some("Asia/Kolkata"), "02:30", "Asia/Kolkata (from --timezone"),
    ] {
        let options =
            ReadOptions { cluster, timezone: flag.map(|zone| TimeZone::get(zone).unwrap()), ..ReadOptions::default() };
        let reading = read_with("time,vm,cores\n2026-03-25 08:00,a,1", &options);
        assert_eq!(start(&reading), format!("2026-03-25T{time}:00Z"));
        assert!(reading.summary.zone.unwrap().starts_with(said));
    }
}

#[test]
fn the_repeated_hour_is_unfolded_and_the_skipped_hour_refused() {
    let options = ReadOptions { timezone: TimeZone::get("Europe/Oslo").ok(), ..ReadOptions::default() };
    let clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"];
    let rows: Vec<_> = clock.iter().zip(1..).map(|(time, cores)| format!("2026-10-25 {time},a,{cores}\n")).collect();
    for rows in [rows.concat(), rows.into_iter().rev().collect()] {
        let reading = read_with(&format!("time,vm,cores\n{rows}"), &options);
        assert_eq!([start(&reading), usage(&reading)], ["2026-10-24T23:30:00Z", "a: 1 2 3 4 5 6"]);
    }
    assert_refused("time,vm,cores\n2026-03-29 02:30,a,1", &options, "--timezone");
}

#[test]
fn day_and_month_are_settled_by_the_file_or_the_flag() {
    let open = "time,vm,cores\n04/12/2026 23:55,a,1\n";
    assert_refused(
        open,
        &ReadOptions::default(),
        "line 2: \"04/12/2026 23:55\" may have its day or its month first; give --date-order",
    );
    let day_first = ReadOptions { date_order: Some(DateOrder::DayFirst), ..ReadOptions::default() };
    assert_eq!(start(&read_with(open, &day_first)), "2026-12-04T23:55:00Z");
    let proven = format!("{open}04/13/2026 00:00,a,2\n");
    assert_eq!([start(&read(&proven)), usage(&read(&proven))], ["2026-04-12T23:55:00Z", "a: 1 2"]);
    assert_refused(&proven, &day_first, "line 3");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn jitter_at_any_phase_in_any_order_leaves_no_gap(
        phase in 0..300u32,
        jitter in prop::collection::vec(0..20u32, 40),
        order in Just((0..40u32).collect::<Vec<_>>()).prop_shuffle(),
    ) {
        let reading = read(&samples(order.iter().map(|&step| (step * 300 + phase + jitter[step as usize], step as f32))));
        prop_assert_eq!(&reading.trace.vms()[0].usage, &(0..40).map(|step| step as f32).collect::<Vec<_>>());
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_without_a_panic(edits in prop::collection::vec((0..240usize, any::<u8>()), 1..6)) {
        let mut bytes = include_bytes!("../frozen/trace-v1.csv").to_vec();
        for (at, byte) in edits {
            bytes[at] = b"0123456789,;\"\n\r:-.e/ %\xff"[usize::from(byte) % 23];
        }
        match plimsoll_import::read_bytes("t.csv", &bytes, &ReadOptions::default()) {
            Ok(reading) => prop_assert!(reading.trace.vms().iter().any(|vm| vm.samples() > 0)),
            Err(error) => prop_assert!(error.to_string().contains("t.csv")),
        }
    }
}
