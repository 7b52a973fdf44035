//! Checks the golden transcripts against the schemas that the specification publishes.

mod schema;
mod transcript;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use schema::Schema;
use transcript::Transcript;

const GOLDEN: &str = "crates/trunkline/tests/golden";

fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(1).map(PathBuf::from);
    let specification =
        args.next().context("name a checkout of modelcontextprotocol/modelcontextprotocol")?;
    let ext_tasks = args.next().unwrap_or_else(|| specification.join("../ext-tasks"));
    let tasks = Schema::read(&ext_tasks.join("schema/draft/schema.json"))
        .context("name a checkout of modelcontextprotocol/ext-tasks as the second argument")?;

    let (mut lines, mut faults) = (0, 0);
    for folder in sorted_entries(Path::new(GOLDEN))?.iter().filter(|path| path.is_dir()) {
        let revision = folder.file_name().context("a folder has a name")?;
        let core = Schema::read(&specification.join("schema").join(revision).join("schema.json"))?;
        for file in
            sorted_entries(folder)?.iter().filter(|path| path.extension().is_some_and(|e| e == "jsonl"))
        {
            let mut transcript = Transcript::new(&core, &tasks);
            for (index, line) in fs::read_to_string(file)?.lines().enumerate() {
                lines += 1;
                if let Err(fault) = transcript.check_line(line) {
                    faults += 1;
                    println!("{}:{}: {fault:#}", file.display(), index + 1);
                }
            }
        }
    }
    ensure!(lines > 0, "there are no transcripts in {GOLDEN}");
    ensure!(faults == 0, "{faults} of {lines} lines do not fit their revision's schema");
    println!("All {lines} lines fit their revision's schema.");
    Ok(())
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
