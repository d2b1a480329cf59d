//! Asks the planner again about one step, on a fresh survey and fresh samples, just before the step is taken.

use std::collections::BTreeMap;

use plimsoll_core::units::Probability;
use plimsoll_plan::{Power, Settings};

use super::fleet::Live;
use super::{forecasts, outlook};
use crate::hypervisor::Route;
use crate::inventory::Inventory;
use crate::plan::{Change, Plan, Step, percent};
use crate::site::Site;
use crate::state::State;

/// How far a fresh risk may exceed what was accepted before a step is refused. Sampling noise stays below this.
const RISK_MARGIN: f32 = 0.03;

/// Whether the rules still allow a step, and whether the hosts that must bear it are as safe as the plan said.
pub(crate) fn judge(site: &Site, inventory: &Inventory, state: &State, plan: &Plan, step: &Step) -> Result<(), String> {
    let (bearers, asked): (Vec<(&str, Change)>, Option<&Route>) = match step {
        Step::Move { route, to_risk, .. } => (vec![(&route.to, *to_risk)], Some(route)),
        _ => (plan.hosts.iter().map(|host| (&*host.name, host.risk)).collect(), None),
    };
    // Files hold nothing newer than what the plan saw.
    let wanted = |host: &str| asked.is_none_or(|route| route.from == host || route.to == host);
    let fresh = plan.files.is_none().then(|| forecasts::gather(site, inventory, wanted));
    let fresh = fresh.transpose().map_err(|error| error.to_string())?;
    if let Some((host, why)) = fresh.as_ref().and_then(|fresh| fresh.unmeasured.first_key_value()) {
        return Err(format!("the load on {host} is unknown: {why}"));
    }
    let mut live = Live::new(site, inventory, state, &BTreeMap::new());
    // The planner has weighed the cool-down, and a move since then has made the plan stale.
    live.fleet.vms.iter_mut().for_each(|vm| vm.moved = None);
    let numbered = live.numbered(step).ok_or("the cluster has no such host or VM")?;
    live.fleet.check(&numbered).map_err(|violation| violation.to_string())?;

    let Some(fresh) = fresh else { return Ok(()) };
    live.cluster.timezone = Some(fresh.models.timezone.clone());
    let settings = Settings { risk: plan.risk_limit.get(), ..Settings::default() };
    let outlook = outlook(&live, &fresh.demand, &fresh.models, &settings).map_err(|error| error.to_string())?;
    live.fleet.apply(&numbered);
    for (name, planned) in bearers {
        let Some(host) = live.host(name).filter(|&host| live.fleet.hosts[host].power == Power::On) else { continue };
        let accepted = planned.after.map_or(0.0, Probability::get).max(plan.risk_limit.get());
        let risk = outlook.risk(&live.fleet, host, &settings).map(Probability::saturating);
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
