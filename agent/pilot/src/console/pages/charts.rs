//! The charts of a host's or a VM's history.

use jiff::Timestamp;
use maud::{Markup, html};
use plimsoll_pages::Trend;
use plimsoll_pages::wording::lasting;
use plimsoll_store::Hour;

use super::View;
use crate::history::{Ahead, Curves};
use crate::status::Status;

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
    let start = seconds(curves.start);
    let step = f64::from(curves.step_seconds);
    let days = view.filter.days();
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
    let label = if days > 1 { format!("Peak of each {}", lasting(f64::from(days) * step)) } else { "Demand".into() };
    let peaks = if days > 1 { &*label } else { "" };
    let demand = chart("CPU, in cores")
        .area(&label, "load", &points(&curves.demand_cores))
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
                    (chart(ready).reaching(5.0).area(peaks, "wait", &points(&curves.ready_percent)))
                } @else {
                    h2 { "CPU Ready" }
                    p.soft {
                        "Not measured. The hypervisor does not report it; an agent on the host would. "
                        "Where it reports CPU pressure, “Why was it slow?” uses that."
                    }
                }
            }
            section.card {
                @if has(&curves.used_gib) {
                    (chart("Memory used, in GiB").area(peaks, "room", &points(&curves.used_gib)))
                } @else {
                    h2 { "Memory used" } p.soft { "Not measured. The hypervisor does not report it; an agent on the host would." }
                }
            }
        }
    }
}

/// The means and peaks of some hours, and their memory. Over more than a month, a point stands for a day.
pub(super) fn hourly(status: &Status, hours: &[Hour]) -> Markup {
    let (Some(first), Some(last)) = (hours.first(), hours.last()) else {
        return html! { p.soft { "No whole hour has been stored yet." } };
    };
    let span = seconds(first.start)..seconds(last.start) + 3600.0;
    let (width, unit) = if span.end - span.start > 32.0 * 86_400.0 { (86_400.0, "day") } else { (3600.0, "hour") };
    let at = |hour: &Hour| ((seconds(hour.start) - span.start) / width) as usize;
    let curve = |value: fn(&[Hour]) -> f32| {
        let mut points = Vec::from_iter((0..=at(last)).map(|at| (span.start + at as f64 * width, f64::NAN)));
        hours.chunk_by(|a, b| at(a) == at(b)).for_each(|run| points[at(&run[0])].1 = value(run).into());
        points
    };
    let chart = |caption: &str| Trend::new(caption, &status.zone(), span.clone());
    html! {
        (chart("CPU demand, in cores")
            .line(&format!("Peak of each {unit}"), "wait", &curve(|run| run.iter().fold(0.0, |most, it| it.peak.max(most))))
            .area("Mean", "load", &curve(|run| run.iter().map(|it| it.mean).sum::<f32>() / run.len() as f32)))
        @if hours.iter().any(|hour| hour.memory_gib.is_some()) {
            (chart("Memory used, in GiB").area(&format!("Peak of each {unit}"), "room", &curve(|run| run.iter().filter_map(|it| it.memory_gib).fold(f32::NAN, f32::max))))
        }
    }
}
