//! Imports point one way. Cargo sees to that between crates, and this test between the modules of one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{
    UseTree,
    visit::{self, Visit},
};

use crate::rig::{checkout, temp_dir};

type Segments = Vec<String>;

/// One file, without its inline modules, its tests and the arguments of macros.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// By the name that each `use` binds.
    imports: BTreeMap<String, Segments>,
    /// What it uses, as opposed to passing it on.
    paths: Vec<Segments>,
}

impl Module {
    fn import(&mut self, mut path: Segments, tree: &UseTree, is_re_export: bool) {
        let (last, name) = match tree {
            UseTree::Group(it) => {
                return it.items.iter().for_each(|tree| self.import(path.clone(), tree, is_re_export));
            }
            UseTree::Path(it) => {
                return self.import([path, vec![it.ident.to_string()]].concat(), &it.tree, is_re_export);
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(it) => (it.ident.to_string(), it.ident.to_string()),
            UseTree::Rename(it) => (it.ident.to_string(), it.rename.to_string()),
        };
        path.push(last);
        self.imports.insert(name, path.clone());
        if !is_re_export {
            self.paths.push(path);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_none() && !item.attrs.iter().any(|attribute| attribute.path().is_ident("cfg")) {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree, !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        // A lone name in lower case is a variable, even if a module has that name too.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.paths.push(segments);
        }
        visit::visit_path(self, path);
    }
}

/// A crate's modules, by their paths from its root.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(&mut self, path: Segments, file: &Path) {
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        let owns_folder = path.is_empty() || file.ends_with("mod.rs");
        let folder = if owns_folder { file.with_file_name("") } else { file.with_extension("") };
        for child in &module.children {
            let files = [format!("{child}.rs"), format!("{child}/mod.rs")].map(|name| folder.join(name));
            let file = files.iter().find(|file| file.exists()).expect("a module is in one of the usual places");
            self.read([&path[..], std::slice::from_ref(child)].concat(), file);
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` names in `module`, however many others pass it on.
    fn origin(&self, module: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, std::slice::from_ref(first)].concat();
        match (first.as_str(), self.0[module].imports.get(first)) {
            ("crate", _) => self.origin(&[], rest),
            ("self", _) => self.origin(module, rest),
            ("super", _) => self.origin(&module[..module.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.origin(&child, rest),
            (_, Some(import)) if import[0] != *first => self.origin(module, &[import, rest].concat()),
            _ => module.to_vec(),
        }
    }

    /// The imports that are part of a cycle, or lie between two. A module counts with all that is in it, and its own
    /// file is `self` among its children.
    fn cycles(&self) -> Vec<String> {
        let file_of = |module: &[String]| [module, &["self".into()]].concat();
        let mut edges = BTreeSet::new();
        for (importer, module) in &self.0 {
            for path in &module.paths {
                let (from, to) = (file_of(importer), file_of(&self.origin(importer, path)));
                let fork = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs);
                edges.extend(fork.map(|fork| (from[..=fork].join("::"), to[..=fork].join("::"))));
            }
        }
        loop {
            let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            if edges.extract_if(.., |(from, to)| !imported.contains(from) || !importers.contains(to)).count() == 0 {
                return edges.iter().map(|(from, to)| format!("{from} imports {to}")).collect();
            }
        }
    }
}

fn cycles_in(root: &Path) -> Vec<String> {
    let mut modules = Crate::default();
    modules.read(Vec::new(), root);
    modules.cycles()
}

#[test]
fn no_modules_of_the_host_or_of_placement_import_each_other() {
    let mut roots: Vec<PathBuf> =
        ["host/src/lib.rs", "plugins/placement/src/lib.rs"].map(|it| checkout().join(it)).into();
    roots.extend(fs::read_dir(checkout().join("host/crates")).unwrap().map(|it| it.unwrap().path().join("src/lib.rs")));
    for root in roots {
        assert_eq!(cycles_in(&root), [""; 0], "in {}", root.display());
    }
}

#[test]
fn cycles_are_found_through_re_exports_and_between_a_module_and_its_child() {
    let dir = temp_dir();
    fs::create_dir(dir.path().join("b")).unwrap();
    for (name, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use a::A;"),
        ("a.rs", "pub struct A(super::b::B);"),
        ("b.rs", "mod inner; pub use inner::B; struct Two(B, B);"),
        ("b/inner.rs", "use crate::{A, c::C}; pub struct B(Box<A>, C, Box<super::Two>);"),
        ("c.rs", "pub struct C; #[cfg(test)] mod tests { use crate::A; }"),
    ] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let expected = ["a imports b", "b imports a", "b::inner imports b::self", "b::self imports b::inner"];
    assert_eq!(cycles_in(&dir.path().join("lib.rs")), expected);
}
