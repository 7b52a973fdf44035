//! Turns `npx PACKAGE` and `uvx PACKAGE` into the program that they would run.
//!
//! Both launchers need the network, the user's registry token and a writable cache, none of which
//! the server may have. So the package is fetched first, without running any of its code, into a
//! folder that the server can only read. A command with options unknown here is left as it is.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::grants::{Grants, PACKAGES};
use super::launch::{Launch, file_name};

/// How long a fetched package is used before the registry is asked for a newer one.
const FRESH: Duration = Duration::from_secs(24 * 3600);

pub fn resolve(launch: &mut Launch, state: &Path, network: bool) -> Result<(), String> {
    let resolved = match file_name(&launch.program) {
        "npx" => Invocation::read(&launch.args, &NPX).map(|npx| npm_program(launch, &npx, state, network)),
        "uvx" => Invocation::read(&launch.args, &UVX).map(|uvx| uv_program(launch, &uvx, state)),
        _ => None,
    };
    if let Some((program, args)) = resolved.transpose()? {
        (launch.program, launch.args) = (program, args);
    }
    Ok(())
}

/// The options of a launcher.
struct Syntax {
    ignored: &'static [&'static str],
    /// Those that name the package, so that the first word is only the program.
    package: &'static [&'static str],
    /// Those with a value, which the installer takes as well.
    passed: &'static [&'static str],
}

const NPX: Syntax = Syntax {
    ignored: &["-y", "--yes", "-q", "--quiet", "--silent", "--prefer-offline", "--"],
    package: &["-p", "--package"],
    passed: &["--registry"],
};
const UVX: Syntax = Syntax {
    ignored: &["-q", "--quiet", "--"],
    package: &["--from"],
    passed: &["--with", "-p", "--python", "--index", "--index-url", "--default-index"],
};

#[derive(Debug, Default, PartialEq)]
struct Invocation {
    package: Option<String>,
    options: Vec<String>,
    word: String,
    args: Vec<OsString>,
}

impl Invocation {
    fn read(args: &[OsString], syntax: &Syntax) -> Option<Self> {
        let mut found = Self::default();
        let mut args = args.iter();
        loop {
            let arg = args.next()?.to_str()?;
            if !arg.starts_with('-') {
                let found = Self { word: arg.into(), args: args.cloned().collect(), ..found };
                return is_from_registry(found.spec()).then_some(found);
            }
            let (option, inline) = arg.split_once('=').map_or((arg, None), |(key, value)| (key, Some(value)));
            let mut value = || inline.or_else(|| args.next()?.to_str()).map(String::from);
            if syntax.package.contains(&option) && found.package.is_none() {
                found.package = Some(value()?);
            } else if syntax.passed.contains(&option) {
                found.options.extend([option.into(), value()?]);
            } else if option == "--offline" {
                found.options.push(option.into());
            } else if option == "--no-install" || option == "--no" {
                found.options.push("--offline".into());
            } else if !syntax.ignored.contains(&arg) {
                return None;
            }
        }
    }

    fn spec(&self) -> &str {
        self.package.as_deref().unwrap_or(&self.word)
    }
}

/// Installing from a path or a repository runs the package's own build.
fn is_from_registry(spec: &str) -> bool {
    let slashes = usize::from(spec.starts_with('@'));
    spec.starts_with(|c: char| c == '@' || c.is_ascii_alphanumeric())
        && !spec.contains(':')
        && spec.matches('/').count() == slashes
}

type Resolved = Result<(PathBuf, Vec<OsString>), String>;

fn npm_program(launch: &Launch, npx: &Invocation, state: &Path, network: bool) -> Resolved {
    let spec = npx.spec();
    let (name, version) = spec.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((spec, ""));
    let wanted = npx.package.is_some().then_some(npx.word.as_str());
    let global = launch.program.ancestors().nth(2).map(|prefix| prefix.join("lib"));
    for modules in launch.cwd.ancestors().chain(global.as_deref()).map(|folder| folder.join("node_modules")) {
        let linked = modules.join(".bin").join(&npx.word);
        let by_name = (wanted.is_none() && linked.is_file()).then_some(linked);
        if let Some(program) = by_name.or_else(|| npm_bin(&modules.join(name), version, wanted)) {
            return Ok((program, npx.args.clone()));
        }
    }
    let npm = beside(launch, "npm")?;
    let folder = fetched(state, "npm", npx, |folder, is_update| {
        let freshness = if is_update { "--fetch-retries=0" } else { "--prefer-offline" };
        let args =
            ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-save", "--prefix=.", freshness];
        run(launch.sibling(npm.clone(), args, folder).command().args(&npx.options).arg(spec))?;
        // Install scripts are the package's code, so they run confined. Most packages work without theirs.
        let rebuild = launch.sibling(npm.clone(), ["rebuild", "--prefix=."], folder);
        let mut grants = Grants::new(&rebuild, state);
        grants.write.extend(folder.join("node_modules").canonicalize());
        grants.list.extend(folder.canonicalize());
        grants.runtime(folder);
        let (mut command, _sandbox) = super::enclose(rebuild, grants, network)?;
        if let Err(error) = run(&mut command) {
            tracing::warn!("the install scripts of {spec} failed in the sandbox: {error}");
        }
        Ok(())
    })?;
    let program = npm_bin(&folder.join("node_modules").join(name), "", wanted);
    let program =
        program.ok_or_else(|| format!("{spec} has no such program. Use `npx -p {spec} PROGRAM`"))?;
    Ok((program, npx.args.clone()))
}

/// The program that npx picks in an installed package: the one wanted, its only one, or its namesake.
fn npm_bin(package: &Path, version: &str, wanted: Option<&str>) -> Option<PathBuf> {
    let manifest: Value = serde_json::from_slice(&fs::read(package.join("package.json")).ok()?).ok()?;
    if !version.is_empty() && manifest["version"] != version {
        return None;
    }
    let file = match (&manifest["bin"], wanted) {
        (Value::Object(bins), Some(wanted)) => bins.get(wanted)?,
        (Value::Object(bins), None) if bins.values().all(|file| Some(file) == bins.values().next()) => {
            bins.values().next()?
        }
        (Value::Object(bins), None) => bins.get(file_name(package))?,
        (only, _) => only,
    };
    // A manifest must not win its package the right to read a file elsewhere.
    let program = package.join(file.as_str()?).canonicalize().ok()?;
    program.starts_with(package.canonicalize().ok()?).then_some(program)
}

fn uv_program(launch: &Launch, uvx: &Invocation, state: &Path) -> Resolved {
    let uv = beside(launch, "uv")?;
    let folder = fetched(state, "uv", uvx, |folder, is_update| {
        let mut install = launch.sibling(uv.clone(), ["tool", "install", "--no-build"], folder).command();
        install.env("UV_TOOL_DIR", folder.join("tools")).env("UV_TOOL_BIN_DIR", folder.join("programs"));
        run(install.args(is_update.then_some("--upgrade")).args(&uvx.options).arg(uvx.spec()))
    })?;
    let name = uvx.word.split(['@', '[', '=', '<', '>', '~', '!']).next().unwrap_or_default();
    Ok((folder.join("programs").join(name), uvx.args.clone()))
}

/// The program `name` that came with the launcher.
fn beside(launch: &Launch, name: &str) -> Result<PathBuf, String> {
    let program = launch.program.with_file_name(name);
    if program.is_file() { Ok(program) } else { launch.find(name) }
}

/// The package's folder, after `install` has filled it or, once it is stale, has tried to update it.
fn fetched(
    state: &Path,
    installer: &str,
    invocation: &Invocation,
    install: impl Fn(&Path, bool) -> Result<(), String>,
) -> Result<PathBuf, String> {
    let spec = invocation.spec();
    let key = format!("{installer} {spec} {:?}", invocation.options);
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    let name: String = digest.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    let failed = |error: std::io::Error| format!("cannot keep {spec} in {}: {error}", state.display());
    let folder = std::path::absolute(state.join(PACKAGES).join(name)).map_err(failed)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(failed)?;
    let lock = File::create(folder.with_extension("lock")).map_err(failed)?;
    lock.lock().map_err(failed)?;

    let done = folder.with_extension("done");
    let age = done.metadata().and_then(|done| done.modified()).map(|time| time.elapsed().unwrap_or_default());
    match age {
        Ok(age) if age < FRESH => return Ok(folder),
        Ok(_) => {
            install(&folder, true).unwrap_or_else(|error| tracing::warn!("cannot update {spec}: {error}"))
        }
        Err(_) => install(&folder, false).map_err(|error| {
            format!("cannot fetch {spec}: {error}. Install it yourself, and make its program the command")
        })?,
    }
    fs::write(done, spec).map_err(failed)?;
    Ok(folder)
}

fn run(command: &mut Command) -> Result<(), String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().map(str::trim).filter(|line| !line.is_empty()).take(6).collect();
    Err(format!("{} ({})", lines.join(" "), output.status))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str, syntax: &Syntax) -> Option<(String, String, usize)> {
        let args: Vec<_> = line.split(' ').map(OsString::from).collect();
        Invocation::read(&args, syntax).map(|found| (found.spec().into(), found.word, found.args.len()))
    }

    #[test]
    fn finds_the_package_and_leaves_its_arguments() {
        assert_eq!(read("-y @a/b@1.2 -y /", &NPX), Some(("@a/b@1.2".into(), "@a/b@1.2".into(), 2)));
        assert_eq!(read("--package=a run", &NPX), Some(("a".into(), "run".into(), 0)));
        assert_eq!(read("-p 3.12 --from a==1 b -v", &UVX), Some(("a==1".into(), "b".into(), 1)));
    }

    #[test]
    fn fetches_nothing_that_would_run_its_own_build() {
        for line in ["-y github:a/b", "a/b", "./here", "a@file:b", "--call x", "-p a -p b c", "-y"] {
            assert_eq!(read(line, &NPX), None, "{line}");
        }
        assert_eq!(read("--from git+https://example.com/a b", &UVX), None);
    }
}
