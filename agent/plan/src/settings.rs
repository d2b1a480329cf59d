//! The policies and their settings: whose idea of "too full" the planner follows, and what things cost.

use std::fmt;

/// How to plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Whose idea of "too full" to follow.
    pub policy: Policy,
    /// The ceiling on each host's risk, for the policies that state one.
    pub risk: f32,
    /// The span that a risk refers to, which is also the time between two plans.
    pub horizon_minutes: u32,
    /// How long a move takes. With a host's boot time, it sets how early the host is woken.
    pub move_minutes: f64,
    /// Keys the sampled paths.
    pub seed: u32,
    /// What things cost.
    pub prices: Prices,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::Risk,
            risk: 0.35,
            horizon_minutes: 15,
            move_minutes: 0.0,
            seed: 1,
            prices: Prices::default(),
        }
    }
}

/// What the priced search weighs. Costs are in host-hours: one average host, on for one hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    /// One host's worth of demand, unmet for one hour.
    pub unmet: f32,
    /// One move of a small, idle VM. Memory and activity add to it.
    pub moving: f32,
    /// The hours within which a move or a woken host must pay for itself.
    pub lookahead_hours: f32,
    /// The share of the unmet demand in summed history that later plans would be too late to avoid.
    pub unavoidable: f32,
    /// The hours within which emptying a host must pay for itself, if history says that it will stay off.
    pub lasting_hours: f32,
    /// How many times the unmet demand in summed history counts against such a lasting drain, or a static placement.
    pub lasting_caution: f32,
    /// A host costs this much times the square root of its VMs, which gathers idle VMs and leaves other hosts cheap
    /// to empty.
    pub gathering: f32,
    /// The weight of the model's paths against past joint rises, under [`Policy::Risk`].
    pub model_share: f32,
    /// The extra weight of history from this time of day, under [`Policy::Risk`].
    pub time_of_day: f32,
    /// The extra weight of the last few hours of summed history.
    pub recency: f32,
    /// The hours for which the unmet demand of the next minutes is charged, since the state that causes it lasts.
    pub persistence_hours: f32,
    /// The share of each growth of unmet demand in summed history that is charged: every one needs relief.
    pub onsets: f32,
    /// The extra weight of rises from this minute of the hour, against `time_of_day`.
    pub hourly: f32,
    /// The extra weight of the last few hours of rises.
    pub rise_recency: f32,
    /// The extra weight of summed history from the coming hours of the day, under [`Policy::Risk`].
    pub far_time: f32,
    /// The share of the ceiling that a move may fill a host to.
    pub entry: f32,
    /// The probability of a rise that came at this time on three days in four, under [`Policy::Risk`].
    pub habit: f32,
    /// The weight of a working day as a scenario for a weekend, and the reverse.
    pub unlike: f32,
}

impl Default for Prices {
    fn default() -> Self {
        Self {
            unmet: 115.0,
            moving: 0.9,
            lookahead_hours: 7.2,
            unavoidable: 0.0065,
            lasting_hours: 336.0,
            lasting_caution: 4.0,
            gathering: 1.0,
            model_share: 0.5,
            time_of_day: 1.5,
            recency: 14.0,
            persistence_hours: 5.5,
            onsets: 0.155,
            hourly: 0.25,
            rise_recency: 0.3,
            far_time: 0.7,
            entry: 0.85,
            habit: 0.5,
            unlike: 0.13,
        }
    }
}

/// Whose idea of "too full" the planner follows. The first six share the priced search; the rest use the classic
/// algorithm of expansion and merging. All obey the same rules.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    /// The models' paths, past joint rises and summed history, with the time of day.
    Risk,
    /// No model: past joint rises and summed history.
    History,
    /// Places new VMs by summed history, and never moves one.
    Static,
    /// The present load stays below this share of the cores.
    Threshold(f32),
    /// The mean of the last 10 hours of summed load, plus so many standard deviations, stays below the cores.
    NSigma(f32),
    /// Knows the future. A bound for a replay, and of no use live.
    Oracle,
    /// Hammer et al., strategies 2 to 5: the risk at exactly the horizon, with each VM rounded up to whole cores.
    Paper(Order, Fit),
    /// Hammer et al., strategy 1: the present load stays below this share of the cores.
    PresentLoad(f32),
    /// CloudSim's policies (Beloglazov and Buyya, 2012), which move the VM with the least memory first.
    CloudSim(Detector),
}

/// Which VM the classic algorithm moves first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The highest expected load.
    Largest,
    /// The lowest expected load.
    Smallest,
    /// The most likely to be active.
    MostActive,
    /// The least likely to be active.
    LeastActive,
    /// The least memory: CloudSim's minimum migration time.
    LeastMemory,
}

/// Where the classic algorithm puts a VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// On the first host that stays within the limit.
    First,
    /// On the host that comes closest to the limit.
    Best,
}

/// When CloudSim calls a host overloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detector {
    /// Above 1 − 2.5 × the median absolute deviation of its last 30 samples.
    Mad,
    /// Above 1 − 1.5 × their interquartile range.
    Iqr,
    /// When 1.2 × the forecast of a local regression on its last 10 samples reaches 1.
    Lr,
}

impl Policy {
    /// Whether it samples the VMs' models.
    pub fn needs_models(self) -> bool {
        matches!(self, Self::Risk | Self::Paper(..))
    }

    /// Whether it states a risk, and keeps it under [`Settings::risk`].
    pub fn states_risk(self) -> bool {
        matches!(self, Self::Risk | Self::History | Self::Paper(..))
    }

    /// The order and fit of the classic algorithm, if it uses that.
    pub(crate) fn classic(self) -> Option<(Order, Fit)> {
        match self {
            Self::Paper(order, fit) => Some((order, fit)),
            Self::PresentLoad(_) => Some((Order::Largest, Fit::First)),
            Self::CloudSim(_) => Some((Order::LeastMemory, Fit::Best)),
            _ => None,
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Risk => "risk",
            Self::History => "history",
            Self::Static => "static",
            Self::Threshold(_) => "threshold",
            Self::NSigma(_) => "n-sigma",
            Self::Oracle => "oracle",
            Self::Paper(..) => "paper",
            Self::PresentLoad(_) => "present-load",
            Self::CloudSim(Detector::Mad) => "CloudSim MAD",
            Self::CloudSim(Detector::Iqr) => "CloudSim IQR",
            Self::CloudSim(Detector::Lr) => "CloudSim LR",
        })
    }
}
