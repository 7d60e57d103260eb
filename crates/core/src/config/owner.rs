//! Tells a config file that someone else may have planted in a shared directory.

use std::fs::Metadata;
use std::path::Path;

/// Whether the file is another user's, in a directory that is sticky and world-writable.
#[cfg(unix)]
pub(super) fn is_a_strangers(path: &Path, metadata: &Metadata) -> bool {
    // SAFETY: `geteuid` has no preconditions and cannot fail.
    is_a_strangers_to(unsafe { libc::geteuid() }, path, metadata)
}

#[cfg(unix)]
fn is_a_strangers_to(user: u32, path: &Path, metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    const SHARED: u32 = 0o1002;
    let directory = || {
        path.parent()
            .and_then(|directory| directory.metadata().ok())
    };
    metadata.uid() != user
        && directory().is_some_and(|directory| directory.mode() & SHARED == SHARED)
}

#[cfg(not(unix))]
pub(super) fn is_a_strangers(_: &Path, _: &Metadata) -> bool {
    false
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use super::*;

    #[test]
    fn the_owner_matters_only_in_a_sticky_world_writable_directory() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ocannl_config");
        fs::write(&path, "").unwrap();
        let metadata = path.metadata().unwrap();
        for (mode, is_shared) in [(0o1777, true), (0o777, false), (0o1775, false)] {
            fs::set_permissions(directory.path(), fs::Permissions::from_mode(mode)).unwrap();
            assert!(!is_a_strangers(&path, &metadata));
            assert_eq!(
                is_a_strangers_to(metadata.uid() + 1, &path, &metadata),
                is_shared
            );
        }
    }
}
