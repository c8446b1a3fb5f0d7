//! A real OCI registry on loopback. Unless it is open, it asks for a password.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use pintle_testenv::{port::Port, tether::Tethered};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::{Api, Component, Value, api::fetch, checkout, eventually, json, pintle_command, run, temp_dir};

/// The bcrypt hash of the password, at the lowest cost.
const HTPASSWD: &str = "author:$2b$04$HQEfq.x7EW93wM9OWMdDH.C3DwbLKhDv.BxE1Q5HwXYVaLAdD5KIW\n";

pub struct Registry {
    process: Mutex<Option<Tethered>>,
    dir: TempDir,
    port: Port,
    tls: bool,
}

/// What `pintle push` told.
pub struct Pushed {
    pub pinned: String,
    /// Of the component.
    pub digest: String,
}

impl Registry {
    pub const USERNAME: &str = "author";
    pub const PASSWORD: &str = "open sesame";

    /// With a certificate from a private authority.
    pub fn with_tls() -> Self {
        Self::new(true, false)
    }

    pub fn plain() -> Self {
        Self::new(false, false)
    }

    /// With TLS, and no password.
    pub fn open() -> Self {
        Self::new(true, true)
    }

    fn new(tls: bool, is_open: bool) -> Self {
        let registry = Self { process: Mutex::new(None), dir: temp_dir(), port: Port::reserve().unwrap(), tls };
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": registry.dir().join("data")}},
            "auth": {"htpasswd": {"realm": "tests", "path": registry.write("htpasswd", HTPASSWD)}},
            "http": {"addr": registry.address(), "secret": "tests"},
        });
        if is_open {
            config.as_object_mut().unwrap().remove("auth");
        }
        if tls {
            let mut authority = CertificateParams::default();
            authority.distinguished_name.push(DnType::CommonName, "registry-ca");
            authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
            let key = KeyPair::generate().unwrap();
            let serving = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
            // A bundle, in which ours is not the first.
            let other = rcgen::generate_simple_self_signed(["other.test".into()]).unwrap().cert.pem();
            registry.write("ca.pem", other + &authority.pem());
            config["http"]["tls"] = json!({
                "certificate": registry.write("serving.pem", serving.pem()),
                "key": registry.write("serving.key", key.serialize_pem()),
            });
        }
        registry.write("registry.yaml", config.to_string());
        registry.write("config.json", registry.docker_config(Self::PASSWORD));
        registry.start();
        registry
    }

    pub fn start(&self) {
        static PROGRAM: LazyLock<String> =
            LazyLock::new(|| run(&mut Command::new(checkout().join("scripts/registry"))).success().trim().into());
        let mut command = Command::new(&*PROGRAM);
        command.env_clear().arg("serve").arg(self.dir().join("registry.yaml"));
        *self.process.lock() = Some(Tethered::spawn(command, &self.dir().join("log")).unwrap());
        eventually(|| TcpStream::connect(self.port.address()).unwrap_or_else(|e| panic!("{e}: {}", self.log())));
    }

    pub fn stop(&self) {
        *self.process.lock() = None;
    }

    /// Holds a Docker config that can log in.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn address(&self) -> String {
        self.port.address().to_string()
    }

    pub fn reference(&self, repository_and_tag: &str) -> String {
        format!("{}/{repository_and_tag}", self.address())
    }

    /// The flag with which `pintle` can reach it.
    pub fn flag(&self) -> String {
        match self.tls {
            true => format!("--registry-ca-file={}", self.ca_file().display()),
            false => format!("--plain-http-registry={}", self.address()),
        }
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir().join("ca.pem")
    }

    /// Stores a pull secret named `pull` in `api`'s namespace, and returns a source that uses it.
    pub fn source(&self, api: &Api, reference: &str) -> Value {
        Self::store_login(api, &self.docker_config(Self::PASSWORD));
        json!({"oci": reference, "pullSecret": {"namespace": api.namespace, "name": "pull"}})
    }

    pub fn store_login(api: &Api, config: &str) {
        let (kind, data) = ("kubernetes.io/dockerconfigjson", json!({".dockerconfigjson": config}));
        api.apply(json!({"kind": "Secret", "type": kind, "metadata": {"name": "pull"}, "stringData": data}));
    }

    /// `cosign` or `oras` from a file in tests/e2e/environments, logged in here. Whatever else it asks for goes nowhere.
    pub fn client(&self, environment: &str, program: &str) -> Command {
        let mut command = super::installed(environment, program);
        command.env_clear().current_dir(self.dir()).env("HOME", self.dir()).env("DOCKER_CONFIG", self.dir());
        command.env("HTTPS_PROXY", format!("http://{}", self.address())).env("COSIGN_PASSWORD", "");
        command
    }

    pub fn docker_config(&self, password: &str) -> String {
        let auth = BASE64_STANDARD.encode(format!("{}:{password}", Self::USERNAME));
        json!({"auths": {self.address(): {"auth": auth}}}).to_string()
    }

    /// A `pintle push` that has neither a login nor [`Self::flag`] yet.
    pub fn push_command(&self, content: impl AsRef<[u8]>, repository_and_tag: &str) -> Command {
        let mut command = pintle_command();
        command.arg("push").arg(self.write("pushed.wasm", content)).arg(self.reference(repository_and_tag));
        command
    }

    pub fn push(&self, component: &Component, repository_and_tag: &str) -> Pushed {
        let mut command = self.push_command(component, repository_and_tag);
        let output = run(command.arg(self.flag()).env("DOCKER_CONFIG", self.dir()));
        let digest = output.stderr.split_whitespace().last().unwrap_or_default().into();
        Pushed { pinned: output.success().trim().into(), digest }
    }

    /// Reads `/v2/PATH` of a plain registry.
    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.send(reqwest::Method::GET, path, |request| request)).unwrap()
    }

    pub fn put_manifest(&self, path: &str, manifest: &Value) {
        let media_type = manifest["mediaType"].as_str().unwrap();
        self.send(reqwest::Method::PUT, path, |request| request.header("content-type", media_type).json(manifest));
    }

    /// Where it keeps the blob or manifest with the digest that `reference` ends in.
    pub fn stored(&self, reference: &str) -> PathBuf {
        let hex = reference.rsplit(':').next().unwrap();
        self.dir().join(format!("data/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    fn send(
        &self,
        method: reqwest::Method,
        path: &str,
        finish: impl FnOnce(reqwest::RequestBuilder) -> reqwest::RequestBuilder,
    ) -> String {
        let client = super::Cluster::shared().client();
        let request = client.request(method, format!("http://{}/v2/{path}", self.address()));
        let request = request.basic_auth(Self::USERNAME, Some(Self::PASSWORD));
        let (code, body) =
            fetch(finish(request.header(
                "accept",
                "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json",
            )))
            .unwrap();
        assert!(code < 300, "{code}: {body}");
        body
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn log(&self) -> String {
        fs::read_to_string(self.dir().join("log")).unwrap_or_default()
    }
}
