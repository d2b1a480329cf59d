//! The page of `size`. Its first sheet has the answer, the savings and the history; the evidence and the moves follow.

use maud::{Markup, html};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::evidence::Doubt::{Coarse, Gaps, Old, Saturated};
use plimsoll_data::evidence::highest;
use plimsoll_plan::sizing::{Answer, Doubt, HostUse, Outcome, Purchase, Scenario, YearOfHosts};

use super::{SizeReport, assumed, doubt, prices, purchase, total};
use crate::wording::{self, co2, counted, listed, money, percent, rough, whole};
use crate::{Row, Tile, Trend, answer, section, table, tiles};

/// A chart has at most this many points, each the highest of the samples that it stands for.
const POINTS: usize = 1000;

/// The whole page, for one cluster or several.
#[must_use]
pub fn page(reports: &[SizeReport]) -> String {
    let sum = |of: fn(&SizeReport) -> usize| reports.iter().map(of).sum::<usize>();
    let needed = sum(|it| it.needed());
    let title = match (sum(|it| if it.is_undecided() { 0 } else { it.bought() }), sum(|it| it.proposal.retire.len())) {
        _ if reports.iter().all(SizeReport::is_undecided) => "This history is too coarse to tell".into(),
        (0, 0) => format!("All {} are needed", counted(needed, "host")),
        (0, retired) => format!("{needed} of {} hosts are enough", needed + retired),
        _ if reports.iter().all(|it| it.purchase.and_then(Purchase::cheaper_to_keep).is_some()) => {
            "Buying does not pay".into()
        }
        (bought, retired) if bought == needed => format!("{} in place of {retired}", counted(bought, "new host")),
        (bought, _) => format!("{} needed, {bought} of them new", counted(needed, "host")),
    };
    let first @ SizeReport { case, source, study, .. } = &reports[0];
    let [from, until] = [0, case.grid.len() - 1].map(|index| wording::day(case.grid.time(index), &case.cluster.zone()));
    let body = html! {
        @if reports.len() > 1 {
            (opening(total(reports), first))
            (section("The clusters", "", &clusters(reports)))
            (choices(reports))
        }
        @for report in reports {
            @match report.case.name() {
                Some(name) if reports.len() > 1 => { h1 { "Cluster " (name) } (answer(&plain(report.answer()))) }
                _ => (opening(report.answer(), report)),
            }
            (report.body())
        }
        (section("What this rests on", "", &html! {
            @for found in study.doubts() { p { "Note: " (doubt(found).replace('`', "")) "." } }
            (paragraphs(first.method()))
            (purchase::models(first).unwrap_or_default())
            div.words { (table(&["Assumption", "Value"], prices(&study.case.cluster).into_iter().map(Vec::from))) }
        }))
    };
    crate::page(&title, &format!("From the history in {source}, {from} to {until}"), &body)
}

fn plain(sentences: Vec<String>) -> Vec<String> {
    sentences.into_iter().map(|sentence| sentence.replace('`', "")).collect()
}

fn paragraphs(sentences: Vec<String>) -> Markup {
    html! { @for sentence in sentences { p { (sentence) } } }
}

/// The answer, with the doubts that nobody should miss.
fn opening(mut sentences: Vec<String>, report: &SizeReport) -> Markup {
    for found in report.study.doubts() {
        let is_of_history = matches!(found, Doubt::History(Old { .. } | Gaps { .. } | Coarse { .. } | Saturated(_)));
        if is_of_history || matches!(found, Doubt::Unasked | Doubt::Untied | Doubt::Merged(_) | Doubt::Faster(..)) {
            sentences.push(format!("Take care: {}.", doubt(found)));
        }
    }
    answer(&plain(sentences))
}

fn clusters(reports: &[SizeReport]) -> Markup {
    let row = |it: &SizeReport| {
        let (today, most) = (it.case.cluster.hosts.len(), it.sizing.answer().hosts);
        let needed = if it.is_undecided() { format!("{today} to {most}") } else { most.to_string() };
        vec![
            it.case.name().unwrap_or_default().into(),
            whole(it.case.cluster.vms.len() as f64),
            today.to_string(),
            needed,
        ]
    };
    table(&["Cluster", "VMs", "Hosts today", "Hosts needed"], reports.iter().map(row))
}

fn choices(reports: &[SizeReport]) -> Markup {
    let heading = format!("What each choice costs over {}", purchase::years(&reports[0].case.cluster.costs));
    html! { @if reports[0].purchase.is_some() { (section(&heading, "", &purchase::comparison(reports))) } }
}

impl SizeReport<'_> {
    fn body(&self) -> Markup {
        if self.is_undecided() {
            return section("The history", "", &self.charts());
        }
        let span = format!("With the proposed placement, {}.", self.span());
        html! {
            (self.headline())
            (choices(std::slice::from_ref(self)))
            @if self.scenarios.iter().any(|it| !it.changes.is_empty()) { (section("What if", "", &self.what_ifs())) }
            (section("The history on these hosts", "", &html! { (paragraphs(self.evidence())) (self.charts()) }))
            (section("Room to grow", "", &paragraphs(self.room())))
            @if self.purchase.is_none() { (section("Savings in a year", "", &self.savings())) }
            (section("The hosts", &span, &self.hosts()))
            (section("The blind tests", "Demand that found no core, as a share of all demand, for each number that was tried.", &self.trials()))
            @if self.purchase.is_some() {
                (section("Which VM goes where", "", &self.seating()))
            } @else if !self.proposal.moves.is_empty() {
                (section("The moves", "In this order, each finds room.", &self.move_list()))
            }
        }
    }

    fn headline(&self) -> Markup {
        let cluster = &self.case.cluster;
        let tile = |label: &str, value, note| Tile { label: label.into(), value, note };
        let limit = format!("the limit is {}", percent(self.request.limit_percent).replace(' ', "\u{a0}"));
        let vms = format!("of {}", counted(self.case.real_vms(), "VM"));
        tiles(&[
            tile("Hosts needed", self.sizing.answer().hosts.to_string(), format!("{} today", cluster.hosts.len())),
            self.money_tile(),
            tile("Unmet demand", percent(self.proposal.outcome.unmet_percent), limit),
            tile("Moves to get there", whole(self.proposal.moves.len() as f64), vms),
        ])
    }

    fn money_tile(&self) -> Tile {
        let costs = &self.case.cluster.costs;
        let saving = &self.proposal.saving;
        if let Some((model, bill)) = self.purchase.map(Purchase::choice) {
            let value = bill.total.map_or_else(|| "unknown".into(), |total| money(total, costs));
            return Tile { label: format!("Cost over {}", purchase::years(costs)), value, note: model.name.clone() };
        }
        let kwh = format!("{} kWh", whole(saving.energy.kwh.abs()));
        let label = if saving.money.unwrap_or(saving.energy.kwh) < 0.0 { "Added in a year" } else { "Saved in a year" };
        let emitted = |kg: f64| format!("{} of CO2 {}", co2(kg.abs()), if kg < 0.0 { "more" } else { "less" });
        let value = saving.money.map_or(kwh, |amount| money(amount.abs(), costs));
        Tile { label: label.into(), value, note: saving.energy.co2_kg.map(emitted).unwrap_or_default() }
    }

    fn what_ifs(&self) -> Markup {
        let costs = &self.case.cluster.costs;
        let has_pilot = self.scenarios.iter().flat_map(|it| &it.result).any(|(sizing, _)| sizing.piloted.is_some());
        let row = |(at, scenario): (usize, &Scenario)| {
            let mut cells = vec![assumed(scenario), whole(scenario.vms as f64)];
            if let Ok((sizing, saving)) = &scenario.result {
                cells.push(sizing.fixed.hosts.to_string());
                cells.extend(has_pilot.then(|| sizing.piloted.as_ref().unwrap_or(&sizing.fixed).hosts.to_string()));
                cells.push(percent(sizing.answer().check.later.unmet_percent));
                cells.push(saving.money.map_or_else(|| whole(saving.energy.kwh) + " kWh", |sum| money(sum, costs)));
            }
            Row { cells, marked: at + 1 == self.scenarios.len() }
        };
        let pilot = has_pilot.then_some("With the pilot");
        let header =
            ["", "VMs", "Hosts"].into_iter().chain(pilot).chain(["Unmet in the blind test", "Saved in a year"]);
        html! {
            (table(&header.collect::<Vec<_>>(), self.scenarios.iter().enumerate().map(row)))
            @for scenario in self.scenarios {
                @if let Err(error) = &scenario.result { p { "With " (assumed(scenario)) ", " (error) "." } }
            }
        }
    }

    fn charts(&self) -> Markup {
        let grid = self.case.grid;
        let cluster = &self.case.cluster;
        let proposal = self.proposal;
        let time = |index: usize| grid.time(index).as_second() as f64;
        let stride = grid.len().div_ceil(POINTS);
        let peaks = |first: usize, values: &[f32]| -> Vec<(f64, f64)> {
            values
                .chunks(stride)
                .enumerate()
                .map(|(at, chunk)| (time(first + at * stride), highest(chunk).into()))
                .collect()
        };
        let span = time(0)..time(grid.len() - 1);
        let level = |cores: f64| [(span.start, cores), (span.end, cores)];
        let chart = |caption| Trend::new(caption, &cluster.zone(), span.clone());
        let cores = |hosts: &[HostSpec]| level(hosts.iter().map(HostSpec::capacity).sum());
        let name = if self.case.is_coarse() { "peak demand, with room for hidden bursts" } else { "peak demand" };
        let mut demand = chart("Demand against capacity, in cores")
            .area(name, "load", &peaks(0, &proposal.demand))
            .line(&format!("today's {}", counted(cluster.hosts.len(), "host")), "limit", &cores(&cluster.hosts));
        if self.is_undecided() {
            return html! { div.tall { (demand) } };
        }
        demand =
            demand.line(&format!("the {} proposed", proposal.hosts.len()), "room", &cores(&proposal.cluster.hosts));
        if cluster.spare_hosts > 0 {
            demand =
                demand.line(&format!("with {} down", cluster.spare_hosts), "wait", &level(proposal.cores_less_spares));
        }
        let Outcome { indices, unmet, worst, .. } = &proposal.outcome;
        let unmet = chart("Cores of demand that found none").steps("", "short", &peaks(indices.start, unmet));
        html! { div.tall { (demand) } @if worst.is_some() { (unmet) } }
    }

    fn savings(&self) -> Markup {
        let saving = &self.proposal.saving;
        let costs = &self.case.cluster.costs;
        let priced = |amount: Option<f64>| amount.map_or_else(|| "no price".into(), |amount| money(amount, costs));
        let row = |name: String, energy: plimsoll_data::cluster::costs::Energy, ownership: Option<f64>, marked| {
            let total = energy.money.into_iter().chain(ownership).reduce(|a, b| a + b);
            let emitted = energy.co2_kg.map_or_else(|| "not given".into(), co2);
            let cells = vec![name, whole(energy.kwh), emitted, priced(energy.money), priced(ownership), priced(total)];
            Row { cells, marked }
        };
        let year = |name: &str, year: YearOfHosts| {
            row(
                format!("{name}: {} drawing {} W", counted(year.hosts, "host"), whole(year.watts)),
                year.energy,
                year.ownership,
                false,
            )
        };
        let change = if self.bought() == 0 { "Saved by retiring" } else { "Saved by the change" };
        let sleeping = self
            .proposal
            .sleeping
            .and_then(|sleeping| sleeping.energy)
            .map(|energy| row("Saved on top by sleeping".into(), energy, saving.ownership.map(|_| 0.0), false));
        let rows = [
            year("Today", saving.before),
            year("Then", saving.after),
            row(change.into(), saving.energy, saving.ownership, true),
        ];
        html! {
            (table(&["", "kWh", "CO2", "Energy", "Hardware and licences", "Total"], rows.into_iter().chain(sleeping)))
            @if let Some(sleeping) = self.proposal.sleeping {
                p.note {
                    "Sleeping is from a replay of the last " (wording::lasting(sleeping.days * 86_400.0))
                    ", with " (rough(sleeping.hosts)) " hosts on, "
                    (rough(sleeping.moves_per_day)) " moves a day and " (percent(sleeping.unmet_percent)) " unmet."
                }
            }
        }
    }

    fn hosts(&self) -> Markup {
        let row = |(used, spec): (&HostUse, &HostSpec)| {
            let installed = spec.memory_gib.map(|gib| format!(" of {}", rough(gib))).unwrap_or_default();
            vec![
                if used.is_new { format!("{} (to buy)", used.name) } else { used.name.clone() },
                used.vms.to_string(),
                rough(used.memory_gib) + &installed,
                format!("{:.1}", used.mean_cores),
                format!("{:.1} of {}", used.peak_cores, rough(spec.capacity())),
            ]
        };
        let rows = self.proposal.hosts.iter().zip(&self.proposal.cluster.hosts).map(row);
        html! {
            @if !self.proposal.retire.is_empty() { p { "To retire: " (listed(&self.proposal.retire, usize::MAX)) "." } }
            (table(&["Host", "VMs", "Memory, GiB", "Mean demand, cores", "Peak, cores"], rows))
        }
    }

    fn trials(&self) -> Markup {
        let ways = [("fixed", &self.sizing.fixed)]
            .into_iter()
            .chain(self.sizing.piloted.iter().map(|answer| ("with the pilot", answer)));
        let mut rows = Vec::new();
        let mut refusals = std::collections::BTreeMap::new();
        for (way, Answer { hosts, trials, .. }) in ways {
            for trial in trials {
                let check = match &trial.result {
                    Ok(check) => check,
                    Err(why) => {
                        refusals.insert(trial.hosts, why);
                        continue;
                    }
                };
                let cells = vec![
                    format!("{}, {way}", counted(trial.hosts, "host")),
                    percent(check.earlier.unmet_percent),
                    percent(check.later.unmet_percent),
                    check.with_margin.map(percent).unwrap_or_default(),
                    rough(check.later.moves as f64 * 86_400.0 / self.seconds(&check.later.indices)),
                    if check.worst_percent() <= self.request.limit_percent { "yes" } else { "no" }.into(),
                ];
                rows.push(Row { cells, marked: trial.hosts == *hosts });
            }
        }
        let floor = &self.sizing.floor;
        let busier = format!("{} busier", percent(100.0 * f64::from(self.request.margin)));
        html! {
            (table(&["", "Earlier days", "Later days", &busier, "Moves a day", "Within the limit"], rows))
            @for (hosts, why) in refusals { p.note { "On " (counted(hosts, "host")) ", " (why) "." } }
            p.note {
                "If VMs could be cut to fit, and counting the spares, CPU would need " (counted(floor.cpu, "host"))
                @if let Some(memory) = floor.memory { " and memory " (memory) } "."
            }
        }
    }

    fn seating(&self) -> Markup {
        let row = |host: &HostUse| vec![host.name.clone(), host.guests.join(", ")];
        html! { div.words { (table(&["Host", "VMs"], self.proposal.hosts.iter().map(row))) } }
    }

    fn move_list(&self) -> Markup {
        html! {
            ol.columns {
                @for moved in &self.proposal.moves {
                    li { (moved.vm) ": " (moved.from) " → " (moved.to) @if moved.stopped { ", stopped beforehand" } }
                }
            }
        }
    }
}
