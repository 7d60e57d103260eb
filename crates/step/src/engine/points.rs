//! Finds the operations that breakpoints stand at, and tells whether a warp has come to one or to a watched write.

use std::ops::Range;

use ocannl_debug_core::glob::{Glob, KernelName};
use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::ir::Action;
use ocannl_debug_ptx::{AccessKind, Space, Thread, Turn};

use super::session::{Halt, Session};
use crate::Result;
use crate::code::{Code, Sources, Spot};
use crate::protocol::{Link, News, Point, Reason, Target, Watched, Wishes};
use crate::values::Expression;

/// The breakpoints and watchpoints of one launch.
#[derive(Default)]
pub struct Points {
    /// Tells the launch from the others of this process.
    pub launch: u64,
    all: Vec<(Point, Option<Expression>)>,
    /// For each operation, the points that stand there. Each has how many of the operation's spots are outside it.
    /// It is empty if no breakpoint has code.
    triggers: Vec<Vec<(usize, usize)>>,
    /// The points that are watchpoints of this launch.
    watches: Vec<usize>,
}

/// A thread has come to a point.
pub struct Hit {
    point: usize,
    thread: Thread,
    depth: usize,
    /// Why the condition could not be evaluated.
    error: Option<String>,
}

/// Each operation at which a thread comes to a spot that `is_wanted`, with that spot's index. It has come there when
/// the operation before was not at the `same` spot.
fn arrivals(
    code: &Code,
    is_wanted: impl Fn(&Spot) -> bool,
    same: impl Fn(&Spot, &Spot) -> bool,
) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    for (from, before) in code.ops.iter().enumerate() {
        for to in code
            .listing
            .successors(from)
            .filter(|&to| code.ops[to].is_stop())
        {
            let spots = &code.ops[to].spots;
            for (index, spot) in spots.iter().enumerate().filter(|it| is_wanted(it.1)) {
                let was_there = before
                    .spots
                    .get(..=index)
                    .is_some_and(|it| it[..index] == spots[..index] && same(&it[index], spot));
                if before.is_prologue || !was_there {
                    found.push((to, index));
                }
            }
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// The line itself if it has code, or else the next one that has, within the same function.
fn line_with_code(code: &Code, is_at: impl Fn(&Spot) -> Option<u32>, line: u32) -> Option<u32> {
    let spots = || {
        code.ops
            .iter()
            .flat_map(|op| op.spots.iter().map(move |spot| (op, spot)))
    };
    let later = spots()
        .filter(|(op, _)| op.is_stop())
        .filter_map(|(_, it)| Some((is_at(it).filter(|&at| at >= line)?, it)));
    let (next, spot) = later.min_by_key(|it| it.0)?;
    let begins_before = |(_, it): (_, &Spot)| {
        it.function == spot.function && is_at(it).is_some_and(|at| at <= line)
    };
    spots().any(begins_before).then_some(next)
}

impl Points {
    pub fn new(launch: u64) -> Self {
        Self {
            launch,
            ..Self::default()
        }
    }

    pub fn has_breakpoints(&self) -> bool {
        !self.triggers.is_empty()
    }

    fn watched(&self) -> impl Iterator<Item = (usize, &Watched)> {
        self.watches
            .iter()
            .filter_map(|&index| match &self.all[index].0.target {
                Target::Write(watched) => Some((index, watched)),
                _ => None,
            })
    }

    pub fn watched_bytes(&self) -> impl Iterator<Item = Range<u64>> {
        self.watched().map(|(_, it)| it.bytes.clone())
    }

    /// Takes on these wishes, and tells the debugger what has become of each breakpoint.
    pub fn bind(
        &mut self,
        wishes: &Wishes,
        run: &Execution<'_>,
        sources: &mut Sources<'_>,
        link: &Link,
    ) {
        if self.all.iter().map(|it| &it.0).eq(&wishes.points) {
            return;
        }
        *self = Self::new(self.launch);
        for (index, point) in wishes.points.iter().enumerate() {
            let condition = point.condition.as_ref().and_then(|it| it.parse().ok());
            self.all.push((point.clone(), condition));
            let bound = match &point.target {
                Target::Line { file, line } => Self::at_line(run, sources, file, *line),
                Target::Entry(glob) => Self::at_entry(run, sources.code(), glob),
                Target::Write(it) => {
                    let is_here = it.process == std::process::id()
                        && it.owner.is_none_or(|it| it.0 == self.launch);
                    self.watches.extend(is_here.then_some(index));
                    continue;
                }
            };
            for &(op, spot) in bound.iter().flat_map(|it| &it.1) {
                self.triggers.resize(sources.code().ops.len(), Vec::new());
                self.triggers[op].push((index, spot));
            }
            // A debugger that has gone is noticed at the next look for orders.
            _ = link.send(&News::Bound(point.id, bound.map(|it| it.0)));
        }
    }

    fn at_line(
        run: &Execution<'_>,
        sources: &mut Sources<'_>,
        file: &str,
        line: u32,
    ) -> Result<Binding> {
        let (files, code, kernel) = (sources.meant_by(file), sources.code(), run.name());
        if files.is_empty() {
            let names = Vec::from_iter((0..code.files.len().min(4)).map(|it| sources.name(it)));
            return Err(format!(
                "kernel `{kernel}` has no code from {file}; its lines are in {}",
                names.join(", ")
            ));
        }
        let is_at = |spot: &Spot| {
            files
                .contains(&spot.file)
                .then(|| sources.number(spot.file, spot.line))
        };
        let line = line_with_code(code, is_at, line)
            .ok_or(format!("kernel `{kernel}` has no code at line {line}"))?;
        Ok((
            Some(line),
            arrivals(code, |it| is_at(it) == Some(line), |a, b| a == b),
        ))
    }

    fn at_entry(run: &Execution<'_>, code: &Code, pattern: &str) -> Result<Binding> {
        let glob = Glob::new(pattern);
        let is_named = |spot: &Spot| {
            let (name, symbol) = (&*spot.function, &*spot.function);
            glob.picks(KernelName { name, symbol })
        };
        let mut found = arrivals(code, is_named, |a, b| a.function == b.function);
        if run.is_named(|name| glob.picks(name)) {
            let own = arrivals(code, |it| it.inlining == 0, |_, _| true).into_iter();
            found.extend(own.filter(|it| it.0 >= code.listing.entry()).take(1));
        }
        match found.is_empty() {
            true => Err(format!(
                "kernel `{}` has no function `{pattern}`",
                run.name()
            )),
            false => Ok((None, found)),
        }
    }
}

/// The line that a breakpoint has come to be at, and its operations with their spots.
type Binding = (Option<u32>, Vec<(usize, usize)>);

impl Session<'_, '_> {
    /// The threads of `turn` that are about to write any of the watched bytes, with their addresses.
    pub fn writers(&self, turn: Turn, watched: &Watched) -> Vec<(Thread, Range<u64>)> {
        let action = self.code.listing.ops()[turn.op].action;
        let may_write = matches!(action, Action::Store(_) | Action::Atomic(..))
            && watched.owner.is_none_or(|it| it.1 == turn.block);
        let Some(intent) = may_write.then(|| self.stepper.intent()).flatten() else {
            return Vec::new();
        };
        debug_assert_ne!(intent.kind, AccessKind::Load);
        let is_private = Space::split(watched.bytes.start).0 == Space::Local;
        let writes = |thread: Thread| {
            let start = intent.addresses[thread.lane()];
            let common = start.max(watched.bytes.start)
                ..start.saturating_add(intent.size).min(watched.bytes.end);
            let is_its = !is_private || watched.owner.is_some_and(|it| it.2 == thread.number);
            (is_its && !common.is_empty()).then_some((thread, common))
        };
        turn.threads().filter_map(writes).collect()
    }

    /// The first point that the lanes of `turn` have come to. Breakpoints count only for threads that are `heeded`.
    #[inline]
    pub fn hit(&self, turn: Turn, heeded: Option<Thread>) -> Option<Hit> {
        let triggers = self.points.triggers.get(turn.op).map_or(&[][..], |it| it);
        if triggers.is_empty() && self.points.watches.is_empty() {
            return None;
        }
        let at_line = triggers.iter().find_map(|&(point, spot)| {
            let (Point { target, .. }, condition) = &self.points.all[point];
            // A kernel is entered once for the launch, unless a condition picks threads.
            let is_kernel = matches!(target, Target::Entry(_))
                && spot == 0
                && turn.op >= self.code.listing.entry();
            let is_repeat = is_kernel && condition.is_none() && (turn.block, turn.warp) != (0, 0);
            let threads = turn
                .threads()
                .filter(|&it| !is_repeat && heeded.is_none_or(|own| own == it));
            self.first_that_holds(
                point,
                threads.collect(),
                self.code.ops[turn.op].spots.len() - spot - 1,
            )
        });
        at_line.or_else(|| {
            self.points.watched().find_map(|(point, watched)| {
                let threads = self.writers(turn, watched).into_iter().map(|it| it.0);
                self.first_that_holds(point, threads.collect(), 0)
            })
        })
    }

    /// Prefers the chosen lane. The point's frame has so many `inner` ones.
    fn first_that_holds(
        &self,
        point: usize,
        mut threads: Vec<Thread>,
        inner: usize,
    ) -> Option<Hit> {
        threads.sort_by_key(|&it| it != self.focus);
        threads.into_iter().find_map(|thread| {
            let depth = self.levels(thread).len() - inner;
            let condition = self.points.all[point].1.as_ref();
            let holds = condition.map_or(Ok(true), |it| self.context(thread, depth).holds(it));
            let error = holds.clone().err();
            holds.unwrap_or(true).then_some(Hit {
                point,
                thread,
                depth,
                error,
            })
        })
    }

    pub fn stop_at(&mut self, hit: Hit) -> Halt {
        (self.focus, self.depth) = (hit.thread, hit.depth);
        let Point { id, target, .. } = self.points.all[hit.point].0.clone();
        let mut text = Vec::from_iter(
            hit.error
                .map(|why| format!("The condition of {id} cannot be evaluated: {why}.")),
        );
        let Target::Write(watched) = target else {
            return Halt::Stop(Reason::Breakpoint(vec![id]), text);
        };
        text.push(self.describe_write(&watched));
        Halt::Stop(Reason::Watchpoint(vec![id]), text)
    }

    /// What the chosen thread is about to do to the watched bytes. It takes one step to see that, and goes back.
    pub fn describe_write(&mut self, watched: &Watched) -> String {
        let writers = self.stepper.turn().map(|it| self.writers(it, watched));
        let own = writers.into_iter().flatten().find(|it| it.0 == self.focus);
        let bytes = own.map_or(watched.bytes.clone(), |it| it.1);
        let entries = |this: &Self| this.context(this.focus, 1).entries_in(watched, &bytes);
        let (time, old) = (self.stepper.time(), entries(self));
        self.step();
        let new = entries(self);
        self.stepper.seek(time);
        let mut pairs = old.iter().zip(&new);
        let first = pairs.clone().next();
        let changed = pairs.find(|(old, new)| old != new).or(first);
        changed.map_or(String::new(), |((what, old), (_, new))| {
            format!("The next instruction writes {what}: it is {old}, and will be {new}.")
        })
    }
}
