//! How a request to a hypervisor, a power controller or an agent fails.

/// A failed request. What matters to the caller is whether it may have had an effect all the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DriverError {
    /// It was turned down or never sent, so nothing changed.
    #[error("{0}")]
    Refused(String),
    /// No usable answer came. It may have been carried out.
    #[error("{0}")]
    Unconfirmed(String),
}

impl DriverError {
    /// For a question that was asked in preparation: however it failed, the change itself was never requested.
    pub fn beforehand(self) -> Self {
        Self::Refused(self.to_string())
    }
}
