//! The objects of an S3 bucket, reached as the `AWS_*` variables say.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, GetRange, ObjectMeta, ObjectStore, RetryConfig, StaticCredentialProvider};
use url::Url;

use super::failure::Failure;
use super::transport::{self, Body, Connector, attempt, wait};
use super::{Answer, Origin};
use crate::control::Control;
use crate::io::input::find::{WILDCARDS, is_lock_file};
use crate::io::{ReadError, Request};

#[derive(Clone)]
pub struct Bucket {
    store: AmazonS3,
    is_signed: bool,
}

impl Bucket {
    /// `region` overrides the environment's.
    pub fn new(name: &str, region: Option<&str>, request: &Request) -> Result<Self, ReadError> {
        if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it)) {
            let hint = "write s3://bucket/key, with any credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(request.error("this names no bucket").hint(hint));
        }
        let mut builder = AmazonS3Builder::new().with_client_options(transport::options(true));
        for (variable, value) in std::env::vars_os() {
            let variable = variable.to_str().filter(|variable| variable.starts_with("AWS_")).unwrap_or_default();
            let value = value.to_str().map(str::trim).filter(|value| !value.is_empty());
            let (Ok(key), Some(value)) = (variable.to_ascii_lowercase().parse(), value) else { continue };
            let is_url = || Url::parse(value).is_ok_and(|url| url.scheme().starts_with("http"));
            if matches!(key, Key::Endpoint | Key::S3Endpoint) && !is_url() {
                return Err(request.error(format!("{variable} must be a URL that starts with https:// or http://")));
            }
            builder = builder.with_config(key, value);
        }
        let has = |keys: &&[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
        let credentials: [&[Key]; 5] = [
            &[Key::AccessKeyId],
            &[Key::SecretAccessKey],
            &[Key::WebIdentityTokenFile, Key::RoleArn],
            &[Key::ContainerCredentialsRelativeUri],
            &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        ];
        let is_signed = credentials.iter().any(has);
        if !is_signed {
            // Left without any, the client would ask the machine's metadata service for some.
            let none = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
            builder = builder.with_skip_signature(true).with_credentials(Arc::new(StaticCredentialProvider::new(none)));
        }
        let builder = region.into_iter().fold(builder, AmazonS3Builder::with_region).with_bucket_name(name);
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let store = builder.with_http_connector(Connector).with_retry(once).build().map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            request.error(format!("the AWS_* variables cannot be used: {cause}"))
        })?;
        Ok(Self { store, is_signed })
    }

    /// The objects that match a glob, in the order of their keys. A key that is an object's is never a glob.
    pub fn list(&self, glob: &Pattern, control: &Control) -> Result<Vec<ObjectMeta>, Failure> {
        let (prefix, rest) = glob.as_str().split_at(glob.as_str().find(WILDCARDS).unwrap_or_default());
        let delimiter = (!rest.contains('/') && !rest.contains("**")).then_some("/".into());
        let mut options = PaginatedListOptions { delimiter, ..PaginatedListOptions::default() };
        let rules =
            MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, case_sensitive: true };
        let mut matches = Vec::new();
        loop {
            let ask = || wait(control, self.store.list_paginated(Some(prefix), options.clone()))?.map_err(Failure::of);
            let page = attempt(ask)?;
            for object in page.result.objects {
                let key = object.location.as_ref();
                if key == glob.as_str() {
                    return Ok(vec![object]);
                } else if glob.matches_with(key, rules) && !is_lock_file(key) {
                    matches.push(object);
                }
            }
            options.page_token = page.page_token;
            if options.page_token.is_none() {
                matches.sort_by(|one, other| one.location.cmp(&other.location));
                return Ok(matches);
            }
        }
    }

    pub fn access(&self) -> &'static str {
        match self.is_signed {
            true => {
                "check the credentials in the AWS_* variables, and that they may read the object and list the bucket"
            }
            false => "the request was not signed; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        }
    }
}

pub struct Object(pub Bucket, pub Path);

impl Origin for Object {
    fn get(&self, range: Option<GetRange>, control: &Control) -> Result<Answer, Failure> {
        let (Self(bucket, key), is_part) = (self, range.is_some());
        let options = GetOptions { range, ..GetOptions::default() };
        let got = wait(control, bucket.store.get_opts(key, options))?.map_err(Failure::of)?;
        Ok(Answer {
            part: is_part.then(|| (got.range.clone(), got.meta.size)),
            version: got.meta.e_tag.clone(),
            encoding: got.attributes.get(&Attribute::ContentEncoding).map(|encoding| encoding.to_string()),
            body: Body::new(got.into_stream().map_err(Failure::of).boxed(), control),
        })
    }

    fn access(&self) -> &'static str {
        self.0.access()
    }
}
