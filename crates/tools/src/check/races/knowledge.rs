//! What a thread has seen of the accesses of others.
//!
//! What is released at one address goes into a [`Log`], and a reader learns only how long the log
//! was. That keeps a lock or a counter that every block takes from costing their number squared.

use std::rc::Rc;

use rustc_hash::FxHashMap;

/// Whose accesses are known, or which log.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Block(u32),
    Warp(u32, u8),
    Lane(u32, u8, u8),
    Log(u32),
}

/// For each source, the time before which its accesses are known; for a log, its known length.
#[derive(Clone, Default)]
pub struct Knowledge(Option<Rc<FxHashMap<Source, u32>>>);

impl Knowledge {
    pub fn get(&self, source: Source) -> u32 {
        self.0
            .as_ref()
            .and_then(|known| known.get(&source).copied())
            .unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn entries(&self) -> impl Iterator<Item = (Source, u32)> {
        self.0
            .iter()
            .flat_map(|known| known.iter())
            .map(|(&source, &time)| (source, time))
    }

    pub fn learn(&mut self, source: Source, time: u32) {
        if time > self.get(source) {
            Rc::make_mut(self.0.get_or_insert_default()).insert(source, time);
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    pub fn join<'a>(&mut self, others: impl IntoIterator<Item = &'a Self>) {
        let mut last = &Self(None);
        for other in others {
            if self.0.is_none() {
                self.clone_from(other);
            } else if !other.is(last) && !other.is(self) {
                other
                    .entries()
                    .for_each(|(source, time)| self.learn(source, time));
            }
            last = other;
        }
    }
}

/// All that was released at one address, in order.
#[derive(Default)]
pub struct Log {
    pub length: u32,
    /// For each source, its rising times, each with the log's length before it.
    times: FxHashMap<Source, Vec<(u32, u32)>>,
    pub other_logs: Vec<u32>,
}

impl Log {
    pub fn get(&self, source: Source, length: u32) -> u32 {
        let Some(times) = self.times.get(&source) else {
            return 0;
        };
        times[..times.partition_point(|&(at, _)| at < length)]
            .last()
            .map_or(0, |&(_, time)| time)
    }

    pub fn append(&mut self, own: u32, entries: impl Iterator<Item = (Source, u32)>) {
        let mut has_grown = false;
        for (source, time) in
            entries.filter(|&(source, time)| source != Source::Log(own) && time > 0)
        {
            let times = self.times.entry(source).or_default();
            if let (Source::Log(other), []) = (source, &times[..]) {
                self.other_logs.push(other);
            }
            if times.last().is_none_or(|&(_, last)| last < time) {
                times.push((self.length, time));
                has_grown = true;
            }
        }
        self.length += u32::from(has_grown);
    }
}
