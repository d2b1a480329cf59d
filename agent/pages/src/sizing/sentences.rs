//! The answer for one cluster, in an operator's words.

use std::ops::Range;

use plimsoll_data::cluster::GuestKind;
use plimsoll_plan::sizing::{Answer, Cause, Misfit};

use super::totals::{disks, saving};
use super::{SizeReport, purchase};
use crate::wording::{self, counted, lasting, listed, percent, rough};

/// A sentence names at most this many hosts.
pub(super) const NAMED: usize = 40;

impl SizeReport<'_> {
    /// How many hosts, which go, why not fewer, what it saves and what it takes.
    #[must_use]
    pub fn answer(&self) -> Vec<String> {
        if self.is_undecided() {
            return [self.indecision(), self.cause()].into_iter().chain(self.ties()).chain(self.caveats()).collect();
        }
        let verdict = self.growth().into_iter().fold(self.verdict(), |verdict, growth| format!("{verdict} {growth}"));
        let alone = std::slice::from_ref(self);
        let money = purchase::cost(alone).or_else(|| saving(&[self]));
        let storage = self.purchase.and_then(|_| disks(self.proposal.storage.as_slice()));
        let rest = [self.pilot(), money, self.sleeping(), storage, self.moves(), self.rescue(), self.quorum()]
            .into_iter()
            .flatten();
        purchase::objection(alone)
            .into_iter()
            .chain([verdict, self.cause()])
            .chain(self.ties())
            .chain(rest)
            .chain(self.caveats())
            .chain([self.trust()])
            .collect()
    }

    pub(super) fn bought(&self) -> usize {
        self.proposal.hosts.iter().filter(|host| host.is_new).count()
    }

    /// Whether hosts would be added for nothing but bursts that long means may hide.
    #[must_use]
    pub fn is_undecided(&self) -> bool {
        self.sizing.is_undecided(self.case)
    }

    /// The hosts that it advises to have, which are today's while that is undecided.
    pub(super) fn needed(&self) -> usize {
        if self.is_undecided() { self.case.cluster.hosts.len() } else { self.sizing.answer().hosts }
    }

    fn indecision(&self) -> String {
        format!(
            "No host can go, and this history is too coarse to tell whether you need more. Your {} carry all that is \
             on record; bursts that it may hide could take up to {}. Do not buy on that: run the pilot for a week, \
             import again, and size on its five-minute samples.",
            counted(self.case.cluster.hosts.len(), "host"),
            self.sizing.answer().hosts
        )
    }

    /// How a verdict begins: with what it assumes.
    pub(super) fn subject(&self) -> String {
        let changes = self.scenarios.last().into_iter().flat_map(|scenario| &scenario.changes);
        match Vec::from_iter(changes.map(ToString::to_string)) {
            changes if changes.is_empty() => "The".into(),
            changes => format!("With {}, the", listed(&changes, usize::MAX)),
        }
    }

    fn verdict(&self) -> String {
        let cluster = &self.case.cluster;
        let retire = &self.proposal.retire;
        let subject = self.subject();
        let needs = if cluster.vms.len() == 1 { "needs" } else { "need" };
        let spares = match cluster.spare_hosts {
            0 => "with none to spare".into(),
            spares if self.proposal.stranded.is_empty() => format!("{spares} of them spare"),
            spares => format!("{spares} of them spare, though not every VM could restart"),
        };
        let vms = counted(cluster.vms.len(), "VM");
        let hosts = counted(self.sizing.answer().hosts, "host");
        let kind = self.proposal.cluster.hosts.last().map(|host| match self.purchase {
            Some(purchase) => format!("{} × {}", self.bought(), purchase.choice().0.name),
            None => format!("{} of {}", self.bought(), purchase::build(host)),
        });
        let advice = match (retire.len(), kind.filter(|_| self.bought() > 0)) {
            (0, None) => "so none can go".into(),
            (0, Some(kind)) => format!("so add {kind}"),
            (all, Some(kind)) if all == cluster.hosts.len() => format!("and {kind} replace them"),
            (_, Some(kind)) => format!("but not counting {}, add {kind}", listed(retire, NAMED)),
            (count, None) => format!("so {count} can go: {}", listed(retire, NAMED)),
        };
        format!("{subject} {vms} {needs} {hosts}, {spares}. You have {}, {advice}.", cluster.hosts.len())
    }

    fn cause(&self) -> String {
        let Answer { hosts, cause, check, .. } = self.sizing.answer();
        let floor = &self.sizing.floor;
        let spares = self.case.cluster.spare_hosts as usize;
        let after_failure = match spares {
            0 => String::new(),
            _ if *hosts == spares + 1 && floor.cpu == *hosts => String::new(),
            _ => format!(", and must fit with {} down", counted(spares, "host")),
        };
        let too_few = (*hosts).min(self.case.cluster.hosts.len() + 1);
        let memory = floor.memory.filter(|&needed| needed >= too_few && needed > spares + 1 && *cause != Cause::Memory);
        let memory = memory.map(|needed| {
            format!(" Memory alone needs {}: {} GiB are allocated.", counted(needed, "host"), rough(floor.allocated))
        });
        let first = match cause {
            Cause::Peak if *hosts == spares + 1 => {
                "One host carries the load, so only the spares set that number.".into()
            }
            Cause::Peak => {
                let when = wording::moment(self.case.grid.time(floor.peak_at), &self.case.cluster.zone());
                let (peak, mean) = (rough(floor.peak), rough(floor.mean));
                let demand = format!("CPU sets that number: demand averages {mean} cores");
                match self.case.is_coarse() {
                    false => format!("{demand}, peaked at {peak} on {when}{after_failure}."),
                    true if self.case.real_vms() < self.case.cluster.vms.len() => {
                        format!("{demand}, and with room for hidden bursts may peak at {peak}{after_failure}.")
                    }
                    true => format!(
                        "{demand}, may have peaked at {peak}{after_failure}. The highest on record is {}; the rest is \
                         room for bursts that long means may hide.",
                        rough(self.case.highest_on_record())
                    ),
                }
            }
            Cause::Memory => {
                let allocated = rough(floor.allocated);
                let cpu = match floor.cpu_on_record.filter(|&least| least < floor.cpu) {
                    Some(least) => format!("{least} to {}", counted(floor.cpu, "host")),
                    None => counted(floor.cpu, "host"),
                };
                format!("Memory sets that number: {allocated} GiB are allocated{after_failure}. CPU alone needs {cpu}.")
            }
            Cause::Held => {
                format!(
                    "The load alone needs {}, but these cannot go.",
                    counted(floor.cpu.max(floor.memory.unwrap_or(0)), "host")
                )
            }
            Cause::Rule(Misfit::Quorum) => {
                let has_outsider = self.case.status.voters.iter().any(|voter| voter.host.is_none());
                let hint = if *hosts == 3 && !has_outsider {
                    " Two hosts need a third vote from outside, such as a QDevice."
                } else {
                    ""
                };
                format!(
                    "Quorum sets that number: with {}, one failure would stop the cluster.{hint}",
                    counted(hosts - 1, "host")
                )
            }
            Cause::Rule(why) => format!("The rules set that number: on {}, {why}.", counted(hosts - 1, "host")),
            Cause::Unmet(unmet) => format!(
                "Bursts set that number: on {}, {} of the demand finds no core{}, and the limit is {}.",
                counted(hosts - 1, "host"),
                percent(*unmet),
                check.with_margin.and(self.margin()).map(|margin| format!(" {margin}")).unwrap_or_default(),
                percent(self.request.limit_percent)
            ),
        };
        first + &memory.unwrap_or_default()
    }

    pub(super) fn margin(&self) -> Option<String> {
        let margin = f64::from(self.request.margin);
        (margin > 0.0).then(|| format!("if the VMs are {} busier", percent(100.0 * margin)))
    }

    fn pilot(&self) -> Option<String> {
        let fixed = &self.sizing.fixed;
        let Some(piloted) = &self.sizing.piloted else {
            let rest = match self.request.pilot {
                None => ", with no pilot",
                Some(_) if self.case.is_coarse() && matches!(fixed.cause, Cause::Unmet(_)) => {
                    ". Whether the pilot would save a host takes five-minute history"
                }
                Some(_) => ". Moving VMs daily saves no host here",
            };
            return Some(format!("That is for a placement that never changes{rest}."));
        };
        let later = &piloted.check.later;
        let moves = rough(later.moves as f64 * 86_400.0 / self.seconds(&later.indices));
        Some(if self.sizing.is_piloted {
            format!(
                "That is with the pilot, at {moves} moves a day. A placement that never changes needs {}.",
                counted(fixed.hosts, "host")
            )
        } else {
            format!(
                "That is for a placement that never changes. The pilot would do with {}, at {moves} moves a day; --with-pilot proposes that.",
                counted(piloted.hosts, "host")
            )
        })
    }

    fn sleeping(&self) -> Option<String> {
        let sleeping = self.proposal.sleeping?;
        let saved = match sleeping.energy {
            _ if sleeping.kwh < 0.01 => "nothing on top".into(),
            Some(energy) => format!("{} a year on top", wording::energy(energy, &self.case.cluster.costs)),
            None => format!(
                "{} kWh on top in the last {}. A year's figure takes three weeks of history",
                rough(sleeping.kwh),
                lasting(sleeping.days * 86_400.0)
            ),
        };
        Some(format!("Switching hosts off at quiet times saves {saved}."))
    }

    fn moves(&self) -> Option<String> {
        let moves = &self.proposal.moves;
        let stopped: Vec<&str> = moves.iter().filter(|moved| moved.stopped).map(|moved| moved.vm.as_str()).collect();
        let cluster = &self.case.cluster;
        let last = wording::moment(self.case.status.now, &cluster.zone());
        let start = if cluster.is_live() { format!(", from where the VMs were on {last}") } else { String::new() };
        let count = counted(moves.len(), "move");
        let getting_there = if self.proposal.retire.is_empty() && self.bought() == 0 {
            format!("The placement that was checked against your rules and the history's peaks is {count} away{start}.")
        } else {
            format!("Getting there takes {count}{start}.")
        };
        let is_container = |name: &&str| cluster.vm(name).is_some_and(|vm| vm.kind == GuestKind::Container);
        let why = match stopped.iter().copied().filter(is_container).count() {
            0 => "for want of room",
            all if all == stopped.len() => "as a container cannot move while it runs",
            _ => "for want of room or as a container",
        };
        match (moves.len(), stopped.len()) {
            (0, _) => None,
            (_, 0) => Some(getting_there),
            _ => Some(format!("{getting_there} Meanwhile {} must be stopped, {why}.", listed(&stopped, 5))),
        }
    }

    fn rescue(&self) -> Option<String> {
        let rescued = &self.proposal.rescued;
        (!rescued.is_empty() && self.purchase.is_none()).then(|| {
            format!(
                "N+{} does not hold as the VMs are placed today: after a failure {} may find no host with room. The \
                 proposal mends that.",
                self.case.cluster.spare_hosts,
                listed(rescued, 5)
            )
        })
    }

    fn quorum(&self) -> Option<String> {
        (!self.case.status.voters.is_empty() && !self.proposal.retire.is_empty())
            .then(|| "Remove each retired host from the cluster, or quorum will still count its vote.".into())
    }

    pub(super) fn seconds(&self, indices: &Range<usize>) -> f64 {
        indices.len() as f64 * f64::from(self.case.grid.step_seconds())
    }
}
