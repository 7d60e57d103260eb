//! Errors and warnings that point into the line that caused them.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::origin::Origin;
use crate::logging::Escaped;

/// One error or warning about the settings. It displays as a compiler's would, over several lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    is_error: bool,
    message: String,
    excerpt: Option<Box<Excerpt>>,
    help: Vec<String>,
}

/// A line of a file, or a flag or variable, with the part that is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub origin: Origin,
    pub line: String,
    pub span: Range<usize>,
    pub label: Option<String>,
}

impl Diagnostic {
    pub(super) fn error(message: impl AsRef<str>) -> Self {
        Self {
            is_error: true,
            message: Escaped(message.as_ref()).to_string(),
            excerpt: None,
            help: Vec::new(),
        }
    }

    pub(super) fn warning(message: impl AsRef<str>) -> Self {
        Self::error(message).into_warning()
    }

    pub(super) fn into_warning(mut self) -> Self {
        self.is_error = false;
        self
    }

    pub(super) fn at(mut self, mut excerpt: Excerpt) -> Self {
        // The renderer shows the ASCII controls as pictures. A stand-in as long keeps the span right.
        let stand_in = |c: char| match c.len_utf8() {
            2 if Escaped::is_control(c) => '¿',
            3 if Escaped::is_control(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        };
        excerpt.line = excerpt.line.chars().map(stand_in).collect();
        let line = &excerpt.line;
        let start = line.floor_char_boundary(excerpt.span.start);
        excerpt.span = start..line.ceil_char_boundary(excerpt.span.end.clamp(start, line.len()));
        self.excerpt = Some(Box::new(excerpt));
        self
    }

    pub(super) fn help(mut self, help: impl AsRef<str>) -> Self {
        self.help.push(Escaped(help.as_ref()).to_string());
        self
    }

    pub(super) fn suggest(self, nearest: Option<impl fmt::Display>) -> Self {
        match nearest {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None => self,
        }
    }

    /// Whether this stops the settings from loading.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The first line, without `error:` or `warning:`.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line, flag or variable at fault, if it is any one.
    pub fn origin(&self) -> Option<&Origin> {
        self.excerpt.as_ref().map(|excerpt| &excerpt.origin)
    }

    /// The same text as `Display` gives, with a terminal's colours.
    pub fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = if self.is_error {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(excerpt) = &self.excerpt {
            let mark = AnnotationKind::Primary.span(excerpt.span.clone());
            let mark = mark.label(
                excerpt
                    .label
                    .as_deref()
                    .map(|label| Escaped(label).to_string()),
            );
            let snippet = Snippet::source(&excerpt.line).annotation(mark);
            group = group.element(match &excerpt.origin {
                Origin::File { path, line, .. } => snippet
                    .path(Escaped(&path.to_string_lossy()).to_string())
                    .line_start(*line),
                _ => snippet.line_numbering(false),
            });
        }
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        renderer.render(&[group.elements(help)])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

/// The settings could not be loaded. Holds every error and warning that was found.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Vec<Diagnostic>);

impl Error {
    pub(super) fn new(diagnostics: Vec<Diagnostic>) -> Self {
        Self(diagnostics)
    }

    /// Gives back the warnings, unless there is an error among them.
    pub(super) fn check(mut diagnostics: Vec<Diagnostic>) -> Result<Vec<Diagnostic>, Self> {
        // Some other kind of file, named by mistake, is wrong on every line.
        const MOST_SHOWN: usize = 50;
        let failed = diagnostics.iter().any(Diagnostic::is_error);
        if diagnostics.len() > MOST_SHOWN {
            diagnostics.sort_by_key(|diagnostic| !diagnostic.is_error);
            let left_out = diagnostics.split_off(MOST_SHOWN).len();
            diagnostics.push(Diagnostic::warning(format!(
                "{left_out} more are not shown"
            )));
        }
        if failed {
            Err(Self(diagnostics))
        } else {
            Ok(diagnostics)
        }
    }

    /// The errors and warnings, from the highest source to the lowest.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ocannl-debug cannot use its settings")?;
        self.0
            .iter()
            .try_for_each(|diagnostic| write!(f, "\n{diagnostic}"))
    }
}

/// The same as `Display`, since this is what `main` prints when it returns the error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// A user's text in backticks, cut short if it is long.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}
