//! A C port: the watch in both libraries, a vendor's own names and records, and the key.

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use plimsoll_tests::board::{built_by, compiled, compiled_with};
use plimsoll_tests::linux::key_file;
use plimsoll_tests::requests::moment;
use plimsoll_tests::{Run, Sandbox, root};

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn both_libraries_restore_a_model_and_raise_the_same_alert_from_what_they_measure() {
    let sandbox = Sandbox::new();
    let readings = [&["c"][..], &["c", "small"]].map(|chore| {
        let mut program = compiled_with(&built_by(chore), &sandbox, &["tests/watch.c"]);
        program.arg(root().join("tests/frozen/watch-1.bin")).arg((moment(12).slot().0 * 300).to_string());
        Run::of(&mut program).succeeds()
    });
    assert_eq!(readings[0].replace("room for VMs: yes", "room for VMs: no"), readings[1]);
    assert!(readings[1].starts_with("room for VMs: no\n") && readings[1].lines().count() > 20, "{readings:?}");
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn the_example_runs_on_the_small_library() {
    let sources = ["-DSMALL", "example.c", "tests/board.c"];
    Run::of(&mut compiled_with(&built_by(&["c", "small"]), &Sandbox::new(), &sources)).succeeds();
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_vendor_sets_names_and_numbers_and_adds_the_sensor_to_its_own_records() {
    Run::of(&mut compiled(&Sandbox::new(), &["tests/names.c"])).succeeds();
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_gate_lets_in_only_the_host_that_has_its_key() {
    for (protocol, key, cause) in
        [("sealed", 7, None), ("sealed", 8, Some("another key")), ("frames", 7, Some("uses no key"))]
    {
        let sandbox = Sandbox::new();
        let mut program = compiled(&sandbox, &["tests/stream.c"]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("tcp:{},key={}", listener.local_addr().unwrap(), key_file(&sandbox, key));
        let port = std::thread::spawn(move || {
            let stream = OwnedFd::from(listener.accept().unwrap().0);
            Run::of(program.arg(protocol).stdin(stream.try_clone().unwrap()).stdout(stream))
        });
        let run = sandbox.run(&format!("controller {address} --timeout 60s --format csv"));
        match cause {
            Some(cause) => drop(run.fails_with(cause)),
            None => assert!(run.succeeds().contains("\ncapacity,256\n")),
        }
        port.join().unwrap().succeeds();
    }
}
