use std::collections::HashSet;

use pintle_core::{Event, Object, samples};

use super::*;
use crate::keys::subscriptions::Change;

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
}

fn scan(model: &HashMap<Arc<Key>, Plain>, wakes: impl Fn(&Topic<u8>) -> bool) -> Readers {
    let is_woken = |plain: &Plain| plain.settled.iter().chain(plain.run.iter().flatten()).any(&wakes);
    model.iter().filter(|(_, plain)| is_woken(plain)).map(|(key, _)| key.clone()).collect()
}

fn concerns(topic: &Topic<u8>, from: u8, object: &Object, with_own_key: bool) -> bool {
    match topic {
        Topic::Object { source, sort_key } => *source == from && sort_key == object.sort_key(),
        Topic::OwnObject { source, sort_key } => with_own_key && *source == from && sort_key == object.sort_key(),
        Topic::List { source, query } => *source == from && query.matches(object),
        Topic::Discovery { .. } | Topic::Secret(_) => false,
    }
}

#[test]
fn random_histories_wake_the_keys_that_a_scan_would() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut sim, mut model) = (Sim::new(BACKOFF), HashMap::<Arc<Key>, Plain>::new());
        for _ in 0..300 {
            sim.now += Duration::from_secs(1);
            let key = key(random.usize(..8));
            let plain = model.entry(key.clone()).or_default();
            match &mut plain.run {
                None => {
                    sim.start_key(&key);
                    plain.run = Some(HashSet::new());
                }
                Some(read) if random.u8(..3) > 0 => {
                    let topic = random_topic(&mut random);
                    sim.table.records.subscribe(&key, topic.clone()).unwrap();
                    read.insert(topic);
                }
                Some(read) => {
                    let (has_failed, is_gone) = (random.bool(), random.u8(..3) == 0);
                    sim.finish_as(&key, if has_failed { terminal() } else { DONE }, is_gone);
                    match (is_gone, has_failed) {
                        (true, _) => plain.settled.clear(),
                        (false, true) => plain.settled.extend(read.clone()),
                        (false, false) => plain.settled = read.clone(),
                    }
                    plain.run = None;
                }
            }

            let (from, old, new) = (random.u8(..2), samples::object(&mut random), samples::object(&mut random));
            let either = scan(&model, |topic| concerns(topic, from, &old, false) || concerns(topic, from, &new, false));
            let found = sim.table.records.subscriptions().concerned(&from, &Event::Update { old: old.clone(), new });
            assert_eq!(Readers::from_iter(found.into_keys()), either, "seed {seed}");

            let with_own_key = scan(&model, |topic| concerns(topic, from, &old, true));
            let found = sim.table.records.subscriptions().concerned_by(&from, Change::involving([&old]), true);
            assert_eq!(Readers::from_iter(found.into_keys()), with_own_key, "seed {seed}");

            let of_all_groups = scan(&model, |topic| matches!(topic, Topic::Discovery { group: None, .. }));
            let found = sim.table.records.subscriptions().readers_of_discovery("", |group| group.is_none());
            assert_eq!(found, of_all_groups, "seed {seed}");
        }

        for (key, plain) in model {
            match plain.run {
                Some(_) => _ = sim.finish_as(&key, DONE, true),
                None => sim.table.forget(&key),
            }
        }
        assert!(
            sim.table.records.iter().len() == 0 && sim.table.records.subscriptions().is_empty(),
            "seed {seed}: something leaked"
        );
    }
}

#[test]
fn one_run_has_only_so_many_subscriptions() {
    let (mut sim, key) = (Sim::new(BACKOFF), key(1));
    sim.start_key(&key);
    let taken =
        (0..=MAX_SUBSCRIPTIONS).filter(|number| sim.table.records.subscribe(&key, topic(&number.to_string())).is_ok());
    assert_eq!(taken.count(), MAX_SUBSCRIPTIONS);
    assert_eq!(sim.table.records.subscribe(&key, topic("0")), Ok(()));
}

#[test]
fn a_quota_bounds_the_subscriptions_of_all_keys_and_is_given_back() {
    let mut sim = Sim::new(BACKOFF);
    sim.table = KeyTable::new(BACKOFF, Some(10 * 260), sim.now);
    let run = |sim: &mut Sim, number: usize, reads: usize, result: Result| {
        sim.start_key(&key(number));
        let fitting =
            (0..reads).filter(|read| sim.table.records.subscribe(&key(number), topic(&format!("{read:04}"))).is_ok());
        let count = fitting.count();
        sim.finish(&key(number), result);
        count
    };
    assert_eq!(run(&mut sim, 1, 4, DONE), 4);
    // A run that fails keeps what the one before it read.
    assert_eq!(run(&mut sim, 1, 1, terminal()), 1);
    assert_eq!(run(&mut sim, 2, 20, DONE), 6);
    assert_eq!(run(&mut sim, 2, 0, DONE), 0);
    sim.table.forget(&key(1));
    assert_eq!(run(&mut sim, 3, 20, DONE), 10);
}

#[test]
fn a_quota_bounds_the_keys_that_a_guest_makes_up() {
    let mut sim = Sim::new(BACKOFF);
    sim.table = KeyTable::new(BACKOFF, Some(8 << 10), sim.now);
    (0..2).for_each(|number| sim.add(&key(number), High, NOW));
    assert_eq!([1, 2].map(|number| sim.table.check_room_for(&key(number))), [Ok(()), Err(Full::OverQuota)]);
}

#[test]
fn a_key_that_waits_for_a_worker_has_read_nothing_yet() {
    let (mut sim, key) = (Sim::new(BACKOFF), key(1));
    let object = samples::object(&mut fastrand::Rng::with_seed(1));
    sim.start_key(&key);
    sim.table.records.subscribe(&key, topic(object.sort_key())).unwrap();
    sim.finish(&key, DONE);

    sim.now += ms(1);
    sim.add(&key, High, NOW);
    sim.table.take(sim.now).unwrap();
    let event = Event::Update { old: object.clone(), new: object.clone() };
    let merge = |sim: &mut Sim| sim.table.add_for_merge(0, Key::default(), (object.clone(), sim.now), &event, sim.now);
    merge(&mut sim);
    assert_eq!(sim.due_in(&key), None);
    sim.table.begin(&key, sim.now);
    merge(&mut sim);
    sim.finish(&key, DONE);
    assert_eq!(sim.due_in(&key), Some(NOW));
}
