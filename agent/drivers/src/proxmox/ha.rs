//! Where Proxmox's HA manager lets a guest run, and from where it would move it back: groups on 8, rules on 9.
//! Proxmox's preconditions for a move leave out most of this, and describe only the present.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_site::{Bar, DriverError, Guest, Obstacle};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Number, ProxmoxApi};
use super::replies::{items, option, spelled};

#[derive(Debug, Default)]
pub(super) struct Ha {
    /// By guest id.
    services: BTreeMap<String, Service>,
    pub(super) together: Vec<Vec<String>>,
    pub(super) apart: Vec<Vec<String>>,
    /// An operator has switched off fencing and recovery.
    pub(super) is_disarmed: bool,
}

#[derive(Debug, Deserialize)]
struct Service {
    sid: String,
    state: Option<String>,
    group: Option<String>,
    failback: Option<Number>,
    #[serde(rename = "auto-rebalance")]
    auto_rebalance: Option<Number>,
    #[serde(skip)]
    placements: Vec<Placement>,
}

/// A group, or a rule of either kind.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Placement {
    #[serde(alias = "group")]
    rule: String,
    #[serde(rename = "type")]
    kind: String,
    nodes: String,
    resources: String,
    affinity: String,
    #[serde(alias = "restricted")]
    strict: Number,
    nofailback: Number,
    disable: Number,
}

impl Placement {
    /// The higher is preferred. There is none on a node that is forbidden.
    fn priority(&self, node: &str) -> Option<i64> {
        let mut entries = items(&self.nodes).map(|entry| entry.split_once(':').unwrap_or((entry, "0")));
        let listed = entries.find(|(name, _)| *name == node).map(|(_, priority)| priority.parse().unwrap_or(0));
        let wanted = if self.affinity == "negative" { listed.is_none().then_some(0) } else { listed };
        wanted.or((!self.strict.is_set()).then_some(-1))
    }

    fn title(&self) -> String {
        format!("the HA {} {}", if self.kind == "group" { "group" } else { "rule" }, self.rule)
    }
}

/// `vm:100` as `qemu/100`.
fn guest_id(sid: &str) -> String {
    sid.replacen("vm:", "qemu/", 1).replacen("ct:", "lxc/", 1)
}

/// Whether Proxmox's own balancer may move any guest. It needs a scheduler that weighs load, and moves only HA guests.
pub(super) fn rebalances(api: &ProxmoxApi) -> Result<bool, DriverError> {
    let scheduler = &api.get::<Value>(&["cluster", "options"], &[])?["crs"];
    let setting = |key| match scheduler.as_str() {
        Some(text) => Value::from(option(text, key)),
        None => scheduler[key].clone(),
    };
    if !Number::from(setting("ha-auto-rebalance")).is_set()
        || !["static", "dynamic"].contains(&&*spelled(&setting("ha")))
    {
        return Ok(false);
    }
    let services: Vec<Service> = api.get(&["cluster", "ha", "resources"], &[])?;
    let runs = |service: &&Service| matches!(service.state.as_deref(), None | Some("started" | "enabled"));
    Ok(services.iter().filter(runs).any(|service| service.auto_rebalance.is_none_or(Number::is_set)))
}

/// Whether a person has asked for a node's maintenance. Under `shutdown_policy=migrate`, any node that is off is shown
/// as in maintenance. Without an answer it is taken not to be, so that a node that is needed can be woken.
pub(super) fn was_asked_to_rest(api: &ProxmoxApi, node: &str) -> bool {
    let status = api.get::<Value>(&["cluster", "ha", "status", "manager_status"], &[]).unwrap_or_default();
    Number::from(status["manager_status"]["node_request"][node]["maintenance"].clone()).is_set()
}

impl Ha {
    pub(super) fn read(api: &ProxmoxApi) -> Result<Self, DriverError> {
        let services: Vec<Service> = api.get(&["cluster", "ha", "resources"], &[])?;
        // Groups are in force until every node runs 9. Around then, whichever kind is not in force says so in an error.
        let ask = |kind| match api.get_if_known::<Vec<Placement>>(&["cluster", "ha", kind]) {
            Err(error) if error.was_told("been migrated") => Ok(Vec::new()),
            answer => answer.map(Option::unwrap_or_default),
        };
        let groups = if services.iter().any(|service| service.group.is_some()) { ask("groups")? } else { Vec::new() };
        let rules = if services.is_empty() { Vec::new() } else { ask("rules")? };
        let status: Vec<Value> =
            if services.is_empty() { Vec::new() } else { api.get(&["cluster", "ha", "status", "current"], &[])? };
        let is_disarmed = status.iter().any(|entry| spelled(&entry["armed-state"]).starts_with("disarm"));
        Ok(Self { is_disarmed, ..Self::of(services, &groups, &rules) })
    }

    fn of(services: Vec<Service>, groups: &[Placement], rules: &[Placement]) -> Self {
        let mut ha = Self::default();
        for mut service in services {
            service.placements.extend(groups.iter().find(|group| Some(&group.rule) == service.group.as_ref()).cloned());
            ha.services.insert(guest_id(&service.sid), service);
        }
        for rule in rules.iter().filter(|rule| !rule.disable.is_set()) {
            let members: Vec<String> = items(&rule.resources).map(guest_id).filter(|id| ha.places(id)).collect();
            match (&*rule.kind, &*rule.affinity) {
                ("resource-affinity", "negative") => ha.apart.push(members),
                ("resource-affinity", _) => ha.together.push(members),
                _ => {
                    let bound = ha.services.iter_mut().filter(|(id, _)| members.contains(id));
                    bound.for_each(|(_, service)| service.placements.push(rule.clone()));
                }
            }
        }
        ha
    }

    fn state(&self, id: &str) -> Option<&str> {
        Some(self.services.get(id)?.state.as_deref().unwrap_or("started"))
    }

    /// Whether HA decides where the guest runs.
    pub(super) fn places(&self, id: &str) -> bool {
        self.state(id).is_some_and(|state| state != "ignored")
    }

    /// Whether HA would fence a node that left with this guest on it, even a stopped one after a clean shutdown.
    pub(super) fn fences_for(&self, id: &str) -> bool {
        self.state(id).is_some_and(|state| state != "disabled")
    }

    /// Keeps a guest from where HA would refuse it or take it back. `usable` are the nodes that HA could send it to,
    /// now or once they have been woken.
    pub(super) fn judge<'a>(
        &self,
        guest: &mut Guest,
        hosts: impl Iterator<Item = &'a String> + Clone,
        usable: &BTreeSet<&str>,
    ) {
        let Some(service) = self.services.get(&guest.id).filter(|_| self.places(&guest.id)) else { return };
        let partners = self.together.iter().filter(|group| group.contains(&guest.id)).flatten();
        if let Some(partner) = partners.into_iter().find(|id| **id != guest.id) {
            guest.hold(Obstacle::Partner(self.services[partner].sid.clone()));
        }
        for placement in &service.placements {
            let fails_back = !placement.nofailback.is_set() && service.failback.is_none_or(Number::is_set);
            let best = usable.iter().filter_map(|node| Some((placement.priority(node)?, node))).max();
            for host in hosts.clone() {
                match (placement.priority(host), best) {
                    (None, _) => guest.rule_out(host, Bar::Rule(placement.title())),
                    (Some(priority), Some((highest, home))) if fails_back && priority < highest => {
                        guest.bar(host, Bar::Preference { rule: placement.title(), home: (*home).to_owned() });
                    }
                    _ => {}
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// The nodes that a guest on `a` may not move to, and those on which it may not run.
    fn verdict(service: Value, placement: Value, usable: &str) -> (String, String) {
        let placements = [from_value::<Placement>(placement).unwrap()];
        let (groups, rules) = placements.split_at(usize::from(placements[0].kind == "group"));
        let ha = Ha::of(vec![from_value(service).unwrap()], groups, rules);
        let mut guest = Guest { id: "qemu/1".into(), host: "a".into(), ..Guest::default() };
        ha.judge(&mut guest, ["a", "b", "c", "d"].map(String::from).iter(), &usable.split(' ').collect());
        (guest.barred.into_keys().collect(), guest.cannot_restart.into_iter().collect())
    }

    #[test]
    fn priorities_failback_and_strictness_decide_as_in_the_ha_manager() {
        let rule = |nodes, more: Value| {
            let mut rule = json!({"type": "node-affinity", "rule": "r", "resources": "vm:1", "nodes": nodes});
            rule.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            rule
        };
        let (plain, all) = (json!({"sid": "vm:1"}), "a b c d");
        let grouped = json!({"sid": "vm:1", "group": "g"});
        for (service, placement, usable, barred, ruled_out) in [
            (&plain, rule("a,b", json!({})), all, "cd", ""),
            (&plain, rule("a:2,b:1", json!({"strict": 1})), all, "bcd", "cd"),
            (&plain, rule("a:2,b:1", json!({})), "b c d", "cd", ""),
            (&plain, rule("a", json!({})), "b c d", "", ""),
            (&plain, rule("a", json!({"strict": 1, "disable": 1})), all, "", ""),
            (&plain, rule("b", json!({"strict": 1, "affinity": "negative"})), all, "b", "b"),
            (&json!({"sid": "vm:1", "failback": 0}), rule("a:2,b:1", json!({})), all, "", ""),
            (&json!({"sid": "vm:1", "state": "ignored"}), rule("a", json!({"strict": 1})), all, "", ""),
            (&grouped, json!({"type": "group", "group": "g", "nodes": "a:2,b"}), all, "bcd", ""),
            (
                &grouped,
                json!({"type": "group", "group": "g", "nodes": "a:2,b", "nofailback": 1, "restricted": 1}),
                all,
                "cd",
                "cd",
            ),
        ] {
            let found = verdict(service.clone(), placement.clone(), usable);
            assert_eq!((&*found.0, &*found.1), (barred, ruled_out), "{service} {placement} {usable}");
        }
    }
}
