//! The guests as the cluster file and a trace describe them. Who exists and where is for [`Occupancy`] to say.

use plimsoll_data::cluster::{GuestKind, VmSpec};
use plimsoll_data::{Cluster, Occupancy, Presence, Trace, is_container};
use plimsoll_site::Obstacle;

use super::{Entry, PictureError, position};
use crate::{GuestStatus, Location};

/// The file's VMs and then the trace's others, after the sample at an index.
pub(super) fn entries(cluster: &Cluster, trace: Option<(&Trace, usize)>) -> Result<Vec<Entry>, PictureError> {
    let entry = |(spec, exists): (VmSpec, bool)| {
        let host = spec.host.as_deref().and_then(|host| position(cluster, host));
        let location = if exists { host.map_or(Location::Unplaced, Location::On) } else { Location::Absent };
        let kind = if is_container(spec.id()) { GuestKind::Container } else { spec.kind };
        let stuck = (kind == GuestKind::Container).then_some(Obstacle::Container);
        let host = spec.host.clone().filter(|_| host.is_some());
        (VmSpec { kind, host, ..spec }, GuestStatus { location, stuck, ..GuestStatus::default() })
    };
    let listed = || cluster.vms.iter().map(|spec| (spec.clone(), true)).collect();
    let guests = trace.map_or_else(|| Ok(listed()), |(trace, at)| recorded(cluster, trace, at))?;
    Ok(guests.into_iter().map(entry).collect())
}

/// Each with whether it exists.
fn recorded(cluster: &Cluster, trace: &Trace, at: usize) -> Result<Vec<(VmSpec, bool)>, PictureError> {
    let occupancy = Occupancy::new(trace, Some(cluster));
    let mut positions = trace.directory().pair(cluster.vms.iter().map(VmSpec::key));
    if let Some(first) = cluster.vms.first().filter(|_| positions.iter().all(Option::is_none)) {
        return Err(PictureError::NoMatch(first.name.clone()));
    }
    let mut vms = cluster.vms.clone();
    for (position, vm) in trace.vms().iter().enumerate().filter(|&(position, _)| occupancy.spec(position).is_none()) {
        let highest = vm.usage[..=at].iter().fold(1.0f32, |most, &cores| most.max(cores));
        vms.push(VmSpec::new(&vm.name, vm.vcpus_at(at).unwrap_or(highest.ceil() as u32)));
        positions.push(Some(position));
    }
    for (spec, position) in vms.iter_mut().zip(&positions).filter_map(|(spec, &position)| Some((spec, position?))) {
        let history = &trace.vms()[position];
        (spec.id, spec.memory_gib) = (Some(history.id.clone()), spec.memory_gib.or(history.memory_gib));
        spec.host = occupancy.host(position, at).map(Into::into);
        // A guest never leaves its cluster, so any of its hosts tells.
        let cluster_of = |(_, host): &(usize, String)| cluster.host(host)?.cluster.clone();
        if spec.host.as_deref().and_then(|host| cluster.host(host)).is_none() {
            spec.cluster = spec.cluster.take().or_else(|| history.host.changes().iter().find_map(cluster_of));
        }
    }
    let exists = |position| presence(trace, &occupancy, position, at) != Presence::Absent;
    Ok(vms.into_iter().zip(positions.into_iter().map(exists)).collect())
}

/// What is known of a guest that has this position in the trace. A listed VM with no sample at all is always stale.
pub(crate) fn presence(trace: &Trace, occupancy: &Occupancy<'_>, position: Option<usize>, at: usize) -> Presence {
    let Some(position) = position else { return Presence::Stale };
    match occupancy.presence(position, at) {
        Presence::Absent
            if occupancy.spec(position).is_some()
                && occupancy.presence(position, trace.grid().len()) == Presence::Absent =>
        {
            Presence::Stale
        }
        presence => presence,
    }
}
