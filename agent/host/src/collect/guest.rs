//! Who a QEMU process is, from the command line that libvirt or Proxmox gave it.

use plimsoll_store::Identity;

/// A VM, as its process describes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QemuGuest {
    /// `qemu/100` under Proxmox, else the UUID, else the name.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) vcpus: u32,
    pub(crate) memory_gib: Option<f64>,
    /// Started as the target of a migration, so its vCPUs may not be running yet.
    pub(crate) incoming: bool,
}

impl From<&QemuGuest> for Identity {
    fn from(guest: &QemuGuest) -> Self {
        Self { id: guest.id.clone(), name: guest.name.clone(), vcpus: Some(guest.vcpus), memory_gib: guest.memory_gib }
    }
}

impl QemuGuest {
    /// None for any other process: libvirtd, swtpm and virtiofsd keep their PID files among the guests'.
    pub(super) fn from_command_line(arguments: &[String]) -> Option<Self> {
        let program = arguments.first()?.rsplit('/').next()?;
        if !program.contains("qemu") && program != "kvm" {
            return None;
        }
        let value = |flag: &str| arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
        let name = value("-name").and_then(|options| option(options, "guest", true));
        let id = value("-id").map(|number| format!("qemu/{number}"));
        let id = id.or_else(|| value("-uuid").map(str::to_ascii_lowercase)).or_else(|| name.clone())?;
        Some(Self {
            name: name.unwrap_or_else(|| id.clone()),
            id,
            vcpus: value("-smp").and_then(|smp| option(smp, "cpus", true)?.parse().ok()).unwrap_or(1).max(1),
            memory_gib: value("-m").and_then(memory_gib),
            incoming: value("-incoming").is_some(),
        })
    }
}

/// One value of QEMU's `first,key=value` lists, in which `,,` is a comma. The first may be `implied`: without its key.
fn option(options: &str, key: &str, implied: bool) -> Option<String> {
    // No argument holds a NUL, so it can stand for the escaped comma.
    let options = options.replace(",,", "\0");
    let named = options.split(',').find_map(|part| part.strip_prefix(key)?.strip_prefix('='));
    let first = options.split(',').next().filter(|first| implied && !first.is_empty() && !first.contains('='));
    named.or(first).map(|value| value.replace('\0', ","))
}

fn memory_gib(options: &str) -> Option<f64> {
    // With hot-plugged memory, the size given here is only the first part.
    if option(options, "maxmem", false).is_some() {
        return None;
    }
    let size = option(options, "size", true)?.to_ascii_uppercase();
    let number = size.trim_end_matches(char::is_alphabetic);
    let power = match &size[number.len()..] {
        "K" => -2,
        "" | "M" => -1,
        "G" => 0,
        "T" => 1,
        _ => return None,
    };
    Some(number.parse::<f64>().ok()? * 1024_f64.powi(power))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<QemuGuest> {
        QemuGuest::from_command_line(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn libvirt_guests_are_keyed_by_uuid() {
        let guest = parse(
            "/usr/libexec/qemu-kvm -name guest=a,,b=c,debug-threads=on -S -m size=4194304k \
             -smp 4,maxcpus=8,sockets=8 -uuid 5EED0000-0000-4000-8000-05542DF9BDC2 -incoming defer",
        );
        let id = "5eed0000-0000-4000-8000-05542df9bdc2".to_owned();
        assert_eq!(
            guest,
            Some(QemuGuest { id, name: "a,b=c".into(), vcpus: 4, memory_gib: Some(4.0), incoming: true })
        );
    }

    #[test]
    fn proxmox_guests_are_keyed_by_their_number() {
        let guest = parse("/usr/bin/kvm -id 100 -name web,debug-threads=on -smp 2,sockets=1,cores=2,maxcpus=2 -m 512");
        let expected =
            QemuGuest { id: "qemu/100".into(), name: "web".into(), vcpus: 2, memory_gib: Some(0.5), incoming: false };
        assert_eq!(guest, Some(expected));
    }

    #[test]
    fn hot_plugged_memory_is_unknown() {
        assert_eq!(parse("kvm -id 7 -m size=1024,slots=255,maxmem=4194304M").unwrap().memory_gib, None);
    }

    #[test]
    fn other_processes_are_no_guests() {
        for line in ["libvirtd --config x", "swtpm socket -name x", "qemu-storage-daemon --daemonize", ""] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
