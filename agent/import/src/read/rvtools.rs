//! RVTools' list of a vCenter: the sheets `vHost` and `vInfo`, from its workbook or its CSV files. They hold sizes and
//! the present placement, and no history.

use std::collections::{BTreeSet, HashMap};

use super::csv::{is_statistic, words};
use super::memory::MIB;
use super::source::Source;
use super::summary::Cases;
use super::workbook::{Line, Workbook};
use super::{History, Setting, quoted};
use plimsoll_data::cluster::{HostSpec, VmSpec};

// Each column's title, and the field name that some exports have in its place, as `words` spells them.
type Column = [&'static str; 2];
const VM: Column = ["vm", "vinfovmname"];
const POWER: Column = ["powerstate", "vinfopowerstate"];
const TEMPLATE: Column = ["template", "vinfotemplate"];
const PLACEHOLDER: Column = ["srmplaceholder", "vinfosrmplaceholder"];
const CPUS: Column = ["cpus", "vinfocpus"];
const VM_MEMORY: Column = ["memory", "vinfomemory"];
const VM_HOST: Column = ["host", "vinfohost"];
const VM_ID: Column = ["vmid", "vinfoobjectid"];
const HOST: Column = ["host", "vhostname"];
const CORES: Column = ["cores", "vhostnumcpucores"];
const HOST_MEMORY: Column = ["memory", "vhostmemorysize"];
const SPEED: Column = ["speed", "vhostcpumhz"];
const CLUSTER: Column = ["cluster", "vhostcluster"];
const MAINTENANCE: Column = ["inmaintenancemode", "vhostinmaintenancemode"];

const EXPECTED: &str = "the only workbook that is read is RVTools' .xlsx, with its sheets vInfo and vHost; save or \
                        unpack any other workbook or archive as CSV";

/// The header of one of the two sheets.
pub(super) struct Header(Vec<String>);

impl Header {
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let header = Self(cells.map(words).collect());
        (header.has(&[VM, POWER, CPUS, VM_MEMORY]) || header.has(&[HOST, CORES, HOST_MEMORY])).then_some(header)
    }

    fn position(&self, column: Column) -> Option<usize> {
        self.0.iter().position(|header| column.contains(&header.as_str()))
    }

    fn has(&self, columns: &[Column]) -> bool {
        columns.iter().all(|column| self.position(*column).is_some())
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

    /// Adds the rows below this header to the inventory.
    pub(super) fn read(&self, history: &mut History, source: &Source, lines: &[Line]) -> Result<(), String> {
        let is_vms = self.has(&[VM, CPUS]);
        let mut skipped = Cases::default();
        let (mut vms, mut clusters) = (Vec::new(), BTreeSet::new());
        for line in lines {
            let taken = match self.text(line, if is_vms { VM } else { HOST }) {
                name if name.is_empty() || is_statistic(&words(name)) => {
                    Err(format!("row {}: {} names none", line.0, quoted(name)))
                }
                _ if is_vms => self.vm(line).map(|vm| vms.push((vm, line))),
                _ => self.host(line, history),
            };
            match taken {
                Ok(()) => clusters.extend(Some(self.text(line, CLUSTER)).filter(|name| !is_vms && !name.is_empty())),
                Err(problem) => skipped.add(|| format!("{}, {problem}", source.origin)),
            }
        }
        if skipped.count * 2 > lines.len() {
            return Err(format!("most rows cannot be read, such as {}", skipped.examples[0]));
        }
        history.summary.warn("skipped rows that give no host or VM with its size", skipped);
        if clusters.len() > 1 {
            let names =
                Cases { count: clusters.len(), examples: clusters.into_iter().take(5).map(String::from).collect() };
            history.summary.warn("clusters whose hosts are taken as one pool", names);
        }
        self.list(vms, history);
        Ok(())
    }

    fn host(&self, line: &Line, history: &mut History) -> Result<(), String> {
        let (name, cores) = (self.text(line, HOST), self.number(line, CORES)?);
        if !(1.0..=4096.0).contains(&cores) {
            return Err(format!("row {}: a host has {cores} cores", line.0));
        }
        let memory_gib = Some((self.number(line, HOST_MEMORY)? / 1024.0).floor()).filter(|gib| *gib > 0.0);
        let maintenance = self.is_true(line, MAINTENANCE);
        history.add_host(HostSpec { memory_gib, maintenance, ..HostSpec::new(name, cores) });
        let speed = self.number(line, SPEED).ok().filter(|mhz| *mhz >= 100.0);
        history.inventory.core_mhz.extend(speed.map(|mhz| (name.into(), mhz)));
        Ok(())
    }

    fn vm(&self, line: &Line) -> Result<VmSpec, String> {
        let mut size = Setting::default();
        size.set_vcpus(self.number(line, CPUS)?);
        size.set_memory_bytes(self.number(line, VM_MEMORY)? * MIB);
        let vcpus = size.vcpus.ok_or_else(|| format!("row {}: a VM has {} CPUs", line.0, self.text(line, CPUS)))?;
        let host = Some(self.text(line, VM_HOST)).filter(|host| !host.is_empty()).map(String::from);
        Ok(VmSpec { memory_gib: size.memory_gib, host, ..VmSpec::new(self.text(line, VM), vcpus) })
    }

    /// Histories name a VM, so only namesakes get an id: the one that `Get-Stat` gives them.
    fn list(&self, vms: Vec<(VmSpec, &Line)>, history: &mut History) {
        let mut namesakes: HashMap<String, usize> = HashMap::new();
        vms.iter().for_each(|(vm, _)| *namesakes.entry(vm.name.clone()).or_default() += 1);
        let mut stopped = Cases::default();
        for (mut vm, line) in vms {
            if namesakes[&vm.name] > 1 {
                vm.id = Some(match self.text(line, VM_ID) {
                    "" => format!("{} (row {})", vm.name, line.0),
                    id => format!("VirtualMachine-{id}"),
                });
            }
            let is_running = !["poweredoff", "suspended"].contains(&&*words(self.text(line, POWER)))
                && !self.is_true(line, TEMPLATE)
                && !self.is_true(line, PLACEHOLDER);
            if !is_running {
                stopped.add(|| vm.name.clone());
            }
            history.add_listed(vm, is_running);
        }
        history.summary.remark("templates and stopped VMs, which count only if they have a history", stopped);
    }
}

pub(super) fn read_workbook(history: &mut History, source: &Source, bytes: &[u8]) -> Result<(), String> {
    let workbook = Workbook::open(bytes).map_err(|error| format!("{error}; {EXPECTED}"))?;
    let is_wanted = |(name, _): &&(String, String)| ["vhost", "vinfo", "tabvhost", "tabvinfo"].contains(&&*words(name));
    let sheets: Vec<_> = workbook.sheets.iter().filter(is_wanted).collect();
    if sheets.is_empty() {
        return Err(EXPECTED.into());
    }
    for (name, path) in sheets {
        let in_sheet = |problem| format!("sheet {name}: {problem}");
        let lines = workbook.lines(path).map_err(in_sheet)?;
        let mut headers = lines.iter().map(|(_, cells)| Header::of(cells.iter().map(String::as_str))).enumerate();
        let (at, header) = headers.find_map(|(at, header)| Some((at, header?))).ok_or_else(|| {
            in_sheet("no header has VM, Powerstate, CPUs and Memory, or Host, # Cores and # Memory".into())
        })?;
        header.read(history, source, &lines[at + 1..]).map_err(in_sheet)?;
    }
    Ok(())
}
