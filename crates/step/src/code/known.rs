//! Keeps what has been read of each loaded module.
//!
//! A library's module may have hundreds of kernels and megabytes of DWARF, which they all share.

use std::sync::{Arc, LazyLock, Weak};

use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::{Kernel, Module, Program};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Code, Texts};

/// By the address of each module.
#[derive(Default)]
struct Known(FxHashMap<usize, Entry>);

#[derive(Default)]
struct Entry {
    /// It keeps any other module from getting this one's address.
    module: Weak<Module>,
    texts: Texts,
    /// By the kernel's index, and the addresses of the module's globals.
    kernels: FxHashMap<(usize, Vec<u64>), Arc<Code>>,
}

impl Known {
    /// There is none for a kernel that cannot run.
    fn code(&mut self, program: &Program, kernel: &Kernel) -> Option<Arc<Code>> {
        // The code of each kernel holds its module, which is unloaded once nothing else does.
        self.0
            .retain(|_, it| it.module.strong_count() > it.kernels.len());
        let (module, listing) = (program.module(), program.listing(kernel.id).ok()?);
        let entry = self.0.entry(Arc::as_ptr(module) as usize).or_default();
        entry.module = Arc::downgrade(module);
        let key = (kernel.id.index(), program.addresses().to_vec());
        let read = || Arc::new(Code::new(module, kernel, listing, &mut entry.texts));
        Some(entry.kernels.entry(key).or_insert_with(read).clone())
    }
}

impl Code {
    /// That of an execution's kernel, unless it cannot run.
    pub fn of(run: &Execution<'_>) -> Option<Arc<Self>> {
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        KNOWN.lock().code(run.program, run.kernel())
    }
}

/// Reads all that a debugger would of each kernel of a PTX text, and gives the number of their operations.
pub fn read_all_debug_info(ptx: &str) -> usize {
    let Ok(module) = Module::parse(ptx).map(Arc::new) else {
        return 0;
    };
    let program = Program::new(module.clone(), vec![0; module.globals().len()]);
    let mut known = Known::default();
    let codes = (module.kernels().iter()).filter_map(|it| known.code(program.for_stepping(), it));
    codes.map(|it| it.ops.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load() -> Program {
        let ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry a() { ret; }\n.entry b() { ret; }";
        Program::new(Module::parse(ptx).unwrap().into(), Vec::new())
    }

    #[test]
    fn a_module_is_read_once_for_all_its_kernels_and_forgotten_when_it_is_unloaded() {
        let mut known = Known::default();
        let mut code = |program: &Program, index: usize| {
            let kernel = &program.module().kernels()[index];
            known.code(program.for_stepping(), kernel).unwrap()
        };
        let (first, second) = (load(), load());
        let [a, b, again] = [0, 1, 0].map(|it| code(&first, it));
        assert!(Arc::ptr_eq(&a, &again) && Arc::ptr_eq(&a.texts[&0], &b.texts[&0]));
        assert!(!Arc::ptr_eq(&a.texts[&0], &code(&second, 0).texts[&0]));
        let module = Arc::downgrade(first.module());
        drop((first, a, b, again));
        code(&second, 0);
        assert_eq!(module.strong_count(), 0);
    }
}
