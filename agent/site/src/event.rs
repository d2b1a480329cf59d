//! The kinds of line in the decision log.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A plan was made.
    Plan,
    /// It waits for approval.
    Proposed,
    /// A person has approved it.
    Approved,
    /// A person has turned it down.
    Rejected,
    /// A step was begun.
    Begun,
    /// Its result was seen.
    Done,
    /// It did not succeed.
    Failed,
    /// It was not safe, and was not begun.
    Refused,
    /// A cycle or a wake did not end well.
    Error,
    /// A host calls for relief at once.
    Urgent,
    /// A host has stopped answering.
    Lost,
    /// It answers again.
    Found,
    /// Something needs a person: the spare is lost, say, or a host is short of memory.
    Alarm,
    /// It no longer does.
    Cleared,
    /// A host in maintenance is empty, and safe to reboot.
    Vacant,
    /// A person has paused the pilot.
    Paused,
    /// And let it go on.
    Resumed,
    /// A host was put in maintenance.
    Maintenance,
    /// It was given back.
    InService,
    /// A hold was lifted.
    Released,
    /// A person has had every host woken.
    Wake,
}

impl fmt::Display for Event {
    /// Its word in the log.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
