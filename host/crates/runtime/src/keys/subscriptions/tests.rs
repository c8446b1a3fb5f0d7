use std::cell::Cell;

use pintle_core::samples;
use serde_json::json;

use super::*;

#[test]
fn an_object_is_matched_against_few_of_many_lists() {
    let key = |number: u32| Arc::new(Key { name: number.to_string().into(), ..Key::default() });
    let mut subscriptions = Subscriptions::default();
    for number in 0..5000 {
        let query = Query { labels: format!("app=shop,owner={number}").parse().unwrap(), ..Query::default() };
        subscriptions.insert(&key(number), &Topic::List { source: (), query: Arc::new(query) }, &Seen::Whole);
    }
    let object = samples::config_map(json!({"metadata": {"namespace": "a", "labels": {"app": "shop", "owner": "77"}}}));
    assert_eq!(subscriptions.readers(&(), &object), [key(77)].into());
    assert!(subscriptions.sources[&()].candidates(&object).count() <= 2);
}

#[test]
fn keys_that_look_at_a_list_alike_are_checked_as_one() {
    let objects = ["a", "b"].map(|name| samples::config_map(json!({"metadata": {"name": name}})));
    let mut subscriptions = Subscriptions::default();
    for number in 0..100 {
        let mut looks = Looks::default();
        looks.add_read(&objects).for_each(|lent| looks.note(lent, Look::Label("app")));
        let seen = Seen::Fields(Arc::new(looks.into_fields().next().unwrap()));
        let key = Arc::new(Key { name: number.to_string().into(), ..Key::default() });
        subscriptions.insert(&key, &Topic::List { source: (), query: Arc::default() }, &seen);
    }
    let (event, asked) = (Event::Update { old: objects[0].clone(), new: objects[0].clone() }, Cell::new(0));
    let count = |seen: &Seen| {
        asked.set(asked.get() + usize::from(*seen != Seen::Own));
        true
    };
    subscriptions.sources[&()].visit(Change::of(&event), count, |key, _, _| panic!("{key} was woken"));
    assert_eq!(asked.get(), 1);
}
