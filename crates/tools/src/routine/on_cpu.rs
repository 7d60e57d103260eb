//! Logs a launch that our executor runs, store by store.

use std::ops::ControlFlow;

use ocannl_debug_core::glob::KernelName;
use ocannl_debug_layer::execution::{Execution, ExecutionObserver, Mode, read};
use ocannl_debug_layer::source;
use ocannl_debug_ptx::{self as ptx, Access, AccessKind, BlockId, Site, Space, Step, Steps, Usage};
use rustc_hash::FxHashMap;

use super::Routines;
use super::expression::Writer;
use super::given::Given;
use super::history::{History, Value};
use super::launch_log::LaunchLog;
use super::pattern::Pattern;
use super::places::Places;
use super::stores::{Store, StoreWriter};

impl ExecutionObserver for Routines {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn ptx::KernelObserver + 'a>> {
        let known = run
            .described
            .and_then(|cause| cause.kernel.as_ref()?.usage());
        let analyzed = std::cell::LazyCell::new(|| Usage::of(run.program.module(), run.kernel()));
        let usage = || known.unwrap_or_else(|| &*analyzed);
        let selected = self.select(
            run.settings,
            KernelName {
                name: &run.name(),
                symbol: &run.kernel().name,
            },
            run.number,
            Some(run.mode),
            || usage().may_print,
        )?;
        let (mut entry, mut buffers) = (LaunchLog::new(&self.output, run.stream()), Vec::new());
        if selected.is_whole {
            Given::add(&mut buffers, run.launch.params, Some(usage()));
        }
        entry.heading(selected, &run.describe(), run.stack());
        let listing = run.program.listing(run.launch.kernel).ok()?;
        let places = Places::new(run.program, &listing, &buffers);
        // The GPU's own entry follows, with the buffers and what was printed.
        buffers.retain(|_| !matches!(run.mode, Mode::Shadow));
        entry.before(&buffers, &|address, bytes| read(run.memory, address, bytes));
        entry.flush();
        Some(Box::new(StoreLogger {
            routines: self,
            run,
            entry,
            buffers,
            is_whole: selected.is_whole,
            writer: StoreWriter::new(
                run,
                Writer::new(listing, places, run.kernel()),
                run.settings.routine_depth as u8,
            ),
            warps: FxHashMap::default(),
            store: None,
            last_heading: String::new(),
            logged: 0,
            left_out: 0,
        }))
    }
}

struct StoreLogger<'a> {
    routines: &'a Routines,
    run: &'a Execution<'a>,
    entry: LaunchLog<'a>,
    buffers: Vec<Given>,
    is_whole: bool,
    writer: StoreWriter<'a>,
    /// By block and warp. `None` for a warp with no selected thread.
    warps: FxHashMap<(u64, u32), Option<Warp>>,
    /// The store to global memory whose step comes next.
    store: Option<Store>,
    last_heading: String,
    logged: u64,
    left_out: u64,
}

struct Warp {
    selected: u32,
    history: History,
}

impl StoreLogger<'_> {
    fn has_room(&self) -> bool {
        self.logged < self.run.settings.routine_stores as u64 && !self.routines.output.is_full()
    }

    /// The lanes of a warp that `routine_threads` selects.
    fn selected_lanes(&self, site: Site) -> u32 {
        let Some(threads) = &self.run.settings.routine_threads else {
            return u32::MAX;
        };
        let block_size: u32 = self.run.launch.block.iter().product();
        let first = site
            .block
            .index
            .saturating_mul(block_size.into())
            .saturating_add((32 * site.warp).into());
        let is_selected = |&lane: &u32| threads.contains(first.saturating_add(lane.into()));
        (0..32)
            .filter(is_selected)
            .fold(0, |lanes, lane| lanes | 1 << lane)
    }

    /// The warp at `site`, unless none of its threads is selected, with what its history needs.
    fn warp(&mut self, site: Site) -> Option<(&mut Warp, &ptx::Listing)> {
        let (key, listing) = (
            (site.block.index, site.warp),
            &self.writer.expressions.listing,
        );
        if !self.warps.contains_key(&key) {
            let selected = self.selected_lanes(site);
            let warp = || Warp {
                selected,
                history: History::new(listing, self.run.settings.routine_depth as u8),
            };
            self.warps.insert(key, (selected != 0).then(warp));
        }
        Some((self.warps.get_mut(&key)?.as_mut()?, listing))
    }

    fn log(&mut self, store: &Store, operands: &[Value]) {
        let heading = self.writer.heading(store.site.instruction);
        if self.last_heading != heading {
            self.entry.line(heading);
            heading.clone_into(&mut self.last_heading);
        }
        let mut patterns: Vec<(usize, Pattern)> = Vec::new();
        for lane in store.site.each_lane() {
            for index in 0..store.old_and_new.len() {
                if self.logged == self.run.settings.routine_stores as u64 {
                    self.left_out += 1;
                    continue;
                }
                self.logged += 1;
                let fits = |(own, pattern): &(usize, Pattern)| *own == index && pattern.fits(lane);
                let found = patterns.iter().position(fits).unwrap_or_else(|| {
                    patterns.push((index, self.writer.pattern(store, operands, lane, index)));
                    patterns.len() - 1
                });
                patterns[found].1.write(self.entry.start_line(), lane);
            }
        }
    }
}

impl ptx::KernelObserver for StoreLogger<'_> {
    fn steps(&self) -> Steps {
        if self.is_whole && self.has_room() {
            Steps::All
        } else {
            Steps::None
        }
    }

    fn block_end(&mut self, block: BlockId) {
        self.warps.retain(|&(index, _), _| index != block.index);
    }

    fn access(&mut self, access: &Access<'_>) {
        let is_store = access.space == Space::Global && access.kind != AccessKind::Load;
        if !self.is_whole {
            return;
        }
        if !self.has_room() {
            if is_store {
                let lanes = access.site.lanes & self.selected_lanes(access.site);
                self.left_out += u64::from(lanes.count_ones()) * access.new.len() as u64;
            }
            return;
        }
        let Some((warp, _)) = self.warp(access.site) else {
            return;
        };
        warp.history.access(access);
        let lanes = access.site.lanes & warp.selected;
        if is_store && lanes != 0 {
            self.store = Some(Store {
                site: Site {
                    lanes,
                    ..access.site
                },
                ty: access.ty,
                is_atomic: access.kind == AccessKind::Atomic,
                addresses: *access.addresses,
                old_and_new: access
                    .old
                    .iter()
                    .copied()
                    .zip(access.new.iter().copied())
                    .collect(),
            });
        }
    }

    fn step(&mut self, step: &Step<'_>) {
        if !self.has_room() {
            return;
        }
        let store = self.store.take();
        let Some((Warp { history, .. }, listing)) = self.warp(step.site) else {
            return;
        };
        let stored = if store.is_some() {
            &step.sources[1..]
        } else {
            &[]
        };
        let operands: Vec<_> = stored
            .iter()
            .map(|it| history.operand(listing, step.site.lanes, it))
            .collect();
        history.step(listing, step);
        if let Some(store) = store {
            self.log(&store, &operands);
        }
    }

    fn print(&mut self, _site: Site, text: &[u8]) {
        if !matches!(self.run.mode, Mode::Shadow) {
            self.entry.printed(text);
        }
    }

    /// A kernel that hangs is usually killed, so its lines must be in the file by then.
    fn progress(&mut self, _positions: &[ptx::Position]) -> ControlFlow<()> {
        self.entry.flush();
        ControlFlow::Continue(())
    }

    fn launch_end(&mut self, outcome: &mut ptx::Outcome) {
        if self.left_out > 0 {
            let (count, limit) = (self.left_out, self.run.settings.routine_stores);
            self.entry.line(format_args!(
                "  {count} more stores left out (routine_stores={limit})"
            ));
        }
        if let Some(fault) = &outcome.fault {
            let mut fault = fault.clone();
            fault.location = source::shown(&fault.location);
            self.entry.line(format_args!("  failed: {fault}"));
        }
        let memory = self.run.memory;
        self.entry.after(&self.buffers, &|address, bytes| {
            read(memory, address, bytes)
        });
        self.entry.flush();
        if !self.run.settings.never_capture_stdout && !self.routines.output.is_full() {
            outcome.printed.clear();
        }
    }
}
