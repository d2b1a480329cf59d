//! The host agent: collects, stores, refits and serves.
