//! One of VS Code's JSON files, edited so that its comments, order and spacing stay as they were.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue as Json, CstNode, CstObject, CstRootNode};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A file's path and its new contents.
pub(super) struct Change {
    pub path: PathBuf,
    before: Option<String>,
    after: String,
}

impl Change {
    /// Reads `path`, and works out its new contents from the old, if there are any.
    pub(super) fn plan(
        path: PathBuf,
        edit: impl FnOnce(Option<&str>) -> Result<String, String>,
    ) -> Result<Self, String> {
        let before = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| format!("cannot read {}: {error}", path.display()))?),
        };
        let after = edit(before.as_deref())
            .map_err(|why| format!("{}: {why}; no file was changed", path.display()))?;
        Ok(Self {
            path,
            before,
            after,
        })
    }

    /// Plans an edit of the object at the top of a JSON file with comments.
    pub(super) fn of_json(
        path: PathBuf,
        edit: impl FnOnce(&Object) -> Result<(), String>,
    ) -> Result<Self, String> {
        Self::plan(path, |before| {
            let before = before.unwrap_or_default();
            let text = before.trim_start_matches(BYTE_ORDER_MARK);
            let root = CstRootNode::parse(text, &ParseOptions::default())
                .map_err(|error| error.to_string())?;
            edit(&Object(
                root.object_value_or_create().ok_or("expected an object")?,
            ))?;
            Ok(format!("{}{root}", &before[..before.len() - text.len()]))
        })
    }

    /// Writes the file if it differs, and says in a word what happened to it.
    pub(super) fn apply(&self) -> io::Result<&'static str> {
        match &self.before {
            Some(before) if *before == self.after => Ok("unchanged"),
            Some(_) => replace(&self.path, &self.after).map(|()| "updated"),
            None => fs::write(&self.path, &self.after).map(|()| "created"),
        }
    }
}

/// Replaces the file whole, so that a full disk cannot cost the user their own entries.
fn replace(path: &Path, contents: &str) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(contents.as_bytes())?;
    file.as_file()
        .set_permissions(fs::metadata(&path)?.permissions())?;
    file.persist(path)?;
    Ok(())
}

/// An object that is only ever added to.
pub(super) struct Object(CstObject);

impl Object {
    /// Sets a property, unless it is set.
    pub(super) fn offer(&self, key: &str, value: impl Into<Json>) {
        if self.0.get(key).is_none() {
            self.0.append(key, value.into());
        }
    }

    pub(super) fn object(&self, key: &str) -> Result<Self, String> {
        self.0
            .object_value_or_create(key)
            .map(Self)
            .ok_or_else(|| format!("`{key}` is not an object"))
    }

    /// Appends to the array `key` each of `entries` whose name no element has in its `name_key`.
    pub(super) fn add_named(
        &self,
        key: &str,
        name_key: &str,
        entries: impl Iterator<Item = (String, Json)>,
    ) -> Result<(), String> {
        let array = self.array(key)?;
        let name_of = |element: &CstNode| text(&element.as_object()?.get(name_key)?.value()?);
        let taken: Vec<_> = array.elements().iter().filter_map(name_of).collect();
        for (_, entry) in entries.filter(|(name, _)| !taken.contains(name)) {
            array.append(entry);
        }
        Ok(())
    }

    /// Whether the array `key` holds `word`, in any case.
    pub(super) fn lists(&self, key: &str, word: &str) -> bool {
        let elements = self
            .0
            .array_value(key)
            .map(|array| array.elements())
            .unwrap_or_default();
        elements
            .iter()
            .filter_map(text)
            .any(|element| element.eq_ignore_ascii_case(word))
    }

    pub(super) fn array(&self, key: &str) -> Result<CstArray, String> {
        self.0
            .array_value_or_create(key)
            .ok_or_else(|| format!("`{key}` is not an array"))
    }
}

fn text(node: &CstNode) -> Option<String> {
    node.as_string_lit()?.decoded_value().ok()
}
