//! Numbers the launches of each kernel, from 1.
//!
//! Kernels of one name share their numbers, whichever module they are in. A launch counts when the
//! program asks for it to run, by itself or as part of a graph, and even if the driver refuses it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_core::glob::KernelName;
use parking_lot::Mutex;

/// Each name's counter, with the first symbol that had the name.
static COUNTERS: Mutex<BTreeMap<String, (String, LaunchCounter)>> = Mutex::new(BTreeMap::new());

/// Counts the launches of the kernels of one name.
#[derive(Clone, Default)]
pub struct LaunchCounter(Arc<AtomicU64>);

impl LaunchCounter {
    /// The counter of a kernel's name.
    pub fn of(kernel: KernelName<'_>) -> Self {
        let mut counters = COUNTERS.lock();
        let first = || (kernel.symbol.into(), Self::default());
        counters
            .entry(kernel.name.into())
            .or_insert_with(first)
            .1
            .clone()
    }

    /// Counts a launch, and gives its number.
    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Relaxed) + 1
    }
}

/// How often a kernel has been launched.
pub struct LaunchCount {
    /// Its name in its source.
    pub name: String,
    symbol: String,
    /// The number of its latest launch.
    pub launches: u64,
}

impl LaunchCount {
    /// What the kernel is called.
    pub fn kernel(&self) -> KernelName<'_> {
        KernelName {
            name: &self.name,
            symbol: &self.symbol,
        }
    }
}

/// Every kernel that has been launched, by name.
pub fn launch_counts() -> Vec<LaunchCount> {
    let counters = COUNTERS.lock();
    let counts = counters
        .iter()
        .map(|(name, (symbol, counter))| LaunchCount {
            name: name.clone(),
            symbol: symbol.clone(),
            launches: counter.0.load(Relaxed),
        });
    counts.filter(|count| count.launches > 0).collect()
}
