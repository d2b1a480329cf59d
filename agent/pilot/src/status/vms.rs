//! Each running guest's figures, and why it is where it is.

use std::cmp::Reverse;
use std::sync::Arc;

use plimsoll_act::Step;
use plimsoll_data::folded;
use serde::Serialize;

use super::{Stage, Status, StepStage};
use crate::board::{Guest, STEP, Shared, lock};
use crate::words::sentence;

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
}

impl Guest {
    /// Whether each word of a search is part of its name, id or host, in any letter case.
    pub(crate) fn matches(&self, search: &str) -> bool {
        let text = || folded(&format!("{} {} {}", self.load.name, self.load.id, self.load.host));
        search.split_whitespace().all(|word| text().contains(&folded(word)))
    }
}

/// How many guests are `wanted`, and `most` of them after the first `skip`, with the busiest first.
pub(crate) fn vms(
    shared: &Shared,
    status: &Status,
    wanted: impl Fn(&Guest) -> bool,
    skip: usize,
    most: usize,
) -> (usize, Vec<VmStatus>) {
    let guests = Arc::clone(&shared.board().guests);
    let mut found: Vec<&Guest> = guests.iter().filter(|guest| wanted(guest)).collect();
    // By tenths of a core over a minute, so that rows do not change places at every reading.
    found.sort_by_key(|&guest| (Reverse(guest.minute.map(|cores| (cores * 10.0) as u32)), &guest.load.name));
    let describe = |guest: &&Guest| {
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
            why: why(shared, status, guest),
        }
    };
    (found.len(), found.iter().skip(skip).take(most).map(describe).collect())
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
        let time = jiff::Timestamp::from_second(i64::from(slot.0.saturating_sub(1)) * i64::from(STEP)).ok()?;
        Some(format!("it came from {from} at about {}", status.clock(time)))
    });
    let stays = board.stuck.get(id).map(|reason| format!("it stays put: {reason}"));
    let parts: Vec<String> = [came, planned.or(stays)].into_iter().flatten().map(|part| sentence(&part)).collect();
    if parts.is_empty() { "It is where the pilot found it.".into() } else { parts.join(" ") }
}
