//! Gathers the history and the models that a plan rests on: from files, or else from each host's agent, and from the
//! pilot's store where a host has none.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Slot;
use plimsoll_data::{self as data, DEFAULT_STEP_SECONDS, Trace, Vm};
use plimsoll_drivers::agents::window;
use plimsoll_drivers::in_parallel;
use plimsoll_host::api::{HostState, VmRecord};
use plimsoll_model::Models;
use plimsoll_model::contention::Placements;
use plimsoll_plan::History;
use plimsoll_site::{Guest, Survey, one_line};
use plimsoll_store::Store;

use super::series::{Series, regridded};
use super::{PlanError, Request, View};
use crate::site::Site;

/// What is known of the guests' loads.
pub(crate) struct Gathered<'a> {
    pub(super) demand: Cow<'a, Trace>,
    pub(super) ready: Placements,
    pub(super) models: Option<Cow<'a, Models>>,
    /// What the operator should know of it.
    pub(super) notes: Vec<String>,
    /// What each host's agent says of it, or why it cannot be believed.
    pub(super) agents: BTreeMap<String, Result<HostState, String>>,
}

impl Gathered<'_> {
    pub(crate) fn history(&self) -> History<'_> {
        History { demand: Cow::Borrowed(&self.demand), ready: self.ready.clone(), models: self.models.as_deref() }
    }
}

/// What a site keeps from one question to the next.
#[derive(Default)]
pub(crate) struct Memory {
    /// What the agents have told us, so that each later question asks only for what is new. By id, each with the host
    /// that told us: another host's agent is asked for everything again.
    records: BTreeMap<String, (String, VmRecord)>,
    /// The last minute as the last plan saw it, for the checks before its steps.
    minute: Option<Minute>,
}

#[derive(Clone)]
pub(super) struct Minute {
    seen: Timestamp,
    pub(super) present: BTreeMap<String, f64>,
    pub(super) urgent: Vec<String>,
}

impl Memory {
    pub(super) fn remember(&mut self, request: Request, now: Timestamp) {
        self.minute = request.present.map(|present| Minute {
            seen: now,
            present: present.clone(),
            urgent: request.urgent.to_vec(),
        });
    }

    pub(super) fn minute(&self, now: Timestamp) -> Option<Minute> {
        let recent = SignedDuration::from_secs(data::recent_seconds(DEFAULT_STEP_SECONDS).into());
        self.minute.clone().filter(|minute| now <= minute.seen + recent)
    }

    /// The first slot that we lack.
    fn since(&self, host: &str, id: &str) -> Option<Slot> {
        let (_, record) = self.records.get(id).filter(|(teller, _)| teller == host)?;
        // Until there is a model, older history may still arrive: by a late hand-over, or seeded from a trace.
        record.fitted.as_ref().and(record.samples.last()).map(|sample| Slot(sample.slot.0.saturating_add(1)))
    }

    fn add(&mut self, host: &str, mut record: VmRecord) {
        if let Some((_, old)) =
            self.records.remove(&record.id).filter(|(_, old)| old.step_seconds == record.step_seconds)
        {
            let first_new = record.samples.first().map(|sample| sample.slot);
            record
                .samples
                .splice(..0, old.samples.into_iter().filter(|old| first_new.is_none_or(|new| old.slot < new)));
        }
        record.samples.drain(..record.samples.len().saturating_sub(window(record.step_seconds) as usize + 1));
        self.records.insert(record.id.clone(), (host.to_owned(), record));
    }
}

impl<'a> View<'a> {
    /// The history of the guests on each host that is up and `wanted`, unless that is `recorded`.
    pub(crate) fn gather(
        self,
        recorded: Option<(&'a Trace, Option<&'a Models>)>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Gathered<'a>, PlanError> {
        if let Some((trace, models)) = recorded {
            return Ok(self.recorded(trace, models));
        }
        let site = self.site;
        let survey = self.survey.ok_or(PlanError::Request("--offline needs --trace".into()))?;
        let hosts: Vec<&String> =
            survey.hosts.keys().filter(|host| survey.up(host).is_some() && wanted(host)).collect();
        let agents = site.ask_agents(survey, &hosts);
        let ours = (DEFAULT_STEP_SECONDS, site.cluster.zone());
        let (step, zone) = common_clock(&agents)?.unwrap_or(ours.clone());
        let mut series = Series::new(step, &zone, self.now, &site.cluster)?;
        let memory = site.history.borrow();
        let mut seen = BTreeSet::new();
        let mut notes = Vec::new();
        let guests = hosts.iter().flat_map(|host| survey.on(host)).filter(|guest| seen.insert(&guest.id));
        let (with_agent, without): (Vec<&Guest>, Vec<&Guest>) =
            guests.partition(|guest| agents.contains_key(&guest.host));
        if site.history_folder().exists() {
            // Without them, each VM is taken to have been where it is.
            let store = Store::open(&site.history_folder(), DEFAULT_STEP_SECONDS);
            series.stays = store.ok().and_then(|store| store.stays().ok()).unwrap_or_default();
        }
        for guest in with_agent {
            if let Some((_, record)) = memory.records.get(&guest.id).filter(|(_, record)| record.step_seconds == step) {
                series.add(guest, &record.samples, record.fitted.as_ref());
            }
        }
        if !without.is_empty() && site.history_folder().exists() {
            let with_models = (step, zone) == ours;
            if let Err(error) = site.read_store(&without, &mut series, with_models) {
                notes.push(format!(
                    "the pilot's history cannot be read, so VMs are judged by their present load: {error}"
                ));
            }
            notes.extend((!with_models).then(|| {
                format!(
                    "VMs on hosts with no agent are judged by their history alone: the pilot's models have a step of {} s \
                     and the cluster file's time zone, and the agents' do not",
                    ours.0
                )
            }));
        }
        Ok(Gathered { notes, ..series.finish(&site.cluster, agents)? })
    }

    /// Used memory in a file may be the guest's own figure, or only its active memory, so no live plan rests on it.
    fn recorded(self, trace: &'a Trace, models: Option<&'a Models>) -> Gathered<'a> {
        let cluster = &self.site.cluster;
        let grid = trace.grid();
        let end = self.survey.map_or(grid.len(), |_| grid.count_before(self.now));
        let History { mut demand, ready, .. } = History::of_usage(trace, cluster, end, None);
        if cluster.rules.memory_overcommit > 1.0 && self.survey.is_some() {
            let vms = demand.into_owned().into_vms().into_iter().map(|vm| Vm { extra: BTreeMap::new(), ..vm });
            demand = Cow::Owned(Trace::new(grid, vms.collect()).expect("they were a trace"));
        }
        Gathered { demand, ready, models: models.map(Cow::Borrowed), agents: BTreeMap::new(), notes: Vec::new() }
    }
}

impl Site {
    fn ask_agents(&self, survey: &Survey, hosts: &[&String]) -> BTreeMap<String, Result<HostState, String>> {
        let now = self.clock.now();
        let agents = &*self.agents;
        let mut memory = self.history.borrow_mut();
        let known = |host| Vec::from_iter(survey.on(host).map(|guest| (&*guest.id, memory.since(host, &guest.id))));
        let questions: Vec<_> = hosts.iter().map(|&host| (host.clone(), known(host))).collect();
        let answers = in_parallel(&questions, self.threads(), |(host, vms)| agents.read(host, vms, now));
        if !survey.partial {
            let ids: BTreeSet<&str> = survey.guests.iter().map(|guest| &*guest.id).collect();
            memory.records.retain(|id, _| ids.contains(&**id));
        }
        let answered = questions.into_iter().zip(answers).filter_map(|((host, _), answer)| {
            let state = answer?.map_err(|error| error.to_string()).and_then(|report| {
                report.state.believable(now)?;
                report.records.into_iter().for_each(|record| memory.add(&host, record));
                Ok(report.state)
            });
            Some((host, state))
        });
        answered.collect()
    }

    fn read_store(
        &self,
        guests: &[&Guest],
        series: &mut Series,
        with_models: bool,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let store = Store::open(&self.history_folder(), DEFAULT_STEP_SECONDS)?;
        for guest in guests {
            let first = data::slot_at(series.grid.time(0), DEFAULT_STEP_SECONDS);
            let samples = store.samples(&guest.id, first..=Slot(u32::MAX))?;
            let samples = regridded(samples, DEFAULT_STEP_SECONDS, series.grid.step_seconds());
            series.add(guest, &samples, store.model(&guest.id)?.as_ref().filter(|_| with_models));
        }
        Ok(())
    }
}

/// The step and the zone that all agents share, if there is any agent.
fn common_clock(agents: &BTreeMap<String, Result<HostState, String>>) -> Result<Option<(u32, TimeZone)>, PlanError> {
    let mut clocks = agents.iter().filter_map(|(host, state)| {
        state.as_ref().ok().map(|state| (host, state.step_seconds, one_line(&state.timezone)))
    });
    let Some((first, step, zone)) = clocks.next() else { return Ok(None) };
    if let Some((host, its_step, its_zone)) =
        clocks.find(|(_, its_step, its_zone)| (*its_step, its_zone) != (step, &zone))
    {
        return Err(PlanError::Forecasts(format!(
            "all agents must have one step and one time zone, but {first}'s has {step} s in {zone} and {host}'s {its_step} s in {its_zone}"
        )));
    }
    Ok(Some((step, TimeZone::get(&zone).map_err(|error| PlanError::Forecasts(error.to_string()))?)))
}

#[cfg(test)]
mod tests {
    use plimsoll_core::units::Cores;
    use plimsoll_data::{Cluster, Sample};
    use plimsoll_drivers::agents::window;

    use super::*;

    fn record(slots: std::ops::Range<u32>) -> VmRecord {
        let sample = |slot| Sample {
            slot: Slot(slot),
            usage: Cores::ZERO,
            demand: Cores::saturating(slot as f32),
            ready: None,
            memory_gib: None,
        };
        let (id, name, timezone, samples) = ("a".into(), "a".into(), "UTC".into(), slots.map(sample).collect());
        VmRecord { id, name, vcpus: Some(1), memory_gib: None, step_seconds: 300, timezone, fitted: None, samples }
    }

    #[test]
    fn answers_join_into_one_series_without_repeats_or_the_future() {
        let (mut memory, cluster) = (Memory::default(), Cluster::default());
        memory.add("h1", record(10..13));
        memory.add("h2", record(12..17));
        let mut series =
            Series::new(300, &TimeZone::UTC, Timestamp::from_second(14 * 300 + 20).unwrap(), &cluster).unwrap();
        series.add(&Guest { id: "a".into(), ..Guest::default() }, &memory.records["a"].1.samples, None);
        let trace = series.finish(&cluster, BTreeMap::new()).unwrap().demand;
        assert_eq!((trace.grid().first(), &trace.vms()[0].usage[..]), (Slot(10), &[10.0, 11.0, 12.0, 13.0, 14.0][..]));
    }

    #[test]
    fn the_pilots_samples_take_the_agents_step() {
        let on = |step| {
            let samples = regridded(record(11..15).samples, 300, step);
            Vec::from_iter(samples.iter().map(|sample| (sample.slot.0, sample.demand.get())))
        };
        assert_eq!(on(300), [(11, 11.0), (12, 12.0), (13, 13.0), (14, 14.0)]);
        assert_eq!(on(600), [(6, 11.5), (7, 13.5)]);
        assert_eq!(on(150)[..3], [(21, 11.0), (22, 11.0), (23, 12.0)]);
    }

    #[test]
    fn two_weeks_are_read_at_any_step() {
        assert_eq!([60, 300].map(window), [20_160, 4032]);
    }
}
