use super::*;

#[test]
fn a_swap_knows_the_keys_that_run_have_read_or_have_failed_and_no_others() {
    let mut sim = Sim::new(BACKOFF);
    let [idle, reader, failed, gone, delayed, taken] = [0, 1, 2, 3, 4, 5].map(key);
    for (key, result) in [(&idle, DONE), (&reader, DONE), (&failed, terminal()), (&gone, terminal())] {
        sim.start_key(key);
        if [&reader, &gone].contains(&key) {
            sim.table.records.subscribe(key, topic("settings")).unwrap();
        }
        sim.finish_as(key, result, *key == gone);
    }
    sim.add(&delayed, High, ms(100));
    sim.add(&taken, High, NOW);
    sim.table.take(sim.now).unwrap();

    let mut known = sim.table.records.known_keys();
    known.sort();
    assert_eq!(known, [reader, failed, taken]);
}

#[test]
fn a_synthetic_key_that_failed_terminally_is_dropped_once_a_swap_has_mended_it() {
    let (mut sim, key) = (Sim::new(BACKOFF), key(1));
    sim.start_key(&key);
    sim.finish(&key, terminal());
    sim.now += Duration::from_secs(3600);
    sim.table.sweep(sim.now);
    assert_eq!(sim.table.summary(sim.now).last_failure, Some(format!("{key}: Invalid: no")));

    sim.table.records.known_keys().iter().for_each(|key| sim.add(key, Low, NOW));
    sim.run_next(DONE);
    assert!(sim.table.records.iter().len() == 0);
}

#[test]
fn a_swap_runs_a_key_that_backs_off_at_once_and_keeps_its_count() {
    let (mut sim, key) = (Sim::new(BACKOFF), key(1));
    sim.start_key(&key);
    sim.finish(&key, failure());
    sim.table.records.known_keys().iter().for_each(|key| sim.add(key, Low, NOW));
    assert_eq!(sim.run_next(failure()), (NOW, Next::Retry(ms(10))));
}

#[test]
fn a_key_at_rest_takes_little_room() {
    assert!(size_of::<Record<Arc<()>>>() <= 80, "{}", size_of::<Record<Arc<()>>>());
}
