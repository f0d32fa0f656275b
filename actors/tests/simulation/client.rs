//! A client that comes and goes, and keeps its cursor.

use std::collections::HashSet;

use selvedge_actors::{Event, Happening, event_of};
use selvedge_core::owner::Record;

#[derive(Default)]
pub struct Client {
    pub is_connected: bool,
    /// The position of the last event that it heard.
    cursor: u64,
    heard: Vec<Event>,
}

fn replay(log: &[Record], after: u64) -> impl Iterator<Item = (u64, Record)> {
    (after + 1..).zip(log[after as usize..].iter().cloned())
}

impl Client {
    pub fn hear(&mut self, records: impl Iterator<Item = (u64, Record)>) {
        for (seq, record) in records.filter(|_| self.is_connected) {
            if let Some(event) = event_of(seq, record) {
                self.cursor = seq;
                self.heard.push(event);
            }
        }
    }

    pub fn reconnect(&mut self, log: &[Record]) {
        self.is_connected = true;
        self.hear(replay(log, self.cursor));
    }

    /// It has heard what a new client would, and nothing is left open on its screen.
    pub fn holds_at_rest(&self, log: &[Record]) {
        let whole = replay(log, 0).filter_map(|(seq, record)| event_of(seq, record));
        assert!(whole.eq(self.heard.iter().cloned()), "a cursor missed or repeated something");
        let mut open = HashSet::new();
        for event in &self.heard {
            match event {
                Event::Recorded { what: Happening::ItemStarted(item), .. } => {
                    assert!(open.insert(item.id))
                }
                Event::Recorded { what: Happening::ItemEnded(item), .. } => {
                    assert!(open.remove(&item.id))
                }
                _ => {}
            }
        }
        assert!(open.is_empty(), "a client still shows an item as running");
    }
}
