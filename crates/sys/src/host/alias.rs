//! Makes shared libraries that do no work: a name, other libraries to load, symbols that stand for
//! addresses in this process, and stubs.
//!
//! The dynamic loader matches a `dlopen` by name against the SONAMEs already loaded before it
//! looks at the disk, so such a library takes the place of a real one.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Verdef, Writer};
use object::{Endianness, elf};

const MACHINE: elf::Machine = if cfg!(target_arch = "aarch64") {
    elf::EM_AARCH64
} else {
    elf::EM_X86_64
};
/// The largest page size of the processors that we run on.
const PAGE: u64 = 0x10000;

/// The size of each function, all of which are for x86-64.
const SLOT: usize = 16;
/// `mov eax, 34; ret`, which is the error of a stub in both the driver and the runtime.
const STUB: [u8; 6] = [0xb8, 34, 0, 0, 0, 0xc3];
/// Where the loader puts the address of what it has looked up: in the padding of the file's header.
const LOOKED_UP: u64 = 8;

/// A library that does no work.
#[derive(Default)]
pub struct Alias<'a> {
    /// The name that it answers to.
    pub soname: &'a str,
    /// The libraries in which any other symbol is looked up, in order.
    pub needed: &'a [&'a OsStr],
    /// Functions, with their addresses in this process. Those at 0 are not its own: the loader looks
    /// them up, in order, before it lets anybody have the library.
    pub symbols: &'a [(&'a str, usize)],
    /// Functions that only return an error, for a linker. A library with these calls the last function
    /// that it looks up, when it is loaded.
    pub stubs: &'a [&'a str],
}

impl Alias<'_> {
    /// The library as an ELF file.
    pub fn to_elf(&self) -> io::Result<Vec<u8>> {
        let mut file = Vec::new();
        self.write(Writer::new(Endianness::Little, true, &mut file))
            .map_err(io::Error::other)?;
        Ok(file)
    }

    /// Loads it for good, without touching the disk.
    pub fn load(&self) -> io::Result<()> {
        let mut file = super::memory_file(c"ocannl-debug")?;
        file.write_all(&self.to_elf()?)?;
        // A debugger opens this path too, and would take `/proc/self` for its own. The link gives
        // our number as /proc knows it, which in a PID namespace may not be `getpid`'s.
        let process = std::fs::read_link("/proc/self")?;
        let path = format!("/proc/{}/fd/{}", process.display(), file.as_raw_fd());
        // SAFETY: the caller chose what the library needs and calls.
        let library = unsafe { Library::open(Some(&path), RTLD_LAZY | RTLD_LOCAL) };
        library.map_err(io::Error::other)?.into_raw();
        // The loader knows the library by its path, so the descriptor's number must stay taken.
        let _ = file.into_raw_fd();
        Ok(())
    }

    /// The stubs, and after them the initializer, for code that starts at `address`.
    fn code(&self, address: u64) -> Vec<u8> {
        let mut stub = [0xcc; SLOT];
        stub[..STUB.len()].copy_from_slice(&STUB);
        let mut code = stub.repeat(self.stubs.len());
        // `push rax; call [rip + distance]; pop rax; ret`
        let distance = LOOKED_UP.wrapping_sub(address + code.len() as u64 + 7) as i32;
        code.extend(
            [
                &[0x50, 0xff, 0x15],
                &distance.to_le_bytes()[..],
                &[0x58, 0xc3],
            ]
            .concat(),
        );
        code
    }

    fn write<'w>(&'w self, mut writer: Writer<'w>) -> object::write::Result<()> {
        let has_code = !self.stubs.is_empty();
        let names = self.symbols.iter().map(|(name, _)| name).chain(self.stubs);
        let names: Vec<&str> = names.copied().collect();
        writer.reserve_file_header();
        writer.reserve_program_headers(3 + u32::from(has_code));
        let code_size = self.code(0).len() as u64;
        let code = writer.reserve(code_size, SLOT as u64);

        let soname = writer.add_dynamic_string(self.soname.as_bytes());
        let needed = self.needed.iter();
        let needed: Vec<_> = needed
            .map(|n| writer.add_dynamic_string(n.as_bytes()))
            .collect();
        writer.reserve_null_dynamic_symbol_index();
        for _ in &names {
            writer.reserve_dynamic_symbol_index();
        }
        let count = writer.dynamic_symbol_count();
        let symbol_table = writer.reserve_dynsym();
        let strings = writer.reserve_dynstr()?;
        // The symbols' names follow the writer's own strings. It would hash and sort them to share
        // suffixes, which takes longer than all the rest of loading the library.
        let names_length = names.iter().map(|name| name.len() as u64 + 1).sum();
        writer.reserve(names_length, 1);
        let strings_length = u64::from(writer.dynstr_len()) + names_length;
        let hash_table = writer.reserve_hash(count, count);
        let mut tags = vec![
            (elf::DT_HASH, hash_table),
            (elf::DT_SYMTAB, symbol_table),
            (elf::DT_SYMENT, size_of::<elf::Sym64<Endianness>>() as u64),
            (elf::DT_STRTAB, strings),
            (elf::DT_STRSZ, strings_length),
        ];
        // A program that links NVRTC or the runtime asks for a version with the library's own name, and the
        // loader complains if the library with that name defines none.
        let (of_symbols, definitions) =
            (writer.reserve_gnu_versym(), writer.reserve_gnu_verdef(2, 2));
        tags.extend([
            (elf::DT_VERSYM, of_symbols),
            (elf::DT_VERDEF, definitions),
            (elf::DT_VERDEFNUM, 2),
        ]);
        let imports = (1..)
            .zip(self.symbols)
            .filter(|(_, (_, address))| *address == 0);
        if let count @ 1.. = imports.clone().count() {
            let size = size_of::<elf::Rela64<Endianness>>() as u64;
            tags.extend([
                (elf::DT_RELA, writer.reserve_relocations(count, true)),
                (elf::DT_RELASZ, count as u64 * size),
                (elf::DT_RELAENT, size),
            ]);
        }
        // The code is mapped a second time, well beyond the rest, where it can be run and not written.
        let code_address = writer.reserved_len().next_multiple_of(PAGE) + PAGE + code;
        let function = |index: usize| code_address + (index * SLOT) as u64;
        let is_filled = has_code && imports.clone().next().is_some();
        if is_filled {
            tags.push((elf::DT_INIT, function(self.stubs.len())));
        }
        tags.push((elf::DT_NULL, 0));
        let dynamic = writer.reserve_dynamic(1 + needed.len() + tags.len());
        let end = writer.reserved_len();

        // Debuggers and valgrind complain about a library that has no section headers.
        writer.reserve_null_section_index();
        let text = has_code.then(|| {
            (
                writer.reserve_section_index(),
                writer.add_section_name(b".text"),
            )
        });
        writer.reserve_dynsym_section_index();
        writer.reserve_dynstr_section_index();
        let strings_name = writer.add_section_name(b".dynstr");
        writer.reserve_hash_section_index();
        writer.reserve_gnu_versym_section_index();
        writer.reserve_gnu_verdef_section_index();
        writer.reserve_dynamic_section_index();
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();

        writer.write_file_header(&FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: elf::ET_DYN,
            e_machine: MACHINE,
            e_entry: 0,
            e_flags: Default::default(),
        })?;
        writer.write_align_program_headers();
        // Without `PT_GNU_STACK`, the loader would make every stack executable.
        let segments = [
            Some((elf::PT_LOAD, 0..end, 0, elf::PF_W, PAGE)),
            has_code.then_some((
                elf::PT_LOAD,
                code..code + code_size,
                code_address,
                elf::PF_X,
                PAGE,
            )),
            Some((elf::PT_DYNAMIC, dynamic..end, dynamic, elf::PF_W, 8)),
            Some((elf::PT_GNU_STACK, 0..0, 0, elf::PF_W, 16)),
        ];
        for (p_type, range, address, flag, p_align) in segments.into_iter().flatten() {
            writer.write_program_header(&ProgramHeader {
                p_type,
                p_flags: elf::PF_R | flag,
                p_offset: range.start,
                p_vaddr: address,
                p_paddr: address,
                p_filesz: range.end - range.start,
                p_memsz: range.end - range.start,
                p_align,
            });
        }

        writer.pad_until(code);
        writer.write(&self.code(code_address));
        writer.write_null_dynamic_symbol();
        let mut st_name = writer.dynstr_len();
        let given = self
            .symbols
            .iter()
            .map(|&(_, address)| (None, address as u64));
        let own = (0..self.stubs.len()).map(|index| (text.map(|it| it.0.0), function(index)));
        for (name, (section, address)) in names.iter().zip(given.chain(own)) {
            writer.write_dynamic_symbol(&Sym {
                section,
                st_name,
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
                st_other: Default::default(),
                st_shndx: if address == 0 {
                    elf::SHN_UNDEF
                } else {
                    elf::SHN_ABS
                },
                st_value: address,
                st_size: section.map_or(0, |_| SLOT as u64),
            });
            st_name += name.len() as u32 + 1;
        }
        writer.write_dynstr();
        for name in &names {
            writer.write(name.as_bytes());
            writer.write(&[0]);
        }
        writer.write_hash(count, count, |index| {
            Some(elf::hash(names[index.checked_sub(1)? as usize].as_bytes()))
        });
        writer.write_null_gnu_versym();
        // A linker reads a library that is filled when another library needs it, and insists on that version.
        for index in 0..names.len() {
            let has_version = is_filled && index >= self.symbols.len();
            writer.write_gnu_versym(elf::VersionIndex(1 + u16::from(has_version)).into());
        }
        writer.write_align_gnu_verdef();
        for (index, flags) in [(1, elf::VER_FLG_BASE), (2, Default::default())] {
            writer.write_gnu_verdef(&Verdef {
                version: elf::VER_DEF_CURRENT,
                flags,
                index: elf::VersionIndex(index),
                aux_count: 1,
                name: writer.dynamic_string_offset(Some(soname)),
                hash: elf::hash(self.soname.as_bytes()),
            });
        }
        for (r_sym, _) in imports {
            let r_type = if MACHINE == elf::EM_AARCH64 {
                elf::R_AARCH64_GLOB_DAT
            } else {
                elf::R_X86_64_GLOB_DAT
            };
            writer.write_align_relocation();
            writer.write_relocation(
                true,
                &object::write::elf::Rel {
                    r_offset: LOOKED_UP,
                    r_sym,
                    r_type,
                    r_addend: 0,
                },
            );
        }
        writer.write_align_dynamic();
        writer.write_dynamic_string(elf::DT_SONAME, soname)?;
        for name in needed {
            writer.write_dynamic_string(elf::DT_NEEDED, name)?;
        }
        for (tag, value) in tags {
            writer.write_dynamic(tag, value)?;
        }

        writer.write_shstrtab();
        writer.write_null_section_header();
        if let Some((_, name)) = text {
            writer.write_section_header(&SectionHeader {
                sh_name: writer.section_name_offset(Some(name)),
                sh_type: elf::SHT_PROGBITS,
                sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
                sh_addr: code_address,
                sh_offset: code,
                sh_size: code_size,
                sh_addralign: SLOT as u64,
                ..SectionHeader::default()
            });
        }
        writer.write_dynsym_section_header(symbol_table, 1);
        writer.write_section_header(&SectionHeader {
            sh_name: writer.section_name_offset(Some(strings_name)),
            sh_type: elf::SHT_STRTAB,
            sh_flags: elf::SHF_ALLOC,
            sh_addr: strings,
            sh_offset: strings,
            sh_size: strings_length,
            sh_addralign: 1,
            ..SectionHeader::default()
        });
        writer.write_hash_section_header(hash_table);
        writer.write_gnu_versym_section_header(of_symbols);
        writer.write_gnu_verdef_section_header(definitions);
        writer.write_dynamic_section_header(dynamic);
        writer.write_shstrtab_section_header();
        Ok(())
    }
}
