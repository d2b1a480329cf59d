//! Empties one host for a person who waits: plan after plan, until a fresh look finds it empty.

use std::slice;

use plimsoll_site::PowerState;

use super::{ApplyError, Session};
use crate::{PlanError, Request};

/// Why a host is not known to be empty.
#[derive(Debug, thiserror::Error)]
pub enum DrainError {
    /// There is no plan.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// A plan was not carried out.
    #[error(transparent)]
    Apply(#[from] ApplyError),
    /// No plan makes it emptier, for this reason.
    #[error("{0}")]
    Stuck(String),
}

impl Session<'_> {
    /// Empties a host. Returns whether it is on or asleep.
    pub fn drain(&mut self, host: &String, request: Request) -> Result<PowerState, DrainError> {
        let (request, mut before) = (Request { drain: slice::from_ref(host), ..request }, usize::MAX);
        loop {
            self.settle()?;
            let plan = self.site.plan(request)?;
            let view = plan.hosts.iter().find(|view| view.name == *host).expect("a plan shows the host that it drains");
            let why = match (view.state, view.vms.len(), &view.stays_on) {
                (state @ PowerState::On, 0, _) | (state @ PowerState::Asleep, ..) => return Ok(state),
                (PowerState::On, left, _) if left < before && !plan.steps.is_empty() => {
                    plan.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
                    before = left;
                    self.admit(&plan)?;
                    self.run(&plan)?;
                    self.await_boots(&plan)?;
                    continue;
                }
                (PowerState::On, left, _) if plan.problems.is_empty() => format!("it still has {left} guests"),
                (PowerState::On, _, Some(why)) => why.clone(),
                (PowerState::Booting, ..) => "it is booting".into(),
                _ => plan.problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
            };
            return Err(DrainError::Stuck(why));
        }
    }
}
