//! Fetches the history of VMs from a Prometheus server, as parts for the trace reader to check and put on the grid.
//!
//! [`Import`] walks the time range in chunks. For each chunk, `exporters` asks the queries of one [`Exporter`] through
//! `server`, and `fleet` gathers the answers by VM. `saved` reads a reply from a file.

mod exporters;
mod fleet;
mod proxmox;
mod reply;
pub(crate) mod saved;
mod series;
mod server;

use std::time::Duration;

use crate::ReadError;
use crate::read::History;
pub use exporters::{Exporter, Query};
use jiff::Timestamp;
use plimsoll_data::limits;
pub(crate) use proxmox::is_guest;
pub use server::{Access, Credentials, Header, Server};

use fleet::Fleet;
use series::Points;

/// Prometheus refuses more than 11,000 points a series. Far fewer keep the reply for a large fleet small.
const CHUNK_POINTS: usize = 1440;
/// A server that finds this few points too many will not do better with fewer.
const LEAST_POINTS: usize = 45;

/// An import that failed. The message never holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address, CA or credentials cannot be used.
    #[error(transparent)]
    Setup(#[from] plimsoll_http::SetupError),
    /// The server was not reached, or could not answer for now.
    #[error("{0}")]
    Unavailable(String),
    /// The query took more time or memory than the server allows.
    #[error("{0}; allow more with --timeout, or ask for fewer VMs with --match")]
    TooLarge(String),
    /// Asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// The answers make no trace.
    #[error(transparent)]
    Read(#[from] ReadError),
}

/// What to fetch.
pub struct Import<'a> {
    /// The server to ask.
    pub server: &'a Server,
    /// Whose metrics to read.
    pub exporter: Exporter,
    /// PromQL label matchers, such as `cluster="a"`, that are added to every metric of a preset.
    pub matchers: &'a str,
    /// Whether to fetch Ready where the exporter has it.
    pub with_ready: bool,
    /// The first time to fetch.
    pub from: Timestamp,
    /// The time after the last.
    pub until: Timestamp,
    /// The step of the grid.
    pub step: Duration,
}

impl Import<'_> {
    /// Adds the VMs' samples to `history`. `progress` hears how many points of how many are done.
    pub fn run(&self, history: &mut History, progress: impl Fn(usize, usize)) -> Result<(), Error> {
        let (from, until) = (self.from.as_second(), self.until.as_second());
        if from < 0 || until > u32::MAX.into() || until - from > limits::SPAN_DAYS * 86_400 {
            return Err(Error::Refused(format!(
                "--from and --until must lie within {} days, from 1970 on",
                limits::SPAN_DAYS
            )));
        }
        let all = Points::between(from, until, exporters::query_step(self)?);
        if all.count > limits::SAMPLES {
            return Err(Error::Refused("there are too many steps; give a later --from or a longer --step".into()));
        }
        let mut fleet = Fleet::new(self.server.name());
        let (mut done, mut chunk) = (0, CHUNK_POINTS);
        while done < all.count {
            progress(done, all.count);
            let points = all.part(done, chunk);
            match exporters::fetch(self, points, &mut fleet) {
                Ok(()) => done += points.count,
                Err(Error::TooLarge(_)) if points.count > LEAST_POINTS => chunk = points.count / 2,
                Err(error) => return Err(error),
            }
        }
        if fleet.is_empty() {
            return Err(Error::Refused(format!(
                "{} has no usage of VMs from {} until {}; check --from and --match, and give a longer --step if it \
                 scrapes less often than that",
                self.server.name(),
                self.from,
                self.until
            )));
        }
        fleet.finish(&self.exporter, history)
    }
}
