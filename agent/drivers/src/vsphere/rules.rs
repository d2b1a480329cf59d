//! What a cluster of vCenter is set to: DRS, vSAN, and its rules and groups.

use std::collections::BTreeMap;

use plimsoll_site::{DriverError, Obstacle, Standstill};

use super::inventory::{Esxi, Vm};
use super::properties::Object;
use super::session::Call;
use super::xml::{Element, Ref};

const AUTOMATIC: &str = "fullyAutomated";

pub(super) struct Rules(Object);

impl Rules {
    /// A host that is alone has none.
    pub(super) fn read(call: &Call, cluster: &Ref) -> Result<Self, DriverError> {
        if cluster.kind != "ClusterComputeResource" {
            return Ok(Self(Object::default()));
        }
        let rules = Self(call.read(cluster, &["name", "configurationEx"])?);
        let hidden = || {
            DriverError::refused(format!(
                "the account may not read the rules of {}: give it Read-only on that cluster",
                cluster.id
            ))
        };
        if rules.settings().exists() { Ok(rules) } else { Err(hidden()) }
    }

    pub(super) fn name(&self) -> String {
        self.0.name()
    }

    fn settings(&self) -> &Element {
        self.0.get("configurationEx")
    }

    fn has_drs(&self) -> bool {
        self.settings().at("drsConfig.enabled").is_true()
    }

    pub(super) fn has_vsan(&self) -> bool {
        self.settings().at("vsanConfigInfo.enabled").is_true()
    }

    pub(super) fn standstill(&self) -> Option<Standstill> {
        let is_automatic =
            self.has_drs() && matches!(&*self.settings().at("drsConfig.defaultVmBehavior").text, AUTOMATIC | "");
        is_automatic.then(|| Standstill::OwnBalancer(format!("{}'s automatic DRS", self.name())))
    }

    /// DRS may be automatic for one VM alone.
    pub(super) fn obstacle(&self, vm: &Vm) -> Option<Obstacle> {
        let own = self.settings().all("drsVmConfig").find(|it| it.at("key").reference() == vm.0.reference)?;
        let is_automatic = self.has_drs() && own.at("enabled").is_true() && own.at("behavior").text == AUTOMATIC;
        (is_automatic && self.standstill().is_none()).then(|| Obstacle::Tied("DRS moves it by itself".into()))
    }

    fn enabled<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Element> {
        self.settings().all("rule").filter(move |rule| rule.kind == kind && rule.at("enabled").is_true())
    }

    /// The ids of the VMs in each rule of one kind.
    pub(super) fn groups(&self, kind: &str, ids: &BTreeMap<Ref, String>) -> Vec<Vec<String>> {
        let members =
            |rule: &Element| Vec::from_iter(rule.all("vm").filter_map(|vm| ids.get(&vm.reference()).cloned()));
        self.enabled(kind).map(members).filter(|members| members.len() > 1).collect()
    }

    /// The rule that keeps a VM off a host, and whether HA obeys it too. A "should" is obeyed as well: it may stand
    /// for a licence.
    pub(super) fn forbids(&self, vm: &Vm, host: &Esxi) -> Option<(String, bool)> {
        let holds = |name: &Element, member: &Ref| {
            let mut groups =
                self.settings().all("group").filter(|group| name.exists() && group.at("name").text == name.text);
            groups.any(|group| group.children.iter().any(|it| it.reference() == *member))
        };
        let forbids = |rule: &&Element| {
            let only_on = rule.at("affineHostGroupName");
            let not_on = rule.at("antiAffineHostGroupName");
            let host = &host.0.reference;
            holds(rule.at("vmGroupName"), &vm.0.reference)
                && (only_on.exists() && !holds(only_on, host) || holds(not_on, host))
        };
        let rule =
            self.enabled("ClusterVmHostRuleInfo").filter(forbids).max_by_key(|rule| rule.at("mandatory").is_true())?;
        Some((format!("the DRS rule {}", rule.at("name").title()), rule.at("mandatory").is_true()))
    }
}
