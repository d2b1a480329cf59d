//! The flags that say what to ask a Prometheus server, and how to get in.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use plimsoll_data::{DEFAULT_STEP_SECONDS, Period};
use plimsoll_http::Secret;
use plimsoll_import::ReadOptions;
use plimsoll_import::prometheus::{Access, Credentials, Exporter, Header, Import, Query, Server};
use plimsoll_import::read::History;

use crate::cli::output::progress;

const TOKEN_VARIABLE: &str = "PLIMSOLL_PROMETHEUS_TOKEN";
const PASSWORD_VARIABLE: &str = "PLIMSOLL_PROMETHEUS_PASSWORD";
const DEFAULT_SPAN: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    Plimsoll,
    Libvirt,
    Proxmox,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub(super) struct PrometheusArgs {
    /// Whose metrics to read [default: the first of these that the server has]
    #[arg(long, value_enum, conflicts_with = "query")]
    preset: Option<Preset>,
    /// Label matchers to add to every metric of the preset, such as 'cluster="a"'
    #[arg(long = "match", value_name = "MATCHERS", conflicts_with = "query")]
    matchers: Option<String>,
    /// Do not fetch CPU Ready
    #[arg(long)]
    without_ready: bool,
    /// Your own query, which gives one series of usage for each VM
    #[arg(long, value_name = "PROMQL", requires = "unit")]
    query: Option<String>,
    /// The label of that query, or of a saved reply, that names the VM [default: vm, domain, vm_name, name, id, or the only one]
    #[arg(long, value_name = "LABEL", conflicts_with = "preset")]
    pub(super) vm_label: Option<String>,
    /// The label that names the host
    #[arg(long, value_name = "LABEL", conflicts_with = "preset")]
    pub(super) host_label: Option<String>,
    /// A header for every request, such as 'X-Scope-OrgID: tenant', or @FILE for one that is secret; may be repeated
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// A file that holds a bearer token [default: $PLIMSOLL_PROMETHEUS_TOKEN, if set]
    #[arg(long, value_name = "FILE", conflicts_with = "user")]
    token_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A file that holds that user's password [default: $PLIMSOLL_PROMETHEUS_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// The certificate of a private CA, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The longest wait for one reply
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Period,
    /// How often to repeat a request after a failure that may pass
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
}

impl PrometheusArgs {
    pub(super) fn chooses_metrics(&self) -> bool {
        self.preset.is_some() || self.query.is_some() || self.matchers.is_some()
    }

    /// Adds the server's history, and says where it came from.
    pub(super) fn fetch(&self, url: &str, options: &ReadOptions, history: &mut History) -> Result<String> {
        let ca_file = self.ca_file.as_deref();
        let timeout = self.timeout.duration();
        let (credentials, headers) = (self.credentials()?, self.headers()?);
        let server = Server::new(url, Access { credentials, headers, ca_file, timeout, retries: self.retries })?;
        let has_labels = self.vm_label.is_some() || self.host_label.is_some();
        ensure!(!has_labels || self.query.is_some(), "--vm-label and --host-label need --query, or a saved reply");
        // Prometheus repeats its latest sample for times that have not come yet.
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
        let until = options.until.map_or(now, |until| until.min(now));
        let from = options.from.map_or_else(|| until.checked_sub(DEFAULT_SPAN), Ok)?;
        ensure!(from < until, "--from {from} is in the future");
        let matchers =
            self.matchers.as_deref().unwrap_or_default().trim().trim_start_matches('{').trim_end_matches('}');
        let exporter = match (self.preset, self.query.clone()) {
            (Some(Preset::Plimsoll), _) => Exporter::Plimsoll,
            (Some(Preset::Libvirt), _) => Exporter::Libvirt,
            (Some(Preset::Proxmox), _) => Exporter::Proxmox,
            (None, Some(text)) => {
                Exporter::Query(Query { text, vm_label: self.vm_label.clone(), host_label: self.host_label.clone() })
            }
            (None, None) => Exporter::detect(&server, matchers, from, until)?,
        };
        let flag = match exporter {
            Exporter::Plimsoll => "--preset plimsoll",
            Exporter::Libvirt => "--preset libvirt",
            Exporter::Proxmox => "--preset proxmox",
            Exporter::Query(_) => "--query",
        };
        let step = Period::from_seconds(options.step_seconds.unwrap_or(DEFAULT_STEP_SECONDS)).duration();
        let import = Import { server: &server, exporter, matchers, with_ready: !self.without_ready, from, until, step };
        let bar = progress("Fetching", 0);
        import.run(history, |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        })?;
        Ok(format!("{} ({flag})", server.name()))
    }

    fn headers(&self) -> Result<Vec<Header>> {
        let parse = |text: &String| match text.strip_prefix('@') {
            Some(file) => Ok(Header::parse(Secret::from_file(file.as_ref())?.expose())?),
            None => Ok(Header::parse(text)?),
        };
        self.header.iter().map(parse).collect()
    }

    fn credentials(&self) -> Result<Option<Credentials>> {
        let if_set = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(|_| variable);
        let Some(user) = &self.user else {
            return Ok(Secret::find(self.token_file.as_deref(), if_set(TOKEN_VARIABLE))?.map(Credentials::Bearer));
        };
        let password = Secret::find(self.password_file.as_deref(), if_set(PASSWORD_VARIABLE))?;
        let password = password.with_context(|| format!("--user needs --password-file or ${PASSWORD_VARIABLE}"))?;
        Ok(Some(Credentials::Basic(user.clone(), password)))
    }
}
