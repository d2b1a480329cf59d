//! The policies, one to a file with its formula above it. A policy says how full a host is and what that costs, and
//! which algorithm acts on that. All obey the same constraints.

mod balance;
mod cloudsim;
mod history;
mod n_sigma;
mod oracle;
mod paper;
mod proxmox;
mod risk;
mod scorer;
mod r#static;
mod threshold;
mod weights;

use std::fmt::{self, Debug};
use std::sync::Arc;

pub use self::balance::Balance;
pub use self::cloudsim::CloudSim;
pub use self::history::JointHistory;
pub use self::n_sigma::NSigma;
pub use self::oracle::Oracle;
pub use self::paper::{Paper, PresentLoad};
pub use self::proxmox::Proxmox;
pub use self::risk::Risk;
pub use self::scorer::{Builder, Scorer};
pub(crate) use self::scorer::{HostScore, Sum, millicores};
pub use self::r#static::Static;
pub use self::threshold::Threshold;
pub use crate::outlook::Scenarios;

/// The policies that a backtest offers, in the order of its table.
#[rustfmt::skip]
pub const CATALOG: &[Entry] = &[
    Entry("risk", "Weighs hosts against unmet demand and moves, from the models and joint history", |_| Arc::new(Risk)),
    Entry("history", "The same with no model, and blind to the time of day", |_| Arc::new(JointHistory)),
    Entry("static", "Never moves a VM", |_| Arc::new(Static)),
    Entry("threshold", "Keeps each host's present load below --threshold", |knobs| Arc::new(Threshold(knobs.threshold))),
    Entry("n-sigma", "Keeps each host's mean load of 10 hours, plus --sigmas standard deviations, below its cores", |knobs| Arc::new(NSigma(knobs.sigmas))),
    Entry("paper", "Expansion and merging as in Hammer et al., with first fit and the largest VM first", |_| Arc::new(Paper(Order::Largest, Fit::First))),
    Entry("cloudsim-mad", "CloudSim's median absolute deviation", |_| Arc::new(CloudSim::Mad)),
    Entry("cloudsim-iqr", "CloudSim's interquartile range", |_| Arc::new(CloudSim::Iqr)),
    Entry("cloudsim-lr", "CloudSim's local regression", |_| Arc::new(CloudSim::Lr)),
    Entry("oracle", "Reads the future, under the same search and prices", |_| Arc::new(Oracle)),
    Entry("balance", "Evens out load and memory when hosts differ by more than --imbalance", |knobs| Arc::new(Balance(knobs.imbalance))),
    Entry("proxmox", "Proxmox's own balancer, at --proxmox-threshold and --proxmox-margin", |knobs| Arc::new(knobs.proxmox)),
];

/// Those of them that an operator could run. The others are from papers, or read the future.
pub const PRACTICAL: [&str; 6] = ["risk", "history", "static", "threshold", "balance", "proxmox"];

/// A policy's name on the command line, what it does, and how to make it.
pub struct Entry(pub &'static str, pub &'static str, pub fn(&Knobs) -> Arc<dyn Policy>);

/// The settings of the simple policies.
#[derive(Clone, Copy, Debug)]
pub struct Knobs {
    /// Of [`Threshold`].
    pub threshold: f32,
    /// Of [`NSigma`].
    pub sigmas: f32,
    /// Of [`Balance`].
    pub imbalance: f32,
    /// Of that policy.
    pub proxmox: Proxmox,
}

impl Default for Knobs {
    fn default() -> Self {
        Self { threshold: 0.8, sigmas: 3.0, imbalance: 0.3, proxmox: Proxmox { threshold: 0.3, margin: 0.1 } }
    }
}

/// One idea of when a host is too full.
pub trait Policy: Debug + Send + Sync {
    /// What a report calls it.
    fn name(&self) -> &'static str;

    /// The scenarios that its scorer reads, apart from the present load.
    fn reads(&self) -> &'static [Scenarios] {
        &[]
    }

    /// How it scores a host.
    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a>;

    /// What acts on those scores.
    fn algorithm(&self) -> Algorithm {
        Algorithm::Priced
    }

    /// Whether its levels are risks, which it keeps under [`Settings::risk`](crate::Settings::risk).
    fn states_risk(&self) -> bool {
        false
    }

    /// The share of a host's cores in use at which it asks for relief at once, without waiting for the next plan.
    fn alarm(&self) -> f32 {
        0.9
    }

    /// The value of its own flag, if it has one.
    fn setting(&self) -> Option<f32> {
        None
    }

    /// The same policy at other values of that flag.
    fn variations(&self) -> Vec<Arc<dyn Policy>> {
        Vec::new()
    }

    /// Whether it samples the guests' models.
    fn needs_models(&self) -> bool {
        self.reads().iter().any(|kind| matches!(kind, Scenarios::Paths | Scenarios::Rounded))
    }
}

impl PartialEq for dyn Policy {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.setting(), self.algorithm()) == (other.name(), other.setting(), other.algorithm())
    }
}

impl fmt::Display for dyn Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How a policy's scores become steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    /// Relieves and packs hosts wherever that lowers the objective.
    Priced,
    /// Places new guests in the same way, and never moves one.
    PlaceOnly,
    /// Expansion and merging (Hammer et al., section 4).
    Classic {
        /// Which guest moves first.
        order: Order,
        /// Where it goes.
        fit: Fit,
        /// Whether it tries to merge every host in every round, and not one in a round with no expansion.
        merges_all: bool,
    },
    /// Evens out the hosts, and switches none off.
    Balance(Evenness),
}

/// When hosts are even enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evenness {
    /// The fullest and the emptiest differ by at most this share.
    Gap(f32),
    /// Their loads vary little.
    Variation(Proxmox),
}

/// Which guest the classic algorithm moves first.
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

/// Where the classic algorithm puts a guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// On the first host that stays within the limit.
    First,
    /// On the host that comes closest to the limit.
    Best,
}
