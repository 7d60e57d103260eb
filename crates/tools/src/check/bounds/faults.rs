//! Words the faults of a kernel, whether or not any check is on.

use ocannl_debug_core::config::Check;
use ocannl_debug_cpu::status_of;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::execution::{Execution, ExecutionObserver, Mode};
use ocannl_debug_ptx::{BadAccess, FaultKind, Location, Outcome, Space};

use super::CHECK;
use super::extent::{Extent, is_host};
use crate::check::findings::words::{self, TO_DEVICE, Who, counted};
use crate::check::{Draft, scope};

/// A lower address is a null pointer, perhaps with an index added.
pub const NEAR_NULL: u64 = 1 << 24;

const OVERFLOW: &str = "that far is typical of a 32-bit index that overflowed or went below zero; \
    `checks=overflow` finds a product that does";

/// Reports the fault that ends a launch.
pub struct Faults;

impl ExecutionObserver for Faults {
    fn ended(&self, run: &Execution<'_>, outcome: &Outcome) {
        let Some(fault) = &outcome.fault else { return };
        if !(scope::covers(Check::Bounds, run) && bad_access(&fault.kind).is_some()) {
            let who = Who::of_fault(fault);
            report(
                run,
                &fault.kind,
                &fault.location,
                who,
                u64::from(fault.others) + 1,
            );
        }
    }
}

fn bad_access(kind: &FaultKind) -> Option<&BadAccess> {
    match kind {
        FaultKind::OutOfBounds(access)
        | FaultKind::Misaligned(access)
        | FaultKind::WrongSpace(access) => Some(access),
        _ => None,
    }
}

pub fn report(run: &Execution<'_>, kind: &FaultKind, location: &Location, who: Who, count: u64) {
    let (name, by) = (run.name(), who.among(count));
    let plain = |check, what: String| {
        Draft::new(check, "fault", format!("kernel `{name}` {what}")).note(format!("in {by}"))
    };
    let draft = match kind {
        // Whoever runs it on copies says that one is missing, or that the GPU's code is.
        FaultKind::OutOfBounds(access) if !run.is_real() && is_in_buffer(access) => return,
        FaultKind::BadCall { .. } | FaultKind::Unsupported(_)
            if matches!(run.mode, Mode::Shadow) =>
        {
            return;
        }
        FaultKind::OutOfBounds(access) => {
            overrun(run, access, Extent::around(run, access, location), &by)
        }
        FaultKind::Misaligned(access) => {
            let extent = Extent::around(run, access, location);
            let place = extent
                .as_ref()
                .map_or(format!("{} memory", access.space), |extent| {
                    extent.name.clone()
                });
            let message = format!(
                "kernel `{name}` {} a misaligned address in {place}",
                verb(access)
            );
            describe(
                Draft::new(CHECK, "misaligned", message),
                access,
                extent,
                &by,
            )
            .help(format!(
                "an access of {0} bytes needs an address that is a multiple of {0}",
                access.size
            ))
        }
        FaultKind::WrongSpace(_)
        | FaultKind::StackOverflow
        | FaultKind::BadCall { .. }
        | FaultKind::BadCondition { .. }
        | FaultKind::Texture(_) => plain(CHECK, kind.to_string()),
        &FaultKind::BadFree { address } => {
            let block = words::heap_block(run, address);
            let what = match &block {
                Some(it) if it.bytes.start == address => {
                    "freed a block from `malloc` a second time".into()
                }
                _ => kind.to_string(),
            };
            plain(CHECK, what).notes(block.as_ref().map(words::heap_history))
        }
        &FaultKind::Diverged { lanes, live } => {
            let absent =
                |lanes: u32, why| (lanes != 0).then(|| format!("lanes {lanes:#010x} {why}"));
            plain("barriers", kind.to_string())
                .notes(absent(live & !lanes, "wait elsewhere"))
                .notes(absent(!live, "have exited, or lie beyond the block's last thread"))
                .help("all 32 lanes must run the same `mma`, `wmma` or `ldmatrix`, so any condition around it must be the same for a whole warp")
        }
        FaultKind::Trap => plain("trap", kind.to_string()),
        FaultKind::Assert {
            message,
            file,
            line,
            function,
        } => plain("assert", format!("failed the assertion `{message}`"))
            .note(format!("in {function}, {file}:{line}")),
        FaultKind::Unsupported(_) => plain("unsupported", kind.to_string()).notes(
            (!run.is_real()).then(|| "a capture holds no textures, surfaces or heap".into()),
        ),
        // These two are worded by `barriers` and `hang`.
        FaultKind::Deadlock | FaultKind::Cancelled => return,
    };
    let status = run
        .is_real()
        .then(|| format!("the next synchronization returns {}", status_of(kind)));
    draft
        .notes(status)
        .count(count)
        .in_kernel(run, location, who)
        .report();
}

fn is_in_buffer(access: &BadAccess) -> bool {
    let buffer = model().buffers.holding(access.address).copied();
    let live = buffer.filter(|it| it.freed_at.is_none());
    matches!(access.space, Space::Global | Space::Const)
        && live.is_some_and(|it| access.address + u64::from(access.size) <= it.end())
}

/// Whether it is about 2^31 or 2^32 bytes or elements from `start`, either way.
fn is_overflow(access: &BadAccess, start: u64) -> bool {
    let distance = (access.address.wrapping_sub(start) as i64).unsigned_abs();
    let is_near = |limit: u64| distance.abs_diff(limit) <= limit / 16;
    [1, u64::from(access.size)]
        .into_iter()
        .any(|unit| is_near(unit << 31) || is_near(unit << 32))
}

fn verb(access: &BadAccess) -> &'static str {
    if access.write { "wrote" } else { "read" }
}

pub fn overrun(run: &Execution<'_>, access: &BadAccess, extent: Option<Extent>, by: &str) -> Draft {
    let (address, verb) = (access.address, verb(access));
    let end = address.wrapping_add(access.size.into());
    let (what, help) = match &extent {
        Some(Extent {
            name,
            range,
            is_freed,
            ..
        }) => {
            let what = if *is_freed {
                format!("{name} after it was freed")
            } else if (address.wrapping_sub(range.start) as i64) < 0 {
                format!("before the start of {name}")
            } else if end > range.end {
                format!("past the end of {name}")
            } else {
                format!("{name}, which is not accessible from its context at that point")
            };
            (what, is_overflow(access, range.start).then_some(OVERFLOW))
        }
        None if access.space == Space::Shared => ("outside its shared memory".into(), None),
        None if is_host(address) => ("an address of the host's".into(), Some(TO_DEVICE)),
        None if address < NEAR_NULL => ("through a null pointer".into(), None),
        None => {
            let help = "the address fits in 32 bits, so a pointer may have been kept in an `int`";
            let is_short = u32::try_from(address).is_ok() || i32::try_from(address as i64).is_ok();
            (
                "an address that is in no buffer".into(),
                is_short.then_some(help),
            )
        }
    };
    let draft = Draft::new(
        CHECK,
        verb,
        format!("kernel `{}` {verb} {what}", run.name()),
    );
    describe(draft, access, extent, by).maybe_help(help)
}

/// For an access to a pool that has no parts.
pub fn in_no_part(run: &Execution<'_>, access: &BadAccess, by: &str) -> Draft {
    let verb = verb(access);
    let message = format!(
        "kernel `{}` {verb} bytes of a pool that are in no declared part",
        run.name()
    );
    let whole = model().buffers.allocation(access.address).copied();
    let extent = whole.as_ref().map(Extent::of_buffer);
    describe(Draft::new(CHECK, verb, message), access, extent, by)
}

fn describe(draft: Draft, access: &BadAccess, extent: Option<Extent>, by: &str) -> Draft {
    let at = match &extent {
        Some(extent) => format!(
            "offset {}",
            access.address.wrapping_sub(extent.range.start) as i64
        ),
        None => format!("{:#x}", access.address),
    };
    let size = counted(access.size.into(), "byte");
    draft
        .note(format!("{size} at {at}, by {by}"))
        .notes(extent.map(|extent| extent.history))
}
