//! Putting a server on a transport.

use trunkline_core::accept::Host;
use trunkline_core::{CancellationToken, stdio};

use crate::{Result, Server};

impl Server {
    /// The server as a transport takes it. It fails if a handler needs [`State`](crate::State) that is missing,
    /// or has a schema that is not valid.
    pub fn into_host(self) -> Result<Host> {
        self.0.registry.check(&self)?;
        Ok(Host {
            limits: self.0.limits,
            revisions: self.0.revisions.clone(),
            signature: Some(self.0.signature.clone()),
            ..Host::new(self)
        })
    }

    /// Serves the program that started this one, until it closes our input.
    ///
    /// On Unix, what handlers print goes to standard error from then on, and cannot corrupt a message.
    pub async fn serve_stdio(self) -> Result<()> {
        Ok(stdio::serve(self.into_host()?, CancellationToken::new()).await?)
    }

    /// Serves at `/mcp` and `/sse` on a loopback address, with no token, until Ctrl-C or SIGTERM.
    ///
    /// For any other address, use [`Server::serve_http_with`] and say who gets in.
    #[cfg(feature = "http")]
    pub async fn serve_http(self, address: impl tokio::net::ToSocketAddrs) -> Result<()> {
        self.serve_http_with(address, crate::http::server::Options::default()).await
    }

    /// Serves at `/mcp` and `/sse` until Ctrl-C or SIGTERM. Beyond loopback it needs an authenticator.
    #[cfg(feature = "http")]
    pub async fn serve_http_with(
        self,
        address: impl tokio::net::ToSocketAddrs,
        options: crate::http::server::Options,
    ) -> Result<()> {
        let listener = tokio::net::TcpListener::bind(address).await?;
        let (address, stop) = (listener.local_addr()?, stdio::stop_signal());
        if !address.ip().is_loopback() && options.guard.authenticator.is_none() {
            return Err(format!(
                "{address} is open to other machines: set `guard.authenticator`, or use loopback"
            )
            .into());
        }
        let site = crate::http::server::Site::new(self.into_endpoint(options)?);
        eprintln!("Serving MCP at http://{address}/mcp");
        site.serve(listener, stop).await;
        Ok(())
    }

    /// The server as a tower service, to mount in an application of your own.
    ///
    /// ```
    /// # use trunkline::prelude::*;
    /// # fn main() -> Result<()> {
    /// let endpoint = Server::new("notes").into_endpoint(Default::default())?;
    /// let app: axum::Router = axum::Router::new().route_service("/mcp", endpoint);
    /// # Ok(())
    /// # }
    /// ```
    #[cfg(feature = "http")]
    pub fn into_endpoint(
        self,
        options: crate::http::server::Options,
    ) -> Result<crate::http::server::Endpoint> {
        Ok(crate::http::server::Endpoint::new(self.into_host()?, options))
    }

    /// Serves on stdio, or on HTTP if the command line is `--listen ADDRESS`.
    #[cfg(feature = "http")]
    pub async fn serve(self) -> Result<()> {
        match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
            [] => self.serve_stdio().await,
            [flag, address] if flag == "--listen" => self.serve_http(address).await,
            _ => Err("run with no arguments for stdio, or with `--listen 127.0.0.1:8080` for HTTP".into()),
        }
    }
}
