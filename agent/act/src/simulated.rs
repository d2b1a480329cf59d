//! A [`Site`] on the simulator.

use std::path::Path;
use std::sync::Arc;

use plimsoll_drivers::simulated::Simulated;
use plimsoll_site::Limits;

use crate::ledger::Folder;
use crate::site::Site;

impl Site {
    /// A site on a simulated cluster, with its state in the folder `state_dir`.
    #[must_use]
    pub fn simulated(simulated: &Simulated, state_dir: &Path) -> Self {
        Self::simulated_with(simulated, Folder::on_disk(state_dir.into()))
    }

    /// The same with its state on the simulator's own disk.
    #[must_use]
    pub fn in_memory(simulated: &Simulated) -> Self {
        Self::simulated_with(simulated, Folder { path: "state".into(), volume: Arc::new(simulated.clone()) })
    }

    fn simulated_with(simulated: &Simulated, folder: Folder) -> Self {
        let switches = simulated.clone();
        Self {
            path: "simulated.toml".into(),
            is_from_file: false,
            cluster: simulated.cluster().clone(),
            limits: Limits::of(simulated.cluster()),
            folder,
            machine: "simulator".into(),
            hypervisor: Box::new(simulated.clone()),
            unreachable: None,
            switch: Box::new(move |host| Ok(switches.switch(host))),
            agents: Box::new(simulated.clone()),
            history: Default::default(),
            clock: Box::new(simulated.clone()),
        }
    }
}
