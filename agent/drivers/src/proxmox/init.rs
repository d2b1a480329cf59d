//! The first contact with a Proxmox cluster: its token, whom to trust, and the `[proxmox]` table that results.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use plimsoll_http::Fingerprint;
use plimsoll_site::DriverError;
use reqwest::Url;

use super::discover::{Node, discover};
use super::keys::Keys;
use crate::init::{Approach, Introduction, PATIENCE, quoted};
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

pub(super) fn introduce(approach: &Approach) -> Result<Introduction, DriverError> {
    let keys = keys(approach)?;
    let found = discover(&keys.api(PATIENCE)?)?;
    if found.nodes.iter().all(|node| node.machine.size.is_none()) {
        return Err(DriverError::refused("no host tells its size; has the token Sys.Audit on /?"));
    }
    let advice = "If this token may not move VMs, these commands make one that may, for `token_file`:";
    Ok(Introduction {
        table: table(&keys, &found.nodes, approach.folder),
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
    let (_, mut url) = plimsoll_http::client(&whole, None, PATIENCE).map_err(unusable)?;
    if !has_scheme && url.port().is_none() && !address.ends_with(":443") {
        url.set_port(Some(8006)).ok();
    }
    let is_encrypted = url.scheme() == "https";
    let url = url.origin().ascii_serialization();
    if approach.token_file.is_none() {
        approach.person.tell(&format!(
            "As root on any node, make a token that can only read:\n\n{READING_TOKEN}\n\n\
             Put its secret in a file that only you can read, as one line: plimsoll@pve!read=SECRET\n"
        ));
        return Err(DriverError::refused("no token was given; run this again with --token-file FILE"));
    }
    let pin = match approach.fingerprint {
        None if is_encrypted && approach.ca_file.is_none() => confirmed(&url, approach)?,
        given => given,
    };
    Ok(Keys {
        url,
        fallback_urls: Vec::new(),
        token_file: approach.token_file.clone(),
        token_env: None,
        ca_file: approach.ca_file.clone(),
        fingerprints: pin.iter().map(ToString::to_string).collect(),
    })
}

/// Asks a person about the server's certificate. One that the system's CAs vouch for is not pinned, as it is renewed.
fn confirmed(url: &str, approach: &Approach) -> Result<Option<Fingerprint>, DriverError> {
    let fingerprint = plimsoll_http::presented(url, PATIENCE).map_err(unusable)?;
    let facts = format!(
        "{url} shows a certificate with this SHA-256 fingerprint:\n\n{fingerprint}\n\n\
         On that node, `pvenode cert info` should show the same."
    );
    if !approach.person.confirms(&facts, "Is it the same?") {
        let advice = "the token was not sent; if the fingerprint is right, give it with --fingerprint, or name the CA \
                      with --ca-file";
        return Err(DriverError::refused(advice));
    }
    let client = plimsoll_http::client(url, None, PATIENCE);
    let is_vouched_for = client.is_ok_and(|(client, url)| client.head(url).send().is_ok());
    Ok((!is_vouched_for).then_some(fingerprint))
}

fn table(keys: &Keys, nodes: &[Node], folder: &Path) -> Vec<String> {
    let path = |path: &Path| quoted(&path.strip_prefix(folder).unwrap_or(path).to_string_lossy());
    let mut lines = vec!["[proxmox]".into(), format!("url = {}", quoted(&keys.url))];
    lines.extend(keys.token_file.as_deref().map(|file| format!("token_file = {}", path(file))));
    lines.extend(keys.ca_file.as_deref().map(|file| format!("ca_file = {}", path(file))));
    // Another node can be trusted by the cluster's own CA, or by the fingerprint that the trusted node gave for it.
    let is_pinned = !keys.fingerprints.is_empty();
    let other = |node: &Node| {
        let address: IpAddr = node.address.as_ref()?.parse().ok()?;
        let port = Url::parse(&keys.url).ok()?.port_or_known_default()?;
        let pin = node.fingerprint.clone().filter(|_| is_pinned);
        (pin.is_some() || keys.ca_file.is_some()).then(|| (format!("https://{}", SocketAddr::new(address, port)), pin))
    };
    let others: Vec<_> = nodes.iter().filter_map(other).take(FALLBACKS).collect();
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

#[cfg(test)]
mod tests {
    use plimsoll_data::Cluster;

    use super::*;
    use crate::init::Machine;

    #[test]
    fn a_few_other_nodes_are_written_with_their_fingerprints() {
        let text = format!(
            "url = 'https://a.invalid:8006'\ntoken_file = '/etc/p/token'\nfingerprints = ['{}']",
            "ab".repeat(32)
        );
        let node =
            |_| Node { machine: Machine::default(), address: Some("::1".into()), fingerprint: Some("cd".repeat(32)) };
        let nodes: Vec<Node> = (0..30).map(node).collect();
        let written: Cluster =
            table(&toml::from_str(&text).unwrap(), &nodes, "/etc/p".as_ref()).join("\n").parse().unwrap();
        let keys: Keys = written.drivers["proxmox"].read().unwrap();
        assert_eq!((keys.token_file, keys.fingerprints.len()), (Some("token".into()), 1 + FALLBACKS));
        assert_eq!(keys.fallback_urls[0], "https://[::1]:8006");
    }
}
