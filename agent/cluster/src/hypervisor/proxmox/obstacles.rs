//! Why a Proxmox guest cannot move, at all or to some node.
//! Proxmox's own preconditions leave out the CPU, so that is judged here.

use serde_json::Value;

use super::api::{Config, Preconditions, Resource};
use crate::inventory::{Guest, Hardware, gib, one_line};

/// CPU types that any server of one vendor provides.
const BASELINES: [&str; 6] = ["kvm32", "kvm64", "qemu32", "qemu64", "x86-64-v2", "x86-64-v2-AES"];

impl Resource {
    /// Whether it needs its node: a stopped guest does while it is backed up, cloned or about to start.
    pub(super) fn occupies(&self) -> bool {
        let at_rest = self.status == "stopped" || self.template.is_set();
        let wanted =
            self.hastate.as_deref().is_some_and(|ha| !["stopped", "disabled", "ignored", "error"].contains(&ha));
        !at_rest || wanted || self.lock.as_deref().is_some_and(|lock| lock != "suspended")
    }

    pub(super) fn is_migrating(&self) -> bool {
        let ha = self.hastate.as_deref().or(self.ha["state"].as_str());
        self.lock.as_deref() == Some("migrate") || matches!(ha, Some("migrate" | "relocate"))
    }

    pub(super) fn label(&self) -> String {
        self.name.as_deref().map_or_else(|| self.vmid.0.to_string(), one_line)
    }

    /// The guest, with the obstacles that the cluster's list shows.
    pub(super) fn guest(&self) -> Guest {
        let stuck = if self.kind == "lxc" {
            Some("it is a container, which cannot move without a restart".into())
        } else if self.is_migrating() {
            Some("it is migrating".into())
        } else if let Some(lock) = &self.lock {
            Some(format!("it is locked ({lock})"))
        } else if self.status != "running" {
            Some(format!("its status is {:?}", self.status))
        } else {
            let unsettled = self.hastate.as_deref().filter(|ha| !["started", "ignored"].contains(ha));
            unsettled.map(|ha| format!("its HA state is {ha}"))
        };
        Guest {
            id: self.id.clone(),
            name: self.label(),
            host: self.node.clone(),
            vcpus: (self.maxcpu.0.ceil() as u32).max(1),
            memory_gib: gib(self.maxmem.0),
            migrating: self.is_migrating(),
            stuck: stuck.as_deref().map(one_line),
            ..Guest::default()
        }
    }
}

/// Why the VM cannot move at all.
pub(super) fn tie(config: &Config, found: &Preconditions) -> Option<String> {
    let mut devices =
        found.local_resources.iter().chain(&found.mapped_resources).chain(found.mapped_resource_info.keys());
    let reason = if let Some(lock) = &config.lock {
        format!("it is locked ({lock})")
    } else if let Some(device) = devices.next() {
        format!("it has a passed-through device, {device}")
    } else if let Some(disk) = found.local_disks.first() {
        format!("it has a local disk, {}", disk.volid)
    } else if config.affinity.is_some() {
        "its vCPUs are pinned to this host's CPUs".into()
    } else {
        format!("an HA rule would move {} with it", found.dependent_ha_resources.first()?)
    };
    Some(one_line(&reason))
}

/// Why the VM cannot move from a host like `source` to the node `name`.
pub(super) fn bar(
    config: &Config,
    found: &Preconditions,
    source: &Hardware,
    (name, target): (&str, &Hardware),
) -> Option<String> {
    let objections = found.not_allowed_nodes.get(name).into_iter().flatten();
    let objection = objections.filter_map(|(kind, items)| Some((kind, items.as_array()?.first()?))).next();
    if let Some((kind, item)) = objection {
        let item = item.as_str().or_else(|| item.get("sid").and_then(Value::as_str)).unwrap_or_default();
        return Some(one_line(&format!("{}: {item}", kind.replace(['_', '-'], " "))));
    }
    // Older releases leave the list empty for a running VM.
    if !found.allowed_nodes.is_empty() && !found.allowed_nodes.iter().any(|node| node == name) {
        return Some("Proxmox does not allow it".into());
    }
    (!cpu_fits(config, source, target)).then(|| format!("another CPU model ({})", target.cpu_model))
}

fn cpu_fits(config: &Config, source: &Hardware, target: &Hardware) -> bool {
    let mut settings = config.cpu.as_deref().unwrap_or_default().split(',');
    let named = settings.find_map(|part| part.strip_prefix("cputype=").or((!part.contains('=')).then_some(part)));
    let same_model = source.cpu_model == target.cpu_model;
    let same_vendor = source.cpu_model.contains("AMD") == target.cpu_model.contains("AMD");
    match named.filter(|name| !name.is_empty()).unwrap_or("kvm64") {
        "host" | "max" => same_model,
        name if BASELINES.contains(&name) => same_vendor,
        _ => same_model || same_vendor && !source.cpu_flags.is_empty() && source.cpu_flags.is_subset(&target.cpu_flags),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn cpu(model: &str, flags: &str) -> Hardware {
        Hardware {
            cpu_model: model.into(),
            cpu_flags: flags.split(' ').map(Into::into).collect(),
            ..Hardware::default()
        }
    }

    #[test]
    fn a_cpu_type_decides_which_nodes_will_do() {
        let source = cpu("Intel(R) Xeon(R) Gold 6130", "sse avx2");
        let targets = [
            source.clone(),
            cpu("Intel(R) Xeon(R) Gold 6330", "sse avx2 sha"),
            cpu("Intel(R) Xeon(R) E5-2650", "sse"),
            cpu("AMD EPYC 7302", "sse avx2 sha"),
        ];
        for (setting, expected) in [
            (json!({"cpu": "host,flags=+aes"}), [true, false, false, false]),
            (json!({"cpu": "hidden=1,cputype=Skylake-Server"}), [true, true, false, false]),
            (json!({"cpu": "x86-64-v2-AES"}), [true, true, true, false]),
            (json!({}), [true, true, true, false]),
        ] {
            let config = from_value(setting.clone()).unwrap();
            assert_eq!(targets.each_ref().map(|target| cpu_fits(&config, &source, target)), expected, "{setting}");
        }
    }

    #[test]
    fn a_stopped_guest_occupies_its_node_only_while_it_is_worked_on() {
        let occupies = |fields| from_value::<Resource>(fields).unwrap().occupies();
        assert!(!occupies(json!({"status": "stopped"})));
        assert!(!occupies(json!({"status": "unknown", "template": 1})));
        assert!(occupies(json!({"status": "stopped", "lock": "backup"})));
        assert!(occupies(json!({"status": "stopped", "hastate": "started"})));
        assert!(occupies(json!({})));
    }
}
