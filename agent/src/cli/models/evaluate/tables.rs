//! Prints the scores.

use std::io::{self, Write};

use plimsoll_model::evaluate::{Band, Forecasts, Losses, Risks, Verdict};

use crate::cli::output::{Cell, Format};
use crate::cli::titled::{print, yes_or_no};

const LOSSES: [&str; 8] =
    ["method", "minutes", "error", "error_ratio", "quantile_loss", "quantile_ratio", "coverage", "forecasts"];

fn minutes(minutes: f64) -> Cell<'static> {
    Cell::number(minutes, if minutes.fract() == 0.0 { 0 } else { 2 })
}

fn losses(name: &'static str, ahead: f64, losses: Losses, baseline: Losses) -> [Cell<'static>; 8] {
    [
        name.into(),
        minutes(ahead),
        Cell::number(losses.error(), 5),
        Cell::number(losses.error() / baseline.error(), 3),
        Cell::number(losses.quantile_loss(), 5),
        Cell::number(losses.quantile_loss() / baseline.quantile_loss(), 3),
        Cell::number(losses.coverage(), 3),
        losses.cases().into(),
    ]
}

pub(super) fn forecasts(format: Format, all: &Forecasts) -> io::Result<()> {
    let rows = all.steps().flat_map(|(step, ahead)| {
        let baseline = all.entrants[0].scores.total(step);
        all.entrants.iter().map(move |entrant| losses(entrant.name, ahead, entrant.scores.total(step), baseline))
    });
    let title = "Forecasts: losses in cores and as a ratio to the last value's; coverage should be 0.95";
    print(format, title, LOSSES, rows)
}

pub(super) fn vms(format: Format, all: &Forecasts) -> io::Result<()> {
    let each = all.vms.iter().enumerate().flat_map(|vm| all.steps().map(move |step| (vm, step)));
    let rows = each.flat_map(|((at, &vm), (step, ahead))| {
        all.entrants.iter().map(move |entrant| {
            let cells = losses(entrant.name, ahead, entrant.scores.0[at][step], all.entrants[0].scores.0[at][step]);
            with_first(all.trace.label(vm).into(), cells)
        })
    });
    print(format, "Forecasts of each VM", with_first("vm", LOSSES), rows)
}

fn with_first<T>(first: T, [a, b, c, d, e, f, g, h]: [T; 8]) -> [T; 9] {
    [first, a, b, c, d, e, f, g, h]
}

/// The mean risk, and the share that overflowed.
fn said_and_seen(band: &Band) -> [Cell<'static>; 2] {
    [band.expected, band.overflows as f64].map(|sum| Cell::number(sum / band.cases as f64, 4))
}

pub(super) fn risk(format: Format, risks: &Risks) -> io::Result<()> {
    let entrants = risks.entrants();
    let rows = entrants.iter().map(|entrant| {
        let brier = entrant.scores.brier();
        let total = entrant.scores.total();
        let [said, seen] = said_and_seen(&total);
        let off = entrant.scores.bands().filter(|band| band.is_off() == Some(true)).count();
        let ratio = Cell::number(brier / entrants[0].scores.brier(), 3);
        [entrant.name.into(), Cell::number(brier, 5), ratio, said, seen, off.into(), total.cases.into()]
    });
    let headers = ["method", "brier", "brier_ratio", "said", "seen", "bands_off", "risks"];
    print(format, "Risk of overflow: the Brier score, and its ratio to that of past rises", headers, rows)
}

pub(super) fn bands(format: Format, risks: &Risks) -> io::Result<()> {
    let entrants = risks.entrants();
    let each = entrants.iter().flat_map(|entrant| entrant.scores.bands().map(move |band| (entrant.name, band)));
    let rows = each.map(|(name, band)| {
        let [said, seen] = said_and_seen(band);
        let [low, high] = [band.low, band.high].map(|edge| Cell::number(edge, 2));
        [name.into(), low, high, band.cases.into(), said, seen, band.is_off().map(yes_or_no).into()]
    });
    let title =
        "Risk said against overflows seen: a band is off beyond a factor of 1.5, and unknown under 50 overflows";
    print(format, title, ["method", "low", "high", "risks", "said", "seen", "off"], rows)
}

pub(super) fn verdict(format: Format, verdict: &Verdict) -> io::Result<()> {
    let rows = verdict.contests.iter().map(|contest| {
        let vms = contest.vms.map(|(won, all)| Cell::number(won as f64 / all as f64, 2));
        [
            contest.measure.into(),
            minutes(contest.minutes),
            contest.model.0.into(),
            contest.rule.0.into(),
            Cell::number(contest.model.1 / contest.rule.1, 3),
            contest.winner().into(),
            vms.unwrap_or(if format == Format::Table { "".into() } else { Cell::Unknown }),
        ]
    });
    let headers = ["measure", "minutes", "model", "best_rule", "ratio", "winner", "share_of_vms_lost"];
    print(format, "The model against the best simple rule", headers, rows)
}

/// Under the tables, or on stderr where stdout is for a program.
pub(super) fn sentences(format: Format, sentences: &[String]) -> io::Result<()> {
    for sentence in sentences {
        if format == Format::Table {
            writeln!(crate::cli::output::stdout(), "{sentence}")?;
        } else {
            tracing::info!("{sentence}");
        }
    }
    Ok(())
}
