//! `.loc`, which ties instructions to lines of the source.

use super::Translator;
use crate::ir::SourcePlace;
use crate::parse::{Kind, Result};

impl Translator<'_> {
    pub(super) fn loc(&mut self) -> Result<()> {
        let mut place = self.source_place()?;
        while self.cursor.eat(b',') {
            if self
                .cursor
                .expect_kind(Kind::Name, "`function_name` or `inlined_at`")?
                .text
                != "inlined_at"
            {
                self.cursor.advance();
                self.cursor.displacement()?;
                continue;
            }
            let caller = self.source_place()?;
            if self
                .input
                .files
                .get(&place.file)
                .is_some_and(|path| is_cuda_header(path))
            {
                let caller = self.inlined.get(&caller).copied().unwrap_or(caller);
                self.inlined
                    .insert(std::mem::replace(&mut place, caller), caller);
            }
        }
        // Line 0 marks code that belongs to no line in particular.
        if place.line > 0 {
            self.source = Some(place);
        }
        Ok(())
    }

    fn source_place(&mut self) -> Result<SourcePlace> {
        let file = self.cursor.literal_u32("a file number")?;
        let line = self.cursor.literal_u32("a line")?;
        Ok(SourcePlace {
            file,
            line,
            column: self.cursor.literal_u32("a column")?,
        })
    }
}

/// Whether a source file comes with CUDA, so that a line in it tells the user little.
fn is_cuda_header(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let builtin = [
        "cuda_fp",
        "cuda_bf16",
        "cuda_pipeline",
        "cuda_awbarrier",
        "sm_",
        "device_atomic_functions",
        "device_functions",
        "__nv_",
        "__clang_cuda",
    ];
    builtin.iter().any(|prefix| name.starts_with(prefix))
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
