//! What to do about an answer: the hosts that stay, go and come, the moves, the savings, and what is left in reserve.

use plimsoll_data::cluster::costs::{Energy, HOURS_A_YEAR};
use plimsoll_data::cluster::{GuestKind, HostSpec, VmSpec};
use plimsoll_data::{Cluster, Directory};
use serde::Serialize;

use super::count::{Pilot, seated};
use super::loads::{Loads, highest, sum};
use super::measure::Whereabouts;
use super::moves::{rehoused, transfers};
use super::packing::Puzzle;
use super::profiles::Profiles;
use super::shelf::Shelf;
use super::stage::Stage;
use super::{Case, Request, Room, Saving, Sizing, SizingError, Transfer};
use crate::{GuestId, HostId, PerGuest, Placement, Snapshot};

/// Replays take most of the time, so a large fleet's sleeping is replayed on only this many VMs times days, and on no
/// fewer than two days.
const SLEEPING_VM_DAYS: usize = 2000;

/// How to get to [`Sizing::answer`].
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The hosts that are needed, and the VMs that exist, each on one of them. The placement is the one that was
    /// checked, improved with what the later days showed.
    pub cluster: Cluster,
    /// What each of those hosts would have carried.
    pub hosts: Vec<HostUse>,
    /// Today's hosts that are not needed.
    pub retire: Vec<String>,
    /// The migrations, in order.
    pub moves: Vec<Transfer>,
    /// Where the stopped guests and templates of the hosts that go can be kept.
    pub rehoused: Vec<Transfer>,
    /// The VMs that no host would restart after a failure, as none would today.
    pub unprotected: Vec<String>,
    /// Those of them that some host could restart, if it had the room.
    pub stranded: Vec<String>,
    /// The rules that stay broken, since the VMs that break them cannot move.
    pub unmended: Vec<String>,
    /// What retiring saves.
    pub saving: Saving,
    /// What the pilot saves on top if it may switch hosts off; none without the pilot.
    pub sleeping: Option<Sleeping>,
    /// The later days without the busiest host; none if there is no spare.
    pub failure: Option<Failure>,
    /// The room on the hosts that are needed, and then on all of today's if those are more.
    pub room: Vec<Room>,
    /// The whole fleet's demand in each sample, in cores.
    pub demand: Vec<f32>,
    /// The cores that are left when the largest hosts have failed.
    pub cores_less_spares: f64,
}

/// One host of a proposal, over the whole history.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostUse {
    /// Its name.
    pub name: String,
    /// It has to be bought.
    pub is_new: bool,
    /// How many VMs it has.
    pub vms: usize,
    /// The memory that they are allocated.
    pub memory_gib: f64,
    /// Their mean demand, in cores.
    pub mean_cores: f64,
    /// Their highest demand.
    pub peak_cores: f32,
}

/// The last days with a pilot that may switch the remaining hosts off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sleeping {
    /// How many days were replayed.
    pub days: f64,
    /// The mean number of hosts that were on.
    pub hosts: f64,
    /// The energy that a year of such days saves.
    pub energy: Energy,
    /// The demand that found no core.
    pub unmet_percent: f64,
    /// The migrations.
    pub moves_per_day: f64,
}

/// The later days with one host down, its VMs started on the others, and no further move.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    /// The host.
    pub host: String,
    /// The demand that found no core; none if some VM found no host.
    pub unmet_percent: Option<f64>,
}

impl Proposal {
    /// `sizing` must have come from this case and request.
    ///
    /// # Errors
    /// If the pilot cannot be replayed.
    pub fn new(case: &Case, sizing: &Sizing, request: Request<'_>) -> Result<Self, SizingError> {
        let (answer, loads, all) = (sizing.answer(), Loads::new(case), 0..case.grid.len());
        let stage = Stage::new(case, answer.cluster.hosts.clone());
        let (snapshot, profiles) = (stage.snapshot(), Profiles::new(case, &loads, all.clone()));
        let puzzle = Puzzle::new(case, (&stage, &snapshot), &profiles, &sizing.floor);
        let refined = puzzle.refine(&answer.placement);
        // The search's cost is not unmet demand itself, so its last word is checked too.
        let unmet = |hosts: &[HostId]| {
            Whereabouts::fixed(&answer.cluster, hosts).measure(&loads, all.clone(), 0.0).unmet_percent
        };
        let is_sound = unmet(&refined) <= unmet(&answer.placement).max(request.limit_percent / 2.0);
        let placement = if is_sound { &refined } else { &answer.placement };

        let (mut cluster, mut placed) = (seated(&answer.cluster, placement), Placement::empty(&snapshot));
        placement.entries().for_each(|(guest, &host)| placed.put(guest, Some(host)));
        let sums = Whereabouts::fixed(&cluster, placement).sums(&loads, &all, 0.0);
        let host_use = |(host, sums): (usize, &Vec<f32>)| {
            let (name, guests) = (&cluster.hosts[host].name, placed.guests_on(HostId(host)));
            HostUse {
                name: name.clone(),
                is_new: case.cluster.host(name).is_none(),
                vms: guests.len(),
                memory_gib: guests.iter().fold(0.0, |gib, &vm| gib + snapshot.fleet.guests[vm].memory_gib),
                mean_cores: sum(sums) / sums.len() as f64,
                peak_cores: highest(sums),
            }
        };
        let hosts = sums.iter().enumerate().map(host_use).collect();
        let moves = transfers(case, &cluster);
        cluster.vms.truncate(case.real_vms());
        for (vm, note) in cluster.vms.iter_mut().zip(&case.notes) {
            // Once it is listed, only a pin says that it stays.
            vm.pinned |= vm.kind == GuestKind::Container && note.stays;
        }

        let shelf = Shelf::new(case, sizing.floor.peak);
        let counts = [answer.hosts].into_iter().chain(Some(shelf.len()).filter(|&all| all > answer.hosts));
        let names = case.cluster.hosts.iter().map(|host| host.name.clone());
        let (unprotected, name) = (placed.unprotected(), |&vm: &GuestId| snapshot.fleet.guests[vm].name.clone());
        // Sums see room where the hosts that matter have none.
        let room = |hosts| {
            let room = Room::new(case, sizing, &shelf, hosts);
            Room { more_vms: room.more_vms.map(|more| if unprotected.stranded.is_empty() { more } else { 0 }), ..room }
        };
        Ok(Self {
            hosts,
            retire: names.filter(|name| cluster.host(name).is_none()).collect(),
            moves,
            rehoused: rehoused(case, &Vec::from_iter(cluster.hosts.iter().map(|host| &*host.name))),
            unprotected: unprotected.all().iter().map(name).collect(),
            stranded: unprotected.stranded.iter().map(name).collect(),
            unmended: puzzle.judge.unmendable.iter().map(|violation| violation.words(&snapshot)).collect(),
            saving: sizing.saving(case),
            sleeping: sleeping(case, sizing, &loads, request)?,
            failure: failure(case, sizing, &loads, (&stage, &snapshot)),
            room: counts.map(room).collect(),
            cores_less_spares: shelf.capacity(answer.hosts).cores,
            demand: loads.total,
            cluster,
        })
    }
}

impl Case {
    /// The cluster file after the proposals for all its clusters: their hosts, all always on, their VMs, and every rule.
    pub fn written<'p>(&self, proposals: impl Iterator<Item = &'p Proposal> + Clone) -> Cluster {
        let hosts = proposals.clone().flat_map(|proposal| &proposal.cluster.hosts);
        let hosts: Vec<HostSpec> = hosts.map(|host| HostSpec { always_on: true, ..host.clone() }).collect();
        let vms = proposals.flat_map(|proposal| &proposal.cluster.vms);
        let mut vms: Vec<VmSpec> = vms.map(|vm| VmSpec { cluster: None, ..vm.clone() }).collect();
        let is_left = |name: &String| hosts.iter().any(|host| host.name == *name);
        // The file may pin or tag a VM that does not run now.
        let directory = Directory::new(vms.iter().map(VmSpec::key));
        let others = self.file.vms.iter().filter(|listed| directory.governed(listed.id(), &listed.name).is_empty());
        vms.extend(others.map(|listed| VmSpec { host: listed.host.clone().filter(is_left), ..listed.clone() }));

        let mut file = self.file.clone();
        file.acting.runs_on.take_if(|host| !is_left(host));
        // A rule that only kept VMs off hosts that have gone has nothing left to say.
        file.host_rules.retain_mut(|rule| {
            rule.only_on.retain(is_left);
            rule.not_on.retain(is_left);
            !(rule.only_on.is_empty() && rule.not_on.is_empty())
        });
        Cluster { hosts, vms, ..file }
    }
}

fn sleeping(
    case: &Case,
    sizing: &Sizing,
    loads: &Loads,
    request: Request<'_>,
) -> Result<Option<Sleeping>, SizingError> {
    let (Some(answer), Some(settings)) = (&sizing.piloted, request.pilot) else { return Ok(None) };
    let mut cluster = seated(&answer.cluster, &answer.placement);
    if case.cluster.hosts.iter().all(|host| host.always_on) {
        cluster.hosts.iter_mut().for_each(|host| host.always_on = false);
    }
    let (later, days) = (case.periods().1, (SLEEPING_VM_DAYS / cluster.vms.len()).max(2));
    let last = later.end - later.len().min(days * case.grid.steps_a_day())..later.end;
    let (_, score) = Pilot::new(case, loads, settings, request)?.replay(&cluster, &answer.placement, last)?;
    let kwh = (score.kwh_all_on - score.kwh) * HOURS_A_YEAR / (24.0 * score.days());
    Ok(Some(Sleeping {
        days: score.days(),
        hosts: score.hosts(),
        energy: cluster.costs.energy(kwh),
        unmet_percent: score.unmet_percent(),
        moves_per_day: score.moves_per_day(),
    }))
}

fn failure(case: &Case, sizing: &Sizing, loads: &Loads, stage: (&Stage, &Snapshot<'_>)) -> Option<Failure> {
    let (answer, (earlier, later)) = (sizing.answer(), case.periods());
    let sums = Whereabouts::fixed(&answer.cluster, &answer.placement).sums(loads, &later, 0.0);
    let busiest = (0..sums.len())
        .filter(|_| case.cluster.spare_hosts > 0)
        .max_by(|&a, &b| sum(&sums[a]).total_cmp(&sum(&sums[b])))?;
    let profiles = Profiles::new(case, loads, earlier);
    let restarted =
        Puzzle::new(case, stage, &profiles, &sizing.floor).after_failure(&answer.placement, HostId(busiest));
    let unmet =
        |hosts: PerGuest<HostId>| Whereabouts::fixed(&answer.cluster, &hosts).measure(loads, later, 0.0).unmet_percent;
    Some(Failure { host: answer.cluster.hosts[busiest].name.clone(), unmet_percent: restarted.map(unmet) })
}
