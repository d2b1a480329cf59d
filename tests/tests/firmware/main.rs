//! The controller on each of its platforms, and the commands that drive it.

mod ast1030;
mod c;
mod linux;
mod risk;
mod vectors;

/// The cells of one column of CSV that has no quoted commas.
fn column<'a>(csv: &'a str, header: &str) -> Vec<&'a str> {
    let at = csv.lines().next().and_then(|line| line.split(',').position(|name| name == header));
    let at = at.unwrap_or_else(|| panic!("no column {header} in:\n{csv}"));
    csv.lines().skip(1).map(|line| line.split(',').nth(at).unwrap()).collect()
}

/// One value that `plimsoll controller` shows.
fn shown(address: &str, name: &str) -> String {
    let csv = plimsoll_tests::Sandbox::new().run_args(["controller", address, "--format", "csv"]).succeeds();
    let value = csv.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(','));
    value.unwrap_or_else(|| panic!("no {name} in:\n{csv}")).to_owned()
}

/// The arguments of `risk` over the last two hours of the test fleet.
fn last_hours() -> String {
    use plimsoll_tests::fleet::{FILES, UNSEEN};
    format!("risk {FILES} --from {UNSEEN} --format csv")
}
