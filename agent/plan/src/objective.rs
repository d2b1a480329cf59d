//! What the priced search minimises, in host-hours:
//!
//! ```text
//! cost = Σ hosts on  (hourly cost × hours  +  unmet price × expected unmet demand  +  crowding)
//!      + Σ moves     move price × (1 + GiB to copy / 64 + ½ × P(active))
//! ```
//!
//! A host's expected unmet demand comes from its policy's scorer, at the rates in [`UnmetRates`]. `hours` is the
//! lookahead, or longer for a host that history says will stay off: see [`Objective::gain`].

use crate::outlook::ACTIVE_MILLICORES;
use crate::policy::{Algorithm, HostScore};
use crate::{Fleet, GuestId, HostId, PerHost, PowerState, Settings, Snapshot, Tuning};

const SHORT_NIGHT_HOURS: f32 = 9.0;
const LONG_NIGHT_HOURS: f32 = 14.0;
/// A move of a VM with this much memory costs twice that of a tiny one.
const DOUBLING_GIB: f32 = 64.0;
/// What a move of an active VM costs on top: it dirties memory as it is copied, and its users may notice.
const ACTIVE_SURCHARGE: f32 = 0.5;
/// A host that a third of the coming hours would miss is not worth emptying at all.
const RETURN_WEIGHT: f32 = 3.0;
/// Where there are spares, what one more guest costs a host that has the average number. It only breaks ties: any
/// unmet demand that history shows outweighs it.
const SPREADING: f32 = 0.005;
/// What a guest costs a host for each unit of hourly cost above the most frugal host's. It will have to move again.
const HUNGER: f32 = 0.5;
/// The same where there are spares. Like [`SPREADING`] it only breaks ties, or the frugal hosts would fill until no
/// other could be emptied.
const HUNGER_WITH_SPARES: f32 = 2.0 * SPREADING;

/// The spans for which an emptied host may be expected to stay off: for good, a short night, and a long one.
pub(crate) const SPANS: usize = 3;

pub(crate) fn span_hours(tuning: &Tuning) -> [f32; SPANS] {
    [tuning.lasting_hours, SHORT_NIGHT_HOURS, LONG_NIGHT_HOURS]
}

/// Host-hours for each expected millicore of unmet demand.
#[derive(Clone, Copy)]
pub(crate) struct UnmetRates {
    /// For one hour.
    pub(crate) hourly: f32,
    /// In the next minutes. It is charged for hours, since the state that causes it lasts.
    pub(crate) near: f32,
    /// In the hours after, of which later plans will avoid most.
    pub(crate) far: f32,
    /// For each growth in those hours, since every one needs relief.
    pub(crate) onset: f32,
}

impl UnmetRates {
    pub(crate) fn new(fleet: &Fleet, Settings { prices, tuning, .. }: &Settings) -> Self {
        let hourly = prices.unmet / (1000.0 * fleet.mean_cores());
        Self {
            hourly,
            near: hourly * tuning.persistence_hours,
            far: hourly * tuning.lookahead_hours * tuning.unavoidable,
            onset: hourly * tuning.lookahead_hours * tuning.onsets,
        }
    }
}

/// What emptying a host changes.
#[derive(Clone, Copy)]
pub(crate) struct Evacuation {
    /// The hourly cost that it saves.
    pub(crate) saving: f32,
    /// The price of its moves.
    pub(crate) moves: f32,
    /// The scores of all hosts after it, less those before.
    pub(crate) change: HostScore,
    /// Whether it may count on the longest span.
    pub(crate) may_last: bool,
}

/// The terms of the formula, for one snapshot.
pub(crate) struct Objective<'a> {
    snapshot: &'a Snapshot<'a>,
    /// What an hour of each host costs, by its idle power. An average host's costs 1.
    pub(crate) hourly: PerHost<f32>,
    least_hourly: f32,
    mean_guests: f32,
    /// What the square root of a host's guests costs, where there is no spare.
    gathering: f32,
}

impl<'a> Objective<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let Snapshot { fleet, settings, .. } = snapshot;
        let mean_watts = fleet.mean(|host| host.watts.idle.max(1.0));
        let hourly = fleet.hosts.map(|host| (host.watts.idle.max(1.0) / mean_watts) as f32);
        let least_hourly = fleet.members().map(|host| hourly[host]).fold(f32::INFINITY, f32::min);
        let is_counted = |&guest: &GuestId| fleet.includes(guest) && snapshot.status.guests[guest].stopped.is_none();
        Self {
            snapshot,
            hourly,
            least_hourly,
            // Gathering prepares later packing, which such a policy never does.
            gathering: if settings.policy.algorithm() == Algorithm::PlaceOnly {
                0.0
            } else {
                settings.tuning.gathering
            },
            mean_guests: (fleet.guests.ids().filter(is_counted).count() as f32 / fleet.members().count() as f32)
                .max(1.0),
        }
    }

    /// The price of one guest's move.
    pub(crate) fn move_price(&self, guest: GuestId) -> f32 {
        let Snapshot { fleet, status, outlook, settings, .. } = self.snapshot;
        let busy_now = f32::from(outlook.present(guest) > ACTIVE_MILLICORES);
        let active = if settings.policy.needs_models() { outlook.active[guest] } else { busy_now };
        let gib = (fleet.guests[guest].memory_gib + status.guests[guest].local_disk_gib) as f32;
        settings.prices.moving * (1.0 + gib / DOUBLING_GIB + ACTIVE_SURCHARGE * active)
    }

    /// What it costs to open a closed host. One that is booting has been paid for.
    pub(crate) fn opening(&self, host: HostId) -> f32 {
        let is_paid = self.snapshot.status.hosts[host].power == PowerState::Booting;
        if is_paid { 0.0 } else { self.hourly[host] * self.snapshot.settings.tuning.lookahead_hours }
    }

    /// How a host's crowding changes from `before` to `after` guests.
    ///
    /// With no spare it is concave, which gathers idle guests and leaves other hosts cheap to empty. An operator who
    /// keeps spares wants a failure to take few guests with it, so there it is convex, and spreads them.
    pub(crate) fn crowding(&self, before: usize, after: usize) -> f32 {
        let (before, after) = (before as f32, after as f32);
        if self.snapshot.fleet.spare_hosts > 0 {
            SPREADING * (after * after - before * before) / (2.0 * self.mean_guests)
        } else {
            self.gathering * (after.sqrt() - before.sqrt())
        }
    }

    /// What tips the choice of a target: a hungry host, one that is being emptied, and `rivals` that a guest should stay apart from.
    pub(crate) fn reluctance(&self, host: HostId, rivals: usize) -> f32 {
        let later_moves = rivals + usize::from(self.snapshot.status.is_being_emptied(host));
        let hunger = if self.snapshot.fleet.spare_hosts > 0 { HUNGER_WITH_SPARES } else { HUNGER };
        hunger * (self.hourly[host] - self.least_hourly) + self.snapshot.settings.prices.moving * later_moves as f32
    }

    /// What emptying a host gains:
    ///
    /// ```text
    /// brief   = saving × lookahead × (1 − 3 × share of the coming hours that would need it) − Δnear − Δfar
    /// lasting = max over spans of  hours × (saving − caution × Δ unmet cost per hour in that span) − Δnear
    /// gain    = max(brief, lasting) − moves,  but lasting counts only if brief > 0
    /// ```
    ///
    /// Without `lasting`, no host with many guests would ever be emptied. One that the next plan would wake never lasts.
    pub(crate) fn gain(&self, &Evacuation { saving, moves, change, may_last }: &Evacuation) -> f32 {
        let tuning = &self.snapshot.settings.tuning;
        let hours_off = tuning.lookahead_hours * (1.0 - RETURN_WEIGHT * change.needed_soon.max(0.0));
        let brief = saving * hours_off - change.near - change.far;
        let net = |(hours, loss): (f32, f32)| hours * (saving - tuning.lasting_caution * loss.max(0.0)) - change.near;
        let spans = span_hours(tuning).into_iter().zip(change.unrelieved).skip(usize::from(!may_last));
        let lasting = spans.map(net).fold(f32::MIN, f32::max);
        (if brief > 0.0 { brief.max(lasting) } else { brief }) - moves
    }
}
