//! Projects in Go and Python, from `new` to a running plugin. Each component takes long to compile,
//! so each is built once.

use std::{fs, time::Duration};

use super::desk::*;
use crate::rig::*;

struct Language {
    name: &'static str,
    main_file: &'static str,
    test: &'static [&'static str],
    passed: &'static str,
    /// What its compiler says of a file that holds only `)`.
    complaint: &'static str,
    /// Types of the kind `Pet`, and the file to add them to.
    pets: [&'static str; 2],
}

const GO: Language = Language {
    name: "go",
    main_file: "main.go",
    test: &["go", "test"],
    passed: "PASS",
    complaint: "main.go:1",
    pets: [
        r#"// +groupName=zoo.example.com
package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Legs,type=integer,JSONPath=.spec.legs
type Pet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec `json:"spec"`
}

type Spec struct {
	// How many it has.
	// +kubebuilder:default=4
	// +kubebuilder:validation:XValidation:rule="self < 9",message="too many"
	Legs int `json:"legs,omitempty"`
}
"#,
        "api/v1/pet.go",
    ],
};

const PYTHON: Language = Language {
    name: "python",
    main_file: "plugin.py",
    test: &["python3", "-m", "pytest"],
    passed: " passed",
    complaint: "SyntaxError",
    pets: [
        r#"
@dataclass
class Spec:
    legs: int = field(default=4, metadata={"description": "How many it has.", "rules": {"self < 9": "too many"}})

@pintle.resource("zoo.example.com/v1", columns={"Legs": ".spec.legs"})
@dataclass
class Pet:
    spec: Spec
"#,
        "plugin.py",
    ],
};

impl Language {
    /// Makes the project `trial`, and runs its tests.
    fn project(&self, kind: &str) -> Desk {
        let desk = Desk::new();
        desk.pintle("", &["new", "trial", "--kind", kind, "--lang", self.name]).success();
        assert_contains(run(desk.command(self.test[0], "trial").args(&self.test[1..])).success(), &[self.passed]);
        desk
    }

    /// `prepare` may change the project.
    fn predicate_filters(&self, prepare: impl FnOnce(&Desk)) -> (Desk, Bench) {
        let desk = self.project("predicate");
        prepare(&desk);
        assert_eq!(desk.pintle("trial", &["build"]).success(), "Built trial.wasm\n");
        let inspection = inspect(&desk, &[]);
        let exports = inspection["exports"].to_string();
        assert!(exports.contains("plugin/predicate") && !exports.contains("plugin/controller"), "{exports}");
        assert_eq!(inspection["configSchema"]["required"], json!(["label"]));

        let bench = Bench::new();
        bench.host.write("trial.wasm", fs::read(desk.path("trial/trial.wasm")).unwrap());
        bench.load("predicates: [{file: trial.wasm, config: {label: tier}, kinds: [{group: '*', kind: Widget}]}]");
        bench.reconciled(&bench.labelled_widget("a", "tier: web"));
        bench.reconciled(&bench.api.label("Widget", "a", "tier", "data"));
        bench.api.label("Widget", "a", "colour", "blue");
        bench.settle();
        assert_eq!(bench.reconciles("a").len(), 2);
        (desk, bench)
    }

    fn controller_greets(&self) {
        // It reconciles the Greetings of every namespace, so it cannot share a cluster with another like it.
        let (desk, cluster) = (self.project("controller"), Cluster::private());
        let ([types, file], mut pintle) = (self.pets, desk.command(binary(), "trial"));
        let file = desk.path("trial").join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, fs::read_to_string(&file).unwrap_or_default() + types).unwrap();
        pintle.args(["dev", "--kubeconfig"]).arg(cluster.admin_kubeconfig());
        let mut dev = Running::start(pintle);
        dev.shows(&["built"]);
        eventually_within(Duration::from_secs(600), || assert_contains(dev.output(), &["[trial] started"]));

        let says =
            |message: &str| eventually(|| assert_eq!(cluster.get("ConfigMap", "world")["data"]["message"], message));
        let is = |name, reason: &str| {
            eventually(|| assert_eq!(condition(&cluster.get("Greeting", name)["status"], "Ready")["reason"], reason));
        };
        cluster.apply(desk.path("trial/example"));
        says("Hello, world!");
        is("world", "Greeted");
        let owner = cluster.get("ConfigMap", "world")["metadata"]["ownerReferences"][0].take();
        assert_eq!(owner["uid"], cluster.get("Greeting", "world")["metadata"]["uid"]);
        cluster.patch("ConfigMap", "world", json!({"data": {"message": "drifted"}}));
        says("Hello, world!");

        cluster.apply(json!({"kind": "ConfigMap", "metadata": {"name": "taken"}}));
        cluster.apply(json!({"kind": "Greeting", "metadata": {"name": "taken"}, "spec": {"who": "you"}}));
        is("taken", "NameTaken");
        cluster.delete("ConfigMap", "taken");
        is("taken", "Greeted");

        // Beside the CRD that was written by hand, there is one from the types.
        let pet = |spec| cluster.rehearse(json!({"kind": "Pet", "metadata": {"name": "a"}, "spec": yaml(spec)})).0;
        assert_eq!(pet("{}").unwrap()["spec"]["legs"], 4);
        assert_contains(pet("legs: 9").unwrap_err()["message"].clone(), &["too many"]);
        assert_contains(
            desk.read("trial/crds/pets.zoo.example.com.yaml"),
            &["How many it has.", "jsonPath: .spec.legs"],
        );

        desk.write(&format!("trial/{}", self.main_file), ")");
        dev.shows(&[self.complaint, "the build failed"]);
        desk.edit("trial/controller.yaml", "salutation: Hello", "salutation: Ahoy");
        says("Ahoy, world!");
        assert!(dev.stop(Signal::TERM).success());

        let inspection = inspect(&desk, &["--config", "{salutation: Hi}"]);
        assert_eq!(inspection["description"]["watches"][0]["kind"]["kind"], "Greeting");
        assert_contains(inspection["grants"].to_string(), &["greetings/status", "configmaps"]);
    }
}

fn inspect(desk: &Desk, args: &[&str]) -> Value {
    serde_json::from_str(&desk.pintle("trial", &[&["inspect", "trial.wasm", "-o", "json"], args].concat()).success())
        .unwrap()
}

#[test]
fn a_new_go_predicate_passes_its_tests_filters_and_links_nothing_of_kubernetes() {
    let (desk, _) = GO.predicate_filters(|_| {});
    let component = fs::read(desk.path("trial/trial.wasm")).unwrap();
    let links = |package: &str| memchr::memmem::find(&component, package.as_bytes()).is_some();
    assert!(links("pintle.dev/sdk/predicate") && !links("k8s.io/apimachinery/pkg"));

    desk.write("trial/main.go", "package main\n\nfunc main() {}\n");
    assert_contains(desk.pintle("trial", &["build"]).failure(), &["is no plugin", "pintle.dev/sdk/controller"]);
}

/// It imports modules of its own with unlikely names, one of another library, and some of the standard library.
const LAZY_LIBRARY: &str = r#"
def shout(text):
    import importlib, fractions, helper, pydoc, zoneinfo
    loud = importlib.import_module(".tests", __name__)
    return f"{loud.upper(text)}{helper.MARK} {fractions.Fraction(2, 4)} {len(text.encode('utf-16'))}"

def fail():
    import not_installed
"#;

/// Adds a dependency, which has one in turn. pip finds both on the desk.
fn depend_on_a_lazy_library(desk: &Desk) {
    let python = |args: &[&str]| run(desk.command("python3", "trial").args(args)).success();
    let relay = "import importlib; upper = importlib.import_module('lazy.1-st').upper";
    let libraries = [
        (
            "lazy",
            "Requires-Dist: helper\n",
            vec![("__init__", LAZY_LIBRARY), ("tests", relay), ("1-st", "upper = str.upper")],
        ),
        ("helper", "", vec![("__init__", "MARK = '!'")]),
    ];
    for (name, requirements, modules) in libraries {
        let (code, info) = (format!("../{name}"), format!("../{name}-1.0.dist-info"));
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requirements}");
        let files =
            [("METADATA", &*metadata), ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"), ("RECORD", "")];
        let files = files.map(|(file, text)| (format!("trial/{info}/{file}"), text)).into_iter();
        for (file, text) in
            files.chain(modules.iter().map(|(module, text)| (format!("trial/{code}/{module}.py"), *text)))
        {
            fs::create_dir_all(desk.path(&file).parent().unwrap()).unwrap();
            desk.write(&file, text);
        }
        python(&["-m", "zipfile", "-c", &format!("../{name}-1.0-py3-none-any.whl"), &code, &info]);
    }
    // Like one from uv, this environment has no pip. It borrows the machine's componentize-py.
    python(&["-m", "venv", "--without-pip", ".venv"]);
    let borrow = "import componentize_py as c, glob, os, sys
site, = glob.glob('.venv/lib/*/site-packages')
home = os.path.dirname(c.__path__[0])
for path in glob.glob(f'{home}/componentize_py*'): os.symlink(path, f'{site}/{os.path.basename(path)}')";
    python(&["-c", borrow]);

    desk.edit("trial/pyproject.toml", "dependencies = []", r#"dependencies = ["lazy>=1"]"#);
    fs::create_dir(desk.path("trial/own")).unwrap();
    desk.write("trial/own/used.py", "WORD = 'hi'");
    desk.write("trial/own/unused.py", "");
    let lazily = r#"    if new.name == "lazy":
        import importlib.util, lazy
        from own import used
        print(lazy.shout(used.WORD), importlib.util.find_spec("own.unused"))
        lazy.fail()
    if old is None:"#;
    desk.edit("trial/plugin.py", "    if old is None:", lazily);
}

#[test]
fn a_new_python_predicate_passes_its_tests_filters_and_imports_its_dependencies_lazily() {
    let (desk, bench) = PYTHON.predicate_filters(depend_on_a_lazy_library);
    bench.widget("lazy", "{}");
    bench.host.wait_for_log(&["HI! 1/2 6 None"]);
    bench.host.wait_for_log(&["the predicate trial.wasm failed", "No module named 'not_installed'"]);

    desk.edit("trial/pyproject.toml", "lazy>=1", "lazy>=2");
    assert_contains(desk.pintle("trial", &["build"]).failure(), &["could not install lazy>=2 into .venv"]);
    desk.edit("trial/pyproject.toml", "lazy>=2", "lazy");
    desk.write("trial/plugin.py", "import pintle\n");
    assert_contains(desk.pintle("trial", &["build"]).failure(), &["plugin.py has no @pintle.predicate"]);
}

#[test]
fn a_new_go_controller_passes_its_tests_and_runs() {
    GO.controller_greets();
}

#[test]
fn a_new_python_controller_passes_its_tests_and_runs() {
    PYTHON.controller_greets();
}

#[test]
fn a_machine_without_the_language_is_told_what_to_install() {
    for (language, advice) in [("go", "go.dev"), ("python", "3.11 or newer")] {
        let desk = Desk::new();
        desk.pintle("", &["new", "trial", "--kind", "predicate", "--lang", language]).success();
        let mut bare = pintle_command();
        assert_contains(run(bare.current_dir(desk.path("trial")).env("PATH", "").arg("build")).failure(), &[advice]);
    }
}
