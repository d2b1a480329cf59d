//! The queries for prometheus-pve-exporter. Every node reports its whole cluster, so each keeps one series per id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::prometheus::Error;
use crate::prometheus::exporters::{Chunk, PROXMOX_USAGE, setting, shared};
use crate::prometheus::fleet::{Fleet, Observation, Observations};
use crate::prometheus::series::{Labels, Matrix, label};
use crate::read::Unit;
use plimsoll_data::cluster::HostSpec;

/// A name and a node that a guest was listed under, and when it was last seen so at each point.
type Sighting<'a> = (Option<Arc<str>>, Option<Arc<str>>, &'a Vec<f64>);

impl Chunk<'_> {
    fn over_step(&self, function: &str, metric: &str) -> String {
        format!("{function}_over_time({}[{}s])", self.metric(metric), self.points.step)
    }

    pub(super) fn proxmox(&self, fleet: &mut Fleet) -> Result<(), Error> {
        let mean = self.over_step("avg", PROXMOX_USAGE);
        let up = self.over_step("max", "pve_up");
        let usage = self.ask(&format!("avg by (id) ({mean}) unless max by (id) ({up}) == 0"))?;
        if usage.0.is_empty() {
            return Ok(());
        }
        let most = |function, metric| self.ask(&format!("max by (id) ({})", self.over_step(function, metric)));
        let (vcpus, memory) = (most("max", "pve_cpu_usage_limit")?, most("max", "pve_memory_size_bytes")?);
        let used = most("avg", "pve_memory_usage_bytes")?;
        let contested = self.contested(&usage)?;
        let seen = self.ask(&format!("max by (id, name, node) (timestamp({}))", self.metric("pve_guest_info")))?;
        let targets = self.targets()?;

        let mut guests: BTreeMap<&str, Vec<Sighting>> = BTreeMap::new();
        let mut hosts = Vec::new();
        for labels in usage.0.keys() {
            let id = label(labels, "id");
            let (cores, memory) = (vcpus.of(labels), memory.of(labels));
            if let (Some(node), Some(at)) =
                (id.strip_prefix("node/"), (0..self.points.count).rfind(|&at| cores(at) >= 1.0))
            {
                let memory_gib = setting(Unit::Cores, 0.0, memory(at), &None).memory_gib.map(f64::floor);
                hosts.push(HostSpec { memory_gib, ..HostSpec::of_cpus(node, cores(at)) });
            } else if is_guest(id) {
                guests.entry(id).or_default();
            }
        }
        for (labels, seen) in &seen.0 {
            guests.entry(label(labels, "id")).or_default().push((shared(labels, "name"), shared(labels, "node"), seen));
        }
        let mut found = Observations::new();
        for (id, sightings) in guests {
            let labels = Labels::from([("id".into(), id.into())]);
            let [usage, vcpus, memory, used, contested] =
                [&usage, &vcpus, &memory, &used, &contested].map(|all| all.of(&labels));
            let unnamed: Arc<str> = id.into();
            let observe = |at: usize| {
                // For a while after a move, both nodes are on record: the one that was seen last counts.
                let present = || sightings.iter().filter(|sighting| sighting.2[at] > 0.0);
                let latest = present().max_by(|a, b| a.2[at].total_cmp(&b.2[at]));
                let (name, node) = latest.map_or((None, &None), |(name, node, _)| (name.as_ref(), node));
                let setting = setting(Unit::Ratio, vcpus(at), memory(at), node);
                (latest.is_some() || !usage(at).is_nan()).then(|| Observation {
                    time: self.points.time(at),
                    usage: usage(at),
                    memory_bytes: used(at),
                    is_contested: present().count() > 1 || !contested(at).is_nan(),
                    ..Observation::new(name.unwrap_or(&unnamed).clone(), setting)
                })
            };
            found.insert(id, (0..self.points.count).filter_map(observe).collect());
        }
        hosts.into_iter().for_each(|host| fleet.add_host(host));
        for labels in targets.0.keys() {
            fleet.targets.entry(label(labels, "instance").into()).or_default().insert(label(labels, "id").into());
        }
        fleet.add(found, true)
    }

    /// Has a value where targets differ on a guest by more than the moment of their scrapes explains.
    fn contested(&self, usage: &Matrix) -> Result<Matrix, Error> {
        let spread = |function, metric, allowed: f64| {
            let each = self.over_step(function, metric);
            format!("(max by (id) ({each}) - min by (id) ({each}) > {allowed})")
        };
        let spreads = [
            spread("max", "pve_cpu_usage_limit", 0.0),
            spread("max", "pve_memory_size_bytes", 0.0),
            spread("max", "pve_uptime_seconds", (900 + self.points.step) as f64),
        ];
        let mut contested = self.ask(&spreads.join(" or "))?;
        // A job that runs each minute may always be caught by one target and never by another, but not in most guests.
        let loads = self.ask(&spread("avg", PROXMOX_USAGE, 0.3))?;
        let guests = |all: &Matrix, at: usize| {
            all.0.iter().filter(|(labels, values)| !values[at].is_nan() && is_guest(label(labels, "id"))).count()
        };
        for at in (0..self.points.count).filter(|&at| !loads.0.is_empty() && guests(&loads, at) * 2 > guests(usage, at))
        {
            for (labels, spread) in loads.0.iter().filter(|(_, spread)| !spread[at].is_nan()) {
                contested.0.entry(labels.clone()).or_insert_with(|| vec![f64::NAN; self.points.count])[at] = spread[at];
            }
        }
        Ok(contested)
    }

    /// A series for each target and each node that it reports.
    fn targets(&self) -> Result<Matrix, Error> {
        let nodes = format!("pve_cpu_usage_limit{{id=~\"node/.*\",{}}}", self.import.matchers);
        self.ask(&format!("max by (instance, id) ({nodes})"))
    }
}

pub(crate) fn is_guest(id: &str) -> bool {
    id.starts_with("qemu/") || plimsoll_data::is_container(id)
}

/// One target of each cluster. Targets that report a node in common are one cluster.
pub(super) fn clusters(targets: &BTreeMap<String, BTreeSet<String>>) -> Vec<&str> {
    let mut clusters: Vec<(&str, BTreeSet<&String>)> = Vec::new();
    for (target, nodes) in targets {
        let joined: Vec<_> =
            clusters.extract_if(.., |(_, known)| nodes.iter().any(|node| known.contains(node))).collect();
        let first = joined.first().map_or(target.as_str(), |(first, _)| first);
        clusters.push((first, joined.into_iter().flat_map(|(_, known)| known).chain(nodes).collect()));
    }
    clusters.into_iter().map(|(target, _)| target).collect()
}
