//! `trunkline schema`

use anyhow::Result;

use crate::terminal;

pub fn run() -> Result<()> {
    terminal::line(format_args!("{:#}", trunkline_config::json_schema()))?;
    Ok(())
}
