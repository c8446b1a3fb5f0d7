//! `pintle init`, and what `pintle build` refuses. The unit tests have what it makes of each kind of manifest.

use std::path::Path;

use super::*;
use crate::workbench::desk::Desk;

fn fresh_project() -> Desk {
    let desk = Desk::new();
    run(desk.command("cp", "").arg("-R").arg(checkout().join("tests/depot")).arg(".")).success();
    desk
}

/// What `diff` says of it, one file a line.
fn changes_to(project: &Path) -> Vec<String> {
    let output = run(Command::new("diff")
        .env("LC_ALL", "C")
        .arg("-rq")
        .arg(checkout().join("tests/depot"))
        .arg(".")
        .current_dir(project));
    output.stdout.lines().map(String::from).collect()
}

#[test]
fn it_adds_three_things_edits_nothing_and_tells_what_it_could_not_carry_over() {
    let desk = fresh_project();
    let told = desk.pintle("", &["init", "depot"]).success();
    assert_contains(
        told,
        &["Wrote cmd/_pintle.go", "has source.Channel", "has os.ReadFile", "internal/unportable/unportable.go:"],
    );
    let added = ["Only in ./cmd: _pintle.go", "Only in .: controller.yaml", "Only in .: crds"];
    assert_eq!(changes_to(&desk.path("depot")), added);
    let crd = yaml(&desk.read(&format!("depot/crds/{CRD}.yaml")));
    assert!(crd["spec"]["conversion"].is_null() && !crd.to_string().contains("cert-manager"), "{crd}");

    desk.write("depot/controller.yaml", "# mine");
    assert_contains(desk.pintle("depot", &["init"]).failure(), &["cmd/_pintle.go exists already"]);
    fs::remove_file(desk.path("depot/cmd/_pintle.go")).unwrap();
    assert_contains(desk.pintle("depot", &["init"]).failure(), &["controller.yaml exists already"]);
    assert_eq!((desk.read("depot/controller.yaml"), changes_to(&desk.path("depot")).len()), ("# mine".into(), 2));
}

#[test]
fn a_project_that_it_cannot_read_gets_the_cause_and_no_file() {
    for (file, old, new, cause) in [
        ("go.mod", "controller-runtime v0.25.3", "controller-runtime v0.19.1", "needs v0.24 or later"),
        ("config/rbac/kustomization.yaml", "role.yaml", "absent.yaml", "could not render config/default"),
        ("config/manager/manager.yaml", "kind: Deployment", "kind: DaemonSet", "must have one Deployment"),
    ] {
        let desk = fresh_project();
        desk.edit(&format!("depot/{file}"), old, new);
        assert_contains(desk.pintle("depot", &["init"]).failure(), &[cause]);
        assert_eq!(changes_to(&desk.path("depot")).len(), 1, "{cause}");
    }
    assert_contains(Desk::new().pintle("", &["init"]).failure(), &["cannot read go.mod"]);
}

#[test]
fn a_build_leaves_only_the_component_and_gives_the_same_one_in_any_folder() {
    let desk = fresh_project();
    desk.pintle("depot", &["init"]).success();
    assert_eq!(desk.pintle("depot", &["build"]).success(), "Built depot.wasm\n");
    assert_eq!(changes_to(&desk.path("depot")).len(), 4);
    assert!(fs::read(desk.path("depot/depot.wasm")).unwrap() == Component::operator(NAME).as_ref());

    desk.edit("depot/cmd/main.go", "flag.Parse()", "flag.Parse(1)");
    assert_contains(desk.pintle("depot", &["build"]).failure(), &["cmd/main.go:38"]);
    assert!(!desk.path("depot/.pintle-build").exists());
}
