//! The collector against a made-up `/proc`.

use std::io::Write;

use super::*;
use crate::fake_host::{FakeHost, STEP};

const PATIENT: Duration = Duration::from_secs(60);

fn watching(host: &FakeHost) -> Collector {
    let mut collector = Collector::new(host.path("proc"), vec![host.path("run")], STEP, host.clock.clone());
    assert!(collector.survey(PATIENT).guests.iter().all(|(_, load)| load.is_none()));
    collector
}

fn next(host: &mut FakeHost, collector: &mut Collector) -> Survey {
    host.pass(STEP);
    collector.survey(PATIENT)
}

/// Rounded to thousandths.
fn usages(survey: &Survey) -> Vec<Option<f32>> {
    survey.guests.iter().map(|(_, load)| load.map(|load| (load.usage * 1e3).round() / 1e3)).collect()
}

#[test]
fn a_minute_of_delay_in_five_on_four_vcpus_is_five_percent() {
    let mut host = FakeHost::new();
    host.start(100, "db", 4, 1.5, "");
    host.vm(100).waiting = 60.0 / 300.0;
    let mut collector = watching(&host);
    assert_eq!(
        next(&mut host, &mut collector).guests[0].1,
        Some(Load { usage: 1.5, ready: Some(5.0), memory_gib: Some(0.75) })
    );
}

#[test]
fn without_a_delay_counter_ready_is_unavailable() {
    let mut host = FakeHost::new();
    host.start(100, "db", 4, 1.5, "");
    host.vm(100).has_schedstat = false;
    host.pass(STEP);
    let mut collector = watching(&host);
    let (guest, load) = next(&mut host, &mut collector).guests.remove(0);
    assert_eq!((guest.vcpus, load), (4, Some(Load { usage: 1.5, ready: None, memory_gib: Some(0.75) })));
}

#[test]
fn used_memory_includes_swap_and_huge_pages_and_is_unknown_if_unreadable() {
    let mut host = FakeHost::new();
    host.start(100, "db", 4, 1.5, "");
    let mut collector = watching(&host);
    let mut used = |status| {
        host.write("proc/100/status", status);
        next(&mut host, &mut collector).guests[0].1.unwrap().memory_gib
    };
    assert_eq!(used("VmRSS:\t  524288 kB\nVmSwap:\t  262144 kB\nHugetlbPages:\t 4194304 kB\n"), Some(4.75));
    assert_eq!(used("Name:\tqemu-kvm\n"), None);
}

#[test]
fn threads_that_have_ended_count_for_their_vm_and_the_rest_for_the_host() {
    let mut host = FakeHost::new();
    host.start(100, "db", 2, 1.0, "");
    (host.vm(100).fleeting, host.own_load) = (0.25, 2.0);
    let mut collector = watching(&host);
    let survey = next(&mut host, &mut collector);
    assert_eq!((usages(&survey), survey.cpus), (vec![Some(1.25)], 8));
    assert!((survey.own_load.unwrap() - 2.0).abs() < 1e-3);
}

#[test]
fn a_restart_under_the_same_pid_is_one_gap() {
    let mut host = FakeHost::new();
    host.start(100, "db", 2, 0.1, "");
    let mut collector = watching(&host);
    assert_eq!(usages(&next(&mut host, &mut collector)), [Some(0.1)]);
    host.start(100, "db", 2, 2.0, "");
    let survey = next(&mut host, &mut collector);
    assert_eq!((usages(&survey), survey.own_load), (vec![None], None));
    assert_eq!(usages(&next(&mut host, &mut collector)), [Some(2.0)]);
}

#[test]
fn a_vm_that_is_still_being_migrated_here_is_not_idle() {
    let mut host = FakeHost::new();
    host.start(100, "db", 2, 0.0, "-incoming defer");
    host.vm(100).fleeting = 0.3;
    let mut collector = watching(&host);
    assert_eq!(usages(&next(&mut host, &mut collector)), [None]);
    (host.vm(100).usage, host.vm(100).fleeting) = (1.0, 0.0);
    assert_eq!(usages(&next(&mut host, &mut collector)), [None]);
    host.vm(100).usage = 0.0;
    assert_eq!(usages(&next(&mut host, &mut collector)), [Some(0.0)]);
}

#[test]
fn a_vm_that_vanishes_in_the_middle_of_a_read_is_gone() {
    let mut host = FakeHost::new();
    host.start(100, "a", 2, 1.0, "");
    host.start(200, "b", 2, 0.5, "");
    let mut collector = watching(&host);
    host.pass(STEP);
    let counters = host.freeze(100);
    let survey = thread::scope(|scope| {
        scope.spawn(|| {
            // This opens only once the collector is reading.
            let mut counters = fs::File::options().write(true).open(counters).unwrap();
            host.stop(100);
            counters.write_all(b"999000000000000 0 1\n").unwrap();
        });
        collector.survey(PATIENT)
    });
    assert_eq!((usages(&survey), survey.own_load, survey.blind_spots.len()), (vec![Some(0.5)], None, 0));
}

#[test]
fn a_mean_over_the_wrong_time_is_no_sample() {
    let mut host = FakeHost::new();
    host.start(100, "db", 2, 1.0, "");
    let mut collector = watching(&host);
    for time in [STEP / 10, STEP * 2] {
        host.pass(time);
        assert_eq!(usages(&collector.survey(PATIENT)), [None]);
    }
}

#[test]
fn what_cannot_be_seen_is_named() {
    let host = FakeHost::new();
    let blind_spots = |folder| {
        Collector::new(host.path("proc"), vec![host.path(folder)], STEP, host.clock.clone()).survey(PATIENT).blind_spots
    };
    assert_eq!(blind_spots("run"), [""; 0]);
    assert!(blind_spots("elsewhere")[0].starts_with("found neither libvirt nor Proxmox"));
    assert!(blind_spots("token")[0].starts_with("cannot read the PID files"));
    fs::remove_dir_all(host.path("proc/1")).unwrap();
    assert!(blind_spots("run")[0].contains("hidepid"));
}
