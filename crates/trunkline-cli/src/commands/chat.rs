//! `trunkline chat`: a model that uses a target's tools.

mod editor;
mod repl;
mod screen;

use std::io::{self, IsTerminal, Read};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use trunkline::types::Root;
use trunkline_agent::{Chat, Error, Model, ModelOptions, Options, Session, Stop};
use trunkline_config::Environment;

use self::repl::Talk;
use self::screen::Screen;
use crate::exit::{Exit, usage};
use crate::target::{Target, on_stop_signal};

const MAX_PIPED_BYTES: u64 = 8 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a model use a target's tools
    #[command(
        after_help = "Example: trunkline chat mcp.json --base-url http://localhost:8080 -p 'What is new?'"
    )]
    Chat(Box<Args>),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The model: gpt..., claude..., gemini..., or a name after openai::, anthropic::, gemini:: or ollama::
    #[arg(long, short, env = "TRUNKLINE_MODEL", value_name = "NAME")]
    model: Option<String>,
    /// An OpenAI-compatible server, such as llama.cpp. Its key, if any, is TRUNKLINE_API_KEY
    #[arg(long, env = "TRUNKLINE_BASE_URL", hide_env_values = true, value_name = "URL")]
    base_url: Option<String>,
    /// Send this one message, print the answer and leave
    #[arg(long, short, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Run these tools without confirmation. * matches any text
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// Let servers use the model without confirmation
    #[arg(long)]
    allow_sampling: bool,
    /// Tell the servers that you work in this folder. Some take that as permission
    #[arg(long, value_name = "DIR")]
    root: Vec<PathBuf>,
    /// Resume the conversation of this name, or begin it, and save it after each message
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Instructions for the model, in place of ours
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// How freely the model samples
    #[arg(long, value_name = "NUMBER")]
    temperature: Option<f64>,
    /// Send images to a local model too
    #[arg(long)]
    images: bool,
    /// The most replies of the model to one message
    #[arg(long, value_name = "N", default_value_t = Options::default().max_turns)]
    max_turns: u32,
    /// The most tokens for one message, read and written
    #[arg(long, value_name = "N", default_value_t = Options::default().max_tokens)]
    max_tokens: u64,
    /// The most tokens in one reply
    #[arg(long, value_name = "N")]
    max_reply_tokens: Option<NonZeroU32>,
    /// With more tools than this, offer search instead
    #[arg(long, value_name = "N", default_value_t = Options::default().max_tools)]
    max_tools: usize,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let Self::Chat(args) = self;
        let screen = Arc::new(Screen::new(args.json));
        args.run(&screen).await.inspect_err(|error| screen.script_error(error))
    }
}

impl Args {
    async fn run(self, screen: &Arc<Screen>) -> Result<()> {
        let (config, options, folder) =
            (self.target.load()?, self.options()?, trunkline_config::home()?.join("chats"));
        let model = ModelOptions { name: self.model, base_url: self.base_url, images: self.images };
        let model = Model::open(&model, &Environment::current()).await.map_err(with_status)?;
        let opened =
            self.session.map(|name| Session::open(&folder, &name)).transpose().map_err(with_status)?;
        let (session, messages) = opened.unzip();
        let only_message = self.prompt.map_or_else(piped_message, |message| Ok(Some(message)))?;
        let mut chat = Chat::start(config, model, options, screen.clone()).await.map_err(with_status)?;
        chat.set_messages(messages.unwrap_or_default());
        let mut talk = Talk { chat, session, folder, screen: screen.clone() };
        let outcome = match only_message {
            Some(message) => talk.send(&message, on_stop_signal()).await.and_then(|stop| match stop {
                Stop::Answered => Ok(()),
                Stop::Cancelled => Err(Exit(130, String::new()).into()),
                _ => Err(crate::exit::finding()),
            }),
            None => talk.converse().await,
        };
        talk.chat.close().await;
        outcome
    }

    fn options(&self) -> Result<Options> {
        Ok(Options {
            system: self.system.clone(),
            allow: self.allow.clone(),
            allow_sampling: self.allow_sampling,
            roots: self.root.iter().map(|folder| root(folder)).collect::<Result<_>>()?,
            temperature: self.temperature,
            max_turns: self.max_turns,
            max_tokens: self.max_tokens,
            max_reply_tokens: self.max_reply_tokens.map(Into::into),
            max_tools: self.max_tools,
        })
    }
}

fn root(folder: &Path) -> Result<Root> {
    let path = folder.canonicalize().ok().filter(|path| path.is_dir());
    let uri = path.and_then(|path| url::Url::from_file_path(path).ok());
    let uri =
        uri.ok_or_else(|| usage(format_args!("--root {}: there is no such folder", folder.display())))?;
    Ok(Root { uri: uri.into(), name: None })
}

fn piped_message() -> Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    match io::stdin().take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        0 => Err(usage("there is no terminal to talk at: give a message with -p, or pipe one in")),
        1..=MAX_PIPED_BYTES => Ok(Some(String::from_utf8_lossy(&bytes).trim_end().into())),
        _ => Err(usage(format_args!("the piped message is over {} MiB", MAX_PIPED_BYTES >> 20))),
    }
}

fn with_status(error: Error) -> anyhow::Error {
    match error {
        Error::Usage(message) => usage(message),
        Error::Model(message) => Exit(3, message).into(),
        Error::Server(error) => error.into(),
    }
}
