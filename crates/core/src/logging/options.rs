//! The logging settings as plain data, and the rules by which they decide what is on.

use super::gate::BUILD_MODE;
use super::site::Kind;
use super::{Channel, Detail, Level, LogFilter, Verbosity, VlogSpec};

/// Everything that logging can be told. Each field is the setting of a like name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// `log_level`.
    pub level: Level,
    /// `console_level`: a further limit on what is shown, but not on what is recorded.
    pub console_level: Level,
    /// `log_channels`, if it is set.
    pub channels: Option<Channel>,
    /// `log_filter`. Its bare level, if it has one, replaces `level` for messages.
    pub filter: LogFilter,
    /// `vlog`.
    pub vlog: VlogSpec,
    /// Whether `filter` is `RUST_LOG`, which another library in the process may read too.
    pub is_filter_shared: bool,
    /// The same for `vlog` and `TVM_LOG_DEBUG`.
    pub is_vlog_shared: bool,
    /// `verbosity`.
    pub verbosity: Verbosity,
    /// `log_functions`.
    pub functions: bool,
    /// `log_info`.
    pub info: bool,
    /// `log_indent`.
    pub indent: bool,
    /// `log_detail`.
    pub detail: Detail,
    /// `log_main_domain_to_stdout`.
    pub main_thread_to_stdout: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            level: Level::INFO,
            console_level: Level::MAX,
            channels: None,
            filter: LogFilter::default(),
            vlog: VlogSpec::default(),
            is_filter_shared: false,
            is_vlog_shared: false,
            verbosity: Verbosity::default(),
            functions: true,
            info: true,
            indent: true,
            detail: Detail::Short,
            main_thread_to_stdout: false,
        }
    }
}

impl Options {
    /// The level of the messages that nothing more specific covers.
    pub(super) fn general_level(&self) -> Level {
        self.filter.default_level().unwrap_or(self.level)
    }

    /// `log_level=off` silences the specific settings too, unless a bare filter level outranks it.
    fn is_silent(&self) -> bool {
        self.level == Level::OFF && self.general_level() == Level::OFF
    }

    /// The highest level that is on for a statement. The most specific setting wins.
    pub(super) fn level_for(&self, kind: Kind, target: &str, file: &str) -> Level {
        if self.is_silent() {
            return Level::OFF;
        }
        if kind == Kind::Component
            && let Some(level) = self.verbosity.level_of(target)
        {
            return level;
        }
        let of_module = self.filter.module_level(target);
        let of_file = match self.vlog.entry_for(file) {
            Some((_, level)) => Some(level),
            // Without this exception nothing could quiet a dependency under `DEFAULT=2`.
            None if of_module.is_some() && kind != Kind::Vlog => None,
            None => self.vlog.default_level(),
        };
        let otherwise = of_module.unwrap_or(self.general_level());
        match of_file {
            // An entry of -1 only takes away.
            Some(Level::INFO) => otherwise.min(Level::INFO),
            Some(level) => level,
            None => otherwise,
        }
    }

    /// The highest level that is on anywhere.
    pub(super) fn max_level(&self) -> Level {
        if self.is_silent() {
            return Level::OFF;
        }
        let named = self
            .vlog
            .files()
            .chain(self.verbosity.entries())
            .map(|(_, level)| level);
        named
            .chain(self.vlog.default_level())
            .chain(self.filter.max_module_level())
            .fold(self.general_level(), Level::max)
    }

    /// The channels whose lines show, were `log_level` at `level`.
    pub(super) fn shown_channels(&self, level: Level) -> Channel {
        if level == Level::OFF || self.console_level < Level::DEBUG {
            return Channel::NONE;
        }
        let unset = if level >= Level::DEBUG {
            Channel::ALL
        } else {
            Channel::NONE
        };
        self.chosen_channels().unwrap_or(unset)
    }

    /// The channels whose lines a sink hears.
    pub(super) fn recorded_channels(&self) -> Channel {
        match self.level {
            Level::OFF => Channel::NONE,
            _ => self.chosen_channels().unwrap_or(Channel::ALL),
        }
    }

    fn chosen_channels(&self) -> Option<Channel> {
        BUILD_MODE.fixed_channels().or(self.channels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(level: &str, filter: &str, vlog: &str, verbosity: &str) -> Options {
        Options {
            level: level.parse().unwrap(),
            filter: filter.parse().unwrap(),
            vlog: vlog.parse().unwrap(),
            verbosity: verbosity.parse().unwrap(),
            ..Options::default()
        }
    }

    #[test]
    fn the_most_specific_setting_wins() {
        let options = options("warn", "app=5,fit=5", "a.rs=2", "fit=1");
        assert_eq!(
            options.level_for(Kind::Component, "fit", "src/a.rs"),
            Level::ERROR
        );
        assert_eq!(
            options.level_for(Kind::Message, "fit", "src/b.rs"),
            Level::new(5)
        );
        assert_eq!(
            options.level_for(Kind::Message, "app", "src/a.rs"),
            Level::new(4)
        );
        assert_eq!(
            options.level_for(Kind::Vlog, "app", "src/b.rs"),
            Level::new(5)
        );
        assert_eq!(
            options.level_for(Kind::Vlog, "other", "src/b.rs"),
            Level::WARN
        );
    }

    #[test]
    fn a_module_outranks_default_except_for_vlog_statements() {
        let options = options("info", "noisy=warn", "DEFAULT=1", "");
        assert_eq!(
            options.level_for(Kind::Message, "noisy", "a.rs"),
            Level::WARN
        );
        assert_eq!(options.level_for(Kind::Vlog, "noisy", "a.rs"), Level::TRACE);
        assert_eq!(
            options.level_for(Kind::Message, "app", "a.rs"),
            Level::TRACE
        );
    }

    #[test]
    fn minus_one_never_turns_anything_on() {
        let level =
            |general| options(general, "", "a.rs=-1", "").level_for(Kind::Vlog, "a", "a.rs");
        assert_eq!([level("9"), level("warn")], [Level::INFO, Level::WARN]);
    }

    #[test]
    fn off_silences_the_specific_settings() {
        let mut options = options("off", "app=debug", "DEFAULT=2", "fit=5");
        options.channels = Some(Channel::ALL);
        assert_eq!(
            options.level_for(Kind::Component, "fit", "a.rs"),
            Level::OFF
        );
        assert_eq!(options.max_level(), Level::OFF);
        assert_eq!(options.shown_channels(options.level), Channel::NONE);
    }
}
