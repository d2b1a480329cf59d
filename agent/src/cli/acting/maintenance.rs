//! `plimsoll maintenance`: empties a host and keeps it empty, until the operator gives it back.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_act::{ApplyError, Homecoming, Resident, Session, Site, Vacancy};
use plimsoll_data::printable;
use plimsoll_site::PowerState;
use serde_json::{Value, json};

use super::request::RequestArgs;
use super::{roll, say, who};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    change: Change,
    /// How to print the result; with json, progress goes to stderr
    #[arg(long, global = true, value_enum, default_value = "table")]
    format: Voice,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Move all that can move off a host, say whether it is safe to reboot, and keep it empty until `exit`
    Enter {
        /// The host
        host: String,
        /// Only mark the host, and leave the moves to the pilot
        #[arg(long)]
        no_wait: bool,
        /// Empty it even if the cluster's quorum or storage needs it
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        request: RequestArgs,
    },
    /// Let a host take VMs, and be switched, again
    Exit {
        /// The host
        host: String,
        /// Wait until it is well, and bring back the guests that left it
        #[arg(long = "return")]
        refill: bool,
        #[command(flatten)]
        request: RequestArgs,
    },
    /// Take the hosts in turn: empty one, run a command or wait for you, wait until it is well, and refill it
    Roll(roll::Args),
}

/// Whether a person or a program reads the output.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Voice {
    Table,
    Json,
}

impl Voice {
    pub(super) fn say(self, line: &str) {
        match self {
            Self::Table => say(line),
            Self::Json => drop(writeln!(io::stderr(), "{}", printable(line))),
        }
    }

    pub(super) fn list(self, heading: &str, lines: impl IntoIterator<Item = String>) {
        for (index, line) in lines.into_iter().enumerate() {
            if index == 0 {
                self.say(&format!("{heading}:"));
            }
            self.say(&format!("  {line}"));
        }
    }

    pub(super) fn conclude(self, result: &Value) {
        if self == Self::Json {
            let _ = writeln!(io::stdout(), "{result:#}");
        }
    }
}

pub(super) fn with_reasons(guests: &[Resident]) -> impl Iterator<Item = String> {
    guests
        .iter()
        .map(|guest| format!("{}: {}", guest.name, guest.stays.as_deref().unwrap_or("its host does not answer")))
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        match self.change {
            Change::Enter { host, no_wait, force, request } => enter(&host, no_wait, force, &request, self.format),
            Change::Exit { host, refill: false, request } => exit(&host, &request, self.format),
            Change::Exit { host, request, .. } => exit_and_refill(&host, &request, self.format),
            Change::Roll(args) => args.run(self.format),
        }
    }
}

fn enter(host: &String, no_wait: bool, force: bool, args: &RequestArgs, voice: Voice) -> Result<()> {
    let site = Site::open(&Site::part_with(&args.cluster.cluster, host))?;
    if let Some(refusal) = (!force).then(|| site.may_enter_maintenance(host).err()).flatten() {
        voice.conclude(&json!({"host": host, "safe_to_reboot": false, "hazards": [refusal.to_string()]}));
        return Err(refusal.into());
    }
    if !no_wait {
        site.cluster().require_host(host).map_err(anyhow::Error::msg)?;
        site.may_move().with_context(|| format!("{host} was not put in maintenance"))?;
    }
    site.enter_maintenance(host, &who())?;
    voice.say(&format!("{host} is in maintenance until `plimsoll maintenance exit {host}`."));
    if no_wait {
        voice.conclude(&json!({"host": host, "safe_to_reboot": false}));
        return Ok(());
    }
    let vacate = || -> Result<Vacancy> {
        let report = |line: &str| voice.say(line);
        let mut session = take_turn(&site, &report)?;
        let loaded = args.basis.load(site.cluster())?;
        Ok(site.vacate(&mut session, host, args.basis.request(loaded.as_ref()))?)
    };
    let vacancy = vacate().with_context(|| format!("{host} is not known to be empty"))?;
    voice.conclude(&json!(vacancy));
    let Vacancy { state, staying, stopped, hazards, remedies, .. } = &vacancy;
    voice.list(&format!("These still run on {host}"), with_reasons(staying));
    voice.list("What would let more go", remedies.iter().cloned());
    if !stopped.is_empty() {
        voice.say(&format!("These are stopped, and cannot be started while {host} is down: {}.", stopped.join(", ")));
    }
    let hazards = hazards.join("; ");
    match (staying.len(), hazards.is_empty()) {
        _ if *state == PowerState::Asleep => voice.say(&format!("{host} is off, and stays off.")),
        (0, true) => voice.say(&format!("{host} is empty, and safe to reboot.")),
        (0, false) if force => voice.say(&format!("{host} is empty. If it goes down, {hazards}.")),
        (0, false) => bail!("{host} is empty, but not safe to reboot: {hazards}"),
        (left, true) => bail!("{host} is not empty: a reboot would stop {left} of its guests"),
        (left, false) => bail!("{host} is not safe to reboot: that would stop {left} of its guests, and {hazards}"),
    }
    Ok(())
}

fn exit(host: &str, args: &RequestArgs, voice: Voice) -> Result<()> {
    let site = Site::open_anyway(&Site::part_with(&args.cluster.cluster, host))?;
    let was_held = site.exit_maintenance(host, &who())?;
    let silence = site.silence(host);
    let done = if was_held { "is no longer in maintenance" } else { "was not in maintenance" };
    let answers = silence.as_ref().ok().map(Option::is_none);
    voice.conclude(&json!({"host": host, "was_in_maintenance": was_held, "answers": answers}));
    match silence {
        Ok(None) => voice.say(&format!("{host} {}.", if was_held { "is back in service" } else { done })),
        Ok(Some(why)) => bail!("{host} {done}, but it does not answer: {why}"),
        Err(error) => voice.say(&format!("{host} {done}. It is not known whether it is back: {error}.")),
    }
    Ok(())
}

fn exit_and_refill(host: &String, args: &RequestArgs, voice: Voice) -> Result<()> {
    let site = Site::open(&Site::part_with(&args.cluster.cluster, host))?;
    let report = |line: &str| voice.say(line);
    let loaded = args.basis.load(site.cluster())?;
    site.await_health(host, &report)?;
    let mut session = take_turn(&site, &report)?;
    let was_held = site.exit_maintenance(host, &who())?;
    let Homecoming { moved, away } = site.refill(&mut session, host, args.basis.request(loaded.as_ref()))?;
    voice.conclude(
        &json!({"host": host, "was_in_maintenance": was_held, "answers": true, "moved": moved, "away": away}),
    );
    voice.list("These could not return", with_reasons(&away));
    ensure!(away.is_empty(), "{host} is back in service, without {} of its guests", away.len());
    voice.say(&format!("{host} is back in service, with all the guests that left it."));
    Ok(())
}

fn take_turn<'a>(site: &'a Site, report: &'a dyn Fn(&str)) -> Result<Session<'a>, ApplyError> {
    let mut has_told = false;
    loop {
        match Session::open(site, report) {
            Err(ApplyError::Busy) if has_told => std::thread::sleep(Duration::from_millis(200)),
            Err(ApplyError::Busy) => report("waiting for another run to end"),
            session => return Ok(session?.by(&who())),
        }
        has_told = true;
    }
}
