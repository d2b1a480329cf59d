//! `plimsoll pilot`: the timer and the metrics server around [`Pilot`].
//! It handles no signal, because it is safe to kill at any moment.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use plimsoll_cluster::{Pilot, Request};
use plimsoll_net::api::{Access, Server, Tls};
use plimsoll_net::http::Secret;

use super::request::{Loaded, RequestArgs};
use crate::cli::input::Period;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Move VMs; without this, only log what would be done
    #[arg(long)]
    moves: bool,
    /// With --moves, also switch this host off and on; repeat it, or list several with commas
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    power: Vec<String>,
    /// The time from the start of one cycle to the next; a backtest plans every 15 minutes
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    every: Period,
    /// Run one cycle and stop, with its outcome as the exit status
    #[arg(long, conflicts_with_all = ["every", "listen"])]
    once: bool,
    #[command(flatten)]
    request: RequestArgs,
    /// Where to serve /metrics; any address but loopback needs a token and TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9478", help_heading = "Metrics")]
    listen: SocketAddr,
    /// A file with the bearer token that a scrape must show
    #[arg(long, value_name = "FILE", help_heading = "Metrics")]
    token_file: Option<PathBuf>,
    /// The server's certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Metrics")]
    tls_certificate: Option<PathBuf>,
    /// The server's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate", help_heading = "Metrics")]
    tls_key: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let mut pilot = Pilot::start(&self.request.cluster.cluster, self.moves, self.request(self.load()?.as_ref()))?;
        match (self.moves, self.power.is_empty()) {
            (false, _) => tracing::info!("only logging; --moves would let the pilot act"),
            (true, true) => tracing::info!("moving VMs, and switching no host"),
            (true, false) => tracing::info!("moving VMs, and switching {}", self.power.join(", ")),
        }
        if self.once {
            return self.cycle(&mut pilot);
        }
        let record = Arc::new(Mutex::new(pilot.record()));
        let server = Server::bind(&self.access()?)?;
        tracing::info!("serving {}/metrics", server.url());
        let shown = Arc::clone(&record);
        server.spawn_metrics(move || shown.lock().unwrap_or_else(PoisonError::into_inner).metrics())?;
        loop {
            let start = Instant::now();
            if let Err(error) = self.cycle(&mut pilot) {
                tracing::error!("{error:#}");
            }
            *record.lock().unwrap_or_else(PoisonError::into_inner) = pilot.record();
            // A pause after even the longest cycle lets `apply` and `release` take their turn.
            let every = self.every.duration();
            thread::sleep(every.saturating_sub(start.elapsed()).max(every / 4));
        }
    }

    fn cycle(&self, pilot: &mut Pilot) -> Result<()> {
        match self.load() {
            Ok(loaded) => Ok(pilot.cycle(Ok(self.request(loaded.as_ref())))?),
            Err(error) => Ok(pilot.cycle(Err(format!("{error:#}")))?),
        }
    }

    fn load(&self) -> Result<Option<Loaded>> {
        self.request.load(&self.request.cluster.load()?)
    }

    fn request<'a>(&'a self, loaded: Option<&'a Loaded>) -> Request<'a> {
        Request { power: Some(&self.power), ..self.request.request(loaded) }
    }

    fn access(&self) -> Result<Access> {
        let tls =
            self.tls_certificate.clone().zip(self.tls_key.clone()).map(|(certificate, key)| Tls { certificate, key });
        Ok(Access { listen: self.listen, token: Secret::find(self.token_file.as_deref(), None)?, tls })
    }
}
