//! A module: one or more PTX texts, checked and linked. It keeps the texts and a summary of each
//! function; the code itself is translated again when a kernel that needs it is first launched.

mod link;

use rustc_hash::FxHashMap;

use super::error::{Location, ParseError, SourceLine};
use super::ir::{Constant, FunctionId, InstructionPlace, Symbol, VariableId};
use super::parse::{
    self, Cursor, Declaration, Item, Outline, Signature, SourcePlace, Storage, TextPosition,
    invalid,
};
use super::translate::{self, Summary};
use super::types::{Space, Type};
use super::{limits, lower};
use link::Linker;

/// PTX that is known to be valid.
#[derive(Debug, Default)]
pub struct Module {
    texts: Vec<String>,
    pub(super) inputs: Vec<TextNames>,
    pub(super) variables: Vec<Variable>,
    pub(super) functions: Vec<Function>,
    /// The functions whose address is taken, which an indirect call may reach.
    pub(super) addressed: Vec<FunctionId>,
    version: (u32, u32),
    target: String,
    sm: u32,
    kernels: Vec<Kernel>,
    kernel_names: FxHashMap<String, KernelId>,
    globals: Vec<Global>,
}

/// What the names and file numbers in one text mean.
#[derive(Debug)]
pub(super) struct TextNames {
    pub symbols: FxHashMap<String, Symbol>,
    pub files: FxHashMap<u32, String>,
    /// Whether its `.target` says `debug`.
    pub is_for_debugging: bool,
}

#[derive(Debug)]
pub(super) struct Variable {
    pub input: usize,
    pub declaration: Declaration,
    /// Its index in [`Module::globals`], if it lies in the device's memory.
    pub global: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Function {
    pub input: usize,
    pub signature: Signature,
    pub summary: Summary,
    /// The shared, global and constant variables that its body declares.
    pub own_variables: Vec<VariableId>,
}

/// A kernel's index in [`Module::kernels`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId(usize);

impl KernelId {
    /// The index.
    pub fn index(self) -> usize {
        self.0
    }
}

/// An `.entry`.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// How a launch names it.
    pub id: KernelId,
    /// Its name in the PTX, mangled if it is.
    pub name: String,
    /// Its parameters, in order.
    pub params: Vec<Param>,
    /// Where the last parameter ends.
    pub param_bytes: u32,
    /// Its static shared memory, with that of the functions it calls.
    pub shared_bytes: u32,
    /// The size of its own stack frame.
    pub local_bytes: u32,
    /// The most threads that `.maxntid` allows in a block.
    pub max_threads: Option<u32>,
    /// The block that `.reqntid` demands.
    pub required_block: Option<[u32; 3]>,
    pub(super) function: FunctionId,
}

/// A kernel's parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name in the PTX.
    pub name: String,
    /// Its type, or that of its elements. A structure is an array of `B8`.
    pub ty: Type,
    /// In bytes.
    pub size: u32,
    /// In bytes.
    pub align: u32,
    /// Where it starts among the launch's parameter bytes.
    pub offset: u32,
}

/// A variable in the device's memory.
#[derive(Clone, Debug)]
pub struct Global {
    /// Its name in the PTX.
    pub name: String,
    /// `Global` or `Const`.
    pub space: Space,
    /// Its type, or that of its elements.
    pub ty: Type,
    /// In bytes.
    pub size: u64,
    /// In bytes.
    pub align: u32,
    /// Whether the host may address it too.
    pub managed: bool,
    pub(super) variable: VariableId,
}

impl Module {
    /// Checks one text.
    pub fn parse(text: &str) -> Result<Module, ParseError> {
        Module::link(&[text])
    }

    /// Checks several texts, and resolves each one's `.extern` symbols in the others. A function
    /// that none defines is no error until a kernel that calls it is launched.
    pub fn link(texts: &[&str]) -> Result<Module, ParseError> {
        let locate = |input: usize| move |error: parse::Error| error.locate(input, texts[input]);
        let mut module = Module::default();
        let reserved = Cursor::new(
            ".shared .align 16 .b8 %reserved_smem[1024];",
            TextPosition::START,
        )
        .declarations();
        assert_eq!(
            module.add_variable(0, reserved.expect("valid PTX").remove(0)),
            VariableId::RESERVED
        );
        let mut linker = Linker::default();
        for (input, text) in texts.iter().enumerate() {
            Outline::parse(text)
                .and_then(|outline| linker.define(&mut module, input, outline))
                .map_err(locate(input))?;
            module.texts.push((*text).to_owned());
        }
        linker.define_weak(&mut module);
        for input in 0..texts.len() {
            linker.resolve(&mut module, input).map_err(locate(input))?;
        }
        let mut registers_left =
            limits::REGISTERS + texts.iter().map(|text| text.len()).sum::<usize>();
        for id in (0..module.functions.len()).map(FunctionId::new) {
            module
                .summarize(id, &mut registers_left)
                .map_err(locate(module.function(id).input))?;
        }
        for id in (0..module.variables.len()).map(VariableId::new) {
            module
                .list_global(id)
                .map_err(locate(module.variable(id).input))?;
        }
        module.addressed.sort_unstable();
        module.addressed.dedup();
        for id in (0..module.functions.len()).map(FunctionId::new) {
            module
                .list_kernel(id)
                .map_err(locate(module.function(id).input))?;
        }
        Ok(module)
    }

    /// The newest `.version` among the texts.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// The newest `.target` among the texts, such as `sm_80`.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The number in [`Module::target`].
    pub fn sm(&self) -> u32 {
        self.sm
    }

    /// The texts as they were given.
    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    /// Every kernel, in the order of the texts.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernel_names
            .get(name)
            .map(|id| &self.kernels[id.index()])
    }

    /// The names of the functions that are declared, and that neither a text nor the driver defines.
    pub fn missing_functions(&self) -> impl Iterator<Item = &str> {
        let signatures = self.functions.iter().map(|it| &it.signature);
        let names = signatures
            .filter(|it| it.body.is_none())
            .map(|it| &*it.name);
        names.filter(|name| crate::lower::Provided::named(name).is_none())
    }

    /// The variables that need a place in the device's memory.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    /// The symbol whose address a constant of `function` is, if it is one.
    pub(super) fn symbol_of(&self, function: FunctionId, constant: Constant) -> Option<Symbol> {
        match constant {
            Constant::Address(symbol) => Some(symbol),
            Constant::OwnVariable(index) => Some(Symbol::Variable(
                self.function(function).own_variables[index as usize],
            )),
            _ => None,
        }
    }

    pub(super) fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub(super) fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.index()]
    }

    pub(super) fn locate(&self, origin: &InstructionPlace) -> Location {
        let files = &self.inputs[self.function(origin.function).input].files;
        let line = |place: SourcePlace| {
            Some(SourceLine {
                file: files.get(&place.file)?.clone(),
                line: place.line,
                column: place.column,
            })
        };
        Location {
            ptx_line: origin.at.line,
            source: origin.lines.own.and_then(line),
            library: origin.lines.library.and_then(line),
        }
    }

    /// An instruction as it was written, without its `;`.
    pub(super) fn text_of(&self, origin: &InstructionPlace) -> &str {
        let rest = &self.texts[self.function(origin.function).input][origin.at.offset as usize..];
        if rest.starts_with('}') {
            "ret"
        } else {
            rest.split(';').next().unwrap_or_default()
        }
    }

    pub(super) fn opcode_of(&self, origin: &InstructionPlace) -> &str {
        let mut words = self
            .text_of(origin)
            .split(|c: char| c.is_whitespace() || matches!(c, '{' | '[' | '('));
        words
            .find(|word| !word.is_empty() && !word.starts_with('@'))
            .unwrap_or_default()
    }

    fn add_variable(&mut self, input: usize, declaration: Declaration) -> VariableId {
        self.variables.push(Variable {
            input,
            declaration,
            global: None,
        });
        VariableId::new(self.variables.len() - 1)
    }

    fn add_item(&mut self, input: usize, item: Item) -> Symbol {
        match item {
            Item::Variable(declaration) => Symbol::Variable(self.add_variable(input, declaration)),
            Item::Function(signature) => {
                self.functions.push(Function {
                    input,
                    signature,
                    summary: Summary::default(),
                    own_variables: Vec::new(),
                });
                Symbol::Function(FunctionId::new(self.functions.len() - 1))
            }
        }
    }

    /// Checks a function's body by translating it, and keeps only what it refers to.
    fn summarize(&mut self, id: FunctionId, registers_left: &mut usize) -> parse::Result<()> {
        let Some(body) = translate::body(self, id)? else {
            return Ok(());
        };
        let Some(left) = registers_left.checked_sub(body.summary.registers) else {
            let message = format!(
                "the module declares more registers than the limit of {}, and one for each byte",
                limits::REGISTERS
            );
            return invalid(self.function(id).signature.at, message);
        };
        *registers_left = left;
        let input = self.function(id).input;
        let own_variables = body
            .own_variables
            .into_iter()
            .map(|declared| self.add_variable(input, declared))
            .collect();
        self.addressed.extend(&body.summary.addressed);
        let function = &mut self.functions[id.index()];
        (function.summary, function.own_variables) = (body.summary, own_variables);
        Ok(())
    }

    fn list_global(&mut self, id: VariableId) -> parse::Result<()> {
        let Variable {
            input, declaration, ..
        } = &self.variables[id.index()];
        let Storage::Memory(space @ (Space::Global | Space::Const)) = declaration.storage else {
            return Ok(());
        };
        for relocation in &declaration.initializer.relocations {
            match self.inputs[*input].symbols.get(&relocation.symbol) {
                Some(&Symbol::Function(function)) => self.addressed.push(function),
                Some(&Symbol::Variable(target))
                    if matches!(
                        self.variable(target).declaration.storage,
                        Storage::Memory(Space::Global | Space::Const)
                    ) => {}
                _ => {
                    return invalid(
                        relocation.at,
                        format!(
                            "`{}` is not a function or a global or constant variable",
                            relocation.symbol
                        ),
                    );
                }
            }
        }
        let Declaration {
            name,
            ty,
            size,
            align,
            managed,
            ..
        } = declaration;
        self.globals.push(Global {
            name: name.clone(),
            space,
            ty: *ty,
            size: *size,
            align: *align,
            managed: *managed,
            variable: id,
        });
        self.variables[id.index()].global = Some(self.globals.len() - 1);
        Ok(())
    }

    fn list_kernel(&mut self, function: FunctionId) -> parse::Result<()> {
        let Function {
            signature, summary, ..
        } = self.function(function);
        if !signature.is_kernel || signature.body.is_none() {
            return Ok(());
        }
        let shared_bytes = lower::Reach::of(self, function)
            .shared_layout(self)
            .static_bytes;
        if shared_bytes > limits::SHARED_BYTES {
            let message = format!(
                "`{}` has more shared memory than the limit of {} bytes",
                signature.name,
                limits::SHARED_BYTES
            );
            return invalid(signature.at, message);
        }
        let params: Vec<Param> = translate::kernel_offsets(&signature.params)
            .map(|(param, offset)| Param {
                name: param.name.clone(),
                ty: param.ty,
                size: param.size as u32,
                align: param.align,
                offset: offset as u32,
            })
            .collect();
        let kernel = Kernel {
            id: KernelId(self.kernels.len()),
            name: signature.name.clone(),
            param_bytes: params.last().map_or(0, |last| last.offset + last.size),
            params,
            shared_bytes: shared_bytes as u32,
            local_bytes: summary.frame_bytes as u32,
            max_threads: signature
                .bounds
                .max_block
                .map(|block| block.into_iter().fold(1, u32::saturating_mul)),
            required_block: signature.bounds.required_block,
            function,
        };
        self.kernel_names
            .entry(kernel.name.clone())
            .or_insert(kernel.id);
        self.kernels.push(kernel);
        Ok(())
    }
}
