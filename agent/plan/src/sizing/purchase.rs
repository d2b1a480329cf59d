//! New hosts in place of today's: the case that a model makes, and what each choice costs over the years.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_data::cluster::{GUESTS_SHARE, Group, HostSpec, worth};
use serde::Serialize;

use super::savings::{both, total};
use super::{Case, Doubt, SizingError, YearOfHosts};

/// A `speed` that is a factor, and that may have been meant as a clock.
const LIKE_GHZ: RangeInclusive<f64> = 1.8..=6.0;

/// A kind of host that could be bought.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// What the buyer calls it.
    pub name: String,
    /// One of them.
    pub host: HostSpec,
    /// What one costs over the years, without its energy and licences.
    pub price: Option<f64>,
}

/// What some hosts cost over `[costs] years`. Amounts are whole, so that they add up as they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bill {
    /// How many they are.
    pub hosts: usize,
    /// Their price, or what it takes to keep them; none if that is unknown.
    pub hardware: Option<f64>,
    /// None if they have no price.
    pub licences: Option<f64>,
    /// At the meter.
    pub kwh: f64,
    /// What that costs; none if a kWh has no price.
    pub energy: Option<f64>,
    /// None if the hardware is unknown.
    pub total: Option<f64>,
}

impl Bill {
    pub(super) fn new(year: YearOfHosts, years: f64) -> Self {
        let over = |amount: f64| (amount * years).round();
        let hardware = year.hardware.map(over);
        let licences = year.licences.map(over);
        let energy = year.energy.money.map(over);
        let total = hardware.and(total([hardware, licences, energy]));
        Self { hosts: year.hosts, hardware, licences, kwh: over(year.energy.kwh), energy, total }
    }

    /// The sum of what has a price.
    pub fn at_least(&self) -> f64 {
        total([self.hardware, self.licences, self.energy]).unwrap_or(0.0)
    }

    /// Both together.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            hosts: self.hosts + other.hosts,
            hardware: both(self.hardware, other.hardware),
            licences: both(self.licences, other.licences),
            kwh: self.kwh + other.kwh,
            energy: both(self.energy, other.energy),
            total: both(self.total, other.total),
        }
    }
}

/// The choices for one cluster.
#[derive(Clone, Debug)]
pub struct Purchase {
    /// All of today's hosts.
    pub today: Bill,
    /// As many of them as are needed, and more like them if they are too few.
    pub keep: Result<Bill, SizingError>,
    /// Each model, in the order in which they were given.
    pub offers: Vec<(Model, Result<Bill, SizingError>)>,
    /// The position of the one that is proposed.
    pub chosen: usize,
}

impl Purchase {
    /// The cheapest. One with a price comes before any without, and of those the fewest hosts decide.
    pub(super) fn best(offers: &[(Model, Result<Bill, SizingError>)]) -> Option<usize> {
        let rank = |bill: &Bill| (bill.total.unwrap_or(f64::INFINITY), bill.hosts, bill.kwh);
        let ranks = offers.iter().enumerate().filter_map(|(at, (_, bill))| Some((at, rank(bill.as_ref().ok()?))));
        ranks.min_by(|a, b| a.1.partial_cmp(&b.1).expect("no amount is NaN")).map(|(at, _)| at)
    }

    /// What keeping today's kind of host costs, if that is less than the proposed model does.
    pub fn cheaper_to_keep(&self) -> Option<Bill> {
        let kept = *self.keep.as_ref().ok()?;
        (kept.total? < self.choice().1.total?).then_some(kept)
    }

    /// The model that is proposed, and its bill.
    pub fn choice(&self) -> (&Model, Bill) {
        let (model, bill) = &self.offers[self.chosen];
        (model, *bill.as_ref().expect("a model that will not do is not chosen"))
    }
}

impl Case {
    /// This case of one cluster, with hosts of a model in place of today's. They keep as much memory and as great a
    /// share of their cores for themselves as any of those. Nothing that ties a VM to one machine says anything of them.
    pub(super) fn buying(&self, model: &Model) -> Result<Self, SizingError> {
        let mut case = self.clone();
        case.replacement = Some(self.completed(model).map_err(SizingError::WhatIf)?);
        let mut was_tied = case.status.hosts.iter().any(|host| host.duty.is_some());
        for ((vm, guest), note) in case.cluster.vms.iter_mut().zip(case.status.guests.iter_mut()).zip(&mut case.notes) {
            was_tied |= note.stays || !guest.cannot_restart.is_empty();
            vm.pinned = false;
            note.stays = false;
            note.is_stranded = false;
            guest.stuck = None;
            guest.barred.clear();
            guest.cannot_restart.clear();
        }
        case.hand_down_host_rules();
        case.doubts.extend(was_tied.then_some(Doubt::Untied));
        let may_be_ghz = model.host.speed.filter(|speed| self.mhz.is_some() && LIKE_GHZ.contains(speed));
        case.doubts.extend(may_be_ghz.map(|speed| Doubt::Faster(model.name.clone(), speed)));
        case.doubts.extend(model.price.is_none().then_some(Doubt::Unpriced));
        Ok(case)
    }

    /// The model, with what today's hosts and prices add to it.
    pub(super) fn completed(&self, model: &Model) -> Result<Model, String> {
        let name = &model.name;
        let costs = &self.cluster.costs;
        if let Some(key) = costs.by_socket().filter(|_| model.host.sockets.or(costs.sockets).is_none()) {
            return Err(format!("`costs.{key}` needs the sockets of {name}; give --buy a `sockets=`"));
        }
        let no_mhz =
            || format!("the speed of {name} is in MHz, and today's hosts have none; give a factor, such as speed=1.3");
        let speed = model.host.speed.map(|speed| worth(speed, self.mhz).ok_or_else(no_mhz)).transpose()?;
        let memory_reserve_gib = self.cluster.hosts.iter().filter_map(|host| host.memory_reserve_gib).reduce(f64::max);
        let shares = self.cluster.hosts.iter().filter_map(|host| Some(host.cores / f64::from(host.licensed_cores?)));
        let cores = model.host.cores * shares.fold(1.0, f64::min).max(GUESTS_SHARE);
        let licensed_cores = Some(model.host.cores.ceil() as u32).filter(|_| cores < model.host.cores);
        let host = HostSpec { cores, licensed_cores, speed, worth: speed, memory_reserve_gib, ..model.host.clone() };
        Ok(Model { host, ..model.clone() })
    }

    /// The names of the hosts to add, in order.
    pub(super) fn new_names(&self) -> impl Iterator<Item = String> {
        let prefix = self.name().map(|cluster| format!("{cluster}-")).unwrap_or_default();
        (1..).map(move |number| format!("{prefix}new-{number}")).filter(|name| self.file.host(name).is_none())
    }

    /// Gives each of today's hosts a successor in the host rules, so that no licence is spread over more hosts than
    /// today. The first new hosts succeed those that some VM is confined to: of each such kind, one and its spares.
    fn hand_down_host_rules(&mut self) {
        let rules = &self.cluster.host_rules;
        let round = 1 + self.cluster.spare_hosts as usize;
        let mut alike = BTreeMap::<Vec<bool>, usize>::new();
        let mut order = Vec::new();
        for host in self.cluster.hosts.iter().map(|host| &host.name) {
            let earlier = alike.entry(rules.iter().map(|rule| rule.admits(host)).collect()).or_default();
            let is_in = |list: fn(&Group) -> &Vec<String>| rules.iter().any(|rule| list(rule).contains(host));
            order.push((
                *earlier / round,
                !is_in(|rule| &rule.only_on),
                is_in(|rule| &rule.not_on),
                *earlier,
                host.clone(),
            ));
            *earlier += 1;
        }
        order.sort();
        let successors: BTreeMap<String, String> =
            order.into_iter().map(|(.., host)| host).zip(self.new_names()).collect();
        for rule in &mut self.cluster.host_rules {
            for host in rule.only_on.iter_mut().chain(&mut rule.not_on) {
                if let Some(successor) = successors.get(host) {
                    host.clone_from(successor);
                }
            }
        }
    }
}
