//! What a vendor gets from a port: a risk that needs no word from the host, the same bits on every processor, and a
//! link that only the host can use.

mod c;
mod key;
mod linux;
mod silence;
mod week;
