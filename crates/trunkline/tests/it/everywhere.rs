//! Each check on each transport, in each revision.

use trunkline::Revision;

use crate::checks::{self, test_each_check};
use crate::server::fixture;
use crate::way::{Way, soon};
use crate::web::{Relay, Web, serve_axum};

test_each_check!(everywhere);

async fn everywhere(name: &str, check: impl AsyncFn(&Way)) {
    let server = fixture();
    let attach = move |builder: trunkline::ClientBuilder| {
        Box::pin(std::future::ready(Ok(builder.attach(server.clone())))) as _
    };
    soon(check(&Way { oldest: Revision::LATEST, connect: Box::new(attach) })).await;

    let try_on = async |target: String, revision| {
        println!("{name}: {revision} to {target}");
        soon(check(&Way::to(target, revision, revision))).await;
    };
    for revision in Revision::ALL {
        try_on(crate::children::quoted_example("fixture"), revision).await;
        try_on(Web::of(fixture()).await.url, revision).await;
    }
    for revision in [Revision::LATEST, Revision::LATEST_LEGACY] {
        let mounted = axum::Router::new()
            .route_service("/api/mcp", fixture().into_endpoint(Default::default()).unwrap());
        try_on(serve_axum(mounted).await + "/api/mcp", revision).await;
    }
    try_on(Relay::old_sse_only(&Web::of(fixture()).await).await.url, Revision::V2024_11_05).await;
}
