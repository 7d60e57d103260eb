//! What to do about code that the cpu backend cannot run, by the library that has brought it.

use ocannl_debug_sys::host::Stack;

use crate::frameworks;

const ON_A_GPU: &str = "use `backend=cuda` on a machine with a GPU";

/// The whole message for a call from a library that cannot run on the cpu backend at all.
pub fn of_hopeless_library(stack: &Stack) -> Option<String> {
    let why = frameworks::on_stack(stack).find_map(|it| it.obstacle)?;
    Some(format!(
        "{why}. Its kernels cannot run on the cpu backend; {ON_A_GPU}, where its calls and its memory are logged"
    ))
}

/// For a kernel that this stack's library may have cached without what we need.
pub fn for_cache(stack: &Stack) -> Option<String> {
    let (name, place) = frameworks::on_stack(stack).find_map(|it| Some((it.name, it.cache?)))?;
    Some(format!(
        "{name} may have cached this kernel in a run without ocannl-debug; clear {place}, and it is compiled \
         again under `ocannl-debug run`"
    ))
}

/// The remedy for a module with no PTX, which this stack is loading.
pub fn for_machine_code(stack: &Stack) -> String {
    const BUILD: &str = "Build the kernels with PTX (`nvcc --ptx`, or `-gencode \
        arch=compute_80,code=compute_80`) or under `ocannl-debug run`";
    format!(
        "{}. Otherwise {ON_A_GPU}",
        for_cache(stack).as_deref().unwrap_or(BUILD)
    )
}
