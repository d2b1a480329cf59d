//! The armv7 program on a private system bus: its sensor as `dbus-send` reads it, and its wake in a mock state manager.

use std::fs::File;
use std::process::Command;

use plimsoll_core::link::Power;
use plimsoll_tests::linux::{Daemon, program_on_armv7, tcp};
use plimsoll_tests::peer::Peer;
use plimsoll_tests::requests::watch_now;
use plimsoll_tests::{Run, Sandbox, wait_for};

use crate::linux::now;
use crate::{Agent, Running, python};

const SERVICE: &str = "xyz.openbmc_project.Plimsoll";
const SENSOR: &str = "/xyz/openbmc_project/sensors/utilization/CPU_Overflow_Risk";
const CHASSIS: &str = "/xyz/openbmc_project/inventory/system/chassis";
const HOST: [&str; 2] = ["xyz.openbmc_project.State.Host", "/xyz/openbmc_project/state/host0"];
const SCHEDULE: [&str; 2] =
    ["xyz.openbmc_project.State.ScheduledHostTransition", "/xyz/openbmc_project/scheduled/host0"];

pub(crate) struct Bus {
    daemon: Running,
    sandbox: Sandbox,
}

/// The words of what a D-Bus tool has printed, without types or quotes.
fn words(printed: &str) -> String {
    let is_type = |word: &&str| {
        ["string", "variant", "double", "boolean", "dict", "entry(", ")", "array", "struct"].contains(word)
    };
    printed
        .replace('"', "")
        .split_whitespace()
        .filter(|word| !is_type(word))
        .fold(String::from(" "), |all, word| all + word + " ")
}

fn number(words: &str, name: &str) -> f64 {
    let rest = words.split_once(&format!(" {name} ")).unwrap_or_else(|| panic!("no {name} in {words}")).1;
    rest.split(' ').next().unwrap().parse().unwrap()
}

impl Bus {
    pub(crate) fn start() -> Self {
        let sandbox = Sandbox::new();
        let policy = r#"<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>"#;
        let config =
            format!("<busconfig><listen>unix:path={}</listen>{policy}</busconfig>", sandbox.path("bus").display());
        let daemon = Command::new("dbus-daemon")
            .arg("--config-file")
            .arg(sandbox.write("config", config))
            .stderr(std::process::Stdio::null())
            .spawn();
        let bus = Self { daemon: Running(daemon.unwrap()), sandbox };
        wait_for("the bus", || std::os::unix::net::UnixStream::connect(bus.sandbox.path("bus")).ok());
        bus
    }

    pub(crate) fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}", self.sandbox.path("bus").display()))
    }

    fn program(&self) -> Command {
        let arguments = format!("{} --openbmc {CHASSIS} --state-dir state", tcp(&self.sandbox));
        let mut program = program_on_armv7(&self.sandbox, &arguments);
        self.attach(&mut program);
        program
    }

    /// Starts a program whose output goes to a file of this name, and waits for its first.
    fn logging(&self, name: &str, command: &mut Command) -> Running {
        let running =
            Running(self.attach(command).stdout(File::create(self.sandbox.path(name)).unwrap()).spawn().unwrap());
        self.await_in(name, "\n");
        running
    }

    fn await_in(&self, name: &str, text: &str) {
        wait_for(text, || self.sandbox.read(name).contains(text).then_some(()));
    }

    fn call(&self, [service, path]: [&str; 2], method: &str, arguments: &[&str]) -> Run {
        let (service, method) = (format!("--dest={service}"), format!("org.freedesktop.DBus.{method}"));
        let mut send = Command::new("dbus-send");
        Run::of(self.attach(&mut send).args(["--system", "--print-reply", &service, path, &method]).args(arguments))
    }

    /// The call by which bmcweb reads a sensor.
    fn sensor(&self) -> String {
        words(&self.call([SERVICE, SENSOR], "Properties.GetAll", &["string:"]).succeeds())
    }

    fn sensor_once(&self, text: &str) -> String {
        wait_for(text, || Some(self.sensor()).filter(|sensor| sensor.contains(text)))
    }

    fn set(&self, object: [&str; 2], property: &str, value: &str) {
        let arguments = [format!("string:{}", object[0]), format!("string:{property}"), format!("variant:{value}")];
        self.call(object, "Properties.Set", &arguments.each_ref().map(String::as_str)).succeeds();
    }

    fn set_host(&self, state: &str) {
        self.set(HOST, "CurrentHostState", &format!("string:{}.HostState.{state}", HOST[0]));
    }

    /// What has changed in the state manager, but for the host's state.
    fn changes(&self) -> Vec<String> {
        self.sandbox
            .read("manager")
            .lines()
            .skip(1)
            .filter(|line| !line.contains("CurrentHostState"))
            .map(Into::into)
            .collect()
    }

    fn changes_once(&self, count: usize) -> Vec<String> {
        wait_for("the state manager", || Some(self.changes()).filter(|changes| changes.len() >= count))
    }

    /// The state manager, the program, and an agent, once the program knows that the host is on.
    fn with_host(&self) -> (Running, Daemon, Agent) {
        let manager = self.logging("manager", &mut python("state_manager.py"));
        let daemon = Daemon::of(&mut self.program());
        let mut agent = Agent::new(&daemon.address);
        wait_for("the host's power", || (agent.status().power == Power::On).then_some(()));
        (manager, daemon, agent)
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn bmcwebs_call_reads_the_risk_and_then_that_the_host_is_silent() {
    let bus = Bus::start();
    let daemon = Daemon::of(&mut bus.program());
    let _monitor = bus.logging("signals", Command::new("dbus-monitor").args(["--system", "type=signal"]));
    bus.await_in("signals", "NameLost");
    let at_first = bus.sensor();
    for expected in [
        " Value nan ",
        " MinValue 0 ",
        " MaxValue 100 ",
        " Unit xyz.openbmc_project.Sensor.Value.Unit.Percent ",
        " WarningHigh 5 ",
        " WarningLow nan ",
        " WarningAlarmLow false ",
        " Available false ",
        " Functional true ",
        &format!(" Associations [ {{ chassis all_sensors {CHASSIS} }} ] "),
    ] {
        assert!(at_first.contains(expected), "no {expected} in {at_first}");
    }

    let mut agent = Agent::new(&daemon.address);
    let (percent, sensor) = (agent.overload(), bus.sensor_once(" WarningAlarmHigh true "));
    assert!(
        (number(&sensor, "Value") - percent).abs() < 0.001 && sensor.contains(" Available true "),
        "{percent}: {sensor}"
    );
    assert_eq!(number(&sensor, "WarningHigh"), 10.0);
    let (percent, sensor) = (agent.calm(), bus.sensor_once(" WarningAlarmHigh false "));
    assert!((number(&sensor, "Value") - percent).abs() < 0.001, "{percent}: {sensor}");
    agent.fall_silent();
    assert!(bus.sensor_once(" Available false ").contains(" Value nan "));

    let signals = wait_for("the signals", || {
        Some(words(&bus.sandbox.read("signals"))).filter(|all| all.contains(" Available false "))
    });
    let counts = ["AlarmAsserted ", "AlarmDeasserted ", " Value ", " Available ", " MaxValue "]
        .map(|text| signals.matches(text).count());
    assert_eq!(counts, [1, 1, 3, 2, 0], "{signals}");
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_load_comes_from_another_sensor_and_the_risk_says_that_it_rests_on_it() {
    const UTILIZATION: &str = "/xyz/openbmc_project/sensors/utilization";
    const METER: [&str; 2] = ["xyz.openbmc_project.Sensor.Value", "/xyz/openbmc_project/sensors/utilization/CPU"];
    let bus = Bus::start();
    let _manager = bus.logging("manager", &mut python("state_manager.py"));
    let options = format!("unix:link --name Slot-2 --sensor-name 2nd.Risk --load-sensor {}", METER.join(":"));
    let _daemon = Daemon::of(bus.program().args(options.split(' ')));
    let await_sensor = |name: &str, texts: &[&str]| {
        let sensor = ["xyz.openbmc_project.Slot_2", &format!("{UTILIZATION}/{name}")];
        wait_for(texts[0], || {
            let all = words(&bus.call(sensor, "Properties.GetAll", &["string:"]).succeeds());
            texts.iter().all(|text| all.contains(text)).then_some(())
        });
    };
    await_sensor("_2nd_Risk", &[" Source None ", " Value nan "]);

    let mut peer = Peer::connect(&bus.sandbox.path("link"));
    peer.hello();
    watch_now().iter().for_each(|request| peer.tell(request));
    bus.set(METER, "Value", "double:100");
    await_sensor("_2nd_Risk", &[" Source Board ", " WarningAlarmHigh true "]);
    await_sensor("_2nd_Risk_Load", &[" Value 100 ", " Available true "]);
    bus.set(METER, "Value", "double:0");
    await_sensor("_2nd_Risk_Load", &[" Value 0 "]);
    bus.set_host("Off");
    await_sensor("_2nd_Risk", &[" Source None ", " Available false "]);
    await_sensor("_2nd_Risk_Load", &[" Value nan ", " Available false "]);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_mapper_and_ipmid_find_the_sensor_and_nobody_can_set_it() {
    let bus = Bus::start();
    let mut daemon = Daemon::of(&mut bus.program());
    let managed =
        bus.call([SERVICE, "/xyz/openbmc_project/sensors"], "ObjectManager.GetManagedObjects", &[]).succeeds();
    let described = bus.call([SERVICE, SENSOR], "Introspectable.Introspect", &[]).succeeds();
    for interface in [
        "Sensor.Value",
        "Sensor.Threshold.Warning",
        "State.Decorator.Availability",
        "State.Decorator.OperationalStatus",
        "Association.Definitions",
    ] {
        let name = format!("\"xyz.openbmc_project.{interface}\"");
        assert!(managed.contains(&name) && described.contains(&name), "{name}");
    }
    assert!(
        managed.contains(SENSOR)
            && bus.call([SERVICE, "/"], "Introspectable.Introspect", &[]).succeeds().contains("\"xyz\"")
    );

    let (sensor, value) = ([SERVICE, SENSOR], "string:xyz.openbmc_project.Sensor.Value");
    assert!(bus.call(sensor, "Properties.Get", &[value, "string:MaxValue"]).succeeds().contains("double 100"));
    assert!(!bus.call(sensor, "Properties.GetAll", &[value]).succeeds().contains("Available"));
    bus.call(sensor, "Properties.GetAll", &["string:a.b"]).fails_with("UnknownInterface");
    bus.call(sensor, "Properties.Set", &[value, "string:Value", "variant:double:0"]).fails_with("PropertyReadOnly");
    Run::of(&mut bus.program()).fails_with("cannot put the sensor on the system bus");

    drop(bus.daemon);
    assert_eq!(daemon.wait().code(), Some(1), "without its bus it ends, to be started again");
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_wake_is_scheduled_outlives_a_reboot_and_is_cleared_when_the_host_returns() {
    let (bus, started) = (Bus::start(), now());
    let (_manager, daemon, mut agent) = bus.with_host();
    agent.set_wake(Some(3600));
    let changes = bus.changes_once(2);
    assert_eq!(changes[0], "set ScheduledTransition On");
    assert!((started + 3600..=now() + 3600).contains(&(number(&changes[1], "ScheduledTime") as u64)), "{changes:?}");

    bus.set_host("Off");
    bus.await_in("state/wake", "asleep");
    assert!(daemon.stop("TERM").success());
    let daemon = Daemon::of(&mut bus.program());
    wait_for("the wake", || Agent::new(&daemon.address).status().wake_seconds);
    assert_eq!(bus.changes(), changes);

    bus.set_host("Running");
    assert_eq!(bus.changes_once(3)[2..], ["set ScheduledTime 0"]);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_schedule_wakes_the_host_and_nothing_asks_twice() {
    let bus = Bus::start();
    let (_manager, _daemon, mut agent) = bus.with_host();
    agent.set_wake(Some(3600));
    bus.changes_once(2);
    agent.set_wake(None);
    assert_eq!(bus.changes_once(3)[2], "set ScheduledTime 0");

    bus.set_host("Off");
    wait_for("the host's power", || (agent.status().power == Power::Off).then_some(()));
    agent.set_wake(Some(10));
    assert_eq!(bus.changes_once(7)[5..], ["timer RequestedHostTransition On", "timer ScheduledTime 0"]);
    bus.set_host("Running");
    wait_for("the schedule to be forgotten", || (!bus.sandbox.path("state/schedule").exists()).then_some(()));
    assert_eq!(bus.changes().len(), 7);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn someone_elses_schedule_is_left_alone_and_the_host_is_still_woken() {
    let (bus, theirs) = (Bus::start(), now() + 86_400);
    let (_manager, _daemon, mut agent) = bus.with_host();
    bus.set(SCHEDULE, "ScheduledTime", &format!("uint64:{theirs}"));
    bus.set_host("Off");
    wait_for("the host's power", || (agent.status().power == Power::Off).then_some(()));
    agent.set_wake(Some(4));
    assert_eq!(bus.changes_once(2), [format!("set ScheduledTime {theirs}"), "set RequestedHostTransition On".into()]);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_state_manager_that_is_away_costs_no_wake() {
    let bus = Bus::start();
    std::fs::create_dir(bus.sandbox.path("state")).unwrap();
    bus.sandbox.write("state/wake", format!("1 {} asleep\n", now() + 3600));
    let daemon = Daemon::of(bus.program().stderr(File::create(bus.sandbox.path("warnings")).unwrap()));
    bus.await_in("warnings", "cannot read CurrentHostState");
    let mut agent = Agent::new(&daemon.address);
    assert!(agent.status().power == Power::Unwired && bus.sandbox.path("state/wake").exists());

    let manager = bus.logging("manager", python("state_manager.py").arg("Off"));
    assert_eq!(bus.changes_once(2)[0], "set ScheduledTransition On");
    let warned = bus.sandbox.read("warnings").len();
    drop(manager);
    wait_for("another warning", || (bus.sandbox.read("warnings").len() > warned).then_some(()));
    assert!(agent.status().wake_seconds.is_some() && agent.status().power == Power::Off);
}
