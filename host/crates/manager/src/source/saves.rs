//! Tells whether a file is still being saved. Its first half may well be a valid manifest, with another meaning.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

/// How many times `settle` a file counts as open on the word of file events, of which one may get lost.
const LONGEST_OPEN: u32 = 60;

/// What file events last told of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastSeen {
    /// It took its place whole.
    Renamed,
    /// It was written to, and has not been closed since.
    Open,
}

pub struct Saves {
    /// How long a save may pause between closing the file and opening it again.
    pub settle: Duration,
    pub last_seen: BTreeMap<PathBuf, LastSeen>,
}

impl Saves {
    /// Ask after reading the file: if the answer is no, no write overlapped the read.
    pub fn is_unfinished(&self, path: &Path) -> bool {
        let Ok(file) = File::open(path) else { return false };
        let quiet_for = match (is_open_for_writing(&file), self.last_seen.get(path)) {
            (Some(true), _) => return true,
            (_, Some(LastSeen::Renamed)) => return false,
            (None, Some(LastSeen::Open)) => self.settle * LONGEST_OPEN,
            _ => self.settle,
        };
        // A file server's clock may be ahead of ours.
        let age = || Some(file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_else(|ahead| ahead.duration()));
        age().is_some_and(|age| age < quiet_for)
    }
}

/// The kernel refuses a read lease on such a file. None if it will not tell: it tells only the file's owner and root.
#[cfg(target_os = "linux")]
fn is_open_for_writing(file: &File) -> Option<bool> {
    use std::{io, os::fd::AsRawFd};

    const F_SETSIG: libc::c_int = 10;
    // NFS, CIFS and SMB2 also refuse when their server has delegated nothing.
    const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

    let control = |command, argument: libc::c_int| {
        // SAFETY: the descriptor is open, and each of these commands takes an integer.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if result == -1 { Err(io::Error::last_os_error().kind()) } else { Ok(()) }
    };
    let is_local = rustix::fs::fstatfs(file).is_ok_and(|it| !NETWORK_FILE_SYSTEMS.contains(&(it.f_type as u32)));
    // A writer that comes while we hold the lease would otherwise end the host with SIGIO. SIGURG is ignored.
    let probe = || {
        control(F_SETSIG, libc::SIGURG)?;
        control(libc::F_SETLEASE, libc::F_RDLCK)?;
        control(libc::F_SETLEASE, libc::F_UNLCK)
    };
    match is_local.then(probe)? {
        Ok(()) => Some(false),
        Err(error) => (error == io::ErrorKind::WouldBlock).then_some(true),
    }
}

#[cfg(not(target_os = "linux"))]
fn is_open_for_writing(_: &File) -> Option<bool> {
    None
}
