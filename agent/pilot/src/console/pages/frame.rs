//! What surrounds every page: the bar at the top, the banners, and the dialog that asks before anything is done.

use maud::{DOCTYPE, Markup, html};

use crate::status::{Stage, Status};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Cluster,
    Plan,
    Vms,
    Log,
    None,
}

const TABS: [(Tab, &str, &str); 4] = [
    (Tab::Cluster, "/", "Cluster"),
    (Tab::Plan, "/plan", "Plan"),
    (Tab::Vms, "/vms", "VMs"),
    (Tab::Log, "/log", "Log"),
];

pub(super) struct Page {
    title: String,
    tab: Tab,
    body: Markup,
    pub(super) search: String,
}

impl Page {
    pub(super) fn new(title: &str, tab: Tab, body: Markup) -> Self {
        Self { title: title.into(), tab, body, search: String::new() }
    }

    /// The whole document. The script replaces only what lies within `#page`.
    pub(super) fn framed(&self, status: Option<&Status>, token: Option<&str>) -> String {
        let document = html! {
            (DOCTYPE)
            html lang="en" data-token=[token] {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Plimsoll" }
                    link rel="icon" href="/icon.svg";
                    link rel="stylesheet" href="/trend.css";
                    link rel="stylesheet" href="/console.css";
                    script src="/console.js" {}
                    noscript { meta http-equiv="refresh" content="30"; }
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    p.banner #lost role="alert" hidden {}
                    div #page {
                        (self.bar(status))
                        div { (status.map(banners).unwrap_or_default()) }
                        main #main .old[status.is_some_and(|status| status.is_old)] { (self.body) }
                    }
                    (dialog())
                    p #toast role="status" {}
                }
            }
        };
        document.into_string()
    }

    fn bar(&self, status: Option<&Status>) -> Markup {
        let waits = status.and_then(|status| status.plan.as_ref()).is_some_and(|plan| plan.stage == Stage::Waiting);
        html! {
            header {
                a.brand href="/" {
                    svg viewBox="0 0 32 26" aria-hidden="true" { circle cx="16" cy="13" r="10" {} path d="M0 13h32" {} }
                    "Plimsoll" @if let Some(status) = status { small { (status.cluster) } }
                }
                nav aria-label="Pages" {
                    @for (tab, path, name) in TABS {
                        a href=(path) aria-current=[(tab == self.tab).then_some("page")] {
                            (name) @if tab == Tab::Plan && waits { b title="A plan waits for approval" { "●" } }
                        }
                    }
                }
                form role="search" action="/vms" {
                    input #search type="search" name="q" value=(self.search) maxlength="50" autocomplete="off"
                        placeholder="Find a VM or host" aria-label="Find a VM or host";
                }
                span.clock {
                    @if let Some(status) = status {
                        time datetime=(status.time) title=(status.timezone) { (status.zone().to_datetime(status.time).strftime("%a %H:%M")) }
                    }
                }
                button #theme aria-label="Switch between light and dark" title="Light or dark" { "◐" }
                button #account hidden { "Sign in" }
            }
        }
    }
}

fn banners(status: &Status) -> Markup {
    html! {
        @if let Some(measured) = status.measured.filter(|_| status.is_old) {
            p.banner.bad role="alert" { "These figures are old. The load was last read at " (status.clock(measured)) "." }
        }
        @if let Some(speed) = status.simulated_speed {
            p.banner.rest {
                b { "Simulated. " } "This is the real pilot on a made-up cluster, whose clock runs " (speed)
                " times as fast. Try any control. A plan that you leave for 20 seconds is approved for you."
            }
        }
    }
}

fn dialog() -> Markup {
    html! {
        dialog.card #ask aria-labelledby="question" aria-describedby="effect" {
            form {
                h2 #question {}
                p.soft #effect {}
                label #why { "Why, for the log" input name="reason" maxlength="500" autocomplete="off" placeholder="Optional"; }
                fieldset #credentials {
                    label { "Your name, for the log" input name="by" maxlength="100" autocomplete="username"; }
                    label { "The pilot's token, as in its --act-token-file or --token-file" input name="secret" type="password" required autocomplete="current-password"; }
                    label { input name="keep" type="checkbox"; "Remember it on this device" }
                }
                p.bad.toned #refusal role="alert" {}
                div.buttons { button.first #confirm {} button #cancel type="button" { "Cancel" } }
            }
        }
    }
}
