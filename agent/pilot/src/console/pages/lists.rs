//! The two long lists, a page at a time: the VMs that a search finds, and the log.

use maud::{Markup, html};
use plimsoll_data::folded;
use plimsoll_http::Refusal;

use super::parts::{entries, vm_table};
use super::{Page, Tab, View};
use crate::board::{Guest, lock};
use crate::console::call::Filter;
use crate::console::{host_page, segment};
use crate::status;
use crate::words::count;

const ROWS: usize = 100;

pub(super) fn vms(View { shared, status, filter, .. }: &View) -> Result<Page, Refusal> {
    let search = filter.q.trim();
    let wanted = |guest: &Guest, has_stopped: bool| guest.matches(search) && !(has_stopped && search.is_empty());
    let (total, found) =
        status::vms(shared, status, wanted, filter.sort, filter.offset..filter.offset.saturating_add(ROWS));
    let hosts = status.hosts.iter().filter(|host| !search.is_empty() && folded(&host.name).contains(&folded(search)));
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (count(total, "VM")) @if !search.is_empty() { " found for “" (search) "”" } }
                p { "A search looks at names, ids and hosts, and also finds VMs that have stopped. A column's heading sorts by it." }
            }
            div.buttons { @for host in hosts.take(10) { a.pill.info href=(host_page(&host.name)) { "Host " (host.name) } } }
        }
        @if !found.is_empty() { section.card.figures { (vm_table(&found, &format!("vms?q={}&", segment(&filter.q)), filter.sort, true)) } }
        (pager("vms", filter, total, ["Previous", "Next"]))
    };
    let mut page = Page::new("VMs", Tab::Vms, body);
    page.search.clone_from(&filter.q);
    Ok(page)
}

pub(super) fn log(View { shared, status, filter, .. }: &View) -> Result<Page, Refusal> {
    let mut log = lock(&shared.log);
    let all = Vec::from_iter(log.follow().entries.iter().filter(|entry| entry.matches(&filter.q)));
    let body = html! {
        div.hero { div { h1 tabindex="-1" { "Log" } p { "What was done, why, and for whom. The newest comes first." } }
            form.buttons #sieve action="log" {
                input type="search" name="q" value=(filter.q) maxlength="50" placeholder="A VM, host or person" aria-label="Search the log";
                button { "Search the log" }
            }
        }
        section.card { (entries(status, all.iter().copied().skip(filter.offset).take(ROWS))) }
        (pager("log", filter, all.len(), ["Newer", "Older"]))
    };
    Ok(Page::new("Log", Tab::Log, body))
}

fn pager(path: &str, filter: &Filter, total: usize, [back, on]: [&str; 2]) -> Markup {
    let link = |offset: usize, word| html! { a href={ (path) "?q=" (segment(&filter.q)) "&sort=" (format!("{:?}", filter.sort).to_lowercase()) "&offset=" (offset) } { (word) } };
    let next = filter.offset.saturating_add(ROWS);
    html! {
        p.pager {
            @if filter.offset > 0 { (link(filter.offset.saturating_sub(ROWS), back)) }
            @if next < total { (link(next, on)) }
        }
    }
}
