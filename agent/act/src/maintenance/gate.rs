//! Whether hosts may go down, and whether they are well again.

use std::slice;

use plimsoll_plan::Goal;
use plimsoll_site::{Ailment, DriverError, Examine, Hazard, Host, Intent, Order, Standing, Standstill, Survey};

use super::MaintenanceError;
use crate::advice::View;
use crate::{PlanError, Request, Site, joined};

impl Site {
    /// Refuses a host that the cluster cannot do without. A cluster that cannot be asked refuses nothing here, since
    /// the mark alone does no harm, and nothing is then called safe.
    pub fn may_enter_maintenance(&self, host: &String) -> Result<(), MaintenanceError> {
        self.require_host(host)?;
        let mut state = self.folder.state()?;
        if self.in_maintenance(host, &state) {
            return Ok(());
        }
        let survey = self.survey(Examine::Host(host), &mut state);
        let Some(survey) = survey.ok().filter(|survey| survey.up(host).is_some()) else { return Ok(()) };
        match &self.hazards(&survey, &state, slice::from_ref(host), true)?[..] {
            [] => Ok(()),
            hazards => Err(MaintenanceError::Refused(format!(
                "{host} must not go down now{}: {}",
                self.those_held(&state),
                joined(hazards)
            ))),
        }
    }

    /// Refuses if no VM could be moved at all, as with credentials that only watch.
    pub fn may_move(&self) -> Result<(), MaintenanceError> {
        let findings = self.hypervisor.check(Intent { moves: true, ..Intent::default() });
        let faults = joined(findings.iter().filter(|finding| finding.is_fatal()));
        if faults.is_empty() { Ok(()) } else { Err(MaintenanceError::Refused(faults)) }
    }

    /// A clause that names the hosts in maintenance, if there are any.
    pub(super) fn those_held(&self, state: &Standing) -> String {
        let held = self.cluster.hosts.iter().filter(|host| state.maintenance(host).is_some());
        let names = plimsoll_data::some_of(held.map(|host| &*host.name));
        names.map(|names| format!(", with {names} in maintenance already")).unwrap_or_default()
    }

    /// The state as it would be with these hosts in maintenance.
    pub(super) fn supposing(&self, state: &Standing, hosts: &[String]) -> Standing {
        let mut state = state.clone();
        let order = Order { by: String::new(), since: self.now() };
        state.orders.maintenance.extend(hosts.iter().map(|host| (host.clone(), order.clone())));
        state
    }

    /// What would be lost without these hosts. Any other host in maintenance may go down at any time, too.
    pub(super) fn hazards(
        &self,
        survey: &Survey,
        state: &Standing,
        hosts: &[String],
        may_wake: bool,
    ) -> Result<Vec<Hazard>, PlanError> {
        let state = self.supposing(state, hosts);
        let picture = View::live(self, survey, &state).picture(None, Request::default(), Goal::Maintain)?;
        let mut hazards = Vec::from_iter(picture.status.outlasts_maintenance(may_wake).err());
        let statuses = self.cluster.hosts.iter().zip(picture.status.hosts.iter());
        let others = statuses.filter(|(host, status)| status.maintenance.is_some() && !hosts.contains(&host.name));
        let others = Vec::from_iter(others.map(|(host, _)| host.name.clone()));
        hazards.extend(self.hypervisor.hazards(hosts, &others).unwrap_or_else(|error| vec![Hazard::Unanswered(error)]));
        for host in hosts {
            let duty = survey.lifelines.get(host);
            hazards.extend(duty.map(|duty| Hazard::Duty { host: host.clone(), duty: duty.clone() }));
        }
        Ok(hazards)
    }

    /// What the cluster's own storage would lose with the first of `serving` that it cannot do without. Those that are
    /// `resting` may be down too.
    pub fn storage_weakness(&self, serving: &[String], resting: &[String]) -> Result<Option<String>, DriverError> {
        for host in serving {
            if let [hazard, ..] = &self.hypervisor.hazards(slice::from_ref(host), resting)?[..] {
                return Ok(Some(format!("if {host} failed, {hazard}")));
            }
        }
        Ok(None)
    }

    /// What is amiss with these hosts right now.
    pub(super) fn ailments(&self, hosts: &[String]) -> Vec<Ailment> {
        let names = Vec::from_iter(hosts.iter().map(String::as_str));
        let survey = match self.hypervisor.survey(Examine::Only(&names), &Default::default()) {
            Ok(survey) => survey,
            Err(error) => return vec![Ailment::Unanswered(error)],
        };
        let absence = |host: &String| match survey.hosts.get(host) {
            Some(Host::Silent(why)) => Some(Ailment::Silent { host: host.clone(), why: why.clone() }),
            _ => {
                let is_voteless = survey.votes.as_ref().is_some_and(|votes| !votes.present.contains(host));
                is_voteless.then(|| Ailment::Voteless(host.clone()))
            }
        };
        let mut ailments: Vec<Ailment> = hosts.iter().filter_map(absence).collect();
        if ailments.is_empty() {
            ailments.extend(survey.standstill.map(Ailment::Standstill));
            ailments.extend(self.hypervisor.ailments(hosts).unwrap_or_else(|error| vec![Ailment::Unanswered(error)]));
        }
        ailments
    }

    /// Why a host does not answer, unless it does, or is one that we switched off.
    pub fn silence(&self, host: &str) -> Result<Option<String>, MaintenanceError> {
        let mut state = self.folder.state()?;
        let survey = self.survey(Examine::Only(&[host]), &mut state)?;
        Ok(match survey.hosts.get(host) {
            Some(Host::Silent(why)) if !state.sleepers.contains_key(host) => Some(why.to_string()),
            _ => None,
        })
    }

    /// Waits for as long as a boot may take, until a host is well.
    pub fn await_health(&self, host: &String, report: &dyn Fn(&str)) -> Result<(), MaintenanceError> {
        let limit =
            self.cluster.require_host(host).map(|spec| self.limits.boot(spec)).map_err(MaintenanceError::Refused)?;
        let mut trouble = String::new();
        let is_well = self.poll(limit, |_| {
            let mut ailments = self.ailments(slice::from_ref(host));
            // No wait ends that.
            ailments.retain(|ailment| !matches!(ailment, Ailment::Standstill(Standstill::OwnBalancer(_))));
            let now = joined(ailments);
            if !now.is_empty() && now != trouble {
                report(&format!("waiting for {host}: {now}"));
            }
            trouble = now;
            trouble.is_empty().then_some(())
        });
        is_well.ok_or_else(|| {
            MaintenanceError::Refused(format!("{host} is not back, and stays in maintenance: {trouble}"))
        })
    }
}
