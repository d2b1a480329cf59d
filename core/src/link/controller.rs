//! The controller: a state machine from request to reply. Its caller owns the memory, the clock and the pins.

use core::borrow::BorrowMut;

use super::envelope::outline;
use super::ledger::Ledger;
use super::message::Cargo;
use super::session::{Session, Turn};
use super::status::count;
use super::table::{self, Entry};
use super::wake::Wake;
use super::{
    Answer, Counters, Header, MAX_MESSAGE, MAX_WAKE_SECONDS, Page, Power, Reading, Reason, Refusal, Reply, Request,
    Resident, Source, Status, Timings, VERSION, WHOLE_HOST, WakeDelay, Watch,
};
use crate::contention::{Guest, Predictor};
use crate::correction::Correction;
use crate::sampler::{Overflow, USUAL_ROWS};
use crate::units::{Moment, Slot};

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
    ledger: Ledger,
    predictor: Option<Predictor>,
    committed: Option<Slot>,
    /// Whether the table is still the one that the last answer was asked of.
    unchanged: bool,
}

impl Told {
    #[inline(never)]
    fn nothing() -> Self {
        Self { ledger: Ledger::new(), predictor: None, committed: None, unchanged: false }
    }
}

/// One host's controller. `T` holds its table of VMs, `S` the sampler's working memory of `ROWS` rows, and `W` the
/// [`Watch`] if it has one.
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
pub struct Controller<T, S, W = &'static mut Watch, const ROWS: usize = USUAL_ROWS> {
    table: T,
    sampler: S,
    watch: Option<W>,
    session: Session,
    told: Told,
    wake: Wake,
    uptime_seconds: u32,
    /// Into the next second. A small processor would divide 64 bits of milliseconds in software.
    uptime_ms: u32,
    counters: Counters,
    timings: Timings,
}

impl<T: BorrowMut<[Entry]>, S: BorrowMut<Overflow>> Controller<T, S> {
    /// A controller just after reset, with room for as many VMs as `table` has entries.
    pub fn new(table: T, sampler: S) -> Self {
        Self::of(table, sampler, None)
    }
}

impl<T, S, W, const ROWS: usize> Controller<T, S, W, ROWS>
where
    T: BorrowMut<[Entry]>,
    S: BorrowMut<Overflow<ROWS>>,
    W: BorrowMut<Watch>,
{
    /// [`Controller::new`] for a board that [measures](Watch::measure) its host's load. The smallest has no table:
    /// `[Entry; 0]`.
    pub fn watching(table: T, sampler: S, watch: W) -> Self {
        Self::of(table, sampler, Some(watch))
    }

    fn of(mut table: T, sampler: S, watch: Option<W>) -> Self {
        // Hidden from the optimiser, which would spend flash on unrolling it.
        table.borrow_mut().iter_mut().for_each(|entry| *core::hint::black_box(entry) = Entry::VACANT);
        let (counters, timings) = Default::default();
        Self {
            table,
            sampler,
            watch,
            session: Session::NONE,
            told: Told::nothing(),
            wake: Wake::new(),
            uptime_seconds: 0,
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
            Turn::Visitor if request?.is_query() => self.may_answer(request?)?,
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

    fn may_answer<V: Cargo>(&self, query: &Request<V>) -> Result<(), Refusal> {
        if matches!(query, Request::Watch) && self.watch.is_none() { Err(Refusal::NoMeter) } else { Ok(()) }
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
        let has_no_table = self.has_no_table();
        let told = &mut self.told;
        let table = self.table.borrow_mut();
        let watch = self.watch.as_mut().map(W::borrow_mut).ok_or(Refusal::NoMeter);
        let is_new = |moment: Moment| told.committed.is_none_or(|last| last < moment.slot());
        match *request {
            Request::Status | Request::Answer | Request::Ready { .. } | Request::Watch => {
                return self.may_answer(request);
            }
            Request::Install { index: WHOLE_HOST, ref vm } => {
                let watch = watch?;
                return install(table::room(&mut watch.whole, 0)?, vm).map(|()| watch.disarm());
            }
            Request::Extend { index: WHOLE_HOST, ref extension } => {
                let watch = watch?;
                return extend(table::resident(&mut watch.whole, 0)?, extension).map(|()| watch.disarm());
            }
            Request::Arm { terms, ref correction } => return watch?.arm(terms, correction),
            Request::Pace(pace) => return watch.map(|watch| watch.keep_pace(pace)),
            Request::Wake(Some(seconds)) if seconds > MAX_WAKE_SECONDS => return Err(Refusal::OutOfRange),
            Request::Wake(Some(_)) if self.wake.power() == Power::Unwired => return Err(Refusal::Unwired),
            Request::Wake(seconds) => {
                self.wake.set(seconds);
                return Ok(());
            }
            Request::Samples { moment, .. } | Request::Commit { moment, .. } if !is_new(moment) => {
                return Err(Refusal::OldSlot);
            }
            Request::Samples { .. } | Request::Commit { .. } if has_no_table => return Err(Refusal::TableFull),
            Request::Commit { moment, vms, assess } => return self.commit(moment, vms, assess),
            Request::Samples { moment, ref samples } => table::measure(table, moment, samples.items())?,
            Request::Hello => {
                table::truncate(table, 0);
                *told = Told::nothing();
                count(&mut self.counters.sessions);
            }
            Request::Configure(settings) => told.ledger.settings = Some(settings),
            Request::Install { index, ref vm } => install(table::room(table, index.into())?, vm)?,
            Request::Extend { index, ref extension } => extend(table::resident(table, index.into())?, extension)?,
            Request::Never(ref never) => match *never {},
            Request::Truncate { vms } => table::truncate(table, vms.into()),
            Request::Predictor(predictor) => told.predictor = predictor,
            Request::Correction(correction) => told.ledger.correction = correction,
        }
        self.abandon();
        Ok(())
    }

    /// An assessment that went on after a change would mix two states of the host.
    fn abandon(&mut self) {
        self.told.unchanged = false;
        if self.told.ledger.assessment.take().is_some() {
            self.told.ledger.verdict = Answer::Unknown(Reason::NoStep);
            count(&mut self.counters.abandoned);
        }
    }

    fn commit(&mut self, moment: Moment, vms: u32, assess: bool) -> Result<(), Refusal> {
        let settings = self.told.ledger.settings.ok_or(Refusal::NotConfigured)?;
        self.abandon();
        count(&mut self.counters.steps);
        let told = &mut self.told;
        let table = self.table.borrow_mut();
        let slot = moment.slot();
        told.committed = Some(slot);
        table::commit(table, slot);
        let load = if vms as usize > table::len(table) {
            Err(Answer::Incomplete)
        } else {
            let stale = |index| Answer::Unknown(Reason::StaleVm { index: index as u16 });
            table::load(table, slot, settings.0.stale_steps).map_err(stale)
        };
        // Ready needs the expected load in every step of the horizon, and the reading only in the first.
        let expected_steps = if told.predictor.is_some() { settings.horizon() } else { 1 };
        told.ledger.end_step(moment, load, assess.then_some(expected_steps));
        told.unchanged = told.ledger.assessment.is_some();
        Ok(())
    }

    /// The reply to a request that has taken effect.
    fn reply_to<V: Cargo>(&self, request: &Request<V>) -> Reply {
        match *request {
            Request::Hello => Reply::Welcome { capacity: self.capacity() },
            Request::Status => Reply::Status(self.status()),
            Request::Answer => Reply::Answer(self.answer()),
            Request::Ready { .. } if self.has_no_table() => Reply::Ready(Page::new([])),
            Request::Ready { step, first } => self.ready(step, first),
            Request::Watch if let Some(watch) = self.watch() => {
                Reply::Watch(watch.status(watch.outranks(&self.told.ledger)))
            }
            _ => Reply::Done,
        }
    }

    fn ready(&self, step: u8, first: u16) -> Reply {
        let Told {
            predictor: Some(predictor), ledger: Ledger { settings: Some(settings), .. }, unchanged: true, ..
        } = &self.told
        else {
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
        self.told.ledger.assessment.is_some() || self.watch().is_some_and(|watch| watch.ledger.assessment.is_some())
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
        let samples = &mut self.told.ledger;
        // They share the sampler, and the host, which waits for its answer, goes first.
        let (ledger, table) = match self.watch.as_mut().map(W::borrow_mut) {
            Some(watch) if samples.assessment.is_none() => (&mut watch.ledger, &mut watch.whole[..]),
            watch => {
                if let Some(overtaken) = watch.and_then(|watch| watch.ledger.assessment.as_mut()) {
                    overtaken.rewind();
                }
                (samples, self.table.borrow_mut())
            }
        };
        if ledger.assessment.is_some_and(|assessment| assessment.is_at_start()) {
            self.timings.assessment = 0;
        }
        ledger.work::<WIDE, ROWS>(table, self.sampler.borrow_mut(), budget);
    }

    /// Lets time pass, and returns the levels that the pins should have.
    pub fn tick(&mut self, elapsed_ms: u32, power: Power) -> Pins {
        const SILENT: Answer = Answer::Unknown(Reason::HostSilent);
        let ms = self.uptime_ms.saturating_add(elapsed_ms);
        self.uptime_seconds = self.uptime_seconds.wrapping_add(ms / 1000);
        self.uptime_ms = ms % 1000;
        let samples = &mut self.told.ledger;
        samples.grow_older(elapsed_ms);
        if let (Some(age), Some(settings)) = (samples.age_seconds(), samples.settings)
            && age >= settings.0.silence_seconds
            && samples.verdict != SILENT
        {
            samples.verdict = SILENT;
            count(&mut self.counters.silences);
        }
        if let Some(watch) = self.watch_mut() {
            watch.tick(elapsed_ms, power);
        }
        let power_button = self.wake.tick(elapsed_ms, power);
        match self.shown().0.verdict {
            Answer::Known(risk) => Pins { alert: risk.alert, valid: true, power_button },
            _ => Pins { alert: false, valid: false, power_button },
        }
    }

    /// The watch, if it has one.
    pub fn watch(&self) -> Option<&Watch> {
        self.watch.as_ref().map(W::borrow)
    }

    /// The same, to give it a measurement or restore it.
    pub fn watch_mut(&mut self) -> Option<&mut Watch> {
        self.watch.as_mut().map(W::borrow_mut)
    }

    /// Whose answer the pins and sensors show.
    fn shown(&self) -> (&Ledger, Source) {
        match self.watch() {
            Some(watch) if watch.outranks(&self.told.ledger) => (&watch.ledger, Source::Board),
            _ => (&self.told.ledger, Source::Host),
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

    /// The present answer from the host's samples.
    pub fn answer(&self) -> Answer {
        self.told.ledger.answer()
    }

    /// What a sensor shows: the last answer reached, also while the next is pending.
    #[inline(never)]
    pub fn reading(&self) -> Reading {
        let (ledger, source) = self.shown();
        Reading { utilization: self.watch().and_then(Watch::utilization), ..ledger.reading(source) }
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
        self.told.ledger.correction
    }

    /// For `[Entry; 0]` the compiler knows this, and leaves out the code that only VMs need.
    #[inline(always)]
    fn has_no_table(&self) -> bool {
        self.table.borrow().is_empty()
    }

    fn capacity(&self) -> u16 {
        self.table.borrow().len().try_into().unwrap_or(u16::MAX)
    }

    fn status(&self) -> Status {
        Status {
            uptime_seconds: self.uptime_seconds,
            epoch: self.session.epoch,
            capacity: self.capacity(),
            vms: table::len(self.table.borrow()) as u16,
            answer: self.answer(),
            answer_age_seconds: self.told.ledger.age_seconds(),
            power: self.wake.power(),
            wake_seconds: self.wake.remaining_seconds(),
            counters: Counters { wakes: self.wake.presses, dropped_wakes: self.wake.dropped, ..self.counters },
            timings: self.timings,
        }
    }
}
