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
    roles: Roles,
}

/// What a record is to a search. Each role but the first has a term, itself or below it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    None,
    HasTerm,
    /// A scope around a result.
    Ancestor,
    Result,
}

/// Two bits for each record, in pages of 4,096, so that the stretches with no match take no room.
///
/// A scope's role depends on records any distance ahead of it, so no window of fixed size would do.
#[derive(Default)]
struct Roles(FxHashMap<u64, Box<[u8; 1024]>>);

impl Roles {
    /// A record gets its role once.
    fn set(&mut self, id: u64, role: Role) {
        let page = self
            .0
            .entry(id >> 12)
            .or_insert_with(|| Box::new([0; 1024]));
        page[(id / 4 % 1024) as usize] |= (role as u8) << (id % 4 * 2);
    }

    fn get(&self, id: u64) -> Role {
        let page = self.0.get(&(id >> 12));
        let bits = page.map_or(0, |page| page[(id / 4 % 1024) as usize] >> (id % 4 * 2) & 3);
        [Role::None, Role::HasTerm, Role::Ancestor, Role::Result][usize::from(bits)]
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
            let role = match (is_result, node.has_result) {
                (true, _) => Role::Result,
                (false, true) => Role::Ancestor,
                (false, false) => Role::HasTerm,
            };
            self.roles.set(node.id, role);
            self.count += u64::from(is_result);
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
            let role = self.roles.get(event.id);
            let is_result = role == Role::Result;
            if !is_within {
                match is_result {
                    true => within.insert(event.thread, event.nesting),
                    false => within.remove(&event.thread),
                };
            }
            is_result
                || (is_within && (context.subtree || role != Role::None))
                || (context.ancestors && role == Role::Ancestor)
        }
    }
}
