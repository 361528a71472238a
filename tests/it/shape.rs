//! The source keeps its shape: no files import each other in a circle, and no types share a name.
//!
//! Code under `#[cfg(test)]` is exempt. Paths inside a macro's arguments or an attribute are not
//! seen, and neither are method calls.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A path as it is written, or a module's path from `crate`.
type Segments = Vec<String>;

/// What one file declares and mentions.
#[derive(Default)]
struct SourceFile {
    types: Vec<String>,
    /// Every name that it defines and that another file could import.
    items: BTreeSet<String>,
    modules: Vec<String>,
    /// The name and the path of each `use`. A glob's name is `*`.
    imports: Vec<(String, Segments)>,
    /// The paths in its code and its private imports. A re-export alone is not a use.
    used: Vec<Segments>,
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|cfg| cfg.parse_args::<syn::Ident>().is_ok_and(|name| name == "test"))
}

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Segments)> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(name) if name.ident == "self" => {
            vec![(prefix[prefix.len() - 1].clone(), prefix.to_vec())]
        }
        UseTree::Name(name) => vec![(name.ident.to_string(), with(&name.ident))],
        UseTree::Rename(name) => vec![(name.rename.to_string(), with(&name.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), prefix.to_vec())],
        UseTree::Group(group) => group.items.iter().flat_map(|t| flatten(t, prefix)).collect(),
    }
}

impl Visit<'_> for SourceFile {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name, is_type) = match item {
            Item::Struct(item) => (&item.attrs, Some(&item.ident), true),
            Item::Enum(item) => (&item.attrs, Some(&item.ident), true),
            Item::Trait(item) => (&item.attrs, Some(&item.ident), true),
            Item::Type(item) => (&item.attrs, Some(&item.ident), true),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident), false),
            Item::Const(item) => (&item.attrs, Some(&item.ident), false),
            Item::Static(item) => (&item.attrs, Some(&item.ident), false),
            Item::Impl(item) => (&item.attrs, None, false),
            Item::Mod(item) => (&item.attrs, None, false),
            Item::Use(item) => (&item.attrs, None, false),
            _ => return,
        };
        if !is_test(attributes) {
            self.items.extend(name.map(ToString::to_string));
            self.types.extend(name.filter(|_| is_type).map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.modules.extend(module.content.is_none().then(|| module.ident.to_string()));
        visit::visit_item_mod(self, module);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let imports = flatten(&item.tree, &[]);
        if matches!(item.vis, Visibility::Inherited) {
            self.used.extend(imports.iter().map(|(_, path)| path.clone()));
        }
        self.imports.extend(imports);
    }

    /// The path in `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

struct SourceTree(BTreeMap<Segments, SourceFile>);

impl SourceTree {
    /// `read` gives the text of a module such as `store/redis`, and of the root for `lib`.
    fn parse(read: impl Fn(&str) -> String) -> Self {
        let (mut files, mut unread) = (BTreeMap::new(), vec![Segments::new()]);
        while let Some(module) = unread.pop() {
            let text = read(&if module.is_empty() { "lib".to_owned() } else { module.join("/") });
            let mut file = SourceFile::default();
            file.visit_file(&syn::parse_file(&text).unwrap());
            unread.extend(file.modules.iter().map(|name| [&module[..], &[name.into()]].concat()));
            files.insert(module, file);
        }
        Self(files)
    }

    fn of_this_crate() -> Self {
        let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let read = |file: String| std::fs::read_to_string(src.join(file));
        Self::parse(|name| read(format!("{name}.rs")).or(read(format!("{name}/mod.rs"))).unwrap())
    }

    /// The module that defines what `path` names in `module`. None for a module, a local variable
    /// or an item of another crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<Segments> {
        let (file, (first, rest)) = (&self.0[module], path.split_first()?);
        let through = |(name, import): &(String, Segments)| match name.as_str() {
            // An import that begins with the name being looked up comes from another crate.
            _ if import[0] == *first => None,
            "*" if ["crate", "super", "self"].contains(&&*import[0])
                || file.modules.contains(&import[0]) =>
            {
                self.resolve(module, &[import, path].concat())
            }
            name if name == first => self.resolve(module, &[import, rest].concat()),
            _ => None,
        };
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "super" => self.resolve(module.split_last()?.1, rest),
            "self" => self.resolve(module, rest),
            _ if file.modules.contains(first) && !rest.is_empty() => {
                self.resolve(&[module, &path[..1]].concat(), rest)
            }
            _ if file.items.contains(first) => Some(module.to_vec()),
            _ => file.imports.iter().find_map(through),
        }
    }

    /// Each import that is part of a circle, as `from -> to`.
    fn circular_imports(&self) -> Vec<String> {
        let imported_by = |(module, file): (&Segments, &SourceFile)| {
            let targets = file.used.iter().filter_map(|path| self.resolve(module, path));
            let others = targets.filter(|target| target != module).map(|target| target.join("/"));
            (module.join("/"), others.collect())
        };
        let edges: BTreeMap<String, BTreeSet<String>> = self.0.iter().map(imported_by).collect();
        let reaches = |from: &String, to: &String| {
            let (mut seen, mut unvisited) = (BTreeSet::new(), vec![from]);
            while let Some(module) = unvisited.pop() {
                unvisited.extend(edges[module].iter().filter(|&next| seen.insert(next)));
            }
            seen.contains(to)
        };
        let all = edges.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
        all.filter(|(from, to)| reaches(to, from)).map(|(a, b)| format!("{a} -> {b}")).collect()
    }

    /// Each name that several types have, with their modules.
    fn shared_names(&self) -> Vec<String> {
        let mut modules = BTreeMap::<_, Vec<_>>::new();
        for (module, file) in &self.0 {
            for name in &file.types {
                modules.entry(name).or_default().push(module.join("/"));
            }
        }
        let shared = modules.iter().filter(|(_, modules)| modules.len() > 1);
        shared.map(|(name, modules)| format!("{name}: {}", modules.join(", "))).collect()
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = SourceTree::of_this_crate().circular_imports();
    assert!(imports.is_empty(), "these imports make circles:\n{}", imports.join("\n"));
}

#[test]
fn no_two_types_share_a_name() {
    let names = SourceTree::of_this_crate().shared_names();
    assert!(names.is_empty(), "these names belong to several types:\n{}", names.join("\n"));
}

/// `a` re-exports from its child `b`, which imports from `a`. Each gets some more code.
fn example(in_a: &str, in_b: &str) -> SourceTree {
    SourceTree::parse(|module| match module {
        "lib" => "mod a; mod c;".to_owned(),
        "a" => format!("mod b; pub use b::*; pub use b::g; pub struct A; {in_a}"),
        "a/b" => format!("use super::A; pub struct B; pub fn g() {{}} {in_b}"),
        _ => "use crate::a::B; pub struct C;".to_owned(),
    })
}

#[test]
fn a_circle_is_found_through_re_exports_but_not_in_tests() {
    let circles = |in_a, in_b| example(in_a, in_b).circular_imports();
    assert_eq!(circles("", "#[cfg(test)] use crate::c::C;"), [""; 0]);
    assert_eq!(circles("", "fn f(_: crate::c::C) {}"), ["a/b -> c", "c -> a/b"]);
    assert_eq!(circles("fn f() { g() }", ""), ["a -> a/b", "a/b -> a"]);
    assert_eq!(circles("use crate::c::C;", ""), ["a -> c", "a/b -> a", "c -> a/b"]);
}

#[test]
fn a_shared_name_is_found_but_not_in_tests() {
    assert_eq!(example("", "#[cfg(test)] mod tests { struct C; }").shared_names(), [""; 0]);
    assert_eq!(example("trait C {}", "type C = u8;").shared_names(), ["C: a, a/b, c"]);
}
