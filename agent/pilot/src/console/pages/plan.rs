//! The plan in hand: each step with its reason, and what has become of it.

use maud::{Markup, html};
use plimsoll_act::Step;
use plimsoll_http::Refusal;

use super::buttons::button;
use super::parts::{host_link, notices, pill, prose};
use super::{Page, Tab, View};
use crate::Action;
use crate::console::vm_page;
use crate::status::{Cause, Notice, PlanStatus, Stage, Status, StepStage, Tone};
use crate::words::{count, figure, localised, sentence, told};

const SUMMARY_STEPS: usize = 4;

pub(super) fn page(View { status, .. }: &View) -> Result<Page, Refusal> {
    let heading = status.plan.as_ref().map_or_else(|| idle(status).into(), gist);
    let body = html! {
        div.hero {
            div {
                h1 tabindex="-1" { (heading) @if let Some(plan) = &status.plan { (badge(plan)) } }
                p {
                    @if let Some(made) = status.plan.as_ref().map(|plan| plan.made).or(status.planned) { "Made at " (status.clock(made)) ". " }
                    (prose(&localised(&status.plan.as_ref().map(fate).unwrap_or_default(), &status.zone())))
                }
            }
            div.buttons { (verdicts(status)) (button(&Action::Plan, status)) }
        }
        div.columns {
            div.stack {
                section.card data-key="steps" {
                    h2 { "Steps" }
                    @match &status.plan {
                        Some(plan) => (steps(plan, usize::MAX, true)),
                        None => p.soft { "There are none." },
                    }
                }
                @if let Some(last) = &status.last_plan {
                    section.card data-key="last" {
                        h2 { span { "The plan before, of " (status.clock(last.made)) " " (badge(last)) } }
                        p { (prose(&localised(&fate(last), &status.zone()))) }
                        (steps(last, usize::MAX, false))
                    }
                }
            }
            aside.stack {
                (notices(status, status.attention.iter(), usize::MAX))
                section.card {
                    h2 { "Notes" }
                    @if status.notes.is_empty() { p.soft { "The plan has none." } }
                    ul.list { @for note in &status.notes { li { span { (prose(&told(note))) } } } }
                }
            }
        }
    };
    Ok(Page::new("Plan", Tab::Plan, body))
}

/// For the cluster's page.
pub(super) fn summary(status: &Status) -> Markup {
    html! {
        section.card data-key="plan" {
            h2 { span { "Plan " @if let Some(plan) = &status.plan { (badge(plan)) } } a href="plan" { "Reasons" } }
            @match &status.plan {
                None => p.soft {
                    (idle(status)) "."
                    @if let Some(last) = &status.last_plan { " The plan of " (status.clock(last.made)) " is " (last.stage.words()) "." }
                },
                Some(plan) => {
                    (steps(plan, SUMMARY_STEPS, false))
                    @if plan.steps.len() > SUMMARY_STEPS { a.soft href="plan" { (gist(plan)) " in all" } }
                    @if matches!(plan.stage, Stage::Waiting) { div.buttons { (verdicts(status)) } }
                }
            }
        }
    }
}

fn idle(status: &Status) -> &'static str {
    let is_stuck =
        |notice: &Notice| notice.tone <= Tone::Warn && (Cause::Memory..=Cause::Spare).contains(&notice.cause);
    match status.planned {
        None => "There is no plan",
        Some(_) if status.attention.iter().any(is_stuck) => "No move was found that would help",
        Some(_) => "Nothing to do",
    }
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

fn verdicts(status: &Status) -> Markup {
    html! {
        @if let Some(plan) = status.plan.as_ref().filter(|plan| plan.stage == Stage::Waiting) {
            (button(&Action::Approve(plan.id.clone()), status)) (button(&Action::Reject(plan.id.clone()), status))
        }
    }
}

/// At `most` so many steps, among them the one under way.
fn steps(plan: &PlanStatus, most: usize, in_full: bool) -> Markup {
    let done = plan.progress.iter().take_while(|stage| **stage == StepStage::Done).count();
    let skip = done.saturating_sub(1).min(plan.steps.len().saturating_sub(most));
    html! {
        ol.list {
            @for (index, (step, stage)) in plan.steps.iter().zip(&plan.progress).enumerate().skip(skip).take(most) {
                @let (tone, mark, word) = match stage {
                    StepStage::Waiting => (Tone::Plain, (index + 1).to_string(), "not begun"),
                    StepStage::Running => (Tone::Info, "→".into(), "under way"),
                    StepStage::Done => (Tone::Good, "✓".into(), "done"),
                    StepStage::Failed => (Tone::Bad, "!".into(), "failed"),
                };
                li.(tone.class()) data-key=(step.title()) {
                    span.number role="img" title=(word) aria-label={ "Step " (index + 1) ", " (word) } { (mark) }
                    div {
                        @match step {
                            Step::Wake { host, .. } => { "Wake " (host_link(host)) }
                            Step::Sleep { host, .. } => { "Switch off " (host_link(host)) }
                            Step::Move { route, .. } => {
                                "Move " a href=(vm_page(&route.vm)) { (route.name) } " from " (host_link(&route.from)) " to " (host_link(&route.to))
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
