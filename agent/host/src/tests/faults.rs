//! What the agent stores, serves and says while its disk, clock or clients misbehave.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::net::TcpStream;
use std::time::Duration;

use jiff::SignedDuration;
use rusqlite::Connection;

use super::{Rig, seeded};
use crate::export;

const YEAR: i64 = 365 * 288;

fn step_clock(rig: &Rig, steps: i64) {
    rig.clock.advance(Duration::ZERO, SignedDuration::from_secs(steps * 300));
}

/// Makes every write fail at once, as on a full disk.
fn refuse_writes(rig: &Rig) -> Connection {
    let database = Connection::open(rig.path("state/history.db")).unwrap();
    database
        .execute_batch("CREATE TRIGGER no_room BEFORE INSERT ON setting BEGIN SELECT RAISE(FAIL, 'full'); END")
        .unwrap();
    database
}

/// The exported usage of the first VM, after the two days that were seeded.
fn exported(rig: &Rig) -> Vec<f32> {
    let trace = export(&rig.config(""), &rig.clock, None, None).unwrap();
    trace.vms()[0].usage[576..].iter().map(|usage| usage.max(-1.0)).collect()
}

#[test]
fn samples_that_cannot_be_written_are_served_all_the_same() {
    let mut rig = seeded(&["a"]);
    rig.steps(1);
    let database = refuse_writes(&rig);
    rig.vm(100).usage = 3.0;
    rig.start(200, "new", 4, 2.0, "");
    assert_eq!(rig.steps(2).store.unsaved_steps, 2);
    assert_eq!((&rig.history("a")[576..], rig.history("new")), (&[(1, 1.0), (2, 3.0), (3, 3.0)][..], vec![(3, 2.0)]));
    database.execute_batch("DROP TRIGGER no_room").unwrap();
    assert_eq!((rig.steps(1).store.unsaved_steps, rig.history("a").len()), (0, 580));
}

#[test]
fn samples_of_a_wrong_clock_get_their_true_time_when_it_is_put_right() {
    for (jump, is_full) in [(YEAR, false), (-YEAR, false), (4, false), (YEAR, true)] {
        let mut rig = seeded(&["a"]);
        rig.steps(2);
        let database = is_full.then(|| refuse_writes(&rig));
        step_clock(&rig, jump);
        rig.vm(100).usage = 2.0;
        rig.steps(8);
        step_clock(&rig, -jump);
        rig.vm(100).usage = 3.0;
        rig.steps(1);
        database.inspect(|database| database.execute_batch("DROP TRIGGER no_room").unwrap());
        assert_eq!(rig.steps(1).problems, [""; 0], "{jump}");
        assert_eq!(exported(&rig), [&[1.0; 2][..], &[2.0; 8], &[3.0; 2]].concat(), "{jump}");
    }
}

#[test]
fn a_clock_that_is_wrong_from_the_start_is_put_right_too() {
    let rig = seeded(&["a"]);
    step_clock(&rig, YEAR + 2);
    let mut rig = rig.restart("");
    rig.steps(2);
    step_clock(&rig, -YEAR);
    rig.steps(1);
    assert_eq!(exported(&rig), [-1.0, -1.0, 1.0, 1.0, 1.0]);
}

#[test]
fn strays_that_outlive_the_agent_are_not_exported() {
    let mut rig = seeded(&["a"]);
    step_clock(&rig, YEAR);
    rig.steps(1);
    step_clock(&rig, -YEAR);
    let mut rig = rig.restart("");
    rig.steps(1);
    assert_eq!(exported(&rig), [-1.0, 1.0]);
}

#[test]
fn a_deleted_history_is_a_problem() {
    let mut rig = seeded(&["a"]);
    assert_eq!(rig.steps(1).problems, [""; 0]);
    fs::remove_dir_all(rig.path("state")).unwrap();
    let state = rig.steps(1);
    assert!(state.risk.is_some() && state.problems.iter().any(|problem| problem.contains("deleted")), "{state:?}");
}

#[test]
fn damage_that_no_write_touches_is_a_problem() {
    let mut rig = seeded(&["a", "b"]);
    assert_eq!(rig.steps(1).problems, [""; 0]);
    let database = Connection::open(rig.path("state/history.db")).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let mut file = fs::File::options().write(true).open(rig.path("state/history.db")).unwrap();
    file.seek(SeekFrom::Start(9 * 4096)).and_then(|_| file.write_all(&[0xff; 4096])).unwrap();
    let state = rig.steps(1);
    assert!(state.problems.iter().any(|problem| problem.contains("damaged")), "{state:?}");
}

#[test]
fn clients_that_never_read_lock_nobody_out() {
    let rig = seeded(&["a"]);
    let address = rig.agent.url().trim_start_matches("http://");
    // Each leaves its request unfinished, and a body is waited for without limit.
    let request = "PUT /v1/wake HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer 0123456789abcdef\r\n\
                   Content-Type: application/json\r\nContent-Length: 9\r\n\r\n";
    let linger =
        |_| TcpStream::connect(address).and_then(|mut stream| stream.write_all(request.as_bytes()).map(|()| stream));
    let _lingering: Vec<_> = (0..200).map(linger).map(Result::unwrap).collect();
    assert_eq!(rig.client.host().unwrap().host, "h1");
}
