//! Warns of a fault once, however often it is met again.

use anyhow::Result;

#[derive(Default)]
pub(crate) struct Warner(Option<String>);

impl Warner {
    /// Prints the error, unless it is the one that the last outcome had.
    pub(crate) fn note(&mut self, outcome: Result<()>) {
        let warning = outcome.err().map(|error| format!("{error:#}"));
        if let Some(warning) = warning.as_ref().filter(|_| warning != self.0) {
            eprintln!("warning: {warning}");
        }
        self.0 = warning;
    }
}
