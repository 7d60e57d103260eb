//! How large and how deep a module may be, so that no text can exhaust the host's stack or memory.

/// Bytes in one PTX text.
pub const TEXT_BYTES: usize = 1 << 30;
/// Levels of `{ }` in a function.
pub const SCOPE_DEPTH: usize = 1024;
/// Levels in a constant expression, and dimensions of an array.
pub const EXPRESSION_DEPTH: usize = 64;
/// Registers that one function declares. A module may have this many, and one for each byte of text.
pub const REGISTERS: usize = 1 << 22;
/// Operations that one function translates to, of which an instruction needs a few.
pub const OPERATIONS: usize = 1 << 23;
/// Bytes in a global or constant variable.
pub const VARIABLE_BYTES: u64 = 1 << 40;
/// Bytes that a variable's initializer spans.
pub const INITIALIZER_BYTES: u64 = 1 << 30;
/// The alignment of a variable.
pub const ALIGNMENT: u64 = 1 << 20;
/// Bytes of parameters of a kernel, as on a GPU, and of one argument of a function.
pub const PARAMETER_BYTES: u64 = 32_764;
/// Bytes of static shared memory of a kernel.
pub const SHARED_BYTES: u64 = 1 << 24;
/// Bytes of stack of a thread, as on a GPU.
pub const STACK_BYTES: u64 = 512 << 10;
/// Blocks that one host thread keeps running at once, when they wait for each other outside a
/// cooperative launch.
pub const RESIDENT_BLOCKS: usize = 256;
/// Bytes of `printf` output that one host thread keeps of a launch.
pub const PRINTED_BYTES: usize = 256 << 20;
/// The variables or labels that one `name<N>` stands for, and all such variables outside functions.
pub const NUMBERED: u32 = 4096;
/// Bytes of checkpoints of a stepped launch, beyond one copy of each page that it writes.
pub const HISTORY_BYTES: usize = 256 << 20;
/// How many checkpoints it keeps.
pub const CHECKPOINTS: usize = 4096;
/// The latest blocks of a heap that are still known after they were freed.
pub const FREED_BLOCKS: usize = 1 << 14;
