use std::time::Duration;

use pintle_core::samples;
use serde_json::json;

use super::*;

fn key(number: usize) -> Key {
    Key { name: number.to_string().into(), ..Key::default() }
}

fn random_topic(random: &mut fastrand::Rng) -> Topic<u8> {
    let source = random.u8(..2);
    let sort_key = Object::sort_key_of(samples::namespace(random), samples::name(random)).into();
    match random.u8(..8) {
        0 | 1 => Topic::Object { source, sort_key },
        2 => Topic::OwnObject { source, sort_key },
        3 => Topic::Discovery { cluster: "".into(), group: random.bool().then(|| "apps".into()) },
        _ => Topic::List { source, query: Arc::new(samples::query(random)) },
    }
}

/// One key's subscriptions, with no index.
#[derive(Default)]
struct Plain {
    settled: HashSet<Topic<u8>>,
    run: Option<HashSet<Topic<u8>>>,
    finished: Option<Instant>,
}

fn scan(model: &HashMap<Arc<Key>, Plain>, wakes: impl Fn(&Plain, &Topic<u8>) -> bool) -> Readers {
    let is_woken =
        |plain: &Plain| plain.settled.iter().chain(plain.run.iter().flatten()).any(|topic| wakes(plain, topic));
    model.iter().filter(|(_, plain)| is_woken(plain)).map(|(key, _)| key.clone()).collect()
}

fn concerns(topic: &Topic<u8>, from: u8, object: &Object, with_owners: bool) -> bool {
    match topic {
        Topic::Object { source, sort_key } => *source == from && sort_key == object.sort_key(),
        Topic::OwnObject { source, sort_key } => with_owners && *source == from && sort_key == object.sort_key(),
        Topic::List { source, query } => *source == from && query.matches(object),
        Topic::Discovery { .. } | Topic::Secret(_) => false,
    }
}

#[test]
fn random_histories_wake_the_keys_that_a_scan_would() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut subscriptions, mut model) = (Subscriptions::default(), HashMap::<Arc<Key>, Plain>::new());
        let mut now = Instant::now();
        for _ in 0..300 {
            now += Duration::from_secs(1);
            let key = Arc::new(key(random.usize(..8)));
            let plain = model.entry(key.clone()).or_default();
            match &mut plain.run {
                None => {
                    subscriptions.begin(&key);
                    plain.run = Some(HashSet::new());
                }
                Some(read) if random.u8(..3) > 0 => {
                    let topic = random_topic(&mut random);
                    subscriptions.subscribe(&key, &topic);
                    read.insert(topic);
                }
                Some(read) => {
                    let settlement = random.choice([Settlement::Replace, Settlement::Add, Settlement::Forget]).unwrap();
                    subscriptions.finish(&key, read.clone(), settlement, now);
                    match settlement {
                        Settlement::Replace => plain.settled = read.clone(),
                        Settlement::Add => plain.settled.extend(read.clone()),
                        Settlement::Forget => plain.settled.clear(),
                    }
                    (plain.run, plain.finished) = (None, Some(now));
                }
            }

            let (from, old, new) = (random.u8(..2), samples::object(&mut random), samples::object(&mut random));
            let either =
                scan(&model, |_, topic| concerns(topic, from, &old, false) || concerns(topic, from, &new, false));
            assert_eq!(subscriptions.readers(&from, [&old, &new]), either, "seed {seed}");

            let since = now - Duration::from_secs(random.u64(..5));
            let ran_since = |plain: &Plain| plain.run.is_some() || plain.finished >= Some(since);
            let recent = scan(&model, |plain, topic| ran_since(plain) && concerns(topic, from, &old, true));
            assert_eq!(subscriptions.readers_since(&from, &old, since), recent, "seed {seed}");

            let of_all_groups = scan(&model, |_, topic| matches!(topic, Topic::Discovery { group: None, .. }));
            assert_eq!(subscriptions.readers_of_discovery("", |group| group.is_none()), of_all_groups, "seed {seed}");
        }

        for (key, plain) in model {
            subscriptions.finish(&key, plain.run.unwrap_or_default(), Settlement::Forget, now);
        }
        let Subscriptions { keys, sources, discovery, secrets } = subscriptions;
        assert!(
            keys.is_empty() && sources.is_empty() && discovery.is_empty() && secrets.is_empty(),
            "seed {seed}: something leaked"
        );
    }
}

#[test]
fn an_object_is_matched_against_few_of_many_lists() {
    let mut subscriptions = Subscriptions::default();
    for number in 0..5000 {
        let query = Query { labels: format!("app=shop,owner={number}").parse().unwrap(), ..Query::default() };
        let key = subscriptions.begin(&key(number));
        subscriptions.subscribe(&key, &Topic::List { source: (), query: Arc::new(query) });
    }
    let object = samples::config_map(json!({"metadata": {"namespace": "a", "labels": {"app": "shop", "owner": "77"}}}));
    assert_eq!(subscriptions.readers(&(), [&object]), [Arc::new(key(77))].into());
    assert!(subscriptions.sources[&()].candidates(&object).count() <= 2);
}
