//! One host's answer to a request for logs: the recent lines, an empty line, and then new ones.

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
    logging::Fields,
    remote::{Admin, Location},
};

const SILENCE: Duration = HEARTBEAT.saturating_mul(3);

pub(super) struct LogStream {
    /// Empty for a host at an address.
    pub pod: String,
    /// The time of the last line.
    pub newest: String,
    host: Admin,
    response: Response,
    unread: BytesMut,
}

impl LogStream {
    /// Gives the recent lines too.
    pub async fn open(location: &Location, order: &LogsOrder) -> anyhow::Result<(Self, Vec<Fields>)> {
        let host = location.connect()?;
        let response = timeout(SILENCE, host.open(host.request(Method::POST, LOGS_PATH).json(order))).await;
        let response = response.ok().with_context(|| format!("the host at {} does not answer", host.place()))??;
        let (pod, newest) = (location.pod().unwrap_or_default().into(), order.after.clone());
        let (mut stream, mut recent) = (Self { pod, newest, host, response, unread: BytesMut::new() }, Vec::new());
        while let Some(line) = stream.next().await? {
            recent.push(line);
        }
        Ok((stream, recent))
    }

    /// None for an empty line.
    pub async fn next(&mut self) -> anyhow::Result<Option<Fields>> {
        let line =
            self.read_line().await.with_context(|| format!("lost the log of the host at {}", self.host.place()))?;
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let no_host = || format!("what answers at {} is not a Pintle host", self.host.place());
        let mut fields = Fields::from_json(&line).with_context(no_host)?;
        self.newest = fields.text("ts").into();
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
