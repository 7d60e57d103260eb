//! `.loc`, which ties instructions to lines of the source.
//!
//! A line inside a library tells its user little, so code that was inlined from one stands at the
//! line that called it.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::Translator;
use crate::ir::Lines;
use crate::module::TextNames;
use crate::parse::{LocDirective, Result, SourcePlace};

/// Whose a source file is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    User,
    Library,
    /// CUDA's own wrappers of instructions, whose lines are never worth showing.
    Compiler,
}

/// The state of a function's `.loc` directives.
#[derive(Default)]
pub(super) struct Locs {
    /// What the latest came to.
    pub current: Lines,
    /// The latest that was in the user's code.
    last_own: Option<SourcePlace>,
    /// For places in libraries, what each came to when it was last inlined.
    inlined: FxHashMap<SourcePlace, SourcePlace>,
    owners: FxHashMap<u32, Owner>,
}

impl Translator<'_> {
    pub(super) fn loc(&mut self) -> Result<()> {
        let LocDirective {
            place, inlined_at, ..
        } = self.cursor.loc()?;
        let own_file = *self.body.summary.file.get_or_insert(place.file);
        let Locs {
            current,
            last_own,
            inlined,
            owners,
        } = &mut self.locs;
        let owner = *owners
            .entry(place.file)
            .or_insert_with(|| self.input.owner(place.file, own_file));
        let mut lines = Lines {
            own: Some(place),
            library: None,
        };
        // With `-G` nothing says where code was inlined, but it follows the line that calls it.
        let caller = inlined_at
            .map(|it| inlined.get(&it).copied().unwrap_or(it))
            .or(*last_own);
        if let Some(caller) = caller.filter(|_| owner != Owner::User) {
            inlined.insert(place, caller);
            lines = lines.called_at(caller, owner);
        }
        if lines.own.is_some_and(|own| own.line > 0) {
            *current = lines;
            *last_own = Some(place).filter(|_| owner == Owner::User).or(*last_own);
        }
        Ok(())
    }
}

impl Lines {
    /// The lines of `owner`'s code, where the user's line `caller` runs it.
    pub fn called_at(self, caller: SourcePlace, owner: Owner) -> Self {
        let inner = self.own.filter(|it| owner == Owner::Library && it.line > 0);
        Self {
            own: Some(caller),
            library: self.library.or(inner),
        }
    }
}

impl TextNames {
    /// Whose `file` is, as seen from a function in `user_file`.
    pub fn owner(&self, file: u32, user_file: u32) -> Owner {
        match (self.files.get(&file), self.files.get(&user_file)) {
            (Some(path), _) if is_cuda_header(path) => Owner::Compiler,
            (Some(path), Some(user)) if is_library(Path::new(path), Path::new(user)) => {
                Owner::Library
            }
            _ => Owner::User,
        }
    }
}

/// Whether `path` parts from the way to the `user`'s file, and then leads into some package.
fn is_library(path: &Path, user: &Path) -> bool {
    const PACKAGES: [&str; 13] = [
        "site-packages",
        "dist-packages",
        "registry",
        "third_party",
        "third-party",
        "3rdparty",
        "vendor",
        "external",
        "_deps",
        "cub",
        "thrust",
        "cutlass",
        "cute",
    ];
    let shared = path.iter().zip(user).take_while(|(a, b)| a == b).count();
    // A project's own `include` lies beside the directory of its sources, or beside one above that.
    let mut rest = path.iter().skip(shared).enumerate();
    rest.any(|(depth, name)| {
        name == "include" && depth > 0 || PACKAGES.iter().any(|it| name == *it)
    })
}

/// Whether a source file comes with CUDA.
fn is_cuda_header(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let builtin = [
        "cuda_fp",
        "cuda_bf16",
        "cuda_pipeline",
        "cuda_awbarrier",
        "device_atomic_functions",
        "device_functions",
        "__nv_",
        "__clang_cuda",
    ];
    let is_of_an_architecture = (name.strip_prefix("sm_"))
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    (is_of_an_architecture || builtin.iter().any(|prefix| name.starts_with(prefix)))
        && (name.ends_with(".h") || name.ends_with(".hpp"))
        || [
            "/cooperative_groups",
            "/include/crt/",
            "/cuda/std/",
            "/cuda/__",
        ]
        .iter()
        .any(|part| path.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_of_an_architecture_has_its_number() {
        assert!(is_cuda_header("/cuda/include/sm_30_intrinsics.hpp"));
        assert!(!is_cuda_header("/p/src/sm_utils.h"));
    }

    #[test]
    fn a_projects_own_headers_are_no_library() {
        let is = |path, user| is_library(Path::new(path), Path::new(user));
        for own in [
            "/p/src/k.cu",
            "/p/src/util.cuh",
            "/p/include/p/util.cuh",
            "util.cuh",
        ] {
            assert!(!is(own, "/p/src/k.cu"), "{own}");
        }
        for other in [
            "/usr/include/x.h",
            "/p/third_party/x.h",
            "/p/x/include/x.h",
            "cub/x.cuh",
        ] {
            assert!(is(other, "/p/src/k.cu"), "{other}");
        }
        assert!(!is(
            "/usr/include/cub/block/a.cuh",
            "/usr/include/cub/device/b.cuh"
        ));
    }
}
