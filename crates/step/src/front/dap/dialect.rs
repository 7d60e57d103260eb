//! How one client counts lines and spells paths, as its `initialize` request says.

use ocannl_debug_trace::file_url;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::Result;

#[derive(Clone, Copy, Default)]
pub struct Dialect {
    are_lines_from_0: bool,
    are_columns_from_0: bool,
    has_uris: bool,
    /// Whether it takes the types of values.
    pub has_types: bool,
}

impl Dialect {
    pub fn of(arguments: &Value) -> Result<Self> {
        let has_uris = match arguments["pathFormat"].as_str() {
            None | Some("path") => false,
            Some("uri") => true,
            Some(other) => {
                return Err(format!(
                    "`pathFormat` is `{other}`, and must be `path` or `uri`"
                ));
            }
        };
        Ok(Self {
            are_lines_from_0: arguments["linesStartAt1"] == false,
            are_columns_from_0: arguments["columnsStartAt1"] == false,
            has_uris,
            has_types: arguments["supportsVariableType"] == true,
        })
    }

    pub fn write_line(&self, line: u32) -> u32 {
        line.saturating_sub(self.are_lines_from_0.into())
    }

    pub fn read_line(&self, line: &Value) -> Option<u32> {
        let line = u32::try_from(line.as_u64()?).ok()?;
        line.checked_add(self.are_lines_from_0.into())
    }

    pub fn first_column(&self) -> u32 {
        (!self.are_columns_from_0).into()
    }

    pub fn write_path(&self, path: &str) -> String {
        match self.has_uris {
            true => file_url(path.as_ref()),
            false => path.into(),
        }
    }

    pub fn read_path(&self, given: &str) -> String {
        let starts = ["file://localhost", "file://", "file:"];
        match starts.iter().find_map(|it| given.strip_prefix(it)) {
            Some(path) if self.has_uris => percent_decode_str(path).decode_utf8_lossy().into(),
            _ => given.into(),
        }
    }
}
