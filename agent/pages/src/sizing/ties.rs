//! What the answer has had to respect, and what it cannot mend.

use plimsoll_plan::sizing::Tie;
use plimsoll_site::Duty;

use super::SizeReport;
use crate::wording::listed;

/// A sentence names at most this many guests as examples.
const EXAMPLES: usize = 5;

/// Hosts that stay for one reason, with the guests that are that reason.
struct Alike<'a> {
    why: String,
    hosts: Vec<&'a str>,
    guests: Vec<&'a str>,
}

impl SizeReport<'_> {
    /// A sentence for each reason for which hosts cannot go.
    pub(super) fn ties(&self) -> Vec<String> {
        let mut all: Vec<Alike> = Vec::new();
        for (host, tie) in &self.sizing.floor.held {
            let (why, guest) = match tie {
                Tie::AlwaysOn => ("it is `always_on`".into(), None),
                Tie::Duty(Duty::Replica(_)) => ("it holds replicas".into(), None),
                Tie::Duty(duty) => (duty.to_string(), None),
                Tie::Rule(rule) => (format!("it is the last host that {rule} allows"), None),
                Tie::Pinned(vm) => ("is pinned".into(), Some(vm)),
                Tie::Stuck(vm, obstacle) => (format!("cannot move: {obstacle}"), Some(vm)),
                Tie::Few(vm) => ("has few hosts on which it may run or restart".into(), Some(vm)),
                Tie::Stopped(vm) => ("is stopped, and no host that stays could start it".into(), Some(vm)),
            };
            let alike = match all.iter().position(|alike| alike.why == why) {
                Some(known) => &mut all[known],
                None => all.push_mut(Alike { why, hosts: Vec::new(), guests: Vec::new() }),
            };
            alike.hosts.push(host);
            alike.guests.extend(guest.map(String::as_str).filter(|guest| !alike.guests.contains(guest)));
        }
        let sentence = |Alike { why, hosts, guests }: Alike| {
            let subject = match guests.len() {
                0 if hosts.len() > 1 => "each since".into(),
                0 => "since".into(),
                1 => format!("since {}", guests[0]),
                _ => format!("since each of {}", listed(&guests, EXAMPLES)),
            };
            format!("{} must stay, {subject} {why}.", listed(&hosts, usize::MAX))
        };
        all.into_iter().map(sentence).collect()
    }

    /// What is left to do, or to live with.
    pub(super) fn caveats(&self) -> Vec<String> {
        let (proposal, mut sentences) = (self.proposal, Vec::new());
        if !proposal.rehoused.is_empty() {
            let moves =
                proposal.rehoused.iter().map(|moved| format!("{} from {} to {}", moved.vm, moved.from, moved.to));
            let moves = listed(&Vec::from_iter(moves), usize::MAX);
            sentences.push(format!(
                "Also move these stopped guests and templates, for which no room to run is kept: {moves}."
            ));
        }
        let exempt = Vec::from_iter(proposal.unprotected.iter().filter(|vm| !proposal.stranded.contains(vm)));
        if !exempt.is_empty() {
            let vms = listed(&exempt, usize::MAX);
            sentences.push(format!("If their host fails, no other can restart these VMs, then or today: {vms}."));
        }
        if !proposal.stranded.is_empty() {
            sentences.push(format!(
                "These VMs may restart on only a few hosts, which lack the room for them, then as today: {}. A new host \
                 helps only if they may run on it, so give them more places to go, such as another replica.",
                listed(&proposal.stranded, usize::MAX)
            ));
        }
        let unmended = proposal.unmended.iter();
        sentences.extend(unmended.map(|rule| format!("No move can mend this: {rule}.")));
        sentences
    }
}
