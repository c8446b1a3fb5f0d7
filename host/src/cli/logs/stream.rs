//! One host's answer to a request for logs: the recent lines, and then new ones. `journal` has the format.

use std::time::Duration;

use anyhow::Context;
use bytes::BytesMut;
use pintle_manager::debug::{
    admin::actions::LOGS_PATH,
    journal::{HEARTBEAT, LogsOrder},
};
use reqwest::{Method, Response};
use tokio::time::timeout;

use crate::cli::{
    logging::LogFields,
    remote::{Admin, HostLocation},
};

const SILENCE: Duration = HEARTBEAT.saturating_mul(3);

pub(super) struct LogStream {
    /// Empty for a host at an address.
    pub pod: String,
    /// Where to resume.
    pub cursor: u64,
    host: Admin,
    response: Response,
    unread: BytesMut,
}

impl LogStream {
    /// Gives the recent lines too.
    pub async fn open(location: &HostLocation, order: &LogsOrder) -> anyhow::Result<(Self, Vec<LogFields>)> {
        let host = location.connect()?;
        let response = timeout(SILENCE, host.open(host.request(Method::POST, LOGS_PATH).json(order))).await;
        let response = response.ok().with_context(|| format!("the host at {} does not answer", host.place()))??;
        let (pod, cursor) = (location.pod().unwrap_or_default().into(), order.after);
        let (mut stream, mut recent) = (Self { pod, cursor, host, response, unread: BytesMut::new() }, Vec::new());
        while let Some(line) = stream.next().await? {
            recent.push(line);
        }
        Ok((stream, recent))
    }

    /// None at the end of the recent lines, and for a heartbeat.
    pub async fn next(&mut self) -> anyhow::Result<Option<LogFields>> {
        let line =
            self.read_line().await.with_context(|| format!("lost the log of the host at {}", self.host.place()))?;
        let no_host = || format!("what answers at {} is not a Pintle host", self.host.place());
        let line = str::from_utf8(&line).with_context(no_host)?.trim_end();
        let (cursor, json) = line.split_once(' ').unwrap_or((line, ""));
        if !cursor.is_empty() {
            self.cursor = cursor.parse().with_context(no_host)?;
        }
        if json.is_empty() {
            return Ok(None);
        }
        let mut fields = LogFields::from_json(json).with_context(no_host)?;
        if !self.pod.is_empty() {
            fields.insert("pod", self.pod.as_str());
        }
        Ok(Some(fields))
    }

    async fn read_line(&mut self) -> anyhow::Result<BytesMut> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Ok(self.unread.split_to(end + 1));
            }
            let chunk = timeout(SILENCE, self.response.chunk()).await.ok().context("it has gone silent")?;
            self.unread.extend_from_slice(&chunk.ok().flatten().context("the connection has closed")?);
        }
    }
}
