//! `plimsoll pilot`: the flags of the [`Service`].

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_act::Site;
use plimsoll_data::Cluster;
use plimsoll_http::{Access, Proxy, Secret, Server, Tls};
use plimsoll_pilot::{Crew, Live, Loader, Mode, Options, Service, Start, Webhook};

use super::request::BasisArgs;
use crate::cli::input::{ClusterArg, Period, fine_part};

const OWN_TOKEN: &str = "read.token";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A cluster file; repeat it for several, each of which may hold several clusters
    #[arg(long, value_name = "FILE", required = true)]
    cluster: Vec<PathBuf>,
    /// Move VMs; without this or --approve, only show what would be done
    #[arg(long)]
    moves: bool,
    /// Move VMs, but only once a person has approved the plan in the console
    #[arg(long, requires = "act_token_file", conflicts_with = "once")]
    approve: bool,
    /// As --moves, for these clusters alone
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    moves_in: Vec<String>,
    /// As --approve, for these clusters alone
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "act_token_file", conflicts_with = "once")]
    approve_in: Vec<String>,
    /// Also switch this host, or CLUSTER/HOST, off and on; repeat it, or list several with commas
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
    /// A file with the URL of a Slack or Mattermost webhook, to tell of alarms, failures, power changes and waiting plans
    #[arg(long, value_name = "FILE")]
    webhook_file: Option<PathBuf>,
    #[command(flatten)]
    basis: BasisArgs,
    /// Where to serve the console, /v1 and /metrics; any address but loopback needs --token-file and TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9478", help_heading = "Console")]
    listen: SocketAddr,
    /// A file with the token for reading [default: one of its own, as read.token in the state folder]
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
    /// The address of a proxy that signs people in, adds a token and tells their names; may be repeated
    #[arg(long, value_name = "IP", help_heading = "Console")]
    trusted_proxy: Vec<IpAddr>,
    /// The header in which that proxy tells the name
    #[arg(
        long,
        value_name = "NAME",
        default_value = "X-Forwarded-User",
        requires = "trusted_proxy",
        help_heading = "Console"
    )]
    user_header: String,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (args, worlds) = (Live::all(&self.cluster).map(|worlds| (Arc::new(self), worlds)))?;
        args.check(&worlds)?;
        let is_alone = worlds.len() == 1;
        let start = |world: Live| {
            let args = Arc::clone(&args);
            let world = Arc::new(world);
            Start { name: world.name.clone(), open: Box::new(move || args.open(&world, is_alone)) }
        };
        let crew = Crew::new(worlds.into_iter().map(start).collect())?;
        if args.once {
            return crew.once();
        }
        match crew.run(args.server()?, None)? {}
    }

    /// Of several clusters, one that cannot be opened stops no other, so a mistaken flag must be caught here.
    fn check(&self, worlds: &[Live]) -> Result<()> {
        let names = Vec::from_iter(worlds.iter().map(|world| &*world.name));
        if let Some(name) = self.moves_in.iter().chain(&self.approve_in).find(|name| !names.contains(&name.as_str())) {
            bail!("no cluster is called {name:?}; they are {}", names.join(", "));
        }
        if worlds.len() > 1 {
            ensure!(!self.basis.has_files(), "--trace is for one cluster; --history gives several their past");
            let clusters = Vec::from_iter(worlds.iter().map(|world| (world, Cluster::load(&world.path))));
            for word in &self.power {
                let may_have = |(world, cluster): &&(&Live, Result<Cluster, _>)| {
                    cluster
                        .as_ref()
                        .map_or(word.starts_with(&format!("{}/", world.name)), |it| host_of(word, world, it).is_some())
                };
                ensure!(
                    clusters.iter().filter(may_have).count() == 1,
                    "--power {word} must name one host, as CLUSTER/HOST"
                );
            }
        }
        Ok(())
    }

    fn open(self: &Arc<Self>, world: &Arc<Live>, is_alone: bool) -> Result<Service> {
        let file = ClusterArg { cluster: world.path.clone() };
        let cluster = file.load()?;
        let seed = self.history.as_ref().map(|trace| self.basis.read.load(trace, Some(&cluster))).transpose()?;
        let (mode, doing) = match (self.approve_in.contains(&world.name), self.moves_in.contains(&world.name)) {
            (named, moves) if named || self.approve && !moves => (Mode::Approve, "moving VMs after approval"),
            (_, named) if named || self.moves => (Mode::Move, "moving VMs"),
            _ => (Mode::Watch, ""),
        };
        let own = |word: &String| host_of(word, world, &cluster).or(is_alone.then_some(word)).map(String::from);
        let power = Vec::from_iter(self.power.iter().filter_map(own));
        let switched = if power.is_empty() { "no host".into() } else { power.join(", ") };
        let every = self.every.duration().try_into()?;
        let asked = self.basis.request(None);
        let args = Arc::clone(self);
        let forecasts = self.basis.has_files().then(|| Box::new(move || args.basis.load(&file.load()?)) as Loader);
        let options = Options { mode, power, every, risk: asked.risk, seed: asked.seed, forecasts };
        let mut service = Service::new(Arc::clone(world) as _, options)?;
        service.seed = seed.map(fine_part);
        service.webhook = Secret::find(self.webhook_file.as_deref(), None)?.as_ref().map(Webhook::new).transpose()?;
        let whose = if is_alone { String::new() } else { format!("{}: ", world.name) };
        match mode {
            Mode::Watch => tracing::info!("{whose}only logging; --moves or --approve would let the pilot act"),
            _ => tracing::info!("{whose}{doing}, and switching {switched}"),
        }
        Ok(service)
    }

    fn server(&self) -> Result<Server> {
        let [token, acting] = [&self.token_file, &self.act_token_file].map(|file| Secret::find(file.as_deref(), None));
        let tls =
            self.tls_certificate.clone().zip(self.tls_key.clone()).map(|(certificate, key)| Tls { certificate, key });
        let mut server =
            Server::bind(&Access { listen: self.listen, token: token?, tls })?.acting_with(acting?.as_ref())?;
        let header = self.user_header.parse().ok().context("--user-header is not the name of a header")?;
        server.trust(Proxy { addresses: self.trusted_proxy.clone(), header });
        let first =
            self.cluster.iter().find_map(|file| Site::open_salvaged(file).ok()).context("no cluster file opens")?;
        let url = server.url();
        let path = first.0.state_dir().join(OWN_TOKEN);
        let own = server.close(&path);
        tracing::info!("serving {url}/metrics, and the console at {url}/");
        if let Some(token) = own {
            tracing::info!(
                "scrapers need the token in {}; to sign in, open {url}/#token={}",
                path.display(),
                token.expose()
            );
        }
        Ok(server)
    }
}

/// The host of this cluster that a word of `--power` names.
fn host_of<'a>(word: &'a str, world: &Live, cluster: &Cluster) -> Option<&'a str> {
    let name = word.strip_prefix(&world.name).and_then(|rest| rest.strip_prefix('/')).unwrap_or(word);
    cluster.host(name).map(|_| name)
}
