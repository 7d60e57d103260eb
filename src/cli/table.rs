//! Columns of text, for `sql` and `stats`.

use std::io::{self, Write};

/// Lines up `rows`. Columns that `is_numeric` picks go to the right.
pub fn write_table(
    out: &mut dyn Write,
    rows: &[Vec<String>],
    is_numeric: impl Fn(usize) -> bool,
) -> io::Result<()> {
    /// A longer cell pushes its own row's later cells along, and no other row's.
    const MAX_WIDTH: usize = 80;
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
    };
    let widths: Vec<_> = (0..columns)
        .map(|column| width(column).unwrap_or(0).min(MAX_WIDTH))
        .collect();
    for row in rows {
        let cells = row
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(column, (cell, &width))| match is_numeric(column) {
                true => format!("{cell:>width$}"),
                false => format!("{cell:width$}"),
            });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
