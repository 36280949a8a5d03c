//! Tests that hold the rules of docs/reference/architecture.md: a core that names no task, imports that run one way, and one
//! file that copies tensors.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

use crate::shell::root;

const CRATES: [&str; 6] = ["policy-runtime", "simulator", "policy-toolchain", "trainer", "firmware", "xtask"];

/// Each top-level module has the set of those that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_ours = |name: &str| !["target", "__pycache__"].contains(&name);
    let entries = WalkDir::new(folder)
        .into_iter()
        .filter_entry(move |entry| is_ours(&entry.file_name().to_string_lossy()));
    entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file())
}

fn tokens_of(path: &Path) -> Vec<TokenTree> {
    fs::read_to_string(path).unwrap().parse::<TokenStream>().unwrap().into_iter().collect()
}

/// Returns the paths that start here, with a `use` declaration's braces expanded.
fn paths_at(tokens: &[TokenTree]) -> Vec<Vec<String>> {
    match tokens {
        [TokenTree::Ident(first), colon, second_colon, rest @ ..]
            if is(colon, ":") && is(second_colon, ":") =>
        {
            paths_at(rest).into_iter().map(|path| [vec![first.to_string()], path].concat()).collect()
        }
        [TokenTree::Ident(last), ..] => vec![vec![last.to_string()]],
        [TokenTree::Group(braces), ..] => {
            let inner: Vec<_> = braces.stream().into_iter().collect();
            inner.split(|token| is(token, ",")).flat_map(paths_at).filter(|path| !path.is_empty()).collect()
        }
        _ => vec![Vec::new()],
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// Collects the paths that lead through the crate's root, without that part. The tokens lie `depth` modules below it.
fn collect_root_paths(tokens: &[TokenTree], depth: usize, found: &mut Vec<Vec<String>>) {
    for (index, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = index >= 2 && is(&tokens[index - 2], "mod");
            collect_root_paths(&Vec::from_iter(group.stream()), depth + usize::from(is_module), found);
        } else if index == 0 || !is(&tokens[index - 1], ":") || index < 2 || !is(&tokens[index - 2], ":") {
            for path in paths_at(&tokens[index..]) {
                let supers = path.iter().take_while(|name| *name == "super").count();
                match path.first() {
                    Some(first) if first == "crate" => found.push(path[1..].to_vec()),
                    _ if supers == depth && supers > 0 => found.push(path[supers..].to_vec()),
                    _ => {}
                }
            }
        }
    }
}

/// Maps each name that the root or its `internal` re-exports to the module that it comes from.
fn collect_exports(tokens: &[TokenTree], exports: &mut BTreeMap<String, String>) {
    for (index, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            collect_exports(&Vec::from_iter(group.stream()), exports);
        } else if is(token, "use") {
            for path in paths_at(&tokens[index + 1..]) {
                if let (Some(module), Some(name)) = (path.iter().find(|name| *name != "crate"), path.last()) {
                    exports.insert(name.clone(), module.clone());
                }
            }
        }
    }
}

/// Reads which top-level modules name which others, in their code, their macros and their tests.
fn imports_of(sources: &Path) -> Imports {
    let mut exports = BTreeMap::new();
    for root_file in ["lib.rs", "main.rs"].map(|name| sources.join(name)).iter().filter(|path| path.exists())
    {
        collect_exports(&tokens_of(root_file), &mut exports);
    }
    let is_module =
        |name: &str| sources.join(name).with_extension("rs").exists() || sources.join(name).is_dir();
    let mut imports = Imports::new();
    for file in files_in(sources).filter(|file| file.extension() == Some("rs".as_ref())) {
        let path = file.strip_prefix(sources).unwrap().with_extension("");
        let modules: Vec<_> =
            path.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
        if ["lib", "main", "bin"].contains(&modules[0]) {
            continue;
        }
        let mut paths = Vec::new();
        collect_root_paths(&tokens_of(&file), modules.len(), &mut paths);
        let names = paths.iter().filter_map(|path| path.iter().find(|name| *name != "internal"));
        let imported = names.filter_map(|name| if is_module(name) { Some(name) } else { exports.get(name) });
        imports
            .entry(modules[0].into())
            .or_default()
            .extend(imported.filter(|name| *name != modules[0]).cloned());
    }
    imports
}

/// Drops the modules that import nothing or that nothing imports, until only circles are left.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|names| names.retain(|name| before.contains_key(name)));
        imports
            .retain(|module, names| !names.is_empty() && before.values().any(|names| names.contains(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_circle_among_its_top_level_modules() {
    let mut found = BTreeMap::new();
    for name in CRATES.into_iter().chain(["tests"]) {
        let imports = imports_of(&root().join(name).join("src"));
        assert!(!imports.is_empty(), "{name} has no modules");
        found.extend(Some((name, circles(imports))).filter(|(_, circles)| !circles.is_empty()));
    }
    assert!(found.is_empty(), "these modules import each other: {found:#?}");
}

#[test]
fn a_circle_is_found_through_re_exports_braces_and_super() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (name, source) in [
        ("lib.rs", "pub use a::A; pub mod internal { pub use crate::c::{C, D}; }"),
        ("a.rs", "use crate::{b::deep::B, leaf}; // crate::c"),
        ("b/deep.rs", "fn f(_: crate::internal::D, _: super::top::T) {}"),
        ("c.rs", "mod inner { fn f() { m!(super::super::A) } }"),
        ("leaf.rs", "/// [`crate::a`]\nmod tests { use super::a; }"),
        ("top.rs", "use crate::a::*;"),
    ] {
        fs::write(folder.path().join(name), source).unwrap();
    }
    let circle = format!("{:?}", circles(imports_of(folder.path())));
    assert_eq!(circle, r#"{"a": {"b"}, "b": {"c"}, "c": {"a"}}"#);
}

#[test]
fn outside_their_own_folders_only_one_file_of_a_crate_names_the_research_tasks() {
    let folders =
        fs::read_dir(root().join("simulator/src/tasks")).unwrap().map(|entry| entry.unwrap().path());
    let tasks: Vec<String> = folders
        .filter(|path| path.is_dir())
        .map(|path| path.file_name().unwrap().to_str().unwrap().into())
        .collect();
    assert!(tasks.len() >= 3);
    for name in CRATES {
        let folder = root().join(name);
        let is_tasks_own =
            |file: &PathBuf| tasks.iter().any(|task| file.starts_with(folder.join("src/tasks").join(task)));
        let names_a_task = |file: &PathBuf| {
            let text = String::from_utf8_lossy(&fs::read(file).unwrap()).to_lowercase();
            tasks.iter().any(|task| text.contains(task))
        };
        let naming: Vec<_> =
            files_in(&folder).filter(|file| !is_tasks_own(file) && names_a_task(file)).collect();
        assert!(naming.len() <= 1, "only the registry of {name} may name a task: {naming:#?}");
    }
}

/// Returns the names in these tokens, less those of a module of tests, which comes last in its file.
fn names_in(tokens: &[TokenTree]) -> Vec<String> {
    let end =
        tokens.windows(3).position(|next| is(&next[0], "mod") && is(&next[1], "tests") && !is(&next[2], ";"));
    let names = |token: &TokenTree| match token {
        TokenTree::Ident(name) => vec![name.to_string()],
        TokenTree::Group(group) => names_in(&Vec::from_iter(group.stream())),
        _ => Vec::new(),
    };
    tokens[..end.unwrap_or(tokens.len())].iter().flat_map(names).collect()
}

/// Returns the calls in a file that would move a tensor, or make the host wait for one.
fn transfers_in(path: &Path) -> Vec<String> {
    const CALLS: &str = "double_value int64_value copy_data copy_data_u8 try_from try_into data_ptr print equal allclose \
        to to_device to_device_ to_dtype_layout from_slice from_blob from_data_size synchronize nonzero argwhere \
        masked_select index index_put index_put_ unique_consecutive unique_dim bincount repeat_interleave";
    let names = names_in(&tokens_of(path));
    let has_tensors = names.iter().any(|name| ["tch", "Computed"].contains(&name.as_str()));
    // `to` and `index` are common names of variables, so only their fallible forms are looked for.
    let is_call = |name: &String| {
        !["to", "index"].contains(&name.as_str())
            && CALLS.split(' ').any(|call| call == name.trim_start_matches("f_"))
    };
    names.iter().filter(|name| has_tensors && is_call(name)).cloned().collect()
}

#[test]
fn only_one_file_of_the_trainer_moves_a_tensor_or_waits_for_one() {
    let is_test =
        |path: &PathBuf| ["tests.rs", "oracle.rs"].iter().any(|name| path.to_str().unwrap().ends_with(name));
    let folder = root().join("trainer/src");
    let sources = files_in(&folder).filter(|path| path.extension().is_some_and(|kind| kind == "rs"));
    let moving: Vec<_> = sources.filter(|path| !is_test(path) && !transfers_in(path).is_empty()).collect();
    let calls: Vec<_> = moving.iter().map(|path| transfers_in(path)).collect();
    assert_eq!(moving, [folder.join("nn/torch/transfer.rs")], "{calls:?}");
}
