//! Everything that crosses a wire: the [`http`] client with its TLS and secrets, the agent's [`api`] with the server
//! that guards it, and the host's end of the [`link`] to a controller.

pub mod api;
pub mod http;
pub mod link;
