//! The text of a first cluster file for a live cluster: short, commented, and with no power switch enabled.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{HostSpec, drivers, usual_reserve_gib};
use reqwest::Url;
use toml::Value;

use crate::discover::{Found, Machine};

/// Makes a token that can only read. Its secret is shown once.
pub const READING_TOKEN: &str = "\
pveum user add plimsoll@pve
pveum role add PlimsollRead --privs Sys.Audit,VM.Audit,Datastore.Audit,Pool.Audit,SDN.Audit,Mapping.Audit
pveum acl modify / --users plimsoll@pve --roles PlimsollRead
pveum user token add plimsoll@pve read --privsep 1
pveum acl modify / --tokens 'plimsoll@pve!read' --roles PlimsollRead";

/// Makes a token that can also move VMs and switch nodes, after [`READING_TOKEN`].
pub const ACTING_TOKEN: &str = "\
pveum role add PlimsollAct --privs VM.Migrate,Sys.PowerMgmt
pveum acl modify / --users plimsoll@pve --roles PlimsollRead,PlimsollAct
pveum user token add plimsoll@pve act --privsep 1
pveum acl modify / --tokens 'plimsoll@pve!act' --roles PlimsollRead,PlimsollAct";

/// Other nodes to reach the API through. Each costs a request in every `check`.
const FALLBACKS: usize = 4;

/// The keys that a host's size gives.
#[derive(Clone, Copy, PartialEq)]
struct Size([f64; 3]);

impl Size {
    /// A host keeps a sixteenth of its CPUs for itself. Memory is cut to what hosts of one kind have in common.
    fn of((cpus, memory_gib): (u32, f64)) -> Self {
        let cut = |value: f64| if value < 8.0 { (value * 10.0).floor() / 10.0 } else { value.floor() };
        let reserve = (usual_reserve_gib(cut(memory_gib)) * 10.0).ceil() / 10.0;
        Self([cut(f64::from(cpus) * 15.0 / 16.0), cut(memory_gib), reserve])
    }

    fn lines(self) -> [String; 3] {
        let keys = ["cores", "memory_gib", "memory_reserve_gib"];
        [0, 1, 2].map(|at| format!("{} = {}", keys[at], self.0[at]))
    }
}

/// A host for each libvirt URI. One that is written `NAME=URI` has that name; the others have theirs from [`text`].
pub fn libvirt_hosts(uris: &[String]) -> Vec<HostSpec> {
    let host = |word: &String| {
        let (name, uri) = word.split_once('=').filter(|(name, _)| !name.contains("://")).unwrap_or((word, word));
        let libvirt = Some(drivers::Libvirt { uri: uri.into(), migrate_uri: None });
        HostSpec { libvirt, ..HostSpec::new(name, 1.0) }
    };
    uris.iter().map(host).collect()
}

/// The file for what was `found` through `draft`. Paths under `folder`, where it will lie, are written as relative.
pub fn text(draft: &Cluster, found: &Found, folder: &Path) -> String {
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
    lines.extend(draft.proxmox.as_ref().map_or_else(|| libvirt(draft), |keys| proxmox(keys, found, folder)));

    let sizes: Vec<Option<Size>> = found.hosts.iter().map(|host| host.size.map(Size::of)).collect();
    let usual = sizes.iter().flatten().max_by_key(|size| sizes.iter().filter(|other| **other == Some(**size)).count());
    let usual = usual.copied().unwrap_or(Size([1.0, 1.0, 0.0]));
    let [cores, memory, reserve] = usual.lines();
    let switch = match draft.proxmox {
        Some(_) => "{ driver = \"proxmox\" }",
        None => {
            "{ driver = \"redfish\", url = \"https://{name}-bmc\", username = \"plimsoll\", password_file = \"bmc.password\" }"
        }
    };
    lines.extend([
        "\n# Every host has these keys unless it says otherwise. {name} stands for its name.\n[host_defaults]".into(),
        format!("{cores}   # what VMs may use; a sixteenth is left to the host\n{memory}\n{reserve}"),
        "# watts = { idle = 150, full = 400 }   # measure your own, to see the energy saved".into(),
        format!("# No host is ever switched off without a switch, nor without `pilot --power`:\n# power = {switch}"),
    ]);
    for ((host, name), size) in found.hosts.iter().zip(names(draft, found)).zip(sizes) {
        let mut block = format!("\n[[host]]\nname = {}", quoted(&name));
        match size {
            Some(size) => {
                size.lines().iter().zip(usual.lines()).filter(|(own, usual)| *own != usual).for_each(|(own, _)| {
                    write!(block, "\n{own}").expect("a String takes any text");
                })
            }
            None => block += "   # it did not answer, so check that the defaults are its size",
        }
        let uri = host.address.as_deref().filter(|_| draft.proxmox.is_none());
        lines.push(block + &uri.map(|uri| format!("\nlibvirt.uri = {}", quoted(uri))).unwrap_or_default());
    }
    lines.push("\n# Your own prices, to see savings in money:".into());
    lines.push("# [costs]\n# currency = \"EUR\"\n# price_per_kwh = 0.25\n# host_per_year = 2500".into());
    lines.join("\n") + "\n"
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn libvirt(draft: &Cluster) -> Vec<String> {
    let shared: Vec<_> = draft.libvirt.shared_storage.iter().map(|path| quoted(&path.to_string_lossy())).collect();
    let advice = "# The folders and pools that every host shares. A VM with a disk elsewhere stays put.";
    vec!["[libvirt]".into(), advice.into(), format!("shared_storage = [{}]", shared.join(", "))]
}

fn proxmox(keys: &drivers::Proxmox, found: &Found, folder: &Path) -> Vec<String> {
    let path = |path: &Path| quoted(&path.strip_prefix(folder).unwrap_or(path).to_string_lossy());
    let mut lines = vec!["[proxmox]".into(), format!("url = {}", quoted(&keys.url))];
    lines.extend(keys.token_file.as_deref().map(|file| format!("token_file = {}", path(file))));
    lines.extend(keys.ca_file.as_deref().map(|file| format!("ca_file = {}", path(file))));
    // Another node can be trusted by the cluster's own CA, or by the fingerprint that the trusted node gave for it.
    let is_pinned = !keys.fingerprints.is_empty();
    let other = |node: &Machine| {
        let address: IpAddr = node.address.as_ref()?.parse().ok()?;
        let port = Url::parse(&keys.url).ok()?.port_or_known_default()?;
        let pin = node.fingerprint.clone().filter(|_| is_pinned);
        (pin.is_some() || keys.ca_file.is_some()).then(|| (format!("https://{}", SocketAddr::new(address, port)), pin))
    };
    let others: Vec<_> = found.hosts.iter().filter_map(other).take(FALLBACKS).collect();
    if !others.is_empty() {
        let urls: Vec<_> = others.iter().map(|(url, _)| quoted(url)).collect();
        lines.push(format!("fallback_urls = [{}]   # for when that node is down", urls.join(", ")));
    }
    if is_pinned {
        let pins = keys.fingerprints.iter().chain(others.iter().filter_map(|(_, pin)| pin.as_ref()));
        let pins: String = pins.map(|pin| format!("    {},\n", quoted(pin))).collect();
        lines.push(format!("fingerprints = [   # a renewed certificate needs a new one\n{pins}]"));
    }
    lines
}

/// The name that was given, else the one that the host gives itself: without its domain, and numbered if it is shared.
fn names(draft: &Cluster, found: &Found) -> Vec<String> {
    if draft.proxmox.is_some() {
        return found.hosts.iter().map(|host| host.name.clone()).collect();
    }
    let name = |(given, host): (&HostSpec, &Machine)| match host.address.as_ref() == Some(&given.name) {
        true => host.name.split('.').find(|part| !part.is_empty()).unwrap_or("host").to_owned(),
        false => given.name.clone(),
    };
    let (names, mut seen): (Vec<_>, BTreeMap<&String, usize>) =
        (draft.hosts.iter().zip(&found.hosts).map(name).collect(), BTreeMap::new());
    let numbered = names.iter().map(|name| {
        let number = *seen.entry(name).and_modify(|number| *number += 1).or_insert(1);
        if names.iter().filter(|other| *other == name).count() > 1 { format!("{name}-{number}") } else { name.clone() }
    });
    numbered.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(name: &str, cpus: Option<u32>, address: &str) -> Machine {
        let (size, fingerprint) = (cpus.map(|cpus| (cpus, 251.6)), Some("cd".repeat(32)));
        Machine { name: name.into(), size, address: Some(address.into()), fingerprint }
    }

    #[test]
    fn only_an_odd_host_has_keys_of_its_own_and_none_has_a_switch() {
        let keys = format!(
            "url = 'https://a.invalid:8006'\ntoken_file = '/etc/p/token'\nfingerprints = ['{}']",
            "ab".repeat(32)
        );
        let mut hosts: Vec<_> = (0..30).map(|at| machine(&format!("pve{at}"), Some(64), "::1")).collect();
        (hosts[7].size, hosts[8].size) = (Some((32, 251.6)), None);
        let found = Found { hosts, guests: 0, timezone: Some("Europe/Oslo".into()) };
        let written = text(&format!("[proxmox]\n{keys}").parse().unwrap(), &found, "/etc/p".as_ref());
        let cluster: Cluster = written.parse().unwrap();
        assert_eq!([6, 7, 8].map(|at| cluster.hosts[at].cores), [60.0, 30.0, 60.0]);
        assert_eq!((written.matches("\ncores").count(), written.matches("\nmemory_gib = 251\n").count()), (2, 1));
        assert!(cluster.hosts.iter().all(|host| host.power.is_none()));
        let keys = cluster.proxmox.unwrap();
        assert_eq!((keys.token_file, keys.fingerprints.len()), (Some("token".into()), 1 + FALLBACKS));
        assert_eq!(keys.fallback_urls[0], "https://[::1]:8006");
    }

    #[test]
    fn hosts_get_distinct_names_that_stay_text() {
        let uris = ["qemu+ssh://a/system?x=1", "qemu+ssh://b/system", "db=qemu+ssh://c/system", "qemu+ssh://d/system"];
        let draft = Cluster { hosts: libvirt_hosts(&uris.map(String::from)), ..Cluster::default() };
        let own = |(host, name): (&HostSpec, &str)| machine(name, Some(2), &host.libvirt.as_ref().unwrap().uri);
        let hosts = draft.hosts.iter().zip(["kvm.a.org", "kvm.b.org", "kvm", "x\"\ncores = 9"]).map(own).collect();
        let cluster: Cluster = text(&draft, &Found { hosts, ..Found::default() }, "/".as_ref()).parse().unwrap();
        let names: Vec<_> = cluster.hosts.iter().map(|host| (&*host.name, host.cores)).collect();
        assert_eq!(names, ["kvm-1", "kvm-2", "db", "x\"\ncores = 9"].map(|name| (name, 1.8)));
    }
}
