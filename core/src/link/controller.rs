//! The controller: a state machine from request to reply. Its caller owns the memory, the clock and the pins.

use core::borrow::BorrowMut;

use super::assessment::Assessment;
use super::envelope::outline;
use super::message::Cargo;
use super::reading::Circumstances;
use super::session::{Session, Turn};
use super::status::count;
use super::table::{self, Entry};
use super::wake::Wake;
use super::{
    Answer, Counters, Header, MAX_MESSAGE, MAX_WAKE_SECONDS, Page, Power, Reading, Reason, Refusal, Reply, Request,
    Resident, Risk, Settings, Status, Timings, VERSION, WakeDelay,
};
use crate::contention::{Guest, Predictor};
use crate::correction::Correction;
use crate::sampler::{Estimate, Event, Overflow};
use crate::units::{Cores, Moment, Slot};

/// The steps of one block of paths in a slice: well under 200,000 instructions on a Cortex-M4F.
const SLICE: u32 = 16;

/// The levels of a controller's output pins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    alert: bool,
    valid: bool,
    power_button: bool,
}

impl Pins {
    /// The risk is above the limit.
    #[must_use]
    pub const fn alert(self) -> bool {
        self.alert
    }

    /// The risk is known. While this is low, a low alert pin means nothing.
    #[must_use]
    pub const fn valid(self) -> bool {
        self.valid
    }

    /// The host's power button is pressed.
    #[must_use]
    pub const fn power_button(self) -> bool {
        self.power_button
    }
}

/// What a session has told the controller, apart from its VMs.
#[derive(Debug)]
struct Told {
    settings: Option<Settings>,
    predictor: Option<Predictor>,
    correction: Correction,
    committed: Option<Slot>,
    assessment: Option<Assessment>,
    /// The last answer reached. The pins hold it while the next is pending.
    verdict: Answer,
    verdict_age_ms: Option<u32>,
    circumstances: Option<Circumstances>,
    /// Whether the table is still the one that the verdict came from.
    unchanged: bool,
}

impl Told {
    const NOTHING: Self = Self {
        settings: None,
        predictor: None,
        correction: Correction::new(),
        committed: None,
        assessment: None,
        verdict: Answer::Unknown(Reason::NoStep),
        verdict_age_ms: None,
        circumstances: None,
        unchanged: false,
    };

    fn reach(&mut self, verdict: Answer) {
        (self.verdict, self.verdict_age_ms, self.assessment, self.unchanged) = (verdict, Some(0), None, true);
    }

    fn conclude(&mut self, Assessment { query, load, .. }: Assessment, sampled: Estimate, expected_load: Cores) {
        let slot = query.now.slot();
        let corrected = match query.event {
            Event::AnyStep => self.correction.correct(slot, query.steps, sampled.risk()),
            _ => sampled.risk(),
        };
        let alert = self.settings.is_some_and(|settings| corrected > settings.0.limit);
        self.circumstances =
            self.settings.map(|settings| Circumstances { limit: settings.0.limit, load, expected_load });
        self.reach(Answer::Known(Risk { slot, corrected, sampled, alert }));
    }
}

/// One host's controller. `T` holds its table of VMs, and `S` the sampler's working memory.
///
/// Call [`handle`](Self::handle) with each message, [`work`](Self::work) while it [has work](Self::has_work), and
/// [`tick`](Self::tick) after either and at least every 100 ms.
///
/// ```
/// use plimsoll_core::link::{Controller, Entry, Header, MAX_MESSAGE, Reply, Request, VERSION};
/// use plimsoll_core::sampler::Overflow;
///
/// let mut controller = Controller::new([Entry::VACANT; 8], Overflow::new());
/// let (mut request, mut reply) = ([0; MAX_MESSAGE], [0; MAX_MESSAGE]);
/// let hello = Request::Hello.encode(Header { version: VERSION, epoch: 7, sequence: 0 }, &mut request);
/// let (_, body) = controller.handle(hello, &mut reply).and_then(Header::of_reply).unwrap();
/// assert_eq!(Reply::decode(body), Some(Reply::Welcome { capacity: 8 }));
/// ```
#[derive(Debug)]
pub struct Controller<T, S> {
    table: T,
    sampler: S,
    session: Session,
    told: Told,
    wake: Wake,
    uptime_ms: u64,
    counters: Counters,
    timings: Timings,
}

impl<T: BorrowMut<[Entry]>, S: BorrowMut<Overflow>> Controller<T, S> {
    /// A controller just after reset, with room for as many VMs as `table` has entries.
    pub fn new(mut table: T, sampler: S) -> Self {
        // Hidden from the optimiser, which would spend flash on unrolling it.
        table.borrow_mut().iter_mut().for_each(|entry| *core::hint::black_box(entry) = Entry::VACANT);
        let (counters, timings) = Default::default();
        Self {
            table,
            sampler,
            session: Session::NONE,
            told: Told::NOTHING,
            wake: Wake::new(),
            uptime_ms: 0,
            counters,
            timings,
        }
    }

    /// Answers one whole message. What is not a request at all is counted, and gets no reply.
    pub fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        let Some((header, body)) = Header::of_request(message) else {
            self.count_bad_frame();
            return None;
        };
        count(&mut self.counters.requests);
        let outline = outline(body);
        let request = match &outline {
            _ if header.version != VERSION => None,
            Ok((request, vm)) => Some(self.take_turn(header, Ok(request), vm)),
            Err(refusal) => Some(self.take_turn(header, Err(*refusal), &[])),
        };
        Some(self.respond(header, request, reply))
    }

    /// Lets a request take effect if it is its turn, and returns it if it has.
    fn take_turn<'a>(
        &mut self,
        header: Header,
        request: Result<&'a Request<()>, Refusal>,
        vm: &[u8],
    ) -> Result<&'a Request<()>, Refusal> {
        match self.session.admit(header, matches!(request, Ok(Request::Hello)))? {
            Turn::Visitor if request?.is_query() => {}
            Turn::Visitor => return Err(Refusal::NoSession),
            Turn::Repeat(outcome) => {
                count(&mut self.counters.repeats);
                outcome?;
            }
            Turn::First | Turn::Next => {
                let outcome = request.and_then(|request| {
                    self.change(request, |entry, ()| entry.read(vm), |resident, ()| resident.read_extension(vm))
                });
                self.session.record(header, outcome);
                outcome?;
            }
        }
        request
    }

    /// Answers a request that has taken effect or been refused, or else is of another version.
    // Not inlined, so that a reply is never on the stack together with a model.
    #[inline(never)]
    fn respond<'a>(
        &mut self,
        header: Header,
        request: Option<Result<&Request<()>, Refusal>>,
        buffer: &'a mut [u8; MAX_MESSAGE],
    ) -> &'a [u8] {
        let reply = match request {
            Some(Ok(request)) => self.reply_to(request),
            Some(Err(refusal)) => Reply::Refused(refusal),
            None => Reply::WrongVersion { oldest: VERSION, newest: VERSION },
        };
        if !matches!(request, Some(Ok(_))) {
            count(&mut self.counters.refusals);
        }
        reply.encode(Header { version: VERSION, ..header }, buffer)
    }

    /// Carries out a request from the same program, which needs neither bytes nor a session.
    ///
    /// # Errors
    /// If the request is refused. Nothing has then changed.
    pub fn apply(&mut self, request: &Request) -> Result<Reply, Refusal> {
        let install = |entry: &mut Entry, vm: &Resident| {
            *entry = Entry::of(*vm);
            Ok(())
        };
        self.change(request, install, |vm, extension| {
            extension.0.add_to(vm);
            Ok(())
        })?;
        Ok(self.reply_to(request))
    }

    fn change<V: Cargo>(
        &mut self,
        request: &Request<V>,
        install: impl FnOnce(&mut Entry, &V) -> Result<(), Refusal>,
        extend: impl FnOnce(&mut Resident, &V::Extension) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let (told, table) = (&mut self.told, self.table.borrow_mut());
        let is_new = |moment: Moment| told.committed.is_none_or(|last| last < moment.slot());
        match *request {
            Request::Status | Request::Answer | Request::Ready { .. } => return Ok(()),
            Request::Wake(Some(seconds)) if seconds > MAX_WAKE_SECONDS => return Err(Refusal::OutOfRange),
            Request::Wake(Some(_)) if self.wake.power() == Power::Unwired => return Err(Refusal::Unwired),
            Request::Wake(seconds) => {
                self.wake.set(seconds);
                return Ok(());
            }
            Request::Samples { moment, .. } | Request::Commit { moment, .. } if !is_new(moment) => {
                return Err(Refusal::OldSlot);
            }
            Request::Commit { moment, vms, assess } => return self.commit(moment, vms, assess),
            Request::Samples { moment, ref samples } => table::measure(table, moment, samples.items())?,
            Request::Hello => {
                table::truncate(table, 0);
                *told = Told::NOTHING;
                count(&mut self.counters.sessions);
            }
            Request::Configure(settings) => told.settings = Some(settings),
            Request::Install { index, ref vm } => install(table::room(table, index.into())?, vm)?,
            Request::Extend { index, ref extension } => extend(table::resident(table, index.into())?, extension)?,
            Request::Never(ref never) => match *never {},
            Request::Truncate { vms } => table::truncate(table, vms.into()),
            Request::Predictor(predictor) => told.predictor = predictor,
            Request::Correction(correction) => told.correction = correction,
        }
        self.abandon();
        Ok(())
    }

    /// An assessment that went on after a change would mix two states of the host.
    fn abandon(&mut self) {
        self.told.unchanged = false;
        if self.told.assessment.take().is_some() {
            self.told.verdict = Answer::Unknown(Reason::NoStep);
            count(&mut self.counters.abandoned);
        }
    }

    fn commit(&mut self, moment: Moment, vms: u32, assess: bool) -> Result<(), Refusal> {
        let settings = self.told.settings.ok_or(Refusal::NotConfigured)?;
        self.abandon();
        count(&mut self.counters.steps);
        let (told, table, slot) = (&mut self.told, self.table.borrow_mut(), moment.slot());
        told.committed = Some(slot);
        table::commit(table, slot);
        let load = if vms as usize > table::len(table) {
            Err(Answer::Incomplete)
        } else {
            let stale = |index| Answer::Unknown(Reason::StaleVm { index: index as u16 });
            table::load(table, slot, settings.0.stale_steps).map_err(stale)
        };
        told.correction.observe(slot, load.ok(), settings.0.cores);
        match load {
            Err(verdict) => told.reach(verdict),
            Ok(load) if assess => {
                let with_ready = told.predictor.is_some();
                told.assessment =
                    Some(Assessment::start(settings.query(moment), load, with_ready, self.sampler.borrow_mut()));
                self.timings.assessment = 0;
            }
            Ok(_) => {}
        }
        Ok(())
    }

    /// The reply to a request that has taken effect.
    fn reply_to<V: Cargo>(&self, request: &Request<V>) -> Reply {
        match *request {
            Request::Hello => Reply::Welcome { capacity: self.capacity() },
            Request::Status => Reply::Status(self.status()),
            Request::Answer => Reply::Answer(self.answer()),
            Request::Ready { step, first } => self.ready(step, first),
            _ => Reply::Done,
        }
    }

    fn ready(&self, step: u8, first: u16) -> Reply {
        let Told { predictor: Some(predictor), settings: Some(settings), unchanged: true, .. } = &self.told else {
            return Reply::Ready(Page::new([]));
        };
        let (Answer::Known(risk), true) = (self.answer(), step < settings.horizon()) else {
            return Reply::Ready(Page::new([]));
        };
        let guests = table::tenants(self.table.borrow()).map(|tenant| {
            Guest::new(&tenant.vm.recent, tenant.vm.vcpus, tenant.expected.get(usize::from(step)).copied())
        });
        Reply::Ready(Page::new(predictor.forecast_from_demand(risk.slot, settings.cores(), guests).skip(first.into())))
    }

    /// Whether an assessment is under way.
    pub fn has_work(&self) -> bool {
        self.told.assessment.is_some()
    }

    /// Does one slice of the assessment, if one is under way.
    #[inline(never)]
    pub fn work(&mut self) {
        self.work_for::<false>(SLICE);
    }

    /// [`Controller::work`] for about `budget` steps of one block of paths. Neither that nor `WIDE`, which is for
    /// callers compiled for a vector unit, changes the answer.
    #[inline(always)]
    pub fn work_for<const WIDE: bool>(&mut self, budget: u32) {
        let Some(assessment) = &mut self.told.assessment else { return };
        if let Some(sampled) = assessment.advance::<WIDE>(self.table.borrow_mut(), self.sampler.borrow_mut(), budget) {
            let assessment = *assessment;
            self.told.conclude(assessment, sampled, table::expected_load(self.table.borrow()));
        }
    }

    /// Lets time pass, and returns the levels that the pins should have.
    pub fn tick(&mut self, elapsed_ms: u32, power: Power) -> Pins {
        const SILENT: Answer = Answer::Unknown(Reason::HostSilent);
        self.uptime_ms = self.uptime_ms.saturating_add(elapsed_ms.into());
        let told = &mut self.told;
        if let (Some(age), Some(settings)) = (&mut told.verdict_age_ms, told.settings) {
            *age = age.saturating_add(elapsed_ms);
            if *age / 1000 >= settings.0.silence_seconds && told.verdict != SILENT {
                told.verdict = SILENT;
                count(&mut self.counters.silences);
            }
        }
        let power_button = self.wake.tick(elapsed_ms, power);
        match told.verdict {
            Answer::Known(risk) => Pins { alert: risk.alert, valid: true, power_button },
            _ => Pins { alert: false, valid: false, power_button },
        }
    }

    /// Counts a frame that the transport dropped.
    pub fn count_bad_frame(&mut self) {
        count(&mut self.counters.bad_frames);
    }

    /// Records how long a call of [`Controller::handle`] took.
    pub fn time_request(&mut self, micros: u32) {
        self.timings.last_request = micros;
        self.timings.longest_request = self.timings.longest_request.max(micros);
    }

    /// Records how long a call of [`Controller::work`] took.
    pub fn time_slice(&mut self, micros: u32) {
        self.timings.assessment = self.timings.assessment.saturating_add(micros);
        self.timings.longest_slice = self.timings.longest_slice.max(micros);
    }

    /// The present answer.
    pub fn answer(&self) -> Answer {
        if self.has_work() { Answer::Pending } else { self.told.verdict }
    }

    /// What a sensor shows: the last answer reached, also while the next is pending.
    #[inline(never)]
    pub fn reading(&self) -> Reading {
        let Told { verdict, verdict_age_ms, circumstances, settings, .. } = self.told;
        Reading::of(verdict, verdict_age_ms.map(|ms| ms / 1000), circumstances, settings)
    }

    /// What is left of the wake delay, for a port to store where a reset does not reach.
    pub fn wake_delay(&self) -> Option<WakeDelay> {
        self.wake.saved()
    }

    /// Takes up a stored delay after a reset. The port first subtracts the time that has passed since.
    pub fn restore_wake_delay(&mut self, delay: WakeDelay) {
        self.wake.restore(delay);
    }

    /// The VMs in the table, in order.
    pub fn vms(&self) -> impl Iterator<Item = &Resident> {
        table::tenants(self.table.borrow()).map(|tenant| &tenant.vm)
    }

    /// The VM at `index`.
    pub fn vm(&self, index: usize) -> Option<&Resident> {
        table::tenant(self.table.borrow(), index).map(|tenant| &tenant.vm)
    }

    /// The host's correction as it now stands.
    pub fn correction(&self) -> Correction {
        self.told.correction
    }

    fn capacity(&self) -> u16 {
        self.table.borrow().len().try_into().unwrap_or(u16::MAX)
    }

    fn status(&self) -> Status {
        Status {
            uptime_seconds: (self.uptime_ms / 1000) as u32,
            epoch: self.session.epoch,
            capacity: self.capacity(),
            vms: table::len(self.table.borrow()) as u16,
            answer: self.answer(),
            answer_age_seconds: self.told.verdict_age_ms.map(|ms| ms / 1000),
            power: self.wake.power(),
            wake_seconds: self.wake.remaining_seconds(),
            counters: Counters { wakes: self.wake.presses, dropped_wakes: self.wake.dropped, ..self.counters },
            timings: self.timings,
        }
    }
}
