//! An export replaces only an earlier export, and tells nothing of the host.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;

use end_to_end::{Workshop, built, repository, succeed};
use walkdir::WalkDir;

const EXPORT: &str = "policy export lander.policy --source -o";

/// Returns the text of each file in a folder, by its path there.
fn contents(workshop: &Workshop, folder: &str) -> BTreeMap<String, String> {
    let folder = workshop.path(folder);
    let files =
        WalkDir::new(&folder).into_iter().map(Result::unwrap).filter(|found| found.file_type().is_file());
    let entry = |found: walkdir::DirEntry| {
        (
            found.path().strip_prefix(&folder).unwrap().display().to_string(),
            std::fs::read_to_string(found.path()).unwrap(),
        )
    };
    files.map(entry).collect()
}

#[test]
fn a_lone_program_writes_the_same_library_as_a_folder_and_as_a_zip() {
    let workshop = Workshop::default();
    // A copy made by this process could still be open for writing in another test's child.
    succeed(workshop.tool("cp").arg(built("policy")).arg("."));
    for out in ["lib/lander", "lander.zip", "lander.zip"] {
        workshop.run_tool(&format!("env -i ./{EXPORT} {out}"));
    }
    workshop.run_tool("python3 -m zipfile --extract lander.zip unpacked");
    assert_eq!(contents(&workshop, "unpacked/lander"), contents(&workshop, "lib/lander"));
    let source = workshop.text("lib/lander/src/lander.c");
    assert!(source.contains("bool dense8(") && !source.contains("dense16") && !source.contains("convolve"));
    assert_eq!(
        workshop.json(&format!("{EXPORT} again")),
        serde_json::json!({"path": "again", "name": "lander"})
    );
    workshop.fails("policy export lander.policy --source", "--out");
    workshop.fails("policy export lander.policy --source --c -o both", "cannot be used with");
}

#[test]
fn an_earlier_export_is_replaced_even_with_other_line_endings_or_missing_files() {
    let workshop = Workshop::default();
    std::fs::create_dir(workshop.path("lib")).unwrap();
    workshop.run(&format!("{EXPORT} lib"));
    for (path, text) in contents(&workshop, "lib") {
        workshop.write(&format!("lib/{path}"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    std::fs::remove_dir_all(workshop.path("lib/examples")).unwrap();
    std::fs::copy(repository("models/Pendulum-v1.policy"), workshop.path("lander.policy")).unwrap();
    for out in ["lib", "fresh"] {
        workshop.run(&format!("{EXPORT} {out}"));
    }
    assert_eq!(contents(&workshop, "lib"), contents(&workshop, "fresh"));
}

#[test]
fn a_folder_that_holds_anything_else_is_left_as_it_is() {
    let workshop = Workshop::default();
    let sketch = "examples/ControlLoop/ControlLoop.ino";
    for (index, (is_exported, file, cause)) in [
        (false, "main.c", "it holds main.c"),
        (false, "CMakeLists.txt", "its CMakeLists.txt has been edited, or is not from an export"),
        (false, ".policy-export", "is not from an export"),
        (true, "src/motors.c", "it holds src/motors.c"),
        (true, sketch, "ControlLoop.ino has been edited"),
    ]
    .into_iter()
    .enumerate()
    {
        let folder = index.to_string();
        std::fs::create_dir(workshop.path(&folder)).unwrap();
        if is_exported {
            workshop.run(&format!("{EXPORT} {folder}"));
        }
        workshop.write(&format!("{folder}/{file}"), "a week of work\n");
        let before = contents(&workshop, &folder);
        workshop.fails(&format!("{EXPORT} {folder}"), cause);
        assert_eq!(contents(&workshop, &folder), before);
    }

    workshop.run(&format!("{EXPORT} lib"));
    workshop.fails(&format!("{EXPORT} lib --name other"), "pass `--name lander`");
    workshop.fails(&format!("{EXPORT} absent/../1"), "CMakeLists.txt has been edited");
    workshop.fails(&format!("{EXPORT} lander.c"), "name a folder");
    std::fs::create_dir(workshop.path("linked")).unwrap();
    symlink("../0", workshop.path("linked/src")).unwrap();
    workshop.fails(&format!("{EXPORT} linked"), "it holds src");
    workshop.fails(&format!("{EXPORT} lander.policy"), "it is a file");
    workshop.run_tool("python3 -m zipfile --create work.zip 0");
    workshop.fails(&format!("{EXPORT} work.zip"), "is not an exported library");
    workshop.run(&format!("{EXPORT} new/lander.zip"));
    let mut zip = workshop.tool("python3 -c");
    succeed(
        zip.arg("import zipfile; zipfile.ZipFile('new/lander.zip', 'a').writestr('lander/notes', 'mine')"),
    );
    workshop.fails(&format!("{EXPORT} new/lander.zip"), "lander/notes has been added or edited");
}

#[test]
fn the_library_holds_no_path_and_no_argument_of_the_environment() {
    let workshop = Workshop::default();
    let id = format!("gym:{}:Menu", workshop.path("environments.py").display());
    let mut blueprint = end_to_end::support::any_blueprint(0, 2);
    let env = format!("{id}\n{{\"arguments\": {{\"token\": \"hunter2\"}}}}");
    blueprint.env = &env;
    workshop.write("secret.policy", end_to_end::support::bytes(&blueprint.encode().unwrap()));
    let mut export = workshop.command("policy export --source --name net -o");
    succeed(export.args([workshop.path("lib"), workshop.path("secret.policy")]));
    let folder = workshop.path("").file_name().unwrap().display().to_string();
    for (path, text) in contents(&workshop, "lib") {
        assert!(
            ["hunter2", "environments.py", "secret", &folder].iter().all(|word| !text.contains(word)),
            "{path}"
        );
    }
}
