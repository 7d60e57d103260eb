//! How a finding tells a hazard: both uses, and the wait that is missing.

use std::ops::Range;

use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_trace::op::BufferId;
use ocannl_debug_trace::op::GraphId;

use super::history::{Hazard, Kind, Use};
use crate::check::findings::words;
use crate::check::{Draft, Severity};

pub fn describe(work: &Use) -> String {
    let verb = match work.kind {
        Kind::Allocate => "allocates",
        Kind::Read => "reads",
        Kind::Write => "writes",
        Kind::Atomic => "atomically accesses",
        Kind::Free => "frees",
    };
    let graph = if work.node.is_some() {
        " in a graph"
    } else {
        ""
    };
    let (doer, stream) = (words::doer(work.doer()), words::stream(work.ticket.stream));
    format!(
        "{doer}{graph} {verb} it on {stream}, from {}",
        site(work.cause.stack)
    )
}

/// The declared part that has these offsets of a buffer, with its own offsets, or else the buffer.
fn innermost(id: BufferId, bytes: Option<Range<u64>>) -> (Option<Buffer>, Option<Range<u64>>) {
    let buffers = &model().buffers;
    let whole = buffers.get(id).copied();
    let part = whole.zip(bytes.clone()).and_then(|(whole, bytes)| {
        let part = *buffers.holding(whole.start + bytes.start)?;
        let shift = part.start.checked_sub(whole.start)?;
        Some((Some(part), Some(bytes.start - shift..bytes.end - shift)))
    });
    part.unwrap_or((whole, bytes))
}

pub fn report(
    Hazard {
        buffer,
        earlier,
        later,
        overlap,
    }: &Hazard,
    capture: Option<GraphId>,
) {
    let (known, overlap) = innermost(*buffer, overlap.clone());
    let (name, first, second) = (
        words::buffer(known.map_or(*buffer, |it| it.new.buffer)),
        words::stream(earlier.ticket.stream),
        words::stream(later.ticket.stream),
    );
    let participle = |work: &Use| match work.kind {
        Kind::Allocate => "allocated",
        Kind::Read => "read",
        Kind::Write | Kind::Atomic => "written",
        Kind::Free => "freed",
    };
    let message = format!(
        "{name} is {} on {first} and {} on {second}, with nothing to order them",
        participle(earlier),
        participle(later)
    );
    let (from, to) = (site(earlier.cause.stack), site(later.cause.stack));
    // The driver's documentation forbids it, though the memory is usually there in time.
    let severity = if earlier.kind == Kind::Allocate {
        Severity::Warning
    } else {
        Severity::Error
    };
    Draft::new("hazards", &from, message)
        .severity(severity)
        .notes([describe(earlier), describe(later)])
        .notes(
            overlap
                .as_ref()
                .map(|bytes| format!("both touch the bytes at offsets {bytes:?}")),
        )
        .notes(
            capture.map(|graph| {
                format!("both are captured in {graph}, whose branches run side by side")
            }),
        )
        .notes(known.as_ref().map(words::history))
        .help(format!(
            "record an event on {first} after {from}, and make {second} wait for it before {to}"
        ))
        .caused_by(later.doer())
        .caused_by(earlier.doer())
        .caused_by(&later.cause)
        .report();
}
