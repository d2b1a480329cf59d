//! The week's episodes of contention, and why a VM or a host was slow at a given time.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use maud::{Markup, html};
use plimsoll_http::Refusal;
use plimsoll_pages::wording::lasting;

use super::parts::{host_link, prose};
use super::{Page, Tab, View};
use crate::console::{host_page, vm_page};
use crate::status::{Status, Tone};
use crate::why::{Answer, Episode, Past, Subject, Verdict};
use crate::words::{amount, count, hundredths};

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
const FORM: &str = "%Y-%m-%dT%H:%M:%S";
const ROWS: usize = 200;
const ROWS_OF_ONE: usize = 8;

pub(super) fn page(view: &View) -> Result<Page, Refusal> {
    let found = episodes(view, None);
    let heading = match &found {
        Ok(episodes) if episodes.is_empty() => "The pilot has seen no CPU contention this week".into(),
        Ok(episodes) => format!("{} of CPU contention this week", count(episodes.len(), "episode")),
        Err(error) => format!("The history cannot be read: {error:#}"),
    };
    let body = html! {
        div.hero { div {
            h1 tabindex="-1" { (heading) }
            p { "An episode is a time at which a host was full, or a VM waited for a core 5 % of the time. To ask about any other time, open the VM or the host." }
        } }
        @if let Some(episodes) = found.ok().filter(|it| !it.is_empty()) { section.card { (table(view.status, &episodes, None, ROWS)) } }
    };
    Ok(Page { is_still: true, ..Page::new("Contention", Tab::Contention, body) })
}

/// A page that explains a time reads the whole log, so it is not fetched every few seconds.
pub(super) fn stilled(page: Page, view: &View) -> Page {
    Page { is_still: !view.filter.at.is_empty(), ..page }
}

/// For the page at `path`.
pub(super) fn card(view @ View { status, filter, .. }: &View, path: &str, subject: &Subject) -> Markup {
    html! {
        section.card #slow {
            h2 { "Why was it slow?" }
            form.buttons #when action=(path) {
                input type="datetime-local" step="1" name="at" value=(filter.at) required aria-label={ "The time, in " (status.timezone) };
                button { "Explain" }
            }
            @if !filter.at.is_empty() {
                @match explain(view, subject) {
                    Ok(answer) => (explanation(&answer)),
                    Err(error) => p.bad.toned { (format!("{error:#}")) },
                }
            }
            @match episodes(view, Some(subject)) {
                Ok(episodes) if episodes.is_empty() => p.soft { "The pilot has seen no contention here this week." },
                Ok(episodes) => (table(status, &episodes, Some(path), ROWS_OF_ONE)),
                Err(_) => {}
            }
        }
    }
}

fn episodes(View { shared, status, .. }: &View, subject: Option<&Subject>) -> Result<Vec<Episode>> {
    let from = status.time - WEEK;
    let host = subject.and_then(|it| if let Subject::Host(host) = it { Some(&**host) } else { None });
    Ok(Past::seen(&shared.world.site_to_wake()?, &(from..=status.time), host)?.episodes(from, subject))
}

fn explain(View { shared, status, filter, .. }: &View, subject: &Subject) -> Result<Answer> {
    let local: DateTime = filter.at.parse().ok().context("That is no time. Give one such as 2026-03-01T08:00.")?;
    let time = status.zone().to_timestamp(local)?;
    let site = shared.world.site_to_wake()?;
    Ok(Past::stored(&site, &(time..=time))?.with_log(&site, time)?.explain(subject, time))
}

fn explanation(answer: &Answer) -> Markup {
    let tone = match answer.verdict {
        Verdict::Contention => Tone::Bad,
        Verdict::OwnVcpus => Tone::Warn,
        Verdict::NoContention => Tone::Good,
        Verdict::NotMeasured => Tone::Plain,
    };
    html! {
        p.toned.(tone.class()) #verdict { b { (answer.headline) } }
        ul.list { @for line in answer.findings.iter().chain(&answer.pilot) { li { span { (prose(line)) } } } }
    }
}

/// Each row leads to the explanation on the page at `path`, or else on that of its host.
pub(super) fn table(status: &Status, episodes: &[Episode], path: Option<&str>, most: usize) -> Markup {
    html! {
        table {
            thead { tr {
                th.text { "From" } th.wide { "For" } th.text { "Host" } th { "Load" } th.text { "Used the most" } th.text.wide { "Waited longest" }
            } }
            tbody {
                @for Episode { from, until, worst } in episodes.iter().take(most) {
                    tr data-key={ (from) (worst.host) } {
                        td.text {
                            a href={ (path.map_or(host_page(&worst.host), Into::into)) "?at=" (status.zone().to_datetime(worst.time).strftime(FORM)) "#slow" } { (status.clock(*from)) }
                        }
                        td.wide { (lasting(until.duration_since(*from).as_secs_f64().max(60.0))) }
                        td.text { (host_link(&worst.host)) }
                        td { (worst.fullness().map(hundredths).unwrap_or_default()) }
                        td.text { @if let Some(vm) = worst.guests.first() { a href=(vm_page(&vm.id)) { (vm.name) } " " small { (amount(vm.demand_cores, "cores")) } } }
                        td.text.wide { @if let Some(vm) = worst.sufferer() { a href=(vm_page(&vm.id)) { (vm.name) } " " small { (amount(vm.ready_percent, "%")) } } }
                    }
                }
            }
        }
        @if episodes.len() > most { p.soft { "And " (episodes.len() - most) " earlier." } }
    }
}
