//! What `pintle init` could not carry over.

/// Each is a sentence or two.
pub type Remarks = Vec<String>;
