//! What a plan says beyond the planner's answer: of the survey, the agents and the history.

use plimsoll_plan::Snapshot;
use plimsoll_site::{Condition, Guest, Host, PowerState, Survey, one_line};

use super::history::Gathered;
use super::{Request, View};
use crate::Problem;
use crate::plan::{Plan, Resident, Step};

impl View<'_> {
    pub(super) fn annotated(self, mut plan: Plan, snapshot: &Snapshot, gathered: &Gathered, request: Request) -> Plan {
        let mut problems = Vec::new();
        let mut notes = gathered.notes.clone();
        if let Some(survey) = self.survey {
            notes.extend(survey.omissions.iter().map(ToString::to_string));
            self.of_hosts(survey, &mut plan, request, &mut problems, &mut notes);
            problems.extend(survey.standstill.clone().map(Problem::Standstill));
            if survey.votes.is_some() && self.site.cluster.rules.outside_votes > 0 {
                notes.push("`outside_votes` is not used, since the cluster lists its own voters".into());
            }
            if request.recorded.is_some() && self.site.cluster.rules.memory_overcommit > 1.0 {
                let note =
                    "every VM counts at its full memory: overcommit rests only on what an agent or the pilot measured";
                notes.push(note.into());
            }
        } else {
            notes.push(format!("no hypervisor was asked: this is the cluster file's placement, at {}", plan.made));
            if snapshot.outlook.loads.iter().any(|load| load.memory_peak_gib.is_some()) {
                let note = "overcommit rests on the trace's used memory; a live plan trusts only what a host measured";
                notes.push(note.into());
            }
        }
        for (host, agent) in &gathered.agents {
            let said = agent.iter().flat_map(|agent| &agent.problems);
            problems.extend(said.map(|said| Problem::Agent { host: host.clone(), said: said.clone() }));
        }
        plan.problems.splice(..0, problems);
        plan.notes.splice(..0, notes.iter().map(|text| one_line(text)));
        plan
    }

    fn of_hosts(
        self,
        survey: &Survey,
        plan: &mut Plan,
        request: Request,
        problems: &mut Vec<Problem>,
        notes: &mut Vec<String>,
    ) {
        for (view, spec) in plan.hosts.iter_mut().zip(&self.site.cluster.hosts) {
            let host = view.name.clone();
            let seen = survey.sighting(&view.name);
            let condition = self.standing.host(spec, seen, &self.site.limits, self.now).condition;
            let why = match (&condition, survey.hosts.get(&host)) {
                (Condition::Silent, Some(Host::Silent(why))) => Some(why.to_string()),
                (Condition::Unwakeable(fault), _) => Some(format!("it could not be woken: {fault}")),
                (Condition::Stopping(_), _) => Some("its shutdown has not ended".into()),
                (Condition::Overdue(since), _) => {
                    Some(format!("it has not come up since it was switched on at {since:.0}"))
                }
                _ => None,
            };
            problems.extend(why.map(|why| Problem::Unknown { host: host.clone(), why }));
            let is_enabled = request.power.is_none_or(|enabled| enabled.contains(&host));
            if matches!(condition.power(), PowerState::Asleep | PowerState::Booting) && !is_enabled {
                view.state = condition.power();
                notes.push(format!("{host} is not woken, since power is not enabled for it"));
            }
            // The checks before each step compare with the survey, in which a migrating guest may be on two hosts.
            let resident = |guest: &Guest| {
                view.vms.iter().find(|vm| vm.id == guest.id).cloned().unwrap_or_else(|| Resident::from(guest))
            };
            view.vms = survey.on(&host).map(resident).collect();
        }
        for step in &mut plan.steps {
            let Step::Sleep { host, reason, .. } = step else { continue };
            let stopped = survey.stopped.iter().filter(|guest| guest.host == *host).map(|guest| &*guest.name);
            let names = one_line(&Vec::from_iter(stopped).join(", "));
            if !names.is_empty() {
                reason
                    .push_str(&format!("; its stopped guests cannot be started or backed up until it wakes: {names}"));
            }
        }
    }
}
