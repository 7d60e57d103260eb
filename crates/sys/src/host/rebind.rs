//! Has the callers of a library's functions call others, and leaves the library's own code as it is.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::FileExt;

use object::Endianness;
use object::elf::{self, Sym64};
use object::read::elf::{SectionHeader, Sym};
use rustc_hash::FxHashMap;

use super::objects::Object;
use super::peek;
use crate::elf::Elf;

/// Replaces the first address of each pair with the second: in the library's table of symbols, for whoever
/// looks one up from now on, and in each other file that the loader has bound to it already.
///
/// # Safety
/// Each pair is of functions with one signature, and no thread is calling the first.
pub unsafe fn apply(library: &Object, pairs: Vec<(usize, usize)>) -> io::Result<()> {
    let all = Object::all();
    let others = all.iter().filter(|it| it.bias != library.bias);
    change(library, others, pairs)
}

/// The same, and also for the library's own calls.
///
/// # Safety
/// As for [`apply`].
pub unsafe fn apply_within(library: &Object, pairs: Vec<(usize, usize)>) -> io::Result<()> {
    change(library, Object::all().iter(), pairs)
}

fn change<'a>(
    library: &'a Object,
    callers: impl Iterator<Item = &'a Object>,
    pairs: Vec<(usize, usize)>,
) -> io::Result<()> {
    // Two names for one function cannot be told apart, so they stay.
    let is_single =
        |it: &&(usize, usize)| pairs.iter().filter(|other| other.0 == it.0).count() == 1;
    let targets: FxHashMap<usize, usize> = pairs.iter().filter(is_single).copied().collect();
    // This writes to pages that are read-only, as both kinds of table are.
    let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
    for (object, is_library) in callers.map(|it| (it, false)).chain([(library, true)]) {
        let found = object.in_file(|file| changes(object, file, is_library, &targets));
        for (address, word) in found.unwrap_or_default() {
            memory.write_all_at(&word.to_ne_bytes(), address as u64)?;
        }
    }
    Ok(())
}

/// The words of one file to write, each with its address.
fn changes(
    object: &Object,
    Elf {
        bytes,
        endian,
        sections,
    }: Elf<'_>,
    is_library: bool,
    targets: &FxHashMap<usize, usize>,
) -> Option<Vec<(usize, usize)>> {
    let loaded = |address: u64| object.bias.wrapping_add(address as usize);
    if is_library {
        let symbols = sections.symbols(endian, bytes, elf::SHT_DYNSYM).ok()?;
        let table = loaded(sections.section(symbols.section()).ok()?.sh_addr(endian));
        let change = |(index, symbol): (usize, &Sym64<Endianness>)| {
            let target = targets.get(&loaded(symbol.st_value(endian)))?;
            let field =
                index * size_of_val(symbol) + std::mem::offset_of!(Sym64<Endianness>, st_value);
            Some((table + field, target.wrapping_sub(object.bias)))
        };
        return Some(symbols.iter().enumerate().filter_map(change).collect());
    }
    let lists = sections
        .iter()
        .filter_map(|it| it.rela(endian, bytes).ok()?);
    let by_symbol = lists
        .flat_map(|(list, _)| list)
        .filter(|it| it.r_sym(endian, false) != 0);
    let reader = peek::Reader::default();
    let slots = by_symbol.map(|it| loaded(it.r_offset.get(endian)));
    Some(
        slots
            .filter_map(|slot| Some((slot, *targets.get(&reader.word(slot)?)?)))
            .collect(),
    )
}
