//! The best host for one new guest, with nothing moved and nothing woken.

use jiff::Timestamp;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Trace, some_of};

use crate::policy::JointHistory;
use crate::{
    Fleet, GuestId, History, HostId, Location, Outlook, OutlookError, Placement, ReplayError, Settings, Snapshot,
    Status, Subject, recorded,
};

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

/// Why the files cannot say where a new guest should go.
#[derive(Debug, thiserror::Error)]
pub enum OfflineError {
    /// Its name is taken.
    #[error("there is already a VM named {0:?}")]
    Exists(String),
    /// No guest has a host. This is the remedy.
    #[error("the files give no VM a host, so it is unknown how full the hosts are; {0}")]
    Unplaced(&'static str),
    /// The trace does not fit the cluster file.
    #[error(transparent)]
    Replay(#[from] ReplayError),
    /// It has no sample.
    #[error(transparent)]
    Outlook(#[from] OutlookError),
}

/// [`place`] by the cluster file's placement and, if there is a trace, by the load at its end.
///
/// # Errors
/// If the files do not say how full the hosts are.
pub fn place_offline(
    mut cluster: Cluster,
    trace: Option<&Trace>,
    vm: VmSpec,
    now: Timestamp,
) -> Result<Result<Berth, Vec<String>>, OfflineError> {
    // A file may list the VM ahead of its creation, so that rules can name it.
    cluster.vms.retain(|listed| listed.name != vm.name || listed.host.is_some());
    if cluster.vm(&vm.name).is_some() || trace.is_some_and(|trace| trace.position(&vm.name).is_some()) {
        return Err(OfflineError::Exists(vm.name));
    }
    if let Some(trace) = trace.filter(|_| cluster.vms.is_empty()) {
        cluster.vms = trace.vms().iter().filter(|vm| vm.lifetime().is_some()).map(VmSpec::from).collect();
    }
    let guest = GuestId(cluster.vms.len());
    cluster.vms.push(vm);
    cluster.rules.ready_limit = None;

    let settings = Settings::under(JointHistory);
    let (fleet, status, outlook) = if let Some(trace) = trace {
        let (fleet, status) = recorded(trace, &cluster, trace.grid().len().saturating_sub(1))?;
        let history = History::of_usage(trace, &cluster, trace.grid().len(), None);
        let outlook = Outlook::new(&history, &fleet, &status, &settings)?;
        (fleet, status, outlook)
    } else {
        let fleet = Fleet::new(&cluster, &cluster.vms);
        let outlook = Outlook::unasked(&fleet);
        (fleet, Status::new(&cluster, &cluster.vms, now), outlook)
    };
    // Only a cluster with no hypervisor and no VM yet is known to be empty.
    if status.guests.iter().all(|other| other.location.host().is_none()) {
        if cluster.is_live() {
            return Err(OfflineError::Unplaced("leave out --offline and --trace to ask the hypervisor"));
        } else if fleet.guests.len() > 1 {
            return Err(OfflineError::Unplaced("give each [[vm]] its `host`"));
        }
    }
    let nowhere = status.guests.entries().filter(|(id, other)| *id != guest && other.location == Location::Unplaced);
    let names = some_of(nowhere.map(|(id, _)| fleet.guests[id].name.as_str()));
    let warning = names.map(|names| format!("these VMs have no host, so no room is kept for them: {names}"));
    let berth = place(&Snapshot::new(&fleet, &status, &outlook, &settings), guest);
    Ok(berth.map(|Berth { host, warnings }| Berth { host, warnings: warning.into_iter().chain(warnings).collect() }))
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
