//! What a driver finds when it tries its hypervisor read-only, and whom it blames for a failed move.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What is about to be asked of the hypervisor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intent<'a> {
    /// The hosts that must answer.
    pub hosts: &'a [&'a str],
    /// Whether VMs will be moved.
    pub moves: bool,
    /// The hosts that will be switched through the hypervisor.
    pub switched: &'a [&'a str],
    /// No step is at hand: a person wants to know what works. Credentials that can only watch are then no fault.
    pub only_asks: bool,
}

/// One thing that was tried.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Such as `the agent on h1`.
    pub subject: String,
    /// What is wrong with it, if anything.
    pub fault: Option<Fault>,
}

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    /// What was seen.
    pub problem: String,
    /// What to do.
    pub remedy: String,
    /// Whether a plan can be carried out all the same, as when one API address of several is down.
    pub tolerable: bool,
}

impl Finding {
    /// `remedy` is kept only if there is a problem.
    pub fn new(subject: impl Into<String>, problem: Option<String>, remedy: impl Into<String>) -> Self {
        let fault = problem.map(|problem| Fault { problem, remedy: remedy.into(), tolerable: false });
        Self { subject: subject.into(), fault }
    }

    /// Whether something that was asked for would not work.
    #[must_use]
    pub fn is_fatal(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| !fault.tolerable)
    }

    /// The same, but a plan can be carried out despite it.
    pub fn tolerable(self) -> Self {
        Self { fault: self.fault.map(|fault| Fault { tolerable: true, ..fault }), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.fault {
            Some(fault) => write!(f, "{}: {} ({})", self.subject, fault.problem, fault.remedy),
            None => write!(f, "{}: it works", self.subject),
        }
    }
}

/// Whose fault a failed move is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// It would fail on the way to any host.
    Guest,
    /// The target turned it down or could not be reached, so the VM may do well elsewhere, and others may fail there.
    Target,
    /// The words do not tell.
    Unknown,
}

impl Culprit {
    /// From a failure's text, and the phrases, in lower case, that blame each.
    pub fn told_by(reason: &str, guest: &[&str], target: &[&str]) -> Self {
        let reason = reason.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| reason.contains(phrase));
        match (says(guest), says(target)) {
            (true, _) => Self::Guest,
            (_, true) => Self::Target,
            _ => Self::Unknown,
        }
    }
}
