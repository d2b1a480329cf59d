//! A cluster as its file and its history describe it at one sample: where a replay starts, and what `plan --offline`
//! plans for.

use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Occupancy, Presence, Trace};

use super::ReplayError;
use crate::{Fleet, Location, Status};

/// The cluster file's VMs and then the trace's others, with every host on, after the sample at index `at`. Who exists
/// and where is for [`Occupancy`] to say.
///
/// # Errors
/// If the file has no host, or none of its VMs is in the trace.
pub fn recorded(trace: &Trace, cluster: &Cluster, at: usize) -> Result<(Fleet, Status), ReplayError> {
    if cluster.hosts.is_empty() {
        return Err(ReplayError::NoHosts);
    }
    let occupancy = Occupancy::new(trace, Some(cluster));
    let mut positions = trace.directory().pair(cluster.vms.iter().map(VmSpec::key));
    if let Some(first) = cluster.vms.first().filter(|_| positions.iter().all(Option::is_none)) {
        return Err(ReplayError::NoMatch(first.name.clone()));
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
    }
    let mut status = Status::new(cluster, &vms, trace.grid().time(at));
    for (guest, position) in status.guests.iter_mut().zip(positions) {
        if presence(trace, &occupancy, position, at) == Presence::Absent {
            guest.location = Location::Absent;
        }
    }
    Ok((Fleet::new(cluster, &vms), status))
}

/// What is known of a guest that has this position in the trace. A listed VM with no sample at all is always stale.
pub(super) fn presence(trace: &Trace, occupancy: &Occupancy<'_>, position: Option<usize>, at: usize) -> Presence {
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
