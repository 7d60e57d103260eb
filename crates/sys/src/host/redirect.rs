//! Makes the functions of a loaded file jump to others, by writing over their first bytes.

use std::io;

use object::read::elf::{SectionHeader, Sym};
use object::{SectionIndex, elf};
use rustc_hash::FxHashMap;

use super::objects::Object;
use crate::elf::Elf;

/// `mov rax, imm64; jmp rax`. That register holds no argument.
const FAR_JUMP: usize = 12;
/// `jmp rel32`.
const NEAR_JUMP: usize = 5;

pub(super) fn far_jump(target: usize) -> Vec<u8> {
    [&[0x48, 0xb8], &target.to_le_bytes()[..], &[0xff, 0xe0]].concat()
}

/// A function in this process.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    /// Where it starts.
    pub address: usize,
    size: usize,
}

impl Symbol {
    /// Whether a jump fits in it.
    pub fn has_room(self) -> bool {
        self.size >= NEAR_JUMP
    }
}

/// The functions whose names are wanted, hidden ones too, if the file defines the function `witness`.
pub fn functions(
    object: &Object,
    witness: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Option<FxHashMap<String, Symbol>> {
    let look = |&Elf {
                    bytes,
                    endian,
                    ref sections,
                }: &Elf<'_>,
                kind| {
        let table = sections.symbols(endian, bytes, kind).ok()?;
        let names = Some(table.string_section()).filter(|it| *it != SectionIndex(0))?;
        // Nearly every file ends here, long before all of its symbols could be read.
        let names = sections.section(names).ok()?.data(endian, bytes).ok()?;
        memchr::memmem::find(names, witness.as_bytes())?;
        let defined = table
            .iter()
            .filter(|it| it.st_type() == elf::STT_FUNC && !it.is_undefined(endian));
        let named = defined.filter_map(|symbol| {
            let name = str::from_utf8(symbol.name(endian, table.strings()).ok()?).ok()?;
            let address = object.bias.wrapping_add(symbol.st_value(endian) as usize);
            let size = symbol.st_size(endian) as usize;
            is_wanted(name).then(|| (name.to_owned(), Symbol { address, size }))
        });
        Some(FxHashMap::from_iter(named)).filter(|all| all.contains_key(witness))
    };
    object.in_file(|file| look(&file, elf::SHT_DYNSYM).or_else(|| look(&file, elf::SHT_SYMTAB)))
}

/// Has each function jump to the address beside it.
///
/// One that is too short for that jumps into the longest, whose own code never runs again.
///
/// # Safety
/// They are in one file, each address is that of a function with the same signature, and no thread is in
/// any of them.
pub unsafe fn apply(jumps: &[(Symbol, usize)]) -> io::Result<()> {
    if !cfg!(target_arch = "x86_64") {
        return Err(io::Error::other("that is only done on x86-64"));
    }
    let symbols = || jumps.iter().map(|(symbol, _)| symbol);
    let Some(longest) = symbols().max_by_key(|it| it.size) else {
        return Ok(());
    };
    let mut spare = (1..longest.size / FAR_JUMP).map(|index| longest.address + index * FAR_JUMP);
    let mut patches: Vec<(usize, Vec<u8>)> = Vec::new();
    for &(Symbol { mut address, size }, target) in jumps {
        if size < FAR_JUMP {
            let next = spare.next().filter(|_| size >= NEAR_JUMP);
            let next = next.ok_or_else(|| io::Error::other("a function is too short"))?;
            let distance = next.wrapping_sub(address + NEAR_JUMP) as i32;
            patches.push((address, [&[0xe9], &distance.to_le_bytes()[..]].concat()));
            address = next;
        }
        patches.push((address, far_jump(target)));
    }

    const PAGE: usize = 4096;
    let start = symbols().map(|it| it.address).min().unwrap_or(0) / PAGE * PAGE;
    let end = symbols().map(|it| it.address + it.size).max().unwrap_or(0);
    // The pages stay executable, as they may hold other code that is running.
    let protect = |more| {
        // SAFETY: they are pages of code, which loses nothing.
        match unsafe {
            libc::mprotect(
                start as _,
                end - start,
                libc::PROT_READ | libc::PROT_EXEC | more,
            )
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    protect(libc::PROT_WRITE)?;
    for (address, bytes) in patches {
        // SAFETY: each patch lies within one of the functions, which nobody is running.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as _, bytes.len()) };
    }
    protect(0)
}
