//! Follows suspect values through a kernel's registers, lane by lane.
//!
//! Compilers load and compute ahead of the test that makes it valid, and drop the result with a
//! select. So a bad value is not a finding where it arises, only once it has an effect. While no
//! register holds one, following costs a single test.

use ocannl_debug_ptx::ir::{Action, Collective};
use ocannl_debug_ptx::math::Operation;
use ocannl_debug_ptx::{BlockId, Operand, Reg, Site, Step};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

type Row<T> = [Option<T>; 32];

pub struct Marks<T> {
    /// By block, warp and register.
    rows: FxHashMap<(u64, u32, Reg), Box<Row<T>>>,
}

impl<T> Default for Marks<T> {
    fn default() -> Self {
        Self {
            rows: FxHashMap::default(),
        }
    }
}

impl<T: Clone> Marks<T> {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn row(&self, site: Site, reg: Reg) -> Option<&Row<T>> {
        self.rows
            .get(&(site.block.index, site.warp, reg))
            .map(|row| &**row)
    }

    pub fn get(&self, site: Site, reg: Reg, lane: usize) -> Option<&T> {
        self.row(site, reg)?[lane].as_ref()
    }

    pub fn set(&mut self, site: Site, reg: Reg, lane: usize, mark: T) {
        let row = self.rows.entry((site.block.index, site.warp, reg));
        row.or_insert_with(|| Box::new([const { None }; 32]))[lane] = Some(mark);
    }

    /// Each of the site's lanes in which one of `operands` is marked, with the first such mark.
    pub fn among(&self, site: Site, operands: &[Operand]) -> Vec<(usize, T)> {
        let rows: SmallVec<[_; 5]> = operands
            .iter()
            .filter_map(|operand| self.row(site, operand.reg))
            .collect();
        if rows.is_empty() {
            return Vec::new();
        }
        let first = |lane: usize| Some((lane, rows.iter().find_map(|row| row[lane].clone())?));
        site.each_lane().filter_map(first).collect()
    }

    /// Gives a step's results the marks of what they were computed from. Loads give none.
    pub fn follow(&mut self, step: &Step<'_>) {
        if !self.is_empty() {
            let inherited = self.inherited(step);
            self.replace(step, inherited);
        }
    }

    /// The marks that flow into a step's first result, by lane.
    pub fn inherited(&self, step: &Step<'_>) -> Vec<(usize, T)> {
        let (site, sources) = (step.site, step.sources);
        if sources
            .iter()
            .all(|source| self.row(site, source.reg).is_none())
        {
            return Vec::new();
        }
        let by_lane = |pick: &dyn Fn(usize) -> Option<T>| {
            site.each_lane()
                .filter_map(|lane| Some((lane, pick(lane)?)))
                .collect()
        };
        let mark = |source: usize, lane| self.get(site, sources[source].reg, lane).cloned();
        match step.op.action {
            Action::Compute(function) if function.operation == Operation::Select => {
                by_lane(&|lane| {
                    mark(usize::from(sources[2].values[lane] == 0), lane).or(mark(2, lane))
                })
            }
            Action::Collective(Collective::Shuffle(mode)) => by_lane(&|lane| {
                let from = mode.source(lane, sources[1].values[lane], sources[2].values[lane]);
                mark(0, from.unwrap_or(lane))
            }),
            Action::Compute(_) | Action::Collective(_) => self.among(site, sources),
            Action::Load(_)
            | Action::Store(_)
            | Action::Atomic(..)
            | Action::LoadPrefix(_)
            | Action::Label(_)
            | Action::Jump(_)
            | Action::Branch { .. }
            | Action::Call(_)
            | Action::Return
            | Action::Exit
            | Action::Trap
            | Action::Barrier(_)
            | Action::ActiveMask
            | Action::Fence(..)
            | Action::Sleep
            | Action::Clock
            | Action::Unsupported => Vec::new(),
        }
    }

    /// Clears the marks of a step's results, and gives the first result these.
    pub fn replace(&mut self, step: &Step<'_>, marks: Vec<(usize, T)>) {
        let site = step.site;
        for result in step.results {
            let key = (site.block.index, site.warp, result.reg);
            if let Some(row) = self.rows.get_mut(&key) {
                site.each_lane().for_each(|lane| row[lane] = None);
                if marks.is_empty() && row.iter().all(Option::is_none) {
                    self.rows.remove(&key);
                }
            }
        }
        for (lane, mark) in marks.into_iter().filter(|_| !step.results.is_empty()) {
            self.set(site, step.results[0].reg, lane, mark);
        }
    }

    pub fn end_block(&mut self, block: BlockId) {
        self.rows.retain(|&(own, ..), _| own != block.index);
    }
}
