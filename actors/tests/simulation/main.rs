//! The production `decide` and `apply`, driven through random lives with crashes at every boundary.
//!
//! `SEEDS=7..8 cargo test --test simulation` replays one seed, and prints its records if it fails.

mod checkouts;
mod client;
mod jobs;
mod outside;
mod promises;
mod user;
mod workers;
mod workflows;
mod world;

use std::{
    collections::HashSet,
    env,
    panic::{AssertUnwindSafe, catch_unwind},
};

use selvedge_core::owner::Fact;
use world::World;

const STEPS: usize = 150;
/// The variants of `Fact`, with those of each machine's facts, but for `CheckDue`, which only old logs have.
const KINDS_OF_FACT: usize = 92;

fn live(seed: u64) -> World {
    let mut world = World::new(seed);
    let life = || {
        (0..STEPS).for_each(|_| world.step());
        world.settle();
        world.threads.values_mut().for_each(world::Thread::reconnect);
        promises::hold_at_rest(&world);
        world.threads.values().for_each(|thread| jobs::hold_at_rest(&world, thread));
        world.threads.values().for_each(checkouts::hold_at_rest);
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

fn kind_of(fact: &Fact) -> String {
    let words = match fact {
        Fact::Thread(fact) => format!("Thread{fact:?}"),
        Fact::Prompt(fact) => format!("Prompt{fact:?}"),
        Fact::Turn(fact) => format!("Turn{fact:?}"),
        Fact::Call(_, fact) => format!("Call{fact:?}"),
        Fact::Agents(fact) => format!("Agents{fact:?}"),
        Fact::Hooks(fact) => format!("Hooks{fact:?}"),
        Fact::Goal(fact) => format!("Goal{fact:?}"),
        Fact::Job(fact) => format!("Job{fact:?}"),
        Fact::Schedule(fact) => format!("Schedule{fact:?}"),
        Fact::Workflow(fact) => format!("Workflow{fact:?}"),
        Fact::Remote(fact) => format!("Remote{fact:?}"),
        Fact::ItemStarted(_) | Fact::ItemEnded(_) => format!("{fact:?}"),
    };
    words.chars().take_while(|letter| letter.is_alphabetic()).collect()
}

#[test]
fn the_promises_hold_in_random_lives() {
    let seeds = env::var("SEEDS").unwrap_or("0..400".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    let mut facts = 0;
    let mut crashes = 0;
    let mut effects = 0;
    for world in (first.parse().unwrap()..end.parse().unwrap()).map(live) {
        facts += world.threads.values().map(|thread| thread.state.seq).sum::<u64>();
        crashes += world.crashes;
        effects += world.effects.len();
    }
    println!("seeds {seeds}: {facts} facts, {crashes} crashes, {effects} effects");
}

/// Lives that are too rare for the first seeds: a goal that is begun in the commit that completes
/// another, and the fork of a worker's answer to a reverted message.
#[test]
fn the_promises_hold_in_rare_lives() {
    live(12_258);
    live(177_493);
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
                .map(|record| kind_of(&record.fact)),
        );
        kinds.len() == KINDS_OF_FACT
    });
    assert!(enough, "only these occur: {kinds:?}");
}

#[test]
fn the_lives_crash_with_calls_side_by_side_and_with_timers_set() {
    let mut most_in_flight = 0;
    let mut with_timers = 0;
    let reached = (0..2000).map(live).any(|world| {
        most_in_flight = most_in_flight.max(world.most_calls_cut_at_once);
        with_timers += world.crashes_with_timers;
        most_in_flight >= 4 && with_timers >= 10
    });
    assert!(reached, "{most_in_flight} calls at once, {with_timers} crashes with a timer");
}

#[test]
fn a_seed_replays_exactly() {
    let logs =
        |world: World| world.threads.into_values().map(|thread| thread.log).collect::<Vec<_>>();
    assert_eq!(logs(live(7)), logs(live(7)));
}
