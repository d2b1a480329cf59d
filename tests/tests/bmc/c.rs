//! Every standard through the C library.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use plimsoll_tests::board::compiled;
use plimsoll_tests::{Run, Sandbox};

use crate::Agent;
use crate::mctp::vectors;

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_c_port_serves_an_agent_on_each_stream_and_reads_the_same_risk() {
    for (protocol, prefix) in [("frames", ""), ("ipmi", "ipmi+"), ("mctp", "mctp+")] {
        let sandbox = Sandbox::new();
        let mut program = compiled(&sandbox, &["tests/stream.c"]);
        let listener = UnixListener::bind(sandbox.path("link")).unwrap();
        let port = std::thread::spawn(move || {
            let stream = OwnedFd::from(listener.accept().unwrap().0);
            Run::of(program.arg(protocol).stdin(stream.try_clone().unwrap()).stdout(stream))
        });
        let percent = Agent::new(&format!("{prefix}unix:{}", sandbox.path("link").display())).overload();
        let port = port.join().unwrap();
        let expected = format!(
            "state 2 risk {:.5} limit 0.10 age 0 load 7.80\nstate 5 risk nan limit 0.10 age 900 load nan\n",
            percent / 100.0
        );
        assert_eq!((port.code, port.stderr), (Some(0), expected));
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn c_answers_discovery_with_the_published_bytes() {
    let (sandbox, [requests, responses]) = (Sandbox::new(), vectors());
    let (input, output) =
        (File::open(sandbox.write("in", requests)).unwrap(), File::create(sandbox.path("out")).unwrap());
    Run::of(compiled(&sandbox, &["tests/stream.c"]).arg("mctp").stdin(input).stdout(output)).succeeds();
    assert_eq!(std::fs::read(sandbox.path("out")).unwrap(), responses);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn c_handles_requests_packets_and_the_wake_delay_and_refuses_bad_arguments() {
    let sandbox = Sandbox::new();
    let version = Run::of(&mut compiled(&sandbox, &["tests/standards.c"])).succeeds();
    assert_eq!(version, concat!(env!("CARGO_PKG_VERSION"), "\n"));
}
