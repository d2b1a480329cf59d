//! `plimsoll import cluster.toml`: the history that the pilot has stored, joined with what the hypervisor keeps.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_act::Site;
use plimsoll_data::{Trace, interval_lengths};
use plimsoll_import::ReadOptions;
use plimsoll_import::read::{History, Part, Setting};
use plimsoll_site::meter::{GuestLoad, Past};

use crate::cli::output::progress;

const STORED: &str = "the pilot's history";
const KEPT: &str = "the hypervisor's history";
const GIB: f64 = (1 << 30) as f64;

pub(super) fn is_cluster_file(path: &Path) -> bool {
    plimsoll_data::cluster::part::split(path)
        .0
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Adds the cluster's history, and returns what to call its source.
pub(super) fn fetch(path: &Path, options: &ReadOptions, history: &mut History) -> Result<String> {
    let site = Site::open_anyway(path)?;
    let mut origins = Vec::new();
    for part in Site::parts(path) {
        if let Some(trace) = plimsoll_pilot::stored_trace(&Site::open_anyway(&part)?, options.from, options.until)? {
            stored(trace, history)?;
            origins = vec![STORED];
        }
    }
    let platform = plimsoll_drivers::platform(site.cluster());
    if platform.is_some_and(|platform| platform.abilities().keeps_history) {
        match kept(&site, options, history) {
            Ok(()) => origins.push(KEPT),
            Err(error) if origins.is_empty() => return Err(error),
            Err(error) => history.warn("left out the history that the hypervisor keeps", format!("{error:#}")),
        }
    }
    let title = platform.map_or("a file", |platform| platform.title());
    ensure!(
        !origins.is_empty(),
        "no pilot has stored history of this cluster, and {title} keeps none; let `plimsoll pilot` watch it"
    );
    Ok(origins.join(", "))
}

fn stored(trace: Trace, history: &mut History) -> Result<()> {
    let origin = Arc::<str>::from(STORED);
    let grid = trace.grid();
    for vm in trace.into_vms() {
        let mut part = Part::new(Arc::clone(&origin), Some(&vm.id), &vm.name);
        let vcpus = vm.vcpus;
        let memory_gib = vm.memory_gib;
        let interval_seconds = Some(grid.step_seconds());
        let mut host = None;
        for index in vm.lifetime().unwrap_or_default() {
            if host.replace(vm.host.at(index)) != Some(vm.host.at(index)) {
                let host = vm.host.at(index).map(|name| name.as_str().into());
                part.set(Setting { vcpus, memory_gib, host, interval_seconds, ..Setting::default() });
            }
            let time = grid.time(index).as_second() as u32;
            part.push_usage(time, vm.usage[index].into());
            vm.ready.iter().for_each(|ready| part.push_ready(time, ready[index].into()));
            vm.memory_used().iter().for_each(|used| part.push_memory_bytes(time, f64::from(used[index]) * GIB));
        }
        history.add(part)?;
    }
    Ok(())
}

/// A guest whose history cannot be read is named and left out, unless that goes for all of them.
fn kept(site: &Site, options: &ReadOptions, history: &mut History) -> Result<()> {
    let mut meter = plimsoll_drivers::meter(site.cluster())?;
    let wanted = options.from.map_or(Duration::MAX, |from| site.now().duration_since(from).unsigned_abs());
    let mut spans = Vec::from_iter(meter.spans().into_iter().map(|span| span.min(wanted)));
    spans.dedup();
    let loads = meter.read(&BTreeSet::new())?;
    for (host, why) in loads.hosts.iter().filter_map(|(host, load)| Some((host, load.as_ref().err()?))) {
        history.warn("the guests of a host that does not answer are left out", format!("{host}: {why}"));
    }
    let mut failures = Vec::new();
    let bar = progress("Reading", loads.guests.len());
    for batch in Vec::from_iter(&loads.guests).chunks(meter.batch()) {
        let mut replies = Vec::from_iter(spans.iter().map(|&span| meter.pasts(batch, span).into_iter()));
        for &guest in batch {
            match Vec::from_iter(replies.iter_mut().filter_map(Iterator::next))
                .into_iter()
                .collect::<Result<Vec<Past>, _>>()
            {
                Ok(mut pasts) => {
                    pasts.dedup();
                    history.add(part(guest, &pasts)?)?;
                }
                Err(error) => failures.push((guest, error)),
            }
        }
        bar.inc(batch.len() as u64);
    }
    bar.finish_and_clear();
    let is_hopeless = failures.len() == loads.guests.len();
    for (guest, error) in failures {
        if is_hopeless {
            return Err(error.into());
        }
        history.warn("guests whose history cannot be read", format!("{} ({}): {error}", guest.name, guest.id));
    }
    Ok(())
}

fn part(guest: &GuestLoad, pasts: &[Past]) -> Result<Part> {
    let mut part = Part::new(KEPT.into(), Some(&guest.id), &guest.name);
    let host: Arc<str> = guest.host.as_str().into();
    for past in pasts {
        // After an upgrade, one reply holds steps of two lengths.
        let ends: Vec<i64> = past.means.iter().map(|mean| mean.end.as_second()).collect();
        for (mean, length) in past.means.iter().zip(interval_lengths(&ends)) {
            part.set(Setting {
                vcpus: Some(guest.vcpus),
                memory_gib: Some(guest.memory_gib),
                host: Some(Arc::clone(&host)),
                interval_seconds: length.or(Some(past.step_seconds).filter(|&seconds| seconds > 0)),
                ..Setting::default()
            });
            let time = u32::try_from(mean.end.as_second())?;
            part.push_usage(time, mean.cores.into());
            mean.ready.inspect(|ready| part.push_ready(time, f64::from(*ready)));
            mean.used_gib.inspect(|used| part.push_memory_bytes(time, f64::from(*used) * GIB));
        }
    }
    Ok(part)
}
