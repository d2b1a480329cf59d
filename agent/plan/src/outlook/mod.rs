//! What each guest's load may be, as one row of scenarios in millicores. A column means the same for every guest, so
//! the scenarios of any host, real or imagined, are the sum of its guests' rows, and guests that peak together show it.
//!
//! A row holds only what was measured. What is merely feared stands beside it, in the guest's [`Load`].

mod layout;
mod memory;
mod observer;
mod origin;
mod past;
mod paths;
mod spans;
mod strides;

use std::sync::OnceLock;

use plimsoll_data::HISTORY_DAYS;
use plimsoll_model::contention::Placements;

use self::layout::BLOCKS;
use crate::kernel::Delta;
use crate::{Fleet, GuestId, PerGuest, Settings, Status};

pub use self::layout::Scenarios;
pub(crate) use self::layout::{Block, CHUNK, Layout};
pub(crate) use self::observer::pasts;
pub use self::observer::{History, Observer, OutlookError};
pub(crate) use self::origin::Origin;
pub(crate) use self::past::Past;
pub(crate) use self::paths::{FRESH_LANES, PathSource};
pub(crate) use self::spans::steps_in;

/// A guest that has been silent for longer is no longer taken for a sign that monitoring has failed.
pub(crate) const LONG_SILENCE_SECONDS: u32 = 3 * 86_400;
/// A guest is active above this load.
pub(crate) const ACTIVE_MILLICORES: i32 = (plimsoll_model::vector::ACTIVE_CORES * 1000.0) as i32;

/// How a guest's load is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Evidence {
    /// From a recent sample.
    Measured {
        /// Its age.
        age_seconds: u32,
    },
    /// It has no history, but the hypervisor says what it uses right now.
    Glimpsed,
    /// Not at all, so it gets room for all its vCPUs.
    Assumed {
        /// The age of its latest sample, if it has any.
        age_seconds: Option<u32>,
    },
    /// It is part of its host's own load.
    HostsOwn,
    /// It does not run, or the question is not about load.
    #[default]
    Unasked,
}

/// What goes with a guest's scenarios. The guesses may bar an arrival or a shutdown, and never cause a move.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// How it is known.
    pub evidence: Evidence,
    /// The millicores that are kept free for it because its load is unknown.
    pub assumed: i32,
    /// The millicores that packing keeps free for it because its history is short.
    pub unseen: i32,
    /// The millicores by which it may well exceed its scenarios, because they only repeat one reading.
    pub unsure: i32,
    /// The most memory that it has used, if overcommit may rest on that.
    pub memory_peak_gib: Option<f32>,
}

/// The scenarios of every guest of a [`Fleet`] at one moment.
pub struct Outlook {
    /// How each guest's load is known.
    pub loads: PerGuest<Load>,
    pub(crate) layout: Layout,
    rows: Vec<i32>,
    /// The present column, close together.
    present: PerGuest<i32>,
    /// [`Block::size`] for each guest and block, once some policy has asked.
    sizes: PerGuest<[OnceLock<f32>; BLOCKS]>,
    /// The highest column of each row.
    pub(crate) highest: PerGuest<i32>,
    /// Each guest's probability of being active at the horizon, by its model.
    pub(crate) active: PerGuest<f32>,
    /// Where each guest's paths come from, to draw fresh ones. Empty if it has no scenarios.
    pub(crate) sources: PerGuest<PathSource>,
    pub(crate) ready: Placements,
}

impl Outlook {
    /// The outlook at `status.now`. No later sample is read, except by the oracle.
    ///
    /// # Errors
    /// If the policy or the rules need something that is missing.
    pub fn new(
        history: &History<'_>,
        fleet: &Fleet,
        status: &Status,
        settings: &Settings,
    ) -> Result<Self, OutlookError> {
        let mut observer = Observer::new(&history.demand, fleet, std::slice::from_ref(settings));
        observer.use_ready(history.ready.clone())?;
        observer.use_models(history.models)?;
        observer.outlook(status)
    }

    /// No scenarios, for questions that are about the rules alone. Every guest counts at its full memory.
    pub fn unasked(fleet: &Fleet) -> Self {
        let loads = fleet.guests.map(|_| Load::default());
        Self {
            layout: Layout::bare(),
            rows: vec![0; loads.len()],
            present: loads.map(|_| 0),
            sizes: loads.map(|_| Default::default()),
            highest: loads.map(|_| 0),
            active: loads.map(|_| 0.0),
            loads,
            sources: Vec::new().into(),
            ready: Placements::default(),
        }
    }

    pub(crate) fn has_scenarios(&self) -> bool {
        self.layout.len > 1 || !self.sources.is_empty()
    }

    /// Replaces each guest's probability of being active. The paper's experiments take it from the hidden state.
    #[must_use]
    pub fn with_activity(self, active: Vec<f32>) -> Self {
        Self { active: active.into(), ..self }
    }

    pub(crate) fn row(&self, guest: GuestId) -> &[i32] {
        &self.rows[guest.0 * self.layout.len..][..self.layout.len]
    }

    pub(crate) fn joining(&self, guest: GuestId) -> Delta<'_> {
        Delta::joining(self.row(guest), self.highest[guest])
    }

    /// A guest's latest load, in millicores; zero if it is unknown.
    pub(crate) fn present(&self, guest: GuestId) -> i32 {
        self.present[guest]
    }

    pub(crate) fn size(&self, guest: GuestId, block: Block) -> f32 {
        *self.sizes[guest][block.number].get_or_init(|| block.size(self.row(guest)))
    }
}
