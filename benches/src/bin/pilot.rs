//! The pilot's CPU, memory and slowest page, on a simulated cluster of 100 hosts and 3,000 VMs with 30 days stored.
//!
//! The real service is stepped through simulated hours, and moves VMs. It reads its load from a server on loopback in
//! Proxmox's format, whose own CPU is counted too. Models are of every age up to a day, so the hours hold their share
//! of the day's refits.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, future};

use anyhow::{Result, bail, ensure};
use axum::Router;
use axum::routing::get;
use clap::Parser;
use cpu_time::ProcessTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Site, SiteError};
use plimsoll_core::units::{Cores, Probability, Slot};
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Fitted, Sample};
use plimsoll_drivers::simulated::Simulated;
use plimsoll_http::{Access, Server};
use plimsoll_pilot::demo::{Simulation, load};
use plimsoll_pilot::{Mode, Options, Service, World};
use plimsoll_site::meter::Meter;
use plimsoll_store::refit::{Attempt, Refit};
use plimsoll_store::{Identity, Lock, Origin, Store};

const STEP: u32 = 300;
const DAY: u32 = 288;
const ROLES: [(&str, u32); 5] = [("desk", 4), ("web", 4), ("desk", 4), ("db", 8), ("infra", 2)];
const VMS_A_HOST: usize = 30;

/// Measures the pilot's CPU, memory and slowest page
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 100)]
    hosts: usize,
    /// The days of history to store first
    #[arg(long, default_value_t = 30)]
    days: u32,
    /// The simulated hours to measure
    #[arg(long, default_value_t = 2)]
    hours: u32,
}

/// The simulation, read through the real meter.
struct Metered(Simulation, Cluster);

impl World for Metered {
    fn name(&self) -> String {
        self.0.name()
    }

    fn site(&self) -> Result<Site, SiteError> {
        self.0.site()
    }

    fn meter(&self, _: &Cluster) -> Result<Box<dyn Meter>, SiteError> {
        Ok(plimsoll_drivers::meter(&self.1)?)
    }

    fn now(&self) -> Timestamp {
        self.0.now()
    }

    fn speed(&self) -> Option<f64> {
        None
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let folder = tempfile::tempdir()?;
    let start = "2026-03-04T10:00:00Z".parse()?;
    let cluster = cluster(args.hosts);
    let simulated = Simulated::new(cluster.clone(), start, load);
    let history = Site::simulated(&simulated, folder.path()).history_folder();
    fill(&history, &cluster, start, args.days)?;
    let disk = fs::read_dir(&history)?.flatten().map(|file| file.metadata().map_or(0, |it| it.len())).sum::<u64>();
    println!("{} hosts, {} VMs, {} days stored in {} MiB", args.hosts, cluster.vms.len(), args.days, disk >> 20);

    let bind = || Server::bind(&Access { listen: ([127, 0, 0, 1], 0).into(), token: None, tls: None });
    let proxmox = bind()?;
    let console = bind()?;
    let runtime = tokio::runtime::Runtime::new()?;
    fs::write(folder.path().join("token"), "bench@pve!read=none")?;
    let keys = format!("proxmox = {{ url = '{}', token_file = {:?} }}", proxmox.url(), folder.path().join("token"));
    let metered = Cluster { hosts: cluster.hosts.clone(), ..keys.parse()? };
    let served = simulated.clone();
    let routes = Router::new().route("/api2/json/cluster/resources", get(move || future::ready(resources(&served))));
    runtime.spawn(proxmox.serve(routes.fallback(|| async { r#"{"data": []}"# })));

    let world = Metered(
        Simulation { name: "bench", simulated: simulated.clone(), folder: folder.path().into(), speed: None },
        metered,
    );
    let every = SignedDuration::from_mins(15);
    let risk = Probability::saturating(plimsoll_plan::Settings::default().risk);
    let options = Options { mode: Mode::Move, power: Vec::new(), every, risk, seed: 1, forecasts: None };
    let (client, base) = plimsoll_http::client(&console.url(), None, Duration::from_secs(600))?;
    let fetch = |path: &str| -> Result<String> { Ok(client.get(base.join(path)?).send()?.error_for_status()?.text()?) };

    let began = ProcessTime::now();
    let mut step = Service::new(Arc::new(world), options)?.stepped(console)?;
    simulated.sleep(step());
    println!("start, with a first plan: {:.1} CPU s", began.elapsed().as_secs_f64());
    let began = ProcessTime::now();
    let from = simulated.now();
    let mut readings = 0;
    while simulated.now() < from + SignedDuration::from_hours(args.hours.into()) {
        simulated.sleep(step());
        readings += 1;
    }
    let share = 100.0 * began.elapsed().as_secs_f64() / simulated.now().duration_since(from).as_secs_f64();
    let store = Store::open(&history, STEP)?;
    let metrics = fetch("/metrics")?;
    let refits = cluster.vms.iter().filter(|vm| store.model(vm.id()).ok().flatten().is_some_and(|it| it.time > start));
    println!("{readings} readings and {} refits in {} hours: {share:.1} % of a core", refits.count(), args.hours);
    let counts = metrics.lines().filter(|line| line.starts_with("plimsoll_pilot_cycles") || line.contains("\"move\","));
    counts.for_each(|line| println!("  {line}"));
    ensure!(metrics.contains("cycles_total{outcome=\"failed\"} 0"), "a cycle failed: {}", fetch("/v1/log?limit=3")?);

    let mut slowest = 0.0_f64;
    let pages = ["/", "/plan", "/vms", "/vms?q=db+7", "/log", "/v1/status", "/v1/vms", "/metrics"].map(String::from);
    let charts = ["/hosts/host-1", "/vms/web-1"].map(|page| [1, 7, 30].map(|days| format!("{page}?days={days}")));
    for path in pages.iter().chain(charts.as_flattened()) {
        let (cpu, wall) = (ProcessTime::now(), Instant::now());
        let kib = fetch(path)?.len() >> 10;
        let [cpu, wall] = [cpu.elapsed(), wall.elapsed()].map(|time| time.as_secs_f64() * 1000.0);
        println!("{path:<24}{cpu:6.0} ms of CPU{wall:6.0} ms in all{kib:6} KiB");
        slowest = slowest.max(cpu);
    }
    let mib = procfs::process::Process::myself()?.status()?.vmhwm.unwrap_or(0) >> 10;
    println!("peak memory: {mib} MiB");
    ensure!(mib < 500 && share < 10.0 && slowest < 300.0, "the targets are 500 MiB, 10 % of a core, and 300 ms a page");
    Ok(())
}

fn cluster(hosts: usize) -> Cluster {
    let host = |number| HostSpec { memory_gib: Some(512.0), ..HostSpec::new(format!("host-{number}"), 56.0) };
    let vm = |number: usize| {
        let (role, vcpus) = ROLES[number % ROLES.len()];
        let host = Some(format!("host-{}", number / VMS_A_HOST));
        VmSpec { memory_gib: Some(8.0), host, ..VmSpec::new(format!("{role}-{number}"), vcpus) }
    };
    Cluster {
        hosts: (0..hosts).map(host).collect(),
        vms: (0..hosts * VMS_A_HOST).map(vm).collect(),
        ..Cluster::default()
    }
}

/// Stores the days before `start`. Each VM gets the model of the first VM of its role, stamped within the last day.
fn fill(folder: &Path, cluster: &Cluster, start: Timestamp, days: u32) -> Result<()> {
    let mut store = Store::create(&Lock::take(folder)?, STEP, "UTC")?;
    let now = Slot((start.as_second() / i64::from(STEP)) as u32);
    let time = |slot: u32| start - SignedDuration::from_secs(((now.0 - slot) * STEP).into());
    let slots: Vec<u32> = (now.0 + 1 - days * DAY..=now.0).collect();
    for block in slots.chunk_by(|a, b| a / 32 == b / 32) {
        let writer = store.write()?;
        for vm in &cluster.vms {
            let sample = |&slot: &u32| {
                let usage = Cores::saturating(load(&vm.name, time(slot)));
                Sample { slot: Slot(slot), usage, demand: usage, ready: None, memory_gib: Some(6.0) }
            };
            let identity = Identity {
                id: vm.name.clone(),
                name: vm.name.clone(),
                vcpus: Some(vm.vcpus),
                memory_gib: vm.memory_gib,
            };
            writer.add(&identity, now, &block.iter().map(sample).collect::<Vec<_>>(), Origin::Here)?;
        }
        writer.commit()?;
    }
    let mut models = BTreeMap::new();
    for (at, vm) in cluster.vms.iter().take(ROLES.len()).enumerate() {
        let Attempt::Fitted(fitted) = Refit::usual(TimeZone::UTC).fit(&store, &vm.name, vm.vcpus, now, 1) else {
            bail!("{} has no model", vm.name);
        };
        models.insert(at, fitted);
    }
    let writer = store.write()?;
    for (at, vm) in cluster.vms.iter().enumerate() {
        let fitted = Fitted {
            time: time(now.0 - at as u32 * DAY / cluster.vms.len() as u32),
            ..*models[&(at % ROLES.len())].clone()
        };
        writer.set_model(&vm.name, &fitted)?;
    }
    Ok(writer.commit()?)
}

/// `/cluster/resources`, with every field that Proxmox 9 gives a guest.
fn resources(simulated: &Simulated) -> String {
    let (now, mut text) = (simulated.now(), String::from(r#"{"data":["#));
    let uptime = now.as_second();
    for guest in simulated.guests() {
        let id = &guest.id;
        let node = &guest.host;
        let vcpus = guest.vcpus;
        let cpu = load(&guest.id, now) / guest.vcpus as f32;
        let _ = write!(
            text,
            r#"{{"cpu":{cpu},"disk":0,"diskread":1000000,"diskwrite":2000000,"id":"{id}","maxcpu":{vcpus},"maxdisk":34359738368,
            "maxmem":8589934592,"mem":4026531840,"memhost":6442450944,"name":"{id}","netin":300000,"netout":200000,"node":"{node}",
            "status":"running","template":0,"type":"qemu","uptime":{uptime},"vmid":100}},"#
        );
    }
    let node = |name| format!(r#"{{"type":"node","node":"{name}","status":"online","uptime":{uptime}}}"#);
    text + &simulated.with_world(|world| world.machines.keys().cloned().map(node).collect::<Vec<_>>()).join(",") + "]}"
}
