//! Users' names stay text, and the source builds as C++ and beside another policy.

use std::collections::BTreeSet;

use end_to_end::cost::load;
use end_to_end::source::{CLANG, STRICT};
use end_to_end::{Workshop, networks, repository, succeed, support};
use policy_toolchain::{Weights, export_c_source};
use simulator::Field;

/// This is enough of Arduino's header for a host's compiler to read the sketches.
const ARDUINO: &str = "#include <stdint.h>\n#define F(text) text\nuint32_t micros();
    extern struct Port { template <class T> void print(T); template <class T> void println(T);
        void begin(long), write(uint8_t); int available(), read(); } Serial;";

#[test]
fn any_names_stay_text_and_give_valid_identifiers() {
    let names = [
        "wheel speed",
        "wheel-speed",
        "*/\n#error escaped\n/*",
        "θ",
        "角度",
        "ends??/",
        "\"quoted\" 'twice'",
        "// slashes \\",
        "int",
        "{{ 1 / 0 }} {% endfor %}",
        "\u{202e}turned\r#error escaped",
        "",
        "inputs",
    ];
    let actions = names.map(|name| Field::discrete(name, 2)).into();
    let (workshop, mut spec) = (Workshop::default(), networks::spec(names.len(), actions));
    for (field, name) in spec.observations.iter_mut().zip(names) {
        (field.name, field.unit) = (name.into(), name.into());
    }
    workshop.write("odd.policy", networks::relu_policy(spec, &[4], Weights::Int8));
    workshop.write("arduino.h", ARDUINO);
    for (index, (given, name)) in [
        ("2-cart", "model_2_cart"),
        ("class", "class"),
        ("机器人", "model"),
        ("Größe \"x\"; */ ../$(y)", "Gr_e_x_y"),
        ("stdint", "stdint_policy"),
        ("act", "act"),
        ("link", "link"),
    ]
    .into_iter()
    .enumerate()
    {
        succeed(workshop.command(&format!("policy export odd.policy --source -o {index} --name")).arg(given));
        let upper = name.to_uppercase();
        let check =
            format!("{upper}_IN_WHEEL_SPEED_1 == 1 && {upper}_CHOICES_OUT_INT == 2 && {upper}_IN_4 == 4");
        workshop.write("use.c", format!("#include \"{name}.h\"\ntypedef char holds[{check} ? 1 : -1];\n"));
        let (flags, examples) =
            (format!("-fsyntax-only {STRICT} -I{index}/src"), format!("{index}/examples"));
        workshop.run_tool(&format!(
            "gcc -std=c99 {flags} use.c {index}/src/{name}.c {examples}/Link/{name}_link.c"
        ));
        let sketches = format!("{examples}/Link/Link.ino {examples}/ControlLoop/ControlLoop.ino");
        workshop.run_tool(&format!("g++ -std=c++11 {flags} -include arduino.h -x c++ {sketches}"));
        serde_json::from_str::<serde_json::Value>(&workshop.text(&format!("{index}/library.json"))).unwrap();
    }
    assert!(workshop.text("0/src/model_2_cart.h").contains("/* 角度, in 角度 */"));
    workshop.fails(
        &format!("policy export odd.policy --source -o long --name {}", "n".repeat(64)),
        "shorter --name",
    );
}

#[test]
fn every_kernel_and_the_link_build_as_cpp() {
    let workshop = Workshop::default();
    let mut sources = String::new();
    for seed in 0..48 {
        workshop.write(
            "net.policy",
            support::bytes(&support::any_blueprint(seed, seed as usize % 3).encode().unwrap()),
        );
        workshop.run(&format!("policy export net.policy --source -o {seed}"));
        sources += &format!(" {seed}/src/net.c");
    }
    for compiler in ["g++ -std=c++11", &format!("{CLANG} -std=c++20")] {
        workshop.run_tool(&format!(
            "{compiler} -fsyntax-only {STRICT} -x c++ -I0/src 0/examples/Link/net_link.c {sources}"
        ));
    }
}

#[test]
fn two_policies_link_into_one_program_in_c_and_in_cpp() {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/Pendulum-v1.policy"), workshop.path("pendulum.policy")).unwrap();
    for name in ["lander", "pendulum"] {
        workshop.run(&format!("policy export {name}.policy --source -o {name}"));
    }
    let program = r#"#include <stdio.h>
        #include "lander.h"
        #include "pendulum.h"
        int main(void) {
          lander_state_t first;
          pendulum_state_t second;
          float falling[LANDER_INPUTS] = {0}, hanging[PENDULUM_INPUTS] = {0.6f, 0.8f, -1}, engine, torque;
          falling[LANDER_IN_Y] = 0.3f;
          falling[LANDER_IN_VY] = -1;
          if (lander_self_test(&first) || pendulum_self_test(&second)) return 1;
          if (lander_act(&first, falling, &engine) || pendulum_act(&second, hanging, &torque)) return 1;
          printf("%g %.9g", engine, torque);
          return 0;
        }"#;
    workshop.write("main.c", program);
    workshop.write("hanging.csv", "0.6,0.8,-1\n");
    let torque: f32 = workshop.run("policy run pendulum.policy --input hanging.csv").trim().parse().unwrap();
    // The last build has a C library beside a C++ one, which a C++ program calls.
    for languages in [["c"; 3], ["c++"; 3], ["c++", "c", "c++"]] {
        let files = ["main.c", "lander/src/lander.c", "pendulum/src/pendulum.c"];
        let files: String =
            files.iter().zip(languages).map(|(file, language)| format!(" -x {language} {file}")).collect();
        workshop.run_tool(&format!("gcc -O2 -Ilander/src -Ipendulum/src {files} -o both"));
        let printed = workshop.run_tool("env ./both");
        assert_eq!(
            printed.split(' ').map(|number| number.parse().unwrap()).collect::<Vec<f32>>(),
            [2.0, torque]
        );
    }
}

#[test]
fn no_name_of_a_library_can_make_one_of_its_inner_identifiers() {
    let identifiers = |text: &str| -> BTreeSet<String> {
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
            .map(String::from)
            .collect()
    };
    let mut all = BTreeSet::new();
    for seed in 0..48 {
        let file = load(support::bytes(&support::any_blueprint(seed, 1).encode().unwrap()));
        let library = export_c_source(&file, "qq").unwrap();
        all.extend(library.files().flat_map(|(_, text)| identifiers(text)));
    }
    let is_public = |word: &&String| word.to_lowercase().starts_with("qq_");
    let endings: Vec<&str> = all.iter().filter(is_public).map(|word| &word[2..]).collect();
    let can_clash = |word: &&String| !is_public(word) && endings.iter().any(|ending| word.ends_with(ending));
    assert!(endings.contains(&"_saturations") && endings.contains(&"_WIDTH"));
    assert_eq!(all.iter().filter(can_clash).collect::<Vec<_>>(), [""; 0]);
}
