//! How long things may take.

use std::time::Duration;

use jiff::SignedDuration;
use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;

/// The time limits of `[acting]`, and the cool-down.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub plan_age: SignedDuration,
    pub moving: SignedDuration,
    pub power: SignedDuration,
    pub settle: SignedDuration,
    pub quarantine: SignedDuration,
    pub cooldown: SignedDuration,
    pub request: Duration,
}

impl Limits {
    pub fn of(cluster: &Cluster) -> Self {
        let acting = &cluster.acting;
        Self {
            plan_age: minutes(acting.plan_minutes),
            moving: minutes(acting.move_minutes),
            power: minutes(acting.power_minutes),
            settle: SignedDuration::from_secs_f64(acting.settle_seconds),
            quarantine: minutes(acting.quarantine_hours * 60.0),
            cooldown: minutes(cluster.rules.cooldown_minutes),
            request: acting.request_timeout(),
        }
    }

    /// The longest that a host may take to answer after power-on.
    pub fn boot(&self, host: &HostSpec) -> SignedDuration {
        self.power + minutes(host.boot_minutes())
    }
}

/// So many minutes.
pub fn minutes(minutes: f64) -> SignedDuration {
    SignedDuration::from_millis((minutes * 60_000.0).round() as i64)
}
