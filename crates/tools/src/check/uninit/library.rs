//! What a library's call reads and writes on the CPU. Every entry that it reads reaches its result.

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::execution::{LibraryRun, MatrixUse};

use super::{CHECK, Uninit};
use crate::check::findings::words::{self, counted};
use crate::check::{Draft, scope};

impl Uninit {
    pub(super) fn follow_library(&self, run: &LibraryRun<'_>) {
        let is_on = scope::covers_library(Check::Uninit, run);
        let mut unwritten = self.unwritten();
        let gaps = |used: &MatrixUse| {
            let mut gaps = used.ranges().flat_map(|range| unwritten.within(range));
            let first = gaps.next()?;
            let rest: u64 = gaps.map(|gap| gap.end - gap.start).sum();
            Some((*used, first.start, first.end - first.start + rest))
        };
        let reads = run.uses.iter().filter(|it| it.reads && is_on);
        let mut faulty: Vec<_> = reads.filter_map(gaps).collect();
        let mut filled = Vec::new();
        for used in run.uses.iter().filter(|it| it.writes) {
            filled.extend(unwritten.intersects(used.span()).then_some(used.address));
            used.ranges().for_each(|range| unwritten.remove(range));
        }
        drop(unwritten);
        // The first of a batch stands for the rest.
        faulty.sort_by_key(|it| it.0.name);
        faulty.dedup_by_key(|it| it.0.name);
        for (used, first, bytes) in faulty {
            report(run, &used, first, bytes, self.writers.describe(first));
        }
        if let Some(cause) = run.described {
            self.writers.note(cause, filled);
        }
    }
}

fn report(run: &LibraryRun<'_>, used: &MatrixUse, first: u64, bytes: u64, writer: Option<String>) {
    let Some(buffer) = model().buffers.holding(first).copied() else {
        return;
    };
    let name = words::buffer(buffer.new.buffer);
    let message = format!("{} read bytes of {name} that nothing wrote", run.name);
    let draft = Draft::new(CHECK, used.name, message)
        .note(format!(
            "{} of {}, the first in {}, at offset {}",
            counted(bytes, "byte"),
            words::operand(used.name, used.index),
            words::entry(used, first),
            first - buffer.start
        ))
        .note(words::history(&buffer))
        .notes(writer);
    let help = used.writes.then(|| {
        format!(
            "the call computes with what {} holds, which only a `beta` of 0 keeps it from",
            used.name
        )
    });
    draft.maybe_help(help).in_library(run).report();
}
