//! The result of `size`, as sentences for the terminal and as a page to take to a meeting.

mod assumptions;
mod page;
mod sentences;
mod ties;

use plimsoll_plan::sizing::{Case, Proposal, Request, Saving, Sizing, SizingError};

pub use self::assumptions::{UNASKED, doubt, prices};
pub use self::page::page;
pub use self::sentences::total;

/// All that `size` found of one cluster.
pub struct SizeReport<'a> {
    /// The name of the history's file.
    pub source: &'a str,
    /// The what-ifs that the answer assumes, in words; none if it is for the fleet as it is.
    pub assuming: Option<String>,
    /// The fleet, with those what-ifs.
    pub case: &'a Case,
    /// What was asked.
    pub request: Request<'a>,
    /// The answer.
    pub sizing: &'a Sizing,
    /// How to get there.
    pub proposal: &'a Proposal,
    /// The fleet as it is, each what-if alone, and all together. The last is the answer's.
    pub scenarios: &'a [Scenario],
}

/// One of the cases that are shown side by side.
pub struct Scenario {
    /// What it assumes.
    pub name: String,
    /// How many VMs it has.
    pub vms: usize,
    /// The hosts that it needs, and what they save against today's.
    pub result: Result<(Sizing, Saving), SizingError>,
}
