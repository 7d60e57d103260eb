//! Just enough of a device to run kernels with no driver: a module, and buffers for it to work on.

use std::cell::UnsafeCell;
use std::sync::Arc;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::error::ParseErrorKind;
use crate::parse;
use crate::{KernelObserver, Launch, Memory, Module, Outcome, ParseError, Program, Region};

/// Each buffer starts at a multiple of this, so an overrun lands in none.
const SPACING: u64 = 1 << 36;
const MAX_BUFFER_BYTES: u64 = SPACING / 2;
const MAX_BLOCK_THREADS: u64 = 1024;
/// The most shared memory that a block has on any GPU.
const MAX_SHARED_BYTES: u64 = 228 << 10;

/// A loaded module with its memory. See the [crate's example](crate).
///
/// For memory of your own, implement [`Memory`] and use a [`Program`] directly.
#[derive(Debug)]
pub struct Device {
    program: Program,
    buffers: Buffers,
    /// For cooperative groups' grid barrier, once a launch needs it.
    workspace: Option<u64>,
}

/// Each buffer's cells, and how many of their bytes it has.
#[derive(Debug, Default)]
struct Buffers(Vec<(Box<[UnsafeCell<u128>]>, usize)>);

// SAFETY: through a shared reference, only a launch writes, and that has the device to itself.
unsafe impl Sync for Buffers {}

// SAFETY: a buffer lives as long as the device, and is all inside its cells.
unsafe impl Memory for Buffers {
    fn region(&self, address: u64) -> Option<Region> {
        let (cells, len) = self.0.get((address / SPACING).checked_sub(1)? as usize)?;
        let region = Region {
            start: address / SPACING * SPACING,
            len: *len as u64,
            host: cells.as_ptr().cast_mut().cast(),
        };
        (address - region.start < region.len).then_some(region)
    }
}

impl Buffers {
    /// Adds one of `len` bytes, which start with `first` and go on with zeros, if there is room for it.
    fn try_add(&mut self, first: &[u8], len: u64) -> Option<u64> {
        let len = usize::try_from(len)
            .ok()
            .filter(|_| len <= MAX_BUFFER_BYTES)?;
        let mut words = u128::new_vec_zeroed(len.div_ceil(16)).ok()?;
        words.as_mut_bytes()[..first.len()].copy_from_slice(first);
        self.0
            .push((words.into_iter().map(UnsafeCell::new).collect(), len));
        Some(self.0.len() as u64 * SPACING)
    }

    fn add(&mut self, bytes: &[u8]) -> u64 {
        let address = self.try_add(bytes, bytes.len() as u64);
        address.expect("a buffer has at most 32 GiB, and the host has room for it")
    }
}

/// A launch on a [`Device`]: what CUDA writes `kernel<<<grid, block, dynamic_shared>>>(arguments)`.
#[derive(Clone, Debug)]
pub struct Call {
    /// The kernel's name in the PTX.
    pub kernel: String,
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Threads of a block along each axis.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub dynamic_shared: u32,
    /// The bytes of each argument.
    pub arguments: Vec<Vec<u8>>,
    /// Whether all blocks must be able to run at once.
    pub cooperative: bool,
    /// The most host threads to use. With one, which is the default, every run is the same.
    pub threads: usize,
}

impl Call {
    /// A launch with no arguments yet.
    pub fn new(kernel: impl Into<String>, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            kernel: kernel.into(),
            grid,
            block,
            dynamic_shared: 0,
            arguments: Vec::new(),
            cooperative: false,
            threads: 1,
        }
    }

    /// Adds an argument, which must have its parameter's size. A pointer is a `u64`.
    #[must_use]
    pub fn arg(mut self, value: impl IntoBytes + Immutable) -> Self {
        self.arguments.push(value.as_bytes().into());
        self
    }
}

/// Why a [`Call`] was not made. What goes wrong in the kernel is its [`Outcome::fault`] instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot launch `{kernel}`: {reason}")]
pub struct BadCall {
    kernel: String,
    reason: String,
}

impl Device {
    /// Parses a module, and gives its variables their first values.
    pub fn load(ptx: &str) -> Result<Self, ParseError> {
        let module = Arc::new(Module::parse(ptx)?);
        let addresses = (1..=module.globals().len() as u64).map(|number| number * SPACING);
        let program = Program::new(module.clone(), addresses.collect());
        let mut buffers = Buffers::default();
        for (index, global) in module.globals().iter().enumerate() {
            if buffers
                .try_add(&program.initializer(index), global.size)
                .is_none()
            {
                let message = format!(
                    "there is no room for the {} bytes of `{}`",
                    global.size, global.name
                );
                let at = module.variable(global.variable).declaration.at;
                return Err(parse::Error::new(ParseErrorKind::Invalid, at, message).locate(0, ptx));
            }
        }
        Ok(Self {
            program,
            buffers,
            workspace: None,
        })
    }

    /// Its module, and the listings of its kernels.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The address of one of the module's `.global` or `.const` variables.
    pub fn global(&self, name: &str) -> Option<u64> {
        let mut globals = self.program.module().globals().iter();
        Some(self.program.addresses()[globals.position(|global| global.name == name)?])
    }

    /// Copies values to a new buffer, and gives its address.
    ///
    /// # Panics
    /// If they take more than 32 GiB, or the host has no room for the copy.
    pub fn upload<T: IntoBytes + Immutable>(&mut self, values: &[T]) -> u64 {
        self.buffers.add(values.as_bytes())
    }

    /// The values from `address` to the end of its buffer. There are none if it is in no buffer.
    pub fn read<T: FromBytes>(&self, address: u64) -> Vec<T> {
        let Some(Region { start, len, host }) = self.buffers.region(address) else {
            return Vec::new();
        };
        // SAFETY: the region is a buffer's, and no launch can run while the device is borrowed.
        let bytes = unsafe { std::slice::from_raw_parts(host, len as usize) };
        let values = bytes[(address - start) as usize..].chunks_exact(size_of::<T>());
        values.flat_map(T::read_from_bytes).collect()
    }

    /// Runs a kernel to its end or its first fault.
    pub fn launch(&mut self, call: &Call) -> Result<Outcome, BadCall> {
        self.launch_by(call, Program::launch)
    }

    /// Runs a kernel on this thread alone, and tells `observer` what happens.
    pub fn observe(
        &mut self,
        call: &Call,
        observer: &mut dyn KernelObserver,
    ) -> Result<Outcome, BadCall> {
        self.launch_by(call, |program, launch, memory| {
            program.launch_observed(launch, memory, observer)
        })
    }

    /// Runs a kernel by any of [`Program`]'s methods.
    pub fn launch_by(
        &mut self,
        call: &Call,
        method: impl FnOnce(&Program, &Launch<'_>, &dyn Memory) -> Outcome,
    ) -> Result<Outcome, BadCall> {
        let refuse = |reason| BadCall {
            kernel: call.kernel.clone(),
            reason,
        };
        let kernel = self.program.module().kernel(&call.kernel);
        let kernel = kernel.ok_or_else(|| refuse("the module has no such kernel".into()))?;
        check_shape(kernel, call).map_err(refuse)?;
        let params = lay_out(kernel, &call.arguments).map_err(refuse)?;
        if call.cooperative {
            self.workspace
                .get_or_insert_with(|| self.buffers.add(&[0; Launch::WORKSPACE_BYTES as usize]));
        }
        let launch = Launch {
            kernel: kernel.id,
            grid: call.grid,
            block: call.block,
            dynamic_shared: call.dynamic_shared,
            params: &params,
            cooperative: call.cooperative,
            workspace: self.workspace.filter(|_| call.cooperative).unwrap_or(0),
            threads: call.threads.max(1),
        };
        Ok(method(&self.program, &launch, &self.buffers))
    }
}

fn check_shape(kernel: &crate::Kernel, call: &Call) -> Result<(), String> {
    let Call { grid, block, .. } = call;
    let threads = block
        .iter()
        .fold(1_u64, |all, &along| all.saturating_mul(along.into()));
    let shared = u64::from(kernel.shared_bytes) + u64::from(call.dynamic_shared);
    if !(1..=MAX_BLOCK_THREADS).contains(&threads) {
        Err(format!(
            "a block has 1 to {MAX_BLOCK_THREADS} threads, and {block:?} has {threads}"
        ))
    } else if let Some(most) = kernel.max_threads.filter(|&most| threads > most.into()) {
        Err(format!(
            "its `.maxntid` allows {most} threads in a block, and {block:?} has {threads}"
        ))
    } else if let Some(required) = kernel.required_block.filter(|it| it != block) {
        Err(format!(
            "its `.reqntid` asks for a block of {required:?}, not {block:?}"
        ))
    } else if grid.contains(&0) || grid[0] >= 1 << 31 || grid[1].max(grid[2]) >= 1 << 16 {
        Err(format!(
            "a grid has under 2^31 blocks along x, under 2^16 along y and z, and at least one, unlike {grid:?}"
        ))
    } else if shared > MAX_SHARED_BYTES {
        Err(format!(
            "a block has at most {MAX_SHARED_BYTES} bytes of shared memory, not {shared}"
        ))
    } else {
        Ok(())
    }
}

fn lay_out(kernel: &crate::Kernel, arguments: &[Vec<u8>]) -> Result<Vec<u8>, String> {
    let (wanted, given) = (kernel.params.len(), arguments.len());
    if wanted != given {
        return Err(format!(
            "it takes {wanted} arguments, and was given {given}"
        ));
    }
    let mut bytes = vec![0; kernel.param_bytes as usize];
    for (param, argument) in kernel.params.iter().zip(arguments) {
        let (name, wanted, given) = (&param.name, param.size as usize, argument.len());
        if wanted != given {
            return Err(format!(
                "`{name}` has {wanted} bytes, and its argument {given}"
            ));
        }
        bytes[param.offset as usize..][..wanted].copy_from_slice(argument);
    }
    Ok(bytes)
}
