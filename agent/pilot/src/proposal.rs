//! The plan that waits for a person, and their verdict. Both are on the disk before anyone is told of them.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use plimsoll_act::{Plan, Step};
use plimsoll_core::sampler::vm_key;
use plimsoll_data::Cluster;
use plimsoll_pages::wording::listed;
use plimsoll_site::{Aim, Standing};
use serde::{Deserialize, Serialize};

use crate::board::Course;
use crate::status::Stage;

const FILE: &str = "proposal.json";
const VERSION: u32 = 1;
/// The log names so many steps of a plan.
const NAMED: usize = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proposal {
    version: u32,
    pub(crate) verdict: Option<Verdict>,
    pub(crate) plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    ApprovedBy(String),
    RejectedBy(String),
}

/// Names a plan by what it does, so that a verdict holds for the same steps made afresh, and for no others.
pub(crate) fn id(plan: &Plan) -> String {
    let deed = |step: &Step| match step {
        Step::Move { route, .. } => format!("{} ({})", step.title(), route.vm),
        _ => step.title(),
    };
    format!("{:016x}", vm_key(&plan.steps.iter().map(deed).collect::<Vec<_>>().join("\n")))
}

/// `move web from pve1 to pve2 and switch off pve1`
pub(crate) fn deeds(plan: &Plan) -> String {
    listed(&Vec::from_iter(plan.steps.iter().map(Step::title)), NAMED)
}

/// Whether a plan empties a host for a maintenance that has ended.
pub(crate) fn drains_in_vain(plan: &Plan, standing: &Standing, cluster: &Cluster) -> bool {
    let is_in_service = |host: &str| cluster.host(host).is_some_and(|host| standing.maintenance(host).is_none());
    let is_drain = |step: &&Step| step.aim() == Some(Aim::Maintenance);
    plan.steps
        .iter()
        .filter(is_drain)
        .any(|step| matches!(step, Step::Move { route, .. } if is_in_service(&route.from)))
}

/// Whether a maintenance has begun or ended since a plan was made, so that it is of no use any more.
pub(crate) fn is_overtaken(plan: &Plan, standing: &Standing, cluster: &Cluster) -> bool {
    standing.orders.maintenance.values().any(|order| order.since > plan.made) || drains_in_vain(plan, standing, cluster)
}

impl Proposal {
    pub(crate) fn new(plan: Plan, verdict: Option<Verdict>) -> Self {
        Self { version: VERSION, verdict, plan }
    }

    pub(crate) fn load(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let load = || -> Result<_> {
            let stored: serde_json::Value = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                bytes => serde_json::from_slice(&bytes?)?,
            };
            let version = &stored["version"];
            ensure!(*version == VERSION, "it has version {version}, and this release reads version {VERSION}");
            Ok(Some(serde_json::from_value(stored)?))
        };
        load().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Puts `new` on the disk, and only then in `place`.
    pub(crate) fn replace(place: &mut Option<Self>, new: Option<Self>, folder: &Path) -> io::Result<()> {
        match &new {
            Some(new) => plimsoll_data::private::write(&folder.join(FILE), serde_json::to_vec(new)?)?,
            None if folder.join(FILE).exists() => fs::remove_file(folder.join(FILE))?,
            None => {}
        }
        *place = new;
        Ok(())
    }

    pub(crate) fn course(&self) -> Course {
        match self.verdict.clone() {
            None => Course::new(&self.plan, Stage::Waiting, None),
            Some(Verdict::ApprovedBy(by)) => Course::new(&self.plan, Stage::Running, Some(by)),
            Some(Verdict::RejectedBy(by)) => Course::new(&self.plan, Stage::Rejected, Some(by)),
        }
    }
}

impl Course {
    pub(crate) fn new(plan: &Plan, stage: Stage, detail: Option<String>) -> Self {
        Self { id: id(plan), made: plan.made, steps: plan.steps.clone(), stage, detail }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Proposal {
        Proposal::load(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/proposal-1").as_ref()).unwrap().unwrap()
    }

    #[test]
    fn a_version_1_proposal_opens() {
        assert_eq!((sample().verdict, sample().plan.steps.len()), (Some(Verdict::ApprovedBy("ops".into())), 3));
    }

    #[test]
    fn a_plan_keeps_its_name_until_its_steps_change() {
        let (old, mut new) = (sample().plan, sample().plan);
        new.made += jiff::SignedDuration::from_mins(15);
        assert_eq!(id(&old), id(&new));
        let Step::Move { route, .. } = &mut new.steps[1] else { panic!("the second step is a move") };
        route.vm.push('0');
        assert_ne!(id(&old), id(&new));
    }
}
