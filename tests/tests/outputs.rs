//! An output replaces only an empty file, or one of its own kind that is not an input.

use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::Command;

use end_to_end::{Workshop, succeed};

const TRAIN: &str =
    "trainer --env CartPole-v1 --steps 256 --envs 1 --rollout-steps 256 --gate-steps 500 --force";
const EXPORT: &str = "policy export lander.policy --c -o";
const NOTES: &str = "a week of work\n";

#[test]
fn no_output_replaces_an_input_or_a_file_of_another_kind() {
    let workshop = Workshop::default();
    workshop.run(&format!("{TRAIN} --out run --log-csv-path curve.csv"));
    let import = "policy import run/model.onnx --env CartPole-v1 -o";
    let plot = "trainer plot --learning-curve-csv curve.csv --save-figure-path";
    for (command, file, cause) in [
        (EXPORT, "main.c", "is not an exported header"),
        (import, "robot.py", "is not a policy file"),
        (&format!("{TRAIN} --out new --model-save-path"), "notes.policy", "is not a policy file"),
        (&format!("{TRAIN} --out new --log-csv-path"), "notes.csv", "line 1 is not"),
        (plot, "notes.png", "is not a PNG"),
        (plot, "notes.svg", "is not an SVG"),
        ("trainer test --trained-model-path run --record-video", "notes.gif", "is not a GIF"),
    ] {
        workshop.write(file, NOTES);
        workshop.fails(&format!("{command} {file}"), cause);
        assert_eq!(workshop.text(file), NOTES);
    }
    assert!(!workshop.path("new").exists());

    workshop.write("empty.toml", "");
    std::fs::hard_link(workshop.path("run/model.policy"), workshop.path("same.policy")).unwrap();
    for (line, cause) in [
        (&*format!("{TRAIN} -c empty.toml --model-save-path empty.toml"), "is an input"),
        (&format!("{TRAIN} -c empty.toml --log-csv-path empty.toml"), "is an input"),
        ("trainer distill run --model-save-path same.policy", "is an input"),
        ("trainer --resume run --model-save-path run/checkpoints/best.safetensors", "is not a policy file"),
        (&format!("{TRAIN} --out new --model-save-path new/config.toml"), "is a part of the run"),
        (&format!("{import} absent/out.policy"), "its folder does not exist"),
    ] {
        workshop.fails(line, cause);
    }

    workshop.write("new/model.policy.partial", NOTES);
    workshop.fails(&format!("{TRAIN} --out new"), "model.policy.partial");
    // An empty file and an earlier output are replaced, and the files beside them are left alone.
    workshop.write("copy.policy", "");
    workshop.write("copy.policy.partial", NOTES);
    for _ in 0..2 {
        workshop.run("trainer --resume run --force --model-save-path copy.policy");
        workshop.run(&format!("{plot} curve.svg"));
        workshop.run(&format!("{plot} curve.png"));
    }
    assert_eq!(workshop.read("copy.policy"), workshop.read("run/model.policy"));
    assert_eq!(workshop.text("copy.policy.partial"), NOTES);

    // Symbolic links in someone else's run must not let it overwrite the user's files.
    symlink("../main.c", workshop.path("run/config.toml.partial")).unwrap();
    std::fs::remove_file(workshop.path("run/log.csv")).unwrap();
    symlink("../robot.py", workshop.path("run/log.csv")).unwrap();
    workshop.fails("trainer --resume run --steps 512", "it is a link");
    assert_eq!([workshop.text("main.c"), workshop.text("robot.py")], [NOTES; 2]);
}

#[test]
fn links_are_followed_and_pipes_are_written_to() {
    let workshop = Workshop::default();
    let header = workshop.run("policy export lander.policy --c");
    std::fs::create_dir(workshop.path("include")).unwrap();
    symlink("../real.h", workshop.path("include/link.h")).unwrap();
    // The link first leads nowhere, and then to an earlier header.
    for _ in 0..2 {
        workshop.run(&format!("{EXPORT} include/link.h"));
        assert!(workshop.path("include/link.h").is_symlink());
        assert_eq!(workshop.text("real.h").trim_end(), header.trim_end());
    }

    succeed(Command::new("mkfifo").arg(workshop.path("pipe")));
    symlink("pipe", workshop.path("to-pipe")).unwrap();
    let through_pipe = |line: String| {
        let pipe = workshop.path("pipe");
        let reader = std::thread::spawn(|| std::fs::read_to_string(pipe).unwrap());
        workshop.run(&line);
        reader.join().unwrap()
    };
    assert_eq!(through_pipe(format!("{EXPORT} to-pipe")).trim_end(), header.trim_end());
    let rows = through_pipe(format!("{TRAIN} --log-csv-path to-pipe"));
    assert!(rows.starts_with("Episode,") && rows.lines().count() == 2, "{rows}");
    assert!(workshop.path("to-pipe").is_symlink());
    assert!(workshop.path("pipe").metadata().unwrap().file_type().is_fifo());
}
