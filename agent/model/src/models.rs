//! The models file: every VM's model as versioned JSON, with the step and time zone that they hold for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_core::model::Model;
use serde::{Deserialize, Serialize};

use crate::{Fitted, Kind};

/// Version 2 added a model's `response`.
const VERSION: u32 = 2;

/// A models file that cannot be read, or does not fit its use.
#[derive(Debug, thiserror::Error)]
pub enum ModelsError {
    /// It is not JSON of this shape, or a model in it is out of range.
    #[error("not a valid models file: {0}")]
    Syntax(#[from] serde_json::Error),
    /// A later release wrote it.
    #[error("the models file has version {0}, but this release reads up to version {VERSION}; upgrade, or fit again")]
    Version(u32),
    /// The step of the models, and of the samples.
    #[error("the models were fitted at a step of {0} s, but the samples are {1} s apart; fit again, or set --step")]
    Step(u32, u32),
    /// The zone of the models, and the one in use.
    #[error("the models were fitted in time zone {0}, but {1} is in use; fit again, or set --timezone {0}")]
    Zone(String, String),
    /// This VM is not in the file.
    #[error("VM {0:?} has no model; run `plimsoll fit` on a trace that includes it")]
    Missing(String),
}

/// The models of a set of VMs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Models {
    version: u32,
    /// The kind that was asked for.
    pub kind: Kind,
    /// The step of the samples.
    pub step_seconds: u32,
    /// The zone of their local time.
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub timezone: TimeZone,
    /// Only samples before this were used.
    pub until: Option<Timestamp>,
    /// By VM id.
    pub vms: BTreeMap<String, Fitted>,
}

fn zone_name(zone: &TimeZone) -> String {
    let printer = jiff::fmt::temporal::DateTimePrinter::new();
    printer.time_zone_to_string(zone).unwrap_or_else(|_| "with no name".into())
}

impl Models {
    /// No models yet.
    pub fn new(kind: Kind, step_seconds: u32, zone: &TimeZone) -> Self {
        Self { version: VERSION, kind, step_seconds, timezone: zone.clone(), until: None, vms: BTreeMap::new() }
    }

    /// Reads a file's contents, and checks every model.
    pub fn from_json(json: &str) -> Result<Self, ModelsError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let json = json.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Header>(json)?.version {
            1..=VERSION => Ok(serde_json::from_str(json)?),
            other => Err(ModelsError::Version(other)),
        }
    }

    /// A file's contents.
    pub fn to_json(&self) -> Result<String, ModelsError> {
        Ok(serde_json::to_string(self)? + "\n")
    }

    /// Refuses samples at another step or in another time zone.
    pub fn check(&self, step_seconds: u32, zone: &TimeZone) -> Result<(), ModelsError> {
        let fitted = zone_name(&self.timezone);
        let used = zone_name(zone);
        if step_seconds != self.step_seconds {
            Err(ModelsError::Step(self.step_seconds, step_seconds))
        } else if fitted != used {
            Err(ModelsError::Zone(fitted, used))
        } else {
            Ok(())
        }
    }

    /// The model of the VM with this id.
    pub fn model(&self, id: &str) -> Result<&Model, ModelsError> {
        self.vms.get(id).map(|fitted| &fitted.model).ok_or_else(|| ModelsError::Missing(id.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_every_version_open_whole() {
        for saved in [
            include_str!("../samples/models-v1-default.json"),
            include_str!("../samples/models-v1-paper.json"),
            include_str!("../samples/models-v1-ar2.json"),
            include_str!("../samples/models-v2-default.json"),
        ] {
            let again = Models::from_json(saved).unwrap().to_json().unwrap();
            let [saved, again] = [saved, &again].map(|json| serde_json::from_str::<serde_json::Value>(json).unwrap());
            assert_eq!(saved, again);
        }
    }
}
