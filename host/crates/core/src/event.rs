//! What can happen to an object.

use std::sync::Arc;

use crate::Object;

#[derive(Clone, Debug)]
pub enum Event {
    Create {
        object: Arc<Object>,
        initial_list: bool,
    },
    Update {
        old: Arc<Object>,
        new: Arc<Object>,
    },
    Delete {
        object: Arc<Object>,
        final_state_unknown: bool,
    },
    /// A periodic resync.
    Generic(Arc<Object>),
}

impl Event {
    /// The newest version in the event.
    pub fn object(&self) -> &Arc<Object> {
        match self {
            Self::Create { object, .. }
            | Self::Update { new: object, .. }
            | Self::Delete { object, .. }
            | Self::Generic(object) => object,
        }
    }

    /// Every version in the event, oldest first.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<Object>> {
        let old = match self {
            Self::Update { old, .. } => Some(old),
            _ => None,
        };
        old.into_iter().chain([self.object()])
    }

    /// Whether the object changed, as opposed to being shown again.
    pub fn is_change(&self) -> bool {
        !matches!(self, Self::Create { initial_list: true, .. } | Self::Generic(_))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Update { .. } => "update",
            Self::Delete { .. } => "delete",
            Self::Generic(_) => "generic",
        }
    }
}
