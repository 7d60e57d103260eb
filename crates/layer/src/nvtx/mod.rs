//! NVTX, through its injection interface.
//!
//! NVTX is a set of headers. At its first call in each file, it loads the library that [`VARIABLE`] names, and
//! has that fill its tables of functions. The numbers and the layouts here are those of NVTX 3's headers.

mod memory;
mod ranges;
mod text;

use std::panic::catch_unwind;
use std::sync::OnceLock;

/// Names the tool that hears of NVTX's calls.
pub const VARIABLE: &str = "NVTX_INJECTION64_PATH";
/// The functions that NVTX looks for in that tool: for its core, and for each extension.
const SYMBOLS: [&str; 2] = [
    "InitializeInjectionNvtx2",
    "InitializeInjectionNvtxExtension",
];

/// Takes NVTX's table or module, and gives 0 to have all of its calls do nothing.
type Initialize = unsafe extern "C" fn(usize) -> i32;

static IS_WANTED: OnceLock<fn() -> bool> = OnceLock::new();
static SUCCESSORS: OnceLock<[Option<usize>; 2]> = OnceLock::new();

/// Says who decides, as NVTX starts, whether we listen to it.
pub fn listen_if(is_wanted: fn() -> bool) {
    IS_WANTED.get_or_init(|| is_wanted);
}

/// The address of this copy's function for `symbol`.
pub(crate) fn address(symbol: &str) -> Option<usize> {
    let index = SYMBOLS.iter().position(|it| *it == symbol)?;
    Some([initialize as Initialize, initialize_extension][index] as usize)
}

/// Leaves NVTX to another copy of this library, whose [`address`] `resolve` is.
pub(crate) fn hand_over(resolve: impl Fn(&str) -> Option<usize>) {
    SUCCESSORS.get_or_init(|| SYMBOLS.map(resolve));
}

/// Has the copy that is in charge fill a table, where `fill` does so for this one.
unsafe fn start(index: usize, argument: usize, fill: unsafe fn(usize) -> Option<()>) -> i32 {
    // SAFETY: a successor's function has this signature, and the argument is NVTX's.
    unsafe {
        if let Some(successors) = SUCCESSORS.get() {
            let call = |it| std::mem::transmute::<usize, Initialize>(it)(argument);
            return successors[index].map_or(0, call);
        }
        let is_wanted = IS_WANTED
            .get()
            .is_some_and(|it| catch_unwind(it).unwrap_or(false));
        (is_wanted && fill(argument).is_some()).into()
    }
}

/// `InitializeInjectionNvtx2`.
///
/// # Safety
/// The argument is NVTX's function that gives its tables.
pub unsafe extern "C" fn initialize(get_table: usize) -> i32 {
    #[repr(C)]
    struct Callbacks {
        size: usize,
        get_functions: unsafe extern "C" fn(u32, *mut *const *mut usize, *mut u32) -> i32,
    }
    const CALLBACKS: u32 = 1;
    unsafe fn fill(get_table: usize) -> Option<()> {
        type GetTable = unsafe extern "C" fn(u32) -> *const Callbacks;
        // SAFETY: NVTX gives a table with the address of each function's slot, and its last index.
        unsafe {
            let callbacks =
                std::mem::transmute::<usize, GetTable>(get_table)(CALLBACKS).as_ref()?;
            for (module, functions) in ranges::modules() {
                let (mut slots, mut last) = (std::ptr::null(), 0);
                if (callbacks.get_functions)(module, &mut slots, &mut last) == 0 {
                    continue;
                }
                for (index, function) in functions.into_iter().filter(|it| it.0 <= last as usize) {
                    let slot = slots.add(index).read().as_mut();
                    slot.into_iter().for_each(|slot| *slot = function);
                }
            }
        }
        Some(())
    }
    // SAFETY: by the caller's promise.
    unsafe { start(0, get_table, fill) }
}

/// `InitializeInjectionNvtxExtension`.
///
/// # Safety
/// The argument is the address of an `nvtxExtModuleInfo_t`.
pub unsafe extern "C" fn initialize_extension(module: usize) -> i32 {
    #[repr(C)]
    struct Module {
        _version_and_size: [u16; 2],
        id: u16,
        compatibility: u16,
        segment_count: usize,
        /// Each has its number, its count of slots, and their address.
        segments: *const [usize; 3],
    }
    /// The number and the major version of each extension that we know.
    const MEMORY: (u16, u16) = (1, 1);
    const PAYLOADS: (u16, u16) = (2, 1);
    unsafe fn fill(module: usize) -> Option<()> {
        // SAFETY: NVTX describes one of its extensions, whose slots are ours to write.
        unsafe {
            let module = (module as *const Module).as_ref()?;
            // To refuse an extension would tell the program that no tool listens at all.
            let functions = match (module.id, module.compatibility >> 8) {
                MEMORY => memory::functions(),
                PAYLOADS => ranges::with_payloads(),
                _ => return Some(()),
            };
            let [_, count, slots] = *(module.segment_count > 0).then(|| &*module.segments)?;
            for (index, function) in functions.into_iter().filter(|it| it.0 < count) {
                (slots as *mut usize).add(index).write(function);
            }
        }
        Some(())
    }
    // SAFETY: by the caller's promise.
    unsafe { start(1, module, fill) }
}

/// The index and the address of each of our functions in one of NVTX's tables.
type Table = Vec<(usize, usize)>;

/// Makes a [`Table`] of rows that have an index, NVTX's name and parameters, and what to do. Every parameter is
/// an integer or a pointer, which we take as a word. A function that panics gives 0.
macro_rules! table {
    ($($index:literal $name:ident($($parameter:ident),*) => $body:expr;)*) => {
        vec![$({
            #[allow(non_snake_case)]
            extern "C" fn $name($($parameter: usize),*) -> usize {
                std::panic::catch_unwind(|| super::Answer::word($body)).unwrap_or(0)
            }
            ($index, $name as *const () as usize)
        }),*]
    };
}
use table;

/// What one of NVTX's functions returns.
trait Answer {
    fn word(self) -> usize;
}

impl Answer for () {
    fn word(self) -> usize {
        0
    }
}

impl Answer for usize {
    fn word(self) -> usize {
        self
    }
}
