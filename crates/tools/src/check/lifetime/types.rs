//! A kernel that uses a buffer as another type than `tensor::declare` gave it.

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::tensor::element_of;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{Certainty, PointerUse};
use ocannl_debug_trace::op::Element;

use super::CHECK;
use crate::check::findings::words;
use crate::check::{Draft, Severity};

/// Whether code that computes with `used` may be meant for `declared`.
fn fits(used: Element, declared: Element) -> bool {
    match (used.is_float(), declared.is_float()) {
        // Bytes are the type of raw memory.
        _ if declared.size() == 1 => true,
        (true, true) => used == declared,
        (true, false) => false,
        // Narrow numbers are handled several at a time.
        (false, true) => used.size() > declared.size(),
        (false, false) => {
            used.size() >= declared.size() && (used.size(), declared.size()) != (8, 4)
        }
    }
}

/// These are warnings, as a kernel's types are inferred from what it computes.
pub fn mismatches(cause: &Cause) -> Vec<Draft> {
    let Some(usage) = cause
        .kernel
        .as_ref()
        .filter(|_| model().has_layouts())
        .and_then(|it| it.usage())
    else {
        return Vec::new();
    };
    let mismatch = |pointer: &PointerUse| {
        let used = element_of(pointer.element?)
            .filter(|_| pointer.reads.max(pointer.writes) == Certainty::Surely)?;
        let buffer = model()
            .buffers
            .holding(cause.pointer_at(pointer.offset)?)?
            .new
            .buffer;
        let declared = model()
            .layout(buffer)
            .filter(|it| !fits(used, it.element))?
            .clone();
        let (doer, name) = (words::doer(cause), words::buffer(buffer));
        let used = match used.is_float() {
            true => used.to_string(),
            false => format!("{}-bit integers", 8 * used.size()),
        };
        let draft = Draft::new(
            CHECK,
            format!("type {}", pointer.offset),
            format!("{doer} uses {name} as {used}, but it was declared as {declared}"),
        );
        Some(
            draft
                .severity(Severity::Warning)
                .note(words::in_argument(pointer.param)),
        )
    };
    usage.pointers.iter().filter_map(mismatch).collect()
}
