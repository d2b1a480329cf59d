//! Asks whether the cluster's own storage would outlast the failure of a host. Room to restart a guest is of no use
//! without its disk. That takes several questions for each host, so no plan waits for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::board::{Part, Shared};

const INTERVAL: Duration = Duration::from_secs(2);
/// The least time between two rounds while the same hosts answer, and that as a multiple of what a round takes.
const AGAIN: Duration = Duration::from_secs(60);
const RESTING: u32 = 10;

pub(crate) struct StorageWatch {
    shared: Arc<Shared>,
    /// The hosts that answered and those in maintenance at the last round, and when the next is due.
    last: Option<([Vec<String>; 2], Instant)>,
}

impl StorageWatch {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, last: None }
    }

    pub(crate) fn tick(&mut self) -> Duration {
        let shared = &self.shared;
        let cluster = shared.cluster();
        let standing = shared.desk().status().unwrap_or_default().standing;
        let seen = shared.board().seen.hosts.clone();
        let answering = cluster.hosts.iter().filter(|host| seen.get(&host.name).is_some_and(Result::is_ok));
        let (resting, serving): (Vec<_>, Vec<_>) = answering.partition(|host| standing.maintenance(host).is_some());
        let hosts = [serving, resting].map(|hosts| Vec::from_iter(hosts.into_iter().map(|host| host.name.clone())));
        let start = Instant::now();
        if cluster.spare_hosts == 0 || self.last.as_ref().is_some_and(|(last, due)| *last == hosts && start < *due) {
            return INTERVAL;
        }
        let Ok(site) = shared.world.site() else { return INTERVAL };
        let weakness = site.storage_weakness(&hosts[0], &hosts[1]);
        let words = |error| format!("it is not known whether the storage would outlast a host's failure: {error}");
        shared.trouble(Part::Storage, weakness.as_ref().err().map(words));
        if let Ok(weakness) = weakness {
            shared.board().seen.storage_weakness = weakness;
        }
        self.last = Some((hosts, Instant::now() + AGAIN.max(RESTING * start.elapsed())));
        INTERVAL
    }
}
