//! The labels and annotations that the host puts on children, which `wit/README.md` explains, and on mirrors.

use crate::{Digest, Object};

pub const CONTROLLER: &str = "pintle.dev/controller";
pub const OWNER: &str = "pintle.dev/owner";
pub const CHILD: &str = "pintle.dev/child";
pub const LABELS: [&str; 3] = [CONTROLLER, OWNER, CHILD];

pub const OWNER_KEY: &str = "pintle.dev/owner-key";
pub const OWNER_UID: &str = "pintle.dev/owner-uid";
pub const CHILD_KIND: &str = "pintle.dev/child-kind";
pub const APPLIED_FIELDS: &str = "pintle.dev/applied-fields";
pub const REWRITTEN: &str = "pintle.dev/rewritten";
pub const ORPHANED: &str = "pintle.dev/orphaned";
pub const INSTALLATION: &str = "pintle.dev/installation";
pub const ANNOTATIONS: [&str; 7] =
    [OWNER_KEY, OWNER_UID, CHILD_KIND, APPLIED_FIELDS, REWRITTEN, ORPHANED, INSTALLATION];

/// On a Controller object that only shows a file. As a label, a digest of the installation. As an annotation,
/// `CONTROLLER@INSTALLATION`, so that a copy under another name is no mirror.
pub const MIRROR: &str = "pintle.dev/mirror";

/// The installation whose file this Controller object mirrors.
pub fn mirror_holder(controller: &Object) -> Option<String> {
    controller.label(MIRROR).filter(|_| controller.namespace().is_empty())?;
    let mark = controller.details().annotations.remove(MIRROR)?;
    Some(mark.strip_prefix(controller.name())?.strip_prefix('@')?.into())
}

pub fn is_mark(key: &str) -> bool {
    LABELS.contains(&key) || ANNOTATIONS.contains(&key)
}

/// The first 32 hex digits of the SHA-256.
pub fn digest(text: &str) -> String {
    Digest::of(text.as_bytes()).hex()[..32].into()
}
