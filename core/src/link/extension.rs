//! What a VM whose model has a response holds beyond the bytes of a [`Resident`].

use serde::{Deserialize, Serialize};

use super::{Request, Resident};
use crate::model::{Response, Trail};

/// A model's response, and the samples that its filter keeps for it. It is its own snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Extension(pub(super) Parts);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parts {
    pub(super) response: Response,
    pub(super) trail: Option<Trail>,
}

impl Parts {
    pub(super) fn is_valid(&self) -> bool {
        self.response.check().is_ok() && self.trail.as_ref().is_none_or(Trail::is_valid)
    }

    pub(super) fn add_to(&self, vm: &mut Resident) {
        (vm.model.response, vm.filter.trail) = (Some(self.response), self.trail);
    }
}

impl TryFrom<Parts> for Extension {
    type Error = &'static str;

    fn try_from(parts: Parts) -> Result<Self, Self::Error> {
        parts.is_valid().then_some(Self(parts)).ok_or("an extension's numbers are out of range")
    }
}

impl Resident {
    /// The VM with its [plain](crate::model::Model::plain) model: all that its own bytes hold.
    #[must_use]
    pub const fn plain(&self) -> Self {
        Self { model: self.model.plain(), filter: self.filter.plain(), ..*self }
    }

    /// The rest of it, if there is any.
    #[must_use]
    pub fn extension(&self) -> Option<Extension> {
        self.model.response.map(|response| Extension(Parts { response, trail: self.filter.trail }))
    }

    /// The one or two messages that install all of it at `index`.
    pub fn requests(&self, index: u16) -> impl Iterator<Item = Request> + use<> {
        let extend = self.extension().map(|extension| Request::Extend { index, extension });
        [Request::Install { index, vm: self.plain() }].into_iter().chain(extend)
    }
}
