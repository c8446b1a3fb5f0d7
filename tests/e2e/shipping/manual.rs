//! Follows docs/install.md, the chart's notes and docs/packages.md, command by command, with the host in its image.

use super::*;
use crate::workbench::{
    desk::{Desk, edit_file, resembles},
    terminal::Terminal,
};

struct Reader<'a> {
    terminal: Terminal<'a>,
    registry: &'a Registry,
}

impl Reader<'_> {
    /// Answers each question with yes.
    fn enter(&self, commands: Vec<String>) -> String {
        let enter = |command: String| {
            let command = command.replace("registry.example.com", &self.registry.address());
            self.terminal.run(&format!("set -o pipefail; {{ {command}\n}} <<<y"))
        };
        commands.into_iter().map(enter).collect::<String>().replace(&self.registry.address(), "registry.example.com")
    }

    fn run(&self, line: &str) -> String {
        self.terminal.run(line)
    }
}

#[test]
fn the_manual_leads_from_a_checkout_to_a_plugin_that_is_installed_upgraded_rolled_back_and_removed() {
    let (desk, registry, cluster) = (Desk::new(), Registry::open(), Cluster::private_with_gc());
    let (hosts, plugins) = (Manual::open("install.md"), Manual::open("packages.md"));
    let reader = Reader { terminal: Terminal::open(&desk), registry: &registry };
    let (top, target) = (desk.path(""), plugin_dir("").ancestors().nth(2).unwrap().to_owned());
    let [top, checkout, target, binary, ca, kubeconfig] =
        [&*top, checkout(), &target, binary(), &registry.ca_file(), &cluster.admin_kubeconfig()]
            .map(|it| it.display().to_string());
    ["namespace", "unmanaged-detector"].into_iter().for_each(|name| drop(plugin_dir(name)));

    // The debug build stands in for the release's, which takes a quarter of an hour.
    reader.run(&format!(
        "strip -o stripped '{binary}'
         export KUBECONFIG='{kubeconfig}' SSL_CERT_FILE='{ca}' DOCKER_CONFIG='{top}' HELM_CONFIG_HOME='{top}' PATH='{top}/dist/pintle/bin':$PATH"
    ));
    let make = hosts.take("The release and the image").remove(0);
    reader.enter(vec![format!(
        "(cd '{checkout}' && CARGO_TARGET_DIR='{target}' PINTLE='{top}/stripped' DIST='{top}/dist' {make})"
    )]);
    assert_contains(
        reader.run("cd dist; sha256sum --check SHA256SUMS; cd .."),
        &["-image.tar: OK", ".tgz: OK", "packages/namespace.tar: OK"],
    );
    assert_eq!(dead_links(&desk.path("dist/pintle")), [] as [String; 0]);

    let output = reader.enter(hosts.take("With Helm"));
    let notes = Manual::commands_in(
        &output
            .split_once("NOTES:")
            .unwrap()
            .1
            .lines()
            .filter(|it| it.starts_with("  "))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let home = cluster.within("pintle-system");
    let pod = Pod::from_image(&cluster, &home.get("Deployment", "pintle"), &registry);
    reader.run(&format!("export PINTLE_ADMIN={}", pod.host.address("admin")));
    cluster.apply(plugin_dir("namespace").join("example"));
    eventually(|| assert!(cluster.within("team-a").exists("ConfigMap", "web-defaults")));
    eventually(|| {
        assert!(reader.run("kubectl get controllers").lines().any(|line| resembles(line, "namespace True Running")))
    });

    follow_packages(&reader, &plugins, &cluster);
    assert_contains(reader.enter(notes), &["greeter is ready"]);
    reader.run("cd ..");
    assert_contains(reader.enter(hosts.take("Adding a plugin")), &["unmanaged-detector is ready"]);

    // A manifest of one's own.
    let printed = documents(&fs::read_to_string(desk.path("greeter/greeter.yaml")).unwrap());
    desk.write("controller.yaml", controller("by-hand", printed.last().unwrap()["spec"].clone()).to_string());
    reader.enter(hosts.take("RBAC for a plugin"));
    (0..3).for_each(|_| drop(reader.enter(hosts.take("Several installations"))));
    assert!(cluster.within("storage").exists("Deployment", "storage-pintle"));
    eventually(|| assert_eq!(cluster.get("Controller", "greeter")["status"]["installation"], "pintle-system/pintle"));

    // The pod is still there, as one that is terminating would be.
    with_jobs(&cluster, &home, || reader.enter(hosts.take("Upgrading and removing")));
    let reasons = cluster.list("Controller").into_iter().map(|it| condition(&it["status"], "Ready")["reason"].take());
    assert_eq!(Vec::from_iter(reasons), ["NoHost"; 3]);
    assert_eq!(reader.enter(hosts.take("Upgrading and removing")), "");
    drop(pod);

    reader.enter(hosts.take("Without Helm"));
    let container = &home.get("Deployment", "pintle")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], registry.reference("pintle:0.1.0"));
}

/// It ends in the project's folder.
fn follow_packages(reader: &Reader<'_>, page: &Manual, cluster: &Cluster) {
    let says = |message: &str| eventually(|| assert_eq!(cluster.get("ConfigMap", "world")["data"]["message"], message));
    let output = reader.enter(page.take("Installing"));
    let text = fs::read_to_string(checkout().join("docs/packages.md")).unwrap();
    for shown in text.split("```text\n").nth(1).unwrap().lines().take_while(|line| *line != "```") {
        assert!(output.lines().any(|line| resembles(line, shown)), "the install does not say {shown:?}:\n{output}");
    }
    says("Hello, world!");

    edit_file(&reader.terminal.dir().join("src/lib.rs"), r#""{}, {}!""#, r#""{}, dear {}!""#);
    assert_contains(
        reader.enter(page.take("Upgrading")),
        &["Hi, dear world!", "It gets no new right", r#""Hello" -> "Hi""#],
    );
    says("Hi, dear world!");

    let [rollback, uninstall] = page.take("Going back, and removing").try_into().unwrap();
    reader.enter(vec![rollback]);
    says("Hello, world!");
    reader.enter(vec![uninstall]);
    assert!(!cluster.exists("Controller", "greeter") && !cluster.exists("ClusterRole", "pintle-plugin-greeter"));
    assert!(cluster.exists("Greeting", "world") && cluster.exists("ConfigMap", "world"));

    reader.enter(page.take("Publishing, and GitOps"));
    says("Hello, dear world!");
}

/// Those to a file or a heading that is not in `dir`, from any page in it.
fn dead_links(dir: &Path) -> Vec<String> {
    let pages = run(Command::new("find").arg(dir).args(["-name", "*.md"])).success();
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let (mut dead, mut count) = (Vec::new(), 0);
    for page in pages.lines().map(Path::new) {
        let text = fs::read_to_string(page).unwrap();
        let prose: String = text.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2)).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.into() } else { page.with_file_name("").join(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let is_alive =
                target.exists() && (heading.is_empty() || fs::read_to_string(&target).is_ok_and(has_heading));
            dead.extend((!is_alive).then(|| format!("{}: {link}", page.display())));
            count += 1;
        }
    }
    assert!(count > 100, "only {count} links were found");
    dead
}
