//! The one picture of a cluster. `size`, `rightsize`, `place`, `plan`, `backtest`, the pilot and the check before each
//! step all get theirs from [`Picture::new`], and differ only in the [`Question`].

mod files;
mod guests;
mod hosts;
mod rules;

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Trace};
use plimsoll_site::{Abilities, Standing, Survey};

pub(crate) use self::files::presence;
use crate::{
    Fleet, Glimpse, Goal, GuestId, GuestStatus, HostId, Location, Outlook, Packing, Settings, Snapshot, StatedRisk,
    Status,
};

/// What is known of a cluster, apart from its load.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    /// The cluster file.
    pub cluster: &'a Cluster,
    /// What says who is where.
    pub sight: Sight<'a>,
    /// What Plimsoll remembers, and what people have asked for.
    pub standing: &'a Standing,
    /// The time.
    pub now: Timestamp,
}

/// What says who is where.
#[derive(Clone, Copy)]
pub enum Sight<'a> {
    /// The hypervisor.
    Survey(&'a Survey),
    /// The cluster file's VMs, and then a trace's others.
    Files {
        /// What the hypervisor can do, if the file names one. What it would have said is unknown, and never a "no".
        hypervisor: Option<Abilities>,
        /// A trace, and the index of the sample to go by.
        trace: Option<(&'a Trace, usize)>,
    },
}

/// What has been measured just now. Without agents or a pilot, that is nothing.
#[derive(Default)]
pub struct Readings<'a> {
    /// By host, what its agent says, or why it cannot be believed.
    pub agents: BTreeMap<String, Result<AgentWord, String>>,
    /// By id, each guest's mean cores over the last minute.
    pub minute: Option<&'a BTreeMap<String, f64>>,
    /// The hosts that have been saturated for that minute.
    pub saturated: &'a [String],
}

/// What an agent says of its host.
pub struct AgentWord {
    /// The cores that the host's own work leaves for guests.
    pub capacity: Option<f64>,
    /// Its risk.
    pub risk: Option<StatedRisk>,
    /// The ids of the VMs that this is about.
    pub vms: Vec<String>,
}

/// What a picture is for.
#[derive(Clone, Copy, Default)]
pub struct Question<'a> {
    /// What a plan is to achieve.
    pub goal: Goal,
    /// Hosts to empty.
    pub drain: &'a [String],
    /// By id, the hosts that guests are to return to.
    pub homes: Option<&'a BTreeMap<String, String>>,
    /// The ids or names of guests that may go down with a host in maintenance.
    pub dispensable: &'a [String],
    /// What it takes to switch a host. None if a person or a simulation will, so that only the cluster's needs count.
    pub switching: Option<Switching<'a>>,
    /// Guests that do not exist yet. They come last, and one that has a `host` has its room there.
    pub newcomers: &'a [VmSpec],
}

/// Plimsoll itself will switch hosts.
#[derive(Clone, Copy, Default)]
pub struct Switching<'a> {
    /// The hosts whose power may change. None is every host that has a switch.
    pub enabled: Option<&'a [String]>,
    /// The hosts that Plimsoll may be running on.
    pub own: &'a [String],
}

/// Why the files make no picture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PictureError {
    /// The cluster has no host.
    #[error("the cluster file lists no [[host]]")]
    NoHosts,
    /// The trace and the cluster file are about different VMs.
    #[error("none of the cluster file's VMs is in the history; the first is {0:?}")]
    NoMatch(String),
    /// There are several clusters, and nothing says which one a VM is in.
    #[error("it is unknown which cluster {0:?} is in; list it as a [[vm]] with its `host` or its `cluster`")]
    NoCluster(String),
}

/// A cluster at one moment.
#[derive(Clone, Debug)]
pub struct Picture {
    /// The cluster file as it would be if it knew all: it lists every guest, and has the hypervisor's own rules last.
    pub cluster: Cluster,
    /// The same with ids for names.
    pub fleet: Fleet,
    /// Where things stand.
    pub status: Status,
    /// The names in rules that stand for no guest, perhaps because of a typing error.
    pub strangers: Vec<String>,
}

/// A guest, as a file would list it and as it is now.
type Entry = (VmSpec, GuestStatus);

impl Picture {
    /// Puts all that is known together.
    ///
    /// # Errors
    /// If the files do not go together.
    pub fn new(sources: Sources<'_>, readings: &Readings<'_>, question: Question<'_>) -> Result<Self, PictureError> {
        let Sources { cluster: file, standing, now, .. } = sources;
        if file.hosts.is_empty() {
            return Err(PictureError::NoHosts);
        }
        let mut entries = match sources.sight {
            Sight::Survey(survey) => guests::surveyed(sources, survey, readings),
            Sight::Files { trace, .. } => files::entries(file, trace)?,
        };
        // A file may list a VM ahead of its creation, so that rules can name it.
        let is_new = |(spec, guest): &Entry| {
            guest.location == Location::Unplaced && question.newcomers.iter().any(|new| new.name == spec.name)
        };
        entries.retain(|entry| !is_new(entry));
        let existing = entries.len();
        entries.extend(question.newcomers.iter().map(|spec| (spec.clone(), GuestStatus::default())));
        for (spec, guest) in &mut entries {
            guest.moved = standing.moved.get(spec.id()).copied();
            guest.moved_before = standing.moved_before.get(spec.id()).copied();
            guest.is_dispensable = question.dispensable.iter().any(|word| word == spec.id() || *word == spec.name);
            guest.home = question.homes.and_then(|homes| position(file, homes.get(spec.id())?));
        }
        let (vms, guests): (Vec<VmSpec>, Vec<GuestStatus>) = entries.into_iter().unzip();
        let (mut cluster, strangers) = rules::adopt(sources, vms);
        hosts::complete(&mut cluster, sources);
        // The plan has weighed Ready, on the history of all hosts.
        cluster.rules.ready_limit.take_if(|_| question.goal == Goal::Confirm);

        let packing = standing.emptying.as_ref();
        let status = Status {
            now,
            goal: question.goal,
            hosts: hosts::statuses(sources, &guests, readings, question),
            guests: guests.into(),
            voters: hosts::voters(sources),
            recent_moves: standing.recent_moves.clone(),
            packing: packing.and_then(|last| Some(Packing { at: last.since, host: position(file, &last.host)? })),
            standstill: sources.survey().and_then(|survey| survey.standstill.clone()),
        };
        let mut picture = Self { strangers, ..Self::of(cluster, status) };
        if sources.survey().is_some() {
            rules::hold_containers(&mut picture);
        }
        for (guest, spec) in question.newcomers.iter().enumerate() {
            let host = spec.host.as_deref().and_then(|host| position(file, host));
            host.into_iter().for_each(|host| picture.expect(GuestId(existing + guest), host));
        }
        if let Sight::Files { hypervisor: Some(Abilities { labels_guests: true, .. }), .. } = sources.sight {
            rules::doubt_labels(&mut picture, file, existing);
        }
        let is_unplaced = |&guest: &GuestId| picture.status.guests[guest].location == Location::Unplaced;
        require_clusters(&picture.fleet, (0..existing).map(GuestId).filter(is_unplaced))?;
        Ok(picture)
    }

    /// A cluster just as its file describes it, with every host on.
    ///
    /// # Panics
    /// If the file has no host, or does not say which cluster a VM is in.
    pub fn of_file(cluster: &Cluster, now: Timestamp) -> Self {
        let sight = Sight::Files { hypervisor: None, trace: None };
        let sources = Sources { cluster, sight, standing: &Standing::default(), now };
        Self::new(sources, &Readings::default(), Question::default()).expect("the file is whole")
    }

    /// `status` must be about the hosts and VMs of `cluster`.
    pub(crate) fn of(cluster: Cluster, status: Status) -> Self {
        Self { fleet: Fleet::new(&cluster), cluster, status, strangers: Vec::new() }
    }

    /// The picture joined with the loads. `outlook` must have been made for it, and for these settings.
    pub fn snapshot<'a>(&'a self, outlook: &'a Outlook, settings: &'a Settings) -> Snapshot<'a> {
        Snapshot::new(&self.fleet, &self.status, outlook, settings)
    }

    /// Keeps room for each stopped guest that `may_start`.
    pub fn expect_stopped(&mut self, may_start: impl Fn(GuestId) -> bool) {
        for guest in self.fleet.guests.ids().filter(|&guest| may_start(guest)) {
            let stopped = self.status.guests[guest].stopped.filter(|stopped| !stopped.is_template);
            stopped.into_iter().for_each(|stopped| self.expect(guest, stopped.host));
        }
    }

    /// Counts a guest that does not run yet on a host, as if the host had measured all its memory in use.
    fn expect(&mut self, guest: GuestId, host: HostId) {
        let gib = self.fleet.guests[guest].memory_gib;
        let status = &mut self.status.guests[guest];
        (status.location, status.glimpse) = (Location::On(host), Some(Glimpse::Expected));
        status.memory_used_gib = Some(gib);
        self.status.hosts[host].memory_free_gib.iter_mut().for_each(|free| *free -= gib);
    }
}

impl<'a> Sources<'a> {
    /// The survey, if there is one.
    pub fn survey(&self) -> Option<&'a Survey> {
        if let Sight::Survey(survey) = self.sight { Some(survey) } else { None }
    }

    /// The same, with a trace to go by unless there is a survey. The time is then that of its last sample.
    #[must_use]
    pub fn or_end_of(self, trace: &'a Trace) -> Self {
        let (Sight::Files { hypervisor, .. }, Some(last)) = (self.sight, trace.grid().len().checked_sub(1)) else {
            return self;
        };
        Self { sight: Sight::Files { hypervisor, trace: Some((trace, last)) }, now: trace.grid().time(last), ..self }
    }
}

/// Refuses the first of these guests whose cluster is unknown.
pub(crate) fn require_clusters(fleet: &Fleet, guests: impl Iterator<Item = GuestId>) -> Result<(), PictureError> {
    let lost = guests.map(|guest| &fleet.guests[guest]).find(|guest| guest.cluster.is_none());
    lost.map_or(Ok(()), |guest| Err(PictureError::NoCluster(guest.name.clone())))
}

fn position(cluster: &Cluster, host: &str) -> Option<HostId> {
    cluster.hosts.iter().position(|spec| spec.name == host).map(HostId)
}
