//! The fuzz targets' checks, on seeded random input and on what the fuzzers found.

use plimsoll_tests::{invariants, responders};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn seeded() -> impl Iterator<Item = Xoshiro256PlusPlus> {
    (0..300).map(Xoshiro256PlusPlus::seed_from_u64)
}

#[test]
fn the_deframer_recovers_from_any_noise() {
    for mut random in seeded() {
        let (length, least) = (random.random_range(0..3000), random.random_range(0..2));
        invariants::deframer(&(0..length).map(|_| random.random_range(least..=255)).collect::<Vec<u8>>());
    }
}

#[test]
fn the_controller_stays_valid_under_spoilt_requests() {
    let script = |mut random: Xoshiro256PlusPlus| {
        let mut script = Vec::new();
        for _ in 0..40 {
            let length = if random.random_bool(0.3) { random.random_range(1..5) } else { 0 };
            let options = if random.random_bool(0.1) { random.random() } else { 0 };
            // Past the header, so that the session mostly goes on.
            let [low, high] = random.random_range(9_u16..if length > 2 { 700 } else { 16 }).to_le_bytes();
            script.extend([random.random(), options, low, high, length]);
            script.extend((0..length).map(|_| random.random::<u8>()));
        }
        script
    };
    let valid: usize = seeded().map(|random| invariants::controller(&script(random))).sum();
    assert!(valid > 1000, "the scripts get as far as an answer only {valid} times");
}

#[test]
fn a_spoilt_saved_watch_is_refused_or_works() {
    let patch =
        |mut random: Xoshiro256PlusPlus| (0..random.random_range(2..6)).map(|_| random.random()).collect::<Vec<u8>>();
    let taken = seeded().filter(|random| invariants::restored_watch(&patch(random.clone()))).count();
    assert!((20..280).contains(&taken), "{taken} of 300");
}

#[test]
fn a_gate_passes_only_what_the_host_has_sealed() {
    let script = |mut random: Xoshiro256PlusPlus| {
        (0..100).flat_map(|_| [random.random_range(0..0x90), random.random_range(0..40)]).collect::<Vec<u8>>()
    };
    let through: usize = seeded().map(|random| responders::sealed(&script(random))).sum();
    assert!(through > 1000, "{through}");
}

#[test]
fn a_spoilt_trace_is_read_soundly_or_refused() {
    let clean =
        b"time,vm,cores,ready\n2026-01-05T00:00:00Z,a,1.5,2\n2026-01-05T00:05:00Z,a,0.5,\n2026-01-05T00:10:00Z,b,2,1\n";
    for mut random in seeded() {
        let mut file = clean.to_vec();
        for _ in 0..random.random_range(1..4) {
            let (at, junk) = (random.random_range(0..file.len()), b"0123456789,;\n\"-e.\xff");
            file[at] = junk[random.random_range(0..junk.len())];
        }
        invariants::trace(&file);
    }
}
