//! The placement that the search works on, with each host's summed scenarios and score, and a journal of changes that
//! can be taken back.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::bundle::{Bundle, BundleId, bundles};
use crate::constraint::{Affinity, Cooldown, Cpu, Pace, Ready, State, require};
use crate::kernel::{self, Delta};
use crate::objective::Objective;
use crate::policy::{HostScore, Scenarios, Scorer, Sum, millicores};
use crate::{
    GuestId, HostId, Location, Outlook, PerGuest, PerHost, Placement, PowerState, Reason, Refusal, Snapshot, Subject,
    Table, Violation,
};

/// A guest hardly adds to a level if this many like it fit between the entry level and the limit.
const HARDLY: f32 = 10.0;
/// A host sleeps only if the others could take over at this much more than the present load, so that it is not
/// woken again at once.
const SPARE_MARGIN: f64 = 1.15;

/// One change to the draft.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Shift(Shift),
    Switch { host: HostId, from: PowerState, to: PowerState, reason: Reason },
}

/// A bundle's change of host.
#[derive(Clone, Copy)]
pub(super) struct Shift {
    pub(super) bundle: BundleId,
    pub(super) from: Option<HostId>,
    pub(super) to: HostId,
    pub(super) reason: Reason,
}

/// A point in the journal to come back to.
#[derive(Clone, Copy)]
pub(super) struct Mark(pub(super) usize);

pub(super) struct Draft<'a> {
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) outlook: &'a Outlook,
    pub(super) scorer: &'a Scorer<'a>,
    pub(super) placement: Placement<'a>,
    pub(super) bundles: Table<BundleId, Bundle>,
    pub(super) bundle_of: PerGuest<Option<BundleId>>,
    sums: PerHost<Sum>,
    /// By what was measured.
    pub(super) scores: PerHost<HostScore>,
    /// Whether any guest's load is in part a guess.
    has_guesses: bool,
    pub(super) journal: Vec<Entry>,
    /// How often each bundle has changed host.
    shifts: Table<BundleId, u32>,
    pub(super) moves: usize,
    /// The most moves that it may hold.
    pub(super) budget: usize,
    /// While new guests are placed, they alone may change host, as often as helps.
    pub(super) placing: bool,
    /// While hosts are packed, guests with a short history get their extra room.
    pub(super) packing: bool,
    /// The measured load of all guests, in cores.
    pub(super) load: f64,
    /// The cores that are kept free for the others.
    assumed: f64,
}

impl<'a> Draft<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>, objective: &Objective<'_>) -> Self {
        let outlook = snapshot.outlook;
        let scorer = &snapshot.scorer;
        let placement = Placement::new(snapshot);
        let bundles = bundles(&placement, objective);
        let mut bundle_of = outlook.loads.map(|_| None);
        for (id, bundle) in bundles.entries() {
            bundle.guests.iter().for_each(|&guest| bundle_of[guest] = Some(id));
        }
        let cores = |of: &dyn Fn(GuestId) -> i32| {
            let guests = outlook.loads.ids().filter(|&guest| snapshot.fleet.includes(guest));
            guests.map(|guest| f64::from(of(guest))).sum::<f64>() / 1000.0
        };
        let mut draft = Self {
            snapshot,
            outlook,
            scorer,
            sums: placement.guests.map(|guests| scorer.sum(outlook, guests)),
            scores: placement.guests.map(|_| HostScore::default()),
            has_guesses: outlook.loads.iter().any(|load| load.assumed > 0 || load.unseen > 0),
            journal: Vec::new(),
            shifts: bundles.map(|_| 0),
            moves: 0,
            budget: Pace::move_budget(snapshot, false),
            placing: false,
            packing: false,
            load: cores(&|guest| outlook.present(guest)),
            assumed: cores(&|guest| outlook.loads[guest].assumed),
            placement,
            bundles,
            bundle_of,
        };
        for host in draft.scores.ids() {
            if !draft.placement.guests[host].is_empty() {
                draft.scores[host] = scorer.read(draft.capacity(host), 0, &draft.sums[host]);
            }
        }
        draft
    }

    pub(super) fn guests(&self, bundle: BundleId) -> &[GuestId] {
        &self.bundles[bundle].guests
    }

    pub(super) fn host_of(&self, bundle: BundleId) -> Option<HostId> {
        self.placement.host_of(self.guests(bundle)[0])
    }

    /// The bundles on a host, in an order that does not depend on what was tried before.
    pub(super) fn bundles_on(&self, host: HostId) -> Vec<BundleId> {
        let mut bundles: Vec<BundleId> =
            self.placement.guests[host].iter().filter_map(|&guest| self.bundle_of[guest]).collect();
        bundles.sort_unstable();
        bundles.dedup();
        bundles
    }

    /// The present load of some guests, in millicores.
    pub(super) fn present(&self, guests: &[GuestId]) -> i64 {
        guests.iter().map(|&guest| i64::from(self.outlook.present(guest))).sum()
    }

    pub(super) fn capacity(&self, host: HostId) -> i32 {
        millicores(self.snapshot.cores[host])
    }

    /// The moves that a change of host takes: none for guests that had no host when the plan began.
    pub(super) fn moves_of(&self, bundle: BundleId) -> usize {
        let guests = self.guests(bundle);
        if self.snapshot.status.guests[guests[0]].location == Location::Unplaced { 0 } else { guests.len() }
    }

    /// A refusal, as what keeps a bundle where it is.
    pub(super) fn holds(&self, bundle: BundleId, refusal: impl Into<Refusal>) -> Violation {
        refusal.into().of(Subject::Departure(self.guests(bundle)[0]))
    }

    /// Whether a bundle may change host now.
    pub(super) fn may_shift(&self, bundle: BundleId) -> Result<(), Violation> {
        let Bundle { held, split, .. } = self.bundles[bundle];
        held.map_or(Ok(()), Err)?;
        let whole = split.map_or(Ok(()), |first| Err(Refusal::from(Affinity { first })));
        let verdict = if self.placing {
            require(self.moves_of(bundle) == 0, State::Elsewhere.into())
                .and(self.host_of(bundle).map_or(Ok(()), |_| whole))
        } else {
            let is_first = self.shifts[bundle] == 0;
            require(is_first, Cooldown.into()).and(whole).and(self.affords(self.moves_of(bundle)))
        };
        verdict.map_err(|refusal| self.holds(bundle, refusal))
    }

    /// Whether the budget has room for so many more moves.
    pub(super) fn affords(&self, moves: usize) -> Result<(), Refusal> {
        require(moves == 0 || self.moves + moves <= self.budget, Pace::MoveBudget.into())
    }

    fn row(&self, bundle: BundleId) -> Cow<'a, [i32]> {
        let guests = self.guests(bundle);
        let mut row = Cow::Borrowed(self.outlook.row(guests[0]));
        guests[1..].iter().for_each(|&guest| kernel::add(row.to_mut(), self.outlook.joining(guest)));
        row
    }

    /// How much room a bundle takes, in cores.
    fn size(&self, bundle: BundleId) -> f32 {
        match *self.guests(bundle) {
            [guest] => self.scorer.size(|block| self.outlook.size(guest, block)),
            _ => {
                let row = self.row(bundle);
                self.scorer.size(|block| block.size(&row))
            }
        }
    }

    /// `bundles`, by how much of an average host they take in CPU and memory together, largest first.
    pub(super) fn by_size(&self, mut bundles: Vec<BundleId>) -> Vec<BundleId> {
        let mean_cores = self.snapshot.fleet.mean_cores();
        let cores = |bundle| self.size(bundle) + self.guessed(self.guests(bundle)) as f32 / 1000.0;
        // The bits of floats that are not negative sort as the floats do.
        bundles.sort_by_cached_key(|&bundle| {
            std::cmp::Reverse((cores(bundle) / mean_cores + self.bundles[bundle].memory_share).to_bits())
        });
        bundles
    }

    /// A host's score with a bundle added, and with `extra` millicores of steady load.
    pub(super) fn score_with(&self, host: HostId, bundle: BundleId, extra: i32) -> HostScore {
        let highest = self.guests(bundle).iter().map(|&guest| self.outlook.highest[guest]).sum();
        let score =
            self.scorer.score(self.capacity(host), extra, &self.sums[host], Delta::joining(&self.row(bundle), highest));
        if self.snapshot.settings.verifies {
            let guests = [&self.placement.guests[host], self.guests(bundle)].concat();
            assert_eq!(score, self.afresh(host, extra, &guests), "the quick score of an arrival is wrong");
        }
        score
    }

    /// A host's level with `extra` millicores of steady load.
    pub(super) fn level(&self, host: HostId, extra: i32) -> f32 {
        if extra == 0 {
            self.scores[host].level
        } else {
            self.scorer.read(self.capacity(host), extra, &self.sums[host]).level
        }
    }

    /// A host's score with a bundle taken away.
    pub(super) fn score_without(&self, host: HostId, bundle: BundleId) -> HostScore {
        let score = self.scorer.score(self.capacity(host), 0, &self.sums[host], Delta::leaving(&self.row(bundle)));
        if self.snapshot.settings.verifies {
            let mut guests = self.placement.guests[host].clone();
            guests.retain(|guest| !self.guests(bundle).contains(guest));
            assert_eq!(score, self.afresh(host, 0, &guests), "the quick score of a departure is wrong");
        }
        score
    }

    /// The millicores that are kept free for some guests, on top of their scenarios.
    pub(super) fn guessed(&self, guests: &[GuestId]) -> i32 {
        if !self.has_guesses {
            return 0;
        }
        let is_cautious =
            (self.packing || self.placing) && self.snapshot.settings.policy.reads().contains(&Scenarios::Peaks);
        let loads = guests.iter().map(|&guest| self.outlook.loads[guest]);
        loads.map(|load| i64::from(load.assumed + if is_cautious { load.unseen } else { 0 })).sum::<i64>().min(1 << 28)
            as i32
    }

    /// The millicores by which these guests' present load grows on a host that is slower than the one that they ran on.
    fn slowed(&self, host: HostId, guests: &[GuestId]) -> i32 {
        let hosts = &self.snapshot.fleet.hosts;
        let Some(speed) = hosts[host].speed else { return 0 };
        let growth = |&guest: &GuestId| {
            let before = hosts[self.snapshot.status.guests[guest].location.host()?].speed?;
            Some(f64::from(self.outlook.present(guest)) * (before / speed - 1.0).max(0.0))
        };
        guests.iter().filter_map(growth).sum::<f64>() as i32
    }

    /// A host's score with a bundle added, if the rules and the policy's limit let it in.
    pub(super) fn entry(&self, host: HostId, bundle: BundleId) -> Result<HostScore, Refusal> {
        let guests = self.guests(bundle);
        let residents = &self.placement.guests[host];
        let before = self.scores[host];
        self.placement.admits(host, guests)?;
        let agents = self.snapshot.status.hosts[host].risk.filter(|_| self.snapshot.settings.policy.states_risk());
        require(
            before.level <= self.scorer.limit && agents.is_none_or(|risk| risk.probability <= self.scorer.entry),
            Cpu::Limit,
        )?;
        let after = self.score_with(host, bundle, 0);
        require(self.has_room(before, after, residents.is_empty()), Cpu::Limit)?;
        let slowed = self.slowed(host, residents) + self.slowed(host, guests);
        let guessed = self.guessed(residents) + self.guessed(guests) + slowed;
        require(
            guessed == 0 || self.has_room(before, self.score_with(host, bundle, guessed), residents.is_empty()),
            if slowed > 0 { Cpu::Slower } else { Cpu::Guess },
        )?;
        Ready::admits(&self.placement, host, guests)?;
        Ok(after)
    }

    /// Whether a host may go from one score to the other. Above the entry level, only a guest that hardly adds to it
    /// gets in, or one that would be alone.
    pub(super) fn has_room(&self, before: HostScore, after: HostScore, was_empty: bool) -> bool {
        let (limit, entry) = (self.scorer.limit, self.scorer.entry);
        after.level <= entry
            || after.level <= limit && (was_empty || after.level - before.level <= (limit - entry) / HARDLY)
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    /// Puts a bundle on a host that the placement admits it to.
    pub(super) fn shift(&mut self, bundle: BundleId, to: HostId, reason: Reason) {
        let from = self.host_of(bundle);
        self.carry(bundle, Some(to));
        from.into_iter().chain([to]).for_each(|host| self.rescore(host));
        self.shifts[bundle] += 1;
        self.moves += self.moves_of(bundle);
        self.journal.push(Entry::Shift(Shift { bundle, from, to, reason }));
    }

    fn carry(&mut self, bundle: BundleId, to: Option<HostId>) {
        (0..self.guests(bundle).len()).for_each(|index| self.put(self.guests(bundle)[index], to));
    }

    /// Puts one guest on a host, without a word in the journal or a new score.
    pub(super) fn put(&mut self, guest: GuestId, to: Option<HostId>) {
        if let Some(from) = self.placement.host_of(guest) {
            self.scorer.add(&mut self.sums[from], Delta::leaving(self.outlook.row(guest)));
        }
        if let Some(to) = to {
            self.scorer.add(&mut self.sums[to], self.outlook.joining(guest));
        }
        self.placement.put(guest, to);
    }

    pub(super) fn rescore(&mut self, host: HostId) {
        self.scorer.settle(&mut self.sums[host]);
        self.scores[host] = self.scorer.read(self.capacity(host), 0, &self.sums[host]);
        if self.snapshot.settings.verifies {
            self.placement.verify(host);
            assert_eq!(
                self.scores[host],
                self.afresh(host, 0, &self.placement.guests[host]),
                "a host's sum has drifted"
            );
        }
    }

    /// The score of a host with these guests, from no sum that is kept.
    fn afresh(&self, host: HostId, extra: i32, guests: &[GuestId]) -> HostScore {
        self.scorer.read(self.capacity(host), extra, &self.scorer.sum(self.outlook, guests))
    }

    pub(super) fn switch(&mut self, host: HostId, to: PowerState, reason: Reason) {
        let from = std::mem::replace(&mut self.placement.power[host], to);
        self.journal.push(Entry::Switch { host, from, to, reason });
    }

    /// Takes back everything since `mark`, and returns it, oldest first.
    pub(super) fn rewind(&mut self, mark: Mark) -> Vec<Entry> {
        let undone = self.journal.split_off(mark.0);
        let mut touched = BTreeSet::new();
        for &entry in undone.iter().rev() {
            match entry {
                Entry::Switch { host, from, .. } => self.placement.power[host] = from,
                Entry::Shift(Shift { bundle, from, to, .. }) => {
                    touched.extend(from.into_iter().chain([to]));
                    self.carry(bundle, from);
                    self.shifts[bundle] -= 1;
                    self.moves -= self.moves_of(bundle);
                }
            }
        }
        touched.into_iter().for_each(|host| self.rescore(host));
        undone
    }

    /// Makes a change again that was taken back from this very state.
    pub(super) fn redo(&mut self, entry: Entry) {
        match entry {
            Entry::Shift(Shift { bundle, to, reason, .. }) => self.shift(bundle, to, reason),
            Entry::Switch { host, to, reason, .. } => self.switch(host, to, reason),
        }
    }

    /// The shifts since `mark`.
    pub(super) fn shifts_since(&self, mark: Mark) -> impl DoubleEndedIterator<Item = &Shift> {
        self.journal[mark.0..]
            .iter()
            .filter_map(|entry| if let Entry::Shift(shift) = entry { Some(shift) } else { None })
    }

    /// The load that the other hosts must be able to take over before one sleeps.
    pub(super) fn load_to_spare(&self) -> f64 {
        (self.load + self.assumed) * SPARE_MARGIN
    }

    /// Whether a host could be switched off once it is empty, with the guests where they are now.
    pub(super) fn may_close(&self, host: HostId) -> Result<(), Violation> {
        let verdict =
            self.placement.may_rest(host).and_then(|()| self.placement.suffices(Some(host), self.load_to_spare()));
        verdict.map_err(|refusal| refusal.of(Subject::Shutdown(host)))
    }

    /// The hosts that could be opened, best first: one that is on or booting anyway, then the most frugal.
    pub(super) fn closed(&self) -> Vec<HostId> {
        let mut hosts: Vec<HostId> = self.scores.ids().filter(|&host| self.placement.may_wake(host)).collect();
        hosts.sort_by_key(|&id| {
            let host = &self.snapshot.fleet.hosts[id];
            let is_asleep = self.snapshot.status.hosts[id].power == PowerState::Asleep;
            (is_asleep, (host.watts.idle / host.cores).to_bits(), host.boot_minutes.to_bits())
        });
        hosts
    }
}
