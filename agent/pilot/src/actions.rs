//! What a person can ask of the pilot. The API comes here, and so do `pause` and `resume`.

use std::sync::Arc;
use std::thread;

use anyhow::{Result, bail, ensure};
use jiff::SignedDuration;
use plimsoll_act::{Foresight, Job, Rehearsal, Session, Site, WakeRequest, Word};
use plimsoll_data::printable;
use plimsoll_pages::wording::{lasting, listed};
use plimsoll_site::{Event, Orders};
use serde::{Deserialize, Serialize};

use crate::Mode;
use crate::board::{Course, Shared, lock};
use crate::proposal::{self, Proposal, Verdict, is_overtaken};
use crate::status::{Stage, Status};
use crate::words::{count, list};

const LONGEST_NAME: usize = 100;
const LONGEST_REASON: usize = 500;
/// A sentence gives so many causes.
const NAMED: usize = 4;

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
    /// End that before its time.
    EndWake,
    /// Take all hosts in turn, with a person doing the work on each.
    BeginRoll,
    /// Steer the roll.
    Roll(Word),
    /// Make a plan now, also for the aims that were rejected.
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
            Self::EndWake => vec!["wake", "end"],
            Self::BeginRoll => vec!["roll"],
            Self::Roll(Word::Pause) => vec!["roll", "pause"],
            Self::Roll(Word::Resume) => vec!["roll", "resume"],
            Self::Roll(Word::Cancel) => vec!["roll", "cancel"],
            Self::Roll(Word::Done(host)) => vec!["roll", "hosts", host, "done"],
            Self::Roll(Word::Again(host)) => vec!["roll", "hosts", host, "again"],
            Self::Plan => vec!["plans"],
            Self::EnterMaintenance(host) => vec!["hosts", host, "maintenance", "enter"],
            Self::ExitMaintenance(host) => vec!["hosts", host, "maintenance", "exit"],
            Self::Release(name) => vec!["holds", name, "release"],
            Self::Approve(id) => vec!["plans", id, "approve"],
            Self::Reject(id) => vec!["plans", id, "reject"],
        }
    }

    /// The same as a path, from the root of the console.
    pub(crate) fn path(&self) -> String {
        self.route().into_iter().fold("v1".into(), |path, part| format!("{path}/{}", crate::console::segment(part)))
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
                &format!("{host} is in maintenance. Its page says when it is safe to reboot, or why it is not."),
                &format!("{host} was in maintenance already."),
            ),
            Self::ExitMaintenance(host) => either(
                site.exit_maintenance(host, by)?,
                &format!("{host} is back in service."),
                &format!("{host} was not in maintenance."),
            ),
            Self::Release(name) => {
                Session::await_turn(site, &|_| ())?.by(by).release(std::slice::from_ref(name))?;
                "The hold is lifted.".into()
            }
            Self::EndWake => either(
                Session::await_turn(site, &|_| ())?.by(by).let_hosts_sleep()?,
                "Hosts may be switched off again.",
                "No host was being kept on.",
            ),
            Self::Plan => {
                site.reconsider()?;
                "A new plan is being made.".into()
            }
            Self::Roll(word) => {
                site.tell_roll(word, by)?;
                "The roll has been told.".into()
            }
            Self::Wake | Self::BeginRoll | Self::Approve(_) | Self::Reject(_) => bail!("this needs a running pilot"),
        })
    }

    /// Does it in a running pilot.
    pub(crate) fn perform(&self, shared: &Arc<Shared>, by: &str) -> Result<String> {
        let message = match self {
            Self::Approve(id) => return judge(shared, id, Verdict::ApprovedBy(by.into())),
            Self::Reject(id) => return judge(shared, id, Verdict::RejectedBy(by.into())),
            Self::Wake => return wake(shared, by),
            Self::BeginRoll => begin_roll(shared, by)?,
            // These may ask the hypervisor or wait for their turn, which must not hold up the pages.
            Self::Release(_) | Self::EndWake | Self::EnterMaintenance(_) | Self::ExitMaintenance(_) => {
                self.order(&shared.world.site_to_wake()?, by)?
            }
            Self::Pause | Self::Resume | Self::Plan | Self::Roll(_) => self.order(&shared.desk(), by)?,
        };
        shared.keep_orders();
        let mut board = shared.board();
        board.wants_plan = true;
        if matches!(self, Self::EndWake) {
            // The last plan gives that hold as the reason why hosts stay on.
            board.seen.outlook.iter_mut().flat_map(|outlook| &mut outlook.hosts).for_each(|host| host.stays_on = None);
        }
        Ok(message)
    }

    /// What it would come to, where that takes a look at the cluster: whether all would go well, and the words.
    pub(crate) fn foresee(&self, shared: &Shared) -> Result<(bool, String)> {
        let site = shared.world.site()?;
        let forecasts = shared.options.load()?;
        let request = shared.options.request(forecasts.as_ref());
        let Self::EnterMaintenance(host) = self else {
            let rehearsal @ Rehearsal { blockers, .. } = &site.rehearse(&[], &job(), request)?;
            return Ok(match &blockers[..] {
                [] => (
                    true,
                    format!(
                        "It takes {}, and about {} with your work.",
                        count(rehearsal.moves(), "move"),
                        lasting(60.0 * rehearsal.minutes())
                    ),
                ),
                _ => (false, format!("It would not begin: {}.", listed(blockers, NAMED))),
            });
        };
        let Foresight { moves, staying, hazards } = site.foresee(host, request)?;
        let stays = Vec::from_iter(
            staying.iter().map(|vm| format!("{} ({})", vm.name, vm.stays.as_deref().unwrap_or_default())),
        );
        Ok(match (&*hazards, &*stays) {
            ([], []) => (true, format!("All its VMs can leave, in {}.", count(moves, "move"))),
            ([], _) => (
                false,
                format!(
                    "{host} cannot be emptied. {} would stay: {}.",
                    count(stays.len(), "VM"),
                    listed(&stays, NAMED)
                ),
            ),
            _ => (false, format!("{host} must not go down now: {}.", hazards.join("; "))),
        })
    }
}

/// Whoever has the acting token may not run commands on the pilot's machine, so a roll from here has none.
fn job() -> Job {
    Job { wait_minutes: Job::USUAL_WAIT_MINUTES, ..Job::default() }
}

fn begin_roll(shared: &Shared, by: &str) -> Result<String> {
    ensure!(shared.options.mode != Mode::Watch, "this pilot only watches; start it with --approve or --moves");
    let site = shared.world.site()?;
    let forecasts = shared.options.load()?;
    site.begin_roll(&site.rehearse(&[], &job(), shared.options.request(forecasts.as_ref()))?, job(), by)?;
    Ok("The roll has begun. This page says when each host is safe to reboot.".into())
}

fn judge(shared: &Shared, id: &str, verdict: Verdict) -> Result<String> {
    ensure!(shared.options.mode == Mode::Approve, "this pilot was not started with --approve");
    let mut place = lock(&shared.proposal);
    let standing = shared.desk().status()?.standing;
    let Some(old) = place.as_ref().filter(|old| proposal::id(&old.plan) == id) else {
        match &shared.board().seen.last {
            Some((Course { id: its, stage: Stage::Rejected, detail: Some(by), .. }, _)) if its == id => {
                bail!("that plan was rejected by {by}; Plan now makes a new one")
            }
            _ => bail!("that plan is no longer waiting; look at the present one"),
        }
    };
    match &old.verdict {
        Some(Verdict::ApprovedBy(by)) => bail!("that plan has been approved already, by {by}; a pause stops it"),
        Some(Verdict::RejectedBy(by)) => bail!("that plan was rejected by {by}; Plan now makes a new one"),
        None => ensure!(
            !is_overtaken(&old.plan, &standing, &shared.cluster()),
            "that plan is withdrawn, since maintenance has changed"
        ),
    }
    let (event, by, message) = match &verdict {
        Verdict::ApprovedBy(by) => {
            ensure!(standing.orders.paused.is_none(), "the pilot is paused; resume it first");
            (Event::Approved, by.clone(), "The plan is approved. Each step is checked again before it is taken.".into())
        }
        Verdict::RejectedBy(by) => {
            shared.desk().reject(&old.plan, by)?;
            let hours = Orders::REJECTION.as_hours();
            (
                Event::Rejected,
                by.clone(),
                format!(
                    "The plan is rejected. Its aim is not proposed again for {hours} hours, unless a host is in trouble."
                ),
            )
        }
    };
    let new = Proposal::new(old.plan.clone(), Some(verdict));
    let course = new.course();
    let deeds = proposal::deeds(&new.plan);
    Proposal::replace(&mut place, Some(new), &shared.state_folder)?;
    shared.desk().note(event, &by, &format!("{event} the plan to {deeds}"));
    let seen = &mut shared.board().seen;
    if event == Event::Rejected {
        seen.last = Some((course.clone(), shared.world.now()));
    }
    seen.course = Some(course);
    Ok(message)
}

impl Status {
    /// What a wake would do.
    pub(crate) fn waking(&self) -> String {
        let named = |is_held: bool| {
            let hosts = self.hosts.iter().filter(|host| host.is_switched_off && host.in_maintenance == is_held);
            Some(list(&Vec::from_iter(hosts.map(|host| &*host.name)))).filter(|names| !names.is_empty())
        };
        let woken = named(false).map_or("No host is woken.".into(), |hosts| format!("This wakes {hosts}."));
        let left = named(true).map(|hosts| format!(" Maintenance keeps {hosts} off.")).unwrap_or_default();
        format!(
            "{woken}{left} No host is then switched off for {} hours, unless you end that.",
            WakeRequest::USUAL_HOURS
        )
    }
}

/// Boots take minutes, so the answer does not wait for them.
fn wake(shared: &Arc<Shared>, by: &str) -> Result<String> {
    let site = shared.world.site_to_wake()?;
    let message = shared.status().waking();
    let shared = Arc::clone(shared);
    let by = by.to_owned();
    thread::Builder::new().name("wake".into()).spawn(move || {
        let request = WakeRequest { hold: SignedDuration::from_hours(WakeRequest::USUAL_HOURS), also: &[], by: &by };
        let problems = site.wake(&request, &|done| tracing::info!("{done}"));
        for problem in problems.map_or_else(|error| vec![error.to_string()], |woken| woken.problems) {
            site.note(Event::Error, &by, &problem);
        }
        shared.board().wants_plan = true;
    })?;
    Ok(message)
}
