//! A host with a controller attached or without: the one type that the agent and `plimsoll risk` drive.

use std::time::Duration;

use plimsoll_core::link::{Status, WatchStatus};
use plimsoll_core::units::Moment;

use crate::link::client::Client;
use crate::link::remote::Remote;
use crate::link::stream::Stream;
use crate::link::{Address, Counters, Host, LinkError, OldSlot, Outlook, Sample};

/// What came of a step.
#[derive(Debug)]
pub struct Step {
    pub outlook: Outlook,
    /// Why an attached controller did not take the step, so that the outlook was computed in process.
    pub fault: Option<LinkError>,
}

/// A [`Host`], mirrored to a controller if there is an address.
pub struct Link {
    host: Host,
    remote: Option<Remote<Stream>>,
}

impl Link {
    /// Connects at the first step.
    pub fn new(host: Host, address: Option<Address>) -> Self {
        Self { host, remote: address.map(|address| Remote::new(Stream::new(address))) }
    }

    /// How long a request is retried before the controller counts as away: 3 seconds unless set.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        if let Some(remote) = &mut self.remote {
            remote.client.patience = patience;
        }
        self
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Whatever is changed here reaches the controller with the next step.
    pub fn host_mut(&mut self) -> &mut Host {
        &mut self.host
    }

    /// [`Host::step`], answered by the controller. While that is away, the answer is computed in process.
    pub async fn step(&mut self, moment: Moment, samples: &[Sample<'_>]) -> Result<Step, OldSlot> {
        self.take(moment, samples, true).await
    }

    /// [`Host::observe`], streamed to the controller too. Returns the fault, if there was one.
    pub async fn observe(&mut self, moment: Moment, samples: &[Sample<'_>]) -> Result<Option<LinkError>, OldSlot> {
        Ok(self.take(moment, samples, false).await?.fault)
    }

    async fn take(&mut self, moment: Moment, samples: &[Sample<'_>], assess: bool) -> Result<Step, OldSlot> {
        let batch = self.host.batch(moment, samples, assess)?;
        let Some(remote) = &mut self.remote else {
            return Ok(Step { outlook: self.host.take(&batch), fault: None });
        };
        Ok(match remote.step(&mut self.host, &batch).await {
            (_, Ok(outlook)) => Step { outlook, fault: None },
            (outlook, Err(fault)) => Step { outlook, fault: Some(fault) },
        })
    }

    /// Has the controller press the host's power button after `delay`, rounded up to seconds, if the host is then
    /// off. `None` clears the delay.
    pub async fn set_wake(&mut self, delay: Option<Duration>) -> Result<(), LinkError> {
        let seconds = delay.map(|delay| delay.as_millis().div_ceil(1000).try_into().unwrap_or(u32::MAX));
        self.remote.as_mut().ok_or(LinkError::NoController)?.set_wake(seconds).await
    }

    /// The controller's state and counters.
    pub async fn status(&mut self) -> Result<Status, LinkError> {
        self.remote.as_mut().ok_or(LinkError::NoController)?.client.status().await
    }

    /// The controller's watch, as it stood before the last step. None if it has none, or did not take that step.
    pub fn watch(&self) -> Option<WatchStatus> {
        self.remote.as_ref()?.watch
    }

    /// All zero without a controller.
    pub fn counters(&self) -> Counters {
        self.remote.as_ref().map(|remote| remote.client.counters).unwrap_or_default()
    }
}

/// The state of any controller, and of its watch if it has one. Its session goes on undisturbed.
pub async fn status(address: Address, patience: Duration) -> Result<(Status, Option<WatchStatus>), LinkError> {
    let mut client = Client::new(Stream::new(address));
    client.patience = patience;
    Ok((client.status().await?, client.watch().await?))
}
