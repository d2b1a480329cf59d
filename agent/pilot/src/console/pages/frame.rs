//! What surrounds every page: the bar at the top, the banners, and the dialog that asks before anything is done.

use maud::{DOCTYPE, Markup, html};

use super::buttons::button;
use crate::Action;
use crate::console::call::{Call, Visitor};
use crate::console::{host_page, way_up};
use crate::status::{Stage, Status};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Cluster,
    Plan,
    Vms,
    Contention,
    Capacity,
    Maintenance,
    Log,
    None,
}

const TABS: [(Tab, &str, &str); 7] = [
    (Tab::Cluster, "./", "Cluster"),
    (Tab::Plan, "plan", "Plan"),
    (Tab::Vms, "vms", "VMs"),
    (Tab::Contention, "contention", "Contention"),
    (Tab::Capacity, "capacity", "Capacity"),
    (Tab::Maintenance, "maintenance", "Maintenance"),
    (Tab::Log, "log", "Log"),
];

pub(super) struct Page {
    pub(super) title: String,
    pub(super) tab: Tab,
    pub(super) body: Markup,
    pub(super) search: String,
    /// It is about the past, and takes long to make, so it is fetched again only seldom.
    pub(super) is_still: bool,
}

/// What the frame of a page depends on.
#[derive(Default)]
pub(super) struct Frame<'a> {
    pub(super) status: Option<&'a Status>,
    /// The way to the root that links start from.
    pub(super) base: String,
    /// From there to the overview, if there are several clusters.
    pub(super) overview: Option<&'static str>,
    pub(super) visitor: Visitor,
    pub(super) shown_token: Option<&'a str>,
}

impl<'a> Frame<'a> {
    pub(super) fn of(call: &'a Call, status: Option<&'a Status>) -> Self {
        Self {
            status,
            base: way_up(&call.path),
            overview: (call.console.berths.len() > 1).then_some(if call.cluster.is_some() {
                "../"
            } else {
                "clusters/"
            }),
            visitor: call.visitor.clone(),
            shown_token: call.console.shown_token.as_deref(),
        }
    }
}

impl Page {
    pub(super) fn new(title: &str, tab: Tab, body: Markup) -> Self {
        Self { title: title.into(), tab, body, search: String::new(), is_still: false }
    }

    /// The whole document. The script replaces only what lies within `#page`.
    pub(super) fn framed(&self, frame: &Frame) -> String {
        let Frame { status, visitor, .. } = frame;
        let cluster = status.filter(|_| frame.overview.is_some()).map(|status| format!(" · {}", status.cluster));
        let document = html! {
            (DOCTYPE)
            html lang="en" data-token=[frame.shown_token] {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    base href=(frame.base);
                    title { (self.title) (cluster.unwrap_or_default()) " · Plimsoll" }
                    link rel="icon" href="icon.svg";
                    link rel="stylesheet" href="trend.css";
                    link rel="stylesheet" href="console.css";
                    script src="console.js" {}
                    noscript { meta http-equiv="refresh" content="30"; }
                }
                body {
                    button.skip #skip { "Skip to the content" }
                    p.banner #lost role="alert" hidden {}
                    div #page .reading[!visitor.may_act] data-user=[&visitor.name] data-still[self.is_still] {
                        (self.bar(frame))
                        div #banners { (status.map(banners).unwrap_or_default()) }
                        main #main .old[status.is_some_and(|status| status.is_old)] { (self.body) }
                    }
                    (dialog())
                    p #toast role="status" {}
                }
            }
        };
        document.into_string()
    }

    fn bar(&self, Frame { status, overview, .. }: &Frame) -> Markup {
        let waits = status.and_then(|status| status.plan.as_ref()).is_some_and(|plan| plan.stage == Stage::Waiting);
        html! {
            header {
                a.brand href="./" {
                    svg viewBox="0 0 32 26" aria-hidden="true" { circle cx="16" cy="13" r="10" {} path d="M0 13h32" {} }
                    "Plimsoll" @if let Some(status) = status { small { (status.cluster) } }
                }
                nav aria-label="Pages" {
                    @if let Some(overview) = overview { a href=(overview) data-leaves { "All clusters" } }
                    @for (tab, path, name) in TABS.into_iter().filter(|_| status.is_some()) {
                        a href=(path) aria-current=[(tab == self.tab).then_some("page")] {
                            (name) @if tab == Tab::Plan && waits { b title="A plan waits for approval" { "●" } }
                        }
                    }
                }
                @if let Some(status) = status {
                    form #finder role="search" action="vms" {
                        input #search type="search" name="q" value=(self.search) maxlength="50" autocomplete="off"
                            placeholder="Find a VM or host" aria-label="Find a VM or host";
                    }
                    span.clock { time datetime=(status.time) title=(status.timezone) { (status.zone().to_datetime(status.time).strftime("%a %H:%M")) } }
                }
                button #theme aria-label="Switch between light and dark" title="Light or dark" { "◐" }
                button #account hidden { "Sign in" }
            }
        }
    }
}

/// Each state that a control has set, with the way to end it.
fn banners(status: &Status) -> Markup {
    html! {
        @if let Some(measured) = status.measured.filter(|_| status.is_old) {
            p.banner.bad #old role="alert" { "These figures are old. The load was last read at " (status.clock(measured)) "." }
        }
        @if let Some(speed) = status.simulated_speed {
            p.banner.rest #simulated {
                b { "Simulated. " } "This is the real pilot on a made-up cluster, whose clock runs " (speed)
                " times as fast. Try any control. A plan that you leave for 20 seconds is approved for you."
            }
        }
        @if let Some(order) = &status.paused {
            p.banner.warn #paused { b { "The pilot is paused" } ", as asked by " (order.by) " at " (status.clock(order.since)) ". " (button(&Action::Resume, status)) }
        }
        @if let Some(until) = status.kept_on_until {
            p.banner.info #kept { b { "Every host is kept on" } " until " (status.clock(until)) ". " (button(&Action::EndWake, status)) }
        }
        @if let Some(roll) = &status.roll {
            p.banner.info #rolling { (roll.summary) " " a href="maintenance" { "Follow it" } }
        }
        @for host in status.hosts.iter().filter(|host| host.is_safe_to_reboot) {
            p.banner.good data-key=(host.name) { b { a href=(host_page(&host.name)) { (host.name) } " is safe to reboot." } " It is empty, and in maintenance." }
        }
    }
}

fn dialog() -> Markup {
    html! {
        dialog.card #ask aria-labelledby="question" aria-describedby="effect" {
            form {
                h2 #question {}
                p.soft #effect {}
                p.toned #foresight role="status" {}
                label #why { "Why, for the log" input name="reason" maxlength="500" autocomplete="off" placeholder="Optional"; }
                fieldset #credentials {
                    label { "Your name, for the log" input name="by" maxlength="100" autocomplete="username"; }
                    label { "The pilot's token, as in its --act-token-file or --token-file" input name="secret" type="password" required autocomplete="current-password"; }
                    label { input name="keep" type="checkbox"; "Remember it on this device" }
                }
                p.soft #signed {}
                p.bad.toned #refusal role="alert" {}
                div.buttons { button.first #confirm {} button #cancel type="button" { "Cancel" } }
            }
        }
    }
}
