//! Self-contained HTML pages with charts: one file, with no script and nothing fetched.
//! A caller composes [`page()`] from [`section`]s, [`tiles`], [`table`]s and [`Chart`]s. All text is escaped.

mod axis;
pub mod backtest;
mod chart;
pub mod evidence;
pub mod models;
mod page;
pub mod rightsize;
pub mod sizing;
mod trend;
pub mod wording;

pub use axis::Axis;
pub use chart::{Chart, Ink};
pub use page::{Row, Tile, answer, fold, grid, page, section, strip, table, tiles};
pub use trend::Trend;
