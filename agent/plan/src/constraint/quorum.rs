//! A majority of all votes survives the failure of any one voter. Sleeping hosts count among all votes, and a host in
//! maintenance does not count as present, since it may be rebooted at any time.

use plimsoll_site::Hazard;

use super::{Binds, Constraint, Subject, require};
use crate::{HostId, Placement, PowerState, Snapshot, Status, Voter};

/// One failure would cost the quorum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quorum;

fn survives(voters: &[Voter], is_present: impl Fn(&Voter) -> bool) -> bool {
    let present = || voters.iter().filter(|voter| is_present(voter)).map(|voter| u64::from(voter.votes));
    let after_a_failure = present().sum::<u64>() - present().max().unwrap_or(0);
    voters.is_empty() || 2 * after_a_failure > voters.iter().map(|voter| u64::from(voter.votes)).sum()
}

impl Status {
    /// Whether the quorum outlasts the hosts in maintenance. Hosts that sleep count if they `may_be_woken`.
    pub fn outlasts_maintenance(&self, may_be_woken: bool) -> Result<(), Hazard> {
        let stays = |voter: &&Voter| match voter.host.map(|host| &self.hosts[host]) {
            Some(host) if host.maintenance.is_some() || host.power == PowerState::Unknown => false,
            Some(host) if host.power != PowerState::On => may_be_woken,
            _ => voter.present,
        };
        let left: u32 = self.voters.iter().filter(stays).map(|voter| voter.votes).sum();
        let all: u32 = self.voters.iter().map(|voter| voter.votes).sum();
        require(self.voters.is_empty() || left > all / 2, Hazard::Quorum { left, all })
    }
}

/// How many of `hosts` quorum needs, the weightiest first; one more than all if it cannot be had.
pub(crate) fn fewest_voting_hosts(voters: &[Voter], mut hosts: Vec<HostId>) -> usize {
    hosts.sort_by_key(|&host| {
        std::cmp::Reverse(voters.iter().find(|voter| voter.host == Some(host)).map(|voter| voter.votes))
    });
    let suffice = |count: &usize| {
        survives(voters, |voter| voter.host.map_or(voter.present, |host| hosts[..*count].contains(&host)))
    };
    (0..=hosts.len()).find(suffice).unwrap_or(hosts.len() + 1)
}

impl Constraint for Quorum {
    const NAME: &'static str = "quorum";
    const BINDS: Binds = Binds::Never;

    fn could_suffice(at: &Placement<'_>, hosts: &[HostId], _: f64) -> Result<(), Self> {
        let status = at.snapshot.status;
        // A host that the plan wakes will vote, but one that runs without voting will not start to.
        let is_present = |voter: &Voter| match voter.host {
            Some(host) => {
                hosts.binary_search(&host).is_ok() && (voter.present || status.hosts[host].power != PowerState::On)
            }
            None => voter.present,
        };
        require(survives(&status.voters, is_present), Self)
    }

    fn explain(self, _: &Snapshot<'_>, subject: Subject) -> String {
        let when =
            if matches!(subject, Subject::Cluster(_)) { "counting only the hosts in service" } else { "without it" };
        format!("{when}, quorum would not survive a failure")
    }
}
