//! Load history and the cluster file, and the readers that produce them.
