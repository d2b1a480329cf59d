//! The best host for one new guest, with nothing moved and nothing woken.

use itertools::Itertools;

use crate::constraint::could_suffice;
use crate::{GuestId, HostId, Placement, Snapshot, Subject, Unprotected};

/// A host that may take the guest.
#[derive(Clone, Debug, PartialEq)]
pub struct Berth {
    /// The host's name.
    pub host: String,
    /// What the operator should know before going ahead.
    pub warnings: Vec<String>,
}

/// How little a host is liked: it is not the one that was promised, the guest has no failover, its risk, how full it is.
type Rank = (bool, bool, u32, f64);

/// The host with the lowest risk among those that the rules allow and that cost no guest its failover, and of equals
/// the emptiest. `guest` is unplaced, and stays with a host that it was `promised` if it may.
///
/// # Errors
/// Each host's reason for not taking it, in words.
pub fn place(snapshot: &Snapshot<'_>, guest: GuestId, promised: Option<HostId>) -> Result<Berth, Vec<String>> {
    let (mut berths, mut refusals) = (Vec::new(), Vec::new());
    let own = snapshot.fleet.guests[guest].cluster;
    for cluster in (0..snapshot.fleet.clusters.len().max(1)).filter(|&cluster| own.is_none_or(|own| own == cluster)) {
        snapshot.within(cluster, |snapshot| {
            let mut views = Views::new(snapshot);
            for host in snapshot.fleet.members() {
                match views.try_host(guest, host, promised) {
                    Ok(berth) => berths.push(berth),
                    Err(why) => refusals.push(format!("{}: {why}", snapshot.fleet.hosts[host].name)),
                }
            }
        });
    }
    let best = berths.into_iter().min_by(|a, b| a.0.partial_cmp(&b.0).expect("no share is NaN"));
    best.map(|(_, berth)| berth).ok_or(refusals)
}

/// A placement, and how it stands without the new guest.
struct View<'a> {
    placement: Placement<'a>,
    unprotected: Unprotected,
    has_the_sums: bool,
}

/// The cluster as it runs, and as it would if its stopped guests were started.
struct Views<'a> {
    running: View<'a>,
    all: View<'a>,
    /// The present load, in cores.
    load: f64,
}

impl<'a> View<'a> {
    fn new(placement: Placement<'a>, load: f64) -> Self {
        let has_the_sums = could_suffice(&placement, &Vec::from_iter(placement.serving()), load).is_ok();
        Self { unprotected: placement.unprotected(), has_the_sums, placement }
    }

    fn is_sound(&self) -> bool {
        self.has_the_sums && self.unprotected.stranded.is_empty()
    }

    /// The guests that have no failover once `guest` is on `host`, or why that is too high a price.
    fn with(&mut self, guest: GuestId, host: HostId, load: f64) -> Result<Unprotected, String> {
        let is_sound = self.is_sound();
        let at = &mut self.placement;
        at.put(guest, Some(host));
        // A cluster that already falls short of N+1 still has to put the guest somewhere.
        let lacking = at.suffices(None, load).err().filter(|_| is_sound);
        let outcome = lacking.map_or_else(|| Ok(at.unprotected()), |why| Err(at.of_cluster(why).cause(at.snapshot)));
        at.put(guest, None);
        outcome
    }
}

impl<'a> Views<'a> {
    fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let fleet = snapshot.fleet;
        let all = Placement::new(snapshot);
        let ours = || fleet.guests.ids().filter(|&guest| fleet.includes(guest));
        let load = ours().map(|guest| f64::from(snapshot.outlook.present(guest))).sum::<f64>() / 1000.0;
        let mut running = all.clone();
        ours().filter(|&it| snapshot.status.guests[it].stopped.is_some()).for_each(|it| running.put(it, None));
        Self { running: View::new(running, load), all: View::new(all, load), load }
    }

    fn try_host(&mut self, guest: GuestId, host: HostId, promised: Option<HostId>) -> Result<(Rank, Berth), String> {
        let at = &mut self.all.placement;
        let snapshot = self.running.placement.snapshot;
        let admitted = at.admits(host, &[guest]);
        at.put(guest, Some(host));
        let refusal = admitted.err().or_else(|| at.misplaced(guest));
        let risk = snapshot.risk(host, at.guests_on(host));
        let fullness = fullness(at, host);
        at.put(guest, None);
        refusal.map_or(Ok(()), |refusal| Err(refusal.of(Subject::Arrival(guest, host)).cause(snapshot)))?;

        let names =
            |guests: &mut dyn Iterator<Item = GuestId>| guests.map(|it| &snapshot.fleet.guests[it].name).join(", ");
        let before = self.running.unprotected.all();
        let after = self.running.with(guest, host, self.load)?.all();
        let later =
            self.all.with(guest, host, self.load).map_err(|why| format!("once the stopped guests run, {why}"))?;
        let lost = &(&after - &before) | &(&later.exempt - &self.all.unprotected.all());
        if lost.iter().any(|&other| other != guest) {
            let lost = names(&mut lost.into_iter().filter(|&other| other != guest));
            return Err(format!("after a failure, no host would be left to restart {lost}"));
        }

        let name = snapshot.fleet.hosts[host].name.clone();
        let at = &self.running.placement;
        let short = at.suffices(None, self.load).err().map(|why| at.of_cluster(why).words(snapshot));
        let bare = (!after.is_empty())
            .then(|| format!("after a failure, no host could restart {}", names(&mut after.iter().copied())));
        let is_tight = snapshot.outlook.has_scenarios() && risk.is_none_or(|risk| risk > snapshot.settings.risk);
        let tight =
            is_tight.then(|| format!("no host is known to have the CPU for all its vCPUs; {name} comes nearest"));
        // Risks that differ by less than a percentage point differ by noise.
        let risk = risk.map_or(u32::MAX, |risk| (100.0 * risk) as u32);
        let warnings = [short, bare, tight].into_iter().flatten().collect();
        Ok(((promised != Some(host), after.contains(&guest), risk, fullness), Berth { host: name, warnings }))
    }
}

/// The larger of a host's shares of CPU and memory in use. With no history, all its guests' vCPUs count.
fn fullness(placement: &Placement<'_>, host: HostId) -> f64 {
    let snapshot = placement.snapshot;
    let guests = placement.guests_on(host);
    let outlook = snapshot.outlook;
    let need = placement.need(guests);
    let millicores = |&guest: &GuestId| f64::from(outlook.present(guest) + outlook.loads[guest].assumed);
    let cores =
        if outlook.has_scenarios() { guests.iter().map(millicores).sum::<f64>() / 1000.0 } else { need.vcpus as f64 };
    (cores / snapshot.cores[host]).max(need.allocated as f64 / snapshot.offers[host].allocated.max(1) as f64)
}
