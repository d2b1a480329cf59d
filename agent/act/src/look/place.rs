//! A host for a new VM. The answer for a named one is reserved for a while, so that calls side by side get answers that
//! fit together.

use jiff::SignedDuration;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Trace, some_of, suggestion};
use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::sizing::{Berth, place};
use plimsoll_plan::{GuestId, Location, Outlook, Picture, PowerState, Question, Settings};
use plimsoll_site::Reservation;
use serde::{Deserialize, Serialize};

use super::Look;
use crate::advice::Gathered;
use crate::stored::Stored;
use crate::{ApplyError, FileError, PlanError};

const RESERVATIONS: &str = "reservations.json";
/// Time enough to clone a VM.
const RESERVED_FOR: SignedDuration = SignedDuration::from_mins(15);

/// A VM that is about to be created.
#[derive(Clone, Copy)]
pub struct Newcomer<'a> {
    /// What it will be.
    pub spec: &'a VmSpec,
    /// Whether its name is its own, so that room can be kept for it.
    pub is_named: bool,
    /// Whether stopped guests need their room.
    pub counts_stopped: bool,
    /// History to use in place of the agents' and the pilot's.
    pub trace: Option<&'a Trace>,
}

/// Why no host is named.
#[derive(Debug, thiserror::Error)]
pub enum PlaceError {
    /// None can take it.
    #[error("no host can take it")]
    Refused {
        /// Each host's reason.
        reasons: Vec<String>,
        /// Whether room was kept for stopped guests.
        counted_stopped: bool,
    },
    /// Its name is taken.
    #[error("there is already a VM named {0:?}, of another size")]
    Exists(String),
    /// No guest has a host. This is the remedy.
    #[error("the files give no VM a host, so it is unknown how full the hosts are; {0}")]
    Unplaced(&'static str),
    /// The question cannot be put.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The reservations cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// Another call holds them for too long.
    #[error("another `plimsoll place` has not let go of the reservations for a minute")]
    Busy,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Reservations {
    reservations: Vec<Reservation>,
}

impl Stored for Reservations {
    const KIND: &str = "file of reservations";
    const VERSION: u32 = 1;
}

fn is_same(a: &VmSpec, b: &VmSpec) -> bool {
    let is_as_large = a.memory_gib.zip(b.memory_gib).is_some_and(|(a, b)| (a - b).abs() < 0.01);
    a.name == b.name && a.vcpus == b.vcpus && is_as_large
}

impl Look {
    /// The best host for a new VM. If it exists already, that is the host that it has.
    pub fn place(&self, new: Newcomer) -> Result<Berth, PlaceError> {
        let site = &self.site;
        let view = self.view();
        let names = self.cluster().clusters();
        if let Some(name) = new.spec.cluster.as_deref().filter(|name| !names.contains(name)) {
            let problem = format!("the cluster file has no cluster {name:?}{}", suggestion(name, names));
            return Err(PlanError::Request(problem).into());
        }
        let has_history = self.survey.is_some() || new.trace.is_some();
        let gathered = has_history.then(|| view.gather(new.trace.map(|trace| (trace, None)), |_| true)).transpose()?;
        let today = self.picture(new, gathered.as_ref(), &[])?;
        let has_host = |at: usize| {
            let guest = &today.status.guests[GuestId(at)];
            guest.location.host().is_some() || guest.stopped.is_some_and(|stopped| !stopped.is_template)
        };
        let existing = || today.cluster.vms.iter().enumerate().filter(|(at, _)| has_host(*at)).map(|(_, vm)| vm);
        if let Some(host) = existing().find(|vm| new.is_named && is_same(vm, new.spec)).and_then(|vm| vm.host.clone()) {
            return Ok(Berth { warnings: vec![format!("{} exists already, on {host}", new.spec.name)], host });
        }
        if self.survey.is_none() && existing().any(|vm| vm.name == new.spec.name) {
            return Err(PlaceError::Exists(new.spec.name.clone()));
        }

        let lock = new.is_named.then(|| site.await_lock("reservations.lock"));
        let now = site.now();
        if matches!(lock, Some(Err(ApplyError::Busy))) {
            return Err(PlaceError::Busy);
        }
        let Reservations { mut reservations } = site.folder.read(RESERVATIONS)?.unwrap_or_default();
        // One that has come true is kept to its end, for a call that looked at the cluster before that.
        reservations.retain(|it| now < it.until && it.until <= now + RESERVED_FOR);
        let own = reservations.extract_if(.., |it| it.guest.name == new.spec.name).last();
        let is_open = |vm: &&VmSpec| {
            vm.host.as_deref().is_some_and(|host| site.cluster.host(host).is_some())
                && !existing().any(|it| is_same(it, vm))
        };
        let others = reservations.iter().map(|it| &it.guest).filter(is_open);
        let newcomers: Vec<VmSpec> = others.chain([new.spec]).cloned().collect();
        let picture = self.picture(new, gathered.as_ref(), &newcomers)?;
        let mut berth = self.best_host(&picture, gathered.as_ref(), own.and_then(|own| own.guest.host))?;
        if let Some(lock) = lock {
            let guest = VmSpec { host: Some(berth.host.clone()), ..new.spec.clone() };
            reservations.push(Reservation { guest, until: now + RESERVED_FOR });
            let saved = lock.and_then(|_held| Ok(site.folder.write(RESERVATIONS, &Reservations { reservations })?));
            let unsaved = |error| format!("no room is reserved, so another call may be given the same: {error}");
            berth.warnings.extend(saved.err().map(unsaved));
        }
        Ok(berth)
    }

    fn picture(&self, new: Newcomer, gathered: Option<&Gathered>, newcomers: &[VmSpec]) -> Result<Picture, PlanError> {
        let sources = new.trace.map_or(self.sources(), |trace| self.sources().or_end_of(trace));
        let readings = gathered.map(Gathered::readings).unwrap_or_default();
        let mut picture = Picture::new(sources, &readings, Question { newcomers, ..Question::default() })?;
        picture.expect_stopped(|_| new.counts_stopped);
        // Ready is predicted from a guest's load, and this one has none yet.
        picture.fleet.rules.ready_limit = None;
        Ok(picture)
    }

    /// For the picture's last guest.
    fn best_host(
        &self,
        picture: &Picture,
        gathered: Option<&Gathered>,
        promised: Option<String>,
    ) -> Result<Berth, PlaceError> {
        let (Picture { fleet, status, .. }, mut warnings) = (picture, Vec::new());
        let guest = GuestId(fleet.guests.len() - 1);
        if self.survey.is_none() {
            // Only a cluster with no hypervisor and no VM yet is known to be empty.
            let is_running = |it: &plimsoll_plan::GuestStatus| it.location.host().is_some() && it.glimpse.is_none();
            let nowhere =
                fleet.guests.ids().filter(|&it| it != guest && status.guests[it].location == Location::Unplaced);
            let nowhere = some_of(nowhere.map(|other| &*fleet.guests[other].name));
            match (status.guests.iter().any(is_running), self.cluster().is_live()) {
                (false, true) => return Err(PlaceError::Unplaced("leave out --offline to ask the hypervisor")),
                (false, false) if nowhere.is_some() => return Err(PlaceError::Unplaced("give each [[vm]] its `host`")),
                _ => {}
            }
            warnings
                .extend(nowhere.map(|names| format!("these VMs have no host, so no room is kept for them: {names}")));
        }
        let history = gathered.map(Gathered::history);
        let has_models = history.as_ref().is_some_and(|history| history.models.is_some());
        let settings = if has_models { Settings::default() } else { Settings::under(JointHistory) };
        let outlook = history.map(|history| Outlook::new(&history, fleet, status, &settings)).transpose();
        let mut outlook = outlook.map_err(PlanError::from)?;
        let is_blind = |outlook: &mut Outlook| {
            let snapshot = picture.snapshot(outlook, &settings);
            let is_on = |host| status.hosts[host].power == PowerState::On;
            let mut used = status.guests.iter().filter(|it| it.stopped.is_none()).filter_map(|it| it.location.host());
            used.clone().next().is_some() && used.all(|host| !is_on(host) || snapshot.doubt(host).is_some())
        };
        if outlook.take_if(is_blind).is_some() {
            warnings.push("no host's load is known, so they are compared by their VMs' vCPUs and memory".into());
        }
        let outlook = outlook.unwrap_or_else(|| Outlook::unasked(fleet));
        let counted_stopped = status.guests.iter().any(|it| it.stopped.is_some() && it.location.host().is_some());
        let berth = place(&picture.snapshot(&outlook, &settings), guest, promised.and_then(|host| fleet.host(&host)));
        let berth = berth.map_err(|reasons| PlaceError::Refused { reasons, counted_stopped })?;
        Ok(Berth { warnings: [warnings, berth.warnings].concat(), ..berth })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn version_1_reservations_open_whole() {
        let saved: super::Reservations = crate::stored::sample("reservations-1.json");
        assert_eq!(saved.reservations[0].guest.host.as_deref(), Some("h2"));
    }
}
