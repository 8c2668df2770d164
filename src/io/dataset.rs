//! Names what a request reads or writes by OpenLineage's conventions, so that other tools know it for the same.

use percent_encoding::percent_decode_str;
use url::Url;

use super::Request;
use super::write::resolve;
use crate::value::Value;

/// It holds no user, password or query string.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dataset {
    pub namespace: String,
    pub name: String,
}

impl Request {
    /// Standard input has none. `otherwise` names the rows of a database that are no table's.
    pub fn dataset(&self, otherwise: &str) -> Option<Dataset> {
        let text = |option| if let Some(Value::Text(text)) = self.given(option) { Some(&**text) } else { None };
        let (table, path) = (text("table").unwrap_or(otherwise), || resolve(&self.path()).display().to_string());
        let sheet = self.given("sheet").map(|sheet| format!("/{}", sheet.plain())).unwrap_or_default();
        let (namespace, name) = if let Some((server, database)) = self.postgres_database() {
            let schema = if table.contains('.') { "" } else { "public." };
            (format!("postgres://{server}"), format!("{database}.{schema}{}", table.replace('"', "")))
        } else if self.sqlite_file().is_some() {
            (format!("sqlite://{}", path()), table.into())
        } else if self.is_path() {
            ("file".into(), path() + &sheet)
        } else if let Some((bucket, key)) = self.location.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
            (format!("s3://{}", bucket.rsplit('@').next()?), format!("{key}{sheet}"))
        } else {
            let url = Url::parse(&self.location).ok().filter(|_| !self.is_for_database())?;
            let path = percent_decode_str(url.path()).decode_utf8_lossy();
            (url.origin().ascii_serialization(), format!("{path}{sheet}"))
        };
        Some(Dataset { namespace, name })
    }
}

#[cfg(test)]
mod tests {
    use super::{Request, Value};

    #[test]
    fn names_follow_the_conventions_and_hold_no_secret() {
        let cases = [
            ("postgres://ann:QZ@db:5433/shop?sslmode=require", "orders", "postgres://db:5433 shop.public.orders"),
            ("postgresql://[::1]:5432/shop?password=QZ", "\"Sales\".orders", "postgres://[::1]:5432 shop.Sales.orders"),
            ("s3://lake/2024/*.parquet", "", "s3://lake 2024/*.parquet"),
            ("https://ann:QZ@web:8080/my%20files/a.csv?sig=QZ", "", "https://web:8080 /my files/a.csv"),
        ];
        for (location, table, expected) in cases {
            let (options, (folder, declared, key)) = (vec![("table".into(), Value::text(table))], Default::default());
            let dataset = Request { folder, location: location.into(), declared, key, options }.dataset("").unwrap();
            assert_eq!(format!("{} {}", dataset.namespace, dataset.name), expected);
        }
    }
}
