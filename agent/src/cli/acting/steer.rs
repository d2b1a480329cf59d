//! `plimsoll pause`, `resume` and `log`. Each works on the state folder, or on another machine through the pilot's API.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use plimsoll_act::Site;
use plimsoll_http::Secret;
use plimsoll_pilot::{Action, Asker, Client, Entry};

use super::{say, who};
use crate::cli::output::{Cell, Format, FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The cluster file, on the machine that has its state
    #[arg(long, value_name = "FILE", required_unless_present = "pilot")]
    cluster: Option<PathBuf>,
    /// The pilot to ask, such as `https://pilot:9478`, from any other machine
    #[arg(long, value_name = "URL", conflicts_with = "cluster")]
    pilot: Option<String>,
    /// A file that holds the pilot's token, which may also be given in PLIMSOLL_TOKEN
    #[arg(long, value_name = "FILE", conflicts_with = "cluster")]
    token_file: Option<PathBuf>,
    /// The certificate of a private CA, in PEM
    #[arg(long, value_name = "FILE", conflicts_with = "cluster")]
    ca_file: Option<PathBuf>,
}

/// The token in a file, else in `PLIMSOLL_TOKEN`.
pub(crate) fn token(file: Option<&Path>) -> Result<Option<Secret>> {
    Ok(Secret::find(file, Some("PLIMSOLL_TOKEN").filter(|name| std::env::var_os(name).is_some()))?)
}

impl Target {
    fn client(&self) -> Result<Option<Client>> {
        let connect = |url| Client::new(url, token(self.token_file.as_deref())?, self.ca_file.as_deref());
        self.pilot.as_deref().map(connect).transpose()
    }

    /// It needs no hypervisor, and so no token of one. A typo in the cluster file must not keep anyone from pausing.
    fn sites(&self) -> Result<Vec<Site>> {
        let open = |path: PathBuf| {
            let (site, broken) = Site::open_salvaged(&path)?;
            broken.iter().for_each(|error| tracing::warn!("{error}; going on with {}", site.state_dir().display()));
            Ok(site)
        };
        Site::parts(self.cluster.as_deref().context("give --cluster or --pilot")?).into_iter().map(open).collect()
    }
}

#[derive(clap::Args)]
pub(crate) struct OrderArgs {
    /// Why, for the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl OrderArgs {
    pub(super) fn run(self, action: &Action) -> Result<()> {
        let asker = Asker { by: who(), reason: self.reason.unwrap_or_default() };
        if let Some(client) = self.target.client()? {
            say(&client.ask(action, &asker)?);
            return Ok(());
        }
        let sites = self.target.sites()?;
        for site in &sites {
            let whose = site.cluster().clusters().first().filter(|_| sites.len() > 1).map(|name| format!("{name}: "));
            say(&(whose.unwrap_or_default() + &action.order(site, &asker.signature()?)?));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct LogArgs {
    /// How many of the latest entries to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    last: usize,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: FormatArg,
}

impl LogArgs {
    pub(super) fn run(self) -> Result<()> {
        let (entries, zone) = match self.target.client()? {
            Some(client) => (client.log(self.last)?, TimeZone::get(&client.status()?.timezone)?),
            None => {
                let sites = self.target.sites()?;
                let mut entries =
                    sites.iter().map(|site| Entry::recent(site, self.last)).collect::<Result<Vec<_>, _>>()?.concat();
                if sites.len() > 1 {
                    entries.sort_by_key(|entry| std::cmp::Reverse(entry.time));
                    entries.truncate(self.last);
                }
                (entries, sites[0].cluster().zone())
            }
        };
        if self.format.format == Format::Table {
            for Entry { time, text, reason, by, .. } in entries.iter().rev() {
                let parts = [Some(text.clone()), reason.clone(), by.as_ref().map(|by| format!("By {by}."))];
                let parts: Vec<_> = parts.into_iter().flatten().collect();
                say(&format!("{}  {}", zone.to_datetime(*time).strftime("%F %T"), parts.join(" ")));
            }
            if entries.is_empty() {
                say("Nothing has been done yet.");
            }
            return Ok(());
        }
        let mut rows = Rows::stdout(self.format.format, &["time", "event", "text", "reason", "by"])?;
        for Entry { time, event, text, reason, by, .. } in entries.iter().rev() {
            rows.push(&[
                (*time).into(),
                event.to_string().into(),
                text.into(),
                Cell::from(reason.as_ref()),
                Cell::from(by.as_ref()),
            ])?;
        }
        Ok(rows.finish()?)
    }
}
