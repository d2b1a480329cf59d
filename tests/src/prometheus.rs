//! A real Prometheus server on a free loopback port, with its data in a temporary folder. It stops when dropped.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use crate::{Run, Sandbox, wait_for};

/// What a server starts with. Empty parts are left out.
#[derive(Default)]
pub struct Setup<'a> {
    /// The text of `prometheus.yml`.
    pub config: &'a str,
    /// The text of the web configuration: TLS and basic authentication.
    pub web_config: &'a str,
    /// Samples to backfill, as lines of `series{labels} value seconds`, each series in order of time.
    pub history: &'a str,
}

/// A running server.
pub struct Prometheus {
    child: Child,
    url: String,
    folder: Sandbox,
}

/// Runs `promtool`.
pub fn promtool(arguments: &[&str]) -> Run {
    Run::of(Command::new("promtool").args(arguments))
}

impl Prometheus {
    /// A server that scrapes `target` (`127.0.0.1:PORT`) every second, as the job `plimsoll`.
    pub fn scraping(target: &str) -> Self {
        let job = format!("{{job_name: plimsoll, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}");
        Self::start(&Setup { config: &format!("scrape_configs: [{job}]"), ..Setup::default() })
    }

    /// Starts a server, and waits until it answers queries.
    pub fn start(setup: &Setup) -> Self {
        let folder = Sandbox::new();
        let data = folder.path("data");
        if !setup.history.is_empty() {
            let samples = folder.write("history.txt", format!("{}# EOF\n", setup.history));
            // promtool reads the whole input again for each block, so ask for few blocks.
            let backfill = ["tsdb", "create-blocks-from", "--max-block-duration=10000h", "openmetrics"];
            Run::of(Command::new("promtool").args(backfill).arg(samples).arg(&data)).succeeds();
        }
        let mut command = Command::new("prometheus");
        command.args(["--web.listen-address=127.0.0.1:0", "--storage.tsdb.retention.time=50y"]);
        command.arg("--storage.tsdb.path").arg(data);
        command.arg("--config.file").arg(folder.write("prometheus.yml", setup.config));
        if !setup.web_config.is_empty() {
            command.arg("--web.config.file").arg(folder.write("web.yml", setup.web_config));
        }
        let log = File::create(folder.path("log")).expect("the sandbox is writable");
        let child = command.stdin(Stdio::null()).stderr(log).spawn().expect("`cargo xtask test` installs prometheus");

        let mut server = Self { child, url: String::new(), folder };
        let port = wait_for("Prometheus to start", || server.port());
        let scheme = if setup.web_config.contains("tls_server_config") { "https" } else { "http" };
        server.url = format!("{scheme}://127.0.0.1:{port}");
        server
    }

    /// The port that the log names, once the log also says that the server is ready.
    fn port(&mut self) -> Option<u16> {
        let log = fs::read_to_string(self.folder.path("log")).ok()?;
        assert!(self.child.try_wait().is_ok_and(|status| status.is_none()), "Prometheus stopped:\n{log}");
        let (_, rest) = log.split_once("msg=\"Listening on\" address=127.0.0.1:")?;
        log.contains("Server is ready").then(|| rest.split_whitespace().next()?.parse().ok())?
    }

    /// The base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The present value of each series of `query`, after its labels as `promtool` prints them.
    pub fn query(&self, query: &str) -> Vec<(String, f64)> {
        let sample = |line: &str| {
            let (labels, rest) = line.rsplit_once(" => ")?;
            Some((labels.to_owned(), rest.split(' ').next()?.parse().ok()?))
        };
        promtool(&["query", "instant", &self.url, query]).succeeds().lines().filter_map(sample).collect()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // Either fails only if it has stopped already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
