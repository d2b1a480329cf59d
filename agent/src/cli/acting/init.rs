//! `plimsoll init`: from one address to a cluster file that has been checked.

use std::io::{self, IsTerminal, Write};
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_act::Site;
use plimsoll_act::discover::discover;
use plimsoll_act::init;
use plimsoll_data::Cluster;
use plimsoll_data::cluster::drivers;
use plimsoll_http::{self as http, Fingerprint};

use super::{check, confirm};
use crate::cli::destination;
use crate::cli::output::stdout;

const PATIENCE: Duration = Duration::from_secs(20);
const EXAMPLES: &str = "\
Examples:
  plimsoll init https://pve1:8006                    prints the commands that make a token
  plimsoll init https://pve1:8006 --token-file pve.token --ca-file pve-root-ca.pem
  plimsoll init qemu+ssh://root@h{1..30}/system --shared-storage /mnt/vms";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The URL of one Proxmox node, or the libvirt URI of every host; NAME=URI gives a host another name
    #[arg(value_name = "URL", required = true)]
    urls: Vec<String>,
    /// The cluster file to write; an existing one is never replaced
    #[arg(short, long, value_name = "FILE", default_value = "cluster.toml")]
    output: PathBuf,
    /// A file that holds the API token as USER@REALM!ID=SECRET; one that only reads is enough to watch
    #[arg(long, value_name = "FILE", help_heading = "Proxmox")]
    token_file: Option<PathBuf>,
    /// Trust this CA, such as a copy of /etc/pve/pve-root-ca.pem
    #[arg(long, value_name = "FILE", help_heading = "Proxmox")]
    ca_file: Option<PathBuf>,
    /// Trust the certificate with this SHA-256 fingerprint, as `pvenode cert info` shows it
    #[arg(long, value_name = "SHA256", conflicts_with = "ca_file", help_heading = "Proxmox")]
    fingerprint: Option<Fingerprint>,
    /// A folder or storage pool that every host shares; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["token_file", "ca_file", "fingerprint"])]
    #[arg(help_heading = "libvirt")]
    shared_storage: Vec<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let shown = self.output.display();
        destination::require_new(&self.output)?;
        ensure!(!plimsoll_data::is_stdout(&self.output), "the cluster file is checked, so it must be a file");
        let draft = self.draft()?;
        draft.check().map_err(anyhow::Error::msg)?;
        let mut file = destination::create(&self.output, &[])?;
        let found = discover(&draft)?;
        ensure!(
            found.hosts.iter().any(|host| host.size.is_some()),
            "no host tells its size; has the token Sys.Audit on /?"
        );
        let text = init::text(&draft, &found, &path::absolute(&self.output)?.with_file_name(""));
        text.parse::<Cluster>().context("the hosts that were found make no cluster file")?;
        file.write_all(text.as_bytes())?;
        file.commit()?;

        let out = &mut stdout();
        writeln!(out, "Wrote {shown}. Hosts: {}. Running guests: {}.\n", found.hosts.len(), found.guests)?;
        let findings = Site::open_anyway(&self.output)?.check();
        check::describe(out, &findings)?;
        let failed = findings.iter().filter(|finding| finding.is_fatal()).count();
        ensure!(failed == 0, "{failed} checks failed; mend them, and run `plimsoll check --cluster {shown}`");
        if draft.proxmox.is_some() {
            writeln!(out, "\nIf this token may not move VMs, these commands make one that may, for `token_file`:\n")?;
            writeln!(out, "{}", init::ACTING_TOKEN)?;
            writeln!(out, "\nTo learn how many hosts you need: plimsoll import {shown} -o trace.csv.gz")?;
            writeln!(out, "and then: plimsoll size trace.csv.gz --cluster {shown} --report size.html")?;
        }
        Ok(writeln!(out, "\nNext, watch it, which changes nothing: plimsoll pilot --cluster {shown}")?)
    }

    /// All that is needed to ask the hypervisor.
    fn draft(&self) -> Result<Cluster> {
        let is_proxmox = |url: &String| {
            url.split_once("://").is_none_or(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
        };
        let mut draft = Cluster::default();
        match &self.urls[..] {
            [url] if is_proxmox(url) => draft.proxmox = Some(self.proxmox(url)?),
            urls if urls.iter().any(is_proxmox) => {
                bail!(
                    "give one Proxmox URL, from which the other nodes are found, or only URIs like qemu+ssh://h1/system"
                )
            }
            uris => {
                let has_keys = self.token_file.is_some() || self.ca_file.is_some() || self.fingerprint.is_some();
                ensure!(
                    !has_keys,
                    "--token-file, --ca-file and --fingerprint are for Proxmox; virsh has its own login"
                );
                draft.hosts = init::libvirt_hosts(uris);
                draft.libvirt.shared_storage.clone_from(&self.shared_storage);
            }
        }
        Ok(draft)
    }

    /// The address may be a bare name, or be pasted from a browser with the page that was open.
    fn proxmox(&self, address: &str) -> Result<drivers::Proxmox> {
        let has_scheme = address.contains("://");
        let (_, mut url) =
            http::client(&format!("{}{address}", if has_scheme { "" } else { "https://" }), None, PATIENCE)?;
        if !has_scheme && url.port().is_none() && !address.ends_with(":443") {
            url.set_port(Some(8006)).ok();
        }
        let (is_encrypted, url) = (url.scheme() == "https", url.origin().ascii_serialization());
        let Some(token_file) = &self.token_file else {
            println!("As root on any node, make a token that can only read:\n\n{}\n", init::READING_TOKEN);
            println!("Put its secret in a file that only you can read, as one line: plimsoll@pve!read=SECRET\n");
            bail!("no token was given; run this again with --token-file FILE");
        };
        let pin = match self.fingerprint {
            None if is_encrypted && self.ca_file.is_none() => confirmed(&url)?,
            given => given,
        };
        let mut keys = toml::Table::from_iter([("url".into(), url.into())]).try_into::<drivers::Proxmox>()?;
        keys.token_file = Some(path::absolute(token_file)?);
        keys.ca_file = self.ca_file.as_deref().map(path::absolute).transpose()?;
        keys.fingerprints.extend(pin.map(|pin| pin.to_string()));
        Ok(keys)
    }
}

/// Asks a person about the server's certificate. One that the system's CAs vouch for is not pinned, as it is renewed.
fn confirmed(url: &str) -> Result<Option<Fingerprint>> {
    let fingerprint = http::presented(url, PATIENCE)?;
    eprintln!("{url} shows a certificate with this SHA-256 fingerprint:\n\n{fingerprint}\n");
    eprintln!("On that node, `pvenode cert info` should show the same.");
    ensure!(
        io::stdin().is_terminal() && confirm("Is it the same?"),
        "the token was not sent; if the fingerprint is right, give it with --fingerprint, or name the CA with --ca-file"
    );
    let is_vouched_for = http::client(url, None, PATIENCE).is_ok_and(|(client, url)| client.head(url).send().is_ok());
    Ok((!is_vouched_for).then_some(fingerprint))
}
