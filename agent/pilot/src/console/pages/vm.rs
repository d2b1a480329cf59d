//! One VM: why it is where it is, and its history and forecast.

use maud::html;
use plimsoll_http::Refusal;

use super::parts::{charts, entries, notices, tile};
use super::{Page, Tab, View};
use crate::board::lock;
use crate::console::api::missing;
use crate::console::{host_page, vm_page};
use crate::history::Curves;
use crate::status::vms;
use crate::words::{amount, count, figure};

pub(super) fn page(view @ View { shared, status, name: id, .. }: &View) -> Result<Page, Refusal> {
    let vm = vms(shared, status, |guest| guest.load.id == *id, 0, 1).1.pop().ok_or_else(|| missing("VM running"))?;
    let (path, curves) = (vm_page(id), Curves::of_vm(shared, id, view.filter.days()));
    let known =
        |label, value: Option<f32>, unit, note: &str| tile(label, &amount(value, ""), value.map_or("", |_| unit), note);
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (vm.name) @if vm.name != vm.id { " " small { (vm.id) } } }
                p { "On " a href=(host_page(&vm.host)) { (vm.host) } ". " (vm.why) }
            }
        }
        (notices(status.attention.iter().filter(|notice| notice.page.as_ref() == Some(&path)), usize::MAX))
        dl.tiles.figures {
            (known("CPU demand", vm.demand_cores, "cores", &format!("of {}", count(vm.vcpus as usize, "vCPU"))))
            (known("CPU Ready", vm.ready_percent, "%", "of the time waiting for a core"))
            (known("Memory in use", vm.used_gib, "GiB", &format!("of {} GiB allocated", figure(vm.memory_gib))))
        }
        (charts(view, &path, curves, (vm.vcpus.into(), "Its vCPUs"), "CPU Ready, in %"))
        section.card {
            h2 { "Its moves" }
            (entries(status, lock(&shared.log).follow().entries.iter().filter(|entry| entry.moves(id)).take(20)))
        }
    };
    Ok(Page::new(&vm.name, Tab::Vms, body))
}
