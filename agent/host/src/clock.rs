//! The two clocks that the agent reads. Samples are stamped by the wall clock, which may be stepped, and their
//! rates are taken over the steady one, which may not.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

/// The system's time or, for tests and benchmarks, a time that moves only when told to. Clones share it.
#[derive(Clone, Debug)]
pub struct Clock(Timekeeper);

#[derive(Clone, Debug)]
enum Timekeeper {
    System(Instant),
    Manual(Arc<Mutex<(Timestamp, Duration)>>),
}

impl Clock {
    /// The system's clocks.
    pub fn system() -> Self {
        Self(Timekeeper::System(Instant::now()))
    }

    /// Clocks that stand still at `now`.
    pub fn manual(now: Timestamp) -> Self {
        Self(Timekeeper::Manual(Arc::new(Mutex::new((now, Duration::ZERO)))))
    }

    /// Lets `elapsed` pass on a manual clock, and steps its wall clock by a further `jump`.
    pub fn advance(&self, elapsed: Duration, jump: SignedDuration) {
        if let Timekeeper::Manual(time) = &self.0 {
            let mut time = time.lock().unwrap_or_else(PoisonError::into_inner);
            *time = (time.0 + elapsed + jump, time.1 + elapsed);
        }
    }

    pub(crate) fn wall(&self) -> Timestamp {
        match &self.0 {
            Timekeeper::System(_) => Timestamp::now(),
            Timekeeper::Manual(time) => time.lock().unwrap_or_else(PoisonError::into_inner).0,
        }
    }

    /// The wall clock less the steady one, in seconds. It changes when the wall clock is stepped.
    pub(crate) fn offset(&self) -> i64 {
        self.wall().as_second() - self.steady().as_secs() as i64
    }

    pub(crate) fn steady(&self) -> Duration {
        match &self.0 {
            Timekeeper::System(start) => start.elapsed(),
            Timekeeper::Manual(time) => time.lock().unwrap_or_else(PoisonError::into_inner).1,
        }
    }
}
