//! How to plan: the policy, the two prices, and the numbers that tune how history is read.

use std::sync::Arc;

use plimsoll_data::cluster::rules::Rules;

use crate::policy::{Policy, Risk};

/// Fewer cores or GiB than this are the rounding of a sum of doubles.
pub(crate) const SPECK: f64 = 1e-6;
/// What a host counts as at the least, so that a share of it is a number.
pub(crate) const LEAST_CORES: f64 = 0.001;

/// How to plan.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whose idea of "too full" to follow.
    pub policy: Arc<dyn Policy>,
    /// The ceiling on each host's risk, for the policies that state one.
    pub risk: f32,
    /// The span that a risk refers to, which is also the time between two full plans.
    pub horizon_minutes: u32,
    /// How long every move takes. Left out, each takes the time that its memory needs on the migration network.
    pub move_minutes: Option<f64>,
    /// Keys the sampled paths.
    pub seed: u32,
    /// What things cost.
    pub prices: Prices,
    /// How history is read.
    pub tuning: Tuning,
    /// For tests: every shortcut is checked against the long way, and a difference panics.
    pub verifies: bool,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        let numbers = |all: &Self| (all.risk, all.horizon_minutes, all.move_minutes, all.seed, all.prices, all.tuning);
        *self.policy == *other.policy && numbers(self) == numbers(other)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::under(Risk)
    }
}

impl Settings {
    /// The usual settings, with this policy.
    pub fn under(policy: impl Policy + 'static) -> Self {
        let policy = Arc::new(policy);
        let prices = Prices::default();
        let tuning = Tuning::default();
        Self { policy, risk: 0.35, horizon_minutes: 15, move_minutes: None, seed: 1, prices, tuning, verifies: false }
    }

    /// The value of the flag that sets the policy, if one does.
    pub fn setting(&self) -> Option<f32> {
        self.policy.setting().or(self.policy.states_risk().then_some(self.risk))
    }

    /// The same policy at other values of that flag.
    pub fn variations(&self) -> Vec<Self> {
        let ceilings = [0.005, 0.02, 0.1].into_iter().filter(|_| self.policy.states_risk());
        let at_other_ceilings = ceilings.map(|risk| Self { risk, ..self.clone() });
        let others = self.policy.variations().into_iter().map(|policy| Self { policy, ..self.clone() });
        at_other_ceilings.chain(others).filter(|other| other != self).collect()
    }

    /// How long it takes to move so many GiB.
    pub fn minutes_to_move(&self, gib: f64, rules: &Rules) -> f64 {
        self.move_minutes.unwrap_or(rules.seconds_to_move(gib) / 60.0)
    }
}

/// What an operator could put a figure on, in host-hours: one average host, on for one hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    /// One host's worth of demand, unmet for one hour. Higher keeps more hosts on.
    pub unmet: f32,
    /// One move of a small, idle VM. Higher makes fewer moves, and keeps more hosts on.
    pub moving: f32,
}

impl Default for Prices {
    fn default() -> Self {
        Self { unmet: 115.0, moving: 0.9 }
    }
}

/// Numbers that only a sweep over many fleets can choose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// The hours within which a move or a woken host must pay for itself. Higher packs more eagerly.
    pub lookahead_hours: f32,
    /// The hours for which the unmet demand of the next minutes is charged. Higher relieves sooner.
    pub persistence_hours: f32,
    /// The share of the unmet demand in summed history that later plans would be too late to avoid.
    pub unavoidable: f32,
    /// The share of each growth of unmet demand in summed history that is charged. Higher parts VMs that burst together.
    pub onsets: f32,
    /// The hours within which emptying a host must pay for itself, if history says that it will stay off.
    pub lasting_hours: f32,
    /// How many times the unmet demand in summed history counts against such a host, or a static placement.
    pub lasting_caution: f32,
    /// Host-hours times the square root of a host's guests. Higher gathers idle guests more, where there is no spare.
    pub gathering: f32,
    /// The share of the ceiling that a move may fill a host to. Higher lets VMs bounce.
    pub entry: f32,
    /// The weight of the models' paths against past joint rises.
    pub model_share: f32,
    /// The probability of a rise that came at this time on three days in four. Higher wakes hosts ahead more often.
    pub habit: f32,
    /// The extra weight of rises from this time of day.
    pub time_of_day: f32,
    /// The extra weight of rises from this minute of the hour, against `time_of_day`.
    pub hourly: f32,
    /// The extra weight of the last few hours of rises.
    pub rise_recency: f32,
    /// The extra weight of the last few hours of summed history.
    pub recency: f32,
    /// The extra weight of summed history from the coming hours of the day.
    pub far_time: f32,
    /// The weight of a working day as a scenario for a weekend, and the reverse.
    pub unlike: f32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            lookahead_hours: 7.2,
            persistence_hours: 5.5,
            unavoidable: 0.0065,
            onsets: 0.155,
            lasting_hours: 336.0,
            lasting_caution: 4.0,
            gathering: 1.0,
            entry: 0.85,
            model_share: 0.5,
            habit: 0.5,
            time_of_day: 1.5,
            hourly: 0.25,
            rise_recency: 0.3,
            recency: 14.0,
            far_time: 0.7,
            unlike: 0.13,
        }
    }
}
