//! Settings from environment variables: ours, and those of the systems whose habits we keep.

use std::ffi::{OsStr, OsString};

use super::keys::Key;
use super::names::{Name, PREFIX};
use super::origin::Origin;
use super::raw::RawSetting;

/// Cargo sets this for a program that it runs.
pub(super) const PACKAGE_DIRECTORY: &str = "CARGO_MANIFEST_DIR";

/// Whether the variable is one that the resolver would look at.
pub(super) fn concerns_us(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| {
        has_prefix(name) || aliased(name).is_some() || name == PACKAGE_DIRECTORY
    })
}

/// The entries of our own variables, and those of the aliases.
pub(super) fn entries(env: &[(OsString, OsString)]) -> (Vec<RawSetting>, Vec<RawSetting>) {
    let (mut ours, mut aliases) = (Vec::new(), Vec::new());
    for (name, value) in env {
        let Some(name) = name.to_str() else { continue };
        let entry = || RawSetting::new(name, value, Origin::Variable(name.to_owned()));
        if let Some(key) = aliased(name) {
            aliases.push(RawSetting {
                name: Name::Key(key),
                ..entry()
            });
        } else if has_prefix(name) && !is_reserved(name) && !value.is_empty() {
            ours.push(entry());
        }
    }
    // The last of a layer wins, and `OCANNL_KEY` is to win over `ocannl_key`.
    ours.sort_by_key(|entry| entry.line.starts_with("OCANNL_"));
    (ours, aliases)
}

fn has_prefix(name: &str) -> bool {
    name.get(..PREFIX.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

fn aliased(name: &str) -> Option<Key> {
    Key::ALL
        .iter()
        .copied()
        .find(|key| key.spec().alias == Some(name))
}

/// Variables that are read at build time or by tools, and are not keys.
fn is_reserved(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name == "OCANNL_STATIC_LOG"
        || name.starts_with("OCANNL_LOG_LEVEL_")
        || name.starts_with("OCANNL_TOOL_")
}
