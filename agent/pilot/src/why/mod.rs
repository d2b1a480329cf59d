//! Why was it slow? A `scene` is one host at one time. The pilot keeps the worst of each contended step, and any other
//! is put together from samples: `past` finds them, and `verdict` puts one in words.

mod past;
mod scene;
mod verdict;

pub use self::past::{Episode, Past, Subject};
pub use self::scene::{Party, Scene};
pub use self::verdict::{Answer, Verdict};
