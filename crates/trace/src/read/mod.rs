//! The reading side: a [`Trace`] is a run as it stood when it was opened.
//!
//! It copies from the journal and never maps it, so a file that shrinks or a writer that goes on
//! can do it no harm. Damage costs the records that it touches, and is reported.

mod cursor;
mod event;
pub mod findings;
pub mod job;
mod members;
mod memory;
mod scopes;
mod streams;

use std::cell::{Cell, OnceCell};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub use cursor::{Bookmark, Cursor};
pub use event::{Event, Kind, Mark, Tree};
pub use memory::{Change, Memory};
pub use scopes::ScopeEnds;
pub use streams::{Streams, direction_name};

use super::store::catalog::{Catalog, VERSION};
use super::store::piece::{self, Fill, HEADER, LARGEST, SMALLEST};
use super::store::{CATALOG, JOURNAL};
use super::{Ending, Placement, directory};

/// A run, ready to be read.
pub struct Trace {
    /// What is known of the run as a whole.
    pub catalog: Catalog,
    /// Its rank, its host and the like.
    pub placement: Placement,
    /// What to add to its times to get those of its [`Job`](crate::Job).
    pub offset: u64,
    /// What tells it from the other runs of its job: `rank 3`, or else its directory's name.
    pub title: String,
    journal: PathBuf,
    file: File,
    /// In the order in which they were opened.
    pieces: Vec<Extent>,
    is_live: bool,
    catalog_is_damaged: bool,
    journal_is_damaged: Cell<bool>,
    /// In a job, an error ends the pass over this run alone, and is kept here.
    excused: Option<OnceCell<String>>,
    progress: Option<Box<dyn Fn(u64, u64)>>,
}

/// The committed part of a piece.
#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    opened: u64,
    /// With the header.
    length: usize,
    /// `None` when the header is damaged, and the frames must speak for themselves.
    records: Option<u32>,
}

impl Trace {
    /// Opens a run's directory, or any of the trace's files in it.
    pub fn open(run: &Path) -> io::Result<Self> {
        let journal = directory::find_journal(run)?;
        let named = |error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("cannot read {}: {error}", journal.display()),
            )
        };
        let is_held = directory::is_in_use(journal.parent().unwrap_or(run));
        let file = File::open(&journal).map_err(named)?;
        // The pieces come first, so that the catalog has all that they refer to.
        let size = piece_size(&file).map_err(named)?;
        let pieces = list_pieces(&file, size.unwrap_or(LARGEST)).map_err(named)?;
        // A FIFO or a device would have no end.
        let catalog = Some(journal.with_extension(CATALOG)).filter(|path| path.is_file());
        let bytes = catalog.and_then(|path| fs::read(path).ok());
        let bytes = bytes.unwrap_or_default();
        if let Some(version) =
            Catalog::version(&bytes).filter(|&it| !Catalog::is_known(it) && size.is_none())
        {
            let message = format!(
                "it has format version {version}, and this build reads up to version {VERSION}"
            );
            return Err(named(io::Error::other(message)));
        }
        let (catalog, whole) = Catalog::load(&bytes);
        let is_live = is_held && catalog.ending.is_none();
        let is_short = file.metadata()?.len() < catalog.length;
        // A piece is noted before it is written to, so this finds a catalog cut between two frames.
        let is_unnoted = |piece: &Extent| piece.records.is_some() && piece.offset >= catalog.length;
        let is_cut = catalog.ending.is_none() && pieces.iter().any(is_unnoted);
        let home = journal.parent().unwrap_or(run);
        let placement = (catalog.placement.clone())
            .unwrap_or_else(|| members::placement_by_name(home, Some(&catalog.run)));
        Ok(Self {
            title: members::title(home, placement.rank),
            placement,
            offset: 0,
            catalog,
            journal,
            file,
            pieces,
            is_live,
            catalog_is_damaged: (!whole || is_cut) && !is_live,
            journal_is_damaged: Cell::new(is_short),
            excused: None,
            progress: None,
        })
    }

    /// Has each pass report the bytes that it has read, and the bytes that there are.
    pub fn report_progress(&mut self, progress: impl Fn(u64, u64) + 'static) {
        self.progress = Some(Box::new(progress));
    }

    /// The path of the journal's file.
    pub fn journal(&self) -> &Path {
        &self.journal
    }

    /// The directory that holds it.
    pub fn directory(&self) -> &Path {
        let parent = self.journal.parent();
        (parent.filter(|it| !it.as_os_str().is_empty())).unwrap_or(Path::new("."))
    }

    /// Whether the program was still running.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// The number of calls, scopes and messages, going by the headers.
    pub fn record_count(&self) -> u64 {
        self.pieces
            .iter()
            .filter_map(|piece| piece.records)
            .map(u64::from)
            .sum()
    }

    /// Whether `path` is one of the journal's two files.
    pub fn is_stored_in(&self, path: &Path) -> bool {
        let own = [JOURNAL, CATALOG]
            .map(|extension| self.journal.with_extension(extension).canonicalize().ok());
        path.canonicalize()
            .is_ok_and(|path| own.contains(&Some(path)))
    }

    /// Whether the program exited, and reported no failure.
    pub fn ended_well(&self) -> bool {
        matches!(self.catalog.ending, Some(Ending::Exited(None | Some(0))))
    }

    /// Whether damage may have taken the news of how it ended.
    pub fn has_lost_ending(&self) -> bool {
        self.catalog.ending.is_none() && self.catalog_is_damaged
    }

    /// How the run ended, in words.
    pub fn ending(&self) -> String {
        match &self.catalog.ending {
            Some(ending) => ending.to_string(),
            None if self.is_live => "still running".into(),
            None if self.catalog_is_damaged => "unknown".into(),
            None => "did not exit: it crashed or was killed".into(),
        }
    }

    /// What the trace lacks by design: the records that went to make room.
    pub fn omission(&self) -> Option<String> {
        let dropped = self.catalog.dropped;
        let cause = if self.catalog.starved {
            "the disk had no more room"
        } else {
            "the journal reached log_max_size"
        };
        match dropped.records {
            0 => self
                .catalog
                .starved
                .then(|| format!("records may be missing, since {cause}")),
            count => Some(format!(
                "the oldest {count} records, up to {:.6} s, were dropped when {cause}",
                dropped.until as f64 / 1e9
            )),
        }
    }

    /// The damage found so far. Only a whole pass finds all of it.
    pub fn damage(&self) -> Vec<String> {
        let journal = (
            self.journal_is_damaged.get() && !self.is_live,
            JOURNAL,
            "records",
        );
        let catalog = (self.catalog_is_damaged, CATALOG, "names and call sites");
        let damaged = [journal, catalog].into_iter().filter(|it| it.0);
        damaged
            .map(|(_, extension, lost)| {
                let path = self.journal.with_extension(extension);
                format!(
                    "{} is damaged or truncated, so some {lost} may be missing",
                    path.display()
                )
            })
            .chain(self.excused.as_ref().and_then(OnceCell::get).cloned())
            .collect()
    }

    #[cold]
    fn excuse(&self, error: io::Error) -> io::Result<()> {
        let Some(excused) = &self.excused else {
            return Err(error);
        };
        excused.get_or_init(|| format!("some records are missing: {error}"));
        Ok(())
    }

    /// The omission and the damage.
    pub fn notices(&self) -> Vec<String> {
        self.omission().into_iter().chain(self.damage()).collect()
    }

    /// Visits every event in order of time.
    pub fn each(&self, mut visit: impl FnMut(&Event<'_>) -> io::Result<()>) -> io::Result<()> {
        let mut cursor = self.cursor(Bookmark::default());
        while let Some(event) = cursor.next()? {
            visit(&event)?;
        }
        Ok(())
    }
}

/// Up to `length` bytes from `offset`, in place of what `bytes` held.
fn read_at(mut file: &File, offset: u64, length: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.clear();
    bytes.reserve_exact(length);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(bytes).map(drop)
}

/// The size of the journal's pieces, if any is of our version.
fn piece_size(file: &File) -> io::Result<Option<usize>> {
    let (mut header, mut sizes) = (Vec::new(), Vec::new());
    for offset in (0..file.metadata()?.len()).step_by(SMALLEST) {
        read_at(file, offset, HEADER, &mut header)?;
        sizes.extend(piece::size(&header));
        if sizes.len() == 3 {
            break;
        }
    }
    // Every piece states it, and the middle of three outvotes damage.
    sizes.sort_unstable();
    Ok(sizes.get(sizes.len() / 2).copied())
}

fn list_pieces(file: &File, size: usize) -> io::Result<Vec<Extent>> {
    let length = file.metadata()?.len();
    let mut header = Vec::new();
    let mut pieces = Vec::new();
    for offset in (0..length).step_by(size) {
        read_at(file, offset, HEADER, &mut header)?;
        match Fill::read(&header) {
            Some((_, Fill { bytes: 0, .. })) => {}
            Some((opened, fill)) => pieces.push(Extent {
                offset,
                opened,
                length: HEADER + fill.bytes,
                records: Some(fill.records),
            }),
            None => pieces.push(Extent {
                offset,
                opened: 0,
                length: size,
                records: None,
            }),
        }
    }
    pieces.sort_by_key(|piece| piece.opened);
    Ok(pieces)
}
