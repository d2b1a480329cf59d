//! One look at a Proxmox cluster: its nodes and guests, and as much as is asked of obstacles and duties.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_site::{
    Doubts, DriverError, Duty, Examine, Guest, Hardware, Host, Obstacle, Omission, Standstill, Survey, candidates, gib,
    one_line,
};

use super::duties::Duties;
use super::facts::Facts;
use super::guests::{self, Export};
use super::obstacles::{Court, Details};
use super::replies::{Member, Resource};
use super::{Proxmox, THREADS, ha, nodes, quorum};
use crate::in_parallel;

pub(super) struct Look<'a> {
    driver: &'a Proxmox,
    examine: Examine<'a>,
    members: Vec<Member>,
    resources: Vec<Resource>,
    /// Why no node at all may be switched off.
    objection: Option<Duty>,
    doubts: Doubts,
}

impl<'a> Look<'a> {
    pub(super) fn take(
        driver: &'a Proxmox,
        examine: Examine<'a>,
        sleeping: &BTreeMap<String, Hardware>,
    ) -> Result<Survey, DriverError> {
        driver.api.choose();
        driver.check_sight()?;
        let (members, mut resources) = (driver.members()?, driver.resources()?);
        let is_asked =
            |node: &str| driver.hosts.iter().any(|host| host == node) && nodes::absence(&members, node).is_none();
        guests::fill_in(&driver.api, &mut resources, is_asked);
        let export = Export::read(&driver.api, &resources);
        let mut look = Self { driver, examine, members, resources, objection: None, doubts: Doubts::new() };

        let mut survey = look.list()?;
        if examine.is_close() {
            let is_up = |name: &&String| examine.lists(name) && survey.up(name).is_some();
            let facts = Facts::read(&driver.api, &driver.hosts.iter().filter(is_up).collect::<Vec<_>>());
            look.examine_guests(&mut survey, &facts, sleeping);
            look.find_duties(&mut survey, &facts, &export);
        }
        for guest in export.into_iter().flat_map(|export| export.hidden) {
            survey.omissions.push(Omission::HiddenGuest { guest: guest.id.clone(), remedy: guests::remedy(&guest) });
            if guest.uptime_seconds != Some(0) && survey.hosts.contains_key(&guest.host) {
                survey.guests.push(guest);
            }
        }
        Ok(survey)
    }

    /// The VMs and containers that need a node of ours. One that is leaving an unlisted node may be heading for one.
    fn guests(&self) -> impl Iterator<Item = &Resource> {
        let is_ours = |guest: &Resource| self.driver.hosts.contains(&guest.node) || guest.is_migrating();
        self.resources.iter().filter(move |entry| entry.is_guest() && entry.occupies() && is_ours(entry))
    }

    fn list(&mut self) -> Result<Survey, DriverError> {
        let Proxmox { api, hosts: names, .. } = self.driver;
        let hosts = in_parallel(names, THREADS, |name| (name.clone(), self.host(name)));
        let guests = self.guests().map(Resource::guest).collect();
        let mut survey = Survey { hosts: hosts.into_iter().collect(), guests, ..Survey::default() };
        for entry in names.iter().filter_map(|name| nodes::entry(&self.resources, name)) {
            let is_meant =
                || nodes::absence(&self.members, &entry.node).is_none() || ha::was_asked_to_rest(api, &entry.node);
            if entry.hastate.as_deref() == Some("maintenance") && is_meant() {
                survey.maintenance.insert(entry.node.clone());
            }
            if entry.mem.is_set() && survey.up(&entry.node).is_some() {
                let matters = self.examine.lists(&entry.node) && !matches!(self.examine, Examine::None);
                let used = if matters { nodes::memory_used(api, &self.resources, entry) } else { entry.mem.0 };
                survey.memory_used_gib.insert(entry.node.clone(), gib(used));
            }
        }
        if let Some(cluster) = self.members.iter().find(|member| member.kind == "cluster") {
            let (votes, objection) = quorum::read(api, &self.members)?;
            (survey.votes, self.objection) = (Some(votes), objection);
            if !cluster.quorate.is_set() {
                survey.standstill = Some(Standstill::NoQuorum("Proxmox".into()));
            } else if ha::rebalances(api)? {
                survey.standstill = Some(Standstill::OwnBalancer("Proxmox's ha-auto-rebalance".into()));
            }
        }
        let unlisted = self.members.iter().filter(|member| member.kind == "node" && !names.contains(&member.name));
        survey.omissions.extend(unlisted.map(|node| Omission::UnlistedHost(one_line(&node.name))));
        Ok(survey)
    }

    fn host(&self, name: &str) -> Host {
        let api = &self.driver.api;
        if let Some(why) = nodes::absence(&self.members, name) {
            return Host::Silent(DriverError::unconfirmed(why));
        }
        // Taken as zero, a missing size would make a full node look roomy.
        if let Some(guest) = self.guests().find(|guest| guest.node == name && !guest.maxmem.is_set()) {
            let label = guest.label();
            let why = format!("Proxmox has no figures for its guest {label}; is pvestatd running?");
            return Host::Silent(DriverError::unconfirmed(why));
        }
        let is_listed = self.examine.lists(name);
        if let Some(sketch) = nodes::sketch(&self.resources, name).filter(|_| !is_listed) {
            return Host::Up(sketch);
        }
        match nodes::hardware(api, name) {
            Ok(hardware) if is_listed && self.examine.is_close() => {
                Host::Up(Hardware { offers: nodes::offers(api, &self.resources, name), ..hardware })
            }
            Ok(hardware) => Host::Up(hardware),
            Err(error) => Host::Silent(error),
        }
    }

    fn examine_guests(&mut self, survey: &mut Survey, facts: &Facts, sleeping: &BTreeMap<String, Hardware>) {
        let mut hosts = candidates(survey, sleeping);
        hosts.retain(|name, _| self.examine.lists(name));
        let is_examined = |guest: &Resource| {
            self.examine.vm(&guest.id) && facts.tasks.contains_key(&guest.node) && !guest.is_migrating()
        };
        let examined: Vec<(usize, &Resource)> =
            self.guests().enumerate().filter(|(_, guest)| is_examined(guest)).collect();
        let details = in_parallel(&examined, THREADS, |(_, guest)| Details::read(&self.driver.api, guest));
        // A token that may migrate nothing only watches, and a plan for it need not be one that it can carry out.
        let answered = || details.iter().flatten();
        let watches = !matches!(self.examine, Examine::Move(_)) && answered().all(|details| details.found.is_none());
        if watches && answered().any(Details::was_forbidden) {
            survey.omissions.push(Omission::Preconditions { right: "VM.Migrate".into() });
        }

        let in_maintenance = |name: &str| survey.maintenance.contains(name);
        let present =
            self.members.iter().filter(|member| member.online.is_set() || sleeping.contains_key(&member.name));
        let storage = self.resources.iter().filter(|entry| entry.kind == "storage");
        let court = Court {
            facts,
            hosts: &hosts,
            nodes: &self.driver.hosts,
            usable: present.map(|member| &*member.name).filter(|name| !in_maintenance(name)).collect(),
            shared: storage.map(|entry| (&*entry.storage, entry.shared.is_set())).collect(),
            rules: &self.driver.rules,
            now: Timestamp::now().as_second() as f64,
        };
        let (mut doubts, mut objection) = (Doubts::new(), None);
        for (&(index, listed), details) in examined.iter().zip(details) {
            let guest = &mut survey.guests[index];
            let judged = details.and_then(|details| {
                if details.was_forbidden() && !watches {
                    guest.hold(Obstacle::Forbidden { right: "VM.Migrate".into() });
                }
                court.judge(guest, listed, &details, &mut doubts)
            });
            if let Err(error) = judged {
                guest.hold(Obstacle::Unexamined(error.clone()));
                objection.get_or_insert(Duty::ForUnexaminedGuest { guest: guest.name.clone(), error });
            }
        }
        survey.stopped = self.stopped(&court, survey);
        if let Ok(ha) = &facts.ha {
            survey.together.clone_from(&ha.together);
            survey.apart.clone_from(&ha.apart);
        }
        (self.doubts, self.objection) = (doubts, self.objection.take().or(objection));
    }

    /// The stopped guests of the examined nodes, each with where it could not be started.
    fn stopped(&self, court: &Court, survey: &Survey) -> Vec<Guest> {
        let is_examined = |node: &str| self.examine.host(node) && survey.up(node).is_some();
        let is_stopped = |entry: &&Resource| entry.is_guest() && !entry.occupies() && is_examined(&entry.node);
        let stopped: Vec<&Resource> = self.resources.iter().filter(is_stopped).collect();
        in_parallel(&stopped, THREADS, |listed| {
            let mut guest = Guest { stuck: Some(Obstacle::Stopped), ..listed.guest() };
            let details = Details::read(&self.driver.api, listed);
            if let Err(error) = details.and_then(|it| court.judge(&mut guest, listed, &it, &mut Doubts::new())) {
                guest.stuck = Some(Obstacle::Unexamined(error));
            }
            guest
        })
    }

    fn find_duties(&self, survey: &mut Survey, facts: &Facts, export: &Result<Export, DriverError>) {
        let is_examined = |name: &str| self.examine.host(name) && survey.up(name).is_some();
        let nodes: Vec<&Member> =
            self.members.iter().filter(|node| node.kind == "node" && is_examined(&node.name)).collect();
        if nodes.is_empty() {
            return;
        }
        // Where a hidden guest could run is hidden too, and so are its replication jobs.
        let hidden = || export.iter().flat_map(|export| &export.hidden);
        let unseen = |node: &str| {
            let has_zfs = nodes::has_zfs(&self.resources, node);
            let is_managed = |id| facts.ha.as_ref().is_ok_and(|ha| ha.places(id));
            let guest = hidden().find(|guest| has_zfs || is_managed(&guest.id))?;
            Some(Duty::ForHiddenGuest(guest.id.clone()))
        };
        let duties = Duties::read(&self.driver.api, &self.members, &self.resources, facts, export);
        let lifeline = |node: &&Member| Some((node.name.clone(), duties.lifeline(node)?));
        let lifelines: BTreeMap<String, Duty> = in_parallel(&nodes, THREADS, lifeline).into_iter().flatten().collect();
        let duty = |node: &&Member| {
            let general = || self.doubts.get(&node.name).or(self.objection.as_ref()).cloned();
            let for_now = duties.for_now(&node.name);
            let lasting = duties
                .of(node, lifelines.get(&node.name))
                .or(for_now.clone().filter(Duty::is_lasting))
                .or_else(general)
                .or_else(|| unseen(&node.name));
            Some((node.name.clone(), lasting.or_else(|| duties.door(&node.name)).or(for_now)?))
        };
        survey.duties = in_parallel(&nodes, THREADS, duty).into_iter().flatten().collect();
        survey.lifelines = lifelines;
    }
}
