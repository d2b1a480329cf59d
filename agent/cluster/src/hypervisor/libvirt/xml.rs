//! Reads libvirt's XML: a host's capabilities, and a running domain with whatever ties it to its host.

use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use crate::inventory::{Guest, Hardware, gib, one_line};

/// A running domain.
#[derive(Debug)]
pub(super) struct Domain {
    pub(super) guest: Guest,
    pub(super) cpu: GuestCpu,
    /// `kvm` or `qemu`.
    pub(super) virt_type: String,
}

/// What a guest's CPU asks of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum GuestCpu {
    /// QEMU's baseline, which every host has.
    Baseline,
    /// The host's own CPU, passed through.
    Host,
    /// A named model, as its `<cpu>` element.
    Model(String),
}

fn child<'a, 'x>(node: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    child(node, name)?.text().map(str::trim)
}

fn attribute<'a>(node: Node<'a, '_>, element: &str, name: &str) -> Option<&'a str> {
    child(node, element)?.attribute(name)
}

/// The UUID and CPU in `virsh capabilities`.
pub(super) fn capabilities(xml: &str) -> Option<Hardware> {
    let document = Document::parse(xml).ok()?;
    let host = child(document.root_element(), "host")?;
    let cpu = child(host, "cpu")?;
    let features = cpu.children().filter(|node| node.has_tag_name("feature"));
    let model: Vec<&str> = ["vendor", "model"].iter().filter_map(|part| text(cpu, part)).collect();
    Some(Hardware {
        uuid: text(host, "uuid").map(str::to_lowercase),
        cpu_model: one_line(&model.join(" ")),
        cpu_flags: features.filter_map(|feature| feature.attribute("name")).map(str::to_owned).collect(),
        ..Hardware::default()
    })
}

/// A domain from `virsh dumpxml`. Disks under `shared` are taken to be the same on every host.
pub(super) fn domain(xml: &str, shared: &[PathBuf]) -> Option<Domain> {
    let document = Document::parse(xml).ok()?;
    let root = document.root_element();
    let vcpu = child(root, "vcpu")?;
    // libvirt always writes memory in KiB.
    let kib: f64 = text(root, "memory")?.parse().ok()?;
    let guest = Guest {
        id: text(root, "uuid")?.to_lowercase(),
        name: one_line(text(root, "name")?),
        vcpus: vcpu.attribute("current").or(vcpu.text())?.trim().parse().ok()?,
        memory_gib: gib(kib * 1024.0),
        stuck: tie(root, shared).map(|reason| one_line(&reason)),
        ..Guest::default()
    };
    let cpu = match child(root, "cpu") {
        Some(cpu) if matches!(cpu.attribute("mode"), Some("host-passthrough" | "maximum")) => GuestCpu::Host,
        Some(cpu) if child(cpu, "model").is_some() => GuestCpu::Model(xml[cpu.range()].to_owned()),
        _ => GuestCpu::Baseline,
    };
    Some(Domain { guest, cpu, virt_type: root.attribute("type")?.to_owned() })
}

/// The first thing that ties a domain to its host.
fn tie(root: Node, shared: &[PathBuf]) -> Option<String> {
    if root.attribute("type") == Some("lxc") {
        return Some("it is a container".into());
    }
    if child(root, "launchSecurity").is_some() {
        return Some("its memory is encrypted for this host".into());
    }
    let cpu = child(root, "cpu");
    if cpu.and_then(|cpu| cpu.attribute("migratable")) == Some("off") {
        return Some("its CPU is marked as not migratable".into());
    }
    let pinned = child(root, "cputune").and_then(|tune| child(tune, "vcpupin")).is_some();
    if pinned || attribute(root, "vcpu", "cpuset").is_some() {
        return Some("its vCPUs are pinned to this host's CPUs".into());
    }
    child(root, "devices")?.children().find_map(|device| match (device.tag_name().name(), device.attribute("type")) {
        ("hostdev", kind) => Some(format!("it has a passed-through {} device", kind.unwrap_or("host").to_uppercase())),
        ("interface", Some("hostdev" | "vdpa")) => Some("it has a passed-through network device".into()),
        ("input", Some("passthrough" | "evdev")) => Some("it has a passed-through input device".into()),
        ("tpm", _) if attribute(device, "backend", "type") == Some("passthrough") => {
            Some("it has a passed-through TPM".into())
        }
        ("filesystem", _) => Some("it mounts a folder of this host".into()),
        ("shmem", _) => Some("it shares memory with this host".into()),
        ("disk", _) => local_disk(device, shared),
        _ => None,
    })
}

fn local_disk(disk: Node, shared: &[PathBuf]) -> Option<String> {
    if disk.attribute("type") == Some("nvme") {
        return Some("it has a passed-through NVMe disk".into());
    }
    // Backing files count too. An empty drive has no source, or one without a path, and so has a network disk.
    let sources = disk.descendants().filter(|node| node.has_tag_name("source"));
    let mut paths = sources
        .filter_map(|source| ["file", "dev", "dir", "path", "pool"].iter().find_map(|&key| source.attribute(key)));
    let path = paths.find(|path| !shared.iter().any(|folder| Path::new(path).starts_with(folder)))?;
    Some(format!("it has a local disk, {path}, which is not under libvirt.shared_storage"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(top: &str, devices: &str) -> Domain {
        let xml = format!(
            "<domain type='kvm' id='3'><name>db &amp; web</name><uuid>AB-12</uuid><memory unit='KiB'>25165824</memory>\
             <currentMemory unit='KiB'>4194304</currentMemory><vcpu current='4'>8</vcpu>{top}\
             <devices>{devices}</devices></domain>"
        );
        domain(&xml, &["/mnt/nfs".into(), "fast-pool".into()]).unwrap()
    }

    #[test]
    fn allocated_memory_and_present_vcpus_count() {
        let guest = read("", "").guest;
        assert_eq!((&*guest.id, &*guest.name, guest.vcpus, guest.memory_gib), ("ab-12", "db & web", 4, 24.0));
    }

    #[test]
    fn shared_disks_and_empty_drives_are_no_obstacle() {
        let devices = "<disk type='file'><source file='/mnt/nfs/a.qcow2'/></disk>\
                       <disk type='network'><source protocol='rbd' name='vms/a'/></disk>\
                       <disk type='volume'><source pool='fast-pool' volume='a'/></disk>\
                       <disk type='file' device='cdrom'><source index='3'/></disk><disk type='file' device='cdrom'/>\
                       <interface type='bridge'/><tpm><backend type='emulator'/></tpm>";
        assert_eq!(read("", devices).guest.stuck, None);
    }

    #[test]
    fn whatever_ties_a_vm_to_its_host_is_named() {
        for (top, devices, reason) in [
            ("", "<hostdev mode='subsystem' type='pci'/>", "passed-through PCI device"),
            ("", "<interface type='hostdev'/>", "passed-through network device"),
            ("", "<tpm><backend type='passthrough'/></tpm>", "passed-through TPM"),
            ("", "<disk type='nvme'><source type='pci'/></disk>", "NVMe"),
            ("", "<disk type='file'><source file='/mnt/nfs2/a.img'/></disk>", "local disk, /mnt/nfs2/a.img"),
            ("", "<disk type='block'><source dev='/dev/vg/a'/></disk>", "local disk, /dev/vg/a"),
            (
                "",
                "<disk><source file='/mnt/nfs/a'/><backingStore><source file='/b'/></backingStore></disk>",
                "disk, /b,",
            ),
            ("", "<filesystem type='mount'/>", "folder of this host"),
            ("<cputune><vcpupin vcpu='0' cpuset='2'/></cputune>", "", "pinned"),
            ("<cpu mode='host-passthrough' migratable='off'/>", "", "not migratable"),
            ("<launchSecurity type='sev'/>", "", "encrypted"),
        ] {
            let stuck = read(top, devices).guest.stuck.unwrap_or_default();
            assert!(stuck.contains(reason), "{top}{devices}: {stuck}");
        }
    }

    #[test]
    fn the_cpu_is_classed_by_what_it_asks_of_a_host() {
        let model = "<cpu mode='custom'><model>EPYC-Rome</model></cpu>";
        assert_eq!(read(model, "").cpu, GuestCpu::Model(model.into()));
        assert_eq!(read("<cpu mode='host-passthrough'/>", "").cpu, GuestCpu::Host);
        assert_eq!(read("<cpu><topology sockets='1'/></cpu>", "").cpu, GuestCpu::Baseline);
    }
}
