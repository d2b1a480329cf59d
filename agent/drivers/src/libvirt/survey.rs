//! One look at libvirt's hosts together: where each domain may go, and which hosts the others depend on.

use std::collections::BTreeMap;
use std::io::Write;

use plimsoll_site::{
    Bar, Doubts, DriverError, Duty, Examine, Facility, Hardware, Host, Need, Obstacle, Survey, candidates,
    is_same_machine,
};
use reqwest::Url;

use super::host::Holdings;
use super::xml::{Domain, GuestCpu, unshared};
use super::{Libvirt, THREADS};
use crate::in_parallel;

type Hosts = BTreeMap<String, Hardware>;

impl Libvirt {
    pub(super) fn take_survey(&self, examine: Examine, sleeping: &Hosts) -> Survey {
        let names: Vec<&String> = self.hosts.keys().filter(|name| examine.lists(name)).collect();
        let mut survey = Survey { partial: names.len() < self.hosts.len(), ..Survey::default() };
        let (mut domains, mut holdings) = (Vec::new(), BTreeMap::new());
        for (&name, seen) in
            names.iter().zip(in_parallel(&names, THREADS, |name| self.look_at(name, examine.is_close())))
        {
            let host = seen.map(|seen| {
                domains.extend(seen.domains);
                holdings.extend(seen.holdings.map(|found| (name.as_str(), found)));
                survey.memory_used_gib.extend(seen.used_gib.map(|used| (name.clone(), used)));
                Host::Up(seen.hardware)
            });
            survey.hosts.insert(name.clone(), host.unwrap_or_else(Host::Silent));
        }

        let hosts = candidates(&survey, sleeping);
        let mut doubts = Doubts::new();
        let mut examined: Vec<_> = domains.iter_mut().filter(|domain| examine.vm(&domain.guest.id)).collect();
        examined.iter_mut().for_each(|domain| self.judge(domain, &hosts, &holdings, &mut doubts));
        self.compare_cpus(&mut examined, &survey, &hosts, &mut doubts);
        for name in holdings.keys().filter(|name| examine.host(name)) {
            let lifeline = self.lifeline(name, &hosts[*name], &domains, &holdings);
            let duty = own_duty(&holdings[name]).or_else(|| lifeline.clone()).or_else(|| doubts.remove(*name));
            survey.lifelines.extend(lifeline.map(|duty| ((*name).to_owned(), duty)));
            for mut domain in holdings[name].stopped.iter().flatten().cloned() {
                self.judge(&mut domain, &hosts, &holdings, &mut Doubts::new());
                survey.stopped.push(domain.guest);
            }
            survey.duties.extend(duty.map(|duty| ((*name).to_owned(), duty)));
        }
        survey.guests = domains.into_iter().map(|domain| domain.guest).collect();
        survey
    }

    fn judge(&self, domain: &mut Domain, hosts: &Hosts, holdings: &BTreeMap<&str, Holdings>, doubts: &mut Doubts) {
        let Domain { guest, local_disks, paths, .. } = domain;
        let home = guest.host.clone();
        let own = &hosts[&home].offers;
        let mut needs = Vec::new();
        for need in &domain.needs {
            match need.facility {
                Facility::Bridge if self.keys.shared_bridges.contains(&need.name) => {}
                Facility::Bridge if !own.has(need.facility, &need.name) => {
                    let why = format!(
                        "libvirt does not list its bridge {} even on {home}; if all hosts have it, say so in \
                         libvirt.shared_bridges",
                        need.name
                    );
                    guest.hold(Obstacle::Unexamined(DriverError::refused(why)));
                }
                // Such as an emulator of the operator's own, which no host would list.
                Facility::Machine | Facility::Emulator | Facility::Accelerator
                    if !own.has(need.facility, &need.name) => {}
                _ => needs.push(need.clone()),
            }
        }
        let mounts = holdings[&*home].pools.iter().flatten().filter(|pool| pool.is_mounted);
        let used = mounts.filter(|pool| paths.iter().any(|path| pool.contains(path)));
        needs.extend(used.map(|pool| Need::new(Facility::Folder, &*pool.path)));

        let mut rooms = BTreeMap::<&str, f64>::new();
        for disk in local_disks.iter() {
            *rooms.entry(disk.folder()).or_default() += disk.gib.unwrap_or(0.0);
            let path = &disk.path;
            if !self.may_copy_disks {
                guest.hold(unshared(path));
            } else if disk.gib.is_none() {
                let why = format!("the size of its local disk {path} is not known");
                guest.hold(Obstacle::Unexamined(DriverError::unconfirmed(why)));
            }
        }
        guest.local_disk_gib = rooms.values().sum();
        let room = |(folder, gib)| Need { gib, to_start: false, ..Need::new(Facility::Folder, folder) };
        needs.extend(rooms.into_iter().filter(|_| self.may_copy_disks).map(room));
        guest.require(&needs, hosts, doubts);

        for (&host, Holdings { defined, pools, .. }) in holdings.iter().filter(|(host, _)| **host != home) {
            match defined {
                Ok([names, ids]) if names.contains(&guest.name) && !ids.contains(&guest.id) => {
                    guest.rule_out(host, Bar::Namesake);
                }
                Ok(_) => {}
                Err(error) => {
                    guest.bar(host, Bar::Unknown { thing: "a domain of that name".into(), why: error.to_string() })
                }
            }
            let mut pairs = pools.iter().flatten().flat_map(|pool| local_disks.iter().map(move |disk| (pool, disk)));
            if let Some(clash) = pairs.find_map(|(pool, disk)| pool.clash(disk)) {
                guest.bar(host, clash);
            }
        }
        if domain.is_rooted {
            guest.cannot_restart.extend(hosts.keys().filter(|host| **host != home).cloned());
        }
    }

    /// Whether `host` can give a guest this CPU model.
    fn provides(&self, host: &str, cpu: &str, virt_type: &str) -> Result<bool, DriverError> {
        let unwritten = |error| DriverError::refused(format!("cannot write a temporary file: {error}"));
        let mut file = tempfile::NamedTempFile::new().map_err(unwritten)?;
        file.write_all(cpu.as_bytes()).map_err(unwritten)?;
        let path = file.path().to_string_lossy();
        match self.run(host, &["hypervisor-cpu-compare", &path, "--error", "--virttype", virt_type])?.checked() {
            Err(error) if error.was_told("incompatible") => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// Bars each domain from the hosts whose CPU would not do.
    fn compare_cpus(&self, domains: &mut [&mut Domain], survey: &Survey, hosts: &Hosts, doubts: &mut Doubts) {
        let mut verdicts = BTreeMap::new();
        for Domain { guest, cpu, virt_type, .. } in domains.iter_mut().map(|domain| &mut **domain) {
            let source = &hosts[&guest.host];
            for (name, target) in hosts.iter().filter(|(_, target)| !same_cpu(source, target)) {
                let other = Bar::OtherCpu(target.cpu_model.clone());
                // Any host with the same CPU can answer, also for one that sleeps.
                let twin = hosts.keys().find(|twin| survey.up(twin).is_some_and(|twin| same_cpu(twin, target)));
                match (&*cpu, twin) {
                    (GuestCpu::Baseline, _) => {}
                    (GuestCpu::Host, _) | (_, None) => guest.bar(name, other),
                    (GuestCpu::Model(cpu), Some(twin)) => {
                        let verdict = verdicts.entry((twin, cpu.clone(), virt_type.clone()));
                        match verdict.or_insert_with(|| self.provides(twin, cpu, virt_type)) {
                            Ok(true) => {}
                            Ok(false) => guest.rule_out(name, other),
                            Err(error) => guest.doubt(name, "a CPU that will do".into(), error, doubts),
                        }
                    }
                }
            }
        }
    }

    /// What it serves to domains and pools, on whichever host.
    fn lifeline(
        &self,
        name: &str,
        hardware: &Hardware,
        domains: &[Domain],
        holdings: &BTreeMap<&str, Holdings>,
    ) -> Option<Duty> {
        let endpoint = &self.hosts[name];
        let addresses = endpoint.migrate_uri.iter().chain([&endpoint.uri]);
        let addresses =
            addresses.filter_map(|uri| Some(Url::parse(uri).ok()?.host_str()?.trim_matches(['[', ']']).to_owned()));
        let own: Vec<String> = addresses.chain([name.to_owned(), hardware.hostname.clone()]).collect();
        let serves =
            |servers: &[String]| servers.iter().any(|server| own.iter().any(|own| is_same_machine(own, server)));
        if let Some(domain) = domains.iter().find(|domain| serves(&domain.servers)) {
            return Some(Duty::Disk(domain.guest.name.clone()));
        }
        holdings.iter().find_map(|(other, holdings)| match &holdings.pools {
            Ok(pools) => pools.iter().find(|pool| serves(&pool.servers)).map(|pool| Duty::Storage(pool.name.clone())),
            Err(error) => unanswered(format!("serve storage to {other}"), error),
        })
    }
}

fn unanswered(duty: String, error: &DriverError) -> Option<Duty> {
    Some(Duty::Unanswered { duty, error: error.clone() })
}

/// What a host's stopped domains keep it on for.
fn own_duty(holdings: &Holdings) -> Option<Duty> {
    match holdings.starting.as_ref().map(|starting| starting.first()) {
        Ok(Some(domain)) => Some(Duty::StartsGuest(domain.clone())),
        Ok(None) => unanswered("hold stopped guests".into(), holdings.stopped.as_ref().err()?),
        Err(error) => unanswered("hold a guest that starts at boot".into(), error),
    }
}

fn same_cpu(a: &Hardware, b: &Hardware) -> bool {
    (&a.cpu_model, &a.cpu_flags) == (&b.cpu_model, &b.cpu_flags)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{Endpoint, xml};
    use super::*;

    fn domain(inner: &str) -> Domain {
        let xml =
            format!("<domain type='kvm'><name>db</name><uuid>1</uuid><memory>1</memory><vcpu>1</vcpu>{inner}</domain>");
        let mut domain = xml::domain(&xml, &[]).unwrap();
        domain.guest.host = "a".into();
        domain
    }

    fn driver() -> Libvirt {
        let endpoint =
            Endpoint { uri: "qemu+ssh://root@c.lab/system".into(), migrate_uri: Some("tcp://192.0.2.3".into()) };
        Libvirt::new([("c".into(), endpoint)].into(), Default::default(), Duration::ZERO)
    }

    #[test]
    fn a_passed_through_cpu_stays_among_its_own_kind() {
        let cpu = |model: &str| Hardware { cpu_model: model.into(), ..Hardware::default() };
        let hosts = BTreeMap::from([("a", "Rome"), ("b", "Rome"), ("c", "Milan")].map(|(n, m)| (n.into(), cpu(m))));
        let cpus = ["<cpu mode='host-passthrough'/>", "", "<cpu><model>EPYC</model></cpu>"];
        let mut domains = cpus.map(|cpu| domain(&format!("{cpu}<devices/>")));
        driver().compare_cpus(&mut domains.each_mut(), &Survey::default(), &hosts, &mut Doubts::new());
        // No host with c's CPU is awake to vouch for the named model.
        assert_eq!(domains.map(|domain| domain.guest.barred.into_keys().collect::<String>()), ["c", "", "c"]);
    }

    #[test]
    fn a_host_that_serves_a_disk_stays_on() {
        let duty = |server: &str| {
            let disk =
                format!("<devices><disk type='network'><source><host name='{server}'/></source></disk></devices>");
            let holdings = Holdings {
                starting: Ok(Vec::new()),
                defined: Ok(Default::default()),
                pools: Ok(Vec::new()),
                stopped: Ok(Vec::new()),
            };
            driver().lifeline("c", &Hardware::default(), &[domain(&disk)], &[("c", holdings)].into())
        };
        let serves = Some(Duty::Disk("db".into()));
        assert_eq!(["C.storage.lab", "192.0.2.3", "192.0.2.30", "d"].map(duty), [serves.clone(), serves, None, None]);
    }
}
