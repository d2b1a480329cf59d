//! A running `plimsoll agent` on a free loopback port, which sees only the guests in one folder of PID files.
//! It stops when dropped, or when the thread that started it ends.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use plimsoll_host::api::{Client, HostState};
use plimsoll_http::Secret;

use crate::{Run, Sandbox, binary, wait_for};

const TOKEN: &str = "a-token-for-tests-only";

/// An agent's folder and, while it runs, its process.
pub struct Agent {
    /// Holds `agent.toml`, `token`, `log` and `state`.
    pub folder: Sandbox,
    process: Option<Child>,
    url: String,
}

impl Agent {
    /// Writes the configuration of an agent that is not running yet. `keys` are added to it, and should set `step`.
    pub fn configure(pid_dir: &Path, keys: &str) -> Self {
        let folder = Sandbox::new();
        folder.write("token", TOKEN);
        let own = "state_dir = 'state'\nlisten = '127.0.0.1:0'\ntoken_file = 'token'\ntimezone = 'UTC'";
        folder.write("agent.toml", format!("pid_dirs = ['{}']\n{own}\n{keys}\n", pid_dir.display()));
        Self { folder, process: None, url: String::new() }
    }

    /// Configures an agent and starts it.
    pub fn running(pid_dir: &Path, keys: &str) -> Self {
        let mut agent = Self::configure(pid_dir, keys);
        agent.start();
        agent
    }

    /// Starts the agent, each time on a new port, and waits until it listens.
    pub fn start(&mut self) {
        self.start_under(&[]);
    }

    /// Starts it through a `wrapper` that ends by executing its remaining arguments.
    pub fn start_under(&mut self, wrapper: &[&str]) {
        assert!(self.process.is_none(), "the agent is running");
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).args(wrapper).arg(binary("plimsoll"));
        command.args(["agent", "--config", "agent.toml"]).current_dir(self.folder.path("")).env_remove("PLIMSOLL_LOG");
        let log = File::create(self.folder.path("log")).unwrap();
        let process = self.process.insert(command.stdin(Stdio::null()).stderr(log).spawn().expect("setpriv"));
        self.url = wait_for("the agent to listen", || {
            let log = self.folder.read("log");
            assert_eq!(process.try_wait().unwrap(), None, "the agent has ended:\n{}", self.folder.read("log"));
            Some(log.split_once("listening on ")?.1.split_once(' ')?.0.to_owned())
        });
    }

    /// Sends `signal`, such as `TERM` or `KILL`, and waits for the agent to end.
    pub fn stop(&mut self, signal: &str) -> ExitStatus {
        let mut process = self.process.take().expect("the agent is running");
        Run::of(Command::new("sh").args(["-c", "kill -s $0 $1", signal, &process.id().to_string()])).succeeds();
        wait_for("the agent to end", || process.try_wait().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the agent is running").id()
    }

    /// The base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.path("token")
    }

    /// A client that has the token.
    pub fn client(&self) -> Client {
        Client::new(&self.url, Some(Secret::from_file(&self.token_file()).unwrap()), None).unwrap()
    }

    /// Runs another `plimsoll` command with this agent's configuration.
    pub fn run(&self, line: &str) -> Run {
        self.folder.run(&format!("{line} --config agent.toml"))
    }

    /// The first state of the host for which `holds` is true.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&HostState) -> bool) -> HostState {
        let client = self.client();
        wait_for(what, || {
            std::thread::sleep(std::time::Duration::from_millis(80));
            Some(client.host().unwrap()).filter(&holds)
        })
    }

    /// The status and body of `GET path`, without the token.
    pub fn get(&self, path: &str) -> (u16, String) {
        let (http, base) = plimsoll_http::client(&self.url, None, std::time::Duration::from_secs(60)).unwrap();
        let response = http.get(base.join(path).unwrap()).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the agent's log:\n{}", fs::read_to_string(self.folder.path("log")).unwrap_or_default());
        }
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// Idle processes with a guest's command line, for tests that are not about measuring. They end with the test.
pub struct StandIns {
    folder: Sandbox,
    processes: Vec<Child>,
}

impl StandIns {
    /// Their ids are `qemu/100`, `qemu/101` and so on.
    pub fn named(names: &[&str]) -> Self {
        let folder = Sandbox::new();
        let start = |(name, id): (&&str, u32)| {
            let mut command = Command::new("sh");
            command.arg0("qemu-stand-in").args(["-c", "read -r _", "sh", "-id", &id.to_string(), "-name", name]);
            let process = command.stdin(Stdio::piped()).spawn().unwrap();
            folder.write(&format!("{id}.pid"), format!("{}\n", process.id()));
            process
        };
        Self { processes: names.iter().zip(100..).map(start).collect(), folder }
    }

    pub fn pid_dir(&self) -> PathBuf {
        self.folder.path("")
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        // Waiting closes their input first.
        self.processes.iter_mut().for_each(|process| drop(process.wait()));
    }
}
