//! From an address to the text of a first cluster file: short, commented, and with no power switch enabled.
//! The driver that knows the address finds the hosts.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{GUESTS_SHARE, usual_reserve_gib};
use plimsoll_http::Fingerprint;
use plimsoll_site::DriverError;
use toml::Value;

use crate::registry::{Platform, check, platforms};

/// The longest that a request may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// What the operator has given. Paths are absolute.
pub struct Approach<'a> {
    /// Of the hypervisor, or of every host.
    pub addresses: &'a [String],
    /// A file that holds the API's token.
    pub token_file: Option<PathBuf>,
    /// An account, where the API takes one.
    pub user: Option<String>,
    /// A file that holds its password.
    pub password_file: Option<PathBuf>,
    /// A CA to trust.
    pub ca_file: Option<PathBuf>,
    /// A certificate to trust.
    pub fingerprint: Option<Fingerprint>,
    /// The folders and pools that every host shares.
    pub shared_storage: &'a [PathBuf],
    /// Where the file will lie. Paths under it are written as relative.
    pub folder: &'a Path,
    /// The operator.
    pub person: &'a dyn Person,
}

impl Approach<'_> {
    /// The certificate to pin for the first request, which a person has given or confirms. None if a CA vouches for it.
    /// `compare` says where they can see the true one.
    pub(crate) fn first_pin(&self, url: &str, compare: &str) -> Result<Option<Fingerprint>, DriverError> {
        if self.fingerprint.is_some() || self.ca_file.is_some() || !url.starts_with("https") || is_vouched_for(url) {
            return Ok(self.fingerprint);
        }
        let fingerprint = plimsoll_http::presented(url, PATIENCE).map_err(crate::rest::unusable)?;
        let facts = format!("{url} shows a certificate with this SHA-256 fingerprint:\n\n{fingerprint}\n\n{compare}");
        if !self.person.confirms(&facts, "Is it the same?") {
            let secret = if self.user.is_some() { "password" } else { "token" };
            return Err(DriverError::refused(format!(
                "the {secret} was not sent; if the fingerprint is right, give it with --fingerprint, or name the CA with --ca-file"
            )));
        }
        Ok(Some(fingerprint))
    }
}

/// Whether this machine's CAs vouch for a server.
pub(crate) fn is_vouched_for(url: &str) -> bool {
    plimsoll_http::client(url, None, PATIENCE).is_ok_and(|(client, url)| client.head(url).send().is_ok())
}

/// A path as a file in `folder` has it.
pub(crate) fn relative(path: &Path, folder: &Path) -> String {
    quoted(&path.strip_prefix(folder).unwrap_or(path).to_string_lossy())
}

/// Whoever runs `init`.
pub trait Person {
    /// Shows them what to do.
    fn tell(&self, text: &str);

    /// Shows them some facts, and asks. No answer is a no.
    fn confirms(&self, facts: &str, question: &str) -> bool;
}

/// What a driver has found.
#[derive(Default)]
pub struct Introduction {
    /// The lines of its own table.
    pub(crate) table: Vec<String>,
    pub(crate) hosts: Vec<Machine>,
    /// The guests that run.
    pub guests: usize,
    /// The IANA name of the zone that the hosts are set to, if they tell.
    pub(crate) timezone: Option<String>,
    /// The likeliest `[host.power]`, as an inline table. Empty if no host may be switched.
    pub(crate) switch: &'static str,
    /// What to tell the operator once the file works.
    pub advice: Option<String>,
}

/// One host.
#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) name: String,
    /// Unknown for a host that is off.
    pub(crate) size: Option<Size>,
    /// The driver's lines for it.
    pub(crate) keys: Vec<String>,
}

/// A command line for each way to start.
pub fn examples() -> impl Iterator<Item = &'static str> {
    platforms().flat_map(Platform::examples).copied()
}

/// Finds the hosts behind the addresses.
pub fn introduce(approach: &Approach) -> Result<Introduction, DriverError> {
    let platform =
        platforms().find(|platform| approach.addresses.iter().all(|address| platform.knows(address, approach)));
    let mixed = || DriverError::refused("the addresses are of different hypervisors; give those of one");
    platform.ok_or_else(mixed)?.introduce(approach)
}

/// What a host is built of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Size {
    /// Logical CPUs.
    pub(crate) cpus: u32,
    /// Physical cores, if the hypervisor says.
    pub(crate) cores: Option<u32>,
    pub(crate) memory_gib: f64,
}

impl Size {
    /// A host keeps a sixteenth of its cores for itself. Memory is cut to what hosts of one kind have in common.
    fn lines(self) -> [String; 5] {
        let cut = |value: f64| if value < 8.0 { (value * 10.0).floor() / 10.0 } else { value.floor() };
        let cores = self.cores.unwrap_or(self.cpus).clamp(1, self.cpus.max(1));
        let reserve = (usual_reserve_gib(cut(self.memory_gib)) * 10.0).ceil() / 10.0;
        [
            format!("cores = {}", cut(f64::from(cores) * GUESTS_SHARE)),
            format!("licensed_cores = {cores}"),
            format!("threads_per_core = {}", (self.cpus / cores).clamp(1, 8)),
            format!("memory_gib = {}", cut(self.memory_gib)),
            format!("memory_reserve_gib = {reserve}"),
        ]
    }
}

impl Introduction {
    /// The text of the file, and the cluster that it describes.
    pub fn file(&self) -> Result<(String, Cluster), String> {
        let text = text(self);
        let cluster = text.parse::<Cluster>().map_err(|error| error.to_string())?;
        check(&cluster).map(|()| (text, cluster))
    }
}

fn text(found: &Introduction) -> String {
    let zone = found.timezone.clone().filter(|name| jiff::tz::TimeZone::get(name).is_ok());
    let zone = zone.or_else(|| jiff::tz::TimeZone::system().iana_name().map(Into::into)).unwrap_or("UTC".into());
    let mut lines = vec![
        "# Written by `plimsoll init`. After any change, run `plimsoll check --cluster` on it.".to_owned(),
        "version = 1".into(),
        format!("timezone = {}   # of the VMs' daily rhythm", quoted(&zone)),
        format!(
            "spare_hosts = {}   # how many hosts may fail while the rest hold every VM",
            usize::from(found.hosts.len() > 1)
        ),
        String::new(),
    ];
    lines.extend_from_slice(&found.table);

    let sizes: Vec<Option<[String; 5]>> = found.hosts.iter().map(|host| host.size.map(Size::lines)).collect();
    let alike = |size: &&[String; 5]| sizes.iter().flatten().filter(|other| other == size).count();
    let usual = sizes.iter().flatten().max_by_key(alike).cloned();
    let usual = usual.unwrap_or_else(|| Size { cpus: 1, cores: None, memory_gib: 1.0 }.lines());
    let [cores, licensed, threads, memory, reserve] = &usual;
    let switch = found.switch;
    lines.extend([
        "\n# Every host has these keys unless it says otherwise. {name} stands for its name.\n[host_defaults]".into(),
        format!("{cores}   # what VMs may use; a sixteenth is left to the host\n{licensed}   # all that it has"),
        format!("{threads}   # a second thread counts as a quarter of a core\n{memory}\n{reserve}"),
        "# watts = { idle = 150, full = 400 }   # measure your own, to see the energy saved".into(),
    ]);
    let power =
        format!("# No host is ever switched off without a switch, nor without `pilot --power`:\n# power = {switch}");
    lines.extend((!switch.is_empty()).then_some(power));
    for ((host, name), size) in found.hosts.iter().zip(names(&found.hosts)).zip(sizes) {
        let mut block = format!("\n[[host]]\nname = {}", quoted(&name));
        match size {
            Some(size) => size.iter().zip(&usual).filter(|(own, usual)| own != usual).for_each(|(own, _)| {
                write!(block, "\n{own}").expect("a String takes any text");
            }),
            None => block += "   # it did not answer, so check that the defaults are its size",
        }
        lines.push(block);
        lines.extend_from_slice(&host.keys);
    }
    lines.push("\n# Your own prices, to see savings in money:".into());
    lines.push("# [costs]\n# currency = \"EUR\"\n# price_per_kwh = 0.25\n# host_per_year = 2500".into());
    lines.join("\n") + "\n"
}

pub(crate) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Each host's name, numbered if it is shared.
fn names(hosts: &[Machine]) -> Vec<String> {
    let mut seen = BTreeMap::<&str, usize>::new();
    let numbered = hosts.iter().map(|Machine { name, .. }| {
        let number = *seen.entry(name).and_modify(|number| *number += 1).or_insert(1);
        let is_shared = hosts.iter().filter(|other| other.name == *name).count() > 1;
        if is_shared { format!("{name}-{number}") } else { name.clone() }
    });
    numbered.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(name: &str, cpus: Option<u32>) -> Machine {
        Machine {
            name: name.into(),
            size: cpus.map(|cpus| Size { cpus, cores: None, memory_gib: 251.6 }),
            keys: Vec::new(),
        }
    }

    #[test]
    fn only_an_odd_host_has_keys_of_its_own_and_none_has_a_switch() {
        let mut hosts: Vec<_> = (0..30).map(|at| machine(&format!("h{at}"), Some(64))).collect();
        hosts[7].size = Some(Size { cpus: 64, cores: Some(32), memory_gib: 251.6 });
        hosts[8].size = None;
        let (written, cluster) = Introduction { hosts, ..Introduction::default() }.file().unwrap();
        assert_eq!([6, 7, 8].map(|at| cluster.hosts[at].cores), [60.0, 30.0, 60.0]);
        assert_eq!(cluster.hosts[7].capacity(), 37.5);
        assert_eq!((written.matches("\ncores").count(), written.matches("\nmemory_gib = 251\n").count()), (2, 1));
        assert!(cluster.hosts.iter().all(|host| host.power.is_none()));
    }

    #[test]
    fn hosts_get_distinct_names_that_stay_text() {
        let hosts = ["kvm", "kvm", "db", "x\"\ncores = 9"].map(|name| machine(name, Some(2))).into();
        let (_, cluster) = Introduction { hosts, ..Introduction::default() }.file().unwrap();
        let names: Vec<_> = cluster.hosts.iter().map(|host| (&*host.name, host.cores)).collect();
        assert_eq!(names, ["kvm-1", "kvm-2", "db", "x\"\ncores = 9"].map(|name| (name, 1.8)));
    }
}
