//! A bearer token in a file that is replaced from time to time, as a ServiceAccount's is.
//!
//! kube would keep a revoked token for most of a minute, which is longer than a Lease lasts, and
//! would send a final newline as part of it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Context;
use http::HeaderValue;
use parking_lot::Mutex;

const REREAD_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct TokenFile {
    path: PathBuf,
    last_read: Mutex<(HeaderValue, Instant)>,
}

impl TokenFile {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let header = read(&path).with_context(|| format!("cannot read the token file {}", path.display()))?;
        Ok(Self { path, last_read: Mutex::new((header, Instant::now())) })
    }

    /// The `Authorization` header. While the file is missing or empty, the last token serves.
    pub fn header(&self) -> HeaderValue {
        let (header, read_at) = &mut *self.last_read.lock();
        if read_at.elapsed() >= REREAD_AFTER
            && let Ok(fresh) = read(&self.path)
        {
            (*header, *read_at) = (fresh, Instant::now());
        }
        header.clone()
    }
}

fn read(path: &Path) -> anyhow::Result<HeaderValue> {
    let text = fs::read_to_string(path)?;
    anyhow::ensure!(!text.trim().is_empty(), "it is empty");
    let mut header = HeaderValue::try_from(format!("Bearer {}", text.trim()))?;
    header.set_sensitive(true);
    Ok(header)
}
