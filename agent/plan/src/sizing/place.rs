//! The best host for one new guest, with nothing moved and nothing woken.

use crate::{GuestId, HostId, Placement, Snapshot, Subject};

/// A host that may take the guest.
#[derive(Clone, Debug, PartialEq)]
pub struct Berth {
    /// The host's name.
    pub host: String,
    /// What the operator should know before going ahead.
    pub warnings: Vec<String>,
}

/// The host with the lowest risk among those that the rules allow, and of equals the emptiest. `guest` is unplaced.
///
/// # Errors
/// Each host's reason for not taking it, in words.
pub fn place(snapshot: &Snapshot<'_>, guest: GuestId) -> Result<Berth, Vec<String>> {
    let (fleet, outlook, mut placement) = (snapshot.fleet, snapshot.outlook, Placement::new(snapshot));
    let load = fleet.guests.ids().map(|guest| f64::from(outlook.present(guest))).sum::<f64>() / 1000.0;
    let lacking = placement.suffices(None, load).err();
    let (mut allowed, mut refusals) = (Vec::new(), Vec::new());
    for host in fleet.hosts.ids() {
        let admitted = placement.admits(host, &[guest]);
        placement.put(guest, Some(host));
        let arrival =
            admitted.err().or_else(|| placement.misplaced(guest)).map(|why| why.of(Subject::Arrival(guest, host)));
        // A cluster that already falls short of N+1 still has to put the guest somewhere.
        let cluster =
            || placement.suffices(None, load).err().filter(|_| lacking.is_none()).map(|why| why.of(Subject::Cluster));
        if let Some(violation) = arrival.or_else(cluster) {
            refusals.push(format!("{}: {}", fleet.hosts[host].name, violation.cause(snapshot)));
        } else {
            allowed.push((host, snapshot.risk(host, placement.guests_on(host)), fullness(&placement, host)));
        }
        placement.put(guest, None);
    }
    // Risks that differ by less than a percentage point differ by noise.
    let rank = |risk: Option<f32>| risk.map_or(u32::MAX, |risk| (100.0 * risk) as u32);
    let best = allowed.into_iter().min_by(|a, b| rank(a.1).cmp(&rank(b.1)).then(a.2.total_cmp(&b.2)));
    let (host, risk, _) = best.ok_or(refusals)?;
    let name = fleet.hosts[host].name.clone();
    let is_tight = outlook.has_scenarios() && risk.is_none_or(|risk| risk > snapshot.settings.risk);
    let tight = is_tight.then(|| format!("no host is known to have the CPU for all its vCPUs; {name} comes nearest"));
    let warnings = lacking.map(|why| why.of(Subject::Cluster).words(snapshot)).into_iter().chain(tight).collect();
    Ok(Berth { host: name, warnings })
}

/// The larger of a host's shares of CPU and memory in use. With no history, all its guests' vCPUs count.
fn fullness(placement: &Placement<'_>, host: HostId) -> f64 {
    let (snapshot, guests) = (placement.snapshot, placement.guests_on(host));
    let (outlook, need) = (snapshot.outlook, placement.need(guests));
    let millicores = |&guest: &GuestId| f64::from(outlook.present(guest) + outlook.loads[guest].assumed);
    let cores =
        if outlook.has_scenarios() { guests.iter().map(millicores).sum::<f64>() / 1000.0 } else { need.vcpus as f64 };
    (cores / snapshot.cores[host]).max(need.allocated as f64 / snapshot.offers[host].allocated.max(1) as f64)
}
