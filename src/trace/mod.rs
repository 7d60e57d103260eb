//! Records, the journal, the run directory, formats and queries.
