//! The planner: a pure function from a snapshot to a plan. It first places new guests and mends broken rules, then
//! relieves hosts that are too full, then empties one that it can do without.

mod balance;
mod bundle;
mod classic;
mod confirm;
mod draft;
mod maintain;
mod mend;
mod pack;
mod place;
mod power;
mod relieve;
mod room;
mod share;
mod target;
mod write;

use plimsoll_data::cluster::Activity;

use self::confirm::Fresh;
use self::draft::{Draft, Entry, Mark};
use crate::constraint::Pace;
use crate::objective::Objective;
use crate::policy::{Algorithm, Evenness};
use crate::{Goal, GuestId, HostId, PerHost, Plan, PowerState, Snapshot, Violation};

/// What to do now. The same snapshot gives the same plan, and nothing is remembered between two.
pub fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let mut whole = snapshot.within(0, plan_cluster);
    for cluster in 1..snapshot.fleet.clusters.len() {
        whole.join(snapshot.within(cluster, plan_cluster), |host| snapshot.fleet.hosts[host].cluster == cluster);
    }
    whole
}

fn plan_cluster(snapshot: &Snapshot<'_>) -> Plan {
    let mut search = Search::new(snapshot);
    let algorithm = snapshot.settings.policy.algorithm();
    let may_move = algorithm != Algorithm::PlaceOnly;
    if snapshot.status.goal == Goal::Maintain {
        search.empty_hosts_in_maintenance();
        search.bring_guests_home();
        search.open_required_hosts();
        return search.into_plan();
    }
    search.close_empty_hosts();
    if search.may_relieve {
        search.relieve_memory();
    }
    if may_move {
        search.reunite_groups();
    }
    search.place_new_guests();
    if may_move {
        search.empty_hosts_in_maintenance();
    }
    if search.may_relieve {
        search.move_misplaced_guests();
        search.cut_ready();
    }
    search.open_required_hosts();
    match (algorithm, snapshot.status.goal) {
        _ if !search.may_relieve => {}
        (Algorithm::Classic { order, merges_all, .. }, _) => search.expand_or_merge(order, merges_all),
        (Algorithm::Balance(Evenness::Gap(gap)), _) => search.close_gaps(gap),
        (Algorithm::Balance(Evenness::Variation(settings)), _) => search.lower_variation(settings),
        (_, goal) => {
            search.relieve();
            match goal {
                Goal::Relieve | Goal::Maintain | Goal::Confirm => {}
                Goal::Keep(hosts) => search.pack_onto(hosts as usize),
                Goal::Pack => {
                    search.pack();
                    search.part_soft_rivals();
                    search.fill_the_spare();
                    search.even_out_memory();
                }
            }
        }
    }
    search.close_empty_hosts();
    search.open_required_hosts();
    search.into_plan()
}

struct Search<'a> {
    snapshot: &'a Snapshot<'a>,
    objective: Objective<'a>,
    draft: Draft<'a>,
    fresh: PerHost<Fresh>,
    /// The policy moves guests, and the schedule allows relief.
    may_relieve: bool,
    /// The schedule allows moves that nothing forces.
    may_choose: bool,
    /// Each move of relief must keep N+1.
    guards_spares: bool,
    /// The hosts that are no target for now, since they are to be emptied.
    excluded: Vec<HostId>,
    /// What keeps each host from being emptied.
    blockers: PerHost<Option<Violation>>,
    /// The guests that found no host.
    homeless: Vec<Violation>,
    /// What kept a guest that breaks a rule from moving.
    obstacles: Vec<Violation>,
    /// The guests that maintenance would move, and cannot.
    left_behind: Vec<(GuestId, Violation)>,
}

impl<'a> Search<'a> {
    fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let hosts = &snapshot.fleet.hosts;
        let objective = Objective::new(snapshot);
        Self {
            snapshot,
            draft: Draft::new(snapshot, &objective),
            objective,
            fresh: hosts.map(|_| Fresh::default()),
            may_relieve: snapshot.settings.policy.algorithm() != Algorithm::PlaceOnly
                && Pace::may_relieve(snapshot).is_ok(),
            may_choose: Pace::is_open(snapshot, Activity::Packing).is_ok(),
            guards_spares: false,
            excluded: Vec::new(),
            blockers: hosts.map(|_| None),
            homeless: Vec::new(),
            obstacles: Vec::new(),
            left_behind: Vec::new(),
        }
    }

    fn serving(&self) -> Vec<HostId> {
        self.draft.placement.serving().collect()
    }

    /// Keeps what `change` does to the draft only if it succeeds.
    fn attempt<T, E>(&mut self, change: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let mark = self.draft.mark();
        change(self).inspect_err(|_| drop(self.draft.rewind(mark)))
    }

    /// The same for work that may span plans. It must succeed as a whole, whatever the move budget. Of its moves, this
    /// plan then keeps those that fit `budget`. Returns whether that was all of them.
    fn attempt_in_parts<E>(
        &mut self,
        budget: Budget,
        change: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mark = self.draft.mark();
        let usual = std::mem::replace(&mut self.draft.budget, usize::MAX);
        let outcome = self.attempt(change);
        self.draft.budget = usual;
        outcome.map(|()| self.cut_to(budget, mark))
    }

    fn cut_to(&mut self, budget: Budget, mark: Mark) -> bool {
        let most = Pace::move_budget(self.snapshot, budget == Budget::Asked);
        if self.draft.shifts_since(mark).next().is_none() || self.is_within(budget, most) {
            return true;
        }
        let entries = self.draft.rewind(mark);
        let (had_spares, mut kept) = (self.has_spares(), mark);
        for entry in entries.into_iter().filter(|entry| !matches!(entry, Entry::Switch { to: PowerState::Asleep, .. }))
        {
            self.draft.redo(entry);
            if !self.is_within(budget, most) {
                break;
            }
            if matches!(entry, Entry::Shift(_)) && (budget == Budget::Asked || !had_spares || self.has_spares()) {
                kept = self.draft.mark();
            }
        }
        self.draft.rewind(kept);
        false
    }

    /// Whether the draft has at most `most` moves and, if it matters, ends them while the packing window is open.
    fn is_within(&self, budget: Budget, most: usize) -> bool {
        let moved = self.draft.shifts_since(Mark(0)).filter(|shift| shift.from.is_some());
        let minutes =
            moved.flat_map(|shift| self.draft.guests(shift.bundle)).map(|&guest| self.snapshot.move_minutes(guest));
        self.draft.moves <= most && (budget != Budget::Window || self.snapshot.allows(Activity::Packing, minutes.sum()))
    }

    /// Whether the hosts that serve are enough, N+1 included.
    fn has_spares(&self) -> bool {
        self.draft.placement.suffices(None, self.draft.load).is_ok()
    }
}

/// Which limits bind a piece of work.
#[derive(Clone, Copy, PartialEq)]
enum Budget {
    /// A person asked for it: only `max_moves`.
    Asked,
    /// A rule needs it: also `max_moves_per_hour`.
    Needed,
    /// It is a choice: also the packing window.
    Window,
}
