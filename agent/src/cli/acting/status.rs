//! `plimsoll status --cluster`: the console's first page, in a terminal.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll_act::percent;
use plimsoll_data::printable;
use plimsoll_pilot::status::{HostStatus, Status};

use super::plan::{numbered, section};
use crate::cli::output::{Cell, Format, Rows, stdout};

/// Of several clusters, JSON is a list, and CSV has all their hosts.
pub(crate) fn print(clusters: &[Status], format: Format) -> Result<()> {
    let out = &mut stdout();
    match (format, clusters) {
        (Format::Json, [status]) => writeln!(out, "{}", serde_json::to_string_pretty(status)?)?,
        (Format::Json, _) => writeln!(out, "{}", serde_json::to_string_pretty(clusters)?)?,
        (Format::Csv, _) => hosts(out, clusters.iter().flat_map(|status| &status.hosts), format)?,
        (Format::Table, [status]) => describe(out, status)?,
        (Format::Table, _) => {
            for status in clusters {
                write!(out, "{}: ", printable(&status.cluster))?;
                describe(out, status)?;
                writeln!(out)?;
            }
        }
    }
    Ok(())
}

fn describe(out: &mut impl Write, status: &Status) -> io::Result<()> {
    writeln!(out, "{}", printable(&status.headline))?;
    if let Some(console) = &status.console {
        writeln!(out, "{} Its console is at {}/", status.conduct(), printable(console))?;
    }
    if let Some(roll) = &status.roll {
        writeln!(out, "{}", printable(&roll.summary))?;
    }
    if let Some(reserve) = status.reserve.as_ref().filter(|it| it.spare_hosts > 0 && it.lack.is_none()) {
        let memory = reserve.memory_gib.map(|gib| format!("{} GiB and ", gib.floor())).unwrap_or_default();
        writeln!(
            out,
            "N+{} holds, with room for {memory}{} cores above the present load.",
            reserve.spare_hosts,
            reserve.cores.floor()
        )?;
        if let Some(names) = plimsoll_data::some_of(reserve.exempt.values().flatten().map(String::as_str)) {
            writeln!(out, "But {} can run on one host only.", printable(&names))?;
        }
    }
    writeln!(out)?;
    hosts(out, status.hosts.iter(), Format::Table)?;
    section(
        out,
        "Attention",
        status.attention.iter().map(|notice| {
            format!("{}. {} {}", notice.title, notice.detail, notice.more.join(" ")).trim_end().to_owned()
        }),
    )?;
    match (&status.plan, status.planned) {
        (Some(plan), _) => {
            let heading = format!("The plan of {} ({})", status.clock(plan.made), plan.stage.words());
            section(out, &heading, numbered(&plan.steps, 0))?;
        }
        (None, Some(made)) => writeln!(out, "\nThe plan of {} has nothing to do.", status.clock(made))?,
        (None, None) => {}
    }
    let saved = &status.saved;
    if let Some(since) = saved.since.filter(|_| saved.host_hours > 0.0) {
        let energy = saved.energy().map(|energy| format!(", {}", printable(&energy))).unwrap_or_default();
        writeln!(out, "\nSaved since {}: {:.1} host-hours{energy}.", status.clock(since), saved.host_hours)?;
    }
    Ok(())
}

fn hosts<'a>(out: &mut impl Write, hosts: impl Iterator<Item = &'a HostStatus>, format: Format) -> io::Result<()> {
    let headers = ["host", "state", "vms", "demand", "cores", "allocated_gib", "memory_gib", "risk", "why"];
    let mut rows = Rows::new(out, format, &headers)?;
    let number = |value: Option<f64>| Cell::number(value.unwrap_or(f64::NAN), 1);
    for host in hosts {
        let risk = match format {
            Format::Table if host.is_switched_off => "off".into(),
            Format::Table => percent(host.risk).into(),
            _ => Cell::number(host.risk.map_or(f32::NAN, |risk| risk.get()), 4),
        };
        rows.push(&[
            (&host.name).into(),
            host.state.to_string().into(),
            host.vms.into(),
            number(host.demand_cores.map(f64::from)),
            number(Some(host.cores)),
            number(host.allocated_gib),
            number(host.memory_gib),
            risk,
            (&host.why).into(),
        ])?;
    }
    rows.finish()
}
