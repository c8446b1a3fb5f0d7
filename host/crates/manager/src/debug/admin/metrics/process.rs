//! The `process_*` metrics that every Prometheus client has. Those read from /proc exist only on Linux.

use std::{
    fmt, fs,
    time::{SystemTime, UNIX_EPOCH},
};

use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge};
use rustix::{
    param::page_size,
    process::{Resource, getrlimit},
    time::{ClockId, clock_gettime},
};

use super::page::{Exposition, gauge};

pub fn write(page: &mut Exposition, started: SystemTime) -> fmt::Result {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let cpu = ConstCounter::new(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9);
    page.single("process_cpu_seconds", "CPU time spent, in user and system mode.", Some(cpu))?;

    let started = started.duration_since(UNIX_EPOCH).ok().map(|time| ConstGauge::new(time.as_secs()));
    page.single("process_start_time_seconds", "When the host started, since the Unix epoch.", started)?;

    let pages = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mut sizes = pages.split(' ').map_while(|count| Some(gauge(count.parse::<usize>().ok()? * page_size())));
    page.single("process_virtual_memory_bytes", "Address space in use.", sizes.next())?;
    page.single("process_resident_memory_bytes", "Memory in use, mapped files included.", sizes.next())?;

    let open = fs::read_dir("/proc/self/fd").ok().map(|files| gauge(files.count()));
    page.single("process_open_fds", "Open file descriptors.", open)?;
    page.single("process_max_fds", "The limit on those.", getrlimit(Resource::Nofile).current.map(ConstGauge::new))
}
