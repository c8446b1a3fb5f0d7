//! What is wrong with a file, and where.

use std::{
    fmt,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct ReadError {
    pub(super) place: Location,
    pub(super) cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(super) file: PathBuf,
    pub(super) line: Option<u64>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.display().fmt(f)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl ReadError {
    pub(crate) fn new(file: &Path, line: Option<u64>, cause: impl fmt::Display) -> Self {
        Self { place: Location { file: file.into(), line }, cause: cause.to_string() }
    }
}
