//! NVTX's memory extension. A heap is a pool, and a region is a part, whose handle is its address.
//!
//! Some heaps and regions are nothing that the checks can follow: those in the host's memory, heaps that
//! describe a layout or lie within another heap, and empty regions. We *pass over* those, but remember them, so
//! that their ends are not taken for mistakes.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Once;

use ocannl_debug_core::logging;
use ocannl_debug_sys::host::peek;
use ocannl_debug_trace::op::{Names, Subject};
use parking_lot::Mutex;

use super::{Table, table, text};
use crate::driver::model::Buffer;
use crate::driver::{self, Named, model, parts};

/// `NVTX_MEM_TYPE_VIRTUAL_ADDRESS`. The other types are CUDA's arrays.
const VIRTUAL_ADDRESS: u32 = 1;
/// `NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR`. The other usage describes views, which may overlap.
const SUB_ALLOCATOR: u32 = 1;
/// `NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE`, the heap of the regions that have no other.
const PROCESS_WIDE: usize = 0;
/// `NVTX_MEM_HEAP_HANDLE_NO_TOOL` and `NVTX_MEM_REGION_HANDLE_NO_TOOL`, our handle for what has no address.
const NO_TOOL: usize = usize::MAX;

const RESET: &CStr = c"nvtxMemHeapReset";
const RESIZE: &CStr = c"nvtxMemRegionsResize";
const UNREGISTER: &CStr = c"nvtxMemRegionsUnregister";

pub fn functions() -> Table {
    table! {
        0 nvtxMemHeapRegister(_domain, heap) => add_heap(heap).unwrap_or(NO_TOOL);
        1 nvtxMemHeapUnregister(_domain, heap) => remove_heap(heap);
        2 nvtxMemHeapReset(_domain, heap) => reset_heap(heap);
        3 nvtxMemRegionsRegister(_domain, batch) => _ = add_regions(batch);
        4 nvtxMemRegionsResize(_domain, batch) => ranges(batch).for_each(resize);
        5 nvtxMemRegionsUnregister(_domain, batch) => elements(batch, 1).for_each(remove_region);
        6 nvtxMemRegionsName(_domain, batch) => elements(batch, 1).for_each(name);
        16 nvtxMemCudaMarkInitialized(_domain, _stream, _is_per_thread, batch) =>
            ranges(batch).for_each(|it| parts::mark_written(&it));
    }
}

/// A struct's word with this index.
fn word(start: usize, index: usize) -> Option<usize> {
    peek::word(start.checked_add(8 * index)?)
}

/// Whether the type that follows a batch's version and size is [`VIRTUAL_ADDRESS`].
fn is_virtual(batch: usize) -> bool {
    word(batch, 0).is_some_and(|it| (it >> 32) as u32 == VIRTUAL_ADDRESS)
}

/// The address of each element of a batch, whose count, size and address start at its word `first`.
fn elements(batch: usize, first: usize) -> impl Iterator<Item = usize> {
    let [count, size, start] = [0, 1, 2].map(|it| word(batch, first + it).unwrap_or(0));
    let all = (0..count).map(move |index| start.wrapping_add(index.wrapping_mul(size)));
    all.take_while(move |&it| size > 0 && peek::is_readable(it))
}

/// An `nvtxMemVirtualRangeDesc_t`.
fn range(address: usize) -> Option<Range<u64>> {
    let (size, start) = (word(address, 0)? as u64, word(address, 1)? as u64);
    Some(start..start.saturating_add(size))
}

fn ranges(batch: usize) -> impl Iterator<Item = Range<u64>> {
    let is_virtual = is_virtual(batch);
    elements(batch, 1)
        .filter(move |_| is_virtual)
        .filter_map(range)
}

/// NVTX takes the host's own memory too, which is no business of ours.
fn is_hosts(address: u64) -> bool {
    peek::is_readable(address as usize) && driver::buffer_at(address).is_none()
}

#[derive(Clone)]
struct Heap {
    range: Range<u64>,
    /// False if we pass over it, and so over its regions.
    is_pool: bool,
}

/// By handle. NVTX promises that this is the heap's address, which can hold only for the first heap there.
static HEAPS: Mutex<BTreeMap<usize, Heap>> = Mutex::new(BTreeMap::new());

fn heap(handle: usize) -> Option<Heap> {
    HEAPS.lock().get(&handle).cloned()
}

fn is_followed(handle: usize) -> bool {
    handle != NO_TOOL && heap(handle).is_none_or(|it| it.is_pool)
}

/// Takes an `nvtxMemHeapDesc_t`, and gives the handle.
fn add_heap(description: usize) -> Option<usize> {
    let [usage, kind] = word(description, 1).map(|it| [it as u32, (it >> 32) as u32])?;
    let range = range(word(description, 3)?).filter(|_| kind == VIRTUAL_ADDRESS)?;
    let is_wanted = usage == SUB_ALLOCATOR && !is_hosts(range.start);
    let is_nested = model().buffers.pool_at(range.start).is_some();
    if is_wanted && is_nested {
        static ONCE: Once = Once::new();
        const NESTED: &str =
            "an NVTX heap lies within another, so its regions are not checked one by one";
        ONCE.call_once(|| logging::warn(NESTED));
    }
    let is_pool = is_wanted && !is_nested && parts::add_pool(c"nvtxMemHeapRegister", range.clone());
    let name = text::message(description + 36, description + 40);
    if is_pool && !name.is_empty() && parts::at(range.start).is_none() {
        driver::name(Named::Buffer(range.start), &name);
    }
    let mut heaps = HEAPS.lock();
    // A pool that the model no longer has went with its buffer.
    let is_free = |handle: &usize| match heaps.get(handle) {
        Some(old) => old.is_pool && old.range.start == range.start && !is_nested,
        None => *handle != PROCESS_WIDE,
    };
    let mut handles = [range.start as usize].into_iter().chain((1..NO_TOOL).rev());
    let handle = handles.find(is_free)?;
    heaps.insert(handle, Heap { range, is_pool });
    Some(handle)
}

fn remove_heap(handle: usize) {
    let Some(heap) = HEAPS.lock().remove(&handle) else {
        return;
    };
    forget_passed(handle, heap.range.clone());
    if heap.is_pool {
        parts::remove_pool(c"nvtxMemHeapUnregister", &heap.range);
    }
}

fn reset_heap(handle: usize) {
    if let Some(heap) = heap(handle) {
        forget_passed(handle, heap.range.clone());
        if heap.is_pool {
            parts::reset_pool(RESET, &heap.range);
        }
    } else if handle == PROCESS_WIDE {
        forget_passed(handle, 0..u64::MAX);
        let loose: Vec<Buffer> = {
            let buffers = &model().buffers;
            let is_loose = |it: &&Buffer| buffers.pool_at(it.start).is_none();
            buffers.live_parts().filter(is_loose).copied().collect()
        };
        for part in loose {
            parts::remove(RESET, part.start, part.new.buffer);
        }
    }
}

/// The regions at one address that we have passed over. A part may start there too, and a call that names
/// only the address may then mean either.
#[derive(Default)]
struct Passed {
    /// The heap of each.
    heaps: Vec<usize>,
    /// The heap of one that we have counted as ended, though that end may have been the part's.
    doubtful: Option<usize>,
}

static PASSED: Mutex<BTreeMap<u64, Passed>> = Mutex::new(BTreeMap::new());

fn pass_over(heap: usize, start: u64) {
    PASSED.lock().entry(start).or_default().heaps.push(heap);
}

/// Counts the end of a region that was passed over at `start`, and gives its heap, if there is one.
fn end_passed(start: u64) -> Option<usize> {
    let has_part = live_part(start).is_some();
    let mut all = PASSED.lock();
    let mut passed = all.remove(&start)?;
    let heap = passed.heaps.pop()?;
    passed.doubtful = has_part.then_some(heap);
    if has_part || !passed.heaps.is_empty() {
        all.insert(start, passed);
    }
    Some(heap)
}

fn forget_passed(heap: usize, range: Range<u64>) {
    let is_over = |_: &u64, passed: &mut Passed| {
        passed.heaps.retain(|&it| it != heap);
        passed.doubtful.take_if(|it| *it == heap);
        passed.heaps.is_empty() && passed.doubtful.is_none()
    };
    let mut all = PASSED.lock();
    all.extract_if(range.start..=range.end, is_over)
        .for_each(drop);
}

/// Ends each part in `range` that may have been ended already, as its bytes are handed out again.
fn settle_doubts(range: &Range<u64>) {
    let live = model().buffers.live_parts_in(range);
    for part in live {
        let doubtful = (PASSED.lock().get_mut(&part.start)).and_then(|it| it.doubtful.take());
        if let Some(heap) = doubtful {
            pass_over(heap, part.start);
            parts::remove(UNREGISTER, part.start, part.new.buffer);
        }
    }
}

fn live_part(start: u64) -> Option<Buffer> {
    parts::at(start).filter(|it| it.freed_at.is_none())
}

/// Takes an `nvtxMemRegionsRegisterBatch_t`.
fn add_regions(batch: usize) -> Option<()> {
    let (heap, handles) = (word(batch, 1)?, word(batch, 5)? as *mut usize);
    let is_virtual = is_virtual(batch);
    for (index, element) in elements(batch, 2).enumerate() {
        let range = range(element).filter(|_| is_virtual);
        let handle = range.as_ref().map_or(NO_TOOL, |it| it.start as usize);
        if let Some(range) = range {
            add_region(c"nvtxMemRegionsRegister", heap, range);
        }
        if !handles.is_null() {
            // SAFETY: the program has given room for a handle of each region.
            unsafe { handles.add(index).write(handle) };
        }
    }
    Some(())
}

fn add_region(function: &'static CStr, handle: usize, range: Range<u64>) {
    let start = range.start;
    let add = || {
        settle_doubts(&range);
        parts::add(function, heap(handle).map(|it| it.range).as_ref(), range)
    };
    let is_ours = is_followed(handle) && !is_hosts(start);
    if is_ours.then(add).flatten().is_none() {
        pass_over(handle, start);
    }
}

/// Takes an `nvtxMemRegionRef_t`, whose pointer and handle are the same to us.
fn remove_region(reference: usize) {
    if let Some(start) = peek::word(reference).filter(|&it| it != NO_TOOL)
        && end_passed(start as u64).is_none()
    {
        parts::remove_at(UNREGISTER, start as u64);
    }
}

fn resize(new: Range<u64>) {
    let passed = (PASSED.lock().get(&new.start)).and_then(|it| it.heaps.last().copied());
    match (live_part(new.start), passed) {
        // It may be the first region of a heap that fills the part.
        (Some(part), Some(heap)) if !is_followed(heap) && new.end <= part.end() => {}
        (Some(part), _) => resize_part(part, new),
        // An empty region becomes a part once it has bytes.
        (None, Some(heap)) => {
            end_passed(new.start);
            add_region(RESIZE, heap, new);
        }
        // This tells the checks what is wrong with the address.
        (None, None) => _ = parts::remove_at(RESIZE, new.start),
    }
}

/// The part ends, and a new one begins under its name, in which the bytes that both have count as written.
fn resize_part(old: Buffer, new: Range<u64>) {
    let name = (model().name(Subject::Buffer(old.new.buffer))).map(str::to_owned);
    let pool = model().buffers.pool_at(old.start);
    parts::remove(RESIZE, old.start, old.new.buffer);
    if new.is_empty() {
        let is_its_heap = |it: &Heap| it.is_pool && Some(&it.range) == pool.as_ref();
        let heap =
            (HEAPS.lock().iter()).find_map(|(&handle, it)| is_its_heap(it).then_some(handle));
        return pass_over(heap.unwrap_or(PROCESS_WIDE), old.start);
    }
    settle_doubts(&new);
    let add = |range| parts::add(RESIZE, pool.as_ref(), range);
    // A size that is refused leaves it as it was.
    add(new).or_else(|| add(old.range()));
    parts::mark_written(&old.range());
    name.inspect(|name| driver::name(Named::Buffer(old.start), name));
}

/// Takes an `nvtxMemRegionNameDesc_t`.
fn name(description: usize) {
    if let Some(part) = word(description, 1).and_then(|it| live_part(it as u64)) {
        let name = text::message(description + 4, description + 16);
        driver::name(Named::Buffer(part.start), &name);
    }
}
