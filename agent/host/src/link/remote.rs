//! Keeps a controller in step with a [`Host`]. Before each step it sends whatever differs from what the controller
//! is known to hold; after any fault nothing is known, so a new session starts from the host's state before the step.

use plimsoll_core::contention::Predictor;
use plimsoll_core::correction::Correction;
use plimsoll_core::link::{Refusal, Request, Resident, Settings};
use plimsoll_core::units::Slot;

use crate::link::client::Client;
use crate::link::host::{Batch, ReadyPages};
use crate::link::stream::Wire;
use crate::link::{Host, LinkError, Outlook};

/// A restart may break the connection first and the session next, and may strike again meanwhile.
const ATTEMPTS: usize = 4;

/// What the controller holds in this session.
#[derive(Default)]
struct Held {
    capacity: u16,
    settings: Option<Settings>,
    predictor: Option<Predictor>,
    correction: Correction,
    committed: Option<Slot>,
    vms: Vec<Resident>,
}

impl Held {
    fn copy_of(host: &Host, capacity: u16) -> Self {
        let Host { settings, predictor, committed, .. } = *host;
        let vms = host.residents().take(capacity.into()).copied().collect();
        Self { capacity, settings: Some(settings), predictor, correction: host.correction(), committed, vms }
    }

    fn requests_to_become(&self, host: &Host) -> Vec<Request> {
        let vms = host.ids().len();
        let changes = [
            (self.settings != Some(host.settings)).then_some(Request::Configure(host.settings)),
            (self.predictor != host.predictor).then_some(Request::Predictor(host.predictor)),
            (self.correction != host.correction()).then(|| Request::Correction(host.correction())),
            (self.vms.len() > vms).then_some(Request::Truncate { vms: vms as u16 }),
        ];
        let installs = (0..self.capacity).zip(host.residents());
        let installs = installs.filter(|&(index, vm)| self.vms.get(usize::from(index)) != Some(vm));
        changes.into_iter().flatten().chain(installs.flat_map(|(index, vm)| vm.requests(index))).collect()
    }
}

pub(crate) struct Remote<W> {
    pub(crate) client: Client<W>,
    /// Taken for the length of every exchange, so that an error or a dropped future forgets it.
    held: Option<Held>,
}

impl<W: Wire> Remote<W> {
    pub(crate) fn new(wire: W) -> Self {
        Self { client: Client::new(wire), held: None }
    }

    /// Gives a step to the controller and then to `host`. Returns the host's outlook, and the controller's.
    pub(crate) async fn step(&mut self, host: &mut Host, batch: &Batch) -> (Outlook, Result<Outlook, LinkError>) {
        let mut result = self.try_step(host, batch).await;
        for _ in 1..ATTEMPTS {
            match &result {
                // Of the requests in a step, only `Extend` is newer than the first controllers.
                Err(LinkError::Refused(Refusal::UnknownRequest)) if !host.is_plain => {
                    tracing::warn!("the controller knows only plain models, which forecast less well; update it");
                    host.keep_to_plain_models();
                }
                Err(error) if error.is_restart() => {}
                _ => break,
            }
            result = self.try_step(host, batch).await;
        }
        let ours = host.take(batch);
        let theirs = result.and_then(|(theirs, capacity)| {
            let vms = host.ids().len();
            if vms > capacity.into() {
                // It saw only part of the host, so its correction and its record of Ready are not ours.
                return Err(LinkError::TooManyVms { capacity, vms });
            }
            let theirs = theirs.unwrap_or_else(|| ours.clone());
            self.client.counters.disagreements += u64::from(theirs != ours);
            self.held = (theirs == ours).then(|| Held::copy_of(host, capacity));
            Ok(theirs)
        });
        (ours, theirs)
    }

    /// Returns the controller's outlook if it was asked for one, and its capacity.
    async fn try_step(&mut self, host: &Host, batch: &Batch) -> Result<(Option<Outlook>, u16), LinkError> {
        // A controller that is ahead of a replaced host would refuse the step.
        self.held.take_if(|held| held.committed > host.committed);
        let held = self.session().await?;
        for request in held.requests_to_become(host).into_iter().chain(batch.requests(held.capacity)) {
            self.client.tell(&request).await?;
        }
        if !batch.assess {
            return Ok((None, held.capacity));
        }
        let mut pages = ReadyPages::new(host, self.client.answer().await?, batch);
        while let Some(request) = pages.next_request() {
            pages.take(&self.client.ask(&request).await?);
        }
        Ok((Some(pages.into_outlook(host)), held.capacity))
    }

    pub(crate) async fn set_wake(&mut self, seconds: Option<u32>) -> Result<(), LinkError> {
        let mut result = self.try_set_wake(seconds).await;
        for _ in 1..ATTEMPTS {
            if result.as_ref().is_err_and(LinkError::is_restart) {
                result = self.try_set_wake(seconds).await;
            }
        }
        result
    }

    async fn try_set_wake(&mut self, seconds: Option<u32>) -> Result<(), LinkError> {
        let held = self.session().await?;
        self.client.tell(&Request::Wake(seconds)).await?;
        self.held = Some(held);
        Ok(())
    }

    async fn session(&mut self) -> Result<Held, LinkError> {
        match self.held.take() {
            Some(held) => Ok(held),
            None => Ok(Held { capacity: self.client.hello().await?, ..Held::default() }),
        }
    }
}
