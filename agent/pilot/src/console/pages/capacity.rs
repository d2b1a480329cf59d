//! What `size` and `rightsize` say of the pilot's own history, and a month's report that prints.

use std::ops::Range;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};
use plimsoll_act::Step;
use plimsoll_http::Refusal;
use plimsoll_pages::rightsize::verdict;
use plimsoll_pages::wording::{lasting, moment};
use plimsoll_site::Event;
use plimsoll_store::{Hour, Store};

use super::charts::hourly;
use super::parts::{entries, failover, prose, room, tile};
use super::{Page, Tab, View, why};
use crate::board::{STEP, lock};
use crate::capacity::Capacity;
use crate::console::call::missing;
use crate::console::vm_page;
use crate::status::{Status, Tone};
use crate::why::Past;
use crate::words::{amount, count, figure, sentence};

const ROWS: usize = 100;
const ROWS_IN_PRINT: usize = 12;

fn hours(view: &View) -> Vec<Hour> {
    Store::open(&view.shared.history_folder, STEP).ok().and_then(|store| store.fleet_hours().ok()).unwrap_or_default()
}

pub(super) fn page(view @ View { shared, status, .. }: &View) -> Result<Page, Refusal> {
    let capacity = shared.board().capacity.clone();
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { "Capacity" }
                p {
                    @match capacity.as_deref() {
                        Some(Ok(it)) => { "From " (lasting(it.days * 86_400.0)) " of the pilot's own history, as of " (status.clock(it.made)) ". It is worked out again every six hours." }
                        Some(Err(why)) => { "There is no answer yet. " (prose(&sentence(why))) }
                        None => "The first answer is being worked out.",
                    }
                }
            }
            div.buttons { a.pill.info href="report" { "The month's report" } }
        }
        dl.tiles { (failover(status)) (room(status)) }
        @if let Some(Ok(capacity)) = capacity.as_deref() { (answers(capacity, ROWS)) }
        section.card data-key="hours" { h2 { "All VMs together, for up to 13 months" } (hourly(status, &hours(view))) }
    };
    Ok(Page::new("Capacity", Tab::Capacity, body))
}

fn answers(capacity: &Capacity, most: usize) -> Markup {
    let said = |sentences: &[String]| html! { @for (at, line) in sentences.iter().enumerate() { p.lead[at == 0] { (prose(line)) } } };
    html! {
        section.card data-key="hosts" {
            h2 { "How many hosts?" }
            (said(&capacity.hosts))
            @for doubt in &capacity.doubts { p.soft { (prose(&sentence(doubt))) } }
        }
        section.card data-key="sizes" {
            h2 { "Which VMs have the wrong size?" }
            (said(&capacity.sizes))
            @if !capacity.resized.is_empty() {
                table {
                    thead { tr { th.text { "VM" } th.text.wide { "Verdict" } th { "vCPUs" } th { "Memory, GiB" } th.wide { "Peak cores" } } }
                    tbody {
                        @for (vm, advice) in capacity.resized.iter().take(most) {
                            tr data-key=(vm.id()) {
                                td.text { a href=(vm_page(vm.id())) { (vm.name) } }
                                td.text.wide { (verdict(advice.verdict)) }
                                td { (vm.vcpus) @if advice.new_vcpus != vm.vcpus { " → " b { (advice.new_vcpus) } } }
                                td { (amount(vm.memory_gib, "")) @if advice.new_memory_gib != vm.memory_gib { " → " b { (amount(advice.new_memory_gib, "")) } } }
                                td.wide { (figure(advice.peak)) }
                            }
                        }
                    }
                }
                @if capacity.resized.len() > most { p.soft { "And " (capacity.resized.len() - most) " more." } }
            }
        }
    }
}

/// The month that begins on a day.
fn month(status: &Status, first: Date) -> Option<Range<Timestamp>> {
    let start = |day: Date| status.zone().to_timestamp(day.into()).ok();
    Some(start(first)?..start(first.checked_add(1.month()).ok()?)?)
}

pub(super) fn report(view @ View { shared, status, filter, .. }: &View) -> Result<Page, Refusal> {
    let present = status.zone().to_datetime(status.time).date().first_of_month();
    let first = if filter.month.is_empty() { Some(present) } else { format!("{}-01", filter.month).parse().ok() };
    let spans = first
        .and_then(|first| Some((first, month(status, first)?, month(status, first.checked_sub(1.month()).ok()?)?)));
    let (first, span, before) = spans.ok_or_else(|| missing("month; give one as 2026-03"))?;
    let all = hours(view);
    let [hours, earlier] =
        [&span, &before].map(|span| Vec::from_iter(all.iter().filter(|hour| span.contains(&hour.start)).copied()));
    let compared = |label: &str, unit: &str, of: fn(&[Hour]) -> Option<f32>| {
        let note =
            of(&earlier).map(|figure| format!("{} the month before", amount(Some(figure), unit))).unwrap_or_default();
        tile(label, &amount(of(&hours), ""), of(&hours).map_or("", |_| unit), &note)
    };
    let past = shared.world.site_to_wake().ok().and_then(|site| Past::seen(&site, &(span.start..=span.end), None).ok());
    let found =
        past.map(|past| past.episodes(span.start, None)).filter(|found| !(found.is_empty() && hours.is_empty()));
    let contention = found.as_ref().map_or_else(|| amount(None::<f32>, ""), |found| found.len().to_string());
    let episodes = found.unwrap_or_default();
    let logged =
        Vec::from_iter(lock(&shared.log).follow().entries.iter().filter(|entry| span.contains(&entry.time)).cloned());
    let moves = logged
        .iter()
        .filter(|entry| entry.event == Event::Done && matches!(entry.step, Some(Step::Move { .. })))
        .count();
    let troubles = Vec::from_iter(logged.iter().filter(|entry| entry.tone == Tone::Bad));
    let title = format!("{} in {}", status.cluster, first.strftime("%B %Y"));
    let capacity = shared.board().capacity.clone();
    let link = |months: i32, word: &str| html! { a.pill.info href={ "report?month=" (first.saturating_add(months.months()).strftime("%Y-%m")) } { (word) } };
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (title) }
                p { @if status.simulated_speed.is_some() { "Simulated. " } "From " (count(hours.len(), "hour")) " of history. Made on " (moment(status.time, &status.zone())) "." }
            }
            div.buttons { (link(-1, "The month before")) @if first < present { (link(1, "The month after")) } button #print { "Print" } }
        }
        dl.tiles {
            (compared("Peak CPU demand", "cores", |hours| hours.iter().map(|it| it.peak).reduce(f32::max)))
            (compared("Mean CPU demand", "cores", |hours| hours.iter().map(|it| it.mean / hours.len() as f32).reduce(|a, b| a + b)))
            (compared("Peak memory used", "GiB", |hours| hours.iter().filter_map(|it| it.memory_gib).reduce(f32::max)))
            (tile("Contention", &contention, "", &format!("episodes; {} by Plimsoll", count(moves, "move"))))
        }
        section.card { (hourly(status, &hours)) }
        @if !episodes.is_empty() { section.card { h2 { "CPU contention" } (why::table(status, &episodes, None, ROWS_IN_PRINT)) } }
        @if !troubles.is_empty() { section.card { h2 { "Failures and alarms: " (troubles.len()) } (entries(status, troubles.iter().copied().take(ROWS_IN_PRINT))) } }
        @if let Some(Ok(capacity)) = capacity.as_deref() {
            h2 { "As of " (moment(capacity.made, &status.zone())) }
            (answers(capacity, ROWS_IN_PRINT))
        }
    };
    Ok(Page { is_still: true, ..Page::new(&title, Tab::Capacity, body) })
}
