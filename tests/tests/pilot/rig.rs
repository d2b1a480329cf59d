//! A running pilot, and a mock cluster whose Proxmox remembers a day of each guest.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_tests::{Run, Sandbox, wait_for};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::mock::{Pve, Site};
use crate::server::{Running, Server};

pub(crate) const READING: &str = "reading-0123456789abcdef";
pub(crate) const ACTING: &str = "acting-0123456789abcdef";
pub(crate) const SCRIPT: &str = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)>";

/// A pilot that gets SIGKILL when this is dropped.
pub(crate) struct Pilot<'a> {
    sandbox: &'a Sandbox,
    pub(crate) url: String,
    reading: String,
    _process: Running,
}

impl<'a> Pilot<'a> {
    /// On `cluster.toml`, with both tokens.
    pub(crate) fn start(sandbox: &'a Sandbox, flags: &str) -> Self {
        sandbox.write("reading", READING);
        sandbox.write("acting", ACTING);
        let listen = if flags.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let line =
            format!("pilot --cluster cluster.toml --token-file reading --act-token-file acting {listen} {flags}");
        Self::run(sandbox, &line)
    }

    /// Runs a command that names its console.
    pub(crate) fn run(sandbox: &'a Sandbox, line: &str) -> Self {
        let log = File::create(sandbox.path("pilot.log")).unwrap();
        let mut command = sandbox.command();
        command.args(line.split_whitespace()).env("TMPDIR", sandbox.path(""));
        let mut process = Running::start(command.stdout(log.try_clone().unwrap()).stderr(log));
        let url = wait_for("the console", || {
            let log = sandbox.read("pilot.log");
            assert!(process.0.try_wait().unwrap().is_none(), "{log}");
            Some(log.split_once("console at ")?.1.split_once("/\n")?.0.replace("0.0.0.0", "127.0.0.1"))
        });
        let own = || Some(sandbox.read("pilot.log").split_once("#token=")?.1.split_once('\n')?.0.to_owned());
        let makes_its_own = line.starts_with("pilot") && !line.contains(" --token-file");
        let reading = if makes_its_own { wait_for("the link", own) } else { READING.into() };
        Self { sandbox, url, reading, _process: process }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let ca = Some(self.sandbox.path("ca.pem")).filter(|_| self.url.starts_with("https"));
        let (client, base) = plimsoll_http::client(&self.url, ca.as_deref(), Duration::from_secs(60)).unwrap();
        client.request(method, base.join(path).unwrap())
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path)
            .bearer_auth(&self.reading)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .unwrap()
    }

    /// Asks as ana, with the acting token.
    pub(crate) fn post(&self, path: &str) -> (u16, Value) {
        let request = self.request(Method::POST, path).bearer_auth(ACTING).json(&json!({"by": "ana"}));
        request.send().map(|reply| (reply.status().as_u16(), reply.json().unwrap())).unwrap()
    }

    /// The first status of which `holds` is true.
    #[track_caller]
    pub(crate) fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || {
            std::thread::sleep(Duration::from_millis(100));
            Some(self.get("/v1/status")).filter(&holds)
        })
    }

    /// The notice with this cause, once there is one.
    #[track_caller]
    pub(crate) fn notice(&self, cause: &str) -> Value {
        let find =
            |status: &Value| status["attention"].as_array().unwrap().iter().find(|it| it["cause"] == cause).cloned();
        find(&self.until(cause, |status| find(status).is_some())).unwrap()
    }

    pub(crate) fn metrics(&self) -> String {
        self.request(Method::GET, "/metrics").bearer_auth(&self.reading).send().unwrap().text().unwrap()
    }

    /// The id of the plan, once it has come to this stage.
    #[track_caller]
    pub(crate) fn plan(&self, stage: &str) -> String {
        self.until(stage, |status| status["plan"]["stage"] == stage)["plan"]["id"].as_str().unwrap().to_owned()
    }
}

impl Drop for Pilot<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.sandbox.path("pilot.log")).unwrap_or_default());
        }
    }
}

/// A webhook's receiver, whose address is in the file `hook`.
pub(crate) struct Receiver(Arc<Mutex<String>>, #[allow(dead_code, reason = "it serves while it is kept")] Server);

impl Receiver {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        let heard = Arc::new(Mutex::new(String::new()));
        let told = Arc::clone(&heard);
        let server = Server::start(move |call| {
            told.lock().unwrap().push_str(serde_json::from_str::<Value>(&call.body).unwrap()["text"].as_str().unwrap());
            (200, json!("ok"))
        });
        sandbox.write("hook", format!("{}/hooks/secret", server.url()));
        Self(heard, server)
    }

    #[track_caller]
    pub(crate) fn hears(&self, news: &str) {
        wait_for(news, || self.0.lock().unwrap().contains(news).then_some(()));
    }
}

/// Rows of `rrddata`, as Proxmox 9 gives them, of a guest with 8 vCPUs and a steady load.
pub(crate) fn rrddata(cores: f64, step: i64, rows: i64) -> Value {
    let last = Timestamp::now().as_second() / step;
    let row = |ago: i64| {
        let cpu = (cores + (ago * ago % 23) as f64 / 200.0) / 8.0;
        json!({"time": (last - ago) * step, "cpu": cpu, "maxcpu": 8, "maxmem": 4_u64 << 30, "memhost": 2_u64 << 30})
    };
    (0..rows).rev().map(row).collect()
}

/// A mock with these guests, each of which has had its load for seven hours.
pub(crate) fn cluster(nodes: usize, vms: &[(&str, &str, f64)]) -> Site {
    let plain: Vec<_> = (0..vms.len()).map(|at| format!("vm{at}")).collect();
    let renamed: Vec<_> = vms.iter().zip(&plain).map(|(&(_, node, load), name)| (&**name, node, load)).collect();
    let site = Site::new(Pve::new(nodes, &renamed));
    for (&(name, node, load), id) in vms.iter().zip(100..) {
        let mut pve = site.pve();
        pve.vms.get_mut(&id).unwrap().name = name.into();
        pve.canned.insert(format!("nodes/{node}/qemu/{id}/rrddata"), rrddata(load, 60, 420));
    }
    site
}

/// Two busy guests on `pve1`, which has room for one.
pub(crate) fn crowded() -> Site {
    cluster(3, &[("web", "pve1", 6.5), (SCRIPT, "pve1", 6.5), ("mail", "pve2", 0.5)])
}

/// Writes `ca.pem`, and `server.pem` and `server.key` for 127.0.0.1.
pub(crate) fn certify(sandbox: &Sandbox) {
    let signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("server", signed)] {
        let line = format!("-subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        let mut command = Command::new("openssl");
        command.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' '));
        Run::of(command.args(line.split_whitespace()).current_dir(sandbox.path("")).stdin(Stdio::null())).succeeds();
    }
}
