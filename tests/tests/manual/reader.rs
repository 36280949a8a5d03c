//! Follows a page of the manual as a reader would, by running each of its code blocks in turn.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use end_to_end::{Workshop, built, repository, succeed, with_package};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// A reader's firmware has these functions. A block of C is the body of `main`.
const C_FRAME: &str = r#"
#include <stdlib.h>
static int has_driven;
static void halt(void) { exit(1); }
static void drive(float value) { has_driven = value == value; }
int main(void) { BODY return !has_driven; }
"#;

/// Returns each fenced block of a page, with its language.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let events: Vec<_> = Parser::new(&text).collect();
    let block = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(code)] => {
            Some((language.to_string(), code.to_string()))
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

/// A reader in the folder of a clone.
pub struct Reader {
    pub workshop: Workshop,
    /// Each command that has been typed is here, with what it printed.
    typed: Vec<(String, String)>,
}

impl Reader {
    pub fn new() -> Self {
        let workshop = Workshop::with_examples();
        std::os::unix::fs::symlink(repository("models"), workshop.path("models")).unwrap();
        std::fs::remove_file(workshop.path("lander.policy")).unwrap();
        Self { workshop, typed: Vec::new() }
    }

    /// Runs every block of a page. Its C is compiled with the library `name`, which the page exports to `library`.
    pub fn follow(page: &str, library: Option<(&str, &str)>) -> Self {
        let mut reader = Self::new();
        for (language, code) in blocks(page) {
            match language.as_str() {
                "sh" => reader.type_in(&code),
                "python" => {
                    let printed = succeed(reader.in_folder(with_package()).args(["-c", &code])).stdout;
                    reader.typed.push((code, String::from_utf8(printed).unwrap()));
                }
                "c" => reader.compile_and_run(&code, library.expect("C needs a library")),
                other => panic!("{page} has a block of `{other}`, which no test runs"),
            }
        }
        reader
    }

    /// Returns what each command that has these words printed.
    pub fn printed(&self, words: &str) -> Vec<&str> {
        let found = self.typed.iter().filter(|(command, _)| command.contains(words));
        found.map(|(_, printed)| printed.as_str()).collect()
    }

    /// Runs a block of shell commands. A line that is indented, or that ends a loop, continues the one before it.
    pub fn type_in(&mut self, block: &str) {
        let lines: Vec<_> = block.lines().collect();
        for command in lines.chunk_by(|_, next| next.starts_with(' ') || *next == "done") {
            let command = command.join("\n");
            // That command is what runs this test.
            if !command.starts_with("cargo xtask test") {
                let printed = self.run(&command);
                self.typed.push((command, printed));
            }
        }
    }

    fn run(&self, command: &str) -> String {
        // `cargo xtask test` has built what `cargo xtask` would, and cargo must not run inside itself.
        let command = command.replace("cargo xtask ", "");
        let mut shell = self.in_folder(Command::new("sh"));
        shell.arg("-ec");
        if command.starts_with("policy serve") {
            let mut server =
                shell.arg(format!("exec {command} --port 0")).stdout(Stdio::piped()).spawn().unwrap();
            let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
            server.kill().and_then(|()| server.wait()).unwrap();
            return line.unwrap().unwrap();
        }
        if command.ends_with("# is refused") {
            let output = shell.arg(&command).output().unwrap();
            assert_eq!(output.status.code(), Some(1), "{command}");
            return String::from_utf8(output.stderr).unwrap();
        }
        String::from_utf8(succeed(shell.arg(command)).stdout).unwrap()
    }

    fn compile_and_run(&self, code: &str, (name, library): (&str, &str)) {
        let mut sources = format!("{library}/src");
        if library.ends_with(".zip") {
            self.run(&format!("python3 -m zipfile --extract {library} libraries"));
            sources = format!("libraries/{name}/src");
        }
        self.workshop.write("main.c", C_FRAME.replace("BODY", code));
        self.run(&format!("cc -std=c99 -Wall -Werror -include {sources}/{name}.h main.c {sources}/{name}.c -o main && ./main"));
    }

    fn in_folder(&self, mut command: Command) -> Command {
        let path = format!("{}:{}", built("").display(), std::env::var("PATH").unwrap());
        command
            .current_dir(self.workshop.path(""))
            .env("PATH", path)
            .env("XDG_STATE_HOME", self.workshop.state());
        command
    }
}
