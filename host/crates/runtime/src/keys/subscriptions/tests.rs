use pintle_core::samples;
use serde_json::json;

use super::*;

#[test]
fn an_object_is_matched_against_few_of_many_lists() {
    let key = |number: u32| Arc::new(Key { name: number.to_string().into(), ..Key::default() });
    let mut subscriptions = Subscriptions::default();
    for number in 0..5000 {
        let query = Query { labels: format!("app=shop,owner={number}").parse().unwrap(), ..Query::default() };
        subscriptions.insert(&key(number), &Topic::List { source: (), query: Arc::new(query) });
    }
    let object = samples::config_map(json!({"metadata": {"namespace": "a", "labels": {"app": "shop", "owner": "77"}}}));
    assert_eq!(subscriptions.readers(&(), [&object]), [key(77)].into());
    assert!(subscriptions.sources[&()].candidates(&object).count() <= 2);
}
