//! `plimsoll --help`: the commands in the order of an operator's steps. Clap itself has one list and no headings.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

const STEPS: [(&str, &[&str]); 7] = [
    ("Try it", &["demo"]),
    ("Learn what you could save", &["import", "size", "rightsize", "backtest"]),
    ("Watch a cluster", &["init", "check", "survey", "pilot", "status", "plan", "place", "log", "why"]),
    ("Let it act", &["apply", "pause", "resume", "maintenance", "wake", "release"]),
    ("On each host, if you like", &["agent", "seed", "export", "controller"]),
    ("Install", &["completions", "man"]),
    ("Study the forecasts", &["evaluate", "fit", "forecast", "risk", "states", "simulate", "contention"]),
];

/// `root`, with its commands listed under the headings.
pub(super) fn grouped(root: Command) -> Command {
    let (heading, literal) = (*root.get_styles().get_header(), *root.get_styles().get_literal());
    let mut page = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (step, names) in STEPS {
        write!(page, "\n{heading}{step}:{heading:#}\n").ok();
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            writeln!(page, "  {literal}{:12}{literal:#} {about}", command.get_name()).ok();
        }
    }
    write!(page, "\n{heading}Options:{heading:#}\n{{options}}").ok();
    root.help_template(page)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    use super::STEPS;

    #[test]
    fn every_command_has_a_heading() {
        let root = crate::cli::Cli::command();
        let commands: BTreeSet<&str> = root.get_subcommands().map(clap::Command::get_name).collect();
        assert_eq!(commands, STEPS.iter().flat_map(|(_, names)| *names).copied().collect());
    }
}
