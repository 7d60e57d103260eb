//! The inputs of the settings as plain values, and the order in which they count.

use std::ffi::OsString;
use std::path::PathBuf;

use directories::{BaseDirs, ProjectDirs};

use super::changes::Values;
use super::choices::is_single_threaded;
use super::diagnostic::{Diagnostic, Error, quote};
use super::files::{self, ConfigFile, Search};
use super::flags::{self, Flags};
use super::keys::{INERT_PROFILES, Key, Settings};
use super::layer::{Anchor, Layer, Setting};
use super::names::{nearest, normalize};
use super::origin::Origin;
use super::raw::RawSetting;
use super::settings::Provenance;
use super::stack::Merged;
use super::{environment, hand_down};

/// Everything that settings are made from. The default is empty, and resolves to our defaults.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The command line, with the program's name first.
    pub args: Vec<OsString>,
    /// Flags that clap has already parsed. With these, `args` is not searched for ours.
    pub flags: Option<Flags>,
    /// Take from `args` only the flags that start with `--ocannl_`. Always so under
    /// `ocannl-debug run`.
    pub prefixed_only: bool,
    /// The environment.
    pub env: Vec<(OsString, OsString)>,
    /// The working directory, which paths from outside files are relative to.
    pub directory: PathBuf,
    /// Where the search for config files starts, if not in `directory`.
    pub start_directory: Option<PathBuf>,
    /// The directory of the user's own `config.toml` or `ocannl_config`.
    pub user_directory: Option<PathBuf>,
    /// What `~` stands for in a path.
    pub home: Option<PathBuf>,
    /// The program's defaults, which rank just above ours.
    #[doc(hidden)]
    pub defaults: Values,
}

impl Sources {
    /// The arguments, environment and directories of this process.
    pub fn from_process() -> Self {
        Self {
            args: std::env::args_os().collect(),
            env: std::env::vars_os()
                .filter(|(name, _)| environment::concerns_us(name))
                .collect(),
            // A working directory that has been deleted has no files to find.
            directory: std::env::current_dir().unwrap_or_default(),
            user_directory: ProjectDirs::from("", "", "ocannl-debug")
                .map(|directories| directories.config_dir().to_owned()),
            home: BaseDirs::new().map(|directories| directories.home_dir().to_owned()),
            ..Self::default()
        }
    }

    /// Whether `ocannl-debug run` started this process or one of its ancestors.
    pub fn is_under_run(&self) -> bool {
        hand_down::find(&self.env).is_some()
    }

    /// `args` without our flags. An unprefixed flag whose value we do not understand stays, since
    /// it may be the program's own.
    pub fn program_args(&self) -> Vec<OsString> {
        self.scan_args().rest
    }

    fn scan_args(&self) -> flags::Scan {
        flags::scan(&self.args, self.prefixed_only || self.is_under_run())
    }

    /// Reads every source. An error holds all that is wrong in all of them.
    pub fn resolve(&self) -> Result<Settings, Error> {
        let anchor = Anchor {
            directory: &self.directory,
            home: self.home.as_deref(),
        };
        let mut report = Vec::new();

        let flags = match &self.flags {
            Some(flags) => flags.0.clone(),
            None => {
                let scan = self.scan_args();
                report.extend(scan.report);
                scan.entries
            }
        };
        let handed_down = hand_down::entries(&self.env, &mut report);
        let (variables, aliases) = environment::entries(&self.env);
        let mut layers: Vec<Layer> = [flags, handed_down, variables, aliases]
            .into_iter()
            .map(|entries| Layer::new(entries, anchor, &mut report))
            .collect();
        let defaults = self.defaults.layer(&Origin::Program, anchor, &mut report);

        let outside_files = Merged::of(&[&layers[..], std::slice::from_ref(&defaults)].concat());
        let is_on = |key| matches!(outside_files.get(key), Some((true, _)));
        let mut search = Search::new(anchor, &mut report);
        if let Some((path, origin)) = outside_files.get::<PathBuf>(Key::config) {
            search.named(path, origin);
        }
        if !is_on(Key::no_config_file) {
            let start = self.start_directory.as_deref();
            let start =
                start.map_or_else(|| self.directory.clone(), |start| anchor.absolute(start));
            search.discover(&start, self.user_directory.as_deref(), is_on(Key::root));
        }
        let (files, places) = search.finish();

        layers.extend(files.iter().map(|file| file.layer.clone()));
        layers.push(defaults);
        let is_searched = !is_on(Key::no_config_file) && self.start_directory.is_none();
        let passed_over = self
            .package_file()
            .filter(|file| is_searched && places.iter().all(|it| it.path != *file));
        let mut settings = Settings::new(Provenance {
            layers,
            places,
            passed_over,
            directory: self.directory.clone(),
            ..Provenance::default()
        });

        // These two change what the layers say, so where they are set it takes another merge.
        if let Some(name) = settings.profile.clone() {
            let found = check_profile(&name, settings.origin(Key::profile), &files, &mut report);
            let (mut provenance, name) = (settings.provenance, Some(normalize(&name)));
            provenance.inert_profile = found == ProfileIs::Inert;
            for layer in &mut provenance.layers {
                if layer.settings.iter().any(|it| it.profile == name) {
                    layer.chosen.clone_from(&name);
                }
            }
            settings = Settings::new(provenance);
        }
        let mut settings = imply_one_thread(settings);
        settings.provenance.warnings = Error::check(report)?;
        Ok(settings)
    }

    /// `cargo run -p app` leaves the working directory above the package's.
    fn package_file(&self) -> Option<PathBuf> {
        let (_, package) = self
            .env
            .iter()
            .find(|(name, _)| name == environment::PACKAGE_DIRECTORY)?;
        files::of_package_below(&self.directory, package.as_ref())
    }
}

#[derive(PartialEq)]
enum ProfileIs {
    Defined,
    Inert,
    Unknown,
}

fn check_profile(
    name: &str,
    origin: &Origin,
    files: &[ConfigFile],
    report: &mut Vec<Diagnostic>,
) -> ProfileIs {
    let normalized = normalize(name);
    let mut defined: Vec<&str> = files
        .iter()
        .flat_map(|file| &file.profiles)
        .map(String::as_str)
        .collect();
    if defined.contains(&normalized.as_str()) {
        return ProfileIs::Defined;
    }
    if INERT_PROFILES.contains(&normalized.as_str()) {
        return ProfileIs::Inert;
    }
    defined.sort_unstable();
    defined.dedup();
    let help = match defined.as_slice() {
        [] => "no TOML file that was read has a `[profile.NAME]` table".to_owned(),
        names => format!("the files define {}", names.join(", ")),
    };
    let known = defined.iter().chain(INERT_PROFILES).copied();
    let unknown = Diagnostic::warning(format!("unknown profile {} ({origin})", quote(name)));
    report.push(unknown.help(help).suggest(nearest(&normalized, known)));
    ProfileIs::Unknown
}

/// `backend=sync_cc`, where it wins, also says `cpu_threads=1`, unless its own source says more.
fn imply_one_thread(settings: Settings) -> Settings {
    let backend = settings.history(Key::backend).first();
    let Some(backend) = backend
        .filter(|it| is_single_threaded(&it.value()))
        .cloned()
    else {
        return settings;
    };
    if settings
        .history(Key::cpu_threads)
        .iter()
        .any(|it| it.rank == backend.rank)
    {
        return settings;
    }
    let mut provenance = settings.provenance;
    let implied = RawSetting::new(Key::cpu_threads.name(), "1".as_ref(), backend.origin);
    provenance.layers[backend.rank.0]
        .settings
        .push(Setting::new(implied, 1_u64.into()));
    Settings::new(provenance)
}
