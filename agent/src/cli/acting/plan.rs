//! `plimsoll plan`: prints what Plimsoll would do to the live cluster, and saves it for `apply`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use plimsoll_act::{HostView, Plan, Request, Source, Step, percent};
use plimsoll_data::printable;
use plimsoll_site::PowerState;

use super::request::RequestArgs;
use crate::cli::output::{Cell, Format, FormatArg, Rows};
use crate::cli::survey::SightArgs;

#[derive(clap::Args)]
#[command(mut_arg("offline", |flag| flag.requires("trace")))]
pub(crate) struct Args {
    /// Save the plan here, for `plimsoll apply`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Empty this host for maintenance, and switch nothing off
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    drain: Vec<String>,
    /// Pack onto so many hosts now, and switch nothing off; no host needs a [host.power]
    #[arg(long, value_name = "N", conflicts_with = "drain", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    #[command(flatten)]
    sight: SightArgs,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    request: RequestArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let look = self.sight.look(&self.request.cluster.cluster, Source::Hypervisor)?;
        let loaded = self.request.basis.load(look.cluster())?;
        let request = Request { drain: &self.drain, keep: self.keep, ..self.request.basis.request(loaded.as_ref()) };
        let plan = look.plan(request)?;
        let blocked = plan.hosts.iter().find(|host| self.drain.contains(&host.name) && !plan.empties(host));
        if let (Some(path), None) = (&self.output, blocked) {
            plan.save(path)?;
        }
        let out = &mut io::stdout().lock();
        let printed = match self.format.format {
            Format::Table => describe(out, &plan),
            Format::Csv => list(out, &plan),
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&plan)?),
        };
        if self.format.format == Format::Csv {
            plan.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        }
        match (blocked, self.output) {
            (Some(host), _) => bail!("{} cannot be drained, so no plan is saved", host.name),
            _ if plan.steps.is_empty() || self.sight.offline => {}
            (_, Some(path)) => eprintln!("\nNothing has changed yet. To go ahead: plimsoll apply {}", path.display()),
            (_, None) => eprintln!("\nNothing has changed. To apply a plan, save it with -o FILE."),
        }
        Ok(printed?)
    }
}

fn describe(out: &mut impl Write, plan: &Plan) -> io::Result<()> {
    let mut rows = Rows::new(&mut *out, Format::Table, &["host", "state", "VMs", "risk now", "after"])?;
    for host in &plan.hosts {
        let ends_on = plan.steps.iter().fold(host.state != PowerState::Asleep, |on, step| match step {
            Step::Wake { host: name, .. } | Step::Sleep { host: name, .. } if *name == host.name => {
                matches!(step, Step::Wake { .. })
            }
            _ => on,
        });
        let risk = |on, risk| if on { percent(risk).into() } else { Cell::from("off") };
        let vms = Cell::from((host.state != PowerState::Unknown).then_some(host.vms.len()));
        let now = risk(host.state != PowerState::Asleep, host.risk.before);
        rows.push(&[(&host.name).into(), host.state.to_string().into(), vms, now, risk(ends_on, host.risk.after)])?;
    }
    rows.finish()?;

    let limit = percent(Some(plan.risk_limit));
    if plan.steps.is_empty() {
        writeln!(out, "\nNothing to do at a risk limit of {limit}.")?;
    }
    section(out, &format!("Steps, at a risk limit of {limit}"), numbered(&plan.steps, 0))?;
    section(out, "Problems", plan.problems.iter().cloned().map(String::from))?;
    section(out, "Staying put", plan.hosts.iter().flat_map(staying))?;
    section(out, "Notes", plan.notes.iter().cloned())
}

/// A line for each reason that holds some of a host's guests.
fn staying(host: &HostView) -> impl Iterator<Item = String> {
    let mut held = BTreeMap::<&str, Vec<&str>>::new();
    for (vm, reason) in host.vms.iter().filter_map(|vm| Some((&vm.name, vm.stays.as_ref()?))) {
        held.entry(reason).or_default().push(vm);
    }
    held.into_iter().map(|(reason, vms)| format!("{} on {}: {reason}", vms.join(", "), host.name))
}

/// The steps after the first `done`.
pub(super) fn numbered(steps: &[Step], done: usize) -> impl Iterator<Item = String> {
    steps.iter().zip(1..).skip(done).map(|(step, number)| format!("{number}. {step}"))
}

/// A heading and its lines, if there are any.
pub(super) fn section(out: &mut impl Write, heading: &str, lines: impl Iterator<Item = String>) -> io::Result<()> {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(out, "\n{}:", printable(heading))?;
        }
        writeln!(out, "  {}", printable(&line))?;
    }
    Ok(())
}

fn list(out: &mut impl Write, plan: &Plan) -> io::Result<()> {
    let mut rows = Rows::new(out, Format::Csv, &["action", "vm", "id", "host", "to", "reason"])?;
    for step in &plan.steps {
        let (route, host, reason) = match step {
            Step::Wake { host, reason, .. } | Step::Sleep { host, reason, .. } => (None, host, reason),
            Step::Move { route, reason, .. } => (Some(route), &route.from, reason),
        };
        let [vm, id, to] =
            route.map_or([None; 3], |route| [&route.name, &route.vm, &route.to].map(Some)).map(Cell::from);
        rows.push(&[step.action().into(), vm, id, host.into(), to, reason.into()])?;
    }
    rows.finish()
}
