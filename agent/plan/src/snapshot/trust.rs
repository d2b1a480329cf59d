//! How far a host's samples can be trusted: when its load is unknown, and how its agent's word corrects ours.

use plimsoll_data::Period;

use super::{Glimpse, Snapshot};
use crate::outlook::LONG_SILENCE_SECONDS;
use crate::policy::millicores;
use crate::settings::LEAST_CORES;
use crate::{Evidence, GuestId, HostId};

/// How exactly a host's cores are derated.
const DERATING_STEP_CORES: f64 = 0.005;
/// The hypervisor contradicts the samples if it sees this share of the host's cores more in use.
const CONTRADICTION: f64 = 1.0 / 3.0;
/// A saturated host hides how much more its guests want, so it counts as having this share of what they get.
const SATURATED_SHARE: f64 = 0.9;
/// An agent contradicts the samples if only a host with less than this share of its cores would be at such a risk.
const LEAST_DERATING: f64 = 0.4;
/// Derating stops at this risk, since the last rare scenario says nothing of the rest.
const NEAR_CERTAIN: f32 = 0.9;
/// A risk this far above the limit is no sampling noise.
const CLEARLY_ABOVE: f32 = 0.05;

/// Why a host's load is unknown. It then neither takes nor loses a guest, and no host is switched off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// Its agent cannot be heard or believed: see [`HostStatus::unmeasured`](super::HostStatus::unmeasured).
    Unmeasured,
    /// None of its guests has a recent sample. The latest is so many seconds old, if there is one.
    Old(Option<u32>),
    /// The hypervisor sees so many cores in use, far more than the samples.
    Busier(f64),
    /// Its agent states a risk that the samples cannot explain.
    Riskier,
    /// Its agent states a high risk, which rests on a VM that has no model or no sample yet.
    Guessed,
}

impl Doubt {
    /// The cause, as a clause about the host.
    pub fn words(self, snapshot: &Snapshot<'_>, host: HostId) -> String {
        match self {
            Self::Unmeasured => snapshot.status.hosts[host].unmeasured.clone().unwrap_or_default(),
            Self::Old(None) => "none of its VMs has any history".into(),
            Self::Old(Some(age)) => format!("its latest sample is {} old", Period::from_seconds(age)),
            Self::Busier(cores) => format!("{cores:.1} cores are in use, far more than its latest samples show"),
            Self::Guessed => "its agent states a high risk, but has no model or no sample yet of some VM".into(),
            Self::Riskier => "its agent states a risk that its samples do not explain".into(),
        }
    }
}

impl Snapshot<'_> {
    /// The cores to plan with on a host that has these guests, or why its load is unknown.
    pub(super) fn trusted_cores(&self, host: HostId, guests: &[GuestId], any_measured: bool) -> Result<f64, Doubt> {
        let status = &self.status.hosts[host];
        if status.unmeasured.is_some() {
            return Err(Doubt::Unmeasured);
        }
        self.check_age(guests, any_measured)?;
        let cores = self.nominal_cores(host);
        let sampled = guests.iter().map(|&guest| f64::from(self.outlook.present(guest))).sum::<f64>() / 1000.0;
        if status.saturated {
            return Ok(cores.min(SATURATED_SHARE * sampled).max(LEAST_DERATING * cores));
        }
        let seen = |&guest: &GuestId| match (self.status.guests[guest].glimpse, self.outlook.loads[guest].evidence) {
            (Some(Glimpse::Minute(cores) | Glimpse::Instant(cores)), Evidence::Measured { .. }) => cores,
            _ => f64::from(self.outlook.present(guest)) / 1000.0,
        };
        let seen: f64 = guests.iter().map(seen).sum();
        if seen - sampled > CONTRADICTION * self.fleet.hosts[host].cores
            && self.level(guests, cores) <= self.scorer.limit
        {
            return Err(Doubt::Busier(seen));
        }
        match status.risk {
            Some(risk) if risk.probability <= self.scorer.limit || !self.weighs_risk() => Ok(cores),
            Some(risk) if risk.is_guess && self.level(guests, cores) <= self.scorer.limit => Err(Doubt::Guessed),
            Some(risk) if !risk.is_guess => {
                // The models' paths may not show yet what the agent has seen, so history alone must be able to reach it.
                let reachable = NEAR_CERTAIN * (1.0 - self.scorer.sampled_share);
                self.derated(guests, cores, risk.probability.min(reachable.max(self.scorer.limit + CLEARLY_ABOVE)))
            }
            _ => Ok(cores),
        }
    }

    /// The file's cores, or what the host's own work leaves if that is less.
    pub(super) fn nominal_cores(&self, host: HostId) -> f64 {
        self.fleet.hosts[host].cores.min(self.status.hosts[host].capacity.unwrap_or(f64::INFINITY)).max(LEAST_CORES)
    }

    /// A guest that has been silent for days is more likely stopped than lost sight of, unless all are.
    fn check_age(&self, guests: &[GuestId], any_measured: bool) -> Result<(), Doubt> {
        let mut ages = Vec::new();
        for &guest in guests {
            match self.outlook.loads[guest].evidence {
                Evidence::Measured { .. } => return Ok(()),
                Evidence::Assumed { age_seconds } => ages.push(age_seconds),
                Evidence::Glimpsed | Evidence::HostsOwn | Evidence::Unasked => {}
            }
        }
        let latest = ages.iter().flatten().copied().min();
        let is_outage = latest.is_some_and(|age| age < LONG_SILENCE_SECONDS) || !any_measured && !ages.is_empty();
        if is_outage { Err(Doubt::Old(latest)) } else { Ok(()) }
    }

    /// The most cores at which the planning risk of these guests reaches `risk`. The search then acts on the agent's word.
    fn derated(&self, guests: &[GuestId], cores: f64, risk: f32) -> Result<f64, Doubt> {
        let sum = self.scorer.sum(self.outlook, guests);
        let reaches = |cores| self.scorer.read(millicores(cores), 0, &sum).level >= risk;
        let mut low = LEAST_DERATING * cores;
        let mut high = cores;
        if reaches(high) {
            return Ok(high);
        }
        if !reaches(low) {
            return Err(Doubt::Riskier);
        }
        while high - low > DERATING_STEP_CORES {
            let middle = low.midpoint(high);
            *if reaches(middle) { &mut low } else { &mut high } = middle;
        }
        Ok(low)
    }
}
