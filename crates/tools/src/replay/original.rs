//! Where a launch's memory comes from: a GPU, the `cpu` backend, or a capture.

use std::ops::Range;
use std::sync::Arc;

use ocannl_debug_ptx::{self as ptx, Module, Program};

/// Memory that can be copied, and never written.
pub trait OriginalMemory: Sync {
    /// The allocation that holds `address`.
    fn allocation(&self, address: u64) -> Option<Range<u64>>;

    /// The part of that allocation around `address` that can be read, if not all of it can.
    fn readable(&self, _address: u64) -> Option<Range<u64>> {
        None
    }

    /// Copies a range that lies within one allocation, or says why it cannot.
    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String>;
}

/// The memory of a launch on the `cpu` backend, whose regions are whole allocations.
pub struct InPlace<'a>(pub &'a dyn ptx::Memory);

impl OriginalMemory for InPlace<'_> {
    fn allocation(&self, address: u64) -> Option<Range<u64>> {
        let region = self.0.region(address)?;
        Some(region.start..region.start + region.len)
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String> {
        ocannl_debug_layer::execution::read(self.0, range.start, range.end - range.start)
    }
}

/// Addresses from here on are ours to give out: no GPU's and no host's reach this far.
const SPARE: u64 = 0xf0 << 48;
/// The room between two of our own allocations, so that an overrun lands in none.
const GAP: u64 = 1 << 30;
/// The address of that memory.
pub const WORKSPACE: u64 = SPARE;

/// An address for each of a module's variables: the one that `find` gives, or else a spare one.
pub fn place_variables(
    module: &Module,
    mut find: impl FnMut(&ptx::Global) -> Option<u64>,
) -> Vec<u64> {
    let mut next = SPARE + GAP;
    let place = |variable: &ptx::Global| {
        find(variable).unwrap_or_else(|| {
            let address = next;
            next = next.saturating_add(variable.size.next_multiple_of(GAP) + GAP);
            address
        })
    };
    module.globals().iter().map(place).collect()
}

/// Whether an address is one that only we know of.
pub fn is_spare(address: u64) -> bool {
    address >= SPARE
}

/// Original memory together with a module's variables and a cooperative launch's workspace.
pub struct WithVariables<O> {
    /// The rest of the memory.
    pub inner: O,
    program: Arc<Program>,
    /// The variables by address, each with its index.
    variables: Vec<(Range<u64>, usize)>,
    /// For each variable, whether it holds its initial value rather than what `inner` has.
    is_fresh: Vec<bool>,
}

impl<O> WithVariables<O> {
    /// The variables for which `is_fresh` holds get their initial values.
    pub fn new(inner: O, program: Arc<Program>, is_fresh: impl Fn(usize) -> bool) -> Self {
        let placed = program.module().globals().iter().zip(program.addresses());
        let mut variables: Vec<_> = placed
            .map(|(variable, &start)| start..start.saturating_add(variable.size))
            .zip(0..)
            .collect();
        variables.sort_by_key(|(range, _)| (range.start, range.end));
        Self {
            inner,
            is_fresh: (0..variables.len()).map(is_fresh).collect(),
            variables,
            program,
        }
    }

    fn variable(&self, address: u64) -> Option<&(Range<u64>, usize)> {
        let after = self.variables.partition_point(|it| it.0.start <= address);
        self.variables[..after]
            .last()
            .filter(|it| it.0.contains(&address))
    }

    /// Whether `inner` knows nothing of what is at `address`.
    pub fn is_private(&self, address: u64) -> bool {
        self.variable(address)
            .map_or(is_workspace(address), |&(_, index)| self.is_fresh[index])
    }
}

fn is_workspace(address: u64) -> bool {
    address.wrapping_sub(WORKSPACE) < ptx::Launch::WORKSPACE_BYTES
}

impl<O: OriginalMemory> OriginalMemory for WithVariables<O> {
    fn allocation(&self, address: u64) -> Option<Range<u64>> {
        if is_workspace(address) {
            return Some(WORKSPACE..WORKSPACE + ptx::Launch::WORKSPACE_BYTES);
        }
        if let Some((range, _)) = self.variable(address) {
            return Some(range.clone());
        }
        // A driver may keep all of a module's variables in one allocation.
        let found = self.inner.allocation(address)?;
        let next = (self.variables).partition_point(|it| it.0.start < found.start);
        let is_shared = |it: &(Range<u64>, usize)| it.0.start < found.end;
        (!self.variables.get(next).is_some_and(is_shared)).then_some(found)
    }

    fn readable(&self, address: u64) -> Option<Range<u64>> {
        (self.inner.readable(address)).filter(|_| !self.is_private(address))
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String> {
        if !self.is_private(range.start) {
            return self.inner.read(range);
        }
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::new();
        bytes.try_reserve(length).map_err(|it| it.to_string())?;
        if let Some((whole, index)) = self.variable(range.start) {
            let initial = self.program.initializer(*index);
            let rest = initial.iter().skip((range.start - whole.start) as usize);
            bytes.extend(rest.take(length));
        }
        bytes.resize(length, 0);
        Ok(bytes)
    }
}
