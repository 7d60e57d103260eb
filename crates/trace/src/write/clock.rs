//! The run's clock: the processor's counter, scaled by one multiplication.

pub struct Clock {
    counter: quanta::Clock,
    origin: u64,
    /// The nanoseconds in 2³² ticks.
    scale: u64,
}

impl Clock {
    /// A clock that reads zero now.
    pub fn start() -> Self {
        let counter = quanta::Clock::new();
        Self {
            scale: counter.delta_as_nanos(0, 1 << 32),
            origin: counter.raw(),
            counter,
        }
    }

    /// Nanoseconds since the start.
    #[inline(always)]
    pub fn now(&self) -> u64 {
        let ticks = self.ticks().saturating_sub(self.origin);
        ((u128::from(ticks) * u128::from(self.scale)) >> 32) as u64
    }

    /// What `quanta` reads, without the call. It scales the time stamp counter and nothing else.
    #[inline(always)]
    fn ticks(&self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.scale != 1 << 32 {
            // SAFETY: `quanta` has found the instruction usable.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        self.counter.raw()
    }
}
