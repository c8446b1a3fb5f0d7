//! Tunes glibc's allocator for a process that lives long and should stay small.

/// Left alone, glibc learns from each large block that is freed to keep the next one in its heaps,
/// up to 32 MiB. One component that was read would then stay resident for each thread that read one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn give_large_blocks_back() {
    for (option, bytes) in [(libc::M_MMAP_THRESHOLD, 256 << 10), (libc::M_TRIM_THRESHOLD, 512 << 10)] {
        // SAFETY: it takes two integers, and is called before any other thread exists.
        unsafe { libc::mallopt(option, bytes) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn give_large_blocks_back() {}
