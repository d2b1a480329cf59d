//! A plan for the cluster as its file and a trace describe it. No hypervisor is asked.

use std::path::Path;

use plimsoll_data::Cluster;
use plimsoll_plan::{self as planner, History, Outlook, Snapshot, recorded};

use super::{PlanError, Recorded, Request, wording};
use crate::plan::Plan;

/// The plan after the trace's last sample, with every host on. `path` is the cluster file's.
pub fn plan_offline(path: &Path, cluster: &Cluster, request: Request) -> Result<Plan, PlanError> {
    request.check(cluster)?;
    let Recorded { trace, models, .. } =
        request.recorded.ok_or(PlanError::Request("--offline needs --trace".into()))?;
    let (fleet, mut status) = recorded(trace, cluster, trace.grid().len().saturating_sub(1))?;
    status.goal = request.goal();
    for (host, spec) in status.hosts.iter_mut().zip(&cluster.hosts) {
        host.maintenance |= request.drain.contains(&spec.name);
        host.duty = (spec.power.is_none() && request.keep.is_none()).then(|| "it has no [host.power]".into());
    }
    let (history, settings) = (History::of_usage(trace, cluster, trace.grid().len(), Some(models)), request.settings());
    let outlook = Outlook::new(&history, &fleet, &status, &settings)?;
    let snapshot = Snapshot::new(&fleet, &status, &outlook, &settings);
    let mut plan = wording::plan(&snapshot, &planner::plan(&snapshot), path, request);
    plan.notes.insert(0, format!("no hypervisor was asked: this is the cluster file's placement, at {}", status.now));
    if outlook.loads.iter().any(|load| load.memory_peak_gib.is_some()) {
        plan.notes.insert(
            1,
            "overcommit rests on the trace's used memory; a live plan trusts only what a host measured".into(),
        );
    }
    Ok(plan)
}
