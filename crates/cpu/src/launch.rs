//! A kernel launch: checked against the device's limits, with its own copy of the arguments.

use std::sync::Arc;

use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::*;
use ocannl_debug_sys::host::peek;

use super::device::*;
use super::embedder::{self, Cause, LaunchCause, Notice};
use super::memory::{self, Kind, Owner, View};
use super::module::{ParsedKernel, Tuning};
use super::state::Cpu;
use super::work::{Effects, Setting};
use super::{Result, args};

#[derive(Clone)]
pub struct Launch {
    pub function: CUfunction,
    pub context: CUcontext,
    pub entry: ParsedKernel,
    pub shape: Shape,
    pub cooperative: bool,
    device: CUdevice,
    program: Arc<ptx::Program>,
    arguments: Vec<u8>,
    described: Cause,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

/// The code and the reason for a launch that cannot start.
type Rejection = (Status, String);

fn invalid<T>(reason: String) -> std::result::Result<T, Rejection> {
    Err((Status::INVALID_VALUE, reason))
}

impl Cpu {
    /// Checks a launch and takes its arguments. A `CUkernel` is looked up in `context`.
    pub fn prepare_launch(
        &mut self,
        request: &CUDA_KERNEL_NODE_PARAMS_v1,
        context: CUcontext,
        cooperative: bool,
    ) -> Result<Launch> {
        let function = self.resolve_function(request.func, context)?;
        let loaded = &self.functions[&function];
        let tuning = self.tuning(loaded);
        let mut launch = Launch {
            function,
            context: loaded.context,
            entry: loaded.entry.clone(),
            shape: Shape {
                grid: request.grid,
                block: request.block,
                dynamic_shared: request.shared_mem_bytes,
            },
            cooperative,
            device: loaded.device,
            program: Arc::clone(&loaded.program),
            arguments: Vec::new(),
            described: embedder::current().cause(),
        };
        let checked = (launch.check_shape(tuning))
            .and_then(|()| launch.check_residency())
            .and_then(|()| read_arguments(launch.entry.kernel(), request));
        launch.arguments = checked.map_err(|rejection| self.reject(&launch, rejection))?;
        self.lower(&launch.program, &launch.entry).map(|()| launch)
    }

    /// Readies a kernel on its first use, so that one that cannot run fails in the launching call.
    pub fn lower(&mut self, program: &ptx::Program, entry: &ParsedKernel) -> Result {
        self.unlocked(|| program.prepare(entry.kernel().id))
            .map_err(|unsupported| {
                self.say_once(Notice::UnsupportedKernel {
                    kernel: Arc::clone(&entry.name),
                    reason: unsupported.to_string(),
                    kind: unsupported.kind().into(),
                });
                Status::NOT_SUPPORTED
            })
    }

    pub fn reject(&mut self, launch: &Launch, (status, reason): Rejection) -> Status {
        self.say(Notice::RejectedLaunch {
            kernel: Arc::clone(&launch.entry.name),
            reason,
        });
        status
    }
}

fn read_arguments(
    kernel: &ptx::Kernel,
    request: &CUDA_KERNEL_NODE_PARAMS_v1,
) -> std::result::Result<Vec<u8>, Rejection> {
    let size = kernel.param_bytes as usize;
    let Ok(packed) = args::packed_arguments(request) else {
        return invalid("`extra` needs both a buffer and its size, and no other key".into());
    };
    let Some(mut packed) = packed else {
        let mut arguments = vec![0; size];
        let reader = peek::Reader::default();
        // The array has no length, so a caller that passed too few leaves wild pointers in it.
        for (index, param) in kernel.params.iter().enumerate() {
            let place = &mut arguments[param.offset as usize..][..param.size as usize];
            let pointer = reader.word(request.kernel_params.wrapping_add(index) as usize);
            if !pointer.is_some_and(|pointer| reader.read(pointer, place)) {
                return invalid(format!(
                    "it takes {} arguments, and only {index} were passed",
                    kernel.params.len()
                ));
            }
        }
        return Ok(arguments);
    };
    if !request.kernel_params.is_null() {
        return invalid("it was given both `kernelParams` and `extra`".into());
    }
    // The buffer is often a C struct, which may end in padding.
    let needed = kernel
        .params
        .last()
        .map_or(0, |last| (last.offset + last.size) as usize);
    let status = match packed.len() {
        given if given < needed => Status::INVALID_VALUE,
        given if given > size.next_multiple_of(16) => Status::LAUNCH_OUT_OF_RESOURCES,
        _ => {
            packed.resize(size, 0);
            return Ok(packed);
        }
    };
    Err((
        status,
        format!(
            "it takes {needed} bytes of arguments, and `extra` has {}",
            packed.len()
        ),
    ))
}

/// How many blocks fit on one multiprocessor. Registers never set the limit here.
pub fn occupancy(entry: &ParsedKernel, threads: u32, dynamic_shared: u64) -> u32 {
    let model = model();
    let shared = dynamic_shared.saturating_add(entry.kernel().shared_bytes.into());
    if threads == 0 || threads > entry.max_threads() || shared > model.most_shared().into() {
        return 0;
    }
    let taken = (shared as u32 + model.reserved_shared).next_multiple_of(model.shared_granularity);
    let by_shared = model.multiprocessor_shared / taken.max(1);
    let by_threads = model.multiprocessor_threads / threads.next_multiple_of(WARP_SIZE);
    by_shared.min(by_threads).min(model.multiprocessor_blocks)
}

impl Launch {
    fn check_shape(&self, tuning: Tuning) -> std::result::Result<(), Rejection> {
        let Shape {
            grid,
            block,
            dynamic_shared,
        } = self.shape;
        for (what, sizes, limits) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
            for ((axis, size), limit) in ['x', 'y', 'z'].into_iter().zip(sizes).zip(limits) {
                if !(1..=limit).contains(&size) {
                    return invalid(format!(
                        "the {what}'s {axis} size is {size}, and must be from 1 to {limit}"
                    ));
                }
            }
        }
        if let Some(required) = self
            .entry
            .kernel()
            .required_block
            .filter(|&required| required != block)
        {
            return invalid(format!(
                "its blocks are {block:?}, and the kernel requires {required:?}"
            ));
        }
        let (threads, limit) = (block.iter().product::<u32>(), self.entry.max_threads());
        if threads > limit {
            let whose = if limit < MAX_THREADS_PER_BLOCK {
                "the kernel's launch bounds allow"
            } else {
                "the limit is"
            };
            return invalid(format!(
                "a block has {threads} threads, and {whose} {limit}"
            ));
        }
        let limit = tuning.dynamic_shared_limit(&self.entry);
        if dynamic_shared > limit {
            return invalid(format!(
                "it asks for {dynamic_shared} bytes of dynamic shared memory, and the limit is {limit}; \
                 CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES can raise that to {}",
                model().most_shared() - self.entry.kernel().shared_bytes
            ));
        }
        Ok(())
    }

    /// The blocks of a cooperative launch all have to be resident at once.
    pub fn check_residency(&self) -> std::result::Result<(), Rejection> {
        if !self.cooperative {
            return Ok(());
        }
        let Shape {
            grid,
            block,
            dynamic_shared,
        } = self.shape;
        let blocks: u64 = grid.into_iter().map(u64::from).product();
        let limit =
            MULTIPROCESSORS * occupancy(&self.entry, block.iter().product(), dynamic_shared.into());
        if blocks > limit.into() {
            let reason = format!(
                "a cooperative grid has {blocks} blocks, and only {limit} can be resident at once"
            );
            return Err((Status::COOPERATIVE_LAUNCH_TOO_LARGE, reason));
        }
        Ok(())
    }

    pub fn run(&self, setting: &Setting) -> Effects {
        let owner = Owner {
            device: self.device,
            context: Some(self.context),
        };
        let workspace = self
            .cooperative
            .then(|| memory::allocate(ptx::Launch::WORKSPACE_BYTES, Kind::Device, owner, &[]));
        let Ok(workspace) = workspace.transpose() else {
            return Effects::fault(Status::LAUNCH_FAILED);
        };
        let launch = ptx::Launch {
            kernel: self.entry.kernel().id,
            grid: self.shape.grid,
            block: self.shape.block,
            dynamic_shared: self.shape.dynamic_shared,
            params: &self.arguments,
            cooperative: self.cooperative,
            workspace: workspace.as_ref().map_or(0, |workspace| workspace.start),
            threads: setting.threads,
        };
        let origin = LaunchCause {
            kernel: Arc::clone(&self.entry.name),
            device: setting.stream.device,
            context: setting.stream.context,
            stream: setting.stream.handle,
            described: self.described.clone(),
            submitted: setting.submitted.clone(),
        };
        let embedder = embedder::current();
        let view = View::new(self.context, self.device, setting);
        let outcome = embedder.execute(&origin, &self.program, &launch, &view);
        if let Some(workspace) = workspace {
            memory::free(&workspace);
        }
        Effects {
            fault: outcome.fault.map(|fault| status_of(&fault.kind)),
            printed: Vec::from_iter(
                (!outcome.printed.is_empty()).then_some((origin, outcome.printed)),
            ),
        }
    }
}

/// The error that a GPU's driver gives for such a fault.
pub fn status_of(fault: &ptx::FaultKind) -> Status {
    use ptx::FaultKind::*;
    match fault {
        OutOfBounds(_) | Texture(_) | BadCondition { .. } => Status::ILLEGAL_ADDRESS,
        Misaligned(_) => Status::MISALIGNED_ADDRESS,
        WrongSpace(_) => Status::INVALID_ADDRESS_SPACE,
        Assert { .. } => Status::ASSERT,
        StackOverflow => Status::HARDWARE_STACK_ERROR,
        BadCall { .. } => Status::INVALID_PC,
        Cancelled => Status::LAUNCH_TIMEOUT,
        Unsupported(_) => Status::NOT_SUPPORTED,
        Trap | Deadlock | Diverged { .. } | BadFree { .. } => Status::LAUNCH_FAILED,
    }
}

/// A kernel node's arguments in the form of `kernelParams`. Programs edit them in place before
/// passing them back, so they are a copy.
#[derive(Default)]
pub struct ExposedArguments {
    pub pointers: Vec<usize>,
    values: Vec<u8>,
}

impl ExposedArguments {
    /// Stays at the same addresses if it can, since the program may still have them.
    pub fn show(&mut self, launch: &Launch) {
        self.values.clone_from(&launch.arguments);
        let base = self.values.as_mut_ptr() as usize;
        self.pointers.clear();
        self.pointers.extend(
            launch
                .entry
                .kernel()
                .params
                .iter()
                .map(|param| base + param.offset as usize),
        );
    }
}
