//! How much of each object is kept.

/// The default is all but `managedFields`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Projection {
    pub metadata_only: bool,
    pub managed_fields: bool,
}

impl Projection {
    pub const METADATA: Self = Self { metadata_only: true, managed_fields: false };

    pub fn covers(self, wanted: Self) -> bool {
        (wanted.metadata_only || !self.metadata_only) && (self.managed_fields || !wanted.managed_fields)
    }
}
