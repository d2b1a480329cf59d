//! From a reading to what each guest and host demands right now, and which hosts call for relief.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Cluster, SATURATED, demand};
use plimsoll_site::meter::{GuestLoad, HostLoad};

use crate::board::{Guest, Measured};

const MINUTE: SignedDuration = SignedDuration::from_secs(60);
const FADING: SignedDuration = SignedDuration::from_mins(30);
/// A saturated host stays so down to this share, so that noise does not start its minute again.
const RELIEVED: f32 = 0.9;
/// A machine that is full of its own work counts as saturated when its guests demand this share of their cores.
const CROWDED: f32 = 0.8;

#[derive(Default)]
pub(super) struct Pressure {
    /// Each guest's demand in the last minute.
    recent: BTreeMap<String, VecDeque<(Timestamp, f32)>>,
    /// Each guest's fading mean, and when that was last moved.
    usual: BTreeMap<String, (Timestamp, f32)>,
    /// From when to when each host has been seen saturated.
    saturated: BTreeMap<String, Range<Timestamp>>,
}

pub(super) struct Present {
    pub(super) hosts: BTreeMap<String, Result<Measured, String>>,
    pub(super) guests: Vec<Guest>,
    /// The hosts that have been saturated for a minute.
    pub(super) urgent: BTreeSet<String>,
}

impl Present {
    pub(super) fn has(&self, id: &str) -> bool {
        self.guests.binary_search_by(|guest| (*guest.load.id).cmp(id)).is_ok()
    }
}

impl Pressure {
    /// Takes in a reading that speaks for `span`.
    pub(super) fn take(
        &mut self,
        cluster: &Cluster,
        hosts: BTreeMap<String, Result<HostLoad, String>>,
        loads: Vec<GuestLoad>,
        span: Range<Timestamp>,
    ) -> Present {
        let is_recent = |(time, _): &(Timestamp, f32)| span.end - MINUTE < *time && *time <= span.end;
        self.recent.values_mut().for_each(|recent| recent.retain(is_recent));
        self.recent.retain(|_, recent| !recent.is_empty());
        self.usual.retain(|id, _| self.recent.contains_key(id));
        let mut residents = BTreeMap::<String, Vec<GuestLoad>>::new();
        loads.into_iter().for_each(|load| residents.entry(load.host.clone()).or_default().push(load));

        // A host that misses a reading is not thereby relieved.
        self.saturated.retain(|_, seen| span.start <= seen.end + MINUTE);
        let mut guests = Vec::new();
        let mut measure = |name: &String, machine: HostLoad| {
            let cores = cluster.host(name).map_or(machine.cpus.unwrap_or(u32::MAX).into(), HostSpec::capacity) as f32;
            let loads = residents.remove(name).unwrap_or_default();
            let busy = machine.busy.unwrap_or(0.0);
            // A guest waits for whatever fills the machine, be it other guests or the host's own work.
            let fullness = (loads.iter().filter_map(|load| load.cores).sum::<f32>() / cores).max(busy);
            let here: Vec<Guest> = loads.into_iter().map(|load| self.guest(load, fullness, span.end)).collect();
            let share = here.iter().filter_map(|guest| guest.demand).sum::<f32>() / cores;
            let since = self.saturated.remove(name).map(|seen| seen.start);
            let is_saturated =
                share >= since.map_or(SATURATED, |_| RELIEVED) || (busy >= SATURATED && share >= CROWDED);
            let measured = Measured {
                guests: here.len(),
                cores: cores.into(),
                busy: machine.busy,
                demand: here.iter().try_fold(0.0, |sum, guest| Some(sum + guest.demand?)),
                memory_gib: machine.memory_gib,
                allocated_gib: here.iter().fold(0.0, |sum, guest| sum + guest.load.memory_gib),
                used_gib: machine.used_gib,
                saturated_since: is_saturated.then(|| since.unwrap_or(span.start).min(span.end)),
            };
            self.saturated.extend(measured.saturated_since.map(|since| (name.clone(), since..span.end)));
            guests.extend(here);
            measured
        };
        let hosts = hosts.into_iter().map(|(name, host)| (name.clone(), host.map(|host| measure(&name, host))));
        let hosts = hosts.collect();
        guests.sort_by(|a, b| a.load.id.cmp(&b.load.id));
        let urgent = self.saturated.iter().filter(|(_, seen)| seen.end == span.end && seen.end >= seen.start + MINUTE);
        Present { hosts, guests, urgent: urgent.map(|(name, _)| name.clone()).collect() }
    }

    fn guest(&mut self, load: GuestLoad, fullness: f32, now: Timestamp) -> Guest {
        let recent = self.recent.entry(load.id.clone()).or_default();
        let demanded = |cores| demand(cores, load.ready.unwrap_or(f32::NAN), load.vcpus, fullness, 1.0);
        recent.extend(load.cores.map(|cores| (now, demanded(cores))));
        let sum = recent.iter().map(|(_, cores)| *cores).reduce(|a, b| a + b);
        let demand = recent.back().map(|(_, cores)| *cores);
        let minute = sum.map(|sum| sum / recent.len() as f32);
        let usual = demand.map(|demand| {
            let (last, usual) = self.usual.entry(load.id.clone()).or_insert((now, demand));
            *usual += (demand - *usual)
                * now.duration_since(std::mem::replace(last, now)).div_duration_f32(FADING).clamp(0.0, 1.0);
            *usual
        });
        Guest { demand, minute, usual, load }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a host of 10 cores is urgent after each of these loads, read 20 seconds apart. NaN is no answer.
    fn urgency(loads: &[f32], ready: Option<f32>, busy: f32) -> Vec<bool> {
        let (cluster, mut pressure) = ("host = [{ name = 'a', cores = 10 }]".parse().unwrap(), Pressure::default());
        let read = |(&cores, at): (&f32, i64)| {
            let guest = GuestLoad { host: "a".into(), vcpus: 16, cores: Some(cores), ready, ..GuestLoad::default() };
            let host = if cores.is_nan() {
                Err("silent".into())
            } else {
                Ok(HostLoad { busy: Some(busy), ..HostLoad::default() })
            };
            let hosts = [("a".into(), host)].into();
            let [from, until] = [at, at + 1].map(|at| Timestamp::from_second(20 * at).unwrap());
            !pressure.take(&cluster, hosts, vec![guest], from..until).urgent.is_empty()
        };
        loads.iter().zip(0..).map(read).collect()
    }

    #[test]
    fn a_minute_of_saturation_is_urgent_and_a_burst_is_not() {
        assert_eq!(urgency(&[9.8, 9.2, 9.9, 9.9, 5.0], None, 0.5), [false, false, true, true, false]);
        assert_eq!(urgency(&[9.8, 9.8, 5.0, 9.9, 9.9], None, 0.5), [false; 5]);
    }

    #[test]
    fn a_missed_reading_does_not_start_the_minute_again() {
        assert_eq!(urgency(&[9.8, 9.8, f32::NAN, 9.8], None, 0.5), [false, false, false, true]);
        assert!(!urgency(&[9.8, f32::NAN, f32::NAN, f32::NAN, f32::NAN, 9.8], None, 0.5).contains(&true));
    }

    #[test]
    fn guests_that_wait_for_a_full_machine_demand_more_than_they_get() {
        assert_eq!(urgency(&[5.0; 3], Some(40.0), 1.0), [false, false, true]);
        assert_eq!(urgency(&[5.0; 3], Some(40.0), 0.5), [false; 3]);
    }
}
