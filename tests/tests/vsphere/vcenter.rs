//! The simulator of `tests/vcenter`, and an operator's folder beside it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use plimsoll_http::Trust;
use plimsoll_tests::{Sandbox, root};
use serde_json::{Value, json};

pub(crate) const PASSWORD: &str = "p&ss<word";

pub(crate) struct Vcenter {
    pub(crate) sandbox: Sandbox,
    pub(crate) url: String,
    pub(crate) fingerprint: String,
    process: Child,
}

/// A VM of 4 vCPUs and 8 GiB, with a nearly steady load.
pub(crate) fn vm(name: &str, host: usize, cores: f64) -> Value {
    json!({"Name": name, "Host": host, "Vcpus": 4, "Mib": 8192, "Cores": [cores, cores * 1.02, cores * 0.99]})
}

/// `east` and `west`, of four hosts and twelve VMs each. DRS is automatic in `west`.
pub(crate) fn two_clusters() -> Vcenter {
    let vms = |cluster: &str| Value::from_iter((0..12).map(|n| vm(&format!("{cluster}-vm{n}"), n % 2, 1.0)));
    let east = json!({"Name": "east", "Vms": vms("east"), "Apart": ["east-vm0", "east-vm1"], "Bound": ["east-vm2"]});
    Vcenter::start(4, json!([east, {"Name": "west", "Automatic": true, "Vms": vms("west")}]))
}

impl Vcenter {
    pub(crate) fn start(hosts: usize, clusters: Value) -> Self {
        let sandbox = Sandbox::new();
        let mut command = Command::new(root().join("target/vcenter/vcenter"));
        command.env("TMPDIR", sandbox.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().expect("the simulator, which `cargo xtask test vsphere` builds");
        writeln!(process.stdin.as_mut().unwrap(), "{}", json!({"Hosts": hosts, "Clusters": clusters})).unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let (url, fingerprint) = line.split_once(' ').unwrap();
        sandbox.write("vcenter.password", PASSWORD);
        Self { sandbox, url: url.into(), fingerprint: fingerprint.into(), process }
    }

    /// Writes `cluster.toml`. The account `reader` may only read.
    pub(crate) fn init(self, user: &str) -> Self {
        let account = format!("--user {user} --password-file vcenter.password --fingerprint {}", self.fingerprint);
        self.sandbox.run(&format!("init {} {account}", self.url)).succeeds();
        self.sandbox.write("cluster.toml", self.sandbox.read("cluster.toml") + "[acting]\nsettle_seconds = 0.5\n");
        self
    }

    /// Sets fields of the simulator's `Control`, and returns all of them.
    pub(crate) fn control(&self, fields: Value) -> Value {
        let trust = Trust { ca_file: None, pins: &[self.fingerprint.parse().unwrap()] };
        let (client, url) = plimsoll_http::client_with(&self.url, trust, Duration::from_secs(120)).unwrap();
        client.post(url.join("control").unwrap()).json(&fields).send().unwrap().json().unwrap()
    }

    pub(crate) fn changes(&self) -> Vec<String> {
        serde_json::from_value::<Option<_>>(self.control(json!({}))["Changes"].take()).unwrap().unwrap_or_default()
    }
}

impl Drop for Vcenter {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
