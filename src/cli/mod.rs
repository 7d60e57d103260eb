//! The `ocannl-debug` command, one file to a subcommand.
