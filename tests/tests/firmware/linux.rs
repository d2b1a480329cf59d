//! The controller as a Linux program.

use std::os::fd::AsRawFd;
use std::time::Duration;

use plimsoll_core::link::{Refusal, Reply, Request};
use plimsoll_tests::linux::{Daemon, program, tcp};
use plimsoll_tests::peer::Peer;
use plimsoll_tests::released::still_holds;
use plimsoll_tests::{Run, Sandbox, fleet, wait_for};

use crate::{last_hours, shown};

#[test]
fn released_exit_codes_and_columns_hold() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &tcp(&sandbox));
    still_holds(&sandbox, &daemon.address, include_str!("../../frozen/controller-1.txt"));
}

#[test]
fn tcp_gives_the_answers_computed_in_process_and_sets_the_pin_files() {
    let sandbox = fleet::sandbox();
    sandbox.write("alert", "");
    sandbox.write("valid", "");
    let daemon = Daemon::start(&sandbox, &format!("{} --alert alert --valid valid", tcp(&sandbox)));
    assert_eq!(
        (sandbox.read("valid"), shown(&daemon.address, "answer")),
        ("0\n".into(), "unknown: no step has been assessed".into())
    );
    let command = format!("{} --host tight --limit 0.001", last_hours());
    assert_eq!(
        sandbox.run(&format!("{command} --controller {}", daemon.address)).succeeds(),
        sandbox.run(&command).succeeds()
    );
    assert_eq!(sandbox.read("valid") + &sandbox.read("alert"), "1\n1\n");
}

#[test]
fn a_visitor_does_not_disturb_a_session_on_the_same_socket() {
    let sandbox = Sandbox::new();
    // The first copy leaves its socket file behind.
    drop(Daemon::start(&sandbox, "unix:link"));
    let _daemon = Daemon::start(&sandbox, "unix:link --vms 7");
    Run::of(&mut program(&sandbox, "unix:link")).fails_with("cannot listen on unix:link");
    let mut peer = Peer::connect(&sandbox.path("link"));
    assert_eq!(peer.hello(), 7);
    assert_eq!(shown(&format!("unix:{}", sandbox.path("link").display()), "session"), "yes");
    assert_eq!(peer.ask(&Request::Wake(Some(1))), Reply::Refused(Refusal::Unwired));
}

#[test]
fn a_host_is_woken_over_a_serial_port() {
    let sandbox = Sandbox::new();
    sandbox.write("button", "");
    sandbox.write("good", "0\n");
    let (mut ours, theirs) = serial2::SerialPort::pair().unwrap();
    ours.set_read_timeout(Duration::from_secs(120)).unwrap();
    let device = std::fs::read_link(format!("/proc/self/fd/{}", theirs.as_raw_fd())).unwrap();
    let _daemon =
        Daemon::start(&sandbox, &format!("serial:{} --power-button button --power-good good", device.display()));
    let mut peer = Peer::over(ours);
    peer.hello();
    wait_for("a press", || {
        if peer.status().wake_seconds.is_none() {
            peer.tell(&Request::Wake(Some(1)));
        }
        (sandbox.read("button") == "1\n").then_some(())
    });
    wait_for("the release", || (sandbox.read("button") == "0\n").then_some(()));
}

#[test]
fn a_controller_with_too_little_room_is_an_error() {
    let sandbox = fleet::sandbox();
    let daemon = Daemon::start(&sandbox, "unix:link --vms 2");
    let run = sandbox.run(&format!("{} --controller {}", last_hours(), daemon.address));
    assert_eq!(run.stdout, "");
    run.fails_with("room for 2 VMs, and the host has 3");
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("notes", "keep me");
    for (arguments, cause) in [
        ("nowhere", "unix:PATH"),
        ("unix:notes", "cannot listen"),
        ("--vms many", "--vms"),
        ("--power-button notes", "--power-good"),
        ("mctp+ipmi:/dev/ipmi0", "unix:PATH"),
        ("--enterprise 16777216", "0 to 16777215"),
        ("--ipmi-commands 3/0x03", "two different bytes"),
        ("--pldm-sensor 0", "from 1 to 65534"),
        ("--sensor-name CPU_Overflow_Risk", "1 to 16 ASCII"),
        ("--vms 0", "needs --load"),
        ("--load-sensor a.b:/c", "needs --openbmc"),
        ("--ipmi-size 5", "from 16 to 270"),
        ("--openbmc /chassis", "--features openbmc"),
        ("unix:link --state-dir notes", "cannot read notes"),
        ("unix:link --alert absent", "cannot write absent"),
    ] {
        Run::of(&mut program(&sandbox, arguments)).fails_with(cause);
    }
    assert_eq!(sandbox.read("notes"), "keep me");
}
