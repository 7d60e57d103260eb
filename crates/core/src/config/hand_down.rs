//! How `ocannl-debug run` gives its flags to the program and its children: in one variable, which
//! the resolver reads back at the rank of flags.

use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use super::keys::{Key, Settings};
use super::names::Name;
use super::origin::Origin;
use super::raw::RawSetting;

const VARIABLE: &str = "OCANNL_TOOL_FLAGS";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct HandedDown {
    version: u32,
    flags: Vec<Flag>,
}

#[derive(Serialize, Deserialize)]
struct Flag {
    key: String,
    value: Text,
    origin: String,
}

/// Readable where it can be, and exact where it cannot.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Text {
    Utf8(String),
    Other(OsString),
}

impl Settings {
    /// The variables that give a child process our flags, wherever it starts.
    ///
    /// It also gets our `log_dir` and `build_dir`, and takes only prefixed flags from its own
    /// arguments. A variable that holds a path is set again, with the path made absolute.
    pub fn hand_down(&self) -> Vec<(OsString, OsString)> {
        let mut variables = Vec::new();
        let mut flags = Vec::new();
        for &key in Key::ALL {
            let spec = key.spec();
            let origin = self.origin(key);
            let value = match self.history(key).first() {
                Some(winner) => winner.text.clone(),
                None => self.provenance.directory.join(spec.default).into(),
            };
            if let Origin::Variable(name) = origin
                && spec.is_path()
            {
                variables.push((name.into(), value.clone()));
            }
            let origin = match origin {
                Origin::Run(first_origin) => first_origin.clone(),
                Origin::Flag(_) => origin.to_string(),
                _ if spec.shared_by_run => origin.to_string(),
                _ => continue,
            };
            let value = value.into_string().map_or_else(Text::Other, Text::Utf8);
            flags.push(Flag {
                key: key.to_string(),
                value,
                origin,
            });
        }
        // The program's own keys, and those of kernels' tables, are in no list of ours.
        let layers = self.provenance.layers.iter().rev();
        for raw in layers.flat_map(|layer| &layer.settings).map(|it| &it.raw) {
            let origin = match &raw.origin {
                Origin::Run(first_origin) => first_origin.clone(),
                origin @ Origin::Flag(_) => origin.to_string(),
                _ => continue,
            };
            let key = match &raw.name {
                Name::App(key) => format!("app.{}", key.spelled.join(".")),
                _ if raw.kernels.is_some() => raw.full_name(),
                _ => continue,
            };
            let value = raw
                .value
                .clone()
                .into_string()
                .map_or_else(Text::Other, Text::Utf8);
            flags.push(Flag { key, value, origin });
        }
        let json = serde_json::to_string(&HandedDown {
            version: VERSION,
            flags,
        });
        variables.push((
            VARIABLE.into(),
            json.expect("strings and numbers serialize").into(),
        ));
        variables
    }
}

pub(super) fn find(env: &[(OsString, OsString)]) -> Option<&OsStr> {
    let (_, value) = env
        .iter()
        .find(|(name, value)| name == VARIABLE && !value.is_empty())?;
    Some(value)
}

pub(super) fn entries(
    env: &[(OsString, OsString)],
    report: &mut Vec<Diagnostic>,
) -> Vec<RawSetting> {
    let Some(json) = find(env) else {
        return Vec::new();
    };
    let entry = |flag: Flag| {
        let value = match flag.value {
            Text::Utf8(text) => text.into(),
            Text::Other(text) => text,
        };
        RawSetting::new(&flag.key, &value, Origin::Run(flag.origin))
    };
    let reason = match serde_json::from_slice(json.as_encoded_bytes()) {
        Ok(HandedDown {
            version: VERSION,
            flags,
        }) => return flags.into_iter().map(entry).collect(),
        Ok(HandedDown { version, .. }) => {
            format!("it has version {version}, and we read {VERSION}")
        }
        Err(error) => error.to_string(),
    };
    report.push(
        Diagnostic::error(format!("cannot read the variable {VARIABLE}: {reason}")).help(
            "`ocannl-debug run` sets it; use the same version of the command and the library",
        ),
    );
    Vec::new()
}
