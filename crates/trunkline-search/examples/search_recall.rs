//! Measures search on labelled tasks, beside plain BM25: `search_recall FOLDER`.
//!
//! The folder holds `tools.jsonl` (`server`, `name`, `description`, `inputSchema`) and `tasks.jsonl` (`steps`,
//! `tools`). Recall is the share of a task's tools among the top 5 of any of its steps, averaged over tasks.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::Path;
use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use trunkline_search::{Document, Index};

const TOP: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tool {
    server: String,
    name: String,
    description: Option<String>,
    input_schema: Box<RawValue>,
}

#[derive(Deserialize)]
struct Task {
    steps: Vec<String>,
    tools: HashSet<String>,
}

impl Tool {
    fn document(&self) -> Document<'_> {
        Document {
            server: &self.server,
            name: &self.name,
            title: "",
            description: self.description.as_deref().unwrap_or_default(),
            input_schema: self.input_schema.get(),
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: search_recall FOLDER")?;
    let tools: Vec<Tool> = read_lines(&Path::new(&folder).join("tools.jsonl"))?;
    let tasks: Vec<Task> = read_lines(&Path::new(&folder).join("tasks.jsonl"))?;
    let recall = |search: &dyn Fn(&str) -> Vec<usize>| {
        let shares = tasks.iter().map(|task| {
            let found: HashSet<_> =
                task.steps.iter().flat_map(|step| search(step)).map(|i| &tools[i].name).collect();
            task.tools.iter().filter(|name| found.contains(name)).count() as f64 / task.tools.len() as f64
        });
        shares.sum::<f64>() / tasks.len() as f64
    };

    let plain = PlainBm25::new(&tools);
    let index = Index::new(tools.iter().map(Tool::document));
    let (theirs, ours) =
        (recall(&|step| plain.search(step)), recall(&|step| index.search(step, TOP, |_| true)));
    println!("{} tools, {} tasks", tools.len(), tasks.len());
    println!("plain BM25  {theirs:.3}\nours        {ours:.3} ({:.2} times)", ours / theirs);

    let started = Instant::now();
    let large = Index::new(tools.iter().cycle().take(10_000).map(Tool::document));
    println!("10,000 tools: indexed in {:.0?}", started.elapsed());
    let started = Instant::now();
    let searches = tasks.iter().flat_map(|task| &task.steps).map(|step| large.search(step, TOP, |_| true));
    let count = std::hint::black_box(searches.collect::<Vec<_>>()).len();
    println!("10,000 tools: searched in {:.1?} on average", started.elapsed() / count.max(1) as u32);
    Ok(())
}

fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Box<dyn Error>> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// BM25 (k1 1.2, b 0.75) over server, name and description. A Chinese character is a word.
struct PlainBm25 {
    documents: Vec<Vec<String>>,
    holders: HashMap<String, f64>,
}

fn plain_words(text: &str) -> Vec<String> {
    let text = text.to_lowercase();
    let latin = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    latin.chain(text.matches(|c| ('\u{4e00}'..='\u{9fff}').contains(&c))).map(String::from).collect()
}

impl PlainBm25 {
    fn new(tools: &[Tool]) -> Self {
        let text = |tool: Document| format!("{} {} {}", tool.server, tool.name, tool.description);
        let documents: Vec<_> = tools.iter().map(|tool| plain_words(&text(tool.document()))).collect();
        let mut holders = HashMap::new();
        for word in documents.iter().flat_map(|words| words.iter().collect::<HashSet<_>>()) {
            *holders.entry(word.clone()).or_default() += 1.0;
        }
        Self { documents, holders }
    }

    fn search(&self, query: &str) -> Vec<usize> {
        let count = self.documents.len() as f64;
        let average = self.documents.iter().map(Vec::len).sum::<usize>() as f64 / count;
        let query = plain_words(query);
        let score = |words: &Vec<String>| {
            let scores = query.iter().filter_map(|wanted| {
                let holders = self.holders.get(wanted)?;
                let repeats = words.iter().filter(|word| *word == wanted).count() as f64;
                let rarity = (1.0 + (count - holders + 0.5) / (holders + 0.5)).ln();
                Some(rarity * repeats / (repeats + 1.2 * (0.25 + 0.75 * words.len() as f64 / average)))
            });
            scores.sum::<f64>()
        };
        let mut ranked: Vec<_> = self.documents.iter().map(score).enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(TOP).map(|(position, _)| position).collect()
    }
}
