//! A command on a pseudo-terminal, with an emulator that shows what a person would see.

use std::{
    fs::File,
    io::{Read, Write},
    num::NonZeroU16,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command, ExitStatus},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use rustix::{
    process::{ioctl_tiocsctty, setsid},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

use super::eventually;

pub struct Screen {
    child: Child,
    terminal: File,
    emulator: Arc<Mutex<vt100::Parser>>,
}

impl Screen {
    pub fn open(mut command: Command, columns: u16, rows: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = File::from(openpt(flags).unwrap());
        unlockpt(&terminal).unwrap();
        set_size(&terminal, columns, rows);
        let end = || ioctl_tiocgptpeer(&terminal, flags).unwrap();
        command.env("TERM", "xterm-256color").stdin(end()).stdout(end()).stderr(end());
        // It gets SIGHUP if the test dies, since the terminal is its own.
        let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
        // SAFETY: between fork and exec it makes two system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let emulator = Arc::new(Mutex::new(vt100::Parser::new(cells(rows), cells(columns), 0)));
        let (mut output, shown, mut buffer) = (terminal.try_clone().unwrap(), emulator.clone(), [0; 4096]);
        thread::spawn(move || {
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().process(&buffer[..length]);
            }
        });
        Self { child, terminal, emulator }
    }

    pub fn text(&self) -> String {
        self.emulator.lock().screen().contents()
    }

    /// Whether a full-screen program has the terminal.
    pub fn is_taken_over(&self) -> bool {
        self.emulator.lock().screen().alternate_screen()
    }

    pub fn press(&self, keys: &str) {
        (&self.terminal).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.emulator.lock().set_size(cells(rows), cells(columns));
        set_size(&self.terminal, columns, rows);
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually(|| self.child.try_wait().unwrap().expect("it still runs"))
    }
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

fn set_size(terminal: impl AsFd, columns: u16, rows: u16) {
    tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
