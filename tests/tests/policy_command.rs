//! Tests `policy` on the host.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use end_to_end::{Workshop, networks};
use policy_toolchain::export_onnx;
use policy_toolchain::{Activation, Head};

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
        format!("Flight log\nRate,50\n\n{HEADER}\n10 m,20/3 m,5 m/s,7.5 m/s,radians,2.5 rad/sec,,\n{FALLING}\n# restart\n{HEADER}\n{RISING}\n").into_bytes(),
        format!("{}\n{FALLING}\nbattery low\n{RISING}\n0,1.", HEADER.replace("angular_velocity", "Angular Velocity [2.5 rad/s]")).into_bytes(),
        format!("sep=;\n{HEADER}\n{}\0\0\0", clean.replace(",0\n", ",false\n")).replace(',', ";").into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for contents in saved {
        workshop.write("input.csv", contents);
        assert_eq!(workshop.run("policy run lander.policy --input input.csv"), "2\n0\n");
        let mut piped = workshop.command("policy run lander.policy --input -");
        piped.stdin(std::fs::File::open(workshop.path("input.csv")).unwrap());
        assert_eq!(end_to_end::succeed(&mut piped).stdout, b"2\n0\n");
    }
}

#[test]
fn run_answers_each_line_of_standard_input_before_the_next_is_written() {
    let workshop = Workshop::default();
    let mut command = workshop.command("policy run lander.policy --input -");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    let (sender, answers) = mpsc::channel();
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    for (text, action) in [
        (format!("booted in 3 ms\n{HEADER}\n{FALLING}\r"), "2"),
        (format!("\n{RISING}\n"), "0"),
        (format!("battery low\n{FALLING}\n"), "2"),
    ] {
        input.write_all(text.as_bytes()).unwrap();
        assert_eq!(answers.recv_timeout(Duration::from_secs(120)).unwrap(), action);
    }
    input.write_all(b"1,2\n").unwrap();
    let ending = child.wait_with_output().unwrap();
    assert_eq!(ending.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ending.stderr).contains("standard input: line 7: it has 2 columns"));
}

#[test]
fn a_log_over_256_mebibytes_is_read_in_little_memory() {
    let workshop = Workshop::default();
    let mut log = std::fs::File::create(workshop.path("log.csv")).unwrap();
    let note = "z".repeat(1 << 16);
    writeln!(log, "{HEADER},note").unwrap();
    for row in [FALLING, RISING].repeat(2100) {
        writeln!(log, "{row},{note}").unwrap();
    }
    let (findings, cost) = workshop.watch("policy check log.csv lander.policy");
    assert_eq!(findings["rows"], 4200);
    assert!(cost.mebibytes < 100.0, "{}", cost.mebibytes);
    let (result, cost) = workshop.watch("policy run lander.policy --input log.csv");
    assert_eq!(result, serde_json::json!({ "actions": ([[2.0], [0.0]].repeat(2100)) }));
    assert!(cost.mebibytes < 100.0, "{}", cost.mebibytes);
}

#[test]
fn the_end_of_a_long_log_is_read_as_its_start_was() {
    let workshop = Workshop::default();
    let labelled: Vec<_> =
        HEADER.split(',').zip(FALLING.split(',')).map(|(name, value)| format!("{name}={value}")).collect();
    let rows = format!("{}\r\n", labelled.join(";").replace('.', ",")).repeat(30_000);
    workshop.write("log.csv", format!("{rows}battery low\r\n{}", labelled[..2].join(";")));
    assert_eq!(workshop.run("policy run lander.policy --input log.csv"), "2\n".repeat(30_000));
    workshop.write("log.csv", format!("{rows}1;2\r\n{rows}"));
    for command in ["run lander.policy --input log.csv", "run lander.policy --input log.csv --json"] {
        workshop.fails(&format!("policy {command}"), "line 30001: it has 2 columns");
    }
    workshop.write("log.csv", format!("{rows}0;0;0;0;0;0;0;oops\r\n"));
    workshop.fails("policy check log.csv lander.policy", "line 30001: `left_leg_contact` is `oops`");
}

#[test]
fn csv_that_would_be_misread_is_refused() {
    let workshop = Workshop::default();
    let degrees = HEADER.replace("angle", "angle (deg)");
    let swapped = HEADER.replace("x,y", "y,x");
    let cases = [
        (format!("{degrees}\n{FALLING}\n"), "line 1: `angle` is in deg, and the policy takes it in rad"),
        (
            format!("{HEADER}\nm,m,m/s,m/s,rad,rad/s\n{FALLING}\n"),
            "line 2: `x` is in m, and the policy takes it in 10 m",
        ),
        (format!("{HEADER}\n{FALLING}\n# {degrees}\n{RISING}\n"), "line 3: `angle` is in deg"),
        (
            format!("# {HEADER}\n{FALLING}\n# {swapped}\n{RISING}\n"),
            "line 3: this header has the fields in other columns",
        ),
        (
            format!("{FALLING}\n{}\n{FALLING}\n", RISING.replace(',', ";")),
            "line 2: its columns are not separated by ','",
        ),
    ];
    for (contents, cause) in cases {
        workshop.write("log.csv", contents);
        workshop.fails("policy run lander.policy --input log.csv", cause);
        workshop.fails("policy check log.csv lander.policy", cause);
    }
    let spec = networks::spec(2, vec![simulator::Field::continuous("a", "", -1.0, 1.0)]);
    let network = networks::network(spec, &[4], Activation::Relu, Head::Clip);
    workshop.write("net.onnx", export_onnx(&network).unwrap());
    workshop.write("log.csv", format!("time,tilt\n{}", networks::csv(&networks::observations(100, 2, 1))));
    workshop.fails("policy import net.onnx --calibration log.csv -o net.policy", "only with `time`");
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
