//! The host's state as Prometheus metrics. The names are a promise to dashboards and alert rules.

use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Probability};
use plimsoll_http::Metrics;

use crate::api::{Ahead, HostState, Tally, VmState};

pub(crate) fn page(state: &HostState) -> Metrics {
    let mut page = Metrics::labelled("host", &state.host);
    host(&mut page, state);
    vms(&mut page, &state.vms);
    forecasts(&mut page, &state.vms);
    record(&mut page, state);
    agent(&mut page, state);
    page
}

fn host(page: &mut Metrics, state: &HostState) {
    let risk = state.risk;
    for (name, help, value) in [
        (
            "host_risk_ratio",
            "The probability that demand exceeds capacity within the horizon.",
            risk.map(|risk| probability(risk.probability)),
        ),
        (
            "host_risk_uncorrected_ratio",
            "The risk before the host's correction from its own record.",
            risk.map(|risk| probability(risk.uncorrected)),
        ),
        ("host_risk_known", "1 if the risk is known, else 0.", flag(risk.is_some())),
        ("host_risk_limit_ratio", "The risk above which a warning is given.", Some(probability(state.risk_limit))),
        ("host_alert", "1 while the risk is above the limit.", risk.and_then(|risk| flag(risk.alert))),
        ("host_horizon_seconds", "How far the risk looks ahead.", Some(state.horizon_seconds.into())),
        ("host_cpus", "The machine's logical CPUs.", Some(state.cpus.into())),
        ("host_own_load_cores", "What the host uses for itself.", state.own_load.map(cores)),
        ("host_capacity_cores", "What is left for VMs.", state.capacity.map(cores)),
        ("host_usage_cores", "The VMs' summed usage in the last step.", state.usage.map(cores)),
        ("host_demand_cores", "The VMs' summed demand in the last step.", state.demand.map(cores)),
        ("host_vms", "The VMs that run on the host.", state.complete.then_some(state.vms.len() as f64)),
    ] {
        page.gauge(name, help, value);
    }
}

fn vms(page: &mut Metrics, vms: &[VmState]) {
    let mut each = |name, help, value: fn(&VmState) -> Option<f64>| {
        page.gauges(name, help, vms.iter().filter_map(|vm| Some((labels(vm, []), value(vm)?))));
    };
    each("vm_vcpus", "The VM's vCPUs.", |vm| Some(vm.vcpus.into()));
    each("vm_memory_bytes", "The VM's allocated memory.", |vm| Some(vm.memory_gib? * f64::from(1 << 30)));
    each("vm_memory_used_bytes", "The memory that the VM takes on the host.", |vm| {
        Some(f64::from(vm.memory_used_gib?) * f64::from(1 << 30))
    });
    each("vm_usage_cores", "CPU used in the last step, emulator threads included.", |vm| vm.usage.map(cores));
    each("vm_demand_cores", "Usage, plus waiting while the host was near saturation.", |vm| vm.demand.map(cores));
    each("vm_ready_ratio", "The share of the last step that a vCPU waited for a core.", |vm| vm.ready.map(ratio));
    each("vm_ready_predicted_ratio", "The last step's Ready as predicted from its usage.", |vm| {
        vm.predicted_ready.map(ratio)
    });
    each("vm_cautious", "1 while the VM has no fitted model, and is costed cautiously.", |vm| {
        flag(vm.fitted.is_none())
    });
    each("vm_fitted_timestamp_seconds", "When the VM's model was fitted.", |vm| Some(vm.fitted?.as_second() as f64));
}

fn forecasts(page: &mut Metrics, vms: &[VmState]) {
    let steps = || vms.iter().flat_map(|vm| vm.forecast.iter().map(move |step| (vm, step)));
    let ahead = |step: &Ahead| ("ahead_seconds", step.seconds.to_string());
    let loads = steps().flat_map(|(vm, step)| {
        [("p50", step.p50), ("p95", step.p95), ("mean", step.mean)]
            .map(|(statistic, load)| (labels(vm, [ahead(step), ("statistic", statistic.to_owned())]), cores(load)))
    });
    page.gauges("vm_forecast_cores", "The VM's demand in a step to come.", loads);
    let waits = steps().filter_map(|(vm, step)| Some((labels(vm, [ahead(step)]), ratio(step.ready?))));
    page.gauges("vm_ready_forecast_ratio", "The VM's Ready in a step to come.", waits);
}

fn record(page: &mut Metrics, state: &HostState) {
    let outcomes = |(rule, tally): (&'static str, Tally)| {
        let Tally { caught, false_alarms, missed, quiet } = tally;
        [("caught", caught), ("false_alarm", false_alarms), ("missed", missed), ("quiet", quiet)]
            .map(|(outcome, steps)| (vec![("rule", rule.to_owned()), ("outcome", outcome.to_owned())], steps as f64))
    };
    let rules = [("risk", state.warnings.risk), ("last_value", state.warnings.last_value)];
    let help = "Steps, by whether the rule warned and whether an overflow followed within the horizon.";
    page.counters("scored_steps", help, rules.into_iter().flat_map(outcomes));
    page.counter("expected_overflows", "The sum of the risks of the scored steps.", state.warnings.expected_overflows);
}

fn agent(page: &mut Metrics, state: &HostState) {
    let HostState { controller, fits, store, .. } = state;
    let watch = controller.watch.as_ref();
    page.gauges("agent_info", "The agent's release.", [(vec![("release", state.release.clone())], 1.0)]);
    for (name, help, value) in [
        ("healthy", "0 while /health lists a problem.", flag(state.problems.is_empty())),
        ("step_seconds", "The time between samples.", Some(state.step_seconds.into())),
        ("last_step_timestamp_seconds", "The end of the last step.", state.time.map(|time| time.as_second() as f64)),
        ("fits_waiting", "VMs that are due for a fit.", Some(fits.waiting as f64)),
        ("store_unsaved_steps", "Steps held in memory for want of a disk.", Some(store.unsaved_steps as f64)),
        (
            "controller_up",
            "1 if the controller took the last step, 0 if the agent stood in for it.",
            controller.address.as_ref().and(state.time).and(flag(controller.answering)),
        ),
        (
            "board_risk_known",
            "1 if the controller knows the risk from its board's own measurement.",
            watch.and_then(|watch| flag(watch.risk.is_some())),
        ),
        ("board_risk_ratio", "That risk.", watch.and_then(|watch| watch.risk).map(probability)),
        (
            "board_utilization_ratio",
            "How busy the board finds the host's CPUs.",
            watch.and_then(|watch| Some(rounded(watch.utilization? / 100.0))),
        ),
    ] {
        page.gauge(name, help, value);
    }
    let results = [("succeeded", fits.succeeded), ("failed", fits.failed)];
    page.counters("fits", "Fits.", results.map(|(result, n)| (vec![("result", result.to_owned())], n as f64)));
    page.counter("store_lost_steps", "Steps that were never written.", store.lost_steps as f64);
    let events = controller.events.iter().map(|(event, &n)| (vec![("event", event.clone())], n as f64));
    page.counters("link_events", "What happened on the link to the controller.", events);
}

fn labels<const N: usize>(vm: &VmState, more: [(&'static str, String); N]) -> Vec<(&'static str, String)> {
    [("vm", vm.name.clone()), ("id", vm.id.clone())].into_iter().chain(more).collect()
}

fn flag(is_set: bool) -> Option<f64> {
    Some(is_set.into())
}

/// Six decimals, or 0.05 would be shown as 0.05000000074505806.
fn rounded(value: f32) -> f64 {
    (f64::from(value) * 1e6).round() / 1e6
}

fn cores(load: Cores) -> f64 {
    rounded(load.get())
}

fn probability(value: Probability) -> f64 {
    rounded(value.get())
}

fn ratio(ready: Ready) -> f64 {
    rounded(ready.get() / 100.0)
}
