//! The operator as a process of its own, deployed as its kustomization says but for the Pod and the Service.

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use pintle_testenv::{port::Port, tether::Tethered};
use tempfile::TempDir;

use super::*;

pub struct Native {
    cluster: Cluster,
    process: Mutex<Tethered>,
    dir: TempDir,
    ports: [Port; 2],
    pub user: User,
}

impl Native {
    pub fn start(cluster: &Cluster) -> Self {
        let (dir, ports) = (temp_dir(), [(); 2].map(|()| Port::reserve().unwrap()));
        let [metrics, hooks] = ports.each_ref().map(Port::address);
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let redirect = |config: &mut Value| {
            let url = format!("https://{hooks}{}", config["service"]["path"].as_str().unwrap());
            *config = json!({"url": url, "caBundle": BASE64_STANDARD.encode(made.cert.pem())});
        };
        let rendered = run(Command::new("kubectl").arg("kustomize").arg(operator_dir(NAME).join("config/default")));
        for mut object in documents(&rendered.success()) {
            object.pointer_mut("/spec/conversion/webhook/clientConfig").map(redirect);
            let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
            webhooks.into_iter().flatten().for_each(|webhook| redirect(&mut webhook["clientConfig"]));
            cluster.within(HOME).apply(object);
        }

        let user = cluster.within(HOME).account("depot-controller-manager");
        eventually(|| assert!(cluster.within(HOME).may(&user.name, "get", "leases.coordination.k8s.io")));
        let files = [
            ("tls.crt", made.cert.pem()),
            ("tls.key", made.signing_key.serialize_pem()),
            ("kubeconfig", cluster.kubeconfig(&user)),
        ];
        files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
        let mut command = Command::new(operator_dir(NAME).join("manager"));
        command.current_dir(dir.path()).env_clear().env("KUBECONFIG", "kubeconfig").env("POD_NAMESPACE", HOME);
        command.args(["--leader-elect", "--webhook-cert-path=.", "--webhook-host=127.0.0.1"]);
        command.args([format!("--webhook-port={}", hooks.port()), format!("--metrics-bind-address={metrics}")]);
        let process = Mutex::new(Tethered::spawn(command, &dir.path().join("log")).unwrap());
        Self { cluster: cluster.clone(), process, dir, ports, user }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(fetch(self.cluster.client().get(format!("http://{}/metrics", self.ports[0].address()))).unwrap().1)
    }

    /// As the manual says to: its webhook configurations go first.
    pub fn retire(&self) {
        for role in ["Mutating", "Validating"] {
            self.cluster.delete(
                &format!("{role}WebhookConfiguration"),
                &format!("depot-{}-webhook-configuration", role.to_lowercase()),
            );
        }
        self.stop();
    }

    pub fn stop(&self) {
        send_signal(self.process.lock().id(), Signal::TERM);
        let exit = eventually(|| self.process.lock().exit_status().expect("it still runs"));
        assert!(exit.success(), "{}", self.log());
    }
}
