//! Our side of the `log` facade, so that plain `log::debug!` goes through the same filter to the
//! same places as our own macros.
//!
//! `log`'s macros have no static of their own, so each gets a [`Site`] here when it is first seen.

use std::ptr;
use std::sync::{Arc, OnceLock};

use log::{LevelFilter, Log, Metadata, Record};

use super::message::Message;
use super::site::{Kind, Site};
use super::{CallSite, Level, state, unmatched};

const SLOTS: usize = 4096;
const PROBES: usize = 8;

/// An open-addressed table that only grows. A record that finds no slot is filtered afresh.
static SITES: [OnceLock<&'static Site>; SLOTS] = [const { OnceLock::new() }; SLOTS];
static HANDED: OnceLock<Arc<dyn Log>> = OnceLock::new();
static IS_OURS: OnceLock<bool> = OnceLock::new();

/// Becomes the process's logger, unless it has one.
pub(super) fn claim() {
    IS_OURS.get_or_init(|| log::set_logger(&Logger).is_ok());
}

/// Whether the program had a logger before us. Our lines then go to that one.
pub(super) fn is_foreign() -> bool {
    IS_OURS.get() == Some(&false)
}

/// Has `logger` format and write whatever passes our filters, in place of the console.
pub fn hand_lines_to(logger: Arc<dyn Log>) {
    HANDED.get_or_init(|| logger);
}

/// The logger that the program handed us.
pub(super) fn handed() -> Option<&'static dyn Log> {
    HANDED.get().map(|logger| &**logger)
}

/// The program's logger, if our lines go to one.
pub(super) fn programs_own() -> Option<&'static dyn Log> {
    handed().or_else(|| is_foreign().then(log::logger))
}

/// Flushes the logger that the program handed us. Nothing else holds a line back.
pub fn flush() {
    handed().inspect(|logger| logger.flush());
}

/// Sets the level above which `log`'s macros do not call us. Another logger's is left alone.
pub(super) fn set_max_level(level: Level) {
    if !is_foreign() {
        log::set_max_level(level_filter(level));
    }
}

pub(super) fn level_filter(level: Level) -> LevelFilter {
    LevelFilter::iter()
        .nth(level.verbosity().into())
        .unwrap_or(LevelFilter::Trace)
}

struct Logger;

impl Log for Logger {
    /// The question names no file, so the answer is yes if it would be for any.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let options = state::current();
        let level_for = |kind, file| options.level_for(kind, metadata.target(), file);
        let limit = (options.vlog.files())
            .map(|(file, _)| level_for(Kind::Message, file))
            .chain([level_for(Kind::Message, ""), level_for(Kind::Component, "")])
            .fold(Level::OFF, Level::max);
        Level::from(metadata.level()) <= state::heard(&options, limit)
    }

    /// The usual record is off, in its first slot, and has the very strings that its site kept.
    /// That case makes no call and saves no register.
    fn log(&self, record: &Record<'_>) {
        let (target, file, line) = place_of(record);
        let is_off = SITES[first_slot(record)].get().is_some_and(|site| {
            site.line == line
                && ptr::eq(site.file, file)
                && ptr::eq(site.target, target)
                && site.is_known_off(record.level().into())
        });
        if !is_off {
            filter_and_emit(record);
        }
    }

    fn flush(&self) {
        flush();
    }
}

#[inline(never)]
fn filter_and_emit(record: &Record<'_>) {
    match site_of(record) {
        Some(site) if site.is_on(record.level().into()) => emit(record, site.describe("")),
        Some(_) => {}
        None => log_without_site(record),
    }
}

#[inline(always)]
fn emit(record: &Record<'_>, site: CallSite<'_>) {
    let message = Message {
        key_values: record.key_values(),
        record: Some(record),
        ..Message::new(site, record.level().into())
    };
    message.emit(*record.args());
}

#[cold]
fn log_without_site(record: &Record<'_>) {
    let (target, file, line) = place_of(record);
    let (options, kind) = (state::current(), kind_of(record));
    unmatched::note_statement(&options, kind, target, file);
    if Level::from(record.level()) <= options.level_for(kind, target, file) {
        emit(
            record,
            CallSite {
                function: "",
                target,
                file,
                line,
                id: None,
            },
        );
    }
}

fn place_of<'a>(record: &'a Record<'_>) -> (&'a str, &'a str, u32) {
    (
        record.target(),
        record.file().unwrap_or(""),
        record.line().unwrap_or(0),
    )
}

fn kind_of(record: &Record<'_>) -> Kind {
    if record.module_path() == Some(record.target()) {
        Kind::Message
    } else {
        Kind::Component
    }
}

fn first_slot(record: &Record<'_>) -> usize {
    let (target, file, line) = place_of(record);
    let key = u64::from(line) << 32 | (file.len() as u64) << 16 | target.len() as u64;
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize
}

fn site_of(record: &Record<'_>) -> Option<&'static Site> {
    let (target, file, line) = place_of(record);
    let same = |a: &str, b: &str| ptr::eq(a, b) || a == b;
    let first = first_slot(record);
    (first..first + PROBES)
        .map(|slot| *SITES[slot % SLOTS].get_or_init(|| new_site(record)))
        .find(|site| site.line == line && same(site.file, file) && same(site.target, target))
}

#[cold]
fn new_site(record: &Record<'_>) -> &'static Site {
    let (target, file, line) = place_of(record);
    // Keeping the record's own strings lets later look-ups compare addresses.
    let keep = |lasting: Option<&'static str>, text: &str| {
        lasting
            .filter(|lasting| *lasting == text)
            .unwrap_or_else(|| text.to_owned().leak())
    };
    let (target, file) = (
        keep(record.module_path_static(), target),
        keep(record.file_static(), file),
    );
    Box::leak(Box::new(Site::new(kind_of(record), target, file, line)))
}
