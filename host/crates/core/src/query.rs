//! Which objects of a kind.

use smol_str::SmolStr;

use crate::{FieldSelector, LabelSelector, Object};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    /// Empty: every namespace.
    pub namespace: SmolStr,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
}

impl Query {
    pub fn one(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), labels: LabelSelector::default(), fields: FieldSelector::named(name) }
    }

    pub fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && self.labels.matches(|key| object.label(key))
            && self.fields.matches(|path| object.scalar(path))
    }

    /// Whether every match of `narrower` is one of ours.
    pub fn covers(&self, narrower: &Self) -> bool {
        (self.namespace.is_empty() || self.namespace == narrower.namespace)
            && narrower.labels.implies(&self.labels)
            && narrower.fields.implies(&self.fields)
    }

    /// Facts that hold for every match. An index on any of them finds all the matches.
    pub fn anchors(&self) -> impl Iterator<Item = Anchor> {
        let labels = self.labels.required().map(|(key, value)| match value {
            Some(value) => Anchor { facet: Facet::Label(key.clone()), value: value.clone() },
            None => Anchor { facet: Facet::HasLabel(key.clone()), value: SmolStr::default() },
        });
        let fields = self
            .fields
            .required()
            .map(|(path, value)| Anchor { facet: Facet::Field(path.clone()), value: value.clone() });
        labels.chain(fields)
    }
}

/// Something about objects that can be indexed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Facet {
    Label(SmolStr),
    HasLabel(SmolStr),
    Field(SmolStr),
}

impl Facet {
    pub fn of(&self, object: &Object) -> Option<SmolStr> {
        match self {
            Self::Label(key) => object.label(key).map(SmolStr::new),
            Self::HasLabel(key) => object.label(key).map(|_| SmolStr::default()),
            Self::Field(path) => Some(object.scalar(path)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    pub facet: Facet,
    pub value: SmolStr,
}

#[cfg(test)]
mod tests {
    use crate::samples;

    #[test]
    fn a_query_that_covers_another_matches_all_that_it_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let objects: Vec<_> = (0..300).map(|_| samples::object(&mut random)).collect();
        let mut covering = 0;
        for _ in 0..3000 {
            let (wide, narrow) = (samples::query(&mut random), samples::query(&mut random));
            assert!(narrow.covers(&narrow));
            if wide.covers(&narrow) {
                covering += 1;
                assert!(
                    objects.iter().all(|object| wide.matches(object) || !narrow.matches(object)),
                    "{wide:?} {narrow:?}"
                );
            }
        }
        assert!(covering > 100);
    }
}
