//! The production `decide` and `apply`, driven through random lives with crashes at every boundary.
//!
//! `SEEDS=7..8 cargo test --test simulation` replays one seed, and prints its records if it fails.

mod client;
mod outside;
mod promises;
mod user;
mod world;

use std::{
    collections::HashSet,
    env,
    mem::discriminant,
    panic::{AssertUnwindSafe, catch_unwind},
};

use world::World;

const STEPS: usize = 150;
/// The variants of `Fact`.
const KINDS_OF_FACT: usize = 43;

fn live(seed: u64) -> World {
    let mut world = World::new(seed);
    let life = || {
        (0..STEPS).for_each(|_| world.step());
        world.settle();
        world.threads.values_mut().for_each(world::Thread::reconnect);
        promises::hold_at_rest(&world);
    };
    if catch_unwind(AssertUnwindSafe(life)).is_err() {
        for (id, thread) in &world.threads {
            thread.records().zip(1..).for_each(|(record, seq)| {
                eprintln!("{} {seq} {:.240}", id.short(), format!("{:?}", record.fact))
            });
        }
        panic!("replay this with SEEDS={seed}..{}", seed + 1);
    }
    world
}

#[test]
fn the_promises_hold_in_random_lives() {
    let seeds = env::var("SEEDS").unwrap_or("0..2000".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    let (mut facts, mut crashes, mut effects) = (0, 0, 0);
    for world in (first.parse().unwrap()..end.parse().unwrap()).map(live) {
        facts += world.threads.values().map(|thread| thread.state.seq).sum::<u64>();
        (crashes, effects) = (crashes + world.crashes, effects + world.effects.len());
    }
    println!("seeds {seeds}: {facts} facts, {crashes} crashes, {effects} effects");
}

#[test]
fn the_lives_reach_every_kind_of_fact() {
    let mut kinds = HashSet::new();
    let enough = (0..2000).map(live).any(|world| {
        kinds.extend(
            world
                .threads
                .values()
                .flat_map(|thread| thread.records())
                .map(|record| discriminant(&record.fact)),
        );
        kinds.len() == KINDS_OF_FACT
    });
    assert!(enough, "only these occur: {kinds:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let logs =
        |world: World| world.threads.into_values().map(|thread| thread.log).collect::<Vec<_>>();
    assert_eq!(logs(live(7)), logs(live(7)));
}
