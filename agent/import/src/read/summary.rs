//! What a reading assumed, merged and skipped, so that none of it happens silently.

use std::collections::BTreeSet;
use std::fmt;

use super::{Basis, Unit};

/// A note names this many of its cases.
const EXAMPLES: usize = 5;

/// How a trace came from its sources.
#[derive(Debug, Default)]
pub struct Summary {
    /// The units that usage came in, and how each was known.
    pub units: BTreeSet<(Unit, Basis)>,
    /// The zone given to stamps that named none, and why; nothing if all named theirs.
    pub zone: Option<String>,
    /// The usual seconds between a VM's samples in the sources, if there are enough to tell.
    pub source_step_seconds: Option<u32>,
    /// Samples of usage for a VM and time that already had one.
    pub repeats: usize,
    /// What was skipped or doubted, in the order in which it was met.
    pub notes: Vec<Note>,
}

/// One kind of thing that was skipped or doubted, with how often and where.
#[derive(Debug)]
pub struct Note {
    what: String,
    /// It may change results, so every command shows it, and not only an import.
    pub is_warning: bool,
    cases: Cases,
}

/// How often something happened, and the first few places.
#[derive(Clone, Debug, Default)]
pub(super) struct Cases {
    pub(super) count: usize,
    pub(super) examples: Vec<String>,
}

impl Cases {
    pub(super) fn one(example: impl Into<String>) -> Self {
        Self { count: 1, examples: vec![example.into()] }
    }

    pub(super) fn add(&mut self, example: impl FnOnce() -> String) {
        self.count += 1;
        if self.examples.len() < EXAMPLES {
            self.examples.push(example());
        }
    }
}

impl Summary {
    pub(super) fn warn(&mut self, what: &str, cases: Cases) {
        self.note(what, true, cases);
    }

    pub(super) fn remark(&mut self, what: &str, cases: Cases) {
        self.note(what, false, cases);
    }

    fn note(&mut self, what: &str, is_warning: bool, cases: Cases) {
        match self.notes.iter_mut().find(|note| note.what == what) {
            Some(Note { cases: known, .. }) => {
                known.count += cases.count;
                known.examples.extend(cases.examples.into_iter().take(EXAMPLES - known.examples.len()));
            }
            None if cases.count > 0 => self.notes.push(Note { what: what.into(), is_warning, cases }),
            None => {}
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Cases { count, examples } = &self.cases;
        let more = if *count > examples.len() { "; ..." } else { "" };
        write!(f, "{} ({count}): {}{more}", self.what, plimsoll_data::printable(&examples.join("; ")))
    }
}
