//! The text of a call site.

use std::sync::Once;

use ocannl_debug_core::logging::{self, Detail, Level};
use ocannl_debug_sys::host::{Frame, Stack};

/// A call site, in as much detail as the user wants.
pub fn site(stack: &Stack) -> String {
    const NO_LINES: &str = "ocannl-debug: hint: call sites are function names, as the program has \
        no debug information. For files and lines, set `debug = \"line-tables-only\"` in its cargo \
        profile, or compile C and C++ with `-g`.";
    static FIRST: Once = Once::new();
    let Some(frame) = stack.site() else {
        return stack.to_string();
    };
    FIRST.call_once(|| {
        if frame.line.is_none() {
            logging::report(Level::INFO, NO_LINES);
        }
    });
    text(frame)
}

/// The same, and for a site in a header also the line outside headers that led there. A header mostly has a
/// wrapper that all of a program's buffers go through, so its line tells none of them apart.
pub fn site_and_caller(stack: &Stack) -> String {
    const HEADERS: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".cuh"];
    let is_in_header = |frame: &Frame| {
        let file = &frame.line.as_ref()?.file;
        Some(HEADERS.iter().any(|it| file.ends_with(it)))
    };
    let caller = stack
        .site()
        .filter(|it| is_in_header(it) == Some(true))
        .and_then(|site| {
            let mut outwards = stack
                .short()
                .into_iter()
                .skip_while(|it| !std::ptr::eq(*it, site));
            outwards.find(|it| is_in_header(it) == Some(false))
        });
    match caller {
        Some(caller) => format!("{} (called from {})", site(stack), text(caller)),
        None => site(stack),
    }
}

fn text(frame: &Frame) -> String {
    match (logging::options().detail, &frame.line) {
        (detail, None) => detail.function(&frame.function).to_string(),
        (Detail::Short, _) => format!("{frame}"),
        (Detail::Long, _) => format!("{frame:#}"),
    }
}
