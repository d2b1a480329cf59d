//! `plimsoll pilot`: the flags of the [`Service`].

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use plimsoll_http::{Access, Secret, Server, Tls};
use plimsoll_pilot::{Live, Loader, Mode, Options, Service, Webhook};

use super::request::RequestArgs;
use crate::cli::input::Period;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Move VMs; without this or --approve, only show what would be done
    #[arg(long)]
    moves: bool,
    /// Move VMs, but only once a person has approved the plan in the console
    #[arg(long, requires = "act_token_file", conflicts_with = "once")]
    approve: bool,
    /// With --moves or --approve, also switch this host off and on; repeat it, or list several with commas
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    power: Vec<String>,
    /// The time from the start of one cycle to the next; a backtest plans every 15 minutes
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    every: Period,
    /// Run one cycle and stop, with its outcome as the exit status
    #[arg(long, conflicts_with_all = ["every", "listen"])]
    once: bool,
    /// Add this trace to the pilot's own history, so that it need not wait for samples
    #[arg(long, value_name = "TRACE", conflicts_with = "trace")]
    history: Option<PathBuf>,
    /// A file with the URL of a Slack or Mattermost webhook, to tell of failures, power changes and waiting plans
    #[arg(long, value_name = "FILE")]
    webhook_file: Option<PathBuf>,
    #[command(flatten)]
    request: RequestArgs,
    /// Where to serve the console, /v1 and /metrics; any address but loopback needs --token-file and TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9478", help_heading = "Console")]
    listen: SocketAddr,
    /// A file with the token for reading, which loopback does without
    #[arg(long, value_name = "FILE", help_heading = "Console")]
    token_file: Option<PathBuf>,
    /// A file with the token for acting; without one, the console and the API only read
    #[arg(long, value_name = "FILE", help_heading = "Console")]
    act_token_file: Option<PathBuf>,
    /// The server's certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Console")]
    tls_certificate: Option<PathBuf>,
    /// The server's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate", help_heading = "Console")]
    tls_key: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let Self { request, power, .. } = self;
        let (cluster, world) = (request.cluster.load()?, Arc::new(Live(request.cluster.cluster.clone())));
        let seed = self
            .history
            .map(|trace| request.read.load(&trace, Some(&cluster)))
            .transpose()?
            .map(crate::cli::input::fine_part);
        let (mode, doing) = match (self.approve, self.moves) {
            (true, _) => (Mode::Approve, "moving VMs after approval"),
            (_, true) => (Mode::Move, "moving VMs"),
            _ => (Mode::Watch, ""),
        };
        let switched = if power.is_empty() { "no host".into() } else { power.join(", ") };
        let (every, asked) = (self.every.duration().try_into()?, request.request(None));
        let mut options = Options { mode, power, every, risk: asked.risk, seed: asked.seed, forecasts: None };
        options.forecasts =
            request.has_files().then(|| Box::new(move || request.load(&request.cluster.load()?)) as Loader);

        let mut service = Service::new(world, options)?;
        service.seed = seed;
        service.webhook = Secret::find(self.webhook_file.as_deref(), None)?.as_ref().map(Webhook::new).transpose()?;
        match mode {
            Mode::Watch => tracing::info!("only logging; --moves or --approve would let the pilot act"),
            _ => tracing::info!("{doing}, and switching {switched}"),
        }
        if self.once {
            return service.once();
        }
        let [token, acting] = [self.token_file, self.act_token_file].map(|file| Secret::find(file.as_deref(), None));
        let tls = self.tls_certificate.zip(self.tls_key).map(|(certificate, key)| Tls { certificate, key });
        let server = Server::bind(&Access { listen: self.listen, token: token?, tls })?;
        let server = server.acting_with(acting?.as_ref().map(Secret::expose))?;
        tracing::info!("serving {0}/metrics, and the console at {0}/", server.url());
        match service.run(server, None)? {}
    }
}
