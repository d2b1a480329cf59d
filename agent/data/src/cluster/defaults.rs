//! `[host_defaults]`: keys that every `[[host]]` has unless it says otherwise. They are merged into the hosts before
//! anything reads them, and keep their place in the file for messages.

use toml::de::{DeTable, DeValue};

/// Stands for the host's name in the text of a default.
const NAME: &str = "{name}";

/// Takes `[host_defaults]` out of a cluster file, and gives its keys to each host.
pub(super) fn share(file: &mut DeTable<'_>) -> Result<(), String> {
    let Some(defaults) = file.remove("host_defaults") else { return Ok(()) };
    let defaults = defaults.get_ref().as_table().ok_or("write [host_defaults] once, in single brackets")?;
    if defaults.contains_key("name") {
        return Err("[host_defaults] cannot hold `name`, since each host has its own".into());
    }
    for host in hosts(file) {
        let name = host.get("name").and_then(|name| name.get_ref().as_str()).unwrap_or_default().to_owned();
        fill(host, defaults, &name);
    }
    Ok(())
}

/// Each `[[host]]` of a file.
pub(super) fn hosts<'f, 'a>(file: &'f mut DeTable<'a>) -> Vec<&'f mut DeTable<'a>> {
    let Some(DeValue::Array(hosts)) = file.get_mut("host").map(toml::Spanned::get_mut) else { return Vec::new() };
    hosts
        .iter_mut()
        .filter_map(|host| if let DeValue::Table(host) = host.get_mut() { Some(host) } else { None })
        .collect()
}

fn fill<'a>(own: &mut DeTable<'a>, defaults: &DeTable<'a>, name: &str) {
    for (key, default) in defaults {
        let is_replaced = has_other_secret(own, key.get_ref());
        match (own.get_mut(key).map(toml::Spanned::get_mut), default.get_ref()) {
            (None, _) if !is_replaced => {
                let mut value = default.clone();
                put_name(value.get_mut(), name);
                own.insert(key.clone(), value);
            }
            (Some(DeValue::Boolean(false)), DeValue::Table(_)) => drop(own.remove(key)),
            // The keys of one power driver mean nothing to another.
            (Some(DeValue::Table(own)), DeValue::Table(shared))
                if driver(own).is_none_or(|own| Some(own) == driver(shared)) =>
            {
                fill(own, shared, name);
            }
            _ => {}
        }
    }
}

fn driver<'a>(table: &'a DeTable<'_>) -> Option<&'a str> {
    table.get("driver")?.get_ref().as_str()
}

/// A host's own `token_env` replaces a shared `token_file`, and so on.
fn has_other_secret(own: &DeTable<'_>, key: &str) -> bool {
    let ways = ["token_file", "token_env", "password_file", "password_env"];
    ways.contains(&key) && ways.iter().any(|way| own.contains_key(*way))
}

fn put_name(value: &mut DeValue<'_>, name: &str) {
    match value {
        DeValue::String(text) => *text = text.replace(NAME, name).into(),
        DeValue::Array(items) => items.iter_mut().for_each(|item| put_name(item.get_mut(), name)),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, item)| put_name(item.get_mut(), name)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use crate::Cluster;

    const DEFAULTS: &str = "[host_defaults]\ncores = 30\nalways_on = true\n\
        agent = { url = 'https://{name}:9477', token_file = 'token' }\n\
        power = { driver = 'redfish', url = 'https://{name}-bmc' }\n";

    #[test]
    fn defaults_give_what_the_hosts_would_say_in_full() {
        let short = "[[host]]\nname = 'a'\n\
            [[host]]\nname = 'b'\ncores = 8\nalways_on = false\nagent = false\npower.system = '1'\n\
            [[host]]\nname = 'c'\nagent.token_env = 'T'\npower = { driver = 'command', on = ['x'], off = ['y'] }";
        let full = "[[host]]\nname = 'a'\ncores = 30\nalways_on = true\n\
            agent = { url = 'https://a:9477', token_file = 'token' }\n\
            power = { driver = 'redfish', url = 'https://a-bmc' }\n\
            [[host]]\nname = 'b'\ncores = 8\npower = { driver = 'redfish', url = 'https://b-bmc', system = '1' }\n\
            [[host]]\nname = 'c'\ncores = 30\nalways_on = true\nagent = { url = 'https://c:9477', token_env = 'T' }\n\
            power = { driver = 'command', on = ['x'], off = ['y'] }";
        assert_eq!(format!("{DEFAULTS}{short}").parse::<Cluster>().unwrap(), full.parse().unwrap());
    }

    #[test]
    fn a_wrong_default_is_found_on_its_own_line() {
        let hosts = "[[host]]\nname = 'a'\n[[host]]\nname = 'b'";
        for (defaults, cause) in [
            ("[host_defaults]\ncores = 8\nalways_no = true", "line 3: unknown key `always_no`; did you mean"),
            ("[host_defaults]\nname = 'x'", "cannot hold `name`"),
            ("[[host_defaults]]\ncores = 8", "single brackets"),
            (&DEFAULTS.replace("{name}:9477", "agent"), "have the same agent"),
        ] {
            let error = format!("{defaults}\n{hosts}").parse::<Cluster>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
