//! Which moves may run at once. Any of them may fail, so each must be safe whatever becomes of the others.

use plimsoll_site::{Examine, PowerState, Route, Survey};

use super::{ApplyError, Numbered, Session};
use crate::plan::{Plan, Step};

impl Session<'_> {
    /// The first step of `to_do`, a move that has passed its checks, and the moves after it that may run beside it.
    /// One that may not is left for its own turn, as is all that follows it.
    pub(super) fn abreast<'p>(
        &mut self,
        plan: &'p Plan,
        to_do: &Numbered<'p>,
    ) -> Result<Vec<(usize, &'p Route)>, ApplyError> {
        let acting = &self.site.cluster.acting;
        let mut moves = Vec::<(usize, &Route)>::new();
        let mut has_looked = false;
        for &(index, step) in to_do.iter().take(acting.parallel_moves as usize) {
            let Step::Move { route, .. } = step else { break };
            let others: Vec<&Route> = moves.iter().map(|(_, other)| *other).collect();
            let is_candidate = !others.is_empty() && is_apart(route, &others, acting.parallel_moves_per_host as usize);
            has_looked |= is_candidate;
            let may_join = others.is_empty() || is_candidate && self.is_safe_beside(plan, step, route, &others);
            if !may_join {
                break;
            }
            moves.push((index, route));
        }
        if has_looked {
            self.look_again(plan, &moves)?;
        }
        Ok(moves)
    }

    /// Each check has aged while the later ones were made, so one last look covers all the moves.
    fn look_again(&mut self, plan: &Plan, moves: &[(usize, &Route)]) -> Result<(), ApplyError> {
        let hosts: Vec<&str> = moves.iter().flat_map(|(_, route)| [&*route.from, &*route.to]).collect();
        let survey = self.survey(Examine::Only(&hosts))?;
        moves.iter().try_for_each(|&(index, _)| self.check_against(plan, &plan.steps[index], &survey))
    }

    /// Whether a move is safe both if none of the others lands and if all do.
    fn is_safe_beside(&mut self, plan: &Plan, step: &Step, route: &Route, others: &[&Route]) -> bool {
        // Waiting for a boot would let the checks of the others grow old.
        let was_on = plan.hosts.iter().any(|host| host.name == route.to && host.state == PowerState::On);
        let is_proven = was_on || others.iter().any(|other| other.to == route.to);
        if !is_proven || self.state().sleepers.contains_key(&route.to) {
            return false;
        }
        let hosts: Vec<&str> = others.iter().chain([&route]).flat_map(|it| [&*it.from, &*it.to]).collect();
        self.check(plan, step).is_ok()
            && self.survey(Examine::Only(&hosts)).is_ok_and(|survey| {
                crate::advice::judge(self.site, &landed(survey, others), self.state(), plan, step).is_ok()
            })
    }
}

/// No host may both send and receive, since the room that a move needs must not hang on another's success.
fn is_apart(route: &Route, others: &[&Route], per_host: usize) -> bool {
    let crosses = |other: &&Route| other.vm == route.vm || other.from == route.to || other.to == route.from;
    !others.iter().any(crosses)
        && others.iter().filter(|other| other.from == route.from).count() < per_host
        && others.iter().filter(|other| other.to == route.to).count() < per_host
}

fn landed(mut survey: Survey, routes: &[&Route]) -> Survey {
    for guest in &mut survey.guests {
        if let Some(route) = routes.iter().find(|route| route.vm == guest.id) {
            guest.host.clone_from(&route.to);
        }
    }
    survey
}
