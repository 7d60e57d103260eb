//! Call sites, each of which caches the highest level that is on for it.
//!
//! So a statement that is off costs one load, however many filters there are. A site starts out
//! letting everything through, joins the registry when it is first reached, and is refreshed from
//! there whenever the options change.

use std::sync::OnceLock;
use std::sync::atomic::AtomicI8;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::{CallSite, Detail, Level, Options, SiteId, state};

/// Above every level.
const UNREGISTERED: i8 = i8::MAX;

/// The kind of statement at a site, which decides the settings that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `vlog!`.
    Vlog,
    /// `log_scope!`.
    Scope,
    /// `log_function!` or `log_info!`, which go by channel and not by level.
    Channel,
    /// One of `log`'s macros.
    Message,
    /// One of `log`'s macros with a target of its own, which `verbosity` may name.
    Component,
}

/// One logging statement in the source.
#[derive(Debug)]
pub struct Site {
    limit: AtomicI8,
    pub(super) kind: Kind,
    pub(super) target: &'static str,
    pub(super) file: &'static str,
    pub(super) line: u32,
    /// Short, so that it holds for every instance of a generic function.
    function: OnceLock<String>,
    id: SiteId,
}

impl Site {
    /// A site that has not been reached yet.
    pub const fn new(kind: Kind, target: &'static str, file: &'static str, line: u32) -> Self {
        let limit = AtomicI8::new(UNREGISTERED);
        Self {
            limit,
            kind,
            target,
            file,
            line,
            function: OnceLock::new(),
            id: SiteId::new(),
        }
    }

    /// Whether a statement at `level` is on here.
    #[inline(always)]
    pub fn is_on(&'static self, level: Level) -> bool {
        let limit = self.limit.load(Relaxed);
        if level.to_i8() > limit {
            return false;
        }
        std::hint::cold_path();
        limit != UNREGISTERED || level.to_i8() <= self.register()
    }

    /// Like `!is_on`, but false for a site that is yet to register.
    #[inline(always)]
    pub(super) fn is_known_off(&self, level: Level) -> bool {
        level.to_i8() > self.limit.load(Relaxed)
    }

    #[cold]
    fn register(&'static self) -> i8 {
        let mut registry = registry();
        if self.limit.load(Relaxed) == UNREGISTERED {
            registry.sites.push(self);
            if registry.is_live {
                self.refresh(&state::current());
            } else {
                self.limit.store(Level::OFF.to_i8(), Relaxed);
            }
        }
        self.limit.load(Relaxed)
    }

    /// The highest level that the filters of `options` let through here.
    pub(super) fn level_under(&self, options: &Options) -> Level {
        let module = crate::own_crates::filter_name(self.target);
        options.level_for(self.kind, &module, self.file)
    }

    fn refresh(&self, options: &Options) {
        let level = match self.kind {
            Kind::Scope if state::opens_every_scope() => Level::MAX,
            Kind::Scope if !options.functions => Level::OFF,
            _ => state::heard(options, self.level_under(options)),
        };
        self.limit.store(level.to_i8(), Relaxed);
    }

    /// The site as a sink sees it. `name` is a scope's own, or that of the enclosing function.
    #[inline]
    pub(super) fn describe<'a>(&'a self, name: &'a str) -> CallSite<'a> {
        let function = match self.kind {
            Kind::Channel => self
                .function
                .get_or_init(|| Detail::Short.function(name).into()),
            _ => name,
        };
        let Self {
            target, file, line, ..
        } = *self;
        CallSite {
            function,
            target,
            file,
            line,
            id: Some(&self.id),
        }
    }
}

/// The sites that have been reached.
pub(super) struct Registry {
    sites: Vec<&'static Site>,
    /// False until options are first installed. Until then every site is off.
    is_live: bool,
}

pub(super) fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
        sites: Vec::new(),
        is_live: false,
    });
    REGISTRY.lock()
}

impl Registry {
    pub(super) fn is_live(&self) -> bool {
        self.is_live
    }

    pub(super) fn sites(&self) -> &[&'static Site] {
        &self.sites
    }

    pub(super) fn refresh(&mut self, options: &Options) {
        self.is_live = true;
        self.sites.iter().for_each(|site| site.refresh(options));
    }
}
