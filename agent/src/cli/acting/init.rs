//! `plimsoll init`: from one address to a cluster file that has been checked.

use std::io::{self, IsTerminal, Write};
use std::path::{self, PathBuf};

use anyhow::{Result, anyhow, ensure};
use plimsoll_act::Site;
use plimsoll_drivers::init::{self, Approach, Person};
use plimsoll_http::Fingerprint;

use super::{check, confirm};
use crate::cli::destination;
use crate::cli::output::stdout;

#[derive(clap::Args)]
#[command(after_help = examples())]
pub(crate) struct Args {
    /// The address of the hypervisor's API or, where each host has its own, of every host
    #[arg(value_name = "URL", required = true)]
    urls: Vec<String>,
    /// The cluster file to write; an existing one is never replaced
    #[arg(short, long, value_name = "FILE", default_value = "cluster.toml")]
    output: PathBuf,
    /// A file that holds the API's token; one that only reads is enough to watch
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The account for vCenter; a read-only one is enough to watch
    #[arg(long, value_name = "NAME", requires = "password_file", conflicts_with_all = ["token_file", "shared_storage"])]
    user: Option<String>,
    /// A file that holds its password
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// Trust this CA, such as a copy of the cluster's own
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Trust the certificate with this SHA-256 fingerprint
    #[arg(long, value_name = "SHA256", conflicts_with = "ca_file")]
    fingerprint: Option<Fingerprint>,
    /// A folder or storage pool that every host shares; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["token_file", "ca_file", "fingerprint"])]
    shared_storage: Vec<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let shown = self.output.display();
        destination::require_new(&self.output)?;
        ensure!(!plimsoll_data::is_stdout(&self.output), "the cluster file is checked, so it must be a file");
        let mut file = destination::create(&self.output, &[])?;
        let found = init::introduce(&Approach {
            addresses: &self.urls,
            token_file: self.token_file.as_deref().map(path::absolute).transpose()?,
            user: self.user.clone(),
            password_file: self.password_file.as_deref().map(path::absolute).transpose()?,
            ca_file: self.ca_file.as_deref().map(path::absolute).transpose()?,
            fingerprint: self.fingerprint,
            shared_storage: &self.shared_storage,
            folder: &path::absolute(&self.output)?.with_file_name(""),
            person: &Terminal,
        })?;
        let (text, cluster) =
            found.file().map_err(|why| anyhow!("the hosts that were found make no cluster file: {why}"))?;
        file.write_all(text.as_bytes())?;
        file.commit()?;

        let out = &mut stdout();
        writeln!(out, "Wrote {shown}. Hosts: {}. Running guests: {}.\n", cluster.hosts.len(), found.guests)?;
        let findings = Site::open_anyway(&self.output)?.check();
        check::describe(out, &findings)?;
        let failed = findings.iter().filter(|finding| finding.is_fatal()).count();
        ensure!(failed == 0, "{failed} checks failed; mend them, and run `plimsoll check --cluster {shown}`");
        if let Some(advice) = &found.advice {
            writeln!(out, "\n{advice}")?;
        }
        if plimsoll_drivers::abilities(&cluster).is_some_and(|it| it.keeps_history) {
            writeln!(out, "\nTo learn how many hosts you need: plimsoll import {shown} -o trace.csv.gz")?;
            writeln!(out, "and then: plimsoll size trace.csv.gz --cluster {shown} --report size.html")?;
        }
        Ok(writeln!(out, "\nNext, watch it, which changes nothing: plimsoll pilot --cluster {shown}")?)
    }
}

fn examples() -> String {
    init::examples().fold("Examples:".into(), |text, line| format!("{text}\n  {line}"))
}

struct Terminal;

impl Person for Terminal {
    fn tell(&self, text: &str) {
        println!("{text}");
    }

    fn confirms(&self, facts: &str, question: &str) -> bool {
        eprintln!("{facts}");
        io::stdin().is_terminal() && confirm(question)
    }
}
