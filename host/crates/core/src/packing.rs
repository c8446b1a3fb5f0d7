//! Compresses the objects of one resource against a dictionary made of their own siblings.

use std::{borrow::Cow, cell::RefCell, sync::Arc};

use zstd::zstd_safe::{CCtx, CDict, DCtx, DDict};

/// A dictionary costs over 100 KiB, so it pays only once this much has been stored without one.
const PLAIN_BYTES: usize = 128 << 10;
const SAMPLES: usize = 12;
const SAMPLE_BYTES: usize = 8 << 10;
const LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<(CCtx<'static>, Vec<u8>)> = RefCell::new((CCtx::create(), Vec::new()));
    static EXPANDER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(crate) enum Packed {
    Plain(Box<str>),
    Compressed { frame: Box<[u8]>, dictionary: Arc<DDict<'static>> },
}

impl Packed {
    pub fn expand(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(json) => Cow::Borrowed(json),
            Self::Compressed { frame, dictionary } => {
                Cow::Owned(expand(frame, dictionary).expect("we made this frame"))
            }
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Plain(json) => json.len(),
            Self::Compressed { frame, .. } => frame.len(),
        }
    }
}

fn expand(frame: &[u8], dictionary: &DDict<'_>) -> Option<String> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok()??;
    let mut json = Vec::with_capacity(size.try_into().ok()?);
    EXPANDER.with_borrow_mut(|context| context.decompress_using_ddict(&mut json, frame, dictionary)).ok()?;
    String::from_utf8(json).ok()
}

/// Learns from what it packs. A new one stores its first objects as they are.
///
/// A list comes sorted by name, so its first objects are too alike to stand for the rest. The
/// packer keeps a uniform sample of all that it has seen, and makes a new dictionary of it each
/// time the volume has grown fourfold. An old dictionary lives as long as an object uses it.
#[derive(Default)]
pub struct Packer {
    dictionary: Option<(CDict<'static>, Arc<DDict<'static>>)>,
    samples: Vec<Box<[u8]>>,
    objects_seen: usize,
    bytes_seen: usize,
    bytes_at_last_lesson: usize,
}

impl Packer {
    /// None: it is best left as it is.
    pub(crate) fn pack(&mut self, json: &str) -> Option<Packed> {
        self.observe(json.as_bytes());
        self.compress(json)
    }

    fn compress(&self, json: &str) -> Option<Packed> {
        let (compressing, expanding) = self.dictionary.as_ref()?;
        COMPRESSOR.with_borrow_mut(|(context, buffer)| {
            buffer.clear();
            buffer.reserve(zstd::zstd_safe::compress_bound(json.len()));
            context.compress_using_cdict(buffer, json.as_bytes(), compressing).ok()?;
            Some(Packed::Compressed { frame: buffer.as_slice().into(), dictionary: expanding.clone() })
        })
    }

    fn observe(&mut self, json: &[u8]) {
        self.objects_seen += 1;
        self.bytes_seen += json.len();
        // Most informers stay small, and should not hold their objects twice.
        if self.bytes_seen < PLAIN_BYTES / 2 {
            return;
        }
        let sample = || json[..json.len().min(SAMPLE_BYTES)].into();
        if self.samples.len() < SAMPLES {
            self.samples.push(sample());
        } else if let Some(replaced) = self.samples.get_mut(fastrand::usize(..self.objects_seen)) {
            *replaced = sample();
        }
        if self.bytes_seen >= PLAIN_BYTES.max(self.bytes_at_last_lesson.saturating_mul(4)) {
            self.bytes_at_last_lesson = self.bytes_seen;
            let content = self.samples.concat();
            self.dictionary = CDict::try_create(&content, LEVEL).zip(DDict::try_create(&content).map(Arc::new));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_shrink_and_still_expand_after_the_dictionary_has_moved_on() {
        let json = |n| {
            format!(r#"{{"name":"pod-{n}","spec":"{}"}}"#, (0..300).map(|i| (i * 7919).to_string()).collect::<String>())
        };
        let mut packer = Packer::default();
        let packed: Vec<_> =
            (0..2000).map(|n| packer.pack(&json(n)).unwrap_or(Packed::Plain(json(n).into()))).collect();
        for (n, object) in packed.iter().enumerate() {
            assert_eq!(object.expand(), json(n));
        }
        assert!(packed[1999].len() < json(1999).len() / 10);
    }
}
