//! A connection URL, read as libpq reads it. No error quotes the URL, since a password may be anywhere in a bad one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use crate::io::{ReadError, Request};
use crate::value::Name;

/// Each parameter, and the environment variable that gives its default.
const PARAMETERS: [(&str, &str); 19] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("tcp_user_timeout", ""),
];
const DEFAULTS: [(&str, &str); 4] =
    [("host", "localhost"), ("application_name", "iql"), ("connect_timeout", "10"), ("keepalives_idle", "30")];

/// Two URLs that are spelled differently but mean the same are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address(BTreeMap<&'static str, String>);

pub fn malformed(cause: &str) -> ReadError {
    ReadError::at("the PostgreSQL URL is malformed", cause)
        .hint("its parts are user, password, host, port and database; in them, write @ as %40, / as %2F and & as %26")
}

fn decoded(text: &str) -> Result<String, ReadError> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(Into::into).ok_or_else(|| malformed("a `%` does not stand for text"))
}

impl Address {
    /// Reads what follows the `//`.
    pub fn parse(url: &str, request: &Request) -> Result<Self, ReadError> {
        let at = url[..url.find('/').unwrap_or(url.len())].rfind('@');
        let (credentials, rest) = at.map_or(("", url), |at| (&url[..at], &url[at + 1..]));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains('@') {
            return Err(malformed("an `@` follows a `/`"));
        }
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        let (host, port) = (hosts.join(","), ports.join(","));
        let mut given =
            vec![("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", database)];

        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(|| malformed("a parameter has no `=`"))?;
            let Some((known, _)) = PARAMETERS.iter().find(|(known, _)| *known == name) else {
                let may_be_secret = query.contains('@') || query.contains("password=");
                let cause =
                    if may_be_secret { "a parameter is unknown".into() } else { format!("`{name}` is no parameter") };
                return Err(malformed(&cause).suggest(name, "parameters", &PARAMETERS.map(|(known, _)| known)));
            };
            given.push((known, value));
        }

        let mut all: BTreeMap<_, _> = DEFAULTS.iter().map(|(name, value)| (*name, value.to_string())).collect();
        let set = PARAMETERS.iter().filter_map(|(name, variable)| Some((*name, std::env::var(variable).ok()?)));
        all.extend(set.filter(|(_, value)| !value.is_empty()));
        for (name, value) in given.into_iter().filter(|(_, value)| !value.is_empty()) {
            let is_path = ["sslrootcert", "sslcert", "sslkey"].contains(&name) && value != "system";
            let value = decoded(value)?;
            all.insert(name, if is_path { request.folder.join(value).display().to_string() } else { value });
        }
        let address = Self(all);
        address.config().map(|_| address)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The file that a parameter names, or else the one that libpq would look for, if it is there.
    pub fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        let default = || Some(std::env::home_dir()?.join(".postgresql").join(default)).filter(|path| path.exists());
        self.get(name).map(PathBuf::from).or_else(default)
    }

    /// Everything but the TLS settings.
    pub fn config(&self) -> Result<Config, ReadError> {
        let plain = self.0.iter().filter(|(name, _)| !name.starts_with("ssl"));
        let mut spelled =
            plain.map(|(name, value)| format!("{name}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'")));
        // The library's errors name a parameter, and never its value.
        let cause = |error: tokio_postgres::Error| error.into_source().map(|it| it.to_string()).unwrap_or_default();
        spelled.join(" ").parse().map_err(|error| malformed(&cause(error)))
    }

    /// How long all of connecting may take.
    pub fn patience(config: &Config) -> Duration {
        config.get_connect_timeout().map_or(Duration::MAX, |each| each.saturating_mul(config.get_hosts().len() as u32))
    }

    /// The server and database, without the user or any parameter.
    pub fn shown(&self) -> Name {
        let part = |before: &str, name| self.get(name).map(|value| format!("{before}{value}")).unwrap_or_default();
        format!("{}{}{}", part("", "host"), part(":", "port"), part("/", "dbname")).into()
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}
