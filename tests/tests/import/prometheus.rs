//! Imports from a real Prometheus, backfilled with what each exporter would have reported.

use std::fmt::Write;
use std::ops::Range;
use std::process::Command;

use plimsoll_tests::prometheus::{Prometheus, Setup};
use plimsoll_tests::{Run, Sandbox, plimsoll};

use crate::Written;

/// 2024-03-01T00:00:00Z
const START: i64 = 1_709_251_200;
const DAY: i64 = 86_400;
const NOON: i64 = DAY / 2;

/// The samples of a backfill.
#[derive(Default)]
struct Scrapes(String);

impl Scrapes {
    /// One series, scraped every `interval` of the seconds after [`START`].
    fn add(&mut self, series: &str, seconds: Range<i64>, interval: usize, value: impl Fn(i64) -> f64) {
        for second in seconds.step_by(interval) {
            writeln!(self.0, "{series} {} {}", value(second), START + second).unwrap();
        }
    }

    /// A domain of 4 vCPUs and 8 GiB, with its CPU time and each vCPU's delay.
    fn domain(&mut self, labels: &str, seconds: Range<i64>, time: impl Fn(i64) -> f64, delay: Option<f64>) {
        self.add(&format!("libvirt_domain_info_cpu_time_seconds_total{{{labels}}}"), seconds.clone(), 60, time);
        self.add(&format!("libvirt_domain_info_virtual_cpus{{{labels}}}"), seconds.clone(), 60, |_| 4.0);
        self.add(&format!("libvirt_domain_info_maximum_memory_bytes{{{labels}}}"), seconds.clone(), 60, |_| {
            8f64 * 1024f64.powi(3)
        });
        let resident = format!("libvirt_domain_memory_stats_rss_bytes{{{labels}}}");
        self.add(&resident, seconds.clone(), 60, |_| f64::from(1 << 29));
        for (vcpu, rate) in (0..4).filter_map(|vcpu| Some((vcpu, delay?))) {
            let series = format!("libvirt_domain_vcpu_delay_seconds_total{{{labels},vcpu=\"{vcpu}\"}}");
            self.add(&series, seconds.clone(), 60, |second| rate * second as f64);
        }
    }

    /// A Proxmox guest under one target, listed throughout `seconds` and running from `started` on.
    fn guest(&mut self, labels: &str, listing: &str, seconds: Range<i64>, started: i64, ratio: f64, vcpus: f64) {
        self.add(&format!("pve_guest_info{{{labels},{listing}}}"), seconds.clone(), 60, |_| 1.0);
        let values = [("cpu_usage_ratio", ratio), ("up", 1.0), ("memory_usage_bytes", f64::from(1 << 30))];
        for (metric, value) in values {
            self.add(
                &format!("pve_{metric}{{{labels}}}"),
                seconds.clone(),
                60,
                |at| if at < started { 0.0 } else { value },
            );
        }
        self.add(&format!("pve_cpu_usage_limit{{{labels}}}"), seconds, 60, |_| vcpus);
    }

    fn serve(&self) -> Prometheus {
        Prometheus::start(&Setup { history: &self.0, ..Setup::default() })
    }
}

fn import(server: &Prometheus, until: &str, flags: &[&str]) -> Run {
    Run::of(plimsoll().args(["import", server.url(), "-o", "-", "--from", "2024-03-01", "--until", until]).args(flags))
}

#[test]
#[ignore = "needs Prometheus"]
fn forty_days_arrive_whole_across_the_point_limit() {
    // Step n uses n % 7 halves of a core, and there is only one scrape in each step.
    let steps = 40 * 288;
    let total =
        |second: i64| (0..=second / 300 % 7).sum::<i64>() as f64 * 150.0 + (second / 2100) as f64 * 21.0 * 150.0;
    let mut scrapes = Scrapes::default();
    let series = "libvirt_domain_info_cpu_time_seconds_total{domain=\"web\",instance=\"h1:9177\"}";
    scrapes.add(series, 0..steps * 300 + 1, 300, |second| 1.0 + total(second));
    let trace = Written::parse(&import(&scrapes.serve(), "2024-05-01", &[]).succeeds());
    let expected: Vec<String> = (1..=steps).map(|step| ((step % 7) as f64 / 2.0).to_string()).collect();
    assert!(steps > 11_000 && trace.cells("web", "cores") == expected);
    assert_eq!(trace.rows[0][..], ["2024-03-01T00:05:00Z", "web", "0.5", "h1"]);
}

#[test]
#[ignore = "needs Prometheus"]
fn libvirt_counters_become_cores_and_ready() {
    let mut scrapes = Scrapes::default();
    let cores = |cores: f64| move |second| 1.0 + cores * second as f64;
    let mut domain = |job: &str, name: &str, host: &str, seconds, time: &dyn Fn(i64) -> f64, delay| {
        scrapes.domain(&format!("job=\"{job}\",domain=\"{name}\",instance=\"{host}:9177\""), seconds, time, delay);
    };
    // Four vCPUs whose delay grows by 60 s in 300 s.
    domain("a", "waits", "h1", 0..3601, &cores(1.5), Some(0.05));
    domain("b", "waits", "h1", 7..3601, &cores(1.5), Some(0.05));
    domain("a", "no-delay", "h1", 0..3601, &cores(0.25), None);
    domain("a", "stopped", "h1", 0..3601, &|_| 0.0, None);
    domain("a", "moves", "h1", 0..1801, &|second| 1e6 + 2.0 * second as f64, None);
    domain("a", "moves", "h2", 1860..3601, &|second| 2.0 * (second - 1850) as f64, None);
    domain("a", "restarts", "h1", 0..3601, &|second| (if second < 1000 { 1e6 } else { 0.0 }) + second as f64, None);
    domain("old-time", "old", "h1", 0..3601, &cores(1e9), None);
    domain("old-delay", "old", "h1", 0..3601, &cores(1.0), Some(1e9));
    domain("twins", "twin", "h1", 0..3601, &cores(1.0), None);
    domain("twins", "twin", "h2", 0..3601, &cores(3.0), None);
    let server = scrapes.serve();
    let import = |flags: &[&str]| import(&server, "2024-03-01 01:01", flags);

    let trace = Written::parse(&import(&["--preset", "libvirt", "--match", "job=~'a|b'"]).succeeds());
    trace.assert_usage("waits", 12, 18.0);
    assert_eq!(["ready", "vcpus", "memory_gib"].map(|column| trace.runs("waits", column)), [["5"], ["4"], ["8"]]);
    assert_eq!(trace.runs("waits", "memory_used_gib"), ["0.5"]);
    assert_eq!(trace.runs("no-delay", "ready"), [""]);
    assert!(trace.cells("stopped", "cores").is_empty());
    trace.assert_usage("moves", 11, 22.0);
    assert_eq!(trace.runs("moves", "host"), ["h1", "h2"]);
    trace.assert_usage("restarts", 11, 11.0);

    import(&["--match", "job='old-time'"]).fails_with("its units are not seconds");
    import(&["--match", "job='old-delay'"]).fails_with("--without-ready");
    Written::parse(&import(&["--match", "job='old-delay'", "--without-ready"]).succeeds())
        .assert_usage("old", 12, 12.0);
    import(&["--match", "job='twins'"]).fails_with("several series disagree about VM \"twin\"");
    import(&["--match", "job='none'"]).fails_with("your own --query");

    let own = |job: &str, more: &[&str]| {
        let query = format!("rate(libvirt_domain_info_cpu_time_seconds_total{{job='{job}'}}[5m])");
        import(&[&["--query", &query, "--unit", "cores"], more].concat())
    };
    own("old-time", &[]).fails_with("the units are wrong");
    own("old-time", &["--vm-label", "guest"]).fails_with("no label \"guest\"");
    Written::parse(&own("old-time", &["--scale", "1e-9"]).succeeds()).assert_usage("old", 12, 12.0);
    own("a'(", &[]).fails_with("parse error");
}

#[test]
#[ignore = "needs Prometheus"]
fn three_proxmox_targets_give_one_vm_with_one_history() {
    let mut scrapes = Scrapes::default();
    for target in 0..3 {
        let mut add = |metric: &str, labels: &str, seconds: Range<i64>, value: f64| {
            let series = format!("{metric}{{instance=\"pve{target}\",{labels}}}");
            scrapes.add(&series, seconds.start + target * 20..seconds.end, 120, |_| value);
        };
        let (vm, off, node) = ("id=\"qemu/100\"", "id=\"qemu/101\"", "id=\"node/pve1\"");
        for (id, ratio, limit, up) in [(vm, 0.25, 8.0, 1.0), (off, 0.0, 2.0, 0.0), (node, 0.5, 48.0, 1.0)] {
            add("pve_cpu_usage_ratio", id, 0..DAY, ratio);
            add("pve_cpu_usage_limit", id, 0..DAY, limit);
            add("pve_up", id, 0..DAY, up);
        }
        add("pve_guest_info", &format!("{vm},name=\"web\",node=\"pve1\""), 0..NOON, 1.0);
        add("pve_guest_info", &format!("{vm},name=\"web\",node=\"pve2\""), NOON..DAY, 1.0);
    }
    let sandbox = Sandbox::new();
    let cluster = sandbox.path("c.toml");
    let run = import(&scrapes.serve(), "2024-03-02", &["--write-cluster", cluster.to_str().unwrap()]);
    let trace = Written::parse(&run.succeeds());
    assert_eq!(
        (trace.rows.len(), trace.runs("web", "cores"), trace.runs("web", "id")),
        (288, vec!["2"], vec!["qemu/100"])
    );
    assert_eq!(trace.cells("web", "host"), [["pve1"; 144], ["pve2"; 144]].concat());
    assert!(sandbox.read("c.toml").contains("name = \"pve1\"\ncores = 24"));
}

#[test]
#[ignore = "needs Prometheus"]
fn proxmox_guests_are_kept_and_never_mixed_up() {
    const HOUR: i64 = 3600;
    let mut scrapes = Scrapes::default();
    let mut guest = |target: &str, id: &str, name: &str, node: &str, hours: Range<i64>, started, ratio, vcpus| {
        let (labels, listing) =
            (format!("instance=\"{target}\",id=\"{id}\""), format!("name=\"{name}\",node=\"{node}\""));
        scrapes.guest(&labels, &listing, hours.start * HOUR..hours.end * HOUR, started * HOUR, ratio, vcpus);
    };
    guest("a", "lxc/200", "pg", "pve1", 0..6, 0, 0.5, 4.0);
    guest("a", "qemu/161", "destroyed", "pve1", 0..2, 0, 0.25, 2.0);
    guest("a", "qemu/161", "unrelated", "pve1", 4..6, 0, 0.5, 2.0);
    guest("a", "qemu/162", "before", "pve1", 0..2, 0, 0.25, 2.0);
    guest("a", "qemu/162", "renamed-while-off", "pve1", 2..6, 4, 0.25, 2.0);
    guest("a", "qemu/100", "fw", "pve1", 0..6, 0, 0.25, 2.0);
    guest("like-a", "qemu/100", "fw", "pve1", 0..6, 0, 0.25, 2.0);
    guest("other-node", "qemu/100", "fw", "pve-b", 3..6, 0, 0.25, 2.0);
    guest("other-size", "qemu/100", "fw", "pve1", 0..6, 0, 0.25, 8.0);
    guest("other-load", "qemu/100", "fw", "pve1", 0..6, 0, 0.75, 2.0);
    guest("elsewhere", "qemu/900", "far", "pve9", 0..6, 0, 0.25, 2.0);
    for (target, node) in [("a", "pve1"), ("elsewhere", "pve9")] {
        scrapes.add(&format!("pve_cpu_usage_limit{{instance=\"{target}\",id=\"node/{node}\"}}"), 0..HOUR, 60, |_| 16.0);
    }
    let server = scrapes.serve();
    let import = |targets: &str| import(&server, "2024-03-01 06:00", &["--match", &format!("instance=~'{targets}'")]);

    let run = import("a");
    assert!(
        run.stderr.contains("qemu/161 was destroyed until") && !run.stderr.contains("several clusters"),
        "{}",
        run.stderr
    );
    let trace = Written::parse(&run.succeeds());
    assert_eq!(["id", "cores", "memory_used_gib"].map(|column| trace.runs("pg", column)), [["lxc/200"], ["2"], ["1"]]);
    assert_eq!([trace.runs("destroyed", "cores"), trace.runs("unrelated", "cores")], [["0.5"], ["1"]]);
    assert!(trace.cells("before", "cores").is_empty() && trace.cells("renamed-while-off", "cores").len() >= 48);
    for other in ["other-node", "other-size"] {
        import(&format!("a|{other}")).fails_with("two clusters seem to use this number");
    }
    // One guest among several whose load differs is an accident of when it is scraped.
    import("a|other-load").succeeds();
    import("like-a|other-load").fails_with("two clusters");
    assert!(import("a|elsewhere").stderr.contains("several clusters are taken as one"));
}

#[test]
#[ignore = "needs Prometheus"]
fn the_agents_samples_keep_their_own_stamps() {
    // The agent samples each minute, and shows a step from 5 s after its end. Minute n uses n cores.
    let ended = |second: i64| (second - 5) / 60 * 60;
    let (host, mut scrapes) = ("host=\"h1\",instance=\"h1:9477\"", Scrapes::default());
    let mut add = |metric: &str, labels: &str, value: &dyn Fn(i64) -> f64| {
        scrapes.add(&format!("plimsoll_{metric}{{{host}{labels}}}"), 70..960, 15, value);
    };
    let vm = ",vm=\"web\",id=\"u-1\"";
    add("step_seconds", "", &|_| 60.0);
    add("last_step_timestamp_seconds", "", &|second| (START + ended(second)) as f64);
    add("vm_usage_cores", vm, &|second| (ended(second) / 60) as f64);
    add("vm_ready_ratio", vm, &|_| 0.025);
    add("vm_vcpus", vm, &|_| 16.0);
    add("vm_memory_used_bytes", vm, &|_| f64::from(1 << 29));
    // The host is busy with its own work at the end.
    add("host_capacity_cores", "", &|second| if second < 600 { 31.5 } else { 0.1 });
    let sandbox = Sandbox::new();
    let cluster = sandbox.path("c.toml");
    let run = import(&scrapes.serve(), "2024-03-02", &["--write-cluster", cluster.to_str().unwrap()]);
    let trace = Written::parse(&run.succeeds());
    assert!(sandbox.read("c.toml").contains("cores = 31.5"));
    assert_eq!(trace.cells("web", "cores"), ["3", "8", "13"]);
    assert_eq!(trace.rows[0][..], ["2024-03-01T00:05:00Z", "web", "3", "u-1", "h1", "16", "2.5", "0.5"]);
}

#[test]
#[ignore = "needs Prometheus, OpenSSL"]
fn a_private_ca_and_a_password_get_in_and_nothing_less_does() {
    let sandbox = Sandbox::new();
    let server_key = "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
                      -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for arguments in
        ["-subj /CN=ca -keyout ca.key -out ca.pem", "-subj /CN=other -keyout other.key -out other.pem", server_key]
    {
        let line = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {arguments}");
        Run::of(Command::new("openssl").args(line.split(' ')).current_dir(sandbox.path(""))).succeeds();
    }
    let hunter2 = "$2b$04$8N8F8SXvTEFcORGLn191juz09bvlvpJovJ0aXmGWlGDLcegdbkH8K";
    let (cert, key) = (sandbox.path("cert.pem"), sandbox.path("key.pem"));
    let web_config =
        format!("tls_server_config: {{cert_file: {cert:?}, key_file: {key:?}}}\nbasic_auth_users: {{me: '{hunter2}'}}");
    let mut scrapes = Scrapes::default();
    scrapes.add("load{vm=\"web\"}", 0..601, 300, |_| 1.5);
    let server = Prometheus::start(&Setup { web_config: &web_config, history: &scrapes.0, ..Setup::default() });
    let line = format!("import {}/graph -o - --until 2024-03-01T00:11 --query load --unit cores", server.url());
    sandbox.write("right", "hunter2\n");
    sandbox.write("wrong", "hunter3\n");

    sandbox.run(&format!("{line} --ca-file other.pem")).fails_with("--ca-file");
    sandbox.run(&format!("{line} --ca-file ca.pem")).fails_with("--password-file");
    let line = format!("{line} --ca-file ca.pem --user me");
    assert!(
        !sandbox.run(&format!("{line} --password-file wrong")).fails_with("check the credentials").contains("hunter")
    );
    let from_file = sandbox.run(&format!("{line} --password-file right")).succeeds();
    Written::parse(&from_file).assert_usage("web", 3, 4.5);
    let from_environment =
        Run::of(sandbox.command().args(line.split(' ')).env("PLIMSOLL_PROMETHEUS_PASSWORD", "hunter2"));
    assert_eq!(from_environment.succeeds(), from_file);
}
