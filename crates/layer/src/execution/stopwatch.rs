//! Counts the time for which the process runs, and leaves out a stop in a debugger.

use std::time::{Duration, Instant};

/// Between two readings, no more than this counts beyond the time that the process computed.
const LONGEST_IDLE: Duration = Duration::from_secs(1);

/// It has to be read about every second while the process is idle.
pub struct Stopwatch {
    last: Instant,
    computed: Duration,
    total: Duration,
}

impl Stopwatch {
    /// Starts at zero.
    pub fn start() -> Self {
        Self {
            last: Instant::now(),
            computed: processor_time(),
            total: Duration::ZERO,
        }
    }

    /// The time so far.
    pub fn read(&mut self) -> Duration {
        let before = std::mem::replace(self, Self::start());
        let computed = self.computed.saturating_sub(before.computed);
        self.total = before.total + (self.last - before.last).min(computed + LONGEST_IDLE);
        self.total
    }
}

fn processor_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live value.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
