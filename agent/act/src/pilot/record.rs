//! The pilot's count of its cycles and steps, as metrics.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_http::Metrics;
use plimsoll_site::PowerState;

use crate::plan::Plan;

/// What the pilot has seen and done since it started.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub(super) acts: bool,
    pub(super) power: Vec<String>,
    pub(super) cycles: [u64; 2],
    pub(super) last_success: Option<Timestamp>,
    /// By action, the steps done and the steps failed.
    pub(super) steps: BTreeMap<&'static str, [u64; 2]>,
    pub(super) quarantined: Option<usize>,
    /// The last cycle's plan. A cycle that made none leaves everything unknown.
    pub(super) plan: Option<Plan>,
}

impl Record {
    /// One scrape.
    #[must_use]
    pub fn metrics(&self) -> Metrics {
        let label = |name, value: &str| (name, value.to_owned());
        let mut page = Metrics::default();
        page.gauge("pilot_moves_enabled", "Whether the pilot acts, or only logs.", Some(self.acts.into()));
        let enabled = self.power.iter().map(|host| (vec![label("host", host)], 1.0));
        page.gauges("pilot_power_enabled", "The hosts that the pilot may switch off and on.", enabled);
        let cycles =
            ["ok", "failed"].iter().zip(self.cycles).map(|(outcome, n)| (vec![label("outcome", outcome)], n as f64));
        page.counters("pilot_cycles", "Cycles, by outcome.", cycles);
        let steps = self.steps.iter().flat_map(|(action, counts)| {
            let outcomes = ["done", "failed"].into_iter().zip(*counts);
            outcomes.map(|(outcome, n)| (vec![label("action", action), label("outcome", outcome)], n as f64))
        });
        page.counters("pilot_steps", "Steps of plans, by action and outcome.", steps);
        let last = self.last_success.map(|time| time.as_second() as f64);
        page.gauge("pilot_last_success_timestamp_seconds", "When a cycle last ended well.", last);
        page.gauge("pilot_quarantined_vms", "VMs held after a failed move.", self.quarantined.map(|n| n as f64));

        let Some(plan) = &self.plan else { return page };
        page.gauge("pilot_problems", "Problems that the last plan reported.", Some(plan.problems.len() as f64));
        let count = |action| plan.steps.iter().filter(|step| step.action() == action).count() as f64;
        let planned = self.steps.keys().map(|&action| (vec![label("action", action)], count(action)));
        page.gauges("pilot_planned_steps", "Steps in the last plan, by action.", planned);
        let states = plan.hosts.iter().flat_map(|host| {
            [PowerState::On, PowerState::Asleep, PowerState::Booting, PowerState::Unknown].map(|state| {
                (vec![label("host", &host.name), label("state", &state.to_string())], f64::from(host.state == state))
            })
        });
        page.gauges("pilot_host_state", "1 for the state that the last plan found a host in.", states);
        page
    }
}
