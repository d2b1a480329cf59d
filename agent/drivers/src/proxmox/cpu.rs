//! Whether a node's CPU will do for a VM. Proxmox's own preconditions leave the CPU out.
//! Flags are spelled as in `/proc/cpuinfo`.

use plimsoll_site::{Bar, Guest, Hardware};

use super::replies::{main_option, option};

/// What each of Proxmox's own types adds to the one before (CPUConfig.pm).
const LEVELS: &[(&str, &str)] = &[
    ("kvm32", ""),
    ("qemu32", ""),
    ("kvm64", ""),
    ("qemu64", ""),
    ("x86-64-v2", "popcnt pni sse4_1 sse4_2 ssse3"),
    ("x86-64-v2-AES", "aes"),
    ("x86-64-v3", "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"),
    ("x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"),
];

/// The same for QEMU's named models, after libvirt's CPU map. A name stands for all its versions.
const INTEL: &[(&str, &str)] = &[
    ("Conroe", "pni ssse3"),
    ("Penryn", "sse4_1 cx16"),
    ("Nehalem", "sse4_2 popcnt"),
    ("Westmere", "aes pclmulqdq"),
    ("SandyBridge", "avx rdtscp xsave xsaveopt"),
    ("IvyBridge", "erms f16c fsgsbase rdrand smep"),
    ("Haswell", "abm avx2 bmi1 bmi2 fma invpcid movbe pcid hle rtm"),
    ("Broadwell", "3dnowprefetch adx rdseed smap"),
    ("Skylake-Client", "xgetbv1 xsavec xsaves"),
    ("Skylake-Server", "avx512f avx512bw avx512cd avx512dq avx512vl clflushopt clwb pdpe1gb pku"),
    ("Cascadelake-Server", "avx512_vnni ssbd arch_capabilities ibrs ibrs_enhanced"),
    ("Cooperlake", "avx512_bf16 stibp"),
    (
        "Icelake-Server",
        "avx512vbmi avx512_vbmi2 avx512_bitalg avx512_vpopcntdq avx512ifma fsrm gfni la57 rdpid sha_ni umip vaes \
         vpclmulqdq wbnoinvd",
    ),
];
const AMD: &[(&str, &str)] = &[
    (
        "EPYC",
        "3dnowprefetch abm adx aes avx avx2 bmi1 bmi2 clflushopt clzero f16c fma fsgsbase movbe pclmulqdq pdpe1gb \
         perfctr_core pni popcnt rdrand rdseed rdtscp sha_ni smap smep sse4_1 sse4_2 sse4a ssse3 xsave xsavec xsaveerptr \
         xsaveopt xsaves",
    ),
    ("EPYC-Rome", "clwb ibpb ibrs rdpid stibp umip wbnoinvd"),
    ("EPYC-Milan", "erms fsrm invpcid pcid pku ssbd vaes vpclmulqdq"),
];
/// Flags that firmware or microcode can take from one of two CPUs of the same model.
const SWITCHABLE: [&str; 8] = ["aes", "hle", "rtm", "vmx", "svm", "md_clear", "ssbd", "ibrs"];

/// The flags of the entry called `name` and of all before it.
fn up_to(table: &'static [(&str, &str)], name: &str) -> Option<Vec<&'static str>> {
    let last = table.iter().position(|(entry, _)| *entry == name)?;
    Some(table[..=last].iter().flat_map(|(_, flags)| flags.split_whitespace()).collect())
}

fn flags_of_model(model: &str) -> Option<Vec<&'static str>> {
    let is_version = |part: &&str| part.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    let parts = model.split('-').filter(|part| !is_version(part) && !["noTSX", "IBRS", "IBPB"].contains(part));
    let family = parts.collect::<Vec<_>>().join("-");
    let mut flags = up_to(INTEL, &family).or_else(|| up_to(AMD, &family))?;
    flags.retain(|flag| !(model.contains("noTSX") && ["hle", "rtm"].contains(flag)));
    flags.extend(["ibrs", "ibpb"].into_iter().filter(|_| model.contains("-IB") || model.contains("-v")));
    Some(flags)
}

/// Keeps a VM whose `cpu` is `setting` from the node `host`, if it must.
pub(super) fn judge(guest: &mut Guest, setting: &str, source: &Hardware, (host, target): (&str, &Hardware)) {
    let model = main_option(setting, "cputype").unwrap_or("kvm64");
    let is_host = matches!(model, "host" | "max");
    let same_model = source.cpu_model == target.cpu_model;
    let level = up_to(LEVELS, model);
    let named = flags_of_model(model);

    let changes = option(setting, "flags").unwrap_or_default().replace("nested-virt", "vmx;+svm");
    let added: Vec<String> =
        changes.split(';').filter_map(|flag| Some(flag.strip_prefix('+')?.replace('-', "_"))).collect();
    let implied = match (&level, &named) {
        (Some(_), _) => Vec::new(),
        (_, Some(flags)) => flags.clone(),
        _ if same_model => SWITCHABLE.to_vec(),
        // Nothing is known of a custom or newer model, but that the source provides it.
        _ => source.cpu_flags.iter().map(String::as_str).collect(),
    };
    // The VM runs, so it does without whatever its source lacks.
    let in_use = implied.into_iter().chain(added.iter().map(String::as_str));
    let in_use = in_use.filter(|flag| source.cpu_flags.contains(*flag));
    let of_level = level.iter().flatten().copied().filter(|_| !same_model);
    let lacking = of_level.chain(in_use).find(|flag| !target.cpu_flags.contains(*flag));

    let other = Bar::OtherCpu(target.cpu_model.clone());
    let same_vendor = source.cpu_model.contains("AMD") == target.cpu_model.contains("AMD");
    let cannot_tell = level.is_none() && source.cpu_flags.is_empty();
    match lacking {
        _ if is_host && !same_model => guest.bar(host, other),
        Some(flag) if is_host => guest.bar(host, Bar::CpuLacks { flag: flag.into(), cpu_type: None }),
        Some(flag) => guest.rule_out(host, Bar::CpuLacks { flag: flag.into(), cpu_type: Some(model.into()) }),
        None if !same_model && (cannot_tell || !same_vendor) => guest.bar(host, other),
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpu(model: &str, flags: &[&str], more: &str) -> Hardware {
        let cpu_flags = flags.iter().copied().chain(more.split_whitespace()).map(Into::into).collect();
        Hardware { cpu_model: model.into(), cpu_flags, ..Hardware::default() }
    }

    #[test]
    fn a_cpu_type_needs_its_own_flags_and_not_all_of_its_sources() {
        let [v2, v3, v4] = ["x86-64-v2-AES", "x86-64-v3", "x86-64-v4"].map(|level| up_to(LEVELS, level).unwrap());
        assert_eq!(v3.len(), 15);
        let source = cpu("Intel Gold 6330", &v4, "sha_ni hle mpx pdpe1gb");
        let targets = [
            source.clone(),
            cpu("Intel Gold 6330", &v4, "sha_ni mpx pdpe1gb"),
            cpu("Intel Gold 6130", &v4, "hle pdpe1gb"),
            cpu("Intel E5-2680 v4", &v3, "hle"),
            cpu("Intel E5-2650", &v2, ""),
            cpu("AMD EPYC 7302", &v3, "sha_ni"),
        ];
        // It may move (M), only be started there (s), or neither (-).
        for (setting, expected) in [
            ("host,flags=+aes", "Msssss"),
            ("x86-64-v4", "MMM---"),
            ("x86-64-v3", "MMMM-s"),
            ("x86-64-v3,flags=+pdpe1gb;-aes", "MMM---"),
            ("hidden=1,cputype=Skylake-Server-noTSX-IBRS", "MMM---"),
            ("Broadwell", "M-MM--"),
            ("Icelake-Server-noTSX", "MM----"),
            ("custom-ours", "M-----"),
            ("x86-64-v2-AES", "MMMMMs"),
            ("", "MMMMMs"),
        ] {
            let verdict = |target| {
                let mut guest = Guest::default();
                judge(&mut guest, setting, &source, ("b", target));
                ['M', 's', '-'][guest.barred.len() + guest.cannot_restart.len()]
            };
            assert_eq!(targets.iter().map(verdict).collect::<String>(), expected, "{setting}");
        }
    }
}
