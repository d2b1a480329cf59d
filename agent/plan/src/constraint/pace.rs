//! Gentleness: how much one plan may do, and when. These limits hold for a plan and not for one step, so the search asks.

use plimsoll_data::cluster::Activity;

use super::{Binds, Constraint, Subject, require};
use crate::{Goal, HostId, Snapshot};

/// Not now, or no more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// The plan has `max_moves`, or the hour `max_moves_per_hour`.
    MoveBudget,
    /// An affinity group has more guests than those limits allow at once.
    GroupTooLarge,
    /// The window is closed, or there is a freeze.
    Closed(Activity),
    /// Another host was emptied too recently.
    Pause,
    /// The host is being emptied, and later plans go on with it.
    UnderWay,
    /// This plan is not for that.
    NotAsked,
}

impl Pace {
    /// The most moves in this plan. The hourly limit does not bind what a person has `asked` for.
    pub(crate) fn move_budget(snapshot: &Snapshot<'_>, asked: bool) -> usize {
        let rules = &snapshot.fleet.rules;
        let status = snapshot.status;
        let hourly = rules.max_moves_per_hour.filter(|_| !asked && !matches!(status.goal, Goal::Keep(_)));
        let hourly = hourly.map(|most| (most as usize).saturating_sub(status.moves_of_the_last_hour().count()));
        rules.max_moves.map(|most| most as usize).into_iter().chain(hourly).min().unwrap_or(usize::MAX)
    }

    /// Whether so many guests could ever leave a host together.
    pub(crate) fn may_move_at_once(snapshot: &Snapshot<'_>, host: HostId, guests: usize) -> Result<(), Self> {
        let is_asked =
            snapshot.status.hosts[host].is_draining() || matches!(snapshot.status.goal, Goal::Keep(_) | Goal::Maintain);
        let rules = &snapshot.fleet.rules;
        let mut limits = rules.max_moves.into_iter().chain(rules.max_moves_per_hour.filter(|_| !is_asked));
        require(guests == 1 || limits.all(|most| guests <= most as usize), Self::GroupTooLarge)
    }

    /// Whether overloads may be relieved and rules mended.
    pub(crate) fn may_relieve(snapshot: &Snapshot<'_>) -> Result<(), Self> {
        if snapshot.fleet.schedule.relief_anytime { Ok(()) } else { Self::is_open(snapshot, Activity::Packing) }
    }

    pub(crate) fn is_open(snapshot: &Snapshot<'_>, activity: Activity) -> Result<(), Self> {
        require(snapshot.allows(activity, 0.0), Self::Closed(activity))
    }

    /// Whether packing may work on a host: the one that it last worked on, or any other after the pause.
    pub(crate) fn may_pack(snapshot: &Snapshot<'_>, host: HostId) -> Result<(), Self> {
        let status = snapshot.status;
        require(status.goal != Goal::Relieve, Self::NotAsked)?;
        Self::is_open(snapshot, Activity::Packing)?;
        let other = status.packing.filter(|last| last.host != host && status.goal == Goal::Pack);
        require(!status.is_within(other.map(|last| last.at), snapshot.fleet.rules.packing_pause_minutes), Self::Pause)
    }

    pub(crate) fn may_switch_off(snapshot: &Snapshot<'_>) -> Result<(), Self> {
        require(snapshot.status.goal == Goal::Pack, Self::NotAsked)?;
        Self::is_open(snapshot, Activity::Power)
    }
}

impl Constraint for Pace {
    const NAME: &'static str = "the schedule and the limits on moves";
    const BINDS: Binds = Binds::Never;

    fn explain(self, _: &Snapshot<'_>, _: Subject) -> String {
        match self {
            Self::MoveBudget => "the limit on moves is reached",
            Self::GroupTooLarge => "its affinity group needs more moves at once than the limit on moves allows",
            Self::Closed(Activity::Packing) => "the schedule allows no packing now",
            Self::Closed(Activity::Power) => "the schedule allows no shutdown now",
            Self::Pause => "packing empties one host at a time, and pauses in between",
            Self::UnderWay => {
                "it is being emptied, and the limit on moves or the schedule leaves the rest to later plans"
            }
            Self::NotAsked => "this plan switches nothing off",
        }
        .into()
    }
}
