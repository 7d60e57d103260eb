//! A module whose globals have addresses, and so whose kernels can be lowered and launched.

use std::sync::{Arc, OnceLock};

use super::error::Unsupported;
use super::ir::Symbol;
use super::listing::Listing;
use super::lower::{self, Code, Style};
use super::module::{KernelId, Module};
use super::provenance::{Bases, Paths};
use super::types::window;

/// A kernel's lowered code, and what has been worked out about it.
pub struct Executable {
    pub code: Code,
    pub bases: OnceLock<Bases>,
    pub paths: OnceLock<Paths>,
    #[cfg(feature = "executor")]
    pub prepared: super::exec::Prepared,
}

impl Executable {
    fn new(code: Code) -> Self {
        Self {
            bases: OnceLock::new(),
            paths: OnceLock::new(),
            #[cfg(feature = "executor")]
            prepared: super::exec::Prepared::new(&code),
            code,
        }
    }
}

/// One kernel's code in one style, once it has been needed.
type Lowered = OnceLock<Box<Result<Arc<Executable>, Unsupported>>>;

/// A module that is ready to run. Each kernel is lowered when it is first needed.
pub struct Program {
    module: Arc<Module>,
    addresses: Vec<u64>,
    /// For each kernel. A program shares these with its twin for stepping.
    optimized: Arc<[Lowered]>,
    faithful: Vec<Lowered>,
    /// Whether its faithful code is for a debugger.
    pub(super) is_for_stepping: bool,
    for_stepping: OnceLock<Box<Program>>,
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
        let nothing_lowered = || module.kernels().iter().map(|_| Lowered::new());
        Program {
            optimized: nothing_lowered().collect(),
            faithful: nothing_lowered().collect(),
            module,
            addresses,
            is_for_stepping: false,
            for_stepping: OnceLock::new(),
        }
    }

    /// The same program, whose listings keep every jump, and whose [routines](Listing::routines) have names for their
    /// registers and local variables.
    pub fn for_stepping(&self) -> &Program {
        self.for_stepping.get_or_init(|| {
            Box::new(Program {
                is_for_stepping: true,
                optimized: self.optimized.clone(),
                ..Program::new(self.module.clone(), self.addresses.clone())
            })
        })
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

    pub(super) fn executable(
        &self,
        kernel: KernelId,
        style: Style,
    ) -> Result<&Arc<Executable>, Unsupported> {
        let lower = || {
            Box::new(lower::kernel(self, kernel, style).map(|code| Arc::new(Executable::new(code))))
        };
        let lowered = match style {
            Style::Optimized => &self.optimized[kernel.index()],
            Style::Faithful => &self.faithful[kernel.index()],
        };
        lowered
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
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program")
            .field("kernels", &self.faithful.len())
            .field("addresses", &self.addresses)
            .finish_non_exhaustive()
    }
}
