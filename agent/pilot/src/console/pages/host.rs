//! One host: why it is on, its history and forecast, and its guests.

use maud::html;
use plimsoll_http::Refusal;
use plimsoll_site::PowerState;

use super::parts::{button, charts, condition, entries, notices, pill, risk, share, vm_table};
use super::{Page, Tab, View};
use crate::Action;
use crate::board::lock;
use crate::console::api::missing;
use crate::console::host_page;
use crate::history::Curves;
use crate::status::{Tone, vms};
use crate::words::{amount, figure};

pub(super) fn page(view @ View { shared, status, name, .. }: &View) -> Result<Page, Refusal> {
    let host = status.hosts.iter().find(|host| host.name == *name).ok_or_else(|| missing("host"))?;
    let ((tone, word), path) = (condition(status, host), host_page(name));
    let (count, guests) = vms(shared, status, |guest| guest.load.host == *name, 0, usize::MAX);
    let curves = Curves::of_host(shared, name, view.filter.days());
    let memory = format!("of {}", amount(host.memory_gib, "GiB"));
    let its_own =
        status.attention.iter().filter(|notice| notice.page.as_ref() == Some(&path) && notice.tone <= Tone::Warn);
    let body = html! {
        div.hero {
            div { h1 tabindex="-1" { (name) (pill(tone, word)) } p { (host.why) } }
            div.buttons {
                @if host.is_switched_off { (button(&Action::Wake)) }
                (button(&if host.in_maintenance { Action::ExitMaintenance } else { Action::EnterMaintenance }(name.clone())))
            }
        }
        (notices(its_own, usize::MAX))
        @if host.state == PowerState::On {
            dl.tiles.figures {
                (share("CPU demand", host.demand_cores.map(f64::from), Some(host.cores), &format!("of {} cores", figure(host.cores))))
                (share("Memory allocated", host.allocated_gib, host.memory_gib, &memory))
                (share("Memory in use", host.used_gib, host.memory_gib, &memory))
                (risk("Risk", host.risk, "of soon running out of CPU"))
            }
        }
        (charts(view, &path, curves, (host.cores, "Its cores"), "The highest CPU Ready of its VMs, in %"))
        div.columns {
            section.card {
                h2 { "Its VMs" }
                @if count > 0 { (vm_table(&guests, false)) }
                @else { p.soft { @if host.vms.is_some() { "It has none." } @else { "They are unknown." } } }
            }
            aside.stack {
                section.card {
                    h2 { "Lately" }
                    (entries(status, lock(&shared.log).follow().entries.iter().filter(|entry| entry.concerns(name)).take(10)))
                }
            }
        }
    };
    Ok(Page::new(name, Tab::Cluster, body))
}
