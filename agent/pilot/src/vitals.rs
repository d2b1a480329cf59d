//! Asks the board of a host that does not answer whether the host is off, idle or saturated.
//! The answer is for the operator alone: no plan is told of it, so it never causes a move or a shutdown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use plimsoll_data::SATURATED;
use plimsoll_drivers::is_switched_by_hypervisor;
use plimsoll_site::{Cause, Current, DriverError, Vitals};

use crate::board::Shared;
use crate::words::hundredths;

const INTERVAL: Duration = Duration::from_secs(2);
const AGAIN: Duration = Duration::from_secs(30);
/// Trying a wrong password more often would lock the BMC's account.
const AFTER_A_REFUSAL: Duration = Duration::from_hours(1);
const IDLE: f32 = 0.1;

pub(crate) struct Medic {
    shared: Arc<Shared>,
    due: BTreeMap<String, Instant>,
}

impl Medic {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, due: BTreeMap::new() }
    }

    pub(crate) fn tick(&mut self) -> Duration {
        let shared = &self.shared;
        let cluster = self.shared.cluster();
        let hosts = shared.board().seen.hosts.clone();
        let asleep = shared.desk().status().map(|status| status.standing.sleepers).unwrap_or_default();
        let is_silent = |name: &String| hosts.get(name).is_some_and(Result::is_err) && !asleep.contains_key(name);
        shared.board().seen.vitals.retain(|name, _| is_silent(name));
        let boards = cluster.hosts.iter().filter(|host| host.power.is_some() && !is_switched_by_hypervisor(host));
        for name in boards.map(|host| &host.name).filter(|name| is_silent(name)) {
            if self.due.get(name).is_some_and(|due| Instant::now() < *due) {
                continue;
            }
            let Ok(site) = shared.world.site_to_wake() else { break };
            let vitals = site.vitals(name);
            let is_refused =
                matches!(vitals.as_ref().map_err(DriverError::cause), Err(Cause::Status { status: 401 | 403, .. }));
            self.due.insert(name.clone(), Instant::now() + if is_refused { AFTER_A_REFUSAL } else { AGAIN });
            shared.board().seen.vitals.insert(name.clone(), words(vitals));
        }
        INTERVAL
    }
}

fn words(vitals: Result<Vitals, DriverError>) -> String {
    let said = match vitals {
        Err(error) => return format!("Its board cannot be asked: {error}."),
        Ok(Vitals { power: Some(Current::Off), .. }) => "it is off".into(),
        Ok(Vitals { busy: Some(busy), risk, .. }) => {
            let state = if busy >= SATURATED {
                "saturated"
            } else if busy < IDLE {
                "idle"
            } else {
                "at work"
            };
            let risk = risk.map(|risk| format!(", and a risk of {}", hundredths(risk))).unwrap_or_default();
            format!("it is on and {state}, with its CPUs {} busy{risk}", hundredths(busy))
        }
        Ok(Vitals { risk: Some(risk), .. }) => format!("it is on, with a risk of {}", hundredths(risk)),
        Ok(Vitals { power: Some(Current::On), .. }) => "it is on, but not how busy".into(),
        Ok(_) => return "Its board does not tell whether it is on.".into(),
    };
    format!("Its board says that {said}.")
}
