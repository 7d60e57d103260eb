//! A module whose globals have addresses, and so whose kernels can be lowered and launched.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use super::error::{Fault, FaultKind, Location, Unsupported};
use super::exec::{self, Executable, Launch, Memory, Outcome, Watcher};
use super::ir::{Constant, InstructionId, Op, Reg, Special, Symbol};
use super::lower::{self, Style};
use super::module::{KernelId, Module};
use super::observer::{Observer, Position};
use super::types::{Type, window};

type Lowered = Result<Arc<Executable>, Unsupported>;

/// A module that is ready to run. Each kernel is lowered when it is first needed.
pub struct Program {
    module: Arc<Module>,
    addresses: Vec<u64>,
    /// For each kernel, its code in each [`Style`].
    lowered: Vec<[OnceLock<Box<Lowered>>; 2]>,
}

impl Program {
    /// Takes the device address of each of [`Module::globals`], in order.
    ///
    /// # Panics
    /// If there is not one address for each global.
    pub fn new(module: Arc<Module>, addresses: Vec<u64>) -> Program {
        assert_eq!(
            addresses.len(),
            module.globals().len(),
            "one address for each global"
        );
        let lowered = module
            .kernels()
            .iter()
            .map(|_| Default::default())
            .collect();
        Program {
            module,
            addresses,
            lowered,
        }
    }

    /// The module.
    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Where its globals are.
    pub fn addresses(&self) -> &[u64] {
        &self.addresses
    }

    /// The first bytes of the global with this index. The rest start as zero.
    pub fn initializer(&self, global: usize) -> Vec<u8> {
        let variable = self.module.variable(self.module.globals()[global].variable);
        let initializer = &variable.declaration.initializer;
        let mut bytes = initializer.bytes();
        for relocation in &initializer.relocations {
            let symbol = self.module.inputs[variable.input].symbols[&relocation.symbol];
            let value = self
                .address_of(symbol)
                .unwrap_or_default()
                .wrapping_add(relocation.addend)
                >> relocation.shift;
            bytes[relocation.offset..][..relocation.size]
                .copy_from_slice(&value.to_le_bytes()[..relocation.size]);
        }
        bytes
    }

    /// The address of a function or of a variable in the device's memory.
    pub(super) fn address_of(&self, symbol: Symbol) -> Option<u64> {
        match symbol {
            Symbol::Function(id) => Some(window::CODE + id.index() as u64),
            Symbol::Variable(id) => self
                .module
                .variable(id)
                .global
                .map(|global| self.addresses[global]),
        }
    }

    fn executable(&self, kernel: KernelId, style: Style) -> Result<&Arc<Executable>, Unsupported> {
        let lower = || {
            Box::new(lower::kernel(self, kernel, style).map(|code| Arc::new(Executable::new(code))))
        };
        self.lowered[kernel.index()][style as usize]
            .get_or_init(lower)
            .as_ref()
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Lowers a kernel, to learn before a launch whether it can run.
    pub fn prepare(&self, kernel: KernelId) -> Result<(), Unsupported> {
        self.executable(kernel, Style::Optimized).map(drop)
    }

    /// What an observer needs to make sense of a kernel's events.
    pub fn listing(&self, kernel: KernelId) -> Result<Listing, Unsupported> {
        Ok(Listing {
            module: self.module.clone(),
            executable: self.executable(kernel, Style::Faithful)?.clone(),
        })
    }

    /// Runs a kernel to its end or its first fault.
    pub fn launch(&self, launch: &Launch<'_>, memory: &dyn Memory) -> Outcome {
        self.run(launch, memory, Watcher::Nobody)
    }

    /// Runs as fast as [`Program::launch`], but each host thread tells `watch` about ten times a
    /// second where its lanes are. To break is to cancel the launch.
    pub fn launch_watched(
        &self,
        launch: &Launch<'_>,
        memory: &dyn Memory,
        watch: &(dyn Fn(&[Position]) -> ControlFlow<()> + Sync),
    ) -> Outcome {
        self.run(launch, memory, Watcher::Progress(watch))
    }

    /// Runs on this thread alone, and tells `observer` what happens.
    pub fn launch_observed(
        &self,
        launch: &Launch<'_>,
        memory: &dyn Memory,
        observer: &mut dyn Observer,
    ) -> Outcome {
        self.run(launch, memory, Watcher::Observer(observer))
    }

    /// Runs lane by lane, with none of the executor's fast paths, which are tested against this.
    pub fn launch_plain(&self, launch: &Launch<'_>, memory: &dyn Memory) -> Outcome {
        self.run(launch, memory, Watcher::Reference)
    }

    /// Runs as on a host without vector extensions, which must give the same results.
    pub fn launch_portable(&self, launch: &Launch<'_>, memory: &dyn Memory) -> Outcome {
        self.run(launch, memory, Watcher::Portable)
    }

    fn run(&self, launch: &Launch<'_>, memory: &dyn Memory, watcher: Watcher<'_>) -> Outcome {
        let style = if matches!(
            watcher,
            Watcher::Nobody | Watcher::Progress(_) | Watcher::Portable
        ) {
            Style::Optimized
        } else {
            Style::Faithful
        };
        match self.executable(launch.kernel, style) {
            Ok(executable) => exec::run(&self.module, executable, launch, memory, watcher),
            Err(unsupported) => {
                let (kernel, location) = (unsupported.kernel.clone(), unsupported.location.clone());
                let fault = Fault {
                    kind: FaultKind::Unsupported(unsupported),
                    kernel,
                    thread: [0; 3],
                    block: [0; 3],
                    others: 0,
                    location,
                };
                Outcome {
                    printed: Vec::new(),
                    fault: Some(fault),
                }
            }
        }
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program")
            .field("kernels", &self.lowered.len())
            .field("addresses", &self.addresses)
            .finish_non_exhaustive()
    }
}

/// The instructions, registers and shared variables of a kernel and of the functions that it calls.
#[derive(Clone)]
pub struct Listing {
    module: Arc<Module>,
    executable: Arc<Executable>,
}

/// A value that a thread starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A number, or the address of a symbol.
    Literal,
    /// The launch's parameter bytes at this offset.
    Param {
        /// See [`Param::offset`](super::Param::offset).
        offset: u32,
        /// What the kernel loaded them as.
        ty: Type,
    },
    /// A special register, such as `%tid.x`.
    Special(&'static str),
}

/// A variable in a block's shared memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedVariable {
    /// Its name in the PTX.
    pub name: String,
    /// Where it starts.
    pub offset: u64,
    /// In bytes, or zero if it is the launch's dynamic shared memory.
    pub size: u64,
}

impl Listing {
    /// How many instructions there are. Their indices are below this.
    pub fn instructions(&self) -> usize {
        self.executable.code.origins.len()
    }

    /// The operations that an observed launch runs.
    pub fn ops(&self) -> &[Op] {
        &self.executable.code.ops
    }

    /// An instruction's PTX line and source line.
    pub fn location(&self, instruction: InstructionId) -> Location {
        self.module
            .locate(&self.executable.code.origins[instruction.index()])
    }

    /// An instruction as it was written, without its `;`.
    pub fn text(&self, instruction: InstructionId) -> &str {
        self.module
            .text_of(&self.executable.code.origins[instruction.index()])
    }

    /// An instruction's opcode with its modifiers, such as `fma.rn.f32`.
    pub fn opcode(&self, instruction: InstructionId) -> &str {
        self.module
            .opcode_of(&self.executable.code.origins[instruction.index()])
    }

    /// How many registers and constants there are. Their indices are below this.
    pub fn registers(&self) -> usize {
        self.executable.code.slots.len()
    }

    /// What `reg` holds, if no instruction writes it.
    pub fn input(&self, reg: Reg) -> Option<Input> {
        Some(match self.executable.code.slots[reg.index()].constant? {
            Constant::Param { offset, ty } => Input::Param { offset, ty },
            Constant::Special(special) => Input::Special(special_name(special)),
            _ => Input::Literal,
        })
    }

    /// The bits of an [`Input::Literal`].
    pub fn literal(&self, reg: Reg) -> Option<u64> {
        match self.executable.code.slots[reg.index()].constant? {
            Constant::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    /// The shared variables, by offset.
    pub fn shared_variables(&self) -> Vec<SharedVariable> {
        let variables = self
            .executable
            .code
            .shared
            .offsets
            .iter()
            .map(|&(id, offset)| {
                let declaration = &self.module.variable(id).declaration;
                SharedVariable {
                    name: declaration.name.clone(),
                    offset,
                    size: declaration.size,
                }
            });
        variables.collect()
    }

    /// The size of a block's shared memory in a launch that asks for `dynamic_shared` bytes.
    pub fn shared_bytes(&self, dynamic_shared: u32) -> u64 {
        self.executable.code.shared.total_bytes(dynamic_shared)
    }
}

fn special_name(special: Special) -> &'static str {
    match special {
        Special::Thread(axis) => ["%tid.x", "%tid.y", "%tid.z"][usize::from(axis)],
        Special::BlockSize(axis) => ["%ntid.x", "%ntid.y", "%ntid.z"][usize::from(axis)],
        Special::Block(axis) => ["%ctaid.x", "%ctaid.y", "%ctaid.z"][usize::from(axis)],
        Special::GridSize(axis) => ["%nctaid.x", "%nctaid.y", "%nctaid.z"][usize::from(axis)],
        Special::Lane => "%laneid",
        Special::Warp => "%warpid",
        Special::LaneMask { .. } => "%lanemask",
        Special::DynamicSharedBytes => "%dynamic_smem_size",
        Special::TotalSharedBytes => "%total_smem_size",
        Special::GridWorkspace { .. } => "%envreg",
    }
}
