//! Asks the planner again about one step, on a fresh survey and fresh samples, just before the step is taken.

use plimsoll_core::units::Probability;
use plimsoll_plan::{self as planner, Fleet, Goal, Outlook, Picture, Placement, Reason, Snapshot};
use plimsoll_site::{Standing, Survey};

use super::{Request, View};
use crate::plan::{Change, Plan, Sampling, Step, percent};
use crate::site::Site;

/// How far a fresh risk may exceed what was accepted before a step is refused. Sampling noise stays below this.
const RISK_MARGIN: f32 = 0.03;

/// Whether the rules still allow a step, and whether the hosts that must bear it are as safe as the plan said.
pub(crate) fn judge(site: &Site, survey: &Survey, state: &Standing, plan: &Plan, step: &Step) -> Result<(), String> {
    let minute = site.history.borrow().minute(site.clock.now());
    let (present, urgent) = minute.as_ref().map(|minute| (&minute.present, &minute.urgent[..])).unzip();
    let usual = Request { risk: plan.risk_limit, present, urgent: urgent.unwrap_or_default(), ..Request::default() };
    let request =
        plan.sampling.map_or(usual, |Sampling { horizon_minutes, seed }| Request { horizon_minutes, seed, ..usual });
    let view = View::live(site, survey, state);
    let failed = |error: &dyn ToString| error.to_string();
    // Files hold nothing newer than what the plan saw.
    let is_asked = |host: &str| !matches!(step, Step::Move { .. }) || step.touches(host);
    let fresh =
        plan.files.is_none().then(|| view.gather(None, is_asked)).transpose().map_err(|error| failed(&error))?;
    let mut unheard =
        fresh.iter().flat_map(|fresh| &fresh.agents).filter_map(|(host, agent)| Some((host, agent.as_ref().err()?)));
    if let Some((host, why)) = unheard.find(|(host, _)| !site.in_maintenance(host, state)) {
        return Err(format!("the load on {host} is unknown: {why}"));
    }
    let picture = view.picture(fresh.as_ref(), request, Goal::Confirm).map_err(|error| failed(&error))?;
    let Picture { fleet, status, .. } = &picture;
    let settings = request.settings();
    let outlook = fresh.as_ref().map(|fresh| Outlook::new(&fresh.history(), fleet, status, &settings)).transpose();
    let outlook = outlook.map_err(|error| failed(&error))?.unwrap_or_else(|| Outlook::unasked(fleet));
    let snapshot = &picture.snapshot(&outlook, &settings);
    let numbered = numbered(fleet, step).ok_or("the cluster has no such host or VM")?;
    snapshot.check(&numbered).map_err(|violation| violation.cause(snapshot))?;
    fresh.map_or(Ok(()), |_| is_as_safe(snapshot, plan, step, &numbered))
}

fn is_as_safe(snapshot: &Snapshot, plan: &Plan, step: &Step, numbered: &planner::Step) -> Result<(), String> {
    let mut after = Placement::new(snapshot);
    if let planner::Step::Move(moved) = numbered {
        after.put(moved.guest, Some(moved.to));
    }
    let bearers: Vec<(&str, Change)> = match step {
        Step::Move { route, to_risk, .. } => vec![(&route.to, *to_risk)],
        _ => plan.hosts.iter().map(|host| (&*host.name, host.risk)).collect(),
    };
    for (name, planned) in bearers {
        let Some(host) = snapshot.fleet.host(name).filter(|&host| after.serves(host)) else { continue };
        let accepted = planned.after.map_or(0.0, Probability::get).max(plan.risk_limit.get());
        let risk = snapshot.risk(host, after.guests_on(host)).map(Probability::saturating);
        if risk.is_none_or(|risk| risk.get() > accepted + RISK_MARGIN) {
            return Err(format!(
                "{name}'s risk would now be {}, and the plan said {}",
                percent(risk),
                percent(planned.after)
            ));
        }
    }
    Ok(())
}

/// A step of a plan file, by ids.
fn numbered(fleet: &Fleet, step: &Step) -> Option<planner::Step> {
    Some(match step {
        Step::Wake { host, .. } => planner::Step::Wake { host: fleet.host(host)?, reason: Reason::Overload },
        Step::Sleep { host, .. } => planner::Step::Sleep { host: fleet.host(host)? },
        Step::Move { route, .. } => {
            let guest = fleet.guest(&route.vm)?;
            let from = fleet.host(&route.from)?;
            let to = fleet.host(&route.to)?;
            planner::Step::Move(planner::Move::new(guest, from, to, Reason::Overload))
        }
    })
}
