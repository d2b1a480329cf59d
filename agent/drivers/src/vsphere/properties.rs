//! Reads properties of managed objects, page by page.

use std::collections::BTreeMap;

use plimsoll_site::DriverError;

use super::session::{Call, refusal};
use super::xml::{Element, Ref, leaf};

const PAGE: usize = 500;

/// A type of object, and the paths to read of it.
pub(super) type Wanted<'a> = (&'a str, &'a [&'a str]);

/// An object, with those of the properties that it has and that the account may read.
#[derive(Clone, Debug, Default)]
pub(super) struct Object {
    pub(super) reference: Ref,
    properties: BTreeMap<String, Element>,
}

impl Object {
    pub(super) fn get(&self, path: &str) -> &Element {
        self.properties.get(path).unwrap_or(Element::missing())
    }

    /// A property that lists objects.
    pub(super) fn references(&self, path: &str) -> impl Iterator<Item = Ref> {
        self.get(path).children.iter().map(Element::reference)
    }

    pub(super) fn name(&self) -> String {
        self.get("name").title()
    }
}

impl Call<'_> {
    /// One object.
    pub(super) fn read(&self, object: &Ref, paths: &[&str]) -> Result<Object, DriverError> {
        let start = format!("<objectSet>{}</objectSet>", object.named("obj"));
        Ok(self.retrieve(&[(&object.kind, paths)], &start)?.pop().unwrap_or_default())
    }

    /// The objects that the property `path` of these lists.
    pub(super) fn follow(&self, from: &[&Ref], path: &str, wanted: &[Wanted]) -> Result<Vec<Object>, DriverError> {
        let start = |object: &&Ref| {
            let way = leaf("type", &object.kind) + &leaf("path", path) + "<skip>false</skip>";
            format!(
                r#"<objectSet>{}<skip>true</skip><selectSet xsi:type="TraversalSpec">{way}</selectSet></objectSet>"#,
                object.named("obj")
            )
        };
        if from.is_empty() { Ok(Vec::new()) } else { self.retrieve(wanted, &String::from_iter(from.iter().map(start))) }
    }

    /// All objects of some types.
    pub(super) fn find(&self, wanted: &[Wanted]) -> Result<Vec<Object>, DriverError> {
        let kinds = String::from_iter(wanted.iter().map(|(kind, _)| leaf("type", kind)));
        let arguments = self.session.service("rootFolder").named("container") + &kinds + "<recursive>true</recursive>";
        let view = self.ask_service("CreateContainerView", "viewManager", &arguments)?.at("returnval").reference();
        let found = self.follow(&[&view], "view", wanted);
        self.ask("DestroyView", &view, "").ok();
        found
    }

    fn retrieve(&self, wanted: &[Wanted], starts: &str) -> Result<Vec<Object>, DriverError> {
        let set = |(kind, paths): &Wanted| {
            format!(
                "<propSet>{}{}</propSet>",
                leaf("type", kind),
                String::from_iter(paths.iter().map(|path| leaf("pathSet", path)))
            )
        };
        let sets = String::from_iter(wanted.iter().map(set));
        let arguments = format!("<specSet>{sets}{starts}</specSet><options>{}</options>", leaf("maxObjects", PAGE));
        let mut reply = self.ask_service("RetrievePropertiesEx", "propertyCollector", &arguments)?;
        let mut objects = Vec::new();
        loop {
            let page = reply.children.pop().unwrap_or_default();
            let token = page.at("token").text.clone();
            for content in page.children.into_iter().filter(|child| child.name == "objects") {
                objects.push(object(content)?);
            }
            if token.is_empty() {
                return Ok(objects);
            }
            reply = self.ask_service("ContinueRetrievePropertiesEx", "propertyCollector", &leaf("token", token))?;
        }
    }
}

fn object(content: Element) -> Result<Object, DriverError> {
    // In an expired session the request succeeds, and every property is missing.
    if let Some(fault) =
        content.all("missingSet").map(|it| it.at("fault.fault")).find(|fault| fault.kind == "NotAuthenticated")
    {
        return Err(refusal("vCenter, RetrievePropertiesEx", fault, "the session has ended"));
    }
    let reference = content.at("obj").reference();
    let property =
        |mut set: Element| Some((set.at("name").text.clone(), set.children.pop().filter(|it| it.name == "val")?));
    Ok(Object {
        reference,
        properties: content.children.into_iter().filter(|it| it.name == "propSet").filter_map(property).collect(),
    })
}
