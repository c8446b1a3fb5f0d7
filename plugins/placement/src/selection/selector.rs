//! One of a placement's `resourceSelectors`.

use fleet_api::PLACEMENT_GROUP;
use fleet_api::fields::{Fields, UNSUPPORTED};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value};

use crate::labels::Labels;
use crate::view::View;

/// The reason of an error that only an edit of the placement, or a new kind, can cure.
pub const INVALID: &str = "InvalidResourceSelectors";

pub struct ResourceSelector {
    pub kind: Kind,
    /// Empty: any.
    pub name: String,
    pub labels: Selector,
    /// Whether a Namespace brings what is in it.
    pub with_contents: bool,
}

impl ResourceSelector {
    pub fn parse_all(selectors: &Value) -> Result<Vec<Self>> {
        let parse = |(index, selector): (usize, &Value)| Self::parse(&format!("resourceSelectors[{index}]"), selector);
        fleet_api::items(selectors).iter().enumerate().map(parse).collect()
    }

    /// What the selectors would select without the fields that are refused.
    pub fn meant_by(selectors: &Value) -> Vec<Self> {
        let parse = |selector: &Value| {
            let only =
                |fields: &[&str]| Self::parse("", &fields.iter().map(|&it| (it, selector[it].clone())).collect());
            Self::parse("", selector)
                .or_else(|_| only(&["group", "version", "kind", "name", "labelSelector"]))
                .or_else(|_| only(&["group", "version", "kind", "name"]))
        };
        fleet_api::items(selectors).iter().flat_map(parse).collect()
    }

    fn parse(path: &str, selector: &Value) -> Result<Self> {
        let mut fields = Fields::of(path, selector.clone())?;
        let [group, version, kind, name] = ["group", "version", "kind", "name"]
            .map(|field| fields.take(field).as_str().unwrap_or_default().to_owned());
        if group == PLACEMENT_GROUP && kind.ends_with("Envelope") {
            return Err(Error::new(UNSUPPORTED, format!("{path}.kind: envelopes, such as {kind}, are not supported")));
        }
        let labels = labels_in(fields.take("labelSelector")).map_err(|error| invalid(error).context(path))?;
        let scope = fields.choice("selectionScope", &["NamespaceWithResources", "NamespaceOnly"])?;
        fields.finish()?;
        let kind = Kind::new(&group, &version, &kind);
        Ok(Self { kind, name, labels, with_contents: scope != Some("NamespaceOnly") })
    }

    /// Whether the hub has this object, and this selects it.
    pub fn selects(&self, hub: &View, key: &Key) -> Result<bool> {
        let is_content = !key.namespace.is_empty();
        let named = if is_content { Key::new(&fleet_api::namespace_kind(), "", &key.namespace) } else { key.clone() };
        Ok(self.kind.matches(&named.kind())
            && (self.name.is_empty() || self.name == named.name)
            && (self.with_contents || !is_content)
            && hub.find(&named)?.is_some_and(|object| self.labels.matches(object.labels()))
            && hub.find(key)?.is_some())
    }
}

pub fn any_selects(selectors: &[ResourceSelector], hub: &View, key: &Key) -> Result<bool> {
    selectors.iter().try_fold(false, |found, selector| Ok(found || selector.selects(hub, key)?))
}

fn labels_in(selector: Value) -> Result<Selector> {
    serde_json::from_value::<Option<Labels>>(selector)?.unwrap_or_default().selector()
}

pub(super) fn invalid(problem: impl ToString) -> Error {
    Error::new(INVALID, problem.to_string())
}
