//! The result of `size`, as sentences for the terminal and as a page to take to a meeting.

mod assumptions;
mod evidence;
mod outlook;
mod page;
mod purchase;
mod sentences;
mod ties;
mod totals;

use plimsoll_plan::sizing::{Case, Finding, Proposal, Purchase, Request, Scenario, Sizing, Study};

pub use self::assumptions::{UNASKED, doubt, prices};
pub use self::page::page;
pub use self::purchase::{Choice, choices};
pub use self::totals::total;

/// All that `size` found of one cluster.
pub struct SizeReport<'a> {
    /// What the history is called.
    pub source: &'a str,
    /// What it found of all clusters.
    pub study: &'a Study,
    /// What was asked.
    pub request: Request<'a>,
    /// The fleet, with the what-ifs that the answer assumes.
    pub case: &'a Case,
    /// The answer.
    pub sizing: &'a Sizing,
    /// How to get there.
    pub proposal: &'a Proposal,
    /// The fleet as it is, each what-if alone, and all together. The last is the answer's.
    pub scenarios: &'a [Scenario],
    /// The choices, if hosts are to be bought.
    pub purchase: Option<&'a Purchase>,
}

impl<'a> SizeReport<'a> {
    /// One for each cluster.
    #[must_use]
    pub fn all(source: &'a str, study: &'a Study, request: Request<'a>) -> Vec<Self> {
        let report = |Finding { case, sizing, proposal, scenarios, purchase }: &'a Finding| Self {
            source,
            study,
            request,
            case,
            sizing,
            proposal,
            scenarios,
            purchase: purchase.as_ref(),
        };
        study.findings.iter().map(report).collect()
    }
}

/// What a scenario assumes.
#[must_use]
pub fn assumed(scenario: &Scenario) -> String {
    let changes = scenario.changes.iter().map(ToString::to_string);
    let parts: Vec<String> = changes.chain(scenario.model.iter().map(|model| model.name.clone())).collect();
    if parts.is_empty() { "as it is".into() } else { crate::wording::listed(&parts, usize::MAX) }
}
