//! The rows of the sheets `vHost` and `vInfo`.

use super::{Host, Place, Rule, RuleKind, Vm};
use crate::read::csv::{is_statistic, words};
use crate::read::memory::MIB;
use crate::read::source::Source;
use crate::read::summary::Cases;
use crate::read::workbook::Line;
use crate::read::{History, Setting, quoted};
use plimsoll_data::cluster::{HostSpec, VmSpec};

// Each column's title, and the field names that some exports have in its place, as `words` spells them.
type Column = &'static [&'static str];
const VM: Column = &["vm", "vinfovmname"];
const POWER: Column = &["powerstate", "vinfopowerstate"];
const TEMPLATE: Column = &["template", "vinfotemplate"];
const PLACEHOLDER: Column = &["srmplaceholder", "vinfosrmplaceholder"];
const CPUS: Column = &["cpus", "vinfocpus"];
const VM_MEMORY: Column = &["memory", "vinfomemory"];
const DISK: Column = &["provisionedmib", "provisionedmb", "vinfoprovisioned"];
const DISK_USED: Column = &["inusemib", "inusemb", "vinfoinuse"];
const VM_HOST: Column = &["host", "vinfohost"];
const VM_ID: Column = &["vmid", "vinfoobjectid"];
const VM_UUID: Column = &["vmuuid", "vinfouuid"];
const RULE_KINDS: Column = &["clusterrules", "vinfoclusterrule"];
const RULE_NAMES: Column = &["clusterrulenames", "vinfoclusterrulename"];
const HOST: Column = &["host", "vhostname"];
const CORES: Column = &["cores", "vhostnumcpucores"];
const SOCKETS: Column = &["cpu", "vhostnumcpu"];
const HOST_MEMORY: Column = &["memory", "vhostmemorysize"];
const SPEED: Column = &["speed", "vhostcpumhz"];
const HYPER_THREADING: Column = &["htactive", "vhosthtactive"];
const MAINTENANCE: Column = &["inmaintenancemode", "vhostinmaintenancemode"];
const CLUSTER: Column = &["cluster", "vhostcluster", "vinfocluster"];
const DATACENTER: Column = &["datacenter", "vhostdatacenter", "vinfodatacenter"];
const VCENTER: Column = &["visdkserver", "vhostvisdkserver", "vinfovisdkserver"];
const VCENTER_UUID: Column = &["visdkuuid", "vhostinstanceuuid", "vinfoinstanceuuid"];

/// The header of one of the two sheets.
pub(in crate::read) struct Header(Vec<String>);

impl Header {
    pub(in crate::read) fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let header = Self(cells.map(words).collect());
        (header.has(&[VM, POWER, CPUS, VM_MEMORY]) || header.has(&[HOST, CORES, HOST_MEMORY])).then_some(header)
    }

    fn position(&self, column: Column) -> Option<usize> {
        self.0.iter().position(|header| column.contains(&header.as_str()))
    }

    fn has(&self, columns: &[Column]) -> bool {
        columns.iter().all(|column| self.position(column).is_some())
    }

    fn text<'a>(&self, (_, cells): &'a Line, column: Column) -> &'a str {
        self.position(column).and_then(|at| cells.get(at)).map_or("", |cell| cell.trim())
    }

    /// Spreadsheets save a truth value in their user's language.
    fn is_true(&self, line: &Line, column: Column) -> bool {
        ["true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar"].contains(&&*words(self.text(line, column)))
    }

    /// These numbers are whole, so a mark before three digits sets off thousands.
    fn number(&self, line: &Line, column: Column) -> Result<f64, String> {
        let text = self.text(line, column);
        let groups = || text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
        let fraction = groups().skip(1).last().filter(|last| last.len() != 3);
        let whole = groups().count() - usize::from(fraction.is_some());
        let digits = format!("{}.{}", groups().take(whole).collect::<String>(), fraction.unwrap_or("0"));
        let number = digits
            .parse()
            .ok()
            .filter(|_| !text.is_empty() && groups().take(whole).skip(1).all(|group| group.len() == 3));
        let number = if text.contains(['E', 'e']) { text.parse().ok() } else { number }
            .filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| format!("row {}: {} is no number for `{}`", line.0, quoted(text), column[0]))
    }

    /// Adds the rows below this header to their export, which was made at `created` if the file says so.
    pub(in crate::read) fn read(
        &self,
        history: &mut History,
        source: &Source,
        created: Option<i64>,
        lines: &[Line],
    ) -> Result<(), String> {
        let is_vms = self.has(&[VM, CPUS]);
        let mut skipped = Cases::default();
        for line in lines {
            let name = self.text(line, if is_vms { VM } else { HOST });
            let mut skip = |problem| skipped.add(|| format!("{}, {problem}", source.origin));
            if name.is_empty() || is_statistic(&words(name)) {
                skip(format!("row {}: {} names none", line.0, quoted(name)));
                continue;
            }
            let place = self.place(line);
            let export = history.exports.of(source, &place.vcenter, created);
            self.text(line, VCENTER_UUID).clone_into(&mut export.vcenter_uuid);
            if is_vms {
                let rules = self.rules(line)?;
                export.vms.extend(self.vm(line, place, rules).map_err(skip));
            } else {
                export.hosts.extend(self.host(line, place).map_err(skip));
            }
        }
        if skipped.count * 2 > lines.len() {
            return Err(format!("most rows cannot be read, such as {}", skipped.examples[0]));
        }
        history.summary.warn("skipped rows that give no host or VM with its size", skipped);
        Ok(())
    }

    fn place(&self, line: &Line) -> Place {
        Place {
            vcenter: self.text(line, VCENTER).to_lowercase(),
            datacenter: self.text(line, DATACENTER).into(),
            cluster: self.text(line, CLUSTER).into(),
        }
    }

    fn host(&self, line: &Line, place: Place) -> Result<Host, String> {
        let cores = self.number(line, CORES)?;
        if !(1.0..=4096.0).contains(&cores) {
            return Err(format!("row {}: a host has {cores} cores", line.0));
        }
        let sockets = self.number(line, SOCKETS).ok().filter(|sockets| (1.0..=cores).contains(sockets));
        let core_mhz = self.number(line, SPEED).ok().filter(|mhz| (100.0..=20_000.0).contains(mhz));
        let spec = HostSpec {
            threads_per_core: self.is_true(line, HYPER_THREADING).then_some(2),
            speed: core_mhz,
            memory_gib: Some((self.number(line, HOST_MEMORY)? / 1024.0).floor()).filter(|gib| *gib > 0.0),
            maintenance: self.is_true(line, MAINTENANCE),
            sockets: sockets.map(|sockets| sockets as u32),
            ..HostSpec::new(self.text(line, HOST), cores)
        };
        Ok(Host { spec, place })
    }

    fn vm(&self, line: &Line, place: Place, rules: Vec<Rule>) -> Result<Vm, String> {
        let mut size = Setting::default();
        size.set_vcpus(self.number(line, CPUS)?);
        size.set_memory_bytes(self.number(line, VM_MEMORY)? * MIB);
        let vcpus = size.vcpus.ok_or_else(|| format!("row {}: a VM has {} CPUs", line.0, self.text(line, CPUS)))?;
        let host = Some(self.text(line, VM_HOST)).filter(|host| !host.is_empty()).map(String::from);
        let is_off = ["poweredoff", "suspended"].contains(&&*words(self.text(line, POWER)));
        let gib = |column| {
            self.number(line, column).ok().filter(|mib| (0.0..1e12).contains(mib)).map(|mib| (mib / 1024.0).ceil())
        };
        Ok(Vm {
            spec: VmSpec {
                memory_gib: size.memory_gib,
                disk_gib: gib(DISK),
                disk_used_gib: gib(DISK_USED),
                host,
                ..VmSpec::new(self.text(line, VM), vcpus)
            },
            place,
            row: line.0,
            number: self.text(line, VM_ID).into(),
            uuid: self.text(line, VM_UUID).to_lowercase(),
            is_running: !is_off && !self.is_true(line, TEMPLATE) && !self.is_true(line, PLACEHOLDER),
            rules,
        })
    }

    /// One cell lists the kinds of a VM's rules, and another their names. No rule may be lost, so doubt is an error.
    fn rules(&self, line: &Line) -> Result<Vec<Rule>, String> {
        let list = |column| {
            let items = self.text(line, column).split([',', ';', '|', '\n']).map(str::trim);
            items.filter(|item| !words(item).is_empty()).collect::<Vec<_>>()
        };
        let kind = |text: &str| match &*words(text) {
            "affinity" => RuleKind::Together,
            "antiaffinity" => RuleKind::Apart,
            _ => RuleKind::Other,
        };
        let kinds = list(RULE_KINDS);
        let mut names = list(RULE_NAMES);
        if kinds.len() == 1 && names.len() > 1 {
            names = vec![self.text(line, RULE_NAMES)];
        }
        if kinds.len() != names.len() {
            return Err(format!(
                "row {}: `Cluster rule(s)` has {} and `Cluster rule name(s)` has {}; give each rule one kind and one name",
                line.0,
                quoted(self.text(line, RULE_KINDS)),
                quoted(self.text(line, RULE_NAMES))
            ));
        }
        Ok(kinds.into_iter().zip(names).map(|(text, name)| Rule { name: name.into(), kind: kind(text) }).collect())
    }
}
