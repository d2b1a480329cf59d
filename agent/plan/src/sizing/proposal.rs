//! What to do about an answer: the hosts that stay, go and come, the moves, the savings, and what is left in reserve.

use itertools::Itertools;
use jiff::Timestamp;
use plimsoll_data::cluster::costs::Energy;
use plimsoll_data::cluster::{GuestKind, HostSpec, VmSpec};
use plimsoll_data::{Cluster, Directory};
use serde::Serialize;

use super::count::{Pilot, seated};
use super::growth::trusted_until;
use super::loads::Loads;
use super::measure::Whereabouts;
use super::moves::{rehoused, transfers};
use super::packing::Puzzle;
use super::profiles::Profiles;
use super::shelf::Shelf;
use super::stage::Stage;
use super::{Case, Outcome, Request, Room, Saving, Sizing, SizingError, Transfer};
use crate::{GuestId, HostId, PerGuest, Placement};

/// A trend is followed up to this many times the hosts.
const MOST_GROWTH: usize = 20;

/// How to get to [`Sizing::answer`].
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The hosts that are needed, and the VMs that exist, each on one of them. A fixed placement is the one that
    /// was checked, improved with what the later days showed.
    pub cluster: Cluster,
    /// How that very placement fares: left alone over the whole history, or under the pilot over the later days.
    pub outcome: Outcome,
    /// What each host carries meanwhile.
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
    /// The VMs that no host has the room to restart today, and that one then has.
    pub rescued: Vec<String>,
    /// The rules that stay broken, since the VMs that break them cannot move.
    pub unmended: Vec<String>,
    /// What retiring saves.
    pub saving: Saving,
    /// What the pilot saves on top if it may switch hosts off; none without the pilot.
    pub sleeping: Option<Sleeping>,
    /// The history without the busiest host; none if there is no spare.
    pub failure: Option<Failure>,
    /// The room on the hosts that are needed, and then on all of today's if those are more.
    pub room: Vec<Room>,
    /// The hosts that a year's growth takes, if those are more.
    pub hosts_for_a_year: Option<usize>,
    /// When to size again.
    pub trusted_until: Timestamp,
    /// The disks of all guests, if any are known.
    pub storage: Option<Storage>,
    /// The whole fleet's demand in each sample, in cores.
    pub demand: Vec<f32>,
    /// The cores that are left when the largest hosts have failed.
    pub cores_less_spares: f64,
}

/// One host of a proposal.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostUse {
    /// Its name.
    pub name: String,
    /// It has to be bought.
    pub is_new: bool,
    /// How many VMs it has.
    pub vms: usize,
    /// Their names.
    pub guests: Vec<String>,
    /// The memory that they are allocated.
    pub memory_gib: f64,
    /// Their mean demand, in cores.
    pub mean_cores: f64,
    /// Their highest demand.
    pub peak_cores: f32,
}

/// What the guests of a cluster have on storage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Storage {
    /// The guests whose disks are known, stopped ones among them.
    pub guests: usize,
    /// The size of their disks.
    pub provisioned_gib: f64,
    /// What those take so far, if that is known of all.
    pub used_gib: Option<f64>,
}

impl Storage {
    fn of(case: &Case) -> Option<Self> {
        let all = case.cluster.vms.iter().chain(case.shelved.iter().map(|shelved| &shelved.spec));
        let known: Vec<&VmSpec> = all.filter(|vm| vm.disk_gib.is_some()).collect();
        (!known.is_empty()).then(|| Self {
            guests: known.len(),
            provisioned_gib: known.iter().filter_map(|vm| vm.disk_gib).sum(),
            used_gib: known.iter().map(|vm| vm.disk_used_gib).sum(),
        })
    }
}

/// The later days with a pilot that may switch the remaining hosts off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sleeping {
    /// How many days were replayed.
    pub days: f64,
    /// The mean number of hosts that were on.
    pub hosts: f64,
    /// The energy that was saved in them.
    pub kwh: f64,
    /// What a year of such days saves; none unless they make a whole week.
    pub energy: Option<Energy>,
    /// The demand that found no core.
    pub unmet_percent: f64,
    /// The migrations.
    pub moves_per_day: f64,
}

/// The history with one host down, its VMs started on the others, and no further move.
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
        let answer = sizing.answer();
        let loads = Loads::new(case);
        let all = 0..case.grid.len();
        let stage = Stage::new(case, answer.cluster.hosts.clone());
        let snapshot = stage.snapshot();
        let profiles = Profiles::new(case, &loads, all.clone());
        let puzzle = Puzzle::new(case, (&stage, &snapshot), &profiles, &sizing.floor);
        let measure = |hosts: &[HostId]| Whereabouts::fixed(&answer.cluster, hosts).measure(&loads, all.clone(), 0.0);
        let (placement, outcome) = if sizing.is_piloted {
            (answer.placement.clone(), answer.check.later.clone())
        } else {
            // The search's cost is not unmet demand itself, so its last word is checked too.
            let refined = puzzle.refine(&answer.placement);
            let [before, after] = [&answer.placement, &refined].map(|hosts| measure(hosts));
            let is_sound = after.unmet_percent <= before.unmet_percent.max(request.limit_percent / 2.0);
            let (placement, outcome) = if is_sound { (refined, after) } else { (answer.placement.clone(), before) };
            // That search excuses the guests that are stranded today, and a few moves may give them their failover.
            let mended = stage.with_spares(&placement).map(|hosts| (measure(&hosts), hosts));
            match mended.filter(|(outcome, _)| outcome.unmet_percent <= request.limit_percent / 2.0) {
                Some((outcome, hosts)) => (hosts, outcome),
                None => (placement, outcome),
            }
        };
        let failure = failure(case, &loads, &puzzle, (&answer.cluster, &placement), &outcome);

        let mut cluster = seated(&answer.cluster, &placement);
        let mut placed = Placement::empty(&snapshot);
        placement.entries().for_each(|(guest, &host)| placed.put(guest, Some(host)));

        let host_use = |(host, &(mean, peak_cores)): (usize, &(f64, f32))| {
            let name = &cluster.hosts[host].name;
            let guests = placed.guests_on(HostId(host));
            HostUse {
                name: name.clone(),
                is_new: case.cluster.host(name).is_none(),
                vms: guests.len(),
                guests: guests.iter().map(|&vm| snapshot.fleet.guests[vm].name.clone()).sorted().collect(),
                memory_gib: guests.iter().fold(0.0, |gib, &vm| gib + snapshot.fleet.guests[vm].memory_gib),
                mean_cores: (mean - guests.iter().map(|vm| case.notes[vm.0].hidden).sum::<f64>()).max(0.0),
                peak_cores,
            }
        };
        let hosts = outcome.hosts.iter().enumerate().map(host_use).collect();
        let moves = transfers(case, &cluster);
        cluster.vms.truncate(case.real_vms());
        for (vm, note) in cluster.vms.iter_mut().zip(&case.notes) {
            // Once it is listed, only a pin says that it stays.
            vm.pinned |= vm.kind == GuestKind::Container && note.stays;
        }

        let shelf = Shelf::new(case, sizing.floor.peak);
        let counts = [answer.hosts].into_iter().chain(Some(shelf.len()).filter(|&all| all > answer.hosts));
        let names = case.cluster.hosts.iter().map(|host| host.name.clone());
        let unprotected = placed.unprotected();
        let name = |&vm: &GuestId| snapshot.fleet.guests[vm].name.clone();
        let exposed = unprotected.all();
        let is_rescued = |vm: &GuestId| case.notes[vm.0].lacks_room && !exposed.contains(vm);
        // Sums see room where the hosts that matter have none.
        let room = |hosts| {
            let room = Room::new(case, sizing, &shelf, hosts);
            Room { more_vms: room.more_vms.map(|more| if unprotected.stranded.is_empty() { more } else { 0 }), ..room }
        };
        let for_a_year = (answer.hosts..=MOST_GROWTH * answer.hosts).find(|&hosts| room(hosts).lasts_a_year(case));
        Ok(Self {
            hosts,
            hosts_for_a_year: Some(for_a_year.unwrap_or(MOST_GROWTH * answer.hosts))
                .filter(|&hosts| hosts > answer.hosts),
            trusted_until: trusted_until(case, &room(answer.hosts)),
            storage: Storage::of(case),
            retire: names.filter(|name| cluster.host(name).is_none()).collect(),
            moves,
            rehoused: rehoused(case, &Vec::from_iter(cluster.hosts.iter().map(|host| &*host.name))),
            unprotected: exposed.iter().map(name).collect(),
            stranded: unprotected.stranded.iter().map(name).collect(),
            rescued: (0..case.real_vms()).map(GuestId).filter(is_rescued).map(|vm| name(&vm)).collect(),
            unmended: puzzle.judge.unmendable.iter().map(|violation| violation.words(&snapshot)).collect(),
            saving: sizing.saving(case),
            sleeping: sleeping(case, sizing, &loads, request)?,
            failure,
            room: counts.map(room).collect(),
            cores_less_spares: shelf.capacity(answer.hosts).cores,
            demand: loads.total,
            outcome,
            cluster,
        })
    }
}

impl Case {
    /// The cluster file after the proposals for all its clusters: their hosts, all always on, their VMs, and every rule.
    pub fn written<'p>(&self, proposals: impl Iterator<Item = &'p Proposal> + Clone) -> Cluster {
        let hosts = proposals.clone().flat_map(|proposal| &proposal.cluster.hosts);
        let hosts: Vec<HostSpec> = hosts.map(|host| HostSpec { always_on: true, ..host.clone() }).collect();
        let vms = proposals.clone().flat_map(|proposal| &proposal.cluster.vms);
        let mut vms: Vec<VmSpec> = vms.map(|vm| VmSpec { cluster: None, ..vm.clone() }).collect();
        let is_left = |name: &String| hosts.iter().any(|host| host.name == *name);
        // The file may pin or tag a VM that does not run now.
        let directory = Directory::new(vms.iter().map(VmSpec::key));
        let others = self.file.vms.iter().filter(|listed| directory.governed(listed.id(), &listed.name).is_empty());
        vms.extend(others.map(|listed| VmSpec { host: listed.host.clone().filter(is_left), ..listed.clone() }));

        let mut file = self.file.clone();
        file.acting.runs_on.take_if(|host| !is_left(host));
        // New hosts have taken the places of old ones in each cluster's copy of the rules.
        for (at, rule) in file.host_rules.iter_mut().enumerate() {
            let copies = || proposals.clone().map(|proposal| &proposal.cluster.host_rules[at]);
            rule.only_on = copies().flat_map(|copy| copy.only_on.clone()).filter(is_left).unique().collect();
            rule.not_on = copies().flat_map(|copy| copy.not_on.clone()).filter(is_left).unique().collect();
        }
        // A rule that only kept VMs off hosts that have gone has nothing left to say.
        file.host_rules.retain(|rule| !(rule.only_on.is_empty() && rule.not_on.is_empty()));
        Cluster { hosts, vms, ..file }
    }
}

fn sleeping(
    case: &Case,
    sizing: &Sizing,
    loads: &Loads<'_>,
    request: Request<'_>,
) -> Result<Option<Sleeping>, SizingError> {
    let Some(piloting) = request.pilot.filter(|_| sizing.is_piloted) else { return Ok(None) };
    let answer = sizing.answer();
    let mut cluster = seated(&answer.cluster, &answer.placement);
    if case.cluster.hosts.iter().all(|host| host.always_on) {
        cluster.hosts.iter_mut().for_each(|host| host.always_on = false);
    }
    let (_, score) =
        Pilot::new(case, loads, piloting, request)?.replay(&cluster, &answer.placement, case.periods().1)?;
    Ok(Some(Sleeping {
        days: score.days(),
        hosts: score.hosts(),
        kwh: cluster.costs.energy(score.kwh_all_on - score.kwh).kwh,
        energy: score.kwh_saved_a_year().map(|kwh| cluster.costs.energy(kwh)),
        unmet_percent: score.unmet_percent(),
        moves_per_day: score.moves_per_day(),
    }))
}

fn failure(
    case: &Case,
    loads: &Loads<'_>,
    puzzle: &Puzzle<'_>,
    (cluster, placement): (&Cluster, &PerGuest<HostId>),
    outcome: &Outcome,
) -> Option<Failure> {
    let hosts = (0..cluster.hosts.len()).filter(|_| case.cluster.spare_hosts > 0);
    let busiest = hosts.max_by(|&a, &b| outcome.hosts[a].0.total_cmp(&outcome.hosts[b].0))?;
    let unmet = |hosts: PerGuest<HostId>| {
        Whereabouts::fixed(cluster, &hosts).measure(loads, outcome.indices.clone(), 0.0).unmet_percent
    };
    let restarted = puzzle.after_failure(placement, HostId(busiest));
    Some(Failure { host: cluster.hosts[busiest].name.clone(), unmet_percent: restarted.map(unmet) })
}
