//! What is decided at build time: `OCANNL_STATIC_LOG`, the modules' gates, and `log`'s
//! `max_level_*` features.
//!
//! The variables are read with `option_env!`, so cargo rebuilds when one changes. Each gate also
//! registers itself before `main`, so that asking for what it removed can warn at once.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::site::Kind;
use super::{Channel, Level, Options, notice};
use crate::own_crates;

/// alpaka's three ways to build.
#[derive(Clone, Copy)]
pub(super) enum BuildMode {
    /// None of our macros is compiled in.
    Off,
    /// These channels are always on, and the others are compiled out.
    Static(Channel),
    /// The settings decide.
    Dynamic,
}

pub(super) const BUILD_MODE: BuildMode = match option_env!("OCANNL_STATIC_LOG") {
    Some(text) => BuildMode::parse(text.trim_ascii()),
    None => BuildMode::Dynamic,
};

/// The highest level that `log`'s features leave in. For `log`, `trace` is all there is.
const LOG_FEATURES_LEVEL: Level = match log::STATIC_MAX_LEVEL {
    log::LevelFilter::Trace => Level::MAX,
    filter => Level::from_i8(filter as i8 - 2),
};

impl BuildMode {
    const fn parse(text: &str) -> Self {
        if text.is_empty() || text.eq_ignore_ascii_case("dynamic") {
            return Self::Dynamic;
        }
        if text.eq_ignore_ascii_case("off") {
            return Self::Off;
        }
        match Channel::parse(text) {
            Ok(channels) => Self::Static(channels),
            Err(_) => panic!(
                "OCANNL_STATIC_LOG must be `off`, `dynamic` or channels, such as `memory+kernel`"
            ),
        }
    }

    /// The channels that are on whatever `log_channels` says.
    pub(super) const fn fixed_channels(self) -> Option<Channel> {
        match self {
            Self::Off => Some(Channel::NONE),
            Self::Static(channels) => Some(channels),
            Self::Dynamic => None,
        }
    }
}

/// The highest level that is compiled in under a gate at `gate`.
pub const fn compiled_level(gate: Level) -> Level {
    match BUILD_MODE {
        BuildMode::Off => Level::OFF,
        _ if gate.admits(LOG_FEATURES_LEVEL) => LOG_FEATURES_LEVEL,
        _ => gate,
    }
}

/// Whether a line on `channels` is compiled in where the levels up to `compiled` are.
pub const fn compiles_channels(compiled: Level, channels: Channel) -> bool {
    compiled.admits(Level::DEBUG)
        && match BUILD_MODE.fixed_channels() {
            Some(fixed) => fixed.intersects(channels),
            None => true,
        }
}

/// One module's `log_gate!`.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// The build-time variable.
    pub variable: &'static str,
    /// The module's path.
    pub module: &'static str,
    /// The module's file.
    pub file: &'static str,
    /// The highest level that is compiled in.
    pub level: Level,
}

static GATES: Mutex<Vec<Gate>> = Mutex::new(Vec::new());

impl Gate {
    /// The level that a variable's value or else the default gives. It fails the build with
    /// `complaint` if that is no level.
    pub const fn level(value: Option<&str>, default: &str, complaint: &str) -> Level {
        let text = match value {
            Some(value) if !value.trim_ascii().is_empty() => value,
            _ => default,
        };
        Level::parse(text).expect(complaint)
    }

    /// Makes the gate known. (`inventory` would do, but its macro warns in the calling crate.)
    pub fn register(self) {
        GATES.lock().push(self);
    }

    fn complaint(&self, options: &Options) -> Option<String> {
        let Self {
            variable,
            module,
            file,
            level,
        } = self;
        // Someone who asks for level 9 everywhere means their own program, not our insides.
        let module = &*own_crates::filter_name(module);
        if own_crates::is_own_path(module) && options.filter.module_level(module).is_none() {
            return None;
        }
        let asked = options.level_for(Kind::Vlog, module, file);
        is_denied(asked, *level).then(|| {
            format!(
                "level {asked} is on for `{module}`, but what lies above {level} is compiled out \
                 there; rebuild with {variable}={asked}"
            )
        })
    }
}

/// The default level is nobody's request.
fn is_denied(asked: Level, compiled: Level) -> bool {
    asked > compiled.max(Level::INFO)
}

/// Warns, once for each, of what `options` ask for that this build cannot give.
pub(super) fn warn_of_compiled_out(options: &Options) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let gates = GATES.lock().clone();
    let gates = gates.iter().filter_map(|gate| gate.complaint(options));
    for complaint in build_complaint(options).into_iter().chain(gates) {
        let is_new = WARNED.lock().insert(complaint.clone());
        if is_new {
            notice::warn(complaint);
        }
    }
}

fn build_complaint(options: &Options) -> Option<String> {
    let wants_channels = options
        .channels
        .is_some_and(|channels| !channels.is_empty());
    let asked = options.max_level().max(if wants_channels {
        Level::DEBUG
    } else {
        Level::OFF
    });
    match (BUILD_MODE, options.channels) {
        (BuildMode::Off, _) if is_denied(asked, Level::OFF) => Some(
            "channel lines, scopes and `vlog!` are compiled out by OCANNL_STATIC_LOG=off; \
             rebuild without that variable to see them"
                .to_owned(),
        ),
        (BuildMode::Static(fixed), Some(channels)) if channels != fixed => Some(format!(
            "`log_channels={channels}` has no effect: this program was built with \
             OCANNL_STATIC_LOG={fixed}, so that is always on and the rest is compiled out"
        )),
        _ if is_denied(asked, LOG_FEATURES_LEVEL) => Some(format!(
            "level {asked} is asked for, but the statements above {LOG_FEATURES_LEVEL} are compiled \
             out by a `max_level_*` or `release_max_level_*` feature of the `log` crate"
        )),
        _ => None,
    }
}
