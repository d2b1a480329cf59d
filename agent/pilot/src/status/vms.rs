//! Each guest's figures, and why it is where it is.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_act::Step;
use plimsoll_core::units::Slot;
use plimsoll_data::folded;
use plimsoll_site::PowerState;
use serde::{Deserialize, Serialize};

use super::{Stage, Status, StepStage};
use crate::board::{Guest, Shared, end_of, lock};
use crate::words::{localised, sentence};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct VmStatus {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) host: String,
    pub(crate) vcpus: u32,
    pub(crate) demand_cores: Option<f32>,
    pub(crate) ready_percent: Option<f32>,
    pub(crate) memory_gib: f64,
    pub(crate) used_gib: Option<f32>,
    pub(crate) is_held: bool,
    pub(crate) why: String,
    /// When it was last seen, if it is not seen now. Its figures are then unknown.
    pub(crate) last_seen: Option<Timestamp>,
}

/// What a list is sorted by. Figures go from the highest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Name,
    Host,
    #[default]
    Cores,
    Ready,
    Memory,
}

impl Guest {
    /// Whether each word of a search is part of its name, id or host, in any letter case.
    pub(crate) fn matches(&self, search: &str) -> bool {
        let text = || folded(&format!("{} {} {}", self.load.name, self.load.id, self.load.host));
        search.split_whitespace().all(|word| text().contains(&folded(word)))
    }
}

/// How many guests are `wanted`, and those of them that fall in `rows`. It is told whether a guest has stopped. One on a
/// host that does not answer has not.
pub(crate) fn vms(
    shared: &Shared,
    status: &Status,
    wanted: impl Fn(&Guest, bool) -> bool,
    order: Order,
    rows: Range<usize>,
) -> (usize, Vec<VmStatus>) {
    let is_unseen = |name: &str| status.hosts.iter().any(|host| host.name == name && host.state == PowerState::Unknown);
    let (guests, absent) = {
        let board = shared.board();
        let absent = board.absent.values().filter(|(guest, _)| wanted(guest, !is_unseen(&guest.load.host)));
        (Arc::clone(&board.guests), Vec::from_iter(absent.cloned()))
    };
    let running = guests.iter().filter(|guest| wanted(guest, false)).map(|guest| (guest, None));
    let mut found = Vec::from_iter(running.chain(absent.iter().map(|(guest, last)| (guest, Some(*last)))));
    found.sort_by_cached_key(|(Guest { load, demand, .. }, _)| {
        let (figure, host) = match order {
            Order::Name => (None, None),
            Order::Host => (None, Some(&load.host)),
            Order::Cores => (*demand, None),
            Order::Ready => (load.ready, None),
            Order::Memory => (Some(load.memory_gib as f32), None),
        };
        (Reverse(figure.map(|figure| (100.0 * figure).round() as u32)), host, folded(&load.name))
    });
    let describe = |&(guest, last_seen): &(&Guest, Option<Timestamp>)| {
        let load = &guest.load;
        VmStatus {
            id: load.id.clone(),
            name: load.name.clone(),
            host: load.host.clone(),
            vcpus: load.vcpus,
            demand_cores: guest.demand,
            ready_percent: load.ready,
            memory_gib: load.memory_gib,
            used_gib: load.used_gib,
            is_held: status.attention.iter().any(|notice| notice.hold.as_ref() == Some(&load.id)),
            why: match last_seen.map(|time| status.clock(time)) {
                Some(time) if is_unseen(&load.host) => format!("It was last seen at {time}. Its host does not answer."),
                Some(time) => format!("It was last seen at {time}, and does not run now."),
                None => localised(&why(shared, status, guest), &status.zone()),
            },
            last_seen,
        }
    };
    (found.len(), found.iter().skip(rows.start).take(rows.len()).map(describe).collect())
}

fn why(shared: &Shared, status: &Status, guest: &Guest) -> String {
    let (id, host) = (&guest.load.id, &guest.load.host);
    let pending =
        status.plan.iter().filter(|plan| !matches!(plan.stage, Stage::Done | Stage::Stopped | Stage::Rejected));
    let planned = pending.flat_map(|plan| plan.steps.iter().zip(&plan.progress)).find_map(|step| match step {
        (Step::Move { route, reason, .. }, StepStage::Waiting | StepStage::Running) if route.vm == *id => {
            Some(format!("the plan moves it to {}, {reason}", route.to))
        }
        _ => None,
    });
    let moved = lock(&shared.log).moves.get(id).and_then(|entry| match &entry.step {
        Some(Step::Move { route, reason, .. }) if route.to == *host => {
            Some(format!("it was moved here from {} at {}, {reason}", route.from, status.clock(entry.time)))
        }
        _ => None,
    });
    let board = shared.board();
    let came = moved.or_else(|| {
        let [.., (_, from), (slot, _)] = board.tally.stays(id) else { return None };
        let time = end_of(Slot(slot.0.saturating_sub(1)));
        Some(format!("it came from {from} at about {}", status.clock(time)))
    });
    let stays = board.stuck.get(id).map(|reason| format!("it stays put: {reason}"));
    let parts: Vec<String> = [came, planned.or(stays)].into_iter().flatten().map(|part| sentence(&part)).collect();
    if parts.is_empty() { "It is where the pilot found it.".into() } else { parts.join(" ") }
}
