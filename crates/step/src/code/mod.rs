//! A kernel's code as its author wrote it: for each operation, its line and the inlined calls that lead there.

pub mod dwarf;
mod dwarf_types;
mod known;
mod sources;

use std::sync::Arc;

use ocannl_debug_ptx::{DebugInfo, Kernel, Listing, Module, Routine, Usage};
use ocannl_debug_sys::host::demangle;
use rustc_hash::FxHashMap;

use dwarf::Dwarf;
pub use dwarf_types::space_of_class;
pub use known::read_all_debug_info;
pub use sources::{File, Sources};

/// A line in a function, which may be inlined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub function: Arc<str>,
    /// An index into [`Code::files`].
    pub file: usize,
    pub line: u32,
    /// How many inlined calls lie between it and the function of the PTX.
    pub inlining: usize,
}

#[derive(Clone)]
pub struct Operation {
    /// Outermost first. Code of CUDA's own has none, and so belongs to the line that calls it.
    pub spots: Arc<[Spot]>,
    pub starts_instruction: bool,
    /// Whether its function's arguments are not all in their places yet.
    pub is_prologue: bool,
    /// Its address in the DWARF.
    pub address: u64,
}

/// The debug information of one PTX text.
pub struct Text {
    pub info: DebugInfo,
    pub dwarf: Dwarf,
}

/// By their numbers in the module.
type Texts = FxHashMap<usize, Arc<Text>>;

pub struct Code {
    pub listing: Listing,
    pub usage: Usage,
    pub ops: Vec<Operation>,
    /// The first operation of each instruction.
    pub instructions: Vec<usize>,
    /// Those that the kernel has code from.
    pub texts: Texts,
    pub files: Vec<File>,
    /// Whether the lines are those of a source, and not those of the PTX.
    pub has_lines: bool,
}

/// nvcc puts a static function in a namespace that it makes up.
fn function_name(symbol: &str) -> String {
    let name = demangle(symbol);
    let inner = name
        .split_once("::")
        .filter(|it| it.0.starts_with("_INTERNAL"));
    inner.map_or(&*name, |it| it.1).into()
}

impl Operation {
    /// Whether a step by line may end before it.
    pub fn is_stop(&self) -> bool {
        self.starts_instruction && !self.is_prologue && !self.spots.is_empty()
    }
}

impl Code {
    /// `texts` has what has been read of the module so far.
    fn new(module: &Module, kernel: &Kernel, listing: Listing, texts: &mut Texts) -> Self {
        let mut code = Self {
            listing: listing.clone(),
            usage: Usage::of(module, kernel),
            ops: Vec::new(),
            instructions: Vec::new(),
            texts: FxHashMap::default(),
            files: Vec::new(),
            has_lines: false,
        };
        for routine in listing.routines() {
            let text = texts.entry(routine.text).or_insert_with(|| {
                let info = module.debug_info(routine.text);
                let dwarf = Dwarf::read(&info);
                Arc::new(Text { info, dwarf })
            });
            code.texts.insert(routine.text, text.clone());
        }
        code.has_lines = listing.routines().last().is_some_and(|own| {
            own.ops.clone().any(|op| {
                let offset = listing.offset(listing.ops()[op].instruction);
                code.texts[&own.text].info.locs_at(offset).next().is_some()
            })
        });
        let mut is_started = vec![false; listing.instructions()];
        for routine in listing.routines() {
            code.add_routine(module, routine, &mut is_started);
        }
        let starts = (0..code.ops.len()).filter(|&op| code.ops[op].starts_instruction);
        code.instructions = starts.collect();
        code
    }

    fn add_routine(&mut self, module: &Module, routine: &Routine, is_started: &mut [bool]) {
        let (listing, name) = (self.listing.clone(), function_name(&routine.symbol).into());
        // The first instruction stands for the function's head, and sets its frame up.
        let head = listing.ops()[routine.ops.start].instruction;
        // A kernel's own file is shown even if it is one of CUDA's.
        let own_file = listing.ops()[routine.ops.clone()].iter().find_map(|op| {
            let locs = self.texts[&routine.text]
                .info
                .locs_at(listing.offset(op.instruction));
            locs.last().map(|it| it.file)
        });
        let own_file = own_file.filter(|_| routine.frame.is_none());
        let mut last: Arc<[Spot]> = Arc::new([]);
        for op in &listing.ops()[routine.ops.clone()] {
            let offset = listing.offset(op.instruction);
            let spots = match self.has_lines {
                true => self.spots_at(module, routine, (&name, own_file), offset),
                false => vec![Spot {
                    function: name.clone(),
                    file: self.file(File::ptx(module, routine.text)),
                    line: listing.location(op.instruction).ptx_line,
                    inlining: 0,
                }],
            };
            // What is inlined from CUDA's headers belongs to the line before it.
            if !spots.is_empty() && *last != *spots {
                last = spots.into();
            }
            let loc = self.texts[&routine.text].info.locs_at(offset).next();
            let is_new = !std::mem::replace(&mut is_started[op.instruction.index()], true);
            self.ops.push(Operation {
                spots: last.clone(),
                starts_instruction: is_new && op.instruction != head,
                is_prologue: op.instruction == head || loc.is_some_and(|it| it.is_prologue),
                address: offset.into(),
            });
        }
        let ops = &mut self.ops[routine.ops.clone()];
        // Numba takes in the arguments at the line of the `def`, and gives that columns as to any other.
        let head = (ops.iter()).find_map(|it| it.spots.first().cloned());
        if let Some(head) = head.filter(|it| self.files[it.file].recorded.ends_with(".py"))
            && let Some(body) =
                (ops.iter()).position(|it| it.spots.first().is_some_and(|it| it.line > head.line))
            && self.texts[&routine.text].dwarf.has_variables
        {
            ops[..body].iter_mut().for_each(|it| it.is_prologue = true);
        }
        // What comes before the first line is shown as that line.
        let first = (ops.iter()).position(|it| it.starts_instruction && !it.spots.is_empty());
        if let Some((before, [first, ..])) = first.map(|it| ops.split_at_mut(it)) {
            for op in before {
                (op.spots, op.address, op.is_prologue) = (first.spots.clone(), first.address, true);
            }
        }
    }

    /// With `-lineinfo` the `.loc` directives tell of inlined calls, and with `-G` the DWARF does.
    fn spots_at(
        &mut self,
        module: &Module,
        routine: &Routine,
        (name, own_file): (&Arc<str>, Option<u32>),
        offset: u32,
    ) -> Vec<Spot> {
        let Text { info, dwarf } = &*self.texts[&routine.text];
        let locs = Vec::from_iter(info.locs_at(offset));
        let Some(innermost) = locs.first() else {
            return Vec::new();
        };
        let calls = Vec::from_iter(dwarf.calls_at(offset.into()));
        let own = (innermost.file, innermost.line);
        let chain: Vec<(Arc<str>, (u32, u32))> = if calls.len() >= locs.len() {
            let lines = calls.iter().skip(1).map(|it| it.called_at).chain([own]);
            (calls.iter().map(|it| it.name.clone()).zip(lines)).collect()
        } else {
            let function = |symbol: Option<&str>| match symbol {
                Some(symbol) => function_name(symbol).into(),
                None => name.clone(),
            };
            let outermost_first = locs.iter().rev();
            (outermost_first.map(|it| (function(info.function(it)), (it.file, it.line)))).collect()
        };
        let mut spots = Vec::new();
        for (inlining, (function, (file, line))) in chain.into_iter().enumerate() {
            let path = module.files(routine.text).find(|it| it.0 == file);
            let is_shown = own_file == Some(file) || !module.is_compilers_file(routine.text, file);
            if let Some((_, path)) = path.filter(|_| is_shown) {
                spots.push(Spot {
                    function,
                    file: self.file(File::source(path)),
                    line,
                    inlining,
                });
            }
        }
        spots
    }

    fn file(&mut self, file: File) -> usize {
        let known = (self.files.iter()).position(|it| it.recorded == file.recorded);
        known.unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        })
    }

    /// Whether the source's variables have names.
    pub fn has_names(&self) -> bool {
        self.texts.values().any(|it| it.dwarf.has_variables)
    }
}
