//! `iql fmt`, through the binary.

use std::fs;

use crate::cli::{Folder, Ran, done};

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.0.path().join(name)).unwrap()
}

#[test]
fn files_and_folders_are_formatted_in_place() {
    let files = ["a.iql", "d/b.path", "d/lib/c.iql", "d/e.txt", "d/other.txt", "d/.git/e.iql"];
    let folder = Folder::with(&files.map(|name| (name, "1+1")));
    assert_eq!(folder.iql(&["fmt", "--check", "a.iql", "d"]), Ran::new(1, "a.iql\nd/b.path\nd/lib/c.iql\n", ""));
    assert_eq!(read(&folder, "a.iql"), "1+1");
    assert_eq!(folder.iql(&["fmt", "a.iql", "d"]), done(""));
    assert_eq!(files.map(|name| read(&folder, name)), ["1 + 1;\n", "1 + 1;\n", "1 + 1;\n", "1+1", "1+1", "1+1"]);
    assert_eq!(folder.iql(&["fmt", "--check", "."]), done(""));
}

#[test]
fn a_named_file_that_is_no_script_is_left_as_it_is() {
    let others = [("ids.csv", "id\n1\n"), ("m.sql", "select a\nfrom b"), ("NOTES", "buy\nmilk")];
    let folder = Folder::with(&others);
    folder.write("a.iql", "1+1");
    let ran = folder.iql(&["fmt", "ids.csv", "m.sql", "NOTES", "a.iql"]);
    assert_eq!((ran.status, ran.errors().len(), &*read(&folder, "a.iql")), (1, 3, "1 + 1;\n"));
    assert!(others.iter().all(|(name, text)| read(&folder, name) == *text));
}

#[test]
fn standard_input_goes_to_standard_output() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.pipe("1+1", &["fmt", "-"]), done("1 + 1;\n"));
    assert_eq!(folder.pipe("1 + 1;\n", &["fmt", "-"]), done("1 + 1;\n"));
    assert_eq!(folder.pipe("1+1", &["fmt", "--check", "-"]), Ran::new(1, "<stdin>\n", ""));
    let broken = folder.pipe("1+", &["fmt", "-"]);
    assert_eq!((broken.status, &*broken.out, broken.errors().len()), (1, "", 1));
}

#[test]
fn a_faulty_file_is_left_as_it_is_and_the_others_are_done() {
    let folder = Folder::with(&[("a.iql", "1+1;\nlet x = (2;"), ("c.iql", "1+1")]);
    folder.write("b.iql", b"\"\xe9\"");
    let ran = folder.iql(&["fmt", ".", "gone.iql"]);
    assert_eq!((ran.status, ran.errors().len()), (1, 3));
    assert!(ran.err.contains("a.iql:2:"), "{}", ran.err);
    assert_eq!((&*read(&folder, "a.iql"), &*read(&folder, "c.iql")), ("1+1;\nlet x = (2;", "1 + 1;\n"));
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 3);
}

#[test]
fn nothing_that_a_script_names_is_read() {
    let script = "import \"gone.iql\";\nsource s from \"gone.csv\";\nunknown + \"mistyped\";\n";
    assert_eq!(Folder::with(&[]).pipe(script, &["fmt", "-"]), done(script));
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_kept_and_a_formatted_file_is_not_written() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    let folder = Folder::with(&[("real/a.iql", "1+1")]);
    let (real, link) = (folder.0.path().join("real/a.iql"), folder.0.path().join("link.iql"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o751)).unwrap();
    symlink("real/a.iql", &link).unwrap();
    assert_eq!(folder.iql(&["fmt", "link.iql"]), done(""));
    let written = real.metadata().unwrap();
    assert_eq!((link.is_symlink(), written.mode() & 0o777, &*read(&folder, "real/a.iql")), (true, 0o751, "1 + 1;\n"));
    assert_eq!(folder.iql(&["fmt", "link.iql"]), done(""));
    assert_eq!(real.metadata().unwrap().ino(), written.ino());
}
