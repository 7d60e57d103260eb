//! Puts a finding together.

use std::sync::Arc;
use std::thread::ThreadId;

use ocannl_debug_core::config::Settings;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::execution::{Execution, LibraryRun};
use ocannl_debug_layer::failures::advice;
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_layer::{driver, source};
use ocannl_debug_ptx::Location;
use ocannl_debug_sys::host::{Stack, demangle};
use ocannl_debug_sys::image::FROM_DEBUG_SECTION;
use ocannl_debug_trace::op::{Op, StreamId};

use super::words::{self, Who};
use super::{Finding, Severity, ledger, test_name};
use crate::check::preview::{self, Preview, Side, When};
use crate::debugger::KernelPlace;

const NO_LINES: &str = "help: the kernel has no line information; compile it with `-lineinfo` to \
    get its source line. NVRTC gets that option by itself under any check, or at `log_level=debug`";

const LOST_LINES: &str = "help: the kernel's PTX came from a cubin's debug section, which has no source \
    lines; clear the cache that it came from, or compile it again under `ocannl-debug run`";

/// A finding that is not reported yet.
#[must_use]
pub struct Draft {
    pub(super) finding: Finding,
    /// Tells apart what one check finds at one place. The message cannot, as it names buffers.
    pub(super) kind: String,
    /// The symbol of the finding's kernel.
    pub(super) symbol: String,
    /// The thread whose driver call led to it.
    pub(super) thread: ThreadId,
    /// Where in a kernel it was made, for a debugger.
    pub(super) place: Option<KernelPlace>,
    /// Which time the thread there ran the instruction, and who ran the other side of a race.
    when: When,
    other_side: Option<(u32, Who)>,
    /// The line of a library that the kernel's line calls into.
    pub(super) library_line: Option<String>,
    /// Its call site.
    stack: Option<&'static Stack>,
    /// The note on the scopes that its call was made in.
    scopes: Option<String>,
    /// The notes that come last.
    closing: Vec<String>,
}

impl Draft {
    /// An error. Those of one `check`, `kind` and severity at one place are counted as one.
    pub fn new(check: &'static str, kind: impl Into<String>, message: String) -> Self {
        let thread = std::thread::current().id();
        Self {
            finding: Finding::new(check, message),
            kind: kind.into(),
            symbol: String::new(),
            thread,
            place: None,
            when: When::Latest,
            other_side: None,
            library_line: None,
            stack: None,
            scopes: None,
            closing: Vec::new(),
        }
    }

    /// Sets how grave it is.
    pub fn severity(mut self, severity: Severity) -> Self {
        self.finding.severity = severity;
        self
    }

    /// Sets how often it happened.
    pub fn count(mut self, count: u64) -> Self {
        self.finding.count = count;
        self
    }

    /// Says which of the times that its thread ran its instruction it is about.
    pub fn when(mut self, when: When) -> Self {
        self.when = when;
        self
    }

    /// Gives the other side of a race.
    pub fn against(mut self, location: &Location, who: Who) -> Self {
        self.other_side = Some((location.ptx_line, who));
        self
    }

    /// Adds a line of detail.
    pub fn note(self, note: impl Into<String>) -> Self {
        self.notes([note.into()])
    }

    /// Adds several.
    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.finding.notes.extend(notes);
        self
    }

    /// Adds advice, which comes last.
    pub fn help(mut self, advice: impl std::fmt::Display) -> Self {
        self.closing.push(format!("help: {advice}"));
        self
    }

    /// Adds advice, if there is any.
    pub fn maybe_help(self, advice: Option<impl std::fmt::Display>) -> Self {
        advice.into_iter().fold(self, Self::help)
    }

    /// Places it at a line of the program.
    pub fn called_from(mut self, stack: &'static Stack) -> Self {
        self.stack = Some(stack);
        self.finding.call_site = Some(site(stack));
        self
    }

    /// Places it at a driver call, and with that call's kernel.
    pub fn caused_by(mut self, cause: &Cause) -> Self {
        self = self.on_thread_of(cause);
        if let (None, Some(kernel)) = (&self.finding.kernel, &cause.kernel) {
            self.finding.kernel = Some(kernel.name.to_string());
            self.symbol = kernel.symbol.to_string();
        }
        self.called_from(cause.stack)
    }

    fn on_thread_of(mut self, cause: &Cause) -> Self {
        self.thread = cause.thread;
        let (own, others) = (&cause.scopes, &cause.other_scopes);
        self.finding.scope = [own, others]
            .into_iter()
            .find(|it| !it.is_empty())
            .map(|it| it.to_string());
        self.scopes = self
            .finding
            .scope
            .as_ref()
            .map(|scope| match own.is_empty() {
                true => format!("another thread was in {scope} at the time"),
                false => format!("in {scope}"),
            });
        self
    }

    /// Says which launch it is about.
    pub fn launched(mut self, run: &Execution<'_>) -> Self {
        self.finding.kernel = Some(run.name().into());
        self.symbol.clone_from(&run.kernel().name);
        // Without a record of calls, only the stack can tell, if the launch is still on it.
        let own = || {
            run.is_real()
                .then(driver::current_stack)
                .filter(|stack| stack.site().is_some())
        };
        let Some(stack) = run.stack().or_else(own) else {
            return self;
        };
        let mut note = format!("launched at {}", site(stack));
        if run.stream() != StreamId::UNKNOWN {
            note += &format!(" on {}", words::stream(run.stream()));
        }
        if let Some((submitted, described)) = run.submitted.zip(run.described)
            && let Op::LaunchGraph { graph, .. } = submitted.op
        {
            note += &format!(
                ", in {graph}, where it was put at {}",
                site(described.stack)
            );
        }
        self.closing.insert(0, note);
        self = run
            .submitted
            .into_iter()
            .fold(self, |draft, cause| draft.on_thread_of(cause));
        self.called_from(stack)
    }

    /// Places it at a library's call.
    pub fn in_library(mut self, run: &LibraryRun<'_>) -> Self {
        (self.finding.kernel, self.symbol) = (Some(run.name.into()), run.name.into());
        let Some((described, submitted)) = run.described.zip(run.submitted) else {
            return self.called_from(driver::current_stack());
        };
        let mut note = described.describe();
        if let Op::LaunchGraph { graph, .. } = submitted.op {
            note += &format!(", in {graph}, launched at {}", site(submitted.stack));
        }
        self.closing.insert(0, format!("the call: {note}"));
        self.on_thread_of(submitted).called_from(described.stack)
    }

    /// Places it at a line of the kernel with this symbol.
    pub fn at_line(mut self, symbol: &str, location: &Location) -> Self {
        (self.finding.kernel, self.symbol) = (Some(demangle(symbol).into()), symbol.into());
        self.finding.ptx_line = Some(location.ptx_line);
        if let Some(source) = source::shown(location).source {
            (self.finding.file, self.finding.line) = (Some(source.file), Some(source.line));
        }
        self
    }

    /// Places it at a line of a kernel, which `who` ran.
    pub fn in_kernel(mut self, run: &Execution<'_>, location: &Location, who: Who) -> Self {
        self = self.at_line(&run.kernel().name, location);
        self.finding.source = text_at(run, location);
        if let Some(inner) = words::library_line(location) {
            self.finding.notes.insert(
                0,
                format!("inside a library, at {}", words::quoted_line(run, &inner)),
            );
            self.library_line = Some(words::line(&inner));
        }
        let location = &source::shown(location);
        self.place = Some(KernelPlace {
            location: location.clone(),
            source: self.finding.source.clone(),
            who,
        });
        self = self.launched(run);
        if location.source.is_none() {
            let texts = run.program.module().texts();
            let help = match self.stack.and_then(advice::for_cache) {
                Some(remedy) => format!("help: the kernel has no source lines. {remedy}"),
                None if texts.iter().any(|it| it.ends_with(FROM_DEBUG_SECTION)) => {
                    LOST_LINES.into()
                }
                None => NO_LINES.into(),
            };
            self.closing.push(help);
        }
        self
    }

    /// What applies to its kernel, or else the top level.
    pub(super) fn settings(&self) -> Arc<Settings> {
        match self.finding.kernel {
            Some(_) => settings::of_symbol(&self.symbol),
            None => settings::of(None),
        }
    }

    fn preview(&self) -> Option<Preview> {
        let place = self
            .place
            .as_ref()
            .filter(|_| !ledger::is_suppressed(self))?;
        let sides = [(place.location.ptx_line, place.who)].into_iter();
        let side = |(ptx_line, Who { block, thread })| Side {
            block,
            thread,
            ptx_line,
            when: self.when,
        };
        let mut finding = self.finding.clone();
        finding.notes.extend_from_slice(&self.closing);
        Some(Preview {
            key: format!("{} {} {:?}", finding.check, self.kind, finding.place()),
            text: finding.shortened(&finding.to_string()),
            sides: sides.chain(self.other_side).map(side).collect(),
        })
    }

    /// Shows and records it, unless it is suppressed or only repeats one.
    pub fn report(mut self) {
        if preview::take(|| self.preview()) {
            return;
        }
        self.finding.notes.extend(self.scopes.take());
        self.finding.notes.append(&mut self.closing);
        self.finding.tests.extend(test_name::of(self.stack));
        // All of a program's calls may go through one line of a library, so that tells no two bugs apart.
        if self.finding.ptx_line.is_none() && self.stack.is_some_and(Stack::has_site_in_library) {
            self.kind += &self.finding.message;
        }
        ledger::enter(self);
    }
}

/// The text of a kernel's source line, or without line information that of its PTX.
pub(super) fn text_at(run: &Execution<'_>, location: &Location) -> Option<String> {
    let text = match (&location.source, run.program.module().texts()) {
        (Some(line), _) => run.source_line(line),
        (None, [ptx]) => {
            let line = ptx
                .lines()
                .nth((location.ptx_line as usize).checked_sub(1)?)?;
            Some(line.split_whitespace().collect::<Vec<_>>().join(" "))
        }
        (None, _) => None,
    };
    text.map(|text| text.trim_end().into())
}
