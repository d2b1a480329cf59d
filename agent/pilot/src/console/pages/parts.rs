//! Pieces that several pages share.

use maud::{Markup, html};
use plimsoll_act::{PILOT, Reserve, Step, percent};
use plimsoll_core::units::Probability;
use plimsoll_site::{Event, PowerState};

use super::View;
use super::buttons::button;
use crate::board::lock;
use crate::console::{host_page, segment, vm_page};
use crate::status::{HostStatus, Notice, Status, Tone, VmOrder, VmStatus};
use crate::words::{amount, count, figure, list};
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

pub(super) fn pill(tone: Tone, word: &str) -> Markup {
    html! { span.pill.(tone.class()) { (word) } }
}

/// The word for a host, and how much it matters.
pub(super) fn condition(status: &Status, host: &HostStatus) -> (Tone, &'static str) {
    match host.state {
        _ if host.is_safe_to_reboot => (Tone::Good, "safe to reboot"),
        _ if host.in_maintenance => (Tone::Info, "maintenance"),
        PowerState::Unknown => (Tone::Bad, "unknown"),
        PowerState::Asleep => (Tone::Rest, "asleep"),
        PowerState::Booting => (Tone::Info, "booting"),
        PowerState::On if host.is_short_of_memory => (Tone::Bad, "short of memory"),
        PowerState::On if host.is_saturated => (Tone::Bad, "saturated"),
        PowerState::On if status.is_above_limit(host.risk) => (Tone::Warn, "at risk"),
        PowerState::On if host.is_unlisted => (Tone::Warn, "unlisted"),
        PowerState::On => (Tone::Good, "on"),
    }
}

pub(super) fn risk_tone(status: &Status, risk: Option<Probability>) -> Tone {
    risk.map_or(Tone::Plain, |_| if status.is_above_limit(risk) { Tone::Warn } else { Tone::Good })
}

/// A headline figure, with its unit and a line under it.
pub(super) fn tile(label: &str, value: &str, unit: &str, note: &str) -> Markup {
    html! { div.card data-key=(label) { dt { (label) } dd.value { (value) " " small { (unit) } } dd.soft { (note) } } }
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

/// A message, in which what is to be typed stands between backticks.
pub(super) fn prose(text: &str) -> Markup {
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub(super) fn host_link(host: &str) -> Markup {
    html! { a href=(host_page(host)) { (host) } }
}

/// Whether any host could fail right now.
pub(super) fn failover(status: &Status) -> Markup {
    let label = "Can any host fail?";
    let Some(reserve) = &status.reserve else { return tile(label, "unknown", "", "until a plan has looked") };
    let [stranded, exempt] = [&reserve.stranded, &reserve.exempt].map(|hosts| hosts.values().flatten().count());
    let (tone, answer, note) = match (reserve.spare_hosts, &reserve.lack) {
        (0, _) => (Tone::Plain, "Not planned", "the cluster file keeps no spare".into()),
        (_, Some(_)) if stranded > 0 => {
            (Tone::Warn, "No", format!("guests of {} would stay down", list(&reserve.weak_hosts())))
        }
        (_, Some(_)) => (Tone::Warn, "No", "the rest could not take over".into()),
        _ if exempt > 0 => (Tone::Good, "Yes", format!("but {} can run on one host only", count(exempt, "guest"))),
        (spares, _) => (Tone::Good, "Yes", format!("the rest take over (N+{spares})")),
    };
    html! { div.card.(tone.class()) data-key=(label) { dt { (label) } dd.value.toned { (answer) } dd.soft { (note) } } }
}

/// What the failure of one host would come to. Empty if that is unknown.
pub(super) fn if_it_fails(status: &Status, host: &HostStatus) -> String {
    let Some(reserve) = status.reserve.as_ref().filter(|it| it.spare_hosts > 0 && host.vms > Some(0)) else {
        return String::new();
    };
    match reserve.lost_with(&host.name)[..] {
        [] if reserve.lack.is_some() && reserve.stranded.is_empty() => {
            "If it failed, the rest could not take over.".into()
        }
        [] => "If it failed, all its VMs would find room.".into(),
        ref down => format!("If it failed, {} would stay down.", list(down)),
    }
}

/// How much more the cluster takes.
pub(super) fn room(status: &Status) -> Markup {
    let Some(Reserve { memory_gib, cores, spare_hosts, lack, .. }) = &status.reserve else {
        return tile("Room left", "unknown", "", "");
    };
    let cores = figure(cores.max(0.0).floor());
    let beside = match (spare_hosts, lack) {
        (0, _) => "",
        (_, None) => ", beside the spare",
        (_, Some(_)) => ", though no host may fail now",
    };
    match memory_gib {
        Some(gib) if *gib < 0.0 => tile("Room left", "None", "", &format!("{} GiB short of a spare", figure(-gib))),
        Some(gib) => {
            tile("Room left", &figure(gib.floor()), "GiB", &format!("and {cores} cores above the present load{beside}"))
        }
        None => tile("Room left", &cores, "cores", &format!("above the present load{beside}")),
    }
}

pub(super) fn notices<'a>(status: &Status, notices: impl Iterator<Item = &'a Notice> + Clone, most: usize) -> Markup {
    let (Some(first), count) = (notices.clone().next(), notices.clone().count()) else { return html! {} };
    html! {
        section.card.calls.(first.tone.class()) data-key="notices" {
            h2 { @if first.tone <= Tone::Warn { "Needs attention" } @else { "Good to know" } }
            ul.list {
                @for notice in notices.take(most) {
                    li.(notice.tone.class()) data-key=(notice.title) {
                        span.dot {}
                        div {
                            @match &notice.page {
                                Some(page) => a href=(page.trim_start_matches('/')) { b { (notice.title) } },
                                None => b { (notice.title) },
                            }
                            small { (prose(&notice.detail)) }
                            @if !notice.more.is_empty() {
                                details { summary { (notice.more.len()) " more" } @for line in &notice.more { small { (prose(line)) } } }
                            }
                        }
                        @if let Some(name) = &notice.hold { (button(&Action::Release(name.clone()), status)) }
                    }
                }
                @if count > most { li { a href="plan" { "And " (count - most) " more" } } }
            }
        }
    }
}

pub(super) fn entries<'a>(status: &Status, entries: impl Iterator<Item = &'a Entry>) -> Markup {
    let mut entries = entries.peekable();
    html! {
        @if entries.peek().is_none() { p.soft { "There is no entry." } }
        ol.list {
            @for entry in entries {
                li.(entry.tone.class()) data-key={ (entry.time) (entry.text) } {
                    time datetime=(entry.time) { (status.clock(entry.time)) }
                    span.dot {}
                    div {
                        @match (&entry.step, entry.event) {
                            (Some(Step::Move { route, .. }), Event::Done) => {
                                "Moved " a href=(vm_page(&route.vm)) { (route.name) } " from " (host_link(&route.from)) " to " (host_link(&route.to)) "."
                            }
                            _ => (prose(&entry.text)),
                        }
                        small {
                            @if let Some(reason) = &entry.reason { (prose(reason)) " " }
                            @if let Some(by) = entry.by.as_ref().filter(|by| *by != PILOT) { "By " (by) ". " }
                            @match &entry.step {
                                Some(Step::Wake { host, .. } | Step::Sleep { host, .. }) => (host_link(host)),
                                Some(Step::Move { route, .. }) if entry.event != Event::Done => a href=(vm_page(&route.vm)) { (route.name) },
                                _ => @for host in entry.hosts.iter().take(5) { (host_link(host)) " " },
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The latest of the entries that concern something, with a link to all that `search` finds.
pub(super) fn lately(
    View { shared, status, .. }: &View,
    search: &str,
    concerns: impl Fn(&Entry) -> bool,
    most: usize,
) -> Markup {
    html! {
        section.card data-key="lately" {
            h2 { "Lately" a href={ "log?q=" (segment(search)) } { "All of its log" } }
            (entries(status, lock(&shared.log).follow().entries.iter().filter(|entry| concerns(entry)).take(most)))
        }
    }
}

/// `path` is that of the page, and ends where a further parameter can be added.
pub(super) fn vm_table(vms: &[VmStatus], path: &str, order: VmOrder, with_host: bool) -> Markup {
    let has_ready = vms.iter().any(|vm| vm.ready_percent.is_some());
    let head = |by: VmOrder, name: &str, class: &str| {
        let direction = if matches!(by, VmOrder::Name | VmOrder::Host) { "ascending" } else { "descending" };
        let key = format!("{by:?}").to_lowercase();
        html! { th class=(class) scope="col" aria-sort=[(by == order).then_some(direction)] { a href={ (path) "sort=" (key) } { (name) } } }
    };
    html! {
        table {
            thead { tr {
                (head(VmOrder::Name, "VM", "text"))
                @if with_host { (head(VmOrder::Host, "Host", "text")) }
                (head(VmOrder::Cores, "Cores", ""))
                @if has_ready { (head(VmOrder::Ready, "Ready", "wide")) }
                (head(VmOrder::Memory, "Memory", ""))
                th.text.wide scope="col" { "Why it is there" }
            } }
            tbody {
                @for vm in vms {
                    tr data-key=(vm.id) {
                        td.text {
                            a href=(vm_page(&vm.id)) { (vm.name) }
                            @if vm.is_held { " " (pill(Tone::Warn, "held")) }
                            @if vm.last_seen.is_some() { " " (pill(Tone::Plain, "not seen")) }
                        }
                        @if with_host { td.text { (host_link(&vm.host)) } }
                        td { (amount(vm.demand_cores, "")) small { " of " (vm.vcpus) } }
                        @if has_ready { td.wide { (amount(vm.ready_percent, "%")) } }
                        td { (figure(vm.memory_gib)) small { " GiB" } }
                        td.text.wide.soft { (prose(&vm.why)) }
                    }
                }
            }
        }
    }
}
