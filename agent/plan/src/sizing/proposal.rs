//! What to do about an answer: the hosts that stay, go and come, the moves, the savings, and what is left in reserve.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::costs::{Energy, HOURS_A_YEAR};
use serde::Serialize;

use super::case::{Loads, highest, sum};
use super::count::{Pilot, seated};
use super::measure::Whereabouts;
use super::moves::transfers;
use super::packing::Puzzle;
use super::profiles::Profiles;
use super::rules::{Inputs, Picture};
use super::shelf::Shelf;
use super::{Case, Request, Room, Saving, Sizing, SizingError, Transfer};

/// Replays take most of the time, so a large fleet's sleeping is replayed on only this many VMs times days, and on no
/// fewer than two days.
const SLEEPING_VM_DAYS: usize = 2000;

/// How to get to [`Sizing::answer`].
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The hosts that are needed, all always on, and the VMs that exist, each on one of them. The placement is the one
    /// that was checked, improved with what the later days showed.
    pub cluster: Cluster,
    /// What each of those hosts would have carried.
    pub hosts: Vec<HostUse>,
    /// Today's hosts that are not needed.
    pub retire: Vec<String>,
    /// The migrations, in order.
    pub moves: Vec<Transfer>,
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
        let inputs = Inputs::new(case, &answer.cluster);
        let picture = inputs.picture();
        let profiles = Profiles::new(case, &loads, all.clone());
        let refined = Puzzle::new(&picture, &profiles, &sizing.floor).refine(&answer.placement);
        // The search's cost is not unmet demand itself, so its last word is checked too.
        let unmet = |hosts| Whereabouts::fixed(&answer.cluster, hosts).measure(&loads, all.clone(), 0.0).unmet_percent;
        let is_sound = unmet(&refined) <= unmet(&answer.placement).max(request.limit_percent / 2.0);
        let placement = if is_sound { &refined } else { &answer.placement };

        let mut cluster = seated(&answer.cluster, placement);
        let sums = Whereabouts::fixed(&cluster, placement).sums(&loads, &all, 0.0);
        let host_use = |(host, sums): (usize, &Vec<f32>)| {
            let (name, guests) = (&cluster.hosts[host].name, (0..placement.len()).filter(|&vm| placement[vm] == host));
            HostUse {
                name: name.clone(),
                is_new: case.cluster.host(name).is_none(),
                vms: guests.clone().count(),
                memory_gib: guests.fold(0.0, |gib, vm| gib + picture.memory(vm)),
                mean_cores: sum(sums) / sums.len() as f64,
                peak_cores: highest(sums),
            }
        };
        let hosts = sums.iter().enumerate().map(host_use).collect();
        let moves = transfers(case, &cluster);
        cluster.vms.truncate(case.real_vms());
        cluster.hosts.iter_mut().for_each(|host| host.always_on = true);
        forget_other_hosts(&mut cluster);

        let shelf = Shelf::new(case, sizing.floor.peak);
        let counts = [answer.hosts].into_iter().chain(Some(shelf.len()).filter(|&all| all > answer.hosts));
        let names = case.cluster.hosts.iter().map(|host| host.name.clone());
        Ok(Self {
            hosts,
            retire: names.filter(|name| cluster.host(name).is_none()).collect(),
            moves,
            saving: sizing.saving(case),
            sleeping: sleeping(case, sizing, &loads, request)?,
            failure: failure(case, sizing, &loads, &picture),
            room: counts.map(|hosts| Room::new(case, sizing, &shelf, hosts)).collect(),
            cores_less_spares: shelf.capacity(answer.hosts).cores,
            demand: loads.total,
            cluster,
        })
    }
}

/// Takes the hosts that have gone out of the rules. A rule that allows none of the rest holds no VM, and goes too.
fn forget_other_hosts(cluster: &mut Cluster) {
    let is_left = |name: &String| cluster.hosts.iter().any(|host| host.name == *name);
    cluster.host_rules.retain_mut(|rule| {
        rule.only_on.retain(is_left);
        rule.not_on.retain(is_left);
        !(rule.only_on.is_empty() && rule.not_on.is_empty())
    });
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

fn failure(case: &Case, sizing: &Sizing, loads: &Loads, picture: &Picture<'_>) -> Option<Failure> {
    let (answer, (earlier, later)) = (sizing.answer(), case.periods());
    let sums = Whereabouts::fixed(&answer.cluster, &answer.placement).sums(loads, &later, 0.0);
    let busiest =
        (0..sums.len()).filter(|_| picture.spares() > 0).max_by(|&a, &b| sum(&sums[a]).total_cmp(&sum(&sums[b])))?;
    let profiles = Profiles::new(case, loads, earlier);
    let restarted = Puzzle::new(picture, &profiles, &sizing.floor).after_failure(&answer.placement, busiest);
    let unmet =
        |hosts: Vec<usize>| Whereabouts::fixed(&answer.cluster, &hosts).measure(loads, later, 0.0).unmet_percent;
    Some(Failure { host: answer.cluster.hosts[busiest].name.clone(), unmet_percent: restarted.map(unmet) })
}
