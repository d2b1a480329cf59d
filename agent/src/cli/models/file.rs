//! Opens a models file, so that every error about it names the file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_core::model::Model;
use plimsoll_model::Models;

pub(crate) struct ModelsFile {
    name: String,
    pub(crate) models: Models,
}

impl ModelsFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path).context(name.clone())?;
        Ok(Self { models: Models::from_json(&text).context(name.clone())?, name })
    }

    /// Refuses samples at another step or in another time zone.
    pub(crate) fn check(&self, step_seconds: u32, zone: &TimeZone) -> Result<()> {
        self.models.check(step_seconds, zone).with_context(|| self.name.clone())
    }

    /// Warns if a replay that starts at `from` answers for samples that the models were fitted on.
    pub(crate) fn warn_if_seen(&self, from: Timestamp) {
        let last = self.models.until.map(|until| until.as_second() - i64::from(self.models.step_seconds));
        if last.is_some_and(|last| from.as_second() < last) {
            tracing::warn!(
                "{} was fitted on samples after {from}, so results will look too good; fit with --until {from}",
                self.name
            );
        }
    }

    /// The models, as the start of a fit on samples before `until`. That fit must learn nothing of later ones.
    pub(super) fn into_start(self, step_seconds: u32, zone: &TimeZone, until: Timestamp) -> Result<Models> {
        self.check(step_seconds, zone)?;
        ensure!(
            self.models.until <= Some(until),
            "{} was fitted on samples after {until}, where this fit ends",
            self.name
        );
        Ok(self.models)
    }

    pub(crate) fn model(&self, id: &str) -> Result<&Model> {
        self.models.model(id).with_context(|| self.name.clone())
    }
}
