//! The plan in hand: each step with its reason, and what has become of it.

use maud::{Markup, html};
use plimsoll_act::Step;
use plimsoll_http::Refusal;

use super::parts::{button, notices, pill};
use super::{Page, Tab, View};
use crate::Action;
use crate::console::{host_page, vm_page};
use crate::status::{PlanStatus, Stage, Status, StepStage, Tone};
use crate::words::{count, figure, sentence, told};

const SUMMARY_STEPS: usize = 4;

pub(super) fn page(View { status, .. }: &View) -> Result<Page, Refusal> {
    let heading = status.plan.as_ref().map_or_else(|| idle(status).into(), gist);
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (heading) @if let Some(plan) = &status.plan { (badge(plan)) } }
                p {
                    @if let Some(made) = status.plan.as_ref().map(|plan| plan.made).or(status.planned) { "Made at " (status.clock(made)) ". " }
                    (status.plan.as_ref().map(fate).unwrap_or_default())
                }
            }
            div.buttons { (status.plan.as_ref().map(verdicts).unwrap_or_default()) (button(&Action::Plan)) }
        }
        div.columns {
            section.card {
                h2 { "Steps" }
                @match &status.plan {
                    Some(plan) => (steps(plan, usize::MAX, true)),
                    None => p.soft { "There are none." },
                }
            }
            aside.stack {
                (notices(status.attention.iter(), usize::MAX))
                section.card {
                    h2 { "Notes" }
                    @if status.notes.is_empty() { p.soft { "The plan has none." } }
                    ul.list { @for note in &status.notes { li { (told(note)) } } }
                }
            }
        }
    };
    Ok(Page::new("Plan", Tab::Plan, body))
}

/// For the cluster's page.
pub(super) fn summary(status: &Status) -> Markup {
    html! {
        section.card {
            h2 { span { "Plan " @if let Some(plan) = &status.plan { (badge(plan)) } } a href="/plan" { "Reasons" } }
            @match &status.plan {
                None => p.soft { (idle(status)) "." },
                Some(plan) => {
                    (steps(plan, SUMMARY_STEPS, false))
                    @if plan.steps.len() > SUMMARY_STEPS { a.soft href="/plan" { (gist(plan)) " in all" } }
                    @if matches!(plan.stage, Stage::Waiting) { div.buttons { (verdicts(plan)) } }
                }
            }
        }
    }
}

fn idle(status: &Status) -> &'static str {
    if status.planned.is_some() { "Nothing to do" } else { "There is no plan yet" }
}

/// `Move 4 VMs, switch off 1 host`
fn gist(plan: &PlanStatus) -> String {
    let parts = [("wake", "wake", "host"), ("move", "move", "VM"), ("sleep", "switch off", "host")].map(
        |(action, verb, noun)| {
            let number = plan.steps.iter().filter(|step| step.action() == action).count();
            (number > 0).then(|| format!("{verb} {}", count(number, noun)))
        },
    );
    sentence(&parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).trim_end_matches('.').into()
}

fn badge(plan: &PlanStatus) -> Markup {
    let tone = match plan.stage {
        Stage::Advice | Stage::Rejected => Tone::Plain,
        Stage::Paused | Stage::Waiting | Stage::Stopped => Tone::Warn,
        Stage::Running => Tone::Info,
        Stage::Done => Tone::Good,
    };
    pill(tone, plan.stage.words())
}

fn fate(plan: &PlanStatus) -> String {
    match (plan.stage, &plan.detail) {
        (Stage::Advice, _) => "The pilot only watches. Started with --approve or --moves, it would do this.".into(),
        (Stage::Paused, _) => "The pilot is paused, so none of this is done.".into(),
        (Stage::Waiting, _) => "If you approve, each step is checked again just before it is taken.".into(),
        (Stage::Rejected, Some(by)) => format!("Rejected by {by}."),
        (Stage::Stopped, Some(why)) => told(why),
        (_, by) => by.as_ref().map(|by| format!("Approved by {by}.")).unwrap_or_default(),
    }
}

fn verdicts(plan: &PlanStatus) -> Markup {
    html! {
        @if matches!(plan.stage, Stage::Waiting | Stage::Rejected) { (button(&Action::Approve(plan.id.clone()))) }
        @if plan.stage == Stage::Waiting { (button(&Action::Reject(plan.id.clone()))) }
    }
}

/// At `most` so many steps, among them the one under way.
fn steps(plan: &PlanStatus, most: usize, in_full: bool) -> Markup {
    let done = plan.progress.iter().take_while(|stage| **stage == StepStage::Done).count();
    let skip = done.saturating_sub(1).min(plan.steps.len().saturating_sub(most));
    let link = |host: &str| html! { a href=(host_page(host)) { (host) } };
    html! {
        ol.list {
            @for (index, (step, stage)) in plan.steps.iter().zip(&plan.progress).enumerate().skip(skip).take(most) {
                @let (tone, mark, word) = match stage {
                    StepStage::Waiting => (Tone::Plain, (index + 1).to_string(), "not begun"),
                    StepStage::Running => (Tone::Info, "→".into(), "under way"),
                    StepStage::Done => (Tone::Good, "✓".into(), "done"),
                    StepStage::Failed => (Tone::Bad, "!".into(), "failed"),
                };
                li.(tone.class()) {
                    span.number role="img" title=(word) aria-label={ "Step " (index + 1) ", " (word) } { (mark) }
                    div {
                        @match step {
                            Step::Wake { host, .. } => { "Wake " (link(host)) }
                            Step::Sleep { host, .. } => { "Switch off " (link(host)) }
                            Step::Move { route, .. } => {
                                "Move " a href=(vm_page(&route.vm)) { (route.name) } " from " (link(&route.from)) " to " (link(&route.to))
                            }
                        }
                        @if in_full { small { (sentence(step.reason())) " " (effects(step)) } }
                    }
                }
            }
        }
    }
}

fn effects(step: &Step) -> String {
    let Step::Move { route, memory_gib, from_risk, to_risk, ready, .. } = step else { return String::new() };
    let wait = ready.after.map(|_| format!(" Its Ready is {ready}.")).unwrap_or_default();
    format!(
        "{}'s risk {from_risk}, and {}'s {to_risk}.{wait} {} GiB to copy.",
        route.from,
        route.to,
        figure(*memory_gib)
    )
}
