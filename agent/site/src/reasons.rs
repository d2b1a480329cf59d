//! Why a guest stays where it is, why it cannot go to some host, and why a host stays on.
//! Their words are clauses about that guest or host.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::{DriverError, Facility, Hold};

/// Why a guest cannot move at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("it is a container, which cannot move without a restart; [[may_restart]] allows that for maintenance")]
    Container,
    #[error("it is migrating")]
    Migrating,
    #[error("it is locked ({0})")]
    Locked(String),
    #[error("it is locked by a job ({0})")]
    Job(String),
    /// Paused, crashed and the like.
    #[error("it is {0}")]
    Inactive(String),
    #[error("its status is {0:?}")]
    Status(String),
    #[error("its HA state is {0}")]
    HaState(String),
    #[error("an HA rule would move {0} with it")]
    Partner(String),
    #[error("a backup job runs on {host}, and would miss it if it left")]
    BackupRuns { host: String },
    #[error("the backup job {job} is about to start")]
    BackupDue { job: String },
    #[error("it has a passed-through {0}")]
    Device(String),
    #[error("it mounts a folder of this host")]
    HostFolder,
    #[error("it shares memory with this host")]
    SharedMemory,
    #[error("its vCPUs are pinned to this host's CPUs")]
    PinnedCpus,
    #[error("its memory is bound to this host's NUMA nodes")]
    PinnedMemory,
    #[error("it uses huge pages, and it is not known whether another host can provide them")]
    HugePages,
    #[error("its memory is encrypted for this host")]
    Encrypted,
    #[error("its CPU is marked as not migratable")]
    FixedCpu,
    #[error("its clock runs at this host's rate (invtsc)")]
    FixedClock,
    #[error("it has a VNC clipboard")]
    Clipboard,
    #[error("its hook script {0} is not on shared storage")]
    HookScript(String),
    #[error("it has a local CD, {0}, which must be ejected first")]
    LocalCd(String),
    #[error("it has a disk of this host, {0}")]
    HostDisk(String),
    #[error("its local disk {0} is a linked clone")]
    LinkedClone(String),
    #[error("it has a snapshot of its local disk {0}")]
    DiskSnapshot(String),
    /// `kind` is a snapshot, or the like.
    #[error("it has a {kind}, {name}, which cannot move with it")]
    Snapshot { kind: String, name: String },
    #[error("it has a local disk, {0}; `move_local_disks = true` would let it move")]
    LocalDisk(String),
    /// `key` is the cluster file's list of shared storage.
    #[error("it has a local disk, {path}, which is not under {key}")]
    Unshared { path: String, key: String },
    #[error("the token may not see it")]
    Hidden,
    #[error("the token may not migrate it: grant it {right}")]
    Forbidden { right: String },
    #[error("it cannot be examined: {0}")]
    Unexamined(DriverError),
    #[error("it is quarantined {0}")]
    Quarantined(Hold),
    /// Something that its move needs, such as an agent.
    #[error("{0} does not work")]
    Unusable(String),
    /// In the driver's words.
    #[error("{0}")]
    Tied(String),
    #[error("it is stopped")]
    Stopped,
    #[error("without the hypervisor's tags and pools, it is not known whether {rule} holds for it")]
    MayBeRuled { rule: String },
}

impl Obstacle {
    /// Whether it would also stop a person who moves the guest on another day.
    pub fn is_lasting(&self) -> bool {
        use Obstacle::*;
        let is_busy = matches!(self, Migrating | Locked(_) | Job(_) | BackupRuns { .. } | BackupDue { .. });
        let is_at_rest = matches!(self, Stopped | Inactive(_) | Status(_) | HaState(_));
        !(is_busy || is_at_rest || matches!(self, Forbidden { .. } | Quarantined(_) | Unusable(_)))
    }
}

/// Why a guest cannot go to one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bar {
    /// The host lacks something by name.
    Lacks { facility: Facility, name: String },
    /// It has too little room in it, in GiB.
    NoRoom { facility: Facility, name: String, needed: f64, free: f64 },
    /// Whether it has this thing could not be learnt.
    Unknown { thing: String, why: String },
    /// Its CPU is of this other model.
    OtherCpu(String),
    /// Its CPU lacks a feature, which the guest's CPU type needs if one is given.
    CpuLacks { flag: String, cpu_type: Option<String> },
    /// Its bridge drops the guest's VLAN.
    Vlan { bridge: String, tag: String },
    /// It has no replica of the guest's disks.
    NotReplicated,
    /// Its replica is being removed.
    ReplicaGoing,
    /// This rule of the hypervisor forbids it.
    Rule(String),
    /// This one would take the guest back to `home`.
    Preference { rule: String, home: String },
    /// The backup job of this name would not cover the guest there.
    Backup(String),
    /// It has another guest of that name.
    Namesake,
    /// A copy of a disk would overwrite this file.
    FileInTheWay(String),
    /// The hypervisor objects, in these words.
    Objection(String),
    /// A move to it has failed.
    FailedMove(Hold),
    /// Something that an arrival needs does not work.
    Unusable(String),
    /// It is in maintenance for now.
    Maintenance,
    /// It does not exist yet, and not every host that does is open to the guest.
    Unbuilt,
    /// This rule of the cluster file may hold for the guest, by a tag or pool that only the hypervisor knows.
    MayBeRuled(String),
}

impl Bar {
    /// Whether it would also stop a person who moves the guest on another day.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, Self::FailedMove(_) | Self::Unusable(_))
    }

    /// The reason as a clause about the guest.
    pub fn words(&self, host: &str) -> String {
        match self {
            Self::Lacks { facility, name } => format!("{host} has no {facility} {name}"),
            Self::NoRoom { facility, name, needed, free } => {
                format!("it needs {needed:.1} GiB in the {facility} {name}, and {host} has {free:.1}")
            }
            Self::Unknown { thing, why } => format!("it is not known whether {host} has {thing}: {why}"),
            Self::OtherCpu(model) => format!("another CPU model ({model})"),
            Self::CpuLacks { flag, cpu_type: None } => format!("the CPU of {host} lacks {flag}"),
            Self::CpuLacks { flag, cpu_type: Some(cpu_type) } => {
                format!("the CPU of {host} lacks {flag}, which its type {cpu_type} needs")
            }
            Self::Vlan { bridge, tag } => format!("the bridge {bridge} on {host} does not pass VLAN {tag}"),
            Self::NotReplicated => format!("it is not replicated to {host}"),
            Self::ReplicaGoing => format!("its replica on {host} is being removed"),
            Self::Rule(rule) => format!("{rule} keeps it off {host}"),
            Self::Preference { rule, home } => format!("HA would move it back, since {rule} prefers {home}"),
            Self::Backup(job) => format!("the backup job {job} would not cover it on {host}"),
            Self::Namesake => format!("{host} has another domain of that name"),
            Self::FileInTheWay(path) => format!("{host} has a file {path} already, which the copy would overwrite"),
            Self::Objection(said) => said.clone(),
            Self::FailedMove(hold) => format!("{host} takes no VM {hold}"),
            Self::Unusable(what) => format!("{what} does not work"),
            Self::Maintenance => format!("{host} is in maintenance"),
            Self::Unbuilt => format!("it is not known whether it could run on a new host such as {host}"),
            Self::MayBeRuled(rule) => {
                format!("{rule} may keep it off {host}, by a tag or pool that only the hypervisor knows")
            }
        }
    }
}

/// Why a host stays on, however empty it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Error)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    #[error("it holds Ceph disks")]
    CephDisks,
    #[error("it runs a Ceph {0}")]
    CephService(String),
    #[error("it holds the replica of {0}")]
    Replica(String),
    #[error("it serves the storage {0}")]
    Storage(String),
    #[error("it serves a disk of {0}")]
    Disk(String),
    #[error("it is an exit node of the SDN zone {0}")]
    Exit(String),
    #[error("it is running a backup")]
    Backup,
    #[error("it is running a task ({0})")]
    Task(String),
    #[error("HA would fence it for the stopped guest {0}; move that, or set it to `disabled`")]
    Fenced(String),
    #[error("the stopped guest {0} would start when it is woken")]
    StartsGuest(String),
    #[error("HA is disarmed, so nothing would be restarted after a failure")]
    Disarmed,
    #[error("it holds {0}, which the token may not see")]
    HiddenGuest(String),
    #[error("it may hold {0}, which the token may not see")]
    MayHoldHiddenGuest(String),
    #[error("{0}, which the token may not see, may need it for a replica or after a failure")]
    ForHiddenGuest(String),
    #[error("{guest} may need it after a failure: {error}")]
    ForUnexaminedGuest { guest: String, error: DriverError },
    /// It is not known whether some guest could run on it.
    #[error("{}", bar.words(host))]
    Doubted { host: String, bar: Bar },
    /// A question about a duty has failed. `duty` is such as `serve storage`.
    #[error("it may {duty}: {error}")]
    Unanswered { duty: String, error: DriverError },
    /// A voter that is no host has so many votes that no host may leave.
    #[error("{voter} has {votes} votes, so the quorum needs every node {}", if *is_present { "if that fails" } else { "while that is down" })]
    Outvoted { voter: String, votes: u32, is_present: bool },
    /// The API of the hypervisor of this name.
    #[error("Plimsoll reaches the {0} API through it")]
    Door(String),
    #[error("Plimsoll runs on it")]
    RunsPlimsoll,
    #[error("it has no [host.power]")]
    NoSwitch,
    #[error("power is not enabled for it")]
    PowerNotEnabled,
    #[error("`plimsoll wake` keeps every host on until {0:.0}")]
    AllKeptOn(Timestamp),
    #[error("it is kept on {0}")]
    KeptOn(Hold),
    #[error("{0} is migrating")]
    Migration(String),
    #[error("the move of {guest} to {to} is not settled")]
    UnsettledMove { guest: String, to: String },
    #[error("{0} is unknown, and its VMs may need room")]
    OtherUnknown(String),
}

impl Duty {
    /// Whether the cluster would miss the host if it were removed for good, and not only while it slept.
    pub fn is_lasting(&self) -> bool {
        use Duty::*;
        let is_busy = matches!(self, Backup | Task(_) | Migration(_) | UnsettledMove { .. });
        let is_held = matches!(self, AllKeptOn(_) | KeptOn(_) | OtherUnknown(_) | Disarmed);
        !(is_busy || is_held || matches!(self, Fenced(_) | StartsGuest(_)))
    }
}

/// Why nothing at all may be moved or switched off. Each has the hypervisor's own name for the thing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Error)]
#[serde(rename_all = "snake_case")]
pub enum Standstill {
    #[error("the {0} cluster has no quorum")]
    NoQuorum(String),
    #[error("{0} is on, and would undo every move")]
    OwnBalancer(String),
}

/// What a survey leaves out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Error)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    #[error("{0} is not in the cluster file, and is left alone")]
    UnlistedHost(String),
    #[error("the token may not see {guest}: {remedy}")]
    HiddenGuest { guest: String, remedy: String },
    #[error("the token may not migrate ({right}), so moves are judged without the hypervisor's own preconditions")]
    Preconditions { right: String },
}
