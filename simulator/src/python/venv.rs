//! Python virtual environments, kept in the user's cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Error;
use crate::notice::{Notice, Notify};

/// Returns the folder in which downloads are kept, and makes it if need be.
pub fn cache() -> Result<PathBuf, Error> {
    let base = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = base
        .ok_or_else(|| Error::other("there is no home folder: set XDG_CACHE_HOME"))?
        .join("policy-toolkit");
    fs::create_dir_all(&cache)
        .map_err(|error| Error::other(format!("cannot make {}: {error}", cache.display())))?;
    Ok(cache)
}

/// Makes the environment `name`, unless it already holds `requirements`, which has one on each line.
/// It also sees the packages in the folder `base`.
pub fn virtual_environment(
    name: &str,
    requirements: &str,
    base: Option<&Path>,
    notify: Notify,
) -> Result<PathBuf, Error> {
    let folder = cache()?.join(name);
    let failure = |error| Error::other(format!("cannot set up Python in {}: {error}", folder.display()));
    install(&folder, requirements, base, notify).map_err(failure)?;
    Ok(folder)
}

fn install(folder: &Path, requirements: &str, base: Option<&Path>, notify: Notify) -> io::Result<()> {
    // Another process may be installing the same one.
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock()?;
    // Written last, so that an install that was cut short is done again.
    let installed = folder.join("installed.txt");
    let python = folder.join("bin/python");
    if python.exists() && fs::read_to_string(&installed).is_ok_and(|known| known == requirements) {
        return Ok(());
    }
    let packages = requirements.lines().collect::<Vec<_>>().join(" ");
    notify(Notice::Status(format!("installing {packages} in {}", folder.display())));
    run(
        Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder),
        "python3 must be version 3.11 or later, with its venv module (on Debian, the package python3-venv)",
    )?;
    if let Some(base) = base {
        let link = "import sys, sysconfig; open(sysconfig.get_path('platlib') + '/base.pth', 'w').write(sys.argv[1])";
        run(Command::new(&python).args(["-c", link]).arg(base), "its Python does not run")?;
    }
    let options = ["-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"];
    run(Command::new(&python).args(options).args(requirements.lines()), "pip failed")?;
    fs::write(installed, requirements)
}

fn run(command: &mut Command, failure: &str) -> io::Result<()> {
    // It runs in another folder, as `-m` would take a `venv` or `pip` in the user's folder for the module.
    let said = match command.current_dir("/").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!("{failure}:\n{}", said.trim_end())))
}
