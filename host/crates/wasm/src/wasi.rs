//! WASI for guests: clocks, random bytes and output, all through the call's host API, and nothing else.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use pintle_runtime::api::{HostApi, Level};
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    HostMonotonicClock, HostWallClock, WasiCtx,
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

use crate::limits::{MAX_RANDOM_BYTES, MAX_TEXT_BYTES};

/// Leads WASI, which is set up once for an instance, to the host API of the call in progress.
#[derive(Clone, Default)]
pub(crate) struct Portal(Arc<Mutex<Passage>>);

#[derive(Default)]
struct Passage {
    api: Option<Arc<dyn HostApi>>,
    /// For stdout and stderr, the start of a line that has not ended.
    unfinished: [Vec<u8>; 2],
    last_words: Option<String>,
}

impl Portal {
    pub fn context(&self, environment: &[(String, String)]) -> WasiCtx {
        WasiCtx::builder()
            // Programs count on having a name. klog, which Kubernetes' Go types link, panics without.
            .arg("plugin")
            .envs(environment)
            .stdout(Output { portal: self.clone(), stream: Stream::Stdout })
            .stderr(Output { portal: self.clone(), stream: Stream::Stderr })
            .wall_clock(self.clone())
            .monotonic_clock(self.clone())
            .secure_random(self.clone())
            .insecure_random(self.clone())
            .insecure_random_seed(u128::from_le_bytes(self.random()))
            .max_random_size(MAX_RANDOM_BYTES.into())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build()
    }

    pub fn open(&self, api: Arc<dyn HostApi>) {
        self.0.lock().api = Some(api);
    }

    /// Gives the last thing that the guest said on stderr or logged as an error.
    pub fn close(&self) -> Option<String> {
        let mut passage = self.0.lock();
        passage.end_line(Stream::Stdout);
        passage.end_line(Stream::Stderr);
        passage.api = None;
        passage.last_words.take()
    }

    pub fn note_last_words(&self, words: String) {
        self.0.lock().last_words = Some(words);
    }

    fn api(&self) -> Arc<dyn HostApi> {
        self.0.lock().api.clone().expect("a guest runs only during a call")
    }

    fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.api().fill_random(&mut bytes);
        bytes
    }
}

impl Passage {
    fn write(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.unfinished[stream as usize];
            line.extend(piece.iter().take(MAX_TEXT_BYTES - line.len()));
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.unfinished[stream as usize]);
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        let Some(api) = self.api.as_ref().filter(|_| !line.is_empty()) else { return };
        match stream {
            Stream::Stdout => api.log(Level::Info, &line, &[]),
            Stream::Stderr => {
                api.log(Level::Warn, &line, &[]);
                if !self.last_words.as_deref().is_some_and(is_cause) || is_cause(&line) {
                    self.last_words = Some(line.into_owned());
                }
            }
        }
    }
}

/// Go's runtime says why it dies, and then prints stacks, whose last line would explain nothing.
fn is_cause(line: &str) -> bool {
    line.starts_with("panic: ") || line.starts_with("fatal error: ")
}

impl HostWallClock for Portal {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.api().wall_clock()
    }
}

impl HostMonotonicClock for Portal {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        // Go's runtime takes zero for a broken clock, and stops.
        (self.api().monotonic_clock().as_nanos() as u64).max(1)
    }
}

impl rand_core::TryRng for Portal {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_le_bytes(self.random()))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(self.random()))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.api().fill_random(bytes);
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone)]
struct Output {
    portal: Portal,
    stream: Stream,
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only later versions of WASI ask for this, and they are not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.portal.0.lock().write(self.stream, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_TEXT_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}
