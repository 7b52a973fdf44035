//! Finds the files that a command needs in order to run: its interpreter, libraries and own code.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::grants::Grants;
use super::launch::{Launch, children, file_name};

/// Installed software, and what it reads at start-up. `/etc` and `/proc` as wholes hold secrets.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /home/linuxbrew/.linuxbrew \
    /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime /etc/timezone /etc/locale.alias \
    /etc/os-release /etc/mime.types /etc/fonts /etc/gitconfig /etc/gitattributes /etc/nsswitch.conf \
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf \
    /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies /dev/zero /dev/random /dev/urandom \
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version /proc/filesystems \
    /proc/sys/vm /sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage";
const NAME_LOOKUP: &str =
    "/etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols";
const CERTIFICATE_VARIABLES: &str =
    "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "env"];
const INTERPRETERS: [&str; 10] =
    ["node", "nodejs", "bun", "deno", "tsx", "python", "ruby", "perl", "php", "java"];
const CODE_EXTENSIONS: [&str; 13] =
    ["js", "mjs", "cjs", "ts", "mts", "wasm", "node", "py", "pyc", "so", "rb", "php", "jar"];
/// How many names are looked at in the search for a script's other source files.
const MAX_CODE_ENTRIES: usize = 20_000;

pub fn grant(launch: &Launch, network: bool, grants: &mut Grants) -> Result<(), String> {
    SYSTEM.split_whitespace().for_each(|path| grants.system(path));
    let is_runtime_setting =
        |path: &PathBuf| ["python3", "java"].iter().any(|x| file_name(path).starts_with(x));
    children(Path::new("/etc")).filter(is_runtime_setting).for_each(|path| grants.system(path));
    if network {
        NAME_LOOKUP.split_whitespace().for_each(|path| grants.system(path));
    }
    for path in CERTIFICATE_VARIABLES.split_whitespace().filter_map(|name| launch.variable(name)) {
        grants.runtime(launch.cwd.join(path));
    }
    grants.write.insert("/dev/null".into());

    let program = &launch.program;
    program.metadata().map_err(|error| format!("cannot start {}: {error}", program.display()))?;
    let mut search = Search { launch, grants, seen: BTreeSet::new() };
    search.program(program);
    search.arguments();
    Ok(())
}

struct Search<'a> {
    launch: &'a Launch,
    grants: &'a mut Grants,
    seen: BTreeSet<PathBuf>,
}

impl Search<'_> {
    /// Grants a program with its installation, and follows its link or its `#!` line.
    fn program(&mut self, path: &Path) {
        let Some(folder) = path.parent().and_then(|folder| folder.canonicalize().ok()) else { return };
        let path = folder.join(path.file_name().unwrap_or_default());
        if !self.seen.insert(path.clone()) {
            return;
        }
        self.installation(&folder);
        if let Ok(target) = path.read_link() {
            return self.program(&folder.join(target));
        }
        self.grants.runtime(&path);
        self.node_modules(&path);
        if let Some(interpreter) = interpreter_of(&path) {
            self.on_path(&interpreter);
        }
        if let Some(home) = self.grants.home().filter(|_| file_name(&path).starts_with("python")) {
            // Where `pip install --user` puts packages.
            let own = children(&home.join(".local/lib")).filter(|lib| file_name(lib).starts_with("python"));
            own.for_each(|lib| self.grants.runtime_in_home(lib));
        }
    }

    fn on_path(&mut self, name: &str) {
        if let Ok(program) = self.launch.find(name) {
            self.program(&program);
        }
    }

    /// Grants what was installed along with the programs in `folder`.
    fn installation(&mut self, folder: &Path) {
        let Some(prefix) = folder.parent().filter(|prefix| !self.grants.is_personal(prefix)) else { return };
        if file_name(folder) == "shims" || file_name(prefix) == ".volta" {
            // A version manager picks the runtime only when it runs, by a file in some folder above.
            self.grants.runtime_in_home(prefix.into());
            for name in [".tool-versions", ".python-version", ".node-version", ".ruby-version"] {
                self.launch.cwd.ancestors().for_each(|folder| self.grants.runtime(folder.join(name)));
                if let Some(home) = self.grants.home() {
                    self.grants.runtime_in_home(home.join(name));
                }
            }
        } else if file_name(folder) == "bin" {
            for part in ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"] {
                self.grants.runtime(prefix.join(part));
            }
            if prefix.join("conda-meta").is_dir() {
                ["share", "ssl"].iter().for_each(|part| self.grants.runtime(prefix.join(part)));
            }
            self.virtual_environment(prefix);
        }
    }

    fn virtual_environment(&mut self, prefix: &Path) {
        let Ok(settings) = fs::read_to_string(prefix.join("pyvenv.cfg")) else { return };
        self.program(&prefix.join("bin/python"));
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        if let Some((_, home)) = pairs.find(|(key, _)| key.trim() == "home") {
            self.program(&Path::new(home.trim()).join("python3"));
        }
        // An editable install leaves the path of its source in a `.pth` file.
        let installed = children(&prefix.join("lib")).flat_map(|lib| children(&lib.join("site-packages")));
        for file in installed.filter(|file| file.extension().is_some_and(|extension| extension == "pth")) {
            let text = fs::read_to_string(file).unwrap_or_default();
            text.lines()
                .filter(|line| line.starts_with('/'))
                .for_each(|line| self.code(Path::new(line), true));
        }
    }

    /// Grants the places where Node looks for what `file` imports.
    fn node_modules(&mut self, file: &Path) {
        let is_script =
            file.extension().is_some_and(|x| ["js", "mjs", "cjs", "ts", "mts"].iter().any(|y| x == *y));
        if is_script || file.iter().any(|part| part == "node_modules") {
            for folder in file.ancestors().skip(1) {
                self.grants.runtime(folder.join("node_modules"));
                self.grants.runtime(folder.join("package.json"));
            }
        }
    }

    /// Grants the script that an interpreter is given. Any other argument grants nothing.
    fn arguments(&mut self) {
        let launch = self.launch;
        let name = file_name(&launch.program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if SHELLS.contains(&name) || name == "npx" || name == "uv" || name == "uvx" {
            ["node", "python3"].iter().for_each(|runtime| self.on_path(runtime));
        }
        for (variable, is_python) in [("PYTHONPATH", true), ("NODE_PATH", false)] {
            let folders = launch.variable(variable).into_iter().flat_map(std::env::split_paths);
            folders.for_each(|folder| self.code(&launch.cwd.join(folder), is_python));
        }
        if !SHELLS.contains(&name) && !INTERPRETERS.contains(&name) {
            return;
        }
        let mut args = launch.args.iter().take_while(|arg| !["-c", "-e", "--eval"].iter().any(|x| arg == x));
        while let Some(arg) = args.next() {
            if arg == "-m" {
                let module = args.next().and_then(|module| module.to_str()?.split('.').next());
                let own = launch.cwd.join(module.unwrap_or_default());
                if own.is_dir() || own.with_extension("py").is_file() {
                    self.code(&launch.cwd, true);
                }
                return;
            }
            if let Some(script) = launch.cwd.join(arg).canonicalize().ok().filter(|path| path.is_file()) {
                self.program(&script);
                if !SHELLS.contains(&name) && !script.iter().any(|part| part == "node_modules") {
                    self.code(script.parent().unwrap_or(&script), name == "python");
                }
                return;
            }
        }
    }

    /// Grants the source files below `folder`, but not the data and secrets that lie among them.
    fn code(&mut self, folder: &Path, is_python: bool) {
        if self.grants.is_personal(folder) {
            return;
        }
        if is_python {
            // Python finds a module by listing its folder.
            self.grants.list.extend(folder.canonicalize());
        }
        let mut queue: VecDeque<_> = children(folder).collect();
        for _ in 0..MAX_CODE_ENTRIES {
            let Some(path) = queue.pop_front() else { break };
            let name = file_name(&path);
            let is_code = path.extension().is_some_and(|x| CODE_EXTENSIONS.iter().any(|code| x == *code));
            if name.starts_with('.') || name == "node_modules" || path.is_symlink() {
                continue;
            } else if path.is_dir() {
                queue.extend(children(&path));
            } else if is_code || name == "package.json" {
                self.grants.runtime(&path);
            }
        }
    }
}

/// The program on a script's `#!` line, looking past `env`.
fn interpreter_of(script: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut head).ok()?;
    let line = String::from_utf8_lossy(head.strip_prefix(b"#!")?);
    let is_program = |word: &&str| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('=');
    line.lines().next()?.split_whitespace().find(is_program).map(Into::into)
}
