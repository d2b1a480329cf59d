//! On random small clusters whose hypervisor knows of duties, obstacles, votes, tags and rules of its own, following
//! `size` or `place` breaks no rule and costs no VM its failover.

use std::collections::BTreeSet;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{Domain, Group, HostSpec, VmSpec};
use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::sizing::{Case, Proposal, Request, place, size};
use plimsoll_plan::{
    GuestId, HostId, Outlook, Picture, Placement, Question, Readings, Rule, Sight, Sources, Status, Unprotected,
};
use plimsoll_site::{Bar, Duty, Guest, Hardware, Host, Obstacle, Standing, Survey, Votes};

use crate::checker::{Checker, members};
use crate::random::random_cluster;
use crate::scene::{Scene, noise, under};

/// `scene` has every rule, by name, for the checker. Plimsoll gets some from `file`, and the rest from `survey`.
#[derive(Clone)]
struct World {
    scene: Scene,
    file: Cluster,
    survey: Survey,
}

fn hardware(host: &HostSpec) -> Host {
    Host::Up(Hardware { cpus: host.cores as u32, memory_gib: host.memory_gib.unwrap_or(4096.0), ..Hardware::default() })
}

impl World {
    fn random(seed: usize) -> Self {
        let mut draws = 1000..;
        let mut below = |count: usize| (noise(seed, draws.next().unwrap()) * count as f32) as usize;
        let (hosts, vms) = (3 + below(5), 2 + below(12));
        let (mut scene, _) = random_cluster(seed, hosts, vms);
        let (cluster, mut survey) = (&mut scene.cluster, Survey::default());
        (cluster.rules.max_moves, cluster.rules.max_moves_per_hour, cluster.schedule) =
            (None, None, Default::default());
        for host in &mut cluster.hosts {
            host.maintenance &= below(2) == 0;
            survey.hosts.insert(host.name.clone(), hardware(host));
            survey.duties.extend((below(8) == 0).then(|| (host.name.clone(), Duty::CephDisks)));
        }
        for (vm, history) in cluster.vms.iter_mut().zip(&mut scene.histories) {
            history.usage.iter_mut().for_each(|load| *load = if load.is_nan() { 0.1 } else { *load / 4.0 });
            let host = vm.host.get_or_insert(format!("h{}", below(hosts))).clone();
            let (id, name, memory_gib) = (vm.name.clone(), vm.name.clone(), vm.memory_gib.unwrap());
            let mut guest = Guest { id, name, host, vcpus: vm.vcpus, memory_gib, ..Guest::default() };
            match below(14) {
                0 => guest.hold(Obstacle::HugePages),
                1 => guest.bar(&format!("h{}", below(hosts)), Bar::OtherCpu("older".into())),
                2 => (0..3).for_each(|_| guest.rule_out(&format!("h{}", below(hosts)), Bar::NotReplicated)),
                _ => {}
            }
            survey.guests.push(guest);
        }

        let mut file = Cluster { vms: cluster.vms.iter().filter(|vm| vm.pinned).cloned().collect(), ..cluster.clone() };
        let is_plain = |group: &mut Group| !group.soft && group.by == Domain::Host;
        survey.together = file.affinity.extract_if(.., |_| below(2) == 0).map(|group| group.vms).collect();
        survey.apart = file.anti_affinity.extract_if(.., |it| is_plain(it) && below(2) == 0).map(|it| it.vms).collect();
        for (number, rule) in file.host_rules.iter_mut().enumerate() {
            members(rule).into_iter().for_each(|vm| survey.guests[vm].tags.push(format!("tag{number}")));
            (rule.vms, rule.tags) = (Vec::new(), vec![format!("tag{number}")]);
        }
        if std::mem::take(&mut file.rules.quorum) {
            survey.votes = Some(votes(&file));
        }
        Self { scene, file, survey }
    }

    fn sources<'a>(&'a self, standing: &'a Standing) -> Sources<'a> {
        let now = self.scene.grid.time(self.scene.grid.len() - 1);
        Sources { cluster: &self.file, sight: Sight::Survey(&self.survey), standing, now }
    }

    fn picture(&self, newcomers: &[VmSpec]) -> Picture {
        let question = Question { newcomers, ..Question::default() };
        Picture::new(self.sources(&Standing::default()), &Readings::default(), question).unwrap()
    }

    /// From the survey alone, with no help from the picture.
    fn checker(&self) -> Checker<'_> {
        let (cluster, mut status): (_, Status) = (&self.scene.cluster, self.scene.status());
        let id = |name: &String| cluster.hosts.iter().position(|host| host.name == *name).map(HostId);
        for (guest, seen) in status.guests.iter_mut().zip(&self.survey.guests) {
            guest.cannot_restart = seen.cannot_restart.iter().filter_map(id).collect();
        }
        Checker { scene: &self.scene, status }
    }

    /// The names of the VMs that have no failover, were no host in maintenance.
    fn unprotected(&self) -> BTreeSet<String> {
        let mut world = self.clone();
        world.file.hosts.iter_mut().for_each(|host| host.maintenance = false);
        world.without_failover()
    }

    fn without_failover(&self) -> BTreeSet<String> {
        let (picture, settings) = (self.picture(&[]), under(JointHistory));
        let outlook = self.outlook(&picture);
        let unprotected: Unprotected = Placement::new(&picture.snapshot(&outlook, &settings)).unprotected();
        unprotected.all().into_iter().map(|guest| picture.fleet.guests[guest].name.clone()).collect()
    }

    fn outlook(&self, picture: &Picture) -> Outlook {
        let trace = self.scene.trace();
        let history = plimsoll_plan::History::of_usage(&trace, &self.file, 0, None);
        Outlook::new(&history, &picture.fleet, &picture.status, &under(JointHistory)).unwrap()
    }

    fn add(&mut self, host: &HostSpec) {
        self.scene.cluster.hosts.push(host.clone());
        self.survey.hosts.insert(host.name.clone(), hardware(host));
        // It is built as badly as it may be.
        for guest in self.survey.guests.iter_mut().filter(|guest| !guest.cannot_restart.is_empty()) {
            guest.rule_out(&host.name, Bar::NotReplicated);
        }
    }

    /// Follows a proposal, and checks each move.
    fn follow(&mut self, proposal: &Proposal, written: Cluster) {
        written
            .hosts
            .iter()
            .filter(|it| self.file.host(&it.name).is_none())
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|it| self.add(it));
        let number = |name: &str| name[1..].parse::<usize>().unwrap();
        let (stopped, live): (Vec<_>, Vec<_>) = proposal.moves.iter().partition(|moved| moved.stopped);
        stopped.iter().for_each(|moved| self.scene.cluster.vms[number(&moved.vm)].host = None);
        for moved in live.into_iter().chain(stopped) {
            let (vm, hosts) = (number(&moved.vm), &self.scene.cluster.hosts);
            let (guest, to) = (&self.survey.guests[vm], hosts.iter().position(|host| host.name == moved.to).unwrap());
            assert!(
                guest.host == moved.from && guest.stuck.is_none() && !self.scene.cluster.vms[vm].pinned,
                "{moved:?}"
            );
            assert!(!guest.barred.contains_key(&moved.to) && !hosts[to].maintenance, "{moved:?}");
            assert!(moved.stopped || self.checker().may_run(vm, to), "{moved:?}");
            (self.survey.guests[vm].host, self.scene.cluster.vms[vm].host) = (moved.to.clone(), Some(moved.to.clone()));
            let checker = self.checker();
            assert!(
                checker.memory_fits(to, &checker.on(to)) && checker.within_limits(to, &checker.on(to)),
                "{moved:?}"
            );
        }
        for host in &proposal.retire {
            assert!(
                self.survey.on(host).next().is_none() && !self.survey.duties.contains_key(host),
                "{host} cannot go"
            );
            self.survey.hosts.remove(host);
        }
        assert!(written.vms.iter().all(|vm| vm.host == self.scene.cluster.vm(&vm.name).unwrap().host));
        // The hosts in maintenance come back.
        let hosts = written.hosts.iter().map(|host| HostSpec { maintenance: false, ..host.clone() });
        self.scene.cluster.hosts = hosts.collect();
        self.file = Cluster { hosts: self.scene.cluster.hosts.clone(), ..written };
        self.survey.votes = self.survey.votes.as_ref().map(|_| votes(&self.file));
    }
}

fn votes(cluster: &Cluster) -> Votes {
    let members = cluster.hosts.iter().map(|host| (host.name.clone(), host.votes.unwrap_or(1)));
    Votes { present: members.clone().map(|(name, _)| name).collect(), members: members.collect() }
}

fn is_spread(checker: &Checker) -> bool {
    checker.scene.cluster.anti_affinity.iter().any(|group| checker.is_too_large(group))
}

#[test]
fn the_cluster_that_size_writes_breaks_no_rule_after_its_moves() {
    let (mut sized, mut spotless, mut retired) = (0, 0, 0);
    for seed in 0..600 {
        let mut world = World::random(seed);
        let mut case = Case::new(world.scene.trace(), world.sources(&Standing::default())).unwrap();
        case.verifies = true;
        let request = Request::default();
        let Ok(sizing) = size(&case, request) else {
            assert_ne!(world.checker().broken(), [], "seed {seed} is sound as it is, and gets no answer");
            continue;
        };
        let proposal = Proposal::new(&case, &sizing, request).unwrap();
        let written: Cluster = case.written([&proposal].into_iter()).to_toml().unwrap().parse().unwrap();
        let (today, before) = (world.clone(), world.unprotected());
        println!("seed {seed}");
        world.follow(&proposal, written);

        let named = BTreeSet::from_iter(proposal.unprotected.iter().cloned());
        assert!(world.unprotected() == named && named.is_subset(&before), "{named:?} against {before:?}");
        let is_excused = |rule: &Rule| match rule {
            Rule::Spare => !named.is_empty(),
            Rule::Quorum => world.file.spare_hosts == 0 && !today.checker().keeps_quorum(),
            Rule::AntiAffinity if is_spread(&today.checker()) => true,
            _ => !proposal.unmended.is_empty() && today.checker().broken().contains(rule),
        };
        let broken = world.checker().broken();
        assert!(broken.iter().all(is_excused), "{broken:?}");
        let (picture, settings) = (world.picture(&[]), under(JointHistory));
        let plan = plimsoll_plan::plan(&picture.snapshot(&world.outlook(&picture), &settings));
        assert!(plan.unmet.iter().all(|unmet| is_excused(&unmet.rule())), "{:?}", plan.unmet);
        let is_spotless = broken.is_empty() && plan.unmet.is_empty();
        (sized, spotless, retired) = (sized + 1, spotless + usize::from(is_spotless), retired + proposal.retire.len());
    }
    assert!(sized > 400 && spotless > 250 && retired > 200, "{sized} sized, {spotless} spotless, {retired} retired");
}

#[test]
fn the_host_that_place_names_breaks_no_rule_and_costs_no_failover() {
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..1500 {
        let mut world = World::random(seed);
        // The last VM is the new one, so that rules name it.
        let (mut guest, spec) = (world.survey.guests.pop().unwrap(), world.scene.cluster.vms.last_mut().unwrap());
        (guest.stuck, guest.barred, guest.cannot_restart, spec.host) = Default::default();
        let new = VmSpec { tags: guest.tags.clone(), ..spec.clone() };
        let history = world.scene.histories.last_mut().unwrap();
        (history.usage, history.extra) = (vec![f32::NAN; history.usage.len()], Default::default());
        // A hypervisor has no rule yet for a VM that does not exist.
        let is_about_it = |ids: &Vec<String>| ids.contains(&new.name);
        let group = |vms| Group { vms, ..Group::default() };
        world.file.affinity.extend(world.survey.together.extract_if(.., |ids| is_about_it(ids)).map(group));
        world.file.anti_affinity.extend(world.survey.apart.extract_if(.., |ids| is_about_it(ids)).map(group));
        let (broken, before) = (world.checker().broken(), world.without_failover());

        let (picture, settings) = (world.picture(std::slice::from_ref(&new)), under(JointHistory));
        let (outlook, last) = (world.outlook(&picture), GuestId(picture.fleet.guests.len() - 1));
        let Ok(berth) = place(&picture.snapshot(&outlook, &settings), last, None) else {
            refused += 1;
            continue;
        };
        println!("seed {seed}");
        world.scene.cluster.vms.last_mut().unwrap().host = Some(berth.host.clone());
        world.survey.guests.push(Guest { host: berth.host.clone(), ..guest });
        let (checker, after) = (world.checker(), world.without_failover());
        let host = world.file.hosts.iter().position(|host| host.name == berth.host).unwrap();
        assert!(!world.file.hosts[host].maintenance && checker.may_run(last.0, host));
        assert!(checker.memory_fits(host, &checker.on(host)) && checker.within_limits(host, &checker.on(host)));
        let is_old = |rule: &Rule| match rule {
            // The planner asks more, so these may be among the guests that it had found unprotected before.
            Rule::Spare => checker.without_refuge().iter().all(|&vm| after.contains(&world.scene.cluster.vms[vm].name)),
            // It may be what joins two groups that are on different hosts.
            Rule::Affinity => world.scene.cluster.affinity.iter().filter(|it| it.vms.contains(&new.name)).count() > 1,
            _ => *rule == Rule::AntiAffinity && is_spread(&checker),
        };
        assert!(
            checker.broken().iter().all(|rule| broken.contains(rule) || is_old(rule)),
            "{:?} after {broken:?}",
            checker.broken()
        );
        assert!(
            after.iter().all(|vm| before.contains(vm) || *vm == new.name),
            "{after:?} against {before:?}: {berth:?} {new:?} {:?}",
            world.file.anti_affinity
        );
        assert!(after.iter().all(|vm| berth.warnings.iter().any(|warning| warning.contains(vm))), "{berth:?}");
        placed += 1;
    }
    assert!(placed > 900 && refused > 50, "{placed} placed, {refused} refused");
}
