//! Gives the exported folder to each framework's own tools.

use std::process::Command;

use end_to_end::{Workshop, succeed};
use simulator::internal::virtual_environment;

const TOOLS: &str = "idf-component-manager==3.1.3\nplatformio==6.2.0\n";

fn exported() -> Workshop {
    let workshop = Workshop::default();
    workshop.run("policy export lander.policy --source -o lander");
    workshop
}

/// Returns a command of those tools that keeps its files in the workshop, and reports to nobody.
fn python_tool(workshop: &Workshop, line: &str) -> Command {
    let programs = virtual_environment("frameworks", TOOLS, None, &drop).unwrap().join("bin");
    let (program, arguments) = line.split_once(' ').unwrap();
    let mut command = Command::new(programs.join(program));
    command.args(arguments.split(' ')).current_dir(workshop.path("")).env("HOME", workshop.state());
    command
        .envs([("PLATFORMIO_SETTING_ENABLE_TELEMETRY", "no"), ("PLATFORMIO_DISABLE_UPGRADE_CHECK", "true")]);
    command
}

#[test]
fn platformio_packs_and_installs_the_library() {
    let workshop = exported();
    succeed(&mut python_tool(&workshop, "pio pkg pack lander --output packed.tar.gz"));
    std::fs::create_dir(workshop.path("store")).unwrap();
    succeed(&mut python_tool(
        &workshop,
        "pio pkg install --global --storage-dir ./store --library file://packed.tar.gz",
    ));
    assert_eq!(workshop.text("store/lander/src/lander.c"), workshop.text("lander/src/lander.c"));

    let manifest = workshop.text("lander/library.json");
    workshop.write("lander/library.json", manifest.replace("1.0.0", "first"));
    assert!(
        !python_tool(&workshop, "pio pkg pack lander").output().unwrap().status.success(),
        "nothing was checked"
    );
}

#[test]
fn esp_idfs_component_manager_packs_the_library() {
    let workshop = exported();
    let pack = "compote component pack --project-dir lander --name lander --dest-dir ../packed";
    succeed(&mut python_tool(&workshop, pack));
    let listed = workshop.run_tool("tar -tzf packed/lander_1.0.0.tgz");
    assert!(
        ["src/lander.c", "src/lander.h", "CMakeLists.txt"].iter().all(|file| listed.contains(file)),
        "{listed}"
    );

    let manifest = workshop.text("lander/idf_component.yml");
    workshop.write("lander/idf_component.yml", manifest.replace("1.0.0", "first"));
    assert!(!python_tool(&workshop, pack).output().unwrap().status.success(), "nothing was checked");
}

/// Builds a program that acts, in a C++ project that takes the library in by these lines.
fn build_with(lines: &str) {
    let workshop = exported();
    let main =
        "#include \"lander.h\"\nint main(void) { lander_state_t state; return lander_self_test(&state); }\n";
    workshop.write("main.cpp", main);
    let project = format!(
        "cmake_minimum_required(VERSION 3.16)\nproject(robot CXX)\nadd_executable(app main.cpp)\n{lines}\n"
    );
    workshop.write("CMakeLists.txt", project);
    for line in ["cmake -S . -B build -Werror=dev", "cmake --build build", "env build/app"] {
        workshop.run_tool(line);
    }
}

#[test]
fn cmake_builds_the_library_as_a_target() {
    build_with("add_subdirectory(lander)\ntarget_link_libraries(app PRIVATE lander)");
}

/// Neither framework can be installed from a package registry, so these functions stand in for theirs.
#[test]
fn the_branches_for_esp_idf_and_zephyr_name_the_right_files() {
    build_with(
        r#"enable_language(C)
        set(ESP_PLATFORM 1)
        function(idf_component_register)
          cmake_parse_arguments(given "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
          target_sources(app PRIVATE ${given_SRCS})
          target_include_directories(app PRIVATE ${given_INCLUDE_DIRS})
        endfunction()
        add_subdirectory(lander)"#,
    );
    build_with(
        r#"enable_language(C)
        set(ZEPHYR_CURRENT_MODULE_DIR lander)
        function(zephyr_library)
        endfunction()
        function(zephyr_library_sources)
          target_sources(app PRIVATE ${ARGN})
        endfunction()
        function(zephyr_include_directories)
          target_include_directories(app PRIVATE ${ARGN})
        endfunction()
        add_subdirectory(lander)"#,
    );
}
