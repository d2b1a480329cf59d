//! The controls. Each says what it will do, asks, and then posts to the API.

use maud::{Markup, html};
use plimsoll_act::Word;
use plimsoll_site::Orders;

use crate::Action;
use crate::status::Status;

pub(super) fn button(action: &Action, status: &Status) -> Markup {
    let (verb, question, effect) = words(action, status);
    let is_first =
        matches!(action, Action::Approve(_) | Action::Resume | Action::BeginRoll | Action::Roll(Word::Done(_)));
    let foresight = match action {
        Action::EnterMaintenance(_) => action.path().strip_suffix("enter").map(|path| format!("{path}foresight")),
        Action::BeginRoll => Some(format!("{}/foresight", action.path())),
        _ => None,
    };
    html! {
        button.first[is_first] data-post=(action.path()) data-verb=(verb) data-question=(question) data-effect=(effect) data-foresight=[foresight] {
            (verb)
        }
    }
}

/// The button's verb, the dialog's question, and what follows from a yes.
fn words(action: &Action, status: &Status) -> (&'static str, String, String) {
    let (verb, question, effect): (_, &str, &str) = match action {
        Action::Pause => (
            "Pause",
            "Pause the pilot?",
            "It ends the step that it is taking, and then moves no VM and switches no host off until someone resumes it.",
        ),
        Action::Resume => ("Resume", "Resume the pilot?", "It makes a new plan, and goes on from there."),
        Action::Wake => ("Wake all", "Wake every sleeping host?", &status.waking()),
        Action::EndWake => ("Let hosts sleep", "End the hold on all hosts?", "Plans may switch hosts off again."),
        Action::Plan => (
            "Plan now",
            "Make a plan now?",
            "It is treated like any other plan. Aims that were rejected may come up again.",
        ),
        Action::Approve(_) => {
            ("Approve", "Carry out this plan?", "Each step is checked again just before it is taken.")
        }
        Action::Reject(_) => (
            "Reject",
            "Reject this plan?",
            &format!(
                "Nothing is done. Its aim is not proposed again for {} hours, unless a host is in trouble.",
                Orders::REJECTION.as_hours()
            ),
        ),
        Action::Release(_) => ("Release", "Lift this hold?", "Do so once the cause of the failure has been mended."),
        Action::EnterMaintenance(host) => (
            "Enter maintenance",
            &format!("Put {host} in maintenance?"),
            "It takes no VM until someone ends this, and plans move off it all that can leave.",
        ),
        Action::ExitMaintenance(host) => {
            ("Exit maintenance", &format!("Return {host} to service?"), "Plans may put VMs on it again.")
        }
        Action::BeginRoll => (
            "Start a roll",
            "Take all hosts in turn?",
            "Each is emptied, and waits for you. Once you say that your work is over and it is well, its VMs return. These moves need no further approval.",
        ),
        Action::Roll(Word::Pause) => {
            ("Pause the roll", "Pause the roll?", "It ends the move that is under way, and takes no further step.")
        }
        Action::Roll(Word::Resume) => ("Resume the roll", "Let the roll go on?", "It goes on from where it is."),
        Action::Roll(Word::Cancel) => (
            "Call it off",
            "Call the roll off?",
            "A host that is being emptied is refilled. One that was handed to you stays in maintenance.",
        ),
        Action::Roll(Word::Done(host) | Word::Again(host)) => (
            "My work is over",
            &format!("Is the work on {host} over?"),
            "The roll waits until it is well, and brings its VMs back.",
        ),
    };
    (verb, question.into(), effect.into())
}
