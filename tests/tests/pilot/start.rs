//! From one address to a first plan and a trace, with no agent and no edit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use plimsoll_data::Cluster;
use plimsoll_http::{Access, Server, Tls};
use plimsoll_tests::{Sandbox, shared};
use serde_json::{Value, json};

use crate::mock::{SECRET, Site, says};
use crate::rig::{Pilot, certify, cluster, crowded, rrddata};

/// Takes the mock's own cluster file away, and returns its address.
fn bare(site: &Site) -> String {
    let url = site.sandbox.read("cluster.toml").parse::<Cluster>().unwrap().drivers["proxmox"]
        .text("url")
        .unwrap()
        .to_owned();
    std::fs::remove_file(site.sandbox.path("cluster.toml")).unwrap();
    url
}

#[test]
fn three_commands_lead_from_a_token_to_a_plan() {
    let site = crowded();
    let (sandbox, url) = (&site.sandbox, bare(&site));
    for (id, cores) in [(100, 7.8), (101, 7.8)] {
        site.pve().canned.insert(format!("nodes/pve1/qemu/{id}/rrddata"), rrddata(cores, 60, 420));
        site.pve().vms.get_mut(&id).unwrap().load = cores;
    }
    let asked = sandbox.run(&format!("init {url}"));
    says(&asked.stdout, &["pveum user token add plimsoll@pve read --privsep 1"]);
    asked.fails_with("--token-file");

    says(
        &sandbox.run(&format!("init {url}/#v1:0:18 --token-file token")).succeeds(),
        &["Hosts: 3", "Nothing was changed"],
    );
    let pilot = Pilot::start(sandbox, "");
    pilot.plan("advice");
    says(&sandbox.run("plan --cluster cluster.toml").succeeds(), &["from pve1 to", "pve1's risk falls"]);

    let written = sandbox.read("cluster.toml");
    let cluster: Cluster = written.parse().unwrap();
    assert!(
        cluster.hosts.iter().all(|host| (host.cores, host.threads_per_core) == (7.5, Some(2)) && host.power.is_none())
            && !written.contains(SECRET)
    );
    assert_eq!(site.changes(), [""; 0]);
    sandbox.run(&format!("init {url} --token-file token")).fails_with("may hold your edits");
    pilot.until("the status in the state folder", |_| {
        sandbox.run("status --cluster cluster.toml").succeeds().contains("(only advice)")
    });
    drop(pilot);
    says(&sandbox.run("status --cluster cluster.toml").succeeds(), &["No pilot is running"]);
}

#[test]
#[ignore = "needs OpenSSL"]
fn no_token_is_sent_until_the_certificate_is_confirmed() {
    let (sandbox, requests) = (Sandbox::new(), Arc::new(AtomicUsize::new(0)));
    certify(&sandbox);
    sandbox.write("token", format!("plimsoll@pve!read={SECRET}"));
    let tls = Some(Tls { certificate: sandbox.path("server.pem"), key: sandbox.path("server.key") });
    let server = Server::bind(&Access { listen: "127.0.0.1:0".parse().unwrap(), token: None, tls }).unwrap();
    let (url, counted) = (server.url(), Arc::clone(&requests));
    let count = move || std::future::ready(counted.fetch_add(1, Ordering::SeqCst).to_string());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(server.serve(Router::new().fallback(count)));

    let init = |flags: &str| sandbox.run(&format!("init {url} --token-file token {flags}"));
    let shown = init("").fails_with("the token was not sent");
    init(&format!("--fingerprint {}", "ab".repeat(32))).fails_with("fingerprint");
    assert_eq!(requests.load(Ordering::SeqCst), 0);
    let fingerprint = shown.lines().find(|line| line.matches(':').count() == 31).unwrap();
    for flags in [&format!("--fingerprint {fingerprint}"), "--ca-file ca.pem"] {
        init(flags).fails_with("unexpected reply");
        assert!(requests.swap(0, Ordering::SeqCst) > 0 && !sandbox.path("cluster.toml").exists());
    }
}

#[test]
fn import_joins_what_proxmox_keeps_with_what_the_pilot_has_stored() {
    let site = cluster(2, &[("web", "pve1", 2.0)]);
    let import = || {
        let run = site.sandbox.run("import cluster.toml -o out.csv --replace");
        let rows = site.sandbox.read("out.csv");
        (run.stderr.clone() + &run.succeeds(), rows.lines().count() - 1, rows)
    };
    let remember = |rows| site.pve().canned.insert("nodes/pve1/qemu/100/rrddata".into(), rows).unwrap();
    let fine = remember(rrddata(2.0, 1800, 48));
    let (said, count, _) = import();
    says(&said, &["the hypervisor's history", "hides bursts"]);
    assert_eq!(count, 48);

    let coarse = remember(fine);
    site.sandbox.run("pilot --cluster cluster.toml --once").succeeds();
    remember(coarse);
    let (said, count, rows) = import();
    says(&said, &["the pilot's history, the hypervisor's history", "means over 30m"]);
    says(&rows, &["memory_used_gib", "qemu/100", "pve1", ",2.0"]);
    let fine_rows = count - rows.matches(",1800,").count();
    assert!(count >= 288 && (83..=84).contains(&fine_rows), "{fine_rows} of {count}");
}

#[test]
fn import_keeps_the_step_of_each_row_after_an_upgrade() {
    let site = cluster(2, &[("web", "pve1", 2.0)]);
    let last = jiff::Timestamp::now().as_second() / 43_200 * 43_200;
    let row = |ago: i64, cpu: f64| json!({"time": last - ago, "cpu": cpu, "maxcpu": 8});
    // The old file's last row ends after the new file's first.
    let old = (1..=4).rev().map(|ago| row(ago * 43_200, 0.125));
    let new = (0..30).rev().map(|ago| row(ago * 1800, 0.25));
    site.pve().canned.insert("nodes/pve1/qemu/100/rrddata".into(), old.chain(new).collect());
    says(&site.sandbox.run("import cluster.toml -o out.csv").succeeds(), &["means over 12h"]);
    let rows = site.sandbox.read("out.csv");
    assert_eq!(["web,1,", "web,2,"].map(|cells| rows.matches(cells).count()), [90, 30], "{rows}");
}

#[test]
fn import_names_a_guest_without_history_and_keeps_the_others() {
    let site = cluster(2, &[("web", "pve1", 2.0), ("db", "pve2", 1.0)]);
    site.pve().canned.remove("nodes/pve2/qemu/101/rrddata").unwrap();
    says(&site.sandbox.run("import cluster.toml -o out.csv").succeeds(), &["cannot be read", "db (qemu/101)"]);
    assert!(site.sandbox.read("out.csv").contains("qemu/100"));
    site.pve().canned.clear();
    site.sandbox.run("import cluster.toml -o out.csv").fails_with("rrddata");
}

#[test]
fn a_trace_seeds_the_pilot_by_name() {
    let site = cluster(2, &[("vm0", "pve1", 2.0)]);
    site.pve().canned.clear();
    site.sandbox.run("pilot --cluster cluster.toml --once --history trace.csv").succeeds();
    site.sandbox.run("import cluster.toml -o out.csv").succeeds();
    assert_eq!(site.sandbox.read("out.csv").matches("qemu/100").count(), 600);
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_replies_give_each_guest_its_load_and_its_memory_on_the_host() {
    for (release, used) in [(8, Value::Null), (9, json!(7.046875))] {
        let path = shared(&format!("data/proxmox/pve{release}.json"));
        let recorded: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let site = cluster(5, &[("web", "pve1", 1.0)]);
        site.pve()
            .canned
            .insert("cluster/resources".into(), recorded["GET /cluster/resources"]["body"]["data"].clone());
        let pilot = Pilot::start(&site.sandbox, "");
        pilot.until("a reading", |status| !status["measured"].is_null());
        let figures = |name| {
            let vm = &pilot.get(&format!("/v1/vms?q={name}"))["vms"][0];
            ((vm["demand_cores"].as_f64().unwrap() * 1000.0).round(), vm["used_gib"].clone())
        };
        assert_eq!([figures("web1"), figures("proxy")], [(800.0, used), (256.0, json!(0.546875))]);
    }
}
