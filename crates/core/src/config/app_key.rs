//! The name of one of the program's own settings.

use std::hash::{Hash, Hasher};

use super::limits::APP_DEPTH;
use super::names::{after, normalize};

/// A path below `app`. Like our own keys, it ignores letter case and takes `-` for `_`.
#[derive(Clone, Debug)]
pub struct AppKey {
    /// Each part in its plain spelling.
    pub(super) path: Vec<String>,
    /// Each as it was written, which matters where it is the key of a map.
    pub(super) spelled: Vec<String>,
    text: String,
}

impl AppKey {
    /// There is none if a part is empty, or if there are too many.
    pub(super) fn new(spelled: Vec<String>) -> Option<Self> {
        let path: Vec<_> = spelled.iter().map(|part| normalize(part)).collect();
        let is_valid = (1..=APP_DEPTH).contains(&path.len()) && !path.contains(&String::new());
        let text = format!("app.{}", path.join("."));
        is_valid.then_some(Self {
            path,
            spelled,
            text,
        })
    }

    /// Reads `app.rate.decay`, or `APP_RATE__DECAY`, as a variable has to put it.
    pub(super) fn parse(written: &str) -> Option<Self> {
        let parts = match after(written, "app.") {
            Some(rest) => rest.split('.').map(|part| part.trim().into()).collect(),
            None => {
                let rest = normalize(after(written, "app_")?).replace("__", ".");
                rest.split('.').map(Into::into).collect()
            }
        };
        Self::new(parts)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether one of the two lies within the other.
    pub(super) fn overlaps(&self, path: &[String]) -> bool {
        self.path.iter().zip(path).all(|(a, b)| a == b)
    }

    /// The variable that sets it.
    pub(super) fn variable(&self) -> String {
        format!("OCANNL_APP_{}", self.path.join("__").to_ascii_uppercase())
    }
}

impl PartialEq for AppKey {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for AppKey {}

impl Hash for AppKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}
