//! Follows suspect values through a kernel's registers, lane by lane.
//!
//! Compilers load and compute ahead of the test that makes it valid, and drop the result with a
//! select. So a bad value is not a finding where it arises, only once it has an effect. While no
//! register holds one, following costs a single test.

use ocannl_debug_ptx::ir::{Action, Collective};
use ocannl_debug_ptx::math::{Element, Operation, Product};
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

    pub fn has(&self, site: Site, reg: Reg) -> bool {
        self.row(site, reg).is_some()
    }

    /// The registers of the site's warp that have any mark.
    pub fn registers(&self, site: Site) -> Vec<Reg> {
        let own = self
            .rows
            .keys()
            .filter(|key| (key.0, key.1) == (site.block.index, site.warp));
        own.map(|key| key.2).collect()
    }

    /// Removes the marks of the site's lanes from a register, and gives them by lane.
    pub fn take(&mut self, site: Site, reg: Reg) -> Vec<(usize, T)> {
        let key = (site.block.index, site.warp, reg);
        let Some(row) = self.rows.get_mut(&key) else {
            return Vec::new();
        };
        let taken = site
            .each_lane()
            .filter_map(|lane| Some((lane, row[lane].take()?)))
            .collect();
        if row.iter().all(Option::is_none) {
            self.rows.remove(&key);
        }
        taken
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
        if let Action::Product(product) = step.op.action {
            self.follow_product(step, product, |mark, _| Some(mark.clone()));
        } else if !self.is_empty() {
            let inherited = self.inherited(step);
            self.replace(step, inherited);
        }
    }

    /// Gives each result of a product what `pass` makes of the first mark that it accepts, from the bits of
    /// the marked register that go into the result.
    pub fn follow_product(
        &mut self,
        step: &Step<'_>,
        product: Product,
        pass: impl Fn(&T, u64) -> Option<T>,
    ) {
        let (site, sources) = (step.site, step.sources);
        let rows: SmallVec<[_; 5]> = sources.iter().map(|it| self.row(site, it.reg)).collect();
        let mark = |source: usize, Element { lane, mask }| {
            pass(rows.get(source).copied()??[lane].as_ref()?, mask)
        };
        let of_result = |(result, lane): (usize, usize)| {
            let whole = |lane| Element {
                lane,
                mask: u64::MAX,
            };
            let indices = product
                .sparsity
                .map(|it| whole(lane / 4 * 4 + usize::from(it.holder)));
            let mut terms = product.terms(result, lane, &sources[sources.len() - 1].values);
            let found = mark(2 + result, whole(lane))
                .or_else(|| mark(4, indices?))
                .or_else(|| terms.find_map(|[a, b]| mark(0, a).or_else(|| mark(1, b))));
            Some((result, lane, found?))
        };
        let all = (0..2).flat_map(|result| site.each_lane().map(move |lane| (result, lane)));
        let marks: Vec<_> = match rows.iter().any(Option::is_some) {
            true => all.filter_map(of_result).collect(),
            false => Vec::new(),
        };
        drop(rows);
        self.replace(step, Vec::new());
        for (result, lane, mark) in marks {
            self.set(site, step.results[result].reg, lane, mark);
        }
    }

    /// For each lane, the first of the marks that flow into a step's first result.
    pub fn inherited(&self, step: &Step<'_>) -> Vec<(usize, T)> {
        self.merged(step, |_, _| {})
    }

    /// The same, with the further marks of a lane merged into its first.
    pub fn merged(&self, step: &Step<'_>, merge: impl Fn(&mut T, &T)) -> Vec<(usize, T)> {
        let (site, sources) = (step.site, step.sources);
        let rows: SmallVec<[_; 5]> = sources.iter().map(|it| self.row(site, it.reg)).collect();
        if rows.iter().all(Option::is_none) {
            return Vec::new();
        }
        let mark = |source: usize, lane: usize| rows[source]?[lane].as_ref();
        // `matters` says which sources a lane's result depends on.
        let by_lane = |matters: &dyn Fn(usize, usize) -> bool| {
            let of_lane = |lane| {
                let sources = (0..sources.len()).filter(|&source| matters(source, lane));
                let mut marks = sources.filter_map(|source| mark(source, lane));
                let mut first = marks.next()?.clone();
                marks.for_each(|other| merge(&mut first, other));
                Some((lane, first))
            };
            site.each_lane().filter_map(of_lane).collect()
        };
        let is_surely = |source: usize, lane, value| {
            mark(source, lane).is_none() && sources[source].values[lane] == value
        };
        match step.op.action {
            Action::Compute(function) => match function.operation {
                Operation::Select => {
                    by_lane(&|source, lane| source != usize::from(sources[2].values[lane] != 0))
                }
                Operation::And => by_lane(&|source, lane| !is_surely(1 - source, lane, 0)),
                Operation::Or => by_lane(&|source, lane| {
                    !is_surely(1 - source, lane, function.ty.truncate(u64::MAX))
                }),
                _ => by_lane(&|_, _| true),
            },
            Action::Collective(Collective::Shuffle(mode)) => {
                let of_lane = |lane| {
                    let from = mode.source(lane, sources[1].values[lane], sources[2].values[lane]);
                    Some((lane, mark(0, from.unwrap_or(lane))?.clone()))
                };
                site.each_lane().filter_map(of_lane).collect()
            }
            Action::Collective(_) | Action::Texturing(_) => by_lane(&|_, _| true),
            // A product has two results: see `follow_product`.
            Action::Product(_)
            | Action::Load(_)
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
            | Action::Copies(_)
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
