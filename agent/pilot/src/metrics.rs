//! The service's metrics, beside those of the cycle.

use plimsoll_http::Metrics;
use plimsoll_site::PowerState;

use crate::board::Shared;
use crate::status::{HostStatus, Stage};

const GIB: f64 = (1 << 30) as f64;

fn reading(page: &mut Metrics, is_well: bool) {
    page.gauge("pilot_reading_ok", "Whether the last reading succeeded.", Some(is_well.into()));
}

/// For a cluster whose pilot could not be started.
pub(crate) fn unstarted() -> Metrics {
    let mut page = Metrics::default();
    reading(&mut page, false);
    page
}

pub(crate) fn page(shared: &Shared) -> Metrics {
    let status = shared.status();
    let mut page = shared.board().record.metrics();
    let by_host = |value: fn(&HostStatus) -> Option<f64>| {
        status.hosts.iter().filter_map(move |host| Some((vec![("host", host.name.clone())], value(host)?)))
    };
    let asleep = by_host(|host| Some(f64::from(host.is_switched_off || host.state == PowerState::Booting)));
    page.gauges("pilot_host_asleep", "1 from when the pilot shuts a host down until it answers again.", asleep);
    let demand = by_host(|host| host.demand_cores.map(f64::from));
    page.gauges("pilot_host_demand_cores", "What a host's guests demanded at the last reading.", demand);
    page.gauges(
        "pilot_host_capacity_cores",
        "The cores that a host's guests may use.",
        by_host(|host| Some(host.cores)),
    );
    let risk = by_host(|host| host.risk.map(|risk| risk.get().into()));
    page.gauges("pilot_host_risk_ratio", "The probability that a host is soon out of CPU.", risk);
    let bytes = by_host(|host| Some(host.memory_gib? * GIB));
    page.gauges("pilot_host_memory_bytes", "A host's installed memory.", bytes);
    page.gauges("pilot_host_memory_used_bytes", "What is in use of that.", by_host(|host| Some(host.used_gib? * GIB)));
    let allocated = by_host(|host| Some(host.allocated_gib? * GIB));
    page.gauges("pilot_host_memory_allocated_bytes", "What its guests may take of it.", allocated);
    let short = by_host(|host| host.used_gib.map(|_| host.is_short_of_memory.into()));
    page.gauges("pilot_host_memory_short", "1 while a host is short of memory, its cache aside.", short);
    page.gauges(
        "pilot_host_unlisted",
        "1 for a host that the cluster file lacks.",
        by_host(|host| Some(host.is_unlisted.into())),
    );
    let reserve = status.reserve.as_ref();
    let holds = reserve.filter(|it| it.spare_hosts > 0).map(|it| it.lack.is_none().into());
    page.gauge("pilot_spare_ok", "Whether the other hosts could take over from any failure (N+1).", holds);
    let exposed = reserve.map(|it| it.stranded.values().chain(it.exempt.values()).flatten().count() as f64);
    page.gauge("pilot_unprotected_vms", "The guests that would stay down if their host failed.", exposed);
    let room = reserve.and_then(|it| Some(it.memory_gib? * GIB));
    page.gauge("pilot_room_memory_bytes", "The memory for more guests, with the spares set aside.", room);
    page.gauge("pilot_room_cores", "The cores above the present load, likewise.", reserve.map(|it| it.cores));
    reading(&mut page, status.is_reading());
    page.gauge("pilot_paused", "Whether a person has paused the pilot.", Some(status.paused.is_some().into()));
    let waits = status.plan.as_ref().is_some_and(|plan| plan.stage == Stage::Waiting);
    page.gauge("pilot_plan_waiting", "Whether a plan waits for approval.", Some(waits.into()));
    let measured = status.measured.map(|time| time.as_second() as f64);
    page.gauge("pilot_last_reading_timestamp_seconds", "When the hypervisor last gave its load.", measured);
    page.counter(
        "pilot_host_sleep_seconds",
        "The time that hosts have slept, summed.",
        status.saved.host_hours * 3600.0,
    );
    let joules = status.saved.kwh.map(|kwh| (Vec::new(), kwh * 3.6e6));
    page.counters("pilot_saved_joules", "The energy that this has saved, by the cluster file's watts.", joules);
    page
}
