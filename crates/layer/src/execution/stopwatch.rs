//! Counts the time for which the process runs, and leaves out a stop in a debugger.

use std::time::{Duration, Instant};

/// Between two readings, no more than this counts beyond the time that the process computed.
const LONGEST_IDLE: Duration = Duration::from_secs(1);
/// The processor time is read no more often than this, since reading it visits every thread.
const SHORT: Duration = Duration::from_millis(20);

/// It has to be read about every second while the process is idle.
pub struct Stopwatch {
    last: Instant,
    /// The processor time at `last`, unless that is the start.
    computed: Option<Duration>,
    total: Duration,
}

impl Stopwatch {
    /// Starts at zero.
    pub fn start() -> Self {
        Self {
            last: Instant::now(),
            computed: None,
            total: Duration::ZERO,
        }
    }

    /// The time so far.
    pub fn read(&mut self) -> Duration {
        let passed = self.last.elapsed();
        if passed < SHORT {
            return self.total + passed;
        }
        let now = processor_time();
        let computed = now.saturating_sub(self.computed.replace(now).unwrap_or(now));
        self.last += passed;
        self.total += passed.min(computed + LONGEST_IDLE);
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
