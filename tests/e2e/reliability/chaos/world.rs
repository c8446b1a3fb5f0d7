//! A hub and a member cluster, with every stock plugin at work.

use std::time::Duration;

use reqwest::Method;

use super::{model::Id, probes, witness::Witness};
use crate::rig::*;

const ON_HUB: [&str; 4] = ["namespace", "unmanaged-detector", "import-policy", "placement"];
const AGENT: &str = "member-agent";
const COPIED: &str = r#"[{group: "", kind: ConfigMap}, {group: "", kind: Secret}]"#;
const PLACED: &str = "v1/Namespace,ConfigMap,Secret; rbac.authorization.k8s.io/v1/ClusterRole; storage.example.com";

/// Those that keep children on the hub.
const OWNERS: [&str; 2] = ["namespace", "import-policy"];

/// A seed whose host missed an owner's end waits this long, and a restore must take less.
pub const ORPHAN_GRACE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Clusters {
    pub hub: Cluster,
    pub member: Cluster,
}

impl Clusters {
    pub fn api(&self, id: &Id) -> Api {
        if id.on_hub { &self.hub } else { &self.member }.within(&id.namespace)
    }

    pub fn get(&self, id: &Id) -> Value {
        self.api(id).get(id.kind, &id.name)
    }

    /// `None` if it is gone or going.
    pub fn uid(&self, id: &Id) -> Option<Value> {
        let metadata = &self.get(id)["metadata"];
        metadata.get("uid").filter(|_| metadata["deletionTimestamp"].is_null()).cloned()
    }

    pub fn delete(&self, id: &Id, propagation: &str) {
        let (api, options) = (self.api(id), json!({"propagationPolicy": propagation}));
        unless_absent(api.request(Method::DELETE, &api.path(id.kind, &id.name), Some(&options)));
    }
}

pub fn unless_absent(answer: Result<Value, Value>) {
    assert!(answer.as_ref().err().is_none_or(|status| status["code"] == 404), "{answer:?}");
}

pub struct World {
    pub clusters: Clusters,
    pub witness: Witness,
    /// The hub's, of which one leads.
    pub replicas: Vec<Host>,
    /// In a sharded world with two replicas, a third that has all the files and does not run.
    spare: Option<Host>,
    /// Of each controller on the hub.
    shards: u32,
    pub agent: Host,
    /// Every way from a host to an API server, if they can be broken.
    pub links: Vec<Proxy>,
    pub plugins: Vec<Plugin>,
    agent_on_hub: User,
}

pub struct Plugin {
    name: &'static str,
    spec: Value,
    is_tagged: bool,
}

impl World {
    pub fn calm(hub: Cluster, member: Cluster) -> Self {
        let user = hub.unrestricted_user();
        // The name that the troubled replicas take from their Lease, so that children's marks compare equal.
        let (replica, agent) = (Host::new(&hub).args(&["--installation=default/pintle"]), Host::new(&member));
        agent.write("hub.kubeconfig", hub.kubeconfig(&user));
        Self::start(vec![replica], agent, user, Vec::new())
    }

    pub fn troubled(hub: Cluster, member: Cluster) -> Self {
        let (user, links) = (hub.unrestricted_user(), [&hub, &hub, &hub, &member].map(Proxy::to));
        let replica = |link| replica(Host::new(&hub).through(link));
        let agent = hasty(Host::new(&member).through(&links[3]));
        agent.write("hub.kubeconfig", links[2].kubeconfig(&user));
        let mut world = Self::start(vec![replica(&links[0]), replica(&links[1])], agent, user, links.into());
        // Has both builds of each plugin compiled before any seed depends on it.
        (0..world.plugins.len()).for_each(|plugin| world.swap_code(plugin));
        world.swap_all();
        world
    }

    fn start(replicas: Vec<Host>, agent: Host, agent_on_hub: User, links: Vec<Proxy>) -> Self {
        let clusters = Clusters { hub: replicas[0].cluster().clone(), member: agent.cluster().clone() };
        let witness = Witness::new(clusters.clone());
        let mut world = Self {
            clusters,
            witness,
            replicas,
            spare: None,
            shards: 1,
            agent,
            links,
            plugins: Vec::new(),
            agent_on_hub,
        };
        for name in ON_HUB.into_iter().chain([AGENT]) {
            let mut installed = Value::Null;
            for host in world.hosts_of(name) {
                host.install(name, |spec| {
                    spec["workers"] = json!(4);
                    // Each kind is a watch to break and reopen, and those with no objects add only time.
                    match name {
                        "namespace" => spec["config"]["kinds"] = yaml(COPIED),
                        "placement" => spec["config"]["allowedAPIs"] = json!(PLACED),
                        AGENT => spec["clusters"] = json!({"hub": {"kubeconfig": "hub.kubeconfig"}}),
                        _ => {}
                    }
                    installed = spec.clone();
                });
            }
            world.plugins.push(Plugin { name, spec: installed, is_tagged: false });
        }
        let Clusters { hub, member } = &world.clusters;
        for cluster in [hub, member] {
            cluster.apply(plugin_dir("unmanaged-detector").join("example/1-kind.yaml"));
        }
        // Started any sooner, the garbage collector would take 30 s to learn of the plugins' kinds.
        hub.start_controller_manager();
        world.hosts().for_each(Host::restart);
        world.each_controller(|host, plugin| drop(host.wait_until_ready(plugin.name)));
        world
    }

    /// From now on the hub's replicas share the keys of every plugin, and of the probes.
    pub fn shard(&mut self) {
        let quick = |host: Host| host.timer("own-writes-wait", &format!("{:?}", probes::COOL_DOWN));
        self.replicas = self.replicas.drain(..).map(|host| quick(host).start()).collect();
        let spare = quick(replica(Host::new(&self.clusters.hub)));
        for file in std::fs::read_dir(self.replicas[0].plugins()).unwrap().map(Result::unwrap) {
            spare.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
        self.spare = Some(spare);
        self.holders_of(SCRIPTED).for_each(|host| host.write("scripted.wasm", Component::fixture("scripted")));
        self.reshard(4);
        eventually(|| self.assert_at_rest());
    }

    pub fn is_sharded(&self) -> bool {
        self.shards > 1
    }

    pub fn reshard(&mut self, count: u32) {
        self.shards = count;
        self.plugins.iter_mut().filter(|it| it.name != AGENT).for_each(|it| it.spec["shards"] = json!(count));
        for host in self.holders_of(SCRIPTED) {
            host.write_manifest(SCRIPTED, &probes::spec(count));
            self.plugins.iter().filter(|it| it.name != AGENT).for_each(|it| host.write_manifest(it.name, &it.spec));
        }
    }

    pub fn scale(&mut self, stopped: usize) {
        match self.spare.take() {
            Some(spare) => self.replicas.push(spare.start()),
            None => {
                let replica = self.replicas.remove(stopped % self.replicas.len());
                assert!(replica.stop().success());
                self.spare = Some(replica);
            }
        }
    }

    /// These replicas hold every shard between them, and each has its part.
    pub fn assert_spread_over<'a>(&self, replicas: impl Iterator<Item = &'a Host>) {
        let replicas = Vec::from_iter(replicas);
        ON_HUB.into_iter().chain([SCRIPTED]).for_each(|name| drop(crate::shards::spread(&replicas, name, self.shards)));
    }

    /// The hosts that have a plugin's files, whether or not they run.
    pub fn holders_of(&self, plugin: &str) -> impl Iterator<Item = &Host> {
        self.hosts_of(plugin).iter().chain(self.spare.as_ref().filter(|_| plugin != AGENT))
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.replicas.iter().chain([&self.agent])
    }

    pub fn leader(&self) -> Option<&Host> {
        self.replicas.iter().find(|replica| replica.status()["leader"] == true)
    }

    fn hosts_of(&self, plugin: &str) -> &[Host] {
        if plugin == AGENT { std::slice::from_ref(&self.agent) } else { &self.replicas }
    }

    fn each_controller(&self, visit: impl Fn(&Host, &Plugin)) {
        for plugin in &self.plugins {
            self.hosts_of(plugin.name).iter().for_each(|host| visit(host, plugin));
        }
    }

    /// Mends every link, and wakes a paused leader.
    pub fn heal(&self) {
        self.links.iter().for_each(Proxy::heal);
        self.replicas.iter().for_each(|replica| replica.signal(Signal::CONT));
    }

    pub fn swap_code(&mut self, plugin: usize) {
        self.plugins[plugin].is_tagged ^= true;
        let Plugin { name, is_tagged, .. } = self.plugins[plugin];
        let component = if is_tagged { Component::plugin(name).tagged("chaos") } else { Component::plugin(name) };
        let component = component.precompiled();
        self.holders_of(name).for_each(|host| host.write(&format!("{name}.wasm"), &component));
    }

    pub fn swap_manifest(&mut self, plugin: usize) {
        let workers = &mut self.plugins[plugin].spec["workers"];
        *workers = json!(workers.as_u64().unwrap() % 4 + 1);
        let Plugin { name, spec, .. } = &self.plugins[plugin];
        self.holders_of(name).for_each(|host| host.write_manifest(name, spec));
    }

    /// Swaps every controller, and waits for all the work that this causes.
    pub fn swap_all(&mut self) {
        (0..self.plugins.len()).for_each(|plugin| self.swap_manifest(plugin));
        self.each_controller(|host, Plugin { name, spec, .. }| {
            let workers = format!(r#"controller_runtime_max_concurrent_reconciles{{controller="{name}"}}"#);
            eventually(|| assert_eq!(host.metrics().get(&workers), spec["workers"].as_f64()));
        });
        eventually(|| self.assert_at_rest());
    }

    pub fn wait_until_idle(&self) {
        eventually(|| self.hosts().for_each(|host| assert_none(&host.status(), &["mailbox", "queued", "active"])));
    }

    pub fn reconciles(replica: &Host) -> [u64; 2] {
        OWNERS.map(|plugin| replica.reconciles(plugin))
    }

    /// Waits until a new leader has been through its keys. `earlier` are its `reconciles` as a standby.
    pub fn wait_for_work(leader: &Host, earlier: [u64; 2]) {
        for (plugin, earlier) in OWNERS.into_iter().zip(earlier) {
            eventually(|| assert!(leader.reconciles(plugin) > earlier, "{plugin} has not run"));
            leader.wait_until_idle(plugin);
        }
    }

    /// Idle, with a leader, and with nothing failing that might yet be tried again.
    pub fn assert_at_rest(&self) {
        self.assert_settled(&["mailbox", "queued", "active", "failing"]);
    }

    /// The same, but for keys that fail, as some do amid a script.
    pub fn assert_caught_up(&self) {
        self.assert_settled(&["mailbox", "queued", "active"]);
    }

    fn assert_settled(&self, counts: &[&str]) {
        if self.is_sharded() {
            self.assert_spread_over(self.replicas.iter());
        }
        let statuses: Vec<_> = self.hosts().map(Host::status).collect();
        assert_eq!(statuses.iter().filter(|status| status["leader"] == true).count(), 2, "the agent and one replica");
        for status in &statuses {
            assert!(each(&status["controllers"]).all(|it| it["ready"] == true), "{:#}", status["controllers"]);
            each(&status["informers"]).for_each(|it| assert!(it["synced"] == true && it["error"].is_null(), "{it:#}"));
            // A standby keeps the keys that it had as leader.
            if status["leader"] == true || self.is_sharded() {
                assert_none(status, counts);
            }
        }
    }

    /// To the hub, and to the member. Lease renewals, heartbeats and Events are no change of state.
    pub fn writes(&self) -> [Requests; 2] {
        let on_hub: Vec<_> = self.holders_of(SCRIPTED).map(Host::user).chain([&self.agent_on_hub]).collect();
        let on_hub = self.clusters.hub.requests_by(&Vec::from_iter(on_hub.iter().map(|user| user.name.as_str())));
        let is_change = |write: &Request| !["leases", "memberclusters/status", "events"].contains(&&*write.resource);
        [on_hub, self.agent.requests()].map(|requests| requests.writes().matching(is_change))
    }

    /// The objects that were deleted since the last call, although they were wanted throughout.
    pub fn losses(&mut self) -> Vec<String> {
        let [on_hub, _] = self.writes();
        self.witness.report(&on_hub)
    }
}

fn hasty(host: Host) -> Host {
    host.timer("retry-cap", "500ms").timer("backoff-cap", "500ms").timer("orphan-grace", &format!("{ORPHAN_GRACE:?}"))
}

fn replica(host: Host) -> Host {
    hasty(host).args(&[
        "--leader-elect",
        "--leader-election-lease-duration=3s",
        "--leader-election-renew-deadline=2s",
        "--leader-election-retry-period=250ms",
    ])
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn assert_none(status: &Value, counts: &[&str]) {
    each(&status["controllers"]).for_each(|it| assert!(counts.iter().all(|count| it[count] == 0), "{it:#}"));
}
