use std::fs;
use std::path::Path;

use super::{APPROVALS, REVIEW};
use crate::curam::{Loaded, load};
use crate::rules::Limits;

fn directory(files: &[(&str, &str)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

fn loaded(path: &Path) -> (Vec<String>, Loaded) {
    let loaded = load(path, &Limits::default());
    (loaded.definitions.iter().map(|definition| definition.name.to_string()).collect(), loaded)
}

#[test]
#[cfg(unix)]
fn a_mounted_config_map_loads_each_file_once_and_in_order() {
    let files = [("..data/b.xml", APPROVALS), ("a.XML", REVIEW), (".c.xml", ""), ("notes.txt", "")];
    let directory = directory(&files);
    std::os::unix::fs::symlink("..data/b.xml", directory.path().join("b.xml")).unwrap();
    let (names, loaded) = loaded(directory.path());
    assert_eq!(names, ["a:2", "a:3", "b"]);
    assert_eq!(loaded.diagnostics, []);
}

#[test]
#[cfg(unix)]
fn two_files_that_give_one_name_are_an_error() {
    let (names, loaded) = loaded(directory(&[("a.xml", REVIEW), ("a:2.xml", APPROVALS)]).path());
    assert_eq!(names, ["a:2", "a:3"]);
    assert!(loaded.has_errors());
    assert!(loaded.diagnostics[0].message.contains(r#"a.xml also defines "a:2""#));
}

#[test]
fn an_absent_or_oversized_file_is_a_diagnostic() {
    let directory = directory(&[]);
    let path = directory.path().join("a.xml");
    assert!(loaded(&path).1.diagnostics[0].message.starts_with("cannot be read"));
    fs::File::create(&path).unwrap().set_len((16 << 20) + 1).unwrap();
    assert!(loaded(&path).1.diagnostics[0].message.contains("max_definition_size"));
}
