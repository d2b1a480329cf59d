//! One host: why it is on, its history and forecast, and its guests.

use maud::html;
use plimsoll_http::Refusal;
use plimsoll_site::PowerState;

use super::buttons::button;
use super::charts::charts;
use super::parts::{condition, if_it_fails, lately, notices, pill, prose, risk, share, vm_table};
use super::{Page, Tab, View, maintenance, why};
use crate::Action;
use crate::console::call::missing;
use crate::console::host_page;
use crate::history::Curves;
use crate::status::{Tone, vms};
use crate::why::Subject;
use crate::words::{amount, figure};

pub(super) fn page(view @ View { shared, status, name, .. }: &View) -> Result<Page, Refusal> {
    let host = status.hosts.iter().find(|host| host.name == *name).ok_or_else(|| missing("host"))?;
    let (tone, word) = condition(status, host);
    let path = host_page(name);
    let order = view.filter.sort;
    let (count, guests) =
        vms(shared, status, |guest, has_stopped| !has_stopped && guest.load.host == *name, order, 0..usize::MAX);
    let curves = Curves::of_host(shared, name, view.filter.days());
    let memory = format!("of {}", amount(host.memory_gib, "GiB"));
    let its_own =
        status.attention.iter().filter(|notice| notice.hosts.contains(&host.name) && notice.tone <= Tone::Warn);
    let body = html! {
        div.hero {
            div { h1 tabindex="-1" { (name) (pill(tone, word)) } p { (prose(&host.why)) " " (if_it_fails(status, host)) } }
            div.buttons {
                @if host.is_switched_off { (button(&Action::Wake, status)) }
                (maintenance::toggle(host, status))
            }
        }
        (notices(status, its_own, usize::MAX))
        @if host.state == PowerState::On {
            dl.tiles.figures {
                (share("CPU demand", host.demand_cores.map(f64::from), Some(host.cores), &format!("of {} cores", figure(host.cores))))
                (share("Memory allocated", host.allocated_gib, host.memory_gib, &memory))
                (share("Memory in use", host.used_gib, host.memory_gib, &memory))
                (risk("Risk", host.risk, "of soon running out of CPU"))
            }
        }
        (charts(view, &path, curves, (host.cores, "Its cores"), "The highest CPU Ready of its VMs, in %"))
        (why::card(view, &path, &Subject::Host(host.name.clone())))
        div.columns {
            section.card {
                h2 { "Its VMs" }
                @if count > 0 { (vm_table(&guests, &format!("{path}?days={}&", view.filter.days()), order, false)) }
                @else { p.soft { @if host.vms.is_some() { "It has none." } @else { "They are unknown." } } }
            }
            aside.stack {
                (lately(view, name, |entry| entry.concerns(name), 10))
            }
        }
    };
    Ok(why::stilled(Page::new(name, Tab::Cluster, body), view))
}
