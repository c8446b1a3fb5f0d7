//! The stock plugins under seeded chaos.
//!
//! Two worlds get the same edits. One also gets faults: swaps, broken links, API server restarts,
//! restores, and leaders that are killed or paused. Neither may ever lose an object that is wanted.
//! When the faults stop, the two must come to hold the same objects, and the troubled one must then
//! write nothing.
//!
//! In a sharded story, the troubled hub's replicas share every plugin's keys, and are killed, paused, added and removed.

mod edits;
mod faults;
mod model;
mod probes;
mod restore;
mod snapshot;
mod witness;
mod world;

use std::{ops::Range, thread, time::Instant};

use fastrand::Rng;

use crate::rig::*;
use edits::Edit;
use faults::{Fault, WATCHES};
use model::Model;
use snapshot::Snapshot;
use world::World;

/// Such as `17..18`.
const SEEDS: &str = "PINTLE_CHAOS_SEEDS";
/// Each seed leaves its orphans behind, and they would make later ones ever slower.
const SEEDS_A_STORY: usize = 20;

#[test]
fn the_stock_plugins_lose_nothing_under_chaos_converge_and_then_write_nothing() {
    // One has a restore from a backup, and the other of etcd.
    let mut story = Story::new();
    run(&mut story, 1..3);
    story.troubled.shard();
    run(&mut story, 3..4);
}

#[test]
#[ignore = "make soak"]
fn the_stock_plugins_lose_nothing_and_converge_under_200_seeds_of_chaos() {
    stories("0..200").for_each(|seeds| run(&mut Story::new(), seeds));
}

#[test]
#[ignore = "make soak"]
fn no_two_replicas_write_for_one_key_under_40_seeds_of_sharded_chaos() {
    for seeds in stories("0..40") {
        let mut story = Story::new();
        story.troubled.shard();
        run(&mut story, seeds);
    }
}

/// The seeds of each.
fn stories(usual: &str) -> impl Iterator<Item = Range<u64>> {
    let seeds = std::env::var(SEEDS).unwrap_or(usual.into());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    let seeds =
        range.filter(|range: &Range<u64>| !range.is_empty()).unwrap_or_else(|| panic!("{SEEDS} must be FIRST..END"));
    seeds.clone().step_by(SEEDS_A_STORY).map(move |first| first..seeds.end.min(first + SEEDS_A_STORY as u64))
}

#[test]
#[ignore = "make soak"]
fn chaos_catches_the_released_namespace_plugin_deleting_wanted_copies() {
    let mut story = Story::new();
    for replica in &story.troubled.replicas {
        let released = Component::released("namespace").precompiled();
        replica.write("namespace.wasm", &released);
        replica.wait_until_running("namespace", &released);
    }
    story.open(0, &["/platform/secrets?"]);
    story.inflict(&Fault::FailOver);
    let losses = story.troubled.losses().join("\n");
    assert_contains(losses, &["hub ConfigMap marked/orphaned-0 was deleted", "hub Secret marked/fresh was deleted"]);
}

fn run(story: &mut Story, seeds: Range<u64>) {
    for seed in seeds {
        let started = Instant::now();
        story.play(seed);
        // A loss for good would keep the worlds apart, and this tells more.
        story.assert_nothing_was_lost();
        let settled = story.wait_until_alike(seed);

        // A swap has every key reconciled again.
        let before = story.troubled.writes();
        story.troubled.swap_all();
        for (before, after) in before.iter().zip(story.troubled.writes()) {
            assert!(!before.is_empty(), "the audit log misses the hosts' writes");
            assert_eq!(after.len(), before.len(), "{:#?}", &after[before.len()..]);
        }
        settled.assert_like(&Snapshot::of(&story.troubled.clusters));
        story.assert_nothing_was_lost();
        eprintln!("Seed {seed} converged on {} objects in {:.1?}.", settled.len(), started.elapsed());
    }
}

/// The two worlds, and the current seed's steps, which it tells if the test fails.
struct Story {
    calm: World,
    troubled: World,
    model: Model,
    seed: u64,
    steps: Vec<String>,
}

impl Story {
    fn new() -> Self {
        let starting = [(); 4].map(|()| thread::spawn(Cluster::private));
        let [a, b, c, d] = starting.map(|cluster| cluster.join().unwrap());
        let (calm, troubled) = (World::calm(a, b), World::troubled(c, d));
        let mut story = Self { calm, troubled, model: Model::default(), seed: 0, steps: Vec::new() };
        edits::foundations().iter().for_each(|edit| story.edit(edit));
        story.troubled.witness.note_uids();
        eventually(|| story.troubled.assert_at_rest());
        story
    }

    fn play(&mut self, seed: u64) {
        let mut random = Rng::with_seed(seed);
        let edits = edits::script(&mut random, seed);
        if self.troubled.is_sharded() {
            self.open(seed, &[]);
            probes::start(&self.troubled);
            self.follow(&edits, Fault::sharded_schedule(&mut random, edits.len()));
            probes::finish(&self.troubled);
        } else {
            // It begins with a failover to a standby that has missed the reasons for some children.
            self.open(seed, &[0, 1].map(|n| WATCHES[(seed as usize * 2 + n) % WATCHES.len()]));
            self.inflict(&Fault::FailOver);
            self.follow(&edits, Fault::schedule(&mut random, edits.len(), seed));
        }
    }

    fn follow(&mut self, edits: &[Edit], faults: Vec<Option<Fault>>) {
        for (edit, fault) in edits.iter().zip(faults) {
            if let Some(fault) = fault {
                self.inflict(&fault);
            }
            self.edit(edit);
            // This paces the edits, so that the faults meet work in progress on a machine of any speed.
            self.calm.wait_until_idle();
        }
        self.inflict(&Fault::Heal);
    }

    /// Adds owners and orphans children, while the standby's `frozen` watches are silent.
    fn open(&mut self, seed: u64, frozen: &[&'static str]) {
        (self.seed, self.steps) = (seed, Vec::new());
        frozen.iter().for_each(|watch| self.inflict(&Fault::FreezeOnStandby(watch)));
        edits::additions(seed).iter().for_each(|edit| self.edit(edit));
        self.calm.witness.note_uids();
        self.troubled.witness.note_uids();

        self.edit(&edits::orphan_the_source(seed));
        for copy in self.model.orphans().iter().filter(|id| id.kind == "ConfigMap") {
            let mark = || self.troubled.clusters.get(copy)["metadata"]["labels"]["pintle.dev/owner"].take();
            eventually(|| assert!(mark().is_null(), "{copy:?} keeps its marks"));
        }
    }

    fn edit(&mut self, edit: &Edit) {
        self.note(edit.to_string());
        let wanted_throughout = self.model.follow(edit);
        for world in [&mut self.troubled, &mut self.calm] {
            world.witness.guard_only(&wanted_throughout);
            edit.make(&world.clusters, || world.heal());
            world.witness.guard(self.model.wanted());
        }
    }

    fn inflict(&mut self, fault: &Fault) {
        self.note(format!("{fault:?}"));
        fault.inflict(&mut self.troubled);
    }

    /// With the time, to compare with the hosts' logs.
    fn note(&mut self, step: String) {
        self.steps.push(format!("{:.3} {step}", k8s_openapi::jiff::Timestamp::now()));
    }

    fn assert_nothing_was_lost(&mut self) {
        let (calm, troubled) = (self.calm.losses(), self.troubled.losses());
        assert!(calm.is_empty() && troubled.is_empty(), "Wanted, but lost. Calm: {calm:#?}. Troubled: {troubled:#?}");
    }

    fn wait_until_alike(&self, seed: u64) -> Snapshot {
        let worlds = [&self.calm, &self.troubled];
        let snapshots = || worlds.map(|world| Snapshot::of(&world.clusters));
        eventually(|| {
            // Two worlds in which nothing works would be alike too.
            worlds.iter().for_each(|world| edits::assert_marked(&world.clusters, seed));
            let both = snapshots();
            both[0].assert_holds_just(&self.model.wanted());
            both[0].assert_like(&both[1]);
            worlds.into_iter().for_each(World::assert_at_rest);
            assert!(both == snapshots(), "objects are still changing");
            let [calm, _] = both;
            calm
        })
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
