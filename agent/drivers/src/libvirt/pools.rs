//! A libvirt host's storage pools, and whether a local disk can be copied into one without harm.

use std::path::Path;

use plimsoll_site::{Bar, DriverError, gib, one_line};
use roxmltree::Document;

use super::xml::{LocalDisk, all, child, text};
use super::{Answer, Libvirt, unreadable, uuid, uuids};

/// An active pool.
#[derive(Debug, Default)]
pub(super) struct Pool {
    id: String,
    pub(super) name: String,
    /// Whether libvirt itself mounts it from a server.
    pub(super) is_mounted: bool,
    pub(super) path: String,
    pub(super) free_gib: f64,
    pub(super) servers: Vec<String>,
    /// The rows of `vol-list`, each ending in a path. They are asked for only where disks may be copied.
    volumes: String,
}

impl Pool {
    fn read(xml: &str) -> Option<Self> {
        let document = Document::parse(xml).ok()?;
        let root = document.root_element();
        Some(Self {
            id: uuid(text(root, "uuid")?).ok()?.to_owned(),
            name: one_line(text(root, "name")?),
            is_mounted: root.attribute("type") == Some("netfs"),
            path: child(root, "target").and_then(|target| text(target, "path")).unwrap_or_default().to_owned(),
            free_gib: gib(text(root, "available")?.parse().ok()?),
            servers: all(root, "host").filter_map(|host| host.attribute("name")).map(one_line).collect(),
            volumes: String::new(),
        })
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        !self.path.is_empty() && Path::new(path).starts_with(&self.path)
    }

    /// libvirt would write over a file that is there: another VM's disk, or the very disk on storage that is shared.
    pub(super) fn clash(&self, disk: &LocalDisk) -> Option<Bar> {
        let is_there = self.volumes.lines().any(|row| row.trim_end().ends_with(&format!(" {}", disk.path)));
        is_there.then(|| Bar::FileInTheWay(disk.path.clone()))
    }
}

impl LocalDisk {
    pub(super) fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

impl Libvirt {
    pub(super) fn pool_questions<'a>(&self, ids: impl Iterator<Item = &'a String>) -> Vec<String> {
        let questions = &["pool-dumpxml", "vol-list"][..self.questions_per_pool()];
        ids.flat_map(|id| questions.iter().map(move |question| format!("{question} {id}"))).collect()
    }

    fn questions_per_pool(&self) -> usize {
        1 + usize::from(self.may_copy_disks)
    }

    pub(super) fn read_pools(&self, host: &str, answers: Vec<Answer>) -> Result<Vec<Pool>, DriverError> {
        let answers: Vec<String> = answers.into_iter().collect::<Result<_, _>>()?;
        let pool = |answers: &[String]| Some(Pool { volumes: answers[1..].concat(), ..Pool::read(&answers[0])? });
        answers
            .chunks(self.questions_per_pool())
            .map(|answers| pool(answers).ok_or_else(|| unreadable(host, "pools")))
            .collect()
    }

    /// Makes sure, just before a copy, that no file is in its way. A pool learns of new files only when it is refreshed.
    pub(super) fn check_room(&self, host: &str, disks: &[LocalDisk]) -> Result<(), DriverError> {
        let ids = uuids(&self.run(host, &["pool-list", "--uuid"])?.checked()?)?;
        let mut pools = self.read_pools(host, self.ask(host, &self.pool_questions(ids.iter()))?)?;
        for disk in disks {
            let lacking = || DriverError::refused(format!("{host} has no storage pool for {}", disk.folder()));
            let pool = pools.iter_mut().find(|pool| pool.path == disk.folder()).ok_or_else(lacking)?;
            let [refresh, list] = ["pool-refresh", "vol-list"].map(|command| format!("{command} {}", pool.id));
            let [refreshed, listed] = self.ask_each(host, [&refresh, &list])?;
            pool.volumes = refreshed.and(listed)?;
            pool.clash(disk).map_or(Ok(()), |clash| Err(DriverError::refused(clash.words(host))))?;
        }
        Ok(())
    }
}
