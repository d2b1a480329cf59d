//! What can still be read of a broken cluster file: how each host is reached and switched. It serves for waking alone.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::{Cluster, HostSpec, defaults, drivers};
use crate::toml_file::from_edited_toml;
use crate::{limits, nearest};

/// A file with more broken lines than this is given up.
const MOST_BROKEN_LINES: usize = 8;

impl Cluster {
    /// The hosts, their drivers and `[acting]`, as far as they can be read. The result is not checked.
    pub fn salvage(path: &Path) -> Self {
        let is_small = fs::metadata(path).is_ok_and(|file| file.len() <= limits::DOCUMENT_BYTES as u64);
        let text = is_small.then(|| fs::read(path).ok()).flatten().unwrap_or_default();
        let file = Value::Table(mended(&String::from_utf8_lossy(&text)).unwrap_or_default());
        let hosts = file.get("host").and_then(Value::as_array).into_iter().flatten().filter_map(host).collect();
        let mut cluster = Self { hosts, drivers: tables(&file, &drivers::OWN_TABLES), ..Self::default() };
        cluster.acting = key(&file, "acting").unwrap_or_default();
        if cluster.check().is_err() {
            cluster.acting = drivers::Acting::default();
        }
        cluster.acting.state_dir = file.get("acting").and_then(|acting| key(acting, "state_dir"));
        drivers::anchor(&mut cluster, path.parent().unwrap_or(path));
        cluster
    }
}

/// The file with each line that is no TOML made harmless: its key stays, with a value that fits nothing.
/// A broken heading cannot be mended, since the keys below it would fall to another host.
fn mended(text: &str) -> Option<Table> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for _ in 0..MOST_BROKEN_LINES {
        let text = lines.join("\n");
        let at = match text.parse::<Table>() {
            Ok(table) => return Some(from_edited_toml(Path::new(""), &text, defaults::share).unwrap_or(table)),
            Err(error) => error.span()?.start,
        };
        let line = lines.get_mut(text.bytes().take(at).filter(|&byte| byte == b'\n').count())?;
        let name: String = line.trim_start().chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        *line = match format!("{name} = []") {
            _ if !line.contains('=') && line.contains(['[', ']']) => return None,
            emptied if emptied == *line || name.is_empty() => String::new(),
            emptied => emptied,
        };
    }
    None
}

fn host(keys: &Value) -> Option<HostSpec> {
    // However it is misspelt, somebody may have their hands in this host.
    let marks =
        |(name, value): (&String, &Value)| nearest(name, ["maintenance"]).is_some() && value.as_bool() != Some(false);
    Some(HostSpec {
        maintenance: keys.as_table()?.iter().any(marks),
        boot_minutes: key(keys, "boot_minutes").filter(|minutes| (0.0..=1440.0).contains(minutes)),
        drivers: tables(keys, &drivers::OWN_HOST_TABLES),
        power: key(keys, "power"),
        ..HostSpec::new(key::<String>(keys, "name")?, 1.0)
    })
}

fn tables(keys: &Value, own: &[&str]) -> drivers::DriverTables {
    let names = keys.as_table().into_iter().flat_map(Table::keys).filter(|name| drivers::is_foreign(name, own));
    names.filter_map(|name| Some((name.clone(), key(keys, name)?))).collect()
}

fn key<T: DeserializeOwned>(table: &Value, name: &str) -> Option<T> {
    table.get(name)?.clone().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typing_error_costs_no_switch_and_no_maintenance_mark() {
        let host =
            |name| format!("[[host]]\nname = '{name}'\ncores = 8\npower = {{ driver = 'redfish', url = '{name}' }}\n");
        let folder = tempfile::tempdir().unwrap();
        let salvage = |line: &str| {
            let path = folder.path().join("cluster.toml");
            fs::write(&path, format!("[acting]\nstate_dir = 's'\n{}{line}\n{}", host("a"), host("b"))).unwrap();
            assert!(Cluster::load(&path).is_err(), "{line}");
            Cluster::salvage(&path)
        };
        for (line, marked) in [
            ("memroy_gib = 64", false),
            ("always_on = \"true", false),
            ("oops", false),
            ("cores = 9", false),
            ("maintenance = ture", true),
            ("maintainance = true", true),
        ] {
            let cluster = salvage(line);
            let found: Vec<_> = cluster.hosts.iter().map(|host| (host.power.is_some(), host.maintenance)).collect();
            assert_eq!(found, [(true, marked), (true, false)], "{line}");
            assert_eq!(cluster.acting.state_dir, Some(folder.path().join("s")));
        }
        assert_eq!(salvage("[[host]").hosts, []);
        let shared = salvage("oops\n[host_defaults]\nany.uri = 'test:///{name}'");
        assert_eq!(shared.hosts[1].drivers["any"].text("uri"), Some("test:///b"));
    }
}
