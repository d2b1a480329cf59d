//! Asks the hosts that have an agent for what the hypervisor cannot tell: their own risk, and CPU Ready.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use plimsoll_data::cluster::drivers;
use plimsoll_drivers::agents::client;
use plimsoll_host::api::{Client, HostState};

use crate::board::Shared;

const INTERVAL: Duration = Duration::from_secs(20);

/// The clients of the agents that answered last time, each with the keys that it was made from.
#[derive(Default)]
pub(crate) struct Agents(BTreeMap<String, (drivers::Agent, Client)>);

impl Agents {
    /// An agent that is silent or cannot be believed counts as having said nothing. The next plan names it.
    pub(crate) fn tick(&mut self, shared: &Shared) -> Duration {
        let cluster = shared.cluster();
        let hosts = shared.board().seen.hosts.clone();
        let mut kept = std::mem::take(&mut self.0);
        let awake = cluster.hosts.iter().filter(|host| hosts.get(&host.name).is_some_and(Result::is_ok));
        let answers: Vec<(&String, &drivers::Agent, Client, HostState)> = thread::scope(|scope| {
            let asked = awake.filter_map(|host| Some((&host.name, host.agent.as_ref()?))).map(|(name, keys)| {
                let old = kept.remove(name).filter(|(old, _)| old == keys).map(|(_, client)| client);
                scope.spawn(move || {
                    let client = old.or_else(|| client(keys).ok())?;
                    let state = client.host().ok()?;
                    Some((name, keys, client, state))
                })
            });
            asked.collect::<Vec<_>>().into_iter().filter_map(|answer| answer.join().ok()?).collect()
        });
        let now = shared.world.now();
        let mut risks = BTreeMap::new();
        let mut ready = BTreeMap::new();
        for (name, keys, client, state) in answers {
            self.0.insert(name.clone(), (keys.clone(), client));
            if state.believable(now).is_ok() {
                risks.extend(state.risk.map(|risk| (name.clone(), risk.probability)));
                ready.extend(state.vms.into_iter().filter_map(|vm| Some((vm.id, vm.ready?.get()))));
            }
        }
        let mut board = shared.board();
        (board.seen.agents, board.ready) = (risks, ready);
        // The first reading says which hosts are awake.
        if hosts.is_empty() { INTERVAL / 10 } else { INTERVAL }
    }
}
