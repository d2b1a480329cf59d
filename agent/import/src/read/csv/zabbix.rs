//! A dump of Zabbix's `history` or `trends` table, perhaps joined to its hosts. What Zabbix calls a host is our VM.

use super::layout::Layout;
use super::long::Long;
use super::sheet::Sheet;
use super::table::Heading;
use super::{Opened, Rows};

/// A trend is the hour that starts at its clock.
const TREND_SECONDS: u32 = 3600;

pub(super) fn open(layout: &Layout, heading: &Heading, sheet: &mut Sheet) -> Opened {
    let any = |headers: &[&str]| headers.iter().find_map(|header| layout.find(header));
    let (Some(_), Some(value)) = (layout.find("clock"), any(&["valueavg", "value"])) else { return Ok(None) };
    let Some(name) = any(&["vm", "host", "hostname", "hostid", "itemid"]) else { return Ok(None) };
    let is_trends = layout.headers[value] == "valueavg";
    let own = Layout {
        name: Some(name),
        usage: Some((value, None)),
        vcpus: layout.vcpus,
        stamps_starts: is_trends,
        interval_seconds: is_trends.then_some(TREND_SECONDS),
        ..layout.blank()
    };
    // Several items of one host are several metrics.
    let items = ["itemid", "key", "name"].iter().filter_map(|header| layout.find(header)).filter(|&at| at != name);
    Ok(Some(Box::new(Long::bare(own, items.collect(), heading, sheet)) as Box<dyn Rows>))
}
