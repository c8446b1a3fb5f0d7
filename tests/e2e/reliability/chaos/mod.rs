//! The stock plugins under seeded chaos.
//!
//! Two worlds get the same edits. One also gets faults: swaps, broken links, API server restarts,
//! and leaders that are killed or paused. When those stop, the two must come to hold the same
//! objects, and the troubled one must then write nothing.

mod edits;
mod faults;
mod snapshot;
mod world;

use std::{ops::Range, thread, time::Instant};

use fastrand::Rng;

use crate::rig::*;
use faults::Fault;
use snapshot::Snapshot;
use world::World;

/// Such as `17..18`.
const SEEDS: &str = "PINTLE_CHAOS_SEEDS";

#[test]
fn the_stock_plugins_converge_under_chaos_and_then_write_nothing() {
    run(0..3);
}

#[test]
#[ignore = "make soak"]
fn the_stock_plugins_converge_under_fifty_seeds_of_chaos() {
    let seeds = std::env::var(SEEDS).unwrap_or("0..50".into());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    run(range.filter(|range| !range.is_empty()).unwrap_or_else(|| panic!("{SEEDS} must be FIRST..END")));
}

fn run(seeds: Range<u64>) {
    let starting = [(); 4].map(|()| thread::spawn(Cluster::private));
    let [a, b, c, d] = starting.map(|cluster| cluster.join().unwrap());
    let (calm, mut troubled) = (World::calm(a, b), World::troubled(c, d));
    for seed in seeds {
        let (mut story, started) = (Story { seed, steps: Vec::new() }, Instant::now());
        story.play(&calm, &mut troubled);
        let settled = wait_until_alike(&calm, &troubled, seed);

        // A swap has every key reconciled again.
        let before = troubled.writes();
        troubled.swap_all();
        for (before, after) in before.iter().zip(troubled.writes()) {
            assert!(!before.is_empty(), "the audit log misses the hosts' writes");
            assert_eq!(after.len(), before.len(), "{:#?}", &after[before.len()..]);
        }
        settled.assert_like(&Snapshot::of(&troubled));
        eprintln!("Seed {seed} converged on {} objects in {:.1?}.", settled.len(), started.elapsed());
    }
}

/// One seed's steps, which it tells if the test fails.
struct Story {
    seed: u64,
    steps: Vec<String>,
}

impl Story {
    fn play(&mut self, calm: &World, troubled: &mut World) {
        let mut random = Rng::with_seed(self.seed);
        let edits = edits::script(&mut random, self.seed);
        // A restart costs more than all the rest of a seed.
        let faults = Fault::schedule(&mut random, edits.len(), self.seed % 5 == 2);
        for (edit, fault) in edits.iter().zip(faults) {
            if let Some(fault) = fault {
                self.steps.push(format!("{fault:?}"));
                fault.inflict(troubled);
            }
            self.steps.push(edit.to_string());
            edit.make(troubled);
            edit.make(calm);
            // This paces the edits, so that the faults meet work in progress on a machine of any speed.
            calm.wait_until_idle();
        }
        Fault::Heal.inflict(troubled);
    }
}

impl Drop for Story {
    fn drop(&mut self) {
        if thread::panicking() {
            let (seed, steps) = (self.seed, self.steps.join("\n"));
            eprintln!("{steps}\nSeed {seed} failed. For its steps again: {SEEDS}={seed}..{} make soak", seed + 1);
        }
    }
}

fn wait_until_alike(calm: &World, troubled: &World, seed: u64) -> Snapshot {
    eventually(|| {
        [calm, troubled].into_iter().for_each(World::collect_garbage);
        // Two worlds in which nothing works would be alike too.
        [calm, troubled].into_iter().for_each(|world| edits::assert_marked(world, seed));
        let (wanted, found) = (Snapshot::of(calm), Snapshot::of(troubled));
        wanted.assert_like(&found);
        [calm, troubled].into_iter().for_each(World::assert_at_rest);
        assert!(found == Snapshot::of(troubled) && wanted == Snapshot::of(calm), "objects are still changing");
        wanted
    })
}
