//! One VM: why it is where it is, and its history and forecast.

use maud::html;
use plimsoll_http::Refusal;
use plimsoll_store::Store;

use super::charts::{charts, hourly};
use super::parts::{lately, notices, prose, tile};
use super::{Page, Tab, View, why};
use crate::board::STEP;
use crate::console::call::missing;
use crate::console::{host_page, vm_page};
use crate::history::Curves;
use crate::status::vms;
use crate::why::Subject;
use crate::words::{amount, count, figure};

const MONTH_HOURS: usize = 30 * 24;

pub(super) fn page(view @ View { shared, status, name: id, .. }: &View) -> Result<Page, Refusal> {
    let vm = vms(shared, status, |guest, _| guest.load.id == *id, view.filter.sort, 0..1)
        .1
        .pop()
        .ok_or_else(|| missing("VM"))?;
    let hours =
        Store::open(&shared.history_folder, STEP).ok().and_then(|store| store.hours(id).ok()).unwrap_or_default();
    let path = vm_page(id);
    let curves = Curves::of_vm(shared, id, view.filter.days());
    let known =
        |label, value: Option<f32>, unit, note: &str| tile(label, &amount(value, ""), value.map_or("", |_| unit), note);
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (vm.name) @if vm.name != vm.id { " " small { (vm.id) } } }
                p { @if vm.last_seen.is_some() { "Last on " } @else { "On " } a href=(host_page(&vm.host)) { (vm.host) } ". " (prose(&vm.why)) }
            }
        }
        (notices(status, status.attention.iter().filter(|notice| notice.hold.as_deref() == Some(id)), usize::MAX))
        dl.tiles.figures {
            (known("CPU demand", vm.demand_cores, "cores", &format!("of {}", count(vm.vcpus as usize, "vCPU"))))
            (known("CPU Ready", vm.ready_percent, "%", "of the time waiting for a core"))
            (known("Memory in use", vm.used_gib, "GiB", &format!("of {} GiB allocated", figure(vm.memory_gib))))
        }
        (charts(view, &path, curves, (vm.vcpus.into(), "Its vCPUs"), "CPU Ready, in %"))
        (why::card(view, &path, &Subject::Vm { id: vm.id.clone(), name: vm.name.clone() }))
        @if hours.len() > MONTH_HOURS { section.card.figures data-key="hours" { h2 { "The long view" } (hourly(status, &hours)) } }
        (lately(view, &vm.name, |entry| entry.moves(id), 20))
    };
    Ok(why::stilled(Page::new(&vm.name, Tab::Vms, body), view))
}
