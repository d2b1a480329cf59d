//! The votes of a Proxmox cluster: its nodes', and a QDevice's.

use plimsoll_site::{DriverError, Duty, Votes};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Number, ProxmoxApi};
use super::replies::Member;

/// No node can have this name, since it holds a space.
const DEVICE: &str = "the QDevice";

/// An entry of `/cluster/config/nodes`.
#[derive(Deserialize)]
struct Voter {
    node: String,
    quorum_votes: Option<Number>,
}

/// The votes, and why no node at all may leave, if that is so.
pub(super) fn read(api: &ProxmoxApi, members: &[Member]) -> Result<(Votes, Option<Duty>), DriverError> {
    let voters: Vec<Voter> = api.get(&["cluster", "config", "nodes"], &[])?;
    let weight = |name: &str| voters.iter().find(|voter| voter.node == name)?.quorum_votes;
    let nodes = || members.iter().filter(|member| member.kind == "node");
    let mut votes = Votes {
        members: nodes().map(|node| (node.name.clone(), weight(&node.name).map_or(1, |n| n.0 as u32))).collect(),
        present: nodes().filter(|node| node.online.is_set()).map(|node| node.name.clone()).collect(),
    };
    let objection = match api.get::<Value>(&["cluster", "config", "qdevice"], &[]) {
        Ok(device) => count_device(&mut votes, &device),
        Err(error) => Some(Duty::Unanswered { duty: "be needed for a quorum that rests on a QDevice".into(), error }),
    };
    Ok((votes, objection))
}

/// `pvecm` gives a QDevice one vote on an even cluster. On an odd one it has N-1, and is the weightiest member.
fn count_device(votes: &mut Votes, device: &Value) -> Option<Duty> {
    let nodes = votes.members.len() as u32;
    let splits = match device.get("Algorithm").and_then(Value::as_str) {
        Some(algorithm) => !algorithm.contains("LMS"),
        None => device.get("State").map(|_| nodes.is_multiple_of(2))?,
    };
    let weight = if splits { 1 } else { nodes.saturating_sub(1) };
    votes.members.insert(DEVICE.into(), weight);
    let is_connected = device["State"] == "Connected";
    votes.present.extend(is_connected.then(|| DEVICE.into()));
    (weight > 1).then(|| Duty::Outvoted { voter: DEVICE.into(), votes: weight, is_present: is_connected })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_qdevice_is_one_more_voter_among_four_nodes_and_keeps_all_of_five_on() {
        let counted = |nodes: u32, device: Value| {
            let members: std::collections::BTreeMap<_, _> = (0..nodes).map(|n| (n.to_string(), 1)).collect();
            let mut votes = Votes { present: members.keys().cloned().collect(), members };
            let objection = count_device(&mut votes, &device);
            (objection.is_none(), votes.members.get(DEVICE).copied(), votes.present.contains(DEVICE))
        };
        let device = |algorithm, state| json!({"Algorithm": algorithm, "State": state});
        assert_eq!(counted(4, json!({})), (true, None, false));
        assert_eq!(counted(4, device("Fifty-Fifty split", "Connected")), (true, Some(1), true));
        assert_eq!(counted(4, device("Fifty-Fifty split", "Connect failed")), (true, Some(1), false));
        assert_eq!(counted(5, json!({})), (true, None, false));
        assert_eq!(counted(5, device("LMS", "Connected")), (false, Some(4), true));
    }
}
