//! A night and a morning on two real libvirt daemons, with QEMU guests, an agent on each host, and OpenStack's
//! sushy-tools as the BMC. The test stands in for the power supply: it stops and starts a daemon as the BMC says.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_tests::agent::Agent;
use plimsoll_tests::libvirt::{Host, Lab, Load};
use plimsoll_tests::{Run, Sandbox, root, wait_for};
use serde_json::Value;

use crate::mock::says;
use crate::server::Running;
use crate::virsh::{UNTIL_KILLED, apply_through};

const SYSTEM: &str = "27946b59-9e44-4fa7-8e91-f3527a1ef094";
const PASSWORD: &str = "bmc-password";

/// The Redfish emulator, behind a password and a certificate from a private CA. Its files are in the sandbox.
struct Bmc<'a> {
    sandbox: &'a Sandbox,
    url: String,
    _process: Running,
}

impl<'a> Bmc<'a> {
    fn start(sandbox: &'a Sandbox) -> Self {
        let tools = root().join("target/sushy/bin");
        assert!(tools.exists(), "sushy-tools is missing: `cargo xtask test cluster` installs it");
        let certify = |arguments: &str| {
            let line = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {arguments}");
            Run::of(Command::new("openssl").args(line.split(' ')).current_dir(sandbox.path(""))).succeeds()
        };
        certify("-subj /CN=ca -keyout ca.key -out ca.pem");
        certify("-subj /CN=other -keyout other.key -out other.pem");
        certify(
            "-subj /CN=bmc -keyout bmc.key -out bmc.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
        let hash = format!("import bcrypt; print('admin:' + bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode())");
        sandbox.write("htpasswd", Run::of(Command::new(tools.join("python")).args(["-c", &hash])).succeeds());
        sandbox.write("password", PASSWORD);
        let settings = [
            "LISTEN_IP = '127.0.0.1'",
            "LISTEN_PORT = 0",
            "SSL_CERT = 'bmc.pem'",
            "SSL_KEY = 'bmc.key'",
            "AUTH_FILE = 'htpasswd'",
            "STATE_DIR = 'sushy'",
            &format!("FAKE_SYSTEMS = [{{'uuid': '{SYSTEM}', 'name': 'h2', 'power_state': 'On', 'nics': []}}]"),
        ];
        sandbox.write("sushy.conf", settings.map(|line| format!("SUSHY_EMULATOR_{line}\n")).concat());
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(tools.join("sushy-emulator")).args([
            "--fake",
            "--config",
            "sushy.conf",
        ]);
        let log = File::create(sandbox.path("sushy.log")).unwrap();
        let process = Running::start(command.current_dir(sandbox.path("")).stdout(Stdio::null()).stderr(log));
        let url = wait_for("the emulator", || {
            Some(sandbox.read("sushy.log").split_once("Running on ")?.1.split_once('\n')?.0.to_owned())
        });
        Self { sandbox, url, _process: process }
    }

    fn is(&self, state: &str) -> bool {
        let (client, base) =
            plimsoll_http::client(&self.url, Some(&self.sandbox.path("ca.pem")), Duration::from_secs(60)).unwrap();
        let request = client.get(base.join(&format!("/redfish/v1/Systems/{SYSTEM}")).unwrap());
        request.basic_auth("admin", Some(PASSWORD)).send().unwrap().json::<Value>().unwrap()["PowerState"] == state
    }

    /// Runs a command, and calls `effect` once the emulator has reached `state`.
    fn during(&self, line: &str, state: &str, effect: impl FnOnce()) -> Run {
        thread::scope(|scope| {
            let run = scope.spawn(|| self.sandbox.run(line));
            let reached = wait_for(state, || {
                thread::sleep(Duration::from_millis(400));
                self.is(state).then_some(true).or(run.is_finished().then_some(false))
            });
            reached.then(effect);
            run.join().unwrap()
        })
    }
}

/// Each host lets its VMs use 1.5 cores: room for two idle guests, but not for two that spin.
fn describe(sandbox: &Sandbox, lab: &Lab, agents: &[Agent], bmc: &Bmc) {
    let mut file = "spare_hosts = 0\nrules.cooldown_minutes = 0\n".to_owned();
    // Both daemons report this machine's name. The guests' only disk is a read-only floppy, which both can see.
    file += "acting.runs_on = 'h1'\nlibvirt = { shared_storage = ['/tmp'], migrate_flags = ['--unsafe'] }\n";
    for (host, agent) in lab.hosts.iter().zip(agents) {
        writeln!(file, "[[host]]\nname = '{}'\ncores = 1.5\nboot_minutes = 0.1", host.name()).unwrap();
        writeln!(file, "libvirt = {{ uri = '{}', migrate_uri = '{}' }}", host.uri(), host.migration_uri()).unwrap();
        writeln!(file, "agent = {{ url = '{}', token_file = {:?} }}", agent.url(), agent.token_file()).unwrap();
    }
    let login = "username = 'admin'\npassword_file = 'password'\nca_file = 'ca.pem'";
    sandbox.write("cluster.toml", format!("{file}[host.power]\ndriver = 'redfish'\nurl = '{}'\n{login}\n", bmc.url));
}

/// Plans until the plan has a step that reads `step`, and returns what it printed.
fn plan_until(sandbox: &Sandbox, step: &str) -> String {
    wait_for(step, || {
        thread::sleep(Duration::from_secs(1));
        let printed = sandbox.run("plan --cluster cluster.toml -o plan.json").succeeds();
        eprintln!("{printed}");
        printed.contains(step).then_some(printed)
    })
}

/// An agent that starts with twenty idle minutes of its guest's past, so that it has a model at once.
fn seeded_agent(host: &Host, guest: &str) -> Agent {
    let keys = "step = '1s'\nhorizon = '3s'\nfit_after = '5m'\ncores = 1.5\nown_load = 0";
    let mut agent = Agent::configure(&host.pid_dir(), keys);
    let now = Timestamp::now().as_second();
    let row = |ago: i64| {
        format!("{},{guest},{}\n", Timestamp::from_second(now - ago).unwrap(), (ago * ago % 19 + 5) as f64 / 1e3)
    };
    agent.folder.write("past.csv", "time,vm,cores\n".to_owned() + &(1..1200).rev().map(row).collect::<String>());
    agent.run("seed past.csv --step 1s").succeeds();
    agent.start();
    agent
}

#[test]
#[ignore = "needs root, libvirt and QEMU, OpenSSL"]
fn an_idle_host_sleeps_until_rising_risk_wakes_it_to_relieve_the_other() {
    let (sandbox, mut lab) = (Sandbox::new(), Lab::start(2));
    let bmc = Bmc::start(&sandbox);
    let names = ["web", "db 2"];
    let ids = [0, 1].map(|host| lab.hosts[host].start_guest(names[host], 1, Load::Idle));
    let agents = [0, 1].map(|host| seeded_agent(&lab.hosts[host], names[host]));
    let model = |host: usize, vm: usize| agents[host].client().vm(&ids[vm], None).unwrap()?.fitted;
    let models = [0, 1].map(|vm| wait_for("a model", || model(vm, vm)));
    describe(&sandbox, &lab, &agents, &bmc);

    // Night. The first `apply` is killed as its guest begins to migrate.
    says(&plan_until(&sandbox, "switch off h2"), &["1. move db 2 from h2 to h1", "16 MiB"]);
    let first = Running::start(apply_through(&sandbox, UNTIL_KILLED).stdout(Stdio::null()));
    wait_for("the migration", || sandbox.path("begun").exists().then_some(()));
    drop(first);
    sandbox.write("killed", "");
    let printed = bmc.during("apply plan.json --yes", "Off", || lab.hosts[1].stop_daemon()).succeeds();
    says(&printed, &["h2 is off"]);
    assert_eq!(lab.hosts[0].guests(), ["db 2", "web"]);
    assert_eq!(model(0, 1).as_ref(), Some(&models[1]));
    assert!(agents[0].client().vm(&ids[1], None).unwrap().unwrap().samples.len() > 1100);

    // The BMC is trusted only with its own CA and the right password.
    let cluster = sandbox.read("cluster.toml");
    for (from, to, cause) in [("ca.pem", "other.pem", "invalid peer certificate"), ("'admin'", "'nobody'", "HTTP 401")]
    {
        let copy = cluster.replace(from, to).replace("acting.runs_on", "acting.state_dir = 'copy'\nacting.runs_on");
        sandbox.write("wrong.toml", copy);
        fs::create_dir_all(sandbox.path("copy")).unwrap();
        fs::copy(sandbox.path("cluster.state/state.json"), sandbox.path("copy/state.json")).unwrap();
        assert!(!sandbox.run("wake --cluster wrong.toml").fails_with(cause).contains(PASSWORD));
    }

    // Morning.
    ids.iter().for_each(|guest| lab.hosts[0].set_load(guest, Load::Spinning));
    says(&plan_until(&sandbox, "from h1 to h2: h1's risk falls"), &["1. wake h2"]);
    let pilot = "pilot --once --cluster cluster.toml --moves --power h2";
    // The pilot plans afresh, and a risk that has only just passed the limit may be under it again.
    let woken = wait_for("the wake", || {
        Some(bmc.during(pilot, "On", || lab.hosts[1].start_daemon())).filter(|run| run.code != Some(0) || bmc.is("On"))
    });
    assert_eq!(woken.code, Some(0), "{}", woken.stderr);
    assert_eq!([0, 1].map(|host| lab.hosts[host].guests().len()), [1, 1], "{}", woken.stderr);
    let moved = usize::from(lab.hosts[1].guests() == [names[1]]);
    assert_eq!(model(1, moved).as_ref(), Some(&models[moved]));
    // No definition stays behind, to start a second copy.
    assert_eq!(lab.hosts[0].virsh(&["list", "--all", "--name"]).trim(), names[1 - moved]);
}
