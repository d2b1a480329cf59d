//! XML as the vSphere API has it: elements with text or children, and types as attributes.

use std::fmt::Display;
use std::str::FromStr;

const INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// An element. One that is missing is empty, and so are all its parts.
#[derive(Clone, Debug, Default)]
pub(super) struct Element {
    pub(super) name: String,
    /// Its `xsi:type`, under whatever prefix.
    pub(super) kind: String,
    /// For a reference, the type of the object.
    target: String,
    pub(super) text: String,
    pub(super) children: Vec<Element>,
}

static MISSING: Element = Element {
    name: String::new(),
    kind: String::new(),
    target: String::new(),
    text: String::new(),
    children: Vec::new(),
};

/// A managed object, such as the `HostSystem` `host-12`. It is unique only within one vCenter.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ref {
    pub(super) kind: String,
    pub(super) id: String,
}

impl Ref {
    pub(super) fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.into(), id: id.into() }
    }

    /// As an element of this name.
    pub(super) fn named(&self, name: &str) -> String {
        format!(r#"<{name} type="{}">{}</{name}>"#, escaped(&self.kind), escaped(&self.id))
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// An element that holds text.
pub(super) fn leaf(name: &str, text: impl Display) -> String {
    format!("<{name}>{}</{name}>", escaped(&text.to_string()))
}

impl Element {
    pub(super) fn parse(text: &str) -> Result<Self, roxmltree::Error> {
        Ok(Self::of(roxmltree::Document::parse(text)?.root_element()))
    }

    fn of(node: roxmltree::Node) -> Self {
        let plain = node.attributes().find(|it| it.name() == "type" && it.namespace().is_none());
        Self {
            name: node.tag_name().name().into(),
            kind: node
                .attribute((INSTANCE, "type"))
                .and_then(|kind| kind.rsplit(':').next())
                .unwrap_or_default()
                .into(),
            target: plain.map(|it| it.value()).unwrap_or_default().into(),
            text: node.text().unwrap_or_default().trim().into(),
            children: node.children().filter(roxmltree::Node::is_element).map(Self::of).collect(),
        }
    }

    pub(super) fn missing() -> &'static Self {
        &MISSING
    }

    pub(super) fn exists(&self) -> bool {
        !self.name.is_empty()
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first element along a path such as `hardware.cpuMhz`.
    pub(super) fn at(&self, path: &str) -> &Self {
        path.split('.')
            .fold(self, |element, name| element.children.iter().find(|child| child.name == name).unwrap_or(&MISSING))
    }

    pub(super) fn value<T: FromStr>(&self) -> Option<T> {
        self.text.parse().ok()
    }

    pub(super) fn is_true(&self) -> bool {
        matches!(&*self.text, "true" | "1")
    }

    pub(super) fn reference(&self) -> Ref {
        Ref::new(&self.target, &self.text)
    }

    /// The name of an object, in which vCenter escapes three characters.
    pub(super) fn title(&self) -> String {
        plimsoll_site::one_line(&self.text.replace("%2f", "/").replace("%5c", "\\").replace("%25", "%"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_are_read_under_any_prefix_and_text_stays_text() {
        for prefix in ["xsi", "XMLSchema-instance"] {
            let name = leaf("name", "a<b>&%2f");
            let text = format!(
                r#"<o xmlns:{prefix}="{INSTANCE}"><val {prefix}:type="ManagedObjectReference" type="HostSystem">host-1</val>{name}</o>"#
            );
            let read = Element::parse(&text).unwrap();
            assert_eq!(
                (&*read.at("val").kind, read.at("val").reference()),
                ("ManagedObjectReference", Ref::new("HostSystem", "host-1"))
            );
            assert_eq!((&*read.at("name").title(), read.at("no.such").exists()), ("a<b>&/", false));
        }
    }
}
