//! The one reading that pins and sensors show. Unlike the [`Answer`], it is never pending.

use super::{Answer, Reason, Settings, Utilization};
use crate::units::{Cores, Probability};

/// Whether the risk is known, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The risk is at or below the limit.
    Normal,
    /// The risk is above the limit.
    Alert,
    /// No step has been assessed in this session, or a change cut the last assessment short.
    NoStep,
    /// A VM has had no sample for too long.
    StaleVm,
    /// The host runs VMs that are not in the table.
    Incomplete,
    /// The host has gone silent.
    HostSilent,
}

/// What a risk rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The samples of each VM, which the host sent.
    Host,
    /// The load of the whole host, which the board measured.
    Board,
}

/// What a controller last concluded. It holds steady while the next step is sampled.
///
/// The risk, its source and both loads are of the same step, and are all `None` unless the state is `Normal` or `Alert`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// Whether the risk is known, and above the limit.
    pub state: State,
    /// The corrected probability that the host overflows within the horizon.
    pub risk: Option<Probability>,
    /// What the risk rests on.
    pub source: Option<Source>,
    /// What the risk was held against. While that is unknown, what the next one will be.
    pub limit: Probability,
    /// How long ago the last answer was reached.
    pub age_seconds: Option<u32>,
    /// The VMs' summed demand.
    pub load: Option<Cores>,
    /// Their expected summed demand one step later.
    pub expected_load: Option<Cores>,
    /// What the board measured in the last step, whether or not the risk rests on it.
    pub utilization: Option<Utilization>,
}

/// What stood beside a known risk when it was reached.
#[derive(Clone, Copy, Debug)]
pub(super) struct Circumstances {
    pub(super) limit: Probability,
    pub(super) load: Cores,
    pub(super) expected_load: Cores,
}

impl Default for Reading {
    /// That of a controller just after reset.
    fn default() -> Self {
        Self::of(Answer::Unknown(Reason::NoStep), Source::Host, None, None, None)
    }
}

impl Reading {
    pub(super) fn of(
        verdict: Answer,
        source: Source,
        age_seconds: Option<u32>,
        then: Option<Circumstances>,
        settings: Option<Settings>,
    ) -> Self {
        let (state, risk) = match verdict {
            Answer::Known(risk) => (if risk.alert { State::Alert } else { State::Normal }, Some(risk.corrected)),
            Answer::Unknown(Reason::StaleVm { .. }) => (State::StaleVm, None),
            Answer::Unknown(Reason::HostSilent) => (State::HostSilent, None),
            Answer::Incomplete => (State::Incomplete, None),
            Answer::Unknown(_) | Answer::Pending => (State::NoStep, None),
        };
        let then = risk.and(then);
        let next_limit = settings.unwrap_or_else(|| Settings::new(Cores::ZERO)).0.limit;
        Self {
            state,
            risk,
            source: risk.map(|_| source),
            limit: then.map_or(next_limit, |then| then.limit),
            age_seconds,
            load: then.map(|then| then.load),
            expected_load: then.map(|then| then.expected_load),
            utilization: None,
        }
    }
}
