//! What a person can ask of the pilot. The API comes here, and so do `pause` and `resume`.

use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail, ensure};
use jiff::SignedDuration;
use plimsoll_act::{Session, Site, WakeRequest};
use plimsoll_data::printable;
use plimsoll_site::Event;
use serde::{Deserialize, Serialize};

use crate::Mode;
use crate::board::{Shared, lock};
use crate::proposal::{self, Proposal, Verdict};
use crate::words::count;

const LONGEST_NAME: usize = 100;
const LONGEST_REASON: usize = 500;

/// One request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Take no further step but a wake.
    Pause,
    /// End a pause.
    Resume,
    /// Empty this host, and keep it empty.
    EnterMaintenance(String),
    /// Return this host to service.
    ExitMaintenance(String),
    /// Lift what a failure has left on this VM or host.
    Release(String),
    /// Switch on every sleeping host, and keep all on for a day.
    Wake,
    /// Make a plan now.
    Plan,
    /// Carry out the waiting plan of this id.
    Approve(String),
    /// Turn it down.
    Reject(String),
}

/// Who asks and why, in their own words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Asker {
    /// A name.
    pub by: String,
    /// It may be empty.
    pub reason: String,
}

impl Asker {
    /// As the log and the state keep it: `ana (firmware upgrade)`.
    pub fn signature(&self) -> Result<String> {
        let (by, reason) = (printable(self.by.trim()), printable(self.reason.trim()));
        ensure!(by.chars().count() <= LONGEST_NAME, "a name may have at most {LONGEST_NAME} characters");
        ensure!(reason.chars().count() <= LONGEST_REASON, "a reason may have at most {LONGEST_REASON} characters");
        let by = if by.is_empty() { "someone with the acting token" } else { &by };
        Ok(if reason.is_empty() { by.to_owned() } else { format!("{by} ({reason})") })
    }
}

impl Action {
    /// Where it is posted: the segments after `/v1`.
    pub(crate) fn route(&self) -> Vec<&str> {
        match self {
            Self::Pause => vec!["pause"],
            Self::Resume => vec!["resume"],
            Self::Wake => vec!["wake"],
            Self::Plan => vec!["plans"],
            Self::EnterMaintenance(host) => vec!["hosts", host, "maintenance", "enter"],
            Self::ExitMaintenance(host) => vec!["hosts", host, "maintenance", "exit"],
            Self::Release(name) => vec!["holds", name, "release"],
            Self::Approve(id) => vec!["plans", id, "approve"],
            Self::Reject(id) => vec!["plans", id, "reject"],
        }
    }

    /// The same as a path.
    pub(crate) fn path(&self) -> String {
        self.route().into_iter().fold("/v1".into(), |path, part| format!("{path}/{}", crate::console::segment(part)))
    }

    /// Does what needs only the state folder, whether a pilot runs or not. Returns what to tell the person.
    pub fn order(&self, site: &Site, by: &str) -> Result<String> {
        let either = |changed, done: &str, already: &str| if changed { done } else { already }.to_owned();
        Ok(match self {
            Self::Pause => either(
                site.pause(by)?,
                "The pilot is paused. It ends the step that it is taking, and may still wake hosts.",
                "The pilot was paused already.",
            ),
            Self::Resume => either(site.resume(by)?, "The pilot goes on.", "The pilot was not paused."),
            Self::EnterMaintenance(host) => either(
                {
                    site.may_enter_maintenance(host)?;
                    site.enter_maintenance(host, by)?
                },
                &format!("{host} is in maintenance. Every plan from now on empties it."),
                &format!("{host} was in maintenance already."),
            ),
            Self::ExitMaintenance(host) => either(
                site.exit_maintenance(host, by)?,
                &format!("{host} is back in service."),
                &format!("{host} was not in maintenance."),
            ),
            Self::Release(name) => {
                Session::open(site, &|_| ())?.by(by).release(std::slice::from_ref(name))?;
                "The hold is lifted.".into()
            }
            Self::Wake | Self::Plan | Self::Approve(_) | Self::Reject(_) => bail!("this needs a running pilot"),
        })
    }

    /// Does it in a running pilot.
    pub(crate) fn perform(&self, shared: &Arc<Shared>, by: &str) -> Result<String> {
        let message = match self {
            Self::Approve(id) => return judge(shared, id, Verdict::ApprovedBy(by.into())),
            Self::Reject(id) => return judge(shared, id, Verdict::RejectedBy(by.into())),
            Self::Wake => return wake(shared, by),
            Self::Plan => "A new plan is being made.".into(),
            // It asks the hypervisor, which must not hold up the pages.
            Self::Release(_) => self.order(&shared.world.site()?, by)?,
            _ => self.order(&shared.desk(), by)?,
        };
        shared.board().wants_plan = true;
        Ok(message)
    }
}

fn judge(shared: &Shared, id: &str, verdict: Verdict) -> Result<String> {
    ensure!(shared.board().seen.mode == Mode::Approve, "this pilot was not started with --approve");
    let mut place = lock(&shared.proposal);
    let Some(old) = place.as_ref().filter(|old| proposal::id(&old.plan) == id) else {
        bail!("that plan is no longer waiting; look at the present one");
    };
    if let Some(Verdict::ApprovedBy(by)) = &old.verdict {
        bail!("that plan has been approved already, by {by}; a pause stops it");
    }
    let (event, by, message) = match &verdict {
        Verdict::ApprovedBy(by) => {
            ensure!(shared.desk().status()?.standing.orders.paused.is_none(), "the pilot is paused; resume it first");
            (Event::Approved, by.clone(), "The plan is approved. Each step is checked again before it is taken.")
        }
        Verdict::RejectedBy(by) => (Event::Rejected, by.clone(), "The plan is rejected, and will not be carried out."),
    };
    let new = Proposal::new(old.plan.clone(), Some(verdict));
    let (course, steps) = (new.course(), count(new.plan.steps.len(), "step"));
    Proposal::replace(&mut place, Some(new), &shared.state_folder)?;
    shared.desk().note(event, &by, &format!("the plan of {steps} is {event}"));
    shared.board().seen.course = Some(course);
    Ok(message.into())
}

/// Boots take minutes, so the answer does not wait for them.
fn wake(shared: &Arc<Shared>, by: &str) -> Result<String> {
    let (site, shared, by) = (shared.world.site_to_wake()?, Arc::clone(shared), by.to_owned());
    thread::Builder::new().name("wake".into()).spawn(move || {
        let request = WakeRequest { hold: SignedDuration::from_hours(WakeRequest::USUAL_HOURS), also: &[], by: &by };
        let problems = site.wake(&request, &|done| tracing::info!("{done}"));
        for problem in problems.map_or_else(|error| vec![error.to_string()], |woken| woken.problems) {
            site.note(Event::Error, &by, &problem);
        }
        shared.board().wants_plan = true;
    })?;
    Ok(format!("Every sleeping host is being woken. None will be switched off for {} hours.", WakeRequest::USUAL_HOURS))
}
