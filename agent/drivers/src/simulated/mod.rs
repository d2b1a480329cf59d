//! A cluster that exists only in memory, behind the same traits as a real one: hypervisor, meter, switches, agents,
//! clock and disk. The live demo runs the pilot on it, and the fault simulation does so under bad [`Weather`].

mod disk;
mod drivers;
mod meter;
mod world;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use jiff::Timestamp;
use plimsoll_data::Cluster;
use plimsoll_site::{Boot, Clock, DriverError, Power, Route};

use self::disk::Files;

pub use self::world::{Guest, Machine, Migration, Supply, World};

/// The least that a sleep takes on a clock that is not paced. Shorter ones would only cost time.
const TICK_SECONDS: i64 = 5;

/// The cores that the VM with this id asks for at a time.
type Load = dyn Fn(&str, Timestamp) -> f32 + Send + Sync;

/// A handle on a simulated cluster. Its clones, and the sites made from it, share one world.
#[derive(Clone)]
pub struct Simulated {
    cluster: Arc<Cluster>,
    load: Arc<Load>,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    world: World,
    weather: Option<Box<dyn Weather>>,
    /// For a paced clock: a real moment, the simulated second at it, and simulated seconds to a real one.
    pace: Option<(Instant, i64, f64)>,
    files: Files,
}

/// What Plimsoll asks of the simulated cluster.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    /// It waits.
    Wait,
    /// It lists hosts and guests.
    Survey,
    /// It asks whether a host answers.
    Answers(&'a str),
    /// It asks a host for its guests.
    Occupants(&'a str),
    /// It starts a migration.
    Start(&'a Route),
    /// It asks after the migration's task.
    Task(&'a Route),
    /// It asks where the VM is.
    Locate(&'a Route),
    /// It sends a VM's history after it.
    HandOver(&'a Route),
    /// It gives a host's controller a wake delay, or calls that off.
    SetWake(&'a str),
    /// It reads a host's switch, just before a shutdown or while it waits for one.
    Read(&'a str),
    /// It asks a host to shut down.
    ShutDown(&'a str),
    /// It asks for power.
    SwitchOn(&'a str),
    /// It writes the file of this name to a state folder that is kept in memory.
    Write(&'a str),
}

/// What goes wrong with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mishap {
    /// It is turned down. For a write, the disk is full.
    Refused,
    /// It never arrives.
    RequestLost,
    /// It is carried out, and the reply is lost.
    ReplyLost,
    /// It is carried out this many seconds after the caller has given up.
    Late(i64),
    /// The reply is not true.
    Wrong,
    /// The caller is killed just before it. The thread unwinds with [`Killed`].
    KilledBefore,
    /// The caller is killed just after it.
    KilledAfter,
}

/// What a killed run unwinds with.
#[derive(Debug)]
pub struct Killed;

/// Faults, and a witness of all that is done.
pub trait Weather: Send {
    /// Called before each call. It may change the world, and says what goes wrong with the call.
    fn befall(&mut self, world: &mut World, call: Call) -> Option<Mishap>;

    /// Called when a call arrives, before it has any effect.
    fn witness(&mut self, world: &World, call: Call);
}

impl Simulated {
    /// The hosts of `cluster`, all on, with its VMs on them. Time passes only when something sleeps.
    /// `load` gives the cores that the VM with an id asks for at a time.
    pub fn new(
        cluster: Cluster,
        start: Timestamp,
        load: impl Fn(&str, Timestamp) -> f32 + Send + Sync + 'static,
    ) -> Self {
        let world = World::new(&cluster, start.as_second());
        let shared = Shared { world, weather: None, pace: None, files: Files::default() };
        Self { cluster: Arc::new(cluster), load: Arc::new(load), shared: Arc::new(Mutex::new(shared)) }
    }

    /// From now on, time passes by itself, `speed` times as fast as real time.
    #[must_use]
    pub fn paced(self, speed: f64) -> Self {
        let now = self.with_world(|world| world.now);
        self.shared().pace = Some((Instant::now(), now, speed));
        self
    }

    /// From now on, every call passes through `weather`.
    #[must_use]
    pub fn under(self, weather: impl Weather + 'static) -> Self {
        self.shared().weather = Some(Box::new(weather));
        self
    }

    /// The cluster file that it was made from.
    #[must_use]
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The power switch of a host.
    #[must_use]
    pub fn switch(&self, host: &str) -> Box<dyn Power> {
        Box::new(drivers::Switch(self.clone(), host.to_owned()))
    }

    /// The time that Plimsoll reads.
    #[must_use]
    pub fn now(&self) -> Timestamp {
        self.with_world(|world| timestamp(world.now + world.skew))
    }

    /// Waits for this much simulated time.
    pub fn sleep(&self, duration: Duration) {
        let pace = self.shared().pace;
        match pace {
            Some((.., speed)) => thread::sleep(duration.div_f64(speed).max(Duration::from_millis(1))),
            None => self.with_world(|world| world.advance(world.now + (duration.as_secs() as i64).max(TICK_SECONDS))),
        }
        // A wait has no reply to lose.
        let _ = self.call(Call::Wait, |_, _| ());
    }

    /// The running VMs.
    #[must_use]
    pub fn guests(&self) -> Vec<Guest> {
        self.with_world(|world| world.guests.values().cloned().collect())
    }

    /// Whether a host answers.
    #[must_use]
    pub fn is_on(&self, host: &str) -> bool {
        self.with_world(|world| world.answers(host))
    }

    /// Looks at the truth, or changes it.
    pub fn with_world<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        work(&mut self.shared().world)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((real, simulated, speed)) = shared.pace {
            shared.world.advance(simulated + (real.elapsed().as_secs_f64() * speed) as i64);
        }
        shared
    }

    /// Makes a call, as far as the weather lets it. `effect` is told of a mishap that it must act out.
    fn call<T>(&self, call: Call, effect: impl FnOnce(&mut Shared, Option<Mishap>) -> T) -> Result<T, DriverError> {
        let mut guard = self.shared();
        let shared = &mut *guard;
        let mishap = shared.weather.as_mut().and_then(|weather| weather.befall(&mut shared.world, call));
        let arrives = !matches!(mishap, Some(Mishap::Refused | Mishap::RequestLost | Mishap::KilledBefore));
        let answer = arrives.then(|| {
            shared.weather.iter_mut().for_each(|weather| weather.witness(&shared.world, call));
            effect(shared, mishap)
        });
        drop(guard);
        match (mishap, answer) {
            (Some(Mishap::KilledBefore | Mishap::KilledAfter), _) => panic::resume_unwind(Box::new(Killed)),
            (Some(Mishap::Refused), _) => Err(DriverError::refused("the connection was refused")),
            (None | Some(Mishap::Wrong), Some(answer)) => Ok(answer),
            _ => Err(DriverError::unconfirmed("no answer came")),
        }
    }
}

fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).expect("a simulation stays within the calendar")
}

impl Clock for Simulated {
    fn now(&self) -> Timestamp {
        Self::now(self)
    }

    fn steady(&self) -> Duration {
        Duration::from_secs(self.with_world(|world| world.now.unsigned_abs()))
    }

    fn sleep(&self, duration: Duration) {
        Self::sleep(self, duration);
    }

    fn boot(&self) -> Option<Boot> {
        Some(Boot { id: "simulated".into(), time: self.with_world(|world| timestamp(world.skew)) })
    }
}
