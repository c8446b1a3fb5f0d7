//! Which objects the users' edits call for, worked out with no help from the plugins.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::edits::{Action, Edit, SELECTOR};
use crate::rig::*;

pub const LIFECYCLE: &str = "PediaClusterLifecycle";
pub const PEDIA: &str = "PediaCluster";
pub const POLICY: &str = "ClusterImportPolicy";

const PLACED_NAMESPACES: [&str; 2] = ["t0", "marked"];

/// Names an object in either world.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub on_hub: bool,
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn hub(kind: &'static str, namespace: &str, name: &str) -> Self {
        Self { on_hub: true, kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn of(kind: &'static str, object: &Value) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or(""));
        Self::hub(kind, namespace, name)
    }

    pub fn on_member(&self) -> Self {
        Self { on_hub: false, ..self.clone() }
    }

    /// Whether only a plugin makes such an object, and the model knows when.
    pub fn is_modelled(&self) -> bool {
        match self.kind {
            "ConfigMap" | "Secret" => !["platform", "imports"].contains(&&*self.namespace),
            "Bucket" | "ClusterRole" => !self.on_hub,
            "Namespace" => !self.on_hub && PLACED_NAMESPACES.contains(&&*self.name),
            kind => [LIFECYCLE, PEDIA].contains(&kind),
        }
    }

    /// The object that a plugin makes of this one, for as long as this one exists.
    fn dependent(&self) -> Option<Self> {
        let namespace = if self.kind == "Namespace" { &self.name } else { &self.namespace };
        match self.kind {
            LIFECYCLE => Some(Self { kind: PEDIA, ..self.clone() }),
            _ => (self.on_hub && PLACED_NAMESPACES.contains(&namespace.as_str())).then(|| self.on_member()),
        }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cluster = if self.on_hub { "hub" } else { "member" };
        write!(f, "{cluster} {} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Default)]
pub struct Model {
    /// What the users have applied.
    objects: BTreeMap<Id, Value>,
    /// By their source or policy.
    children: BTreeMap<Id, BTreeSet<Id>>,
    /// Those that an orphaning delete left behind.
    orphans: BTreeSet<Id>,
}

impl Model {
    /// Returns what is wanted at every moment of this edit.
    pub fn follow(&mut self, Edit { id, action }: &Edit) -> BTreeSet<Id> {
        let mut throughout = self.wanted();
        if let Action::Orphan = action {
            self.orphans.extend(self.children[id].clone());
        }
        if let Action::Delete | Action::Orphan | Action::Replace(_) = action {
            self.remove(id);
            throughout = &throughout & &self.wanted();
            throughout.retain(|it| it != id && Some(it) != id.dependent().as_ref());
        }
        if let Action::Apply(object) | Action::Replace(object) = action {
            self.objects.insert(id.clone(), object.clone());
            self.update_children();
        }
        &throughout & &self.wanted()
    }

    /// All that the plugins must make, or leave be.
    pub fn wanted(&self) -> BTreeSet<Id> {
        let mut wanted: BTreeSet<_> = self.children.values().flatten().chain(&self.orphans).cloned().collect();
        wanted.extend(Vec::from_iter(wanted.iter().chain(self.objects.keys()).filter_map(Id::dependent)));
        for (placement, label) in [("roles", "on"), ("steady", "steady")] {
            if self.objects.contains_key(&Id::hub("ClusterResourcePlacement", "", placement)) {
                wanted.extend(self.labelled("ClusterRole", "place", label).map(|(id, _)| id.on_member()));
            }
        }
        wanted
    }

    pub fn orphans(&self) -> &BTreeSet<Id> {
        &self.orphans
    }

    fn remove(&mut self, id: &Id) {
        let stays = |it: &Id| id.kind != "Namespace" || it.namespace != id.name;
        self.objects.retain(|it, _| it != id && stays(it));
        self.children.values_mut().chain([&mut self.orphans]).for_each(|children| children.retain(stays));
        self.update_children();
    }

    fn update_children(&mut self) {
        let children_of = |(id, object): (&Id, &Value)| {
            let children = match id.kind {
                POLICY => self.lifecycles(id),
                // A source keeps the copies that it has while its selector is missing.
                _ if id.namespace == "platform" => self.copies(id, object).or(self.children.get(id).cloned())?,
                _ => return None,
            };
            Some((id.clone(), children))
        };
        self.children = self.objects.iter().filter_map(children_of).collect();
    }

    fn copies(&self, source: &Id, object: &Value) -> Option<BTreeSet<Id>> {
        let selector = object["metadata"]["annotations"][SELECTOR].as_str()?;
        let selector = self.objects.get(&Id::hub("NamespaceSelector", "", selector))?;
        let copies = self
            .labelled("Namespace", "tier", selector["spec"]["selector"]["matchLabels"]["tier"].as_str()?)
            .filter(|(_, it)| it["metadata"]["annotations"]["configmanagement.gke.io/managed"] != "enabled")
            .map(|(namespace, _)| Id::hub(source.kind, &namespace.name, &source.name));
        Some(copies.collect())
    }

    /// Every policy but `imports` has one lifecycle, of its own name.
    fn lifecycles(&self, policy: &Id) -> BTreeSet<Id> {
        let lifecycle = |named_after: &Id| Id::hub(LIFECYCLE, "", &named_after.name);
        match &*policy.name {
            "imports" => self.labelled("ConfigMap", "import", "on").map(|(source, _)| lifecycle(source)).collect(),
            _ => [lifecycle(policy)].into(),
        }
    }

    fn labelled(&self, kind: &str, label: &str, value: &str) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter().filter(move |(id, object)| id.kind == kind && object["metadata"]["labels"][label] == value)
    }
}
