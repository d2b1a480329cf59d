//! The store and its journal, on real files.

use std::path::Path;

use tempfile::TempDir;

use super::journal::MOST_HELD;
use super::*;

const EVER: RangeInclusive<Slot> = Slot(0)..=Slot(u32::MAX);

fn vm(id: &str) -> Identity {
    Identity { id: id.to_owned(), name: format!("name of {id}"), vcpus: Some(2), memory_gib: None }
}

fn sample(slot: u32, usage: f32) -> Sample {
    Sample {
        slot: Slot(slot),
        usage: Cores::saturating(usage),
        demand: Cores::saturating(usage),
        ready: None,
        memory_gib: Some(usage),
    }
}

fn created(folder: &Path) -> Store {
    Store::create(&Lock::take(folder).unwrap(), 300, "UTC").unwrap()
}

fn record(journal: &mut Journal, id: &str, slot: u32, usage: f32) -> Result<usize> {
    journal.add_step(Slot(slot), [(vm(id), Some(sample(slot, usage)))].into_iter());
    journal.flush(Slot(slot), "note", &slot)
}

fn slots(store: &Store, id: &str) -> Vec<u32> {
    store.samples(id, EVER).unwrap().iter().map(|sample| sample.slot.0).collect()
}

#[test]
fn a_second_agent_is_locked_out_until_the_first_has_gone() {
    let folder = TempDir::new().unwrap();
    let first = Lock::take(folder.path()).unwrap();
    assert!(Lock::take(folder.path()).unwrap_err().to_string().contains("another agent"));
    drop(first);
    Lock::take(folder.path()).unwrap();
}

#[test]
fn a_database_that_does_not_fit_is_refused() {
    let folder = TempDir::new().unwrap();
    let refusal = |step| Store::create(&Lock::take(folder.path()).unwrap(), step, "UTC").err().unwrap().to_string();
    let store = created(folder.path());
    assert!(refusal(60).contains("a step of 300 s, not 60 s"));
    store.0.pragma_update(None, "user_version", 4).unwrap();
    assert!(refusal(300).contains("has version 4"));
    store.0.pragma_update(None, "application_id", 0).unwrap();
    assert!(refusal(300).contains("not a Plimsoll database"));
}

#[test]
fn a_version_2_database_is_upgraded_whole_and_then_keeps_hours() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("history.db"), include_bytes!("../../host/frozen/history-2.db")).unwrap();
    let before = Store::open(folder.path(), 300).unwrap().samples("id-web", EVER).unwrap();
    let mut store = created(folder.path());
    assert_eq!((before.len(), &store.samples("id-web", EVER).unwrap()), (86, &before));
    let writer = store.write().unwrap();
    writer.sum_hours(before[0].slot..=before[85].slot, 300).unwrap();
    writer.commit().unwrap();
    assert_eq!(store.hours("id-web").unwrap().last().map(|hour| (hour.peak, hour.memory_gib)), Some((2.0, Some(0.75))));
}

#[test]
fn a_stored_sample_is_never_overwritten() {
    let folder = TempDir::new().unwrap();
    let mut journal = Journal::new(created(folder.path()), 100);
    assert_eq!([1.0, 2.0].map(|usage| record(&mut journal, "a", 7, usage).unwrap()), [0, 1]);
    assert_eq!(journal.store().samples("a", EVER).unwrap(), [sample(7, 1.0)]);
}

#[test]
fn old_samples_and_vms_expire_but_not_because_the_clock_jumped() {
    let folder = TempDir::new().unwrap();
    let mut journal = Journal::new(created(folder.path()), 64);
    record(&mut journal, "left", 0, 1.0).unwrap();
    for slot in (1..=160).step_by(3) {
        record(&mut journal, "a", slot, 1.0).unwrap();
    }
    assert_eq!((slots(journal.store(), "a")[0], journal.store().vms().unwrap()), (97, vec![vm("a")]));
    record(&mut journal, "a", 1_000_000, 1.0).unwrap();
    assert_eq!(slots(journal.store(), "a")[0], 130);
}

#[test]
fn what_cannot_be_written_is_held_up_to_a_limit_and_then_counted() {
    let folder = TempDir::new().unwrap();
    let mut journal = Journal::new(created(folder.path()), 10_000);
    journal.store().0.pragma_update(None, "query_only", true).unwrap();
    let steps = MOST_HELD as u32 + 2;
    assert!((0..steps).all(|slot| record(&mut journal, "a", slot, 1.0).is_err()));
    assert_eq!((journal.unsaved_steps(), journal.lost_steps()), (MOST_HELD, 2));
    assert_eq!(journal.samples("a", EVER).unwrap().len(), MOST_HELD);
    journal.store().0.pragma_update(None, "query_only", false).unwrap();
    record(&mut journal, "a", steps, 1.0).unwrap();
    assert_eq!((slots(journal.store(), "a"), journal.unsaved_steps()), ((3..=steps).collect(), 0));
}
