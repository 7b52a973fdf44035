use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use trunkline::Client;
use trunkline_gateway::{Gateway, printable};
use trunkline_proto::types::{Content, Level, ProgressReport, ToolResult};
use trunkline_proto::{Json, Method, Object, Request, code};

use crate::exit::{finding, usage};
use crate::target::{Target, add_pairs};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    call: Call,
    /// Write the result's text or decoded binary to a file, as it arrives
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

/// A tool and its arguments.
#[derive(clap::Args)]
pub struct Call {
    /// The tool's name, as `list` shows it
    pub tool: String,
    /// Arguments, each typed as the tool's schema says
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// Arguments as a JSON object
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
}

impl Call {
    /// The arguments in `--args`, which can be checked before any server starts.
    pub fn given(&self) -> Result<Object> {
        let given = self.args.as_deref().map(|text| Json::parse(text).and_then(|json| Object::parse(&json)));
        let wrong = |fault| usage(format_args!("--args is not a JSON object: {fault}"));
        Ok(given.transpose().map_err(wrong)?.unwrap_or_default())
    }

    /// The request, with the `KEY=VALUE` arguments added to `given`.
    pub async fn request(&self, given: Object, gateway: &Gateway) -> Result<Request> {
        let definition = match gateway.find_tool(&self.tool).await {
            Err(unknown) if unknown.code == code::INVALID_PARAMS => {
                return Err(usage(format_args!("{unknown}. See `trunkline list`")));
            }
            found => found?,
        };
        let schema = definition.and_then(|tool| tool.at(&["inputSchema"])).unwrap_or(Json::NULL);
        let arguments = add_pairs(given, &self.pairs, &schema)?;
        let params = Object::new().with("name", self.tool.as_str()).with("arguments", arguments);
        Ok(Request::new(Method::CallTool, params))
    }
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let given = self.call.given()?;
        let output =
            self.output.clone().map(Output::open).transpose()?.map(|output| Arc::new(Mutex::new(output)));
        self.target
            .with_client(
                |_| {},
                async |gateway, mut client| {
                    let request = self.call.request(given, gateway).await?;
                    if let Some(output) = output.clone() {
                        client = client.on_chunk(move |chunk| output.lock().stream(&chunk));
                    }
                    let bar = ProgressBar::no_length();
                    let reply = reporting(&client, &bar).request(request).await;
                    bar.finish_and_clear();
                    self.show(reply?, output.as_deref())
                },
            )
            .await
    }

    fn show(&self, raw: Object, output: Option<&Mutex<Output>>) -> Result<()> {
        let mut result = ToolResult::from_result(raw.clone())?;
        if let (true, Some(data)) = (result.content.is_empty(), &result.structured_content) {
            result.content.push(Content::text(data.text()));
        }
        if let Some(output) = output.filter(|_| !result.is_error) {
            result.content = output.lock().finish(result.content)?;
        }
        if self.json {
            terminal::json(raw)?;
        } else if !result.content.is_empty() {
            terminal::content(&result.content)?;
        }
        if result.is_error { Err(finding()) } else { Ok(()) }
    }
}

/// Progress and logs go to standard error. The bar shows only on a terminal.
fn reporting(client: &Client, bar: &ProgressBar) -> Client {
    let (bar, under_bar) = (bar.clone(), bar.clone());
    let report = move |report: ProgressReport| {
        let template =
            if report.total.is_some() { "{bar:30} {percent}% {wide_msg}" } else { "{spinner} {wide_msg}" };
        bar.set_style(
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
        );
        bar.set_length(1000);
        bar.set_message(printable(&report.message.unwrap_or_default().replace('\n', " ")).into_owned());
        bar.set_position(report.total.map_or(0.0, |total| 1000.0 * report.progress / total) as u64);
    };
    client.on_progress(report).on_log(Level::Info, move |log| {
        let data = log.data.unwrap_or(Json::NULL);
        under_bar.suspend(|| {
            eprintln!(
                "[{}] {}",
                log.level.to_json().as_str().unwrap_or_default(),
                printable(&data.as_str().unwrap_or(data.text().into()))
            )
        });
    })
}

/// The file that `--output` names. What it held stays until there is something to put in its place.
pub struct Output {
    path: PathBuf,
    file: File,
    written: Vec<u8>,
}

impl Output {
    /// Opened before the call, so that a wrong path does not cost a result.
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        Ok(Self {
            file: file.map_err(|error| usage(format_args!("{}: {error}", path.display())))?,
            path,
            written: Vec::new(),
        })
    }

    /// A chunk that cannot be written is made up for at the end, where the failure is reported.
    fn stream(&mut self, chunk: &Content) {
        let _ = chunk.to_bytes().and_then(Result::ok).map(|bytes| self.append(&bytes));
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.written.is_empty() && self.file.metadata()?.is_file() {
            self.file.set_len(0)?;
            self.file.rewind()?;
        }
        self.file.write_all(bytes)?;
        self.written.extend_from_slice(bytes);
        Ok(())
    }

    /// Makes the file the whole result: its first binary block, or else its text. Gives the blocks left over.
    pub fn finish(&mut self, mut blocks: Vec<Content>) -> Result<Vec<Content>> {
        let whole =
            match blocks.iter().position(|block| block.as_text().is_none() && block.to_bytes().is_some()) {
                Some(binary) => blocks
                    .remove(binary)
                    .to_bytes()
                    .transpose()
                    .context("the result is not valid Base64")?
                    .unwrap_or_default(),
                None => {
                    let texts: Vec<_> = blocks.extract_if(.., |block| block.as_text().is_some()).collect();
                    let texts: Vec<_> = texts.iter().filter_map(Content::as_text).collect();
                    texts.join(if texts.concat().as_bytes() == self.written { "" } else { "\n" }).into_bytes()
                }
            };
        if !whole.starts_with(&self.written) {
            self.written.clear();
        }
        self.append(&whole[self.written.len()..])
            .with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(blocks)
    }
}
