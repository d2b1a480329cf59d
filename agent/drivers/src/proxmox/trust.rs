//! Which certificates to trust, so that a renewal does not lock Plimsoll out. Proxmox renews all its nodes' together.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use plimsoll_site::Finding;
use serde::Deserialize;

use super::Proxmox;
use super::api::{Number, PATIENCE, ProxmoxApi};
use super::keys::Keys;
use crate::init::{Approach, is_vouched_for};

const CLUSTER_CA: &str = "pve-root-ca.pem";
/// A certificate is renewed up to 30 days before its end.
const NOTICE: SignedDuration = SignedDuration::from_hours(60 * 24);

/// An entry of `/nodes/{node}/certificates/info`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Certificate {
    filename: String,
    fingerprint: String,
    pem: String,
    notafter: Number,
}

fn certificates(api: &ProxmoxApi, node: &str) -> Vec<Certificate> {
    api.get(&["nodes", node, "certificates", "info"], &[]).unwrap_or_default()
}

/// Trusts the issuer in place of a pinned certificate, if the address works that way. `node` is behind that address.
pub(super) fn lasting(keys: Keys, node: &str, approach: &Approach) -> Keys {
    if keys.fingerprints.is_empty() {
        return keys;
    }
    let by_issuer = |ca_file| Keys { ca_file, fingerprints: Vec::new(), ..keys.clone() };
    if is_vouched_for(&keys.url) {
        approach
            .person
            .tell("This machine's CAs vouch for that certificate, so they are trusted, and it may be renewed.");
        return by_issuer(None);
    }
    let path = approach.folder.join(CLUSTER_CA);
    let known = keys.api(PATIENCE).map(|api| certificates(&api, node));
    let Some(ca) = known.iter().flatten().find(|it| it.filename == CLUSTER_CA) else { return keys };
    let is_new = !path.exists();
    let is_saved = match is_new {
        true => plimsoll_data::write_atomic(&path, &ca.pem).is_ok(),
        false => fs::read_to_string(&path).is_ok_and(|text| text.trim() == ca.pem.trim()),
    };
    let trial = by_issuer(Some(path.clone()));
    if is_saved && trial.local_node().is_some() {
        approach
            .person
            .tell(&format!("The cluster's own CA, in {CLUSTER_CA}, is trusted, so its certificates may be renewed."));
        return trial;
    }
    if is_new {
        fs::remove_file(path).ok();
    }
    keys
}

impl Proxmox {
    /// A warning for each pinned certificate that will soon be replaced.
    pub(super) fn renewals(&self, hosts: &[&str]) -> Vec<Finding> {
        let warning = |host: &&str| {
            let is_pinned = |it: &Certificate| it.fingerprint.parse().is_ok_and(|pin| self.pins.contains(&pin));
            let end = certificates(&self.api, host).into_iter().find(is_pinned)?.notafter.0;
            let end = Timestamp::from_second(end as i64).ok().filter(|end| *end < Timestamp::now() + NOTICE)?;
            let problem = format!("it ends on {}, and is renewed up to 30 days earlier", end.strftime("%F"));
            let remedy = "in place of `fingerprints`, set `ca_file` to a copy of /etc/pve/pve-root-ca.pem";
            Some(Finding::new(format!("the pinned certificate of {host}"), Some(problem), remedy).tolerable())
        };
        hosts.iter().filter(|_| !self.pins.is_empty()).filter_map(warning).collect()
    }
}
