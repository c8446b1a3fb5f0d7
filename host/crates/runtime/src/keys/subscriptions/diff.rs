//! Tells whether two versions of a document differ at a JSON pointer.
//!
//! Each object or array is taken apart at most once. So a thousand keys that each read their own entry of one
//! ConfigMap cost one pass over it.

use std::{borrow::Cow, collections::HashMap, ops::Range};

use pintle_core::Cursor;
use smol_str::{SmolStr, ToSmolStr};

pub(super) struct Diff<'a> {
    texts: [Cow<'a, str>; 2],
    root: Node,
}

#[derive(Default)]
struct Node {
    /// Its place in each text. Empty where it is absent.
    spans: [Range<usize>; 2],
    /// The members or items that differ, once a pointer has led here.
    differing: Option<HashMap<SmolStr, Node>>,
}

impl<'a> Diff<'a> {
    pub fn new(old: Cow<'a, str>, new: Cow<'a, str>) -> Self {
        Self { root: Node { spans: [0..old.len(), 0..new.len()], differing: None }, texts: [old, new] }
    }

    /// Whether [`pintle_core::pointer`] gives another answer for each version.
    pub fn differs_at(&mut self, pointer: &str) -> bool {
        let Some(steps) = pointer.strip_prefix('/') else {
            return pointer.is_empty() && self.texts[0] != self.texts[1];
        };
        let texts = &self.texts;
        let found = steps.split('/').try_fold(&mut self.root, |node, step| match step.contains('~') {
            true => node.differing(texts).get_mut(step.replace("~1", "/").replace("~0", "~").as_str()),
            false => node.differing(texts).get_mut(step),
        });
        found.is_some()
    }
}

impl Node {
    fn differing(&mut self, texts: &[Cow<'_, str>; 2]) -> &mut HashMap<SmolStr, Node> {
        self.differing.get_or_insert_with(|| {
            let mut parts = HashMap::<SmolStr, Node>::new();
            for (side, span) in self.spans.iter().enumerate() {
                each_part(&texts[side][span.clone()], |name, part| {
                    parts.entry(name).or_default().spans[side] = span.start + part.start..span.start + part.end;
                });
            }
            parts.retain(|_, Node { spans: [old, new], .. }| texts[0][old.clone()] != texts[1][new.clone()]);
            parts
        })
    }
}

/// The members of an object, or the items of an array under their indexes. Anything else has no parts.
fn each_part(json: &str, mut each: impl FnMut(SmolStr, Range<usize>)) -> Option<()> {
    let mut read = |name: SmolStr, cursor: &mut Cursor<'_>| {
        let length = cursor.value()?.len();
        each(name, cursor.bytes_read() - length..cursor.bytes_read());
        Some(())
    };
    let (mut cursor, mut indexes) = (Cursor::new(json), 0_usize..);
    match cursor.peek()? {
        b'[' => cursor.items(|cursor| read(indexes.next()?.to_smolstr(), cursor)),
        _ => cursor.members(|name, cursor| read(name.into(), cursor)),
    }
}

#[cfg(test)]
mod tests {
    use pintle_core::{pointer, samples};

    use super::*;

    #[test]
    fn a_pointer_differs_just_if_a_guest_would_get_another_answer() {
        let (mut differing, mut same) = (0, 0);
        for seed in 0..1000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let [shared, before, after] = [(); 3].map(|()| samples::json(random, 3));
            let old = format!(r#"{{"a":{shared},"0":{before}}}"#);
            let new = format!(r#"{{"{}":{after},"a":{shared}}}"#, random.u8(..2));
            let mut diff = Diff::new(old.as_str().into(), new.as_str().into());
            for _ in 0..40 {
                let path = samples::text(random, &["/a", "/0", "/0", "/1", "/2", "/", "/~0", "/~1", "/01", "a"], 3);
                let expected = pointer(&old, &path) != pointer(&new, &path);
                assert_eq!(diff.differs_at(&path), expected, "seed {seed}: {path}");
                let is_deep = path.matches('/').count() > 1 && pointer(&old, &path).is_some();
                *(if expected { &mut differing } else { &mut same }) += usize::from(is_deep);
            }
        }
        assert!(differing > 100 && same > 100, "{differing} {same}");
    }
}
