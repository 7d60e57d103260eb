//! Inserts rows many to a statement, since starting and ending one costs SQLite more than a row.

use rusqlite::types::Assign;
use rusqlite::{Connection, Statement, ToSql, ffi};

/// The rows in a statement.
const ROWS: usize = 64;
/// Fewer go at once when their texts are longer than this.
const TEXT_BYTES: usize = 1 << 20;

/// What a column holds.
#[derive(Clone, Copy)]
pub enum Value<Text> {
    Null,
    Integer(i64),
    Text(Text),
}

/// Makes an array of [`Value`]s.
macro_rules! row {
    ($($value:expr),+ $(,)?) => { [$(batch::Value::<&str>::from($value)),+] };
}
pub(super) use row;

macro_rules! integers {
    ($($name:ty),+) => {$(
        impl From<$name> for Value<&str> {
            fn from(value: $name) -> Self {
                Self::Integer(value.into())
            }
        }
    )+};
}
integers!(bool, i8, u8, u16, u32);

impl From<u64> for Value<&str> {
    fn from(value: u64) -> Self {
        Self::Integer(super::int(value))
    }
}

impl<'a> From<&'a str> for Value<&'a str> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<&str> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}

/// A value that waits, whose text is a start and an end in its batch's `texts`.
type Waiting = Value<(usize, usize)>;

impl Value<&str> {
    #[inline(always)]
    fn keep(&self, texts: &mut String) -> Waiting {
        match *self {
            Self::Null => Value::Null,
            Self::Integer(integer) => Value::Integer(integer),
            Self::Text(text) => {
                let start = texts.len();
                texts.push_str(text);
                Value::Text((start, texts.len()))
            }
        }
    }
}

/// Rows on their way into a table of `N` columns.
pub struct Batch<'db, const N: usize> {
    db: &'db Connection,
    /// Its name, perhaps with a list of columns.
    table: &'static str,
    /// The statement last used, with its number of rows.
    prepared: Option<(usize, Statement<'db>)>,
    /// The rows that have been inserted.
    flushed: u64,
    values: Vec<Waiting>,
    texts: String,
}

impl<'db, const N: usize> Batch<'db, N> {
    pub fn new(db: &'db Connection, table: &'static str) -> Self {
        Self {
            db,
            table,
            prepared: None,
            flushed: 0,
            values: Vec::new(),
            texts: String::new(),
        }
    }

    /// The number of rows so far.
    pub fn count(&self) -> u64 {
        self.flushed + (self.values.len() / N) as u64
    }

    /// Adds a row, in place of any with its key.
    #[inline(always)]
    pub fn push(&mut self, row: [Value<&str>; N]) -> rusqlite::Result<()> {
        if self.values.len() == ROWS * N || self.texts.len() > TEXT_BYTES {
            self.flush()?;
        }
        let kept = row.iter().map(|value| value.keep(&mut self.texts));
        self.values.extend(kept);
        Ok(())
    }

    /// Changes row `number`, counted from 1, from `column` on. Says whether it was still waiting.
    pub fn amend<const M: usize>(
        &mut self,
        number: u64,
        column: usize,
        values: [Value<&str>; M],
    ) -> bool {
        let Some(row) = number.checked_sub(self.flushed + 1) else {
            return false;
        };
        let places = self.values.iter_mut().skip(row as usize * N + column);
        for (place, value) in places.zip(values) {
            *place = value.keep(&mut self.texts);
        }
        true
    }

    /// Inserts the rows that wait.
    pub fn flush(&mut self) -> rusqlite::Result<()> {
        let count = self.values.len() / N;
        let statement = match &mut self.prepared {
            _ if count == 0 => return Ok(()),
            Some((rows, statement)) if *rows == count => statement,
            other => {
                let rows = vec![format!("({})", ["?"; N].join(",")); count].join(",");
                let sql = format!("INSERT OR REPLACE INTO {} VALUES {rows}", self.table);
                &mut other.insert((count, self.db.prepare(&sql)?)).1
            }
        };
        let mut values = (1usize..).zip(&self.values);
        let inserted = values
            .try_for_each(|(index, value)| match *value {
                Value::Null => Ok(()),
                Value::Integer(integer) => statement.raw_bind_parameter(index, integer),
                Value::Text((start, end)) => {
                    let text = Lent(&self.texts[start..end]);
                    statement.raw_bind_parameter(index, text)
                }
            })
            .and_then(|()| statement.raw_execute());
        statement.clear_bindings();
        self.flushed += count as u64;
        self.values.clear();
        self.texts.clear();
        inserted.map(drop)
    }
}

/// A text that SQLite reads in place, where it would otherwise allocate a copy.
struct Lent<'a>(&'a str);

impl ToSql for Lent<'_> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        // SAFETY: only `flush` binds one, and it clears the bindings before the texts change.
        unsafe { place.assign_text(self.0, ffi::SQLITE_STATIC()) }
    }
}
