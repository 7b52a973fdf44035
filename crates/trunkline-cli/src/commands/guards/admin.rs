//! Reaches the guards: in this process on a store, or at a gateway's URL.

use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;
use trunkline::Client;
use trunkline_config::Config;
use trunkline_core::{Context, Service};
use trunkline_gateway::Setup;
use trunkline_guard::Guards;
use trunkline_identity::OwnToken;
use trunkline_proto::{Json, Object, Request};

use crate::exit::usage;
use crate::target::Target;

// Whose guards a command is for, and how it prints. The default is the store in the state folder.
#[derive(clap::Args)]
pub struct Common {
    /// Use the store that this config names
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<String>,
    /// Ask the gateway at this URL, as an administrator
    #[arg(long, global = true, conflicts_with = "config")]
    url: Option<url::Url>,
    /// A file that holds the bearer token for --url. The default is TRUNKLINE_ADMIN_TOKEN
    #[arg(long, value_name = "FILE", global = true, requires = "url")]
    token_file: Option<PathBuf>,
    /// Print a line of JSON for each item
    #[arg(long, global = true)]
    pub json: bool,
}

pub enum Admin {
    Local(Guards, Box<Config>),
    Remote(Box<Client>),
}

impl Common {
    pub fn is_for_default_store(&self) -> bool {
        self.config.is_none() && self.url.is_none()
    }

    pub async fn with_admin(self, work: impl AsyncFnOnce(&Admin) -> Result<()>) -> Result<()> {
        let Some(url) = self.url else {
            let config = self.config.as_deref().map(trunkline_config::load).transpose()?.unwrap_or_default();
            let guards = Guards::open(Setup::open(&config).await?.store).await?;
            // Only undo's settings matter here, and a wrong rule must not keep anyone from blocking.
            let mut applied = Config::default();
            applied.settings.undo = config.settings.undo.clone();
            guards.layers(&applied, false).map_err(usage)?;
            let outcome = work(&Admin::Local(guards.clone(), config.into())).await;
            guards.close().await;
            return outcome;
        };
        // The second may hold the key of an administrator, or of an approver.
        let token =
            [OwnToken::Admin, OwnToken::Caller].into_iter().find_map(|it| std::env::var(it.variable()).ok());
        let token = token.filter(|_| self.token_file.is_none());
        let header = token.map(|token| format!("Authorization: Bearer {token}")).into_iter().collect();
        let target = Target { target: admin_url(url).into(), header, token_file: self.token_file };
        target.with_client(|_| {}, async |_, client| work(&Admin::Remote(client.into())).await).await
    }
}

/// The gateway's `/admin`, from its origin or from the URL that its clients use.
fn admin_url(mut url: url::Url) -> url::Url {
    let path = url.path().trim_end_matches('/');
    let base = ["/mcp", "/sse", "/admin"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
    url.set_path(&format!("{base}/admin"));
    url
}

impl Admin {
    pub async fn ask(&self, method: &str, params: Object) -> Result<Object> {
        let request = Request::new(method.into(), params);
        let mut result = match self {
            Self::Local(guards, _) => guards.admin().call(request, Context::default()).await?,
            Self::Remote(client) => client.request(request).await?,
        };
        result.remove("resultType");
        result.remove("_meta");
        Ok(result)
    }

    /// The member `key` of the result.
    pub async fn get<T: DeserializeOwned>(&self, method: &str, params: Object, key: &str) -> Result<T> {
        Ok(self.ask(method, params).await?.remove(key).unwrap_or(Json::NULL).decode()?)
    }
}
