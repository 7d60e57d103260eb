//! The settings in force, for the observers that ask launch by launch.

use std::sync::{Arc, LazyLock};

use arc_swap::{ArcSwap, Guard};
use ocannl_debug_core::config::Settings;
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_core::logging;

use crate::driver::model::Kernel;
use crate::work::launch_counts;

static CURRENT: LazyLock<ArcSwap<Settings>> = LazyLock::new(ArcSwap::default);

/// Puts `settings` in force.
pub fn set(settings: Arc<Settings>) {
    CURRENT.store(settings);
}

/// The top level, which is for all that is not a launch.
pub fn current() -> Guard<Arc<Settings>> {
    CURRENT.load()
}

/// What applies to a kernel's launches, or with no kernel to other work.
pub fn of(kernel: Option<&Kernel>) -> Arc<Settings> {
    kernel.map_or_else(
        || CURRENT.load_full(),
        |it| current().for_kernel(it.names()),
    )
}

/// The same for a kernel that is known only by its symbol.
pub fn of_symbol(symbol: &str) -> Arc<Settings> {
    let all = CURRENT.load_full();
    if all.kernel_tables().is_empty() {
        return all;
    }
    let name = &ocannl_debug_sys::host::demangle(symbol);
    all.for_kernel(KernelName { name, symbol })
}

/// Warns of each kernel's table that no launch came under. Call it at exit.
pub fn warn_of_unmatched_tables() {
    let launched = launch_counts();
    for (glob, origin) in current().kernel_tables() {
        if launched.iter().any(|it| glob.picks(it.kernel())) {
            continue;
        }
        // A glob is compared with as much of each name as it spells out.
        let (stem, rest) = glob
            .as_str()
            .split_at(glob.as_str().trim_end_matches('*').len());
        let cut = |name: &str| match rest {
            "" => name.to_owned(),
            _ => name
                .chars()
                .take(stem.chars().count())
                .chain(rest.chars())
                .collect(),
        };
        let names = launched.iter().map(|it| cut(it.kernel().bare()));
        let hint = logging::suggestion(glob.as_str(), "::", &names.collect());
        logging::warn(format_args!(
            "the table for `{glob}` ({origin}) matched no kernel that was launched{hint}"
        ));
    }
}
