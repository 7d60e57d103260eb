//! Collects the return addresses on this thread's stack, fast enough for every driver call.
//!
//! A general unwinder interprets `.eh_frame` anew for each frame, at about a microsecond apiece.
//! Driver calls come from the same few places, so on x86-64 the outcome for each address is kept,
//! and a frame then costs one table lookup and two loads. A whole walk is kept too, as the words of
//! the stack that decided it: while those are the same, so is its result.

#[cfg(target_arch = "x86_64")]
pub use cached::{Start, Walker};
#[cfg(not(target_arch = "x86_64"))]
pub use plain::{Start, Walker};

/// How far up a stack we look for the user's own code.
const MAX_DEPTH: usize = 96;

/// Gives `name` the return addresses, innermost first.
fn general<T>(name: impl FnOnce(&[usize]) -> T) -> T {
    let mut addresses = [0_usize; MAX_DEPTH];
    // SAFETY: the array has room for that many addresses.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr().cast(), MAX_DEPTH as i32) };
    name(&addresses[..count as usize])
}

#[cfg(not(target_arch = "x86_64"))]
mod plain {
    #[derive(Clone, Copy)]
    pub struct Start;

    impl Start {
        pub fn here() -> Self {
            Self
        }
    }

    pub struct Walker<T>(std::marker::PhantomData<T>);

    impl<T> Walker<T> {
        pub fn new() -> Self {
            Self(std::marker::PhantomData)
        }

        pub fn walk(&mut self, _: Start, name: impl FnOnce(&[usize]) -> T) -> T {
            super::general(name)
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod cached {
    use std::collections::VecDeque;
    use std::marker::PhantomData;
    use std::ops::Range;

    use addr2line::gimli::{
        self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule,
        UnwindContext, UnwindSection, X86_64,
    };
    use rustc_hash::FxHashMap;

    use super::MAX_DEPTH;
    use crate::host::objects::Object;
    use crate::host::peek::live_stack;

    /// For how many starts walks are kept, and how many for each.
    const STARTS: usize = 512;
    const TRAILS: usize = 16;

    /// How to get from a frame to its caller's.
    #[derive(Clone, Copy)]
    struct Rule {
        /// Whether the frame's end is reckoned from `rbp`, rather than from `rsp`.
        from_rbp: bool,
        offset: i32,
        /// Where the caller's `rbp` was saved, from the frame's end; 0 if it is untouched.
        saved_rbp: i16,
    }

    /// The registers of the frame that a walk starts in. That has to last as long as the walk.
    #[derive(Clone, Copy)]
    pub struct Start {
        pc: usize,
        rsp: usize,
        rbp: usize,
    }

    impl Start {
        /// The caller's frame.
        #[inline(always)]
        pub fn here() -> Self {
            let (pc, rsp, rbp);
            // SAFETY: this only copies registers.
            unsafe {
                std::arch::asm!(
                    "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                    out("rax") pc, out("rcx") rsp, out("rdx") rbp,
                    options(nomem, nostack, preserves_flags),
                );
            }
            Self { pc, rsp, rbp }
        }
    }

    /// All that one walk depended on, beyond where it started.
    #[derive(Default)]
    struct Trail {
        rbp: Option<usize>,
        /// Addresses in the stack, innermost first, with what they held.
        words: Vec<(usize, usize)>,
    }

    /// Walks the stack of one thread.
    pub struct Walker<T> {
        /// `None` marks the outermost frame, and any that we cannot step out of.
        rules: FxHashMap<usize, Option<Rule>>,
        /// By the start's `pc` and `rsp`, newest first.
        trails: FxHashMap<(usize, usize), VecDeque<(Trail, T)>>,
        stays_on_its_thread: PhantomData<*const ()>,
    }

    impl<T: Copy> Walker<T> {
        pub fn new() -> Self {
            Self {
                rules: FxHashMap::default(),
                trails: FxHashMap::default(),
                stays_on_its_thread: PhantomData,
            }
        }

        /// What `name` makes of the return addresses, innermost first, or made of them before.
        #[inline]
        pub fn walk(&mut self, start: Start, name: impl FnOnce(&[usize]) -> T) -> T {
            let is_unchanged = |&(address, word): &(usize, usize)| {
                // SAFETY: a walk from this `rsp` found the address in this thread's live stack.
                word == unsafe { (address as *const usize).read_unaligned() }
            };
            let fits = |(trail, _): &&(Trail, T)| {
                trail.rbp.is_none_or(|rbp| rbp == start.rbp) && trail.words.iter().all(is_unchanged)
            };
            let trails = self.trails.get(&(start.pc, start.rsp));
            match trails.and_then(|trails| trails.iter().find(fits)) {
                Some(&(_, known)) => known,
                None => self.walk_anew(start, name),
            }
        }

        #[inline(never)]
        fn walk_anew(&mut self, start: Start, name: impl FnOnce(&[usize]) -> T) -> T {
            let Some(stack) = live_stack(start.rsp) else {
                return super::general(name);
            };
            if self.trails.len() == STARTS {
                self.trails.clear();
            }
            let trails = self.trails.entry((start.pc, start.rsp)).or_default();
            let oldest = (trails.len() == TRAILS)
                .then(|| trails.pop_back())
                .flatten();
            let mut words = oldest.map(|(trail, _)| trail.words).unwrap_or_default();
            words.clear();
            let mut cursor = Cursor {
                frame: start,
                rbp_from: None,
                stack,
                trail: Trail { rbp: None, words },
            };
            let mut addresses = [0; MAX_DEPTH];
            let step = |slot: &mut usize| cursor.step(&mut self.rules).map(|pc| *slot = pc);
            let count = addresses.iter_mut().map_while(step).count();
            let named = name(&addresses[..count]);
            trails.push_front((cursor.trail, named));
            named
        }
    }

    /// A walk that is under way.
    struct Cursor {
        frame: Start,
        /// Where the frame's `rbp` was loaded from, unless it is still the start's.
        rbp_from: Option<usize>,
        stack: Range<usize>,
        trail: Trail,
    }

    impl Cursor {
        fn load(&self, address: usize) -> Option<usize> {
            let inside =
                (self.stack.start..=self.stack.end - size_of::<usize>()).contains(&address);
            // SAFETY: the address is in the live part of this thread's stack.
            inside.then(|| unsafe { (address as *const usize).read_unaligned() })
        }

        /// Goes to the caller's frame, and gives the return address.
        fn step(&mut self, rules: &mut FxHashMap<usize, Option<Rule>>) -> Option<usize> {
            let Start { pc, rsp, mut rbp } = self.frame;
            let rule = (*rules.entry(pc).or_insert_with(|| rule_at(pc - 1)))?;
            // Where `rbp` is no frame pointer, it holds anything, and must not count.
            match self.rbp_from {
                _ if !rule.from_rbp => {}
                Some(address) => self.trail.words.push((address, rbp)),
                None => self.trail.rbp = Some(rbp),
            }
            let base = if rule.from_rbp { rbp } else { rsp };
            let rsp = base.checked_add_signed(rule.offset as isize)?;
            if rule.saved_rbp != 0 {
                let address = rsp.checked_add_signed(rule.saved_rbp.into())?;
                (rbp, self.rbp_from) = (self.load(address)?, Some(address));
            }
            let address = rsp.checked_sub(size_of::<usize>())?;
            let pc = self.load(address)?;
            self.trail.words.push((address, pc));
            self.frame = Start { pc, rsp, rbp };
            (pc != 0).then_some(pc)
        }
    }

    #[cold]
    fn rule_at(address: usize) -> Option<Rule> {
        let object = Object::holding(address)?;
        let bytes_from = |start: usize| {
            let length = object.segment_at(start)?.end - start;
            // SAFETY: the range is in a loaded segment of an object whose code is on our stack.
            Some(unsafe { std::slice::from_raw_parts(start as *const u8, length) })
        };
        let index_at = object.segment(libc::PT_GNU_EH_FRAME)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
        let index = EhFrameHdr::new(bytes_from(index_at)?, LittleEndian)
            .parse(&bases, 8)
            .ok()?;
        let frames_at = index.eh_frame_ptr().direct().ok()?;
        let frames = EhFrame::new(bytes_from(frames_at as usize)?, LittleEndian);
        let bases = bases.set_eh_frame(frames_at);

        let mut context = UnwindContext::new();
        let row = index.table()?.unwind_info_for_address(
            &frames,
            &bases,
            &mut context,
            address as u64,
            EhFrame::cie_from_offset,
        );
        let row = row.ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
            return None;
        };
        let saved_at = |register: gimli::Register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => i16::try_from(offset).ok(),
            _ => None,
        };
        let usual =
            [X86_64::RSP, X86_64::RBP].contains(&register) && saved_at(X86_64::RA) == Some(-8);
        usual.then_some(Rule {
            from_rbp: register == X86_64::RBP,
            offset: offset.try_into().ok()?,
            saved_rbp: saved_at(X86_64::RBP).unwrap_or(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::{Start, Walker};

    type Addresses = &'static [usize];

    /// Each bit of `path` picks one of two call sites in a frame, so all paths are equally deep.
    #[inline(never)]
    fn both_walks_below(walker: &mut Walker<Addresses>, path: u32) -> [Addresses; 2] {
        // An over-aligned local makes the frame's size vary, so that it is reckoned from `rbp`.
        #[repr(align(256))]
        struct Aligned(#[allow(dead_code)] u8);
        black_box(&Aligned(0));
        let keep = |addresses: &[usize]| &*addresses.to_vec().leak();
        match path {
            1 => [walker.walk(Start::here(), keep), super::general(keep)],
            _ if path % 2 == 1 => black_box((both_walks_below(walker, path / 2), 1_u8)).0,
            _ => black_box((both_walks_below(walker, path / 2), [2_u64; 2])).0,
        }
    }

    #[test]
    fn agrees_with_the_general_unwinder() {
        const DEPTH: usize = 20;
        let mut walker = Walker::new();
        for turns in [0, 0, 1, 1 << 10, 1, 0, 1 << 10] {
            let [ours, theirs] = both_walks_below(&mut walker, 1 << DEPTH | turns);
            let shared = ours.iter().rev().zip(theirs.iter().rev());
            assert!(
                shared.take_while(|(a, b)| a == b).count() > DEPTH,
                "{ours:x?}\n{theirs:x?}"
            );
        }
    }
}
