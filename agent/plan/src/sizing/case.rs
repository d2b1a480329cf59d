//! What is sized: the VMs that exist at the end of a history, with their demand, and the hosts that there are.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::evidence::{self, Evidence, Standing};
use plimsoll_data::{Cluster, DEFAULT_STEP_SECONDS, Grid, MEMORY_USED, Timeline, Trace, Vm};
use plimsoll_site::{Omission, Survey};

use super::growth::Rates;
use super::today::{Note, Shelved, await_listed, settle, shelved};
use super::{Model, SizingError};
use crate::constraint::fewest_voting_hosts;
use crate::picture::require_clusters;
use crate::policy::Static;
use crate::{
    Fleet, GuestId, HostId, HostStatus, Location, Outlook, Picture, PowerState, Question, Readings, Settings, Sight,
    Sources, Status,
};

const LEAST_SAMPLES: usize = 12;
/// The last third of the history is kept for the check, but no more than this.
const CHECKED_DAYS: usize = 7;

/// Where a result rests on less than the operator may think. VMs and hosts go by their names.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The history cannot tell something.
    History(evidence::Doubt),
    /// These VMs have no sample, and are taken to be as busy for each vCPU as the others.
    Unmeasured(Vec<String>),
    /// These VMs have history, but no longer run, so they are left out.
    Gone(Vec<String>),
    /// These VMs run on hosts that the file does not list, so they are left out.
    Elsewhere(Vec<String>),
    /// These clusters are sized as one.
    Merged(Vec<String>),
    /// This model's cores count as so many times as fast as today's, and a clock may have been meant.
    Faster(String, f64),
    /// These VMs have no known memory, or no host has.
    NoMemory(Vec<String>),
    /// These hosts are in maintenance, so no VM is moved to them.
    Maintenance(Vec<String>),
    /// `rules.ready_limit` is set, and sizing does not predict Ready.
    ReadyLimit,
    /// The cluster file names a hypervisor, and that was not asked.
    Unasked,
    /// The survey leaves something out.
    Omitted(Omission),
    /// These names in rules stand for no guest.
    Strangers(Vec<String>),
    /// New hosts replace today's, so what tied VMs to those no longer counts, but for host rules.
    Untied,
    /// They have no price, so nothing is known to be saved.
    Unpriced,
}

/// A fleet, its history and its hosts.
#[derive(Clone, Debug)]
pub struct Case {
    /// It lists every VM, on the host that it has. The copies that a what-if adds come last.
    pub cluster: Cluster,
    /// What lasts of where things stand.
    pub status: Status,
    /// The times of the history.
    pub grid: Grid,
    /// What the operator should know of the input.
    pub doubts: Vec<Doubt>,
    /// What the history can tell.
    pub evidence: Arc<Evidence>,
    /// The speed of the cores that all loads are counted in, if hosts give theirs in MHz.
    pub mhz: Option<f64>,
    /// As [`Settings::verifies`].
    pub verifies: bool,
    /// The cluster file, with rules that hold for the same VMs when those of `cluster` are written into it.
    pub(super) file: Cluster,
    /// The demand that hosts must provide for, for each VM of the cluster.
    pub(super) histories: Vec<Vm>,
    /// For each VM.
    pub(super) notes: Vec<Note>,
    /// For each copy, the id of the history that it is a copy of.
    pub(super) originals: Vec<String>,
    pub(super) shelved: Vec<Shelved>,
    /// The hosts that are in maintenance.
    pub(super) resting: Vec<String>,
    /// Those that do not answer, and are not.
    pub(super) silent: Vec<String>,
    /// The kind of host that is to replace all of today's.
    pub(super) replacement: Option<Model>,
    /// For each of today's clusters.
    pub(super) parts: Vec<Part>,
}

/// What is noted of one cluster.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// How fast it grew, if the history is long enough to tell.
    pub(super) rates: Option<Rates>,
    /// For each `[[anti_affinity]]` that is too large to be kept apart, the hosts or racks over which it is spread.
    pub(super) spreads: Vec<Option<usize>>,
}

impl Case {
    /// The fleet that the survey found or, without one, that at the end of `trace`, which holds usage.
    ///
    /// # Errors
    /// If there is next to no history.
    pub fn new(trace: Trace, sources: Sources<'_>) -> Result<Self, SizingError> {
        let evidence = Arc::new(Evidence::new(without_hidden_memory(trace, sources.survey()), sources.cluster));
        let file = sources.cluster;
        let trace = evidence.trace();
        let grid = evidence.trace().grid();
        if grid.len() < LEAST_SAMPLES {
            return Err(SizingError::TooShort(grid.len()));
        }
        let is_recent = |position: usize| matches!(evidence.standing(position), Standing::Settled | Standing::New);
        let unseen = sources.survey().map(|survey| unseen(trace, file, survey, is_recent)).unwrap_or_default();
        let question = Question { newcomers: &unseen, ..Question::default() };
        let mut picture = Picture::new(sources.or_end_of(trace), &Readings::default(), question)?;
        let positions = trace.directory().pair(picture.cluster.vms.iter().map(VmSpec::key));
        let history = |guest: GuestId| positions[guest.0].map(|position| &trace.vms()[position]);
        // A guest that is merely stopped now will want a host again.
        let has_run_lately = |guest: GuestId| positions[guest.0].is_some_and(is_recent);
        picture.expect_stopped(has_run_lately);
        if sources.survey().is_none() {
            revive(&mut picture, file, history, has_run_lately);
        } else {
            await_listed(&mut picture, file);
        }
        let hosts = |which: &dyn Fn(&HostStatus) -> bool| {
            let found = file.hosts.iter().zip(picture.status.hosts.iter()).filter(|(_, status)| which(status));
            found.map(|(host, _)| host.name.clone()).collect::<Vec<_>>()
        };
        let resting = hosts(&|host| host.maintenance.is_some());
        let silent = hosts(&|host| host.power == PowerState::Unknown && host.maintenance.is_none());
        settle(&mut picture, file);
        picture.cluster.weigh_cores();

        let exists = picture.status.guests.map(|guest| guest.location != Location::Absent);
        require_clusters(&picture.fleet, exists.ids().filter(|&guest| exists[guest]))?;
        let history_of = |(guest, spec): (GuestId, &VmSpec)| {
            let unknown = || Vm { id: spec.id().into(), ..Vm::new(&spec.name, vec![f32::NAN; grid.len()]) };
            Vm { ready: None, host: Timeline::default(), ..history(guest).map_or_else(unknown, Vm::clone) }
        };
        let counted: HashSet<usize> = exists.ids().filter(|&it| exists[it]).filter_map(|it| positions[it.0]).collect();
        let gone = trace.vms().iter().enumerate().filter(|(at, vm)| !counted.contains(at) && vm.lifetime().is_some());
        let is_foreign = |vm: &Vm| vm.host.last().is_some_and(|host| file.host(host).is_none());
        let (elsewhere, gone): (Vec<_>, Vec<_>) = gone.partition(|&(at, vm)| is_recent(at) && is_foreign(vm));
        let names = |vms: Vec<(usize, &Vm)>| Vec::from_iter(vms.into_iter().map(|(_, vm)| vm.name.clone()));
        let outlook = Outlook::unasked(&picture.fleet);
        let settings = Settings::under(Static);
        let mut case = Self {
            cluster: picture.cluster.clone(),
            status: picture.status.clone(),
            grid,
            doubts: Vec::new(),
            evidence: Arc::clone(&evidence),
            mhz: file.usual_mhz(),
            verifies: false,
            file: without_the_hypervisors_rules(&picture.cluster, file),
            histories: exists.ids().zip(&picture.cluster.vms).map(history_of).collect(),
            notes: vec![Note::default(); exists.len()],
            originals: Vec::new(),
            shelved: shelved(&picture.snapshot(&outlook, &settings), &picture.cluster.vms),
            resting,
            silent,
            replacement: None,
            parts: Vec::new(),
        };
        // A guest keeps its cluster when it loses its host.
        for (spec, guest) in case.cluster.vms.iter_mut().zip(picture.fleet.guests.iter()) {
            spec.cluster = guest.cluster.and_then(|cluster| picture.fleet.clusters.get(cluster)).cloned();
        }
        case.retain(&exists);
        let positions = Vec::from_iter(exists.ids().filter(|&guest| exists[guest]).map(|guest| positions[guest.0]));
        case.provide_for(&positions);
        case.doubts = case.find_doubts(sources.now, names(gone), names(elsewhere));
        case.doubts.extend(doubts_of_sight(sources, picture.strangers));
        case.assume_the_unmeasured()?;
        case.note_memory_peaks(&positions)?;
        case.take_stock();
        let part = |(at, spreads)| Part { rates: Rates::of(trace, &case.cluster, at), spreads };
        case.parts = Self::spreads(&Fleet::new(&case.cluster)).into_iter().enumerate().map(part).collect();
        case.excuse_quorum();
        Ok(case)
    }

    /// Each of its clusters as a case of its own. Only such a case can be sized.
    pub fn clusters(&self) -> Vec<Self> {
        let fleet = Fleet::new(&self.cluster);
        let part = |(at, name): (usize, &String)| {
            let mut case = self.clone();
            let fleet = Fleet { scope: Some(at), ..fleet.clone() };
            case.status.voters = self.status.within(&fleet).voters;
            case.retain(&fleet.guests.map(|guest| guest.cluster == Some(at)));
            (case.cluster, case.status) =
                case.on_hosts(fleet.members().map(|it| self.cluster.hosts[it.0].clone()).collect());
            case.shelved.retain(|it| it.spec.host.as_deref().is_some_and(|host| case.cluster.host(host).is_some()));
            let today = self.file.clusters().iter().position(|known| known == name).unwrap_or(0);
            Self { parts: vec![self.parts[today].clone()], ..case }
        };
        if fleet.clusters.len() < 2 {
            vec![self.clone()]
        } else {
            fleet.clusters.iter().enumerate().map(part).collect()
        }
    }

    /// The name of its cluster, if that is one of several.
    pub fn name(&self) -> Option<&str> {
        self.cluster.hosts[0].cluster.as_deref().filter(|_| self.file.clusters().len() > 1)
    }

    /// Keeps the VMs that are `wanted`.
    fn retain(&mut self, wanted: &[bool]) {
        fn kept<T: Clone, C: FromIterator<T>>(all: &[T], wanted: &[bool]) -> C {
            all.iter().zip(wanted).filter(|(_, is_wanted)| **is_wanted).map(|(one, _)| one.clone()).collect()
        }
        self.originals = kept(&self.originals, &wanted[self.real_vms()..]);
        (self.cluster.vms, self.status.guests) = (kept(&self.cluster.vms, wanted), kept(&self.status.guests, wanted));
        (self.histories, self.notes) = (kept(&self.histories, wanted), kept(&self.notes, wanted));
    }

    /// Whoever wants no spare, and has no quorum to spare today, is not told to buy a host for its vote.
    fn excuse_quorum(&mut self) {
        let hosts = Vec::from_iter(self.status.hosts.ids());
        if self.cluster.spare_hosts == 0 && fewest_voting_hosts(&self.status.voters, hosts.clone()) > hosts.len() {
            self.status.voters.clear();
        }
    }

    fn find_doubts(&self, now: Timestamp, gone: Vec<String>, elsewhere: Vec<String>) -> Vec<Doubt> {
        let cluster = &self.cluster;
        let no_limit = cluster.hosts.iter().any(|host| host.memory_gib.is_none());
        let unsized_vms = cluster.vms.iter().filter(|vm| no_limit || vm.memory_gib.is_none());
        let unmeasured = self.histories.iter().filter(|vm| vm.lifetime().is_none());

        let if_any = |names: Vec<String>| (!names.is_empty()).then_some(names);
        let doubts = [
            if_any(unsized_vms.map(|vm| vm.name.clone()).collect()).map(Doubt::NoMemory),
            if_any(unmeasured.map(|vm| vm.name.clone()).collect()).map(Doubt::Unmeasured),
            if_any(gone).map(Doubt::Gone),
            if_any(elsewhere).map(Doubt::Elsewhere),
            if_any(self.resting.clone()).map(Doubt::Maintenance),
            cluster.rules.ready_limit.map(|_| Doubt::ReadyLimit),
        ];
        let matters = |doubt: &evidence::Doubt| match doubt {
            // The picture knows better who is there.
            evidence::Doubt::Unmeasured(_) | evidence::Doubt::Gone { .. } => false,
            evidence::Doubt::ZeroMemory(_) | evidence::Doubt::ActiveMemory(_) => cluster.rules.memory_overcommit > 1.0,
            _ => true,
        };
        let of_history = self.evidence.doubts(now).into_iter().filter(matters).map(Doubt::History);
        of_history.chain(doubts.into_iter().flatten()).collect()
    }

    /// The samples that a placement is chosen on, and those that it is checked on.
    pub fn periods(&self) -> (Range<usize>, Range<usize>) {
        let (len, day) = (self.grid.len(), self.grid.steps_a_day());
        let later = if len >= 3 * day { ((len + day) / 3 / day).min(CHECKED_DAYS) * day } else { len / 3 };
        (0..len - later, len - later..len)
    }

    /// Whether some of its samples are means that hide bursts.
    pub fn is_coarse(&self) -> bool {
        let is_doubted =
            self.doubts.iter().any(|doubt| matches!(doubt, Doubt::History(evidence::Doubt::Coarse { .. })));
        is_doubted && self.histories.iter().any(|vm| vm.longest_mean_seconds(self.grid) > DEFAULT_STEP_SECONDS)
    }

    /// The most cores that its VMs want at once if long means hide nothing. What was not measured still gets its room.
    /// None if the history is fine, or if its means are capped.
    pub(super) fn peak_without_bursts(&self) -> Option<f64> {
        use evidence::Doubt::{Enlarged, Saturated, Starved};
        let is_capped = |doubt: &Doubt| matches!(doubt, Doubt::History(Saturated(_) | Starved(_) | Enlarged(_)));
        if !self.is_coarse() || self.doubts.iter().any(is_capped) {
            return None;
        }
        let trace = self.evidence.trace();
        let mut total = vec![0.0; self.grid.len()];
        for vm in &self.histories {
            let recorded = trace.position(&vm.id).map(|position| &trace.vms()[position]);
            for (index, (total, &provided)) in total.iter_mut().zip(&vm.usage).enumerate() {
                *total += recorded.and_then(|vm| vm.sample(index)).map_or(provided, |cores| cores.get());
            }
        }
        Some(evidence::highest(&total).into())
    }

    /// The most cores that its VMs were recorded to want at once, with no room for what the history may hide.
    pub fn highest_on_record(&self) -> f64 {
        let trace = self.evidence.trace();
        let mut total = vec![0.0; trace.grid().len()];
        for position in self.histories.iter().filter_map(|vm| trace.position(&vm.id)) {
            total.iter_mut().zip(&trace.vms()[position].usage).for_each(|(total, cores)| *total += cores.max(0.0));
        }
        evidence::highest(&total).into()
    }

    /// The VMs that exist, as against the copies that a what-if adds.
    pub fn real_vms(&self) -> usize {
        self.cluster.vms.len() - self.originals.len()
    }

    /// The demand of every VM, as a trace.
    ///
    /// # Errors
    /// If two of the cluster's VMs go by one history.
    pub fn trace(&self) -> Result<Trace, SizingError> {
        Trace::new(self.grid, self.histories.clone()).map_err(|error| SizingError::Replay(error.to_string()))
    }
}

/// A figure of used memory that leaves out most of a VM's is worse than none.
fn without_hidden_memory(trace: Trace, survey: Option<&Survey>) -> Trace {
    let hiding = survey.iter().flat_map(|it| it.guests.iter().chain(&it.stopped)).filter(|guest| guest.hides_memory);
    let positions = trace.directory().pair(hiding.map(|guest| (&*guest.id, &*guest.name)));
    let (grid, mut vms) = (trace.grid(), trace.into_vms());
    positions.into_iter().flatten().for_each(|position| drop(vms[position].extra.remove(MEMORY_USED)));
    Trace::new(grid, vms).expect("they were a trace")
}

/// The VMs that have run lately and that a survey lacks, if it may lack them only because their host is silent.
fn unseen(trace: &Trace, file: &Cluster, survey: &Survey, is_recent: impl Fn(usize) -> bool) -> Vec<VmSpec> {
    let keys = survey.guests.iter().chain(&survey.stopped).map(|guest| (&*guest.id, &*guest.name));
    let seen: HashSet<usize> = trace.directory().pair(keys).into_iter().flatten().collect();
    let is_silent = |host: &str| survey.hosts.contains_key(host) && survey.up(host).is_none();
    let may_be_hidden =
        |vm: &Vm| vm.host.last().map_or_else(|| survey.hosts.keys().any(|it| is_silent(it)), |it| is_silent(it));
    let lacking = trace.vms().iter().enumerate().filter(|(at, _)| !seen.contains(at) && is_recent(*at));
    let spec = |vm: &Vm| {
        let cluster = vm.host.last().and_then(|host| file.host(host)?.cluster.clone());
        VmSpec { host: None, cluster, ..VmSpec::from(vm) }
    };
    lacking.map(|(_, vm)| vm).filter(|vm| may_be_hidden(vm)).map(spec).collect()
}

/// By the files alone, a VM exists if it is listed or has run lately.
fn revive<'t>(
    Picture { cluster, status, .. }: &mut Picture,
    file: &Cluster,
    history: impl Fn(GuestId) -> Option<&'t Vm>,
    has_run_lately: impl Fn(GuestId) -> bool,
) {
    for (guest, spec) in status.guests.ids().zip(&mut cluster.vms) {
        let listed = file.vms.get(guest.0);
        let history = history(guest);
        let known = listed.cloned().or(history.map(VmSpec::from)).expect("a guest is in one of the files");
        (spec.id, spec.vcpus) = (known.id, known.vcpus);
        let host = file.hosts.iter().position(|host| Some(&host.name) == spec.host.as_ref());
        status.guests[guest].location = match host {
            _ if listed.is_none() && !has_run_lately(guest) => Location::Absent,
            Some(host) => Location::On(HostId(host)),
            None => Location::Unplaced,
        };
    }
}

fn without_the_hypervisors_rules(whole: &Cluster, file: &Cluster) -> Cluster {
    let mut cluster = Cluster { vms: file.vms.clone(), ..whole.clone() };
    cluster.affinity.truncate(file.affinity.len());
    cluster.anti_affinity.truncate(file.anti_affinity.len());
    cluster
}

fn doubts_of_sight(sources: Sources<'_>, strangers: Vec<String>) -> impl Iterator<Item = Doubt> {
    let omissions = sources.survey().into_iter().flat_map(|survey| &survey.omissions);
    // Advice needs no more than a token that reads.
    let omissions = omissions.filter(|omission| !matches!(omission, Omission::Preconditions { .. }));
    let is_unasked = matches!(sources.sight, Sight::Files { hypervisor: Some(_), .. });
    (is_unasked.then_some(Doubt::Unasked).into_iter())
        .chain(omissions.cloned().map(Doubt::Omitted))
        .chain((!strangers.is_empty() && !is_unasked).then_some(Doubt::Strangers(strangers)))
}
