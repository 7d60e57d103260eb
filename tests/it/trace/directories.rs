//! Which directory a run gets, and what it removes.

use std::fs;
use std::os::unix::fs::symlink;

use super::fixture::*;

fn names(project: &Project, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(directory)).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn record(project: &Project, text: &str, rank: Option<u32>, keep_runs: Option<usize>) {
    let run = project
        .start_with(|options| (options.placement.rank, options.keep_runs) = (rank, keep_runs));
    run.say(text);
    run.finish();
}

fn said(project: &Project, run: &str) -> String {
    contents(&project.path("log_files").join(run)).0.concat()
}

#[test]
fn as_many_earlier_runs_are_kept_as_is_asked() {
    let project = Project::new();
    for text in ["a", "b", "c", "d"] {
        record(&project, text, None, Some(2));
    }
    assert_eq!(names(&project, "log_files"), ["app", "app.1", "app.2"]);
    assert_eq!(
        ["app", "app.1", "app.2"].map(|run| said(&project, run)),
        ["d", "c", "b"]
    );
    assert_eq!(project.read("log_files/app.2/.gitignore"), "*\n");

    record(&project, "e", None, None);
    assert_eq!(said(&project, "app.3"), "b");
    record(&project, "f", None, Some(0));
    assert_eq!(names(&project, "log_files"), ["app"]);
}

#[test]
fn parallel_runs_are_apart_and_go_with_the_run_that_they_ran_beside() {
    let project = Project::new();
    let runs: Vec<_> = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| project.start()))
            .map(|it| it.join().unwrap())
            .into()
    });
    let pid = std::process::id();
    assert_eq!(
        names(&project, "log_files"),
        ["app".into(), format!("app-{pid}"), format!("app-{pid}-2")]
    );
    runs.into_iter().for_each(Run::finish);

    record(&project, "next", None, Some(1));
    assert_eq!(names(&project, "log_files").len(), 4);
    record(&project, "last", None, Some(1));
    assert_eq!(names(&project, "log_files"), ["app", "app.1"]);
}

#[test]
fn each_rank_has_a_directory_of_its_own() {
    let project = Project::new();
    for (job, ranks) in [("a", 3), ("b", 2), ("c", 2)] {
        let start = |rank| project.start_with(|options| options.placement.rank = Some(rank));
        for (rank, run) in (0..ranks)
            .map(start)
            .collect::<Vec<_>>()
            .into_iter()
            .enumerate()
        {
            run.say(&format!("{job}{rank}"));
            run.finish();
        }
    }
    let runs = names(&project, "log_files");
    assert_eq!(runs, ["app-0", "app-0.1", "app-1", "app-1.1"]);
    assert_eq!(
        runs.iter()
            .map(|run| said(&project, run))
            .collect::<Vec<_>>(),
        ["c0", "b0", "c1", "b1"]
    );
}

#[test]
fn only_files_that_a_run_wrote_are_removed() {
    let project = Project::new();
    let run = project.start();
    for name in [
        "captures/0/a.npy",
        "captures/1/a.npy",
        "linked/precious",
        "replaced",
    ] {
        run.journal.directory().create(name).unwrap();
    }
    assert!(run.journal.directory().create("../outside").is_err());
    run.finish();

    let theirs = [
        "log_files/app/notes.txt",
        "log_files/app/captures/1/mine",
        "log_files/app-7/debug.db",
        "elsewhere/precious",
    ];
    for name in theirs {
        fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
        fs::write(project.path(name), name).unwrap();
    }
    fs::remove_dir_all(project.path("log_files/app/linked")).unwrap();
    symlink(
        project.path("elsewhere"),
        project.path("log_files/app/linked"),
    )
    .unwrap();
    fs::remove_file(project.path("log_files/app/replaced")).unwrap();
    symlink(
        project.path("elsewhere/precious"),
        project.path("log_files/app/replaced"),
    )
    .unwrap();

    record(&project, "second", None, Some(1));
    assert!(project.path("log_files/app.1/captures/0/a.npy").exists());
    let third = project.start();
    assert!(third.journal.directory().create("notes.txt").is_err());
    assert!(third.journal.directory().create("linked/new").is_err());

    theirs
        .into_iter()
        .for_each(|name| assert_eq!(project.read(name), name));
    assert!(project.path("log_files/app/replaced").is_symlink());
    assert_eq!(names(&project, "log_files/app/captures"), ["1"]);
    assert_eq!(
        names(&project, "log_files/app.1"),
        [
            ".gitignore",
            ".ocannl-files",
            "debug.catalog",
            "debug.journal"
        ]
    );
}

#[test]
fn a_link_or_a_file_in_the_way_is_left_alone() {
    let project = Project::new();
    record(&project, "first", None, Some(1));
    fs::rename(project.path("log_files/app"), project.path("saved")).unwrap();
    symlink(project.path("saved"), project.path("log_files/app")).unwrap();
    record(&project, "second", None, Some(0));
    assert_eq!(said(&project, "app"), "first");
    assert_eq!(
        said(&project, &format!("app-{}", std::process::id())),
        "second"
    );
}

#[test]
fn a_journal_that_no_run_listed_sends_the_run_elsewhere() {
    let project = Project::new();
    fs::create_dir_all(project.path("log_files/app")).unwrap();
    fs::write(project.path("log_files/app/debug.journal"), "mine").unwrap();
    record(&project, "new", None, Some(1));
    assert_eq!(project.read("log_files/app/debug.journal"), "mine");
    assert_eq!(
        said(&project, &format!("app-{}", std::process::id())),
        "new"
    );
}
