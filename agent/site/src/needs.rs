//! What a guest needs of a host by name, such as a bridge, and what each host offers. Every driver matches them here.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{Bar, Duty, Guest, Hardware, Obstacle, one_line};

/// A kind of thing that a host has by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facility {
    /// Also a network card that guests share, and an SDN network.
    Bridge,
    /// A bridge that passes only some VLANs, as `vmbr0 2-99 200`.
    Trunk,
    Network,
    Filter,
    Secret,
    Machine,
    Emulator,
    Accelerator,
    SecurityDriver,
    Storage,
    /// The folder of a storage pool, into which disks can be copied.
    Folder,
    HugePages,
}

impl Display for Facility {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Bridge | Self::Trunk => "bridge",
            Self::Network => "network",
            Self::Filter => "network filter",
            Self::Secret => "secret",
            Self::Machine => "machine type",
            Self::Emulator => "emulator",
            Self::Accelerator => "accelerator",
            Self::SecurityDriver => "security driver",
            Self::Storage => "storage",
            Self::Folder => "storage pool for",
            Self::HugePages => "huge pages of",
        })
    }
}

/// What a host has of each kind, each with its free GiB where it has a size, or why that could not be learnt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offers(BTreeMap<Facility, Result<BTreeMap<String, f64>, String>>);

impl Offers {
    pub fn name<I: IntoIterator<Item = String>>(&mut self, facility: Facility, names: Result<I, impl Display>) {
        self.measure(facility, names.map(|names| names.into_iter().map(|name| (name, 0.0))));
    }

    pub fn measure<I>(&mut self, facility: Facility, sizes: Result<I, impl Display>)
    where
        I: IntoIterator<Item = (String, f64)>,
    {
        self.0.insert(facility, sizes.map(BTreeMap::from_iter).map_err(|error| error.to_string()));
    }

    pub fn names(&self, facility: Facility) -> impl Iterator<Item = &str> {
        self.0.get(&facility).into_iter().flatten().flat_map(BTreeMap::keys).map(String::as_str)
    }

    pub fn has(&self, facility: Facility, name: &str) -> bool {
        self.names(facility).any(|offered| offered == name)
    }

    /// The GiB that are free of what a guest needs, if that is known.
    pub fn room_for(&self, need: &Need) -> Option<f64> {
        self.0.get(&need.facility)?.as_ref().ok()?.get(&need.name).copied()
    }

    /// For a sleeping host, which cannot be asked again. What is not remembered is looked at once it has been woken.
    pub fn forget_failures(&mut self) {
        self.0.retain(|_, listing| listing.is_ok());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Something that a guest needs of a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub facility: Facility,
    pub name: String,
    /// The room that a move takes there.
    pub gib: f64,
    /// Whether a fresh start needs it too, and not only a live migration.
    pub to_start: bool,
}

impl Need {
    pub fn new(facility: Facility, name: impl Into<String>) -> Self {
        Self { facility, name: name.into(), gib: 0.0, to_start: true }
    }
}

/// The hosts of which it is not known whether some guest could run there, each with the reason. They stay on.
pub type Doubts = BTreeMap<String, Duty>;

impl Guest {
    /// Holds it in place. Of several obstacles, the first that lasts is kept.
    pub fn hold(&mut self, obstacle: Obstacle) {
        self.stuck.take_if(|old| !old.is_lasting() && obstacle.is_lasting());
        self.stuck.get_or_insert(obstacle);
    }

    /// Forbids a move to `host`, where it could still be started.
    pub fn bar(&mut self, host: &str, bar: Bar) {
        if host != self.host {
            self.barred.entry(host.to_owned()).or_insert(bar);
        }
    }

    /// Notes that it can neither move to `host` nor be started there.
    pub fn rule_out(&mut self, host: &str, bar: Bar) {
        self.bar(host, bar);
        self.cannot_restart.extend((host != self.host).then(|| host.to_owned()));
    }

    /// Notes that it is not known whether `host` has a `thing` that it needs.
    pub fn doubt(&mut self, host: &str, thing: String, why: &dyn Display, doubts: &mut Doubts) {
        let bar = Bar::Unknown { thing, why: one_line(&why.to_string()) };
        self.rule_out(host, bar.clone());
        doubts.entry(host.to_owned()).or_insert(Duty::Doubted { host: host.to_owned(), bar });
    }

    /// Keeps it from the hosts that lack something.
    pub fn require(&mut self, needs: &[Need], hosts: &BTreeMap<String, Hardware>, doubts: &mut Doubts) {
        let own = self.host.clone();
        self.takes.extend(needs.iter().filter(|need| need.gib > 0.0).cloned());
        for (host, hardware) in hosts.iter().filter(|(host, _)| **host != own) {
            for &Need { facility, ref name, gib, to_start } in needs {
                let bar =
                    match hardware.offers.0.get(&facility).map(|listing| listing.as_ref().map(|all| all.get(name))) {
                        Some(Err(why)) => {
                            self.doubt(host, format!("the {facility} {name}"), why, doubts);
                            continue;
                        }
                        Some(Ok(None)) => Bar::Lacks { facility, name: name.clone() },
                        Some(Ok(Some(&free))) if free < gib => {
                            Bar::NoRoom { facility, name: name.clone(), needed: gib, free }
                        }
                        _ => continue,
                    };
                if to_start { self.rule_out(host, bar) } else { self.bar(host, bar) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_listing_bars_the_host_and_keeps_it_on_but_a_sleeper_without_a_record_may_be_tried() {
        let host = |bridges: Option<Result<&str, &str>>| {
            let mut offers = Offers::default();
            if let Some(bridges) = bridges {
                offers.name(Facility::Bridge, bridges.map(|name| [name.to_owned()]));
            }
            Hardware { offers, ..Hardware::default() }
        };
        let listings = [("own", Some(Ok("x"))), ("has", Some(Ok("br7"))), ("lacks", Some(Ok("br0")))];
        let listings = listings.into_iter().chain([("mute", Some(Err("timeout"))), ("old", None)]);
        let hosts = listings.map(|(name, bridges)| (name.into(), host(bridges))).collect();
        let (mut guest, mut doubts) = (Guest { host: "own".into(), ..Guest::default() }, Doubts::new());
        guest.require(&[Need::new(Facility::Bridge, "br7")], &hosts, &mut doubts);
        let unknown = "it is not known whether mute has the bridge br7: timeout";
        assert_eq!(
            Vec::from_iter(guest.barred.iter().map(|(host, bar)| bar.words(host))),
            ["lacks has no bridge br7", unknown]
        );
        assert_eq!((doubts.len(), &*doubts["mute"].to_string()), (1, unknown));
    }
}
