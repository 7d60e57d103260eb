//! Just enough of a device to run kernels on the executor with no driver: a table of allocations.
//! The benchmark of kernels uses it too.

use std::cell::UnsafeCell;
use std::sync::Arc;

use ocannl_debug_ptx::{Launch, Memory, Module, Outcome, Program, Region};

/// Each allocation starts at a multiple of this, so an overrun lands in none.
const SPACING: u64 = 1 << 32;

pub struct Device {
    pub program: Program,
    /// Each one's bytes, and how many there are.
    allocations: Vec<(Box<[UnsafeCell<u128>]>, usize)>,
}

// SAFETY: the allocations are only reached through launches and `read`, one at a time.
unsafe impl Sync for Device {}

// SAFETY: an allocation lives as long as the device, and is all inside its cells.
unsafe impl Memory for Device {
    fn region(&self, address: u64) -> Option<Region> {
        let (cells, len) = self
            .allocations
            .get((address / SPACING).checked_sub(1)? as usize)?;
        let region = Region {
            start: address / SPACING * SPACING,
            len: *len as u64,
            host: cells.as_ptr().cast_mut().cast(),
        };
        (address - region.start < region.len).then_some(region)
    }
}

/// A launch, with each argument in the low bits of a word.
#[derive(Clone, Debug)]
pub struct Call {
    pub kernel: &'static str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub arguments: Vec<u64>,
}

impl Device {
    /// The kernels must not use the module's globals.
    pub fn new(ptx: &str) -> Device {
        let module = Module::parse(ptx).unwrap_or_else(|error| panic!("{error}\n{ptx}"));
        let globals = vec![0; module.globals().len()];
        Device {
            program: Program::new(Arc::new(module), globals),
            allocations: Vec::new(),
        }
    }

    pub fn upload<T: Copy>(&mut self, values: &[T]) -> u64 {
        let len = size_of_val(values);
        let mut cells: Box<[_]> = (0..len.div_ceil(16)).map(|_| UnsafeCell::new(0)).collect();
        // SAFETY: the cells are new, and have room for `len` bytes.
        unsafe {
            cells
                .as_mut_ptr()
                .cast::<u8>()
                .copy_from_nonoverlapping(values.as_ptr().cast(), len)
        };
        self.allocations.push((cells, len));
        self.allocations.len() as u64 * SPACING
    }

    /// The buffer at `address`, as numbers.
    pub fn read<T: Copy>(&self, address: u64) -> Vec<T> {
        let Region { host, len, .. } = self.region(address).expect("an allocation");
        // SAFETY: the region is aligned for any number, and no launch is running.
        unsafe { std::slice::from_raw_parts(host.cast(), len as usize / size_of::<T>()) }.to_vec()
    }

    /// Launches on up to so many host threads, by one of the program's methods.
    pub fn launch(
        &self,
        call: &Call,
        threads: usize,
        method: impl FnOnce(&Program, &Launch<'_>, &dyn Memory) -> Outcome,
    ) -> Outcome {
        let kernel = self.program.module().kernel(call.kernel).expect("a kernel");
        let mut params = vec![0; kernel.param_bytes as usize];
        for (param, argument) in kernel.params.iter().zip(&call.arguments) {
            let size = param.size as usize;
            params[param.offset as usize..][..size]
                .copy_from_slice(&argument.to_le_bytes()[..size]);
        }
        let launch = Launch {
            kernel: kernel.id,
            grid: call.grid,
            block: call.block,
            dynamic_shared: 0,
            params: &params,
            cooperative: false,
            workspace: 0,
            threads,
        };
        method(&self.program, &launch, self)
    }
}
