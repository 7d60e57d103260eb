//! The `suppress` key: which findings to hide.

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::glob::{Glob, KernelName, split_list};
use ocannl_debug_layer::source;

use super::Draft;

/// Each rule is a check, a kernel or a file; or a check, a colon, and a kernel or a file.
pub fn hides(settings: &Settings, draft: &Draft) -> bool {
    let terms = settings.suppress.as_deref().unwrap_or_default();
    let mut rules = terms.iter().flat_map(|term| split_list(term));
    let is_check = |word: &str| word.trim().eq_ignore_ascii_case(draft.finding.check);
    rules.any(|rule| match rule.split_once(':') {
        Some((check, rest)) if is_check(check) && !rest.starts_with(':') => {
            names(rest.trim(), draft)
        }
        _ => is_check(rule) || names(rule, draft),
    })
}

/// Whether a glob matches the kernel, its source line, or the program's.
fn names(
    glob: &str,
    Draft {
        finding,
        symbol,
        library_line,
        ..
    }: &Draft,
) -> bool {
    let glob = Glob::new(glob.strip_prefix("./").unwrap_or(glob));
    let is_kernel = |name: &str| glob.picks(KernelName { name, symbol });
    // A path matches from any directory on, with or without its line.
    let is_place = |place: &str| {
        let starts = place.match_indices('/').map(|(slash, _)| slash + 1);
        let mut tails = [0].into_iter().chain(starts).map(|start| &place[start..]);
        tails.any(|tail| glob.matches(tail) || glob.matches(before(tail, ':')))
    };
    // A source that we named still answers to what NVRTC would have called it.
    let unnamed = (finding.file.as_deref().and_then(source::named_by_us))
        .map(|_| format!("{}:{}", source::UNNAMED, finding.line.unwrap_or(0)));
    finding.kernel.as_deref().is_some_and(is_kernel)
        || unnamed.as_deref().is_some_and(is_place)
        || finding.place().as_deref().is_some_and(is_place)
        || library_line.as_deref().is_some_and(is_place)
        || finding.call_site.as_deref().is_some_and(is_place)
}

fn before(text: &str, separator: char) -> &str {
    text.split_once(separator).map_or(text, |(start, _)| start)
}
