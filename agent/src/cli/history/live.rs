//! `plimsoll import cluster.toml`: the history that the pilot has stored, or else what the hypervisor keeps.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_act::{Site, meter};
use plimsoll_data::{DEFAULT_STEP_SECONDS, Period, Trace};
use plimsoll_import::ReadOptions;
use plimsoll_import::read::{History, Part, Setting};

use crate::cli::output::progress;

const MONTH: Duration = Duration::from_secs(30 * 86_400);
const GIB: f64 = (1 << 30) as f64;

pub(super) fn is_cluster_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Adds the cluster's history, and returns what to call its source.
pub(super) fn fetch(path: &Path, options: &ReadOptions, history: &mut History) -> Result<String> {
    let site = Site::open_anyway(path)?;
    let origin = match plimsoll_pilot::stored_trace(&site, options.from, options.until)? {
        Some(trace) => stored(trace, history)?,
        None => kept(&site, options, history)?,
    };
    Ok(origin.to_string())
}

fn stored(trace: Trace, history: &mut History) -> Result<Arc<str>> {
    let (origin, grid) = (Arc::<str>::from("the pilot's history"), trace.grid());
    for vm in trace.into_vms() {
        let mut part = Part::new(Arc::clone(&origin), Some(&vm.id), &vm.name);
        let (vcpus, memory_gib, interval_seconds) = (vm.vcpus, vm.memory_gib, Some(grid.step_seconds()));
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
    Ok(origin)
}

fn kept(site: &Site, options: &ReadOptions, history: &mut History) -> Result<Arc<str>> {
    let advice = "no pilot has stored history of this cluster, and libvirt keeps none; let `plimsoll pilot` watch it";
    ensure!(site.cluster().proxmox.is_some(), "{advice}");
    let (origin, mut meter) = (Arc::<str>::from("Proxmox's history"), meter::open(site.cluster())?);
    let span = options.from.map_or(MONTH, |from| site.now().duration_since(from).unsigned_abs());
    let (loads, mut longest) = (meter.read(&BTreeSet::new())?, 0);
    for (host, why) in loads.hosts.iter().filter_map(|(host, load)| Some((host, load.as_ref().err()?))) {
        history.warn("the guests of a host that does not answer are left out", format!("{host}: {why}"));
    }
    for guest in progress("Reading", loads.guests.len()).wrap_iter(loads.guests.iter()) {
        let past = meter.past(guest, span)?;
        let mut part = Part::new(Arc::clone(&origin), Some(&guest.id), &guest.name);
        part.set(Setting {
            vcpus: Some(guest.vcpus),
            memory_gib: Some(guest.memory_gib),
            host: Some(guest.host.as_str().into()),
            interval_seconds: Some(past.step_seconds),
            ..Setting::default()
        });
        for mean in &past.means {
            let time = u32::try_from(mean.end.as_second())?;
            part.push_usage(time, mean.cores.into());
            mean.used_gib.inspect(|used| part.push_memory_bytes(time, f64::from(*used) * GIB));
        }
        longest = longest.max(past.step_seconds);
        history.add(part)?;
    }
    if longest > DEFAULT_STEP_SECONDS {
        let advice =
            format!("Proxmox keeps means over {}; a running pilot stores finer ones", Period::from_seconds(longest));
        history.warn("coarse history hides bursts, so risks will read too low", advice);
    }
    Ok(origin)
}
