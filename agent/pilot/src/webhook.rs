//! Posts news to a chat, as `{"text": …}`: the form that Slack's and Mattermost's incoming webhooks share.
//! It has a thread of its own, so a dead receiver delays nothing else.

use std::time::Duration;

use anyhow::Result;
use plimsoll_http::{Secret, cause, client};
use plimsoll_site::Event;
use reqwest::Url;
use reqwest::blocking::Client;
use serde_json::json;

use crate::Entry;
use crate::board::{Part, Shared, lock};

const INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(30);
/// The lines that wait for a receiver that is down. Older ones are dropped, and counted.
const MOST_LINES: usize = 20;

/// A receiver of news.
pub struct Webhook {
    client: Client,
    url: Url,
    unsent: Vec<String>,
    dropped: usize,
}

impl Webhook {
    /// The URL is a secret, since whoever has it can post. No message names it.
    pub fn new(url: &Secret) -> Result<Self> {
        let unusable = |_| anyhow::anyhow!("the webhook's address must be an http:// or https:// URL, with no user");
        let (client, url) = client(url.expose(), None, PATIENCE).map_err(unusable)?;
        Ok(Self { client, url, unsent: Vec::new(), dropped: 0 })
    }

    /// Posts all that is new as one message. Returns the time until it should be called again.
    pub(crate) fn tick(hook: Option<&mut Self>, shared: &Shared) -> Duration {
        let news = std::mem::take(&mut lock(&shared.log).follow().news);
        let Some(hook) = hook else { return INTERVAL };
        hook.unsent.extend(news.iter().map(line));
        hook.dropped += hook.unsent.drain(..hook.unsent.len().saturating_sub(MOST_LINES)).count();
        if hook.unsent.is_empty() {
            return INTERVAL;
        }
        let mut text = format!("Plimsoll, {}: {}", inert(&shared.world.name()), hook.unsent.join("\n"));
        if hook.dropped > 0 {
            text += &format!("\nThe log has {} earlier events that were not sent.", hook.dropped);
        }
        let answer = hook.client.post(hook.url.clone()).json(&json!({ "text": text })).send();
        let failure = match answer {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => Some(format!("HTTP {}", reply.status().as_u16())),
            Err(error) => Some(cause(&error.without_url())),
        };
        if failure.is_none() {
            (hook.unsent, hook.dropped) = (Vec::new(), 0);
        }
        let wait = failure.as_ref().map_or(INTERVAL, |_| RETRY);
        shared.trouble(Part::Webhook, failure.map(|why| format!("the webhook takes no message: {why}")));
        wait
    }
}

fn line(entry: &Entry) -> String {
    let reason = entry.reason.as_deref().filter(|_| entry.event == Event::Done).map(|reason| format!(" {reason}"));
    inert(&format!("{}{}", entry.text, reason.unwrap_or_default()))
}

/// A VM's name must not call a channel or make a link. Slack reads `<…>`, and Mattermost `@name` and Markdown.
fn inert(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace('@', "@\u{200b}").replace("](", "]\u{200b}(")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_calls_nobody_and_links_nowhere() {
        assert_eq!(super::inert("<!channel> @all [a](b) &"), "&lt;!channel&gt; @\u{200b}all [a]\u{200b}(b) &amp;");
    }
}
