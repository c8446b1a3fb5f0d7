//! What outlasts a restart of a server: addresses, credentials and files.

use std::{fs, io, path::Path};

use tempfile::TempDir;

use crate::{credentials::ClusterCredentials, error::Error, port::Port};

pub struct Site {
    pub api_port: Port,
    pub etcd_port: Port,
    pub etcd_peer_port: Port,
    pub credentials: ClusterCredentials,
    pub audit: bool,
    pub dir: TempDir,
}

impl Site {
    /// Reserves the ports, and makes an empty folder in `parent`.
    pub fn new(parent: &Path, audit: bool) -> Result<Self, Error> {
        let port = || Port::reserve().map_err(Error::io("reserve a port on 127.0.0.1"));
        Ok(Self {
            api_port: port()?,
            etcd_port: port()?,
            etcd_peer_port: port()?,
            credentials: ClusterCredentials::generate()?,
            audit,
            dir: private_dir_in(parent).map_err(Error::io(format!("make a folder in {}", parent.display())))?,
        })
    }

    pub fn write(&self, name: &str, content: &str) -> Result<(), Error> {
        let path = self.dir.path().join(name);
        fs::write(&path, content).map_err(Error::io(format!("write {}", path.display())))
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.api_port.address())
    }
}

/// The folder holds keys and tokens, so only its owner may enter.
pub fn private_dir_in(parent: &Path) -> io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    tempfile::Builder::new().prefix("pintle-cluster-").permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)
}
