//! All clusters, with the one that needs attention first.

use maud::html;
use plimsoll_act::percent;
use plimsoll_site::PowerState;

use super::parts::{failover, pill, prose, room};
use super::{Page, Tab};
use crate::console::{Console, cluster_page};
use crate::status::{Status, Tone};
use crate::words::{amount, count, figure, list};

/// The load, the highest risk, and what sleeping hosts have saved.
fn figures(status: &Status) -> String {
    let on = || status.hosts.iter().filter(|host| host.state == PowerState::On);
    let demand = on().map(|host| host.demand_cores).sum::<Option<f32>>().filter(|_| on().next().is_some());
    let cores: f64 = on().map(|host| host.cores).sum();
    let risk =
        on().map(|host| host.risk).reduce(|a, b| Some(std::cmp::max_by(a?, b?, |a, b| a.get().total_cmp(&b.get()))));
    let saved = Some(status.saved.host_hours).filter(|hours| *hours > 0.0);
    let saved = saved.map(|hours| format!(" Saved: {} host-hours.", figure(hours))).unwrap_or_default();
    format!(
        "Demand: {} of {} cores. Highest risk: {}.{saved}",
        amount(demand, ""),
        figure(cores),
        percent(risk.flatten())
    )
}

pub(super) fn page(console: &Console) -> Page {
    let mut clusters = Vec::from_iter(console.berths.iter().map(|berth| berth.glance()));
    clusters.sort_by_key(|cluster| cluster.tone);
    let troubled = Vec::from_iter(clusters.iter().filter(|it| it.tone <= Tone::Warn).map(|it| &*it.name));
    let headline = match troubled[..] {
        [] if clusters.iter().all(|cluster| cluster.tone == Tone::Good) => {
            format!("All is well in {}", count(clusters.len(), "cluster"))
        }
        [] => "No cluster needs you".into(),
        [one] => format!("{one} needs attention"),
        _ => format!("{} need attention", list(&troubled)),
    };
    let body = html! {
        div.hero { div { h1 tabindex="-1" { (headline) } } }
        div.halves {
            @for cluster in &clusters {
                section.card.(cluster.tone.class()).calls[cluster.tone <= Tone::Warn] data-key=(cluster.name) {
                    h2 {
                        a.title href=(cluster_page(&cluster.name)) data-leaves { (cluster.name) }
                        @if cluster.status.as_ref().is_some_and(|status| status.paused.is_some()) { (pill(Tone::Warn, "paused")) }
                    }
                    p.toned { b { (prose(&cluster.headline)) } }
                    @if let Some(status) = &cluster.status {
                        p.soft {
                            @if status.simulated_speed.is_some() { "Simulated. " }
                            (count(status.hosts.len(), "host")) ". " (status.conduct())
                        }
                        dl.tiles { (failover(status)) (room(status)) }
                        p.soft { (figures(status)) }
                    }
                }
            }
        }
    };
    Page::new(&headline, Tab::None, body)
}
