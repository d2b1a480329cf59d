//! Maintenance of one host, and of all in turn.

use maud::{Markup, html};
use plimsoll_act::Word;
use plimsoll_http::Refusal;

use super::buttons::button;
use super::parts::{condition, host_link, lately, pill, prose};
use super::{Page, Tab, View};
use crate::status::{HostStatus, RollStatus, Status, Tone};
use crate::words::{localised, sentence};
use crate::{Action, Mode};

pub(super) fn page(view @ View { status, .. }: &View) -> Result<Page, Refusal> {
    let may_move = status.mode != Some(Mode::Watch);
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (status.roll.as_ref().map_or("Maintenance", |roll| roll.summary.trim_end_matches('.'))) }
                p {
                    @match &status.roll {
                        Some(roll) => {
                            "Begun by " (roll.order.by) " at " (status.clock(roll.order.since)) ". "
                            @if let Some(why) = &roll.stopped { (prose(&localised(&sentence(why), &status.zone()))) }
                        }
                        None if may_move => "A roll empties each host in turn, waits for your work on it, and brings its VMs back.",
                        None => "This pilot only watches. Started with --approve or --moves, it can take all hosts in turn.",
                    }
                }
            }
            div.buttons {
                @match &status.roll {
                    Some(roll) => {
                        (button(&Action::Roll(if roll.is_going { Word::Pause } else { Word::Resume }), status))
                        (button(&Action::Roll(Word::Cancel), status))
                    }
                    None if may_move => (button(&Action::BeginRoll, status)),
                    None => {}
                }
            }
        }
        div.columns {
            section.card { ul.list { @for host in status.hosts.iter().filter(|host| !host.is_unlisted) { (row(status, host)) } } }
            aside.stack { (lately(view, "maintenance", |entry| entry.is_of_maintenance(), 12)) }
        }
    };
    Ok(Page::new("Maintenance", Tab::Maintenance, body))
}

fn row(status: &Status, host: &HostStatus) -> Markup {
    let (tone, word) = condition(status, host);
    let turn = status.roll.iter().flat_map(|roll| &roll.turns).find(|turn| turn.host == host.name);
    let is_among = |hosts: fn(&RollStatus) -> &Vec<String>| {
        status.roll.as_ref().is_some_and(|roll| hosts(roll).contains(&host.name))
    };
    html! {
        li data-key=(host.name) {
            div {
                b { (host_link(&host.name)) } " " (pill(tone, word))
                @if is_among(|roll| &roll.done) { " " (pill(Tone::Good, "done")) }
                @if is_among(|roll| &roll.waiting) { " " (pill(Tone::Plain, "still to come")) }
                small { (turn.map_or("", |turn| &turn.summary)) " " (prose(&host.why)) }
            }
            @if turn.is_some_and(|turn| turn.awaits_word) { (button(&Action::Roll(Word::Done(host.name.clone())), status)) }
            @else if status.roll.is_none() { (toggle(host, status)) }
        }
    }
}

/// Enters or exits maintenance.
pub(super) fn toggle(host: &HostStatus, status: &Status) -> Markup {
    let action = if host.in_maintenance && !host.is_held { Action::ExitMaintenance } else { Action::EnterMaintenance };
    html! { @if !host.is_unlisted { (button(&action(host.name.clone()), status)) } }
}
