//! The first contact with libvirt hosts, all of which must answer, and the keys that result.

use std::collections::BTreeMap;

use plimsoll_site::{DriverError, Examine, Host};

use super::Libvirt;
use super::keys::{Endpoint, Migration};
use crate::init::{Approach, Introduction, Machine, PATIENCE, Size, quoted};

const SWITCH: &str =
    "{ driver = \"redfish\", url = \"https://{name}-bmc\", username = \"plimsoll\", password_file = \"bmc.password\" }";

pub(super) fn introduce(approach: &Approach) -> Result<Introduction, DriverError> {
    if approach.token_file.is_some() || approach.ca_file.is_some() || approach.fingerprint.is_some() {
        let advice = "--token-file, --ca-file and --fingerprint are not for libvirt; virsh has its own login";
        return Err(DriverError::refused(advice));
    }
    let given: Vec<(Option<&str>, &str)> = approach.addresses.iter().map(|word| name_and_uri(word)).collect();
    let endpoint = |&(_, uri): &(_, &str)| (uri.to_owned(), Endpoint { uri: uri.into(), migrate_uri: None });
    let driver = Libvirt::new(given.iter().map(endpoint).collect(), Migration::default(), PATIENCE);
    let survey = driver.take_survey(Examine::None, &BTreeMap::new());
    let mut hosts = Vec::new();
    for (name, uri) in given {
        let hardware = match &survey.hosts[uri] {
            Host::Up(hardware) => hardware,
            Host::Silent(why) => return Err(DriverError::refused(format!("{uri} does not answer: {why}"))),
        };
        hosts.push(Machine {
            name: name.unwrap_or(without_domain(&hardware.hostname)).to_owned(),
            size: Some(Size { cpus: hardware.cpus, cores: hardware.cores, memory_gib: hardware.memory_gib }),
            keys: vec![format!("libvirt.uri = {}", quoted(uri))],
        });
    }
    let shared: Vec<_> = approach.shared_storage.iter().map(|path| quoted(&path.to_string_lossy())).collect();
    let advice = "# The folders and pools that every host shares. A VM with a disk elsewhere stays put.";
    let table = vec!["[libvirt]".into(), advice.into(), format!("shared_storage = [{}]", shared.join(", "))];
    Ok(Introduction { table, hosts, guests: survey.guests.len(), timezone: None, switch: SWITCH, advice: None })
}

/// An address is a URI, or `NAME=URI`.
fn name_and_uri(word: &str) -> (Option<&str>, &str) {
    word.split_once('=').filter(|(name, _)| !name.contains("://")).map_or((None, word), |(name, uri)| (Some(name), uri))
}

fn without_domain(hostname: &str) -> &str {
    hostname.split('.').find(|part| !part.is_empty()).unwrap_or("host")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_the_name_that_is_given_or_else_its_own() {
        assert_eq!(name_and_uri("qemu+ssh://a/system?x=1"), (None, "qemu+ssh://a/system?x=1"));
        assert_eq!(name_and_uri("db=qemu+ssh://c/system"), (Some("db"), "qemu+ssh://c/system"));
        assert_eq!(["kvm.a.org", ""].map(without_domain), ["kvm", "host"]);
    }
}
