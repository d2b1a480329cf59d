//! A guest's volumes: which storage a node must have for it, and what a move would have to copy (QemuMigrate.pm).

use std::collections::BTreeMap;

use plimsoll_site::{Bar, DriverError, Facility, Guest, Need, Obstacle, gib};

use super::replies::{Config, Preconditions, Replication, main_option, option};

const DRIVES: [&str; 9] = ["ide", "sata", "scsi", "virtio", "efidisk", "tpmstate", "unused", "rootfs", "mp"];

/// Whether each storage that the token can see is shared.
pub(super) type Shared<'a> = BTreeMap<&'a str, bool>;

#[derive(Debug, Default)]
struct Volume {
    /// `None` if neither the list of storage nor the preconditions tell.
    is_local: Option<bool>,
    gib: f64,
    is_cdrom: bool,
    is_unused: bool,
    may_replicate: bool,
    has_snapshot: bool,
}

/// A guest's volumes by id, which is `storage:name` or a path.
pub(super) struct Volumes(BTreeMap<String, Volume>);

/// Proxmox makes this drive itself, and moves it unasked.
pub(super) fn is_cloud_init(id: &str) -> bool {
    names(id).any(|name| name.starts_with("vm-") && name.contains("-cloudinit"))
}

/// The parts of a volume's name, without that of its storage. A linked clone's begins with its base image's.
fn names(id: &str) -> impl Iterator<Item = &str> {
    id.split_once(':').into_iter().flat_map(|(_, name)| name.split('/'))
}

fn storage(id: &str) -> Option<&str> {
    id.split_once(':').map(|(storage, _)| storage).filter(|_| !id.starts_with('/'))
}

/// A size such as `32G`.
fn size_gib(text: &str) -> Option<f64> {
    let power = ["K", "M", "G", "T"].iter().position(|unit| text.ends_with(unit)).map_or(0, |index| index + 1);
    Some(gib(text.trim_end_matches(char::is_alphabetic).parse::<f64>().ok()? * 1024_f64.powi(power as i32)))
}

impl Volumes {
    pub(super) fn of(config: &Config, found: Option<&Preconditions>, shared: &Shared) -> Self {
        let mut volumes = BTreeMap::new();
        for (key, drive) in config.all(&DRIVES) {
            let id = option(&drive, "volume").or_else(|| main_option(&drive, "file")).unwrap_or("none");
            let is_local = match storage(id) {
                Some(storage) => shared.get(storage).map(|shared| !shared).or(found.map(|_| false)),
                None => Some(id != "none" && option(&drive, "shared") != Some("1")),
            };
            let volume = Volume {
                is_local,
                gib: option(&drive, "size").and_then(size_gib).unwrap_or(0.0),
                is_cdrom: option(&drive, "media") == Some("cdrom"),
                is_unused: key.starts_with("unused"),
                may_replicate: option(&drive, "replicate") != Some("0"),
                has_snapshot: config.get("parent").is_some(),
            };
            volumes.insert(id.to_owned(), volume);
        }
        // These include the volumes that only a snapshot or a pending change names.
        for disk in found.iter().flat_map(|found| &found.local_disks) {
            let volume: &mut Volume = volumes.entry(disk.volid.clone()).or_default();
            (volume.is_local, volume.gib) = (Some(true), volume.gib.max(gib(disk.size.0)));
            volume.is_cdrom |= disk.cdrom.is_set();
            volume.may_replicate = disk.replicate.is_none_or(|flag| flag.is_set());
            volume.has_snapshot =
                !disk.is_vmstate.is_set() && (volume.has_snapshot || !disk.referenced_in_snapshot.is_null());
        }
        Self(volumes)
    }

    /// Holds or bars the guest as its volumes demand, and returns the storage that it needs. `jobs` are its own.
    pub(super) fn judge<'a>(
        &self,
        guest: &mut Guest,
        jobs: &[&Replication],
        may_copy: bool,
        hosts: impl Iterator<Item = &'a String>,
    ) -> Vec<Need> {
        let (mut rooms, mut is_alone, mut has_replicas) = (BTreeMap::<&str, f64>::new(), false, false);
        for (id, volume) in &self.0 {
            let is_replicated = !jobs.is_empty() && volume.may_replicate && !volume.is_cdrom && storage(id).is_some();
            let is_disk = volume.is_local == Some(true) && !is_cloud_init(id);
            let copied = if is_disk && !is_replicated { volume.gib } else { 0.0 };
            storage(id).into_iter().for_each(|storage| *rooms.entry(storage).or_default() += copied);
            if volume.is_local.is_none() {
                let why = format!("the token cannot see whether {id} is shared: grant it Datastore.Audit");
                guest.hold(Obstacle::Unexamined(DriverError::refused(why)));
            }
            if !is_disk {
                continue;
            }
            is_alone |= !is_replicated && !volume.is_unused && !volume.is_cdrom;
            has_replicas |= is_replicated;
            guest.local_disk_gib += copied;
            if volume.is_cdrom {
                guest.hold(Obstacle::LocalCd(id.clone()));
            } else if storage(id).is_none() {
                guest.hold(Obstacle::HostDisk(id.clone()));
            } else if names(id).any(|name| name.starts_with("base-") || name.starts_with("basevol-")) {
                guest.hold(Obstacle::LinkedClone(id.clone()));
            } else if volume.has_snapshot && !is_replicated {
                guest.hold(Obstacle::DiskSnapshot(id.clone()));
            } else if !may_copy && !is_replicated {
                guest.hold(Obstacle::LocalDisk(id.clone()));
            }
        }
        for host in hosts {
            let job = jobs.iter().find(|job| job.replica(&guest.host) == host);
            match job {
                None if has_replicas => guest.rule_out(host, Bar::NotReplicated),
                None if !jobs.is_empty() => guest.bar(host, Bar::NotReplicated),
                Some(job) if job.remove_job.is_some() => {
                    guest.rule_out(host, Bar::ReplicaGoing);
                }
                _ => {}
            }
            // A copy needs its source alive.
            guest.cannot_restart.extend((is_alone && *host != guest.host).then(|| host.clone()));
        }
        let need = |(name, gib)| {
            let storage = Need::new(Facility::Storage, name);
            [Need { gib, to_start: false, ..storage.clone() }, storage]
        };
        rooms.into_iter().flat_map(need).collect()
    }
}
