//! The text of a call site.

use std::sync::Once;

use ocannl_debug_core::logging::{self, Detail, Level};
use ocannl_debug_sys::host::Stack;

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
    match (logging::options().detail, &frame.line) {
        (detail, None) => detail.function(&frame.function).to_string(),
        (Detail::Short, _) => format!("{frame}"),
        (Detail::Long, _) => format!("{frame:#}"),
    }
}
