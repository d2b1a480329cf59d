//! Keeps a controller in step with a [`Host`]. Before each step it sends whatever differs from what the controller
//! is known to hold; after any fault nothing is known, so a new session starts from the host's state before the step.

use plimsoll_core::contention::Predictor;
use plimsoll_core::correction::Correction;
use plimsoll_core::link::{Pace, Request, Resident, Settings, Watch, WatchStatus};
use plimsoll_core::units::Slot;

use crate::link::client::Client;
use crate::link::host::{Batch, ReadyPages};
use crate::link::stream::Wire;
use crate::link::{Host, LinkError, Outlook, Twin};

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
    /// It has said that it has no watch, and is not asked again.
    lacks_watch: bool,
}

impl Held {
    fn copy_of(&self, host: &Host) -> Self {
        let Self { capacity, lacks_watch, .. } = *self;
        let Host { settings, predictor, committed, .. } = *host;
        let vms = host.residents().take(capacity.into()).copied().collect();
        Self {
            capacity,
            settings: Some(settings),
            predictor,
            correction: host.correction(),
            committed,
            vms,
            lacks_watch,
        }
    }

    fn requests_to_become(&self, host: &Host) -> Vec<Request> {
        let vms = host.ids().len();
        let changes = [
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
    /// The watch as it stood before the last step that reached it.
    pub(crate) watch: Option<WatchStatus>,
}

impl<W: Wire> Remote<W> {
    pub(crate) fn new(wire: W) -> Self {
        Self { client: Client::new(wire), held: None, watch: None }
    }

    /// Gives a step to the controller and then to `host`. Returns the host's outlook, and the controller's.
    pub(crate) async fn step(&mut self, host: &mut Host, batch: &Batch) -> (Outlook, Result<Outlook, LinkError>) {
        let mut result = self.try_step(host, batch).await;
        for _ in 1..ATTEMPTS {
            if !result.as_ref().is_err_and(LinkError::is_restart) {
                break;
            }
            result = self.try_step(host, batch).await;
        }
        let ours = host.take(batch);
        let theirs = result.and_then(|(theirs, held)| {
            let vms = host.ids().len();
            // One of the smallest controllers wants no VMs, but is no use without its watch.
            let fits = if held.capacity == 0 { self.watch.is_some() } else { vms <= held.capacity.into() };
            if !fits {
                // It saw only part of the host, so its correction and its record of Ready are not ours.
                return Err(LinkError::TooManyVms { capacity: held.capacity, vms });
            }
            let theirs = theirs.unwrap_or_else(|| ours.clone());
            self.client.counters.disagreements += u64::from(theirs != ours);
            self.held = (theirs == ours).then(|| held.copy_of(host));
            Ok(theirs)
        });
        (ours, theirs)
    }

    /// Returns the controller's outlook if it was asked for one, and what it held before the step.
    async fn try_step(&mut self, host: &Host, batch: &Batch) -> Result<(Option<Outlook>, Held), LinkError> {
        // A controller that is ahead of a replaced host would refuse the step.
        self.held.take_if(|held| held.committed > host.committed);
        self.watch = None;
        let mut held = self.session().await?;
        if held.settings != Some(host.settings) {
            self.client.tell(&Request::Configure(host.settings)).await?;
        }
        if let Some(pace) = batch.pace.filter(|_| !held.lacks_watch) {
            self.watch = self.keep_watch(host, pace).await?;
            held.lacks_watch = self.watch.is_none();
        }
        if held.capacity == 0 {
            return Ok((None, held));
        }
        for request in held.requests_to_become(host).into_iter().chain(batch.requests(held.capacity)) {
            self.client.tell(&request).await?;
        }
        if !batch.assess {
            return Ok((None, held));
        }
        let mut pages = ReadyPages::new(host, self.client.answer().await?, batch);
        while let Some(request) = pages.next_request() {
            pages.take(&self.client.ask(&request).await?);
        }
        Ok((Some(pages.into_outlook(host)), held))
    }

    /// Gives the controller's watch the host's model, unless it has that one, and ends its step. It keeps its own filter
    /// and correction between models, so that they follow what the board really measures.
    async fn keep_watch(&mut self, host: &Host, pace: Pace) -> Result<Option<WatchStatus>, LinkError> {
        let Some(status) = self.client.watch().await? else { return Ok(None) };
        let newer = host.twin.as_ref().map(Twin::watch).filter(|ours| ours.terms() != status.terms);
        for request in newer.and_then(Watch::requests).into_iter().flatten().chain([Request::Pace(pace)]) {
            self.client.tell(&request).await?;
        }
        Ok(Some(status))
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
