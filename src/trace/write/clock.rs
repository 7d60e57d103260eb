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
        let ticks = self.counter.raw().saturating_sub(self.origin);
        ((u128::from(ticks) * u128::from(self.scale)) >> 32) as u64
    }
}
