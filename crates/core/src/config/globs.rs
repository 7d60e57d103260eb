//! The value of a key that picks kernels or scopes by name.

use std::ops::Deref;

use serde_json::Value as Json;

use super::value::{Invalid, Shape, Value};
use crate::glob::{Glob, KernelName, split_list};

/// Names in which `*` and `?` are wildcards. None is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Globs(Vec<String>, Vec<Glob>);

impl Globs {
    /// Whether any of them [picks](Glob::picks) the kernel.
    #[doc(hidden)]
    pub fn pick(&self, kernel: KernelName<'_>) -> bool {
        self.1.iter().any(|glob| glob.picks(kernel))
    }
}

impl Deref for Globs {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl Value for Globs {
    const SHAPE: Shape = Shape::Table;

    fn parse(text: &str) -> Result<Self, Invalid> {
        let entries = split_list(text);
        let (texts, globs) = entries.map(|it| (it.to_owned(), Glob::new(it))).unzip();
        Ok(Self(texts, globs))
    }

    fn expected() -> String {
        "names or globs joined by commas, such as `saxpy,gemm_*`".to_owned()
    }

    fn to_json(&self) -> Json {
        self.join(",").into()
    }
}
