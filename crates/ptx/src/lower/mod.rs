//! From a kernel's functions to one array of operations on one set of registers.
//!
//! The executor always runs the lanes that are furthest behind, so the order of the code decides
//! where diverged lanes meet again. A function therefore precedes its callers, and within it a loop
//! precedes whatever follows it.

mod allocate;
mod hoist;
mod layout;
mod names;
mod reach;
mod simplify;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::error::{Location, Unsupported};
use super::ir::{
    Action, Constant, FunctionId, InstructionId, InstructionPlace, Op, Symbol, Target,
};
use super::limits;
use super::module::{Function, KernelId, Module};
use super::parse::SourcePlace;
use super::program::Program;
use super::translate::{self, Body, FRAME_ALIGNMENT, Owner};
use allocate::Allocator;

pub use allocate::Slot;
pub use names::{Register, Routine};
pub use reach::{Reach, SharedLayout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Optimized,
    /// Every instruction is kept, for an observer to see.
    Faithful,
}

#[derive(Debug)]
pub struct Code {
    pub ops: Vec<Op>,
    /// Computations of each [`Constant::Hoisted`], in order.
    pub prologue: Vec<Op>,
    pub entry: Target,
    pub slots: Vec<Slot>,
    pub origins: Vec<InstructionPlace>,
    /// Each function that was lowered, in the order of the operations.
    pub routines: Vec<Routine>,
    pub callees: FxHashMap<FunctionId, Callee>,
    pub shared: SharedLayout,
    /// The local memory that each thread needs.
    pub stack_bytes: u64,
}

#[derive(Clone, Debug)]
pub enum Callee {
    Defined {
        entry: Target,
        /// The local memory that it touches above the start of its frame.
        frame_bytes: u64,
        /// The registers to save, in case the caller is inside the same function.
        saved: Range<usize>,
    },
    Provided(Provided),
    /// Declared only.
    Missing,
}

/// A function that the driver defines.
#[derive(Clone, Copy, Debug)]
pub enum Provided {
    Printf,
    AssertFail,
    Malloc,
    Free,
    SetConditional,
}

impl Provided {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "vprintf" => Self::Printf,
            "__assertfail" => Self::AssertFail,
            "malloc" => Self::Malloc,
            "free" => Self::Free,
            "cudaGraphSetConditional" => Self::SetConditional,
            _ => return None,
        })
    }
}

pub fn kernel(program: &Program, id: KernelId, style: Style) -> Result<Code, Unsupported> {
    let module = program.module();
    let kernel = &module.kernels()[id.index()];
    refuse_clusters(module, id)?;
    let reach = Reach::of(module, kernel.function);
    let code = Code {
        ops: Vec::new(),
        prologue: Vec::new(),
        entry: Target::default(),
        slots: Vec::new(),
        origins: Vec::new(),
        routines: Vec::new(),
        callees: FxHashMap::default(),
        shared: reach.shared_layout(module),
        stack_bytes: stack_bytes(module, &reach),
    };
    let mut lowering = Lowering {
        program,
        kernel: module.function(kernel.function),
        style,
        is_recursive: reach.recursive,
        allocator: Allocator::new(),
        code,
        copied_ops: 0,
    };
    for &id in &reach.order {
        if let Some(callee) = lowering.function(id, None) {
            lowering.code.callees.insert(id, callee);
        }
    }
    let code = Code {
        slots: lowering.allocator.slots,
        ..lowering.code
    };

    // What only an indirect call can reach fails if it is reached.
    let certain = Reach::directly(module, kernel.function);
    let in_certain_code =
        |op: &&Op| certain.contains(&code.origins[op.instruction.index()].function);
    let is_missing = |callee| matches!(code.callees[&callee], Callee::Missing);
    let lacking = |op: &&Op| {
        op.action == Action::Unsupported
            || matches!(op.action, Action::Call(Some(callee)) if is_missing(callee))
    };
    match code
        .ops
        .iter()
        .filter(lacking)
        .filter(in_certain_code)
        .min_by_key(|op| op.instruction)
    {
        Some(op) => Err(code.unsupported(
            module,
            id,
            op,
            if let Action::Call(callee) = op.action {
                callee
            } else {
                None
            },
        )),
        None => Ok(code),
    }
}

/// Functions are copied for their callers until the copies have this many operations.
const COPIED_OPS: usize = 1 << 16;

struct Lowering<'a> {
    program: &'a Program,
    kernel: &'a Function,
    style: Style,
    is_recursive: bool,
    allocator: Allocator,
    code: Code,
    copied_ops: usize,
}

impl Lowering<'_> {
    /// Appends a function to the code, and says how to call it unless it is a kernel. With `called_at`,
    /// it is a library's, and stands at that line of the user's.
    fn function(
        &mut self,
        id: FunctionId,
        called_at: Option<(SourcePlace, Owner)>,
    ) -> Option<Callee> {
        let module = self.program.module();
        let function = module.function(id);
        let is_kernel = function.signature.is_kernel;
        let is_for_stepping = self.program.is_for_stepping && self.style == Style::Faithful;
        let Some(mut body) = translate::body_for(module, id, is_for_stepping)
            .expect("the module was checked when it was loaded")
        else {
            let provided = Provided::named(&function.signature.name);
            return Some(provided.map_or(Callee::Missing, Callee::Provided));
        };
        body.trim_widened_loads();
        if let Some((line, owner)) = called_at {
            self.copied_ops += body.ops.len();
            body.origins
                .iter_mut()
                .for_each(|it| it.lines = it.lines.called_at(line, owner));
        }
        let is_users = called_at.is_some() || self.owner(function) == Owner::User;
        if is_users && self.style == Style::Faithful && !self.is_recursive {
            self.copy_library_functions(&mut body);
        }
        let Self {
            code, allocator, ..
        } = self;
        resolve_addresses(self.program, id, &code.shared, &mut body);
        let mut blocks = layout::blocks(&body);
        if self.style == Style::Optimized {
            let prologue = simplify::simplify(&mut blocks, &mut body.values, is_kernel);
            let assign = |op| allocator.assign_constants(op, &body.values);
            code.prologue.extend(prologue.into_iter().map(assign));
        }
        let mut names = body.names.take().unwrap_or_default();
        let kept = names.keep_used(&body);
        let own = allocator.assign(&mut blocks, &body.values, &kept, is_kernel);
        names.move_to(own.start);
        let saved = if self.is_recursive && !is_kernel {
            own
        } else {
            0..0
        };

        code.entry = Target::new(code.ops.len());
        layout::flatten(blocks, &mut code.ops);
        for op in &mut code.ops[code.entry.index()..] {
            op.instruction = InstructionId::new(code.origins.len() + op.instruction.index());
        }
        code.routines.push(Routine {
            symbol: function.signature.name.clone(),
            text: function.input,
            ops: code.entry.index()..code.ops.len(),
            registers: names.registers,
            locals: names.locals,
            frame: names.frame,
            function: id,
            first_instruction: code.origins.len(),
            saved: saved.clone(),
        });
        code.origins.extend(body.origins);
        let summary = &function.summary;
        (!is_kernel).then_some(Callee::Defined {
            entry: code.entry,
            frame_bytes: summary.frame_bytes.next_multiple_of(FRAME_ALIGNMENT)
                + summary.outgoing_bytes,
            saved,
        })
    }

    /// Whose code a function is. One with no lines at all is the compiler's.
    fn owner(&self, function: &Function) -> Owner {
        let input = &self.program.module().inputs[function.input];
        match (function.summary.file, self.kernel.summary.file) {
            (Some(file), Some(user)) if function.input == self.kernel.input => {
                input.owner(file, user)
            }
            (Some(file), _) => input.owner(file, file),
            (None, _) => Owner::Compiler,
        }
    }

    /// With `-G` even `__syncwarp` is a call. Each call from a line into a library gets a copy of the
    /// function, so that what happens in there is known by that line, as if it had been inlined.
    fn copy_library_functions(&mut self, body: &mut Body) {
        let module = self.program.module();
        for op in &mut body.ops {
            let origin = body.origins[op.instruction.index()];
            let (Action::Call(Some(id)), Some(line)) = (&mut op.action, origin.lines.own) else {
                continue;
            };
            let (callee, input) = (module.function(*id), module.function(origin.function).input);
            if callee.signature.body.is_none()
                || callee.input != input
                || self.copied_ops > COPIED_OPS
            {
                continue;
            }
            let owner = self.owner(callee);
            if owner != Owner::User
                && let Some(copy) = self.function(*id, Some((line, owner)))
            {
                *id = FunctionId::new(module.functions.len() + self.code.callees.len());
                self.code.callees.insert(*id, copy);
            }
        }
    }
}

/// Every cluster here is one block, and a kernel that counts on more would compute something else.
fn refuse_clusters(module: &Module, id: KernelId) -> Result<(), Unsupported> {
    let kernel = &module.kernels()[id.index()];
    let signature = &module.function(kernel.function).signature;
    match signature.bounds.required_cluster {
        None | Some([1, 1, 1]) => Ok(()),
        Some(_) => Err(Unsupported {
            kernel: kernel.name.clone(),
            feature: "clusters of several blocks (`.reqnctapercluster`)".into(),
            location: Location {
                ptx_line: signature.at.line,
                source: None,
                library: None,
            },
        }),
    }
}

impl Code {
    /// The low half of a register's value, if that is a literal.
    #[cfg(feature = "executor")]
    pub fn literal(&self, reg: super::ir::Reg) -> Option<u32> {
        match self.slots[reg.index()].constant {
            Some(Constant::Bits(bits)) => Some(bits as u32),
            _ => None,
        }
    }

    /// Names the instruction `op`, or the missing function that it calls.
    pub fn unsupported(
        &self,
        module: &Module,
        kernel: KernelId,
        op: &Op,
        callee: Option<FunctionId>,
    ) -> Unsupported {
        let origin = &self.origins[op.instruction.index()];
        let feature = match callee {
            Some(callee) => format!(
                "the external function `{}`",
                module.function(callee).signature.name
            ),
            None => format!("`{}`", module.opcode_of(origin)),
        };
        Unsupported {
            kernel: module.kernels()[kernel.index()].name.clone(),
            feature,
            location: module.locate(origin),
        }
    }
}

fn resolve_addresses(program: &Program, id: FunctionId, shared: &SharedLayout, body: &mut Body) {
    for constant in body
        .values
        .iter_mut()
        .filter_map(|value| value.constant.as_mut())
    {
        let Some(symbol) = program.module().symbol_of(id, *constant) else {
            continue;
        };
        let in_shared = || {
            shared
                .offsets
                .iter()
                .find(|&&(id, _)| Symbol::Variable(id) == symbol)
                .map(|&(_, offset)| offset)
        };
        *constant = Constant::Bits(
            program
                .address_of(symbol)
                .or_else(in_shared)
                .unwrap_or_default(),
        );
    }
}

/// The most stack that a thread can use, where that is known, and else the limit.
fn stack_bytes(module: &Module, reach: &Reach) -> u64 {
    if reach.recursive
        || reach
            .order
            .iter()
            .any(|&id| module.function(id).summary.uses_alloca)
    {
        return limits::STACK_BYTES;
    }
    let mut needs = FxHashMap::<FunctionId, u64>::default();
    let mut need = 0;
    for &id in &reach.order {
        let summary = &module.function(id).summary;
        let deepest = reach::callees(module, id, true)
            .map(|callee| needs[&callee].next_multiple_of(FRAME_ALIGNMENT))
            .max();
        need = match deepest {
            Some(deepest) => {
                summary.frame_bytes.next_multiple_of(FRAME_ALIGNMENT)
                    + deepest.max(summary.outgoing_bytes)
            }
            None => summary.frame_bytes,
        };
        needs.insert(id, need);
    }
    need.min(limits::STACK_BYTES)
}
