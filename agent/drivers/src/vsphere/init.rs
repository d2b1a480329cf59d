//! The first contact with a vCenter: whom to trust, and every cluster's hosts.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_http::Trust;
use plimsoll_site::DriverError;
use reqwest::Url;

use super::inventory::Esxi;
use super::keys::Keys;
use super::rules::Rules;
use super::session::{Call, Vcenter};
use super::{MAINTAINING, MOVING};
use crate::init::{Approach, Introduction, Machine, PATIENCE, Size, quoted, relative};
use crate::rest::unusable;

const GLANCE: Duration = Duration::from_secs(3);
const ACCOUNT: &str = "\
In the vSphere Client, under Administration, add a user such as plimsoll@vsphere.local. On the vCenter itself, give it
the role Read-only, propagated to its children. Put its password in a file that only you can read, as one line.
";

/// The address may be a bare name, or be pasted from a browser with the page that was open.
fn origin(address: &str) -> Result<Url, DriverError> {
    let whole = if address.contains("://") { address.into() } else { format!("https://{address}") };
    plimsoll_http::address(&plimsoll_http::address(&whole).map_err(unusable)?.origin().ascii_serialization())
        .map_err(unusable)
}

/// Asks for a page that needs no login. Nothing is sent and nothing rests on the answer, so any certificate will do.
pub(super) fn is_a_vcenter(address: &str) -> bool {
    let versions = || {
        let url = origin(address).ok().filter(|url| url.scheme() == "https")?;
        let pins = [plimsoll_http::presented(url.as_str(), GLANCE).ok()?];
        let (client, url) =
            plimsoll_http::client_with(url.as_str(), Trust { ca_file: None, pins: &pins }, GLANCE).ok()?;
        client.get(url.join("/sdk/vimServiceVersions.xml").ok()?).send().ok()?.text().ok()
    };
    versions().is_some_and(|text| text.contains("urn:vim25"))
}

pub(super) fn introduce(approach: &Approach) -> Result<Introduction, DriverError> {
    let [address] = approach.addresses else {
        return Err(DriverError::refused("give one vCenter; for another, run this again with another -o"));
    };
    let (Some(user), Some(password_file)) = (&approach.user, &approach.password_file) else {
        approach.person.tell(ACCOUNT);
        return Err(DriverError::refused("no account was given; run this again with --user NAME --password-file FILE"));
    };
    let url = origin(address)?.as_str().trim_end_matches('/').to_owned();
    let pin = approach
        .first_pin(&url, "A browser that trusts this vCenter should show the same.")?
        .map(|pin| pin.to_string());
    let mut table = vec!["[vsphere]".into(), format!("url = {}", quoted(&url)), format!("user = {}", quoted(user))];
    table.push(format!("password_file = {}", relative(password_file, approach.folder)));
    table.extend(approach.ca_file.iter().map(|file| format!("ca_file = {}", relative(file, approach.folder))));
    table.extend(pin.iter().map(|pin| {
        format!("# `ca_file`, from {url}/certs/download.zip, would outlast a renewal.\nfingerprint = {}", quoted(pin))
    }));
    let password_file = Some(password_file.clone());
    let ca_file = approach.ca_file.clone();
    let keys = Keys { url, user: user.clone(), password_file, password_env: None, ca_file, fingerprint: pin };
    Ok(Introduction { table, ..Vcenter::new(&keys, PATIENCE)?.within(discover)? })
}

fn discover(call: &Call) -> Result<Introduction, DriverError> {
    let (clustered, alone): (Vec<Esxi>, Vec<Esxi>) =
        call.hosts()?.into_iter().partition(|host| host.parent().kind == "ClusterComputeResource");
    let (hosts, left_out) = if clustered.is_empty() { (alone, Vec::new()) } else { (clustered, alone) };
    if hosts.is_empty() {
        return Err(DriverError::refused(
            "the account sees no host; give it Read-only on the vCenter, propagated to its children",
        ));
    }
    let (mut names, mut advice) = (BTreeMap::new(), Vec::new());
    for host in &hosts {
        if !names.contains_key(&host.parent()) {
            let rules = Rules::read(call, &host.parent())?;
            advice.extend(
                rules
                    .standstill()
                    .map(|_| format!("DRS is automatic in {}, so Plimsoll only watches there.", rules.name())),
            );
            let name = Some(rules.name()).filter(|name| !name.is_empty()).unwrap_or(host.0.name());
            // Two datacenters may each have a cluster of one name.
            let name =
                if names.values().any(|other| *other == name) { format!("{name} {}", host.parent().id) } else { name };
            names.insert(host.parent(), name);
        }
    }
    let left_out = Vec::from_iter(left_out.iter().map(|host| host.0.name()));
    advice.extend(
        plimsoll_data::some_of(left_out.iter().map(String::as_str))
            .map(|names| format!("These hosts are in no cluster, and are left out: {names}.")),
    );
    advice.push(format!(
        "To move VMs, the account needs {}, and for maintenance {}.",
        MOVING.join(" and "),
        MAINTAINING[0]
    ));
    let guests = call.vms(hosts.iter(), false)?.iter().filter(|vm| vm.may_run()).count();
    let mut machines =
        Vec::from_iter(hosts.iter().map(|host| machine(host, names.get(&host.parent()).filter(|_| names.len() > 1))));
    machines.sort_by(|a, b| {
        (a.keys.first().filter(|_| names.len() > 1), &a.name)
            .cmp(&(b.keys.first().filter(|_| names.len() > 1), &b.name))
    });
    Ok(Introduction { hosts: machines, guests, advice: Some(advice.join("\n")), ..Introduction::default() })
}

fn machine(host: &Esxi, cluster: Option<&String>) -> Machine {
    let hardware = host.hardware();
    let mut keys = Vec::from_iter(cluster.map(|name| format!("cluster = {}", quoted(name))));
    for (key, part) in [("speed", "cpuMhz"), ("sockets", "numCpuPkgs")] {
        keys.extend(host.built(part).map(|amount| format!("{key} = {amount}")));
    }
    let size = (hardware.cpus > 0).then_some(Size {
        cpus: hardware.cpus,
        cores: hardware.cores,
        memory_gib: hardware.memory_gib,
    });
    Machine { name: hardware.hostname, size, keys }
}
