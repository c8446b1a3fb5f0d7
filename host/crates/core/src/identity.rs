//! Which controller, and of which installation. Both are written into the marks on children.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::marks;

/// The longest value of a label.
const MAX_MARK_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ControllerId {
    /// That of a NamespacedController. Empty for any other controller.
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl ControllerId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn is_tenant(&self) -> bool {
        !self.namespace.is_empty()
    }

    /// Its name in labels, field managers and file names. No two have the same, since no name has a `_`.
    pub fn mark(&self) -> SmolStr {
        let Self { namespace, name } = self;
        if !self.is_tenant() {
            name.clone()
        } else if namespace.len() + name.len() < MAX_MARK_BYTES {
            format!("{namespace}_{name}").into()
        } else {
            format!("{namespace:.12}_{name:.17}_{}", marks::digest(&self.to_string())).into()
        }
    }

    /// Whether [`Self::mark`] could have given it, as far as that makes it safe in a file's name.
    pub fn is_mark(text: &str) -> bool {
        (1..=MAX_MARK_BYTES).contains(&text.len())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'_'))
    }
}

/// `NAME` or `NAMESPACE/NAME`, as in status, logs and metrics.
impl fmt::Display for ControllerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_tenant() {
            true => write!(f, "{}/{}", self.namespace, self.name),
            false => self.name.fmt(f),
        }
    }
}

/// The hosts that share one Lease, as one version of a controller knows them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    /// Unique in its own cluster, and has no `@`.
    pub name: SmolStr,
    /// Tells its own cluster from others. Empty for a controller that has no children in those.
    pub cluster_id: SmolStr,
    /// When the controller's version was loaded, in seconds since the epoch. It takes over only those children of another
    /// installation that were last written before, or two that both run it would take them from each other for ever.
    pub since: i64,
}

impl Installation {
    /// The value of [`marks::INSTALLATION`] on a child in the cluster of this name. At home it leaves out the cluster's
    /// ID, so that it still holds after a restore into a new cluster.
    pub fn mark(&self, cluster: &str) -> String {
        if cluster.is_empty() { self.name.to_string() } else { format!("{}@{}", self.name, self.cluster_id) }
    }

    /// Whether the installation that left `mark` in that cluster has the same home as this one.
    pub fn is_neighbour_of(&self, mark: &str, cluster: &str) -> bool {
        mark.split_once('@').map(|(_, id)| id) == (!cluster.is_empty()).then_some(self.cluster_id.as_str())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_controllers_have_one_mark_and_each_fits_a_label() {
        let long = "a".repeat(62);
        let ids = [
            ControllerId::new("", "a-b.c"),
            ControllerId::new("a", "b.c"),
            ControllerId::new("a-b", "c"),
            ControllerId::new("a", "b-c"),
            ControllerId::new("a", &long[1..]),
            ControllerId::new("a", &long),
            ControllerId::new(&long, &(long.clone() + "x")),
            ControllerId::new(&long, &(long.clone() + "y")),
        ];
        let marks: HashSet<_> = ids.iter().map(ControllerId::mark).collect();
        assert_eq!(marks.len(), ids.len());
        assert!(marks.iter().all(|mark| ControllerId::is_mark(mark)), "{marks:?}");
        assert_eq!([ids[0].mark(), ids[1].mark()], ["a-b.c", "a_b.c"]);
    }
}
