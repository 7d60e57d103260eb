//! Links from a call site to its source.

use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode, utf8_percent_encode};

use crate::store::catalog::Site;
use crate::{RunInfo, Style};

/// What would end a URL in HTML, Markdown or a terminal.
const DELIMITERS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'\'')
    .add(b'<')
    .add(b'>')
    .add(b'(')
    .add(b')')
    .add(b'\\')
    .add(b'`');
/// All that is not plain in a URL's path or query.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

/// `path` as a part of a URL.
pub fn encode(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED).to_string()
}

/// The URL of an absolute path.
pub fn file_url(path: &Path) -> String {
    format!("file://{}", encode(path))
}

impl Style {
    /// The URL of `site`: `hyperlink_prefix` and the path within the project, or else the file's
    /// place on this machine.
    pub fn link(&self, site: &Site, run: &RunInfo) -> Option<String> {
        let (path, directory) = (Path::new(&site.path), Path::new(&run.directory));
        if site.path.is_empty() {
            return None;
        }
        let project = directory
            .ancestors()
            .filter(|it| it.join("Cargo.toml").exists())
            .last();
        let within = path
            .strip_prefix(project.unwrap_or(directory))
            .unwrap_or(path);
        let Some(prefix) = self
            .hyperlink_prefix
            .as_ref()
            .filter(|_| within.is_relative())
        else {
            // The compiler's paths start at the workspace, which may lie above the working directory.
            let found = directory
                .ancestors()
                .map(|it| it.join(path))
                .find(|it| it.exists());
            return Some(format!(
                "{}#L{}",
                file_url(&found.unwrap_or_else(|| directory.join(path))),
                site.line
            ));
        };
        let prefix = utf8_percent_encode(prefix, DELIMITERS);
        let url = format!("{prefix}{}", encode(within));
        match url
            .split_once(':')
            .map(|(scheme, _)| scheme.to_ascii_lowercase())
            .as_deref()
        {
            // The prefix can come from a file in someone else's repository.
            Some("javascript" | "data" | "vbscript") => None,
            None | Some("http" | "https" | "file") => Some(format!("{url}#L{}", site.line)),
            Some(_editor) => Some(format!("{url}:{}", site.line)),
        }
    }
}
