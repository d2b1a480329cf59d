//! Reads and changes a live cluster: moves VMs and switches hosts.
