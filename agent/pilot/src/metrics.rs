//! The service's metrics, beside those of the cycle.

use plimsoll_http::Metrics;
use plimsoll_site::PowerState;

use crate::board::Shared;
use crate::status::{HostStatus, Stage};

pub(crate) fn page(shared: &Shared) -> Metrics {
    let (status, mut page) = (shared.status(), shared.board().record.metrics());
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
