//! The link between a host and its controller.
