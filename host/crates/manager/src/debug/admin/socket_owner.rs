//! Finds the user who owns the other end of a connection on this machine.

use std::net::SocketAddr;

/// Of the socket at `from` that is connected to `to`.
#[cfg(target_os = "linux")]
pub(super) fn of(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    // The kernel hands over a table in pieces, and may skip a row while other sockets come and go.
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().cycle().take(6);
    tables.filter_map(|table| std::fs::read_to_string(table).ok()).find_map(|table| {
        table.lines().find_map(|row| {
            let [_, local, remote, _, _, _, _, user, _, inode, ..] = Vec::from_iter(row.split_whitespace())[..] else {
                return None;
            };
            // A socket that its owner has closed has no inode, and shows as root's.
            (address(local)? == from && address(remote)? == to && inode != "0").then(|| user.parse().ok())?
        })
    })
}

/// From words of 32 bits in hex, each in the machine's own byte order, and a port.
#[cfg(target_os = "linux")]
fn address(text: &str) -> Option<SocketAddr> {
    use std::net::IpAddr;

    let (words, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

/// lsof prints each process's user on a line that starts with `u`, and then its sockets on lines that start with `n`.
#[cfg(not(target_os = "linux"))]
pub(super) fn of(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let output = std::process::Command::new("lsof").args(["-nP", "-Fun", &format!("-iTCP@{from}")]).output().ok()?;
    let output = String::from_utf8(output.stdout).ok()?;
    let (before, _) = output.split_once(&format!("\nn{from}->{to}\n"))?;
    before.lines().rev().find_map(|line| line.strip_prefix('u'))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn an_open_socket_has_its_owner_and_a_closed_one_has_none() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let to = listener.local_addr().unwrap();
        let client = TcpStream::connect(to).unwrap();
        let (_server, from) = listener.accept().unwrap();
        assert_eq!(of(from, to), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(of(from, to), None);
    }
}
