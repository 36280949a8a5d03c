//! `policy` on the host.

use end_to_end::Workshop;

const HEADER: &str = "x,y,vx,vy,angle,angular_velocity,right_leg_contact,left_leg_contact";
const FALLING: &str = "0,0.3,0,-1,0,0,0,0";
const RISING: &str = "0,1.2,0,0.8,0,0,0,0";

#[test]
fn inspect_gives_the_memory_that_firmware_needs() {
    let workshop = Workshop::default();
    let contents = workshop.json("policy inspect lander.policy");
    assert_eq!(contents["format_version"], 1);
    assert_eq!(contents["flash_bytes"], workshop.read("lander.policy").len());
    assert!((256..1024).contains(&contents["ram_bytes"].as_u64().unwrap()));
    assert!(workshop.run("policy inspect lander.policy").contains("Policy<8, 1, 256>"));
}

#[test]
fn episode_i_uses_seed_s_plus_i() {
    let workshop = Workshop::default();
    let score = |flags: &str| workshop.json(&format!("policy eval lander.policy {flags}"));
    let [both, first, second] =
        ["--seed 7 --episodes 2", "--seed 7 --episodes 1", "--seed 8 --episodes 1"].map(score);
    let mean = |score: &serde_json::Value| score["mean_return"].as_f64().unwrap();
    assert_eq!(mean(&both), mean(&first).midpoint(mean(&second)));
    assert_ne!(first["trajectory_hash"], second["trajectory_hash"]);
    assert_eq!(first, score("--seed 7 --episodes 1 --env LunarLander-v3"));
}

#[test]
fn tract_flies_the_quantized_file() {
    let score = Workshop::default().json("policy eval lander.policy --on tract");
    assert!(score["mean_return"].as_f64().unwrap() >= 270.0, "{score}");
}

#[test]
fn csv_reads_the_same_however_it_was_saved() {
    let workshop = Workshop::default();
    let clean = format!("{FALLING}\n{RISING}\n");
    let reversed = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",");
    let labelled = |row: &str| {
        reversed(
            &HEADER
                .split(',')
                .zip(row.split(','))
                .map(|(name, value)| format!("{name}:{value}"))
                .collect::<Vec<_>>()
                .join(","),
        )
    };
    let saved = [
        clean.clone().into_bytes(),
        format!("\u{feff}{HEADER}\r\n{FALLING}\r\n\r\n{RISING}").into_bytes(),
        format!("time,{}\n09:00,{}\n09:01,{}\n", reversed(HEADER), reversed(FALLING), reversed(RISING))
            .into_bytes(),
        format!("# {HEADER},2026\r{FALLING},1\r{RISING},2\r").into_bytes(),
        format!("{},,\n{RISING},,\n,,,\n", FALLING.replace(',', " , ")).into_bytes(),
        clean.replace(',', ";").replace('.', ",").into_bytes(),
        clean.replace(',', "\t").replace('-', "−").into_bytes(),
        clean.replace(',', "   ").into_bytes(),
        format!("time (s),{HEADER}\n0,{FALLING}\nIMU reset done\n1,{RISING}\n1,0,0,0,0,0,0,0,1e").replace(',', " ").into_bytes(),
        format!("pid,1,2,3,4,5,6\nfield.{}\n{clean}", HEADER.replace(',', ",field.")).into_bytes(),
        [FALLING, RISING].map(|row| format!("12:00:00.123 -> {}\n", labelled(row))).concat().into_bytes(),
        format!("Flight log\nRate,50\n\n{HEADER}\nm,m,m/s,m/s,rad,rad/s,,\n{FALLING}\n# restart\n{HEADER}\n{RISING}\n").into_bytes(),
        format!("{}\n{FALLING}\nbattery low\n{RISING}\n0,1.", HEADER.replace("angular_velocity", "Angular Velocity [rad/s]")).into_bytes(),
        format!("sep=;\n{HEADER}\n{}\0\0\0", clean.replace(",0\n", ",false\n")).replace(',', ";").into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for contents in saved {
        workshop.write("input.csv", contents);
        assert_eq!(workshop.run("policy run lander.policy --input input.csv"), "2\n0\n");
    }
}

#[test]
fn bad_csv_is_refused_with_its_line_and_cause() {
    let workshop = Workshop::default();
    let cases = [
        (String::new(), "no rows"),
        (format!("{FALLING}\n1,2,3\n"), "line 2: it has 3 columns instead of 8"),
        (format!("{FALLING}\r\n\r\n{RISING}\r\n1,2\r\n"), "line 4: it has 2 columns"),
        (format!("0,1,2,3,4,5,6,7\n{FALLING}"), "pandas"),
        (format!("{HEADER},note\n{FALLING},\"open\n{RISING},\n"), "line 2: a quoted cell"),
        (format!("{FALLING}\n{}", RISING.replace("1.2", "1,2")), "line 2: it has 9 columns"),
        (format!("{FALLING}\n#DIV/{}", RISING.replacen('0', "0!", 1)), "`x` is `#DIV/0!`"),
        (FALLING.replace("-1", "NaN"), "`vy` is `NaN`"),
        (
            format!("{FALLING}\n{RISING}").replace(',', ";").replace("1.2", "1,200"),
            "this file's decimals have `.`",
        ),
        (format!("{}\n{FALLING}", HEADER.replace("angle", "angel")), "no column `angle`"),
    ];
    for (contents, cause) in cases {
        workshop.write("input.csv", contents);
        workshop.fails("policy run lander.policy --input input.csv", cause);
    }
}

#[test]
fn values_out_of_range_are_pointed_out() {
    let workshop = Workshop::default();
    workshop.write("input.csv", format!("{FALLING}\n{}", FALLING.replace("0.3", "300")));
    assert!(workshop.notes("policy run lander.policy --input input.csv").contains("1 of 2 rows"));
}

#[test]
fn check_counts_what_left_each_fields_range() {
    let workshop = Workshop::default();
    let rows = [
        FALLING.into(),
        FALLING.replace("0.3", "300"),
        FALLING.replace("-1", "-900"),
        FALLING.replace("0.3", "nan"),
    ];
    workshop.write("log.csv", format!("{HEADER}\n{}\n", rows.join("\n")));
    let findings = workshop.json("policy check log.csv lander.policy");
    assert_eq!(findings, workshop.json("policy check lander.policy log.csv"));
    assert_eq!([&findings["rows"], &findings["rows_outside"]], [4, 2]);
    let counts =
        |field: usize| ["below", "above", "missing"].map(|key| findings["fields"][field][key].clone());
    assert_eq!([counts(0), counts(1), counts(3)], [[0, 0, 0], [0, 1, 1], [1, 0, 0]]);
    assert!(workshop.run("policy check log.csv lander.policy").contains("33.33%"));
}

#[test]
fn mistakes_are_named() {
    let workshop = Workshop::default();
    workshop.write("short.policy", &workshop.read("lander.policy")[..1001]);
    workshop.fails("policy inspect short.policy", "but has 1001");
    workshop.fails("policy inspect absent.policy", "cannot load absent.policy");
    workshop.fails("policy eval lander.policy --env CartPole-v1", "observation has 8 values");
    workshop.fails("policy eval lander.policy --on qemu:cortexm4", "did you mean `qemu:cortex-m4`?");
    workshop.fails("policy update lander.policy --on host", "not a device");
    workshop.fails("policy eval lander.policy --on serial:absent", "cannot open the serial port absent");
    workshop.fails("policy export lander.policy --c -o lander.policy", "is an input");
}
