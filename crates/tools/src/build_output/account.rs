//! The `.cd` file: a short account of each kernel, as far as its PTX tells.

use std::fmt::Write;

use ocannl_debug_ptx::{Certainty, Kernel, Module, Param, PointerUse, Usage};
use ocannl_debug_sys::host::demangle;
use ocannl_debug_sys::image;

pub(super) fn of(module: &Module) -> String {
    let (major, minor) = module.version();
    let mut text = format!("PTX {major}.{minor} for {}\n", module.target());
    for global in module.globals() {
        let space = global.space.to_string();
        let (space, name) = (space.trim_start_matches('.'), demangle(&global.name));
        let _ = writeln!(
            text,
            "{space} {name}: {} bytes of {}",
            global.size,
            global.ty.name()
        );
    }
    for kernel in module.kernels() {
        text += &of_kernel(module, kernel);
    }
    text
}

/// Why there is nothing to say.
pub(super) fn of_unreadable(ptx: Option<&str>) -> String {
    match ptx.and_then(|ptx| Module::link(&image::units(ptx)).err()) {
        Some(error) => format!("The PTX could not be read: {error}\n"),
        None => "The module has no PTX.\n".to_owned(),
    }
}

fn of_kernel(module: &Module, kernel: &Kernel) -> String {
    let usage = Usage::of(module, kernel);
    let mut lines = Vec::new();
    let name = demangle(&kernel.name);
    if *name != *kernel.name {
        lines.push(format!("symbol {}", kernel.name));
    }
    for (index, param) in kernel.params.iter().enumerate() {
        let pointers: Vec<_> = usage.of_param(index).collect();
        match pointers[..] {
            [pointer] if param.size == 8 => {
                lines.push(format!("arg{index}: {}", of_pointer(pointer)))
            }
            _ => {
                lines.push(format!("arg{index}: {}", of_value(param)));
                let field = |pointer: &&PointerUse| {
                    format!(
                        "  at byte {}: {}",
                        pointer.offset - param.offset,
                        of_pointer(pointer)
                    )
                };
                lines.extend(pointers.iter().map(field));
            }
        }
    }
    lines.push(format!(
        "shared memory: {} bytes, and what a launch adds",
        kernel.shared_bytes
    ));
    lines.extend(
        (kernel.local_bytes > 0)
            .then(|| format!("local memory: {} bytes for each thread", kernel.local_bytes)),
    );
    lines.extend(
        kernel
            .max_threads
            .map(|threads| format!("at most {threads} threads in a block")),
    );
    lines.extend(
        kernel
            .required_block
            .map(|[x, y, z]| format!("blocks must be ({x},{y},{z})")),
    );
    lines.extend(usage.may_print.then(|| "may call printf".to_owned()));
    format!("\nkernel {name}\n  {}\n", lines.join("\n  "))
}

fn of_value(param: &Param) -> String {
    if param.size == param.ty.bytes() {
        param.ty.name().to_owned()
    } else {
        format!("{} bytes", param.size)
    }
}

fn of_pointer(pointer: &PointerUse) -> String {
    let written = if pointer.atomic {
        "written by atomics"
    } else {
        "written"
    };
    let uses = [(pointer.reads, "read"), (pointer.writes, written)]
        .into_iter()
        .filter_map(|(certainty, verb)| match certainty {
            Certainty::Never => None,
            Certainty::Possibly => Some(format!("perhaps {verb}")),
            Certainty::Surely => Some(verb.to_owned()),
        });
    let kind = pointer.element.map_or("pointer".to_owned(), |ty| {
        format!("pointer to {}", ty.name())
    });
    [kind]
        .into_iter()
        .chain(uses)
        .collect::<Vec<_>>()
        .join(", ")
}
