//! The inspector's library. The page and the subcommands are tested with the program.

mod changes;
mod lint;
