//! Results as a table, CSV or JSON.
