//! Reads libvirt's XML: a host's capabilities, and a running domain with whatever ties it to its host.

use std::path::{Path, PathBuf};

use plimsoll_data::cluster::GuestKind;
use plimsoll_site::{Facility, Guest, Hardware, Need, Obstacle, Offers, gib, one_line};
use roxmltree::{Document, Node};

/// A domain.
#[derive(Clone, Debug)]
pub(super) struct Domain {
    pub(super) guest: Guest,
    pub(super) cpu: GuestCpu,
    /// `kvm` or `qemu`.
    pub(super) virt_type: String,
    pub(super) needs: Vec<Need>,
    /// Whether it uses something that only its host has, and so could not be started on another.
    pub(super) is_rooted: bool,
    /// The disks that could be copied to another host.
    pub(super) local_disks: Vec<LocalDisk>,
    /// The files and devices behind all its disks.
    pub(super) paths: Vec<String>,
    /// The servers of its network disks.
    pub(super) servers: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct LocalDisk {
    /// Such as `vda`.
    pub(super) device: String,
    pub(super) path: String,
    pub(super) gib: Option<f64>,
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

pub(super) fn child<'a, 'x>(node: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    node.children().find(|child| child.has_tag_name(name))
}

pub(super) fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    child(node, name)?.text().map(str::trim)
}

pub(super) fn attribute<'a>(node: Node<'a, '_>, element: &str, name: &str) -> Option<&'a str> {
    child(node, element)?.attribute(name)
}

/// Every element of this name below `node`.
pub(super) fn all<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |node| node.has_tag_name(name))
}

/// The UUID, the CPU and what can be emulated, in `virsh capabilities`.
pub(super) fn capabilities(xml: &str) -> Option<Hardware> {
    let document = Document::parse(xml).ok()?;
    let host = child(document.root_element(), "host")?;
    let cpu = child(host, "cpu")?;
    let model: Vec<&str> = ["vendor", "model"].iter().filter_map(|part| text(cpu, part)).collect();
    let guests = || all(document.root_element(), "guest").filter_map(|guest| child(guest, "arch"));
    let native = || guests().filter(|arch| arch.attribute("name") == text(cpu, "arch"));
    let mut offers = Offers::default();
    let mut offer = |facility, names: Vec<Option<&str>>| {
        offers.name(facility, Ok::<_, String>(names.into_iter().flatten().map(str::to_owned)));
    };
    offer(Facility::Machine, native().flat_map(|arch| all(arch, "machine")).map(|machine| machine.text()).collect());
    offer(Facility::Emulator, guests().flat_map(|arch| all(arch, "emulator")).map(|path| path.text()).collect());
    offer(
        Facility::Accelerator,
        native().flat_map(|arch| all(arch, "domain")).map(|kind| kind.attribute("type")).collect(),
    );
    offer(Facility::SecurityDriver, all(host, "secmodel").map(|driver| text(driver, "model")).collect());
    Some(Hardware {
        uuid: text(host, "uuid").map(str::to_lowercase),
        cpu_model: one_line(&model.join(" ")),
        cpu_flags: all(cpu, "feature").filter_map(|feature| feature.attribute("name")).map(str::to_owned).collect(),
        offers,
        ..Hardware::default()
    })
}

/// A domain from `virsh dumpxml`. Disks under `shared` are taken to be the same on every host.
pub(super) fn domain(xml: &str, shared: &[PathBuf]) -> Option<Domain> {
    let document = Document::parse(xml).ok()?;
    let root = document.root_element();
    let (vcpu, devices) = (child(root, "vcpu")?, child(root, "devices")?);
    // libvirt always writes memory in KiB.
    let memory_gib = gib(text(root, "memory")?.parse::<f64>().ok()? * 1024.0);
    let disks = || all(devices, "disk");
    let (copyable, fixed): (Vec<_>, Vec<_>) = disks()
        .filter_map(|disk| Some((disk, sources(disk).find(|path| !is_under(path, shared))?)))
        .partition(|(disk, _)| is_copyable(*disk));
    let is_unshared = |(_, path): &(Node, &str)| unshared(path);
    let root_cause = devices.children().find_map(own_device).or_else(|| fixed.first().map(is_unshared));
    let local_disk = |(disk, path): (Node, &str)| {
        Some(LocalDisk { device: attribute(disk, "target", "dev")?.to_owned(), path: path.to_owned(), gib: None })
    };
    let cpu = match child(root, "cpu") {
        Some(cpu) if matches!(cpu.attribute("mode"), Some("host-passthrough" | "maximum")) => GuestCpu::Host,
        Some(cpu) if child(cpu, "model").is_some() => GuestCpu::Model(xml[cpu.range()].to_owned()),
        _ => GuestCpu::Baseline,
    };
    Some(Domain {
        is_rooted: root_cause.is_some() || !copyable.is_empty(),
        guest: Guest {
            id: text(root, "uuid")?.to_lowercase(),
            name: one_line(text(root, "name")?),
            vcpus: vcpu.attribute("current").or(vcpu.text())?.trim().parse().ok()?,
            memory_gib,
            stuck: hindrance(root).or(root_cause),
            kind: if root.attribute("type") == Some("lxc") { GuestKind::Container } else { GuestKind::Vm },
            ..Guest::default()
        },
        cpu,
        virt_type: root.attribute("type")?.to_owned(),
        needs: needs(root, devices, memory_gib),
        local_disks: copyable.into_iter().map(local_disk).collect::<Option<_>>()?,
        paths: disks().flat_map(sources).map(str::to_owned).collect(),
        servers: disks()
            .flat_map(|disk| all(disk, "host"))
            .filter_map(|host| host.attribute("name"))
            .map(one_line)
            .collect(),
    })
}

/// The obstacle of a disk that other hosts cannot reach.
pub(super) fn unshared(path: &str) -> Obstacle {
    Obstacle::Unshared { path: one_line(path), key: "libvirt.shared_storage".into() }
}

/// What rules out a live move, though not a start elsewhere.
fn hindrance(root: Node) -> Option<Obstacle> {
    let cpu = child(root, "cpu");
    let pinned = child(root, "cputune").and_then(|tune| child(tune, "vcpupin")).is_some();
    let is_tsc =
        |feature: Node| feature.attribute("name") == Some("invtsc") && feature.attribute("policy") != Some("disable");
    let has_fixed_clock = all(root, "timer").any(|timer| timer.has_attribute("frequency"));
    Some(if root.attribute("type") == Some("lxc") {
        Obstacle::Container
    } else if child(root, "launchSecurity").is_some() {
        Obstacle::Encrypted
    } else if cpu.and_then(|cpu| cpu.attribute("migratable")) == Some("off") {
        Obstacle::FixedCpu
    } else if cpu.is_some_and(|cpu| all(cpu, "feature").any(is_tsc)) && !has_fixed_clock {
        Obstacle::FixedClock
    } else if pinned || attribute(root, "vcpu", "cpuset").is_some() {
        Obstacle::PinnedCpus
    } else if child(root, "numatune").is_some_and(|tune| tune.children().any(|rule| rule.has_attribute("nodeset"))) {
        Obstacle::PinnedMemory
    } else {
        all(child(root, "devices")?, "mirror").next().map(|_| Obstacle::Job("mirroring a disk".into()))?
    })
}

/// A device that only this host has.
fn own_device(device: Node) -> Option<Obstacle> {
    let what = match (device.tag_name().name(), device.attribute("type")) {
        ("hostdev", kind) => &format!("{} device", kind.unwrap_or("host").to_uppercase()),
        ("interface", Some("hostdev" | "vdpa")) => "network device",
        ("input", Some("passthrough" | "evdev")) => "input device",
        ("serial" | "parallel", Some("dev")) => "port",
        ("tpm", _) if attribute(device, "backend", "type") == Some("passthrough") => "TPM",
        ("disk", Some("nvme")) => "NVMe disk",
        ("filesystem", _) => return Some(Obstacle::HostFolder),
        ("shmem", _) => return Some(Obstacle::SharedMemory),
        _ => return None,
    };
    Some(Obstacle::Device(one_line(what)))
}

/// Backing files count too. An empty drive has no source, or one without a path, and so has a network disk.
fn sources<'a>(disk: Node<'a, '_>) -> impl Iterator<Item = &'a str> {
    all(disk, "source")
        .filter_map(|source| ["file", "dev", "dir", "path", "pool"].iter().find_map(|&key| source.attribute(key)))
}

fn is_under(path: &str, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| Path::new(path).starts_with(folder))
}

/// libvirt copies only disks that one guest writes to, and makes only plain files for them on the target.
fn is_copyable(disk: Node) -> bool {
    let is_plain = disk.attribute("type") == Some("file") && all(disk, "source").count() == 1;
    is_plain && ["readonly", "shareable", "transient"].iter().all(|mark| child(disk, mark).is_none())
}

/// What it names that another host must have too.
fn needs(root: Node, devices: Node, memory_gib: f64) -> Vec<Need> {
    let mut named = vec![
        (Facility::Accelerator, root.attribute("type")),
        (Facility::Machine, child(root, "os").and_then(|os| attribute(os, "type", "machine"))),
        (Facility::Emulator, text(devices, "emulator")),
    ];
    let labels =
        root.children().filter(|label| label.has_tag_name("seclabel") && label.attribute("type") != Some("none"));
    named.extend(labels.map(|label| (Facility::SecurityDriver, label.attribute("model"))));
    for card in all(devices, "interface") {
        let source = |key| attribute(card, "source", key);
        // A card on a libvirt network also shows the bridge that the network has on this host.
        named.push(match source("network") {
            Some(network) => (Facility::Network, Some(network)),
            None => (Facility::Bridge, source("bridge").or(source("dev"))),
        });
        named.push((Facility::Filter, attribute(card, "filterref", "filter")));
    }
    named.extend(all(devices, "secret").map(|secret| (Facility::Secret, secret.attribute("uuid"))));
    named.extend(all(devices, "encryption").map(|tpm| (Facility::Secret, tpm.attribute("secret"))));
    named.extend(all(devices, "source").map(|source| (Facility::Storage, source.attribute("pool"))));
    let mut needs: Vec<Need> =
        named.into_iter().filter_map(|(facility, name)| Some(Need::new(facility, name?))).collect();
    if let Some(pages) = child(root, "memoryBacking").and_then(|backing| child(backing, "hugepages")) {
        let size = attribute(pages, "page", "size").unwrap_or("2048");
        needs.push(Need { gib: memory_gib, ..Need::new(Facility::HugePages, format!("{size} KiB")) });
    }
    needs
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
            ("", "<disk type='file'><source file='/mnt/nfs2/a.iso'/><readonly/></disk>", "disk, /mnt/nfs2/a.iso"),
            (
                "",
                "<disk type='network'><source protocol='rbd'/><mirror job='copy'/></disk>",
                "a job (mirroring a disk)",
            ),
            ("", "<serial type='dev'/>", "passed-through port"),
            ("<numatune><memory mode='strict' nodeset='1'/></numatune>", "", "NUMA"),
            ("<cpu><feature policy='require' name='invtsc'/></cpu>", "", "invtsc"),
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
            let stuck = read(top, devices).guest.stuck.unwrap().to_string();
            assert!(stuck.contains(reason), "{top}{devices}: {stuck}");
        }
    }

    #[test]
    fn what_it_names_is_needed_of_its_next_host() {
        let top = "<os><type machine='pc-q35-8.2'>hvm</type></os><seclabel type='dynamic' model='apparmor'/>\
                   <memoryBacking><hugepages><page size='1048576' unit='KiB'/></hugepages></memoryBacking>";
        let devices = "<interface type='bridge'><source bridge='br7'/><filterref filter='clean'/></interface>\
                       <interface type='bridge'><source network='dmz' bridge='virbr1'/></interface>\
                       <interface type='direct'><source dev='eno2'/></interface>\
                       <disk type='network'><auth><secret uuid='ab'/></auth><source><host name='h3'/></source></disk>\
                       <disk type='volume'><source pool='fast-pool' volume='a'/></disk>\
                       <disk type='file'><source file='/srv/a.img'/><backingStore/><target dev='vdb'/></disk>";
        let domain = read(top, devices);
        let names: Vec<&str> = domain.needs.iter().map(|need| &*need.name).collect();
        assert_eq!(
            names,
            ["kvm", "pc-q35-8.2", "apparmor", "br7", "clean", "dmz", "eno2", "ab", "fast-pool", "1048576 KiB"]
        );
        assert_eq!((domain.needs[9].gib, domain.servers, domain.guest.stuck), (24.0, vec!["h3".to_owned()], None));
        assert_eq!((&*domain.local_disks[0].device, domain.is_rooted), ("vdb", true));
    }

    #[test]
    fn the_cpu_is_classed_by_what_it_asks_of_a_host() {
        let model = "<cpu mode='custom'><model>EPYC-Rome</model></cpu>";
        assert_eq!(read(model, "").cpu, GuestCpu::Model(model.into()));
        assert_eq!(read("<cpu mode='host-passthrough'/>", "").cpu, GuestCpu::Host);
        assert_eq!(read("<cpu><topology sockets='1'/></cpu>", "").cpu, GuestCpu::Baseline);
    }
}
