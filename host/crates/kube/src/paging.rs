//! Goes through the pages of a list.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use kube::client::Body;
use pintle_core::{ApiError, Outline, reason};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    page::PageReader,
    transport::{Connection, Transport},
};

/// Each page has a cost of its own to the server, so after the first they grow, as far as the objects are small.
const FIRST_PAGE_ITEMS: usize = 500;
const MAX_PAGE_ITEMS: usize = 2000;
const PAGE_BYTES: usize = 16 << 20;

/// Accounts for the memory that a list takes.
#[async_trait]
pub trait Meter: Sync {
    /// The list has grown by this much. It goes on when this returns, or ends with the error.
    async fn charge(&self, bytes: usize) -> Result<(), ApiError>;
}

pub(crate) struct Pager<'a, R> {
    /// Each page goes by the credentials of its moment.
    pub connection: watch::Receiver<Connection>,
    /// For each page, from when its turn comes.
    pub timeout: Duration,
    /// Takes a limit, and the previous page's continue token.
    pub request: R,
    pub meter: Option<&'a dyn Meter>,
}

/// A page that has been asked for.
struct Page {
    limit: usize,
    transport: Arc<Transport>,
    response: AbortOnDropHandle<Result<Response<Body>, ApiError>>,
}

enum Sequel {
    Page(Page),
    End { resource_version: String },
}

impl<R: Fn(usize, &str) -> Result<Request<Bytes>, ApiError>> Pager<'_, R> {
    /// Hands over each item as it arrives, in order, and gives the list's resource version. `each` tells how
    /// many bytes it has kept.
    pub async fn read(&self, mut each: impl FnMut(Outline<'_>) -> usize) -> Result<String, ApiError> {
        let mut page = self.ask(FIRST_PAGE_ITEMS, "")?;
        loop {
            match self.read_page(page, &mut each).await? {
                Sequel::Page(next) => page = next,
                Sequel::End { resource_version } => return Ok(resource_version),
            }
        }
    }

    async fn read_page(&self, page: Page, each: &mut impl FnMut(Outline<'_>) -> usize) -> Result<Sequel, ApiError> {
        let lost = |error| ApiError::new(reason::UNREACHABLE, format_args!("a request ended within the host: {error}"));
        let (late, mut deadline) = (|_| page.transport.timed_out(self.timeout), Instant::now() + self.timeout);
        let mut body = timeout_at(deadline, page.response).await.map_err(late)?.map_err(lost)??.into_body();
        let (mut reader, mut next) = (PageReader::new(), None);
        while let Some(chunk) = timeout_at(deadline, page.transport.read_some(&mut body)).await.map_err(late)?? {
            let mut kept = 0;
            reader.feed(&chunk, &mut |item| kept += each(item));
            deadline += self.charge(kept).await?;
            // The server prepares the next page while this one ends. Asked sooner, it would only wait for
            // us, with its own deadline running. A custom kind's token comes last, and so too late for this.
            if next.is_none() && reader.items_read() >= page.limit * 3 / 4 {
                next = self.ask_for_sequel(&reader)?;
            }
            tokio::task::consume_budget().await;
        }
        let mut kept = 0;
        let resource_version = reader.finish(&mut |item| kept += each(item))?;
        self.charge(kept).await?;
        if next.is_none() {
            next = self.ask_for_sequel(&reader)?;
        }
        Ok(next.map_or(Sequel::End { resource_version }, Sequel::Page))
    }

    /// Tells how long that took, which is no fault of the server's.
    async fn charge(&self, bytes: usize) -> Result<Duration, ApiError> {
        let (Some(meter), 1.., started) = (self.meter, bytes, Instant::now()) else { return Ok(Duration::ZERO) };
        meter.charge(bytes).await.map(|()| started.elapsed())
    }

    fn ask_for_sequel(&self, reader: &PageReader) -> Result<Option<Page>, ApiError> {
        let Some(token) = reader.continue_token() else { return Ok(None) };
        let item_bytes = reader.bytes_read().div_ceil(reader.items_read().max(1));
        self.ask((PAGE_BYTES / item_bytes).clamp(FIRST_PAGE_ITEMS, MAX_PAGE_ITEMS), token).map(Some)
    }

    fn ask(&self, limit: usize, token: &str) -> Result<Page, ApiError> {
        let (transport, request) = (self.connection.borrow().clone()?, (self.request)(limit, token)?);
        let sender = transport.clone();
        let response = tokio::spawn(async move { sender.send(request).await }.in_current_span());
        Ok(Page { limit, transport, response: AbortOnDropHandle::new(response) })
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::{Router, body::Body, routing::get};
    use futures::{StreamExt, stream};
    use tokio::{net::TcpListener, sync::Notify};

    use super::*;

    fn items(numbers: std::ops::Range<usize>) -> String {
        let item = |number| format!(r#"{{"metadata":{{"name":"{number}"}},"data":"{}"}}"#, "x".repeat(4000));
        numbers.map(item).collect::<Vec<_>>().join(",")
    }

    /// From a server that sends the `ending` of its first page only once the second has been asked for.
    async fn list(ending: &'static str) -> Result<(Vec<String>, String), ApiError> {
        let asked = Arc::new(Notify::new());
        let was_asked = asked.clone();
        let first = async move || {
            let start = format!(r#"{{"metadata":{{"continue":"second"}},"items":[{}"#, items(0..FIRST_PAGE_ITEMS));
            let end = stream::once(async move { was_asked.notified().await }).map(move |()| ending.to_owned());
            Body::from_stream(stream::iter([start]).chain(end).map(Ok::<_, Infallible>))
        };
        let second = async move || {
            asked.notify_one();
            format!(r#"{{"items":[{}],"metadata":{{"resourceVersion":"7"}}}}"#, items(FIRST_PAGE_ITEMS..510))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().route("/", get(first)).route("/second", get(second));
        let _server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));

        let transport = Transport::connect(kube::Config::new(url.parse().unwrap())).await.unwrap();
        let pager = Pager {
            connection: watch::channel(Ok(transport)).1,
            meter: None,
            timeout: Duration::from_secs(60),
            request: |_, token: &str| Request::get(format!("/{token}")).body(Bytes::new()).map_err(ApiError::invalid),
        };
        let mut names = Vec::new();
        let keep = |item: Outline<'_>| names.push_mut(item.metadata_text("name").unwrap()).len();
        let resource_version = pager.read(keep).await?;
        Ok((names, resource_version))
    }

    #[tokio::test]
    async fn the_next_page_is_asked_for_early_and_read_in_its_turn() {
        let names = (0..510).map(|number| number.to_string()).collect();
        assert_eq!(list("]}").await, Ok((names, "7".into())));
    }

    #[tokio::test]
    async fn a_page_that_ends_badly_fails_the_list_although_the_next_was_asked_for() {
        let error = list("]").await.unwrap_err();
        assert!(error.message.contains("not a list"), "{error}");
    }
}
