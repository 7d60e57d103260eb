//! `ocannl-debug sql`: a query on a run's database, which is made from the journal if need be.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ocannl_debug_core::config::Sources;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_trace::{db, distinct_keys};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Statement};
use serde_json::Value as Json;

use super::reading::Reader;
use super::table::write_table;
use super::{Misuse, Outcome, settings};

/// A table is lined up this many rows at a time, so that any number of them can be printed.
const BATCH: usize = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// One SQLite statement, such as `SELECT kernel, count(*) FROM launches GROUP BY 1`
    #[arg(required_unless_present = "schema")]
    query: Option<String>,
    /// A run's directory, such as log_files/app, or its debug.db [default: the newest run]
    #[arg(long)]
    run: Option<PathBuf>,
    /// Print a JSON object for each row
    #[arg(long)]
    json: bool,
    /// Leave out the names of the columns
    #[arg(long, conflicts_with = "json")]
    no_header: bool,
    /// Print the tables and views that can be queried
    #[arg(long, conflicts_with = "query")]
    schema: bool,
}

impl Args {
    pub fn run(self, sources: &Sources) -> Outcome {
        let reader = Reader::new(&settings(sources)?);
        let mut out = reader.stdout();
        let Some(query) = &self.query else {
            out.write_all(db::SCHEMA.as_bytes())?;
            out.flush()?;
            return Ok(ExitCode::SUCCESS);
        };

        // Declared first, so that it outlives the connection to it.
        let temporary;
        let db = if let Some(db) = self.run.as_deref().and_then(|path| open(path, &reader)) {
            db
        } else {
            let trace = reader.open(self.run.as_deref())?;
            let saved = trace.journal().with_extension("db");
            match open(&saved, &reader) {
                Some(db) => db,
                None => {
                    if saved.exists() {
                        let text = format!(
                            "{} is damaged or of another version, so the journal is read instead",
                            saved.display()
                        );
                        reader.note("warning", &text);
                    }
                    temporary = tempfile::NamedTempFile::new()?.into_temp_path();
                    db::write(&trace, &temporary)?;
                    open(&temporary, &reader)
                        .ok_or("the database that was just written cannot be read")?
                }
            }
        };
        let notes: Option<String> = db.query_row("SELECT notes FROM run", [], |row| row.get(0))?;
        notes
            .iter()
            .flat_map(|it| it.lines())
            .for_each(|note| reader.note("warning", note));

        let misuse = |problem: &dyn std::fmt::Display| {
            Misuse(format!(
                "{problem}; `ocannl-debug sql --schema` lists the tables"
            ))
        };
        let mut statement = db.prepare(query).map_err(|error| misuse(&error))?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(misuse(&"only a statement that reads is allowed").into());
        }
        self.print(&mut statement, &mut out)
    }

    fn print(&self, statement: &mut Statement<'_>, out: &mut impl Write) -> Outcome {
        let names: Vec<String> = statement.column_names().map(Into::into).collect();
        let keys: Vec<_> = distinct_keys(names.iter().map(String::as_str))
            .map(Json::from)
            .collect();
        let has_header = !self.json && !self.no_header;
        let mut table = Vec::from_iter(
            has_header.then(|| names.iter().map(|it| Escaped(it).to_string()).collect()),
        );
        let mut is_text = vec![false; names.len()];
        // A lone column is left bare, for scripts.
        let is_numeric = |is_text: &[bool], column: usize| is_text.len() > 1 && !is_text[column];
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let values = (0..names.len()).map(|column| row.get_ref(column).map(to_json));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            if self.json {
                let pairs = keys
                    .iter()
                    .zip(values)
                    .map(|(key, value)| format!("{key}:{value}"));
                writeln!(out, "{{{}}}", pairs.collect::<Vec<_>>().join(","))?;
                continue;
            }
            is_text
                .iter_mut()
                .zip(&values)
                .for_each(|(is_text, value)| *is_text |= value.is_string());
            table.push(values.iter().map(to_cell).collect());
            if table.len() == BATCH {
                write_table(out, &std::mem::take(&mut table), |column| {
                    is_numeric(&is_text, column)
                })?;
            }
        }
        write_table(out, &table, |column| is_numeric(&is_text, column))?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The database at `path`, if there is one, it has a schema of ours, and its pages are sound. That is
/// asked first, since rows that are printed cannot be taken back.
fn open(path: &Path, reader: &Reader) -> Option<Connection> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
    let version = db.pragma_query_value(None, "user_version", |row| row.get(0));
    let version = version.ok().filter(|it| (1..=db::VERSION).contains(it))?;
    let verdict: String = db
        .query_row("PRAGMA quick_check(1)", [], |row| row.get(0))
        .ok()?;
    if verdict == "ok" && version == 1 {
        let lent = db::lend_findings(&db, path);
        reader.warn(&lent.unwrap_or_else(|error| vec![format!("findings are missing: {error}")]));
    }
    (verdict == "ok").then_some(db)
}

fn to_json(value: ValueRef<'_>) -> Json {
    match value {
        ValueRef::Null => Json::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

fn to_cell(value: &Json) -> String {
    match value {
        Json::Null => "NULL".into(),
        Json::String(text) => Escaped(text).to_string(),
        number => number.to_string(),
    }
}
