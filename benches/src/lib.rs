//! Speed beside peers, and the papers' experiments.
