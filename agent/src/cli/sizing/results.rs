//! What `size` prints: sentences for people, a row for each case as CSV, and everything as JSON.

use std::io::{self, Write};

use plimsoll_data::printable;
use plimsoll_pages::backtest::figures::assumed_watts;
use plimsoll_pages::sizing::{Choice, SizeReport, assumed, choices, doubt, total};
use plimsoll_plan::sizing::{Answer, Cause, Episode, Outcome, Saving, Scenario, Transfer};
use serde_json::{Value, json};

use crate::cli::output::{Cell, Format, Rows, stdout};
use crate::cli::titled::yes_or_no;

/// There is a report for each cluster.
pub(super) fn print(reports: &[SizeReport], format: Format) -> io::Result<()> {
    let out = &mut stdout();
    match (format, reports) {
        (Format::Json, [report]) => writeln!(out, "{:#}", json(report)),
        (Format::Json, _) => writeln!(out, "{:#}", json_of_all(reports)),
        (Format::Csv, _) => scenarios(reports, format),
        (Format::Table, [report]) => describe(out, report),
        (Format::Table, _) => {
            total(reports).iter().try_for_each(|sentence| writeln!(out, "{}", printable(sentence)))?;
            comparison(out, reports)?;
            reports.iter().try_for_each(|report| {
                writeln!(out, "\nCluster {}:", printable(report.case.name().unwrap_or_default()))?;
                describe(out, report)
            })
        }
    }
}

fn describe(out: &mut impl Write, report: &SizeReport) -> io::Result<()> {
    report.answer().iter().try_for_each(|sentence| writeln!(out, "{}", printable(sentence)))?;
    comparison(out, std::slice::from_ref(report))?;
    if report.scenarios.iter().any(|scenario| !scenario.changes.is_empty()) {
        writeln!(out)?;
        scenarios(std::slice::from_ref(report), Format::Table)?;
    }
    if report.is_undecided() {
        return Ok(());
    }
    writeln!(out)?;
    report.evidence().iter().try_for_each(|sentence| writeln!(out, "{}", printable(sentence)))?;
    writeln!(out, "{}", report.room().join(" "))?;
    assumed_watts(&report.case.cluster)
        .or(assumed_watts(&report.proposal.cluster))
        .map_or(Ok(()), |assumed| writeln!(out, "{assumed}"))
}

/// What each choice of a purchase costs.
fn comparison(out: &mut impl Write, reports: &[SizeReport]) -> io::Result<()> {
    if reports[0].purchase.is_none() {
        return Ok(());
    }
    writeln!(out)?;
    let mut rows = Rows::stdout(Format::Table, &["choice", "hosts", "kwh", "hardware", "licences", "energy", "total"])?;
    for Choice { name, bill, .. } in choices(reports) {
        match bill {
            Ok(bill) => {
                let amounts = [Some(bill.kwh), bill.hardware, bill.licences, bill.energy, bill.total];
                let amounts = amounts.map(|amount| Cell::number(amount.unwrap_or(f64::NAN), 0));
                rows.push(&Vec::from_iter([name.into(), bill.hosts.into()].into_iter().chain(amounts)))?;
            }
            Err(why) if reports.len() == 1 => tracing::warn!("{}", printable(&format!("{name}: {why}"))),
            Err(_) => {}
        }
    }
    rows.finish()
}

fn purchase(reports: &[SizeReport]) -> Value {
    let choice = |Choice { name, bill, is_proposed }| json!({ "name": name, "proposed": is_proposed, "cost": bill.as_ref().ok(), "error": bill.as_ref().err() });
    let years = reports[0].case.cluster.costs.years();
    reports[0]
        .purchase
        .map(|_| json!({ "years": years, "choices": Vec::from_iter(choices(reports).into_iter().map(choice)) }))
        .into()
}

fn scenarios(reports: &[SizeReport], format: Format) -> io::Result<()> {
    let report = &reports[0];
    let headers = [
        "case",
        "vms",
        "hosts_needed",
        "hosts_fixed",
        "unmet_percent",
        "kwh_saved",
        "money_saved",
        "co2_kg_saved",
        "cluster",
    ];
    // For people, a column of nothing but `unknown` is left out.
    let costs = &report.case.cluster.costs;
    let is_shown = |header: &str| match header {
        "cluster" => reports.len() > 1,
        _ if format != Format::Table => true,
        "hosts_fixed" => report.sizing.is_piloted,
        "money_saved" => report.proposal.saving.money.is_some(),
        "co2_kg_saved" => costs.co2_kg_per_kwh.is_some(),
        _ => true,
    };
    let mut rows = Rows::stdout(format, &headers.into_iter().filter(|header| is_shown(header)).collect::<Vec<_>>())?;
    let all = reports.iter().flat_map(|report| report.scenarios.iter().map(|scenario| (report.case.name(), scenario)));
    for (cluster, scenario @ Scenario { vms, result, .. }) in all {
        let name = assumed(scenario);
        let mut cells: Vec<Cell> = vec![(&name).into(), (*vms).into()];
        match result {
            Ok((sizing, saving)) => {
                cells.extend([sizing.answer().hosts.into(), sizing.fixed.hosts.into()]);
                cells.push(Cell::number(sizing.answer().check.later.unmet_percent, 4));
                let saved = [Some(saving.energy.kwh), saving.money, saving.energy.co2_kg];
                cells.extend(saved.map(|amount| Cell::number(amount.unwrap_or(f64::NAN), 0)));
            }
            Err(error) => tracing::warn!("{}", printable(&format!("with {name}, {error}"))),
        }
        cells.resize(headers.len() - 1, Cell::Unknown);
        cells.push(cluster.into());
        let shown = cells.into_iter().zip(headers).filter(|(_, header)| is_shown(header));
        rows.push(&shown.map(|(cell, _)| cell).collect::<Vec<_>>())?;
    }
    rows.finish()
}

/// Each cluster's own, and at the top what can be added up.
fn json_of_all(reports: &[SizeReport]) -> Value {
    let mut clusters: Vec<Value> = reports.iter().map(json).collect();
    let warnings = Vec::from_iter(reports[0].study.doubts().into_iter().map(doubt));
    let mut all = json!({ "answer": total(reports), "warnings": warnings, "purchase": purchase(reports) });
    all["undecided"] = reports.iter().any(SizeReport::is_undecided).into();
    all["saving"] = json!(reports.iter().map(|report| report.proposal.saving).reduce(Saving::and));
    for key in ["hosts_needed", "hosts_now", "vms"] {
        all[key] = clusters.iter().filter_map(|cluster| cluster[key].as_u64()).sum::<u64>().into();
    }
    for key in ["answer", "hosts", "retire", "moves", "stopped_guests", "no_failover"] {
        let lists = [&all].into_iter().chain(&clusters).filter_map(|one| one[key].as_array());
        all[key] = lists.flatten().cloned().collect();
    }
    clusters.iter_mut().zip(reports).for_each(|(cluster, report)| cluster["name"] = report.case.name().into());
    all["clusters"] = clusters.into();
    all
}

fn json(report: &SizeReport) -> Value {
    let SizeReport { case, sizing, proposal, .. } = report;
    let floor = &report.sizing.floor;
    let episode = |episode: &Episode| {
        let vms: Vec<Value> = episode.vms.iter().map(|(vm, cores)| json!({ "vm": vm, "cores": cores })).collect();
        json!({
            "time": case.grid.time(episode.indices.start),
            "minutes": episode.indices.len() as f64 * f64::from(case.grid.step_seconds()) / 60.0,
            "host": episode.host,
            "cores_short": episode.short,
            "vms": vms,
        })
    };
    let outcome = |outcome: &Outcome| {
        json!({
            "from": case.grid.time(outcome.indices.start),
            "until": case.grid.time(outcome.indices.end),
            "unmet_percent": outcome.unmet_percent,
            "moves": outcome.moves,
            "worst_episode": outcome.worst.as_ref().map(episode),
        })
    };
    let answer = |answer: &Answer| {
        let set_by = match answer.cause {
            Cause::Peak => "cpu",
            Cause::Memory => "memory",
            Cause::Held | Cause::Rule(_) => "rules",
            Cause::Unmet(_) => "bursts",
        };
        json!({
            "hosts": answer.hosts,
            "set_by": set_by,
            "earlier": outcome(&answer.check.earlier),
            "later": outcome(&answer.check.later),
            "unmet_percent_with_margin": answer.check.with_margin,
        })
    };
    let scenario = |scenario @ Scenario { vms, result, .. }: &Scenario| {
        let sizing = result.as_ref().ok().map(|(sizing, _)| sizing);
        json!({
            "case": assumed(scenario),
            "vms": vms,
            "hosts_needed": sizing.map(|sizing| sizing.answer().hosts),
            "hosts_fixed": sizing.map(|sizing| sizing.fixed.hosts),
            "saving": result.as_ref().ok().map(|(_, saving)| saving),
            "error": result.as_ref().err().map(ToString::to_string),
        })
    };
    json!({
        "hosts_needed": sizing.answer().hosts,
        "hosts_now": case.cluster.hosts.len(),
        "undecided": report.is_undecided(),
        "spare_hosts": case.cluster.spare_hosts,
        "vms": case.cluster.vms.len(),
        "limit_percent": report.request.limit_percent,
        "answer": report.answer(),
        "peak": { "time": case.grid.time(floor.peak_at), "cores": floor.peak },
        "fixed": answer(&sizing.fixed),
        "pilot": sizing.piloted.as_ref().map(answer),
        "proposed": outcome(&proposal.outcome),
        "trust_until": proposal.trusted_until,
        "hosts_for_a_year": proposal.hosts_for_a_year,
        "purchase": purchase(std::slice::from_ref(report)),
        "storage": proposal.storage,
        "hosts": proposal.hosts,
        "retire": proposal.retire,
        "moves": proposal.moves,
        "stopped_guests": proposal.rehoused,
        "no_failover": proposal.unprotected,
        "must_stay": floor.held.iter().map(|(host, _)| host).collect::<Vec<_>>(),
        "saving": proposal.saving,
        "sleeping": proposal.sleeping,
        "costs": case.cluster.costs,
        "failure": proposal.failure,
        "room": proposal.room,
        "cases": report.scenarios.iter().map(scenario).collect::<Vec<_>>(),
        "warnings": case.doubts.iter().map(doubt).collect::<Vec<_>>(),
    })
}

pub(super) fn write_moves<'a>(out: impl Write, moves: impl Iterator<Item = &'a Transfer>) -> io::Result<()> {
    let mut rows = Rows::new(out, Format::Csv, &["vm", "id", "from", "to", "stopped"])?;
    for Transfer { vm, id, from, to, stopped } in moves {
        rows.push(&[vm.into(), id.into(), from.into(), to.into(), yes_or_no(*stopped)])?;
    }
    rows.finish()
}
