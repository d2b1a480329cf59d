//! What the reader of a backtest should be warned of.

use plimsoll_data::{Cluster, Trace, some_of};
use plimsoll_plan::Replay;

/// Where the result rests on less than the operator may think.
#[must_use]
pub fn doubts(replay: &Replay, trace: &Trace, cluster: &Cluster) -> Vec<String> {
    let mut doubts = Vec::new();
    if replay.scored.start - 1 < trace.grid().steps_a_day() {
        doubts.push("less than a day of history precedes the replay, so its first plans are cautious".to_owned());
    }
    let has_history = |id: &str| trace.position(id).is_some_and(|at| trace.vms()[at].lifetime().is_some());
    let unmeasured =
        replay.fleet.guests.iter().as_slice()[..cluster.vms.len()].iter().filter(|vm| !has_history(&vm.id));
    if let Some(names) = some_of(unmeasured.map(|vm| vm.name.as_str())) {
        doubts.push(format!("with no history, these VMs get room for all their vCPUs: {names}"));
    }
    let unlisted =
        replay.fleet.guests.iter().as_slice()[cluster.vms.len()..].iter().filter(|_| !cluster.vms.is_empty());
    if let Some(names) = some_of(unlisted.map(|vm| vm.name.as_str())) {
        doubts.push(format!("these VMs are not in the cluster file, and count only while they report: {names}"));
    }
    if let Some(names) = some_of(replay.strangers.iter().map(String::as_str)) {
        doubts.push(format!("rules name VMs that neither the history nor the cluster file has: {names}"));
    }
    // One lost sample in a week is not worth a word.
    if replay.unmeasured_percent() >= 0.1 {
        doubts.push(format!(
            "monitoring was down for {:.1} % of the replay, which no figure counts",
            replay.unmeasured_percent()
        ));
    }
    if cluster.rules.memory_overcommit > 1.0 {
        doubts.push(
            if trace.vms().iter().any(|vm| vm.memory_used().is_some()) {
                "overcommit rests on the trace's used memory. If that is the guests' own figure, or VMware's active \
             memory, a live cluster will pack less tightly: it trusts only what a host measured"
            } else {
                "the trace has no `memory_used_gib`, so every VM counts at its full size, and nothing is overcommitted"
            }
            .to_owned(),
        );
    }
    doubts
}
