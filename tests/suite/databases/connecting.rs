//! TLS, passwords, and what is said when connecting fails.

use std::net::TcpListener;
use std::process::Command;

use iql::Value;

use super::User;
use super::server::{Database, ENCODED_PASSWORD, PASSWORD, SERVER, free_port};

const IS_ENCRYPTED: &str =
    r#"source s from db with {query: "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"}; [r.ssl | r <- s];"#;

#[test]
fn sslmode_means_what_it_does_to_libpq() {
    let user = |name: &str, host: &str, parameters: &str| {
        let parameters = parameters.replace("cert=", &format!("cert={}/", SERVER.folder.display()));
        User::of(&format!(
            "{}?hostaddr=127.0.0.1&{parameters}",
            SERVER.url(name, "postgres").replace("127.0.0.1", host)
        ))
    };
    let encrypted = ["", "sslmode=prefer", "sslmode=require", "sslmode=verify-full&sslrootcert=root.crt"];
    for parameters in encrypted.into_iter().chain(["sslmode=verify-full&sslrootcert=server.crt"]) {
        user("only_tls", "127.0.0.1", parameters).gives(IS_ENCRYPTED, "[true]");
    }
    user("ann", "localhost", "sslmode=verify-ca&sslrootcert=root.crt").gives(IS_ENCRYPTED, "[true]");
    user("ann", "127.0.0.1", "sslmode=disable").gives(IS_ENCRYPTED, "[false]");
    user("never_tls", "127.0.0.1", "sslmode=prefer").gives(IS_ENCRYPTED, "[false]");

    let refusals = [
        ("only_tls", "sslmode=disable", "no pg_hba.conf entry"),
        ("never_tls", "sslmode=require", "no pg_hba.conf entry"),
        ("ann", "sslmode=verify-full&sslrootcert=root.crt", "not valid for name"),
        ("ann", "sslmode=verify-ca&sslrootcert=stranger.crt", "not signed by a trusted root"),
        ("ann", "sslmode=require&sslrootcert=stranger.crt", "not signed by a trusted root"),
        ("ann", "sslmode=verify-ca&sslrootcert=missing.crt", "missing.crt cannot be used"),
        ("ann", "sslmode=verify-ca&sslrootcert=password", "holds no PEM certificate"),
        ("ann", "sslmode=requir", "did you mean `require`?"),
        ("ann", "sslmod=require", "did you mean `sslmode`?"),
    ];
    for (name, parameters, cause) in refusals {
        user(name, "localhost", parameters).fails(IS_ENCRYPTED, &[cause]);
    }
}

#[test]
fn failures_are_clear_and_show_no_password() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (live, mute, dead) = (SERVER.port, silent.local_addr().unwrap().port(), free_port());
    let cases = [
        (format!("postgres://ann:QZ@127.0.0.1:{live}/postgres"), "password authentication failed for user \"ann\""),
        (format!("postgres://ann:Q@Z@127.0.0.1:{live}/postgres"), "password authentication failed"),
        (format!("postgres://127.0.0.1:{live}/postgres?user=ann&password=Q@Z"), "password authentication failed"),
        (format!("postgres://127.0.0.1:{live}/postgres?password=Q&Z=1"), "a parameter is unknown"),
        (SERVER.url("ann", "nothing"), "database \"nothing\" does not exist"),
        (format!("postgres://ann:QZ@127.0.0.1:{dead}/shop"), "the connection was refused"),
        (format!("postgres://ann:QZ@127.0.0.1:{mute}/shop?connect_timeout=1"), "did not answer within 1 s"),
        (format!("postgres://ann:12/QZ@127.0.0.1:{dead}/shop"), "write @ as %40"),
        (format!("postgres://ann:Q/x?Z=1@127.0.0.1:{dead}/shop"), "malformed"),
        ("postgres://ann:QZ".into(), "malformed"),
        (format!("postgres:/ann:QZ@127.0.0.1:{dead}/shop"), "malformed"),
        (format!("postgers://ann:QZ@127.0.0.1:{dead}/shop"), "postgers://ann:***@"),
        (format!("mysql://ann:Q\"Z@127.0.0.1:{dead}/shop"), "mysql: this kind of database is not supported"),
        ("host=127.0.0.1 password=QZ".into(), "password=***"),
    ];
    for (url, cause) in cases {
        let said = User::of("").fails(&format!("source s from {} with {{table: \"t\"}};", Value::text(&url)), &[cause]);
        assert!(!said.replace("SQL", "").contains(['Q', 'Z']), "{said}");
    }
}

#[test]
fn a_password_that_is_joined_in_is_not_quoted() {
    let location = format!(r#""postgres://ann:" ++ pw ++ "@127.0.0.1:{}/shop""#, free_port());
    let script = format!(r#"let pw = "QZQZ"; source s from {location} with {{table: "t"}}; s"#);
    let said = crate::cli::Folder::with(&[]).iql(&["run", "-e", &script]).err;
    assert!(said.contains(&script.replace("QZQZ", "****")) && !said.contains("QZ"), "{said}");
}

#[test]
fn the_environment_gives_urls_and_passwords() {
    let database = Database::new("CREATE TABLE t AS SELECT 7 AS v");
    let iql = |variables: &[(&str, &str)], script: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_iql"));
        let output =
            command.env_clear().envs(variables.iter().copied()).args(["run", "--format=json", "-e", script]).output();
        let said = String::from_utf8(output.map(|it| [it.stdout, it.stderr].concat()).unwrap()).unwrap();
        assert!(!said.contains("s3cr") && !said.contains("QZ"), "{said}");
        said
    };
    let (whole, bare) = (database.url(), database.url().replace(&format!(":{ENCODED_PASSWORD}"), ""));
    let script = r#"let url = env "URL"; source t from url; trace affect _ in [r.v | r <- t]; explain t;"#;
    for variables in [&[("URL", &*whole)][..], &[("URL", &bare), ("PGPASSWORD", PASSWORD)]] {
        let said = iql(variables, script);
        assert!(said.contains(r#""rows":null,"values":[{"v":7}]"#) && said.contains(r#"from env \"URL\";"#), "{said}");
    }
    assert!(iql(&[("URL", &bare)], script).contains("the server asks for a password"));
    assert!(iql(&[], script).contains("the environment variable is not set"));
    assert!(iql(&[], &format!("source t from \"{whole}\"; explain t;")).contains("postgres://ann:***@127.0.0.1"));
    assert!(iql(&[], &format!("source t from \"{whole}\" \"{whole};")).contains("[syntax]"));
}
