//! Makes shared libraries that hold no code: a name, other libraries to load, and symbols that
//! stand for addresses in this process.
//!
//! The dynamic loader matches a `dlopen` by name against the SONAMEs already loaded before it
//! looks at the disk, so such a library takes the place of a real one.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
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

/// A library with no code.
pub struct Alias<'a> {
    /// The name that it answers to.
    pub soname: &'a str,
    /// The libraries in which any other symbol is looked up, in order.
    pub needed: &'a [&'a OsStr],
    /// Functions, with their addresses in this process. Those at 0 are not its own: the loader looks
    /// them up, in order, before it lets anybody have the library.
    pub symbols: &'a [(&'a str, usize)],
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
        // SAFETY: the name is NUL-terminated, and a descriptor that comes back is ours alone.
        let mut file = unsafe {
            match libc::memfd_create(c"ocannl-debug".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => std::fs::File::from_raw_fd(descriptor),
            }
        };
        file.write_all(&self.to_elf()?)?;
        // A debugger opens this path too, and would take `/proc/self` for its own. The link gives
        // our number as /proc knows it, which in a PID namespace may not be `getpid`'s.
        let process = std::fs::read_link("/proc/self")?;
        let path = format!("/proc/{}/fd/{}", process.display(), file.as_raw_fd());
        // SAFETY: the library has no initializer, and the caller chose the ones that it needs.
        let library = unsafe { Library::open(Some(&path), RTLD_LAZY | RTLD_LOCAL) };
        library.map_err(io::Error::other)?.into_raw();
        // The loader knows the library by its path, so the descriptor's number must stay taken.
        let _ = file.into_raw_fd();
        Ok(())
    }

    fn write<'w>(&'w self, mut writer: Writer<'w>) -> object::write::Result<()> {
        writer.reserve_file_header();
        writer.reserve_program_headers(3);

        let soname = writer.add_dynamic_string(self.soname.as_bytes());
        let needed = self.needed.iter();
        let needed: Vec<_> = needed
            .map(|n| writer.add_dynamic_string(n.as_bytes()))
            .collect();
        writer.reserve_null_dynamic_symbol_index();
        for _ in self.symbols {
            writer.reserve_dynamic_symbol_index();
        }
        let count = writer.dynamic_symbol_count();
        let symbol_table = writer.reserve_dynsym();
        let strings = writer.reserve_dynstr()?;
        // The symbols' names follow the writer's own strings. It would hash and sort them to share
        // suffixes, which takes longer than all the rest of loading the library.
        let names_length = self
            .symbols
            .iter()
            .map(|(name, _)| name.len() as u64 + 1)
            .sum();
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
        // A program that links NVRTC asks for a version with the library's own name, and the
        // loader complains if the library with that name defines none.
        let versions = self
            .symbols
            .is_empty()
            .then(|| (writer.reserve_gnu_versym(), writer.reserve_gnu_verdef(2, 2)));
        if let Some((of_symbols, definitions)) = versions {
            tags.extend([
                (elf::DT_VERSYM, of_symbols),
                (elf::DT_VERDEF, definitions),
                (elf::DT_VERDEFNUM, 2),
            ]);
        }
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
        tags.push((elf::DT_NULL, 0));
        let dynamic = writer.reserve_dynamic(1 + needed.len() + tags.len());
        let end = writer.reserved_len();

        // Debuggers and valgrind complain about a library that has no section headers.
        writer.reserve_null_section_index();
        writer.reserve_dynsym_section_index();
        writer.reserve_dynstr_section_index();
        let strings_name = writer.add_section_name(b".dynstr");
        writer.reserve_hash_section_index();
        if versions.is_some() {
            writer.reserve_gnu_versym_section_index();
            writer.reserve_gnu_verdef_section_index();
        }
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
        for (p_type, range, p_align) in [
            (elf::PT_LOAD, 0..end, PAGE),
            (elf::PT_DYNAMIC, dynamic..end, 8),
            (elf::PT_GNU_STACK, 0..0, 16),
        ] {
            writer.write_program_header(&ProgramHeader {
                p_type,
                p_flags: elf::PF_R | elf::PF_W,
                p_offset: range.start,
                p_vaddr: range.start,
                p_paddr: range.start,
                p_filesz: range.end - range.start,
                p_memsz: range.end - range.start,
                p_align,
            });
        }

        writer.write_null_dynamic_symbol();
        let mut st_name = writer.dynstr_len();
        for &(name, address) in self.symbols {
            writer.write_dynamic_symbol(&Sym {
                section: None,
                st_name,
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
                st_other: Default::default(),
                st_shndx: if address == 0 {
                    elf::SHN_UNDEF
                } else {
                    elf::SHN_ABS
                },
                st_value: address as u64,
                st_size: 0,
            });
            st_name += name.len() as u32 + 1;
        }
        writer.write_dynstr();
        for (name, _) in self.symbols {
            writer.write(name.as_bytes());
            writer.write(&[0]);
        }
        writer.write_hash(count, count, |index| {
            let (name, _) = self.symbols[index.checked_sub(1)? as usize];
            Some(elf::hash(name.as_bytes()))
        });
        if versions.is_some() {
            writer.write_null_gnu_versym();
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
        }
        for (r_sym, _) in imports {
            let r_type = if MACHINE == elf::EM_AARCH64 {
                elf::R_AARCH64_GLOB_DAT
            } else {
                elf::R_X86_64_GLOB_DAT
            };
            writer.write_align_relocation();
            // What is found goes into the padding of the file's header.
            writer.write_relocation(
                true,
                &object::write::elf::Rel {
                    r_offset: 8,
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
        if let Some((of_symbols, definitions)) = versions {
            writer.write_gnu_versym_section_header(of_symbols);
            writer.write_gnu_verdef_section_header(definitions);
        }
        writer.write_dynamic_section_header(dynamic);
        writer.write_shstrtab_section_header();
        Ok(())
    }
}
