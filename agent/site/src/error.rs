//! How a request to a hypervisor, a power controller or an agent fails.

use serde::{Deserialize, Serialize};

/// A failed request. What matters first is whether it may have had an effect all the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum DriverError {
    /// It was turned down or never sent, so nothing changed.
    #[error("{0}")]
    Refused(Cause),
    /// No usable answer came. It may have been carried out.
    #[error("{0}")]
    Unconfirmed(Cause),
}

/// Why. A `request` is such as `Redfish, GET /redfish/v1/`, and what is `said` is in the other system's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A token or password cannot be read.
    #[error("{0}")]
    Secret(String),
    /// No answer came.
    #[error("{request}: {said}")]
    Unreachable { request: String, said: String },
    /// The server's certificate is not trusted.
    #[error("{request}: {said}")]
    Certificate { request: String, said: String },
    /// The server turned it down.
    #[error("{request}: HTTP {status}: {said}")]
    Status { request: String, status: u16, said: String },
    /// The answer makes no sense.
    #[error("{request}: unexpected reply: {said}")]
    Unreadable { request: String, said: String },
    /// A program cannot be started.
    #[error("cannot run {program}: {said}")]
    NoProgram { program: String, said: String },
    /// A program failed.
    #[error("{program}: {said}")]
    Program { program: String, said: String },
    /// A program did not end in time.
    #[error("{program} gave no answer in {} s", *millis as f32 / 1000.0)]
    TimedOut { program: String, millis: u64 },
    /// The driver's own finding, to which nobody reacts but a person.
    #[error("{0}")]
    Other(String),
}

impl DriverError {
    /// A request that the driver would not or could not make.
    pub fn refused(finding: impl Into<String>) -> Self {
        Self::Refused(Cause::Other(finding.into()))
    }

    /// One whose outcome it could not learn.
    pub fn unconfirmed(finding: impl Into<String>) -> Self {
        Self::Unconfirmed(Cause::Other(finding.into()))
    }

    /// For a question that was asked in preparation: however it failed, the change itself was never requested.
    #[must_use]
    pub fn beforehand(self) -> Self {
        Self::Refused(self.cause().clone())
    }

    /// Why it failed.
    pub fn cause(&self) -> &Cause {
        let (Self::Refused(cause) | Self::Unconfirmed(cause)) = self;
        cause
    }

    /// Whether a server or a program turned the request down with these words of its own.
    pub fn was_told(&self, words: &str) -> bool {
        matches!(self.cause(), Cause::Status { said, .. } | Cause::Program { said, .. } if said.contains(words))
    }
}
