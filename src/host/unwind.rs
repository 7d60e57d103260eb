//! Collects the return addresses on this thread's stack, fast enough for every driver call.
//!
//! A general unwinder interprets `.eh_frame` anew for each frame, at about a microsecond apiece.
//! Driver calls come from the same few places, so on x86-64 the outcome for each address is kept,
//! and a frame then costs one table lookup and two loads.

/// Fills `out` with return addresses, innermost first, and gives their number.
pub fn return_addresses(out: &mut [usize]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(count) = cached::walk(out) {
        return count;
    }
    general(out)
}

fn general(out: &mut [usize]) -> usize {
    // SAFETY: `out` has room for that many addresses.
    unsafe { libc::backtrace(out.as_mut_ptr().cast(), out.len() as i32) as usize }
}

#[cfg(target_arch = "x86_64")]
mod cached {
    use std::cell::RefCell;

    use addr2line::gimli::{
        self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule,
        UnwindContext, UnwindSection, X86_64,
    };
    use rustc_hash::FxHashMap;

    use crate::host::objects::Object;
    use crate::host::peek::live_stack;

    /// How to get from a frame to its caller's.
    #[derive(Clone, Copy)]
    struct Rule {
        /// Whether the frame's end is reckoned from `rbp`, rather than from `rsp`.
        from_rbp: bool,
        offset: i32,
        /// Where the caller's `rbp` was saved, from the frame's end; 0 if it is untouched.
        saved_rbp: i16,
    }

    thread_local! {
        /// `None` marks the outermost frame, and any that we cannot step out of.
        static RULES: RefCell<FxHashMap<usize, Option<Rule>>> = RefCell::default();
    }

    #[inline(never)]
    pub fn walk(out: &mut [usize]) -> Option<usize> {
        let (mut pc, mut rsp, mut rbp): (usize, usize, usize);
        // SAFETY: this only copies registers.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") rsp, out("rdx") rbp,
                options(nomem, nostack, preserves_flags),
            );
        }
        let stack = live_stack(rsp)?;
        let load = |address: usize| {
            let inside = stack.start <= address && address <= stack.end - size_of::<usize>();
            // SAFETY: the address is in the live part of this thread's stack.
            inside.then(|| unsafe { (address as *const usize).read_unaligned() })
        };
        let mut step = |rules: &mut FxHashMap<_, _>| {
            let rule: Rule = (*rules.entry(pc).or_insert_with(|| rule_at(pc - 1)))?;
            rsp = if rule.from_rbp { rbp } else { rsp }.checked_add_signed(rule.offset as isize)?;
            if rule.saved_rbp != 0 {
                rbp = load(rsp.checked_add_signed(rule.saved_rbp.into())?)?;
            }
            pc = load(rsp.checked_sub(size_of::<usize>())?).filter(|&pc| pc != 0)?;
            Some(pc)
        };
        let walked = RULES.try_with(|rules| {
            let mut rules = rules.try_borrow_mut().ok()?;
            let filled = out
                .iter_mut()
                .map_while(|slot| step(&mut rules).map(|pc| *slot = pc));
            Some(filled.count())
        });
        walked.ok()?
    }

    #[cold]
    fn rule_at(address: usize) -> Option<Rule> {
        let object = Object::holding(address)?;
        let bytes_from = |start: usize| {
            let length = object.segment_end(start)? - start;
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

    #[inline(never)]
    fn both_walks_below(depth: usize) -> [Vec<usize>; 2] {
        // An over-aligned local makes the frame's size vary, so that it is reckoned from `rbp`.
        #[repr(align(256))]
        struct Aligned(#[allow(dead_code)] u8);
        black_box(&Aligned(0));
        if depth > 0 {
            return black_box(both_walks_below(depth - 1));
        }
        [super::return_addresses, super::general].map(|walk| {
            let mut addresses = vec![0; 256];
            let count = walk(&mut addresses);
            addresses.truncate(count);
            addresses
        })
    }

    #[test]
    fn agrees_with_the_general_unwinder() {
        for _cold_then_cached in 0..2 {
            let [ours, theirs] = both_walks_below(20);
            let shared = ours.iter().rev().zip(theirs.iter().rev());
            assert!(
                shared.take_while(|(a, b)| a == b).count() > 20,
                "{ours:x?}\n{theirs:x?}"
            );
        }
    }
}
