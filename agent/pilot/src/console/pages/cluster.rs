//! The cluster at a glance: the page for the wall.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use maud::{Markup, html};
use plimsoll_act::percent;
use plimsoll_core::units::Slot;
use plimsoll_host::api::Tally;
use plimsoll_http::Refusal;
use plimsoll_pages::Trend;
use plimsoll_site::PowerState;

use super::buttons::button;
use super::charts::seconds;
use super::parts::{
    condition, failover, if_it_fails, lately, notices, pill, prose, risk, risk_tone, room, share, tile,
};
use super::{Page, Tab, View, plan};
use crate::Action;
use crate::board::{STEP, STEPS_A_DAY, slot_at};
use crate::console::host_page;
use crate::status::{HostStatus, Status, Tone};
use crate::words::{amount, count, figure};

/// More hosts than this get small cards, so that a hundred fit on one screen.
const ROOMY: usize = 20;

type Day = BTreeMap<Slot, f32>;

pub(super) fn page(view @ View { shared, status, .. }: &View) -> Result<Page, Refusal> {
    let now = slot_at(status.time);
    let slots: Vec<Slot> = (now.0.saturating_sub(STEPS_A_DAY - 1)..=now.0).map(Slot).collect();
    let (days, awake): (BTreeMap<String, Day>, Vec<f64>) = {
        let board = shared.board();
        let awake = |slot: &Slot| {
            status
                .hosts
                .iter()
                .filter(|host| !board.tally.was_off(&host.name, *slot))
                .map(|host| host.cores)
                .sum::<f64>()
        };
        (board.day.clone(), slots.iter().map(awake).collect())
    };
    let time = |slot: &Slot| f64::from(slot.0) * f64::from(STEP);
    let curve = |value: &dyn Fn(&Slot) -> Option<f32>| -> Vec<(f64, f64)> {
        slots.iter().map(|slot| (time(slot), value(slot).map_or(f64::NAN, f64::from))).collect()
    };
    let zone = status.zone();
    let span = time(&slots[0])..seconds(status.time);
    let total = curve(&|slot| days.values().filter_map(|day| day.get(slot).copied()).reduce(|a, b| a + b));
    let awake: Vec<_> = slots.iter().map(time).zip(awake).collect();
    let trend = Trend::new("The last 24 hours, in cores", &zone, span.clone())
        .area("Hosts that were on", "room", &awake)
        .area("Demand", "load", &total);
    let is_dense = status.hosts.len() > ROOMY;
    let spark = |host: &HostStatus| {
        let load = curve(&|slot| days.get(&host.name)?.get(slot).copied());
        let limit = [(span.start, host.cores), (span.end, host.cores)];
        let trend = Trend::new("Its demand in the last 24 hours, under its cores", &zone, span.clone());
        trend.area("", "load", &load).line("", "limit", &limit).spark()
    };
    let body = html! {
        (hero(status))
        div.columns {
            div.stack.figures {
                (tiles(status))
                ul.hosts.dense[is_dense] aria-label="Hosts" {
                    @for host in &status.hosts { li data-key=(host.name) { (card(status, host, (!is_dense).then(|| spark(host)))) } }
                }
                section.card { (trend) (record(status)) }
            }
            aside.stack {
                (notices(status, status.attention.iter(), 6))
                (plan::summary(status))
                (lately(view, "", |_| true, 5))
            }
        }
    };
    Ok(Page::new(&status.headline, Tab::Cluster, body))
}

/// How the stated risks have come true, beside the simple rule.
fn record(Status { warnings, .. }: &Status) -> Markup {
    let Tally { caught, false_alarms, missed, quiet } = warnings.risk;
    let steps = caught + false_alarms + missed + quiet;
    html! {
        @if steps > 0 {
            p.soft {
                "Of " (count(steps as usize, "risk")) " stated so far, " (caught + missed) " came true, and their sum expected " (figure(warnings.expected_overflows)) ". "
                @if caught + missed + false_alarms > 0 {
                    "The limit warned of " (caught) ", with " (count(false_alarms as usize, "false alarm")) ". Warning only of a host that is full already would have caught "
                    (warnings.last_value.caught) ", with " (warnings.last_value.false_alarms) "."
                }
            }
        }
    }
}

fn hero(status: &Status) -> Markup {
    let sign = match status.tone {
        Tone::Bad | Tone::Warn => "M12 4v10M12 20v.1",
        Tone::Good => "M4 13l5 5L20 7",
        _ => "M4 12h15M13 5l7 7-7 7",
    };
    html! {
        div.hero.(status.tone.class()) {
            span.lamp { svg viewBox="0 0 24 24" aria-hidden="true" { path d=(sign) {} } }
            div {
                h1 tabindex="-1" { (status.headline) }
                p { (status.conduct()) @if let Some(next) = status.next_plan.filter(|next| *next > status.time) { " It plans again at " (status.clock(next)) "." } }
            }
            div.buttons {
                @if status.hosts.iter().any(|host| host.is_switched_off) { (button(&Action::Wake, status)) }
                @if status.paused.is_none() { (button(&Action::Pause, status)) }
            }
        }
    }
}

fn tiles(status: &Status) -> Markup {
    let on: Vec<&HostStatus> = status.hosts.iter().filter(|host| host.state == PowerState::On).collect();
    let sum = |value: fn(&HostStatus) -> Option<f64>| {
        on.iter().map(|host| value(host)).sum::<Option<f64>>().filter(|_| !on.is_empty())
    };
    let others = [PowerState::Asleep, PowerState::Booting, PowerState::Unknown].into_iter().filter_map(|state| {
        let number = status.hosts.iter().filter(|host| host.state == state).count();
        (number > 0).then(|| format!(", {number} {state}"))
    });
    let spread = count(on.iter().filter_map(|host| host.vms).sum(), "VM") + &others.collect::<String>();
    let cores = sum(|host| Some(host.cores));
    let memory = sum(|host| host.memory_gib);
    let of = |whole: Option<f64>, unit| whole.map(|whole| format!("of {} {unit}", figure(whole))).unwrap_or_default();
    let riskiest = on
        .iter()
        .filter_map(|host| Some((host.risk?, *host)))
        .max_by(|a, b| (a.0.get(), share_of(a.1)).partial_cmp(&(b.0.get(), share_of(b.1))).unwrap_or(Ordering::Equal));
    let limit = percent(status.risk_limit);
    let unknown = on.iter().filter(|host| host.risk.is_none()).count();
    let risk_note = match riskiest {
        Some(_) if unknown > 0 => format!("and unknown on {}", count(unknown, "host")),
        Some((risk, HostStatus { name, .. })) if risk.get() >= 0.0005 => format!("on {name}; the limit is {limit}"),
        _ => format!("the limit is {limit}"),
    };
    let saved = &status.saved;
    let without = if saved.host_hours > 0.0 { "kWh need the hosts' watts" } else { "no host has slept yet" };
    let energy = saved.energy().unwrap_or(without.into());
    html! {
        dl.tiles {
            (failover(status))
            (room(status))
            @match sum(|host| host.used_gib) {
                Some(used) => (share("Memory in use", Some(used), memory, &format!("{}; {} GiB allocated", of(memory, "GiB"), amount(sum(|host| host.allocated_gib), "")))),
                None => (share("Memory allocated", sum(|host| host.allocated_gib), memory, &of(memory, "GiB"))),
            }
            (share("CPU demand", sum(|host| host.demand_cores.map(f64::from)), cores, &of(cores, "cores")))
            (risk("Highest CPU risk", riskiest.map(|(risk, _)| risk), &risk_note))
            @if status.has_power() {
                (tile("Hosts on", &on.len().to_string(), &format!("of {}", status.hosts.len()), &spread))
                (tile("Saved so far", &figure(saved.host_hours), "host-hours", &energy))
            }
        }
    }
}

fn share_of(host: &HostStatus) -> Option<f64> {
    host.demand_cores.map(|cores| f64::from(cores) / host.cores)
}

fn card(status: &Status, host: &HostStatus, spark: Option<Markup>) -> Markup {
    let (tone, word) = condition(status, host);
    let cpu = share_of(host);
    let memory = host.used_gib.or(host.allocated_gib).zip(host.memory_gib).map(|(used, all)| used / all);
    let whole = |share: Option<f64>| share.map_or_else(|| "unknown".into(), |share| format!("{:.0} %", 100.0 * share));
    let gauge = |label: &str, tone: Tone, share: Option<f64>, text: String| {
        let width = format!("{:.1}%", 100.0 * share.unwrap_or(0.0).min(1.0));
        html! { span { (label) } svg.gauge.(tone.class()) aria-hidden="true" { rect width=(width) height="100%" {} } b { (text) } }
    };
    let is_on = host.state == PowerState::On;
    html! {
        a.card.host.(tone.class()).calls[tone <= Tone::Warn || host.is_safe_to_reboot].off[host.state == PowerState::Asleep] href=(host_page(&host.name)) {
            h3 { (host.name) @if is_on { small { (count(host.vms.unwrap_or(0), "VM")) } } (pill(tone, word)) }
            @if is_on {
                (spark.unwrap_or_default())
                div.gauges {
                    (gauge("CPU", if host.is_saturated { Tone::Bad } else { Tone::Info }, cpu, whole(cpu)))
                    (gauge("Memory", if host.is_short_of_memory { Tone::Bad } else { Tone::Info }, memory, whole(memory)))
                    (gauge("Risk", risk_tone(status, host.risk), host.risk.map(|risk| risk.get().into()), percent(host.risk)))
                }
            } @else if host.state == PowerState::Asleep {
                svg.moon viewBox="0 0 24 24" aria-hidden="true" { path d="M21 14A9.5 9.5 0 1 1 10 3a8 8 0 0 0 11 11z" {} }
            }
            p { (prose(&if host.state == PowerState::On && !host.in_maintenance && !status.power.contains(&host.name) && !host.is_unlisted { if_it_fails(status, host) } else { host.why.clone() })) }
        }
    }
}
