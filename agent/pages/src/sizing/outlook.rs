//! How long the answer lasts: the room that is left, the growth that uses it up, and when to ask again.

use jiff::Timestamp;
use plimsoll_plan::sizing::{Resource, Room, Trend};

use super::SizeReport;
use crate::wording::{self, counted};

impl SizeReport<'_> {
    fn month(&self, time: Timestamp) -> String {
        self.case.cluster.zone().to_datetime(time).strftime("%B %Y").to_string()
    }

    /// For the headline, if growth undoes the answer within a year.
    pub(super) fn growth(&self) -> Option<String> {
        let Trend::Full(full) = self.proposal.room[0].trend else { return None };
        let hosts = counted(self.proposal.hosts_for_a_year?, "host");
        Some(format!("But the VMs grow: those hosts are full around {}, and a year takes {hosts}.", self.month(full)))
    }

    pub(super) fn trust(&self) -> String {
        let until = wording::day(self.proposal.trusted_until, &self.case.cluster.zone());
        format!("Load shifts, so trust this until {until}, and size again on newer history by then.")
    }

    /// How many more VMs fit, and for how long that lasts.
    #[must_use]
    pub fn room(&self) -> Vec<String> {
        let rooms = &self.proposal.room;
        let sentence = |room: &Room| {
            let limit = if room.limit == Resource::Cpu { "CPU" } else { "memory" };
            let fit = room.more_vms.map(|more| match more {
                0 => format!("next to no {limit} left"),
                _ => format!("the {limit} for about {}", counted(more, "more average VM")),
            })?;
            let lasts = match room.trend {
                Trend::Full(time) => {
                    format!(", and at the pace of this history are full around {}", self.month(time))
                }
                Trend::Distant => ", and last longer than this history can tell".into(),
                Trend::TooShort | Trend::Flat => String::new(),
            };
            let have = if room.hosts == 1 { "has" } else { "have" };
            let is_guess = room.limit == Resource::Cpu && self.case.is_coarse();
            let guess = if is_guess { " beside the room for hidden bursts" } else { "" };
            Some(format!("{} {have} {fit}{guess}{lasts}.", counted(room.hosts, "host")))
        };
        let trend = match rooms[0].trend {
            Trend::TooShort => Some("To tell when capacity runs out takes four weeks of history.".into()),
            Trend::Flat => Some("The history shows no growth beyond its swings from week to week.".into()),
            Trend::Distant | Trend::Full(_) => None,
        };
        rooms.iter().filter_map(sentence).chain(trend).collect()
    }
}
