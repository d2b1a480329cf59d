//! The queries for each exporter, and what their answers mean.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::read::{Basis, Setting, Unit};
use jiff::Timestamp;

use crate::prometheus::fleet::{Fleet, Observation, Observations};
use crate::prometheus::series::{Labels, Matrix, Points, label};
use crate::prometheus::{Error, Import, Server};

pub(super) const AGENT_USAGE: &str = "plimsoll_vm_usage_cores";
const LIBVIRT_TIME: &str = "libvirt_domain_info_cpu_time_seconds_total";
const LIBVIRT_DELAY: &str = "libvirt_domain_vcpu_delay_seconds_total";
pub(super) const PROXMOX_USAGE: &str = "pve_cpu_usage_ratio";

/// Whose metrics to read.
#[derive(Clone, Debug)]
pub enum Exporter {
    /// Plimsoll's own agent.
    Plimsoll,
    /// inovex/prometheus-libvirt-exporter.
    Libvirt,
    /// prometheus-pve-exporter.
    Proxmox,
    /// The user's own query.
    Query(Query),
}

/// PromQL that gives each VM's usage.
#[derive(Clone, Debug)]
pub struct Query {
    /// The expression.
    pub text: String,
    /// The label that names the VM. Left out, it is the first usual one that the series have, or their only one.
    pub vm_label: Option<String>,
    /// The label that names its host.
    pub host_label: Option<String>,
}

impl Exporter {
    /// The first of the known exporters whose metrics the server has between two times.
    pub fn detect(server: &Server, matchers: &str, from: Timestamp, until: Timestamp) -> Result<Self, Error> {
        for (exporter, metric) in
            [(Self::Plimsoll, AGENT_USAGE), (Self::Libvirt, LIBVIRT_TIME), (Self::Proxmox, PROXMOX_USAGE)]
        {
            if server.has(&format!("{metric}{{{matchers}}}"), from.as_second(), until.as_second())? {
                return Ok(exporter);
            }
        }
        Err(Error::Refused(format!(
            "{} has none of {AGENT_USAGE}, {LIBVIRT_TIME} and {PROXMOX_USAGE} from {from} until {until}; give \
             another --from, or your own --query",
            server.name()
        )))
    }
}

/// The seconds between points: the grid's step, or the agents' own if they sample more often.
pub(crate) fn query_step(import: &Import) -> Result<i64, Error> {
    let step = import.step.as_secs().max(1) as i64;
    let Exporter::Plimsoll = import.exporter else { return Ok(step) };
    let span = (import.until.as_second() - import.from.as_second()).max(1);
    let query = format!("min(min_over_time(plimsoll_step_seconds{{{}}}[{span}s]))", import.matchers);
    let answer = import.server.range(&query, Points { start: import.until.as_second(), step, count: 1 })?;
    let own = answer.of(&Labels::new())(0);
    Ok(if own >= 1.0 { (own as i64).clamp((step / 30).max(1), step) } else { step })
}

/// Adds one chunk to the fleet, whole or not at all.
pub(crate) fn fetch(import: &Import, points: Points, fleet: &mut Fleet) -> Result<(), Error> {
    let chunk = Chunk { import, points };
    match &import.exporter {
        Exporter::Plimsoll => chunk.agent(fleet),
        Exporter::Libvirt => chunk.libvirt(fleet),
        Exporter::Proxmox => chunk.proxmox(fleet),
        Exporter::Query(query) => chunk.own(query, fleet),
    }
}

pub(super) struct Chunk<'a> {
    pub(super) import: &'a Import<'a>,
    pub(super) points: Points,
}

impl Chunk<'_> {
    /// A metric with the user's matchers.
    pub(super) fn metric(&self, name: &str) -> String {
        format!("{name}{{{}}}", self.import.matchers)
    }

    pub(super) fn ask(&self, query: &str) -> Result<Matrix, Error> {
        self.import.server.range(query, self.points)
    }

    /// The rise per second of a counter, summed over vCPUs, while the sum meets a PromQL condition.
    fn rate(&self, counter: &str, condition: &str) -> Result<Matrix, Error> {
        let counter = self.metric(counter);
        let ask = |query: String| self.import.server.range(&query, self.points.with_previous());
        let totals = ask(format!("sum without (vcpu) ({counter}) {condition}"))?;
        let scraped = ask(format!("max without (vcpu) (timestamp({counter}))"))?;
        Ok(totals.rates(&scraped, self.points.step))
    }

    fn libvirt(&self, fleet: &mut Fleet) -> Result<(), Error> {
        // A domain that is defined but stopped has used no time.
        let usage = self.rate(LIBVIRT_TIME, "> 0")?;
        if usage.0.is_empty() {
            return Ok(());
        }
        let delay = if self.import.with_ready { self.rate(LIBVIRT_DELAY, "")? } else { Matrix::default() };
        let vcpus = self.ask(&self.metric("libvirt_domain_info_virtual_cpus"))?;
        let memory = self.ask(&self.metric("libvirt_domain_info_maximum_memory_bytes"))?;
        let resident = self.ask(&self.metric("libvirt_domain_memory_stats_rss_bytes"))?;
        check_seconds(LIBVIRT_TIME, &usage, "")?;
        check_seconds(LIBVIRT_DELAY, &delay, ", or leave Ready out with --without-ready")?;
        let mut found = Observations::new();
        for (labels, usage) in &usage.0 {
            let key = label(labels, "domain");
            let delay = delay.of(labels);
            let vcpus = vcpus.of(labels);
            let memory = memory.of(labels);
            let resident = resident.of(labels);
            let (name, host): (Arc<str>, _) = (key.into(), shared(labels, "host").or_else(|| target(labels)));
            found.entry(key).or_default().extend(usage.iter().enumerate().map(|(at, &usage)| Observation {
                name: name.clone(),
                time: self.points.time(at),
                setting: setting(Unit::Cores, vcpus(at), memory(at), &host),
                usage,
                ready: 100.0 * delay(at) / vcpus(at),
                // The exporter gives 0 where libvirt gave nothing.
                memory_bytes: Some(resident(at)).filter(|bytes| *bytes > 0.0).unwrap_or(f64::NAN),
                is_contested: false,
            }));
        }
        fleet.add(named(found, "domain")?, false)
    }

    fn agent(&self, fleet: &mut Fleet) -> Result<(), Error> {
        // An agent shows a step during the next one, and says which step it shows.
        let late = Points { start: self.points.start + self.points.step * 3 / 4, ..self.points };
        let ask = |metric| self.import.server.range(&self.metric(metric), late);
        let usage = ask(AGENT_USAGE)?;
        if usage.0.is_empty() {
            return Ok(());
        }
        let ready = if self.import.with_ready { ask("plimsoll_vm_ready_ratio")? } else { Matrix::default() };
        let (vcpus, memory) = (ask("plimsoll_vm_vcpus")?, ask("plimsoll_vm_memory_bytes")?);
        let used = ask("plimsoll_vm_memory_used_bytes")?;
        let (ended, capacity) = (ask("plimsoll_last_step_timestamp_seconds")?, ask("plimsoll_host_capacity_cores")?);
        let mut found = Observations::new();
        for (labels, usage) in &usage.0 {
            let [ready, vcpus, memory, used] = [&ready, &vcpus, &memory, &used].map(|all| all.of(labels));
            let mut of_host = labels.clone();
            of_host.retain(|name, _| name != "vm" && name != "id");
            let (ended, name, host): (_, Arc<str>, _) =
                (ended.of(&of_host), label(labels, "vm").into(), shared(labels, "host"));
            let id = labels.get("id").map_or(label(labels, "vm"), String::as_str);
            found.entry(id).or_default().extend(usage.iter().enumerate().map(|(at, &usage)| Observation {
                name: name.clone(),
                time: if ended(at).is_nan() { self.points.time(at) } else { ended(at) as i64 },
                setting: setting(Unit::Cores, vcpus(at), memory(at), &host),
                usage,
                ready: 100.0 * ready(at),
                memory_bytes: used(at),
                is_contested: false,
            }));
        }
        for (labels, cores) in &capacity.0 {
            if let Some(name) = labels.get("host") {
                fleet.capacities.entry(name.clone()).or_default().extend(cores.iter().filter(|cores| !cores.is_nan()));
            }
        }
        fleet.add(named(found, "vm")?, true)
    }

    fn own(&self, query: &Query, fleet: &mut Fleet) -> Result<(), Error> {
        let usage = self.ask(&query.text)?;
        let vm_label = vm_label(query, &usage.0.keys().collect::<Vec<_>>())?;
        let mut found = Observations::new();
        for (labels, usage) in &usage.0 {
            let key = label(labels, vm_label);
            let host = query.host_label.as_ref().and_then(|name| shared(labels, name));
            let first = Observation::new(
                key.into(),
                Setting { unit: (Unit::Cores, Basis::Unknown), host, ..Setting::default() },
            );
            let observe = |(at, &usage)| Observation { time: self.points.time(at), usage, ..first.clone() };
            found.entry(key).or_default().extend(usage.iter().enumerate().map(observe));
        }
        fleet.add(found, false)
    }
}

/// The label that names the VM of each series in the answer to a query.
pub(super) fn vm_label<'a>(query: &'a Query, series: &[&'a Labels]) -> Result<&'a str, Error> {
    let labels: BTreeSet<&str> = series.iter().flat_map(|labels| labels.keys()).map(String::as_str).collect();
    let usual = ["vm", "domain", "vm_name", "name", "id"].into_iter().find(|name| labels.contains(name));
    let only = labels.first().copied().filter(|_| labels.len() == 1);
    let vm_label = query.vm_label.as_deref().or(usual).or(only).unwrap_or("vm");
    let wanted = [Some(vm_label), query.host_label.as_deref()];
    if let Some(lacking) = wanted.into_iter().flatten().find(|name| !series.is_empty() && !labels.contains(name)) {
        let problem =
            format!("the query's series have no label {lacking:?}; choose --vm-label and --host-label from {labels:?}");
        return Err(Error::Refused(problem));
    }
    if series.iter().any(|labels| label(labels, vm_label).is_empty()) { Err(unnamed(vm_label)) } else { Ok(vm_label) }
}

pub(super) fn setting(unit: Unit, vcpus: f64, memory_bytes: f64, host: &Option<Arc<str>>) -> Setting {
    let mut setting = Setting { unit: (unit, Basis::Format), host: host.clone(), ..Setting::default() };
    setting.set_vcpus(vcpus);
    setting.set_memory_bytes(memory_bytes);
    setting
}

/// A label's value, to be shared among many samples.
pub(super) fn shared(labels: &Labels, name: &str) -> Option<Arc<str>> {
    labels.get(name).map(|value| value.as_str().into())
}

/// The machine that was scraped, without the port.
fn target(labels: &Labels) -> Option<Arc<str>> {
    let instance = labels.get("instance")?;
    Some(
        instance
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(&**instance, |(host, _)| host)
            .into(),
    )
}

fn named<'a>(found: Observations<'a>, label: &str) -> Result<Observations<'a>, Error> {
    if found.contains_key("") { Err(unnamed(label)) } else { Ok(found) }
}

fn unnamed(label: &str) -> Error {
    Error::Refused(format!("some series have no label {label:?} to name their VM"))
}

/// No VM gains more seconds in a second than it has vCPUs. Old exporters count nanoseconds under the same names.
fn check_seconds(metric: &str, rates: &Matrix, remedy: &str) -> Result<(), Error> {
    let most = f64::from(plimsoll_data::limits::VCPUS);
    match rates.0.iter().find_map(|(labels, rates)| Some((labels, rates.iter().find(|rate| **rate > most)?))) {
        Some((labels, rate)) => Err(Error::Refused(format!(
            "{metric} of {:?} rises by {rate:.0} a second, so its units are not seconds; old releases of the exporter \
             count nanoseconds: upgrade it, give your own --query{remedy}",
            label(labels, "domain")
        ))),
        None => Ok(()),
    }
}
