//! Finds terms in the tree. With several, the results are the smallest subtrees that hold them all.
//!
//! One pass marks records by their numbers, and a second picks the lines to show, since a scope's
//! line comes before what makes it a result.

use std::io;

use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

use crate::store::record::ThreadId;
use crate::{Body, Event, Trace};

/// The most terms that one search can have.
pub const MAX_TERMS: usize = Terms::BITS as usize;

/// A bit for each term.
type Terms = u64;

/// What to look for.
pub struct Query<'a> {
    /// From 1 to [`MAX_TERMS`] substrings.
    pub terms: &'a [String],
    /// Whether upper and lower case are the same.
    pub ignore_case: bool,
    /// Whether call sites and targets are searched too.
    pub in_sites: bool,
}

/// What is shown around each result.
#[derive(Clone, Copy)]
pub struct Context {
    /// The scopes around it.
    pub ancestors: bool,
    /// All that is within it, and not only the lines that have a term.
    pub subtree: bool,
}

/// The outcome of a search.
#[derive(Default)]
pub struct Found {
    /// The number of results.
    pub count: u64,
    /// Whether the only thing that holds all the terms is the run itself.
    pub is_whole_run: bool,
    /// The indices of the terms that are nowhere.
    pub missing: Vec<usize>,
    results: Ids,
    /// What has a term, itself or below it.
    relevant: Ids,
    /// The scopes around results.
    ancestors: Ids,
}

/// A bit for each record, in pages, so that the stretches with no match take no room.
#[derive(Default)]
struct Ids(FxHashMap<u64, Box<[u64; 64]>>);

impl Ids {
    fn insert(&mut self, id: u64) {
        let page = self.0.entry(id >> 12).or_insert_with(|| Box::new([0; 64]));
        page[(id / 64 % 64) as usize] |= 1 << (id % 64);
    }

    fn contains(&self, id: u64) -> bool {
        let page = self.0.get(&(id >> 12));
        page.is_some_and(|page| page[(id / 64 % 64) as usize] >> (id % 64) & 1 == 1)
    }
}

/// A record, and what has been seen of its subtree so far.
#[derive(Clone, Copy, Default)]
struct Node {
    id: u64,
    own: Terms,
    below: Terms,
    has_result: bool,
}

impl Query<'_> {
    /// Reads the whole trace.
    pub fn run(&self, trace: &Trace) -> io::Result<Found> {
        let fold = |text: &str| {
            if self.ignore_case {
                text.to_lowercase()
            } else {
                text.into()
            }
        };
        let finders: Vec<_> = self
            .terms
            .iter()
            .map(|term| Finder::new(&fold(term)).into_owned())
            .collect();
        let all = Terms::MAX >> (MAX_TERMS - finders.len());
        let mut found = Found::default();
        let mut run = Node::default();
        let mut open = FxHashMap::<ThreadId, Vec<Node>>::default();
        let mut text = String::new();

        trace.each(|event| {
            if !event.has_line() {
                return Ok(());
            }
            text.clear();
            self.write_searched(&mut text, event);
            match self.ignore_case {
                true if text.is_ascii() => text.make_ascii_lowercase(),
                true => text = fold(&text),
                false => {}
            }
            let matching = finders
                .iter()
                .enumerate()
                .filter(|(_, it)| it.find(text.as_bytes()).is_some());
            let node = Node {
                id: event.id,
                own: matching.map(|(index, _)| 1 << index).sum(),
                ..Node::default()
            };

            let open = open.entry(event.thread).or_default();
            if let (Body::Leave { .. }, Some(scope)) = (&event.body, open.get_mut(event.nesting))
                && scope.id == event.id
            {
                scope.own |= node.own;
            }
            found.close(open, event.nesting, &mut run, all);
            if event.kind().is_some() {
                open.push(node);
            }
            Ok(())
        })?;
        open.values_mut()
            .for_each(|open| found.close(open, 0, &mut run, all));
        found.missing = (0..finders.len())
            .filter(|index| run.below >> index & 1 == 0)
            .collect();
        found.is_whole_run = found.count == 0 && found.missing.is_empty();
        found.count += u64::from(found.is_whole_run);
        Ok(found)
    }

    fn write_searched(&self, text: &mut String, event: &Event<'_>) {
        use std::fmt::Write;
        event.write_content(text);
        if let Some(status) = event.status {
            text.extend([" -> ", &status.name]);
        }
        if let Some(site) = event.site().filter(|_| self.in_sites) {
            _ = write!(text, "\n{} {site}", site.target);
        }
    }
}

impl Found {
    /// Settles all but the outermost `keep` nodes, whose subtrees are complete.
    fn close(&mut self, open: &mut Vec<Node>, keep: usize, run: &mut Node, all: Terms) {
        while open.len() > keep
            && let Some(node) = open.pop()
        {
            let terms = node.own | node.below;
            if terms == 0 {
                continue;
            }
            let is_result = node.own == all || (terms == all && !node.has_result);
            self.relevant.insert(node.id);
            if is_result {
                self.results.insert(node.id);
                self.count += 1;
            }
            if node.has_result {
                self.ancestors.insert(node.id);
            }
            let parent = open.last_mut().unwrap_or(run);
            parent.below |= terms;
            parent.has_result |= is_result || node.has_result;
        }
    }

    /// A test that picks, from a pass over the same trace, the events that show the results.
    pub fn selector(&self, context: Context) -> impl FnMut(&Event<'_>) -> bool {
        // For each thread, the nesting of the outermost result that it is in.
        let mut within = FxHashMap::<ThreadId, usize>::default();
        move |event| {
            if !event.has_line() {
                return false;
            }
            let is_within = self.is_whole_run
                || within
                    .get(&event.thread)
                    .is_some_and(|&nesting| event.nesting > nesting);
            let is_result = self.results.contains(event.id);
            if !is_within {
                match is_result {
                    true => within.insert(event.thread, event.nesting),
                    false => within.remove(&event.thread),
                };
            }
            is_result
                || (is_within && (context.subtree || self.relevant.contains(event.id)))
                || (context.ancestors && self.ancestors.contains(event.id))
        }
    }
}
