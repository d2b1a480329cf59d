//! `plimsoll why`: whether a VM or a host was short of CPU at some time, and because of whom.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::Site;
use plimsoll_data::{Cluster, printable};
use plimsoll_pages::wording::lasting;
use plimsoll_pilot::why::{Answer, Episode, Past};

use crate::cli::input::{ReadArgs, Time};
use crate::cli::output::{Cell, Format, FormatArg, Rows, stdout};

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  plimsoll why db-1 --at \"2026-03-01 08:10\" --cluster live.toml
  plimsoll why --cluster live.toml                                  the week's episodes
  plimsoll why db-1 --at 08:10 --trace trace.csv.gz --cluster cluster.toml")]
pub(crate) struct Args {
    /// A VM, by name or id, or a host
    #[arg(value_name = "VM-OR-HOST")]
    subject: Option<String>,
    /// The time to explain, in the cluster's zone; 08:10 is the last such time [default: list the week's episodes]
    #[arg(long, value_name = "TIME", requires = "subject", value_parser = when)]
    at: Option<When>,
    /// The cluster file: its hosts' sizes, and its pilot's history and log
    #[arg(long, value_name = "FILE", required_unless_present = "trace")]
    cluster: Option<PathBuf>,
    /// A history to use in place of the pilot's
    #[arg(long, value_name = "TRACE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Clone, Copy)]
enum When {
    Dated(Time),
    Clock(jiff::civil::Time),
}

fn when(text: &str) -> Result<When, &'static str> {
    let clock = || jiff::civil::Time::strptime("%H:%M", text).ok().or(text.parse().ok()).map(When::Clock);
    text.parse().map(When::Dated).or_else(|expected| clock().ok_or(expected))
}

impl When {
    /// `end` is that of the history.
    fn before(self, end: Timestamp, cluster: &Cluster) -> Result<Timestamp> {
        let zone = cluster.zone();
        match self {
            Self::Dated(time) => time.in_zone(&zone),
            Self::Clock(clock) => {
                let today = zone.to_datetime(end);
                let day = if clock <= today.time() { today.date() } else { today.date().yesterday()? };
                Ok(zone.to_timestamp(day.to_datetime(clock))?)
            }
        }
    }
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let mut cluster = self.cluster.as_deref().map(plimsoll_drivers::load).transpose()?.unwrap_or_default();
        cluster.timezone = Some(self.read.zone(Some(&cluster)));
        let trace = self
            .trace
            .as_ref()
            .map(|trace| self.read.load(trace, self.cluster.as_ref().map(|_| &cluster)))
            .transpose()?;
        let end =
            trace.as_ref().map_or(Timestamp::now(), |trace| trace.grid().time(trace.grid().len().saturating_sub(1)));
        let at = self.at.map(|at| at.before(end, &cluster)).transpose()?;
        let span = at.map_or(end - WEEK..=end, |at| at..=at);
        let stored = |part: PathBuf| {
            let site = Site::open_anyway(&part)?;
            let past = Past::stored(&site, &span)?;
            at.into_iter().try_fold(past, |past, at| past.with_log(&site, at))
        };
        let pasts = match trace {
            Some(trace) => vec![Past::of_trace(trace, cluster.clone())],
            None => Site::parts(self.cluster.as_deref().context("give --cluster or --trace")?)
                .into_iter()
                .map(stored)
                .collect::<Result<_>>()?,
        };
        let Some(word) = &self.subject else {
            return list(
                pasts.iter().flat_map(|past| past.episodes(*span.start(), None)).collect(),
                &pasts,
                *span.start(),
                self.format.format,
            );
        };
        let knower = pasts.iter().find(|past| past.subject(word).is_ok()).unwrap_or(&pasts[0]);
        let subject = knower.subject(word)?;
        match at {
            Some(at) => tell(&knower.explain(&subject, at), self.format.format),
            None => list(knower.episodes(*span.start(), Some(&subject)), &pasts, *span.start(), self.format.format),
        }
    }
}

fn tell(answer: &Answer, format: Format) -> Result<()> {
    let out = &mut stdout();
    match format {
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(answer)?)?,
        Format::Table => {
            let paragraphs = [std::slice::from_ref(&answer.headline), &answer.findings, &answer.pilot];
            let lines = |lines: &[String]| Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n");
            writeln!(
                out,
                "{}",
                Vec::from_iter(paragraphs.into_iter().filter(|it| !it.is_empty()).map(lines)).join("\n\n")
            )?;
        }
        Format::Csv => {
            eprintln!("{}", printable(&answer.headline));
            let mut rows = Rows::new(
                out,
                format,
                &["vm", "id", "demand_cores", "before_cores", "ready_percent", "pressure_percent"],
            )?;
            for vm in answer.scene.iter().flat_map(|scene| &scene.guests) {
                let [demand, before, ready, pressure] =
                    [vm.demand_cores, vm.before_cores, vm.ready_percent, vm.pressure_percent].map(number);
                rows.push(&[(&vm.name).into(), (&vm.id).into(), demand, before, ready, pressure])?;
            }
            rows.finish()?;
        }
    }
    Ok(())
}

fn number(value: Option<f32>) -> Cell<'static> {
    Cell::number(value.unwrap_or(f32::NAN), 2)
}

fn list(episodes: Vec<Episode>, pasts: &[Past], from: Timestamp, format: Format) -> Result<()> {
    if episodes.is_empty() && format == Format::Table {
        let measured = pasts.iter().map(|past| past.measured_seconds(from)).fold(0.0, f64::max);
        let said = match plimsoll_data::some_of(pasts.iter().flat_map(Past::untold)) {
            Some(vms) => format!(
                "That was not measured for {}: it takes their CPU Ready, or their hosts in the file of --cluster.",
                printable(&vms)
            ),
            None if measured > 0.0 => {
                format!("There was no CPU contention in what was measured of the last week: {}.", lasting(measured))
            }
            None => {
                "That was not measured: no pilot has stored history of the last week. --trace takes an imported one."
                    .into()
            }
        };
        return Ok(writeln!(stdout(), "{said}")?);
    }
    let headers = ["from", "minutes", "host", "load_percent", "used_most", "waited_longest", "worst_at"];
    let mut rows = Rows::stdout(format, &headers)?;
    let time = |time: Timestamp| match format {
        Format::Table => Cell::from(pasts[0].zone().to_datetime(time).strftime("%F %R").to_string()),
        _ => time.into(),
    };
    for Episode { from, until, worst } in &episodes {
        rows.push(&[
            time(*from),
            until.duration_since(*from).as_mins().max(1).into(),
            (&worst.host).into(),
            Cell::number(worst.fullness().map_or(f32::NAN, |share| 100.0 * share), 0),
            worst.guests.first().map(|vm| &vm.name).into(),
            worst.sufferer().map(|vm| &vm.name).into(),
            time(worst.time),
        ])?;
    }
    Ok(rows.finish()?)
}
