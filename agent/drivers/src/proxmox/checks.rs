//! Tries the Proxmox API's addresses, the token's rights and the nodes, and changes nothing.

use std::collections::BTreeMap;

use plimsoll_http::presented;
use plimsoll_site::{Cause, DriverError, Finding, Intent};
use serde_json::Value;

use super::api::{Address, Number, PATIENCE};
use super::guests::{self, Export};
use super::{Proxmox, nodes};
use crate::in_parallel;

/// What every look at the cluster needs: the path, the right, and what is lost without it.
const READING: [(&str, &str, &str); 5] = [
    ("/", "Sys.Audit", "the nodes cannot be seen"),
    ("/vms", "VM.Audit", "a full node looks empty"),
    ("/sdn/zones/localnetwork", "SDN.Audit", "no bridge is listed, so no VM moves"),
    ("/storage", "Datastore.Audit", "no storage is listed, so no node is switched off"),
    ("/pool", "Pool.Audit", "no VM seems to be in a pool"),
];

impl Proxmox {
    /// Whether the token has a right on a path and on all below it.
    pub(super) fn has_right(&self, path: &str, right: &str) -> Result<bool, DriverError> {
        Ok(self.right(path, right)?.is_some_and(Number::is_set))
    }

    /// The value says whether the right is passed down.
    pub(super) fn right(&self, path: &str, right: &str) -> Result<Option<Number>, DriverError> {
        let rights: BTreeMap<String, BTreeMap<String, Number>> =
            self.api.get(&["access", "permissions"], &[("path", path)])?;
        Ok(rights.get(path).and_then(|rights| rights.get(right)).copied())
    }

    pub(super) fn findings(&self, intent: Intent) -> Vec<Finding> {
        let mut findings = self.addresses(intent);
        let Ok(members) = self.members() else { return findings };
        let moving = intent.moves.then_some(("/vms", "VM.Migrate", "it can only watch: no VM can be moved"));
        for (path, right, loss) in READING.into_iter().chain(moving) {
            let problem = problem(self.has_right(path, right), &format!("the token lacks it, so {loss}"));
            let finding = Finding::new(format!("the right {right} on {path}"), problem, grant(path, right));
            let is_spare = right == "Datastore.Audit"
                || right == "Pool.Audit" && !self.needs_pools
                || right == "VM.Migrate" && intent.only_asks;
            findings.push(if is_spare { finding.tolerable() } else { finding });
        }
        let has_quorum = members.iter().all(|member| member.kind != "cluster" || member.quorate.is_set());
        let lost = (!has_quorum).then(|| "it is lost".to_owned());
        findings.push(
            Finding::new("the Proxmox quorum", lost, "bring nodes back; `plimsoll wake` still works").tolerable(),
        );
        for host in intent.hosts {
            let absent = nodes::absence(&members, host).map(str::to_owned);
            let problem = absent.or_else(|| nodes::hardware(&self.api, host).err().map(|error| error.to_string()));
            let remedy =
                "see that it is on, that `name` is as in `pvecm nodes`, and that no role on the node hides Sys.Audit";
            findings.push(Finding::new(format!("the Proxmox node {host}"), problem, remedy));
        }
        for host in intent.switched {
            let path = format!("/nodes/{host}");
            let lacks = problem(self.right(&path, "Sys.PowerMgmt").map(|right| right.is_some()), "the token lacks it");
            findings.push(Finding::new(
                format!("the right Sys.PowerMgmt on {path}"),
                lacks,
                grant(&path, "Sys.PowerMgmt"),
            ));
            if nodes::absence(&members, host).is_none() {
                let config = self.api.get::<Value>(&["nodes", host, "config"], &[]);
                let unset = problem(config.map(|config| config.get("wakeonlan").is_some()), "it has no address");
                let remedy = format!("on {host}, run `pvenode config set --wakeonlan MAC`");
                findings.push(Finding::new(format!("Wake-on-LAN for {host}"), unset, remedy));
            }
        }
        if intent.only_asks {
            findings.extend(self.renewals(intent.hosts));
        }
        findings.extend(self.sight().into_iter().map(Finding::tolerable));
        findings
    }

    fn addresses(&self, intent: Intent) -> Vec<Finding> {
        let addresses = self.api.addresses();
        let try_one = |address: &Address| {
            let error = self.api.members_at(address).err();
            let remedy = match error.as_ref().map(DriverError::cause) {
                Some(Cause::Status { status: 401, .. }) => {
                    "see that the token reads USER@REALM!ID=SECRET, and has not expired".to_owned()
                }
                Some(Cause::Status { status: 403, .. }) => grant("/", "Sys.Audit"),
                Some(Cause::Certificate { .. }) => {
                    let shown = presented(address.url.as_str(), PATIENCE).map(|shown| format!(", now {shown},"));
                    let shown = shown.unwrap_or_default();
                    format!(
                        "set `ca_file` to a copy of /etc/pve/pve-root-ca.pem, or check its fingerprint{shown} and add it \
                         to `fingerprints`"
                    )
                }
                _ => "see that the node is on, and that the address has the port, usually 8006".into(),
            };
            let problem = error.map(|error| error.to_string());
            Finding::new(format!("the Proxmox API at {}", address.url.origin().ascii_serialization()), problem, remedy)
        };
        let mut findings = in_parallel(addresses, 8, try_one);
        if findings.iter().any(|finding| finding.fault.is_none()) {
            findings = findings.into_iter().map(Finding::tolerable).collect();
        }
        if addresses.len() == 1 && !intent.switched.is_empty() {
            let problem = "there is none, so no node can be woken once the first has failed".to_owned();
            let remedy = "list other nodes in `fallback_urls`, under [proxmox]";
            findings.push(Finding::new("a second address of the Proxmox API", Some(problem), remedy).tolerable());
        }
        findings
    }

    fn sight(&self) -> Vec<Finding> {
        let subject = "the token's sight of every guest";
        match self.resources().and_then(|resources| Export::read(&self.api, &resources)) {
            Ok(Export { hidden, .. }) if hidden.is_empty() => vec![Finding::new(subject, None, "")],
            Ok(Export { hidden, .. }) => hidden
                .iter()
                .map(|guest| Finding::new(subject, Some(format!("{} is hidden", guest.id)), guests::remedy(guest)))
                .collect(),
            Err(error) => {
                let remedy = "no node is switched off until that answers; it needs pve-manager 8.2.5 or later";
                vec![Finding::new(subject, Some(error.to_string()), remedy)]
            }
        }
    }
}

fn problem(answer: Result<bool, DriverError>, if_not: &str) -> Option<String> {
    answer.map_or_else(|error| Some(error.to_string()), |holds| (!holds).then(|| if_not.to_owned()))
}

fn grant(path: &str, right: &str) -> String {
    format!("give both the token and its user a role with {right} on /, with Propagate; a role on {path} replaces that")
}
