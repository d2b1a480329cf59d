//! The first contact with a Proxmox cluster: its token, whom to trust, and the `[proxmox]` table that results.

use std::net::IpAddr;
use std::path::Path;

use plimsoll_site::DriverError;
use reqwest::Url;

use super::discover::{Node, discover};
use super::keys::Keys;
use super::{api, trust};
use crate::in_parallel;
use crate::init::{self, Approach, Introduction, PATIENCE, quoted};
use crate::rest::unusable;

/// Makes a token that can only read. Its secret is shown once.
const READING_TOKEN: &str = "\
pveum user add plimsoll@pve
pveum role add PlimsollRead --privs Sys.Audit,VM.Audit,Datastore.Audit,Pool.Audit,SDN.Audit,Mapping.Audit
pveum acl modify / --users plimsoll@pve --roles PlimsollRead
pveum user token add plimsoll@pve read --privsep 1
pveum acl modify / --tokens 'plimsoll@pve!read' --roles PlimsollRead";

/// Makes a token that can also move VMs and switch nodes, after [`READING_TOKEN`].
const ACTING_TOKEN: &str = "\
pveum role add PlimsollAct --privs VM.Migrate,Sys.PowerMgmt
pveum acl modify / --users plimsoll@pve --roles PlimsollRead,PlimsollAct
pveum user token add plimsoll@pve act --privsep 1
pveum acl modify / --tokens 'plimsoll@pve!act' --roles PlimsollRead,PlimsollAct";

/// Other nodes to reach the API through. Each costs a request in every `check`.
const FALLBACKS: usize = 4;
const PORT: u16 = 8006;

pub(super) fn introduce(approach: &Approach) -> Result<Introduction, DriverError> {
    let keys = keys(approach)?;
    let found = discover(&keys.api(PATIENCE)?)?;
    if found.nodes.iter().all(|node| node.machine.size.is_none()) {
        return Err(DriverError::refused("no host tells its size; has the token Sys.Audit on /?"));
    }
    let advice = "If this token may not move VMs, these commands make one that may, for `token_file`:";
    Ok(Introduction {
        table: table(&with_fallbacks(trust::lasting(keys, &found.local, approach), &found.nodes), approach.folder),
        hosts: found.nodes.into_iter().map(|node| node.machine).collect(),
        guests: found.guests,
        timezone: found.timezone,
        switch: "{ driver = \"proxmox\" }",
        advice: Some(format!("{advice}\n\n{ACTING_TOKEN}")),
    })
}

/// The address may be a bare name, or be pasted from a browser with the page that was open.
fn keys(approach: &Approach) -> Result<Keys, DriverError> {
    let ([address], []) = (approach.addresses, approach.shared_storage) else {
        let advice = "give one Proxmox URL and no --shared-storage: the other nodes and the storage are found from it";
        return Err(DriverError::refused(advice));
    };
    let has_scheme = address.contains("://");
    let whole = if has_scheme { address.clone() } else { format!("https://{address}") };
    let mut url = api::root(&plimsoll_http::address(&whole).map_err(unusable)?);
    if !has_scheme && url.port().is_none() && !address.ends_with(":443") {
        url.set_port(Some(PORT)).ok();
    }
    let url = url.as_str().trim_end_matches('/').to_owned();
    if approach.token_file.is_none() {
        approach.person.tell(&format!(
            "As root on any node, make a token that can only read:\n\n{READING_TOKEN}\n\n\
             Put its secret in a file that only you can read, as one line: plimsoll@pve!read=SECRET\n"
        ));
        return Err(DriverError::refused("no token was given; run this again with --token-file FILE"));
    }
    let pin = approach.first_pin(&url, "On that node, `pvenode cert info` should show the same.")?;
    Ok(Keys {
        url,
        fallback_urls: Vec::new(),
        token_file: approach.token_file.clone(),
        token_env: None,
        ca_file: approach.ca_file.clone(),
        fingerprints: pin.iter().map(ToString::to_string).collect(),
    })
}

/// Adds the addresses of other nodes, as far as they have been seen to work.
fn with_fallbacks(mut keys: Keys, nodes: &[Node]) -> Keys {
    let working = |node: &&Node| {
        // A node can be trusted by the fingerprint that the trusted one gave for it.
        let pin = node.fingerprint.clone().filter(|_| !keys.fingerprints.is_empty());
        let fingerprints: Vec<String> = keys.fingerprints.iter().cloned().chain(pin).collect();
        let trials = guesses(&keys.url, node).into_iter().map(|url| Keys {
            url,
            fingerprints: fingerprints.clone(),
            ..keys.clone()
        });
        trials.into_iter().find(|trial| trial.local_node().as_ref() == Some(&node.machine.name))
    };
    let others: Vec<&Node> = nodes.iter().filter(|node| node.address.is_some()).take(2 * FALLBACKS).collect();
    for mut other in in_parallel(&others, others.len(), working).into_iter().flatten().take(FALLBACKS) {
        keys.fallback_urls.push(other.url);
        keys.fingerprints.extend(other.fingerprints.pop().filter(|pin| !keys.fingerprints.contains(pin)));
    }
    keys
}

/// Where a node may answer. Behind a proxy its port is not that of `url`, and a public certificate holds only its name.
fn guesses(url: &str, node: &Node) -> Vec<String> {
    let Some(url) = Url::parse(url).ok().filter(|url| url.scheme() == "https") else { return Vec::new() };
    let address = node.address.iter().filter_map(|address| address.parse::<IpAddr>().ok());
    let address = address.map(|address| if address.is_ipv6() { format!("[{address}]") } else { address.to_string() });
    let name =
        url.domain().and_then(|own| own.split_once('.')).map(|(_, domain)| format!("{}.{domain}", node.machine.name));
    let mut ports = vec![url.port_or_known_default().unwrap_or(PORT), PORT];
    ports.dedup();
    address.chain(name).flat_map(|host| ports.iter().map(move |port| format!("https://{host}:{port}"))).collect()
}

fn table(keys: &Keys, folder: &Path) -> Vec<String> {
    let path = |path: &Path| init::relative(path, folder);
    let mut lines = vec!["[proxmox]".into(), format!("url = {}", quoted(&keys.url))];
    lines.extend(keys.token_file.as_deref().map(|file| format!("token_file = {}", path(file))));
    lines.extend(keys.ca_file.as_deref().map(|file| format!("ca_file = {}", path(file))));
    if !keys.fallback_urls.is_empty() {
        let urls: Vec<_> = keys.fallback_urls.iter().map(|url| quoted(url)).collect();
        lines.push(format!("fallback_urls = [{}]   # for when that node is down", urls.join(", ")));
    }
    if !keys.fingerprints.is_empty() {
        let pins: String = keys.fingerprints.iter().map(|pin| format!("    {},\n", quoted(pin))).collect();
        lines.push(format!("fingerprints = [   # a renewed certificate needs a new one\n{pins}]"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use plimsoll_data::Cluster;

    use super::*;
    use crate::init::Machine;

    #[test]
    fn another_node_is_sought_by_address_and_by_name_on_both_ports() {
        let machine = Machine { name: "b".into(), ..Machine::default() };
        let node = Node { machine, address: Some("::1".into()), fingerprint: None };
        assert_eq!(guesses("https://a:8006", &node), ["https://[::1]:8006"]);
        let all =
            ["https://[::1]:443", "https://[::1]:8006", "https://b.lab.invalid:443", "https://b.lab.invalid:8006"];
        assert_eq!(guesses("https://proxy.lab.invalid/pve", &node), all);
    }

    #[test]
    fn the_table_reads_back_with_its_paths_relative() {
        let text =
            "url = 'https://a.invalid/pve'\ntoken_file = '/etc/p/token'\nfallback_urls = ['x']\nfingerprints = ['y']";
        let keys: Keys = toml::from_str(text).unwrap();
        let written: Cluster = table(&keys, "/etc/p".as_ref()).join("\n").parse().unwrap();
        assert_eq!(written.drivers["proxmox"].read(), Ok(Keys { token_file: Some("token".into()), ..keys }));
    }
}
