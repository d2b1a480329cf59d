//! The C library, through C programs that are compiled against its header and linked with its archive.

use std::fs::{self, File};

use plimsoll_core::contention::{Predictor, Regressor};
use plimsoll_core::link::{Power, Request, Settings};
use plimsoll_core::units::Cores;
use plimsoll_tests::board::compiled;
use plimsoll_tests::requests::{commit, extend, install, largest_model, samples};
use plimsoll_tests::{Run, Sandbox, root};

use crate::vectors::{PUBLISHED, Transcript};

fn c_repeats(transcript: &str) {
    let sandbox = Sandbox::new();
    let input = File::open(sandbox.write("transcript", transcript)).unwrap();
    assert_eq!(Run::of(compiled(&sandbox, &["tests/replay.c"]).stdin(input)).succeeds(), transcript);
}

#[test]
fn c_gets_the_bytes_of_the_published_vectors() {
    c_repeats(&fs::read_to_string(root().join(PUBLISHED)).unwrap());
}

#[test]
fn c_samples_the_same_bits_as_rust() {
    let (mut transcript, model) = (Transcript::new(), largest_model());
    transcript.ask(&Request::Hello).ask(&Request::Configure(Settings::new(Cores::saturating(2.5))));
    transcript.ask(&Request::Predictor(Predictor::new(0.0, [(Regressor::Queue, 1.0)]).ok()));
    transcript.ask(&install(0, model)).ask(&install(1, model)).ask(&extend(1, model));
    for step in 0..50 {
        transcript.ask(&samples(step, 0..2, 0.4 * (step % 7) as f32)).ask(&commit(step, 2)).work();
        transcript.ask(&Request::Answer).ask(&Request::Ready { step: 2, first: 0 }).tick(300_000, Power::On);
    }
    c_repeats(&transcript.text);
}

#[test]
fn the_example_answers_and_bad_arguments_get_status_codes() {
    let sandbox = Sandbox::new();
    Run::of(&mut compiled(&sandbox, &["example.c", "tests/board.c"])).succeeds();
}
