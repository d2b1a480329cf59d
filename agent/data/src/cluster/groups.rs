//! The rules about sets of VMs, such as `[[affinity]]` and `[[host_rule]]`, and how they select their VMs.

use serde::{Deserialize, Serialize};

use super::{Cluster, VmSpec, is_default};
use crate::{Directory, folded, some_of, suggestion};

/// One rule about some VMs. A VM belongs to it if any of `vms`, `patterns`, `tags` or `pools` selects it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// What a plan calls the rule.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Ids or names.
    pub vms: Vec<String>,
    /// Names in which `*` stands for any text and `?` for one character.
    #[serde(skip_serializing_if = "is_default")]
    pub patterns: Vec<String>,
    /// Tags, of the hypervisor or of a `[[vm]]`.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// Pools, each with the pools inside it.
    #[serde(skip_serializing_if = "is_default")]
    pub pools: Vec<String>,
    /// `[[anti_affinity]]`: a wish, which never keeps a host on or stops a move that is needed.
    #[serde(skip_serializing_if = "is_default")]
    pub soft: bool,
    /// `[[anti_affinity]]`: what no two of the VMs share.
    #[serde(skip_serializing_if = "is_default")]
    pub by: Domain,
    /// `[[host_rule]]`: the only hosts that the VMs may run on.
    #[serde(skip_serializing_if = "is_default")]
    pub only_on: Vec<String>,
    /// `[[host_rule]]`: hosts that the VMs may not run on.
    #[serde(skip_serializing_if = "is_default")]
    pub not_on: Vec<String>,
}

/// What fails as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    /// A host.
    #[default]
    Host,
    /// The hosts that have the same `rack`.
    Rack,
}

impl Group {
    /// The positions of its VMs among `vms`, in order. `directory` is theirs, and `listed` are the cluster file's
    /// own, through which a rule may know a VM by another name.
    pub fn select(&self, vms: &[VmSpec], directory: &Directory, listed: &[VmSpec]) -> Vec<usize> {
        let named = self.vms.iter().flat_map(|word| Self::meant_by(word, directory, listed));
        let mut members: Vec<usize> = named.copied().collect();
        if self.describes_vms() {
            members.extend((0..vms.len()).filter(|&vm| self.describes(&vms[vm])));
        }
        members.sort_unstable();
        members.dedup();
        members
    }

    /// The VMs of `directory` that one entry of `vms` means.
    pub fn meant_by<'a>(word: &str, directory: &'a Directory, listed: &[VmSpec]) -> &'a [usize] {
        let alias = || listed.iter().find(|spec| spec.id() == word || spec.name == word);
        match directory.find(word) {
            [] => alias().map_or(&[], |spec| directory.governed(spec.id(), &spec.name)),
            found => found,
        }
    }

    /// What a message calls it.
    pub fn title(&self) -> String {
        let selectors = self.tags.iter().chain(&self.pools).chain(&self.patterns).chain(&self.vms).map(String::as_str);
        let nameless = || format!("the rule for {}", some_of(selectors).unwrap_or_default());
        self.name.as_ref().map_or_else(nameless, |name| format!("the rule {name:?}"))
    }

    /// Whether it selects by anything but ids and names.
    pub fn describes_vms(&self) -> bool {
        !(self.patterns.is_empty() && self.tags.is_empty() && self.pools.is_empty())
    }

    fn describes(&self, vm: &VmSpec) -> bool {
        let name: Vec<char> = folded(&vm.name).chars().collect();
        let is_in = |pool: &String| {
            vm.pool.as_ref().is_some_and(|own| folded(&format!("{own}/")).starts_with(&folded(&format!("{pool}/"))))
        };
        self.patterns.iter().any(|pattern| fits(&folded(pattern), &name))
            || self.tags.iter().any(|tag| vm.tags.iter().any(|own| folded(own) == folded(tag)))
            || self.pools.iter().any(is_in)
    }

    /// Whether a `[[host_rule]]` lets its VMs run on a host.
    pub fn admits(&self, host: &str) -> bool {
        let lists = |hosts: &[String]| hosts.iter().any(|listed| listed == host);
        (self.only_on.is_empty() || lists(&self.only_on)) && !lists(&self.not_on)
    }
}

/// Whether a name fits a pattern. `ends[i]` says that the pattern so far can cover the name's first `i` characters.
fn fits(pattern: &str, name: &[char]) -> bool {
    let mut ends: Vec<bool> = (0..=name.len()).map(|end| end == 0).collect();
    for sign in pattern.chars() {
        if sign == '*' {
            (1..ends.len()).for_each(|end| ends[end] |= ends[end - 1]);
        } else {
            (1..ends.len()).rev().for_each(|end| ends[end] = ends[end - 1] && (sign == '?' || sign == name[end - 1]));
            ends[0] = false;
        }
    }
    ends[name.len()]
}

impl Cluster {
    /// Every rule about some VMs.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.affinity.iter().chain(&self.anti_affinity).chain(&self.host_rules).chain(&self.may_restart)
    }

    /// The same, to change.
    pub fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.affinity.iter_mut().chain(&mut self.anti_affinity).chain(&mut self.host_rules).chain(&mut self.may_restart)
    }
}

/// Checks that each rule has only the keys of its kind, and names hosts and VMs that exist.
pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    let names_hosts = |group: &Group| !(group.only_on.is_empty() && group.not_on.is_empty());
    if cluster.affinity.iter().chain(&cluster.anti_affinity).chain(&cluster.may_restart).any(names_hosts) {
        return Err("`only_on` and `not_on` belong in a [[host_rule]]".into());
    }
    if !cluster.host_rules.iter().all(names_hosts) {
        return Err("a [[host_rule]] needs `only_on` or `not_on`".into());
    }
    let mut others = cluster.affinity.iter().chain(&cluster.host_rules).chain(&cluster.may_restart);
    if others.any(|group| group.soft || group.by != Domain::Host) {
        return Err("`soft` and `by` belong in an [[anti_affinity]]".into());
    }
    let mut hosts = cluster.host_rules.iter().flat_map(|rule| rule.only_on.iter().chain(&rule.not_on));
    if let Some(host) = hosts.find(|host| cluster.host(host).is_none()) {
        let hint = suggestion(host, cluster.hosts.iter().map(|host| host.name.as_str()));
        return Err(format!("a [[host_rule]] names {host:?}, which is not a [[host]]{hint}"));
    }
    if cluster.anti_affinity.iter().any(|group| group.by == Domain::Rack)
        && let Some(host) = cluster.hosts.iter().find(|host| host.rack.is_none())
    {
        return Err(format!("a rule keeps VMs in different racks, but host {:?} has no `rack`", host.name));
    }
    // A file for live use may list no VMs at all: they come from the hypervisor, and so does this check.
    if !cluster.vms.is_empty() && !cluster.is_live() {
        let directory = Directory::new(cluster.vms.iter().map(VmSpec::key));
        if let Some(word) = cluster.groups().flat_map(|group| &group.vms).find(|word| directory.find(word).is_empty()) {
            let hint = suggestion(word, cluster.vms.iter().map(|vm| vm.name.as_str()));
            return Err(format!("a group lists {word:?}, which is not a [[vm]]{hint}"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vms_are_selected_by_name_pattern_tag_or_pool() {
        let text = "vm = [{ name = 'Web-1', vcpus = 1 }, { name = 'web-12', vcpus = 1, tags = ['SQL'] },
            { name = 'a', vcpus = 1, pool = 'prod/eu' }, { name = 'b', vcpus = 1, pool = 'production' }]\n[[affinity]]\n";
        for (keys, expected) in [
            ("vms = ['A']", &[2][..]),
            ("patterns = ['web-?']", &[0]),
            ("patterns = ['*-1*']", &[0, 1]),
            ("tags = ['sql']\npools = ['prod']", &[1, 2]),
        ] {
            let cluster: Cluster = format!("{text}{keys}").parse().unwrap();
            let directory = Directory::new(cluster.vms.iter().map(VmSpec::key));
            assert_eq!(cluster.affinity[0].select(&cluster.vms, &directory, &[]), expected, "{keys}");
        }
    }

    #[test]
    fn a_rule_that_cannot_work_is_refused_with_the_cause() {
        for (rule, cause) in [
            ("[[host_rule]]\ntags = ['x']", "needs `only_on` or `not_on`"),
            ("[[host_rule]]\ntags = ['x']\nonly_on = ['node2']", "did you mean \"node1\""),
            ("[[affinity]]\ntags = ['x']\nsoft = true", "belong in an [[anti_affinity]]"),
            ("[[anti_affinity]]\ntags = ['x']\nby = 'rack'", "has no `rack`"),
        ] {
            let error = format!("[[host]]\nname = 'node1'\ncores = 1\n{rule}").parse::<Cluster>().unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
