//! Which of a member's Works holds which object.
//!
//! An object that changes Works must never be between two: the hub would forget to have it deleted
//! one day, and an agent that takes no orders would delete it at once. The Works are numbered, and
//! three rules see to that:
//!
//! 1. An object only ever moves up, and one that is in two Works stays in the higher.
//! 2. Works are written from the highest down, and after a failure none gives an object away.
//! 3. Each write is conditional on the version of the Work that was planned on.
//!
//! So a Work lets go of a wanted object only if a higher one has held it, which in turn lets go only
//! for a still higher one. That holds on a cache that lags, and wherever the writing stops.

use std::collections::BTreeMap;

use pintle_sdk::Key;
use pintle_sdk::serde_json::Value;

const MAX_BYTES: usize = 800 << 10;

/// The status has an entry for each manifest, and must fit in the same 1.5 MiB of etcd.
const MAX_MANIFESTS: usize = 500;

/// The objects of each Work, by its number.
pub type Layout = BTreeMap<u32, Vec<Key>>;

#[derive(Default)]
struct Load {
    bytes: usize,
    manifests: usize,
}

impl Load {
    /// An object above the limit gets a Work of its own.
    fn take(&mut self, bytes: usize) -> bool {
        let fits = self.manifests == 0 || (self.bytes + bytes <= MAX_BYTES && self.manifests < MAX_MANIFESTS);
        if fits {
            self.bytes += bytes;
            self.manifests += 1;
        }
        fits
    }
}

/// Lays out objects of these sizes, and keeps their order within each Work. An object stays where it
/// is while it fits, so an edit rewrites one Work. Work 0 is there even if it is empty.
pub fn pack(before: &Layout, wanted: &[(&Key, usize)]) -> Layout {
    let homes: BTreeMap<&Key, u32> =
        before.iter().flat_map(|(&number, keys)| keys.iter().map(move |key| (key, number))).collect();
    let mut loads = BTreeMap::<u32, Load>::new();
    let mut take = |number: u32, bytes| loads.entry(number).or_default().take(bytes);
    let staying: Vec<_> =
        wanted.iter().map(|&(key, bytes)| homes.get(key).copied().filter(|&home| take(home, bytes))).collect();

    let mut after = Layout::from([(0, Vec::new())]);
    for (&(key, bytes), home) in wanted.iter().zip(staying) {
        let lowest = homes.get(key).map_or(0, |home| home + 1);
        let number = home.or_else(|| (lowest..).find(|&number| take(number, bytes)));
        after.entry(number.expect("an empty Work takes anything")).or_default().push(key.clone());
    }
    after
}

pub fn fit_in_one(sizes: impl IntoIterator<Item = usize>) -> bool {
    let mut load = Load::default();
    sizes.into_iter().all(|bytes| load.take(bytes))
}

/// As the API server stores it: Go writes `<`, `>` and `&` as escapes of six bytes.
pub fn stored_size(manifest: &Value) -> usize {
    let json = manifest.to_string();
    json.len() + 5 * json.bytes().filter(|byte| b"<>&".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::json;

    use super::*;

    /// Works as `ab|c`, and objects with their sizes in KiB.
    fn packed(before: &str, wanted: &[(char, usize)]) -> String {
        let key = |name: char| Key::synthetic(&name.to_string());
        let before = (0..).zip(before.split('|').map(|work| work.chars().map(key).collect())).collect();
        let keys: Vec<_> = wanted.iter().map(|&(name, _)| key(name)).collect();
        let wanted: Vec<_> = keys.iter().zip(wanted).map(|(key, (_, size))| (key, size << 10)).collect();
        let after = pack(&before, &wanted);
        let names = |number| after.get(&number).into_iter().flatten().map(|key| key.name.as_str()).collect();
        (0..=*after.keys().last().unwrap()).map(names).collect::<Vec<String>>().join("|")
    }

    #[test]
    fn objects_stay_while_they_fit_and_only_move_up() {
        for (claim, before, wanted, after) in [
            ("nothing still makes a Work", "", &[][..], ""),
            ("the limit is 800 KiB", "", &[('a', 400), ('b', 400), ('c', 1)], "ab|c"),
            ("a large object is alone", "", &[('a', 1), ('b', 1000), ('c', 1)], "ac|b"),
            ("a gap pulls nothing down", "ab|c", &[('b', 400), ('c', 1)], "b|c"),
            ("a new object fills a gap", "b|c", &[('a', 300), ('b', 400), ('c', 1)], "ab|c"),
            ("a new object pushes none out", "b", &[('a', 500), ('b', 500)], "b|a"),
            ("an overflow goes up past room below", "a|bc", &[('a', 1), ('b', 500), ('c', 500)], "a|b|c"),
            ("one in two Works stays in the higher", "ab|b", &[('a', 1), ('b', 1)], "a|b"),
            ("an emptied Work goes", "a|b", &[('a', 1)], "a"),
        ] {
            assert_eq!(packed(before, wanted), after, "{claim}");
        }
    }

    #[test]
    fn many_small_objects_are_split_too() {
        let keys: Vec<_> = (0..1001).map(|number| Key::synthetic(&number.to_string())).collect();
        let layout = pack(&Layout::new(), &keys.iter().map(|key| (key, 100)).collect::<Vec<_>>());
        assert_eq!(layout.values().map(Vec::len).collect::<Vec<_>>(), [500, 500, 1]);
    }

    #[test]
    fn markup_counts_as_the_server_escapes_it() {
        assert_eq!(stored_size(&json!("<a>")), r#""\u003ca\u003e""#.len());
    }
}
