//! The Linux program on armv7: its pins however it ends, and its wake across a restart.

use std::process::Command;
use std::time::SystemTime;

use plimsoll_tests::linux::{Daemon, program, program_on_armv7, tcp};
use plimsoll_tests::{Run, Sandbox, wait_for};

use crate::Agent;

const PINS: &str = "--alert alert --valid valid --power-button button --power-good good";

fn with_pins(power_good: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for (pin, level) in [("alert", "0\n"), ("valid", "0\n"), ("button", "0\n"), ("good", power_good)] {
        sandbox.write(pin, level);
    }
    sandbox
}

fn levels(sandbox: &Sandbox) -> String {
    ["alert", "valid", "button"].map(|pin| sandbox.read(pin).trim().to_owned()).concat()
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_pins_are_lowered_however_it_is_stopped() {
    for (signal, is_orderly) in [("TERM", true), ("INT", true), ("QUIT", true), ("HUP", false), ("KILL", false)] {
        let sandbox = with_pins("1\n");
        let program = program_on_armv7(&sandbox, &format!("{} {PINS}", tcp(&sandbox)));
        let daemon = Daemon::of(&mut minding_hangups(&program));
        Agent::new(&daemon.address).overload();
        // A real press is over in 200 ms, which is too short to aim a signal at.
        wait_for("the alert", || (levels(&sandbox) == "110").then_some(()));
        sandbox.write("button", "1\n");
        assert_eq!(daemon.stop(signal).success(), is_orderly, "{signal}");
        assert!(!is_orderly || levels(&sandbox) == "000", "{signal}");
        wait_for("the pins to fall", || (levels(&sandbox) == "000").then_some(()));
    }
}

/// The tests may run under `nohup`, and the program would inherit that.
fn minding_hangups(program: &Command) -> Command {
    let mut command = Command::new("env");
    command.arg("--default-signal=HUP").arg(program.get_program()).args(program.get_args());
    command.envs(program.get_envs().filter_map(|(key, value)| Some((key, value?))));
    program.get_current_dir().map(|folder| command.current_dir(folder));
    command
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn each_unit_starts_the_program_and_lowers_its_pins_afterwards() {
    for unit in ["plimsoll-linux.service", "plimsoll-openbmc.service"] {
        let text = std::fs::read_to_string(plimsoll_tests::root().join("packaging").join(unit)).unwrap();
        let arguments = |key: &str| {
            let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix("=/usr/bin/plimsoll-linux "));
            let line = line.unwrap().replace("$PLIMSOLL_OPTIONS", "unix:link --alert alert --valid valid");
            line.replace("${STATE_DIRECTORY}", "state").replace("${PLIMSOLL_CHASSIS}", "/chassis")
        };
        let (sandbox, bus) = (with_pins("1\n"), crate::openbmc::Bus::start());
        let daemon = Daemon::of(bus.attach(&mut program_on_armv7(&sandbox, &arguments("ExecStart"))));
        assert!(daemon.stop("TERM").success());
        sandbox.write("alert", "1\n");
        Run::of(&mut program_on_armv7(&sandbox, &arguments("ExecStopPost"))).succeeds();
        assert_eq!(levels(&sandbox), "000");
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_wake_outlives_a_restart_until_the_host_is_back() {
    let sandbox = with_pins("1\n");
    let arguments = format!("{} {PINS} --state-dir state", tcp(&sandbox));
    let daemon = Daemon::start(&sandbox, &arguments);
    Agent::new(&daemon.address).set_wake(Some(3600));
    sandbox.write("good", "0\n");
    wait_for("the host to sleep", || sandbox.read("state/wake").contains("asleep").then_some(()));
    drop(daemon);

    let daemon = Daemon::start(&sandbox, &arguments);
    let left = wait_for("the wake", || Agent::new(&daemon.address).status().wake_seconds);
    assert!((3000..=3600).contains(&left), "{left}");
    drop(daemon);

    sandbox.write("good", "1\n");
    let daemon = Daemon::start(&sandbox, &arguments);
    wait_for("the wake to be forgotten", || (!sandbox.path("state/wake").exists()).then_some(()));
    assert_eq!(Agent::new(&daemon.address).status().counters.dropped_wakes, 1);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_stored_wake_of_version_1_that_fell_due_meanwhile_is_made_up_for() {
    let sandbox = with_pins("0\n");
    let arguments = format!("{} {PINS} --state-dir .", tcp(&sandbox));
    sandbox.write("wake", "2 1767571200\n");
    Run::of(&mut program(&sandbox, &arguments)).fails_with("wake is not a wake time that this release can read");
    assert_eq!(sandbox.read("wake"), "2 1767571200\n");

    sandbox.write("wake", "1 1767571200 asleep\n");
    let daemon = Daemon::start(&sandbox, &arguments);
    wait_for("a press", || (Agent::new(&daemon.address).status().counters.wakes == 1).then_some(()));
    assert!(!sandbox.path("wake").exists());
}
