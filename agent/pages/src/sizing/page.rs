//! The page of `size`. Its first sheet has the answer, the savings and the history; the evidence and the moves follow.

use maud::{Markup, html};
use plimsoll_data::evidence::Doubt::{Coarse, Gaps, Old, Saturated};
use plimsoll_plan::sizing::{Answer, Doubt, Outcome, Sizing, YearOfHosts};

use super::{Scenario, SizeReport, doubt, prices, total};
use crate::wording::{self, co2, counted, listed, money, percent, rough, whole};
use crate::{Axis, Chart, Ink, Row, Tile, answer, section, table, tiles};

/// A chart has at most this many points, each the highest of the samples that it stands for.
const POINTS: usize = 1000;

/// The whole page, for one cluster or several.
#[must_use]
pub fn page(reports: &[SizeReport]) -> String {
    let sum = |of: fn(&SizeReport) -> usize| reports.iter().map(of).sum::<usize>();
    let needed = sum(|it| it.sizing.answer().hosts);
    let title = match (sum(|it| it.bought()), sum(|it| it.proposal.retire.len())) {
        (0, 0) => format!("All {} are needed", counted(needed, "host")),
        (0, retired) => format!("{needed} of {} hosts are enough", needed + retired),
        (bought, _) => format!("It takes {}, {bought} of them new", counted(needed, "host")),
    };
    let SizeReport { case, source, .. } = &reports[0];
    let [first, last] = [0, case.grid.len() - 1].map(|index| wording::day(case.grid.time(index), &case.cluster.zone()));
    let row = |it: &SizeReport| {
        let counts = [it.case.cluster.vms.len(), it.case.cluster.hosts.len(), it.sizing.answer().hosts];
        Vec::from_iter(it.case.name().map(str::to_owned).into_iter().chain(counts.map(|count| whole(count as f64))))
    };
    let body = html! {
        @if reports.len() > 1 {
            (answer(&[total(reports)]))
            (table(&["Cluster", "VMs", "Hosts today", "Hosts needed"], reports.iter().map(row)))
        }
        @for report in reports {
            @if let Some(name) = report.case.name() { h1 { "Cluster " (name) } }
            (report.body())
        }
    };
    crate::page(&title, &format!("From the history in {source}, {first} to {last}"), &body)
}

impl SizeReport<'_> {
    fn body(&self) -> Markup {
        let paragraphs = |sentences: Vec<String>| html! { @for sentence in sentences { p { (sentence) } } };
        let coarse = self.case.doubts.iter().filter(|found| {
            matches!(
                found,
                Doubt::History(Old { .. } | Gaps { .. } | Coarse { .. } | Saturated(_))
                    | Doubt::Unasked
                    | Doubt::Untied
            )
        });
        let coarse = coarse.map(|found| format!("Take care: {}.", doubt(found)));
        html! {
            (answer(&self.answer().into_iter().chain(coarse).map(|it| it.replace('`', "")).collect::<Vec<_>>()))
            (self.headline())
            @if self.scenarios.len() > 1 { (section("What if", "", &self.what_ifs())) }
            (section("The history on these hosts", "", &html! { (paragraphs(self.evidence())) (self.charts()) }))
            (section("Room to grow", "", &paragraphs(self.room())))
            (section("Savings in a year", "", &self.savings()))
            (section("The hosts", "Under the proposed placement, over the whole history.", &self.hosts()))
            (section("Every number that was tried", "Demand that found no core, as a share of all demand.", &self.trials()))
            (section("What this rests on", "", &html! {
                @for found in &self.case.doubts { p { "Note: " (doubt(found).replace('`', "")) "." } }
                (paragraphs(self.method()))
            }))
            @if !self.proposal.moves.is_empty() {
                (section("The moves", "In this order, each finds room.", &self.move_list()))
            }
        }
    }

    fn headline(&self) -> Markup {
        let (cluster, saving, answer) = (&self.case.cluster, &self.proposal.saving, self.sizing.answer());
        let tile = |label: &str, value, note| Tile { label: label.into(), value, note };
        let kwh = format!("{} kWh", whole(saving.energy.kwh.abs()));
        let saved = if saving.money.unwrap_or(saving.energy.kwh) < 0.0 { "Added in a year" } else { "Saved in a year" };
        let emitted = saving
            .energy
            .co2_kg
            .map(|kg| format!("{} of CO2 {}", co2(kg.abs()), if kg < 0.0 { "more" } else { "less" }));
        let amount = saving.money.map_or(kwh, |amount| money(amount.abs(), &cluster.costs));
        let limit = format!("on unseen days; limit {}", percent(self.request.limit_percent).replace(' ', "\u{a0}"));
        tiles(&[
            tile("Hosts needed", answer.hosts.to_string(), format!("{} today", cluster.hosts.len())),
            tile(saved, amount, emitted.unwrap_or_default()),
            tile("Unmet demand", percent(answer.check.later.unmet_percent), limit),
            tile(
                "Moves to get there",
                whole(self.proposal.moves.len() as f64),
                format!("of {}", counted(self.case.real_vms(), "VM")),
            ),
        ])
    }

    fn what_ifs(&self) -> Markup {
        let costs = &self.case.cluster.costs;
        let row = |(at, scenario): (usize, &Scenario)| {
            let mut cells = vec![scenario.name.clone(), whole(scenario.vms as f64)];
            if let Ok((sizing, saving)) = &scenario.result {
                let Sizing { fixed, piloted, .. } = sizing;
                cells.extend(piloted.iter().chain([fixed]).map(|answer| answer.hosts.to_string()));
                cells.push(percent(sizing.answer().check.later.unmet_percent));
                cells.push(saving.money.map_or_else(|| whole(saving.energy.kwh) + " kWh", |sum| money(sum, costs)));
            }
            Row { cells, marked: at + 1 == self.scenarios.len() }
        };
        let pilot = self.sizing.piloted.as_ref().map(|_| "Hosts, with the pilot");
        let header =
            ["", "VMs"].into_iter().chain(pilot).chain(["Hosts, fixed", "Unmet, later days", "Saved in a year"]);
        html! {
            (table(&header.collect::<Vec<_>>(), self.scenarios.iter().enumerate().map(row)))
            @for scenario in self.scenarios {
                @if let Err(error) = &scenario.result { p { "With " (scenario.name) ", " (error) "." } }
            }
        }
    }

    fn charts(&self) -> Markup {
        let (grid, check, cluster) = (self.case.grid, &self.sizing.answer().check, &self.case.cluster);
        let time = |index: usize| grid.time(index).as_second() as f64;
        let stride = grid.len().div_ceil(POINTS);
        let peaks = |first: usize, values: &[f32]| -> Vec<(f64, f64, f64)> {
            let highest = |chunk: &[f32]| chunk.iter().copied().fold(0.0, f32::max).into();
            values
                .chunks(stride)
                .enumerate()
                .map(|(at, chunk)| (time(first + at * stride), 0.0, highest(chunk)))
                .collect()
        };
        let level = |cores: f64| [(time(0), cores), (time(grid.len() - 1), cores)];
        let axis = || Axis::time(cluster.zone()).starting_at(time(0)).ending_at(time(grid.len() - 1));
        let (later, hosts) = (self.case.periods().1.start, self.proposal.hosts.len());
        let needed: f64 = self.proposal.cluster.hosts.iter().map(|host| host.cores).sum();
        let mut demand = Chart::new("Demand against capacity", axis(), Axis::linear("cores").starting_at(0.0))
            .band("demand, earlier days", Ink::Grey, peaks(0, &self.proposal.demand[..=later]))
            .band("later days", Ink::Blue, peaks(later, &self.proposal.demand[later..]))
            .line(
                &format!("today's {}", counted(cluster.hosts.len(), "host")),
                Ink::Black,
                level(cluster.hosts.iter().map(|host| host.cores).sum()),
            )
            .line(&counted(hosts, "host"), Ink::Green, level(needed));
        if cluster.spare_hosts > 0 {
            let name = format!("with {} down", cluster.spare_hosts);
            demand = demand.line(&name, Ink::Orange, level(self.proposal.cores_less_spares));
        }
        let mut unmet = Chart::new("Demand that found no core", axis(), Axis::linear("cores").starting_at(0.0)).low();
        for Outcome { indices, unmet: cores, .. } in [&check.earlier, &check.later] {
            unmet = unmet.steps(
                "",
                Ink::Red,
                peaks(indices.start, cores).into_iter().map(|(time, _, cores)| (time, cores)),
            );
        }
        html! { (demand) @if check.earlier.worst.is_some() || check.later.worst.is_some() { (unmet) } }
    }

    fn savings(&self) -> Markup {
        let (saving, costs) = (&self.proposal.saving, &self.case.cluster.costs);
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
        let sleeping = self.proposal.sleeping.map(|sleeping| {
            row("Saved on top by sleeping".into(), sleeping.energy, saving.ownership.map(|_| 0.0), false)
        });
        let rows = [
            year("Today", saving.before),
            year("Then", saving.after),
            row(change.into(), saving.energy, saving.ownership, true),
        ];
        html! {
            (table(&["", "kWh", "CO2", "Energy", "Hardware and licences", "Total"], rows.into_iter().chain(sleeping)))
            p.note {
                "Every host is on for 8,760 hours and equally busy, and its draw rises in a line from idle to full."
                @if let Some(sleeping) = self.proposal.sleeping {
                    " Sleeping is from a replay of the last " (wording::lasting(sleeping.days * 86_400.0))
                    ", with " (rough(sleeping.hosts)) " hosts on, "
                    (rough(sleeping.moves_per_day)) " moves a day and " (percent(sleeping.unmet_percent)) " unmet."
                }
            }
            div.words { (table(&["Assumption", "Value"], prices(&self.case.cluster).into_iter().map(Vec::from))) }
        }
    }

    fn hosts(&self) -> Markup {
        let row = |(used, spec): (&plimsoll_plan::sizing::HostUse, &plimsoll_data::cluster::HostSpec)| {
            let installed = spec.memory_gib.map(|gib| format!(" of {}", rough(gib))).unwrap_or_default();
            vec![
                if used.is_new { format!("{} (to buy)", used.name) } else { used.name.clone() },
                used.vms.to_string(),
                rough(used.memory_gib) + &installed,
                format!("{:.1}", used.mean_cores),
                format!("{:.1} of {}", used.peak_cores, rough(spec.cores)),
            ]
        };
        let rows = self.proposal.hosts.iter().zip(&self.proposal.cluster.hosts).map(row);
        html! {
            @if !self.proposal.retire.is_empty() { p { "To retire: " (listed(&self.proposal.retire, usize::MAX)) "." } }
            (table(&["Host", "VMs", "Memory, GiB", "Mean demand, cores", "Peak, cores"], rows))
        }
    }

    fn trials(&self) -> Markup {
        let ways =
            self.sizing.piloted.iter().map(|answer| ("with the pilot", answer)).chain([("fixed", &self.sizing.fixed)]);
        let (mut rows, mut refusals) = (Vec::new(), std::collections::BTreeMap::new());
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
        let (floor, busier) =
            (&self.sizing.floor, format!("{} busier", percent(100.0 * f64::from(self.request.margin))));
        html! {
            (table(&["", "Earlier days", "Later days", &busier, "Moves a day", "Within the limit"], rows))
            @for (hosts, why) in refusals { p.note { "On " (counted(hosts, "host")) ", " (why) "." } }
            p.note {
                "By sums alone and with the spares, CPU needs " (counted(floor.cpu, "host"))
                @if let Some(memory) = floor.memory { " and memory " (memory) } "."
            }
        }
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
