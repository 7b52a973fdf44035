//! Paged lists, from both sides.

use std::collections::HashSet;

use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError};

use crate::{Context, Service};

const MAX_ITEMS: usize = 200_000;
const MAX_PAGES: usize = 10_000;
const MAX_MIB: usize = 128;

/// The page of `items` that `request` asks for.
pub fn page<'a>(request: &Request, items: impl Iterator<Item = &'a Json>, size: usize) -> Reply {
    let key = request.method.list_key().ok_or_else(|| RpcError::method_not_found(&request.method))?;
    let start = match request.params.get_str("cursor").filter(|cursor| !cursor.is_empty()) {
        Some(cursor) => {
            cursor.parse().map_err(|_| RpcError::invalid_params("the cursor is not one of ours"))?
        }
        None => 0usize,
    };
    let mut rest = items.skip(start);
    let listed = Json::array(rest.by_ref().take(size));
    let next = rest.next().map(|_| start.saturating_add(size).to_string());
    Ok(Object::complete().with(key, listed).with_some("nextCursor", next).uncached())
}

/// Adds the items of every page to `items`. What came before a failure stays there.
pub async fn list_all(service: &dyn Service, method: Method, cx: &Context, items: &mut Vec<Json>) -> Reply {
    let key = method.list_key().ok_or_else(|| RpcError::method_not_found(&method))?;
    let mut request = Request::bare(method);
    let (mut cursors, mut bytes) = (HashSet::new(), 0);
    loop {
        let mut page = service.call(request.clone(), cx.clone()).await?;
        bytes += page.size_hint();
        items.extend(page.remove(key).iter().flat_map(Json::items).take(MAX_ITEMS + 1));
        let next =
            page.remove("nextCursor").filter(|cursor| cursor.as_str().is_some_and(|text| !text.is_empty()));
        if items.len() > MAX_ITEMS
            || (next.is_some() && (cursors.len() + 1 >= MAX_PAGES || bytes > MAX_MIB << 20))
        {
            let limits = format!("{MAX_ITEMS} items, {MAX_PAGES} pages or {MAX_MIB} MiB");
            return Err(RpcError::internal(format_args!("{} goes on past {limits}", request.method)));
        }
        match next {
            Some(cursor) if cursors.insert(cursor.detached()) => request.params.set("cursor", cursor),
            // A cursor that comes round again has nothing new behind it.
            _ => return Ok(page),
        }
    }
}
