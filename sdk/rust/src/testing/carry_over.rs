//! Carries what a hook changed over to the object that the API server sent.
//!
//! A hook sees the object through its own type, which may lack fields and add empty ones. So only the difference
//! between its `before` and `after` counts.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

/// Beyond this many pairs of changed list items, they are matched in order, to keep the time linear.
const MAX_COMPARISONS: usize = 10_000;

/// `original`, with the changes from `before` to `after`. A null is an absent field.
pub fn carry_over(original: &Value, before: &Value, after: &Value) -> Value {
    match (original, before, after) {
        _ if before == after => original.clone(),
        (Value::Object(original), Value::Object(before), Value::Object(after)) => {
            let mut merged = original.clone();
            for name in before.keys().chain(after.keys().filter(|name| !before.contains_key(*name))) {
                match [original, before, after].map(|members| members.get(name).unwrap_or(&Value::Null)) {
                    [_, before, after] if before == after => {}
                    [_, _, Value::Null] => drop(merged.remove(name)),
                    [original, before, after] => drop(merged.insert(name.clone(), carry_over(original, before, after))),
                }
            }
            merged.into()
        }
        (Value::Array(original), Value::Array(before), Value::Array(after)) if original.len() == before.len() => {
            let item = |(after, origin): (&Value, Option<usize>)| match origin {
                Some(index) => carry_over(&original[index], &before[index], after),
                None => without_nulls(after),
            };
            after.iter().zip(origins(before, after)).map(item).collect()
        }
        // A type may leave out a struct whose known fields are all empty.
        (Value::Object(_), Value::Null, Value::Object(_)) => carry_over(original, &Map::new().into(), after),
        _ => without_nulls(after),
    }
}

/// For each item of `after`, the item of `before` that it is: an equal one, else one of its name, else the most alike.
fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let (mut origins, mut is_free) = (vec![None; after.len()], vec![true; before.len()]);
    let identities: [fn(&Value) -> Option<&Value>; 2] = [|item| Some(item), |item| item.get("name")];
    for identity in identities {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (index, item) in before.iter().enumerate().filter(|(index, _)| is_free[*index]) {
            free.entry(identity(item)).or_default().push_back(index);
        }
        for (item, origin) in after.iter().zip(&mut origins).filter(|(_, origin)| origin.is_none()) {
            *origin = identity(item).and_then(|identity| free.get_mut(&Some(identity))?.pop_front());
            origin.inspect(|index| is_free[*index] = false);
        }
    }

    let free: Vec<_> = (0..before.len()).filter(|index| is_free[*index]).collect();
    let open: Vec<_> = (0..after.len()).filter(|index| origins[*index].is_none()).collect();
    let pairs: Vec<_> = if free.len() * open.len() > MAX_COMPARISONS {
        open.into_iter().zip(free).collect()
    } else {
        let all = open.iter().flat_map(|new| free.iter().map(move |old| (*new, *old)));
        let mut scored: Vec<_> = all.map(|(new, old)| (likeness(&before[old], &after[new]), (new, old))).collect();
        // An item with nothing in common is the same one only if it stands in its place.
        scored.retain(|(likeness, (new, old))| *likeness > 0 || (new == old && after[*new].get("name").is_none()));
        scored.sort_by_key(|(likeness, (new, old))| (std::cmp::Reverse(*likeness), new.abs_diff(*old)));
        scored.into_iter().map(|(_, pair)| pair).collect()
    };
    for (new, old) in pairs {
        if origins[new].is_none() && std::mem::take(&mut is_free[old]) {
            origins[new] = Some(old);
        }
    }
    origins
}

/// How many fields with some content the two share.
fn likeness(a: &Value, b: &Value) -> usize {
    let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(Map::is_empty);
    a.as_object().into_iter().flatten().filter(|(name, value)| !is_empty(value) && b.get(name) == Some(value)).count()
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let present = members.iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
