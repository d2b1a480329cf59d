//! Pieces that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};
use plimsoll_act::{PILOT, WakeRequest, percent};
use plimsoll_core::units::Probability;
use plimsoll_pages::Trend;
use plimsoll_site::PowerState;

use super::View;
use crate::console::{host_page, vm_page};
use crate::history::{Ahead, Curves};
use crate::status::{HostStatus, Notice, Status, Tone, VmStatus};
use crate::words::{amount, figure};
use crate::{Action, Entry};

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Info => "info",
            Self::Good => "good",
            Self::Rest => "rest",
            Self::Plain => "plain",
        }
    }
}

/// A button that asks, and then posts to the API.
pub(super) fn button(action: &Action) -> Markup {
    let held = format!("No host is then switched off for {} hours.", WakeRequest::USUAL_HOURS);
    let (verb, question, effect) = match action {
        Action::Pause => (
            "Pause",
            "Pause the pilot?".into(),
            "It ends the step that it is taking, and then only wakes hosts. The pause holds until someone ends it.",
        ),
        Action::Resume => ("Resume", "Resume the pilot?".into(), "It makes a new plan, and goes on from there."),
        Action::Wake => ("Wake all", "Wake every sleeping host?".into(), &*held),
        Action::Plan => ("Plan now", "Make a plan now?".into(), "It is treated like any other plan."),
        Action::Approve(_) => {
            ("Approve", "Carry out this plan?".into(), "Each step is checked again just before it is taken.")
        }
        Action::Reject(_) => {
            ("Reject", "Reject this plan?".into(), "Nothing is done. You are asked again when the steps change.")
        }
        Action::Release(_) => {
            ("Release", "Lift this hold?".into(), "Do so once the cause of the failure has been mended.")
        }
        Action::EnterMaintenance(host) => (
            "Enter maintenance",
            format!("Put {host} in maintenance?"),
            "Plans empty it and keep it empty until someone ends this. It is never switched off or on meanwhile.",
        ),
        Action::ExitMaintenance(host) => {
            ("Exit maintenance", format!("Return {host} to service?"), "Plans may put VMs on it again.")
        }
    };
    let is_first = matches!(action, Action::Approve(_) | Action::Resume);
    html! {
        button.first[is_first] data-post=(action.path()) data-verb=(verb) data-question=(question) data-effect=(effect) {
            (verb)
        }
    }
}

pub(super) fn pill(tone: Tone, word: &str) -> Markup {
    html! { span.pill.(tone.class()) { (word) } }
}

/// The word for a host, and how much it matters.
pub(super) fn condition(status: &Status, host: &HostStatus) -> (Tone, &'static str) {
    match host.state {
        _ if host.in_maintenance => (Tone::Info, "maintenance"),
        PowerState::Unknown => (Tone::Bad, "unknown"),
        PowerState::Asleep => (Tone::Rest, "asleep"),
        PowerState::Booting => (Tone::Info, "booting"),
        PowerState::On if host.is_saturated => (Tone::Bad, "saturated"),
        PowerState::On if status.is_above_limit(host.risk) => (Tone::Warn, "at risk"),
        PowerState::On => (Tone::Good, "on"),
    }
}

pub(super) fn risk_tone(status: &Status, risk: Option<Probability>) -> Tone {
    risk.map_or(Tone::Plain, |_| if status.is_above_limit(risk) { Tone::Warn } else { Tone::Good })
}

/// A headline figure, with its unit and a line under it.
pub(super) fn tile(label: &str, value: &str, unit: &str, note: &str) -> Markup {
    html! { div.card { dt { (label) } dd.value { (value) " " small { (unit) } } dd.soft { (note) } } }
}

pub(super) fn risk(label: &str, risk: Option<Probability>, note: &str) -> Markup {
    tile(label, percent(risk).trim_end_matches(" %"), risk.map_or("", |_| "%"), note)
}

/// A share of a whole, as a percentage.
pub(super) fn share(label: &str, part: Option<f64>, whole: Option<f64>, note: &str) -> Markup {
    match part.zip(whole).filter(|(_, whole)| *whole > 0.0) {
        Some((part, whole)) => tile(label, &format!("{:.0}", 100.0 * part / whole), "%", note),
        None => tile(label, "unknown", "", note),
    }
}

pub(super) fn notices<'a>(notices: impl Iterator<Item = &'a Notice> + Clone, most: usize) -> Markup {
    let (Some(first), count) = (notices.clone().next(), notices.clone().count()) else { return html! {} };
    html! {
        section.card.calls.(first.tone.class()) {
            h2 { @if first.tone <= Tone::Warn { "Needs attention" } @else { "Good to know" } }
            ul.list {
                @for notice in notices.take(most) {
                    li.(notice.tone.class()) {
                        span.dot {}
                        div {
                            @match &notice.page {
                                Some(page) => a href=(page) { b { (notice.title) } },
                                None => b { (notice.title) },
                            }
                            small { (notice.detail) }
                        }
                        @if let Some(name) = &notice.hold { (button(&Action::Release(name.clone()))) }
                    }
                }
                @if count > most { li { a href="/plan" { "And " (count - most) " more" } } }
            }
        }
    }
}

pub(super) fn entries<'a>(status: &Status, entries: impl Iterator<Item = &'a Entry>) -> Markup {
    let mut entries = entries.peekable();
    html! {
        @if entries.peek().is_none() { p.soft { "Nothing has been done yet." } }
        ol.list {
            @for entry in entries {
                li.(entry.tone.class()) {
                    time datetime=(entry.time) { (status.clock(entry.time)) }
                    span.dot {}
                    div {
                        (entry.text)
                        small {
                            @if let Some(reason) = &entry.reason { (reason) " " }
                            @if let Some(by) = entry.by.as_ref().filter(|by| *by != PILOT) { "By " (by) "." }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn vm_table(vms: &[VmStatus], with_host: bool) -> Markup {
    let has_ready = vms.iter().any(|vm| vm.ready_percent.is_some());
    html! {
        table {
            thead { tr {
                th.text scope="col" { "VM" }
                @if with_host { th.text scope="col" { "Host" } }
                th scope="col" { "Cores" }
                @if has_ready { th.wide scope="col" { "Ready" } }
                th scope="col" { "Memory" }
                th.text.wide scope="col" { "Why it is there" }
            } }
            tbody {
                @for vm in vms {
                    tr {
                        td.text { a href=(vm_page(&vm.id)) { (vm.name) } @if vm.is_held { " " (pill(Tone::Warn, "held")) } }
                        @if with_host { td.text { a href=(host_page(&vm.host)) { (vm.host) } } }
                        td { (amount(vm.demand_cores, "")) small { " of " (vm.vcpus) } }
                        @if has_ready { td.wide { (amount(vm.ready_percent, "%")) } }
                        td { (figure(vm.memory_gib)) small { " GiB" } }
                        td.text.wide.soft { (vm.why) }
                    }
                }
            }
        }
    }
}

pub(super) fn seconds(time: Timestamp) -> f64 {
    time.as_second() as f64
}

/// The charts of a host or VM. `limit` is its cores, and what they are called.
pub(super) fn charts(
    view: &View,
    path: &str,
    curves: anyhow::Result<Curves>,
    limit: (f64, &str),
    ready: &str,
) -> Markup {
    let curves = match curves {
        Ok(curves) => curves,
        Err(error) => return html! { p.card { "The history cannot be read: " (format!("{error:#}")) } },
    };
    let (start, step, days) = (seconds(curves.start), f64::from(curves.step_seconds), view.filter.days());
    // A point for each half hour of a week is the highest in it, so that no burst is hidden.
    let points = |series: &[f32]| -> Vec<(f64, f64)> {
        let peaks = series.chunks(days as usize).map(|chunk| chunk.iter().copied().fold(f32::NAN, f32::max));
        peaks.zip(1..).map(|(peak, at)| (start + f64::from(at * days - 1) * step, f64::from(peak))).collect()
    };
    let now = seconds(view.status.time);
    let end = curves.forecast.last().map_or(now, |last| seconds(last.time));
    let chart = |caption| Trend::new(caption, &view.status.zone(), start..end);
    let band = |ahead: &Ahead| (seconds(ahead.time), f64::from(ahead.p5), f64::from(ahead.p95));
    let median = |ahead: &Ahead| (seconds(ahead.time), f64::from(ahead.p50));
    let demand = chart("CPU, in cores")
        .area("Demand", "load", &points(&curves.demand_cores))
        .band("90 % of forecasts", "ahead", &curves.forecast.iter().map(band).collect::<Vec<_>>())
        .line("Median", "ahead", &curves.forecast.iter().map(median).collect::<Vec<_>>())
        .line(limit.1, "limit", &[(start, limit.0), (end, limit.0)]);
    let has = |series: &[f32]| series.iter().any(|value| !value.is_nan());
    html! {
        section.card.tall.figures {
            nav aria-label="Period" {
                @for (span, name) in [(1, "Day"), (7, "Week"), (30, "Month")] {
                    a href={ (path) "?days=" (span) } aria-current=[(span == days).then_some("true")] { (name) }
                }
            }
            (demand)
            @if !has(&curves.demand_cores) { p.soft { "There is no sample in this period. One is stored every five minutes." } }
            @else if curves.forecast.is_empty() { p.soft { "There is no forecast. That takes a model and a recent sample of each VM." } }
        }
        div.halves.figures {
            section.card {
                @if has(&curves.ready_percent) {
                    (chart(ready).reaching(5.0).area("", "wait", &points(&curves.ready_percent)))
                } @else {
                    h2 { "CPU Ready" } p.soft { "Not measured. The hypervisor does not report it; an agent on the host would." }
                }
            }
            section.card {
                @if has(&curves.used_gib) {
                    (chart("Memory used, in GiB").area("", "room", &points(&curves.used_gib)))
                } @else {
                    h2 { "Memory used" } p.soft { "Not measured. The hypervisor does not report it; an agent on the host would." }
                }
            }
        }
    }
}
