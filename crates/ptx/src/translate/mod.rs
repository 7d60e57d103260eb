//! A function's body, from text to operations, in one pass.
//!
//! It runs once when a module is loaded, to find mistakes, and again when a kernel is lowered. So
//! what loads is exactly what lowers, and a large module keeps no code that it never runs.

mod arithmetic;
mod calls;
mod control;
mod conversion;
mod lines;
mod matrix;
mod memory;
mod modifiers;
mod names;
mod operands;
mod scopes;
mod special;
mod synchronization;
mod texture;
mod video;
mod widened;

use std::ops::Range;

use super::ir::{
    Access, Action, Constant, FunctionId, InstructionId, InstructionPlace, Op, Reg, Regs, Target,
    Value, VariableId,
};
use super::limits;
use super::math::{Function, Operation};
use super::module::{Module, TextNames};
use super::parse::{
    self, Cursor, Declaration, Kind, Result, Signature, Storage, TextPosition, Token, invalid,
};
use super::types::{Space, Type};
use lines::Locs;
pub use lines::Owner;
use modifiers::Modifiers;
pub use names::Names;
use scopes::{Binding, Scopes};

#[cfg(feature = "executor")]
pub use calls::argument_offsets;

/// The newest version of the PTX ISA whose instructions we know in full.
const NEWEST_KNOWN: (u32, u32) = (9, 1);

/// Every frame starts at a multiple of this.
pub const FRAME_ALIGNMENT: u64 = 64;

#[derive(Debug, Default)]
pub struct Body {
    pub ops: Vec<Op>,
    pub values: Vec<Value>,
    pub origins: Vec<InstructionPlace>,
    pub labels: usize,
    pub own_variables: Vec<Declaration>,
    pub local_addresses: Vec<LocalAddress>,
    pub summary: Summary,
    /// If they were asked for.
    pub names: Option<Names>,
    /// Whether its text was compiled with `-G`, in which a variable may be there for a debugger alone.
    is_unoptimized: bool,
}

/// What the rest of the module must know about a function.
#[derive(Debug, Default)]
pub struct Summary {
    pub callees: Vec<FunctionId>,
    pub calls_indirectly: bool,
    pub addressed: Vec<FunctionId>,
    /// The module's shared variables that it names.
    pub shared: Vec<VariableId>,
    pub frame_bytes: u64,
    /// The most that the arguments and results of one of its calls take.
    pub outgoing_bytes: u64,
    pub uses_alloca: bool,
    /// How many registers it declares.
    pub registers: usize,
    /// The file of its first `.loc`.
    pub file: Option<u32>,
}

/// A place where a function takes the address of one of its local variables.
#[derive(Debug)]
pub struct LocalAddress {
    /// What holds the address.
    pub reg: Reg,
    /// The variable's bytes in the frame.
    pub bytes: Range<u64>,
    /// Whether it is the one array that a compiler has merged all of the source's into.
    pub is_merged: bool,
}

/// Each of a kernel's parameters with its offset.
pub fn kernel_offsets(params: &[Declaration]) -> impl Iterator<Item = (&Declaration, u64)> {
    params.iter().scan(0_u64, |end, param| {
        let offset = end.next_multiple_of(param.align.into());
        *end = offset + param.size;
        Some((param, offset))
    })
}

/// Translates a function, unless it is only declared.
pub fn body(module: &Module, id: FunctionId) -> Result<Option<Body>> {
    body_for(module, id, false)
}

/// The same, with what a debugger needs if it `is_for_stepping`.
pub fn body_for(module: &Module, id: FunctionId, is_for_stepping: bool) -> Result<Option<Body>> {
    let function = module.function(id);
    let Some(start) = function.signature.body else {
        return Ok(None);
    };
    let text = &module.texts()[function.input];
    let mut translator = Translator {
        module,
        input: &module.inputs[function.input],
        id,
        signature: &function.signature,
        text,
        cursor: Cursor::new(text, start),
        scopes: Scopes::default(),
        body: Body {
            names: is_for_stepping.then(Names::default),
            is_unoptimized: module.inputs[function.input].is_for_debugging,
            ..Body::default()
        },
        locs: Locs::default(),
        target_lists: Vec::new(),
        prototypes: Vec::new(),
        frame: Reg::FRAME,
        stack_top: Reg::FRAME,
        carry: Reg::FRAME,
        results: Vec::new(),
        modifiers: Modifiers::default(),
        operands_read: 0,
        afterwards: Vec::new(),
        lacking: false,
    };
    translator.function(start)?;
    Ok(Some(translator.body))
}

struct Translator<'a> {
    module: &'a Module,
    input: &'a TextNames,
    id: FunctionId,
    signature: &'a Signature,
    text: &'a str,
    cursor: Cursor<'a>,
    scopes: Scopes<'a>,
    body: Body,
    locs: Locs,
    /// The labels of each `.branchtargets`.
    target_lists: Vec<Vec<Target>>,
    /// The functions that are declared inside this one.
    prototypes: Vec<String>,
    /// The local address of this function's frame.
    frame: Reg,
    /// Where the frames of its callees start.
    stack_top: Reg,
    carry: Reg,
    /// The results that are registers, and where in the frame the caller expects each.
    results: Vec<(Reg, Access)>,

    modifiers: Modifiers<'a>,
    operands_read: usize,
    /// What completes the current instruction.
    afterwards: Vec<Op>,
    /// Whether the current instruction needs something that we lack.
    lacking: bool,
}

impl<'a> Translator<'a> {
    fn function(&mut self, start: TextPosition) -> Result<()> {
        self.register(true);
        (self.frame, self.stack_top, self.carry) = (
            self.register(true),
            self.register(true),
            self.register(false),
        );
        self.begin_instruction(self.signature.at);
        let (zero, frame_bytes) = (self.bits(0, Type::U64), self.bits(0, Type::U64));
        if self.signature.is_kernel {
            self.frame = zero;
        } else {
            self.compute(Operation::Move, Type::U64, self.frame, &[Reg::FRAME]);
            (self.body.names.iter_mut()).for_each(|it| it.frame = Some(self.frame));
        }
        self.compute(
            Operation::Add,
            Type::U64,
            self.stack_top,
            &[self.frame, frame_bytes],
        );
        self.scopes.open(start)?;
        self.declare_parameters()?;

        loop {
            let at = self.cursor.token.at;
            match self.cursor.token.kind {
                Kind::Punctuation(b'{') => {
                    self.scopes.open(at)?;
                    self.cursor.advance();
                }
                Kind::Punctuation(b'}') => {
                    self.scopes.close();
                    if self.scopes.depth() == 1 {
                        break;
                    }
                    self.cursor.advance();
                }
                Kind::Punctuation(b';') => _ = self.cursor.advance(),
                Kind::Dotted => self.directive()?,
                _ => self.statement()?,
            }
            if self.body.ops.len() + self.body.labels + 64 * self.body.own_variables.len()
                > limits::OPERATIONS
            {
                return invalid(
                    at,
                    format!(
                        "the function is longer than the limit of {} operations",
                        limits::OPERATIONS
                    ),
                );
            }
        }

        self.begin_instruction(self.cursor.token.at);
        self.leave();
        let rounded = self
            .body
            .summary
            .frame_bytes
            .next_multiple_of(FRAME_ALIGNMENT);
        self.body.values[frame_bytes.index()].constant = Some(Constant::Bits(rounded));
        let meanings = self.scopes.resolve_labels(self.body.labels)?;
        for target in self
            .body
            .ops
            .iter_mut()
            .flat_map(|op| op.action.targets_mut())
        {
            *target = meanings[target.index()];
        }
        Ok(())
    }

    fn directive(&mut self) -> Result<()> {
        if self.cursor.eat_dotted("loc") {
            return self.loc();
        }
        if self.cursor.eat_dotted("pragma") {
            return self.cursor.pragma();
        }
        if self.cursor.eat_dotted("target") {
            self.cursor.advance();
            while self.cursor.eat(b',') {
                self.cursor.advance();
            }
            return Ok(());
        }
        let is_extern = self.cursor.eat_dotted("extern");
        if self.cursor.eat_dotted("func") {
            self.prototypes
                .push(parse::signature(&mut self.cursor, false)?.name);
            return Ok(());
        }
        if !self.cursor.at_declaration() {
            return self.cursor.expected("a declaration or an instruction");
        }
        for mut declared in self.cursor.declarations()? {
            let binding = match declared.storage {
                Storage::Register => self.declare_registers(&declared)?,
                Storage::Memory(space @ (Space::Local | Space::Param)) => {
                    self.allocate(&declared, space)?
                }
                _ => Binding::Own(self.body.own_variables.len() as u32),
            };
            self.declare(&declared, binding)?;
            if let Binding::Own(_) = binding {
                declared.size = if is_extern { 0 } else { declared.size };
                // They count as registers, for the limit on what a short text may declare.
                self.body.summary.registers += 64 * declared.range.unwrap_or(0) as usize;
                self.body.own_variables.extend(declared.each());
            }
        }
        Ok(())
    }

    fn declare(&mut self, declared: &Declaration, binding: Binding) -> Result<()> {
        let name = &self.text[declared.at.offset as usize..][..declared.name.len()];
        self.keep_name(declared, binding);
        self.scopes
            .declare(name, declared.range, binding, declared.at)
    }

    fn declare_registers(&mut self, declared: &Declaration) -> Result<Binding> {
        let (ty, vector) = if declared.ty == Type::B128 {
            (Type::B64, 2)
        } else {
            (declared.ty, declared.vector)
        };
        let first = self.body.values.len();
        let end = first + (declared.range.unwrap_or(1) * vector) as usize;
        if end > limits::REGISTERS + self.body.ops.len() * 8 {
            return invalid(
                declared.at,
                format!(
                    "the function declares more registers than the limit of {}",
                    limits::REGISTERS
                ),
            );
        }
        self.body.summary.registers += end - first;
        self.body.values.resize(
            end,
            Value {
                wide: ty.is_wide(),
                constant: None,
            },
        );
        Ok(Binding::Register {
            first: Reg::new(first),
            ty,
            vector,
        })
    }

    /// A label or an instruction.
    fn statement(&mut self) -> Result<()> {
        let at = self.cursor.token.at;
        let mut guard = None;
        if self.cursor.eat(b'@') {
            let negated = self.cursor.eat(b'!');
            guard = Some((self.named_register(Type::Pred, false)?.0, negated));
        }
        let name = self.cursor.expect_kind(Kind::Name, "an instruction")?;
        if guard.is_none() && self.cursor.eat(b':') {
            return self.labelled(name);
        }
        self.begin_instruction(at);
        self.lacking = self.modifiers.read(name, &mut self.cursor)?;

        let mut skip = None;
        if name.text == "bra" {
            self.modifiers.take("uni");
            let target = self.label_operand()?;
            match guard {
                Some((predicate, negated)) => self.branch_if(predicate, !negated, target),
                None => {
                    self.keep_jump();
                    self.emit(Action::Jump(target), &[], &[])
                }
            }
        } else {
            if let Some((predicate, negated)) = guard {
                let after = self.label();
                self.branch_if(predicate, negated, after);
                skip = Some(after);
            }
            if !self.lacking {
                self.instruction_or_novelty(name)?;
            }
        }
        if self.lacking {
            self.cursor.skip_statement();
            self.emit(Action::Unsupported, &[], &[]);
        } else {
            self.modifiers.finish()?;
        }
        self.body.ops.append(&mut self.afterwards);
        if let Some(after) = skip {
            self.emit(Action::Label(after), &[], &[]);
        }
        if self.cursor.at(b',') {
            return invalid(
                self.cursor.token.at,
                format!("too many operands for `{}`", name.text),
            );
        }
        self.cursor.expect(b';')
    }

    /// In a newer PTX than we know, a word that we cannot place is taken for a new feature, which fails
    /// only the kernels that use it. In any other, it is a mistake.
    fn instruction_or_novelty(&mut self, opcode: Token<'a>) -> Result<()> {
        let result = self.instruction(opcode);
        let is_novel = self.module.version() > NEWEST_KNOWN
            && (self.modifiers.finish().is_err() || result.is_err() && self.operands_read == 0);
        self.lacking |= is_novel;
        if is_novel { Ok(()) } else { result }
    }

    fn instruction(&mut self, opcode: Token<'a>) -> Result<()> {
        match opcode.text {
            "mov" => self.mov(),
            "ld" | "ldu" => self.load(),
            "st" => self.store(),
            "cvt" => self.cvt(),
            "cvta" => self.cvta(),
            "isspacep" => self.isspacep(),
            "setp" => self.setp(),
            "set" => self.set(),
            "slct" => self.slct(),
            "atom" => self.atomic(true),
            "red" => self.atomic(false),
            "cp" => self.copy_async(),
            "call" => self.call(),
            "brx" => self.indexed_branch(),
            "alloca" | "stacksave" | "stackrestore" => self.stack(opcode.text),
            "bar" | "barrier" => self.barrier(),
            "mbarrier" => self.mbarrier(),
            "shfl" => self.shuffle(),
            "vote" => self.vote(),
            "match" => self.match_lanes(),
            "redux" => self.redux(),
            "elect" => self.elect(),
            "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix" => self.matrix(opcode.text),
            "tex" | "tld4" => self.fetch(opcode.text == "tld4"),
            "suld" | "sust" | "sured" => self.surface(opcode.text),
            "txq" | "suq" => self.ask(opcode.text == "suq"),
            "membar" | "fence" => self.fence(),
            "activemask" | "nanosleep" | "ret" | "exit" | "trap" | "brkpt" => {
                self.control(opcode.text)
            }
            // Hints, which change no result.
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" | "pmevent"
            | "setmaxnreg" | "griddepcontrol" => {
                self.ignore();
                Ok(())
            }
            _ => self.arithmetic(opcode),
        }
    }

    /// Passes over the rest of an instruction that has no effect here.
    fn ignore(&mut self) {
        self.modifiers = Modifiers::default();
        self.cursor.skip_statement();
    }

    fn begin_instruction(&mut self, at: TextPosition) {
        self.body.origins.push(InstructionPlace {
            function: self.id,
            at,
            lines: self.locs.current,
        });
        self.operands_read = 0;
    }

    fn op(&self, action: Action, dst: &[Reg], src: &[Reg]) -> Op {
        Op {
            action,
            dst: Regs::new(dst),
            src: Regs::new(src),
            instruction: InstructionId::new(self.body.origins.len() - 1),
            live: 0,
        }
    }

    fn emit(&mut self, action: Action, dst: &[Reg], src: &[Reg]) {
        self.body.ops.push(self.op(action, dst, src));
    }

    fn compute(&mut self, operation: Operation, ty: Type, dst: Reg, src: &[Reg]) {
        self.emit(Action::Compute(Function::new(operation, ty)), &[dst], src);
    }

    /// Computes into a new register.
    fn value(&mut self, operation: Operation, ty: Type, src: &[Reg]) -> Reg {
        self.value_of(Function::new(operation, ty), src)
    }

    fn value_of(&mut self, function: Function, src: &[Reg]) -> Reg {
        let dst = self.register(function.result_type().is_wide());
        self.emit(Action::Compute(function), &[dst], src);
        dst
    }

    fn register(&mut self, wide: bool) -> Reg {
        self.body.values.push(Value {
            wide,
            constant: None,
        });
        Reg::new(self.body.values.len() - 1)
    }

    fn constant(&mut self, constant: Constant, ty: Type) -> Reg {
        self.body.values.push(Value {
            wide: ty.is_wide(),
            constant: Some(constant),
        });
        Reg::new(self.body.values.len() - 1)
    }

    fn bits(&mut self, bits: u64, ty: Type) -> Reg {
        self.constant(Constant::Bits(bits), ty)
    }

    fn word(&mut self, bits: u64) -> Reg {
        self.bits(bits, Type::U32)
    }

    /// Computes with a word and a number.
    fn with_number(&mut self, operation: Operation, word: Reg, number: u64) -> Reg {
        let src = [word, self.word(number)];
        self.value(operation, Type::U32, &src)
    }
}
