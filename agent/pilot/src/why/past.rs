//! What is known of a span of the past: samples from a trace or a pilot's store, and the scenes that the pilot kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Decision, Site};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Cluster, Directory, SATURATED, Trace, Vm, folded, suggestion};
use plimsoll_store::Store;
use serde::Serialize;

use super::{Party, Scene};
use crate::board::{STEP, slot_at, step_of};
use crate::sampling::Tally;
use crate::stored_trace;

/// A rise is measured against the mean of the hour before, without its last ten minutes.
const BEFORE: [u32; 2] = [3600, 600];

/// What is asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A guest.
    Vm {
        /// Its id.
        id: String,
        /// Its name.
        name: String,
    },
    /// A host.
    Host(String),
}

/// A run of steps in which one host's guests contended for CPU.
#[derive(Clone, Debug, Serialize)]
pub struct Episode {
    /// When it was first seen.
    pub from: Timestamp,
    /// When last.
    pub until: Timestamp,
    /// Its worst time.
    pub worst: Scene,
}

/// A span of a cluster's past.
#[derive(Default)]
pub struct Past {
    cluster: Cluster,
    /// With demand in place of usage.
    trace: Option<Trace>,
    scenes: Vec<Scene>,
    store: Option<Store>,
    tally: Tally,
    /// None if there is no pilot's log to ask.
    pub(super) decisions: Option<Vec<Decision>>,
}

impl Past {
    /// A trace. Without hosts in the cluster, it is not known how full they were.
    pub fn of_trace(trace: Trace, cluster: Cluster) -> Self {
        Self { trace: Some(trace.into_demand(&cluster)), cluster, ..Self::default() }
    }

    /// Only the scenes that a pilot has kept within a span, of one host or of all. That is quick.
    pub fn seen(site: &Site, span: &RangeInclusive<Timestamp>, host: Option<&str>) -> Result<Self> {
        let store =
            site.history_folder().try_exists()?.then(|| Store::open(&site.history_folder(), STEP)).transpose()?;
        let scenes = store
            .as_ref()
            .map(|store| store.scenes(step_of(*span.start())..=step_of(*span.end()), host))
            .transpose()?;
        Ok(Self { cluster: site.cluster().clone(), scenes: scenes.unwrap_or_default(), store, ..Self::default() })
    }

    /// All that a pilot has stored of a span.
    pub fn stored(site: &Site, span: &RangeInclusive<Timestamp>) -> Result<Self> {
        let past = Self::seen(site, span, None)?;
        let hour = SignedDuration::from_secs(BEFORE[0].into());
        let from = *span.start() - hour;
        let until = *span.end() + hour / 6;
        let kept = past.store.as_ref().map(Store::span).transpose()?.flatten();
        let has_samples =
            kept.is_some_and(|kept| *kept.start() <= slot_at(until - hour / 3600) && *kept.end() > slot_at(from));
        let trace = if has_samples { stored_trace(site, Some(from), Some(until))? } else { None };
        let tally = past.store.as_ref().map(Tally::load).transpose()?.unwrap_or_default();
        Ok(Self { trace: trace.map(|trace| trace.into_demand(&past.cluster)), tally, ..past })
    }

    /// Adds what the pilot did around a time.
    pub fn with_log(self, site: &Site, time: Timestamp) -> Result<Self> {
        let around = time - SignedDuration::from_mins(20)..=time + SignedDuration::from_mins(30);
        Ok(Self { decisions: Some(site.decisions_within(around)?), ..self })
    }

    /// For how many seconds from a time on anything at all was measured.
    pub fn measured_seconds(&self, from: Timestamp) -> f64 {
        let Some(grid) = self.trace.as_ref().map(Trace::grid) else { return 0.0 };
        let steps = (grid.count_before(from)..grid.len()).filter(|&at| self.vms().any(|vm| vm.sample(at).is_some()));
        steps.count() as f64 * f64::from(grid.step_seconds())
    }

    /// The VMs whose contention would not show, since neither their Ready nor the cores of their host are known.
    pub fn untold(&self) -> impl Iterator<Item = &str> {
        let has_known_host = |vm: &Vm| self.host_of(vm, usize::MAX).is_some_and(|it| self.cluster.host(it).is_some());
        self.vms().filter(move |vm| vm.ready.is_none() && !has_known_host(vm)).map(|vm| &*vm.name)
    }

    /// The zone that times are worded in.
    pub fn zone(&self) -> TimeZone {
        self.cluster.zone()
    }

    fn vms(&self) -> impl Iterator<Item = &Vm> {
        self.trace.iter().flat_map(Trace::vms)
    }

    fn host_of<'a>(&'a self, vm: &'a Vm, index: usize) -> Option<&'a str> {
        vm.host
            .at(index)
            .or_else(|| self.cluster.vm(&vm.id).or(self.cluster.vm(&vm.name))?.host.as_ref())
            .map(String::as_str)
    }

    /// The guest or host that a person means.
    pub fn subject(&self, word: &str) -> Result<Subject> {
        let mut vms = BTreeMap::from_iter(self.vms().map(|vm| (vm.id.clone(), vm.name.clone())));
        vms.extend(self.scenes.iter().flat_map(|scene| &scene.guests).map(|it| (it.id.clone(), it.name.clone())));
        let find = |vms: &BTreeMap<String, String>| {
            let directory = Directory::new(vms.iter().map(|(id, name)| (&**id, &**name)));
            Vec::from_iter(directory.find(word).iter().filter_map(|&at| vms.keys().nth(at)).cloned())
        };
        // A guest that ran at another time gets the answer that it was not measured.
        if let Some(store) = self.store.as_ref().filter(|_| find(&vms).is_empty()) {
            vms.extend(store.vms()?.into_iter().map(|vm| (vm.id, vm.name)));
        }
        let mut hosts = BTreeSet::from_iter(self.cluster.hosts.iter().map(|host| &host.name));
        hosts.extend(self.vms().flat_map(|vm| vm.host.changes()).map(|(_, host)| host));
        hosts.extend(self.scenes.iter().map(|scene| &scene.host));
        let vm = |(id, name): (&String, &String)| Subject::Vm { id: id.clone(), name: name.clone() };
        let host = hosts.iter().find(|host| folded(host) == folded(word)).map(|&host| Subject::Host(host.clone()));
        if let Some(subject) = vms.get_key_value(word).map(vm).or(host) {
            return Ok(subject);
        }
        match &find(&vms)[..] {
            [id] => Ok(vm((id, &vms[id]))),
            [] if vms.is_empty() => {
                bail!("no history is stored; start the pilot, or run `plimsoll import` and give its trace to --trace")
            }
            [] => bail!(
                "no VM or host is called {word:?}{}",
                suggestion(word, vms.values().chain(hosts).map(String::as_str))
            ),
            several => bail!("several VMs are called {word:?}; give the id: {}", several.join(", ")),
        }
    }

    /// The host of a subject, and since when it had not answered, if it was silent at a time.
    pub(super) fn silence<'a>(&'a self, subject: &'a Subject, time: Timestamp) -> Option<(&'a str, Timestamp)> {
        let host = match subject {
            Subject::Host(host) => host,
            Subject::Vm { id, .. } => self.tally.hosts(id)(step_of(time))?,
        };
        Some((host, self.tally.silence(host, time)?))
    }

    /// The scene in which a subject was at a time. The step that is under way is not stored yet, so the one before
    /// stands in for it.
    pub(super) fn scene(&self, subject: &Subject, time: Timestamp) -> Option<Scene> {
        let has_it = |scene: &&Scene| match subject {
            Subject::Host(host) => scene.host == *host,
            Subject::Vm { id, .. } => scene.guests.iter().any(|guest| guest.id == *id),
        };
        let kept = self.scenes.iter().filter(|scene| step_of(scene.time) == step_of(time)).filter(has_it);
        let mut scene = kept.max_by(|a, b| a.gravity().total_cmp(&b.gravity())).cloned().or_else(|| {
            let (trace, grid) = self.trace.as_ref().map(|trace| (trace, trace.grid()))?;
            let index = grid.count_before(time).min(grid.len().checked_sub(1)?);
            if time.duration_since(grid.time(index)).abs().as_secs() > grid.step_seconds().into() {
                return None;
            }
            match subject {
                Subject::Host(host) => self.sampled(Some(host), None, index),
                Subject::Vm { id, .. } => {
                    let vm = trace.vms().iter().find(|vm| vm.id == *id)?;
                    self.sampled(self.host_of(vm, index), Some(id), index)
                }
            }
        })?;
        for guest in &mut scene.guests {
            guest.pressure_percent =
                self.store.as_ref().and_then(|store| store.pressure(&guest.id, step_of(scene.time)).ok()?);
        }
        Some(scene)
    }

    /// A host's guests in one step of the trace. With no host, the guest `own` is alone.
    fn sampled(&self, host: Option<&str>, own: Option<&str>, index: usize) -> Option<Scene> {
        let grid = self.trace.as_ref()?.grid();
        let is_here = |vm: &&Vm| host.is_some() && self.host_of(vm, index) == host || Some(&*vm.id) == own;
        let here = Vec::from_iter(
            self.vms().filter(is_here).filter(|vm| vm.lifetime().is_some_and(|life| life.contains(&index))),
        );
        let seconds = here.iter().map(|vm| vm.mean_seconds(index, grid)).max()?;
        let [first, last] = BEFORE
            .map(|ago| index.saturating_sub(((ago + seconds - STEP.min(seconds)) / grid.step_seconds()) as usize));
        let party = |vm: &&Vm| {
            let before = Vec::from_iter((first..last.max(first + 1).min(index)).filter_map(|at| vm.sample(at)));
            Party {
                id: vm.id.clone(),
                name: vm.name.clone(),
                vcpus: vm.vcpus_at(index),
                demand_cores: vm.sample(index).map(|cores| cores.get()),
                before_cores: before.iter().map(|cores| cores.get() / before.len() as f32).reduce(|a, b| a + b),
                ready_percent: vm.ready.as_ref().map(|ready| ready[index]).filter(|ready| !ready.is_nan()),
                pressure_percent: None,
            }
        };
        let host = host.unwrap_or_default();
        let guests = here.iter().map(party).collect();
        let cores = self.cluster.host(host).map(HostSpec::capacity);
        Some(Scene { time: grid.time(index), seconds, host: host.into(), cores, busy: None, guests }.sorted())
    }

    /// The scenes of the trace's contended steps from a time on.
    fn contended(&self, from: Timestamp) -> Vec<Scene> {
        let Some(grid) = self.trace.as_ref().map(Trace::grid) else { return Vec::new() };
        let mut hosts = BTreeMap::<&str, Vec<(f32, bool)>>::new();
        let mut alone = Vec::new();
        for vm in self.vms() {
            let fixed = self.host_of(vm, usize::MAX).filter(|_| vm.host.changes().len() < 2);
            for index in grid.count_before(from)..grid.len() {
                let Some(cores) = vm.sample(index) else { continue };
                let waits = Scene::is_long(vm.ready.as_ref().map(|ready| ready[index]), Some(cores.get()));
                let Some(host) = fixed.or(vm.host.at(index).map(String::as_str)) else {
                    alone.extend(waits.then(|| self.sampled(None, Some(&vm.id), index)).flatten());
                    continue;
                };
                let (sum, has_waited) = &mut hosts.entry(host).or_insert_with(|| vec![(0.0, false); grid.len()])[index];
                *sum += cores.get();
                *has_waited |= waits;
            }
        }
        let of_host = |(host, steps): (&str, Vec<(f32, bool)>)| {
            let full = self.cluster.host(host).map_or(f32::INFINITY, |host| SATURATED * host.capacity() as f32);
            let contended = steps.iter().enumerate().filter(|(_, (sum, has_waited))| *has_waited || *sum >= full);
            Vec::from_iter(contended.filter_map(|(index, _)| self.sampled(Some(host), None, index)))
        };
        hosts.into_iter().flat_map(of_host).chain(alone).collect()
    }

    /// The episodes from a time on that concern a subject, or all. The newest comes first.
    pub fn episodes(&self, from: Timestamp, subject: Option<&Subject>) -> Vec<Episode> {
        let mut scenes = [self.contended(from), self.scenes.clone()].concat();
        scenes.retain(|scene| match subject {
            Some(Subject::Host(host)) => scene.host == *host,
            Some(Subject::Vm { id, .. }) => {
                scene.guests.iter().any(|it| it.id == *id && (it.has_waited() || scene.is_full()))
            }
            None => true,
        });
        scenes.sort_by(|a, b| (&a.host, a.time).cmp(&(&b.host, b.time)));
        let step = self.trace.as_ref().map_or(STEP, |trace| trace.grid().step_seconds().max(STEP));
        let follows =
            |a: &Scene, b: &Scene| a.host == b.host && b.time.duration_since(a.time).as_secs() < 2 * i64::from(step);
        let episode = |run: &[Scene]| {
            let worst = run.iter().max_by(|a, b| a.gravity().total_cmp(&b.gravity()))?.clone();
            let from = run[0].time - SignedDuration::from_secs(run[0].seconds.min(step).into());
            Some(Episode { from, until: run.last()?.time, worst })
        };
        let mut episodes = Vec::from_iter(scenes.chunk_by(follows).filter_map(episode));
        episodes.sort_by_key(|episode| std::cmp::Reverse(episode.from));
        episodes
    }
}
