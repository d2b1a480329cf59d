//! An export is one vCenter at one time. Of several of the same vCenter only the latest counts, since the hosts and VMs
//! that it no longer lists are gone.

use std::collections::{BTreeMap, BTreeSet};

use super::{Host, Vm};
use crate::read::csv::wall_seconds;
use crate::read::source::Source;
use crate::read::summary::Cases;
use crate::read::{ReadError, Summary};

#[derive(Debug, Default)]
pub(super) struct Export {
    /// Its first file.
    origin: String,
    /// Seconds since the epoch on the clock of whoever made it.
    time: Option<i64>,
    /// The vCenter's own id, which stays when it is reached under another address.
    pub(super) vcenter_uuid: String,
    pub(super) hosts: Vec<Host>,
    pub(super) vms: Vec<Vm>,
}

/// By the path of their files without the sheet's name, and by vCenter.
#[derive(Debug, Default)]
pub(in crate::read) struct Exports(BTreeMap<(String, String), Export>);

impl Exports {
    pub(in crate::read) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The export that a file's rows of this vCenter belong to.
    pub(super) fn of(&mut self, source: &Source, vcenter: &str, created: Option<i64>) -> &mut Export {
        let files = source.origin.to_lowercase().replace("vinfo", "").replace("vhost", "");
        self.0.entry((files, vcenter.into())).or_insert_with(|| Export {
            origin: source.origin.to_string(),
            time: created.or_else(|| time_in(&source.origin)),
            ..Export::default()
        })
    }

    /// Those that no later one replaces, the oldest first.
    pub(super) fn latest(self, summary: &mut Summary) -> Result<Vec<Export>, ReadError> {
        let mut all: Vec<(String, Export)> =
            self.0.into_iter().map(|((_, vcenter), export)| (vcenter, export)).collect();
        all.sort_by_key(|(_, export)| export.time);
        let mut latest: Vec<(String, Export)> = Vec::new();
        for (vcenter, export) in all {
            let is_replaced = |(other_vcenter, other): &mut (String, Export)| {
                let is_same = vcenter == *other_vcenter
                    || !export.vcenter_uuid.is_empty() && export.vcenter_uuid == other.vcenter_uuid;
                is_same && export.covers(other, !vcenter.is_empty())
            };
            for (_, older) in latest.extract_if(.., is_replaced) {
                if older.time.is_none_or(|time| Some(time) == export.time) && older.contents() != export.contents() {
                    return Err(ReadError(format!(
                        "{} and {} are exports of one vCenter, and nothing says which is the later; import only that",
                        older.origin, export.origin
                    )));
                }
                summary.remark("skipped exports that a later one of their vCenter replaces", Cases::one(older.origin));
            }
            latest.push((vcenter, export));
        }
        Ok(latest.into_iter().map(|(_, export)| export).collect())
    }
}

impl Export {
    /// Whether it lists what `other` does. Exports of different clusters, or of different sheets, add up.
    fn covers(&self, other: &Self, is_same_vcenter: bool) -> bool {
        let has_sheets =
            (other.hosts.is_empty() || !self.hosts.is_empty()) && (other.vms.is_empty() || !self.vms.is_empty());
        has_sheets && !self.landmarks(is_same_vcenter).is_disjoint(&other.landmarks(is_same_vcenter))
    }

    /// The names that nothing else in the estate has. Those of clusters are unique only within a datacenter.
    fn landmarks(&self, with_clusters: bool) -> BTreeSet<[&str; 2]> {
        let hosts = self.hosts.iter().map(|host| &host.spec.name).chain(self.vms.iter().flat_map(|vm| &vm.spec.host));
        let unique = hosts.chain(self.vms.iter().map(|vm| &vm.uuid)).map(|name| ["", name.as_str()]);
        let places = self.hosts.iter().map(|host| &host.place).chain(self.vms.iter().map(|vm| &vm.place));
        let clusters = places.filter(|_| with_clusters).map(|place| [&*place.datacenter, &*place.cluster]);
        unique.chain(clusters).filter(|[_, name]| !name.is_empty()).collect()
    }

    fn contents(&self) -> BTreeSet<(&str, Option<&str>, u32)> {
        let hosts = self.hosts.iter().map(|host| (&*host.spec.name, None, host.spec.cores as u32));
        hosts.chain(self.vms.iter().map(|vm| (&*vm.spec.name, vm.spec.host.as_deref(), vm.spec.vcpus))).collect()
    }
}

/// The date in a file's name, else in that of its nearest folder that has one, with any time after it:
/// `RVTools_export_all_2026-03-01_06.00.00.xlsx`.
fn time_in(path: &str) -> Option<i64> {
    let at_start = |text: &str| {
        let stamp = text.chars().take_while(|c| c.is_ascii_digit() || "-_.: T".contains(*c));
        let digits: String = stamp.filter(char::is_ascii_digit).take(14).collect();
        let date = digits.get(..8)?;
        wall_seconds(&format!("{digits:0<14}")).or_else(|| wall_seconds(&format!("{date:0<14}")))
    };
    path.rsplit(['/', '\\']).find_map(|name| name.match_indices("20").find_map(|(start, _)| at_start(&name[start..])))
}
