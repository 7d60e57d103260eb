//! A launch that is ready for the executor, and what is known of the buffers that it points to.

use std::ops::{ControlFlow, Range};
use std::time::Duration;

use ocannl_debug_layer::driver::{Call, model};
use ocannl_debug_layer::execution::Stopwatch;
use ocannl_debug_layer::settings;
use ocannl_debug_layer::tensor::element_of;
use ocannl_debug_ptx::{self as ptx, Certainty, Program, Usage};
use ocannl_debug_trace::op::{Element, Layout};
use parking_lot::Mutex;

use super::compare::Typing;
use crate::params;

/// What the executor may use of this machine.
#[derive(Clone, Copy)]
pub struct Limits {
    /// For one launch.
    pub threads: usize,
    /// The bytes of copies.
    pub memory: u64,
    /// For a launch, or a wait.
    pub time: Duration,
}

impl From<&ocannl_debug_core::config::Settings> for Limits {
    fn from(settings: &ocannl_debug_core::config::Settings) -> Self {
        let defaults = ocannl_debug_cpu::Options::default();
        Self {
            threads: settings.cpu_threads.unwrap_or(defaults.threads),
            memory: (settings.cpu_memory).map_or(defaults.memory, |size| size.as_u64()),
            time: settings.hang_timeout,
        }
    }
}

impl Limits {
    /// Those of the kernel that a call launches.
    pub fn of(call: &Call<'_>) -> Self {
        Self::from(&*settings::of(call.launch().map(|it| &*it.kernel)))
    }

    /// How to say that something ran out of time.
    pub fn took_too_long(&self) -> String {
        let time = humantime::format_duration(self.time);
        format!("did not end within `hang_timeout`, {time}")
    }
}

/// One launch.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The kernel's module.
    pub program: &'a Program,
    /// Its shape and parameters.
    pub launch: &'a ptx::Launch<'a>,
    /// What its code does through its pointers.
    pub usage: &'a Usage,
}

/// A word among the parameters, which may be an address.
pub struct Pointer {
    /// The parameter that it is, or is in.
    pub argument: usize,
    /// Where in that parameter.
    pub offset: u32,
    /// Its value.
    pub address: u64,
    /// What is accessed through it.
    pub element: Option<Element>,
    /// Whether anything may be stored through it.
    pub may_write: bool,
}

/// Refuses a shape that no device runs.
pub fn check_shape(launch: &ptx::Launch<'_>) -> Result<(), String> {
    const MAX_SHARED: u32 = 512 << 10;
    const MAX_RESIDENT_WARPS: u64 = 1 << 14;
    let count = |extent: [u32; 3]| {
        extent
            .map(u64::from)
            .into_iter()
            .fold(1, u64::saturating_mul)
    };
    let (blocks, threads, [x, y, z]) = (count(launch.grid), count(launch.block), launch.grid);
    let problem = if !(1..=1024).contains(&threads) {
        format!("a block has {threads} threads")
    } else if blocks == 0 || x > i32::MAX as u32 || y.max(z) > u16::MAX.into() {
        format!("the grid is ({x},{y},{z})")
    } else if launch.dynamic_shared > MAX_SHARED {
        format!(
            "a block has {} bytes of shared memory",
            launch.dynamic_shared
        )
    } else if launch.cooperative && blocks.saturating_mul(threads.div_ceil(32)) > MAX_RESIDENT_WARPS
    {
        format!("a cooperative grid has {blocks} blocks")
    } else {
        return Ok(());
    };
    Err(format!("{problem}, which no device allows"))
}

impl<'a> Job<'a> {
    /// The kernel's declaration.
    pub fn kernel(&self) -> &'a ptx::Kernel {
        &self.program.module().kernels()[self.launch.kernel.index()]
    }

    /// Every aligned word of the parameters.
    pub fn pointers(&self) -> impl Iterator<Item = Pointer> {
        let (kernel, usage) = (self.kernel(), self.usage);
        params::words(self.launch.params).map(move |(at, address)| {
            let ((argument, offset), used) = (params::locate(kernel, at), usage.at(at));
            Pointer {
                argument,
                offset,
                address,
                element: used.and_then(|used| element_of(used.element?)),
                may_write: used.is_some_and(|used| used.writes != Certainty::Never),
            }
        })
    }

    /// Whether the kernel may store into `allocation` through one of its parameters.
    pub fn may_write(&self, allocation: &Range<u64>) -> bool {
        (self.pointers()).any(|it| it.may_write && allocation.contains(&it.address))
    }

    /// The module's variable that starts at `address`.
    pub fn variable_at(&self, address: u64) -> Option<&'a ptx::Global> {
        let mut placed = (self.program.module().globals().iter()).zip(self.program.addresses());
        let found = placed.find(|&(variable, &start)| start == address && variable.size > 0);
        Some(found?.0)
    }

    /// The floating-point types that the kernel's instructions name.
    pub fn floats(&self) -> Vec<Element> {
        let Ok(listing) = self.program.listing(self.launch.kernel) else {
            return vec![Element::F32];
        };
        let is_named = |element: &Element| {
            let mut opcodes = listing
                .ops()
                .iter()
                .map(|op| listing.opcode(op.instruction));
            opcodes.any(|opcode| {
                (opcode.split('.')).any(|word| word.trim_end_matches("x2") == element.name())
            })
        };
        let floats = Element::ALL.iter().copied().filter(|it| it.is_float());
        floats.filter(is_named).collect()
    }

    /// What `allocation` holds, by its declaration or else by the code that each pointer reaches.
    pub fn typing(&self, allocation: &Range<u64>) -> Typing {
        let declared = declared_layout(allocation.start);
        let of_variable = self
            .variable_at(allocation.start)
            .map(|it| (0, element_of(it.ty)));
        let of_pointers = (self
            .pointers()
            .filter(|it| allocation.contains(&it.address)))
        .map(|it| (it.address - allocation.start, it.element));
        Typing::new(declared, of_pointers.chain(of_variable))
    }

    /// Runs the kernel unobserved, for no longer than `time`.
    pub fn rehearse(&self, memory: &dyn ptx::Memory, time: Duration) -> ptx::Outcome {
        let stopwatch = Mutex::new(Stopwatch::start());
        self.program.launch_watched(self.launch, memory, &|_| {
            let mut stopwatch = stopwatch.lock();
            stop_if(stopwatch.read() > time)
        })
    }
}

/// Cancels a launch, or lets it go on.
pub fn stop_if(is_late: bool) -> ControlFlow<()> {
    match is_late {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    }
}

fn declared_layout(start: u64) -> Option<Layout> {
    let model = model();
    let buffer = model.buffers.holding(start)?;
    (model.layout(buffer.new.buffer).cloned()).filter(|_| buffer.start == start)
}
