//! The rules that every policy obeys, one to a file. Each is a type that answers the questions of [`Constraint`] that
//! concern it, and is itself the reason for a refusal. Words are made only for the refusals that get reported.

mod failover;

use std::fmt;

use crate::{GuestId, HostId, Placement, Snapshot};

/// One rule. Each question is answered with yes unless the rule says otherwise.
pub trait Constraint: Copy + Into<Refusal> {
    /// What a report calls it.
    const NAME: &'static str;

    /// When it could keep a guest from restarting on a host that has the memory.
    const BINDS: Binds;

    /// May a guest leave this host, where it runs?
    fn may_leave(_: &Placement<'_>, _guest: GuestId, _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// Could these guests run on this host? It is asked before either of the next two.
    fn may_run(_: &Placement<'_>, _guests: &[GuestId], _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// And may they be sent there now?
    fn may_arrive(_: &Placement<'_>, _guests: &[GuestId], _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// Or could they be started there, if their own host had failed?
    fn may_restart(_: &Placement<'_>, _guests: &[GuestId], _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// May a guest stay where it is?
    fn may_stay(_: &Placement<'_>, _guest: GuestId, _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// May a host keep all that it has?
    fn holds(_: &Placement<'_>, _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// May a host be emptied and switched off?
    fn may_rest(_: &Placement<'_>, _host: HostId) -> Result<(), Self> {
        Ok(())
    }

    /// Are these hosts enough for a load of so many cores, wherever the guests are?
    fn could_suffice(_: &Placement<'_>, _hosts: &[HostId], _cores: f64) -> Result<(), Self> {
        Ok(())
    }

    /// And are they, with the guests where they are?
    fn suffice(_: &Placement<'_>, _hosts: &[HostId]) -> Result<(), Self> {
        Ok(())
    }

    /// The reason as a clause that follows the subject, or as a sentence if the subject is no step.
    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String;
}

/// When a rule may say no to [`Constraint::may_run`] or [`Constraint::may_restart`] for a serving host with enough free
/// memory. Wherever one may, N+1 is tried guest by guest, and not proved from sums.
pub enum Binds {
    /// It does not answer those questions.
    Never,
    /// Only if this holds of the hosts.
    Hosts(fn(&Placement<'_>, &[HostId]) -> bool),
    /// Only if this holds of the guest.
    Guest(fn(&Placement<'_>, GuestId) -> bool),
}

/// Declares each constraint's module, its [`Rule`] and its [`Refusal`], and puts each question to all of them in turn.
macro_rules! constraints {
    ($($module:ident :: $name:ident,)*) => {
        $(mod $module; pub use self::$module::$name;)*

        /// A constraint. Those that come first are the hardest to get around.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $(#[doc = concat!("[`", stringify!($name), "`]")] $name,)*
        }

        /// A constraint's reason for saying no.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Refusal {
            $(#[doc = concat!("[`", stringify!($name), "`]")] $name($name),)*
        }

        $(impl From<$name> for Refusal {
            fn from(reason: $name) -> Self {
                Self::$name(reason)
            }
        })*

        impl Refusal {
            /// The constraint that refused.
            pub fn rule(self) -> Rule {
                match self { $(Self::$name(_) => Rule::$name,)* }
            }

            fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
                match self { $(Self::$name(reason) => reason.explain(snapshot, subject),)* }
            }
        }

        impl fmt::Display for Rule {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $name::NAME,)* })
            }
        }

        constraints!(@first [$($name)*] may_leave(guest: GuestId, host: HostId));
        constraints!(@first [$($name)*] may_run(guests: &[GuestId], host: HostId));
        constraints!(@first [$($name)*] may_arrive(guests: &[GuestId], host: HostId));
        constraints!(@first [$($name)*] may_restart(guests: &[GuestId], host: HostId));
        constraints!(@first [$($name)*] may_rest(host: HostId));
        constraints!(@first [$($name)*] could_suffice(hosts: &[HostId], cores: f64));
        constraints!(@first [$($name)*] suffice(hosts: &[HostId]));

        constraints!(@all [$($name)*] all_may_stay = may_stay(guest: GuestId, host: HostId));
        constraints!(@all [$($name)*] all_hold = holds(host: HostId));

        fn binds_hosts(at: &Placement<'_>, hosts: &[HostId]) -> bool {
            $(matches!($name::BINDS, Binds::Hosts(binds) if binds(at, hosts)))||*
        }

        /// Whether anything but its size limits where a guest may run.
        pub(crate) fn is_choosy(at: &Placement<'_>, guest: GuestId) -> bool {
            $(matches!($name::BINDS, Binds::Guest(binds) if binds(at, guest)))||*
        }

        pub(crate) fn all_suffice(at: &Placement<'_>, hosts: &[HostId], cores: f64) -> impl Iterator<Item = Refusal> {
            let refusals = [$($name::suffice(at, hosts).and($name::could_suffice(at, hosts, cores)).err().map(Refusal::from)),*];
            refusals.into_iter().flatten()
        }
    };
    (@first [$($name:ident)*] $question:ident($($argument:ident: $kind:ty),*)) => {
        pub(crate) fn $question(at: &Placement<'_>, $($argument: $kind),*) -> Result<(), Refusal> {
            macro_rules! ask { ($one:ident) => { $one::$question(at, $($argument),*) } }
            $(ask!($name)?;)*
            Ok(())
        }
    };
    (@all [$($name:ident)*] $all:ident = $question:ident($($argument:ident: $kind:ty),*)) => {
        #[inline]
        pub(crate) fn $all(at: &Placement<'_>, $($argument: $kind),*) -> impl Iterator<Item = Refusal> {
            macro_rules! ask { ($one:ident) => { $one::$question(at, $($argument),*) } }
            let mut refusals = Vec::new();
            $(if let Err(refusal) = ask!($name) {
                refusals.push(refusal.into());
            })*
            refusals.into_iter()
        }
    };
}

constraints! {
    state::State,
    maintenance::Maintenance,
    stuck::Stuck,
    width::Width,
    compatibility::Compatibility,
    stock::Stock,
    host_rule::HostRule,
    anti_affinity::AntiAffinity,
    affinity::Affinity,
    crowding::Crowding,
    memory::Memory,
    duty::Duty,
    unknown_load::UnknownLoad,
    cooldown::Cooldown,
    pace::Pace,
    least_hosts::LeastHosts,
    quorum::Quorum,
    spare::Spare,
    cpu::Cpu,
    ready::Ready,
    cost::Cost,
}

pub(crate) use self::anti_affinity::rivals_on;
pub use self::failover::Unprotected;
pub(crate) use self::failover::{Stranded, exempt, lacks_room, stranded, takes_over};
pub(crate) use self::quorum::fewest_voting_hosts;
pub(crate) use self::spare::less_spares;

pub(crate) fn require<E>(holds: bool, refusal: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(refusal) }
}

/// What a refusal is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A guest's move to any host, or its first placement.
    Departure(GuestId),
    /// Its move to one host.
    Arrival(GuestId, HostId),
    /// Emptying a host and switching it off.
    Shutdown(HostId),
    /// A guest where it is.
    Resident(GuestId, HostId),
    /// A host as it is.
    Host(HostId),
    /// The hosts that are on, in this one of several clusters.
    Cluster(Option<usize>),
}

impl Subject {
    /// The guest concerned, if it is one guest.
    pub fn guest(self) -> Option<GuestId> {
        match self {
            Self::Departure(guest) | Self::Arrival(guest, _) | Self::Resident(guest, _) => Some(guest),
            Self::Shutdown(_) | Self::Host(_) | Self::Cluster(_) => None,
        }
    }

    /// The host concerned, if it is one host.
    pub fn host(self) -> Option<HostId> {
        match self {
            Self::Arrival(_, host) | Self::Shutdown(host) | Self::Resident(_, host) | Self::Host(host) => Some(host),
            Self::Departure(_) | Self::Cluster(_) => None,
        }
    }

    /// The names of the guest and the host; empty where there is none.
    fn names<'a>(self, snapshot: &Snapshot<'a>) -> (&'a str, &'a str) {
        let fleet = snapshot.fleet;
        (
            self.guest().map_or("", |guest| &fleet.guests[guest].name),
            self.host().map_or("", |host| &fleet.hosts[host].name),
        )
    }
}

/// A rule that is in the way of something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Violation {
    /// What it is in the way of.
    pub subject: Subject,
    /// Why.
    pub refusal: Refusal,
}

impl Refusal {
    pub(crate) fn of(self, subject: Subject) -> Violation {
        Violation { subject, refusal: self }
    }

    /// Two guests that break a rule between them are reported once.
    pub(crate) fn is_first_of_pair(self, guest: GuestId) -> bool {
        !matches!(self, Self::AntiAffinity(AntiAffinity { rival, .. }) if rival > guest)
    }
}

impl Violation {
    /// The constraint that refused.
    pub fn rule(&self) -> Rule {
        self.refusal.rule()
    }

    /// The reason alone, such as "it is needed for N+1".
    pub fn cause(&self, snapshot: &Snapshot<'_>) -> String {
        self.refusal.explain(snapshot, self.subject)
    }

    /// A sentence with the names and the facts.
    pub fn words(&self, snapshot: &Snapshot<'_>) -> String {
        let (guest, host) = self.subject.names(snapshot);
        let why = self.cause(snapshot);
        match self.subject {
            Subject::Departure(id) if snapshot.status.guests[id].location == crate::Location::Unplaced => {
                format!("{guest} cannot be placed: {why}")
            }
            Subject::Departure(_) => format!("{guest} cannot move: {why}"),
            Subject::Arrival(..) => format!("{guest} cannot go to {host}: {why}"),
            Subject::Shutdown(_) => format!("{host} stays on: {why}"),
            Subject::Cluster(Some(cluster)) => format!("in {}, {why}", snapshot.fleet.clusters[cluster]),
            Subject::Resident(..) | Subject::Host(_) | Subject::Cluster(None) => why,
        }
    }
}
