//! Sources on web servers and in S3, each of which a test starts on loopback.

pub mod server;

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use flate2::write::GzEncoder;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use server::{Asked, Reply, Server, etag};

const ROWS: i64 = 100_000;
const TOTAL: i64 = ROWS * (ROWS - 1) / 2;
const SUM: &str = "sum [r.n | r <- t];";

/// What the REPL prints for some entries. It has no other variables, so no proxy and no credentials.
fn session(entries: &str, variables: &[(&str, &str)]) -> (String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_iql"));
    command.env_clear().envs(variables.iter().copied());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(entries.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (String::from_utf8(output.stdout).unwrap().replace("\n\n", "\n"), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn sum(url: &str, variables: &[(&str, &str)]) -> i64 {
    let (out, err) = session(&format!("source t from \"{url}\"; {SUM}"), variables);
    out.trim().parse().unwrap_or_else(|_| panic!("{err}"))
}

#[track_caller]
fn fails(url: &str, variables: &[(&str, &str)], mentions: &[&str]) {
    let (out, err) = session(&format!("source t from \"{url}\"; {SUM}"), variables);
    assert!(out.is_empty() && mentions.iter().all(|mention| err.contains(mention)), "{out}{err}");
}

/// Two row groups of many pages, if there are [`ROWS`] values of `n`, beside three columns of the same size.
fn parquet(values: Range<i64>) -> Vec<u8> {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
    let batch = RecordBatch::try_from_iter(["a", "n", "b", "c"].map(|name| (name, numbers.clone()))).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(ROWS as usize / 2))
        .set_data_page_row_count_limit(1000)
        .set_dictionary_enabled(false);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// The bucket `shop`, which lists two keys a page.
fn bucket(asked: &Asked, objects: &[(&str, impl AsRef<[u8]>)]) -> Reply {
    let refusal = |code| Reply::bare(404, format!("<Error><Code>{code}</Code></Error>"));
    let parameter = |name| asked.url.query_pairs().find(|(key, _)| key == name).unwrap_or_default().1.to_string();
    match asked.url.path().strip_prefix("/shop") {
        None => refusal("NoSuchBucket"),
        Some("") => {
            let (prefix, after) = (parameter("prefix"), parameter("continuation-token"));
            let page =
                objects.iter().filter(|(key, _)| key.starts_with(&prefix) && **key > *after).take(2).collect_vec();
            let mut entries = page.iter().map(|(key, file)| {
                let (size, tag) = (file.as_ref().len(), etag(file.as_ref()));
                let time = "<LastModified>2024-01-01T00:00:00Z</LastModified>";
                format!("<Contents><Key>{key}</Key><Size>{size}</Size><ETag>{tag}</ETag>{time}</Contents>")
            });
            let next = page.get(1).map(|(key, _)| format!("<NextContinuationToken>{key}</NextContinuationToken>"));
            Reply::bare(
                200,
                format!("<ListBucketResult>{}{}</ListBucketResult>", entries.join(""), next.unwrap_or_default()),
            )
        }
        Some(path) => match objects.iter().find(|(key, _)| key.replace(' ', "%20") == path[1..]) {
            Some((_, file)) => Reply::file(asked, file),
            None => refusal("NoSuchKey"),
        },
    }
}

#[test]
fn parquet_is_read_by_the_column_chunk() {
    let file = parquet(0..ROWS);
    let size = file.len();
    let server = Server::http(move |asked| Reply::file(asked, &file));
    assert_eq!(sum(&format!("{}/t.parquet", server.url), &[]), TOTAL);
    assert_eq!(server.requests().len(), 3);
    assert!(server.bytes_sent() < size / 3);
}

#[test]
fn a_server_needs_neither_ranges_nor_lengths_nor_versions() {
    let ignores: fn(&Asked) -> Reply = |_| Reply::bare(200, parquet(0..ROWS));
    let refuses = |asked: &Asked| {
        if asked.headers.contains_key("range") { Reply::bare(501, "") } else { Reply::bare(200, parquet(0..ROWS)) }
    };
    let is_unversioned = |asked: &Asked| {
        let mut reply = Reply::file(asked, parquet(0..ROWS));
        reply.headers.retain(|(name, _)| name.starts_with("Content"));
        reply
    };
    for answer in [ignores, refuses, is_unversioned] {
        let server = Server::http(answer);
        assert_eq!(sum(&format!("{}/t.parquet", server.url), &[]), TOTAL);
        assert!(server.requests().len() <= 2);
    }
}

#[test]
fn redirects_encodings_and_a_passing_failure_are_seen_through() {
    let server = Server::http(|asked| match asked.number {
        0 => Reply::bare(503, ""),
        1 => Reply::bare(302, "").with("Location", "/elsewhere"),
        _ => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(b"n\n1\n2\n").unwrap();
            Reply::bare(200, encoder.finish().unwrap()).with("Content-Encoding", "gzip")
        }
    });
    assert_eq!(sum(&format!("{}/t.csv", server.url), &[]), 3);
}

#[test]
fn a_file_that_changes_while_it_is_read_is_an_error() {
    let server = Server::http(|asked| Reply::file(asked, parquet(asked.number.min(1) as i64..ROWS)));
    fails(&format!("{}/t.parquet", server.url), &[], &["t.parquet: the file changed while it was being read"]);
}

#[test]
fn a_file_that_changes_between_statements_is_read_again() {
    fn text(asked: &Asked) -> &'static str {
        if asked.number < 2 { "n\n1\n" } else { "n\n2\n" }
    }
    for server in
        [Server::http(|asked| Reply::file(asked, text(asked))), Server::http(|asked| Reply::bare(200, text(asked)))]
    {
        let (out, err) = session(&format!("source t from \"{}/t.csv\"; {SUM}\n{SUM}\n{SUM}\n", server.url), &[]);
        assert_eq!((&*out, err.matches("has changed").count()), ("1\n1\n2\n", 1), "{err}");
    }
}

#[test]
fn failures_say_what_went_wrong() {
    let server = Server::http(|asked| match asked.url.path() {
        "/private.csv" => Reply::bare(403, ""),
        "/page.csv" => Reply::bare(200, "\n<!DOCTYPE html>\n<p>Sign in"),
        "/cut.csv" => Reply::bare(200, "n\n1\n").with("Content-Length", 100),
        "/empty.parquet" => Reply::file(asked, ""),
        _ => Reply::bare(404, ""),
    });
    let causes = [
        ("private.csv", "access is denied: the server answered 403"),
        ("missing.csv", "there is no such file: the server answered 404"),
        ("page.csv", "the server sent a web page"),
        ("cut.csv", "the connection broke"),
        ("empty.parquet", "the file is damaged"),
        ("download", "the extension names no known format"),
    ];
    for (name, cause) in causes {
        fails(&format!("{}/{name}", server.url), &[], &[&format!("/{name}: {cause}")]);
    }
    // Bound and never listening, so that the port is the test's own and refuses every connection.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    fails(&format!("http://{}/t.csv", dead.local_addr().unwrap()), &[], &["cannot be reached"]);
    fails(&(server.url.replace("http", "ftp") + "/t.csv"), &[], &["`ftp` is no known kind of URL"]);
}

#[test]
fn a_certificate_must_be_trusted() {
    let (server, certificate) = Server::https(|asked| Reply::file(asked, "n\n7\n"));
    let (url, file) = (format!("{}/t.csv", server.url), tempfile::NamedTempFile::new().unwrap());
    fails(&url, &[], &["certificate is not trusted", "SSL_CERT_FILE"]);
    std::fs::write(&file, certificate).unwrap();
    assert_eq!(sum(&url, &[("SSL_CERT_FILE", file.path().to_str().unwrap())]), 7);
}

#[test]
fn a_query_string_and_a_user_are_sent_and_never_shown() {
    let server = Server::http(|asked| match asked.url.path() {
        "/t.csv" => Reply::file(asked, "n\n7\n"),
        _ => Reply::bare(403, format!("<Code>{}</Code>", asked.url)),
    });
    let source = |name| format!("source t from \"{}/{name}?sig=QZ%2F.x\";", server.url.replace("//", "//QZ:Q%40Z@"));
    let uses = "[fileOf r | r <- t]; trace origin r in t; explain t;";
    let (out, err) = session(&format!("{} {uses}\n{}\n{}", source("t.csv"), source("u.csv"), source("u")), &[]);
    assert!(out.contains("/t.csv:2") && err.contains("403") && err.contains("no known format"), "{out}{err}");
    assert!(!(out.clone() + &err).contains(['Q', 'Z']), "{out}{err}");
    let asked = &server.requests()[0];
    assert_eq!((asked.url.query(), &*asked.headers["authorization"]), (Some("sig=QZ%2F.x"), "Basic UVo6UUBa"));
}

#[test]
fn s3_requests_are_signed_only_with_credentials() {
    let server = Server::http(|asked| bucket(asked, &[("in/a b.csv", "n\n7\n")]));
    let endpoint = ("AWS_ENDPOINT_URL", &*server.url);
    assert_eq!(sum("s3://shop/in/a b.csv", &[endpoint, ("AWS_ACCESS_KEY_ID", "")]), 7);
    let keys = [endpoint, ("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key"), ("AWS_REGION", "eu-west-1")];
    assert_eq!(sum("s3://shop/in/a b.csv", &keys), 7);
    let [unsigned, signed] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(!unsigned.headers.contains_key("authorization"));
    assert!(signed.headers["authorization"].contains("/eu-west-1/s3/aws4_request"));
    fails("s3://shop/b.csv", &[endpoint], &["s3://shop/b.csv: there is no such file"]);
    fails("s3://store/b.csv", &[endpoint], &["no such bucket"]);
    fails("s3://shop/in/", &[endpoint], &["folder"]);
    fails("s3://shop/in/a b.csv", &keys[..2], &["AWS_*", "SecretAccessKey"]);
}

#[test]
fn a_bucket_in_another_region_is_asked_there() {
    let server = Server::http(|asked| match asked.headers["authorization"].contains("/eu-north-1/") {
        true => bucket(asked, &[("a.csv", "n\n7\n")]),
        false => Reply::bare(301, "").with("x-amz-bucket-region", "eu-north-1"),
    });
    let keys = [("AWS_ENDPOINT_URL", &*server.url), ("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key")];
    assert_eq!(sum("s3://shop/a.csv", &keys), 7);
}

#[test]
fn an_s3_glob_lists_its_objects_again_for_each_statement() {
    let objects =
        [("in/a.parquet", 1), ("in/a.txt", 8), ("in/b.parquet", 2), ("in/old/c.parquet", 8), ("in/z.parquet", 4)]
            .map(|(key, n)| (key, parquet(n..n + 1)));
    // Three pages and two objects are read, and three pages again, before the last object appears.
    let server = Server::http(move |asked| bucket(asked, &objects[..if asked.number < 8 { 4 } else { 5 }]));
    let endpoint = [("AWS_ENDPOINT_URL", &*server.url)];
    let script = format!("source t from \"s3://shop/in/*.parquet\"; {SUM}\n{SUM}\n{SUM} trace origin r in t;");
    let (out, err) = session(&script, &endpoint);
    assert!(out.starts_with("3\n3\n7\n") && out.contains("s3://shop/in/z.parquet row 1"), "{out}{err}");
    fails("s3://shop/out/*.parquet", &endpoint, &["no object matches"]);
}
