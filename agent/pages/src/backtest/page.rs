//! The backtest's page: what there is to save, what the chosen policy did, and how its rivals compare.

use maud::{Markup, html};
use plimsoll_plan::{Policy, Score};

use super::BacktestReport;
use super::figures::{self, label};
use crate::wording::rough;
use crate::{Axis, Chart, Ink, Row, Tile, Trend, answer, fold, grid, section, table, tiles};

/// Smaller percentages of unmet demand, and of risk, are drawn at these.
const LEAST_UNMET: f64 = 0.001;
const LEAST_RISK: f64 = 0.01;
/// The first so many prices are those of energy. A sleeping host costs the others all the same.
const ENERGY_PRICES: usize = 4;

impl BacktestReport<'_> {
    /// The whole page.
    #[must_use]
    pub fn page(&self) -> String {
        let (replay, scores) = (self.replay, self.scores);
        let subject = &scores[0];
        let rows = &scores[..self.rows];
        let hosts = replay.fleet.hosts.len();
        let zone = self.cluster.zone();
        let day = |index| zone.to_datetime(self.grid.time(index)).strftime("%-d %b %Y %H:%M").to_string();
        let first = day(replay.scored.start - 1);
        let last = day(replay.scored.end - 1);
        let vms = replay.fleet.guests.len();
        let title = format!("{:.1} of {hosts} hosts on", subject.hosts());
        let subtitle = format!("A backtest of {vms} VMs in {}, from {first} to {last}", self.source);
        let body = html! {
            (answer(&self.answer()))
            (headline(rows))
            (section("Hosts and demand", &replay.needs.to_string(), &over_time(self, rows)))
            (section("Policies compared", COMPARISON, &html! {
                div.dense { (scores_table(rows, subject)) }
                (grid([html! { (frontier(scores)) }].into_iter().chain(reliability(rows))))
                @if scores.len() > rows.len() {
                    (fold("Every setting", &scores_table(&by_policy(scores).concat(), subject)))
                }
                @if subject.settings.policy.states_risk() { (fold("Stated risk, in numbers", &bands_table(subject))) }
            }))
            (section("What this rests on", "", &assumptions(self, subject)))
        };
        crate::page(&title, &subtitle, &body)
    }
}

const COMPARISON: &str = "All obey the same rules. Unmet demand is the share of CPU demand that found no core, and \
    overflow the share of their time on that hosts had more demand than cores.";

fn ink(policy: &dyn Policy) -> Ink {
    match policy.name() {
        "risk" => Ink::Blue,
        "history" => Ink::Orange,
        "static" => Ink::Green,
        "threshold" => Ink::Red,
        "n-sigma" => Ink::Purple,
        "balance" => Ink::Sky,
        "oracle" => Ink::Black,
        _ => Ink::Grey,
    }
}

fn headline(rows: &[Score]) -> Markup {
    let subject = &rows[0];
    let rivals = || rows[1..].iter().filter(|score| matches!(score.settings.policy.name(), "history" | "static"));
    let tile = |name: &str, figure: &dyn Fn(&Score) -> String| {
        let others: Vec<_> = rivals().map(|rival| format!("{}: {}", rival.settings.policy, figure(rival))).collect();
        Tile { label: name.to_owned(), value: figure(subject), note: others.join(" · ") }
    };
    tiles(&[
        tile("Hosts on", &|score| format!("{:.1}", score.hosts())),
        tile("Energy saved against all on", &|score| format!("{:.0} %", score.saved_percent())),
        tile("Unmet demand", &|score| format!("{:.3}\u{a0}%", score.unmet_percent())),
        tile("Moves a day, once packed", &|score| rough(score.later_moves_per_day())),
    ])
}

fn over_time(report: &BacktestReport<'_>, rows: &[Score]) -> Markup {
    let replay = report.replay;
    let times = || replay.scored.clone().map(|index| report.grid.time(index).as_second() as f64);
    let span = times().next().unwrap_or_default()..times().next_back().unwrap_or_default();
    let chart = |caption: &str| Trend::new(caption, &report.cluster.zone(), span.clone());
    let hosts = &replay.fleet.hosts;
    let host_cores = hosts.iter().map(|host| host.cores).sum::<f64>() / hosts.len() as f64;
    let demand = times().zip(&replay.demand).map(|(time, &cores)| (time, f64::from(cores) / host_cores));
    let mut on =
        chart("Hosts on").area(&format!("demand, in hosts of {host_cores:.0} cores"), "past", &Vec::from_iter(demand));
    let shown = rows[1..].iter().filter(|score| matches!(score.settings.policy.name(), "history" | "static"));
    for score in shown.rev().chain(&rows[..1]) {
        let policy = &*score.settings.policy;
        let class = match policy.name() {
            "history" => "wait",
            "static" => "room",
            _ => "load",
        };
        let hosts = times().zip(score.hosts_on.iter().copied().map(f64::from));
        on = on.steps(&policy.to_string(), class, &Vec::from_iter(hosts));
    }
    let caption = format!("Cores of demand that found none under “{}”", rows[0].settings.policy);
    let unmet = times().zip(rows[0].unmet.iter().copied().map(f64::from));
    let unmet = chart(&caption).steps("", "short", &Vec::from_iter(unmet));
    html! { div.tall { (on) } (unmet) }
}

fn scores_table(scores: &[Score], subject: &Score) -> Markup {
    let columns = figures::columns(scores);
    let header: Vec<&str> = std::iter::once("Policy").chain(columns.iter().map(|column| column.title)).collect();
    let row = |score: &Score| Row {
        cells: std::iter::once(label(score))
            .chain(columns.iter().map(|column| {
                column.of(score).map_or_else(|| "unknown".into(), |value| format!("{value:.0$}", column.decimals))
            }))
            .collect(),
        marked: score.settings == subject.settings,
    };
    table(&header, scores.iter().map(row))
}

/// The scores of each kind of policy, in the order of their setting.
fn by_policy(scores: &[Score]) -> Vec<Vec<Score>> {
    let mut groups: Vec<Vec<Score>> = Vec::new();
    for score in scores {
        match groups.iter_mut().find(|group| group[0].settings.policy.name() == score.settings.policy.name()) {
            Some(group) => group.push(score.clone()),
            None => groups.push(vec![score.clone()]),
        }
    }
    let value = |score: &Score| score.settings.setting().unwrap_or(0.0);
    groups.iter_mut().for_each(|group| group.sort_by(|a, b| value(a).total_cmp(&value(b))));
    groups
}

fn frontier(scores: &[Score]) -> Chart {
    let caption = "Hosts against unmet demand at each setting: lower left is better";
    let mut chart = Chart::new(caption, Axis::linear("hosts on"), Axis::log("unmet demand, %", LEAST_UNMET)).small();
    for group in by_policy(scores).iter().rev() {
        let policy = &*group[0].settings.policy;
        let points = || group.iter().map(|score| (score.hosts(), score.unmet_percent()));
        let is_named = !policy.name().starts_with("CloudSim");
        let name = if policy.name() == "paper" {
            "paper, CloudSim"
        } else if is_named {
            policy.name()
        } else {
            ""
        };
        chart = chart.line("", ink(policy), points()).scatter(name, ink(policy), points());
    }
    chart
}

/// Each band that has forecasts: their number, and their mean risk and share of overflows in percent.
fn bands(score: &Score) -> impl Iterator<Item = (u64, f64, f64)> {
    score.reliability.iter().filter(|band| band.forecasts > 0).map(|band| {
        let percent = 100.0 / band.forecasts as f64;
        (band.forecasts, band.expected * percent, band.happened as f64 * percent)
    })
}

fn reliability(rows: &[Score]) -> Option<Markup> {
    let caption = "Stated risk against overflows within 15 minutes: below the line is safe";
    let axis = |title| Axis::log(title, LEAST_RISK).ending_at(100.0);
    let diagonal = [(LEAST_RISK, LEAST_RISK), (100.0, 100.0)];
    let mut chart = Chart::new(caption, axis("stated, %"), axis("happened, %")).small().line("", Ink::Grey, diagonal);
    let shown = rows[1..].iter().filter(|score| score.settings.policy.name() == "history");
    for score in shown.chain(&rows[..1]) {
        let policy = &*score.settings.policy;
        let points = || bands(score).map(|(_, said, happened)| (said, happened));
        chart = chart.line("", ink(policy), points()).scatter(&policy.to_string(), ink(policy), points());
    }
    rows[0].settings.policy.states_risk().then(|| html! { (chart) })
}

fn bands_table(score: &Score) -> Markup {
    let row = |(count, said, happened): (u64, f64, f64)| {
        vec![format!("{said:.2}"), format!("{happened:.2}"), count.to_string()]
    };
    table(&["Mean stated risk, %", "Overflowed, %", "Forecasts"], bands(score).map(row))
}

fn assumptions(report: &BacktestReport<'_>, subject: &Score) -> Markup {
    let replay = report.replay;
    let settings = &subject.settings;
    let boot_minutes = replay.fleet.hosts.iter().map(|host| host.boot_minutes).fold(0.0, f64::max);
    let notes = figures::problems(subject)
        .into_iter()
        .chain(figures::blockers(subject))
        .chain([figures::energy(subject, report.cluster)]);
    html! {
        @for note in notes { p { (note.replace('`', "")) } }
        @for doubt in report.doubts { p { "Note: " (doubt) "." } }
        div.words { (table(&["Assumption", "Value"], crate::sizing::prices(report.cluster).into_iter().take(ENERGY_PRICES).map(Vec::from))) }
        p {
            "A year is taken to be like these days. This is a simulation: each of " (subject.plans) " plans saw only the samples before it, and a move \
            changed no VM's load. A move took "
            @if let Some(minutes) = settings.move_minutes { (minutes) " minutes" }
            @else { "what its memory needs at " (report.cluster.rules.migration_gbit) " Gbit/s" }
            ", and a host up to " (boot_minutes)
            " minutes to boot. "
            @if report.scores.iter().any(|score| score.settings.policy.needs_models()) {
                @if report.refitted { "The models were fitted again as the replay went on." }
                @else { "The models were fitted once, before the replay." }
            }
        }
    }
}
